"""Rows in the order of their times."""

from dataclasses import replace

import numpy as np

from condist._typing import Floats, Integers
from condist.data import Dataset

#: Fewer times, such as the waves of a survey, are only a covariate.
FEWEST_TIMES = 5


def is_series(data: Dataset) -> bool:
    """Whether rows that are near in time may depend on each other."""
    return data.time is not None and len(np.unique_values(data.time)) >= FEWEST_TIMES


def has_level(data: Dataset) -> bool:
    """Whether the rows are a series of numbers, whose times have distances."""
    if data.clock is None or not is_series(data) or data.target.dtype.kind != "f":
        return False
    j = data.clock.column
    return bool(np.ptp(data.target) and (j is None or not data.schema.levels[j]))


def without_time(data: Dataset) -> Dataset:
    """With the time's column and those of its calendar held constant."""
    matrix = data.timed_clock.set(data.matrix.copy(order="K"), np.inf)
    matrix[:, np.array(data.schema.kinds) == "calendar"] = 0
    return replace(data, matrix=matrix)


def contiguous_parts(keys: Floats, sizes: Floats, count: int) -> Integers:
    """Up to ``count`` parts of about equal size, in the order of the keys. Ties share a part."""
    places = np.unique(keys, return_inverse=True)[1]
    totals = np.bincount(places, sizes)
    parts = ((np.cumsum(totals) - totals / 2) * (count / totals.sum())).astype(np.intp)
    return np.unique(parts, return_inverse=True)[1][places]
