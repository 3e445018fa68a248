"""The default index: a Gaussian process, trees on what it misses, and trees alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import nnls

from condist._typing import Floats, Integers, Table
from condist._workers import Workers
from condist.data import Dataset, Schema
from condist.index.learners.ensembles import extra_trees
from condist.index.learners.kernel import KernelRegression, cross_fit_kernels
from condist.storage import Record
from condist.trees.boosting import cross_boost
from condist.trees.features import Features, standardised_target
from condist.trees.forest import Forest

#: From this many rows on, boosting joins the blend.
_BOOSTING_ROWS = 10_000
#: Rows in one task of a prediction.
_CHUNK = 32_768


@dataclass(frozen=True, repr=False, eq=False)
class Blend(Record, kind="blend"):
    """A sum of learners, with the non-negative shares that predict held-out rows best."""

    features: Features
    #: Their mean is the smooth part.
    kernels: list[KernelRegression]
    kernel_share: float
    #: On the features, followed by the smooth part.
    trees: Forest

    @classmethod
    def cross_fit(
        cls, data: Dataset, folds: Integers, rng: np.random.Generator, workers: Workers
    ) -> tuple[Self, Floats]:
        """The blend for rows sorted by y, and each row's index by learners that did not see it."""
        # The floor keeps the light rows' noise variances within the reach of a Cholesky factor.
        weights = np.maximum(data.row_weights / data.row_weights.mean(), 1e-9)
        target = standardised_target(data.target)
        target -= data.mean(target)
        features, plain = Features.cross_fit(data.schema, data.matrix, target, weights, folds)
        rest = weights, folds, rng, workers
        kernels, smooth = cross_fit_kernels(plain, target, *rest)

        stacked = np.column_stack([plain, smooth])
        plan = [(extra_trees, True), (extra_trees, False)]
        plan += [(cross_boost, True)] * (len(data) >= _BOOSTING_ROWS)
        forests, candidates = [], [smooth]
        for grow, corrects in plan:
            held_out = corrects * smooth
            parts = grow(stacked if corrects else plain, target - held_out, *rest)
            for k, part in enumerate(parts):
                held_out[folds == k] += part.predict(stacked[folds == k])
            forests.append(Forest.joined(parts).scaled(1 / len(parts)))
            candidates.append(held_out)

        table, roots = np.column_stack(candidates), np.sqrt(weights)
        shares = nnls(table * roots[:, None], target * roots)[0]
        used = [forest.scaled(s) for forest, s in zip(forests, shares[1:], strict=True) if s > 0]
        kernel_share = float(shares @ [True, *(corrects for _, corrects in plan)])
        trees = Forest.joined(used or [forests[0].first(0)])
        return cls(features, kernels, kernel_share, trees), (table * shares).sum(axis=1)

    def __call__(self, X: Table, matrix: Floats, schema: Schema, threads: int) -> Floats:
        chunks = (matrix[start : start + _CHUNK] for start in range(0, len(matrix), _CHUNK))
        return np.concatenate([np.empty(0), *Workers(threads).map(self._predict, chunks)])

    def _predict(self, matrix: Floats) -> Floats:
        plain = self.features(matrix)
        smooth = sum(kernel.predict(plain) for kernel in self.kernels) / len(self.kernels)
        return self.kernel_share * smooth + self.trees.predict(np.column_stack([plain, smooth]))
