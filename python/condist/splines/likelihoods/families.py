"""The families of a regression. Each is one class here, and one type in `families.rs`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma, expit, gammaln, logit, logsumexp, xlogy

from condist._typing import Floats
from condist.data import Dataset
from condist.distributions import Distributions, counts, parametric
from condist.storage import Record

#: A deviance below this share of the response's own variation is rounding.
LEAST_DISPERSION = 1e-30
#: No row counts as if its variance were more than about this many squared means.
_WIDEST_VARIATION = 5


class Standardised(NamedTuple):
    """A problem free of units. Its solution, times ``scale`` and plus ``shift``, is eta."""

    y: Floats
    offsets: Floats | None
    shift: float = 0.0
    scale: float = 1.0
    #: The constant from which the fit starts.
    start: float = 0.0
    #: The log-likelihood that the kernel gives a perfect fit.
    saturated: float = 0.0
    #: What a dispersion of 1 is in the units of the response.
    dispersion_unit: float = 1.0


@dataclass(frozen=True)
class Family(Record, ABC):
    """A distribution of the response, with Var(y) = dispersion * variance(mean).

    Unless a subclass says otherwise, the link is the log and the variance a power of the mean.
    """

    #: What users and the Rust core call it.
    name: ClassVar[str]
    power: ClassVar[float]
    #: 0 if the dispersion is free, 1 if the data may show an excess over 1, and else None.
    least_dispersion: ClassVar[float | None] = 0
    eta_name: ClassVar[str] = "log of the mean"
    #: The responses that it takes, in words.
    support: ClassVar[str] = "positive"
    #: Whether the kernel's curvature is the expected one, and whether it is the same at every eta.
    is_canonical: ClassVar[bool] = True
    is_quadratic: ClassVar[bool] = False

    @property
    def has_dispersion(self) -> bool:
        return self.least_dispersion == 0

    @property
    def kernel(self) -> tuple[str, float]:
        """The name and the parameter of its type in Rust."""
        return self.name, 0.0

    def events(self, data: Dataset) -> float:
        """How many observations show the rarest kind of outcome."""
        return data.total(1.0 * (data.target > 0))

    def skew(self, y: Floats, mean: Floats) -> Floats:
        """Without a dispersion of its own, (y - mean) times the slope of the log variance."""
        return np.zeros_like(y)

    def supports(self, y: Floats) -> Floats | np.typing.NDArray[np.bool_]:
        return y > 0

    def mean(self, eta: Floats) -> Floats:
        # Past these, a mean would be zero or infinite.
        return np.exp(np.clip(eta, -700, 700))

    def deviation(self, mean: Floats) -> Floats:
        """The square root of the variance function."""
        return mean ** (self.power / 2)

    def slope(self, mean: Floats) -> Floats:
        """The derivative of the mean in eta."""
        return mean

    def precision(self, mean: Floats) -> Floats:
        """The score in eta for each unit of y - mean, which is the slope over the variance."""
        return mean ** (1 - self.power)

    def guarded(self, data: Dataset) -> Self:
        """The family as a penalised fit takes it."""
        return self

    def standardise(self, data: Dataset) -> Standardised:
        """Make the best constant roughly zero, and the response free of its unit."""
        y = data.target
        unit = y.max() * data.mean(y / y.max())
        centre = _log_mean_exposure(data)
        offsets = None if data.offset is None else data.offset - centre
        return Standardised(
            y / unit, offsets, np.log(unit) - centre, dispersion_unit=unit ** (2 - self.power)
        )

    @abstractmethod
    def log_likelihood(self, value: float, problem: Standardised, data: Dataset) -> float:
        """From the kernel's value less `saturated`, at the dispersion that maximises it."""

    @abstractmethod
    def distributions(self, mean: Floats, dispersion: float) -> Distributions: ...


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

    def distributions(self, mean: Floats, dispersion: float) -> Distributions:
        return parametric.NormalDistributions(mean, dispersion)


class Poisson(Family, kind="poisson"):
    name, power, least_dispersion, support = "poisson", 1, 1, "non-negative"

    def supports(self, y: Floats) -> np.typing.NDArray[np.bool_]:
        return y >= 0

    def standardise(self, data: Dataset) -> Standardised:
        start = np.log((data.total(data.target) or 0.5) / data.size)
        centre = _log_mean_exposure(data)
        offsets = None if data.offset is None else data.offset - centre
        saturated = data.total(xlogy(data.target, data.target) - data.target)
        return Standardised(data.target, offsets, -centre, start=start, saturated=saturated)

    def skew(self, y: Floats, mean: Floats) -> Floats:
        return y / mean - 1

    def log_likelihood(self, value: float, problem: Standardised, data: Dataset) -> float:
        return value + problem.saturated - data.total(gammaln(data.target + 1))

    def distributions(self, mean: Floats, dispersion: float) -> Distributions:
        if dispersion > 1:
            return counts.NegativeBinomialDistributions(mean, mean / (dispersion - 1))
        return counts.PoissonDistributions(mean, 1.0)


class Gamma(Family, kind="gamma"):
    name, power, is_canonical = "gamma", 2, False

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

    def distributions(self, mean: Floats, dispersion: float) -> Distributions:
        return parametric.GammaDistributions(mean, dispersion)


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

    def log_likelihood(self, value: float, problem: Standardised, data: Dataset) -> float:
        jacobian = data.total(np.log(data.target) + np.log(problem.y) / 2)
        return _normal_maximum(value, data.size) - jacobian

    def distributions(self, mean: Floats, dispersion: float) -> Distributions:
        return parametric.InverseGaussianDistributions(mean, dispersion)


class Binomial(Family, kind="binomial"):
    name, least_dispersion, eta_name = "binomial", None, "log odds"

    def events(self, data: Dataset) -> float:
        return min(ones := data.total(data.target), data.size - ones)

    def mean(self, eta: Floats) -> Floats:
        return expit(eta)

    def deviation(self, mean: Floats) -> Floats:
        return np.sqrt(self.slope(mean))

    def slope(self, mean: Floats) -> Floats:
        return np.maximum(mean * (1 - mean), 1e-16)

    def precision(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def standardise(self, data: Dataset) -> Standardised:
        return Standardised(data.target, data.offset, start=logit(data.mean(data.target)))

    def log_likelihood(self, value: float, problem: Standardised, data: Dataset) -> float:
        return value

    def distributions(self, mean: Floats, dispersion: float) -> Distributions:
        raise NotImplementedError


def _log_mean_exposure(data: Dataset) -> float:
    return 0.0 if data.offset is None else logsumexp(data.offset, b=data.row_weights / data.size)


def _normal_maximum(value: float, size: float) -> float:
    return -size / 2 * (np.log(2 * np.pi * max(-2 * value / size, LEAST_DISPERSION)) + 1)


FAMILIES = {f.name: f for f in (Gaussian(), Poisson(), Gamma(), InverseGaussian())}
