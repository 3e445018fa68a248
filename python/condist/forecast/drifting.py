"""Moves and widens forecasts with a density, by way of their quantiles on a latent scale."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import make_interp_spline

from condist._typing import Floats, Table
from condist.calibration.response import smooth_scale
from condist.data import Dataset, Schema
from condist.distributions import Distributions
from condist.distributions.curves import (
    DECILE_MIDDLES,
    LEVELS,
    QuantileDistributions,
    ResponseScale,
)
from condist.distributions.derived import ConcatenatedDistributions
from condist.forecast.gaps import Gaps
from condist.forecast.level import Latent, Level, Outlook
from condist.sampling.subsamples import thinned
from condist.sampling.times import has_level
from condist.storage import Record

#: So many rows, evenly spaced in the order of y, choose among the few scales as well as all would.
_PROBES = 500

#: From rows, as a matrix, to their forecasts.
type Forecaster = Callable[[Floats], Distributions]


@dataclass(frozen=True, repr=False, eq=False)
class DensityLevel(Record, kind="density_level"):
    scale: ResponseScale
    level: Level

    @classmethod
    def fit(
        cls, data: Dataset, forecaster: Forecaster, support: tuple[float, float], is_mixed: bool
    ) -> Self | None:
        if not has_level(data):
            return None
        data = thinned(data)
        own = forecaster(data.matrix).quantiles(DECILE_MIDDLES)
        scale = _within(smooth_scale(data.target, own.mean(axis=1), data.time), support)
        own, level = _latent(scale, own), Level.of(data)
        at_end = level.for_base(data.matrix)
        bases = _latent(scale, forecaster(at_end).quantiles(DECILE_MIDDLES)).mean(axis=1)
        latent = Latent(_latent(scale, data.target), own.mean(axis=1), own.std(axis=1), bases)
        return cls(scale, level.fitted(data, latent, is_mixed=is_mixed))

    def forecast(self, forecaster: Forecaster, X: Table, matrix: Floats) -> Distributions:
        """The rows that the level does not move keep their own forecasts."""
        times, own = self.level.times(X, matrix), forecaster(self.level.clock.held(matrix))

        bases = _centres(self.scale, forecaster(self.level.for_base(matrix)))
        outlook = self.level.outlook(times, matrix, _centres(self.scale, own), bases)
        is_moved = (outlook.shifts != 0) | (outlook.variances > 0)
        return _moved(own, self.scale, is_moved, outlook, self.level.moved)


@dataclass(frozen=True, repr=False, eq=False)
class DensityGaps(Record, kind="density_gaps"):
    scale: ResponseScale
    gaps: Gaps

    @classmethod
    def fit(
        cls, data: Dataset, forecaster: Forecaster, support: tuple[float, float]
    ) -> Self | None:
        if not np.ptp(data.target):
            return None
        rows = np.argsort(data.target, stable=True)
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _PROBES)).astype(np.intp)]
        medians = forecaster(data.matrix[rows]).median()
        scale = _within(smooth_scale(data.target[rows], medians, None), support)

        def errors() -> tuple[Floats, Floats]:
            own = _latent(scale, forecaster(data.matrix).quantiles(DECILE_MIDDLES))
            return _latent(scale, data.target) - own.mean(axis=1), own.std(axis=1)

        gaps = Gaps.fit(data, lambda matrix: _centres(scale, forecaster(matrix)), errors)
        return None if gaps is None else cls(scale, gaps)

    def widened(
        self, own: Distributions, forecaster: Forecaster, schema: Schema, X: Table, matrix: Floats
    ) -> Distributions:
        outlook = self.gaps.outlook(
            schema, X, matrix, lambda rows: _centres(self.scale, forecaster(rows))
        )
        if outlook is None:
            return own
        is_moved = (outlook.variances > 0) | (outlook.shares != 1)
        return _moved(own, self.scale, is_moved, outlook, lambda curves, by: curves.drifted(*by))


def _centres(scale: ResponseScale, forecast: Distributions) -> Floats:
    return _latent(scale, forecast.quantiles(DECILE_MIDDLES)).mean(axis=1)


def _moved(
    own: Distributions,
    scale: ResponseScale,
    is_moved: NDArray[np.bool_],
    outlook: Outlook,
    move: Callable[[QuantileDistributions, Outlook], Distributions],
) -> Distributions:
    if not is_moved.any():
        return own
    table = np.maximum.accumulate(_latent(scale, own[is_moved].quantiles(LEVELS)), axis=1)
    curves = replace(QuantileDistributions.through(LEVELS, table), scale=scale, n_jobs=1)
    moved = move(curves, Outlook(*(values[is_moved] for values in outlook)))
    if is_moved.all():
        return moved
    return ConcatenatedDistributions((own[~is_moved], moved), is_moved.astype(np.intp))


def _latent(scale: ResponseScale, y: Floats) -> Floats:
    """The inverse of a scale that is flat only at its ends. It stops where the scale does."""
    rising = np.flatnonzero(np.diff(scale.values) > 0)
    knots = np.append(rising, rising[-1] + 1)
    low, high = np.where(
        np.diff(scale.values)[[0, -1]] > 0, [-np.inf, np.inf], scale.values[[0, -1]]
    )
    line = make_interp_spline(scale.values[knots], scale.latent[knots], k=1)
    return line(y.clip(low, high))


def _within(scale: ResponseScale, support: tuple[float, float]) -> ResponseScale:
    """The scale, with a wall at each finite end of the ``support``."""
    ends = np.array([end for end in support if np.isfinite(end)])
    if not len(ends):
        return scale
    walls = _latent(scale, ends)
    latent = np.union1d(scale.latent, np.add.outer(walls, [-1, 0, 1]))
    values = make_interp_spline(scale.latent, scale.values, k=1)(latent).clip(*support)
    return ResponseScale(latent, np.maximum.accumulate(values))
