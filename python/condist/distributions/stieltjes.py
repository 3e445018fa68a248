"""Integrates Brier scores over a measure that is known only by its distribution function.

On a panel, the score and that function are both interpolated at Gauss-Lobatto nodes, and the
Stieltjes integral of the two polynomials is taken exactly. Panels on which they fit badly are
halved. Both are monotone on either side of the observation, so no feature can hide between nodes.
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial.legendre import Legendre, legvander

from condist._typing import Floats, Integers
from condist.weighting import Scale

_ORDER = 12
_NODES = np.r_[-1, Legendre.basis(_ORDER - 1).deriv().roots().real, 1]
_TO_SERIES = np.linalg.inv(legvander(_NODES, _ORDER - 1))
_GAPS = np.arange(_ORDER) - np.arange(_ORDER)[:, None]
#: The integral of each Lagrange polynomial against each other one.
_PRODUCTS = _TO_SERIES.T @ (2.0 * (_GAPS > 0) * (_GAPS % 2)) @ _TO_SERIES
#: What a panel's last coefficients may add, as a share of the row's score. The rule has nearly
#: twice the degree of the series, so its error is far smaller.
_TOLERANCE = 5e-5
#: The same for a panel that is judged by its ends alone, which bound the error.
_NEGLIGIBLE = 1e-7
#: These bound the work on forecasts and measures with many jumps.
_MOST_PANELS, _MOST_ROUNDS = 16, 60


def brier_integrals(
    cdf: Callable[[Integers, Floats], Floats], scale: Scale, edges: Floats, y: Floats
) -> Floats:
    """For each row, the integral of ``(F(t) - (t >= y)) ** 2`` against ``scale(t)``.

    Each row has a sorted column of ``edges``, and y is not strictly between two neighbours.
    ``cdf(rows, table)`` pairs the table's columns with the rows.
    """
    count, sums = len(y), np.zeros(len(y))
    rows = np.arange(count).repeat(len(edges) - 1)
    low, high, first, last, start, stop = (
        part.T.ravel()
        for table in (edges, cdf(np.arange(count), edges), scale(edges))
        for part in (table[:-1], table[1:])
    )
    first, last = ((levels - (low >= y[rows])) ** 2 for levels in (first, last))
    least = np.bincount(rows, np.minimum(first, last) * (stop - start), count)
    is_open = np.abs(last - first) * (stop - start) > _NEGLIGIBLE * least[rows]
    sums += np.bincount(rows, ~is_open * (first + last) * (stop - start) / 2, count)
    rows, low, high = rows[is_open], low[is_open], high[is_open]

    for rounds_left in reversed(range(_MOST_ROUNDS)):
        if not len(rows):
            break
        points = low + np.outer((_NODES + 1) / 2, high - low)
        points[-1] = high
        scores, masses = (cdf(rows, points) - (low >= y[rows])) ** 2, scale(points)
        masses = masses - masses[0]
        parts = np.einsum("kp,kp->p", scores, _PRODUCTS @ masses)
        errors = _misfit(scores) * masses[-1] + _misfit(masses) * np.abs(scores[-1] - scores[0])
        is_open = errors > _TOLERANCE * np.abs(sums + np.bincount(rows, parts, count))[rows]
        is_open &= 2 * np.bincount(rows, is_open, count)[rows] <= _MOST_PANELS * bool(rounds_left)
        sums += np.bincount(rows, ~is_open * parts, count)
        rows, low, high = rows[is_open], low[is_open], high[is_open]
        middles = low / 2 + high / 2
        # A row's panels stay together, so that a forecast can prepare each row once.
        rows, low, high = rows.repeat(2), np.c_[low, middles].ravel(), np.c_[middles, high].ravel()
    return np.maximum(sums, 0)


def _misfit(values: Floats) -> Floats:
    return np.abs(_TO_SERIES[-2:] @ values).sum(axis=0)
