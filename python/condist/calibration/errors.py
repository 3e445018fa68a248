"""The distribution of the standardised held-out errors, with generalised Pareto tails."""

import numpy as np
from scipy.special import ndtri, softmax

from condist._typing import Floats
from condist.distributions.curves import LEVELS

#: The held-out rows have chosen about this many settings, such as penalties and mixtures. As with
#: fitted parameters, new errors are larger by about their number over that of the rows.
_CHOICES = 6
#: The points of the Gaussian kernel that smooths the quantiles, in bandwidths.
_OFFSETS = np.linspace(-2, 2, 17)
#: The tail indexes that the prior allows. They end where the variance would be infinite.
_SHAPES = np.linspace(-0.35, 0.5, 12)[:, None, None]
#: The grid of a tail's log scale, and the excesses at which it is tabulated, in typical ones.
_LOG_SCALES, _EXCESSES = np.linspace(-1, 1, 21)[:, None], np.geomspace(1e-2, 1e5, 150)
#: This many times further out than the sample reaches, nothing supports a power law any more.
_REACH = 10
#: One more excess, of about the size in a standard normal tail, keeps the posterior proper.
_PRIOR_EXCESS = 0.5


def error_quantiles(errors: Floats, weights: Floats, size: float, freedom: float) -> Floats:
    """The quantiles at `LEVELS`, from a sample that is worth ``size`` observations.

    ``freedom`` is the degrees of freedom that the index has spent on these same rows.
    """
    order = np.argsort(errors, kind="stable")
    errors, counts = errors[order], size * weights[order] / weights.sum()
    quantiles = _smoothed_quantiles(errors, counts, size)
    k = int(LEVELS.searchsorted(tail_share(size)))
    low, high, survivals = quantiles[k], quantiles[-1 - k], LEVELS[k::-1] / LEVELS[k]
    quantiles[k::-1] = low - tail_quantiles(low - errors, counts, survivals)
    quantiles[-1 - k :] = high + tail_quantiles(errors - high, counts, survivals)
    median, inflation = quantiles[len(LEVELS) // 2], 1 + min((_CHOICES + freedom) / size, 1)
    return median + inflation * (np.maximum.accumulate(quantiles) - median)


def tail_share(size: float) -> float:
    """The usual square root rule for the number of extremes, which keeps about 20 of 100."""
    return min(2 / np.sqrt(size), 1 / 4)


def _smoothed_quantiles(errors: Floats, counts: Floats, size: float) -> Floats:
    """Smoothing against normal scores makes the density smooth, and keeps a normal one as it is."""
    # A new error is equally likely to fall in each of the size + 1 gaps.
    scores = ndtri((np.cumsum(counts) - counts / 2 + 0.5) / (size + 1))
    points = np.add.outer(ndtri(LEVELS), size ** (-1 / 3) * _OFFSETS)
    return np.interp(points, scores, errors) @ softmax(-np.square(_OFFSETS) / 2)


def tail_quantiles(excess: Floats, counts: Floats, survivals: Floats) -> Floats:
    """The posterior predictive of the positive excesses, on a grid of the two parameters.

    Averaging over the parameters widens the tail of a small sample. Far out it is exponential.
    """
    excess, counts = np.append(excess[excess > 0], _PRIOR_EXCESS), np.append(counts[excess > 0], 1)
    typical = np.exp(np.average(np.log(excess + 1e-3), weights=counts))
    # An exponential's scale is exp(Euler's constant) times its geometric mean.
    width = min(2, 1 / 3 + 4 / np.sqrt(counts.sum()))
    scales = typical * np.exp(np.euler_gamma + width * _LOG_SCALES)
    log_rates = -np.sign(_SHAPES) * np.log1p(np.abs(_SHAPES) * excess / scales) - np.log(scales)
    log_densities = log_rates - _cumulative_hazards(excess / scales)
    posterior, points = softmax(log_densities @ counts), np.append(0, typical * _EXCESSES)
    beyond = np.tensordot(posterior, np.exp(-_cumulative_hazards(points / scales)))
    hazards, wanted = -np.log(beyond + 1e-300), -np.log(survivals)
    last = np.log(_REACH * counts.sum())
    before, end = np.interp([last - 1, last], hazards, points)
    known = np.interp(np.minimum(wanted, last), hazards, points)
    return known + (end - before) * np.maximum(wanted - last, 0)


def _cumulative_hazards(x: Floats) -> Floats:
    """A negative shape would end the tail. Its hazard rises along a line instead, as a normal's."""
    return np.where(_SHAPES > 0, np.log1p(np.abs(_SHAPES) * x) / _SHAPES, x - _SHAPES * x**2 / 2)
