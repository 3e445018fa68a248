"""The level of some series as a table by time: one track that they share, and one for each."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from condist import _core
from condist._typing import Floats, Integers
from condist.forecast.structural import REACH, Cells, Posterior, as_series, posterior
from condist.storage import Record

#: Each knot in a gap or beyond an end is this many times further from the data than the last.
_GROWTH = 1.5


@dataclass(frozen=True, repr=False, eq=False)
class Track(Record, kind="track"):
    #: Rising. A time of unit u has the key ``time + 4 * REACH * u``.
    keys: Floats
    #: Three rows: the level's mean, its variance beyond that among fitted times, and the distance
    #: from the nearest of those.
    table: Floats
    #: The mean of the variances and lives that were drawn.
    model: Floats | None = None

    def at(self, times: Floats, units: Integers | int = 0) -> Floats:
        keys = times.clip(-REACH, 1 + REACH) + 4 * REACH * units
        return np.array([np.interp(keys, self.keys, row) for row in self.table])


class Smoothed(NamedTuple):
    """For each row: the lasting part of the level, and the level as the other times give it."""

    lasting: Floats
    held_out: Floats


@dataclass(frozen=True, repr=False, eq=False)
class Tracks(Record, kind="tracks"):
    shared: Track
    #: One past the last unit is a new one.
    own: Track | None = None

    @classmethod
    def fit(
        cls,
        units: Integers,
        times: Floats,
        weights: Floats,
        size: float,
        merged: float,
        values: Floats,
        regressors: list[Floats],
    ) -> tuple[Self, Posterior, Smoothed]:
        """The units' own levels are those of their deviations from the mean of each time."""
        own, found = None, Smoothed(*np.zeros((2, len(values))))
        if units.any():
            cells = Cells.of(units, times, weights)
            # A calm unit says more about what all share than a restless one.
            calm = weights / _restlessness(cells, values)[units]
            by_time = Cells.of(0 * units, times, calm * (weights.mean() / calm.mean()))
            deviations = values - by_time.means(values)[by_time.owners]
            own, found = _smoothed(cells, posterior(cells, deviations, [], size), merged)
            weights = by_time.row_weights
        cells = Cells.of(0 * units, times, weights)
        fitted = posterior(cells, values - found.held_out, regressors, size)
        shared, more = _smoothed(cells, fitted, merged)
        return cls(shared, own), fitted, Smoothed(*np.add(found, more))

    def at(self, times: Floats, units: Integers) -> Floats:
        found = self.shared.at(times)
        if self.own is not None:
            own = self.own.at(times, units)
            found[:2] += own[:2]
            found[2] = np.maximum(found[2], own[2])
        return found


def _restlessness(cells: Cells, values: Floats) -> Floats:
    """Each unit's mean squared change, with one change of the usual size added."""
    is_change = np.diff(cells.units) == 0
    squares, units = np.diff(cells.means(values))[is_change] ** 2, cells.units[1:][is_change]
    sums, counts = (np.bincount(units, v, cells.units[-1] + 1) for v in (squares, None))
    return (sums + (sums.sum() + 1e-12) / max(len(units), 1)) / (counts + 1)


def _smoothed(cells: Cells, fitted: Posterior, merged: float) -> tuple[Track, Smoothed]:
    # Means over several times understate the steps of a random walk (Working, 1960).
    models = fitted.models * [1, 1, 1, 1, 1, 3 / (2 + merged**-2), 1, 1]
    units, times, distances, seen = _knots(cells)
    weights, values = np.zeros((2, len(times)))
    weights[seen], values[seen] = cells.weights, fitted.values
    sums, squares = np.zeros((len(times), 4)), np.zeros(len(times))
    for model, scales in zip(models, fitted.scales, strict=True):
        found = _core.kalman_smooth(
            as_series(units, times - times.min(), weights), model, values
        ).reshape(-1, 5)
        # Errors among the fitted times already hold the variance of a level that was left out.
        unknown = 1 / found[seen, 4] - model[-2] - model[-1] / cells.weights
        usual = np.bincount(cells.units, unknown) / np.bincount(cells.units)
        found[:, 1] = (found[:, 1] - usual[units]) * scales[units]
        sums, squares = sums + found[:, :4], squares + found[:, 0] ** 2
    mean, variance, lasting, errors = sums.T / len(models)
    variance = np.maximum(variance + squares / len(models) - mean**2, 0) * (distances > 0)
    keys, table = times + 4 * REACH * units, np.array([mean, variance, distances])
    if units.any():
        # A new unit's level is one of theirs, at any time.
        new = [0, np.mean(mean[seen] ** 2), REACH]
        keys = np.append(keys, 4 * REACH * (units[-1] + 0.5))
        table = np.column_stack([table, new])
    rows = seen[cells.owners]
    return Track(keys, table, models.mean(axis=0)), Smoothed(lasting[rows], (values - errors)[rows])


def _knots(cells: Cells) -> tuple[Integers, Floats, Floats, Integers]:
    """The units and times of a track's knots, their distances from the cells, and the cells."""
    gaps = np.where(np.diff(cells.units) == 0, np.diff(cells.times), np.inf)
    usual = min(float(np.median(gaps)), 1)
    steps = usual * _GROWTH ** np.arange(np.log(REACH / usual) / np.log(_GROWTH) + 1)
    units, times, distances = [cells.units], [cells.times], [np.zeros(len(cells.times))]
    for rooms, sign in (np.append(gaps, np.inf) / 2, 1), (np.append(np.inf, gaps) / 2, -1):
        wide = np.flatnonzero(rooms > 1.01 * usual)
        places, columns = np.nonzero(1.01 * steps < rooms[wide, None])
        units.append(cells.units[wide[places]])
        times.append(cells.times[wide[places]] + sign * steps[columns])
        distances.append(steps[columns])
    all_units, all_times = np.concatenate(units), np.concatenate(times)
    order = np.lexsort((all_times, all_units))
    seen = np.flatnonzero(order < len(cells.times))
    return all_units[order], all_times[order], np.concatenate(distances)[order], seen
