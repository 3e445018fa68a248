"""The links of a probability, each as the distribution function of a latent error."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from condist._typing import Floats
from condist.data import Dataset
from condist.splines.likelihoods.families import Binomial
from condist.splines.likelihoods.family import Standardised

type Curve = Callable[[Floats], Floats]

#: Stands for an infinite argument, whose exponential still has to be finite.
FAR = 700.0


class Link(NamedTuple):
    cdf: Curve
    ccdf: Curve
    icdf: Curve
    pdf: Curve
    #: The derivative of the log density.
    slope: Curve

    def between(self, low: Floats, high: Floats) -> Floats:
        """The mass of each interval, measured from the nearer tail."""
        low, high = low.clip(-FAR, FAR), high.clip(-FAR, FAR)
        return np.where(low > 0, self.ccdf(low) - self.ccdf(high), self.cdf(high) - self.cdf(low))


LINKS = {
    "logit": Link(
        expit,
        lambda z: expit(-z),
        logit,
        lambda z: 0.5 / (1 + np.cosh(z)),
        lambda z: -np.tanh(z / 2),
    ),
    "probit": Link(
        ndtr,
        lambda z: ndtr(-z),
        ndtri,
        lambda z: np.exp(-z * z / 2) / np.sqrt(2 * np.pi),
        np.negative,
    ),
    "cloglog": Link(
        lambda z: -np.expm1(-np.exp(z)),
        lambda z: np.exp(-np.exp(z)),
        lambda p: np.log(-np.log1p(-p)),
        lambda z: np.exp(z - np.exp(z)),
        lambda z: -np.expm1(z),
    ),
}


@dataclass(frozen=True)
class LinkedBinomial(Binomial):
    """The binomial family with another link than the logit."""

    link: str = "probit"
    is_canonical = False

    @property
    def kernel(self) -> tuple[str, float]:
        return self.link, 0.0

    def mean(self, eta: Floats) -> Floats:
        return LINKS[self.link].cdf(np.minimum(eta, FAR)).clip(1e-16, 1 - 1e-16)

    def deviation(self, mean: Floats) -> Floats:
        return np.sqrt(mean * (1 - mean))

    def slope(self, mean: Floats) -> Floats:
        return LINKS[self.link].pdf(LINKS[self.link].icdf(mean))

    def precision(self, mean: Floats) -> Floats:
        return self.slope(mean) / (mean * (1 - mean))

    def standardise(self, data: Dataset) -> Standardised:
        problem = super().standardise(data)
        return problem._replace(start=float(LINKS[self.link].icdf(expit(problem.start))))
