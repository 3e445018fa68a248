"""Fits the direction of the distributional index, and gives each row a held-out index."""

from dataclasses import dataclass, replace

import numpy as np

from condist._typing import Floats
from condist.data import Dataset
from condist.index.inference.score import solve
from condist.index.linear import LinearIndex
from condist.index.model import IndexFit
from condist.index.search.direction import Search
from condist.index.search.losses import Criterion
from condist.index.search.rows import TrainingRows
from condist.index.shrinkage.coordinates import Coordinates
from condist.index.shrinkage.problem import Penalty, Problem
from condist.index.shrinkage.validation import Validation
from condist.sampling.folds import FOLDS, make_folds
from condist.sampling.sizes import kish_size
from condist.sampling.subsamples import thinned
from condist.weighting import Weighting

#: With this many independent rows for each column, an index overfits by about 0.5% of the error
#: variance, so it needs no penalty.
_AMPLE_ROWS = 200
#: With this many, its degrees of freedom describe its overfitting well, and it needs no refits.
_ENOUGH_ROWS = 50
#: The minimiser of the rough criterion has about this many times the variance of the smooth fit.
_ROUGHER = 1.5


@dataclass(frozen=True)
class LinearFitter:
    weighting: Weighting
    is_score: bool
    search: Search
    penalty: Penalty
    #: Whether held-out rows choose the penalty's strength, and whether the link needs them.
    is_automatic: bool
    holds_out: bool
    threads: int

    def fit(self, data: Dataset) -> IndexFit[LinearIndex]:
        loss = Criterion(rows := TrainingRows.of(data, self.threads), self.weighting)
        penalty, refits, depth = self.penalty, None, _rows_for_each_column(data, rows)
        is_chosen = self.is_automatic and (depth < _AMPLE_ROWS or penalty.l1_ratio > 0)
        needs_refits = self.holds_out and depth < _ENOUGH_ROWS
        if (is_chosen or needs_refits) and _has_folds(data, rows):
            sample, folds = make_folds(thinned(data), FOLDS, np.random.default_rng(0))
            coordinates = Coordinates.of(rows, penalty.is_ridge)
            validation = Validation(sample, folds, coordinates, self.threads)
            penalty = penalty._replace(strength=validation.best(penalty)) if is_chosen else penalty
            if needs_refits or penalty.strength:
                refits = validation.held_out(penalty, self.weighting)

        index = self._index(data, loss, penalty, refits is None or refits.is_refined)
        z = index.of_training_rows(loss)
        roughness = 1 if self.is_score or penalty.strength else _ROUGHER
        if refits is None or not self.holds_out:
            return IndexFit(index, data, z[rows.members], None, roughness * (len(index.coef) - 1))
        z = index.of_rows(None, sample, self.threads)
        # A fit's own errors fall short of new ones by about twice its share of the freedom.
        changes = refits.changes(z, sample.target, 2 * _ROUGHER / depth if depth else 1)
        return IndexFit(index, sample, z + roughness * changes, folds)

    def _index(
        self, data: Dataset, loss: Criterion, penalty: Penalty, is_refined: bool
    ) -> LinearIndex:
        """The paper's estimator, unless a penalty or a sign forbids it."""
        errors = None
        # A ridge that the user did not ask for must not cost the tests.
        if not penalty.strength or (self.is_score and self.is_automatic and penalty.is_ridge):
            alpha, errors = (
                solve(data, loss, self.search)
                if self.is_score
                else (self.search.minimise(loss), None)
            )
            if not penalty.strength and (
                penalty.signs is None or (alpha * penalty.signs >= 0).all()
            ):
                return LinearIndex.along(alpha, loss, errors)
        index = LinearIndex.along(self._penalised(loss.rows, penalty, is_refined), loss)
        errors = errors.around(index.coef) if errors is not None and penalty.is_ridge else None
        return replace(index, errors=errors, penalty=penalty.strength)

    def _penalised(self, rows: TrainingRows, penalty: Penalty, is_refined: bool) -> Floats:
        coordinates = Coordinates.of(rows, penalty.is_ridge)
        problem = Problem(coordinates.of_rows(), rows.y, rows.unequal_weights, self.threads)
        beta = next(problem.path([penalty]))
        if not beta.any():
            # A direction has length 1, so keep the column that would enter first.
            signs = np.sign(problem.cross) + (problem.cross == 0)
            signs = (
                signs if penalty.signs is None else np.where(penalty.signs, penalty.signs, signs)
            )
            first = int(np.argmax(signs * problem.cross))
            return np.eye(1, len(rows.shift), first)[0] * signs[first]
        beta = problem.refined(beta, penalty, self.weighting) if is_refined else beta
        return coordinates.to_design_units(beta)


def _rows_for_each_column(data: Dataset, rows: TrainingRows) -> float:
    """By Kish's effective size. Groups may make rows worth any less, and so give 0."""
    if data.groups is not None:
        return 0.0
    size = kish_size(rows.weights)
    # One column leaves only a sign to choose.
    return size / (len(rows.shift) - 1) if len(rows.shift) > 1 else np.inf


def _has_folds(data: Dataset, rows: TrainingRows) -> bool:
    has_groups = data.groups is None or np.ptp(data.groups) > 0
    return bool(rows.y[0] < rows.y[-1] and len(rows) >= FOLDS and has_groups)
