"""Batches from the exponential families of `SplineRegressor`."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special, stats

from condist._typing import Floats
from condist.distributions.base import Distributions, WithDensity

_MAX_NEWTON_STEPS = 40


@dataclass(frozen=True, repr=False, eq=False)
class ParametricDistributions(Distributions):
    """Distributions whose variance is ``dispersion`` times a power of the mean."""

    means: Floats
    #: One for all rows, or one for each.
    dispersion: float | Floats
    _power: ClassVar[int]
    _row_fields: ClassVar[tuple[str, ...]] = "means", "dispersion"

    @abstractmethod
    def _scipy(self, method: str, values: Floats) -> Floats:
        """Call a method of the SciPy family."""

    def _cdf(self, y: Floats) -> Floats:
        return self._scipy("cdf", y)

    def _ccdf(self, y: Floats) -> Floats:
        return self._scipy("sf", y)

    def _stochastic_order(self) -> Floats | None:
        return None if np.ndim(self.dispersion) else self.means

    def mean(self) -> Floats:
        return self.means.copy()

    def variance(self) -> Floats:
        return self.dispersion * self.means**self._power


class ContinuousParametricDistributions(ParametricDistributions, WithDensity):
    """Those with a density."""

    def _logpdf(self, y: Floats) -> Floats:
        return self._scipy("logpdf", y)


class NormalDistributions(ContinuousParametricDistributions, kind="normal_forecast"):
    """Normal distributions."""

    _power = 0

    def _scipy(self, method: str, values: Floats) -> Floats:
        return getattr(stats.norm, method)(values, self.means, np.sqrt(self.dispersion))

    def _cdf(self, y: Floats) -> Floats:
        return special.ndtr((y - self.means) / np.sqrt(self.dispersion))

    def _icdf(self, p: Floats) -> Floats:
        return self.means + np.sqrt(self.dispersion) * special.ndtri(p)

    def _crps(self, y: Floats) -> Floats:
        width = np.sqrt(2 * self.dispersion)
        z: Floats = (y - self.means) / width
        peak = np.exp(-np.square(z.clip(-40, 40))) - np.sqrt(0.5)
        return (y - self.means) * special.erf(z) + width * peak / np.sqrt(np.pi)


class GammaDistributions(ContinuousParametricDistributions, kind="gamma_forecast"):
    """Gamma distributions."""

    _power = 2

    def _scipy(self, method: str, values: Floats) -> Floats:
        scale = self.means * self.dispersion
        return getattr(stats.gamma, method)(values, 1 / self.dispersion, scale=scale)

    def _icdf(self, p: Floats) -> Floats:
        # If the rows differ only in scale, a level that they share is inverted once.
        levels = p[:, :1] if p.strides[1] == 0 else p
        return special.gammaincinv(1 / self.dispersion, levels) * self.dispersion * self.means

    def _crps(self, y: Floats) -> Floats:
        shape, scale = 1 / self.dispersion, self.means * self.dispersion
        below = special.gammainc(shape + 1, np.maximum(y, 0) / scale)
        half_gap = scale / special.beta(0.5, shape)
        distance = y * (2 * self._cdf(y) - 1) - self.means * (2 * below - 1)
        return np.maximum(distance - half_gap, 0)


class InverseGaussianDistributions(
    ContinuousParametricDistributions, kind="inverse_gaussian_forecast"
):
    """Inverse Gaussian distributions."""

    _power = 3

    def _scipy(self, method: str, values: Floats) -> Floats:
        shape = self.means * self.dispersion
        return getattr(stats.invgauss, method)(values, shape, scale=1 / self.dispersion)

    def _halves(self, ratios: Floats) -> tuple[Floats, Floats]:
        """At ``y / mean``, two terms. Their sum is the CDF, their difference a partial mean."""
        ratios = np.clip(ratios, 1e-100, 1e100)
        root = np.sqrt(ratios * self.means * self.dispersion)
        low, high = (ratios - 1) / root, (ratios + 1) / root
        return special.ndtr(low), special.erfcx(high / np.sqrt(2)) * np.exp(-(low**2) / 2) / 2

    def _cdf(self, y: Floats) -> Floats:
        return np.minimum(np.add(*self._halves(y / self.means)), 1)

    def _ccdf(self, y: Floats) -> Floats:
        # The first half at the reciprocal ratio is one less the first half, without cancellation.
        ratios = np.clip(y / self.means, 1e-100, 1e100)
        return np.maximum(np.subtract(*self._halves(1 / ratios)), 0)

    def _icdf(self, p: Floats) -> Floats:
        """Newton's method on the normal score. SciPy's inverse fails for narrow distributions."""
        wanted = special.ndtri(inner := np.clip(p, 1e-280, 1 - 1e-16))
        half_spread, sign = np.sqrt(self.means * self.dispersion) / 2, np.where(p > 0.5, 1, -1)
        # The CDF lies between the first of its halves and twice that, which bounds log(y / mean).
        low, high = (2 * np.arcsinh(z * half_spread) for z in (special.ndtri(inner / 2), wanted))
        logs = low
        for _ in range(_MAX_NEWTON_STEPS):
            first, second = self._halves(np.exp(-sign * logs))
            score = -sign * special.ndtri(np.maximum(first - sign * second, 1e-300))
            log_ratio = (np.sinh(logs / 2) / half_spread) ** 2 - score**2 + logs
            step = (wanted - score) * 2 * half_spread * np.exp(log_ratio / 2)
            logs = np.clip(logs + step, low, high)
            if np.abs(wanted - score).max(initial=0) < 1e-7:
                break
        return np.select([p == 0, p == 1], [0, np.inf], self.means * np.exp(logs))

    def _crps(self, y: Floats) -> Floats:
        first, second = self._halves(y / self.means)
        distance = y * (2 * (first + second) - 1) - self.means * (2 * (first - second) - 1)
        # Half the mean gap between two draws integrates F (1 - F), here over the log of y.
        reach = 2 * np.arcsinh(4.5 * np.sqrt(self.means * self.dispersion))
        half_gap: Floats | float = 0.0
        nodes, step = np.linspace(-1, 1, 97, retstep=True)
        for node in nodes:
            level = np.add(*self._halves(ratios := np.exp(node * reach)))
            half_gap += level * (1 - level) * ratios
        return np.maximum(distance - half_gap * step * reach * self.means, 0)
