"""A few conditional quantiles of the latent response, which set each row's spread and skew.

A flexible estimate, the isotonic fit or a forest, is shrunk toward the residuals' own quantiles.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from condist._typing import Floats, Integers
from condist.calibration.centre import Residuals
from condist.calibration.shape import SHAPE_LEVELS
from condist.distributions.interpolation import interpolate
from condist.distributions.isotonic_fit import IsotonicFit

#: Bounds the size of a saved link. An isotonic fit to noisy data has about n^(1/3) steps a level.
_MOST_STEPS = 250
#: The shares that a flexible estimate may get.
_SHARES = np.arange(9) / 8


class Quantiles(NamedTuple):
    """An estimate of the residuals' quantiles at `SHAPE_LEVELS`."""

    #: Rising indexes, and the quantiles at each.
    knots: Floats
    table: Floats
    #: Each row's quantiles, from the other folds.
    held_out: Floats


def constant_quantiles(sample: Residuals, knots: Floats) -> Quantiles:
    order = np.argsort(sample.values)
    found = sample_quantiles(sample.values[order], sample.weights[order], np.zeros_like(order))
    return Quantiles(knots, found.repeat(len(knots), 0), found.repeat(len(order), 0))


def isotonic_quantiles(sample: Residuals, threads: int) -> Quantiles:
    """The isotonic fit's quantiles less the centre, which can follow a link with steps."""
    z, latent, weights, folds = sample.z, sample.latent, sample.weights, sample.folds

    def quantiles(rows: NDArray[np.bool_] | slice, at: Floats) -> Floats:
        own = weights[rows] if np.ptp(weights) else None
        fit = IsotonicFit.of(z[rows], latent[rows], own, threads)
        return interpolate(fit, at, "linear").quantiles(SHAPE_LEVELS)

    held_out = np.empty((len(z), len(SHAPE_LEVELS)))
    for k in range(folds.max() + 1):
        held_out[folds == k] = quantiles((folds != k) | ~folds.any(), z[folds == k])
    table = quantiles(slice(None), indexes := np.unique(z))
    # The ends of the flat pieces describe the fit.
    steps = np.flatnonzero(np.diff(table, axis=0).any(axis=1))
    steps = steps[:: 1 + len(steps) // _MOST_STEPS]
    kept = np.unique(np.r_[0, steps, steps + 1, len(indexes) - 1])
    knots = np.union1d(indexes[kept], sample.knots)
    centres = sample.centre(knots.clip(*np.minmax(z)))[:, None]
    table = _interpolated(knots, indexes[kept], table[kept]) - centres
    return Quantiles(knots, table, held_out - (latent - sample.values)[:, None])


def made_rising(quantiles: Quantiles, sample: Residuals) -> Quantiles:
    """The nearest quantiles that rise with the index once the centre is added.

    The held-out ones change alike, so the errors take up any fall in the response.
    """
    knots, table, held_out = quantiles
    latent = sample.centre(knots)[:, None] + table
    change = rising(latent, sample, knots) - latent
    return Quantiles(knots, table + change, held_out + _interpolated(sample.z, knots, change))


def rising(table: Floats, sample: Residuals, knots: Floats) -> Floats:
    """The nearest table of quantiles at the knots that rises with the index and the level."""
    masses = np.bincount(knots.searchsorted(sample.z), sample.weights, len(knots))
    weights = masses + 1e-3 * masses.mean()
    table = np.column_stack([isotonic_regression(column, weights=weights).x for column in table.T])
    return np.maximum.accumulate(table, axis=1)


def best_mixture(
    plain: Quantiles, flexible: Quantiles, sample: Residuals
) -> tuple[Quantiles, float]:
    """The mixture with the least held-out pinball loss, and the flexible estimate's share in it."""
    errors, change = sample.values[:, None] - plain.held_out, flexible.held_out - plain.held_out

    def loss(share: float) -> float:
        own = errors - share * change
        return round(
            np.average(np.vecdot(own, SHAPE_LEVELS - (own < 0)), weights=sample.weights), 10
        )

    share = min(_SHARES, key=loss)
    table = (1 - share) * plain.table + share * flexible.table
    return Quantiles(plain.knots, table, plain.held_out + share * change), share


def sample_quantiles(values: Floats, weights: Floats, samples: Integers) -> Floats:
    """The quantiles of several samples, which stand one after another, each in rising order."""
    shares = weights / np.bincount(samples, weights)[samples]
    below = np.cumsum(shares) - shares / 2
    firsts = np.flatnonzero(np.diff(samples, prepend=-1))
    lasts = np.append(firsts[1:], len(samples)) - 1
    wanted = np.add.outer(np.arange(len(firsts)), SHAPE_LEVELS)
    return np.interp(wanted.clip(below[firsts, None], below[lasts, None]), below, values)


def _interpolated(z: Floats, knots: Floats, table: Floats) -> Floats:
    return np.column_stack([np.interp(z, knots, column) for column in table.T])
