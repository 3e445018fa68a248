"""Training rows, and what becomes of their copies in cross-fitting."""

from typing import NamedTuple, Self

import numpy as np

from condist import _core
from condist._typing import Floats, Integers, Table
from condist.data import are_counts
from condist.index.copies import are_separate_observations
from condist.index.learners.folds import deal
from condist.index.rows import contiguous


class Sample(NamedTuple):
    """The methods need ``rows`` to be a matrix. None depends on the order of the rows."""

    rows: Table
    y: Floats
    weights: Floats | None

    def merged(self, folds: Integers, threads: int) -> tuple[Self, Integers]:
        """Sorted by y, with the copies of a row in each fold as one weighted row; and its folds."""
        order, is_new, _ = _core.canonical_order(contiguous(self.rows), self.y, threads)
        keys = np.cumsum(is_new) * (folds.max() + 1) + folds[order]
        _, firsts, members = np.unique(keys, return_index=True, return_inverse=True)
        weights = np.ones(len(order)) if self.weights is None else self.weights[order]
        if not are_counts(weights):
            weights = np.maximum(weights / weights.max() / 2, 1e-150)
        taken = order[firsts]
        totals = np.asarray(np.bincount(members, weights), np.float64)
        return type(self)(self.rows[taken], self.y[taken], totals), folds[taken]

    def dealt(self, count: int, rng: np.random.Generator, threads: int) -> tuple[Self, Integers]:
        """The sample and its folds. A row's copies share a fold, unless they are observations."""
        matrix, n = contiguous(self.rows), len(self.y)
        order, is_new, _ = _core.canonical_order(matrix, self.y, threads)
        cells = _core.canonical_order(matrix, np.zeros(n), threads)[1].sum()
        counts = self.weights if self.weights is not None and are_counts(self.weights) else None
        distinct = int(is_new.sum())
        if not are_separate_observations(
            int(cells), distinct, n if counts is None else counts.sum()
        ):
            folds = np.empty(n, np.intp)
            folds[order] = deal(np.arange(distinct), count, rng)[np.cumsum(is_new) - 1]
            return self, folds
        if counts is None:
            return self, deal(order, count, rng)
        pieces = np.minimum(counts, count).astype(np.intp)
        taken = np.repeat(order, pieces[order])
        split = type(self)(matrix[taken], self.y[taken], (counts / pieces)[taken])
        return split, deal(np.arange(len(taken)), count, rng)
