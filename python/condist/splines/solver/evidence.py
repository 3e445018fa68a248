"""Weighs a log-likelihood by the evidence that its residuals show.

Let H be the information, V the inverse of the penalised information, and J the sum over clusters
of the outer products of their scores. The log-likelihood is divided by the design effect

    phi = trace(V J) / trace(V H)

of Rao and Scott (1984), which is 1 if the model holds for independent rows of equal weight. The
covariance is the sandwich V J V plus the penalty's Bayesian part, phi (V - V H V).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from condist._typing import Floats
from condist.splines.solver.newton import Objective, Solution, maximise
from condist.splines.solver.penalty import FREE, Penalty
from condist.splines.space.tensor import Derivatives

#: A change of phi below this is less than the noise in its estimate.
_SETTLED = 0.1
_MOST_ROUNDS = 8


class Meat(NamedTuple):
    """J, and how phi follows from it."""

    matrix: Floats
    #: The least that phi may be, which is its value for independent rows.
    least: float
    #: What the ratio of the traces is multiplied by.
    factor: float = 1.0


@dataclass(frozen=True)
class Sandwich:
    """How a likelihood measures the variance of its score."""

    #: From the coefficients, V and the degrees of freedom, the fields of a `Meat`.
    meat: Callable[[Floats, Floats, float], tuple[Floats, float] | Meat]
    #: Where phi starts. It should err high, since a fit that interpolates leaves no residuals.
    first_scale: float


def maximise_robustly(
    objective: Objective, sandwich: Sandwich, penalty: Penalty, strength: float | None
) -> Solution:
    """`maximise`, in turn with measuring phi. The covariance includes phi, which is the scale."""
    scale = sandwich.first_scale if strength is None else 1.0
    for _ in range(_MOST_ROUNDS):
        used, found = scale, maximise(_divided(objective, scale), penalty, strength)
        bread, edf = found.covariance / used, float(found.freedom.sum())
        meat, least, factor = Meat(*sandwich.meat(found.coefficients, bread, edf))
        effect = _design_effect(
            bread, meat, used * found.information, used * penalty.ridge, penalty
        )
        # A perfect fit would drive phi to zero, and leave the smoothing to rounding errors.
        scale = max(factor * effect, least, 1e-6 * sandwich.first_scale)
        if strength is not None or abs(np.log(scale / used)) < _SETTLED:
            break
        # Terms that too high a phi has shrunk away would not come back from a guess.
        guess = found.log_strengths if scale > used else None
        objective = replace(objective, start=found.coefficients, at_start=None, guess=guess)
    information = used * found.information
    covariance = bread @ (meat - scale * information) @ bread + scale * bread
    return found._replace(
        covariance=covariance,
        value=used * found.value,
        information=information,
        diagonal=used * found.diagonal,
        scale=scale,
        cluster_effect=scale / (least or scale),
    )


def _design_effect(
    bread: Floats, meat: Floats, information: Floats, ridge: Floats, penalty: Penalty
) -> float:
    """Phi over the directions that are shrunk, if any are.

    The constant's own effect is as large as a cluster, and says nothing of a curve within clusters.
    """
    free, part = np.ix_(is_free := penalty.groups == FREE, is_free), bread.copy()
    part[free] -= np.linalg.pinv(information[free] + np.diag(ridge[is_free]), hermitian=True)
    part = part if np.vdot(part, information) > 0.1 else bread
    return float(np.vdot(part, meat) / max(float(np.vdot(part, information)), 1e-9))


def _divided(objective: Objective, scale: float) -> Objective:
    def evaluate(coefficients: Floats, full: bool) -> Derivatives:
        return objective.evaluate(coefficients, full).times(1 / scale)

    first, expected = objective.at_start, objective.expected_information
    return replace(
        objective,
        evaluate=evaluate,
        size=objective.size * max(1, 1 / scale),
        least_dispersion=None,
        expected_information=expected and (lambda coefficients: expected(coefficients) / scale),
        at_start=first and first.times(1 / scale),
    )
