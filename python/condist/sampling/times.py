"""Rows in the order of their times."""

import numpy as np

from condist._typing import Floats, Integers
from condist.data import Dataset

#: Fewer times, such as the waves of a survey, are only a covariate.
_FEWEST_TIMES = 5


def is_series(data: Dataset) -> bool:
    """Whether rows that are near in time may depend on each other."""
    return data.time is not None and len(np.unique_values(data.time)) >= _FEWEST_TIMES


def contiguous_parts(keys: Floats, sizes: Floats, count: int) -> Integers:
    """Up to ``count`` parts of about equal size, in the order of the keys. Ties share a part."""
    places = np.unique(keys, return_inverse=True)[1]
    totals = np.bincount(places, sizes)
    parts = ((np.cumsum(totals) - totals / 2) * (count / totals.sum())).astype(np.intp)
    return np.unique(parts, return_inverse=True)[1][places]
