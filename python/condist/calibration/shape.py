"""A row's shape: the broken line that takes standard normal quantiles to a few of its own.

A point on that line is told by its place, a fractional position among the line's corners.
"""

import numpy as np
from scipy.special import ndtri

from condist._typing import Floats

#: These quantiles give the location, the spread, the skew and the peakedness.
SHAPE_LEVELS = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
#: A row's quantiles are at least this share of the usual gaps apart, so no density is infinite.
_LEAST_GAP = 0.02


def least_gaps_of(quantiles: Floats, residuals: Floats) -> Floats:
    """Where most rows' quantiles coincide, as in a tiny sample, the residuals' own gaps count."""
    usual, pooled = (
        np.median(np.diff(quantiles), axis=0),
        np.diff(np.quantile(residuals, SHAPE_LEVELS)),
    )
    return np.maximum(_LEAST_GAP * np.where(usual > _LEAST_GAP**2 * pooled, usual, pooled), 1e-12)


def corners(quantiles: Floats, least_gaps: Floats) -> Floats:
    """Each row's quantiles, rising strictly, between two points that set the tails' slopes."""
    steps = np.maximum(quantiles[:, 1:] - quantiles[:, :-1], least_gaps)
    # The distances from the median, outward on each side.
    down, up = steps[:, 1::-1].cumsum(axis=1), steps[:, 2:].cumsum(axis=1)
    offsets = -2 * down[:, 1:], -down[:, ::-1], 0 * up[:, :1], up, 2 * up[:, 1:]
    return quantiles[:, 2:3] + np.concatenate(offsets, axis=1)


def places_of(values: Floats, lines: Floats) -> Floats:
    """Where each value lies among the corners of its own line, or of the only one."""
    k = np.clip((lines < values[:, None]).sum(axis=1), 1, lines.shape[1] - 1)
    low, high = lines[np.arange(len(lines)), [k - 1, k]]
    return k - 1 + (values - low) / (high - low)


def at_places(lines: Floats, places: Floats) -> Floats:
    """The value of every line at every place."""
    k = places.astype(int).clip(0, lines.shape[1] - 2)
    return lines[:, k] + (places - k) * (lines[:, k + 1] - lines[:, k])


#: The corners of the standard normal distribution, which is the unit of the standardised errors.
NORMAL = corners(ndtri(SHAPE_LEVELS)[None], np.zeros(1))
