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


def _unseen_variance(fit: Fit[Noise], X: Table, matrix: Floats) -> Floats:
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


def dispersions(fit: Fit[Noise], X: Table, matrix: Floats, ratios: Floats) -> float | Floats:
    """Those that add the unseen variance of eta to the response's own, by the delta method.

    ``ratios`` are the slopes of the mean in eta, over the standard deviation at a dispersion of 1.
    """
    noise, variances = fit.context, _unseen_variance(fit, X, matrix)
    if not variances.any():
        return noise.dispersion
    # With more, a bounded family would only pile its mass up at its bounds.
    variances = variances if noise.family.is_quadratic else np.minimum(variances, 1)
    with np.errstate(over="ignore"):
        return noise.dispersion + np.minimum(np.square(np.sqrt(variances) * ratios), 1e300)
