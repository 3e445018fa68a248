"""Generalised regression: y follows a family whose mean is the inverse link of eta + offset."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, Self, TypeAlias

import numpy as np
from scipy.special import betaln

from condist import _core
from condist._typing import Floats, Integers
from condist.data import Dataset
from condist.splines.likelihoods.base import Likelihood, Strength
from condist.splines.likelihoods.families import Binomial
from condist.splines.likelihoods.family import LEAST_DISPERSION, Family, Standardised
from condist.splines.likelihoods.fit import Fit
from condist.splines.solver.ascent import Evaluate
from condist.splines.solver.evidence import Sandwich
from condist.splines.solver.newton import Objective
from condist.splines.space.tensor import Derivatives, Space, multiply
from condist.storage import Record

#: Gives the fitted means, which most fits never need.
Means: TypeAlias = Callable[[], Floats]

#: An excess of Pearson's statistic is clear at this many standard errors.
_CLEAR = 3
#: The kurtosis of a standardised response beyond that of an exponential one, which is 9.
_HEAVY = 12
#: A row that the fit passes through shows nothing of its error, which this keeps finite.
_MOST_LEVERAGE = 0.9999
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


@dataclass(frozen=True)
class Regression(Likelihood[Noise]):
    """The quasi-likelihood of McCullagh and Nelder (1989), with Pearson's dispersion."""

    family: Family
    #: For proportions, the number of trials in each row.
    trials: Floats | None = None

    @property
    def events(self) -> float:
        return self.family.events(self._by_trial)

    @cached_property
    def is_nominal(self) -> bool:
        # Nothing says how precise a proportion without trials is.
        y, is_bare = self.data.target, isinstance(self.family, Binomial) and self.trials is None
        return super().is_nominal and not (is_bare and ((y > 0) & (y < 1)).any())

    def fit(self, space: Space, penalty: Strength) -> Fit[Noise]:
        data, design, start = self.data, self._design(space), np.zeros(space.dimension)
        start[0] = self._problem.start
        first = self._evaluate(space, design, start, True)
        # Where all rows have the same curvature, the information is a multiple of the Gram matrix.
        gram = first.information
        if not (self._problem.offsets is None and self.trials is None and self.family.is_canonical):
            gram = space.from_local(design.sums(data.row_weights, data.row_weights)).information
        current, objective = self, self._objective(space, design, start, first)
        for _ in range(_MOST_ROUNDS):
            fit, mean = current._fit_family(space, design, objective, gram, penalty)
            other, change = current._updated(fit, mean, penalty)
            is_last = change < (_SETTLED if penalty is None else _EXACT)
            if other.family != current.family:
                value = other._value(space, design, fit.function.coefficients)
                fit = replace(fit, log_likelihood=value)
            if is_last:
                break
            current, start = other, fit.function.coefficients
            objective = replace(other._objective(space, design, start), guess=fit.log_strengths)
        return other._finished(fit, mean)

    def _fit_family(
        self,
        space: Space,
        design: _core.SplineDesign,
        objective: Objective,
        gram: Floats,
        penalty: Strength,
    ) -> tuple[Fit[Any], Means]:
        """The fit with the family's parameters held, and its means."""
        working = self if penalty == 0 else self._with(self.family.guarded(self.data))
        if self.is_nominal and working is self and (penalty == 0 or not self._has_heavy_tails):
            fit = self._maximise(space, objective, gram, penalty)
            mean = cache(partial(self._mean, design, fit.function.local))
            # Plain maximum likelihood takes the family at its word.
            if penalty == 0 or not self._is_overdispersed(fit, mean):
                return fit, mean
        if working is not self:
            objective = working._objective(space, design, objective.start)
        first = working._first_scale(self._mean(design, space.to_local(objective.start)))
        sandwich = Sandwich(partial(working._meat, space, design), first)
        fit = self._maximise(space, objective, gram, penalty, sandwich)
        if working is not self:
            value = self._value(space, design, fit.function.coefficients)
            fit = replace(fit, log_likelihood=value)
        return fit, cache(partial(self._mean, design, fit.function.local))

    def _updated(self, fit: Fit[Any], mean: Means, penalty: Strength) -> tuple[Self, float]:
        """The likelihood with its own parameters estimated anew, and how far they moved."""
        if not self.family.attributes:
            return self, 0.0
        family = self.family.refitted(self._problem.y, mean(), self.data, fit.edf * (penalty != 0))
        change = abs(np.log(family.kernel[1] / self.family.kernel[1]))
        return self._with(family), float(change)

    def _value(self, space: Space, design: _core.SplineDesign, coefficients: Floats) -> float:
        return self._evaluate(space, design, coefficients, False).value

    @cached_property
    def _has_heavy_tails(self) -> bool:
        """Whether a few responses hold so much of a sum of squares that a fit could chase them."""
        if not self.family.is_quadratic:
            return False
        squares = self._problem.y**2
        return self.data.mean(squares * squares) > _HEAVY

    def _with(self, family: Family) -> Self:
        if family == self.family:
            return self
        other = replace(self, family=family)
        vars(other)["clusters"] = self.clusters
        return other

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

    @cached_property
    def _problem(self) -> Standardised:
        return self.family.standardise(self._by_trial)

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
            some, problem = (
                replace(self, data=self._by_trial.take(rows), trials=None),
                self._problem,
            )
            offsets = None if problem.offsets is None else problem.offsets[rows]
            # The rows keep the units of the whole, but have a perfect fit of their own.
            own = problem._replace(y=problem.y[rows], offsets=offsets, saturated=0.0)
            vars(some)["_problem"] = own
            part = partial(some._evaluate, space, some._design(space))
            mean = family.mean(np.full(len(rows), start[0]) + (0 if offsets is None else offsets))
            deviance = some.data.total(family.unit_deviance(own.y, mean))
            constant = np.append(start[0], 0 * start[1:])
            vars(some)["_problem"] = own._replace(
                saturated=part(constant, False).value + deviance / 2
            )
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
        return self._by_trial.total(((self._problem.y - mean) / self.family.deviation(mean)) ** 2)

    def _is_overdispersed(self, fit: Fit[Any], mean: Means) -> bool:
        """Whether Pearson's statistic clearly exceeds the dispersion that the fit assumed."""
        data, family = self.data, self.family
        if family.is_quadratic or family.least_dispersion is None:
            return False
        assumed = family.least_dispersion or fit.scale / data.weight_unit
        # Farrington's (1996) term, without which a few rare events would decide.
        pearson = self._pearson(mean()) - data.total(family.skew(self._problem.y, mean()))
        excess = pearson / assumed - (data.size - fit.edf)
        return bool(excess > _CLEAR * np.sqrt(2 * data.size * self._weight_effect))

    def _finished(self, fit: Fit[Any], mean: Means) -> Fit[Noise]:
        """The fit in the units of the response, with its dispersion."""
        data, family, problem = self.data, self.family, self._problem
        deviance, is_measured = max(-2 * fit.log_likelihood, 0), fit.clusters is not None
        dispersion, freedom, notes = 1.0, np.inf, fit.notes
        if family.has_dispersion or (is_measured and self._is_overdispersed(fit, mean)):
            pearson = deviance if family.is_quadratic else self._pearson(mean())
            freedom = max(data.size - fit.edf, 1)
            dispersion = family.fitted_dispersion or pearson / freedom
            if is_measured and family.is_quadratic:
                # The fit has absorbed phi of the residual sum of squares for each degree.
                dispersion = (pearson + fit.edf * fit.scale / data.weight_unit) / data.size
            freedom = min(freedom, (fit.clusters or np.inf) - 1)
            dispersion = max(dispersion, family.least_dispersion or LEAST_DISPERSION)
            if not family.has_dispersion and dispersion > 1:
                notes += (f"The counts are overdispersed: {dispersion:.3g} times the variance.",)
        scale = fit.scale if is_measured else data.weight_unit
        if family.has_dispersion and is_measured:
            # The log-likelihood already holds the dispersion that maximises it.
            scale /= family.fitted_dispersion or max(deviance / data.size, LEAST_DISPERSION)
        value = family.log_likelihood(fit.log_likelihood, problem, data)
        if (trials := self.trials) is not None:
            ones = data.target * trials
            value -= data.total(betaln(ones + 1, trials - ones + 1) + np.log1p(trials))
        in_units = float(max(dispersion * problem.dispersion_unit, np.finfo(float).tiny))
        deviance *= problem.dispersion_unit * data.weight_unit
        spread, priors = 1 if is_measured else dispersion, fit.prior_variances
        return replace(
            fit,
            function=fit.function.rescaled(problem.scale, problem.shift, spread),
            log_likelihood=data.weight_unit * value,
            context=Noise(family, in_units, freedom, deviance, data.offset is not None),
            scale=scale,
            notes=notes,
            prior_variances=None if priors is None else np.minimum(priors, 1e8) * problem.scale**2,
            extra_parameters=family.has_dispersion + len(family.attributes),
        )


def _expanded(evaluate: Evaluate, at_zero: Derivatives) -> Evaluate:
    """A quadratic without a pass over the rows, unless the fit is so close that digits cancel."""

    def expanded(coefficients: Floats, full: bool) -> Derivatives:
        gradient = at_zero.gradient - at_zero.information @ coefficients
        value = float(at_zero.value + (at_zero.gradient + gradient) @ coefficients / 2)
        if value > 1e-3 * at_zero.value:
            return evaluate(coefficients, full)
        return Derivatives(value, gradient, at_zero.information)

    return expanded
