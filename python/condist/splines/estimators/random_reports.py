"""What a report says of random effects: their variances, and their predicted values."""

from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import chdtri

from condist._summary import Summary
from condist.data import Schema
from condist.splines.likelihoods.fit import Fit
from condist.splines.space.effect import RandomEffect
from condist.splines.space.grouping import Grouping
from condist.splines.space.margin import ROUGH


def labelled_effects(fit: Fit[Any]) -> dict[str, RandomEffect]:
    """In the order of the columns, with products after their intercepts."""
    parts = [] if fit.effect is None else list(fit.effect.parts)
    parts.sort(key=lambda p: (len(own := p.grouping.columns), own, p.grouping.is_product))
    return {effect_names(part.grouping, fit.schema)[0]: part for part in parts}


def effect_names(grouping: Grouping, schema: Schema) -> list[str]:
    """One for each variance, such as "school" and "school:year"."""
    label = ":".join(schema.labels[j] for j in grouping.columns)
    slopes = [
        schema.labels[s.column]
        + ("" if s.category is None else f"={_level_name(schema, s.column, s.category)}")
        for s in grouping.slopes
    ]
    if not grouping.is_product:
        return [label, *(f"{label}:{slope}" for slope in slopes)]
    curves = (f"{c.label} {'curve' if ROUGH in c.parts else 'trend'}" for c in grouping.curves)
    return [":".join([label, *slopes, *curves])]


def level_names(grouping: Grouping, schema: Schema) -> list[str]:
    return [
        ":".join(_level_name(schema, *pair) for pair in zip(grouping.columns, level, strict=True))
        for level in grouping.levels.tolist()
    ]


def effect_variances(fit: Fit[Any]) -> dict[str, float]:
    """The variance of each intercept and slope in the units of X, and the mean one of a curve."""
    found: dict[str, float] = {}
    for part in labelled_effects(fit).values():
        names = effect_names(part.grouping, fit.schema)
        found |= dict(zip(names, part.covariance_in_units.diagonal().tolist(), strict=False))
    return found


def variance_notes(fit: Fit[Any]) -> list[str]:
    notes = []
    for label, part in labelled_effects(fit).items():
        if part.errors is not None and np.isinf(part.errors[0]):
            notes.append(f"The data cannot tell the variances of {label} from other terms.")
        names, matrix = effect_names(part.grouping, fit.schema), part.covariance_in_units
        for a, b in combinations(range(len(names)), 2):
            value = matrix[a, b] / max(np.sqrt(matrix[a, a] * matrix[b, b]), 1e-300)
            notes.append(f"Correlation of {names[a]} and {names[b]}: {value:.3g}.")
    return notes


def effect_rows(fit: Fit[Any]) -> list[tuple[Any, ...]]:
    """Those of a summary."""
    rows = []
    for label, part in labelled_effects(fit).items():
        assert fit.effect is not None
        estimate = fit.effect.of_levels(fit.function, part, np.eye(len(part.prior)))
        count = part.values.size if part.grouping.curves else len(part.values)
        size, error = np.sqrt(np.square(estimate).sum(axis=(1, 2)) / count)
        rows.append((label, part.values.size, round(part.edf, 2), size, error, part.p, False))
    return rows


def effects_table(fit: Fit[Any]) -> Summary:
    columns: dict[str, list[Any]] = {"term": [], "level": [], "effect": [], "std err": []}
    for part in _required(fit).values():
        assert fit.effect is not None
        if part.grouping.curves:
            continue
        values, errors = fit.effect.of_levels(fit.function, part, part.grouping.to_units)
        levels = level_names(part.grouping, fit.schema)
        for k, name in enumerate(effect_names(part.grouping, fit.schema)):
            entries = [name] * len(levels), levels, values[:, k].tolist(), errors[:, k].tolist()
            for column, more in zip(columns.values(), entries, strict=True):
                column += more
    return Summary("Random effects", columns)


def variance_table(fit: Fit[Any], confidence: float) -> Summary:
    """A variance plus that of a level's error is about chi-square, and exactly so if balanced."""
    rows = []
    for part in _required(fit).values():
        variances, freedom = part.covariance_in_units.diagonal(), part.freedom
        errors = np.nan * variances if part.errors is None else part.errors
        reach = freedom / chdtri(freedom, (1 + np.array([-1, 1]) * confidence) / 2) - 1
        for k, name in enumerate(effect_names(part.grouping, fit.schema)):
            limits = np.maximum(variances[k] + errors[k] * np.sqrt(freedom / 2) * reach, 0)
            rows.append((name, variances[k], errors[k], *limits, np.sqrt(variances[k])))
    ends = (f"{end} {100 * confidence:g}%" for end in ("lower", "upper"))
    headings = "term", "variance", "std err", *ends, "std dev"
    columns = dict(zip(headings, zip(*rows, strict=True), strict=True))
    return Summary("Variances of the random effects", columns, variance_notes(fit))


def _required(fit: Fit[Any]) -> dict[str, RandomEffect]:
    if not (effects := labelled_effects(fit)):
        raise ValueError(
            "The model has no random effects, or only ones that vary with the class, the response "
            "or the time. Read those from components()."
        )
    return effects


def _level_name(schema: Schema, column: int, value: float) -> str:
    return known[int(value)] if (known := schema.levels[column]) else f"{value:.15g}"
