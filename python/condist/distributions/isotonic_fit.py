"""The fitted isotonic distributional regression, equation (4)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from condist import _core
from condist._threads import thread_count
from condist._typing import Floats, Rows
from condist.storage import Record


def first_rows(sorted_y: Floats) -> Rows:
    """The first row of each distinct response."""
    return np.flatnonzero(np.concatenate([[True], sorted_y[1:] > sorted_y[:-1]])).astype(np.uint32)


@dataclass(frozen=True, repr=False, eq=False)
class IsotonicFit(Record, kind="isotonic_fit"):
    """F at each training index and each response.

    Only the sorted sample is saved. The lookup tables follow from it, in the time of one fit.
    A row's *position* is its place in ``index``.
    """

    #: The training indexes and the training responses, each sorted.
    index: Floats
    y: Floats
    #: For each position, the row of ``y`` that stands there.
    order: Rows
    #: The weight of each row of ``y``; None if all are equal.
    weights: Floats | None
    n_jobs: int | None

    @classmethod
    def of(cls, index: Floats, y: Floats, weights: Floats | None, n_jobs: int | None) -> Self:
        """Fit a sample in which the response rises with the index."""
        threads = thread_count(n_jobs)
        by_y = _core.argsort(np.ascontiguousarray(y), threads)
        index = index.take(by_y)
        order = _core.argsort(index, threads)
        weights = None if weights is None else weights.take(by_y)
        fit = cls(index.take(order), y.take(by_y), order, weights, n_jobs)
        _ = fit.tables
        return fit

    @property
    def threads(self) -> int:
        return thread_count(self.n_jobs)

    @cached_property
    def tables(self) -> _core.Fit:
        return _core.Fit(self.y, self.weights, self.order, self.threads)

    @cached_property
    def thresholds(self) -> Floats:
        """The distinct responses."""
        firsts = first_rows(self.y)
        return self.y if len(firsts) == len(self.y) else self.y.take(firsts)

    @cached_property
    def gaps(self) -> Floats:
        """The integral of the squared difference between F at each position and at the next."""
        return self.tables.gaps(self.thresholds, self.threads)

    @cached_property
    def means(self) -> Floats:
        """The mean at each position."""
        # Measured from the point nearest zero, a small mean keeps its digits beside huge ones.
        centres = np.full(len(self.y), np.clip(0, self.y[0], self.y[-1]))
        below, above = self._tails(centres, centres, self.thresholds)
        return centres + (above - below)

    @cached_property
    def variances(self) -> Floats:
        """The variance at each position: twice the integral of |t - mean| over both tails."""
        centre = self.y[len(self.y) // 2]
        means, offsets = self.means, self.means - centre
        below, above = self._tails(means, means, self.thresholds)
        variances = 2 * offsets * (below - above)
        # A scale must rise, so the squared offset is integrated as its two monotone halves.
        for sign in (-1, 1):
            levels, scale = (
                sign * np.maximum(sign * values, 0) ** 2
                for values in (offsets, self.thresholds - centre)
            )
            below, above = self._tails(means, levels, scale)
            variances += sign * (above - below)
        return np.maximum(variances, 0)

    def _tails(self, y: Floats, levels: Floats, scale: Floats) -> tuple[Floats, Floats]:
        positions = np.arange(len(self.y), dtype=np.uint32)
        return self.tables.tails(positions, y, levels, scale, False, self.threads)
