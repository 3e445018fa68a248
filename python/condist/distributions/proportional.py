"""The survival curves of a proportional hazards model."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander
from numpy.typing import NDArray

from condist._typing import Floats, Integers
from condist.distributions.base import SLAB
from condist.distributions.steps import ROUNDING, Blend, SurvivalSteps

_NODES = chebpts1(16)
_TO_WEIGHTS = np.linalg.inv(chebvander(_NODES, len(_NODES) - 1))


@dataclass(frozen=True, repr=False, eq=False)
class ProportionalHazardsDistributions(SurvivalSteps, kind="cox_forecast"):
    """Step functions whose cumulative hazard is a multiple of a common baseline."""

    origin: float
    times: Floats
    #: The baseline before the first of ``times``, and at each.
    baseline: Floats
    risks: Floats
    _row_fields = ("risks",)

    @property
    def _jumps(self) -> Floats:
        return self.times

    def _cumulative_hazard(self, t: Floats) -> Floats:
        # A time that the rows share is looked up once.
        times = t[:, :1] if t.strides[1] == 0 else t
        return self.risks * self.baseline[self.times.searchsorted(times, side="right")]

    def _cdf(self, y: Floats) -> Floats:
        return np.where(y == np.inf, 1.0, -np.expm1(-self._cumulative_hazard(y)))

    def _ccdf(self, y: Floats) -> Floats:
        return np.where(y == np.inf, 0.0, np.exp(-self._cumulative_hazard(y)))

    def _icdf(self, p: Floats) -> Floats:
        needed = -np.log1p(ROUNDING * (p > ROUNDING) - p) / self.risks
        return np.append(self.times, np.inf)[self.baseline[1:].searchsorted(needed)]

    def _reaches_zero(self) -> NDArray[np.bool_]:
        return np.exp(-self.risks * self.baseline[-1]) <= ROUNDING

    def _tables(self) -> Iterator[tuple[Integers, Floats, Blend]]:
        """A curve is analytic in the log risk, so the rows on a unit interval interpolate a few."""
        cells, places = np.divmod(np.log(self.risks), 1)
        width = 1 + SLAB // len(self.baseline)
        for cell in np.unique(cells):
            if len(rows := np.flatnonzero(cells == cell)) > len(_NODES):
                risks = np.exp(cell + (_NODES + 1) / 2)
                weights = chebvander(2 * places[rows] - 1, len(_NODES) - 1) @ _TO_WEIGHTS
            else:
                risks, weights = self.risks[rows], np.eye(len(rows))
            for k in range(0, len(risks), width):
                curves = np.exp(np.outer(-risks[k : k + width], self.baseline)).T
                yield rows, curves, partial(_blend, weights[:, k : k + width])


def _blend(weights: Floats, table: Floats, lines: Integers | int) -> Floats:
    return np.einsum("...k,...k->...", table[lines], weights)
