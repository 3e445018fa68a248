"""Forecasts of the index models for a censored response."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from condist import _core
from condist._typing import Floats, Integers, Rows
from condist.data import as_floats
from condist.distributions.base import Distributions
from condist.distributions.survival_fit import SurvivalFit
from condist.weighting import Weighting, scale_of

#: The allowance for rounding in a probability.
_ROUNDING = 1e-12
#: A measure that has more mass than this up to the square of it is taken to be infinite.
_HUGE = 1e75


@dataclass(frozen=True, repr=False, eq=False)
class SurvivalDistributions(Distributions, kind="survival_forecast"):
    """Step functions on the event times. Each mixes the curve at a knot with a share of the next.

    Where a curve ends above zero, the rest of its mass lies at infinity. A quantile inside that
    mass is ``inf``, and so are the mean, the variance and the plain CRPS.
    """

    fit: SurvivalFit
    positions: Rows
    shares: Floats

    def __len__(self) -> int:
        return len(self.shares)

    @property
    def thresholds(self) -> Floats:
        """The event times, at which the curves may jump."""
        return self.fit.thresholds.copy()

    def pmf(self, t: ArrayLike) -> Floats:
        """P(T = t)."""
        return self._paired(lambda u: self._ccdf_before(u) - self._ccdf(u), t, "t")

    def cumulative_hazard(self, t: ArrayLike) -> Floats:
        """Minus the log of the survival probability."""
        with np.errstate(divide="ignore"):
            return 0 - np.log(self._paired(self._ccdf, t, "t"))

    def restricted_mean(self, horizon: float) -> Floats:
        """The mean of ``min(T, horizon)``, which is known for a horizon within the follow-up."""
        edges = np.minimum(np.r_[0, self.fit.thresholds, np.inf], as_floats(horizon, "horizon"))
        return edges[0] + self._mixed(_integrals(np.diff(edges), self.fit.survival))

    def mean(self) -> Floats:
        return self._if_ended(self.restricted_mean(self.fit.thresholds[-1]))

    def variance(self) -> Floats:
        masses, times = -np.diff(self.fit.survival, axis=0), self.fit.thresholds
        means = _integrals(times, masses)
        within = (masses * (times[:, None] - means) ** 2).sum(axis=0)
        return self._if_ended(self._mixed(within) + self._spread(np.diff(means) ** 2))

    def _take(self, rows: Integers) -> Self:
        return replace(self, positions=self.positions[rows], shares=self.shares[rows])

    def _ccdf(self, y: Floats) -> Floats:
        lines = _count_up_to(self.fit.thresholds, y)
        return np.where(y == np.inf, 0.0, self._mixed(self.fit.survival, lines))

    def _ccdf_before(self, y: Floats) -> Floats:
        return self._ccdf(np.nextafter(y, -np.inf))

    def _cdf(self, y: Floats) -> Floats:
        return 1 - self._ccdf(y)

    def _cdf_before(self, y: Floats) -> Floats:
        return 1 - self._ccdf_before(y)

    def _cdf_grid(self, thresholds: Floats) -> Floats:
        curves = self.fit.survival[_count_up_to(self.fit.thresholds, thresholds)].T.copy()
        curves[:, thresholds == np.inf] = 0
        first, second = curves[self.positions], curves[self.positions + (self.shares > 0)]
        first *= 1 - self.shares[:, None]
        second *= self.shares[:, None]
        return np.subtract(1, np.add(first, second, out=first), out=first)

    def _icdf(self, p: Floats) -> Floats:
        targets = np.where(p == 1, 1, np.maximum(p * (1 - _ROUNDING), 1e-300))
        count, short = len(self.fit.thresholds), np.zeros(p.shape, np.intp)
        for bit in reversed(range(count.bit_length())):
            tried = np.minimum(short + (1 << bit), count)
            short = np.where(1 - self._mixed(self.fit.survival, tried) < targets, tried, short)
        return np.append(self.fit.thresholds, np.inf).take(short)

    def _crps(self, y: Floats) -> Floats:
        return self._weighted_crps(y, "lebesgue")

    def _weighted_crps(self, y: Floats, weighting: Weighting) -> Floats:
        """A mixture's CRPS is the mixture of the two scores, less a term in their distance."""
        scale, survival = scale_of(weighting), self.fit.survival
        with np.errstate(over="ignore"):
            end = scale(np.array([_HUGE**2]))[0]
        levels, steps = scale(y), scale(self.fit.thresholds)
        is_finite = end - steps[-1] < _HUGE
        edges = np.r_[min(levels.min(), steps[0]), steps, end if is_finite else steps[-1]]
        widths, lines = np.diff(edges)[:, None], _count_up_to(steps, levels)
        early, late, none = (1 - survival) ** 2, survival**2, np.zeros_like(survival[:1])
        below = np.vstack([none, (early * widths)[:-1].cumsum(axis=0)])
        above = np.vstack([(late * widths)[:0:-1].cumsum(axis=0)[::-1], none])
        scores = self._mixed(below + above, lines)
        scores += self._mixed(early, lines) * (levels - edges[lines])
        scores += self._mixed(late, lines) * (edges[lines + 1] - levels)
        scores -= self._spread(_integrals(widths[:, 0], np.diff(survival) ** 2))
        return scores if is_finite else self._if_ended(scores)

    def _mixed(self, table: Floats, lines: Integers | int = 0) -> Floats:
        """Each row's mixture of a table that has a column for each knot."""
        cells = lines * len(self.fit.knots) + self.positions
        first, second = table.take(cells), table.take(cells + (self.shares > 0))
        return (1 - self.shares) * first + self.shares * second

    def _spread(self, gaps: Floats) -> Floats:
        """The variance of a choice between neighbouring knots, given their squared distances."""
        return self.shares * (1 - self.shares) * np.append(gaps, 0).take(self.positions)

    def _if_ended(self, values: Floats) -> Floats:
        return np.where(self._mixed(self.fit.survival[-1]) > 0, np.inf, values)


def _count_up_to(steps: Floats, values: Floats) -> Rows:
    return _core.count_up_to(steps, values.ravel(), 1).reshape(values.shape)


def _integrals(widths: Floats, table: Floats) -> Floats:
    # BLAS would make the digits depend on its threads.
    return np.einsum("t,tg->g", widths, table)
