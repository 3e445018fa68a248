"""How well forecasts put censored times in order."""

import numpy as np
from numpy.typing import ArrayLike

from condist import _core
from condist._typing import Floats
from condist.data import as_floats, check_choice
from condist.data.censoring import ranked
from condist.distributions import Distributions
from condist.distributions.base import SLAB
from condist.metrics.censored import CensoredTimes

#: Distributions are ranked by their probabilities at this many of the observed times.
_TIMES = 64


def concordance(
    y: ArrayLike,
    forecast: Distributions | ArrayLike,
    *,
    method: str = "harrell",
    horizon: float | None = None,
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
        predicted = _mean_survival(forecast, observed)
    else:
        predicted = as_floats(forecast, "forecast", finite=False)
        if predicted.ndim != 1 or not np.isfinite(predicted).all():
            raise ValueError(
                "forecast must be the result of predict_distribution, or a finite number for each "
                "row. A mean time is inf where a survival curve ends above zero."
            )
        observed = CensoredTimes.read(y, len(predicted), sample_weight)
    event_weights = observed.shares * observed.event
    if method == "uno":
        event_weights *= observed.event_factors**2
    if horizon is not None:
        event_weights *= observed.stop <= float(as_floats(horizon, "horizon"))
    # A row that is censored at the time of an event has outlived it.
    stages = 2 * observed.curves.places + (observed.event == 0)
    order = _core.argsort(stages.astype(np.float64), 1)
    concordant, comparable = _core.concordant_pairs(
        stages[order], ranked(predicted)[1][order], event_weights[order], observed.shares[order]
    )
    if not comparable:
        raise ValueError("y has no comparable pair: no event comes before another row's time.")
    return concordant / comparable


def _mean_survival(forecast: Distributions, observed: CensoredTimes) -> Floats:
    levels = (np.arange(_TIMES) + 0.5) / _TIMES
    times = np.quantile(observed.stop, levels, method="inverted_cdf", weights=observed.shares)
    slabs = forecast._slabs(SLAB // _TIMES)
    risks = np.concatenate([forecast._take(rows).cdf_grid(times).mean(axis=1) for rows in slabs])
    # Mixtures of one and the same curve differ by rounding, and must tie.
    distinct, places = ranked(risks)
    return -np.cumsum(np.append(0.0, np.diff(distinct) > 1e-14 * distinct[1:] + 1e-16))[places]
