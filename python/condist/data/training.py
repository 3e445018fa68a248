"""Learns the schema of a training table."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from condist._typing import Floats, Integers
from condist.data import coding
from condist.data.arguments import read_numbers
from condist.data.coding import Coded
from condist.data.columns import UNNAMED, Columns
from condist.data.outliers import WILD_SHARE
from condist.data.schema import MAX_COLUMNS, Schema, check_unique, refuse_gaps

MAX_ROWS = 1_000_000_000
#: A typical value comes from about this many rows, which fix it to 2% of the column's spread.
_PROBES = 2048
#: Labels seen once gain up to a few percent from indicators of their own. Beyond this many, that
#: costs a linear fit minutes, so they share one.
_MOST_RARE = 1000


@dataclass(frozen=True, repr=False, eq=False)
class TrainingTable:
    """All rows of a table as numbers, with NaN where a cell is missing."""

    columns: Columns
    #: A row for each column.
    values: Floats
    kinds: list[str]
    levels: list[tuple[str, ...] | None]
    is_finite: bool
    #: By column, the spellings that were read as another label.
    merged: dict[int, tuple[str, ...]]

    @classmethod
    def read(cls, columns: Columns, required: Collection[int] | None) -> Self:
        """A column that is not ``required`` and cannot be read is unused. None requires all."""
        (rows, width), names = columns.shape, columns.names or ()
        if not 0 < rows <= MAX_ROWS:
            raise ValueError(f"X has {rows} rows, but a fit needs 1 to {MAX_ROWS:,}.")
        if width > MAX_COLUMNS:
            raise ValueError(f"X has {width} columns; the limit is {MAX_COLUMNS}.")
        kinds, merged = ["numbers"] * width, {}
        levels: list[tuple[str, ...] | None] = [None] * width
        if columns.matrix is not None:
            values = read_numbers(columns.matrix, "X")[0].T
        else:
            values = np.zeros((width, rows))
            for j in range(width):
                try:
                    coded = coding.learn_column(columns.fetch(j), columns.title(j))
                except TypeError, ValueError:
                    if required is None or j in required:
                        raise
                    coded = Coded(values[j], "unused")
                values[j], kinds[j], levels[j], merged[j] = coded
        # A spreadsheet's trailing separators leave empty columns without a heading.
        while len(names) > 1 and UNNAMED.fullmatch(names[-1]) and np.isnan(values[-1]).all():
            names, values, kinds, levels = names[:-1], values[:-1], kinds[:-1], levels[:-1]
        used = [name for j, name in enumerate(names) if required is None or j in required]
        if len(names) > 1 and (blank := [name for name in used if UNNAMED.fullmatch(name)]):
            raise ValueError(
                f"X column {blank[0]!r}, at position {names.index(blank[0])}, has no heading. Drop "
                "it if it holds the row labels of a saved table, and name it if it is a covariate."
            )
        check_unique(names, used)
        columns = columns._replace(names=names or None)
        return cls(columns, values, kinds, list(levels), bool(np.isfinite(values).all()), merged)

    def empty_rows(self) -> Integers:
        return (
            np.empty(0, np.intp) if self.is_finite else np.flatnonzero(np.isnan(self.values).all(0))
        )

    def learn(
        self,
        rows: Integers | None,
        weights: Floats | None,
        is_frequency: bool,
        missing: str,
        used: Collection[int] | None,
        complete: tuple[int, ...],
    ) -> tuple[Schema, Floats]:
        """The schema and the matrix of these ``rows``, which have these ``weights``."""
        values, kinds, levels = self.values, list(self.kinds), list(self.levels)
        if not self.is_finite or any(levels) or used is not None:
            values = values.copy() if self.columns.matrix is not None else values
        for j in range(len(kinds)):
            if used is not None and j not in used:
                values[j], kinds[j], levels[j] = 0, "unused", None
        if missing == "ignore" and not self.is_finite:
            values[np.isinf(values)] = np.nan
        if not self.is_finite:
            checked = values
            if rows is not None:
                checked = np.zeros_like(values)
                checked[:, rows] = values[:, rows]
            refuse_gaps(checked, [*map(self.columns.title, range(len(kinds)))], missing, complete)
        values = values if rows is None else values[:, rows]

        typical: list[float | Floats] = _trimmed_means(values[:, :: 1 + values.shape[1] // _PROBES])
        gaps: list[int] = []
        rare: list[tuple[int, Integers]] = []
        for j, (column, known) in enumerate(zip(values, self.levels, strict=True)):
            is_gap = np.zeros(1, bool) if self.is_finite else np.isnan(column)
            if known is not None and kinds[j] != "unused" and not is_gap.all():
                levels[j], typical[j] = _learn_levels(column, known, is_gap, weights)
                counts = np.bincount(column.astype(np.intp), weights if is_frequency else None)
                once = np.flatnonzero((counts == 1) & (kinds[j] == "text" and used is None))
                # No model can learn from labels that most rows have to themselves.
                is_gap = np.array([len(once) > max(counts.sum(), coding.MANY_VALUES) / 2])
                if len(once) > _MOST_RARE and not is_gap.all():
                    rare.append((j, once))
            if is_gap.all():
                column[:], kinds[j], levels[j], typical[j] = 0, "unused", None, 0.0
            elif is_gap.any():
                own = None if weights is None else weights[~is_gap]
                median = np.quantile(column[~is_gap], 0.5, method="inverted_cdf", weights=own)
                gaps, typical[j] = [*gaps, j], float(median)
        if not self.is_finite and {*kinds} == {"unused"} and missing != "ignore" and used is None:
            raise ValueError(
                "X has no column to fit: each is missing throughout, or identifies rows."
            )
        schema = Schema(
            self.columns.names,
            (*levels, *[None] * len(gaps)),
            (*kinds, *["numbers"] * len(gaps)),
            (*typical, *[0.0] * len(gaps)),
            tuple(gaps),
            missing,
            complete,
            tuple(rare),
        )
        if gaps:
            values = schema.filled(np.vstack([values, np.zeros((len(gaps), values.shape[1]))]))
        return schema, values.T


def _trimmed_means(columns: Floats) -> list[float | Floats]:
    cut = int(WILD_SHARE * columns.shape[1])
    inner = np.sort(columns)[:, cut : columns.shape[1] - cut]
    return (inner / inner.shape[1]).sum(axis=1).tolist()


def _learn_levels(
    column: Floats, known: tuple[str, ...], is_gap: NDArray[np.bool_], weights: Floats | None
) -> tuple[tuple[str, ...], Floats]:
    """The levels that occur, with their shares. The column is recoded in place."""
    if is_gap.any():
        column[is_gap] = len(known)
    counts = np.bincount(codes := column.astype(np.intp))
    totals = counts if weights is None else np.bincount(codes, weights)
    if not counts.all():
        column[:] = (np.cumsum(counts > 0) - 1)[codes]
    names, seen = (*known, coding.MISSING), np.flatnonzero(counts)
    return tuple(names[k] for k in seen.tolist()), totals[seen] / totals.sum()
