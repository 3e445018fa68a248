"""What a family of a regression must say. Each is one class, and one type in `families.rs`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from condist._typing import Floats
from condist.data import Dataset, check_choice
from condist.distributions import Distributions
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
    #: What each row's dispersion is divided by.
    precisions: Floats | None = None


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
    def fitted_dispersion(self) -> float | None:
        """The dispersion, if `refitted` estimates that too."""
        return None

    @property
    def has_dispersion(self) -> bool:
        return self.least_dispersion == 0

    @property
    def kernel(self) -> tuple[str, float]:
        """The name and the parameter of its type in Rust."""
        return self.name, 0.0

    def events(self, data: Dataset) -> float:
        """How many observations show the rarest kind of outcome."""
        return data.total((data.target > 0).astype(float))

    def skew(self, y: Floats, mean: Floats) -> Floats:
        """Without a dispersion of its own, (y - mean) times the slope of the log variance."""
        return np.zeros_like(y)

    def supports(self, y: Floats) -> Floats | NDArray[np.bool_]:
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

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        """Twice the log-likelihood of a perfect fit less that of ``mean``, at dispersion 1."""
        down, up = 1 - self.power, 2 - self.power
        return 2 * (y**up / (down * up) - y * mean**down / down + mean**up / up)

    def residuals(self, y: Floats, mean: Floats, kind: str) -> Floats:
        check_choice(kind, "kind", ("deviance", "pearson", "response"))
        if kind == "deviance":
            return np.sign(y - mean) * np.sqrt(np.maximum(self.unit_deviance(y, mean), 0))
        return (y - mean) / (self.deviation(mean) if kind == "pearson" else 1)

    def squares(self, y: Floats, mean: Floats, dispersion: Floats) -> tuple[Floats, Floats]:
        """Responses and weights whose Gamma regression estimates the dispersion."""
        return self.unit_deviance(y, mean), np.ones(len(y))

    def refitted(self, problem: Standardised, mean: Floats, data: Dataset, edf: float) -> Self:
        """The family with its own parameters estimated, given means that took ``edf`` to fit."""
        return self

    @property
    def attributes(self) -> dict[str, float]:
        """What it has estimated, by the names of an estimator's attributes."""
        return {}

    def guarded(self, data: Dataset) -> Self:
        """The family as a penalised fit takes it."""
        return self

    def standardise(self, data: Dataset) -> Standardised:
        """Make the best constant roughly zero, and the response free of its unit."""
        y = data.target
        unit = y.max() * data.mean(y / y.max())
        centre = log_mean_exposure(data)
        offsets = None if data.offset is None else data.offset - centre
        return Standardised(
            y / unit, offsets, np.log(unit) - centre, dispersion_unit=unit ** (2 - self.power)
        )

    @abstractmethod
    def log_likelihood(self, value: float, problem: Standardised, data: Dataset) -> float:
        """From the kernel's value less `saturated`, at the dispersion that maximises it."""

    @abstractmethod
    def distributions(self, mean: Floats, dispersion: float | Floats) -> Distributions: ...


def log_mean_exposure(data: Dataset) -> float:
    return 0.0 if data.offset is None else logsumexp(data.offset, b=data.row_weights / data.size)


def tallied(data: Dataset) -> tuple[Floats, Floats]:
    """The responses and their weights, with equal counts merged if that is quick."""
    y = data.target
    if y.max() < len(y) and ((whole := y.astype(np.intp)) == y).all():
        weights = np.asarray(np.bincount(whole, data.weights), np.float64)
        return np.arange(float(len(weights))), weights
    return y, data.row_weights
