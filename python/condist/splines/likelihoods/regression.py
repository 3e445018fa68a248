"""Generalised regression: y follows a family whose mean is the inverse link of eta + offset."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from condist._typing import Floats
from condist.splines.likelihoods.base import Fit, Likelihood, Strength
from condist.splines.likelihoods.families import LEAST_DISPERSION, Family, Standardised
from condist.splines.solver.newton import Objective
from condist.splines.space.tensor import Derivatives, Space, multiply
from condist.storage import Record


@dataclass(frozen=True)
class Noise(Record, kind="noise"):
    """How a response varies about its mean."""

    family: Family
    dispersion: float
    #: The degrees of freedom of the dispersion's estimate; infinite if it is known.
    freedom: float


@dataclass(frozen=True)
class Regression(Likelihood[Noise]):
    """The quasi-likelihood of McCullagh and Nelder (1989), with Pearson's dispersion."""

    family: Family

    @cached_property
    def _problem(self) -> Standardised:
        return self.family.standardise(self.data)

    def fit(self, space: Space, penalty: Strength) -> Fit[Noise]:
        data, family, problem = self.data, self.family, self._problem
        design = self._design(space)

        def evaluate(coefficients: Floats, full: bool) -> Derivatives:
            local = space.to_local(coefficients)
            at = space.from_local(
                design.regression(
                    local, family.name, problem.y, data.weights, problem.offsets, full
                )
            )
            return at._replace(value=at.value - problem.saturated)

        start = np.zeros(space.dimension)
        start[0] = problem.start
        first = evaluate(start, True)
        # Where all rows have the same curvature, the information is a multiple of the Gram matrix.
        gram = first.information
        if problem.offsets is not None or family.has_constant_information != family.is_quadratic:
            gram = space.from_local(design.sums(data.row_weights, data.row_weights)).information
        expected = gram if family.has_constant_information else None
        objective = Objective(
            evaluate, start, data.size, family.has_dispersion, expected, first, family.is_quadratic
        )
        fit = self._maximise(space, objective, gram, penalty)

        dispersion, freedom = 1.0, np.inf
        if family.has_dispersion:
            eta = multiply(design, fit.function.local)[:, 0]
            mean = family.mean(eta if problem.offsets is None else eta + problem.offsets)
            pearson = data.total(((problem.y - mean) / family.deviation(mean)) ** 2)
            freedom = max(data.size - fit.edf, 1)
            dispersion = max(pearson / freedom, LEAST_DISPERSION)
        in_units = float(max(dispersion * problem.dispersion_unit, np.finfo(float).tiny))
        value = family.log_likelihood(fit.log_likelihood, problem, data)
        return replace(
            fit,
            function=fit.function.rescaled(problem.scale, problem.shift, dispersion),
            log_likelihood=data.weight_unit * value,
            context=Noise(family, in_units, freedom),
        )

    def residuals(self, fit: Fit[Noise]) -> Floats | None:
        noise, data = fit.context, self.data
        if noise.dispersion < 1e-10 * self._problem.dispersion_unit:
            # What is left is rounding error.
            return None
        eta = fit.function.along_axis(data.matrix, self.runner.threads)[:, 0]
        mean = self.family.mean(eta if data.offset is None else eta + data.offset)
        return ((data.target - mean) / self.family.deviation(mean))[None] / noise.dispersion**0.5
