"""Forecasts of a transformed response, put back on its own scale."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from condist._typing import Floats, Integers
from condist.distributions.base import Distributions
from condist.distributions.derived import MappedDistributions
from condist.distributions.tabulated import FINE_LEVELS, TabulatedDistributions
from condist.distributions.target_map import TargetMap

#: The mass of the far tail, where a model's shape is an assumption that few data can check.
_FAR = 1e-3


@dataclass(frozen=True, repr=False, eq=False)
class TransformedDistributions(
    TabulatedDistributions, MappedDistributions, kind="transformed_forecast"
):
    """The inverse transform of Y, by a fitted scikit-learn transformer.

    Probabilities and quantiles are exact. Moments and the CRPS come from 1,501 quantiles, with far
    tails that the transform may not make so heavy that they have no variance.
    """

    parts: tuple[Distributions]
    transformer: Any
    #: Those of the `TargetMap`. If None, they are found when first needed.
    ends: tuple[Floats, Floats] | None = None

    @classmethod
    def of(cls, inner: Distributions, transformer: Any) -> Self:
        return cls((inner,), transformer, cls((inner,), transformer)._map[1:])

    @cached_property
    def _map(self) -> TargetMap:
        if self.ends is None:
            return TargetMap.around(self.transformer, self.parts[0].median())
        return TargetMap(self.transformer, *self.ends)

    @cached_property
    def _spreads(self) -> Floats:
        spreads = np.diff(self.parts[0].quantiles([0.1, 0.9]).clip(-1e300, 1e300))[:, 0]
        return np.where(spreads > 0, np.minimum(spreads, 1), 1)

    def _take(self, rows: Integers) -> Self:
        return replace(self, parts=(self.parts[0]._take(rows),), ends=self._map[1:])

    def _table(self) -> Floats:
        inner, middle = self.parts[0].quantiles(FINE_LEVELS), len(FINE_LEVELS) // 2
        lower = _tamed(-inner[:, middle::-1], lambda x: -self._forward(-x))
        return np.hstack([-lower[:, :0:-1], _tamed(inner[:, middle:], self._forward)])

    def _forward(self, x: Floats) -> Floats:
        return self._map.forward(x)

    def _inverse(self, y: Floats) -> Floats:
        return self._map.inverse(y)

    def _backward(self, y: Floats) -> tuple[Floats, Floats]:
        return self._map.intervals(y, self._spreads)

    def _log_slope(self, x: Floats) -> Floats:
        x = np.nan_to_num(x, posinf=0, neginf=0)
        step = 1e-6 * (self._spreads + 1e-3 * np.abs(x))
        with np.errstate(invalid="ignore"):
            slopes = (self._forward(x + step) - self._forward(x - step)) / (2 * step)
        return np.log(np.where(slopes > 0, slopes, 1))


def _tamed(inner: Floats, forward: Callable[[Floats], Floats]) -> Floats:
    """The responses at quantiles from the median upward, with a far tail that has a variance.

    The exponential of Student's t has no mean, for values that no sample will show. So far out,
    the responses grow no faster than the ``inner`` quantiles do, or than a normal tail would make
    them. The latter is held to a Pareto tail of index 2, as a Box-Cox inverse may have a pole.
    """
    table, masses = forward(inner), FINE_LEVELS[inner.shape[1] - 1 :: -1]
    # Beside a pole, the far tail starts where ten times as much mass is left as lies beyond it.
    lost = np.where(np.isinf(table), masses, 0).max(axis=1, keepdims=True)
    starts = np.argmax(masses <= np.clip(10 * lost, _FAR, 0.25), axis=1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        rise, own = (np.take_along_axis(t, starts, 1) - t[:, :1] for t in (table, inner))
        normal = forward(inner[:, :1] + np.nan_to_num(own) * ndtri(masses) / ndtri(masses[starts]))
        pareto = table[:, :1] + rise * np.sqrt(masses[starts] / masses)
        straight = table[:, :1] + rise * (inner - inner[:, :1]) / own
        limits = np.maximum(np.minimum(normal, pareto), straight)
    return np.where((masses < masses[starts]) & (limits < table), limits, table)
