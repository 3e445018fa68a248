"""Log-spline density estimation: log f = eta, with the constant that normalises it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from condist._typing import Floats
from condist.splines.likelihoods.base import Fit, Likelihood, Strength
from condist.splines.likelihoods.grid import Grid
from condist.splines.likelihoods.support import Span, log_histogram, span_of
from condist.splines.solver.newton import Objective
from condist.splines.space.tensor import Derivatives, Space
from condist.splines.space.variables import Variable, covariates
from condist.storage import Record
from condist.terms import Terms, added, spline

#: The error of the grid that a fit may rest on, and that of the final normalising constant.
_FIT_TOLERANCE, _FINAL_TOLERANCE = 1e-4, 1e-11
#: Relative to the uniform density, the level below which no sample can show the shape.
_MASS_IN_CORNERS = 1e-9


@dataclass(frozen=True)
class Extent(Record, kind="density_extent"):
    """Where a density is integrated, and the log density below which it falls only slowly."""

    spans: tuple[Span, ...]
    floor: float


@dataclass(frozen=True)
class Density(Likelihood[Extent]):
    """The log-spline density of Stone (1990), in up to three variables."""

    #: For each column that the terms bound, where the density is positive.
    supports: dict[int, Span]
    cancelled = "constant"

    @cached_property
    def variables(self) -> list[Variable]:
        return [replace(variable, use="density") for variable in covariates(self.data)]

    def default_terms(self, effects: list[Terms]) -> list[Terms]:
        return [added(spline(j) for j in range(len(effects))) ** 2]

    def fit(self, space: Space, penalty: Strength) -> Fit[Extent]:
        data, flat, space = self.data, space, replace(space, has_axis=True)
        sums = self._design(flat).sums(data.row_weights, data.row_weights)
        _, observed, gram = flat.from_local(sums)
        start, spans = np.zeros(space.dimension), []
        for j, margin in enumerate(space.margins):
            variable = self.variables[column := margin.column or 0]
            start[space.slices[j,]] = log_histogram(margin, variable)
            support = self.supports.get(column, (-np.inf, np.inf))
            spans.append(span_of(support, margin, variable.sample))
        # Keeps the integral near one, whatever the units.
        level = -sum(np.log(high - low) for low, high in spans)
        grid = Grid.covering(space, spans, self.runner.threads)

        def levelled(coefficients: Floats) -> Floats:
            return np.append(level - observed[1:] @ coefficients[1:] / data.size, coefficients[1:])

        def evaluate(coefficients: Floats, full: bool) -> Derivatives:
            at = grid.log_integral(shifted := levelled(coefficients), full)
            return at.times(data.size).plus_linear(observed, shifted)

        while True:
            fit = self._maximise(space, Objective(evaluate, start, data.size), gram, penalty)
            coefficients = levelled(fit.function.coefficients)
            coarse, grid = grid, grid.refined(coefficients, _FINAL_TOLERANCE)
            exact, used = (g.log_integral(coefficients).value for g in (grid, coarse))
            if abs(exact - used) < _FIT_TOLERANCE:
                break
            grid = coarse.refined(coefficients, 1e-5 * _FIT_TOLERANCE)
        # The constant follows from the others, and so does its error.
        means = np.append(0, -grid.log_integral(coefficients).gradient[1:])
        function = fit.function.less_mean(means)
        function.coefficients[0] = coefficients[0] + exact
        floor = level + np.log(_MASS_IN_CORNERS) if len(spans) > 1 else -np.inf
        return replace(
            fit,
            function=function,
            cancelled="nothing",
            log_likelihood=data.weight_unit * (fit.log_likelihood + data.size * (exact - used)),
            context=Extent(tuple(spans), floor),
        )
