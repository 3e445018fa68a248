"""Forecasts of the index models: step distributions read from an isotonic fit."""

from dataclasses import dataclass

import numpy as np

from condist._typing import Floats, Integers, Rows
from condist.distributions.isotonic_fit import IsotonicFit
from condist.distributions.steps import StepFunctions


@dataclass(frozen=True, repr=False, eq=False)
class StepDistributions(StepFunctions, kind="step_forecast"):
    """Discrete distributions on the training responses.

    Each row mixes the fit at one position with a share of the fit at the next.
    """

    fit: IsotonicFit
    positions: Rows
    shares: Floats
    _row_fields = ("positions", "shares")

    @property
    def _jumps(self) -> Floats:
        return self.fit.thresholds

    def mean(self) -> Floats:
        first, second = self._neighbours(self.fit.means)
        return first + self.shares * (second - first)

    def variance(self) -> Floats:
        first, second = self._neighbours(self.fit.variances)
        between = np.subtract(*self._neighbours(self.fit.means)) ** 2
        return first + self.shares * (second - first + (1 - self.shares) * between)

    def _cdf(self, y: Floats) -> Floats:
        return self._look_up(y, inverse=False)

    def _icdf(self, p: Floats) -> Floats:
        return self._look_up(p, inverse=True)

    def _stochastic_order(self) -> Floats:
        fit = self.fit
        # Neighbouring positions often share a distribution, up to the rounding of weights.
        differs = fit.tables.gaps(np.arange(float(len(fit.thresholds))), fit.threads) > 1e-22
        before: Integers = np.cumsum(differs) - differs
        return before.take(self.positions) + self.shares * differs.take(self.positions)

    def _cdf_grid(self, thresholds: Floats) -> Floats:
        return self._look_up(thresholds, inverse=False)

    def _quantiles(self, levels: Floats) -> Floats:
        return self._look_up(levels, inverse=True)

    def _scaled_crps(self, y: Floats, levels: Floats, steps: Floats) -> Floats:
        """A mixture's CRPS is the mixture of the two scores, less a term in their distance."""
        fit, shares = self.fit, self.shares
        gaps = fit.gaps if steps is fit.thresholds else fit.tables.gaps(steps, fit.threads)
        positions = np.array(self._neighbour_positions())[:, None]
        shape = np.broadcast_shapes(positions.shape, y.shape)
        y, levels = np.broadcast_to(y, shape), np.broadcast_to(levels, shape)
        below, above = fit.tables.tails(
            np.broadcast_to(positions, shape).ravel(),
            y.ravel(),
            levels.ravel(),
            steps,
            True,
            fit.threads,
        )
        first, second = (below + above).reshape(y.shape)
        return (1 - shares) * (first - shares * gaps.take(self.positions)) + shares * second

    def _neighbour_positions(self) -> tuple[Rows, Rows]:
        return self.positions, self.positions + (self.shares > 0)

    def _neighbours(self, by_position: Floats) -> tuple[Floats, Floats]:
        first, second = self._neighbour_positions()
        return by_position.take(first), by_position.take(second)

    def _look_up(self, values: Floats, *, inverse: bool) -> Floats:
        """A vector of values is crossed with the rows, and a table is paired with them."""
        crossed = values.ndim == 1
        out = np.empty((len(self), len(values)) if crossed else values.shape)
        self.fit.tables.look_up(
            self.positions, self.shares, values.ravel(), inverse, crossed, out, self.fit.threads
        )
        return out
