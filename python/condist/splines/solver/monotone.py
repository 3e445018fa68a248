"""Makes splines monotone, by holding the steps between their B-spline coefficients to one sign."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from condist._typing import Floats
from condist.splines.solver.ascent import is_finite
from condist.splines.solver.newton import Objective, Solution
from condist.splines.solver.step import newton_step
from condist.splines.space.tensor import Space

#: The least step, which keeps rounding from turning a level stretch the wrong way.
_LEAST_STEP = 1e-9
_MOST_ITERATIONS = 100


def monotone_steps(space: Space) -> Floats:
    """The combinations of coefficients that must be positive, one in each row."""
    blocks = [np.zeros((0, space.dimension))]
    for j, margin in enumerate(space.margins):
        if margin.direction:
            blocks.append(np.zeros((margin.dimension - 1, space.dimension)))
            steps = np.diff(margin.spectral[:, 1:], axis=0)
            blocks[-1][:, space.slices[j,]] = margin.direction * steps
    return np.vstack(blocks)


def constrained(objective: Objective, found: Solution, steps: Floats) -> Solution:
    """The maximum under the same penalty with ``steps @ coefficients`` positive.

    This is Newton's method, with each quadratic programme solved in its dual form. The covariance
    stays that of the free fit, since a binding constraint does not make a curve certain.
    """
    if (steps @ found.coefficients >= _LEAST_STEP).all():
        return found
    diagonal = np.broadcast_to(found.diagonal, len(found.coefficients))
    inside = np.linalg.lstsq(steps, np.full(len(steps), _LEAST_STEP))[0]
    point, height = found.coefficients, -np.inf
    at = objective.evaluate(point, True)
    for _ in range(_MOST_ITERATIONS):
        step = newton_step(at, point, diagonal)
        normals = solve_triangular(step.factor, steps.T, lower=True)
        target = point + step.direction
        forces = nnls(normals, step.factor.T @ (inside - target), maxiter=30 * len(steps))[0]
        direction = target + step.solve(steps.T @ forces) - point
        for length in 0.5 ** np.arange(30):
            # The first step enters the feasible set, which no later one leaves.
            moved = point + length * direction
            there = objective.evaluate(moved, True)
            reached = there.value - diagonal @ moved**2 / 2
            if is_finite(there) and reached >= height:
                break
        gain, point, at, height = reached - height, moved, there, reached
        if objective.is_quadratic or gain < 1e-9 * found.scale:
            break
    # Each binding constraint takes away a direction in which the fit was free.
    inverse, binding = step.covariance(), steps[forces > 0]
    carried = inverse @ binding.T
    inverse -= carried @ np.linalg.lstsq(binding @ carried, carried.T)[0]
    freedom = np.einsum("ij,ij->i", inverse, at.information)
    point = point + np.linalg.lstsq(steps, np.maximum(_LEAST_STEP - steps @ point, 0))[0]
    return found._replace(coefficients=point, value=at.value, freedom=freedom)
