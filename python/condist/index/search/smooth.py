"""A smooth version of a loss near one direction: its estimating equation and its curvature.

With m(z) the smoothed mean of a target T along the index z, the equation is
``sum over rows and targets of (T - m(z)) m'(z) (x - E[x | z]) = 0``. The rows are binned by index,
so each step is a few passes over them and needs no sort.
"""

from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from condist import _core
from condist._typing import Floats, Rows
from condist.index.search.losses import Loss
from condist.index.search.whitening import tangent_plane

#: E[x | z] is fitted as a line within each stratum of this many bins.
_BINS_PER_STRATUM = 4
_MAX_STRATA = 64
#: Candidate bandwidths, as shares of the rows.
_BANDWIDTHS = 0.4 * 0.6 ** np.arange(9)
#: The bandwidth of the slopes that weight the equation, over that of the fit.
_WIDER = 2.5
#: See `SmoothLoss.inverse_root`.
_FLATTEST = 0.1


class Linearisation:
    """The smooth loss near the direction alpha, in the units of the design."""

    def __init__(self, loss: Loss, alpha: Floats, bandwidth: float | None = None) -> None:
        self._rows = rows = loss.rows
        index = rows.project(alpha)
        bins, count = _bin(index, rows.threads)
        weights = _core.group_totals(bins, rows.damped_weights, count)
        centres = _core.group_totals(bins, rows.weighted(index), count) / weights
        means = loss.totals(bins, count) / weights[:, None]
        smoother = _Smoother(centres, weights, means)
        self.bandwidth = smoother.best_bandwidth() if bandwidth is None else bandwidth
        fitted, slopes = smoother.fit(self.bandwidth)
        # Any weights leave the equation unbiased, and smoother slopes make better ones. They are
        # zero where the targets fall, since the exact loss does not feel such stretches.
        guides = np.maximum(smoother.fit(_WIDER * self.bandwidth)[1], 0)
        steepness = np.maximum((guides * slopes).sum(axis=1), 0).take(bins)

        self.residuals = loss.combine(bins, guides)
        self.residuals -= (fitted * guides).sum(axis=1)[bins]
        self.residuals += (centres[bins] - index) * steepness
        # A linear link has one stratum, since E[x | z] then counts only through its line.
        per_stratum = count if bandwidth == np.inf else _BINS_PER_STRATUM
        self.strata, self._count = bins // per_stratum, -(-count // per_stratum)
        self.steepness, curvatures = steepness, rows.weighted(steepness)
        self._fit_lines(index, curvatures)
        #: Minus half the gradient of the summed loss, and half its Hessian.
        self.score = self._centred_sum(rows.weighted(self.residuals))
        self.hessian = self.centred_gram(curvatures)
        self._mean_steepness = curvatures.sum() / weights.sum()
        #: The fall of the summed loss from that of a constant fit.
        self.explained = max(
            weights @ np.square(fitted - weights @ fitted / weights.sum()).sum(axis=1), 1e-300
        )

    def _fit_lines(self, index: Floats, weights: Floats) -> None:
        """Fit E[x | z], on two regressors that are orthogonal within each stratum.

        One of them overwrites ``index``, to save memory.
        """
        totals = np.maximum(self._by_stratum(weights), 1e-300)
        centres = self._by_stratum(weights * index) / totals
        offsets = np.subtract(index, centres[self.strata], out=index)
        spreads = self._by_stratum(offsets**2 * weights)
        spreads[spreads <= 1e-20 * totals] = np.inf
        self._offsets = offsets
        self._levels = self._x_by_stratum(weights) / totals[:, None]
        self._trends = self._x_by_stratum(weights * offsets) / spreads[:, None]

    def _centred_sum(self, weights: Floats) -> Floats:
        fitted = self._by_stratum(weights) @ self._levels
        fitted += self._by_stratum(weights * self._offsets) @ self._trends
        return self._in_coordinates(self._rows.sums(weights)[0]) - fitted

    def centred_gram(self, weights: Floats) -> Floats:
        """The weighted sum of the outer products of x - E[x | z]."""
        levels, trends, tilted = self._levels, self._trends, weights * self._offsets
        m0, m1 = (self._by_stratum(w)[:, None] for w in (weights, tilted))
        x_tilted = self._x_by_stratum(tilted)
        m2 = self._by_stratum(np.multiply(tilted, self._offsets, out=tilted))[:, None]
        cross = levels.T @ (self._x_by_stratum(weights) - (m0 * levels + m1 * trends) / 2)
        cross += trends.T @ (x_tilted - (m1 * levels + m2 * trends) / 2)
        gram = self._in_coordinates(self._in_coordinates(self._rows.gram(weights)).T)
        return gram - cross - cross.T

    def _by_stratum(self, values: Floats) -> Floats:
        return _core.group_totals(self.strata, values, self._count)

    def _x_by_stratum(self, weights: Floats) -> Floats:
        return self._in_coordinates(self._rows.sums(weights, self.strata, self._count))

    def _in_coordinates(self, vectors: Floats) -> Floats:
        return vectors


class SmoothLoss(Linearisation):
    """That at the whitened direction u, in coordinates of the plane tangent to u."""

    def __init__(
        self, loss: Loss, basis: Floats, u: Floats, bandwidth: float | None = None
    ) -> None:
        self.plane = tangent_plane(u)
        self._basis = basis @ self.plane
        super().__init__(loss, basis @ u, bandwidth)

    @cached_property
    def inverse_root(self) -> Floats:
        """The Hessian to the power -1/2, with flat directions kept finite.

        A rare category whose rows lie where the link is flat has no curvature of its own. So no
        direction counts as flatter than a small share of the median one.
        """
        values, vectors = np.linalg.eigh(self.hessian)
        least = _FLATTEST * np.median(np.abs(values)) or 1.0
        return vectors / np.sqrt(np.maximum(values, least)) @ vectors.T

    def step(self, home: Floats | None = None) -> Floats:
        """The Gauss-Newton step, in whitened coordinates.

        The curvature that `inverse_root` adds acts as a prior, which draws toward ``home``.
        """
        inverse = self.inverse_root @ self.inverse_root
        step = inverse @ self.score
        if home is not None:
            step += home @ self.plane - inverse @ (self.hessian @ (home @ self.plane))
        return self.plane @ step

    def centred(self, rows: slice) -> Floats:
        """x - E[x | z] for some rows, in the plane."""
        strata, offsets = self.strata[rows], self._offsets[rows, None]
        return (
            self._rows.table(rows) @ self._basis
            - self._levels[strata]
            - offsets * self._trends[strata]
        )

    def noise(self) -> float:
        """A rough root mean square length of the step that chance alone would cause."""
        variance = self._rows.weighted(self.residuals**2).mean() / max(self._mean_steepness, 1e-300)
        return np.sqrt(variance * np.square(self.inverse_root).sum())

    def _in_coordinates(self, vectors: Floats) -> Floats:
        return vectors @ self._basis


def _bin(index: Floats, threads: int) -> tuple[Rows, int]:
    """Bins of the index with about equally many rows, none of them empty."""
    probes = np.sort(index[:: max(1, len(index) >> 14)])
    count = _BINS_PER_STRATUM * int(np.clip(len(index) ** 0.5 / 2, 1, _MAX_STRATA))
    # Edges lie inside gaps, so that rounding cannot move a row across one.
    gaps = np.flatnonzero(np.diff(probes) > 1e-9)
    if len(gaps) >= count:
        wanted = np.arange(1, count) * len(probes) // count
        gaps = np.unique(gaps.take(gaps.searchsorted(wanted - 1), mode="clip"))
    edges = probes[gaps] + 0.382 * (probes[gaps + 1] - probes[gaps])
    return _core.count_up_to(edges, index, threads), len(edges) + 1


class _Smoother:
    """Local linear regression of binned means on the index, with a kernel on the bins' ranks."""

    def __init__(self, centres: Floats, weights: Floats, means: Floats) -> None:
        self._shares, self._means = weights / weights.sum(), means
        self._lags = np.arange(1 - len(centres), len(centres)) / len(centres)
        self._distances = centres - centres[:, None]

    def fit(self, bandwidth: float) -> tuple[Floats, Floats]:
        """The fitted means and their slopes."""
        level, slope = self._operators(bandwidth)
        return level @ self._means, slope @ self._means

    def best_bandwidth(self) -> float:
        """The candidate with the least leave-one-bin-out error."""

        def error(bandwidth: float) -> float:
            level, _ = self._operators(bandwidth)
            misses = np.square(self._means - level @ self._means).sum(axis=1)
            freedom = np.maximum(1 - np.diag(level), 1e-6)
            return float(self._shares @ (misses / freedom**2))

        least = min(1 / len(self._shares), _BANDWIDTHS[0])
        return min(_BANDWIDTHS[least <= _BANDWIDTHS], key=error)

    def _operators(self, bandwidth: float) -> tuple[Floats, Floats]:
        by_lag = np.exp(np.maximum(-0.5 * np.square(self._lags / bandwidth), -200))
        kernel = sliding_window_view(by_lag, len(self._shares))[::-1] * self._shares
        kernel *= 1 / kernel.sum(axis=1, keepdims=True)
        offset = np.einsum("ij,ij->i", kernel, self._distances)[:, None]
        centred = self._distances - offset
        slope = kernel * centred
        slope *= 1 / (np.einsum("ij,ij->i", slope, centred)[:, None] + 1e-30)
        kernel -= offset * slope
        return kernel, slope
