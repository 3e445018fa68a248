"""Fits a function together with random effects, for any likelihood that can be given those.

The variances and the coefficients maximise the marginal likelihood, in turn with the choice of the
smoothing at fixed variances. A sandwich comes last, so it never changes a variance.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from condist._typing import Floats
from condist.splines.likelihoods.base import Likelihood, Strength
from condist.splines.likelihoods.fit import Fit, Maximum
from condist.splines.solver.evidence import Sandwich
from condist.splines.solver.integrals import Conditional, Exact, Integrand, Laplace
from condist.splines.solver.levels import Levels
from condist.splines.solver.mixed_errors import (
    Errors,
    cluster_meat,
    likelihood_ratio_test,
    null_fit,
    score_test,
)
from condist.splines.solver.newton import Objective
from condist.splines.solver.variances import LEAST, Covariances, Marginal, ascended, remaining_gain
from condist.splines.space.effect import RandomEffect, RandomEffects
from condist.splines.space.grouping import Grouping
from condist.splines.space.tensor import Derivatives, Space

#: A stated model ends within 0.001 standard errors of its maximum.
_LAST_DECREMENT = 1e-6
#: The smoothing is final once it lets the variances gain less than this.
_SETTLED, _MOST_ROUNDS = 0.01, 20
#: Quadrature takes more nodes where the effects are less certain, up to this many.
_MOST_NODES = 25


class Result(NamedTuple):
    """A mixed model, in the solver's units."""

    maximum: Maximum
    #: The same without a sandwich.
    nominal: Maximum
    effects: RandomEffects
    #: The marginal log-likelihood is the first over the dispersion, plus the second.
    peak: float
    log_volume: float
    variance_count: int

    def added_to[Context](self, fit: Fit[Context]) -> Fit[Context]:
        count = fit.extra_parameters + self.variance_count
        return replace(
            fit, effect=self.effects, extra_parameters=count, relative_price=1 / fit.design_effect
        )


@dataclass(frozen=True, eq=False)
class Mixed:
    """A model with random effects, at the best variances and smoothing found so far."""

    likelihood: Likelihood[Any]
    groupings: list[Grouping]
    gram: Floats
    penalty: Strength
    at: Marginal
    found: Maximum | None
    #: The rows of the data from which the conditional likelihood's own rows come.
    taken: Any

    @classmethod
    def begun(
        cls,
        likelihood: Likelihood[Any],
        space: Space,
        groupings: list[Grouping],
        gram: Floats,
        penalty: Strength,
        conditional: Callable[[Floats], Conditional],
        plain: Maximum | None,
        taken: Any = slice(None),
    ) -> Self:
        """From the ``plain`` fit without effects, which a quadratic does not need."""
        matrix = likelihood.data.matrix[taken]
        groupings = sorted(groupings, key=lambda grouping: -np.prod(grouping.shape))
        counts, widths = zip(*(shapes := [each.shape for each in groupings]), strict=True)
        levels = Levels([grouping.locate(matrix) for grouping in groupings], shapes)

        def counted(coefficients: Floats) -> Conditional:
            likelihood.runner.on_pass()
            return conditional(coefficients)

        integrand = Integrand(space, levels, counted, plain is None)
        floors, size = LEAST * np.array(counts) / likelihood.data.size, likelihood.data.size
        covariances = Covariances.of(list(widths), [each.is_product for each in groupings], floors)
        roots, weak = [np.eye(width) / 2 for width in widths], np.zeros(space.dimension)
        if plain is None:
            at = Marginal(
                Exact.of(integrand, roots), covariances, weak, size, (LEAST, np.inf), True
            )
        else:
            start = plain.function.coefficients, np.zeros(levels.spans[-1].stop)
            at = Marginal(Laplace.of(integrand, roots, *start), covariances, weak, size, (1, 1))
        return cls(likelihood, groupings, gram, penalty, at, plain, taken)

    def under(
        self, conditional: Callable[[Floats], Conditional], dispersions: tuple[float, float]
    ) -> Self:
        """The same point in another family, whose dispersion lies between these bounds."""
        integrand = replace(self.at.integral.integrand, conditional=conditional)
        at = replace(self.at, integral=replace(self.at.integral, integrand=integrand), nodes=0)
        return replace(self, at=replace(at, dispersions=dispersions).at(self.at.point))

    def settled(self) -> Self:
        """At the maximum."""
        at, guess = self.at, None
        enough = _LAST_DECREMENT if self.likelihood.states_effects else _SETTLED
        # The first variances are sought under a weak penalty, which takes no search.
        weak = replace(self, penalty=1.0 if self.penalty is None else self.penalty)
        found = self.found or weak._maximum(at, at.integral.information, None)
        for round_ in range(_MOST_ROUNDS):
            at, coefficients = self._penalised(at, found), found.function.coefficients
            if not (at.is_quadratic or np.array_equal(coefficients, at.coefficients)):
                at = at.at(np.append(coefficients, at.entries))
            before = _with_quadrature(at)
            at = ascended(before, enough)
            found = self._maximum(at, at.integral.information, guess)
            guess, shares = found.log_strengths, found.freedom[found.freedom != 0]
            if (shares > 0.999).all() or (round_ and at.value - before.value < _SETTLED):
                break
        return replace(self, at=at, found=found)

    def tempered(self, is_wide: bool = False) -> Self:
        """Unless the model is stated, under the variance that the rows' scores show.

        Sampling weights, copies of rows or a variance that ``is_wide`` for the family would
        otherwise pass for differences between levels.
        """
        likelihood, data, at = self.likelihood, self.likelihood.data, self.at
        copies = (
            clusters if (clusters := likelihood.clusters) and clusters.source == "repeats" else None
        )
        if likelihood.states_effects or not (is_wide or copies or likelihood._weight_effect > 1):
            return self
        owners = (copies.labels if copies else np.arange(len(data)))[self.taken]
        scores = np.bincount(owners, self.rows.terms[1] / np.sqrt(data.counts[self.taken]))
        # As in HC3, since a fit that follows its heavy rows hides their errors.
        left = max(1 - self.maximum.edf / (len(copies) if copies else data.size), 1 / 2)
        if (
            shown := float(scores @ scores / self.rows.curvatures.sum()) / left**2
        ) <= at.dispersion:
            return self
        at = replace(at, dispersions=(shown, shown), nodes=0).at(at.point)
        return replace(self, at=at, found=None).settled()

    @cached_property
    def rows(self) -> Conditional:
        """The likelihood at the fitted function and effects."""
        assert self.found is not None
        return self._rows(self.at, self.found.function.coefficients)

    @cached_property
    def maximum(self) -> Maximum:
        assert self.found is not None
        value = float(self.rows.terms[0].sum())
        if self.at.dispersion == LEAST and self.at.entries.max() > 1:
            # The levels explain everything, so their variances are relative to the least noise.
            value = -LEAST * (self.likelihood.data.size - self.found.edf - sum(self._edfs)) / 2
        return replace(self.found, value=value, effect_edf=sum(self._edfs))

    def result(self, is_robust: bool, unit: float = 1.0) -> Result:
        """With sandwich errors if it ``is_robust``. ``unit`` is that of eta."""
        at, likelihood, found = self.at, self.likelihood, self.maximum
        errors = Errors.of(at, found.freedom if likelihood.states_effects else None)
        if is_robust or errors.information is not at.integral.information:
            sandwich = None
            if is_robust:
                first = found.phi * likelihood._weight_effect * likelihood._first_cluster_effect
                sandwich = Sandwich(self._meat, first)
            found = self._maximum(at, errors.information, found.log_strengths, sandwich)
            value = self._rows(at, found.function.coefficients).terms[0].sum()
            found = replace(found, value=float(value), effect_edf=sum(self._edfs))

        integral, levels, variance = at.integral, at.integral.levels, at.dispersion * unit**2
        values = levels.split(unit * integral.effects(found.function.coefficients))
        parts = [
            RandomEffect(
                grouping,
                values[k][..., 0],
                variance * at.covariance(k),
                self._edfs[k],
                self._test(k, is_robust, errors),
                unit**2 * errors.of_variances(k, grouping.to_units),
                errors.level_freedom(k),
            )
            for k, grouping in enumerate(self.groupings)
        ]
        local = integral.factor.solve(
            integral.standard(integral.integrand.local_cross(integral.rows))
        )
        upper = levels.posterior(integral.factor, integral.roots)
        effects = RandomEffects(
            tuple(parts),
            (variance * upper.data, upper.indices, upper.indptr),
            levels.times(integral.roots, local),
            errors.covariances if likelihood.states_effects else None,
        )
        return Result(found, self.maximum, effects, *self._likelihood(found), len(at.entries))

    def _maximum(
        self,
        at: Marginal,
        information: Floats,
        guess: Floats | None,
        sandwich: Sandwich | None = None,
    ) -> Maximum:
        """The fit of the function at these variances."""
        integral, (low, high) = at.integral, at.dispersions
        known, nearby = (
            low if low == high and sandwich is None else 1,
            integral.nearby(at.dispersion),
        )

        def evaluate(coefficients: Floats, full: bool) -> Derivatives:
            return Derivatives(*nearby(coefficients), information).times(1 / known)

        size, least = self.likelihood.data.size, low * (low > LEAST) if low < high else None
        objective = Objective(
            evaluate, integral.coefficients, size, least, is_quadratic=True, guess=guess
        )
        space = integral.integrand.space
        found = self.likelihood._maximise(space, objective, self.gram, self.penalty, sandwich)
        function = found.function.rescaled(dispersion=1 / known)
        return replace(found, function=function, phi=known * found.phi)

    def _penalised(self, at: Marginal, found: Maximum) -> Marginal:
        variances = found.prior_variances
        diagonal = np.divide(found.phi, variances, out=0 * variances, where=variances > 0)
        free = found.freedom[diagonal < 1e-5].sum() if at.is_restricted else 0
        return replace(at, diagonal=diagonal, size=max(self.likelihood.data.size - free, 1))

    def _likelihood(self, found: Maximum) -> tuple[float, float]:
        """Restricted likelihoods cannot be compared, so the variances are sought anew."""
        at = self._penalised(replace(self.at, is_restricted=False), found)
        gain = 0.0
        if at.is_quadratic:
            gain = remaining_gain(at := ascended(at, _SETTLED))
        elif (
            np.abs(at.step.factor.T @ (found.function.coefficients - at.coefficients)).max()
            > _SETTLED
        ):
            at = at.at(np.append(found.function.coefficients, at.entries))
        return float(
            at.diagonal @ at.coefficients**2 - at.deviance
        ) / 2, at.integral.log_volume + gain

    @cached_property
    def _edfs(self) -> list[float]:
        pairs = zip(self.at.integral.shares, self.at.taken, strict=True)
        return [max(float(np.trace(shares - taken)), 0) for shares, taken in pairs]

    @staticmethod
    def _rows(at: Marginal, coefficients: Floats) -> Conditional:
        effects = at.integral.levels.matrix @ at.integral.effects(coefficients)
        return at.integral.integrand.conditional(coefficients).given(effects)

    def _test(self, k: int, is_robust: bool, errors: Errors) -> float:
        if not self.likelihood.states_effects:
            return errors.chi_square_test(k)
        # Wald's test of a variance is very cautious, so where it is decisive no refit is needed.
        if not is_robust and (p := errors.wald_test(k)) < np.finfo(float).eps:
            return p
        null = null_fit(self.at, k)
        # Groups say nothing against the model's rows, but weights and overdispersion do.
        if is_robust and (self.likelihood.clusters is None or self.likelihood._weight_effect > 1):
            scores = self._rows(null, null.coefficients).terms[1]
            return score_test(scores, *self.at.integral.levels.located[k])
        return likelihood_ratio_test(self.at, null, k)

    def _meat(self, coefficients: Floats, bread: Floats, edf: float) -> tuple[Floats, float]:
        rows, data = self._rows(self.at, coefficients), self.likelihood.data
        owners, count = self.likelihood._summing_labels(len(coefficients))
        meat = cluster_meat(self.at, rows, (owners[self.taken], count), data.size, edf)
        if self.at.dispersions == (1, 1):
            return meat, self.likelihood._weight_effect
        return meat, self.at.dispersion


def _with_quadrature(at: Marginal) -> Marginal:
    """In place of Laplace's approximation, if there is one scalar effect and no dispersion."""
    is_scalar = [width for _, width in at.integral.levels.shapes] == [1]
    if at.nodes or not (is_scalar and at.integral.rows.is_separable and at.dispersions == (1, 1)):
        return at
    at = ascended(at, 1)
    spread = np.sqrt(at.entries[0] * at.integral.factor.blocks[0].mean())
    return replace(at, nodes=int(min(4 + _MOST_NODES / 2 * spread, _MOST_NODES))).at(at.point)
