"""Takes the random effects out of the terms, and finds their levels."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, product
from typing import Any

import numpy as np

from condist.splines.likelihoods.base import Likelihood
from condist.splines.space.grouping import Grouping, Slope
from condist.splines.space.layout import position_of
from condist.splines.space.margin import Margin
from condist.splines.space.tensor import Space
from condist.splines.space.variables import Variable
from condist.terms import MarginSpec, Name, Role, Terms, added, factor, linear

#: A level's own curve has at most this many functions, which are the smoothest.
_MOST_FUNCTIONS = 8


def separated(likelihood: Likelihood[Any], terms: Terms) -> tuple[Terms, Terms]:
    """The terms of the space, with those that the random effects imply, and the random effects.

    An effect that varies along an axis stays in the space, where each level costs basis functions.
    """
    on_axis = {s for p in terms.products if any(isinstance(s.variable, Role) for s in p) for s in p}
    taken = {spec for spec in terms.specs if spec.kind == "random"} - on_axis
    taken = taken if likelihood.takes_effects else set()
    in_products = {spec for each in terms.products if len(each) > 1 for spec in each}
    for spec in terms.specs:
        if (spec.slopes or spec.within) and spec not in taken:
            raise ValueError(
                f"Only a regression, a classifier of two classes or a survival model takes {spec}, "
                "and in no product with TIME. Write random(v) * linear(x) for independent slopes."
            )
        if spec.slopes and spec in in_products:
            raise ValueError(f"{spec} has slopes of its own, so it can be in no product.")
    if not taken:
        return terms, Terms(())
    rests = (tuple(spec for spec in each if spec not in taken) for each in terms.products)
    fixed = Terms(tuple(filter(None, rests)))
    for name in (name for spec in terms.specs for name in spec.slopes):
        labels, variable = likelihood.data.schema.labels, _variable(likelihood, name)
        used = (s for s in fixed.specs if not isinstance(s.variable, Role))
        if variable.position not in {position_of(spec, labels) for spec in used}:
            fixed = added([fixed, (factor if variable.categories else linear)(name)])
    return fixed, Terms(tuple(each for each in terms.products if taken & set(each)))


def groupings(
    likelihood: Likelihood[Any], effects: Terms, space: Space, most_levels: int | None
) -> list[Grouping]:
    """One for each random term that the products imply.

    All but the largest tell only the ``most_levels`` commonest levels apart.
    """
    found: dict[object, Grouping] = {}
    for each in effects.products:
        for term in (t for k in range(len(each)) for t in combinations(each, k + 1)):
            if any(spec.kind == "random" for spec in term):
                for key, grouping in _of_term(likelihood, term, space):
                    # An intercept that comes again with slopes is the same intercept.
                    known = found.setdefault(key, grouping)
                    slopes = tuple(dict.fromkeys(known.slopes + grouping.slopes))
                    found[key] = replace(known, slopes=slopes)
    largest = max(found.values(), key=lambda grouping: len(grouping.levels), default=None)
    return [
        each if each is largest else _commonest(each, likelihood, most_levels)
        for each in found.values()
    ]


def _of_term(
    likelihood: Likelihood[Any], term: tuple[MarginSpec, ...], space: Space
) -> Iterator[tuple[object, Grouping]]:
    """A product with a curve has one grouping for the trend, and one for the rest."""
    names = [name for spec in term if spec.has_levels for name in (spec.variable, *spec.within)]
    columns = tuple(dict.fromkeys(_variable(likelihood, name).position or 0 for name in names))
    values, codes = likelihood.data.matrix[:, columns], np.zeros(len(likelihood.data), np.intp)
    if len(columns) == 1:
        levels = np.unique(values)[:, None]
    else:
        for column in values.T:
            codes = np.unique_inverse(codes * len(codes) + np.unique_inverse(column)[1])[1]
        levels = values[np.unique(codes, return_index=True)[1]]
    others = [spec for spec in term if not spec.has_levels]
    if not others:
        slopes = [s for name in term[0].slopes for s in _slopes(likelihood, name, True)]
        yield frozenset(columns), Grouping(columns, levels, tuple(slopes))
        return
    lines = [spec.variable for spec in others if spec.kind == "linear"]
    if any(np.ptp(_variable(likelihood, name).values) == 0 for name in lines):
        return
    slopes = [slope for name in lines for slope in _slopes(likelihood, name, False)]
    curved = [_margin(likelihood, spec, space) for spec in others if spec.kind != "linear"]
    for parts in product(*(np.unique(margin.parts).tolist() for margin in curved)):
        curves = tuple(map(_part, curved, parts, strict=True))
        key = frozenset(columns), frozenset(others), parts
        yield key, Grouping(columns, levels, tuple(slopes), curves, is_product=True)


def _slopes(likelihood: Likelihood[Any], name: Name, is_correlated: bool) -> list[Slope]:
    """An independent slope turns about 0, as in R, unless that is an arbitrary date."""
    variable = _variable(likelihood, name)
    column, values = variable.position or 0, variable.values
    if not np.ptp(values):
        raise ValueError(f"A random slope needs a column that varies, but {name!r} does not.")
    if variable.categories:
        return [Slope(column, category=int(k)) for k in np.unique(values)[1:]]
    is_centred = is_correlated or likelihood.data.schema.is_date[column]
    centre = float(values.mean()) if is_centred else 0.0
    slope = Slope(column, centre, float(np.sqrt(np.mean((values - centre) ** 2))))
    # A slope that the data chose stays level beyond them, as the default splines do.
    limits = float(values.min()), float(values.max())
    return [slope if likelihood.states_effects else replace(slope, limits=limits)]


def _margin(likelihood: Likelihood[Any], spec: MarginSpec, space: Space) -> Margin:
    column = _variable(likelihood, spec.variable).position
    own = [margin for margin in space.margins if margin.column == column]
    return next((margin for margin in own if margin.kind == spec.kind), own[0])


def _part(margin: Margin, part: int) -> Margin:
    """With only the functions of one part, each as large as its penalty expects it."""
    own = np.flatnonzero(margin.parts == part)[:_MOST_FUNCTIONS]
    sizes = 1 / np.sqrt(margin.roughness[own] * np.sum(1 / margin.roughness[own]))
    return replace(margin, spectral=margin.spectral[:, 1 + own] * sizes, parts=margin.parts[own])


def _commonest(grouping: Grouping, likelihood: Likelihood[Any], most: int | None) -> Grouping:
    if most is None or len(grouping.levels) <= most:
        return grouping
    sizes = np.bincount(grouping.places(likelihood.data.matrix), likelihood.data.counts)
    kept = np.sort(np.argsort(sizes, stable=True, descending=True)[:most])
    return replace(grouping, levels=grouping.levels[kept])


def _variable(likelihood: Likelihood[Any], name: Name) -> Variable:
    return likelihood.variables[position_of(linear(name).specs[0], likelihood.data.schema.labels)]
