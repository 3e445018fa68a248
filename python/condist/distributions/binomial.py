"""Batches of proportions of successes, binomial or beta-binomial."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy import special, stats

from condist._typing import Floats
from condist.distributions.base import SLAB, Discrete
from condist.distributions.counts import CountDistributions, half_gap
from condist.weighting import Weighting, scale_of

#: After a sinh, these reach 40 standard deviations to each side.
_NODES = np.linspace(-4.4, 4.4, 67)
#: Few trials cannot hold a large dispersion. With this, nearly all of them agree.
_LEAST_CONCENTRATION = 0.01


@dataclass(frozen=True, repr=False, eq=False)
class _Successes(CountDistributions):
    trials: Floats
    _row_fields: ClassVar[tuple[str, ...]] = "means", "trials"

    @property
    def _largest(self) -> Floats:
        return self.trials

    def variance(self) -> Floats:
        return self.means * (1 - self.means / self.trials)

    def _tail(self, counts: Floats, is_upper: bool) -> Floats:
        tail = stats.binom.sf if is_upper else stats.binom.cdf
        return tail(counts, self.trials, self.means / self.trials)

    def _logpmf(self, counts: Floats) -> Floats:
        return stats.binom.logpmf(counts, self.trials, self.means / self.trials)

    def _crps(self, y: Floats) -> Floats:
        share = stats.binom.cdf(np.floor(y) - 1, self.trials - 1, self.means / self.trials)
        distance = y * (2 * self._cdf(y) - 1) - self.means * (2 * share - 1)
        odds = 4 * self.variance() / self.trials
        gap = half_gap(
            lambda sine_squared: special.xlog1py(self.trials, -odds * sine_squared), self.trials
        )
        return np.maximum(distance - gap, 0)


@dataclass(frozen=True, repr=False, eq=False)
class _MixedSuccesses(_Successes):
    """Beta-binomial counts, whose chance has a beta distribution."""

    #: The sum of that distribution's two shapes.
    concentrations: Floats
    _row_fields = "means", "trials", "concentrations"

    @property
    def _shapes(self) -> tuple[Floats, Floats]:
        chances = np.clip(self.means / self.trials, 1e-100, 1 - 1e-16)
        return chances * self.concentrations, (1 - chances) * self.concentrations

    def variance(self) -> Floats:
        return super().variance() * (self.concentrations + self.trials) / (self.concentrations + 1)

    def _tail(self, counts: Floats, is_upper: bool) -> Floats:
        # At most k succeed if the chance lies below the order statistic k + 1 of uniform draws.
        inner = np.minimum(counts, self.trials - 1)
        order, chance = (inner + 1, self.trials - inner), self._shapes
        tail = _beta_below(*order, *chance) if is_upper else _beta_below(*chance, *order)
        return np.where(counts < self.trials, tail, 1.0 - is_upper)

    def _logpmf(self, counts: Floats) -> Floats:
        return stats.betabinom.logpmf(counts, self.trials, *self._shapes)

    def _crps(self, y: Floats) -> Floats:
        return self._scaled_crps(y, lambda counts: counts)

    def _scaled_crps(self, observed: Floats, scale: Callable[[Floats], Floats]) -> Floats:
        """A sum over all counts, since a mass follows from the last far faster than a tail."""
        if (most := int(self.trials.max(initial=0))) > SLAB:
            return super()._scaled_crps(observed, scale)
        (a, b), trials, size = self._shapes, self.trials, max(SLAB // max(observed.size, 1), 1)
        log_mass, level = special.betaln(a, trials + b) - special.betaln(a, b), np.zeros(len(self))
        total = np.abs(observed - observed.clip(scale(0 * trials), scale(trials)))
        for first in range(0, most, size):
            edges = np.minimum(np.c_[first : min(first + size, most) + 1], trials)
            k = np.minimum(edges[:-1], trials - 1)
            rises = np.log((trials - k) * (k + a) / ((k + 1) * (trials - k - 1 + b)))
            logs = np.vstack([log_mass, rises * (edges[1:] > edges[:-1])]).cumsum(axis=0)
            levels, edges = (
                (level + np.exp(logs[:-1]).cumsum(axis=0))[:, None],
                scale(edges)[:, None],
            )
            cuts = observed.clip(edges[:-1], edges[1:])
            squares = levels**2 * (cuts - edges[:-1]) + (1 - levels) ** 2 * (edges[1:] - cuts)
            total, log_mass, level = total + squares.sum(axis=0), logs[-1], levels[-1, 0]
        return total


@dataclass(frozen=True, repr=False, eq=False)
class BinomialDistributions(Discrete, kind="binomial_forecast"):
    """The proportions of successes in some trials."""

    chances: Floats
    trials: Floats
    #: Above 1, they are beta-binomial with this many times the variance, or as near as can be.
    dispersion: float | Floats = 1.0
    _row_fields = ("chances", "trials", "dispersion")

    def mean(self) -> Floats:
        return self.chances.copy()

    def variance(self) -> Floats:
        return self._successes.variance() / self.trials**2

    def _logpmf(self, y: Floats) -> Floats:
        return self._successes._logpmf(self._counts(y))

    @property
    def _successes(self) -> _Successes:
        means, excess = self.chances * self.trials, self.dispersion - 1
        if np.all(excess <= 0):
            return _Successes(means, self.trials)
        excess = np.maximum(excess, 1e-6)
        concentrations = np.maximum((self.trials - self.dispersion) / excess, _LEAST_CONCENTRATION)
        return _MixedSuccesses(means, self.trials, concentrations)

    def _counts(self, y: Floats) -> Floats:
        """A proportion that was computed as a ratio gives its count exactly."""
        whole = np.rint(counts := y * self.trials)
        return np.where(np.isclose(counts, whole, rtol=1e-14, atol=0), whole, counts)

    def _cdf(self, y: Floats) -> Floats:
        return self._successes._cdf(self._counts(y))

    def _cdf_before(self, y: Floats) -> Floats:
        return self._successes._cdf_before(self._counts(y))

    def _icdf(self, p: Floats) -> Floats:
        return self._successes._icdf(p) / self.trials

    def _crps(self, y: Floats) -> Floats:
        return (
            self._by_size(lambda part, own: part._successes._crps(part._counts(own)), y)
            / self.trials
        )

    def _weighted_crps(self, y: Floats, weighting: Weighting) -> Floats:
        scale = scale_of(weighting)
        return self._by_size(
            lambda part, own: part._successes._scaled_crps(own, lambda k: scale(k / part.trials)),
            scale(y),
        )

    def _by_size(self, score: Callable[[Self, Floats], Floats], y: Floats) -> Floats:
        """Rows with about equally many trials are scored together, so that few wait for many."""
        scores, sizes = np.empty(y.shape), np.frexp(self.trials)[1]
        for rows in (np.flatnonzero(sizes == size) for size in np.unique(sizes)):
            scores[:, rows] = score(self._take(rows), y[:, rows])
        return scores


def _beta_below(a: Floats, b: Floats, c: Floats, d: Floats) -> Floats:
    """P(Beta(a, b) < Beta(c, d)), by the trapezoidal rule in the logit of the narrower one."""
    # Mirroring both and swapping them leaves the chance as it is.
    is_first = 1 / a + 1 / b < 1 / c + 1 / d
    a, b, c, d = (np.where(is_first, *pair) for pair in ((d, a), (c, b), (b, c), (a, d)))
    total = mass = np.zeros(a.shape)
    for node in _NODES:
        shift = np.sqrt(1 / c + 1 / d) * np.sinh(node)
        logs = c * shift - (c + d) * np.log1p(c / (c + d) * np.expm1(shift))
        weights, logit = np.cosh(node) * np.exp(logs), np.log(c / d) + shift
        # The side nearer to 0 keeps its digits.
        side = special.betainc(
            np.where(logit < 0, a, b), np.where(logit < 0, b, a), special.expit(-np.abs(logit))
        )
        total, mass = total + weights * np.where(logit < 0, side, 1 - side), mass + weights
    return total / mass
