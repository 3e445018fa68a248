"""Heavily tied values, such as whole years. Taken as exact, each would be a spike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Self

import numpy as np
from numpy.polynomial.legendre import leggauss

from condist._typing import Floats, Integers
from condist.data import Dataset
from condist.data.survival import SurvivalTimes
from condist.data.ties import is_heavy_tie, least_heavy_tie
from condist.splines.likelihoods.support import Span
from condist.splines.space.variables import Variable
from condist.terms import MarginSpec

#: A time is on the grid if it has this share of the events, and more than one.
_ON_GRID = 0.005
#: Zeros pile up if they are the least value, and this many times as common as the next.
_PILE = 3
#: They then stand for this share of the way to the next, so that they hardly move the mean.
_PILE_WIDTH = 0.05
#: Three points from -1 to 1 that stand in for an even spread.
NODES, SHARES = leggauss(3)[0], leggauss(3)[1] / 2
TIES_NOTE = "Heavily tied values are read as rounded."


@dataclass(frozen=True)
class Reading:
    """The values of a density's variable, each as a stretch about a centre."""

    centres: Floats
    #: Where the density is positive.
    support: Span
    #: None if all values are exact.
    radii: Floats | None = None
    #: The end of the stretch that stands for a pile of zeros.
    pile: float | None = None

    @classmethod
    def of(cls, variable: Variable, spec: MarginSpec, data: Dataset) -> Self:
        """With automatic knots and heavy ties, a tied value reaches halfway to its neighbour."""
        if not spec.is_automatic or variable.categories:
            return cls(variable.values, spec.support)
        values, ordered, support = variable.values, variable.sample.values, spec.support
        is_outside = ordered[0] < support[0] or ordered[-1] > support[1]
        # A heavy tie is a run in the sorted values, which is quick to rule out.
        run = int(least_heavy_tie(len(values))) - 1
        has_run = (
            np.diff(ordered[:: max(run // 2, 1)]) <= 1e-9 * np.abs(ordered[[0, -1]]).max()
        ).any()
        if is_outside or not (has_run or data.is_frequency):
            return cls(values, support)
        distinct, places, counts = _tally(values, data.counts)
        if len(distinct) < 2 or not is_heavy_tie(counts).any():
            return cls(values, support)
        gaps = np.pad(np.diff(distinct), 1, "edge")
        reach = np.minimum(gaps[:-1], gaps[1:]) / 2 * (counts >= 2)
        pile = None
        if distinct[0] == 0 and counts[0] >= _PILE * counts[1] and is_heavy_tie(counts)[0]:
            support, pile = (0.0, support[1]), float(_PILE_WIDTH * gaps[0])
            reach[0] = pile
        low, high = (np.clip(distinct + side * reach, *support) for side in (-1, 1))
        radii = (high / 2 - low / 2)[places]
        return cls(np.where(radii > 0, low[places] + radii, values), support, radii, pile)

    def applied(self, variable: Variable) -> Variable:
        """The variable, with room for the stretches."""
        if self.radii is None:
            return variable
        low, high = (self.centres - self.radii).min(), (self.centres + self.radii).max()
        span = max(low, self.support[0]), min(high, self.support[1])
        knots = () if self.pile is None else (self.pile, 2 * self.pile)
        return replace(variable, span=span, knots=knots)


def stand_ins(readings: Sequence[Reading]) -> Iterator[tuple[list[Floats], float]]:
    """Columns of points, each with its share, whose mean is that over the stretches."""
    if all(reading.radii is None for reading in readings):
        return
    rules = (
        [(each.centres, 1.0)]
        if each.radii is None
        else list(zip(each.centres + np.outer(NODES, each.radii), SHARES, strict=True))
        for each in readings
    )
    for points in product(*rules):
        yield [values for values, _ in points], prod(share for _, share in points)


def equated_times(rows: SurvivalTimes) -> SurvivalTimes:
    """The rows, with times that differ only by rounding error made equal."""
    times = np.append(rows.start, rows.stop) if rows.start.any() else rows.stop
    ordered = np.sort(times)
    gaps = np.diff(ordered, prepend=-np.inf)
    if ((gaps == 0) | (is_new := gaps > _slack(ordered))).all():
        return rows
    firsts = ordered[is_new]
    times = firsts[firsts.searchsorted(times, side="right") - 1]
    start, stop = np.split(times, 2) if rows.start.any() else (rows.start, times)
    is_kept = start < stop
    return rows._replace(
        start=np.where(is_kept, start, rows.start), stop=np.where(is_kept, stop, rows.stop)
    )


def after_zero(rows: SurvivalTimes) -> SurvivalTimes:
    """A hazard needs time at risk, so a row that ends at 0 lasts halfway to the next time."""
    if not (is_instant := rows.stop == rows.start).any():
        return rows
    later = rows.stop[rows.stop > 0]
    return rows._replace(stop=np.where(is_instant, later.min() / 2 if len(later) else 1, rows.stop))


def find_steps(data: Dataset, rows: SurvivalTimes) -> tuple[Floats, Floats] | None:
    """For each event its time and the step of the grid that ends there, if a grid matters."""
    times, places, counts = _tally(rows.stop[rows.event > 0], data.counts[rows.event > 0])
    on_grid = counts >= max(2, _ON_GRID * counts.sum())
    is_grid = on_grid.sum() > 1 and counts[on_grid].sum() >= counts.sum() / 2
    if not (is_grid and is_heavy_tie(counts).any()):
        return None
    steps, gaps = np.zeros(len(times)), np.diff(times[on_grid])
    steps[on_grid] = np.append(min(gaps[0], times[on_grid][0] - rows.start.min()), gaps)
    return times[places], steps[places]


def spread_events(rows: SurvivalTimes, steps: Floats) -> tuple[Integers, Floats, SurvivalTimes]:
    """Spread each event evenly over its step: the rows taken, their shares and their times."""
    censored, events = np.flatnonzero(rows.event == 0), np.flatnonzero(rows.event)
    taken = np.append(censored, events.repeat(len(NODES)))
    reach = np.minimum(steps, (rows.stop - rows.start)[events])
    earlier = np.append(np.zeros(len(censored)), np.outer(reach, (1 + NODES) / 2))
    shares = np.append(np.ones(len(censored)), np.tile(SHARES, len(events)))
    start, stop, event = (values[taken] for values in rows)
    return taken, shares, SurvivalTimes(start, stop - earlier, event)


def _tally(values: Floats, weights: Floats) -> tuple[Floats, Integers, Floats]:
    """The distinct values, each value's place among them, and their weights."""
    distinct, places = np.unique(values, return_inverse=True)
    is_new = np.diff(distinct, prepend=-np.inf) > _slack(distinct)
    places = (np.cumsum(is_new) - 1)[places]
    return distinct[is_new], places, np.asarray(np.bincount(places, weights), np.float64)


def _slack(ordered: Floats) -> Floats:
    """The rounding error of values that were computed as differences.

    It is far below their size, and far below the gaps that chance leaves between them.
    """
    mean_gap = (ordered[-1] / 2 - ordered[0] / 2) / len(ordered) * 2
    return np.minimum(1e-9 * np.abs(ordered), 1e-7 * mean_gap)
