"""Sums Brier scores over many thresholds, without visiting each threshold for each row.

Over a run of thresholds on which a row's score is a polynomial on either side of its observation,
the sum needs only the run's moments, which all rows share. Other runs are halved.
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial.chebyshev import chebpts2, chebvander

from condist._typing import Floats, Integers

_NODES = chebpts2(16)
_TO_COEFFICIENTS = np.linalg.inv(chebvander(_NODES, len(_NODES) - 1))
#: The error that one run may add, as a share of the total mass.
_TOLERANCE = 1e-11
#: Up to this many thresholds are summed one by one.
_FEW = 512
_RUNS_AT_ONCE = 4096


def brier_sums(
    cdf: Callable[[Integers, Floats], Floats], points: Floats, masses: Floats, firsts: Integers
) -> Floats:
    """For each row, the sum over j of ``masses[j] * (F(points[j]) - (j >= firsts[row])) ** 2``.

    ``points`` must be sorted, and ``cdf(rows, table)`` pairs the table's columns with the rows.
    """
    leaf = len(points) if len(points) <= _FEW else len(_NODES)
    sizes = leaf * 2 ** np.arange(np.ceil(np.log2(len(points) / leaf)), 0, -1).astype(int)
    padding = 0, sizes.max(initial=leaf) - len(points)
    points, masses = np.pad(points, padding, "edge"), np.pad(masses, padding)
    tolerance, sums = _TOLERANCE * masses.sum(), np.zeros(len(firsts))
    rows, runs = np.arange(len(firsts)), np.zeros(len(firsts), np.intp)
    for size in sizes:
        if not len(rows):
            break
        nodes, moments = _nodes_and_moments(points.reshape(-1, size), masses.reshape(-1, size))
        is_open = moments[runs, -1, 0] > 0
        for part in _slabs(np.flatnonzero(is_open)):
            own, run = rows[part], runs[part]
            levels = cdf(own, nodes[:, run])
            before = moments[run, np.clip(firsts[own] - run * size, 0, size)].T
            sides = (levels, before), (1 - levels, moments[run, -1].T - before)
            totals, errors = np.sum([_summed(gaps**2, weights) for gaps, weights in sides], axis=0)
            is_open[part] = errors > tolerance
            np.add.at(sums, own, totals * ~is_open[part])
        rows, runs = rows[is_open].repeat(2), np.add.outer(2 * runs[is_open], [0, 1]).ravel()
    for part in _slabs(np.arange(len(rows))):
        own, places = rows[part], np.add.outer(np.arange(leaf), leaf * runs[part])
        scores = masses[places] * (cdf(own, points[places]) - (places >= firsts[own])) ** 2
        np.add.at(sums, own, scores.sum(axis=0))
    return np.maximum(sums, 0)


def _slabs(places: Integers) -> list[Integers]:
    return [places[start : start + _RUNS_AT_ONCE] for start in range(0, len(places), _RUNS_AT_ONCE)]


def _summed(scores: Floats, moments: Floats) -> tuple[Floats, Floats]:
    """The sum of the polynomial through each column of scores, and an estimate of its error."""
    series = _TO_COEFFICIENTS @ scores
    return np.einsum("kr,kr->r", series, moments), np.abs(series[-2:]).sum(axis=0) * moments[0]


def _nodes_and_moments(points: Floats, masses: Floats) -> tuple[Floats, Floats]:
    """For runs given in rows: Chebyshev nodes in columns, and moments by run, length and degree."""
    low, width = points[:, :1], points[:, -1:] - points[:, :1]
    polynomials = chebvander(2 * (points - low) / np.where(width, width, 1) - 1, len(_NODES) - 1)
    moments = np.zeros((len(points), points.shape[1] + 1, len(_NODES)))
    np.cumsum(masses[..., None] * polynomials, axis=1, out=moments[:, 1:])
    return (low + width * (_NODES + 1) / 2).T, moments
