"""Linear effects of the numeric columns, which a forecast follows beyond their fitted range.

Generalised least squares would give the effect from one time to the next. A forecast needs that
over many times, so the slopes come from changes within long stretches.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from condist._typing import Floats, Integers
from condist.data import Dataset
from condist.sampling.folds import FOLDS
from condist.sampling.times import contiguous_parts
from condist.storage import Record

#: With more numeric columns, their linear effects are left to the model.
_MOST_COLUMNS = 40
#: The squared correlation, within stretches, above which two columns run in step.
_IN_STEP = 0.9
#: The ridge penalties to choose from, relative to each column's sum of squares.
_PENALTIES = 10.0 ** np.arange(3, -7, -0.5)


@dataclass(frozen=True, repr=False, eq=False)
class Slopes(Record, kind="slopes"):
    #: The positions of the columns, of which the model's base is one more.
    positions: Integers
    #: Two rows: the least and the greatest fitted value of each.
    ranges: Floats
    #: Those of the columns, and then those of the positive ones' logs.
    coefficients: Floats
    #: The jackknife's errors of those, a row for each stretch, and their effects at the last times.
    errors: Floats
    last_errors: Floats

    @classmethod
    def fit(cls, data: Dataset, units: Integers, values: Floats, bases: Floats) -> Self:
        """Ridge regression, beside a linear trend, and validated on the stretches."""
        is_taken = np.array(data.schema.kinds) == "numbers"
        is_taken[
            [j for j in (data.timed_clock.column, *data.timed_clock.series) if j is not None]
        ] = False
        positions = np.flatnonzero(is_taken & (is_taken.sum() <= _MOST_COLUMNS))
        taken = np.c_[data.matrix[:, positions], bases]
        ranges = np.array(np.minmax(taken, axis=0))
        self = cls(positions, ranges, *np.empty((3, 0)))
        own = self._columns(data.matrix, bases)

        stretches = contiguous_parts(data.times, data.row_weights, FOLDS)
        cells = np.unique_inverse(units * FOLDS + stretches).inverse_indices
        table = np.vstack([own, _spanned(data.times, np.array(np.minmax(data.times))), values])
        shares = data.row_weights / np.bincount(cells, data.row_weights)[cells]
        table -= np.array([np.bincount(cells, shares * row) for row in table])[:, cells]
        table *= np.sqrt(data.row_weights)
        grams = np.array(
            [(part := table[:, stretches == k]) @ part.T for k in np.unique(stretches)]
        )
        whole = grams.sum(axis=0)
        sizes = whole.diagonal()[:-1] + 1e-9 * data.size
        # A column that runs in step with the time has no effect that a trend could not have.
        sizes[:-1] *= np.where(whole[-2, :-2] ** 2 > _IN_STEP * sizes[:-1] * sizes[-1], 1e12, 1)
        ridges = np.array(
            [
                np.diag(sizes * np.where(np.arange(len(sizes)) < len(own), p, 1e-2))
                for p in _PENALTIES
            ]
        )

        def solved(gram: Floats) -> Floats:
            return np.linalg.solve(gram[:-1, :-1] + ridges, gram[:-1, -1:])[..., 0]

        losses, refits = np.zeros(len(ridges)), np.array([solved(whole - gram) for gram in grams])
        for gram, refit in zip(grams, refits, strict=True):
            contrasts = np.c_[refit, -np.ones(len(ridges))]
            losses += np.vecdot(contrasts @ gram, contrasts)
        best = np.argmin((losses / (losses[0] or 1)).round(9))
        coefficients = solved(whole)[best, : len(own)]
        errors = (refits[:, best, : len(own)] - coefficients) * np.sqrt(1 - 1 / len(grams))
        last = errors @ own[:, stretches == stretches.max()].mean(axis=1)
        return replace(self, coefficients=coefficients, errors=errors, last_errors=last)

    def __call__(self, matrix: Floats, bases: Floats) -> tuple[Floats, Floats]:
        """The effects, and the variances of their changes since the last times."""
        columns = self._columns(matrix, bases)
        errors = np.einsum("kj,ji->ik", self.errors, columns) - self.last_errors
        return np.einsum("j,ji->i", self.coefficients, columns), np.square(errors).sum(axis=1)

    def _columns(self, matrix: Floats, bases: Floats) -> Floats:
        values, is_positive = (
            np.column_stack([matrix[:, self.positions], bases]),
            self.ranges[0] > 0,
        )
        ranges = self.ranges[:, is_positive]
        positive = values[:, is_positive]
        logs = np.log(positive.clip(ranges[0] / 2))
        return np.vstack([_spanned(values, self.ranges).T, _spanned(logs, np.log(ranges)).T])


def _spanned(values: Floats, ranges: Floats) -> Floats:
    """From -1/2 to 1/2 over the fitted range, and followed for one more such range."""
    halves = np.maximum(ranges[1] / 2 - ranges[0] / 2, 1e-300)
    with np.errstate(over="ignore"):
        return ((values / 2 - ranges[0] / 2) / halves).clip(-1, 2) - 0.5
