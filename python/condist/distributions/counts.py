"""Batches of distributions on the whole numbers."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special, stats

from condist._typing import Floats
from condist.distributions.base import Discrete
from condist.weighting import Weighting, scale_of

#: Above this mean, SciPy's Poisson tails fail and Wilson and Hilferty's are within 1e-7.
_LARGE_MEAN = 1e5
#: A weighted CRPS sums over this many steps at most, which are wider than 1 if they must be.
_MOST_STEPS = 2000


@dataclass(frozen=True, repr=False, eq=False)
class CountDistributions(Discrete):
    """Distributions of counts."""

    means: Floats
    _row_fields: ClassVar[tuple[str, ...]] = ("means",)

    @abstractmethod
    def _tail(self, counts: Floats, is_upper: bool) -> Floats:
        """P(Y > count) or P(Y <= count), for finite counts from 0 up."""

    def mean(self) -> Floats:
        return self.means.copy()

    def _cdf(self, y: Floats) -> Floats:
        inner = self._tail(np.floor(np.clip(y, 0, 1e300)), is_upper=False)
        return np.select([y < 0, y == np.inf], [0.0, 1.0], inner)

    def _ccdf(self, y: Floats) -> Floats:
        inner = self._tail(np.floor(np.clip(y, 0, 1e300)), is_upper=True)
        return np.select([y < 0, y == np.inf], [1.0, 0.0], inner)

    def _cdf_before(self, y: Floats) -> Floats:
        return self._cdf(np.ceil(y) - 1)

    def _icdf(self, p: Floats) -> Floats:
        """Steps that double away from a Cornish-Fisher guess, and then bisection."""
        wanted, variances = np.where(p < 1, p * (1 - 1e-13), 0), self.variance()
        z = special.ndtri(np.clip(p[:, :1] if p.strides[1] == 0 else p, 1e-9, 1 - 1e-9))
        # In these families, the third cumulant over the variance is 2 * variance / mean - 1.
        skew = (2 * variances / np.maximum(self.means, 1) - 1).clip(-1, np.sqrt(variances))
        guess = self.means + z * np.sqrt(variances) + (z * z - 1) / 6 * skew
        guess = np.rint(np.clip(guess, 0, 1e300)) * (wanted > 0)
        is_short = self._tail(guess, False) < wanted
        is_over = (guess > 0) & (self._tail(np.maximum(guess - 1, 0), False) >= wanted)
        # The answer lies above `low`, and at most at `high`.
        low, high = np.where(is_short, guess, -1).ravel(), np.where(is_short, np.inf, guess).ravel()
        open_, step, wanted = np.flatnonzero(is_short | is_over), 1.0, wanted.ravel()
        probe = np.where(is_short, guess + 1, guess - 1).ravel()
        while len(open_):
            at = probe[open_]
            is_enough = self._take(open_ % len(self))._tail(at, False) >= wanted[open_]
            below = low[open_] = np.where(is_enough, low[open_], at)
            above = high[open_] = np.where(is_enough, at, high[open_])
            reach, middle = np.maximum(step, np.spacing(at)), np.floor(below / 2 + above / 2)
            at = np.where(is_enough, np.maximum(at - reach, middle), np.minimum(at + reach, middle))
            probe[open_], step = at, 2 * step
            open_ = open_[(below < at) & (at < above)]
        return np.where(p < 1, high.reshape(p.shape), self._largest)

    @property
    def _largest(self) -> Floats | float:
        return np.inf

    def _weighted_crps(self, y: Floats, weighting: Weighting) -> Floats:
        scale = scale_of(weighting)
        return self._scaled_crps(scale(y), scale)

    def _scaled_crps(self, observed: Floats, scale: Callable[[Floats], Floats]) -> Floats:
        """The CRPS on a scale, on which the observations are given."""
        first, last = self.quantiles([1e-12, 1 - 1e-12]).T
        edge, count = scale(first), first
        total = np.maximum(edge - observed, 0)
        # Steps grow in proportion to the distance, but only where there would be too many.
        growth = np.log1p(last - first) / _MOST_STEPS * (last - first > _MOST_STEPS)
        while (count <= last).any():
            least = np.spacing(count).clip(1)
            width = np.ceil(growth * (count - first)).clip(least)
            start, edge = edge, scale(count + width)
            level, cut = self._cdf(count + width // 2), np.clip(observed, start, edge)
            total += level**2 * (cut - start) + (1 - level) ** 2 * (edge - cut)
            count = count + width
        return total + np.maximum(observed - edge, 0)


@dataclass(frozen=True, repr=False, eq=False)
class PoissonDistributions(CountDistributions, kind="poisson_forecast"):
    """Poisson distributions."""

    dispersion: float = 1.0

    def variance(self) -> Floats:
        return self.means.copy()

    def _stochastic_order(self) -> Floats:
        return self.means

    def _tail(self, counts: Floats, is_upper: bool) -> Floats:
        exact = special.pdtrc if is_upper else special.pdtr
        if not (is_large := self.means > _LARGE_MEAN).any():
            return exact(counts, self.means)
        shape = counts + 1
        score = 3 * np.sqrt(shape) * (np.cbrt(self.means / shape) - 1 + 1 / (9 * shape))
        near = special.ndtr(score if is_upper else -score)
        return np.where(is_large, near, exact(counts, np.where(is_large, 0, self.means)))

    def _logpmf(self, counts: Floats) -> Floats:
        return stats.poisson.logpmf(counts, self.means)

    def _crps(self, y: Floats) -> Floats:
        mean = self.means
        bessel = special.i0e(2 * mean) + special.i1e(2 * mean)
        mass = np.exp(self._logpmf(np.floor(y)))
        return (y - mean) * (2 * self._cdf(y) - 1) + mean * (2 * mass - bessel)


@dataclass(frozen=True, repr=False, eq=False)
class NegativeBinomialDistributions(CountDistributions, kind="negative_binomial_forecast"):
    """Negative binomial distributions, with the variance ``mean + mean**2 / size``."""

    sizes: Floats
    _row_fields = "means", "sizes"

    def variance(self) -> Floats:
        return self.means * (1 + self.means / self.sizes)

    def _tail(self, counts: Floats, is_upper: bool) -> Floats:
        return self._tail_at(self.sizes, counts, is_upper)

    def _tail_at(self, sizes: Floats, counts: Floats, is_upper: bool) -> Floats:
        tail = special.betaincc if is_upper else special.betainc
        return tail(sizes, counts + 1, self.sizes / (self.sizes + self.means))

    def _logpmf(self, counts: Floats) -> Floats:
        return stats.nbinom.logpmf(counts, self.sizes, self.sizes / (self.sizes + self.means))

    def _crps(self, y: Floats) -> Floats:
        # The share of the mean that comes from counts up to y.
        share = self._tail_at(self.sizes + 1, np.maximum(np.floor(y) - 1, 0), False) * (y >= 1)
        distance = y * (2 * self._cdf(y) - 1) - self.means * (2 * share - 1)
        reach = self.standard_deviation() + self.means / self.sizes
        return np.maximum(distance - half_gap(self._log_power, reach), 0)

    def _log_power(self, sine_squared: float) -> Floats:
        odds = self.means / self.sizes
        return -self.sizes * np.log1p(4 * odds * (1 + odds) * sine_squared)


def half_gap(log_power: Callable[[float], Floats], reach: Floats) -> Floats:
    """Half the mean distance between two draws, of which few are farther apart than ``reach``.

    It is the integral of (1 - |c(t)|^2) / (2 pi u^2) over u = tan(t / 2), where c is the
    characteristic function. ``log_power`` gives the log of |c(t)|^2 from sin(t / 2)^2.
    """
    total, step = np.zeros(len(reach)), 0.25
    for log in np.arange(-np.log1p(reach.max(initial=0)) - 22, 24, step):
        total -= np.expm1(log_power(special.expit(2 * log))) * np.exp(-log)
    return total * step / (2 * np.pi)
