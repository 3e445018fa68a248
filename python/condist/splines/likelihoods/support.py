"""Where a density lives, and where its fit starts."""

from dataclasses import dataclass
from math import isfinite

import numpy as np

from condist._typing import Floats
from condist.distributions.log_spline import SplineDensityDistributions, Tail
from condist.forecast.drifting import DensityGaps, DensityLevel
from condist.splines.likelihoods.ridge import Ridge
from condist.splines.space.knots import OrderStatistics
from condist.splines.space.margin import Margin
from condist.splines.space.variables import Variable
from condist.storage import Record

type Span = tuple[float, float]
#: How many of the most extreme observations set the length of a tail.
_EXTREMES = 4


@dataclass(frozen=True)
class Extent(Record, kind="density_extent"):
    """Where each variable of a density is integrated."""

    spans: tuple[Span, ...]
    #: The log density below which it falls only slowly.
    floor: float = -np.inf
    #: Values from 0 up to this stand for exact zeros.
    pile: float | None = None
    ridge: Ridge | None = None
    level: DensityLevel | None = None
    gaps: DensityGaps | None = None


def span_of(support: Span, margin: Margin, sample: OrderStatistics) -> Span:
    """The outer breaks, each moved out by the length of its tail if the density has one there.

    The length is the mean excess of the most extreme observations, so that a tail is short where
    the data end abruptly and long where they thin out.
    """
    breaks = margin.breaks
    ranks = np.arange(0.5, _EXTREMES + 1)
    extremes = sample.at_ranks(ranks), sample.at_ranks(sample.size - ranks)
    ends = []
    for side, sign, limit, values in zip((0, -1), (-1, 1), support, extremes, strict=True):
        least = max(np.diff(breaks)[side] / sample.size, 4 * np.spacing(abs(breaks[side])))
        length = max(np.abs(values[:-1] - values[-1]).mean(), least)
        ends.append(float(breaks[side] if isfinite(limit) else breaks[side] + sign * length))
    return ends[0], ends[1]


def log_decay(margin: Margin, span: Span, values: Floats) -> Floats:
    """What the tails add to the log density; 0 between the outer breaks."""
    sides = zip(margin.breaks[[0, -1]], (-1, 1), span, strict=True)
    left, right = (Tail(edge, sign, abs(outer - edge)) for edge, sign, outer in sides)
    return left.log_decay(values) + right.log_decay(values)


def log_histogram(margin: Margin, column: Variable) -> Floats:
    """The coefficients of a rough log density, without the constant."""
    below = np.r_[0, column.sample.below(margin.breaks[1:-1]), column.sample.size]
    return margin.project(np.log((np.diff(below) + 0.5) / np.diff(margin.breaks)))[1:]


def densities(
    margin: Margin, theta: Floats, span: Span, n_jobs: int | None
) -> SplineDensityDistributions:
    """The distributions whose log densities have the local coefficients ``theta``."""
    return SplineDensityDistributions(
        margin.breaks, margin.first, margin.table, theta, span, n_jobs
    )
