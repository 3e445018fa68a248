"""The variance of eta at times and at random levels that a regression has not seen."""

from dataclasses import replace

import numpy as np

from condist._typing import Floats, Table
from condist.calibration.drift import Drift
from condist.data import Dataset
from condist.splines.likelihoods.fit import Fit
from condist.splines.likelihoods.regression import Noise


def with_drift(fit: Fit[Noise], data: Dataset) -> Fit[Noise]:
    """Add the drift of the working residuals, under their working weights."""
    if data.clock is None:
        return fit
    family = fit.context.family

    def means(rows: Dataset) -> Floats:
        return family.mean(
            fit.eta(rows.matrix, 1)[:, 0] + (0 if rows.offset is None else rows.offset)
        )

    def residuals(rows: Dataset) -> Floats:
        return (rows.target - (mean := means(rows))) / family.slope(mean)

    information = np.square(family.slope(mean := means(data)) / family.deviation(mean))
    weights = data.row_weights * information / data.mean(information)
    drift = Drift.fit(replace(data, weights=weights, is_frequency=False), residuals)
    return replace(fit, context=replace(fit.context, drift=drift))


def unseen_variance(fit: Fit[Noise], X: Table, matrix: Floats) -> Floats:
    """The mean stays the model's own, so its distance from the drift's counts as error too."""
    total = np.zeros(len(matrix)) if fit.effect is None else fit.effect.new_level_variance(matrix)
    if (
        fit.context.drift is None
        or not (beyond := fit.context.drift.beyond(X, matrix)).variances.any()
    ):
        return total
    gaps = (fit.eta(beyond.held, 1) - fit.eta(matrix, 1))[:, 0] + beyond.means
    with np.errstate(over="ignore"):
        return total + beyond.variances + gaps**2


def dispersions(noise: Noise, mean: Floats, variances: Floats) -> float | Floats:
    """Those that add these variances of eta to the response's own, by the delta method."""
    if not variances.any():
        return noise.dispersion
    with np.errstate(over="ignore"):
        added = np.square(
            np.sqrt(variances) * noise.family.slope(mean) / noise.family.deviation(mean)
        )
    return noise.dispersion + np.minimum(added, 1e300)
