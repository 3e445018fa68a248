"""Survival IDR (Bladt, Henzi, van den Heuvel and Ziegel): the isotonic fit to censored times."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from condist import _core
from condist._threads import thread_count
from condist._typing import Floats, Integers
from condist.data.censoring import ranked
from condist.distributions.survival_smoothing import smoothed
from condist.storage import Record

#: The cost is cubic in the distinct indexes, so more than these are pooled into groups.
MOST_EXACT, POOLED_GROUPS = 400, 256
#: The most groups times thresholds. More event times than that allows are pooled too.
MOST_CELLS = 1 << 20


@dataclass(frozen=True, repr=False, eq=False)
class SurvivalFit(Record, kind="survival_fit"):
    """The survival curve at each of a few hundred indexes. Only the counts are saved."""

    #: The index of each group of rows, and the event times, each sorted.
    knots: Floats
    thresholds: Floats
    #: Flat positions in a table by censored or not, last threshold at risk, and group.
    cells: Integers
    #: The weight of the rows in each of ``cells``.
    weights: Floats
    #: Whether the curves are averaged over neighbouring knots.
    is_smooth: bool
    n_jobs: int | None

    @classmethod
    def of(
        cls,
        index: Floats,
        stop: Floats,
        event: NDArray[np.bool_],
        weights: Floats,
        n_jobs: int | None,
        *,
        is_smooth: bool,
    ) -> Self:
        """Fit times that rise with the index, and of which at least one is an event."""
        is_at_risk = stop >= stop[event].min()
        index, stop, weights = (a[is_at_risk] for a in (index, stop, weights))
        event = event[is_at_risk]
        knots, groups = pooled(index, weights, MOST_EXACT, POOLED_GROUPS)
        most = MOST_CELLS // len(knots)
        thresholds, at_event = pooled(stop[event], weights[event], most, most)
        lasts = np.empty(len(stop), np.intp)
        lasts[event] = len(thresholds) + at_event
        lasts[~event] = _core.count_up_to(thresholds[1:], stop[~event], 1)
        totals = np.bincount(lasts * len(knots) + groups, weights)
        cells = np.flatnonzero(totals > 0)
        fit = cls(
            knots,
            thresholds,
            cells.astype(np.uint32),
            totals[cells].astype(float),
            is_smooth,
            n_jobs,
        )
        _ = fit.survival
        return fit

    @cached_property
    def survival(self) -> Floats:
        """A line before the first threshold and at each, with a column for each knot."""
        shape = len(self.thresholds), len(self.knots)
        counts, table = np.zeros((2, *shape)), np.ones((shape[0] + 1, shape[1]))
        counts.put(self.cells, self.weights)
        censored, events = counts.reshape(2, -1)
        _core.survival_idr(shape[1], events, censored, table[1:].ravel(), thread_count(self.n_jobs))
        return smoothed(table, counts.sum(axis=0)) if self.is_smooth else table


def pooled(values: Floats, weights: Floats, most: int, count: int) -> tuple[Floats, Integers]:
    """The distinct values, and each row's place among them.

    More than ``most`` are pooled into ``count`` ranges of about equal weight, at their medians.
    """
    distinct, places = ranked(values)
    if len(distinct) <= most:
        return distinct, places
    masses = np.bincount(places, weights)
    ends = masses.cumsum()
    ranges = np.minimum((ends - masses / 2) / ends[-1] * count, count - 1).astype(np.intp)
    is_first = np.append(True, ranges[1:] > ranges[:-1])
    firsts = np.flatnonzero(is_first)
    lasts = np.append(firsts[1:], len(distinct)) - 1
    medians = ends.searchsorted((ends[firsts] - masses[firsts] + ends[lasts]) / 2)
    return distinct[np.clip(medians, firsts, lasts)], (is_first.cumsum() - 1).take(places)
