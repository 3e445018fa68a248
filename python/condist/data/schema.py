"""The columns of a training table, to which new tables are held."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import NDArray

from condist._typing import Floats, Integers, Table
from condist._warn import warn
from condist.data import coding
from condist.data.arguments import check_finite
from condist.data.cells import label_of
from condist.data.clock import Clock
from condist.data.columns import Column, Columns, take_apart
from condist.data.tables import count_rows
from condist.storage import Record

#: The most columns, also after categories are coded. Indicators of missing numbers do not count.
MAX_COLUMNS = 5000
#: The most numbers that coding categories may add to a table, which is 8 GB.
MAX_INDICATOR_CELLS = 1_000_000_000


@dataclass(frozen=True, eq=False)
class Schema(Record, kind="schema"):
    """How a table becomes a finite float64 matrix, which may share memory with it.

    A date is the days since 1970, and an unused column is 0. A category is its position in
    ``levels``; one past the last stands for an average category. After the columns of X comes an
    indicator for each of ``gaps``, and ``levels``, ``kinds`` and ``typical`` cover these too.
    """

    #: None if the table had no column names.
    names: tuple[str, ...] | None
    levels: tuple[tuple[str, ...] | None, ...]
    #: See `Coded.kind`.
    kinds: tuple[str, ...]
    #: The value that stands in for a missing number, or the share of each category.
    typical: tuple[float | Floats, ...]
    #: The numeric columns that had missing values.
    gaps: tuple[int, ...] = ()
    #: "indicate", "error", or "ignore" for a table that another library checks.
    missing: str = "error"
    #: The columns that may never be missing, such as an offset.
    complete: tuple[int, ...] = ()
    #: Columns of free text, each with the codes of the labels that share one indicator.
    rare: tuple[tuple[int, Integers], ...] = ()
    #: What the reader decided, in sentences.
    notes: tuple[str, ...] = ()
    #: Where the rows have their time.
    clock: Clock | None = None
    #: The names of the last columns of the matrix, which follow from the clock's calendar.
    derived: tuple[str, ...] = ()
    #: The number of training observations, and the correlation of the errors within a group.
    size: float = np.inf
    group_share: float = 0.0

    @property
    def width(self) -> int:
        """The number of columns of X."""
        return len(self.kinds) - len(self.gaps) - len(self.derived)

    @property
    def is_date(self) -> list[bool]:
        return [kind.startswith("dates") for kind in self.kinds]

    @property
    def labels(self) -> list[str]:
        """A name for each column of the matrix: its own, or ``x0``, ``x1`` and so on."""
        own = labels_of(self.names, self.width)
        return own + [f"{own[j]} is missing" for j in self.gaps] + [*self.derived]

    def read(self, X: Table, *, allow_vector: bool = False, owner: str = "the model") -> Floats:
        """A new table as a matrix. Named columns are found by name, and others are ignored."""
        matrix = self._read_own(X, allow_vector, owner)
        if self.derived and self.clock is not None and self.clock.span is not None:
            times = np.nan_to_num(self.clock.read(X, matrix), nan=np.mean(self.clock.span))
            matrix[:, -len(self.derived) :] = self.calendar_columns(times).T
        return matrix

    def with_calendar(self, with_waves: bool) -> Self:
        assert self.clock is not None
        names = [f"{self.time_label}: {name}" for name, _ in self.clock.calendar.cycles]
        names += [f"{name}, {wave}" for wave in ("cosine", "sine") * with_waves for name in names]
        return replace(
            self,
            levels=(*self.levels, *[None] * len(names)),
            kinds=(*self.kinds, *["calendar"] * len(names)),
            typical=(*self.typical, *[0.0] * len(names)),
            derived=tuple(names),
        )

    def calendar_columns(self, times: Floats) -> Floats:
        assert self.clock is not None
        angles = 2 * np.pi * (phases := self.clock.calendar.phases(times))
        return np.vstack([phases, np.cos(angles), np.sin(angles)])[: len(self.derived)]

    @property
    def time_label(self) -> str | None:
        """The name of the column or of the index that holds the time."""
        if self.clock is None:
            return None
        if self.clock.column is not None:
            return self.labels[self.clock.column]
        return self.clock.level if isinstance(self.clock.level, str) else "index"

    def _read_own(self, X: Table, allow_vector: bool, owner: str) -> Floats:
        if {*self.kinds} == {"unused"} and self.missing == "ignore":
            return np.zeros((count_rows(X), len(self.kinds)))
        columns = take_apart(X, allow_vector, is_new=True)
        places = self._places(columns, owner)
        if columns.matrix is not None and self._is_numeric and places == [*range(columns.shape[1])]:
            matrix = np.require(columns.matrix, np.float64, ["ALIGNED", "ENSUREARRAY"])
            if np.isfinite(matrix).all():
                return matrix
        matrix = np.zeros((len(self.kinds), columns.shape[0]))
        for j, place in enumerate(places):
            if place is not None and columns.shape[0]:
                matrix[j] = self._column(columns, place, j)
        if np.isfinite(matrix).all() and (matrix < self._limits).all():
            return matrix.T
        new = self._new_categories(columns, places, matrix) if self.missing == "error" else []
        titles = [columns.title(place or 0) for place in places]
        refuse_gaps(matrix, titles, self.missing, self.complete, new)
        is_unseen = np.any(np.isnan(matrix), axis=1)
        is_unseen[list(self.gaps)] = False
        is_unseen &= [known is None for known in self.levels]
        is_unseen |= (self.filled(matrix) == self._limits).any(axis=1)
        if is_unseen.any() and self.missing == "indicate":
            averaged = np.array(self.labels)[is_unseen].tolist()
            warn(
                f"X has missing values or categories that the fit did not see, in {averaged}. "
                "Those rows get the forecast of an average value there."
            )
        return matrix.T

    def marked_gaps(self, matrix: Floats) -> NDArray[np.bool_]:
        """The missing cells of X that the matrix tells, in the columns that had some at the fit."""
        found = np.zeros((len(matrix), self.width), bool)
        found[:, list(self.gaps)] = matrix[:, self.width : self.width + len(self.gaps)] > 0
        for j, known in enumerate(self.levels):
            if known and known[-1] == coding.MISSING:
                found[:, j] = matrix[:, j] == len(known) - 1
        return found

    def gaps_in(self, X: Table, matrix: Floats) -> NDArray[np.bool_]:
        """The missing cells of X. A column is read again only if it holds its stand-in."""
        found, own = self.marked_gaps(matrix), matrix[:, : self.width]
        if len(suspects := np.flatnonzero((own == self._stand_ins).any(axis=0))):
            columns = take_apart(X, self.width == 1, is_new=True)
            names = columns.names if self.names else None
            for j in suspects.tolist():
                place = names.index(self.labels[j]) if names else j
                found[:, j] = np.isnan(self._column(columns, place, j))
        return found

    @cached_property
    def _stand_ins(self) -> Floats:
        """What a missing value becomes in each column that does not mark it, and else NaN."""
        found = np.full(self.width, np.nan)
        for j, known in enumerate(self.levels[: self.width]):
            if (
                self.kinds[j] != "unused"
                and j not in self.gaps
                and coding.MISSING not in (known or ())
            ):
                found[j] = len(known) if known else self.typical[j]
        return found

    def filled(self, columns: Floats) -> Floats:
        """Fill the gaps of a transposed matrix in place, and mark them in its indicators."""
        is_gap = np.isnan(columns)
        columns[self.width : self.width + len(self.gaps)] = is_gap[list(self.gaps)]
        for j in np.flatnonzero(is_gap.any(axis=1)).tolist():
            known = self.levels[j]
            fill = len(known) - (known[-1] == coding.MISSING) if known else self.typical[j]
            columns[j, is_gap[j]] = fill
        return columns

    @property
    def indicator_labels(self) -> list[str]:
        """The names of the columns of ``with_indicators``."""
        return [
            name
            for label, known in zip(self.labels, self._pooled_levels, strict=True)
            for name in ([label] if known is None else [f"{label}={v}" for v in known[1:] or known])
        ]

    @property
    def indicator_widths(self) -> list[int]:
        # A lone category keeps its constant column, so that every column has a coefficient.
        return [max(len(known or ()) - 1, 1) for known in self._pooled_levels]

    def with_indicators(self, matrix: Floats) -> Floats:
        """Replace each categorical column by indicators of all its categories but the first."""
        if not any(self.levels):
            return matrix
        widths = self.indicator_widths
        added = (sum(widths) - len(widths)) * len(matrix)
        if (count := sum(widths) - len(self.gaps)) > MAX_COLUMNS or added > MAX_INDICATOR_CELLS:
            raise ValueError(
                f"Coding the categories of X takes {count} columns, {max(widths)} of them "
                f"for {self.labels[int(np.argmax(widths))]!r}, in {len(matrix):,} rows. The limit "
                f"is {MAX_COLUMNS} columns and {MAX_INDICATOR_CELLS:,} cells. Merge rare "
                "categories, or use LearnedIndexRegressor with its default learner."
            )
        coded = np.empty((sum(widths), len(matrix)))
        blocks = np.split(coded, np.cumsum(widths)[:-1])
        for j, (block, known) in enumerate(zip(blocks, self._pooled_levels, strict=True)):
            column, shares = matrix[:, j], self.typical[j]
            if (codes := self._pooled_codes.get(j)) is not None:
                column = codes[column.astype(np.intp)].astype(float)
                shares = np.bincount(codes[:-1], shares).astype(float)
            block[:] = column == np.c_[len(known) - len(block) : len(known)] if known else column
            if known:
                block[:, column == len(known)] = np.asarray(shares)[-len(block) :, None]
        return coded.T

    @cached_property
    def _pooled_codes(self) -> dict[int, Integers]:
        """New codes for the columns in ``rare``: the common labels, the rare ones, the average."""
        found: dict[int, Integers] = {}
        for j, rare in self.rare:
            is_common = np.isin(np.arange(len(self.levels[j] or ())), rare, invert=True)
            count = is_common.sum()
            found[j] = np.append(np.where(is_common, is_common.cumsum() - 1, count), count + 1)
        return found

    @cached_property
    def _pooled_levels(self) -> list[tuple[str, ...] | None]:
        levels = list(self.levels)
        for j, rare in self.rare:
            levels[j] = (*np.delete(np.array(levels[j], object), rare), coding.RARE)
        return levels

    @cached_property
    def _is_numeric(self) -> bool:
        return {*self.kinds} == {"numbers"} and not self.gaps

    @cached_property
    def _limits(self) -> Floats:
        """Known categories and all numbers lie below these."""
        return np.array([[len(known) if known else np.inf] for known in self.levels])

    @cached_property
    def _codes(self) -> list[dict[str | None, int]]:
        return [
            coding.codebook(v or (), kind) for v, kind in zip(self.levels, self.kinds, strict=True)
        ]

    def _places(self, columns: Columns, owner: str) -> list[int | None]:
        """Where each column that is used stands in a new table."""
        is_used = [kind != "unused" for kind in self.kinds[: self.width]]
        if self.names and columns.names:
            place = {name: j for j, name in enumerate(columns.names)}
            wanted = [name for name, used in zip(self.names, is_used, strict=True) if used]
            if (lacking := [n for n in wanted if n not in place]) and self.missing != "ignore":
                raise ValueError(
                    f"X lacks columns that it had at fit: {lacking}. It has {list(place)}."
                )
            check_unique(columns.names, wanted)
            return [
                place.get(n) if used else None for n, used in zip(self.names, is_used, strict=True)
            ]
        if columns.shape[1] != self.width:
            raise ValueError(
                f"X has {columns.shape[1]} features, but {owner} is expecting {self.width} "
                "features as input."
            )
        if self.names and self.names != tuple(map(str, range(self.width))):
            warn(
                f"X does not have valid feature names, but {owner} was fitted with feature "
                "names. Its columns are taken in the order of the fit."
            )
        return [j if used else None for j, used in enumerate(is_used)]

    def _column(self, columns: Columns, place: int, j: int) -> Floats | float:
        column = columns.fetch(place)
        if (known := self._known_cell(column, j)) is not None:
            return known
        title = columns.title(place)
        if self.levels[j]:
            return coding.codes_of(column, self._codes[j], title)
        if (
            self.kinds[j] == "numerals"
            and self.missing != "error"
            and column.values.dtype.kind in "OU"
        ):
            return coding.numerals_of(column, title)
        try:
            values, kind = coding.numbers_of(column, title)
            if kind != self.kinds[j].replace("numerals", "numbers") and not np.isnan(values).all():
                raise ValueError(f"{title} held {self.kinds[j]} at fit, but now holds {kind}.")
        except TypeError, ValueError:
            if self.missing != "ignore":
                raise
            return np.nan
        return np.where(np.isinf(values), np.nan, values) if self.missing == "ignore" else values

    def _known_cell(self, column: Column, j: int) -> float | None:
        """The value of a lone cell that needs no interpreting, as in most rows from a dict."""
        if column.values.shape != (1,) or column.positions is not None:
            return None
        if type(cell := column.values[0]) is str:
            return self._codes[j].get(cell) if self.levels[j] else None
        is_plain = type(cell) in (float, int) and self.kinds[j] == "numbers" and abs(cell) < 2**53
        return cell if is_plain else None

    def _new_categories(
        self, columns: Columns, places: Sequence[int | None], matrix: Floats
    ) -> list[str]:
        faults = []
        for place, known, codes in zip(places, self.levels, matrix, strict=False):
            if known and place is not None and (is_new := codes == len(known)).any():
                distinct, positions = columns.fetch(place).factorised("X")
                label = label_of(distinct[positions[is_new.argmax()]])
                faults.append(
                    f"{columns.title(place)} has the category {label!r}, not seen at fit."
                )
        return faults


def labels_of(names: Sequence[str] | None, width: int) -> list[str]:
    return list(names or (f"x{j}" for j in range(width)))


def check_unique(names: Sequence[str], wanted: Sequence[str]) -> None:
    if len({*names}) < len(names) and (twice := [n for n in wanted if names.count(n) > 1]):
        raise ValueError(f"X has two columns named {twice[0]!r}. Rename or drop one.")


def refuse_gaps(
    columns: Floats,
    titles: Sequence[str],
    missing: str,
    complete: Sequence[int],
    faults: Sequence[str] = (),
) -> None:
    """Raise one error for all columns that are infinite, or have a gap that they may not."""
    found = list(faults)
    for j, title in enumerate(titles):
        may_lack = missing != "error" and j not in complete
        try:
            check_finite(
                np.where(np.isnan(columns[j]), 0, columns[j]) if may_lack else columns[j], title
            )
        except ValueError as error:
            found.append(str(error))
    if found:
        raise ValueError(" ".join([*found, "Drop or replace those values."]))


def position_of(column: object, labels: list[str], parameter: str) -> int:
    """The position of a column that a parameter gives by name or by position."""
    if isinstance(column, Integral) and -len(labels) <= int(column) < len(labels):
        return int(column) % len(labels)
    if not isinstance(column, str | Integral) or str(column).strip() not in labels:
        shown = ", ".join(map(repr, labels[:20])) + ", ..." * (len(labels) > 20)
        raise ValueError(f"{parameter} must name a column, but is {column!r}. X has {shown}.")
    return labels.index(str(column).strip())
