"""Finds the values that lie far apart from all the others."""

import numpy as np

from condist._typing import Floats

#: The share of a sample that may be wild on each side, unless a model needs it smaller.
WILD_SHARE = 0.02


def inner_range(values: Floats, weights: Floats, most: float) -> tuple[float, float]:
    """The range of the values, less up to ``most`` of the weight on each side.

    Values are left out only beyond a gap that is wider than the central 80% of the weight.
    """
    order = np.argsort(values)
    values, below = values[order], np.cumsum(weights[order])
    low, high = values[below.searchsorted(np.array([0.1, 0.9]) * below[-1])] / 2
    is_wide = (np.diff(values / 2) > high - low) & (high > low)
    first = np.flatnonzero(is_wide & (below[:-1] <= most)).max(initial=-1) + 1
    last = np.flatnonzero(is_wide & (below[:-1] >= below[-1] - most)).min(initial=len(values) - 1)
    return float(values[first]), float(values[last])
