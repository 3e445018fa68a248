"""How a response may move beyond the fitted times, which no held-out stretch shows in full.

The model is evaluated at the nearest fitted time, and the level of its residuals is extrapolated.
See ``docs/methods.md``.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import isotonic_regression

from condist._typing import Floats, Integers, Table
from condist._warn import warn
from condist.data import Dataset
from condist.data.clock import Clock
from condist.data.outliers import WILD_SHARE, inner_range
from condist.forecast.kriging import HORIZONS, kriged
from condist.sampling import times as sampled
from condist.sampling.copies import in_canonical_order
from condist.sampling.folds import FOLDS
from condist.sampling.subsamples import thinned
from condist.storage import Record

#: With many more, seasons that the index has missed pass for changes of level. From 16 to 32, the
#: mean score of real series moves by under 2%.
_STRETCHES = 20
#: The last stretch is halved this often, so that the latest rows can set the level.
_HALVINGS = 8
#: Enough to fix each stretch's mean to 6% of the spread.
_MOST_ROWS = 10_000
#: A stretch's variance is drawn toward the pooled one, as if that rested on this many of its rows.
_PRIOR_ROWS = 5


class Beyond(NamedTuple):
    #: The rows, with their times held to the fitted range. Inside it, the rest is 0, 0 and 1.
    held: Floats
    means: Floats
    variances: Floats
    noise_shares: Floats


@dataclass(frozen=True, repr=False, eq=False)
class Drift(Record, kind="drift"):
    """The mean and variance of what to add to a prediction that holds time at its nearest end."""

    clock: Clock
    #: Rising. The first half ends at the first fitted time, and the second starts at the last.
    times: Floats
    means: Floats
    variances: Floats
    #: The share of a forecast's own variance that is no drift, and so stays beside it.
    noise_share: float = 1.0

    @classmethod
    def fit(cls, data: Dataset, residuals_of: Callable[[Dataset], Floats]) -> Self | None:
        """None if the rows are no series. ``residuals_of`` gets some rows, with another time."""
        if data.clock is None or not is_series(data) or not is_series(rows := sample_of(data)):
            return None
        sides, own, ends = [], residuals_of(rows), _ends_of(data)
        clock = data.clock if data.clock.span else replace(data.clock, span=ends)
        for end, sign in zip(ends, (-1, 1), strict=True):
            held = replace(rows, matrix=clock.set(rows.matrix, end))
            residuals = own if clock.column is None else residuals_of(held)
            table = _extrapolated(rows, residuals, end, sign)[0]
            table[2] += _unshared(rows, residuals - own, end, sign, table[0])
            sides.append(table)
        return cls(clock, *np.hstack(sides))

    def beside(self, rows: Dataset, held_out: Floats, is_held: bool) -> Self:
        """For forecasts that were calibrated on these residuals, and so hold some drift already.

        A learner can follow time through other columns too, which only held-out rows show. So the
        variance is at least that of their drift. Unless the learner's time ``is_held``, nothing
        else shows the drift, and only the outer folds count: the others were interpolated.
        """
        if not is_series(rows):
            return self
        time, tables = np.asarray(rows.time), []
        for end, sign in zip(self._ends, (-1, 1), strict=True):
            table, share = _extrapolated(rows, held_out, end, sign)
            outer = np.flatnonzero(sign * time >= np.quantile(sign * time, 1 - 1 / FOLDS))
            if not is_held and is_series(part := rows.take(outer)):
                table = _extrapolated(part, held_out[outer], end, sign)[0]
            tables.append(table)
        times, _, least = np.hstack(tables)
        variances = np.maximum(self.variances, np.interp(self.times, times, least))
        return replace(self, variances=variances, noise_share=share)

    def beyond(self, X: Table, matrix: Floats) -> Beyond:
        """What holds for new rows, which the schema has read as ``matrix``."""
        time, (first, last) = self.clock.read(X, matrix), self._ends
        if np.isnan(time).any():
            warn(
                "The model took its times from the index of X, but these rows have none there. "
                "Their forecasts are those of an average fitted time."
            )
        is_beyond = (time < first) | (time > last)
        means, variances = (
            np.where(is_beyond, np.interp(time, self.times, v), 0)
            for v in (self.means, self.variances)
        )
        held = self.clock.set(matrix, time.clip(first, last))
        return Beyond(held, means, variances, np.where(is_beyond, self.noise_share, 1))

    @property
    def _ends(self) -> tuple[float, float]:
        return self.times[len(self.times) // 2 - 1], self.times[len(self.times) // 2]


def sample_of(data: Dataset) -> Dataset:
    """The rows on which to measure a drift."""
    (first, last), data = _ends_of(data), thinned(data)
    time = np.asarray(data.time)
    data = in_canonical_order(data.take(np.flatnonzero((first <= time) & (time <= last))))
    return data.take(np.arange(0, len(data), 1 + len(data) // _MOST_ROWS))


def is_series(data: Dataset) -> bool:
    """A few dates are only a covariate, as for the folds. Categories have no distances."""
    if data.clock is None:
        return False
    j, schema = data.clock.column, data.schema
    has_distances = j is None or not (schema.levels[j] or schema.kinds[j] == "unused")
    return has_distances and sampled.is_series(data)


def _ends_of(data: Dataset) -> tuple[float, float]:
    """The first and the last time, but for a stray one such as the year 9999."""
    times = np.unique(np.asarray(data.time))
    return inner_range(times, np.ones(len(times)), max(1, WILD_SHARE * len(times)))


def _stretches(time: Floats) -> Integers:
    """Labels from 0 at the last time. The stretches have equally many times, but shrink there."""
    distinct, ranks = np.unique(-time, return_inverse=True)
    depths = (np.arange(len(distinct)) + 0.5) * _STRETCHES / len(distinct)
    labels = np.floor(np.where(depths < 1, np.log2(depths).clip(-_HALVINGS), depths))
    return np.unique(labels, return_inverse=True)[1][ranks]


def _extrapolated(data: Dataset, residuals: Floats, end: float, sign: int) -> tuple[Floats, float]:
    """Rising times on one side of ``end``, with the mean and the variance of the level at each.

    The second value is the share of the residuals' variance that is no drift.
    """
    stretches, weights = _stretches(sign * np.asarray(data.time)), data.row_weights
    # One or two wild responses are no change of level.
    residuals = residuals.clip(*inner_range(residuals, weights, 2))
    sizes = np.bincount(stretches, weights)
    shares = weights / sizes[stretches]
    centres, levels = (
        np.bincount(stretches, shares * v).astype(float) for v in (np.asarray(data.time), residuals)
    )
    squares = np.bincount(stretches, weights * (residuals - levels[stretches]) ** 2) + 1e-24
    noise = (squares + _PRIOR_ROWS * squares.sum() / data.size) / (sizes + _PRIOR_ROWS) / sizes
    step = sign * np.ptp(centres)
    noise /= np.median(noise)
    means, variances, factor = kriged((centres - end) / step, levels, noise)
    within, between = squares.sum(), sizes @ np.square(levels - data.mean(residuals))
    share = min(float((within + factor * sizes @ noise) / (within + between)), 1.0)
    return np.array([end + step * HORIZONS, means, variances])[:, ::sign], share


def _unshared(data: Dataset, effects: Floats, end: float, sign: int, times: Floats) -> Floats:
    """How much the effects of time differ between rows, as long before ``end`` as these are after.

    So the units of a panel may drift apart in the future as they have in the past.
    """
    stretches = _stretches(sign * np.asarray(data.time))
    shares = data.row_weights / np.bincount(stretches, data.row_weights)[stretches]
    lags = np.bincount(stretches, shares * np.abs(np.asarray(data.time) - end))
    deviations = effects - np.bincount(stretches, shares * effects)[stretches]
    variances = isotonic_regression(np.bincount(stretches, shares * deviations**2)).x
    return np.interp(np.abs(times - end), lags, variances)
