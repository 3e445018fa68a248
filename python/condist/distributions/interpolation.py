"""Equation (5): how the fit extends between and beyond the training indexes."""

from collections.abc import Callable

import numpy as np

from condist import _core
from condist._typing import Floats, Rows
from condist.data import check_choice
from condist.distributions.isotonic import StepDistributions
from condist.distributions.isotonic_fit import IsotonicFit

#: Each rule maps the way travelled toward the higher neighbour to that neighbour's share.
RULES: dict[str, Callable[[Floats], Floats]] = {
    "linear": lambda way: way,
    "lower": np.zeros_like,
    "higher": np.ones_like,
    "nearest": lambda way: (way > 0.5).astype(np.float64),
    "midpoint": lambda way: np.full_like(way, 0.5),
}


def check_rule(rule: str) -> None:
    check_choice(rule, "interpolation", RULES)


def locate(knots: Floats, index: Floats, rule: str, threads: int) -> tuple[Rows, Floats]:
    """For each index, the position of a knot and the share of the knot after it."""
    check_rule(rule)
    index = np.clip(index, knots[0], knots[-1])
    positions = _core.count_up_to(knots, index, threads) - np.uint32(1)
    lower, higher = knots.take(positions), knots.take(positions + 1, mode="clip")
    between = index > lower
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        width = higher - lower
        way = (index - lower) / width
        if np.isinf(knots[-1] - knots[0]):
            way = np.where(np.isinf(width), (index / 2 - lower / 2) / (higher / 2 - lower / 2), way)
    shares = np.where(between, RULES[rule](way), 0.0)
    whole = shares == 1
    shares[whole] = 0
    return positions + whole, shares


def interpolate(fit: IsotonicFit, index: Floats, rule: str) -> StepDistributions:
    """The predicted distributions at new indexes."""
    return StepDistributions(fit, *locate(fit.index, index, rule, fit.threads))
