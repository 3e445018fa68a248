"""How often an event happened, given its predicted probability."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import isotonic_regression

from condist._typing import Floats
from condist.data import as_vector
from condist.distributions import Distributions
from condist.metrics.censored import observations_of


class Reliability(NamedTuple):
    """For each group of rows, the mean predicted probability and the frequency of the event."""

    predicted: Floats
    observed: Floats


def reliability_curve(
    y: ArrayLike,
    forecast: Distributions,
    threshold: float,
    *,
    sample_weight: ArrayLike | None = None,
) -> Reliability:
    """The reliability of the probabilities that y is at most ``threshold``.

    The groups are the steps of the isotonic regression of the event on its probability. With a
    `survival_target`, the rows are weighted for censoring as in `brier_score`.
    """
    (y, shares), times = observations_of(y, forecast, sample_weight)
    (threshold,) = as_vector([threshold], "threshold")
    if times is not None:
        shares = shares * times.outcomes(np.array([threshold]))[1][:, 0]
    kept = shares > 0
    has_happened = (y <= threshold) & (times is None or times.event > 0)
    predicted, ties = np.unique(forecast.cdf(threshold)[kept], return_inverse=True)
    weights = np.bincount(ties, shares[kept])
    events = np.bincount(ties, (shares * has_happened)[kept])
    steps = isotonic_regression(events / weights, weights=weights)
    starts = steps.blocks[:-1]
    return Reliability(
        np.add.reduceat(weights * predicted, starts) / steps.weights, steps.x[starts]
    )
