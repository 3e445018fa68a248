"""Finds the time of a training table's rows."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from condist._typing import Floats, Integers, Table
from condist.data.arguments import as_vector
from condist.data.calendar import Calendar
from condist.data.clock import Clock, dated_levels
from condist.data.coding import read_series
from condist.data.columns import column_of, index_levels
from condist.data.outliers import WILD_SHARE, inner_range
from condist.data.schema import position_of
from condist.data.training import TrainingTable

#: A column of dates with more gaps than this tells of some rows only, as a date of death does.
_MOST_MISSING = 0.1


def find_clock(
    time: str | int | None,
    X: Table,
    table: TrainingTable,
    labels: list[str],
    rows: Integers | None,
    used: Collection[int] | None,
) -> tuple[Clock, Floats] | tuple[None, None]:
    """The clock that ``time`` names, or the first nearly complete dates, and these rows' times."""
    index, kept = {} if time is None else index_levels(X), slice(None) if rows is None else rows
    if (
        time is None
        or (
            found := _first_dates(table, index, kept, used)
            if time == "auto"
            else _named(time, table, index, labels, kept)
        )
        is None
    ):
        return None, None
    clock, times = found
    span = span_of(distinct := np.unique(times))
    if clock.column is not None and "dates" in table.kinds[clock.column]:
        clock = replace(
            clock, calendar=Calendar.of(distinct.clip(*span), table.columns.fetch(clock.column))
        )
    elif clock.is_dated:
        clock = replace(
            clock, calendar=Calendar.of(distinct.clip(*span), column_of(index[clock.level]))
        )
    return replace(clock, span=span), times


def span_of(times: Floats) -> tuple[float, float]:
    """The first and the last time, but for a stray one such as the year 9999."""
    distinct = np.unique(times)
    return inner_range(distinct, np.ones(len(distinct)), max(1, WILD_SHARE * len(distinct)))


def _first_dates(
    table: TrainingTable,
    index: dict[Any, Any],
    kept: Integers | slice,
    used: Collection[int] | None,
) -> tuple[Clock, Floats] | None:
    for clock, values in _dates(table, index):
        is_gap = ~np.isfinite(values := values[kept])
        if is_gap.mean() <= (WILD_SHARE if clock.column is None else _MOST_MISSING) and (
            used is None or clock.column in (None, *used)
        ):
            return clock, np.where(is_gap, np.median(values[~is_gap]), values)
    return None


def _named(
    time: str | int,
    table: TrainingTable,
    index: dict[Any, Any],
    labels: list[str],
    kept: Integers | slice,
) -> tuple[Clock, Floats]:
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
    for name, (times, kind) in dated_levels(index).items():
        yield Clock(None, name, True, held_kind=kind), times
