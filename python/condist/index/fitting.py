"""Fits the direction of the distributional index, and gives each row a held-out index."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from condist._typing import Floats, Integers
from condist.data import Dataset
from condist.data.folds import FOLDS, make_folds, thinned
from condist.index.inference.score import solve
from condist.index.linear import LinearIndex
from condist.index.search.direction import Search
from condist.index.search.losses import Criterion
from condist.index.search.rows import TrainingRows
from condist.index.shrinkage.coordinates import Coordinates
from condist.index.shrinkage.problem import Penalty, Problem
from condist.index.shrinkage.validation import Validation
from condist.weighting import Weighting

#: With this many independent rows for each column, an index overfits by about 0.5% of the error
#: variance, so it needs neither a penalty nor refits.
_AMPLE_ROWS = 200
#: The minimiser of the rough criterion has about 1.6 times the variance of the smooth fit, so the
#: change that holding out makes to the smooth fit understates its own.
_ROUGHER = 1.5


class LinearFit(NamedTuple):
    index: LinearIndex
    #: The rows on which to fit the link, with their index and any folds.
    data: Dataset
    held_out: Floats
    folds: Integers | None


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

    def fit(self, data: Dataset) -> LinearFit:
        loss = Criterion(rows := TrainingRows.of(data, self.threads), self.weighting)
        penalty, is_refined, folds, sample, changes = self.penalty, True, None, data, None
        if self._needs_folds(data, rows):
            sample, folds = make_folds(thinned(data), FOLDS, np.random.default_rng(0))
            validation = Validation(
                sample, folds, Coordinates.of(rows, penalty.is_ridge), self.threads
            )
            if self.is_automatic:
                penalty = penalty._replace(strength=validation.best(penalty))
            if self.holds_out or penalty.strength:
                changes, is_refined = validation.held_out(penalty, self.weighting)

        index = None
        if not penalty.strength or (self.is_score and self.is_automatic and penalty.is_ridge):
            alpha, errors = (
                solve(data, loss, self.search)
                if self.is_score
                else (self.search.minimise(loss), None)
            )
            index = LinearIndex.along(alpha, loss, errors)
        if (
            index is None
            or penalty.strength
            or (penalty.signs is not None and (index.coef * penalty.signs < 0).any())
        ):
            errors = None if index is None or penalty.signs is not None else index.errors
            index = LinearIndex.along(self._penalised(rows, penalty, is_refined), loss)
            errors = None if errors is None else errors.around(index.coef)
            index = replace(index, errors=errors, penalty=penalty.strength)
        elif changes is not None and not self.is_score and index.criterion > 0:
            changes *= _ROUGHER

        z = index.of_training_rows(loss)
        if changes is None or not self.holds_out:
            return LinearFit(index, data, z[rows.members], None)
        size, shares = np.abs(z).max() or 1.0, rows.damped_weights / rows.damped_weights.sum()
        spread = size * np.sqrt(shares @ np.square(z / size - shares @ (z / size)))
        return LinearFit(
            index,
            sample,
            index(None, sample.matrix, data.schema, self.threads) + spread * changes,
            folds,
        )

    def _needs_folds(self, data: Dataset, rows: TrainingRows) -> bool:
        if (
            rows.y[0] == rows.y[-1]
            or len(rows) < FOLDS
            or not (self.is_automatic or self.holds_out)
        ):
            return False
        if data.groups is not None or data.time is not None:
            return data.groups is None or np.ptp(data.groups) > 0
        size = rows.weights.sum() ** 2 / np.square(rows.weights).sum()
        # One column leaves only a sign to choose.
        return size < _AMPLE_ROWS * (len(rows.shift) - 1) or (
            self.is_automatic and self.penalty.l1_ratio > 0
        )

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
            first = np.argmax(signs * problem.cross)
            return np.eye(1, len(rows.shift), first)[0] * signs[first]
        beta = problem.refined(beta, penalty, self.weighting) if is_refined else beta
        return coordinates.to_design_units(beta)
