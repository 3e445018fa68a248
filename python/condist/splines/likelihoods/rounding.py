"""Heavily tied values, such as whole years. Taken as exact, each would be a spike."""

import numpy as np
from numpy.polynomial.legendre import leggauss

from condist._typing import Floats, Integers
from condist.data import Dataset
from condist.data.survival import SurvivalTimes

#: A time is on the grid if it has this share of the events, and more than one.
_ON_GRID = 0.005
#: Ties matter if one value has this share of the observations, and this many.
_LEAST_SHARE, _LEAST_TIED = 0.02, 5
#: Three points from -1 to 1 that stand in for an even spread.
NODES, SHARES = leggauss(3)[0], leggauss(3)[1] / 2


def rounding_radii(values: Floats, weights: Floats) -> Floats | None:
    """For each tied value half the way to its nearest neighbour, if the ties matter."""
    distinct, places, counts = _tally(values, weights)
    if len(distinct) < 2 or not _has_heavy_tie(counts):
        return None
    gaps = np.pad(np.diff(distinct), 1, "edge")
    return (np.minimum(gaps[:-1], gaps[1:]) / 2 * (counts >= 2))[places]


def find_steps(data: Dataset, rows: SurvivalTimes) -> tuple[Floats, Floats] | None:
    """For each event its time and the step of the grid that ends there, if a grid matters."""
    times, places, counts = _tally(rows.stop[rows.event > 0], data.row_weights[rows.event > 0])
    on_grid = counts >= max(2, _ON_GRID * counts.sum())
    is_grid = on_grid.sum() > 1 and counts[on_grid].sum() >= counts.sum() / 2
    if not (is_grid and _has_heavy_tie(counts)):
        return None
    steps, gaps = np.zeros(len(times)), np.diff(times[on_grid])
    steps[on_grid] = np.append(min(gaps[0], times[on_grid][0] - rows.start.min()), gaps)
    return times[places], steps[places]


def spread_events(
    data: Dataset, rows: SurvivalTimes, steps: Floats
) -> tuple[Dataset, SurvivalTimes]:
    """The rows, with each event spread evenly over its step."""
    censored, events = np.flatnonzero(rows.event == 0), np.flatnonzero(rows.event)
    taken = np.append(censored, events.repeat(len(NODES)))
    reach = np.minimum(steps, (rows.stop - rows.start)[events])
    earlier = np.append(np.zeros(len(censored)), np.outer(reach, (1 + NODES) / 2))
    shares = np.append(np.ones(len(censored)), np.tile(SHARES, len(events)))
    start, stop, event = (values[taken] for values in rows)
    return data.take(taken, shares), SurvivalTimes(start, stop - earlier, event)


def _tally(values: Floats, weights: Floats) -> tuple[Floats, Integers, Floats]:
    """The distinct values, each value's place among them, and their weights."""
    distinct, places = np.unique(values, return_inverse=True)
    # Values that were computed as differences are equal only up to rounding.
    is_new = np.append(True, np.diff(distinct) > 1e-12 * np.abs(distinct[1:]))
    places = (np.cumsum(is_new) - 1)[places]
    return distinct[is_new], places, np.asarray(np.bincount(places, weights), np.float64)


def _has_heavy_tie(counts: Floats) -> bool:
    return bool(counts.max() >= max(_LEAST_TIED, _LEAST_SHARE * counts.sum()))
