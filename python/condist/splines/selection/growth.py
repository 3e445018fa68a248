"""Grows a space for as long as the residuals clearly ask for more, and the larger fit is better."""

from dataclasses import replace
from typing import Any

from condist._typing import Floats
from condist.splines.likelihoods.base import Context, Fit, Likelihood, Strength
from condist.splines.selection.candidate import Candidate
from condist.splines.selection.residual_tests import missing_detail, suggested_pairs
from condist.splines.solver.newton import NoMaximumError
from condist.splines.space.layout import TooLargeError
from condist.terms import Terms, added

#: The tests of all pairs take time as the square of the columns.
_MOST_COLUMNS = 60
#: Between Akaike's price for a degree of freedom and Schwarz's.
_PRICE = 1.5


def grown(
    likelihood: Likelihood[Context],
    candidate: Candidate,
    fit: Fit[Context],
    penalty: Strength,
    may_interact: bool,
) -> Fit[Context]:
    """Try finer knots twice, and then interactions."""
    residuals, failed = likelihood.residuals(fit), None
    for propose in [_finer, _finer] + [_interacting] * may_interact:
        if residuals is None or propose is failed:
            continue
        failed = propose
        if (larger := propose(likelihood, candidate, fit, residuals)) is None:
            continue
        try:
            other = larger.fit(likelihood, penalty)
        except (NoMaximumError, TooLargeError):
            continue
        gain = (other.log_likelihood - fit.log_likelihood) / likelihood.data.weight_unit
        if gain > _PRICE * (other.edf - fit.edf):
            candidate, fit, residuals, failed = larger, other, likelihood.residuals(other), None
    return fit


def _finer(
    likelihood: Likelihood[Any], candidate: Candidate, fit: Fit[Any], residuals: Floats
) -> Candidate | None:
    """More automatic knots where detail is missing, or None if it is nowhere."""
    layout, detail = candidate.layout(likelihood), dict(candidate.detail)
    margins, weights = fit.function.space.margins, likelihood.data.row_weights
    for j, spec, margin in zip(layout.positions, layout.specs, margins, strict=True):
        variable, dimension = likelihood.variables[j], margin.dimension
        has_room = spec.is_automatic and variable.sample.count_distinct(dimension + 1) > dimension
        if has_room and (times := missing_detail(margin, variable, residuals, weights)) > 1:
            detail[j] = detail.get(j, 1) * times
    return None if detail == candidate.detail else replace(candidate, detail=detail)


def _interacting(
    likelihood: Likelihood[Any], candidate: Candidate, fit: Fit[Any], residuals: Floats
) -> Candidate | None:
    """The main effects with the pairs that score tests suggest, or None if they suggest none."""
    effects = [Terms(((spec,),)) for spec in candidate.terms.specs]
    if not 1 < len(effects) <= _MOST_COLUMNS:
        return None
    margins = fit.function.space.margins[: len(effects)]
    pairs = [
        effects[a] * effects[b] for a, b in suggested_pairs(margins, likelihood.data, residuals)
    ]
    return replace(candidate, terms=added([candidate.terms, *pairs])) if pairs else None
