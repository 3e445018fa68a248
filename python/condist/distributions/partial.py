"""Isotonic distributional regression under a partial order, and its forecasts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from condist import _core
from condist._threads import thread_count
from condist._typing import Floats, Rows
from condist.data.censoring import ranked
from condist.distributions.base import Distributions
from condist.distributions.steps import StepFunctions
from condist.storage import Record

#: The order takes a bit for each pair of points, which is 310 MB at this many.
MAX_POINTS = 50_000


@dataclass(frozen=True, repr=False, eq=False)
class PartialOrderLink(Record, kind="partial_order_link"):
    """F at each response and each point, where one precedes another if no coordinate is larger.

    Only the sample is saved. The tables follow from it, in the time of one fit.
    """

    #: The distinct points. None precedes an earlier one.
    points: Floats
    #: The sorted responses, each with its weight and the number of its point.
    y: Floats
    weights: Floats
    owners: Rows
    n_jobs: int | None = None

    @classmethod
    def of(cls, points: Floats, y: Floats, weights: Floats, n_jobs: int | None) -> Self:
        threads, points = thread_count(n_jobs), np.ascontiguousarray(points + 0.0)
        heights = np.array([ranked(column)[1] for column in points.T]).sum(axis=0).astype(float)
        order, is_new, _ = _core.canonical_order(points, heights, threads)
        if (count := int(is_new.sum())) > MAX_POINTS:
            raise ValueError(
                f"X has {count:,} distinct rows, but the limit under a partial order is "
                f"{MAX_POINTS:,}. Round the columns, fit a sample of the rows, or use "
                "DistributionalIndexRegressor."
            )
        owners, by_y = np.empty(len(y), np.uint32), _core.argsort(np.ascontiguousarray(y), threads)
        owners[order] = np.cumsum(is_new) - 1
        link = cls(points[order[is_new]], y[by_y], weights[by_y], owners[by_y], n_jobs)
        _ = link.tables
        return link

    def forecast(self, z: Floats, matrix: Floats, rule: str, n_jobs: int | None) -> Distributions:
        return PartialOrderDistributions(self, z, n_jobs)

    @cached_property
    def tables(self) -> _core.PartialFit:
        threads = thread_count(self.n_jobs)
        return _core.PartialFit(self.points.T.ravel(), self.owners, self.y, self.weights, threads)

    @cached_property
    def thresholds(self) -> Floats:
        return np.unique(self.y)


@dataclass(frozen=True, repr=False, eq=False)
class PartialOrderDistributions(StepFunctions, kind="partial_order_forecast"):
    """Discrete distributions on the training responses.

    Each is the mean of the bounds that the training points below it and above it set.
    """

    link: PartialOrderLink
    points: Floats
    n_jobs: int | None
    _row_fields = ("points",)

    @property
    def _jumps(self) -> Floats:
        return self.link.thresholds

    def mean(self) -> Floats:
        return self._answer("moments", np.zeros(2))[:, 0].copy()

    def variance(self) -> Floats:
        return self._answer("moments", np.zeros(2))[:, 1].copy()

    def _cdf(self, y: Floats) -> Floats:
        return self._answer("cdf", y.T).T

    def _icdf(self, p: Floats) -> Floats:
        return self._answer("icdf", p.T).T

    def _cdf_grid(self, thresholds: Floats) -> Floats:
        return self._answer("cdf", thresholds)

    def _quantiles(self, levels: Floats) -> Floats:
        return self._answer("icdf", levels)

    def _scaled_crps(self, y: Floats, levels: Floats, steps: Floats) -> Floats:
        return self._answer("crps", levels.T, steps).T

    def _answer(self, query: str, values: Floats, axis: Floats | None = None) -> Floats:
        """``values`` has a line for each row, or one for all."""
        out = np.empty((len(self), values.shape[-1]))
        out[:], axis = values, self.link.thresholds if axis is None else axis
        threads = thread_count(self.n_jobs)
        self.link.tables.answer(query, self.points.ravel(), axis, out.ravel(), threads)
        return out
