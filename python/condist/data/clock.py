"""Where a table holds the time of its rows."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from condist._typing import Floats, Integers, Table
from condist.data.arguments import as_vector
from condist.data.coding import read_series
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
    #: What the level held, as in `Coded.kind`. None if that is not known.
    held_kind: str | None = None

    def read(self, X: Table, matrix: Floats) -> Floats:
        """The times of new rows, also if the index has become a column, and otherwise NaN."""
        if self.column is not None:
            return matrix[:, self.column]
        levels, title = index_levels(X), f"the index {self.level!r}"
        level = self.level
        if self.is_dated:
            dated = _dated(levels)
            found = dated.get(level) or next(iter(dated.values()), None)
        else:
            found = read_series(levels[level], title) if level in levels else None
        if found is None and levels and level in getattr(X, "columns", ()):
            found = read_series(X[level], title)
        if found is None or np.isnan(found[0]).all():
            return np.full(len(matrix), np.nan)
        times, kind = found
        if ("dates" in kind) != self.is_dated or self.held_kind not in (None, kind):
            then = self.held_kind or ("dates" if self.is_dated else "numbers")
            raise ValueError(f"The time, {title}, held {then} at fit, but now holds {kind}.")
        return times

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
        values, kind = read_series(index[time], title := f"the index {time!r}")
        clock = Clock(None, time, "dates" in kind, held_kind=kind)
    else:
        j = position_of(time, labels, "time")
        clock, title, values = Clock(j), table.columns.title(j), table.values[j]
        if table.kinds[j] in ("text", "categories", "unused"):
            raise ValueError(f"time must be dates, numbers or ordered categories, unlike {title}.")
    return clock, as_vector(values[kept], f"time, {title},").copy()


def _dates(table: TrainingTable, index: dict[Any, Any]) -> Iterator[tuple[Clock, Floats]]:
    yield from ((Clock(j), table.values[j]) for j, k in enumerate(table.kinds) if "dates" in k)
    for name, (times, kind) in _dated(index).items():
        yield Clock(None, name, True, held_kind=kind), times


def _dated(levels: dict[Any, Any]) -> dict[Any, tuple[Floats, str]]:
    """The times and the kind of each level that holds dates."""
    found = {}
    for name, level in levels.items():
        with suppress(TypeError, ValueError):
            found[name] = read_series(level, "X.index")
    return {name: (times, kind) for name, (times, kind) in found.items() if "dates" in kind}
