"""Chooses the space of a fit: the largest that can be fitted, and then whatever pays."""

from dataclasses import replace
from typing import Any

from condist.splines.likelihoods.base import Likelihood, Strength
from condist.splines.likelihoods.fit import Fit
from condist.splines.selection.candidate import Candidate
from condist.splines.selection.defaults import default_candidates
from condist.splines.selection.effects import separated
from condist.splines.selection.growth import grown
from condist.splines.solver.newton import NoMaximumError
from condist.splines.space.filling import Resolution
from condist.splines.space.layout import position_of
from condist.terms import Role, Terms, added, linear


def select[Context](
    likelihood: Likelihood[Context], terms: Terms | None, penalty: Strength
) -> Fit[Context]:
    """The fit of the user's terms, or of default ones, with the knots left open filled in."""
    notes: list[str] = []
    if terms is None:
        candidates, notes = default_candidates(likelihood)
    else:
        resolution = Resolution({}, is_stated=True)
        candidates = [Candidate(_with_indicators(likelihood, terms), resolution)]
        if any(spec.kind == "random" for spec in terms.specs):
            likelihood = replace(likelihood, states_effects=True)
    for k, candidate in enumerate(candidates):
        fixed, effects = separated(likelihood, candidate.terms)
        candidates[k] = replace(candidate, terms=fixed, effects=effects)
    if any(spec.is_automatic for spec in candidates[-1].terms.specs):
        fewer = (dict.fromkeys(range(len(likelihood.variables)), share) for share in (0.3, 0))
        candidates += [candidates[-1].varied(detail=detail) for detail in fewer]
    for candidate in candidates:
        try:
            fit = candidate.fit(likelihood, penalty)
        except NoMaximumError as error:
            failure = error
        else:
            fit = grown(likelihood, candidate, fit, penalty, may_interact=terms is None)
            return replace(fit, notes=(*notes, *fit.notes), is_selected=not terms)
    raise failure


def _with_indicators(likelihood: Likelihood[Any], terms: Terms) -> Terms:
    """The terms, and an effect of being missing for each of their columns that has gaps."""
    schema = likelihood.data.schema
    if not schema.gaps:
        return terms
    labels, effects = schema.labels, []
    marks = dict(zip(schema.gaps, labels[schema.width :], strict=False))
    for spec in terms.specs:
        if not isinstance(spec.variable, Role) and spec.variable not in labels[schema.width :]:
            position = position_of(spec, labels[: schema.width])
            if isinstance(spec.variable, int):
                # Indicators would shift a position that counts from the end.
                terms = terms.renamed(spec.variable, position)
            if position in marks and not terms.spec_of(marks[position]):
                effects.append(linear(marks[position]))
    if likelihood.cancelled == "covariates" and (axis := terms.spec_of(likelihood.role or "")):
        effects = [effect * Terms(((axis,),)) for effect in effects]
    return added([terms, *effects])
