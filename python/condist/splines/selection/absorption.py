"""Takes one random effect out of a regression's space, to be fitted level by level."""

from dataclasses import fields
from typing import Any

import numpy as np

from condist.splines.likelihoods.base import Likelihood
from condist.splines.likelihoods.mixed import MixedRegression
from condist.splines.likelihoods.regression import Regression
from condist.splines.space.effect import Grouping
from condist.splines.space.layout import position_of
from condist.terms import MarginSpec, Terms, added, linear

#: Up to this many levels, a dense fit is about as quick, and has the better sandwich.
MOST_DENSE = 100


def absorbed(
    likelihood: Likelihood[Any], terms: Terms, is_default: bool
) -> tuple[Likelihood[Any], Terms, Terms]:
    """The likelihood that holds the largest plain random effect, the other terms, and that one."""
    labels, variables = likelihood.data.schema.labels, likelihood.variables
    in_products = {spec for product in terms.products if len(product) > 1 for spec in product}
    plain = [spec for spec in terms.specs if spec.kind == "random" and spec not in in_products]
    plain = plain if isinstance(likelihood, Regression) else []
    sloped = [spec for spec in terms.specs if spec.slope is not None]
    if len(sloped) > 1 or (sloped and sloped[0] not in plain):
        raise ValueError(
            f"Only a regression or a classifier of two classes takes {sloped[-1]}, once and in no "
            "product. Write random(v) * linear(x) for independent intercepts and slopes."
        )
    levels = {spec: variables[position_of(spec, labels)].sample.distinct() for spec in plain}
    spec = max(sloped or plain, key=lambda each: len(levels[each]), default=None)
    is_plain_enough = likelihood.is_nominal and not is_default
    if spec is None or not (sloped or is_plain_enough or len(levels[spec]) > MOST_DENSE):
        return likelihood, terms, Terms(())

    rest = Terms(tuple(product for product in terms.products if spec not in product))
    used = {position_of(other, labels) for other in rest.specs}
    if (column := position_of(spec, labels)) in used:
        raise ValueError(f"The variable {spec.variable!r} has two different margins, with {spec}.")
    grouping = Grouping(column, levels[spec])
    if spec.slope is not None:
        slope = variables[position := position_of(MarginSpec("linear", spec.slope), labels)]
        if slope.categories or not (spread := float(slope.values.std())):
            raise ValueError(f"The slope of {spec} must be a column of numbers that vary.")
        grouping = Grouping(column, levels[spec], position, float(slope.values.mean()), spread)
        rest = rest if position in used else added([rest, linear(spec.slope)])
    given = {field.name: getattr(likelihood, field.name) for field in fields(likelihood)}
    given["sibling"] = likelihood
    mixed = MixedRegression(**given, grouping=grouping, root=np.eye(1 + len(sloped)) / 2)
    return mixed, rest, Terms(((spec,),))
