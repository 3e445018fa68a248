"""The survival curves of a proportional hazards model with several baselines."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from condist._typing import Floats, Integers
from condist.distributions.base import Distributions
from condist.distributions.proportional import ProportionalHazardsDistributions as Stratum
from condist.weighting import Weighting


@dataclass(frozen=True, repr=False, eq=False)
class StratifiedDistributions(Distributions, kind="stratified_forecast"):
    """Each row is a `ProportionalHazardsDistributions` of its stratum, with the same methods."""

    #: For each stratum, the curves of no rows.
    baselines: tuple[Stratum, ...]
    strata: Integers
    risks: Floats

    def __len__(self) -> int:
        return len(self.risks)

    def _take(self, rows: Integers) -> Self:
        return replace(self, strata=self.strata[rows], risks=self.risks[rows])

    def cumulative_hazard(self, t: ArrayLike) -> Floats:
        """Minus the log of the survival probability."""
        return self._paired(lambda times: self._each(Stratum.cumulative_hazard, times), t, "t")

    def hazard(self, t: ArrayLike) -> Floats:
        """The jump of the cumulative hazard, which is zero except at the event times."""
        return self._paired(lambda times: self._each(Stratum.hazard, times), t, "t")

    def pmf(self, t: ArrayLike) -> Floats:
        """P(T = t)."""
        return self._paired(lambda times: self._each(Stratum.pmf, times), t, "t")

    def restricted_mean(self, horizon: float) -> Floats:
        """The mean of ``min(T, horizon)``, which is known for a horizon within the follow-up."""
        return self._each(lambda part, _: part.restricted_mean(horizon), self.risks)

    def mean(self) -> Floats:
        return self._each(lambda part, _: part.mean(), self.risks)

    def variance(self) -> Floats:
        return self._each(lambda part, _: part.variance(), self.risks)

    def _cdf(self, y: Floats) -> Floats:
        return self._each(Stratum._cdf, y)

    def _ccdf(self, y: Floats) -> Floats:
        return self._each(Stratum._ccdf, y)

    def _cdf_before(self, y: Floats) -> Floats:
        return self._each(Stratum._cdf_before, y)

    def _icdf(self, p: Floats) -> Floats:
        return self._each(Stratum._icdf, p)

    def _crps(self, y: Floats) -> Floats:
        return self._each(Stratum._crps, y)

    def _weighted_crps(self, y: Floats, weighting: Weighting) -> Floats:
        return self._each(lambda part, values: part._weighted_crps(values, weighting), y)

    def _each(self, method: Callable[[Stratum, Floats], Floats], values: Floats) -> Floats:
        result = np.empty(values.shape)
        for stratum in np.unique(self.strata):
            rows = self.strata == stratum
            part = replace(self.baselines[stratum], risks=self.risks[rows])
            result[..., rows] = method(part, values[..., rows])
        return result
