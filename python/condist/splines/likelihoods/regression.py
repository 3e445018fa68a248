"""Generalised regression: y follows a family whose mean is the inverse link of eta + offset."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from condist import _core
from condist._typing import Floats
from condist.splines.likelihoods.base import Fit, Likelihood, Strength
from condist.splines.likelihoods.families import LEAST_DISPERSION, Family, Standardised
from condist.splines.solver.evidence import Sandwich
from condist.splines.solver.newton import Objective
from condist.splines.space.tensor import Derivatives, Space, multiply
from condist.storage import Record

#: An excess of Pearson's statistic is clear at this many standard errors.
_CLEAR = 3
#: A row that the fit passes through shows nothing of its error, which this keeps finite.
_MOST_LEVERAGE = 0.9999


@dataclass(frozen=True)
class Noise(Record, kind="noise"):
    """How a response varies about its mean."""

    family: Family
    dispersion: float
    #: The degrees of freedom of the dispersion's estimate; infinite if it is known.
    freedom: float
    deviance: float = np.nan
    has_offset: bool = False


@dataclass(frozen=True)
class Regression(Likelihood[Noise]):
    """The quasi-likelihood of McCullagh and Nelder (1989), with Pearson's dispersion."""

    family: Family

    @property
    def events(self) -> float:
        return self.family.events(self.data)

    def fit(self, space: Space, penalty: Strength) -> Fit[Noise]:
        data, family, problem = self.data, self.family, self._problem
        design, start = self._design(space), np.zeros(space.dimension)
        start[0] = problem.start
        working = family if penalty == 0 else family.guarded(data)
        solver = self if working == family else replace(self, family=working)
        objective = solver._objective(space, design, start)
        # Where all rows have the same curvature, the information is a multiple of the Gram matrix.
        gram = objective.at_start.information  # type: ignore[union-attr]
        if problem.offsets is not None or not family.is_canonical:
            gram = space.from_local(design.sums(data.row_weights, data.row_weights)).information

        is_measured = not self.is_nominal or solver is not self
        if not is_measured:
            fit = self._maximise(space, objective, gram, penalty)
            mean = self._mean(design, fit.function.local)
            # Plain maximum likelihood takes the family at its word.
            is_measured = penalty != 0 and self._is_overdispersed(fit, mean)
        if is_measured:
            first = solver._first_scale(self._mean(design, space.to_local(start)))
            sandwich = Sandwich(partial(solver._meat, space, design), first)
            fit = self._maximise(space, objective, gram, penalty, sandwich)
            mean = self._mean(design, fit.function.local)
        if solver is not self:
            value = self._evaluate(space, design, fit.function.coefficients, False).value
            fit = replace(fit, log_likelihood=value)
        return self._finished(fit, mean, is_measured)

    def residuals(self, fit: Fit[Noise]) -> Floats | None:
        noise, data = fit.context, self.data
        if noise.dispersion < 1e-10 * self._problem.dispersion_unit:
            # What is left is rounding error.
            return None
        eta = fit.function.along_axis(data.matrix, self.runner.threads)[:, 0]
        mean = noise.family.mean(eta if data.offset is None else eta + data.offset)
        scores = (data.target - mean) * noise.family.precision(mean)
        return scores[None] / (np.abs(scores).max() or 1)

    @cached_property
    def _problem(self) -> Standardised:
        return self.family.standardise(self.data)

    def _evaluate(
        self, space: Space, design: _core.SplineDesign, coefficients: Floats, full: bool
    ) -> Derivatives:
        problem, local, weights = self._problem, space.to_local(coefficients), self.data.weights
        at = space.from_local(
            design.regression(local, self.family.kernel, problem.y, weights, problem.offsets, full)
        )
        return at._replace(value=at.value - problem.saturated)

    def _objective(self, space: Space, design: _core.SplineDesign, start: Floats) -> Objective:
        family, evaluate = self.family, partial(self._evaluate, space, design)

        def expected(coefficients: Floats) -> Floats:
            curvatures = self._rows(self._mean(design, space.to_local(coefficients)))[1]
            curvatures *= self.data.row_weights
            return space.from_local(design.sums(curvatures, curvatures)).information

        return Objective(
            evaluate,
            start,
            self.data.size,
            family.least_dispersion,
            None if family.is_canonical else expected,
            evaluate(start, True),
            family.is_quadratic,
        )

    def _mean(self, design: _core.SplineDesign, local: Floats) -> Floats:
        eta, offsets = multiply(design, local)[:, 0], self._problem.offsets
        return self.family.mean(eta if offsets is None else eta + offsets)

    def _rows(self, mean: Floats) -> tuple[Floats, Floats]:
        """Each observation's score in eta, and its expected curvature."""
        precision = self.family.precision(mean)
        return precision * (self._problem.y - mean), precision * self.family.slope(mean)

    def _squares(self, values: Floats) -> Floats:
        """Each row's share of the variance of a weighted sum."""
        weighted = self.data.row_weights * values
        return weighted * (values if self.data.is_frequency else weighted)

    def _first_scale(self, mean: Floats) -> float:
        scores, curvatures = self._rows(mean)
        return float(self._squares(scores).sum() / self.data.total(curvatures)) or 1.0

    def _meat(
        self,
        space: Space,
        design: _core.SplineDesign,
        coefficients: Floats,
        bread: Floats,
        edf: float,
    ) -> tuple[Floats, float]:
        """J from the scores that a fit without the row or cluster would leave, as in HC3."""
        data, weights = self.data, self.data.row_weights
        scores, curvatures = self._rows(self._mean(design, space.to_local(coefficients)))
        design.quadratic_forms(space.local_covariance(bread), variances := np.empty(len(data)))
        leverages = variances * curvatures * (1 if data.is_frequency else weights)
        squares = self._squares(scores / (1 - np.minimum(leverages, _MOST_LEVERAGE)))
        if self.clusters is None:
            return space.from_local(design.sums(squares, squares)).information, 0.0
        labels, count = clusters = self._merged_clusters(space.dimension)
        sums = space.from_cluster_sums(design.cluster_sums(weights * scores, clusters), count)
        # A cluster's leverage is how much of its own pull on the fit comes back to its score.
        pulls, moves = sums @ bread, np.empty(len(data))
        design.cluster_multiply(space.to_local(pulls)[:, :, 0], clusters, moves)
        returned = np.bincount(labels.astype(np.intp), weights * curvatures * moves**2)
        leverages = returned / np.maximum(np.einsum("ij,ij->i", sums, pulls), 1e-300)
        sums /= 1 - np.minimum(leverages, _MOST_LEVERAGE)[:, None]
        # Terms that can fit a cluster cancel its scores, so the rows' own effect is a floor.
        return sums.T @ sums, float(squares @ variances) / max(edf, 1e-9)

    def _pearson(self, mean: Floats) -> float:
        return self.data.total(((self._problem.y - mean) / self.family.deviation(mean)) ** 2)

    def _is_overdispersed(self, fit: Fit[Any], mean: Floats) -> bool:
        """Whether Pearson's statistic clearly exceeds the dispersion that the fit assumed."""
        data, family = self.data, self.family
        if family.is_quadratic or family.least_dispersion is None:
            return False
        assumed = family.least_dispersion or fit.scale / data.weight_unit
        # Farrington's (1996) term, without which a few rare events would decide.
        pearson = self._pearson(mean) - data.total(family.skew(self._problem.y, mean))
        excess = pearson / assumed - (data.size - fit.edf)
        return bool(excess > _CLEAR * np.sqrt(2 * data.size * self._weight_effect))

    def _finished(self, fit: Fit[Any], mean: Floats, is_measured: bool) -> Fit[Noise]:
        """The fit in the units of the response, with its dispersion."""
        data, family, problem = self.data, self.family, self._problem
        deviance = max(-2 * fit.log_likelihood, 0)
        dispersion, freedom, scale, notes = 1.0, np.inf, fit.scale, fit.notes
        if family.has_dispersion or (is_measured and self._is_overdispersed(fit, mean)):
            pearson = deviance if family.is_quadratic else self._pearson(mean)
            freedom = max(data.size - fit.edf, 1)
            dispersion = pearson / freedom
            if is_measured and family.is_quadratic:
                # The fit has absorbed phi of the residual sum of squares for each degree.
                dispersion = (pearson + fit.edf * fit.scale / data.weight_unit) / data.size
            freedom = min(freedom, (fit.clusters or np.inf) - 1)
            dispersion = max(dispersion, family.least_dispersion or LEAST_DISPERSION)
        if family.has_dispersion:
            # The log-likelihood already holds the dispersion that maximises it.
            typical = max(deviance / data.size, LEAST_DISPERSION)
            scale = scale / typical if is_measured else data.weight_unit
        elif dispersion > 1:
            notes += (
                f"The counts are overdispersed: {dispersion:.3g} times the family's variance.",
            )
        in_units = float(max(dispersion * problem.dispersion_unit, np.finfo(float).tiny))
        deviance *= problem.dispersion_unit * data.weight_unit
        spread = 1 if is_measured else dispersion
        return replace(
            fit,
            function=fit.function.rescaled(problem.scale, problem.shift, spread),
            log_likelihood=data.weight_unit
            * family.log_likelihood(fit.log_likelihood, problem, data),
            context=Noise(family, in_units, freedom, deviance, data.offset is not None),
            scale=scale,
            notes=notes,
        )
