"""Turns censored rows into weighted uncensored ones, from which any index can be learned.

The response becomes ``min(T, h)`` for a horizon h. A row is kept if that is known, and weighted by
one over G(min(T, h)- | x), its chance of being uncensored so long.
"""

from dataclasses import replace

import numpy as np

from condist._blas import serial_blas
from condist._typing import Floats, Integers
from condist.data import Dataset
from condist.data.censoring import KaplanMeier, is_survival
from condist.distributions.survival_fit import SurvivalFit, pooled
from condist.index.censored.hazards import AdditiveHazards

#: Censoring is taken to depend on x if the log Bayes factor for that is above this.
_EVIDENCE = 3.0
#: G is fitted for this many ranges of the risk of censoring, on this many ranges of time.
_STRATA, _PERIODS = 64, 2048


def uncensored(data: Dataset) -> Dataset:
    """The rows whose time up to the horizon is known. Uncensored data are returned as they are."""
    if not is_survival(data.target):
        return data
    stop, event, weights = data.target["stop"], data.target["event"], data.row_weights
    _, periods = pooled(stop, weights, _PERIODS, _PERIODS)
    strata, chances = _censoring_curves(data, periods)
    survival = KaplanMeier.of(periods.astype(float), event, weights).of_event[:-1, None]

    # For each horizon and stratum, the mean of 1 / G, which is the variance factor of the weights.
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        early = np.cumsum(-np.diff(survival, axis=0) / chances[:-1], axis=0)
        inflation = np.vstack([np.zeros(chances.shape[1]), early]) + survival / chances
        efficiency = np.where(chances > 0, 1 / inflation, 0)
    # The horizon with the most effective events before it.
    last = int(np.argmax((1 - survival[:, 0]) * (efficiency * np.bincount(strata, weights)).sum(1)))
    # A factor that depends on x alone leaves the law of T given x as it is. This one keeps strata
    # with heavy censoring from adding more noise than information.
    factors = efficiency[last, strata]
    rows = np.flatnonzero((event | (periods >= last)) & (factors > 0))
    shares = factors[rows] / chances[np.minimum(periods[rows], last), strata[rows]]
    if not data.is_frequency:
        # Sorted, so that not even the last digit depends on the order of the rows.
        shares /= np.sort(shares * weights[rows]).mean()
    return replace(data, target=np.minimum(stop, stop[periods >= last].min())).take(rows, shares)


def _censoring_curves(data: Dataset, periods: Integers) -> tuple[Integers, Floats]:
    """Each row's stratum, and G at the start of each period, with a column for each stratum.

    G is survival IDR on the index of a hazards model, so those hazards need not be proportional.
    """
    is_censored, weights = ~data.target["event"], data.row_weights
    # Within a period the events come first, so they are not at risk of censoring in it.
    stages = 2.0 * periods + is_censored
    is_coded = [levels is not None for levels in data.schema.levels]
    with serial_blas():
        model = AdditiveHazards.fit(data.matrix, is_coded, stages, is_censored, weights)
    strata: Integers = np.zeros(len(data), np.intp)
    if model.evidence > _EVIDENCE:
        _, strata = pooled(-model(data.matrix), weights, _STRATA, _STRATA)
    fit = SurvivalFit.of(strata.astype(float), stages, is_censored, weights, 1, is_smooth=True)
    lines = fit.thresholds.searchsorted(2.0 * np.arange(periods.max() + 1))
    columns = np.minimum(fit.knots.searchsorted(np.arange(strata.max() + 1)), len(fit.knots) - 1)
    return strata, fit.survival[np.ix_(lines, columns)]
