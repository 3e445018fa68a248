"""Refits on folds: they choose the penalty, and give each row an index that has not seen it."""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from condist._typing import Floats, Integers
from condist.data import Dataset
from condist.index.search.losses import Criterion
from condist.index.search.rows import TrainingRows
from condist.index.shrinkage.coordinates import Coordinates
from condist.index.shrinkage.problem import Penalty, Problem
from condist.sampling.sandwich import error_of_mean
from condist.weighting import Weighting

_RIDGES = np.geomspace(100, 1e-4, 19)
#: A lasso's path has this many steps, and ends at this share of the strength that leaves nothing.
_LASSO_STEPS, _LASSO_END = 25, 0.002
#: A penalty is clearly better than none if it wins by a standard error, and by this share of the
#: loss. For less it is not worth giving up the search on the exact criterion.
_LEAST_GAIN = 0.005


class HeldOut(NamedTuple):
    #: The index of all rows under the fit without each fold, and last under the fit to all.
    indexes: Floats
    folds: Integers
    #: Whether the Gauss-Newton steps predict held-out rows at least as well as their start.
    is_refined: bool

    def changes(self, z: Floats, y: Floats, overfit: float) -> Floats:
        """How much each row's index z changes when its fold is left out.

        Each refit has a link of its own, so only the order that it gives the rows is compared. A
        fit also varies in proportion to its errors. So the changes shrink if z has less error than
        the refits, by more than the share that it may owe to an ``overfit``.
        """
        ranks = rankdata(np.vstack([self.indexes, y]), axis=1)
        chosen = ranks[self.folds, np.arange(len(z))], *ranks[-2:]
        own, whole, ideal = np.interp(chosen, np.arange(1, len(z) + 1), np.sort(z))
        errors, expected = np.abs(z - ideal).mean(), (1 - overfit) * np.abs(whole - ideal).mean()
        return (own - whole) * (errors / expected if errors < expected else 1)


class Validation:
    def __init__(
        self, data: Dataset, folds: Integers, coordinates: Coordinates, threads: int
    ) -> None:
        self._data, self._folds = data, folds
        columns = coordinates(data.schema.with_indicators(data.matrix))
        self._whole = Problem(columns, data.target, data.weights, threads)
        self._columns = columns - self._whole.means
        kept = (folds != k for k in range(folds.max() + 1))
        self._parts = [
            Problem(columns[t], data.target[t], data.row_weights[t], threads) for t in kept
        ]

    def best(self, penalty: Penalty) -> float:
        """The strength whose index best predicts held-out normal scores, at its best scale.

        A ridge must be clearly better than none, unless there are too few rows to fit without it.
        Whoever sets ``l1_ratio`` has asked for zeros.
        """
        is_wide = len(self._whole.cross) >= min(len(part.rows) for part in self._parts) - 1
        strengths = _RIDGES if is_wide else np.append(_RIDGES, 0)
        if penalty.l1_ratio:
            most = np.abs(self._whole.cross).max() / penalty.l1_ratio
            strengths = most * np.geomspace(0.95, _LASSO_END * (1 + 9 * is_wide), _LASSO_STEPS)
        penalties = [penalty._replace(strength=strength) for strength in strengths]
        fitted = self._held_out([np.array([*part.path(penalties)]) for part in self._parts])
        shares, scores = self._data.row_weights / self._data.size, self._whole.scores
        # The link is flat beyond the data, so an outlier can be only so wrong.
        limits = 10 * np.quantile(np.abs(fitted), 0.9, axis=0)
        fitted = fitted.clip(-limits, limits)
        scales = np.maximum((shares * scores) @ fitted, 0) / (shares @ fitted**2 + 1e-300)
        losses = np.square(scores[:, None] - scales * fitted)
        best = int(np.argmin((shares @ losses).round(10)))
        gains = losses[:, -1] - losses[:, best]
        least = max(error_of_mean(self._data, gains), _LEAST_GAIN * shares @ losses[:, -1])
        is_clear = strengths[-1] or shares @ gains > least
        return float(strengths[best]) if is_clear else 0.0

    def held_out(self, penalty: Penalty, weighting: Weighting) -> HeldOut:
        problems = [*self._parts, self._whole]
        starts = [problem.standardised(next(problem.path([penalty]))) for problem in problems]
        ends = [p.refined(a, penalty, weighting) for p, a in zip(problems, starts, strict=True)]
        # All are standardised on all rows, since stretches of time differ in mean and spread.
        pairs = zip(starts, ends, strict=True)
        both = [np.array([*map(self._whole.standardised, pair)]) for pair in pairs]
        indexes = self._held_out(both[:-1])
        rows = TrainingRows(indexes, self._data.target, self._data.weights, 1)
        plain, refined = Criterion(rows, weighting, may_be_empty=True)(np.eye(2))
        is_refined = bool(refined <= plain * (1 + 1e-9))
        chosen = np.array(both)[:, int(is_refined)]
        return HeldOut(chosen @ self._columns.T, self._folds, is_refined)

    def _held_out(self, fits: list[Floats]) -> Floats:
        """From some directions for each fold, each row's indexes under those of its own."""
        indexes = np.empty((len(self._folds), len(fits[0])))
        for k, betas in enumerate(fits):
            indexes[self._folds == k] = self._columns[self._folds == k] @ betas.T
        return indexes
