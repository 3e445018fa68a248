"""Which values are tied so often that a smooth density cannot describe them."""

import numpy as np
from numpy.typing import NDArray

from condist._typing import Floats

#: A heavy tie has at least this many observations, and this share of all.
_LEAST_COUNT, _LEAST_SHARE = 5, 0.01


def is_heavy_tie(counts: Floats) -> NDArray[np.bool_]:
    """For each distinct value, from the number of its observations."""
    return counts >= least_heavy_tie(float(counts.sum()))


def least_heavy_tie(size: float) -> float:
    """The fewest of ``size`` observations that make a heavy tie, less the error of their sum."""
    return max(_LEAST_COUNT, _LEAST_SHARE * size) - 1e-9
