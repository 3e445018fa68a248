"""Climbs from one computation of the information to the next.

A value and a gradient cost a fraction of what the information does. So Newton's step is followed
by a few steps of the BFGS method that start from the same matrix.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from condist._typing import Floats
from condist.splines.space.tensor import Derivatives

#: A log-likelihood at some coefficients, with its information if the flag is set.
type Evaluate = Callable[[Floats, bool], Derivatives]
#: Multiplies by an approximate inverse of the penalised information.
type Solve = Callable[[Floats], Floats]

_STEPS = 2
_SHORTEST = 1e-14


class Reached(NamedTuple):
    coefficients: Floats
    at: Derivatives
    #: Twice the gain that one more step promises.
    remaining: float
    #: That step, if it is likely to succeed.
    next_step: Floats | None


@dataclass(frozen=True)
class Ascent:
    """A log-likelihood of ``size`` observations, less ``sum(diagonal * coefficients**2) / 2``."""

    evaluate: Evaluate
    size: float
    diagonal: Floats

    def climb(self, point: Floats, at: Derivatives, solve: Solve, enough: float) -> Reached:
        """Step until less than ``enough`` is promised. If none gains, return ``point`` itself."""
        slope = self._slope(point, at)
        direction = solve(slope)
        for _ in range(_STEPS):
            if (moved := self._search(point, at, direction)) is None:
                break
            step, before = moved[0] - point, slope
            (point, at), slope = moved, self._slope(*moved)
            if step @ (before - slope) > 1e-6 * step @ before:
                solve = _updated(solve, step, before - slope)
            direction = solve(slope)
            if slope @ direction < enough:
                return Reached(point, at, float(slope @ direction), direction)
        return Reached(point, at, float(slope @ direction), None)

    def complete(self, reached: Reached) -> tuple[Floats, Derivatives]:
        """A point at least as high, with its information."""
        point, at, step = reached.coefficients, reached.at, reached.next_step
        if step is not None:
            with np.errstate(all="ignore"):
                there = self.evaluate(point + step, True)
            if self._gain(point, at, point + step, there) >= 0:
                return point + step, there
        return point, self.evaluate(point, True)

    def _gain(self, point: Floats, at: Derivatives, moved: Floats, there: Derivatives) -> float:
        """How much higher ``moved`` is, giving it the benefit of the rounding error."""
        before, after = (
            at.value - self.diagonal @ point**2 / 2,
            there.value - self.diagonal @ moved**2 / 2,
        )
        rounding = 1e-13 * (abs(before) + self.size * (1 + np.abs(point).max()))
        return float(after - before + rounding) if is_finite(there) else -np.inf

    def _slope(self, point: Floats, at: Derivatives) -> Floats:
        return at.gradient - self.diagonal * point

    def _search(
        self, point: Floats, at: Derivatives, direction: Floats
    ) -> tuple[Floats, Derivatives] | None:
        """Shorten the step until it gains a fair share of what it promises."""
        slope = self._slope(point, at) @ direction
        length = 1.0
        while length > _SHORTEST:
            moved = point + length * direction
            with np.errstate(all="ignore"):
                there = self.evaluate(moved, False)
            if self._gain(point, at, moved, there) >= 1e-3 * length * slope:
                return moved, there
            length /= 3
        return None


def _updated(solve: Solve, step: Floats, change: Floats) -> Solve:
    """The BFGS update, after which ``change`` in the gradient gives ``step``."""
    scaled = step / (step @ change)

    def updated(slope: Floats) -> Floats:
        share = scaled @ slope
        rest = solve(slope - share * change)
        return rest + share * step - (change @ rest) * scaled

    return updated


@np.errstate(over="ignore", invalid="ignore")
def is_finite(at: Derivatives) -> bool:
    return bool(np.isfinite(at.value + at.gradient.sum() + at.information.sum()))
