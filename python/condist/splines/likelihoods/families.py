"""The families of a regression. Each is one class here, and one type in `families.rs`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma, expit, gammaln, logit, logsumexp

from condist._typing import Floats
from condist.data import Dataset
from condist.distributions import Distributions, parametric
from condist.storage import Record

#: A deviance below this share of the response's own variation is rounding.
LEAST_DISPERSION = 1e-30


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
    has_dispersion: ClassVar[bool] = True
    eta_name: ClassVar[str] = "log of the mean"
    #: The responses that it takes, in words.
    support: ClassVar[str] = "positive"
    #: Whether the information is the same at every eta, as observed or in expectation.
    is_quadratic: ClassVar[bool] = False
    has_constant_information: ClassVar[bool] = False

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
    is_quadratic = has_constant_information = True

    def supports(self, y: Floats) -> Floats:
        return np.ones(1)

    def mean(self, eta: Floats) -> Floats:
        return eta

    def slope(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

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
    name, power, has_dispersion, support = "poisson", 1, False, "non-negative"

    def supports(self, y: Floats) -> np.typing.NDArray[np.bool_]:
        return y >= 0

    def standardise(self, data: Dataset) -> Standardised:
        start = np.log((data.total(data.target) or 0.5) / data.size)
        centre = _log_mean_exposure(data)
        offsets = None if data.offset is None else data.offset - centre
        return Standardised(data.target, offsets, -centre, start=start)

    def log_likelihood(self, value: float, problem: Standardised, data: Dataset) -> float:
        return value - data.total(gammaln(data.target + 1))

    def distributions(self, mean: Floats, dispersion: float) -> Distributions:
        return parametric.PoissonDistributions(mean, 1.0)


class Gamma(Family, kind="gamma"):
    name, power, has_constant_information = "gamma", 2, True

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


class InverseGaussian(Family, kind="inverse_gaussian"):
    name, power = "inverse_gaussian", 3

    def log_likelihood(self, value: float, problem: Standardised, data: Dataset) -> float:
        jacobian = data.total(np.log(data.target) + np.log(problem.y) / 2)
        return _normal_maximum(value, data.size) - jacobian

    def distributions(self, mean: Floats, dispersion: float) -> Distributions:
        return parametric.InverseGaussianDistributions(mean, dispersion)


class Binomial(Family, kind="binomial"):
    name, has_dispersion, eta_name = "binomial", False, "log odds"

    def mean(self, eta: Floats) -> Floats:
        return expit(eta)

    def deviation(self, mean: Floats) -> Floats:
        return np.sqrt(self.slope(mean))

    def slope(self, mean: Floats) -> Floats:
        return np.maximum(mean * (1 - mean), 1e-16)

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
