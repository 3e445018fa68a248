"""The exponential families of a regression."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import digamma, entr, expit, gammaln, kl_div, logit, rel_entr, xlogy

from condist._typing import Floats
from condist.data import Dataset
from condist.distributions import Distributions, binomial, counts, parametric
from condist.splines.likelihoods.family import (
    LEAST_DISPERSION,
    Family,
    Standardised,
    log_mean_exposure,
    tallied,
)

#: No row counts as if its variance were more than about this many squared means.
_WIDEST_VARIATION = 5


class Gaussian(Family, kind="gaussian"):
    name, power, eta_name = "gaussian", 0, "mean"
    is_quadratic = True

    def events(self, data: Dataset) -> float:
        return data.size

    def supports(self, y: Floats) -> Floats:
        return np.ones(1)

    def mean(self, eta: Floats) -> Floats:
        return eta

    def slope(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    precision = slope

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        return (y - mean) ** 2

    def standardise(self, data: Dataset) -> Standardised:
        rest = data.target if data.offset is None else data.target - data.offset
        if (size := np.abs(rest).max()) > 1e150:
            raise ValueError(f"y holds {size:g}, whose square overflows. Rescale it.")
        # Measured from one of its values, a constant response leaves exact zeros.
        shift = rest.min() + data.mean(rest - rest.min())
        rest = rest - shift
        reach = np.abs(rest).max()
        scale = reach * np.sqrt(data.mean((rest / reach) ** 2)) if reach else abs(shift) or 1.0
        return Standardised(rest / scale, None, shift, scale, dispersion_unit=scale**2)

    def log_likelihood(self, value: float, problem: Standardised, data: Dataset) -> float:
        return _normal_maximum(value, data.size) - data.size * np.log(problem.scale)

    def distributions(self, mean: Floats, dispersion: float | Floats) -> Distributions:
        return parametric.NormalDistributions(mean, dispersion)


class Poisson(Family, kind="poisson"):
    name, power, least_dispersion, support = "poisson", 1, 1, "non-negative"

    def supports(self, y: Floats) -> NDArray[np.bool_]:
        return y >= 0

    def centred(self, data: Dataset) -> Standardised:
        """Counts have no unit, so only the offsets are standardised."""
        start = np.log((data.total(data.target) or 0.5) / data.size)
        centre = log_mean_exposure(data)
        offsets = None if data.offset is None else data.offset - centre
        return Standardised(data.target, offsets, -centre, start=start)

    def standardise(self, data: Dataset) -> Standardised:
        y, weights = tallied(data)
        return self.centred(data)._replace(saturated=float(weights @ (xlogy(y, y) - y)))

    def skew(self, y: Floats, mean: Floats) -> Floats:
        return y / mean - 1

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        return 2 * kl_div(y, mean)

    def log_likelihood(self, value: float, problem: Standardised, data: Dataset) -> float:
        y, weights = tallied(data)
        return value + problem.saturated - float(weights @ gammaln(y + 1))

    def distributions(self, mean: Floats, dispersion: float | Floats) -> Distributions:
        if np.any((excess := np.subtract(dispersion, 1)) > 0):
            return counts.NegativeBinomialDistributions(mean, mean / np.maximum(excess, 1e-8))
        return counts.PoissonDistributions(mean, 1.0)


class Gamma(Family, kind="gamma"):
    name, power, is_canonical = "gamma", 2, False

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        return 2 * (y / mean - 1 - np.log(y / mean))

    def squares(self, y: Floats, mean: Floats, dispersion: Floats) -> tuple[Floats, Floats]:
        # The deviance's mean over the dispersion, which past this shape is 1.
        shape = np.minimum(1 / dispersion, 1e7)
        excess = 2 * shape * (np.log(shape) - digamma(shape))
        return self.unit_deviance(y, mean) / excess, excess

    def standardise(self, data: Dataset) -> Standardised:
        problem = super().standardise(data)
        return problem._replace(saturated=-data.size - data.total(np.log(problem.y)))

    def log_likelihood(self, value: float, problem: Standardised, data: Dataset) -> float:
        gap, jacobian = -value / data.size, data.total(np.log(data.target))
        if gap < 1e-7:
            # The normal limit, where the terms below would cancel.
            return _normal_maximum(value, data.size) - jacobian
        shape = brentq(lambda k: np.log(k) - digamma(k) - gap, 0.4 / gap, 1.1 / gap)
        return data.size * (shape * (np.log(shape) - 1 - gap) - gammaln(shape)) - jacobian

    def distributions(self, mean: Floats, dispersion: float | Floats) -> Distributions:
        return parametric.GammaDistributions(mean, dispersion)


class Dispersion(Gamma, kind="dispersion"):
    """That of the squared residuals of another regression."""

    eta_name = "log of the dispersion"


@dataclass(frozen=True)
class InverseGaussian(Family, kind="inverse_gaussian"):
    """Its likelihood stays level as a mean goes to infinity, so nothing holds a large one down.

    A penalised fit therefore adds ``guard`` times the Gamma's score, which is unbiased too.
    """

    guard: float = 0.0
    name, power = "inverse_gaussian", 3

    @property
    def kernel(self) -> tuple[str, float]:
        return self.name, self.guard

    def guarded(self, data: Dataset) -> Self:
        y = self.standardise(data).y
        return replace(self, guard=max(data.mean(1 / y) - 1, 0) / _WIDEST_VARIATION)

    def precision(self, mean: Floats) -> Floats:
        return (1 / mean + self.guard) / mean

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        return super().unit_deviance(y, mean) + self.guard * Gamma().unit_deviance(y, mean)

    def log_likelihood(self, value: float, problem: Standardised, data: Dataset) -> float:
        jacobian = data.total(np.log(data.target) + np.log(problem.y) / 2)
        return _normal_maximum(value, data.size) - jacobian

    def distributions(self, mean: Floats, dispersion: float | Floats) -> Distributions:
        return parametric.InverseGaussianDistributions(mean, dispersion)


@dataclass(frozen=True)
class Binomial(Family, kind="binomial"):
    """Proportions, with the logit link. The number of trials is a row's prior weight."""

    has_trials: bool = False
    name, eta_name, support = "binomial", "log odds", "between 0 and 1"

    @property
    def least_dispersion(self) -> float | None:  # type: ignore[override]
        # One trial cannot be overdispersed.
        return 1 if self.has_trials else None

    def supports(self, y: Floats) -> NDArray[np.bool_]:
        return (y >= 0) & (y <= 1)

    def events(self, data: Dataset) -> float:
        return min(ones := data.total(data.target), data.size - ones)

    def skew(self, y: Floats, mean: Floats) -> Floats:
        return (1 - 2 * mean) * (y - mean) / self.slope(mean)

    def mean(self, eta: Floats) -> Floats:
        return expit(eta)

    def deviation(self, mean: Floats) -> Floats:
        return np.sqrt(self.slope(mean))

    def slope(self, mean: Floats) -> Floats:
        return np.maximum(mean * (1 - mean), 1e-16)

    def precision(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        if ((y == 0) | (y == 1)).all():
            # Quadrature over a random effect calls this for each node.
            with np.errstate(divide="ignore"):
                return -2 * np.log(np.abs(1 - y - mean))
        return 2 * (rel_entr(y, mean) + rel_entr(1 - y, 1 - mean))

    def standardise(self, data: Dataset) -> Standardised:
        y, start = data.target, logit(np.clip(data.mean(data.target), 1e-9, 1 - 1e-9))
        centre = 0.0 if data.offset is None else data.mean(data.offset)
        offsets = None if data.offset is None else data.offset - centre
        saturated = -data.total(entr(y) + entr(1 - y)) if self.has_trials else 0.0
        return Standardised(y, offsets, -centre, start=start, saturated=saturated)

    def log_likelihood(self, value: float, problem: Standardised, data: Dataset) -> float:
        return value + problem.saturated

    def distributions(self, mean: Floats, dispersion: float | Floats) -> Distributions:
        return binomial.BinomialDistributions(mean, np.ones(len(mean)))


def _normal_maximum(value: float, size: float) -> float:
    return -size / 2 * (np.log(2 * np.pi * max(-2 * value / size, LEAST_DISPERSION)) + 1)
