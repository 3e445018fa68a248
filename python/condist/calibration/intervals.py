"""Prediction intervals of an isotonic fit, calibrated by cross-conformal prediction.

A row's isotonic quantiles end at the responses seen nearby, so they cover too little. Here they
are mixed with the quantiles of a smooth location-scale model, if that predicts held-out rows
better, and then widened by a multiple of the local spread until they cover held-out rows.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from condist._typing import Floats, Integers
from condist.calibration.copies import are_separate_observations
from condist.calibration.location_scale import Curve, centre_curve, spread_curve
from condist.data.outliers import WILD_SHARE, inner_range
from condist.distributions.interpolation import interpolate
from condist.distributions.isotonic_fit import IsotonicFit, first_rows

_FOLDS = 5
#: Holding out more rows than this would hardly change the margins.
_ENOUGH_ROWS = 20_000
#: Margins are found at these chances of a miss, and interpolated.
_MISSES = np.array([0.9, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.003, 1e-3, 1e-4, 1e-16])
#: The one mixture for all coverages is chosen at this entry, which keeps the intervals nested.
_USUAL = 5
#: The shares of the location-scale model that compete with none.
_MIXES = (0.3, 0.6, 1.0)


class _Rows(NamedTuple):
    """A sample in the order of its index z."""

    z: Floats
    y: Floats
    weights: Floats

    def take(self, rows: NDArray[np.bool_] | Integers) -> Self:
        return type(self)(*(column[rows] for column in self))

    def fit(self, n_jobs: int | None) -> IsotonicFit:
        weights = self.weights if np.ptp(self.weights) else None
        return IsotonicFit.of(self.z, self.y, weights, n_jobs)


def _folded(
    fit: IsotonicFit, observations: float, folds: Integers | None
) -> tuple[_Rows, Integers]:
    """The rows of a fit, and their folds. A row of several observations is spread over folds."""
    n = len(fit.y)
    weights = np.ones(n) if fit.weights is None else fit.weights.take(fit.order)
    rows = _Rows(fit.index, fit.y.take(fit.order), np.maximum(weights / weights.max(), 1e-150))
    if folds is not None:
        return rows, folds % _FOLDS
    if observations > n and are_separate_observations(len(first_rows(rows.z)), n, observations):
        most = min(1 + observations - n, _FOLDS * (1 + _ENOUGH_ROWS // n))
        counts = np.rint(observations * rows.weights / rows.weights.sum())
        pieces = np.clip(counts, 1, most).astype(np.intp)
        rows = rows._replace(weights=rows.weights / pieces).take(np.repeat(np.arange(n), pieces))
    return rows, np.arange(len(rows.y)) % _FOLDS


class _Ends(NamedTuple):
    """For some rows, two models' intervals, of shape (rows, misses, 2), and the local spread."""

    isotonic: Floats
    smooth: Floats
    spread: Floats

    def widened(self, mix: float, margins: Floats) -> Floats:
        reach = np.multiply.outer(np.outer(self.spread, margins), [-1, 1])
        return self.isotonic + mix * (self.smooth - self.isotonic) + reach


class Calibration:
    """The intervals of one fit, at every coverage.

    Parameters
    ----------
    fit : IsotonicFit
    observations : float
        How many observations its rows stand for.
    freedom : float
        The degrees of freedom that its index spent on these same rows.
    folds : array or None
        A fold for each position, if some rows must be held out together.
    """

    def __init__(
        self, fit: IsotonicFit, observations: float, freedom: float, folds: Integers | None
    ) -> None:
        rows, folds = _folded(fit, observations, folds)
        self._size = rows.weights.sum() ** 2 / np.square(rows.weights).sum()
        if (leverage := freedom / self._size) > 0.8:
            # Such an index can fit anything, so its training rows say nothing about new ones.
            rows, leverage = rows.take(np.argsort(rows.y))._replace(z=np.zeros(len(folds))), 0
            fit = rows.fit(fit.n_jobs)
        self._fit = fit
        # Sums of indexes must not overflow, and responses must not lose their digits.
        self._index_unit = np.abs(rows.z).max() or 1.0
        tame, width = _tamed(fit, rows, max(WILD_SHARE, 1 / self._size))
        self._origin, self._unit = np.median(rows.y), width or 1.0
        tame, y = ((values - self._origin) / self._unit for values in (tame, rows.y))
        rows = _Rows(rows.z / self._index_unit, tame, rows.weights)

        residuals = np.zeros(len(folds))
        held_out = [folds == k for k in range(folds.max() + 1)] if folds.any() else []
        for held in held_out:
            residuals[held] = rows.y[held] - centre_curve(*rows.take(~held))(rows.z[held])
        residuals = residuals.clip(-2, 2)
        # The residuals of an index at its own training rows are too small by about 1 - leverage.
        honest = residuals / (1 - leverage)
        self._smooth = _LocationScale(rows, honest)
        self._mix, self._margins = 0.0, np.zeros(len(_MISSES))
        if held_out:
            y = _rounded(y + (honest - residuals), y) if leverage else y
            self._calibrate(rows, honest, y, held_out)

    def intervals(self, index: Floats, coverage: float) -> Floats:
        """The intervals at new indexes, of shape ``(n, 2)``."""
        misses = np.array([1 - coverage])
        index = np.clip(index, self._fit.index[0], self._fit.index[-1])
        smooth, spread = self._smooth.ends(index / self._index_unit, misses)
        isotonic = _isotonic_ends(self._fit, index, misses)
        ends = _Ends(isotonic, self._origin + self._unit * smooth, self._unit * spread)
        margins = np.interp(-np.log(misses), -np.log(_MISSES), self._margins)
        intervals = ends.widened(self._mix, margins)[:, 0]
        # If so many responses were never negative, a negative one is a small part of the misses.
        if self._fit.y[0] >= 0 and self._size * misses[0] >= 10:
            np.maximum(intervals, 0, out=intervals)
        return intervals

    def _calibrate(
        self, rows: _Rows, residuals: Floats, y: Floats, held_out: list[NDArray[np.bool_]]
    ) -> None:
        parts = []
        for is_held in held_out[: -(-len(held_out) * _ENOUGH_ROWS // len(y))]:
            is_kept, held = ~is_held, np.flatnonzero(is_held)
            held = held[:: max(1, len(held) // _ENOUGH_ROWS)]
            kept, index = rows.take(is_kept), rows.z[held]
            isotonic = _isotonic_ends(kept.fit(self._fit.n_jobs), index, _MISSES)
            smooth, spread = _LocationScale(kept, residuals[is_kept]).ends(index, _MISSES)
            parts.append((isotonic, smooth, spread, y[held], rows.weights[held]))
        isotonic, smooth, spread, y, weights = map(np.concatenate, zip(*parts, strict=True))
        ends, shares = _Ends(isotonic, smooth, spread), weights / weights.sum()

        def trial(mix: float) -> tuple[Floats, Floats]:
            excess = _excess(ends.widened(mix, np.zeros(len(_MISSES))), y)
            margins = _margins(excess / spread[:, None], shares)
            usual = ends.widened(mix, margins)[:, [_USUAL]]
            misses = np.maximum(_excess(usual, y), 0)
            return margins, (np.ptp(usual, axis=2) + 2 / _MISSES[_USUAL] * misses)[:, 0]

        (self._margins, plain_scores), best_gain = trial(0.0), 0.0
        for mix in _MIXES:
            margins, scores = trial(mix)
            gains = plain_scores - scores
            gain = np.sum(shares * gains)
            # Less its standard error, so that chance alone seldom brings in the second model.
            gain -= np.sqrt(np.square(shares * (gains - gain)).sum())
            if gain > best_gain:
                self._mix, self._margins, best_gain = mix, margins, gain


class _LocationScale:
    """y = centre(index) + spread(index) * error, with the errors of held-out rows."""

    def __init__(self, rows: _Rows, residuals: Floats) -> None:
        self._centre = centre_curve(*rows)
        self._spread = spread_curve(rows.z, residuals, rows.weights)
        errors = residuals / self._spread(rows.z)
        order = np.argsort(errors)
        shares = rows.weights.take(order) / rows.weights.sum()
        self._error_quantiles = Curve(np.cumsum(shares) - shares / 2, errors.take(order))

    def ends(self, index: Floats, misses: Floats) -> tuple[Floats, Floats]:
        """Central intervals, of shape (rows, misses, 2), and the spread of each row."""
        spread = self._spread(index)
        offsets = np.multiply.outer(spread, self._error_quantiles(_levels(misses)))
        return self._centre(index)[:, None, None] + offsets, spread


def _tamed(fit: IsotonicFit, rows: _Rows, wild_share: float) -> tuple[Floats, float]:
    """The responses with wild ones drawn toward their medians, and the range of the others.

    The smooth curves are means, so one response that the index does not explain would widen them.
    """
    low, high = inner_range(rows.y, rows.weights, wild_share * rows.weights.sum())
    y, is_far = rows.y.copy(), (rows.y < low) | (rows.y > high)
    medians = interpolate(fit, rows.z[is_far], "linear").median()
    y[is_far] = y[is_far].clip(medians - (high - low), medians + (high - low))
    return y, high - low


def _rounded(values: Floats, y: Floats) -> Floats:
    """Each value at its nearest response, so that atoms stay atoms, unless it is beyond them."""
    support = np.pad(np.unique(y), 1, "reflect", reflect_type="odd")
    nearest = np.searchsorted((support[1:] + support[:-1]) / 2, values)
    return np.where((nearest > 0) & (nearest < len(support) - 1), support.take(nearest), values)


def _levels(misses: Floats) -> Floats:
    return np.column_stack([misses / 2, 1 - misses / 2])


def _isotonic_ends(fit: IsotonicFit, index: Floats, misses: Floats) -> Floats:
    quantiles = interpolate(fit, index, "linear").quantiles(_levels(misses).ravel())
    return quantiles.reshape(len(index), len(misses), 2)


def _excess(intervals: Floats, y: Floats) -> Floats:
    """How far each response lies outside its intervals; negative inside."""
    return np.maximum(intervals[..., 0] - y[:, None], y[:, None] - intervals[..., 1])


def _margins(excess: Floats, shares: Floats) -> Floats:
    """For each of the misses, the conformal quantile of its column of ``excess``."""
    size = 1 / np.square(shares).sum()
    margins = np.empty(len(_MISSES))
    for j, miss in enumerate(_MISSES):
        level = min((1 - miss) * (1 + 1 / size), 1)
        margins[j] = np.quantile(excess[:, j], level, method="inverted_cdf", weights=shares)
    # The rows cannot resolve a miss below 1 / (size + 1), so an exponential tail takes over.
    margins = np.maximum(margins, 0) + np.maximum(-np.log(_MISSES * (size + 1)), 0)
    return np.maximum.accumulate(margins)
