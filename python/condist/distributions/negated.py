"""The distributions of -Y."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from condist._typing import Floats, Integers
from condist.distributions.base import Distributions
from condist.distributions.derived import DerivedDistributions
from condist.distributions.steps import ROUNDING
from condist.weighting import Atoms, Weighting, scale_of


@dataclass(frozen=True, repr=False, eq=False)
class NegatedDistributions(DerivedDistributions, kind="negated_forecast"):
    parts: tuple[Distributions]

    def __len__(self) -> int:
        return len(self.parts[0])

    def __neg__(self) -> Distributions:
        return self.parts[0]

    def mean(self) -> Floats:
        return 0 - self.parts[0].mean()

    def variance(self) -> Floats:
        return self.parts[0].variance()

    def _take(self, rows: Integers) -> Self:
        return type(self)((self.parts[0]._take(rows),))

    def _prepared(self) -> Self:
        return type(self)((self.parts[0]._prepared(),))

    def _cdf(self, y: Floats) -> Floats:
        return self.parts[0]._ccdf(-y) + self.parts[0]._pmf(-y)

    def _cdf_before(self, y: Floats) -> Floats:
        return self.parts[0]._ccdf(-y)

    def _ccdf(self, y: Floats) -> Floats:
        return self.parts[0]._cdf_before(-y)

    def _pmf(self, y: Floats) -> Floats:
        return self.parts[0]._pmf(-y)

    def _icdf(self, p: Floats) -> Floats:
        # At a level on a step of the CDF, the least -Y is the greatest Y.
        return 0 - self.parts[0]._icdf(1 - p + np.minimum(2 * ROUNDING, p / 2) * (p < 1))

    def _logpdf(self, y: Floats) -> Floats:
        return self.parts[0].logpdf(-y)  # type: ignore[attr-defined]

    def _log_score(self, y: Floats) -> Floats:
        return self.parts[0]._log_score(-y)

    def _crps(self, y: Floats) -> Floats:
        return self.parts[0]._crps(-y)

    def _weighted_crps(self, y: Floats, weighting: Weighting) -> Floats:
        if isinstance(weighting, Atoms):
            return super()._weighted_crps(y, weighting)
        below = scale_of(weighting)
        # A function is read at its left limits, which this undoes.
        return self.parts[0]._weighted_crps(-y, lambda x: -below(-np.nextafter(x, np.inf)))

    def _shortfall(self, levels: Floats) -> Floats:
        return 0 - self.parts[0]._mean_below(1 - levels)

    def _mean_below(self, levels: Floats) -> Floats:
        return 0 - self.parts[0]._shortfall(1 - levels)
