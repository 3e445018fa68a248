"""The distributions of Y given that it exceeds a threshold."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from condist._typing import Floats, Integers
from condist.distributions.base import Distributions
from condist.distributions.derived import DerivedDistributions
from condist.distributions.steps import ROUNDING
from condist.distributions.tabulated import TabulatedDistributions, least_where

#: A level keeps too few digits of a smaller chance, so that tail is inverted by bisection.
_REMOTE = 1e-6


@dataclass(frozen=True, repr=False, eq=False)
class TruncatedDistributions(
    TabulatedDistributions, DerivedDistributions, kind="truncated_forecast"
):
    """Probabilities and quantiles are exact. Moments and the CRPS come from 1,501 quantiles."""

    parts: tuple[Distributions]
    thresholds: Floats

    def __len__(self) -> int:
        return len(self.thresholds)

    def _take(self, rows: Integers) -> Self:
        return type(self)((self.parts[0]._take(rows),), self.thresholds[rows])

    def _prepared(self) -> Self:
        return type(self)((self.parts[0]._prepared(),), self.thresholds)

    @cached_property
    def _chances(self) -> Floats:
        return self.parts[0].ccdf(self.thresholds)

    def _ccdf(self, y: Floats) -> Floats:
        return np.minimum(self.parts[0]._ccdf(np.maximum(y, self.thresholds)) / self._chances, 1)

    def _cdf(self, y: Floats) -> Floats:
        return 1 - self._ccdf(y)

    def _cdf_before(self, y: Floats) -> Floats:
        return np.maximum(self._cdf(y) - self._pmf(y), 0)

    def _pmf(self, y: Floats) -> Floats:
        return self.parts[0]._pmf(y) * (y > self.thresholds) / self._chances

    def _icdf(self, p: Floats) -> Floats:
        # The least levels must get past an atom at the threshold.
        beyond = np.minimum((1 - p) * self._chances, self._chances - 2 * ROUNDING)
        # Only the level 1 may round to 1, whose quantile may be infinite.
        levels = np.minimum(1 - beyond.clip(0), np.where(p < 1, 1 - ROUNDING / 100, 1))
        values = np.maximum(self.parts[0]._icdf(levels), self.thresholds)
        if len(rows := np.flatnonzero(self._chances < _REMOTE)):
            remote, wanted = self._take(rows), np.minimum(1 - p[:, rows], 1 - ROUNDING)
            low, high = np.broadcast_arrays(remote.thresholds, np.full(wanted.shape, 1e150))
            found = least_where(lambda y: remote._ccdf(y) <= wanted, low, high)
            values[:, rows] = np.where(
                (wanted > 0) & (found < high), found, remote.parts[0].icdf(1)
            )
        return values

    def _logpdf(self, y: Floats) -> Floats:
        logs = self.parts[0].logpdf(y) - np.log(self._chances)  # type: ignore[attr-defined]
        return np.where(y > self.thresholds, logs, -np.inf)

    def _log_score(self, y: Floats) -> Floats:
        scores = self.parts[0]._log_score(y) + np.log(self._chances)
        return np.where(y > self.thresholds, scores, np.inf)

    def _hazard(self, t: Floats) -> Floats:
        return np.where(t > self.thresholds, self.parts[0]._hazard(t), 0)

    def _cumulative_hazard(self, t: Floats) -> Floats:
        before = self.parts[0].cumulative_hazard(self.thresholds)
        return self.parts[0]._cumulative_hazard(np.maximum(t, self.thresholds)) - before
