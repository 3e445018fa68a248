"""The families whose variance function has a parameter that the data must estimate."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq, minimize
from scipy.special import digamma, gammaln, rel_entr, xlogy

from condist._typing import Floats
from condist.data import Dataset
from condist.distributions import Distributions, counts, tweedie
from condist.splines.likelihoods.families import Poisson
from condist.splines.likelihoods.family import Family, Standardised, tallied

#: The logs of the sizes that are searched. The largest is the Poisson for all purposes.
_LOG_SIZES = -12.0, 16.0
#: Nearer to 1 the density has a spike at each multiple of the dispersion; 2 has no zeros.
_POWERS = 1.05, 1.99


@dataclass(frozen=True)
class NegativeBinomial(Family, kind="negative_binomial"):
    """Counts with the variance ``mean + mean**2 / size``."""

    size: float = 1.0
    name, support = "negative_binomial", "non-negative"
    least_dispersion, is_canonical = None, False

    @property
    def kernel(self) -> tuple[str, float]:
        return self.name, self.size

    @property
    def attributes(self) -> dict[str, float]:
        return {"theta_": self.size}

    def supports(self, y: Floats) -> NDArray[np.bool_]:
        return y >= 0

    def deviation(self, mean: Floats) -> Floats:
        return np.sqrt(mean) * np.sqrt(1 + mean / self.size)

    def precision(self, mean: Floats) -> Floats:
        return self.size / (self.size + mean)

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        return 2 * (rel_entr(y, mean) - rel_entr(y + self.size, mean + self.size))

    def standardise(self, data: Dataset) -> Standardised:
        y, weights = tallied(data)
        saturated = weights @ (xlogy(y, y / (y + self.size)) - self.size * np.log1p(y / self.size))
        return Poisson().centred(data)._replace(saturated=float(saturated))

    def refitted(self, problem: Standardised, mean: Floats, data: Dataset, edf: float) -> Self:
        """By the adjusted profile likelihood of Cox and Reid (1987)."""
        y, (distinct, weights) = problem.y, tallied(data)

        def score(log_size: float) -> float:
            size = np.exp(log_size)
            own = weights @ (digamma(distinct + size) - digamma(size))
            rest = (mean * (1 - edf / (2 * size * data.size)) - y) / (size + mean)
            return float(size * (own + data.total(rest - np.log1p(mean / size))))

        # The last estimate is usually close, so the bracket starts there.
        near, step = float(np.log(self.size)), 0.25
        sign = np.sign(score(near))
        while sign * score(far := float(np.clip(near + sign * step, *_LOG_SIZES))) > 0:
            if far in _LOG_SIZES:
                return replace(self, size=float(np.exp(far)))
            near, step = far, 4 * step
        return replace(self, size=float(np.exp(brentq(score, near, far, xtol=1e-8))))

    def log_likelihood(self, value: float, problem: Standardised, data: Dataset) -> float:
        y, weights = tallied(data)
        constant = weights @ (gammaln(y + self.size) - gammaln(self.size) - gammaln(y + 1))
        return value + problem.saturated + float(constant)

    def distributions(self, mean: Floats, dispersion: float | Floats) -> Distributions:
        sizes = self.size / (dispersion + (dispersion - 1) * self.size / mean)
        return counts.NegativeBinomialDistributions(mean, sizes)


@dataclass(frozen=True)
class Tweedie(Family, kind="tweedie"):
    """Amounts with exact zeros, and the variance ``dispersion * mean**power`` (Jorgensen, 1987)."""

    power: float = 1.5  # type: ignore[misc]
    #: That of the standardised response.
    dispersion: float = 1.0
    name, support, is_canonical = "tweedie", "non-negative", False

    @property
    def kernel(self) -> tuple[str, float]:
        return self.name, self.power

    @property
    def attributes(self) -> dict[str, float]:
        return {"power_": self.power}

    @property
    def fitted_dispersion(self) -> float:
        return self.dispersion

    def supports(self, y: Floats) -> NDArray[np.bool_]:
        return y >= 0

    def standardise(self, data: Dataset) -> Standardised:
        if not data.target.any():
            raise ValueError("y is 0 in every row, but the tweedie family needs a positive value.")
        problem, up = super().standardise(data), 2 - self.power
        return problem._replace(saturated=data.total(problem.y**up) / (up * (up - 1)))

    def squares(self, y: Floats, mean: Floats, dispersion: Floats) -> tuple[Floats, Floats]:
        # With many zeros, the deviance would be biased.
        return self.residuals(y, mean, "pearson") ** 2, np.ones(len(y))

    def refitted(self, problem: Standardised, mean: Floats, data: Dataset, edf: float) -> Self:
        """By maximum likelihood, with the dispersion's bias from the fitted means taken out."""
        is_positive, weights = (y := problem.y) > 0, data.row_weights / data.size
        logs, log_means, shares = np.log(y[is_positive]), np.log(mean), weights[is_positive]
        weights = weights if problem.precisions is None else weights * problem.precisions
        scaled, precisions = weights * y / mean, _precisions(problem, is_positive)

        def loss(point: Floats) -> float:
            power, dispersion = point[0], np.exp(point[1])
            rising = np.exp((2 - power) * log_means)
            kernel = scaled @ rising / (1 - power) - weights @ rising / (2 - power)
            rest = shares @ tweedie.log_constant(logs, power, dispersion / precisions)
            return -float(kernel / dispersion + rest + edf / data.size * point[1] / 2)

        start = self.power, np.log(self.dispersion)
        found = minimize(
            loss, start, method="SLSQP", bounds=[_POWERS, (-12, 12)], options={"ftol": 1e-10}
        )
        return replace(self, power=float(found.x[0]), dispersion=float(np.exp(found.x[1])))

    def log_likelihood(self, value: float, problem: Standardised, data: Dataset) -> float:
        is_positive = data.target > 0
        dispersions = self.dispersion / _precisions(problem, is_positive)
        rest = tweedie.log_constant(np.log(problem.y[is_positive]), self.power, dispersions)
        rest -= np.log(data.target.max() / problem.y.max())
        kernel = (value + problem.saturated) / self.dispersion
        return kernel + float(data.row_weights[is_positive] @ rest)

    def distributions(self, mean: Floats, dispersion: float | Floats) -> Distributions:
        return tweedie.TweedieDistributions(mean, dispersion, self.power)


def _precisions(problem: Standardised, rows: NDArray[np.bool_]) -> Floats | float:
    return 1.0 if problem.precisions is None else problem.precisions[rows]
