"""Grows a space where the residuals clearly ask for more, and the larger fit is better."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from condist._typing import Floats
from condist.sampling.times import has_level
from condist.splines.likelihoods.base import Likelihood, Strength
from condist.splines.likelihoods.fit import Fit
from condist.splines.selection.candidate import Candidate
from condist.splines.selection.residual_tests import (
    missing_detail,
    suggested_pairs,
    varying_effects,
)
from condist.splines.solver.newton import NoMaximumError
from condist.splines.space.layout import TooLargeError, position_of
from condist.terms import Terms, added, random

#: The tests of all pairs take time as the square of the columns.
_MOST_COLUMNS = 60
#: Between Akaike's price for a degree of freedom and Schwarz's.
_PRICE = 1.5


def grown[Context](
    likelihood: Likelihood[Context],
    candidate: Candidate,
    fit: Fit[Context],
    penalty: Strength,
    may_interact: bool,
) -> Fit[Context]:
    """Fit each proposal in turn, and go on from it if it is clearly better.

    Interactions come before finer knots, which would otherwise mimic them on clustered data.
    """
    if not (may_interact or any(spec.is_automatic for spec in candidate.terms.specs)):
        return fit
    pairs = [_interacting, _varying] * may_interact
    residuals = likelihood.residuals(fit)
    for propose in [_unwarped, *pairs, _finer]:
        if residuals is None or (larger := propose(likelihood, candidate, fit, residuals)) is None:
            continue
        with suppress(NoMaximumError, TooLargeError):
            other = larger.fit(likelihood, penalty)
            gain = (other.log_likelihood - fit.log_likelihood) / other.weight_unit
            if gain > _PRICE * other.design_effect * (other.parameters - fit.parameters):
                candidate, fit, residuals = larger, other, likelihood.residuals(other)
    return fit


def _unwarped(
    likelihood: Likelihood[Any], candidate: Candidate, fit: Fit[Any], residuals: Floats
) -> Candidate | None:
    """Skewed columns in their own units, in which an effect may be a straight line."""
    is_warped = any(margin.warp for margin in fit.function.space.margins)
    return candidate.varied(warps=False) if is_warped else None


def _finer(
    likelihood: Likelihood[Any], candidate: Candidate, fit: Fit[Any], residuals: Floats
) -> Candidate | None:
    """More automatic knots where the residuals show detail."""
    layout, detail = candidate.layout(likelihood), dict(candidate.resolution.detail)
    space, data = fit.function.space, likelihood.data
    # A season that the knots miss looks like dependence over time, and must not hide behind it.
    effect = fit.cluster_effect if data.time is None or data.groups is not None else 1
    for k, (j, spec) in enumerate(zip(layout.positions, layout.specs, strict=True)):
        variable, margin = likelihood.variables[j], space.margins[k]
        if spec.is_automatic and variable.sample.count_distinct(margin.rank + 1) > margin.rank:
            times = missing_detail(margin, variable, residuals, data, effect)
            if times > 1:
                # The knots of a surface multiply those of its other variable.
                detail[j] = detail.get(j, 1) * (2 if layout.orders[k] > 1 else times)
    return None if detail == candidate.resolution.detail else candidate.varied(detail=detail)


def _interacting(
    likelihood: Likelihood[Any], candidate: Candidate, fit: Fit[Any], residuals: Floats
) -> Candidate | None:
    """The main effects with the pairs that score tests suggest, or None if they suggest none."""
    effects = [Terms(((spec,),)) for spec in candidate.terms.specs]
    is_additive = all(len(product) == 1 for product in candidate.terms.products)
    if not (is_additive and 1 < len(effects) <= _MOST_COLUMNS):
        return None
    margins = fit.function.space.margins[: len(effects)]
    pairs = [
        effects[a] * effects[b]
        for a, b in suggested_pairs(margins, likelihood.data, residuals, fit.cluster_effect)
    ]
    return replace(candidate, terms=added([candidate.terms, *pairs])) if pairs else None


def _varying(
    likelihood: Likelihood[Any], candidate: Candidate, fit: Fit[Any], residuals: Floats
) -> Candidate | None:
    """Random slopes, and products with factors, that score tests suggest."""
    data, specs, effects = likelihood.data, candidate.terms.specs, []
    if fit.effect is None or len(specs) > _MOST_COLUMNS:
        return None
    # The level of a series has its own slopes in time.
    dated = data.schema.clock.column if data.schema.clock and has_level(data) else None
    pairs = [p for p in zip(specs, fit.function.space.margins, strict=True) if p[1].column != dated]
    groupings = {part.grouping.columns[0]: part.grouping for part in fit.effect.parts}
    for spec in candidate.effects.specs:
        places = groupings[position_of(spec, data.schema.labels)].places(data.matrix) + 1
        found = [
            pairs[k][0] for k in varying_effects(places, [m for _, m in pairs], data, residuals)
        ]
        effects.append(random(spec.variable, [s.variable for s in found if not s.has_levels]))
        effects += [Terms(((spec, other),)) for other in found if other.has_levels]
    return (
        None if added(effects) == candidate.effects else replace(candidate, effects=added(effects))
    )
