"""The centre of the latent response along the index: a P-spline (Eilers and Marx, 1996)."""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline
from scipy.special import ndtr, ndtri

from condist._typing import Floats, Integers

#: Enough for a link that is nearly exact, and the penalty takes back what the data do not need.
_MOST_INTERVALS = 24
#: The fewest rows from which a piece of a curve can be told.
_OUTERMOST_ROWS = 5
_STRENGTHS = 10.0 ** np.arange(-8, 3)
#: Huber's constant, in median absolute residuals. It spares all but one normal residual in 150.
_HUBER = 4.0
#: Each round of imputing the latent values of atoms roughly halves the error that is left.
_IMPUTATIONS = 4
#: With this many knots, the error of a broken line is far below that of the curve.
_KNOTS = 128
#: The centre goes on beyond the fitted indexes for this share of their range, and then stays.
_REACH = 0.5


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
            np.quantile(distinct, tail_levels(count + 1, len(distinct)))
            if count
            else z[0] + np.arange(2)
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


def tail_levels(count: int, rows: int) -> Floats:
    """Levels from 0 to 1 that crowd toward the ends, where an index is sparse and responses large.

    They are evenly spaced in normal scores, out to the last few rows.
    """
    reach = -ndtri(min(_OUTERMOST_ROWS / rows, 1 / (count - 1), 0.5))
    return np.r_[0, ndtr(np.linspace(-reach, reach, count - 2)), 1]


def fit_centre(
    z: Floats, cells: tuple[Floats, Floats], weights: Floats, folds: Integers
) -> tuple[BSpline, Floats, Floats]:
    """The centre curve, the latent values, and their held-out residuals.

    A response at an atom says only that its latent value lies in a cell. That value is imputed
    from the current fit, as in a stochastic EM algorithm, by an evenly spread sequence.
    """
    smoother, (low, high) = CentreSmoother(z, folds), cells
    spots = np.empty(len(z))
    spots[np.lexsort((z, low))] = (0.5 + np.arange(len(z)) * (np.sqrt(5) - 1) / 2) % 1
    centre, spread, penalty = np.zeros(len(z)), 1.0, None
    for _ in range(
        _IMPUTATIONS if np.isinf(np.array(cells)).any() or np.median(high - low) > 0.01 else 1
    ):
        ends = ndtr((np.array(cells) - centre) / spread).clip(1e-12, 1 - 1e-12)
        latent = (centre + spread * ndtri(ends[0] + spots * (ends[1] - ends[0]))).clip(low, high)
        # Imputed values echo the curve, so only the first round can judge its penalty.
        curve, held_out, penalty = smoother.fit(latent, weights, penalty)
        centre = curve(z)
        spread = max(
            np.average(np.abs(latent - held_out), weights=weights) * np.sqrt(np.pi / 2), 1e-9
        )
    return curve, latent, latent - held_out


def tabulated(curve: BSpline, z: Floats) -> tuple[Floats, Floats]:
    """The knots and values of a broken line along the curve, and a little beyond the indexes."""
    by_rank = np.quantile(z, tail_levels(_KNOTS, len(z)))
    knots = np.union1d(by_rank, np.linspace(*np.minmax(z), _KNOTS // 2))
    # Each end goes on with the slope over its outermost tenth of the rows, but never falls.
    probes, reach = np.quantile(z, [0, 0.1, 0.9, 1]), _REACH * (np.ptp(z) or 1)
    slopes = np.maximum(np.diff(curve(probes)), 0) / np.maximum(np.diff(probes), 1e-9)
    values = curve(knots)
    return (
        np.r_[knots[0] - reach, knots, knots[-1] + reach],
        np.r_[values[0] - reach * slopes[0], values, values[-1] + reach * slopes[-1]],
    )
