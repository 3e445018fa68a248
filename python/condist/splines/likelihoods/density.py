"""Log-spline density estimation: log f = eta, with the constant that normalises it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from condist._typing import Floats
from condist.sampling.sandwich import Labels, cluster_shares
from condist.splines.likelihoods.base import Likelihood, Strength
from condist.splines.likelihoods.fit import Fit
from condist.splines.likelihoods.grid import Grid
from condist.splines.likelihoods.rounding import TIES_NOTE, Reading, stand_ins
from condist.splines.likelihoods.support import Extent, log_histogram, span_of
from condist.splines.solver.newton import Objective
from condist.splines.space.tensor import Derivatives, Space
from condist.splines.space.variables import Variable, covariates
from condist.terms import MarginSpec, Terms, added

#: The error of the grid that a fit may rest on, and that of the final normalising constant.
_FIT_TOLERANCE, _FINAL_TOLERANCE = 1e-4, 1e-11
#: Relative to the uniform density, the level below which no sample can show the shape.
_MASS_IN_CORNERS = 1e-9
#: By their number, the least eigenvalue of the correlations of columns that a grid can resolve.
_THINNEST = {2: 1e-5, 3: 2e-3}


@dataclass(frozen=True)
class Density(Likelihood[Extent]):
    """The log-spline density of Stone (1990), in up to three variables."""

    #: The margins that the user gave, by column.
    specs: dict[int, MarginSpec]
    cancelled = "constant"

    @cached_property
    def _readings(self) -> list[tuple[Variable, Reading]]:
        found = []
        for j, column in enumerate(covariates(self.data)):
            column = replace(column, weights=self.data.weights, use="density")
            reading = Reading.of(column, self.specs.get(j, MarginSpec("spline", j)), self.data)
            found.append((reading.applied(column), reading))
        return found

    @property
    def variables(self) -> list[Variable]:
        return [variable for variable, _ in self._readings]

    def default_terms(self, effects: list[Terms]) -> list[Terms]:
        return [added(effects) ** 2]

    def fit(self, space: Space, penalty: Strength) -> Fit[Extent]:
        data, flat, space = self.data, space, replace(space, has_axis=True)
        design, weights = self._design(flat), data.row_weights
        _, observed, gram = flat.from_local(design.sums(weights, weights))
        used = [self._readings[margin.column or 0] for margin in space.margins]
        self._check_spread(space, [variable for variable, _ in used])
        start, spans, spread = np.zeros(space.dimension), [], np.zeros(space.dimension)
        for j, (margin, (variable, reading)) in enumerate(zip(space.margins, used, strict=True)):
            start[space.slices[j,]] = log_histogram(margin, variable)
            spans.append(span_of(reading.support, margin, variable.sample))
        for columns, share in stand_ins([reading for _, reading in used]):
            moved = flat.design(columns, len(data), self.runner.threads)
            spread += share * flat.from_local_sums(moved.sums(weights, None)[1])
        given, observed = observed, spread if spread.any() else observed
        # Keeps the integral near one, whatever the units.
        level = -sum(np.log(high - low) for low, high in spans)
        grid = Grid.covering(space, spans, self.runner.threads)

        def levelled(coefficients: Floats) -> Floats:
            return np.append(level - observed[1:] @ coefficients[1:] / data.size, coefficients[1:])

        def evaluate(coefficients: Floats, full: bool) -> Derivatives:
            at = grid.log_integral(shifted := levelled(coefficients), full)
            return at.times(data.size).plus_linear(observed, shifted)

        def scores(coefficients: Floats, clusters: Labels) -> Floats:
            sums = flat.from_cluster_sums(design.cluster_sums(weights, clusters), clusters[1])
            return sums - np.outer(sums[:, 0], given / data.size)

        def curvatures(coefficients: Floats, pulls: Floats, clusters: Labels) -> Floats:
            # Each observation has the same information.
            each = grid.log_integral(levelled(coefficients), True).information
            return (
                data.size
                * cluster_shares(data, clusters)
                * np.einsum("ij,ij->i", pulls @ each, pulls)
            )

        objective = Objective(evaluate, start, data.size)
        sandwich = self._cluster_sandwich(scores, curvatures)
        while True:
            found = self._maximise(space, objective, gram, penalty, sandwich)
            coefficients = levelled(found.function.coefficients)
            coarse, grid = grid, grid.refined(coefficients, _FINAL_TOLERANCE)
            exact, rough = (g.log_integral(coefficients).value for g in (grid, coarse))
            if abs(exact - rough) < _FIT_TOLERANCE:
                break
            grid = coarse.refined(coefficients, 1e-5 * _FIT_TOLERANCE)
        # The constant follows from the others, and so does its error.
        means = np.append(0, -grid.log_integral(coefficients).gradient[1:])
        function = found.function.less_mean(means)
        function.coefficients[0] = coefficients[0] + exact
        floor = level + np.log(_MASS_IN_CORNERS) if len(spans) > 1 else -np.inf
        value, notes = float(given @ function.coefficients), [TIES_NOTE] * bool(spread.any())
        fit = self._fitted(found, value, Extent(tuple(spans), floor), *notes)
        return replace(fit, function=function, cancelled="nothing")

    def _check_spread(self, space: Space, variables: list[Variable]) -> None:
        """Refuse at once the data that lie on a curve or a surface, where there is no density."""
        joined = sorted({j for term in space.products if len(term) > 1 for j in term})
        if not joined or len(self.data) < 10 * len(joined):
            return
        ranks = np.array([variables[j].sample.below(variables[j].values) for j in joined])
        values = np.array([variables[j].values for j in joined])
        with np.errstate(all="ignore"):
            least = min(
                np.linalg.eigvalsh(np.nan_to_num(np.corrcoef(each)))[0] for each in (ranks, values)
            )
        if ranks.any(axis=1).all() and least < _THINNEST[len(joined)]:
            raise ValueError(
                "The data lie on or near a curve or a surface, so they have no smooth density. "
                "Drop a column, or replace it by its residual from the others."
            )
