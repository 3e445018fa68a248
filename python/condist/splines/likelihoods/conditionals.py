"""The log-likelihoods that take random effects, as functions of each row's effect."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from condist import _core
from condist._typing import Floats
from condist.risk_sets import RiskSets, Sweep
from condist.sampling.sandwich import Labels
from condist.splines.likelihoods.family import Family
from condist.splines.solver.integrals import Conditional
from condist.splines.space.tensor import Space, multiply

#: The step in eta of a central difference, whose error is its square.
_STEP = 1e-4


@dataclass(frozen=True, eq=False)
class _OnDesign(Conditional):
    space: Space
    design: _core.SplineDesign

    def _sums(self, scores: Floats, labels: Labels | None) -> Floats:
        if labels is None:
            return self.space.from_local_sums(self.design.sums(scores, None)[1])
        return self.space.from_cluster_sums(self.design.cluster_sums(scores, labels), labels[1])


@dataclass(frozen=True, eq=False)
class Responses(_OnDesign):
    """A regression. Its curvatures are the expected ones."""

    family: Family
    y: Floats
    weights: Floats
    #: Without the effects.
    eta: Floats

    @cached_property
    def mean(self) -> Floats:
        return self.family.mean(self.eta + self.effects)

    @cached_property
    def terms(self) -> tuple[Floats, Floats]:
        values = self.family.unit_deviance(self.y, self.mean) * self.weights / -2
        return values, self._scores(self.mean)

    @cached_property
    def curvatures(self) -> Floats:
        return self._curvatures(self.mean)

    @property
    def is_exact(self) -> bool:
        return self.family.is_canonical

    def bent(self, moves: Floats) -> Floats:
        return self._observed * moves

    def stiffened(self, shares: Floats) -> Floats:
        return self._slope(self._curvatures) * shares

    def gradients(self, scores: Floats, labels: Labels | None = None) -> Floats:
        return self._sums(scores, labels)

    def cross(self, factors: Floats, labels: Labels) -> Floats:
        return self.design.cluster_sums(self.curvatures * factors, labels)

    @cached_property
    def information(self) -> Floats:
        return self.space.from_local(self.design.sums(self.curvatures, self.curvatures)).information

    @cached_property
    def _observed(self) -> Floats:
        return self.curvatures if self.is_exact else -self._slope(self._scores)

    def _scores(self, mean: Floats) -> Floats:
        return self.weights * self.family.precision(mean) * (self.y - mean)

    def _curvatures(self, mean: Floats) -> Floats:
        return self.weights * self.family.precision(mean) * self.family.slope(mean)

    def _slope(self, of_mean: Any) -> Floats:
        low, high = (self.family.mean(self.eta + self.effects + step) for step in (-_STEP, _STEP))
        return (of_mean(high) - of_mean(low)) / (2 * _STEP)


@dataclass(frozen=True, eq=False)
class RiskSetFrailties(_OnDesign):
    """Cox's model. Its curvatures are those at a fixed baseline: the expected numbers of events."""

    sets: RiskSets
    #: The design of the entries, the matrix that sums them by row, and the rows' local functions.
    of_entries: _core.SplineDesign
    by_row: sparse.csr_array
    functions: Floats
    eta: Floats
    is_separable = False

    @cached_property
    def terms(self) -> tuple[Floats, Floats]:
        return np.array([self._sweep.value]), self.by_row @ self.sets.events - self.curvatures

    @cached_property
    def curvatures(self) -> Floats:
        return self.by_row @ self._sweep.expected

    @property
    def is_exact(self) -> bool:
        return False

    def bent(self, moves: Floats) -> Floats:
        values = moves.reshape(len(moves), -1)[self.sets.rows]
        risks, hazards, means = self.sets.steps(self._at_entries, values)
        shared = risks[:, None] * self.sets.while_at_risk(hazards[:, None] * means)
        return (self.by_row @ (self._sweep.expected[:, None] * values - shared)).reshape(
            moves.shape
        )

    def gradients(self, scores: Floats, labels: Labels | None = None) -> Floats:
        if labels is None:
            return self._sums(scores, None)
        by_entry = labels[0][self.sets.rows], labels[1]
        own = self.sets.cluster_scores(self.of_entries, self._at_entries, by_entry)
        rest = self._sums(scores - self.terms[1], labels)
        return self.space.from_cluster_sums(own, labels[1]) + rest

    def cross(self, factors: Floats, labels: Labels) -> Floats:
        places = labels[0].astype(np.intp), np.arange(len(factors))
        return sparse.csr_array((factors, places), (labels[1], len(factors))) @ self._bent_functions

    @cached_property
    def information(self) -> Floats:
        basis = self.space.covariate_basis
        return basis.T @ (self.functions.T @ self._bent_functions) @ basis

    @cached_property
    def _at_entries(self) -> Floats:
        return (self.eta + self.effects)[self.sets.rows]

    @cached_property
    def _sweep(self) -> Sweep:
        return self.sets.sweep(self._at_entries)

    @cached_property
    def _bent_functions(self) -> Floats:
        return self.bent(self.functions)


@dataclass(frozen=True, eq=False)
class HazardFrailties(_OnDesign):
    """A hazard, in which the effect of a row multiplies its integral."""

    #: The design with the time as a variable, at each row's stop.
    joint: _core.SplineDesign
    limits: tuple[Floats, Floats]
    weights: Floats
    events: Floats
    coefficients: Floats
    #: Without the effects, each row's log hazard at its stop, and its integrated hazard.
    logs: Floats
    integrals: Floats

    @cached_property
    def terms(self) -> tuple[Floats, Floats]:
        values = self.events * (self.logs + self.effects) - self.curvatures
        return values, self.events - self.curvatures

    @cached_property
    def curvatures(self) -> Floats:
        return self._risks * self.integrals

    def gradients(self, scores: Floats, labels: Labels | None = None) -> Floats:
        risks, flat = (self.events - scores) / np.maximum(self.integrals, 1e-300), self.space.flat
        if labels is None:
            seen = flat.from_local_sums(self.joint.sums(self.events, None)[1])
            return seen + self.space.from_local_sums(self._integral(risks, False)[1])
        seen = flat.from_cluster_sums(self.joint.cluster_sums(self.events, labels), labels[1])
        return seen + self.space.from_cluster_sums(self._integral(risks, labels)[1], labels[1])

    def cross(self, factors: Floats, labels: Labels) -> Floats:
        return -self._integral(self._risks * factors, labels)[1]

    @cached_property
    def information(self) -> Floats:
        return self.space.from_local(self._integral(self._risks, True)).information

    @cached_property
    def _risks(self) -> Floats:
        return self.weights * np.exp(self.effects)

    def _integral(self, weights: Floats, wanted: Any) -> tuple[float, Floats, Floats]:
        local, pieces = self.space.to_local(self.coefficients), self.space.axis.pieces
        return self.design.integral(local, pieces, self.limits, weights, False, wanted)


def integrated_hazards(
    space: Space, design: _core.SplineDesign, local: Floats, limits: Floats, threads: int
) -> Floats:
    """For each row, the integral of the hazard between its two ``limits``."""
    span, ends = (float(limits.min()), float(limits.max())), np.empty(limits.shape[::-1])
    space.axis.pieces.answer(
        "cumulative", multiply(design, local), span, False, limits, ends, threads
    )
    return ends[:, 1] - ends[:, 0]
