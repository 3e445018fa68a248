"""Places knots by the data."""

from collections.abc import Callable
from copy import copy
from typing import Self

import numpy as np

from condist._asinh import AsinhScale
from condist._typing import Floats

#: A cell of a density may be this many times wider than its neighbour.
_MESH_RATIO = 8.0
#: The outermost cell of a density holds at least this many observations.
_TAIL_COUNT = 5
#: A covariate is warped if its widest octile is this many times the median one. A million normal
#: values reach about 10.
_UNEVEN = 12


class OrderStatistics:
    """The sorted values of one variable. A weight counts as that many copies."""

    def __init__(self, values: Floats, weights: Floats | None = None) -> None:
        self.cumulative: Floats | None = None
        if weights is None:
            self.values = np.sort(values)
        else:
            order = np.argsort(values)
            self.values, self.cumulative = values[order], np.cumsum(weights[order])
        self.size = float(len(values) if self.cumulative is None else self.cumulative[-1])

    def at_ranks(self, ranks: Floats) -> Floats:
        """The values with ``ranks`` of the weight below them, halfway across any gap."""
        # The slack keeps rounding from deciding on which side of a gap a rank falls.
        sides = np.add.outer([-1e-12 * self.size, 1e-12 * self.size], ranks)
        rows = sides.astype(int) if self.cumulative is None else self.cumulative.searchsorted(sides)
        lower, upper = self.values.take(rows, mode="clip")
        return lower / 2 + upper / 2

    def below(self, points: Floats) -> Floats:
        """The weight of the values below each point."""
        counts = self.values.searchsorted(points)
        if self.cumulative is None:
            return counts.astype(float)
        return np.where(counts > 0, self.cumulative[counts - 1], 0.0)

    def mapped(self, increasing: Callable[[Floats], Floats]) -> Self:
        other = copy(self)
        other.values = increasing(self.values)
        return other

    def distinct(self) -> Floats:
        """The values without repeats."""
        is_new = self.values[1:] != self.values[:-1]
        return self.values[np.r_[True, is_new]]

    def count_distinct(self, most: int) -> int:
        """How many distinct values there are, counting no further than ``most``."""
        count, row = 0, 0
        while count < most and row < len(self.values):
            count, row = count + 1, int(self.values.searchsorted(self.values[row], side="right"))
        return count


def quantile_breaks(
    sample: OrderStatistics, count: int, ends: tuple[float, float], degree: int
) -> Floats:
    """The ends, and up to ``count`` knots between them that share the data evenly."""
    count = max(0, sample.count_distinct(count + degree + 1) - degree - 1)
    knots = sample.at_ranks(np.arange(1, count + 1, dtype=float) * (sample.size / (count + 1)))
    breaks = separated(knots, ends)
    if len(breaks) < count + 2:
        # Ties made knots coincide, or some fell outside, so share the distinct values instead.
        values = sample.distinct()
        values = values[(ends[0] <= values) & (values <= ends[1])]
        count = max(0, min(count, len(values) - degree - 1))
        ranks = np.arange(1, count + 1, dtype=float) * (len(values) / (count + 1))
        breaks = separated(OrderStatistics(values).at_ranks(ranks) if count else ranks, ends)
    return breaks


def separated(knots: Floats, ends: tuple[float, float]) -> Floats:
    """The ends and the sorted knots between them, without those that only rounding sets apart."""
    knots = knots[(ends[0] < knots) & (knots < ends[1])]
    gaps = np.diff(np.concatenate([[ends[0]], knots, [ends[1]]]) / 2)
    least = np.maximum(1e-14 * np.abs(knots), 1e-60 * gaps.sum())
    is_apart = (gaps[:-1] > least) & (ends[1] / 2 - knots / 2 > least)
    return np.concatenate([[ends[0]], knots[is_apart], [ends[1]]])


def warp_of(sample: OrderStatistics) -> tuple[float, float] | None:
    """The origin and width of an `AsinhScale`, if a variable's octiles are very uneven without it.

    A line in such a variable would let a few far values carry the fit away, and one wide cell
    would swing freely or stiffen all others.
    """
    octiles = sample.at_ranks(np.linspace(0, sample.size, 9))
    if (np.diff(octiles / 2) == 0).any():
        values = sample.distinct()
        octiles = np.unique(values[np.linspace(0, len(values) - 1, 9).round().astype(int)])
    widths = np.diff(octiles / 2)
    if len(widths) < 3 or widths.max() / _UNEVEN <= np.median(widths):
        return None
    centre = float(np.median(octiles / 2) * 2)
    warp = centre, float(2 * np.median(np.abs(octiles / 2 - centre / 2)))
    evened = np.diff(AsinhScale(*warp)(octiles))
    return warp if evened.all() and np.log(evened).std() < np.log(widths).std() else None


def early_knots(breaks: Floats, sample: OrderStatistics, most: int) -> Floats:
    """Up to ``most`` knots in the first cell of a hazard, which may start from 0 or infinity."""
    knots = sample.at_ranks(_tail_ranks(breaks, sample, most))
    return knots[knots < breaks[1]]


def _tail_ranks(breaks: Floats, sample: OrderStatistics, most: int) -> Floats:
    ranks = sample.size / (len(breaks) - 1) / 4.0 ** np.arange(1, 1 + most)
    return ranks[ranks >= _TAIL_COUNT]


def follow_tails(breaks: Floats, sample: OrderStatistics, most: int) -> Floats:
    """Add up to ``most`` knots in the tails and gaps of a density, where quantiles leave none."""
    ranks = _tail_ranks(breaks, sample, most // 4)
    low, high = sample.at_ranks(ranks), sample.at_ranks(sample.size - ranks)
    low, high = low[low < breaks[1]], high[high > breaks[-2]]
    knots = np.r_[low, breaks[1:-1], high]
    limit, breaks = len(breaks) + most, separated(np.sort(knots), (breaks[0], breaks[-1]))
    while 2 < len(breaks) < limit:
        widths = np.diff(breaks)
        growth = np.log(widths[1:] / widths[:-1]).round(9)
        worst = int(np.abs(growth).argmax())
        if abs(growth[worst]) <= np.log(_MESH_RATIO):
            break
        # The geometric mean of the two widths halves the log of their ratio.
        step = np.sqrt(widths[worst]) * np.sqrt(widths[worst + 1]) * np.sign(growth[worst])
        breaks = np.sort(np.append(breaks, breaks[worst + 1] + step))
    return breaks
