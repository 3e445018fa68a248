"""Reads covariate tables: learns their columns at fit, and holds new tables to them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from condist._typing import Floats, Table
from condist.data.arguments import check_finite, read_numbers
from condist.data.categories import code_categories, learn_categories
from condist.data.cells import Kind
from condist.data.columns import Columns, take_apart, title_of
from condist.storage import Record

MAX_ROWS = 1_000_000_000
#: The most columns, also after categories are coded as indicators.
MAX_COLUMNS = 5000
#: The most numbers that coding categories may add to a table, which is 8 GB.
MAX_INDICATOR_CELLS = 1_000_000_000


@dataclass(frozen=True)
class Schema(Record, kind="schema"):
    """The columns of the training table.

    Tables become float64 matrices, in which a category is its position in ``levels`` and a date
    is the days since 1970. A matrix may have any layout and share memory with the input.
    """

    #: None if the table had no column names.
    names: tuple[str, ...] | None
    #: For each column its categories, or None if it holds numbers or dates.
    levels: tuple[tuple[str, ...] | None, ...]
    #: What each column of the matrix stands for.
    kinds: tuple[Kind, ...]

    @classmethod
    def learn(cls, X: Table, *, allow_vector: bool = False) -> tuple[Self, Floats]:
        """The schema of a training table, and the table as a matrix."""
        columns = take_apart(X, allow_vector)
        if not 0 < (n_rows := len(columns[0])) <= MAX_ROWS:
            raise ValueError(f"X has {n_rows} rows, but a fit needs 1 to {MAX_ROWS:,}.")
        if len(columns) > MAX_COLUMNS:
            raise ValueError(f"X has {len(columns)} columns; the limit is {MAX_COLUMNS}.")
        levels = tuple(learn_categories(columns[j]) for j in range(len(columns)))
        matrix, kinds = _convert(columns, levels)
        return cls(columns.names, levels, kinds), matrix

    @classmethod
    def unread(cls, X: Table) -> tuple[Self, Floats]:
        """For a table that another library reads: only its shape and names are learned."""
        names = tuple(X.columns) if hasattr(X, "columns") else None
        rows, width = X.shape if hasattr(X, "shape") else np.shape(X)
        return cls(names, (None,) * width, ("unused",) * width), np.zeros((rows, 1))

    def read(self, X: Table, *, allow_vector: bool = False, owner: str = "the model") -> Floats:
        """A new table as a matrix. Named columns are found by name, and others are ignored."""
        if "unused" in self.kinds:
            return self.unread(X)[1]
        columns = take_apart(X, allow_vector, wanted=self.names)
        if len(columns) != len(self.levels):
            raise ValueError(
                f"X has {len(columns)} features, but {owner} is expecting "
                f"{len(self.levels)} features as input."
            )
        matrix, kinds = _convert(columns, self.levels)
        if kinds != self.kinds and len(matrix):
            j = next(j for j, kind in enumerate(kinds) if kind != self.kinds[j])
            raise ValueError(
                f"{columns[j].title} held {self.kinds[j]} at fit, but now holds {kinds[j]}."
            )
        return matrix

    @property
    def width(self) -> int:
        """The number of columns of X."""
        return len(self.kinds)

    @property
    def is_date(self) -> list[bool]:
        return [kind.startswith("dates") for kind in self.kinds]

    def without_unused_levels(self, matrix: Floats) -> tuple[Self, Floats]:
        """The schema and matrix that learning from just these rows would give."""
        matrix, levels = matrix.copy(), list(self.levels)
        for j, known in enumerate(self.levels):
            if known is not None:
                used, matrix[:, j] = np.unique(matrix[:, j], return_inverse=True)
                levels[j] = tuple(known[int(code)] for code in used)
        return replace(self, levels=tuple(levels)), matrix

    @property
    def labels(self) -> list[str]:
        """A name for each column: its own, or ``x0``, ``x1`` and so on."""
        return list(self.names or (f"x{j}" for j in range(len(self.levels))))

    @property
    def indicator_labels(self) -> list[str]:
        """The names of the columns of ``with_indicators``."""
        return [
            name
            for label, known in zip(self.labels, self.levels, strict=True)
            for name in ([label] if known is None else [f"{label}={v}" for v in _coded(known)])
        ]

    def with_indicators(self, matrix: Floats) -> Floats:
        """Replace each categorical column by indicators of all its categories but the first."""
        if not any(self.levels):
            return matrix
        widths = [1 if known is None else len(_coded(known)) for known in self.levels]
        added = (sum(widths) - len(widths)) * len(matrix)
        if sum(widths) > MAX_COLUMNS or added > MAX_INDICATOR_CELLS:
            raise ValueError(
                f"Coding the categories of X takes {sum(widths)} columns, {max(widths)} of them "
                f"for {title_of(self.names, int(np.argmax(widths)))}, in {len(matrix):,} rows. "
                f"The limit is {MAX_COLUMNS} columns and {MAX_INDICATOR_CELLS:,} cells."
            )
        coded = np.empty((sum(widths), len(matrix)))
        blocks = np.split(coded, np.cumsum(widths)[:-1])
        for block, column, known in zip(blocks, matrix.T, self.levels, strict=True):
            codes = np.arange(len(known or ()))[-len(block) :, None]
            block[:] = column if known is None else column == codes
        return coded.T


def _coded(levels: tuple[str, ...]) -> tuple[str, ...]:
    # A lone category keeps its constant column, so that every column has a coefficient.
    return levels[1:] or levels


def _convert(
    columns: Columns, levels: tuple[tuple[str, ...] | None, ...]
) -> tuple[Floats, tuple[Kind, ...]]:
    """The finite matrix, and what each of its columns stands for."""
    kinds: list[Kind] = ["numbers"] * len(levels)
    if columns.is_numeric_matrix and not any(levels):
        matrix = read_numbers(np.asarray(columns.parts), "X")[0]
    else:
        matrix = np.empty((len(levels), len(columns[0])))
        for j, known in enumerate(levels):
            if known is None:
                matrix[j], kinds[j] = columns[j].numbers()
            else:
                matrix[j] = code_categories(columns[j], known)
    if not np.isfinite(matrix).all():
        if len(matrix) > 1 and (is_empty := np.isnan(matrix).all(axis=0)).any():
            raise ValueError(
                f"{columns[0].title} has a missing value (NaN) in row {is_empty.argmax()}, "
                "counting from 0, as has every other column. Drop the empty rows."
            )
        for j, values in enumerate(matrix):
            check_finite(values, columns[j].title)
    return matrix.T, tuple(kinds)
