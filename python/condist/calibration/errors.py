"""The distribution of the standardised held-out errors, with generalised Pareto tails."""

import numpy as np
from scipy.special import ndtri, softmax

from condist._typing import Floats
from condist.distributions.curves import LEVELS

#: The tail indexes that the prior allows. None bounds a tail, and all have a finite variance.
_SHAPES = np.linspace(0.01, 0.35, 12)[:, None, None]
#: The held-out rows have chosen about this many settings, such as penalties and mixtures. As with
#: fitted parameters, new errors are larger by about their number over that of the rows.
_CHOICES = 6


def error_quantiles(errors: Floats, weights: Floats, size: float, freedom: float) -> Floats:
    """The quantiles at `LEVELS`, from a sample that is worth ``size`` observations.

    ``freedom`` is the degrees of freedom that the index has spent on these same rows.
    """
    order = np.argsort(errors, kind="stable")
    errors, shares = errors[order], weights[order] / weights.sum()
    # A new error is equally likely to fall in each of the size + 1 gaps.
    below = 0.5 + (np.cumsum(shares) - shares / 2 - 0.5) * size / (size + 1)
    # Smoothing against normal scores makes the density smooth, and leaves a normal one as it is.
    scores, bandwidth = ndtri(LEVELS), size ** (-1 / 3)
    offsets = np.linspace(-2, 2, 17)
    kernel = softmax(-np.square(offsets) / 2)
    quantiles = np.interp(np.add.outer(scores, bandwidth * offsets), ndtri(below), errors) @ kernel

    # The usual square root rule for the number of extremes, which keeps about 20 of 100.
    k = min(int(LEVELS.searchsorted(2 / np.sqrt(size))), int(LEVELS.searchsorted(0.25)))
    spread = max(quantiles[-1 - k] - quantiles[k], 0.1)
    for side, sign in (slice(k, None, -1), -1), (slice(-1 - k, None), 1):
        edge = quantiles[side][0]
        excess = sign * (errors - edge)
        counts = size * shares[excess > 0]
        levels = LEVELS[k::-1] / LEVELS[k]
        quantiles[side] = edge + sign * _excess_quantiles(
            excess[excess > 0], counts, spread, levels
        )
    median = quantiles[len(LEVELS) // 2]
    return median + (1 + min((_CHOICES + freedom) / size, 1)) * (
        np.maximum.accumulate(quantiles) - median
    )


def _excess_quantiles(excess: Floats, counts: Floats, spread: float, survivals: Floats) -> Floats:
    """The posterior predictive of a generalised Pareto tail, on a grid of its two parameters.

    Averaging over the parameters widens the tail of a small sample. One more observation, of the
    size that a normal tail would give, keeps it proper.
    """
    excess, counts = np.append(excess, spread / 6), np.append(counts, 1)
    typical = np.exp(np.average(np.log(excess + 1e-3 * spread), weights=counts))
    scales = (
        1.6
        * typical
        * np.exp(np.linspace(-1, 1, 21) * min(2, 0.3 + 4 / np.sqrt(counts.sum())))[:, None]
    )
    logs = -np.log(scales) - (1 + 1 / _SHAPES) * np.log1p(_SHAPES * excess / scales)
    posterior = softmax(logs @ counts).ravel()
    points = typical * np.geomspace(1e-2, 1e5, 150)
    beyond = posterior @ ((1 + _SHAPES * points / scales) ** (-1 / _SHAPES)).reshape(
        -1, len(points)
    )
    depths, reached = -np.log(survivals), np.r_[0, -np.log(beyond + 1e-300)]
    # Ten times further out than the sample reaches, nothing supports a power law any more.
    known = np.minimum(depths, last := np.log(10 * counts.sum()))
    before, end = np.interp([last - 1, last], reached, np.r_[0, points])
    return np.interp(known, reached, np.r_[0, points]) + (end - before) * (depths - known)
