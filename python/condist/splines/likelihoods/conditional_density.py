"""Conditional density estimation: log f(y | x) = eta(y, x) - log of the integral of exp(eta)."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from condist import _core
from condist._typing import Floats, Integers
from condist.sampling.sandwich import Labels
from condist.splines.likelihoods.base import Likelihood, Strength
from condist.splines.likelihoods.fit import Fit
from condist.splines.likelihoods.rounding import NODES, TIES_NOTE, Reading, stand_ins
from condist.splines.likelihoods.support import Extent, log_decay, log_histogram, span_of
from condist.splines.solver.ascent import Evaluate
from condist.splines.solver.newton import Objective
from condist.splines.space.knots import OrderStatistics
from condist.splines.space.tensor import Derivatives, Space
from condist.splines.space.variables import Variable, covariates
from condist.terms import RESPONSE, MarginSpec, Terms, added, spline


@dataclass(frozen=True)
class ConditionalDensity(Likelihood[Extent]):
    """Section 4 of Huang (2001)."""

    #: The margin of the response.
    spec: MarginSpec
    #: The responses, with any wild ones at the ends of the others' range.
    values: Floats
    cancelled, role = "covariates", RESPONSE

    @cached_property
    def _response(self) -> tuple[Variable, Reading]:
        response = Variable("RESPONSE", self.values, self.data.weights, use="density")
        reading = Reading.of(response, self.spec, self.data)
        return reading.applied(response), reading

    @cached_property
    def variables(self) -> list[Variable]:
        return [*covariates(self.data), self._response[0]]

    @property
    def axis_width(self) -> int:
        return 12

    def default_terms(self, effects: list[Terms]) -> list[Terms]:
        return [spline(RESPONSE) * added(effects) + spline(RESPONSE)]

    def fit(self, space: Space, penalty: Strength) -> Fit[Extent]:
        data, weights, (response, reading) = self.data, self.data.row_weights, self._response
        sample = response.sample
        if not (is_tame := self.values == data.target).all():
            sample = OrderStatistics(self.values[is_tame], weights[is_tame])
        span = span_of(reading.support, space.axis, sample)
        limits = np.array(span[:1]), np.array(span[1:])

        joint = self._flat_design(space, self.values)
        _, observed, gram = space.flat.from_local(joint.sums(weights, weights))
        surplus = np.zeros(space.dimension)
        for (values,), share in stand_ins([reading]):
            moved = self._flat_design(space, values)
            surplus += share * (space.flat.from_local_sums(moved.sums(weights, None)[1]) - observed)
        design = self._design(space)

        def bound(design: _core.SplineDesign, weights: Floats | None, seen: Floats) -> Evaluate:
            def evaluate(coefficients: Floats, full: bool) -> Derivatives:
                local = space.to_local(coefficients)
                sums = design.integral(local, space.axis.pieces, limits, weights, True, full)
                return space.from_local(sums).plus_linear(seen, coefficients)

            return evaluate

        def restricted(rows: Integers) -> Evaluate:
            some, values = replace(self, data=data.take(rows)), self.values[rows]
            if reading.radii is not None:
                values = reading.centres[rows] + reading.radii[rows] * np.resize(NODES, len(rows))
            sums = some._flat_design(space, values).sums(weights[rows], None)[1]
            return bound(some._design(space), some.data.weights, space.flat.from_local_sums(sums))

        def scores(coefficients: Floats, clusters: Labels) -> Floats:
            local = space.to_local(coefficients)
            sums = design.integral(local, space.axis.pieces, limits, data.weights, True, clusters)
            seen = space.flat.from_cluster_sums(joint.cluster_sums(weights, clusters), clusters[1])
            return seen + space.from_cluster_sums(sums[1], clusters[1])

        def curvatures(coefficients: Floats, pulls: Floats, clusters: Labels) -> Floats:
            local, along = space.to_local(coefficients), (space.to_local(pulls).ravel(), clusters)
            return design.integral(local, space.axis.pieces, limits, data.weights, True, along)[2]

        start = np.zeros(space.dimension)
        start[space.slices[len(space.margins) - 1,]] = log_histogram(space.axis, response)
        evaluate = bound(design, data.weights, observed + surplus)
        objective = Objective(evaluate, start, data.size, restricted=restricted)
        sandwich = self._cluster_sandwich(scores, curvatures)
        found = self._maximise(space, objective, gram, penalty, sandwich)
        # The log-likelihood is that of the responses as given.
        value = found.value - float(surplus @ found.function.coefficients)
        value += data.total(log_decay(space.axis, span, data.target))
        notes = [TIES_NOTE] * (reading.radii is not None)
        return self._fitted(found, value, Extent((span,), pile=reading.pile), *notes)
