"""The variance of eta at times and at random levels that a regression has not seen."""

from dataclasses import replace

import numpy as np

from condist._typing import Floats, Table
from condist.data import Dataset
from condist.distributions import Distributions
from condist.distributions.binomial import BinomialDistributions
from condist.distributions.student import StudentDistributions
from condist.forecast.drift import Drift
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


def predictive(
    noise: Noise, mean: Floats, variances: Floats, trials: Floats | None
) -> Distributions:
    """The response's distribution, if eta has these ``variances`` and the dispersion is estimated.

    The family keeps its mean, and its dispersion takes up both errors, by the delta method.
    """
    family = noise.family
    if family.is_quadratic:
        return StudentDistributions(mean, noise.dispersion + variances, noise.freedom)
    ratios = family.slope(mean) / family.deviation(mean) * np.sqrt(1 if trials is None else trials)
    # With more, a bounded family would only pile its mass up at its bounds.
    with np.errstate(over="ignore"):
        added = np.minimum(np.square(np.sqrt(np.minimum(variances, 1)) * ratios), 1e300)
    # The factor is the variance of Student's t.
    dispersion = (noise.dispersion + added) * (1 + 2 / max(noise.freedom - 2, 1))
    if trials is None:
        return family.distributions(mean, dispersion)
    return BinomialDistributions(mean, trials, dispersion)
