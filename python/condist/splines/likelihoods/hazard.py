"""Counting process regression: a row adds event * eta(stop) less the integral of exp(eta)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from condist import _core
from condist._threads import thread_count
from condist._typing import Floats, Integers
from condist.data import Dataset
from condist.data.survival import SurvivalTimes
from condist.distributions.log_spline import SplineHazardDistributions
from condist.sampling.sandwich import Labels
from condist.splines.likelihoods.base import Strength
from condist.splines.likelihoods.conditionals import HazardFrailties, integrated_hazards
from condist.splines.likelihoods.fit import Fit
from condist.splines.likelihoods.mixed import Mixed
from condist.splines.likelihoods.rounding import spread_events
from condist.splines.likelihoods.support import Span
from condist.splines.likelihoods.survival import SurvivalLikelihood
from condist.splines.solver.ascent import Evaluate
from condist.splines.solver.newton import Objective
from condist.splines.space.grouping import Grouping
from condist.splines.space.tensor import Derivatives, Space, multiply
from condist.splines.space.variables import Variable, covariates
from condist.storage import Record
from condist.terms import TIME, Terms, added, spline

#: The default lets effects vary over time up to this many coefficients, with enough events each.
_MOST_VARYING, _EVENTS_EACH = 80, 8
#: The least hazard after follow-up, as a share of the crude rate. A spline's last value rests on
#: the few who are left, and would give a mean of any size.
_LEAST_RATE = 0.01


@dataclass(frozen=True)
class FollowUp(Record, kind="follow_up"):
    """The times that the data cover, and the least that the hazard is taken to be after them."""

    span: Span
    least_rate: float


@dataclass(frozen=True)
class Hazard(SurvivalLikelihood[FollowUp]):
    """Section 3 of Huang (2001)."""

    #: If times lie on a grid, each event's time on it and the length of the step that ends there.
    grid: tuple[Floats, Floats] | None
    role = TIME

    @cached_property
    def variables(self) -> list[Variable]:
        # Knots in time follow the events, which carry the information.
        data, rows, is_event = self.data, self.rows, self.rows.event > 0
        times = rows.stop[is_event] if self.grid is None else self.grid[0] - self.grid[1] / 2
        weights = None if data.weights is None else data.weights[is_event]
        span = rows.start.min(), rows.stop.max()
        return [*covariates(data), Variable("TIME", times, weights, use="hazard", span=span)]

    @property
    def axis_width(self) -> int:
        # Time multiplies the basis functions, but not the coefficients of a wide model.
        return 6

    def default_terms(self, effects: list[Terms]) -> list[Terms]:
        width = sum(len(variable.categories or range(8)) for variable in self.variables[:-1])
        may_vary = width <= min(_MOST_VARYING, self.size * self.independent_share / _EVENTS_EACH)
        # A frailty stays the same over time.
        varying = added(each for each in effects if each.specs[0].kind != "random")
        additive = spline(TIME) + added(effects)
        return [spline(TIME) * varying + additive] * (may_vary and bool(varying.specs)) + [additive]

    def completed(self, terms: Terms) -> Terms:
        return terms if terms.spec_of(TIME) else terms + spline(TIME, degree=0, knots=0)

    def fit(self, space: Space, penalty: Strength) -> Fit[FollowUp]:
        return self.fit_mixed(space, penalty, [])

    def fit_mixed(
        self, space: Space, penalty: Strength, groupings: list[Grouping]
    ) -> Fit[FollowUp]:
        if self.grid is None:
            return self._fit(space, penalty, groupings, self.data, self.rows, slice(None))
        taken, shares, rows = spread_events(self.rows, self.grid[1])
        fit = self._fit(space, penalty, groupings, self.data.take(taken, shares), rows, taken)
        forecast = lifetimes(fit, self.data.matrix, self.runner.threads)
        value = self.data.weight_unit * self.data.total(log_likelihoods(forecast, self.rows))
        if fit.effect is not None:
            # The effects cost as much as they do with exact times.
            exact = lifetimes(fit, self.data.matrix[taken], self.runner.threads)
            given = self.data.row_weights[taken] * shares @ log_likelihoods(exact, rows)
            value += fit.log_likelihood - self.data.weight_unit * given
        note = "Times lie on a grid, so each event counts within the step that ends at its time."
        return replace(fit, log_likelihood=value, notes=(*fit.notes, note))

    def _fit(
        self,
        space: Space,
        penalty: Strength,
        groupings: list[Grouping],
        data: Dataset,
        rows: SurvivalTimes,
        taken: Any,
    ) -> Fit[FollowUp]:
        """The fit to exact times, whose rows are those at ``taken`` among ours."""
        time, weights, threads = self.variables[-1], data.row_weights, self.runner.threads
        columns = space.columns(data.matrix)
        joint = space.flat.design([*columns, rows.stop], len(data), threads)
        _, observed, gram = space.flat.from_local(joint.sums(weights * rows.event, weights))
        design, limits = space.design(columns, len(data), threads), (rows.start, rows.stop)
        is_additive = (len(space.margins) - 1,) in space.products

        def bound(design: _core.SplineDesign, part: Any, seen: Floats) -> Evaluate:
            own = None if data.weights is None else data.weights[part]
            ends = rows.start[part], rows.stop[part]

            def evaluate(coefficients: Floats, full: bool) -> Derivatives:
                if full and is_additive:
                    at = _additive_integral(
                        space, design, coefficients, ends, weights[part], threads
                    )
                    return at.plus_linear(seen, coefficients)
                local = space.to_local(coefficients)
                sums = design.integral(local, space.axis.pieces, ends, own, False, full)
                return space.from_local(sums).plus_linear(seen, coefficients)

            return evaluate

        def restricted(sample: Integers) -> Evaluate:
            part = np.flatnonzero(np.isin(np.arange(len(self.data))[taken], sample))
            some = [values[part] for values in (*columns, rows.stop)]
            joint = space.flat.design(some, len(part), threads)
            seen = space.flat.from_local_sums(joint.sums((weights * rows.event)[part], None)[1])
            return bound(space.design(some, len(part), threads), part, seen)

        def scores(coefficients: Floats, clusters: Labels) -> Floats:
            local, clusters = space.to_local(coefficients), (clusters[0][taken], clusters[1])
            sums = design.integral(local, space.axis.pieces, limits, data.weights, False, clusters)
            seen = space.flat.from_cluster_sums(
                joint.cluster_sums(weights * rows.event, clusters), clusters[1]
            )
            return seen + space.from_cluster_sums(sums[1], clusters[1])

        def curvatures(coefficients: Floats, pulls: Floats, clusters: Labels) -> Floats:
            along = space.to_local(pulls).ravel(), (clusters[0][taken], clusters[1])
            local = space.to_local(coefficients)
            return design.integral(local, space.axis.pieces, limits, data.weights, False, along)[2]

        def conditional(coefficients: Floats) -> HazardFrailties:
            logs = multiply(joint, space.flat.to_local(coefficients))[:, 0]
            local = space.to_local(coefficients)
            integrals = integrated_hazards(space, design, local, np.array(limits), threads)
            fixed = space, design, joint, limits, weights, weights * rows.event
            return HazardFrailties(0 * logs, *fixed, coefficients, logs, integrals)

        # The start is the rate in each cell, since skewed times make a constant a poor one.
        breaks = space.axis.breaks
        exposure = _time_before(rows.stop, data, breaks) - _time_before(rows.start, data, breaks)
        below = np.r_[0, time.sample.below(breaks[1:-1]), time.sample.size]
        start = np.zeros(space.dimension)
        places = space.positions([(), (len(space.margins) - 1,)])
        start[places] = space.axis.project(
            np.log((np.diff(below) + 0.5) / np.maximum(exposure, np.diff(breaks) * weights.min()))
        )
        evaluate = bound(design, slice(None), observed)
        objective = Objective(evaluate, start, data.size, restricted=restricted)
        sandwich = None if groupings else self._cluster_sandwich(scores, curvatures)
        found = self._maximise(space, objective, gram, penalty, sandwich)
        edges = np.append(breaks, time.span or ())
        crude = self.size / data.total(rows.stop - rows.start)
        follow_up = FollowUp((float(edges.min()), float(edges.max())), _LEAST_RATE * crude)
        if not groupings:
            return self._fitted(found, found.value, follow_up)
        mixed = Mixed.begun(self, space, groupings, gram, penalty, conditional, found, taken)
        result = mixed.settled().tempered().result(not self.is_nominal)
        return result.added_to(
            self._fitted(result.maximum, result.peak + result.log_volume, follow_up)
        )


def lifetimes(
    fit: Fit[FollowUp], matrix: Floats, n_jobs: int | None, shifts: Floats | float = 0
) -> SplineHazardDistributions:
    """The distribution of the time to the first event, for each row of covariates."""
    axis, theta = fit.function.space.axis, fit.eta(matrix, thread_count(n_jobs))
    theta += np.reshape(shifts, (-1, 1)) * axis.spectral[:, 0]
    return SplineHazardDistributions(
        axis.breaks, axis.first, axis.table, theta, fit.context.span, n_jobs, fit.context.least_rate
    )


def log_likelihoods(forecast: SplineHazardDistributions, rows: SurvivalTimes) -> Floats:
    before, after = forecast.cumulative_hazard([rows.start, rows.stop])
    return rows.event * forecast._ask("log", rows.stop[None])[0] - (after - before)


def _additive_integral(
    space: Space,
    design: _core.SplineDesign,
    coefficients: Floats,
    limits: tuple[Floats, Floats],
    weights: Floats,
    threads: int,
) -> Derivatives:
    """Minus the integrated hazards, where no term joins the time with a covariate.

    All rows then share one curve, so the information needs no sums for each pair of its functions.
    """
    axis, rows, is_timed = space.axis, len(weights), np.zeros(space.dimension, bool)
    is_timed[space.slices[len(space.margins) - 1,]] = True
    local, fixed = space.to_local(coefficients), space.covariate_basis
    value, sums, _ = design.integral(local, axis.pieces, limits, weights, False, False)
    cross = -fixed.T @ sums.reshape(len(fixed), -1) @ axis.spectral[:, 1:]

    # Splitting eta at its mean over the rows keeps both factors in range.
    eta = multiply(design, fixed @ coefficients[~is_timed, None])[:, 0]
    curve, risks = np.append(eta.mean(), coefficients[is_timed]), weights * np.exp(eta - eta.mean())
    baseline = Space((axis,), ((0,),), has_axis=True)
    theta, constant = baseline.to_local(curve), baseline.design([], rows, threads)
    timed = baseline.from_local(constant.integral(theta, axis.pieces, limits, risks, False, True))
    times, cumulative = np.concatenate(limits)[:, None], np.empty((1, 2 * rows))
    span = float(times.min()), float(times.max())
    axis.pieces.answer("cumulative", theta, span, False, times, cumulative, threads)
    expected = risks * (cumulative[0, rows:] - cumulative[0, :rows])

    information = space.across_axis(design.sums(expected, expected)[2])
    information[np.ix_(is_timed, is_timed)] = timed.information[1:, 1:]
    information[np.ix_(~is_timed, is_timed)] = cross
    information[np.ix_(is_timed, ~is_timed)] = cross.T
    return Derivatives(value, space.from_local_sums(sums), information)


def _time_before(times: Floats, data: Dataset, breaks: Floats) -> Floats:
    """For each cell, the total length of its part that precedes each of the times."""
    cells = np.clip(breaks.searchsorted(times) - 1, 0, len(breaks) - 2)
    parts = np.clip(times, breaks[0], breaks[-1]) - breaks[cells]
    inside = np.bincount(cells, data.row_weights * parts, len(breaks) - 1)
    later = data.size - np.cumsum(np.bincount(cells, data.row_weights, len(breaks) - 1))
    return np.asarray(inside + later * np.diff(breaks), np.float64)
