"""Batches whose moments and scores come from a table of their own quantiles."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from condist._typing import Floats, Integers
from condist.data import as_floats
from condist.distributions.base import SLAB, Distributions
from condist.distributions.curves import QuantileDistributions

#: A broken line through the quantiles at these levels has moments within about 1e-5.
FINE_LEVELS = expit(2 * np.sinh(np.linspace(-3.1, 3.1, 1501)))


class TabulatedDistributions(Distributions):
    def mean(self) -> Floats:
        return self._tabulated(lambda part, _: part.mean(), is_signed=True)

    def variance(self) -> Floats:
        return self._tabulated(lambda part, _: part.variance())

    def restricted_mean(self, horizon: float) -> Floats:
        end = np.full(len(self), float(as_floats(horizon, "horizon")))
        return self._tabulated(lambda part, _: part.mean(), end, is_signed=True)

    def _crps(self, y: Floats) -> Floats:
        return self._tabulated(lambda part, rows: part._crps(y[:, rows]))

    def _shortfall(self, levels: Floats) -> Floats:
        means = self._tabulated(lambda part, rows: part._shortfall(levels[:, rows]))
        return np.maximum(means, self._icdf(levels))

    def _mean_below(self, levels: Floats) -> Floats:
        ends = self._icdf(levels)
        # What lies above the quantile does not count, and may be infinite.
        means = self._tabulated(
            lambda part, rows: part._mean_below(levels[:, rows]), ends.max(axis=0), is_signed=True
        )
        return np.minimum(means, ends)

    def _table(self) -> Floats:
        return self.quantiles(FINE_LEVELS)

    def _tabulated(
        self,
        statistic: Callable[[Distributions, Integers], Floats],
        limits: Floats | None = None,
        *,
        is_signed: bool = False,
    ) -> Floats:
        """A statistic of min(Y, limit). It is infinite for a row with mass at infinity."""

        def of(rows: Integers) -> Floats:
            table = np.maximum.accumulate(self._take(rows)._table(), axis=1)
            table = table if limits is None else np.minimum(table, limits[rows, None])
            is_known = np.isfinite(table).all(axis=1)
            curves = QuantileDistributions.through(
                FINE_LEVELS, np.where(is_known[:, None], table, 0)
            )
            infinite = np.where(is_signed & np.isneginf(table[:, 0]), -np.inf, np.inf)
            return np.where(is_known, statistic(curves, rows), infinite)

        return np.concatenate(list(map(of, self._slabs(SLAB // len(FINE_LEVELS)))), axis=-1)


def least_where(
    is_reached: Callable[[Floats], NDArray[np.bool_]], low: Floats, high: Floats
) -> Floats:
    """The least numbers above ``low`` at which a condition holds, or ``high``, by bisection.

    Floats are halved in the order of their bits, so that the answer is exact at any size.
    """

    def mirrored(bits: Integers) -> Integers:
        return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)

    below, above = (mirrored(np.array(end, np.float64).view(np.int64)) for end in (low, high))
    while (is_open := below + 1 < above).any():
        middle = (below >> 1) + (above >> 1) + (below & above & 1)
        is_above = is_reached(mirrored(middle).view(np.float64))
        below, above = (
            np.where(is_above, below, middle),
            np.where(is_above & is_open, middle, above),
        )
    return mirrored(above).view(np.float64)
