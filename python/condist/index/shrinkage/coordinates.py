"""Coordinates in which a penalty is free of the columns' units, and a wide table is narrow."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from condist._typing import Floats
from condist.index.search.rows import TrainingRows
from condist.index.search.whitening import row_span


@dataclass(frozen=True, repr=False, eq=False)
class Coordinates:
    """Columns, each divided by its standard deviation.

    A column of two values is divided by half its range instead, so that a rare category is shrunk
    as much as its few rows call for.
    """

    rows: TrainingRows
    origins: Floats
    #: The reciprocals of the divisors, or 0 for a constant column.
    factors: Floats
    #: If there are more columns than rows, an orthonormal basis of the rows' span.
    span: Floats | None

    @classmethod
    def of(cls, rows: TrainingRows, may_rotate: bool = True) -> Self:
        """A sparse or constrained fit needs its columns as they are, and may not rotate them."""
        some = np.arange(0, len(rows), 1 + len(rows) * len(rows.shift) // 10_000_000)
        table, weights = rows.table(some), rows.damped_weights[some]
        means = np.average(table, axis=0, weights=weights)
        spreads = np.sqrt(np.average((table - means) ** 2, axis=0, weights=weights))
        low, high = rows.ranges
        is_binary = ((table == low) | (table == high)).all(axis=0)
        spreads = np.where(is_binary, (high - low) / 2, spreads)
        factors = np.divide(1, spreads, out=np.zeros(len(means)), where=spreads > 0)
        span = None
        if may_rotate and len(rows) < len(means):
            span = row_span((rows.table(slice(None)) - means) * factors)
        # Indicators keep their zeros, which the core skips.
        return cls(rows, np.where(is_binary, low, means), factors, span)

    def __call__(self, matrix: Floats) -> Floats:
        """The coordinates of rows in the units of X."""
        return self._of_design((matrix - self.rows.shift) * self.rows.factor)

    def of_rows(self) -> Floats:
        return self._of_design(self.rows.table(slice(None)))

    def _of_design(self, table: Floats) -> Floats:
        columns = np.ascontiguousarray((table - self.origins) * self.factors)
        return columns if self.span is None else columns @ self.span

    def to_design_units(self, beta: Floats) -> Floats:
        return (beta if self.span is None else self.span @ beta) * self.factors
