"""Tests the free terms that only their prior keeps finite, such as an arm without events.

Wald's statistic tends to zero as such an effect grows (Hauck and Donner, 1977). The likelihood
ratio does not.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from condist._typing import Floats, Integers
from condist.splines.solver.newton import Objective, Solution, maximise
from condist.splines.solver.penalty import FREE, Penalty
from condist.splines.space.tensor import Space

#: Where the likelihood rises without end, the prior takes about 1 / (1 + |eta|) of a degree of
#: freedom. Where it has a maximum, the prior is dropped.
_LEAST_LOST = 0.02
#: Each test takes a fit, so only this many of the worst terms get one.
_MOST_TESTS = 20
#: A prior this precise holds a coefficient at zero.
_PINNED = 1e12


def ratio_statistics(
    objective: Objective, found: Solution, penalty: Penalty, terms: Sequence[Integers]
) -> Floats:
    """At the coefficients of each such term among ``terms`` its chi-square, and NaN elsewhere."""
    statistics = np.full(len(found.coefficients), np.nan)
    if found.log_strengths is None or objective.least_dispersion == 0:
        return statistics
    lost = np.where(penalty.ridge > 0, 1 - found.freedom, 0)
    suspects = [own for own in terms if lost[own].sum() > _LEAST_LOST]
    diagonal = np.broadcast_to(found.diagonal, len(lost))
    height = 2 * found.value - diagonal @ found.coefficients**2
    for own in sorted(suspects, key=lambda own: -lost[own].sum())[:_MOST_TESTS]:
        held, start = diagonal.copy(), objective.start.copy()
        held[own], start[own] = _PINNED, 0
        fixed = replace(penalty, groups=np.full(len(held), FREE), ridge=held, is_provisional=False)
        null = maximise(replace(objective, start=start, at_start=None), fixed, 1.0)
        statistics[own] = (
            max(height - 2 * null.value + held @ null.coefficients**2, 0) / found.scale
        )
    return statistics


def unbounded_note(space: Space, statistics: Floats) -> str:
    terms = [term for term, own in space.slices.items() if np.isfinite(statistics[own]).any()]
    labels = ", ".join(":".join(space.margins[j].label for j in term) for term in terms)
    return (
        f"The likelihood has no single maximum in {labels}, so a weak prior holds those effects. "
        "The terms' tests are likelihood ratios, but their errors and limits are not reliable."
    )
