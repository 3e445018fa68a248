"""Which random effects a row has, and what multiplies each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from condist._typing import Floats, Integers
from condist.splines.space.margin import Margin
from condist.splines.space.tensor import Space, multiply
from condist.storage import Record


@dataclass(frozen=True)
class Slope(Record, kind="slope"):
    """A column less ``centre`` and over ``scale``, or its indicator of one ``category``."""

    column: int
    centre: float = 0.0
    scale: float = 1.0
    category: int | None = None
    #: Beyond these the line stays level.
    limits: tuple[float, float] = (-np.inf, np.inf)

    def at(self, matrix: Floats) -> Floats:
        values = matrix[:, self.column].clip(*self.limits)
        return (
            (values - self.centre) / self.scale
            if self.category is None
            else (1.0 * (values == self.category))
        )


@dataclass(frozen=True, eq=False)
class Grouping(Record, kind="grouping"):
    """The levels that some columns make together, each with its own effects.

    A level has an intercept and ``slopes``, with any covariance. In a product it has no intercept,
    and independent effects of one variance on the product of all slopes and ``curves``.
    """

    columns: tuple[int, ...]
    #: A row for each, in increasing order.
    levels: Floats
    slopes: tuple[Slope, ...] = ()
    #: Their spectral functions are the ones that have an effect.
    curves: tuple[Margin, ...] = ()
    is_product: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        """The number of levels, and that of each level's effects."""
        ranks = [curve.rank for curve in self.curves]
        return len(self.levels), int(np.prod(ranks)) if self.is_product else 1 + len(self.slopes)

    @cached_property
    def distinct(self) -> list[Floats]:
        """The values of each column."""
        return [np.unique(values) for values in self.levels.T]

    def places(self, matrix: Floats) -> Integers:
        """Each row's level, which is -1 if it is new."""
        keys, known = self._keys(matrix[:, self.columns]), self._keys(self.levels)
        places = keys if len(self.columns) == 1 else known.searchsorted(keys)
        return np.where(known.take(places, mode="clip") == keys, places, -1)

    def factors(self, matrix: Floats) -> Floats:
        """What multiplies a level's effects in each row."""
        factors = np.column_stack([np.ones(len(matrix)), *(s.at(matrix) for s in self.slopes)])
        if not self.is_product:
            return factors
        factors = factors.prod(axis=1, keepdims=True)
        for curve in self.curves:
            design = Space((curve,), ((0,),)).design([matrix[:, curve.column]], len(matrix), 1)
            values = multiply(design, np.ascontiguousarray(curve.spectral))
            factors = (factors[:, :, None] * values[:, None]).reshape(len(matrix), -1)
        return factors

    def locate(self, matrix: Floats) -> tuple[Integers, Floats]:
        """Each row's level and factors, which are zeros if the level is new."""
        places = self.places(matrix)
        return np.maximum(places, 0), self.factors(matrix) * (places >= 0)[:, None]

    @property
    def to_units(self) -> Floats:
        """Maps a level's effects to an intercept at 0, and slopes per unit of their columns."""
        scales = np.array([slope.scale for slope in self.slopes])
        if self.is_product:
            return np.eye(self.shape[1]) / scales.prod()
        mapping = np.diag(np.append(1, 1 / scales))
        mapping[0, 1:] = [-slope.centre / slope.scale for slope in self.slopes]
        return mapping

    def _keys(self, rows: Floats) -> Integers:
        """Numbers in the order of the levels, which are negative if a value is new."""
        keys = np.zeros(len(rows), np.intp)
        for values, known in zip(rows.T, self.distinct, strict=True):
            # Categories and most labels are their own positions, which saves the search.
            codes = np.clip(values - known[0], 0, len(known) - 1).astype(np.intp)
            others = np.flatnonzero(known[codes] != values)
            codes[others] = known.searchsorted(values[others])
            keys = np.where(known.take(codes, mode="clip") == values, keys * len(known) + codes, -1)
        return keys


class Incidence(NamedTuple):
    """For each row, where its effects stand among ``size`` stacked ones, and their factors."""

    places: Integers
    values: Floats
    size: int

    @classmethod
    def of(
        cls, located: Sequence[tuple[Integers, Floats]], shapes: Sequence[tuple[int, int]]
    ) -> Self:
        starts, places = np.cumsum([0, *map(np.prod, shapes)]), []
        for start, (own, _), (_, width) in zip(starts, located, shapes, strict=False):
            places += [start + k + width * own for k in range(width)]
        values = [column for _, factors in located for column in factors.T]
        return cls(np.column_stack(places), np.column_stack(values), int(starts[-1]))

    def matrix(self) -> sparse.csr_array:
        rows, width = self.places.shape
        index = sparse.get_index_dtype(maxval=max(self.places.size, self.size))
        starts = width * np.arange(rows + 1, dtype=index)
        entries = self.values.ravel(), self.places.ravel().astype(index), starts
        return sparse.csr_array(entries, (rows, self.size))

    def quadratic_forms(self, matrix: sparse.csr_array) -> Floats:
        """Each row's form in a symmetric matrix, of which only the upper triangle is read."""
        forms, diagonal = np.zeros(len(self.places)), matrix.diagonal()
        for a, b in combinations_with_replacement(range(self.places.shape[1]), 2):
            one, other = self.places[:, a], self.places[:, b]
            entries = (
                diagonal[one]
                if a == b
                else 2 * matrix[np.minimum(one, other), np.maximum(one, other)]
            )
            forms += entries * self.values[:, a] * self.values[:, b]
        return forms
