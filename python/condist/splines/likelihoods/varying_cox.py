"""Cox's model with effects that change over time, as the plain one on rows that are cut up."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from condist._typing import Floats, Integers
from condist.data.survival import SurvivalTimes
from condist.sampling.clusters import Clusters
from condist.splines.likelihoods.base import Strength
from condist.splines.likelihoods.cox import Baseline, Cohort, Cox
from condist.splines.likelihoods.fit import Fit
from condist.splines.space.tensor import Space
from condist.splines.space.variables import Variable, covariates
from condist.terms import TIME

#: Each event time is a period if rows times periods stay below this. Else times are pooled, but
#: into no fewer periods than this.
_MOST_EPISODES, _FEWEST_PERIODS = 500_000, 16


@dataclass(frozen=True)
class VaryingCox(Cox):
    role, takes_effects = TIME, False

    @cached_property
    def variables(self) -> list[Variable]:
        return [*covariates(self.data), Variable("TIME", self.rows.stop[self.rows.event > 0])]

    def fit(self, space: Space, penalty: Strength) -> Fit[Baseline]:
        times, count = np.unique(self.variables[-1].values), _MOST_EPISODES // len(self.data)
        parts = np.array_split(times, min(max(count, _FEWEST_PERIODS), len(times)))
        periods = np.array([[part[-1], part[len(part) // 2]] for part in parts]).T
        taken, rows, matrix = episodes(self.rows, self.data.matrix, periods)
        data, whole = replace(self.data.take(taken), matrix=matrix), self.clusters
        own = whole or Clusters(np.arange(len(self.data)), "groups")
        clusters = None if self.is_nominal else replace(own, labels=own.labels[taken])
        plain = Episodes(
            data, self.runner, rows, self.ties, self.strata, clusters, self._weight_effect
        )
        fit = plain.fit(with_time_last(space), penalty)
        assert fit.context.cohort is not None
        cohort = replace(self._cohort, design_effect=fit.context.cohort.design_effect)
        baseline = replace(
            fit.context, origin=self.rows.start.min(), cohort=cohort, periods=periods
        )
        notes = [note for note in fit.notes if whole or note != own.note]
        if len(parts) < len(times):
            notes.append(f"Effects are held constant within each of {len(parts)} periods.")
        function = replace(fit.function, space=space)
        return replace(fit, function=function, context=baseline, notes=tuple(notes))


@dataclass(frozen=True)
class Episodes(Cox):
    """Pieces of rows, which are as dependent as the rows that they came from."""

    known: Clusters | None = None
    weight_effect: float = 1.0
    cancelled = "time"

    @cached_property
    def clusters(self) -> Clusters | None:
        return self.known

    @cached_property
    def _weight_effect(self) -> float:
        return self.weight_effect


def episodes(
    rows: SurvivalTimes, matrix: Floats, periods: Floats
) -> tuple[Integers, SurvivalTimes, Floats]:
    """Cut rows where periods end: each piece's row, its times, and its covariates with the time."""
    edges, entry = np.r_[-np.inf, periods[0, :-1], np.inf], rows.entry
    taken, own = np.nonzero((entry[:, None] < edges[1:]) & (rows.stop[:, None] > edges[:-1]))
    start, stop = np.maximum(entry[taken], edges[own]), np.minimum(rows.stop[taken], edges[own + 1])
    pieces = SurvivalTimes(start, stop, rows.event[taken] * (stop == rows.stop[taken]))
    return taken, pieces, np.column_stack([matrix[taken], periods[1, own]])


def cohort_of_episodes(cohort: Cohort, periods: Floats) -> Cohort:
    rows = SurvivalTimes(cohort.start, cohort.stop, cohort.event)
    taken, pieces, matrix = episodes(rows, cohort.matrix, periods)
    return replace(cohort, matrix=matrix, weights=cohort.weights[taken], **pieces._asdict())


def with_time_last(space: Space) -> Space:
    """The same functions, of a matrix whose last column is the time."""
    return replace(space.flat, margins=(*space.margins[:-1], replace(space.axis, column=-1)))
