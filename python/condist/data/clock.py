"""Where a table holds the time of its rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from condist._typing import Floats, Integers, Table
from condist.data.arguments import as_vector, read_numbers
from condist.data.columns import index_levels
from condist.data.outliers import WILD_SHARE
from condist.data.schema import position_of
from condist.data.training import TrainingTable
from condist.storage import Record


@dataclass(frozen=True)
class Clock(Record, kind="clock"):
    """A column of the matrix, or else a level of a pandas index, which is no covariate."""

    column: int | None = None
    level: Any = None
    is_dated: bool = False
    #: The times that the model was fitted to, beyond which it is never evaluated.
    span: tuple[float, float] | None = None

    def read(self, X: Table, matrix: Floats) -> Floats:
        """The times of new rows, also if the index has become a column, and otherwise NaN."""
        if self.column is not None:
            return matrix[:, self.column]
        levels = index_levels(X)
        level = levels.get(self.level)
        if self.is_dated and (level is None or level.dtype.kind in "biuf"):
            level = next(filter(_is_dated, levels.values()), None)
        if level is None and levels and self.level in getattr(X, "columns", ()):
            level = X[self.level]
        return np.full(len(matrix), np.nan) if level is None else _numbers(level)

    def held(self, matrix: Floats) -> Floats:
        if self.column is None or self.span is None:
            return matrix
        return self.set(matrix, matrix[:, self.column])

    def set(self, matrix: Floats, times: Floats | float) -> Floats:
        """The rows at other times, held to the span."""
        if self.column is not None:
            matrix = matrix.copy(order="K")
            matrix[:, self.column] = times if self.span is None else np.clip(times, *self.span)
        return matrix


def find_clock(
    time: str | int | None, X: Table, table: TrainingTable, labels: list[str], rows: Integers | None
) -> tuple[Clock, Floats] | tuple[None, None]:
    """The clock that ``time`` names, or the first nearly complete dates, and these rows' times."""
    if time is None:
        return None, None
    index, kept = index_levels(X), slice(None) if rows is None else rows
    if time == "auto":
        for clock, values in _dates(table, index):
            if (is_gap := ~np.isfinite(values := values[kept])).mean() <= WILD_SHARE:
                return clock, np.where(is_gap, np.median(values[~is_gap]), values)
        return None, None
    if isinstance(time, str) and time in index and time not in labels:
        clock, title = Clock(None, time, _is_dated(index[time])), f"the index {time!r}"
        values = np.asarray(index[time])
    else:
        j = position_of(time, labels, "time")
        clock, title, values = Clock(j), table.columns.title(j), table.values[j]
        if table.kinds[j] in ("text", "categories", "unused"):
            raise ValueError(f"time must be dates, numbers or ordered categories, unlike {title}.")
    return clock, as_vector(values[kept], f"time, {title},").copy()


def _dates(table: TrainingTable, index: dict[Any, Any]) -> Iterator[tuple[Clock, Floats]]:
    yield from ((Clock(j), table.values[j]) for j, k in enumerate(table.kinds) if "dates" in k)
    yield from ((Clock(None, name, True), _numbers(v)) for name, v in index.items() if _is_dated(v))


def _numbers(level: Any) -> Floats:
    return read_numbers(np.asarray(level), "X.index")[0]


def _is_dated(level: Any) -> bool:
    return level.inferred_type in ("date", "datetime", "datetime64", "period")
