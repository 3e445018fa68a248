"""The variance of eta at times and at random levels that a regression has not seen."""

from dataclasses import replace

import numpy as np

from condist._typing import Floats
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


def unseen_variance(fit: Fit[Noise], matrix: Floats) -> Floats:
    """The mean stays the model's own, so its distance from the drift's counts as error too."""
    total = np.zeros(len(matrix)) if fit.effect is None else fit.effect.new_level_variance(matrix)
    if (drift := fit.context.drift) is None or not (is_beyond := drift.is_beyond(matrix)).any():
        return total
    shifts, variances, _ = drift.at(rows := matrix[is_beyond])
    gaps = (fit.eta(drift.held(rows), 1) - fit.eta(rows, 1))[:, 0] + shifts
    with np.errstate(over="ignore"):
        total[is_beyond] += variances + gaps**2
    return total


def dispersions(fit: Fit[Noise], matrix: Floats, mean: Floats) -> float | Floats:
    """Those that add `unseen_variance` to the response's variance, by the delta method."""
    family, dispersion = fit.context.family, fit.context.dispersion
    if not (variances := unseen_variance(fit, matrix)).any():
        return dispersion
    with np.errstate(over="ignore"):
        added = np.square(np.sqrt(variances) * family.slope(mean) / family.deviation(mean))
    return dispersion + np.minimum(added, 1e300)
