"""The centre of the latent response along the index: a P-spline (Eilers and Marx, 1996)."""

from typing import NamedTuple

import numpy as np
from scipy.constants import golden
from scipy.interpolate import BSpline
from scipy.special import ndtr, ndtri

from condist._typing import Floats, Integers
from condist.sampling.sizes import kish_size

#: Enough for a link that is nearly exact, and the penalty takes back what the data do not need.
_MOST_INTERVALS = 24
#: The fewest rows from which a piece of a curve can be told.
_OUTERMOST_ROWS = 5
_STRENGTHS = 10.0 ** np.arange(-8, 3)
#: Huber's constant, in median absolute residuals. It spares all but one normal residual in 150.
_HUBER = 4.0
#: Each round of imputing the latent values of atoms roughly halves the error that is left.
_IMPUTATIONS = 4
#: Latent intervals that are mostly narrower than this need only one round.
_NEGLIGIBLE_INTERVAL = 0.01
#: With this many knots, the error of a broken line is far below that of the curve.
_KNOTS = 128
#: The centre goes on beyond the fitted indexes for this share of their range, and then stays.
_REACH = 0.5


class Residuals(NamedTuple):
    """Rows on the latent scale, and their centre."""

    z: Floats
    weights: Floats
    folds: Integers
    latent: Floats
    #: Each latent value less the centre that the other folds give it.
    values: Floats
    #: The centre, as a broken line that reaches beyond all z.
    knots: Floats
    centres: Floats

    def centre(self, z: Floats) -> Floats:
        return np.interp(z, self.knots, self.centres)


class Centre(NamedTuple):
    curve: BSpline
    #: Each row's value on the curve of the other folds.
    held_out: Floats
    penalty: int


class CentreSmoother:
    """Fits targets on one index, robustly. Cross-validation on the folds chooses the penalty."""

    def __init__(self, z: Floats, folds: Integers) -> None:
        distinct = np.unique(z.round(9))
        count = min(_MOST_INTERVALS, len(distinct) - 1)
        breaks = (
            np.quantile(distinct, _tail_levels(count + 1, len(distinct)))
            if count
            else z[0] + np.arange(2)
        )
        self._knots = np.pad(breaks, 3, "edge")
        basis = BSpline.design_matrix(z.clip(breaks[0], breaks[-1]), self._knots, 3)
        self._values, self._firsts = basis.data.reshape(-1, 4), basis.indices[::4]
        self._shape = int(folds.max()) + 1, (size := basis.shape[1])
        #: Where each row's four coefficients lie among those of all folds.
        self._places = (folds * size + self._firsts)[:, None] + np.arange(4)

        # Second differences between the Greville points shrink a curve toward a line.
        gaps = np.diff(np.convolve(self._knots[1:-1], np.ones(3) / 3, "valid"))
        steps = np.diff(np.eye(size), axis=0)
        bends = np.diff(steps / gaps[:, None], axis=0) * np.minimum(gaps[1:], gaps[:-1])[:, None]
        self._penalties = np.multiply.outer(_STRENGTHS, bends.T @ bends)
        self._penalties += 1e-10 * steps.T @ steps + 1e-14 * np.eye(size)

    def fit(self, target: Floats, weights: Floats, penalty: int | None = None) -> Centre:
        """``penalty`` is the number of an earlier fit's, if it is not to be chosen anew."""
        distances = np.abs(target - self._least_squares(target, weights, penalty).held_out)
        limit = _HUBER * np.median(distances) + 1e-300
        return self._least_squares(
            target, weights * (limit / np.maximum(distances, limit)), penalty
        )

    def _least_squares(self, target: Floats, weights: Floats, penalty: int | None) -> Centre:
        grams, moments = self._normal_equations(target, weights / weights.sum())
        gram, moment = grams.sum(axis=0), moments.sum(axis=0)
        fits = np.linalg.solve(gram - grams + self._penalties[:, None], (moment - moments)[None])
        if penalty is None:
            changes = (fits * (grams @ fits - 2 * moments)).sum(axis=(1, 2, 3))
            errors = np.maximum(np.average(target**2, weights=weights) + changes, 1e-14)
            # The index has been chosen among many, so each degree of freedom is charged once more.
            freedoms = np.linalg.trace(np.linalg.solve(gram + self._penalties, gram[None]))
            charges = 2 * freedoms / kish_size(weights / weights.sum())
            penalty = int(np.argmin((np.log(errors) + charges).round(9)))
        whole = np.linalg.solve(gram + self._penalties[penalty], moment)
        held_out = np.vecdot(fits[penalty].ravel()[self._places], self._values)
        return Centre(BSpline(self._knots, whole[:, 0], 3), held_out, penalty)

    def _normal_equations(self, target: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """B'WB and B'Wy for each fold, from the four B-splines that each row touches."""
        count, size = self._shape
        weighted = self._values * weights[:, None]
        moments = np.bincount(
            self._places.ravel(), (weighted * target[:, None]).ravel(), count * size
        )
        grams = np.zeros(count * size * size)
        for k in range(4):
            cells = self._places * size + (self._firsts + k)[:, None]
            grams += np.bincount(
                cells.ravel(), (weighted * self._values[:, [k]]).ravel(), len(grams)
            )
        return grams.reshape(count, size, size), moments.reshape(count, size, 1)


def _tail_levels(count: int, rows: int) -> Floats:
    """Levels from 0 to 1 that crowd toward the ends, where an index is sparse and responses large.

    They are evenly spaced in normal scores, out to the last few rows.
    """
    reach = -ndtri(min(_OUTERMOST_ROWS / rows, 1 / (count - 1), 0.5))
    return np.r_[0, ndtr(np.linspace(-reach, reach, count - 2)), 1]


def fit_centre(
    z: Floats, intervals: tuple[Floats, Floats], weights: Floats, folds: Integers
) -> Residuals:
    """Fit the centre to latent values of which only the ``intervals`` are known, as at atoms.

    Each value is imputed from the current fit, as in a stochastic EM algorithm. The draws are the
    evenly spread multiples of the golden ratio.
    """
    smoother, (low, high) = CentreSmoother(z, folds), intervals
    draws = np.empty(len(z))
    draws[np.lexsort((z, low))] = (0.5 + np.arange(len(z)) / golden) % 1
    is_coarse = np.isinf(high - low).any() or np.median(high - low) > _NEGLIGIBLE_INTERVAL
    centre, spread, penalty = np.zeros(len(z)), 1.0, None
    for _ in range(_IMPUTATIONS if is_coarse else 1):
        first, last = ndtr((np.array(intervals) - centre) / spread).clip(1e-12, 1 - 1e-12)
        latent = (centre + spread * ndtri(first + draws * (last - first))).clip(low, high)
        # Imputed values echo the curve, so only the first round can judge its penalty.
        curve, held_out, penalty = smoother.fit(latent, weights, penalty)
        centre, residuals = curve(z), latent - held_out
        spread = max(np.average(np.abs(residuals), weights=weights) * np.sqrt(np.pi / 2), 1e-9)
    return Residuals(z, weights, folds, latent, residuals, *tabulated(curve, z))


def tabulated(curve: BSpline, z: Floats) -> tuple[Floats, Floats]:
    """The knots and values of a broken line along the curve, and a little beyond the indexes."""
    by_rank = np.quantile(z, _tail_levels(_KNOTS, len(z)))
    knots = np.union1d(by_rank, np.linspace(*np.minmax(z), _KNOTS // 2))
    # Each end goes on with the slope over its outermost tenth of the rows, but never falls.
    probes, reach = np.quantile(z, [0, 0.1, 0.9, 1]), _REACH * (np.ptp(z) or 1)
    slopes = np.maximum(np.diff(curve(probes)), 0) / np.maximum(np.diff(probes), 1e-9)
    values = curve(knots)
    return (
        np.r_[knots[0] - reach, knots, knots[-1] + reach],
        np.r_[values[0] - reach * slopes[0], values, values[-1] + reach * slopes[-1]],
    )
