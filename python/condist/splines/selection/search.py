"""Chooses the space of a fit: the largest default that can be fitted, and then what pays."""

from collections.abc import Iterator
from dataclasses import replace

from condist.splines.likelihoods.base import Context, Fit, Likelihood, Strength
from condist.splines.selection.candidate import Candidate
from condist.splines.selection.growth import grown
from condist.splines.solver.newton import NoMaximumError
from condist.splines.space.layout import TooLargeError
from condist.terms import Terms, factor, linear, spline


def select(likelihood: Likelihood[Context], terms: Terms | None, penalty: Strength) -> Fit[Context]:
    """The fit of the user's terms, or of default ones, with the knots left open filled in."""
    for candidate in _shrinking(likelihood, terms):
        try:
            fit = candidate.fit(likelihood, penalty)
        except (NoMaximumError, TooLargeError) as error:
            failure = error
        else:
            return grown(likelihood, candidate, fit, penalty, may_interact=terms is None)
    raise failure


def _shrinking(likelihood: Likelihood[Context], terms: Terms | None) -> Iterator[Candidate]:
    """Spaces from the largest to the smallest."""
    for each in [terms] if terms else likelihood.default_terms(_main_effects(likelihood)):
        yield (candidate := Candidate(each))
    if any(spec.is_automatic for spec in each.specs):
        for share in 0.3, 0:
            yield replace(candidate, detail=dict.fromkeys(range(len(likelihood.variables)), share))


def _main_effects(likelihood: Likelihood[Context]) -> list[Terms]:
    columns = [variable for variable in likelihood.variables if variable.position is not None]
    curve = spline if len(columns) <= likelihood.most_splines else linear
    return [(factor if column.categories else curve)(j) for j, column in enumerate(columns)]
