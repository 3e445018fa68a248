"""Mean scores of predicted distributions and intervals."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from condist._typing import Floats
from condist.data import as_floats, as_levels, check_share
from condist.data.survival import is_of_cause
from condist.distributions import Distributions
from condist.metrics.censored import CensoredTimes, incidence_of, observations_of
from condist.metrics.observations import Observations
from condist.weighting import Weighting, resolve


def crps(
    y: ArrayLike,
    forecast: Distributions,
    *,
    weighting: Weighting = "lebesgue",
    sample_weight: ArrayLike | None = None,
) -> float:
    """The mean continuous ranked probability score, in the units of y.

    Parameters
    ----------
    y : array of shape (n,)
        Numbers, or a `survival_target`. With censored rows, the score is the integral of
        `brier_score` over the follow-up, from 0 to the last time in y.
    forecast : Distributions
        The result of ``predict_distribution``. Its method ``crps`` gives the score of each row.
    weighting : str or measure, default="lebesgue"
        A measure over thresholds, for the threshold-weighted score: "empirical", a SciPy
        distribution, a non-decreasing function, or `Atoms`.
    sample_weight : array of shape (n,), optional

    Examples
    --------
    >>> from condist import IsotonicDistributionalRegressor
    >>> model = IsotonicDistributionalRegressor().fit([0, 0, 0, 0], [0, 4, 4, 4])
    >>> crps([1], model.predict_distribution([0]))
    1.75
    """
    observed, times = observations_of(y, forecast, sample_weight)
    if times is not None:
        return observed.mean(times.crps(forecast, weighting))
    return observed.mean(forecast.crps(observed.y, resolve(weighting, *observed)))


def log_score(
    y: ArrayLike, forecast: Distributions, *, sample_weight: ArrayLike | None = None
) -> float:
    """The mean of minus the log density, or at an atom of minus the log mass.

    It is infinite if a response was called impossible. It compares only forecasts that agree on
    which values are atoms.
    """
    observed = Observations.of(y, forecast, sample_weight)
    return observed.mean(forecast.log_score(observed.y))


def brier_score(
    y: ArrayLike,
    forecast: Distributions,
    threshold: ArrayLike,
    *,
    cause: Any = None,
    sample_weight: ArrayLike | None = None,
) -> float | Floats:
    """The mean squared error of the probability that y is at most ``threshold``.

    Several thresholds give one score each. With a `survival_target`, a row whose outcome at the
    threshold is known is weighted by one over the Kaplan-Meier chance of being uncensored so long.
    With competing risks, a ``cause`` scores the cumulative incidence of that cause.
    """
    if cause is not None:
        at, rows = as_floats(threshold, "threshold"), CensoredTimes.of(y, forecast, sample_weight)
        is_over, factors = rows.outcomes(at.ravel())
        misses = (
            incidence_of(forecast, cause, at.ravel()) - is_over * is_of_cause(y, cause)[:, None]
        )
        return (rows.shares @ (factors * misses**2)).reshape(at.shape)[()]
    observed, times = observations_of(y, forecast, sample_weight)
    if times is not None:
        scores = times.brier_scores(forecast, as_floats(threshold, "threshold"))
        return scores if scores.ndim else float(scores)

    def score(at: float) -> float:
        return observed.mean((forecast.cdf_grid(at)[:, 0] - (observed.y <= at)) ** 2)

    return _for_each(score, as_floats(threshold, "threshold"))


def pinball_loss(
    y: ArrayLike,
    forecast: Distributions,
    level: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
) -> float | Floats:
    """The mean quantile score of the predicted quantile at ``level``.

    Several levels give one score each. At level 1/2 it is half the absolute error.
    """
    observed = Observations.of(y, forecast, sample_weight)

    def score(at: float) -> float:
        excess = observed.y - forecast.quantiles(at)[:, 0]
        slope = np.where(excess < 0, at - 1, at)
        # At levels 0 and 1 the quantile may be infinite, on the side that costs nothing.
        return observed.mean(slope * np.where(slope == 0, 0, excess))

    return _for_each(score, as_levels(level, "level"))


def interval_score(
    y: ArrayLike,
    intervals: ArrayLike,
    coverage: float = 0.9,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The mean width, plus ``2 / (1 - coverage)`` times the mean distance by which y lies outside.

    Parameters
    ----------
    y : array of shape (n,)
    intervals : array of shape (n, 2)
        The result of ``predict_interval``, or of ``quantiles`` at two levels.
    coverage : float, default=0.9
        The coverage that the intervals were made for.
    sample_weight : array of shape (n,), optional

    Examples
    --------
    >>> interval_score([1, 5], [[0, 2], [0, 4]], coverage=0.5)
    5.0
    """
    check_share(coverage, "coverage")
    lower, upper = _ends(intervals)
    observed = Observations.read(y, len(lower), sample_weight)
    miss = np.abs(observed.y - np.clip(observed.y, lower, upper))
    return observed.mean(upper - lower + 2 / (1 - coverage) * miss)


def coverage(
    y: ArrayLike, intervals: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """The share of y that lies in its interval, ends included. ``intervals`` has shape (n, 2)."""
    lower, upper = _ends(intervals)
    observed = Observations.read(y, len(lower), sample_weight)
    covered = observed.mean((lower <= observed.y) & (observed.y <= upper))
    return covered / observed.mean(1.0)


def _for_each(score: Callable[[float], float], points: Floats) -> float | Floats:
    scores = np.array([score(point) for point in points.flat]).reshape(points.shape)
    return scores if scores.ndim else float(scores)


def _ends(intervals: ArrayLike) -> tuple[Floats, Floats]:
    if isinstance(intervals, Distributions):
        raise TypeError(
            "intervals must be an array of shape (n, 2), not distributions. Use the model's "
            "predict_interval, or the forecast's quantiles at two levels."
        )
    ends = as_floats(intervals, "intervals", finite=False)
    if ends.ndim != 2 or ends.shape[1] != 2:
        raise ValueError(f"intervals must have shape (n, 2), but has shape {ends.shape}.")
    lower, upper = ends.T
    if not (is_valid := lower <= upper).all():
        row = int(np.argmin(is_valid))
        raise ValueError(f"intervals has missing or reversed ends in row {row}: {ends[row]}.")
    return lower, upper
