"""Generalised regression: y follows a family whose mean is the inverse link of eta + offset.

A fit maximises over the coefficients and over the family's own parameters in turn. It then
estimates the dispersion, and returns from the standardised response to the user's units.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any, Self

import numpy as np
from scipy.special import betaln

from condist import _core
from condist._typing import Floats
from condist.forecast.gaps import Gaps
from condist.forecast.level import Level
from condist.sampling.clusters import Clusters
from condist.splines.likelihoods.base import Likelihood, Strength
from condist.splines.likelihoods.conditionals import Responses
from condist.splines.likelihoods.families import Binomial
from condist.splines.likelihoods.family import LEAST_DISPERSION, Family
from condist.splines.likelihoods.fit import Fit, Maximum
from condist.splines.likelihoods.mixed import Mixed
from condist.splines.likelihoods.quasi_likelihood import QuasiLikelihood
from condist.splines.solver.evidence import Sandwich
from condist.splines.solver.newton import Objective
from condist.splines.solver.variances import LEAST
from condist.splines.space.grouping import Grouping
from condist.splines.space.tensor import Space, multiply
from condist.splines.space.variables import Variable
from condist.storage import Record

#: Gives the fitted means, which most fits never need.
type Means = Callable[[], Floats]

#: An excess of Pearson's statistic is clear at this many standard errors.
_CLEAR = 3
#: A family's parameter is final once its log moves by less than this: well within its standard
#: error if the smoothing is estimated too, and else to the digits that are reported.
_SETTLED, _EXACT, _MOST_ROUNDS = 0.05, 1e-6, 30


@dataclass(frozen=True)
class Noise(Record, kind="noise"):
    """How a response varies about its mean."""

    family: Family
    dispersion: float
    #: The degrees of freedom of the dispersion's estimate; infinite if it is known.
    freedom: float
    deviance: float = np.nan
    has_offset: bool = False
    #: That of eta, if the rows were a series.
    level: Level | None = None
    #: Whether the mean follows the level. Otherwise their distance counts as error.
    follows_level: bool = True
    #: The fit whose mean is each row's dispersion, if they differ.
    scale: Fit[Noise] | None = None
    gaps: Gaps | None = None
    #: The column of each row's size: its trials in the binomial family, and else its exposure.
    size_column: int | None = None
    #: Whether the offset is the log of an exposure, which then sets the dispersion too.
    offset_is_exposure: bool = False


@dataclass(frozen=True)
class Regression(QuasiLikelihood[Noise]):
    """A generalised additive model."""

    #: Another likelihood of the same rows, which has already found their clusters and order.
    sibling: Likelihood[Any] | None = field(default=None, kw_only=True)
    takes_effects = True

    @cached_property
    def clusters(self) -> Clusters | None:
        return self.sibling.clusters if self.sibling else super().clusters

    @cached_property
    def variables(self) -> list[Variable]:
        return self.sibling.variables if self.sibling else super().variables

    @property
    def events(self) -> float:
        return self.family.events(self._by_trial)

    @cached_property
    def is_nominal(self) -> bool:
        # Nothing says how precise a proportion without trials is.
        y, is_bare = self.data.target, isinstance(self.family, Binomial) and self.trials is None
        return super().is_nominal and not (is_bare and ((y > 0) & (y < 1)).any())

    def fit(self, space: Space, penalty: Strength) -> Fit[Noise]:
        design, start = self._design(space), np.zeros(space.dimension)
        start[0] = self._problem.start
        first = self._evaluate(space, design, start, True)
        gram = self._gram(space, design, first.information)
        current, objective = self, self._objective(space, design, start, first)
        for _ in range(_MOST_ROUNDS):
            if penalty == 0:
                # Plain maximum likelihood takes the family at its word, as R's `glm` does.
                found = current._plain_maximum(space, design, objective, gram, penalty)
                adjustment = 0.0
            else:
                found = current._quasi_maximum(space, design, objective, gram, penalty)
                adjustment = found.edf
            mean, start = current._means(design, found), found.function.coefficients
            updated, change = current._updated(found, mean, adjustment)
            if updated.family != current.family:
                found = replace(found, value=updated._value(space, design, start))
            if change < (_SETTLED if penalty is None else _EXACT):
                break
            current = updated
            objective = replace(current._objective(space, design, start), guess=found.log_strengths)
        return updated._finished(found, mean)

    def fit_mixed(self, space: Space, penalty: Strength, groupings: list[Grouping]) -> Fit[Noise]:
        design, weights, family = self._design(space), self.data.row_weights, self.family
        gram = space.from_local(design.sums(weights, weights)).information
        working, plain = self._working(penalty), None
        if not family.is_quadratic:
            start = np.append(self._problem.start, np.zeros(space.dimension - 1))
            objective = working._objective(space, design, start)
            plain = self._maximise(space, objective, gram, 1.0 if penalty is None else penalty)
        given = working._conditional(space, design)
        mixed = Mixed.begun(self, space, groupings, gram, penalty, given, plain)
        current, bounds = self, self._dispersions
        for _ in range(_MOST_ROUNDS):
            if family.attributes or bounds != mixed.at.dispersions:
                mixed = mixed.under(current._working(penalty)._conditional(space, design), bounds)
            mixed = mixed.settled()
            found, mean = mixed.maximum, partial(getattr, mixed.rows, "mean")
            current, change = current._updated(found, mean, found.edf)
            if change < _SETTLED / 10:
                break
            bounds = current._dispersions
        is_wide = working is not self or (penalty != 0 and self._is_overdispersed(found, mean))
        mixed = mixed.tempered(is_wide)
        mean = partial(getattr, mixed.rows, "mean")
        result = mixed.result(is_wide or not self.is_nominal, self._problem.scale)
        fit = current._finished(result.maximum, mean)
        if family.has_dispersion and fit.clusters:
            # A sandwich changes no variance.
            fit = replace(fit, context=current._finished(result.nominal, mean).context)
        value = current._log_likelihood(replace(found, value=result.peak)) + result.log_volume
        return result.added_to(replace(fit, log_likelihood=self.data.weight_unit * value))

    def residuals(self, fit: Fit[Noise]) -> Floats | None:
        noise, data = fit.context, self.data
        if noise.dispersion < 1e-10 * self._problem.dispersion_unit:
            # What is left is rounding error.
            return None
        eta = fit.eta(data.matrix, self.runner.threads)[:, 0]
        mean = noise.family.mean(eta if data.offset is None else eta + data.offset)
        scores = (data.target - mean) * noise.family.precision(mean)
        scores = scores if self.trials is None else scores * self.trials
        return scores[None] / (np.abs(scores).max() or 1)

    # The coefficients, with the family's parameters held

    def _gram(self, space: Space, design: _core.SplineDesign, information: Floats) -> Floats:
        """Where all rows start with the same curvature, the information is a multiple of it."""
        if self._problem.offsets is None and self.trials is None and self.family.is_canonical:
            return information
        weights = self.data.row_weights
        return space.from_local(design.sums(weights, weights)).information

    def _plain_maximum(
        self,
        space: Space,
        design: _core.SplineDesign,
        objective: Objective,
        gram: Floats,
        penalty: Strength,
    ) -> Maximum:
        """With a sandwich only if weights or clusters call for one."""
        sandwich = None if self.is_nominal else self._sandwich(space, design, objective.start)
        return self._maximise(space, objective, gram, penalty, sandwich)

    def _quasi_maximum(
        self,
        space: Space,
        design: _core.SplineDesign,
        objective: Objective,
        gram: Floats,
        penalty: Strength,
    ) -> Maximum:
        """With a sandwich also if the family's variance is not to be trusted."""
        working = self._with(self.family.guarded(self.data))
        if working is not self:
            objective = working._objective(space, design, objective.start)
        elif self.is_nominal:
            found = self._maximise(space, objective, gram, penalty)
            if not self._is_overdispersed(found, self._means(design, found)):
                return found
        sandwich = working._sandwich(space, design, objective.start)
        found = self._maximise(space, objective, gram, penalty, sandwich)
        if working is self:
            return found
        return replace(found, value=self._value(space, design, found.function.coefficients))

    def _sandwich(self, space: Space, design: _core.SplineDesign, start: Floats) -> Sandwich:
        first = self._first_scale(self._mean(design, space.to_local(start)))
        return Sandwich(partial(self._meat, space, design), first * self._first_cluster_effect)

    def _means(self, design: _core.SplineDesign, found: Maximum) -> Means:
        return cache(partial(self._mean, design, found.function.local))

    def _value(self, space: Space, design: _core.SplineDesign, coefficients: Floats) -> float:
        return self._evaluate(space, design, coefficients, False).value

    def _working(self, penalty: Strength) -> Self:
        return self if penalty == 0 else self._with(self.family.guarded(self.data))

    def _conditional(
        self, space: Space, design: _core.SplineDesign
    ) -> Callable[[Floats], Responses]:
        problem, zeros = self._problem, np.zeros(len(self.data))
        known, weights = (
            zeros if problem.offsets is None else problem.offsets,
            self._by_trial.row_weights,
        )

        def at(coefficients: Floats) -> Responses:
            eta = multiply(design, space.to_local(coefficients))[:, 0] + known
            return Responses(zeros, space, design, self.family, problem.y, weights, eta)

        return at

    @property
    def _dispersions(self) -> tuple[float, float]:
        """The least and the most that the dispersion of a mixed model may be."""
        if fitted := self.family.fitted_dispersion:
            return fitted, fitted
        if self.family.is_quadratic:
            return LEAST, np.inf
        return (0, np.inf) if self.family.has_dispersion else (1, 1)

    # The family's parameters, with the coefficients held

    def _updated(self, found: Maximum, mean: Means, adjustment: float) -> tuple[Self, float]:
        """The likelihood with its own parameters estimated anew, and how far they moved.

        The estimate allows for ``adjustment`` degrees of freedom in the means.
        """
        if not self.family.attributes:
            return self, 0.0
        family = self.family.refitted(self._problem, mean(), self.data, adjustment)
        change = abs(np.log(family.kernel[1] / self.family.kernel[1]))
        return self._with(family), float(change)

    def _with(self, family: Family) -> Self:
        if family == self.family:
            return self
        return replace(self, family=family, sibling=self.sibling or self)

    # The dispersion

    def _pearson(self, mean: Floats) -> float:
        return self._by_trial.total(((self._problem.y - mean) / self.family.deviation(mean)) ** 2)

    def _is_overdispersed(self, found: Maximum, mean: Means) -> bool:
        """Whether Pearson's statistic clearly exceeds the dispersion that the fit assumed."""
        data, family = self.data, self.family
        if family.is_quadratic or family.least_dispersion is None:
            return False
        assumed = family.least_dispersion or found.phi
        # Farrington's (1996) term, without which a few rare events would decide.
        pearson = self._pearson(mean()) - data.total(family.skew(self._problem.y, mean()))
        excess = pearson / assumed - (data.size - found.edf)
        return bool(excess > _CLEAR * np.sqrt(2 * data.size * self._weight_effect))

    def _dispersion(self, found: Maximum, mean: Means) -> tuple[float, float]:
        """Pearson's estimate for the standardised response, and its degrees of freedom."""
        family, size = self.family, self.data.size
        if not (family.has_dispersion or (found.clusters and self._is_overdispersed(found, mean))):
            return 1.0, np.inf
        pearson = found.deviance if family.is_quadratic else self._pearson(mean())
        freedom = max(size - found.edf, 1)
        dispersion = family.fitted_dispersion or pearson / freedom
        if found.clusters:
            freedom = min(freedom, found.clusters - 1)
            if family.is_quadratic:
                # The fit has absorbed phi of the residual sum of squares for each degree.
                dispersion = (pearson + found.edf * found.phi) / size
        return max(dispersion, family.least_dispersion or LEAST_DISPERSION), freedom

    # The result

    def _design_effect(self, found: Maximum) -> float:
        """Phi, less the dispersion that the log-likelihood already holds."""
        if not found.clusters:
            return 1.0
        if not self.family.has_dispersion:
            return found.phi
        held = self.family.fitted_dispersion or found.deviance / self.data.size
        return found.phi / max(held, LEAST_DISPERSION)

    def _log_likelihood(self, found: Maximum) -> float:
        """With the constants that the solver leaves out."""
        value = self.family.log_likelihood(found.value, self._problem, self.data)
        if (trials := self.trials) is None or self.family.has_dispersion:
            return value
        ones = self.data.target * trials
        return value - self.data.total(betaln(ones + 1, trials - ones + 1) + np.log1p(trials))

    def _finished(self, found: Maximum, mean: Means) -> Fit[Noise]:
        """The fit in the units of the response."""
        data, family, problem = self.data, self.family, self._problem
        dispersion, freedom = self._dispersion(found, mean)
        noise = Noise(
            family,
            float(max(dispersion * problem.dispersion_unit, np.finfo(float).tiny)),
            freedom,
            found.deviance * problem.dispersion_unit * data.weight_unit,
            has_offset=data.offset is not None,
        )
        notes = []
        if not family.has_dispersion and dispersion > 1:
            notes.append(f"The counts are overdispersed: {dispersion:.3g} times the variance.")
        # A sandwich's covariance already holds the dispersion.
        inflation = 1 if found.clusters else dispersion
        return replace(
            self._fitted(found, self._log_likelihood(found), noise, *notes),
            function=found.function.rescaled(problem.scale, problem.shift, inflation),
            design_effect=self._design_effect(found),
            prior_variances=np.minimum(found.prior_variances, 1e8) * problem.scale**2,
            extra_parameters=family.has_dispersion + len(family.attributes),
        )
