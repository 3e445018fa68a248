"""The split of the mean CRPS by isotonic recalibration."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from condist._typing import Floats, Integers
from condist.distributions import Distributions
from condist.index.search.losses import criterion
from condist.metrics.observations import Observations
from condist.metrics.scores import crps
from condist.weighting import Weighting, resolve, scale_of

#: How many thresholds stand in for all, if the forecasts have no one order.
_THRESHOLDS = 64


class Decomposition(NamedTuple):
    """``crps = miscalibration - discrimination + uncertainty``, and no part is negative."""

    crps: float
    #: What recalibrating the forecasts on these very observations would gain.
    miscalibration: float
    #: What the recalibrated forecasts gain over the distribution of all the observations.
    discrimination: float
    #: The score of that distribution, which does not depend on the forecasts.
    uncertainty: float


def crps_decomposition(
    y: ArrayLike,
    forecast: Distributions,
    *,
    weighting: Weighting = "lebesgue",
    sample_weight: ArrayLike | None = None,
) -> Decomposition:
    """Split the mean CRPS into miscalibration, discrimination and uncertainty.

    The forecasts of an isotonic fit or of a linear index are stochastically ordered. They are
    recalibrated by isotonic distributional regression on that order, exactly and in near-linear
    time. Other forecasts may cross, so each of up to 64 thresholds is recalibrated on its own
    predicted probabilities. Then the total and the uncertainty are still exact.

    The parameters are those of `crps`.
    """
    observed = Observations.of(y, forecast, sample_weight)
    measure = resolve(weighting, *observed)
    total = crps(observed.y, forecast, weighting=measure, sample_weight=sample_weight)

    by_y = np.argsort(observed.y)
    thresholds, below = observed.y[by_y], np.cumsum(observed.shares[by_y])[:-1]
    above = np.cumsum(observed.shares[by_y][::-1])[-2::-1]
    # A weighted CRPS is the plain one of the responses on the scale of the measure.
    scale = scale_of(measure)
    parts = np.diff(scale(thresholds)) * below * above
    uncertainty = float(parts.sum())

    order = forecast._stochastic_order()
    if order is not None:
        recalibrated = _least_score(order, scale(observed.y), observed)
    else:
        recalibrated = sum(
            part * _unexplained(forecast, observed, thresholds[k])
            for k, part in zip(*_stand_ins(parts), strict=True)
        )
    recalibrated = float(min(recalibrated, total, uncertainty))
    return Decomposition(total, total - recalibrated, uncertainty - recalibrated, uncertainty)


def _least_score(order: Floats, y: Floats, observed: Observations) -> float:
    """The least mean CRPS of any forecasts that rise with ``order``."""
    weights = None if np.ptp(observed.shares) == 0 else observed.shares
    return float(criterion(order, y, [1.0], weighting="lebesgue", sample_weight=weights))


def _stand_ins(parts: Floats) -> tuple[Integers, Floats]:
    """A few of the thresholds, and the part of the uncertainty that each stands for."""
    chosen = np.flatnonzero(parts)
    if len(chosen) <= _THRESHOLDS:
        return chosen, parts[chosen]
    share = parts.sum() / _THRESHOLDS
    middles = np.cumsum(parts).searchsorted((np.arange(_THRESHOLDS) + 0.5) * share)
    chosen, counts = np.unique(middles, return_counts=True)
    return chosen, counts * share


def _unexplained(forecast: Distributions, observed: Observations, threshold: float) -> float:
    """The recalibrated Brier score at a threshold, over that of a constant forecast."""
    event = (observed.y <= threshold).astype(np.float64)
    constant = observed.mean(event) * observed.mean(1 - event)
    return _least_score(forecast.cdf(threshold), event, observed) / constant
