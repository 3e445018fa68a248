"""The derivatives of a regression's log-likelihood, and the variance of its score."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from condist import _core
from condist._typing import Floats, Integers
from condist.data import Dataset
from condist.sampling.sandwich import cluster_meat, cluster_shares, score_variances
from condist.splines.likelihoods.base import Likelihood
from condist.splines.likelihoods.family import Family, Standardised
from condist.splines.solver.ascent import Evaluate
from condist.splines.solver.evidence import Meat
from condist.splines.solver.newton import Objective
from condist.splines.space.tensor import Derivatives, Space, multiply


@dataclass(frozen=True)
class QuasiLikelihood[Context](Likelihood[Context]):
    """That of McCullagh and Nelder (1989), on a standardised response."""

    family: Family
    #: Each row's known precision, which for proportions is its number of trials.
    trials: Floats | None = None

    @cached_property
    def _problem(self) -> Standardised:
        return self.family.standardise(self._by_trial)._replace(precisions=self.trials)

    @cached_property
    def _by_trial(self) -> Dataset:
        """The data with each trial as an observation."""
        if self.trials is None:
            return self.data
        return replace(self.data, weights=self.data.row_weights * self.trials)

    def _evaluate(
        self, space: Space, design: _core.SplineDesign, coefficients: Floats, full: bool
    ) -> Derivatives:
        problem, local, weights = (
            self._problem,
            space.to_local(coefficients),
            self._by_trial.weights,
        )
        at = space.from_local(
            design.regression(local, self.family.kernel, problem.y, weights, problem.offsets, full)
        )
        return at._replace(value=at.value - problem.saturated)

    def _objective(
        self,
        space: Space,
        design: _core.SplineDesign,
        start: Floats,
        first: Derivatives | None = None,
    ) -> Objective:
        family, evaluate = self.family, partial(self._evaluate, space, design)

        def expected(coefficients: Floats) -> Floats:
            curvatures = self._rows(self._mean(design, space.to_local(coefficients)))[1]
            curvatures *= self.data.row_weights
            return space.from_local(design.sums(curvatures, curvatures)).information

        def restricted(rows: Integers) -> Evaluate:
            some, problem = self._by_trial.take(rows), self._problem
            y, offsets = problem.y[rows], None if problem.offsets is None else problem.offsets[rows]
            own = space.design(space.columns(some.matrix), len(rows), self.runner.threads)

            def kernel(coefficients: Floats, full: bool) -> Derivatives:
                local = space.to_local(coefficients)
                sums = own.regression(local, family.kernel, y, some.weights, offsets, full)
                return space.from_local(sums)

            # The rows keep the units of the whole, but have a perfect fit of their own.
            mean = family.mean(np.full(len(rows), start[0]) + (0 if offsets is None else offsets))
            saturated = kernel(np.append(start[0], 0 * start[1:]), False).value
            saturated += some.total(family.unit_deviance(y, mean)) / 2

            def part(coefficients: Floats, full: bool) -> Derivatives:
                at = kernel(coefficients, full)
                return at._replace(value=at.value - saturated)

            return part

        return Objective(
            evaluate if first is None or not family.is_quadratic else _expanded(evaluate, first),
            start,
            self.data.size,
            family.least_dispersion,
            None if family.is_canonical else expected,
            first,
            family.is_quadratic,
            restricted=None if family.is_quadratic else restricted,
        )

    def _mean(self, design: _core.SplineDesign, local: Floats) -> Floats:
        eta, offsets = multiply(design, local)[:, 0], self._problem.offsets
        return self.family.mean(eta if offsets is None else eta + offsets)

    def _rows(self, mean: Floats) -> tuple[Floats, Floats]:
        """Each observation's score in eta, and its expected curvature."""
        precision = self.family.precision(mean)
        precision = precision if self.trials is None else precision * self.trials
        return precision * (self._problem.y - mean), precision * self.family.slope(mean)

    def _first_scale(self, mean: Floats) -> float:
        scores, curvatures = self._rows(mean)
        return float(score_variances(self.data, scores).sum() / self.data.total(curvatures)) or 1.0

    def _meat(
        self,
        space: Space,
        design: _core.SplineDesign,
        coefficients: Floats,
        bread: Floats,
        edf: float,
    ) -> Meat:
        """J from the scores that a fit without the row or cluster would leave, as in HC3."""
        data, weights = self.data, self.data.row_weights
        scores, curvatures = self._rows(self._mean(design, space.to_local(coefficients)))
        design.quadratic_forms(space.local_covariance(bread), variances := np.empty(len(data)))
        squares = score_variances(data, scores, variances * curvatures)
        # The phi of independent rows is their mean variance, as in HC2. The traces would weigh them
        # by leverage, and so smooth more than the same rows get without weights.
        mean = float(np.sqrt(squares) @ np.sqrt(score_variances(data, scores)))
        mean /= max(data.total(curvatures), 1e-300)
        if self.clusters is None:
            return Meat(space.from_local(design.sums(squares, squares)).information, mean, 0.0)
        labels = self._summing_labels(space.dimension)
        sums = space.from_cluster_sums(design.cluster_sums(weights * scores, labels), labels[1])

        def along(pulls: Floats) -> Floats:
            directions = space.to_local(pulls).ravel()
            return design.cluster_curvatures(weights * curvatures, directions, labels)

        meat = cluster_meat(sums, cluster_shares(data, labels), bread, along)
        # Terms that can fit a cluster cancel its scores, so the rows' own effect is a floor.
        return Meat(meat, mean, mean * edf / max(float(squares @ variances), 1e-300))


def _expanded(evaluate: Evaluate, at_zero: Derivatives) -> Evaluate:
    """A quadratic without a pass over the rows, unless the fit is so close that digits cancel."""

    def expanded(coefficients: Floats, full: bool) -> Derivatives:
        gradient = at_zero.gradient - at_zero.information @ coefficients
        value = float(at_zero.value + (at_zero.gradient + gradient) @ coefficients / 2)
        if value > 1e-3 * at_zero.value:
            return evaluate(coefficients, full)
        return Derivatives(value, gradient, at_zero.information)

    return expanded
