"""A single index model for quantile curves that cannot cross, fitted by the summed check loss.

It is a method of the kind of Jiang and Yu (2023), the comparator in section 5.2 of Balabdaoui,
Henzi and Looser (2024). It is not their algorithm.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

Floats = NDArray[np.float64]

LEVELS = np.arange(1, 10) / 10
#: In standard deviations of the index.
BANDWIDTHS = 0.1, 0.15, 0.22, 0.33, 0.5, 0.75
KNOTS, FOLDS = 41, 5


def check_loss(y: Floats, quantiles: Floats) -> float:
    """The mean over the rows of the check loss, summed over the levels."""
    excess = y[:, None] - quantiles
    return float((excess * (LEVELS - (excess < 0))).sum(axis=1).mean())


@dataclass(frozen=True)
class Curves:
    """A quantile at each knot and level, joined by lines."""

    knots: Floats
    values: Floats

    @classmethod
    def fit(cls, index: Floats, y: Floats, bandwidth: float) -> Curves:
        """Kernel-weighted quantiles about a local line.

        At a knot, all levels are quantiles of one weighted sample, so they cannot cross.
        """
        knots = np.quantile(index, np.linspace(0, 1, KNOTS))
        offsets = (index - knots[:, None]) / (bandwidth * (index.std() or 1))
        squares = offsets**2
        weights = np.exp((squares.min(axis=1, keepdims=True) - squares) / 2)
        weights /= weights.sum(axis=1, keepdims=True)
        centred = offsets - (weights * offsets).sum(axis=1, keepdims=True)
        # The small ridge keeps the line level where one row has all the weight.
        slopes = (weights * centred) @ y / ((weights * centred**2).sum(axis=1) + 0.01)
        moved = y - slopes[:, None] * offsets
        values = np.quantile(moved, LEVELS, axis=1, weights=weights, method="inverted_cdf")
        return cls(knots, values)

    def __call__(self, index: Floats) -> Floats:
        return np.column_stack([np.interp(index, self.knots, curve) for curve in self.values])


@dataclass(frozen=True)
class QuantileIndex:
    """The quantiles of y at `LEVELS` as smooth functions of ``X @ coef_``, a unit vector."""

    coef_: Floats
    curves: Curves

    @classmethod
    def fit(cls, X: Floats, y: Floats) -> QuantileIndex:
        """From least squares, alternate between validating the bandwidth and Nelder-Mead."""
        scales = np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
        standard = (X - X.mean(axis=0)) / scales
        alpha = np.linalg.lstsq(standard, y - y.mean())[0]
        alpha = alpha / np.linalg.norm(alpha) if alpha.any() else np.eye(len(alpha))[0]

        def loss(direction: Floats, bandwidth: float) -> float:
            index = standard @ direction
            return check_loss(y, Curves.fit(index, y, bandwidth)(index))

        # The loss has many kinks, so the search restarts with a smaller simplex.
        for size in 0.3, 0.2, 0.1:
            bandwidth = min(BANDWIDTHS, key=lambda h: _held_out_loss(standard @ alpha, y, h))
            simplex = np.vstack([alpha, alpha + size * np.eye(len(alpha))])
            options = {"initial_simplex": simplex, "xatol": 0.01, "fatol": np.inf}
            alpha = minimize(loss, alpha, (bandwidth,), method="Nelder-Mead", options=options).x
            alpha /= np.linalg.norm(alpha)
        coef = alpha / scales / np.linalg.norm(alpha / scales)
        return cls(coef, Curves.fit(X @ coef, y, bandwidth))

    def quantiles(self, X: Floats) -> Floats:
        """An array with a column for each of `LEVELS`."""
        return self.curves(X @ self.coef_)


def _held_out_loss(index: Floats, y: Floats, bandwidth: float) -> float:
    folds, quantiles = np.argsort(np.argsort(index)) % FOLDS, np.empty((len(y), len(LEVELS)))
    for is_held in (folds == k for k in np.unique(folds)):
        quantiles[is_held] = Curves.fit(index[~is_held], y[~is_held], bandwidth)(index[is_held])
    return check_loss(y, quantiles)
