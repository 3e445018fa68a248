"""The default index: a Gaussian process, trees on what it misses, and trees alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import nnls

from condist._storage import Stored
from condist._typing import Floats, Integers
from condist.data import Schema
from condist.index.learners.features import Features, standardised_target
from condist.index.learners.folds import Workers
from condist.index.learners.kernel import KernelRegressions
from condist.index.learners.sample import Sample
from condist.index.learners.trees import Trees, boosting, extra_trees

#: From this many rows on, boosting joins the blend.
_BOOSTING_ROWS = 10_000
#: Rows in one task of a prediction.
_CHUNK = 32_768


@dataclass(frozen=True, repr=False, eq=False)
class Blend(Stored):
    """A sum of learners, with the non-negative shares that predict held-out rows best."""

    features: Features
    kernels: KernelRegressions
    kernel_share: float
    #: Each with its share, and whether it takes the kernels' prediction as a last column.
    trees: list[tuple[Trees, float, bool]]

    @classmethod
    def cross_fit(
        cls,
        schema: Schema,
        sample: Sample,
        folds: Integers,
        rng: np.random.Generator,
        workers: Workers,
    ) -> tuple[Self, Floats]:
        """The blend for rows sorted by y, and each row's index by learners that did not see it."""
        matrix, y, weights = sample
        weights = np.ones(len(y)) if weights is None else weights
        # The floor keeps the light rows' noise variances within the reach of a Cholesky factor.
        target, weights = standardised_target(y), np.maximum(weights / weights.mean(), 1e-9)
        target -= np.average(target, weights=weights)
        features, plain = Features.cross_fit(schema, matrix, target, weights, folds)
        rest = weights, folds, rng, workers
        kernels, smooth = KernelRegressions.cross_fit(plain, target, *rest)

        forest, stacked = extra_trees(folds.max() + 1), np.column_stack([plain, smooth])
        plan = [(forest, True), (forest, False)] + [(boosting, True)] * (len(y) >= _BOOSTING_ROWS)
        ensembles, candidates = [], [smooth]
        for grow, corrects in plan:
            base = smooth if corrects else 0
            trees, values = Trees.cross_fit(
                grow, stacked if corrects else plain, target - base, *rest
            )
            ensembles.append(trees)
            candidates.append(base + values)

        table, roots = np.column_stack(candidates), np.sqrt(weights)
        shares = nnls(table * roots[:, None], target * roots)[0]
        used = [
            (trees, share, corrects)
            for trees, share, (_, corrects) in zip(ensembles, shares[1:], plan, strict=True)
            if share > 0
        ]
        kernel_share = shares[0] + sum(share for _, share, corrects in used if corrects)
        return cls(features, kernels, kernel_share, used), (table * shares).sum(axis=1)

    def predict(self, matrix: Floats, workers: Workers) -> Floats:
        chunks = (matrix[start : start + _CHUNK] for start in range(0, len(matrix), _CHUNK))
        return np.concatenate([np.empty(0), *workers.map(self._predict, chunks)])

    def _predict(self, matrix: Floats) -> Floats:
        plain = self.features(matrix)
        smooth = self.kernels.predict(plain)
        index, stacked = self.kernel_share * smooth, np.column_stack([plain, smooth])
        for trees, share, corrects in self.trees:
            index += share * trees.predict(stacked if corrects else plain)
        return index
