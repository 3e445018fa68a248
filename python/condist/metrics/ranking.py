"""How well forecasts put censored times in order."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from condist import _core
from condist._typing import Floats
from condist.data import as_floats, check_choice
from condist.data.censoring import ranked
from condist.data.survival import is_of_cause
from condist.distributions import Distributions
from condist.distributions.base import SLAB
from condist.metrics.censored import CensoredTimes, incidence_of

#: Distributions are ranked by their probabilities at this many of the observed times.
_TIMES = 64


def concordance(
    y: ArrayLike,
    forecast: Distributions | ArrayLike,
    *,
    method: str = "harrell",
    horizon: float | None = None,
    cause: Any = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The share of comparable pairs whose order in time is predicted. Higher is better.

    A pair is comparable if one row had its event while the other was known to live on. Tied
    predictions count half, so guessing gives 0.5.

    Parameters
    ----------
    y : array of shape (n,)
        From `survival_target`, a scikit-survival array, or times without censoring.
    forecast : Distributions or array of shape (n,)
        Distributions are ranked by their mean survival probability at 64 quantiles of the observed
        times. Numbers must rise with the time, as ``predict_index`` does, so negate a risk score.
    method : {"harrell", "uno"}, default="harrell"
        "uno" weights each pair by ``1 / G(T-)**2``, where G is the Kaplan-Meier curve of the
        censoring. Its value does not depend on how heavy the censoring is.
    horizon : float, optional
        Only events up to this time count.
    cause : label, optional
        With competing risks, only events of this cause count, and forecasts are ranked by its
        incidence. A row that another cause took first is known never to have it.
    sample_weight : array of shape (n,), optional
        A pair has the product of its rows' weights.

    Examples
    --------
    >>> concordance(survival_target([1, 2, 3, 4], [1, 0, 1, 1]), [10, 40, 30, 20])
    0.75
    """
    check_choice(method, "method", ("harrell", "uno"))
    if isinstance(forecast, Distributions):
        observed = CensoredTimes.of(y, forecast, sample_weight)
        predicted = _mean_survival(forecast, observed, cause)
    else:
        predicted = as_floats(forecast, "forecast", finite=False)
        if predicted.ndim != 1 or not np.isfinite(predicted).all():
            raise ValueError(
                "forecast must be the result of predict_distribution, or a finite number for each "
                "row. A mean time is inf where a survival curve ends above zero."
            )
        observed = CensoredTimes.read(y, len(predicted), sample_weight)
    is_counted = observed.event > 0 if cause is None else is_of_cause(y, cause)
    is_rival, ranks = (observed.event > 0) & ~is_counted, ranked(predicted)[1]
    if horizon is not None:
        is_counted &= observed.stop <= float(as_floats(horizon, "horizon"))
    factors = observed.event_factors if method == "uno" else 1
    weights = observed.shares * factors

    def pairs(stages: Any, first: Floats, second: Floats) -> Floats:
        order = _core.argsort(stages.astype(np.float64), 1)
        found = _core.concordant_pairs(stages[order], ranks[order], first[order], second[order])
        return np.array(found, float)

    # A row that is censored at the time of an event has outlived it.
    stages = 2 * observed.curves.places + (observed.event == 0)
    counts = pairs(stages, is_counted * weights * factors, observed.shares)
    if is_rival.any():
        backward = stages.max() - stages + is_rival
        counts += pairs(backward, is_counted * weights, is_rival * weights)
    concordant, comparable = counts.tolist()
    if not comparable:
        raise ValueError("y has no comparable pair: no event comes before another row's time.")
    return concordant / comparable


def _mean_survival(forecast: Distributions, observed: CensoredTimes, cause: Any) -> Floats:
    levels = (np.arange(_TIMES) + 0.5) / _TIMES
    times = np.quantile(observed.stop, levels, method="inverted_cdf", weights=observed.shares)
    slabs = map(forecast._take, forecast._slabs(SLAB // _TIMES))
    curves = (s.cdf_grid(times) if cause is None else incidence_of(s, cause, times) for s in slabs)
    risks = np.concatenate([table.mean(axis=1) for table in curves])
    # Mixtures of one and the same curve differ by rounding, and must tie.
    distinct, places = ranked(risks)
    return -np.cumsum(np.append(0.0, np.diff(distinct) > 1e-14 * distinct[1:] + 1e-16))[places]
