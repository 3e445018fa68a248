"""Averages the curves of survival IDR over neighbouring knots.

The isotonic fit is a staircase in the index, and it is noisiest at both ends. Its own steps show
how much the data can resolve, so they set the width of the kernel.
"""

import numpy as np

from condist._blas import serial_blas
from condist._typing import Floats

#: The steps are measured at this many thresholds.
_PROBES = 64
#: Curves that differ by this many standard errors are one more kernel width apart.
_JUMP = 8.0


def smoothed(table: Floats, counts: Floats) -> Floats:
    """The table under a Gaussian kernel, which keeps it monotone in the time and in the index.

    ``counts`` holds the weight that leaves the risk set, for each threshold and knot.
    """
    shares = counts.sum(axis=0) / counts.sum()
    some = np.linspace(0, len(counts) - 1, _PROBES).astype(np.intp)
    lines, at_risk = table[some + 1], counts.sum(axis=1)[::-1].cumsum()[::-1][some]
    steps = np.cumsum(np.diff(lines, prepend=-1.0) > 0).reshape(lines.shape)
    pooled_with = np.bincount(steps.ravel(), np.tile(shares, _PROBES))[steps] - shares
    # Steps at 0 or 1 say nothing of the noise.
    relevance = at_risk[:, None] * lines * (1 - lines) * shares
    if not (relevance * pooled_with).any():
        return table
    width = max(np.average(pooled_with, weights=relevance), 1e-100)
    # On this scale, a share among m rows has the standard error 1 / sqrt(m).
    levels = np.average(2 * np.arcsin(np.sqrt(lines)), axis=0, weights=relevance.sum(axis=1))
    places = (shares.cumsum() - shares / 2) / width + levels * np.sqrt(counts.sum() * width) / _JUMP
    kernel = shares[:, None] * np.exp(-((places[:, None] - places) ** 2) / 2)
    with serial_blas():
        smooth = table @ (kernel / kernel.sum(axis=0))
    return np.minimum.accumulate(smooth / smooth[0])
