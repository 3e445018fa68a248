"""Starts a fit to very many rows from a fit to some of them, which saves most passes over all."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from condist._typing import Integers
from condist.splines.solver.ascent import Evaluate, is_finite
from condist.splines.solver.newton import Objective, maximise
from condist.splines.solver.penalty import OBSERVATIONS_EACH, Penalty

#: A pilot takes one part in this many of the rows, unless its coefficients need more.
_PARTS = 32
#: With a pilot of over this share of the rows, it would not pay.
_LARGEST_SHARE = 1 / 4


def piloted(
    objective: Objective,
    restricted: Callable[[Integers], Evaluate],
    rows: int,
    penalty: Penalty,
    strength: float | None,
) -> Objective:
    """The objective with a better start. ``restricted`` gives the log-likelihood of some rows."""
    count = max(rows // _PARTS, OBSERVATIONS_EACH * len(objective.start), 4000)
    if count > _LARGEST_SHARE * rows:
        return objective
    sample = np.sort(np.random.default_rng(0).integers(rows, size=count))
    small = Objective(
        restricted(sample),
        objective.start,
        objective.size * count / rows,
        objective.least_dispersion,
    )
    found = maximise(small, penalty, None)
    if found.log_strengths is None:
        return objective
    with np.errstate(all="ignore"):
        at = objective.evaluate(found.coefficients, strength == 0)
    # The rows that the pilot did not see may find its fit absurd.
    if not is_finite(at) or at.value < (rows / count) * (found.value - abs(found.value) - count):
        return objective
    if strength != 0:
        # The first step needs no exact information, unless that must show the rank.
        at = at._replace(information=found.information * (rows / count))
    # A term that so few rows could not show must start where all of them can bring it back.
    guess = np.minimum(found.log_strengths, np.log(found.information.diagonal().mean() + 1e-3))
    return replace(objective, start=found.coefficients, at_start=at, guess=guess)
