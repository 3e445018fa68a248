"""Generalised regression: y follows a family whose mean is the inverse link of eta + offset."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, Self

import numpy as np
from scipy.special import betaln

from condist import _core
from condist._typing import Floats
from condist.forecast.drift import Drift
from condist.splines.likelihoods.base import Strength
from condist.splines.likelihoods.families import Binomial
from condist.splines.likelihoods.family import LEAST_DISPERSION, Family
from condist.splines.likelihoods.fit import Fit
from condist.splines.likelihoods.quasi_likelihood import QuasiLikelihood
from condist.splines.solver.evidence import Sandwich
from condist.splines.solver.newton import Objective
from condist.splines.space.tensor import Space
from condist.storage import Record

#: Gives the fitted means, which most fits never need.
type Means = Callable[[], Floats]

#: An excess of Pearson's statistic is clear at this many standard errors.
_CLEAR = 3
#: The kurtosis of a standardised response beyond that of an exponential one, which is 9.
_HEAVY = 12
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
    drift: Drift | None = None


@dataclass(frozen=True)
class Regression(QuasiLikelihood[Noise]):
    """The fit, in turn with the family's parameters and the evidence, and Pearson's dispersion."""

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
        sandwich = Sandwich(
            partial(working._meat, space, design), first * self._first_cluster_effect
        )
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
        weighted = squares if self.data.weights is None else self.data.weights * squares
        return float(weighted @ squares) > _HEAVY * self.data.size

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
