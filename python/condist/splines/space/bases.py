"""The basis of each kind of margin, as a table of polynomial pieces.

A table is indexed by cell, power and function. The powers are those of a coordinate that runs
from -1 to 1 across the cell, and the functions are those that do not vanish there.
"""

from functools import cache
from math import factorial

import numpy as np
from numpy.polynomial import legendre

from condist._typing import Floats

#: With eight cells to a wave, this many terms of Taylor's series reach full precision.
_WAVE_ORDER = 14
CELLS_PER_WAVE = 8


def b_splines(breaks: Floats, degree: int) -> Floats:
    """B-splines, by de Boor's recursion on their coefficients. Cell k starts at function k."""
    # Halved, so that no difference overflows.
    knots = np.concatenate([[breaks[0]] * degree, breaks, [breaks[-1]] * degree]) / 2
    starts, radii = breaks[:-1, None] / 2, np.diff(breaks / 2)[:, None] / 2
    table = np.zeros((len(starts), degree + 1, degree + 1))
    table[:, 0, 0] = 1
    for level in range(1, degree + 1):
        at = np.add.outer(np.arange(len(starts)), np.arange(level)) + degree + 1
        left, span = knots[at - level], knots[at] - knots[at - level]
        rising = table[:, :, :level] * ((starts - left + radii) / span)[:, None]
        rising[:, 1:] += table[:, :-1, :level] * (radii / span)[:, None]
        table[:, :, :level] -= rising
        table[:, :, 1 : level + 1] += rising
    return table


def legendre_polynomials(degree: int) -> Floats:
    """Polynomials on a single cell."""
    table = np.zeros((1, degree + 1, degree + 1))
    for k in range(degree + 1):
        table[0, : k + 1, k] = legendre.leg2poly(np.eye(k + 1)[k])
    return table


def waves(angles: Floats, harmonics: int) -> Floats:
    """The constant, then cosines and sines, between breaks that are given in radians."""
    frequencies = (np.arange(2 * harmonics + 1) + 1) // 2
    phases = np.where(np.arange(2 * harmonics + 1) % 2 == 0, -np.pi / 2, 0.0) * (frequencies > 0)
    centres, radii = (angles[1:] + angles[:-1]) / 2, np.diff(angles) / 2
    powers = np.arange(_WAVE_ORDER)[:, None]
    at_centre = np.cos(centres[:, None, None] * frequencies + phases + powers * np.pi / 2)
    factorials = np.array([[factorial(k)] for k in range(_WAVE_ORDER)])
    return at_centre * (radii[:, None, None] * frequencies) ** powers / factorials


def with_tails(table: Floats, degree: int) -> Floats:
    """Add the two unbounded cells, where the basis is its Taylor polynomial of ``degree``."""
    order = table.shape[1]
    ends = np.zeros((2, *table.shape[1:]))
    for k in range(min(degree + 1, order)):
        at_ends = np.array([[-1.0], [1.0]]) ** np.arange(order) @ derivative(order, k)
        ends[0, k], ends[1, k] = at_ends[0] @ table[0], at_ends[1] @ table[-1]
        ends[:, k] /= factorial(k)
    return np.concatenate([ends[:1], table, ends[1:]])


@cache
def derivative(order: int, times: int) -> Floats:
    """The matrix that differentiates a polynomial's coefficients."""
    return np.linalg.matrix_power(np.diag(np.arange(1.0, order), 1), times)


@cache
def power_products(order: int) -> Floats:
    """The mean of the product of two powers over a cell."""
    total = np.add.outer(np.arange(order), np.arange(order))
    return (total % 2 == 0) / (total + 1)
