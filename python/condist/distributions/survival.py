"""Forecasts of the index models for a censored response."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from condist._typing import Floats, Integers, Rows
from condist.distributions.steps import ROUNDING, Blend, SurvivalSteps, count_up_to, integrals
from condist.distributions.survival_fit import SurvivalFit


@dataclass(frozen=True, repr=False, eq=False)
class SurvivalDistributions(SurvivalSteps, kind="survival_forecast"):
    """Step functions on the event times. Each mixes a knot's curve with a share of the next."""

    fit: SurvivalFit
    positions: Rows
    shares: Floats
    origin = 0.0
    _row_fields = ("positions", "shares")

    @property
    def _jumps(self) -> Floats:
        return self.fit.thresholds

    def variance(self) -> Floats:
        means = integrals(np.diff(self.fit.thresholds), self.fit.survival[1:-1])
        return super().variance() + self._spread(np.diff(means) ** 2)

    def _ccdf(self, y: Floats) -> Floats:
        lines = count_up_to(self.fit.thresholds, y)
        return np.where(y == np.inf, 0.0, self._mixed(self.fit.survival, lines))

    def _cdf(self, y: Floats) -> Floats:
        return 1 - self._ccdf(y)

    def _cdf_grid(self, thresholds: Floats) -> Floats:
        curves = self.fit.survival[count_up_to(self.fit.thresholds, thresholds)].T.copy()
        curves[:, thresholds == np.inf] = 0
        first, second = curves[self.positions], curves[self.positions + (self.shares > 0)]
        first *= 1 - self.shares[:, None]
        second *= self.shares[:, None]
        first += second
        return np.subtract(1, first, out=first)

    def _icdf(self, p: Floats) -> Floats:
        targets = np.where(p == 1, 1, np.maximum(p * (1 - ROUNDING), 1e-300))
        count, short = len(self.fit.thresholds), np.zeros(p.shape, np.intp)
        for bit in reversed(range(count.bit_length())):
            tried = np.minimum(short + (1 << bit), count)
            short = np.where(1 - self._mixed(self.fit.survival, tried) < targets, tried, short)
        return np.append(self.fit.thresholds, np.inf).take(short)

    def _scaled_crps(self, y: Floats, levels: Floats, steps: Floats) -> Floats:
        """A mixture's CRPS is the mixture of the two scores, less a term in their distance."""
        gaps = integrals(np.diff(steps), np.diff(self.fit.survival[1:-1]) ** 2)
        return super()._scaled_crps(y, levels, steps) - self._spread(gaps)

    def _reaches_zero(self) -> NDArray[np.bool_]:
        return self._mixed(self.fit.survival[-1]) == 0

    def _tables(self) -> Iterator[tuple[slice, Floats, Blend]]:
        yield slice(None), self.fit.survival, self._mixed

    def _mixed(self, table: Floats, lines: Integers | int = 0) -> Floats:
        """Each row's mixture of a table that has a column for each knot."""
        cells = lines * len(self.fit.knots) + self.positions
        first, second = table.take(cells), table.take(cells + (self.shares > 0))
        return (1 - self.shares) * first + self.shares * second

    def _spread(self, gaps: Floats) -> Floats:
        """The variance of a choice between neighbouring knots, given their squared distances."""
        return self.shares * (1 - self.shares) * np.append(gaps, 0).take(self.positions)
