"""Lets any forecasts with a density drift, by way of their quantiles on a latent scale."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.interpolate import make_interp_spline

from condist._typing import Floats, Table
from condist.calibration.response import smooth_scale
from condist.data import Dataset
from condist.distributions import Distributions
from condist.distributions.curves import (
    DECILE_MIDDLES,
    LEVELS,
    QuantileDistributions,
    ResponseScale,
)
from condist.distributions.derived import ConcatenatedDistributions
from condist.forecast.drift import Drift, is_series, sample_of
from condist.storage import Record

#: From rows, as a matrix, to their forecasts.
type Forecaster = Callable[[Floats], Distributions]


@dataclass(frozen=True, repr=False, eq=False)
class DensityDrift(Record, kind="density_drift"):
    scale: ResponseScale
    drift: Drift

    @classmethod
    def fit(
        cls, data: Dataset, forecaster: Forecaster, support: tuple[float, float]
    ) -> Self | None:
        if not is_series(data):
            return None
        rows = sample_of(data)
        if not np.ptp(rows.target):
            return None
        scale = _within(
            smooth_scale(rows.target, forecaster(rows.matrix).median(), rows.time), support
        )

        def residuals(rows: Dataset) -> Floats:
            quantiles = forecaster(rows.matrix).quantiles(DECILE_MIDDLES)
            return _latent(scale, rows.target) - _latent(scale, quantiles).mean(axis=1)

        return None if (drift := Drift.fit(data, residuals)) is None else cls(scale, drift)

    def forecast(self, forecaster: Forecaster, X: Table, matrix: Floats) -> Distributions:
        """The rows inside the fitted times keep their own forecasts."""
        held, *drift = self.drift.beyond(X, matrix)
        own, is_beyond = forecaster(held), drift[1] > 0
        if not is_beyond.any():
            return own
        table = np.maximum.accumulate(_latent(self.scale, own[is_beyond].quantiles(LEVELS)), axis=1)
        curves = replace(QuantileDistributions.through(LEVELS, table), scale=self.scale)
        moved = curves.drifted(*(values[is_beyond] for values in drift))
        if is_beyond.all():
            return moved
        return ConcatenatedDistributions((own[~is_beyond], moved), is_beyond.astype(np.intp))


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
