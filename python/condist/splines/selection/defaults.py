"""The default space: a main effect for each column, made smaller until it fits the limits."""

from typing import Any

import numpy as np

from condist._typing import Floats, Integers
from condist.splines.likelihoods.base import Likelihood
from condist.splines.selection.candidate import Candidate
from condist.splines.solver.penalty import OBSERVATIONS_EACH
from condist.splines.space.filling import Resolution
from condist.splines.space.layout import MAX_FUNCTIONS
from condist.splines.space.variables import Variable
from condist.terms import Terms, factor, fourier, linear, random, spline

#: With more levels, pooling them predicts better and nobody reads each one's estimate.
_MOST_FIXED_LEVELS = 10
#: The share of the basis functions that levels, or splines, may take. Such a fit takes seconds.
_SHARE = 1 / 4
#: More columns get lines, since a smoothing parameter for each would take minutes to choose.
_MOST_SPLINES = 150


def default_candidates(likelihood: Likelihood[Any]) -> tuple[list[Candidate], list[str]]:
    """The spaces to try, with the largest first, and notes on what was left out."""
    schema = likelihood.data.schema
    used = [j for j, kind in enumerate(schema.kinds) if kind != "unused"]
    columns = [likelihood.variables[j] for j in used if j not in likelihood.reserved]
    room, notes = MAX_FUNCTIONS // likelihood.axis_width, []
    sizes = np.array([len(column.categories or ()) for column in columns])
    if likelihood.takes_effects and sizes.max(initial=0) > _MOST_FIXED_LEVELS:
        # The largest random effect takes time in proportion to its levels.
        sizes[sizes.argmax()] = 0
    most_levels = _largest_cap(sizes, _SHARE * room)
    widths = np.maximum(np.minimum(sizes, most_levels) + 1, 2)
    crowded = [
        column.label for column, size in zip(columns, sizes, strict=True) if size > most_levels
    ]
    if widths.sum() > room:
        order = np.argsort([-_association(column, likelihood.outcome) for column in columns])
        kept = np.sort(order[: max(np.cumsum(widths[order]).searchsorted(room / 2), 1)])
        notes.append(f"Only the {len(kept)} columns most related to y fit within the limits.")
        columns = [columns[j] for j in kept]
    if crowded:
        notes.append(f"Beyond the {most_levels} commonest, the levels of {crowded} are average.")

    # A spline has at least four functions.
    curve = spline if len(columns) <= min(_MOST_SPLINES, _SHARE * room / 4) else linear
    spare = likelihood.events * likelihood.independent_share / OBSERVATIONS_EACH
    cycles = schema.clock.calendar.cycles if schema.clock else ()
    harmonics = {label: count for label, (_, count) in zip(schema.derived, cycles, strict=False)}
    effects: list[Terms] = []
    for column in columns:
        name = column.label if schema.names else column.position or 0
        if column.label in harmonics:
            effects.append(fourier(column.label, 1, harmonics[column.label]))
        elif not column.categories:
            effects.append(curve(name))
        elif _is_well_filled(column, likelihood, min(most_levels, spare)):
            effects.append(factor(name))
            spare -= len(column.categories) - 1
        else:
            effects.append(random(name))
    resolution = Resolution({}, most_levels=most_levels)
    return [Candidate(terms, resolution) for terms in likelihood.default_terms(effects)], notes


def _is_well_filled(column: Variable, likelihood: Likelihood[Any], most: float) -> bool:
    """Whether it has few levels, each of which can expect enough events."""
    shares = np.bincount(column.values.astype(np.intp), column.weights) / column.sample.size
    expected = shares.min() * likelihood.events * likelihood.independent_share
    return len(shares) <= min(_MOST_FIXED_LEVELS, most) and bool(expected >= OBSERVATIONS_EACH)


def _largest_cap(sizes: Integers, total: float) -> int:
    """The most levels that each column may keep, if all together may have ``total``."""
    ordered = np.sort(sizes)
    caps = (total - np.cumsum(ordered) + ordered) / np.arange(len(ordered), 0, -1)
    return int(caps.max(initial=2))


def _association(column: Variable, outcome: Floats) -> float:
    """The correlation ratio: the share of a column's variance between octiles of the outcome."""
    edges = np.unique(np.quantile(outcome, np.arange(1, 8) / 8))
    bins = edges.searchsorted(outcome) + edges.searchsorted(outcome, side="right")
    ranks = column.sample.below(column.values)
    ranks -= ranks.mean()
    between = np.bincount(bins, ranks) ** 2 @ (1 / np.maximum(np.bincount(bins), 1))
    return float(between / max(float(ranks @ ranks), 1))
