"""The survival curves of a proportional hazards model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.polynomial import Chebyshev
from numpy.typing import ArrayLike, NDArray

from condist._typing import Floats, Integers
from condist.data import as_floats
from condist.distributions.base import Distributions
from condist.distributions.brier_sums import brier_sums
from condist.weighting import Weighting, scale_of

#: A survival probability below this is zero but for rounding.
_ZERO = 1e-12
#: Stands in for an infinite time.
_FAR = 1e150
_SLAB = 1 << 16
_DEGREE = 24


@dataclass(frozen=True, repr=False, eq=False)
class ProportionalHazardsDistributions(Distributions, kind="cox_forecast"):
    """Step functions whose cumulative hazard is a multiple of a common baseline.

    The data do not say when those who outlive the last event time will fail. That mass lies at
    infinity, so a quantile inside it is ``inf``, and so are the mean, variance and plain CRPS.
    """

    #: When the subjects come at risk.
    origin: float
    times: Floats
    #: The baseline before the first of ``times``, and at each.
    baseline: Floats
    risks: Floats

    def __len__(self) -> int:
        return len(self.risks)

    def _take(self, rows: Integers) -> Self:
        return replace(self, risks=self.risks[rows])

    def cumulative_hazard(self, t: ArrayLike) -> Floats:
        """Minus the log of the survival probability."""
        return self._paired(self._cumulative_hazard, t, "t")

    def hazard(self, t: ArrayLike) -> Floats:
        """The jump of the cumulative hazard, which is zero except at the event times."""
        return self._paired(lambda u: self._cumulative_hazard(u) - self._before(u), t, "t")

    def pmf(self, t: ArrayLike) -> Floats:
        """P(T = t)."""
        return self._paired(lambda u: self._cdf(u) - self._cdf_before(u), t, "t")

    def restricted_mean(self, horizon: float) -> Floats:
        """The mean of ``min(T, horizon)``, which is known for a horizon within the follow-up."""
        end = float(as_floats(horizon, "horizon"))
        widths = np.diff(np.minimum(np.r_[self.origin, self.times, np.inf], end))
        return min(self.origin, end) + self._by_risk(lambda survival: survival @ widths)

    def mean(self) -> Floats:
        return self._where_known(lambda known: known.restricted_mean(self.times[-1]))

    def variance(self) -> Floats:
        def spread(survival: Floats) -> Floats:
            masses, waits = -np.diff(survival), self.times - self.times[0]
            return (masses * (waits - (masses @ waits)[:, None]) ** 2).sum(axis=1)

        return self._where_known(lambda known: known._by_risk(spread))

    def _cumulative_hazard(self, t: Floats) -> Floats:
        return self.risks * self.baseline[self.times.searchsorted(t, side="right")]

    def _before(self, t: Floats) -> Floats:
        return self.risks * self.baseline[self.times.searchsorted(t)]

    def _cdf(self, y: Floats) -> Floats:
        return np.where(y == np.inf, 1.0, -np.expm1(-self._cumulative_hazard(y)))

    def _ccdf(self, y: Floats) -> Floats:
        return np.where(y == np.inf, 0.0, np.exp(-self._cumulative_hazard(y)))

    def _cdf_before(self, y: Floats) -> Floats:
        return -np.expm1(-self._before(y))

    def _icdf(self, p: Floats) -> Floats:
        needed = -np.log1p(_ZERO * (p > _ZERO) - p) / self.risks
        return np.append(self.times, np.inf)[self.baseline[1:].searchsorted(needed)]

    def _crps(self, y: Floats) -> Floats:
        return self._weighted_crps(y, "lebesgue")

    def _weighted_crps(self, y: Floats, weighting: Weighting) -> Floats:
        scale = scale_of(weighting)
        observed, edges = scale(y), scale(np.r_[self.times, self.times[-1]])
        with np.errstate(over="ignore"):
            (end,) = scale(np.array([_FAR]))
        # After the last event the curve stays level, through whatever mass the measure has left.
        left = np.where(self._reaches_zero(), 0, np.exp(-self.risks * self.baseline[-1]))
        late = np.maximum(observed - edges[-1], 0)
        rest = np.where(left > 0, end - edges[-1] - late if end < _FAR / 1e50 else np.inf, 0)
        return self._scaled_crps(observed, edges) + (1 - left) ** 2 * late + left**2 * rest

    def _scaled_crps(self, observed: Floats, edges: Floats) -> Floats:
        """The CRPS up to the last edge, with observations and steps on the weighting's scale."""
        risks, values = np.resize(self.risks, observed.size), observed.ravel()

        def cdf(rows: Integers, baseline: Floats) -> Floats:
            return -np.expm1(-risks[rows] * baseline)

        steps = edges[1:-1].searchsorted(values, "right")
        scores = brier_sums(cdf, self.baseline[1:], np.diff(edges), steps)
        # The sums took each observation to lie at the start of its step.
        passed = np.clip(values, edges[0], edges[-1]) - edges[steps]
        scores += passed * (2 * cdf(np.arange(len(steps)), self.baseline[steps + 1]) - 1)
        return (scores + np.maximum(edges[0] - values, 0)).reshape(observed.shape)

    def _reaches_zero(self) -> NDArray[np.bool_]:
        return np.exp(-self.risks * self.baseline[-1]) <= _ZERO

    def _where_known(self, statistic: Callable[[Self], Floats]) -> Floats:
        is_known, result = self._reaches_zero(), np.full(len(self), np.inf)
        result[is_known] = statistic(self[is_known])
        return result

    def _by_risk(self, reduce: Callable[[Floats], Floats]) -> Floats:
        """A statistic of the survival curve.

        It is analytic in the log risk, so many rows can share an interpolant on a unit interval.
        """

        def exact(log_risks: Floats) -> Floats:
            slabs = np.array_split(log_risks, 1 + len(log_risks) * len(self.baseline) // _SLAB)
            curves = (np.exp(np.outer(-np.exp(slab), self.baseline)) for slab in slabs)
            return np.concatenate(list(map(reduce, curves)))

        logs, result = np.log(self.risks), np.empty(len(self))
        cells = np.floor(logs)
        for cell in np.unique(cells):
            if (rows := cells == cell).sum() > _DEGREE:
                result[rows] = Chebyshev.interpolate(exact, _DEGREE, [cell, cell + 1])(logs[rows])
            else:
                result[rows] = exact(logs[rows])
        return result
