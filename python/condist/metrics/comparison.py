"""Whether one forecast is better than another."""

from collections.abc import Callable
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr

from condist._typing import Floats
from condist.data import as_vector
from condist.distributions import Distributions
from condist.metrics.censored import observations_of
from condist.metrics.observations import Observations


class Comparison(NamedTuple):
    """The result of `compare`. A negative difference favours the first forecast."""

    difference: float
    standard_error: float
    statistic: float
    #: Two-sided.
    pvalue: float


def compare(
    y: ArrayLike,
    first: Distributions,
    second: Distributions,
    lags: int = 0,
    *,
    score: Callable[[Distributions, Floats], Floats] = Distributions.crps,
    sample_weight: ArrayLike | None = None,
) -> Comparison:
    """The test of Diebold and Mariano (1995) that two forecasts have the same mean score.

    The statistic is the mean difference of the scores over its standard error, and is referred to
    Student's t with n - 1 degrees of freedom. With ``lags=0`` this is the paired t test.

    Parameters
    ----------
    y : array of shape (n,)
        Numbers, or a `survival_target`. Censored rows need the default ``score``, which is then
        weighted as in `crps`. The test treats those weights as known.
    first, second : Distributions
    lags : int, default=0
        For rows in order of time, the number of autocovariances in the variance. They get the
        weights ``1 - k / (lags + 1)`` of Newey and West (1987). Use at least the horizon less one.
    score : callable, default=Distributions.crps
        ``score(forecast, y)`` gives a loss for each row, as ``Distributions.log_score`` does too.
    sample_weight : array of shape (n,), optional
    """
    observed, times = observations_of(y, first, sample_weight)
    Observations.of(observed.y, second, None)
    if times is not None and score is not Distributions.crps:
        raise ValueError("y has censored rows, which can be compared only by the default score.")
    y, shares = (values[observed.shares > 0] for values in observed)
    if not (isinstance(lags, Integral) and 0 <= lags < len(y) - 1):
        raise ValueError(f"lags must be a whole number from 0 to {len(y) - 2}, not {lags!r}.")
    kept = observed.shares > 0
    losses = (
        score(f[kept], y) if times is None else times.crps(f, "lebesgue")[kept]
        for f in (first, second)
    )
    ours, theirs = (as_vector(loss, "The score") for loss in losses)
    difference = float(shares @ (ours - theirs))
    # Sums over a moving window have the Newey-West variance as their mean square.
    windows = np.convolve(shares * (ours - theirs - difference), np.ones(lags + 1))
    error = float(np.sqrt(np.square(windows).sum() / (lags + 1) * len(y) / (len(y) - 1)))
    statistic = (
        difference / error if error else np.copysign(np.inf if difference else 0, difference)
    )
    pvalue = 2 * stdtr(len(y) - 1, -abs(statistic))
    return Comparison(difference, error, float(statistic), float(pvalue))
