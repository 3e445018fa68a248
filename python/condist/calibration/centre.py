"""The centre of the latent response along the index: a P-spline (Eilers and Marx, 1996)."""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline

from condist._typing import Floats, Integers

#: Enough for a link that is nearly exact, and the penalty takes back what the data do not need.
_MOST_INTERVALS = 24
_STRENGTHS = 10.0 ** np.arange(-8, 3)
#: Huber's constant, in median absolute residuals. It spares all but one normal residual in 150.
_HUBER = 4.0


class Centre(NamedTuple):
    curve: BSpline
    #: Each row's value on the curve of the other folds.
    held_out: Floats
    penalty: int


class CentreSmoother:
    """Fits targets on one index. Cross-validation on the folds chooses the penalty."""

    def __init__(self, z: Floats, folds: Integers) -> None:
        distinct = np.unique(z.round(9))
        count = min(_MOST_INTERVALS, len(distinct) - 1)
        breaks = (
            np.quantile(distinct, np.linspace(0, 1, count + 1)) if count else z[0] + np.arange(2)
        )
        self._knots = np.pad(breaks, 3, "edge")
        basis = BSpline.design_matrix(z.clip(breaks[0], breaks[-1]), self._knots, 3)
        self._values, self._firsts = basis.data.reshape(-1, 4), basis.indices[::4]
        self._folds, self._size = folds, basis.shape[1]

        # A curve may be shrunk toward a line in the index, a line in its rank, or a constant.
        gaps = np.diff(np.convolve(self._knots[1:-1], np.ones(3) / 3, "valid"))
        steps = np.diff(np.eye(self._size), axis=0)
        bends = np.diff(steps / gaps[:, None], axis=0) * np.minimum(gaps[1:], gaps[:-1])[:, None]
        roots = bends, np.diff(steps, axis=0), steps
        self._penalties = np.array([s * root.T @ root for root in roots for s in _STRENGTHS])
        self._penalties += 1e-10 * steps.T @ steps + 1e-14 * np.eye(self._size)

    def fit(self, target: Floats, weights: Floats, penalty: int | None = None) -> Centre:
        """``penalty`` is the number of an earlier fit's, if it is not to be chosen anew."""
        distances = np.abs(target - self._solve(target, weights, penalty).held_out)
        limit = _HUBER * np.median(distances) + 1e-300
        return self._solve(target, weights * (limit / np.maximum(distances, limit)), penalty)

    def _solve(self, target: Floats, weights: Floats, penalty: int | None) -> Centre:
        size, count = self._size, int(self._folds.max()) + 1
        places = (self._folds * size + self._firsts)[:, None] + np.arange(4)
        weighted = self._values * (weights / weights.sum())[:, None]
        moments = np.bincount(places.ravel(), (weighted * target[:, None]).ravel(), count * size)
        grams = np.zeros(count * size * size)
        for k in range(4):
            cells = places * size + (self._firsts + k)[:, None]
            grams += np.bincount(
                cells.ravel(), (weighted * self._values[:, [k]]).ravel(), len(grams)
            )
        own, sums = grams.reshape(count, size, size), moments.reshape(count, size, 1)

        tried = self._penalties if penalty is None else self._penalties[[penalty]]
        others = own.sum(axis=0) - own + tried[:, None]
        fits = np.linalg.solve(others, (sums.sum(axis=0) - sums)[None])
        best = 0
        if penalty is None:
            gains = (fits * (own @ fits - 2 * sums)).sum(axis=(1, 2, 3))
            errors = np.maximum(gains + np.average(target**2, weights=weights), 1e-14)
            # The index has been chosen among many, so each degree of freedom is charged once more.
            hats = np.linalg.solve(own.sum(axis=0) + self._penalties, own.sum(axis=0)[None])
            charges = 2 * hats.trace(axis1=1, axis2=2) * np.sum(np.square(weights / weights.sum()))
            penalty = best = int(np.argmin((np.log(errors) + charges).round(9)))
        whole = np.linalg.solve(own.sum(axis=0) + self._penalties[penalty], sums.sum(axis=0))
        held_out = (fits[best].ravel()[places] * self._values).sum(axis=1)
        return Centre(BSpline(self._knots, whole[:, 0], 3), held_out, penalty)
