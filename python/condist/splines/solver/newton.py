"""Newton's method for any concave log-likelihood, with or without a penalty."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from condist._typing import Floats, Integers
from condist._warn import warn
from condist.splines.solver import dense
from condist.splines.solver.ascent import Ascent, Evaluate, Reached, is_finite
from condist.splines.solver.doubt import smoothing_error
from condist.splines.solver.marginal import Trial
from condist.splines.solver.penalty import TRACE, Penalty
from condist.splines.solver.smoothing import Smoother
from condist.splines.solver.step import Step, newton_step
from condist.splines.space.tensor import Derivatives

_MAX_ITERATIONS = 200
#: After this many, the smoothing parameters are held.
_SMOOTHING_ITERATIONS = 60
#: The information is computed anew once only this share of its promise is left.
_ENOUGH = 0.03
#: A climb that leaves under this share has come near enough to a maximum to revise the smoothing.
_NEAR = 0.1
#: The smoothing is final once it moves the fit by this share of the spread of its chi-square.
_SETTLED = 0.03
#: A penalised fit ends within about 0.01 standard errors of its maximum.
_LAST_DECREMENT = 1e-4
#: Free effects come within 0.0001 standard errors of a maximum in a few of Newton's steps. If there
#: is none, each step cuts the decrement only by the factor e.
_EXACT_DECREMENT, _FREEING_STEPS = 1e-8, 10
#: By then, a coefficient that has a maximum moves less than this share of what the others do.
_AT_REST = 1e-3
#: An unpenalised fit ends with a step that moves the function by less than this.
_LAST_STEP = 1e-7
#: Directions with this share of the largest information are taken to have none.
_RANK_TOLERANCE = 1e-13
#: A direction that keeps only this share of its first information is running off to infinity.
_COLLAPSE = 1e-12


class NoMaximumError(ValueError):
    """The likelihood has no maximum in the space, so there is no fit with ``penalty=0``."""


@dataclass(frozen=True)
class Objective:
    """A concave log-likelihood of some coefficients."""

    evaluate: Evaluate
    start: Floats
    #: The number of observations.
    size: float
    #: If the value is minus half a deviance, the least that the unknown dispersion may be.
    least_dispersion: float | None = None
    #: What the standard errors rest on, if not the observed information.
    expected_information: Callable[[Floats], Floats] | None = None
    #: The derivatives at the start, if they are already known.
    at_start: Derivatives | None = None
    #: Whether the information is the same everywhere.
    is_quadratic: bool = False
    #: The log strengths of a similar fit, from which their choice starts.
    guess: Floats | None = None
    #: Gives the log-likelihood of some of the rows, if a pilot fit to them may help.
    restricted: Callable[[Integers], Evaluate] | None = None


class Solution(NamedTuple):
    coefficients: Floats
    #: The inverse of the penalised information.
    covariance: Floats
    #: Each coefficient's share of the effective degrees of freedom.
    freedom: Floats
    value: float
    information: Floats
    log_strengths: Floats | None = None
    #: The diagonal of the penalty.
    diagonal: Floats | float = 0.0
    #: The number by which the log-likelihood was divided, to weigh it against the penalty.
    scale: float = 1.0
    #: How many times larger that is than if the rows of a cluster were independent.
    cluster_effect: float = 1.0
    #: What the doubt about the smoothing parameters adds to the covariance.
    smoothing_error: Floats | float = 0.0


def maximise(objective: Objective, penalty: Penalty, strength: float | None) -> Solution:
    """Maximise under a penalty of this ``strength``, or of one chosen from the data if None."""
    coefficients = objective.start
    at = objective.at_start or objective.evaluate(coefficients, True)
    if not is_finite(at):
        raise ValueError("The log-likelihood overflows on these data. Rescale them, or the offset.")
    if not len(coefficients):
        return Solution(coefficients, at.information, coefficients, at.value, at.information)
    if strength == 0:
        return _maximise_unpenalised(objective, penalty, at)

    guess = objective.guess if strength is None else penalty.fixed(strength)
    smoother = Smoother(penalty, at.information, objective.size, objective.least_dispersion, guess)
    is_near = objective.is_quadratic or objective.guess is not None
    dispersion = 0.0
    for iteration in range(_MAX_ITERATIONS):
        # Smoothing is chosen on the quadratic approximation, which holds only near a maximum.
        is_free = strength is None and iteration < _SMOOTHING_ITERATIONS
        trial = (smoother.improved if is_free and is_near else smoother.held)(at, coefficients)
        promise, exact = trial.step.decrement, _LAST_DECREMENT * trial.dispersion
        is_last = promise < _SETTLED * np.sqrt(2 * len(coefficients)) * trial.dispersion
        # In a perfect fit the penalty is all of the deviance, and both are still falling.
        is_last &= (is_near and trial.dispersion > dispersion / 2) or not is_free
        dispersion = trial.dispersion
        ascent = Ascent(objective.evaluate, objective.size, trial.diagonal)
        enough = exact if is_last else _ENOUGH * promise
        reached = ascent.climb(coefficients, at, trial.step.solve, enough)
        if (is_last and reached.remaining < exact) or reached.coefficients is coefficients:
            coefficients, at = reached.coefficients, at._replace(value=reached.at.value)
            break
        is_near = reached.remaining < max(_NEAR * promise, trial.dispersion)
        coefficients, at = _complete(objective, ascent, reached, at)
    else:
        warn(
            "The fit stopped short of its maximum, because the data all but force an infinite "
            "density or hazard. A number as the penalty gives a smoother fit.",
            ConvergenceWarning,
        )
    step = trial.step
    if penalty.is_provisional and (freed := _freed(objective, trial, penalty.ridge, coefficients)):
        coefficients, at, step, diagonal = freed
        trial = trial._replace(diagonal=diagonal)
    if objective.expected_information is not None:
        at = _expected(objective, at, coefficients)
        step = newton_step(at, coefficients, trial.diagonal)
    solution = _solution(at, coefficients, step.covariance())
    if strength is None:
        doubt = smoothing_error(solution.covariance, coefficients, solution.freedom, trial, penalty)
        solution = solution._replace(smoothing_error=doubt)
    return solution._replace(
        log_strengths=trial.log_strengths, diagonal=trial.diagonal, scale=trial.dispersion
    )


def _freed(
    objective: Objective, trial: Trial, ridge: Floats, coefficients: Floats
) -> tuple[Floats, Derivatives, Step, Floats] | None:
    """The maximum without the prior of each free effect that has one, or None for no change."""
    pull = ridge * coefficients
    if objective.least_dispersion == 0 or pull @ trial.step.solve(pull) < _EXACT_DECREMENT:
        return None
    diagonal, point = trial.diagonal - (1 - TRACE) * ridge, coefficients
    for _ in range(_FREEING_STEPS):
        with np.errstate(all="ignore"):
            at = objective.evaluate(point, True)
        if not is_finite(at):
            return None
        step = newton_step(at, point, diagonal)
        point = point + step.direction
        if step.decrement < _EXACT_DECREMENT:
            return point, at._replace(value=at.value + at.gradient @ step.direction), step, diagonal
    # The coefficients that are still running keep their prior, and the others try again.
    speeds = np.abs(step.direction) * (ridge > 0)
    return _freed(objective, trial, ridge * (speeds < _AT_REST * speeds.max()), coefficients)


def _maximise_unpenalised(objective: Objective, penalty: Penalty, at: Derivatives) -> Solution:
    """A small gradient does not show that a maximum exists, so this waits for small steps."""
    basis = _identified_basis(at.information, penalty.roughness)
    coefficients, unit = objective.start, np.sqrt(at.information.diagonal().max())
    ascent = Ascent(objective.evaluate, objective.size, np.zeros(len(coefficients)))
    for _ in range(_MAX_ITERATIONS):
        values, vectors = dense.eigh(basis.T @ at.information @ basis)
        if values.min(initial=1) < _COLLAPSE:
            break
        root = basis @ vectors / np.sqrt(values)
        inverse, whitened = root @ root.T, at.gradient @ root
        promise = float(whitened @ whitened)
        if np.linalg.norm(whitened / np.sqrt(values)) <= _LAST_STEP * unit:
            at = _expected(objective, at._replace(value=at.value + promise / 2), coefficients)
            covariance = basis @ np.linalg.solve(basis.T @ at.information @ basis, basis.T)
            found = _solution(at, coefficients + root @ whitened, covariance)
            if objective.least_dispersion != 0:
                return found
            dispersion = -2 * at.value / max(objective.size - len(values), 1)
            return found._replace(scale=max(dispersion, 1e-24))
        reached = ascent.climb(coefficients, at, inverse.dot, _ENOUGH * promise)
        if reached.coefficients is coefficients:
            break
        coefficients, at = _complete(objective, ascent, reached, at)
    raise NoMaximumError(
        "The maximum likelihood estimate does not exist in this space: the likelihood keeps rising "
        "as the function diverges. That happens under separation of the classes, or where a knot "
        "interval or tensor cell has no events, counts or observations. Use penalty='auto', or "
        "fewer knots and interactions."
    )


def _identified_basis(information: Floats, roughness: Floats) -> Floats:
    """Directions of unit information. Of all that the data cannot tell apart, the smoothest."""
    values, vectors = dense.eigh(information)
    is_seen = values > _RANK_TOLERANCE * values[-1]
    basis, unseen = vectors[:, is_seen] / np.sqrt(values[is_seen]), vectors[:, ~is_seen]
    if unseen.size:
        root = np.sqrt(np.minimum(roughness, 1e8))[:, None]
        basis -= unseen @ np.linalg.lstsq(root * unseen, root * basis)[0]
    return basis


def _complete(
    objective: Objective, ascent: Ascent, reached: Reached, before: Derivatives
) -> tuple[Floats, Derivatives]:
    """A new point, and the derivatives there with the information."""
    if objective.is_quadratic:
        return reached.coefficients, reached.at._replace(information=before.information)
    return ascent.complete(reached)


def _expected(objective: Objective, at: Derivatives, coefficients: Floats) -> Derivatives:
    expected = objective.expected_information
    return at if expected is None else at._replace(information=expected(coefficients))


def _solution(at: Derivatives, coefficients: Floats, covariance: Floats) -> Solution:
    freedom = np.einsum("ij,ij->i", covariance, at.information)
    return Solution(coefficients, covariance, freedom, at.value, at.information)
