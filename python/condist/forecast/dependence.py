"""How the errors of a series' forecasts move together, over time and between units."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from condist._typing import Floats, Integers
from condist.forecast.structural import Cells
from condist.forecast.totals import Source, shared_variance
from condist.storage import Record

#: A path has at most this many places, and times between them share one.
_MOST_PLACES = 400


@dataclass(frozen=True)
class Dependence(Record, kind="dependence"):
    """Of the errors beside the level: one AR(1) that the units share, and one for each."""

    #: The usual variance of a forecast on the latent scale, and the share of it that a time has.
    variance: float
    share: float
    #: The time in which each autocorrelation falls by a factor of e.
    shared_life: float
    own_life: float

    @classmethod
    def of(cls, units: Integers, times: Floats, scores: Floats, variance: float) -> Self:
        ones = np.ones(len(times))
        by_time, by_unit = Cells.of(0 * units, times, ones), Cells.of(units, times, ones)
        share = shared_variance(scores, by_time.owners) if by_time.weights.max() > 1 else 1.0
        means = by_time.means(scores)
        whole = float(np.mean(scores**2))
        deviations = by_unit.means(scores - means[by_time.owners])
        own = _life(by_unit, deviations, float(np.mean(deviations**2))) if units.any() else 0.0
        return cls(variance, share, _life(by_time, means, share * whole), own)

    def sources(self, units: Integers, times: Floats) -> list[Source]:
        knots, places = _places(times)
        lags = np.abs(knots - knots[:, None])
        shared, own = (
            np.exp(-lags / (life + 1e-100)) for life in (self.shared_life, self.own_life)
        )
        found = [Source(self.share, 0 * units, places, shared)]
        return [*found, Source(1.0, units, places, own)] if self.own_life else found


def level_source(model: Floats, shares: Floats, owners: Integers, distances: Floats) -> Source:
    """The changes of a structural model's signal since the nearest fitted time."""
    passing, life, slope, damping, _, walk = model[:6]
    knots, places = _places(distances)

    def variogram(lags: Floats) -> Floats:
        trend = slope * damping * (lags + damping * np.expm1(-lags / damping))
        return -passing * np.expm1(-lags / life) + walk * lags / 2 + trend

    # The small constant stands for the error of the last level, which all later times share.
    covariance = (
        variogram(knots)
        + variogram(knots[:, None])
        - variogram(np.abs(knots - knots[:, None]))
        + 1e-12
    )
    spreads = np.sqrt(covariance.diagonal())
    return Source(shares, owners, places, covariance / spreads / spreads[:, None])


def _places(times: Floats) -> tuple[Floats, Integers]:
    knots, places = np.unique(times, return_inverse=True)
    step = -(-len(knots) // _MOST_PLACES)
    return knots[::step], places // step


def _life(cells: Cells, values: Floats, variance: float) -> float:
    """From the covariance of neighbouring cells."""
    if not (is_pair := np.diff(cells.units) == 0).any():
        return 0.0
    correlation = np.mean((values[1:] * values[:-1])[is_pair]) / (variance or 1)
    step = np.median(np.diff(cells.times)[is_pair])
    return float(-step / np.log(min(correlation, 0.999))) if correlation > 0 else 0.0
