"""Smooth curves over an index: the centre of the response, and its distance from that centre."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from condist._typing import Floats, Integers
from condist.distributions.isotonic_fit import first_rows


class Curve(NamedTuple):
    """A broken line, level beyond its ends."""

    knots: Floats
    values: Floats

    def __call__(self, index: Floats) -> Floats:
        return np.interp(index, self.knots, self.values)


def centre_curve(index: Floats, y: Floats, weights: Floats) -> Curve:
    """The isotonic mean, joined through the middles of its steps. ``index`` must be sorted."""
    ties = first_rows(index)
    totals = np.add.reduceat(weights, ties)
    steps = isotonic_regression(np.add.reduceat(weights * y, ties) / totals, weights=totals).blocks
    return _through_means(index, y, weights, ties[steps[:-1]])


def spread_curve(index: Floats, residuals: Floats, weights: Floats) -> Curve:
    """The mean absolute residual in bins of a sorted index. It is never zero."""
    bins = np.ceil(len(index) ** 0.4)
    edges = index[(np.arange(bins) * len(index) / bins).astype(int)]
    starts = np.unique(index.searchsorted(edges))
    knots, values = _through_means(index, np.abs(residuals), weights, starts)
    return Curve(knots, values + max(0.02 * values.mean(), 1e-12))


def _through_means(index: Floats, values: Floats, weights: Floats, starts: Integers) -> Curve:
    totals = np.add.reduceat(weights, starts)
    knots, means = (np.add.reduceat(weights * v, starts) / totals for v in (index, values))
    # Rounding must not move a knot off a run of equal indexes, or past its neighbour.
    return Curve(np.clip(knots, index[starts], np.maximum.reduceat(index, starts)), means)
