"""Gaussian process regression on a few hundred landmark rows."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.linalg import blas, cho_factor, cho_solve, lapack
from scipy.spatial.distance import cdist

from condist._typing import Floats, Integers
from condist._workers import Workers
from condist.index.learners.length_scales import matern, tune
from condist.storage import Record

_TUNING_ROWS = 400
_LANDMARKS = 600
#: More rows than this hardly improve a fit with so few landmarks.
_MOST_ROWS = 30_000
#: With fewer rows for each column, length scales tuned on a fold would overfit it.
_ROWS_TO_SHARE = 5
#: Rows in a block of the kernel matrix that stays in the cache.
_BLOCK = 128


@dataclass(frozen=True, repr=False, eq=False)
class KernelRegression(Record, kind="kernel_regression"):
    """A weighted sum of kernels."""

    factors: Floats
    landmarks: Floats
    coefficients: Floats

    def predict(self, features: Floats) -> Floats:
        values = np.empty(len(features))
        for start in range(0, len(features), _BLOCK):
            # Not BLAS, whose last bits depend on where a row stands.
            block = matern(cdist(features[start : start + _BLOCK] * self.factors, self.landmarks))
            values[start : start + _BLOCK] = np.einsum("ij,j->i", block, self.coefficients)
        return values


class _Basis:
    """The kernels at some landmarks, combined so that the prior on them is white noise."""

    def __init__(self, features: Floats, target: Floats, weights: Floats, rows: Integers) -> None:
        """``rows`` are those that may be used, in random order."""
        few = rows[:_TUNING_ROWS]
        self._factors, self._noise = tune(features[few], target[few], weights[few])
        points = features[rows[:_LANDMARKS]] * self._factors
        # Pivoting drops the landmarks that others make redundant.
        root, pivots, rank, _ = lapack.dpstrf(matern(cdist(points, points)), 1e-9, lower=True)
        self._landmarks = points[pivots[:rank] - 1]
        self._whitener = lapack.dtrtri(np.tril(root[:rank, :rank]), lower=True)[0]

    def sums(self, features: Floats, target: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The normal equations of some rows."""
        roots = np.sqrt(weights)
        kernels = matern(cdist(features * self._factors, self._landmarks))
        kernels *= roots[:, None]
        design = blas.dtrmm(1.0, self._whitener, kernels.T, lower=True, overwrite_b=True)
        return design @ design.T, design @ (roots * target)

    def solve(self, gram: Floats, moments: Floats) -> KernelRegression:
        gram.flat[:: len(gram) + 1] += self._noise + 1e-12 * gram[0, 0]
        solution = cho_solve(cho_factor(gram.T, overwrite_a=True), moments)
        return KernelRegression(self._factors, self._landmarks, solution @ self._whitener)


def cross_fit_kernels(
    features: Floats,
    target: Floats,
    weights: Floats,
    folds: Integers,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[list[KernelRegression], Floats]:
    """The models, and each row's prediction by the one that did not see it."""
    rows = rng.permutation(len(target))[:_MOST_ROWS]
    is_shared = len(rows) >= _ROWS_TO_SHARE * features.shape[1]

    def sums(basis: _Basis, rows: Integers) -> tuple[Floats, Floats]:
        return basis.sums(features[rows], target[rows], weights[rows])

    if is_shared:
        basis = _Basis(features, target, weights, rows)
        parts = [rows[folds[rows] == k] for k in range(folds.max() + 1)]
        grams, moments = zip(*workers.map(lambda p: sums(basis, p), parts, "kernels"), strict=True)
        gram, moment = reduce(np.add, grams), reduce(np.add, moments)

    def fit(k: int) -> tuple[KernelRegression, Floats]:
        if is_shared:
            model = basis.solve(gram - grams[k], moment - moments[k])
        else:
            train = rows[folds[rows] != k]
            own = _Basis(features, target, weights, train)
            model = own.solve(*sums(own, train))
        return model, model.predict(features[folds == k])

    models, held_out = workers.cross_fit(fit, folds, "Gaussian process")
    if is_shared:
        mean = np.mean([model.coefficients for model in models], axis=0)
        models = [KernelRegression(models[0].factors, models[0].landmarks, mean)]
    return models, held_out
