"""What becomes of eta at times and at random levels that a regression has not seen."""

from dataclasses import replace
from typing import Any

import numpy as np

from condist._typing import Floats, Table
from condist.data import Dataset
from condist.distributions import Distributions
from condist.distributions.binomial import BinomialDistributions
from condist.distributions.mixture import NODES, WEIGHTS, mixed_over
from condist.distributions.student import StudentDistributions
from condist.forecast.gaps import Gaps
from condist.forecast.level import Latent, Level, Outlook
from condist.forecast.totals import shared_variance
from condist.sampling.times import has_level
from condist.splines.likelihoods.families import Binomial
from condist.splines.likelihoods.family import Family
from condist.splines.likelihoods.fit import Fit
from condist.splines.likelihoods.regression import Noise

#: Each part of a mixture takes this share of its variance, which fills the gaps between the nodes.
_BLUR = 1 / 6


def with_level(fit: Fit[Noise], data: Dataset, trials: Floats | None, is_mixed: bool) -> Fit[Noise]:
    """Add what the working responses share within groups, and their level over time."""
    if data.groups is None and not has_level(data):
        return fit
    family, eta = fit.context.family, fit.eta(data.matrix, 1)[:, 0]
    mean = family.mean(eta if data.offset is None else eta + data.offset)
    spreads = family.deviation(mean) / family.slope(mean) / np.sqrt(1 if trials is None else trials)
    values = eta + (data.target - mean) / family.slope(mean)
    if data.groups is not None:
        share = shared_variance((values - eta) / spreads, data.groups)
        fit = replace(fit, schema=replace(fit.schema, group_share=share))
    if not has_level(data):
        return fit
    level = Level.of(data)
    latent = Latent(values, eta, spreads, fit.eta(level.for_base(data.matrix), 1)[:, 0])
    information = np.square(spreads.min() / spreads)
    rows = replace(data, weights=data.row_weights * information / data.mean(information))
    level = level.fitted(rows, latent, is_mixed=is_mixed)
    return replace(fit, context=replace(fit.context, level=level))


def with_gaps(fit: Fit[Noise], data: Dataset, trials: Floats | None) -> Fit[Noise]:
    def errors() -> tuple[Floats, Floats]:
        family, eta = fit.context.family, fit.eta(data.matrix, 1)[:, 0]
        mean = family.mean(eta if data.offset is None else eta + data.offset)
        sizes = np.sqrt(fit.context.dispersion / (1 if trials is None else trials))
        return (data.target - mean) / family.slope(mean), sizes * family.deviation(
            mean
        ) / family.slope(mean)

    gaps = Gaps.fit(data, lambda rows: fit.eta(rows, 1)[:, 0], errors)
    return replace(fit, context=replace(fit.context, gaps=gaps))


def widened(fit: Fit[Noise], X: Table, matrix: Floats, ahead: Outlook) -> Outlook:
    """Allow for missing covariates. The mean stays, so its distance counts as error."""
    gaps, family = fit.context.gaps, fit.context.family
    if not (own := gaps and gaps.outlook(fit.schema, X, matrix, lambda m: fit.eta(m, 1)[:, 0])):
        return ahead
    # A count has no variance of its own to lose.
    shares = ahead.shares * (own.shares if family.has_dispersion else np.maximum(own.shares, 1))
    return Outlook(ahead.shifts, ahead.variances + own.variances + own.shifts**2, shares)


def outlook(fit: Fit[Noise], X: Table, matrix: Floats, eta: Floats) -> Outlook:
    """How eta moves and what variance it gains, by the time and by a new random level."""
    unseen = np.zeros(len(matrix)) if fit.effect is None else fit.effect.new_level_variance(matrix)
    if (level := fit.context.level) is None:
        return Outlook(np.zeros(len(eta)), unseen, np.ones(len(eta)))
    bases = fit.eta(level.for_base(matrix), 1)[:, 0]
    shifts, variances, shares = level.outlook(level.times(X, matrix), matrix, eta, bases)
    if fit.context.follows_level:
        return Outlook(shifts, unseen + variances, shares)
    with np.errstate(over="ignore"):
        return Outlook(0 * eta, unseen + variances + shifts**2, shares)


def new_level_freedom(fit: Fit[Noise], matrix: Floats) -> Floats | float:
    """Satterthwaite's degrees of freedom of a forecast's variance, which few levels make few."""
    noise, effects = fit.context, fit.effect
    if not (effects and noise.family.is_quadratic and fit.new_level_spreads(matrix).any()):
        return noise.freedom
    parts = np.vstack([effects.new_level_variances(matrix), np.full(len(matrix), noise.dispersion)])
    freedoms = np.array([*(part.freedom for part in effects.parts), noise.freedom])
    # Below 3, Student's t would have no variance to speak of.
    found = 1 / (1 / freedoms @ (parts / parts.sum(axis=0)) ** 2)
    return found.clip(min(3, noise.freedom), noise.freedom)


def mean_over_levels(family: Family, eta: Floats, spreads: Floats) -> Floats:
    """The mean of the response, if eta is normal with these standard deviations."""
    mean, is_new = family.mean(eta), spreads > 0
    if not family.is_quadratic:
        mean[is_new] = family.mean(eta[is_new, None] + np.outer(spreads[is_new], NODES)) @ WEIGHTS
    return mean


def over_levels(
    noise: Noise,
    eta: Floats,
    units: Floats,
    spreads: Floats,
    errors: Floats,
    ahead: Outlook,
    trials: Floats | None,
) -> Distributions:
    """`predictive`, mixed over the effects of new levels, whose variance is part of ``ahead``.

    The ``units`` multiply the mean.
    """
    family, mean = noise.family, units * mean_over_levels(noise.family, eta, spreads)
    if family.is_quadratic or not spreads.any():
        return predictive(noise, mean, errors, ahead, trials)
    others = np.maximum(ahead.variances - spreads**2, 0)
    if isinstance(family, Binomial):
        # The family's own mixture of chances takes the variance of ours.
        chances = family.mean(eta[:, None] + np.outer(spreads, NODES))
        shares = (chances - mean[:, None]) ** 2 @ WEIGHTS / family.deviation(mean).clip(1e-8) ** 2
        noise = replace(
            noise, dispersion=noise.dispersion + shares * (0 if trials is None else trials - 1)
        )
        return predictive(noise, mean, errors, ahead._replace(variances=others), trials)

    def part(rows: Any, node: float) -> Distributions:
        blur = _BLUR * spreads[rows] ** 2
        centre = eta[rows] + np.sqrt(1 - _BLUR) * spreads[rows] * node + blur / 2
        own = replace(noise, dispersion=np.broadcast_to(noise.dispersion, len(eta))[rows])
        rest = Outlook(0 * blur, others[rows] + np.expm1(blur), ahead.shares[rows])
        return predictive(own, units[rows] * family.mean(centre), errors[rows], rest, None)

    return mixed_over(part, spreads > 0)


def predictive(
    noise: Noise, mean: Floats, errors: Floats, ahead: Outlook, trials: Floats | None
) -> Distributions:
    """The response's distribution, if eta has standard ``errors`` and the dispersion is estimated.

    The family keeps its mean, and its dispersion takes up both errors, by the delta method.
    """
    family, own = noise.family, noise.dispersion * ahead.shares
    variances = ahead.shares * errors**2 + ahead.variances
    if family.is_quadratic:
        return StudentDistributions(mean, own + variances, noise.freedom)
    ratios = family.slope(mean) / family.deviation(mean) * np.sqrt(1 if trials is None else trials)
    # With more, a bounded family would only pile its mass up at its bounds.
    with np.errstate(over="ignore"):
        added = np.minimum(np.square(np.sqrt(np.minimum(variances, 1)) * ratios), 1e300)
    # The factor is the variance of Student's t.
    dispersion = (own + added) * (1 + 2 / max(noise.freedom - 2, 1))
    if trials is None:
        return family.distributions(mean, dispersion)
    return BinomialDistributions(mean, trials, dispersion)
