"""Cox's partial likelihood: an event adds eta less the log of its risk set's sum of exp(eta)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import sparse

from condist import _core
from condist._typing import Floats, Integers
from condist.data.survival import SurvivalTimes
from condist.risk_sets import RiskSets
from condist.sampling.sandwich import Labels
from condist.splines.likelihoods.base import Strength
from condist.splines.likelihoods.conditionals import RiskSetFrailties
from condist.splines.likelihoods.fit import Cancelled, Fit
from condist.splines.likelihoods.mixed import Mixed
from condist.splines.likelihoods.survival import SurvivalLikelihood
from condist.splines.solver.newton import Objective
from condist.splines.space.grouping import Grouping
from condist.splines.space.tensor import Derivatives, Space, multiply
from condist.storage import Record

#: Past this, the product of a hazard ratio and the baseline could overflow.
LARGEST_LOG = 350


@dataclass(frozen=True, eq=False)
class Cohort(Record, kind="cohort"):
    """The training rows, from which bands and the test of proportional hazards are computed."""

    matrix: Floats
    start: Floats
    stop: Floats
    event: Floats
    weights: Floats
    is_frequency: bool
    ties: str
    #: The column that holds the strata, or the columns whose combinations do.
    strata: int | tuple[int, ...] | None
    #: By how much weights, repeats or time order inflate a variance. Groups leave it at 1, as in R.
    design_effect: float = 1.0
    #: The column that is a known part of eta.
    offset: int | None = None
    #: Each row's random effect.
    frailties: Floats | None = None

    @cached_property
    def sets(self) -> RiskSets:
        rows = SurvivalTimes(self.start, self.stop, self.event)
        strata = None if self.strata is None else self.strata_of(self.matrix)
        return RiskSets(rows, self.weights, self.ties, self.is_frequency, strata)

    def strata_of(self, matrix: Floats) -> Floats:
        """A number for each row's stratum. That of a combination is its first row here, or -1."""
        if not isinstance(self.strata, tuple):
            return np.zeros(len(matrix)) if self.strata is None else matrix[:, self.strata]
        keys = np.zeros(len(self.matrix) + len(matrix), np.intp)
        for j in self.strata:
            levels, codes = np.unique_inverse(np.append(self.matrix[:, j], matrix[:, j]))
            _, firsts, keys, _ = np.unique_all(keys * len(levels) + codes)
        found = firsts[keys[len(self.matrix) :]]
        return np.where(found < len(self.matrix), found, -1.0)

    def offsets_of(self, matrix: Floats) -> Floats:
        """Each row's offset, less the mean here."""
        if self.offset is None:
            return np.zeros(len(matrix))
        return matrix[:, self.offset] - np.average(self.matrix[:, self.offset], 0, self.weights)


@dataclass(frozen=True, eq=False)
class Baseline(Record, kind="baseline"):
    """The cumulative hazard at eta = 0, at each event time, for a subject at risk from `origin`."""

    origin: float
    times: Floats
    cumulative_hazard: Floats
    #: The stratum of each time, in increasing order.
    strata: Floats | None = None
    #: None in a model that was saved in format 1.
    cohort: Cohort | None = None
    #: The time to which the predicted mean is restricted, if any.
    horizon: float | None = None
    #: If effects change over time, the ends of the periods, and the time at which each takes them.
    periods: Floats | None = None


@dataclass(frozen=True)
class Cox(SurvivalLikelihood[Baseline]):
    """Cox (1972), with the rule for ties of Efron (1977) or Breslow (1974)."""

    ties: str
    #: The columns whose every combination has a baseline of its own.
    strata: tuple[int, ...] = ()
    cancelled: ClassVar[Cancelled] = "constant"

    @property
    def reserved(self) -> tuple[int, ...]:
        return *super().reserved, *self.strata

    @cached_property
    def _cohort(self) -> Cohort:
        data, (start, stop, event) = self.data, map(np.array, self.rows)
        matrix, weights = np.array(data.matrix), data.row_weights.copy()
        strata = self.strata[0] if len(self.strata) == 1 else self.strata or None
        settings = data.is_frequency, self.ties, strata
        offset = next(iter(data.schema.complete), None)
        return Cohort(matrix, start, stop, event, weights, *settings, offset=offset)

    def fit(self, space: Space, penalty: Strength) -> Fit[Baseline]:
        return self.fit_mixed(space, penalty, [])

    def fit_mixed(
        self, space: Space, penalty: Strength, groupings: list[Grouping]
    ) -> Fit[Baseline]:
        data, sets, weights = self.data, self._cohort.sets, self.data.row_weights
        gram = space.from_local(self._design(space).sums(weights, weights)).information
        entries = [column[sets.rows] for column in space.columns(data.matrix)]
        design = space.design(entries, len(sets.rows), self.runner.threads)
        offsets = self._cohort.offsets_of(data.matrix)[sets.rows]

        def eta_of(coefficients: Floats) -> Floats:
            return multiply(design, space.to_local(coefficients))[:, 0] + offsets

        def evaluate(coefficients: Floats, full: bool) -> Derivatives:
            eta = eta_of(coefficients)
            # Beyond this range the information would overflow, although the value does not.
            sweep = sets.sweep(eta if np.ptp(eta) < 1.8 * LARGEST_LOG else eta * np.nan)
            if full and len(eta) < space.dimension:
                # So few rows make a smaller table than the sums of local functions would be.
                values = multiply(design, space.covariate_basis)
                means = sets.steps(eta, values)[2] * np.sqrt(sets.step_weights)[:, None]
                matrix = (values.T * sweep.expected) @ values - means.T @ means
                return Derivatives(sweep.value, (sets.events - sweep.expected) @ values, matrix)
            _, gradient, information = design.sums(
                sets.events - sweep.expected, sweep.expected if full else None
            )
            for correction in sweep.corrections if full else ():
                information -= design.running_outer_products(*correction)
            return space.from_local((sweep.value, gradient, information))

        def scores(coefficients: Floats, clusters: Labels) -> Floats:
            eta = eta_of(coefficients)
            sums = sets.cluster_scores(design, eta, (clusters[0][sets.rows], clusters[1]))
            return space.from_cluster_sums(sums, clusters[1])

        def curvatures(coefficients: Floats, pulls: Floats, clusters: Labels) -> Floats:
            # Plain maximum likelihood gets the plain sandwich of Lin and Wei (1989), as in R.
            if penalty == 0:
                return np.zeros(clusters[1])
            expected = sets.sweep(eta_of(coefficients)).expected
            totals = space.from_local_sums(design.sums(expected, None)[1])
            # The baseline takes up the mean of any change in eta.
            centred = np.column_stack([-(pulls @ totals) / totals[0], pulls[:, 1:]])
            by_entry = clusters[0][sets.rows], clusters[1]
            return design.cluster_curvatures(expected, space.to_local(centred).ravel(), by_entry)

        sandwich = None if groupings else self._cluster_sandwich(scores, curvatures)
        objective = Objective(evaluate, np.zeros(space.dimension), data.size)
        found = self._maximise(space, objective, gram, penalty, sandwich)
        value, result, frailties = found.value, None, None
        if groupings:
            given = self._conditional(space, design)
            mixed = Mixed.begun(self, space, groupings, gram, penalty, given, found).settled()
            result = mixed.tempered().result(not self.is_nominal)
            found, value = result.maximum, result.peak + result.log_volume
            offsets = offsets + (frailties := result.effects.at(data.matrix))[sets.rows]
        function = found.function.less_mean(found.function.inner_product[0])
        sweep = sets.sweep(eta_of(function.coefficients))
        parts = np.split(sweep.jumps[::-1], stratum_starts(sets.strata))
        totals = np.concatenate([np.cumsum(part) for part in parts])
        logs = np.log(np.maximum(totals, 1e-300)) - sweep.level
        cumulative = np.exp(np.minimum(logs, LARGEST_LOG))
        # Risk sets are sums of weights, so their unit enters the logarithm too.
        value -= self.size * np.log(data.weight_unit)
        effect = found.phi / (1 if data.groups is None else found.cluster_effect)
        cohort = replace(self._cohort, design_effect=effect, frailties=frailties)
        origin, end = float(self.rows.start.min()), float(self.rows.stop.max())
        baseline = Baseline(origin, sets.times, cumulative, sets.strata, cohort, end)
        fit = replace(self._fitted(found, value, baseline), function=function)
        return fit if result is None else result.added_to(fit)

    def _conditional(
        self, space: Space, of_entries: _core.SplineDesign
    ) -> Callable[[Floats], RiskSetFrailties]:
        design, sets, count = self._design(space), self._cohort.sets, len(self.data)
        entries = sets.rows, np.arange(len(sets.rows))
        by_row = sparse.csr_array((np.ones(len(sets.rows)), entries), (count, len(sets.rows)))
        functions = multiply(design, np.eye(design.shape[1]))
        fixed = np.zeros(count), space, design, sets, of_entries, by_row, functions
        known = self._cohort.offsets_of(self.data.matrix)
        return lambda at: RiskSetFrailties(*fixed, functions @ space.to_local(at)[:, 0] + known)


def stratum_starts(strata: Floats | None) -> Integers:
    """Where each stratum but the first begins among the event times."""
    return np.flatnonzero(np.diff([] if strata is None else strata)) + 1
