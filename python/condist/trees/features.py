"""Puts the response and the columns on scales that suit the default learners."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from condist import _core
from condist._typing import Floats, Integers
from condist.data import Schema
from condist.storage import Record

#: A column with more categories is coded by their mean targets, and not by indicators.
MOST_INDICATORS = 12
_KNOTS = 9


@dataclass(frozen=True, repr=False, eq=False)
class Features(Record, kind="features"):
    """Maps a table to columns with about unit variance."""

    #: For a numeric column its knots, and for a categorical one None.
    knots: list[Floats | None]
    #: The feature at each knot, or the features of each category.
    values: list[Floats]

    @classmethod
    def cross_fit(
        cls, schema: Schema, matrix: Floats, target: Floats, weights: Floats, folds: Integers
    ) -> tuple[Self, Floats]:
        """The map, and the training rows' features, none of which has seen its own target."""
        values: list[Floats] = []
        knots, held_out = [], {}
        for column, levels, shares in zip(matrix.T, schema.levels, schema.typical, strict=True):
            if levels is None:
                at, value = _evened(column)
            elif len(levels) <= 2:
                at, value = None, np.resize(_evened(column)[1], len(levels))
            elif len(levels) <= MOST_INDICATORS:
                at, value = None, 2 * np.eye(len(levels))
            else:
                codes = column.astype(np.intp)
                means = _category_means(codes, len(levels), target, weights, folds)
                held_out[sum(v.shape[1] for v in values)] = means[folds, codes]
                at, value = None, means.mean(axis=0)
            if levels is not None:
                value = np.vstack([value := value.reshape(len(value), -1), shares @ value])
            knots.append(at)
            values.append(value.reshape(len(value), -1))
        self = cls(knots, values)
        features = self(matrix)
        for j, column in held_out.items():
            features[:, j] = column
        return self, features

    def unevened(self, matrix: Floats, features: Floats) -> Floats:
        """The features, but with the numeric columns as they are."""
        columns = features.copy()
        columns[:, self.numeric] = matrix[:, [knots is not None for knots in self.knots]]
        return columns

    @cached_property
    def numeric(self) -> Integers:
        """Which features are those of numeric columns."""
        return np.flatnonzero(self._is_numeric)

    def __call__(self, matrix: Floats) -> Floats:
        return self._columns.apply(matrix).reshape(len(matrix), len(self._is_numeric))

    @cached_property
    def _is_numeric(self) -> NDArray[np.bool_]:
        widths = [values.shape[1] for values in self.values]
        return np.repeat([knots is not None for knots in self.knots], widths)

    @cached_property
    def _columns(self) -> _core.Features:
        return _core.Features(self.knots, self.values)


def _shrunk(values: Floats, knots: Floats) -> Floats:
    """Exactly rescaled, so that no difference overflows."""
    return np.ldexp(np.clip(values, knots[0], knots[-1]), -np.frexp(np.abs(knots).max())[1])


def _evened(column: Floats) -> tuple[Floats, Floats]:
    """A broken line along the column's ranks, which draws in its outliers."""
    levels = np.concatenate([[0, 0.01], np.linspace(0, 1, _KNOTS)[1:-1], [0.99, 1]])
    knots, places = np.unique(np.quantile(column, levels, method="nearest"), return_inverse=True)
    if len(knots) == 1:
        return knots, np.zeros(1)
    ranks = np.bincount(places, levels) / np.bincount(places)
    mapped = np.interp(_shrunk(column, knots), _shrunk(knots, knots), ranks)
    return knots, (ranks - mapped.mean()) / mapped.std()


def _category_means(
    codes: Integers, count: int, target: Floats, weights: Floats, folds: Integers
) -> Floats:
    """For each fold, the other folds' mean target in each category, shrunk toward zero."""
    cells, size = folds * count + codes, (folds.max() + 1) * count
    sums, totals = (
        np.bincount(cells, values, size).reshape(-1, count)
        for values in (weights * target, weights)
    )
    means = (sums.sum(axis=0) - sums) / (totals.sum(axis=0) - totals + 2)
    return means / (means[folds, codes].std() or 1)
