"""The 36 settings of the study, and the laws from which their data come."""

from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from condist.index.search.grid import direction_of
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import special, stats

Floats = NDArray[np.float64]

WEIGHTINGS = ("empirical", "truncated", "uniform")
NOISES = ("exponential", "gaussian")
#: The spherical coordinates of the true direction, by their label in Table 1.
ANGLES = {
    "pi/4": [np.pi / 4],
    "pi/3": [np.pi / 3],
    "pi/2": [np.pi / 2],
    "pi/4, pi/2": [np.pi / 4, np.pi / 2],
    "pi/3, pi/3": [np.pi / 3, np.pi / 3],
    "pi/2, pi/4": [np.pi / 2, np.pi / 4],
}


@dataclass(frozen=True)
class Truncated:
    """A SciPy distribution, restricted to an interval that holds most of its mass."""

    law: Any
    low: float
    high: float

    def cdf(self, thresholds: Floats) -> Floats:
        below, up_to = self.law.cdf([self.low, self.high])
        return np.clip((self.law.cdf(thresholds) - below) / (up_to - below), 0, 1)

    def draw(self, count: int, rng: Generator) -> Floats:
        # Inverting the gamma law would take longer than a small fit.
        draws = self.law.rvs(2 * count, random_state=rng)
        return draws[(self.low <= draws) & (draws <= self.high)][:count]


_WEIGHTING_LAWS = {
    ("truncated", "exponential"): Truncated(stats.gamma(3), 0, 10),
    ("truncated", "gaussian"): Truncated(stats.norm(0, 2), -4, 10),
    ("uniform", "exponential"): Truncated(stats.uniform(0, 50), 0, 50),
    ("uniform", "gaussian"): Truncated(stats.uniform(-10, 20), -10, 10),
}
# The authors measure errors under Q, except that they cut this one law elsewhere.
_THRESHOLD_LAWS = _WEIGHTING_LAWS | {
    ("truncated", "gaussian"): Truncated(stats.norm(0, 2), -10, 10)
}


class Setting(NamedTuple):
    """One model and one weighting. The response depends on x through the signal (alpha'x)^3."""

    weighting: str
    noise: str
    angles: str

    @property
    def alpha(self) -> Floats:
        return direction_of(np.array(ANGLES[self.angles]))

    @property
    def q(self) -> str | Truncated:
        """The weighting measure, as the estimator takes it."""
        if self.weighting == "empirical":
            return "empirical"
        return _WEIGHTING_LAWS[self.weighting, self.noise]

    def draw_covariates(self, count: int, rng: Generator) -> Floats:
        return rng.random((count, len(self.alpha)))

    def draw_sample(self, count: int, rng: Generator) -> tuple[Floats, Floats]:
        X = self.draw_covariates(count, rng)
        signal = signal_of(X, self.alpha)
        # The paper prints signal * noise for both, but its Gaussian results come from the sum.
        return X, rng.normal(signal) if self.noise == "gaussian" else rng.exponential(signal)

    def draw_thresholds(self, count: int, rng: Generator) -> Floats:
        """Where to compare an estimated distribution function with the true one."""
        if self.weighting == "empirical":
            return self.draw_sample(count, rng)[1]
        return _THRESHOLD_LAWS[self.weighting, self.noise].draw(count, rng)

    def true_cdf(self, signal: Floats, thresholds: Floats) -> Floats:
        if self.noise == "gaussian":
            return special.ndtr(thresholds - signal)
        return -np.expm1(-thresholds / signal)


SETTINGS = [Setting(*choice) for choice in product(WEIGHTINGS, NOISES, ANGLES)]


def signal_of(X: Floats, alpha: Floats) -> Floats:
    # Not `X @ alpha`, whose last digit may differ between the machines of a cluster.
    index = (X * alpha).sum(axis=1)
    return index * index * index
