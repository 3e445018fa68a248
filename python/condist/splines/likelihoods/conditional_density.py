"""Conditional density estimation: log f(y | x) = eta(y, x) - log of the integral of exp(eta)."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from condist._typing import Floats
from condist.splines.likelihoods.base import Fit, Likelihood, Strength
from condist.splines.likelihoods.rounding import NODES, SHARES
from condist.splines.likelihoods.support import Span, log_decay, log_histogram, span_of
from condist.splines.solver.newton import Objective
from condist.splines.space.knots import OrderStatistics
from condist.splines.space.tensor import Derivatives, Space
from condist.splines.space.variables import Variable, covariates
from condist.terms import RESPONSE, Terms, added, spline


@dataclass(frozen=True)
class ConditionalDensity(Likelihood[Span]):
    """Section 4 of Huang (2001)."""

    #: Where the density is positive.
    support: Span
    #: The responses, with any wild ones at the ends of the others' range.
    values: Floats
    #: How far each may have been rounded, if ties matter.
    radii: Floats | None
    cancelled, role, most_splines = "covariates", RESPONSE, 30

    @cached_property
    def variables(self) -> list[Variable]:
        values, radii = self.values, self.radii
        span = None if radii is None else ((values - radii).min(), (values + radii).max())
        response = Variable("RESPONSE", values, self.data.weights, use="density", span=span)
        return [*covariates(self.data), response]

    def default_terms(self, effects: list[Terms]) -> list[Terms]:
        return [spline(RESPONSE) * added(effects)]

    def fit(self, space: Space, penalty: Strength) -> Fit[Span]:
        data, weights, response = self.data, self.data.row_weights, self.variables[-1]
        sample = response.sample
        if not (is_tame := self.values == data.target).all():
            sample = OrderStatistics(self.values[is_tame], weights[is_tame])
        span = span_of(self.support, space.axis, sample)
        limits = np.array(span[:1]), np.array(span[1:])

        joint = self._joint_design(space, self.values)
        _, observed, gram = space.from_joint(joint.sums(weights, weights))
        surplus = np.zeros(space.dimension)
        if self.radii is not None:
            for node, share in zip(NODES, SHARES, strict=True):
                moved = self._joint_design(space, self.values + node * self.radii)
                surplus += share * (space.from_local_sums(moved.sums(weights, None)[1]) - observed)
        design = self._design(space)

        def evaluate(coefficients: Floats, full: bool) -> Derivatives:
            local = space.to_local(coefficients)
            sums = design.integral(local, space.axis.pieces, limits, data.weights, True, full)
            return space.from_local(sums).plus_linear(observed + surplus, coefficients)

        start = np.zeros(space.dimension)
        start[space.slices[len(space.margins) - 1,]] = log_histogram(space.axis, response)
        fit = self._maximise(space, Objective(evaluate, start, data.size), gram, penalty)
        # The log-likelihood is that of the responses as given.
        value = fit.log_likelihood - float(surplus @ fit.function.coefficients)
        value += data.total(log_decay(space.axis, span, data.target))
        return replace(fit, log_likelihood=data.weight_unit * value, context=span)
