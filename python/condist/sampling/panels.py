"""The units of a panel, each of which is a series of its own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from condist._typing import Floats, Integers
from condist.data import Dataset
from condist.data.notes import listed
from condist.data.schema import position_of
from condist.sampling.times import FEWEST_TIMES, has_level

#: The columns must tell nearly all rows of a time apart, and their units must be seen at this
#: share of the times. Chance seldom does both.
_DISTINCT, _DENSE = 0.99, 0.25


def with_series(data: Dataset, named: Sequence[str | int] | None) -> Dataset:
    """The data with these columns as the units, or if None with any that can be found."""
    schema = data.schema
    if named is None:
        series = _find_series(data) if has_level(data) else ()
    else:
        series = tuple(position_of(name, schema.labels[: schema.width], "series") for name in named)
    if not series:
        return data
    if schema.clock is None:
        raise ValueError("series names the units of a panel, but X has no time. Pass time= too.")
    names = listed([schema.labels[j] for j in series])
    note = f"The rows are a panel, with a series for each {names}."
    clock = replace(schema.clock, series=series)
    return replace(data, schema=replace(schema, clock=clock, notes=(*schema.notes, note)))


def _find_series(data: Dataset) -> tuple[int, ...]:
    """Columns of labels or whole numbers that, with the time, identify the rows of a panel."""
    if data.clock is None or data.time is None:
        return ()
    times = np.unique_inverse(data.time).inverse_indices
    # Copies of a row do not count against a panel.
    rows = len(np.unique_values(_joined([times, data.target])))
    codes = {
        j: _joined([column])
        for j, column in enumerate(data.matrix.T[: data.schema.width])
        if times.max() + 1 < rows and j != data.clock.column and (column == np.rint(column)).all()
    }
    most = min(len(data) / FEWEST_TIMES, len(data) / _DENSE / (times.max() + 1))
    chosen: list[int] = []
    cells: Integers = times
    units: Integers = np.zeros(len(data), np.intp)
    while cells.max() + 1 < _DISTINCT * rows:
        # The column that tells most rows apart, and of those the one with the fewest units.
        ranks = {
            j: (_joined([cells, own]).max(), -count)
            for j, own in codes.items()
            if own.max() < most and (count := _joined([units, own]).max() + 1) <= most
        }
        best = max(ranks, key=ranks.__getitem__, default=None)
        if best is None or ranks[best][0] == cells.max():
            return ()
        chosen.append(best)
        cells, units = _joined([cells, codes[best]]), _joined([units, codes[best]])
    return tuple(sorted(chosen))


def _joined(columns: Sequence[Floats | Integers]) -> Integers:
    """A label from 0 up for each combination of values."""
    labels = np.unique_inverse(columns[0]).inverse_indices
    for column in columns[1:]:
        own = np.unique_inverse(column).inverse_indices
        labels = np.unique_inverse(labels * (own.max() + 1) + own).inverse_indices
    return labels
