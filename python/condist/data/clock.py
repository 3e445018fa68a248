"""Where a table holds the time of its rows."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from condist._typing import Floats, Table
from condist.data.calendar import Calendar
from condist.data.coding import read_series
from condist.data.columns import index_levels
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
    calendar: Calendar = Calendar()  # noqa: RUF009
    #: The columns that name the units of a panel.
    series: tuple[int, ...] = ()

    def read(self, X: Table, matrix: Floats) -> Floats:
        """The times of new rows, also if the index has become a column, and otherwise NaN."""
        if self.column is not None:
            return matrix[:, self.column]
        levels, title = index_levels(X), f"the index {self.level!r}"
        level = self.level
        if self.is_dated:
            dated = dated_levels(levels)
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


def dated_levels(levels: dict[Any, Any]) -> dict[Any, tuple[Floats, str]]:
    """The times and the kind of each level that holds dates."""
    found = {}
    for name, level in levels.items():
        with suppress(TypeError, ValueError):
            found[name] = read_series(level, "X.index")
    return {name: (times, kind) for name, (times, kind) in found.items() if "dates" in kind}
