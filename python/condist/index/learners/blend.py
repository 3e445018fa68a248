"""The default index: a line, a Gaussian process, randomised trees and boosting."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import nnls

from condist._typing import Floats, Integers, Table
from condist._workers import Workers
from condist.calibration.transform import normalising
from condist.data import Dataset, Schema
from condist.index.learners.ensembles import extra_trees
from condist.index.learners.kernel import KernelRegression, cross_fit_kernels
from condist.index.learners.line import Line
from condist.index.learners.units import UnitCurves
from condist.index.model import Index
from condist.sampling.copies import repeats
from condist.trees.boosting import cross_boost
from condist.trees.features import MOST_INDICATORS, Features
from condist.trees.forest import Forest, coarsened

#: A unit's own curves are kept if they leave at most this share of the held-out squared error.
_WORTH_KEEPING = 0.99
#: Rows in one task of a prediction.
_CHUNK = 8192


@dataclass(frozen=True, repr=False, eq=False)
class Blend(Index, kind="blend"):
    """A sum of learners, with the non-negative shares that predict held-out rows best."""

    features: Features
    #: Their mean is the smooth part.
    kernels: list[KernelRegression]
    kernel_share: float
    #: On the features, followed by the line, if there is one. Saved ones may use the smooth part.
    trees: Forest
    line: Line | None = None
    line_share: float = 0.0
    #: They add to the smooth part.
    units: tuple[UnitCurves, ...] = ()

    @classmethod
    def cross_fit(
        cls, data: Dataset, folds: Integers, rng: np.random.Generator, workers: Workers
    ) -> tuple[Self, Floats]:
        """The blend, and each row's index by learners that did not see it."""
        data, target, folds, members = _without_repeats(data, target_of(data), folds)
        # The floor keeps the light rows' noise variances within the reach of a Cholesky factor.
        weights = np.maximum(data.row_weights / data.row_weights.mean(), 1e-9)
        features, plain = Features.cross_fit(data.schema, data.matrix, target, weights, folds)
        columns = features.unevened(data.matrix, plain)
        line, linear = Line.cross_fit(columns, data.target, target, weights, folds)
        rest, plain = (weights, folds, rng, workers), np.column_stack([plain, linear])
        kernels, smooth = cross_fit_kernels(plain, target, *rest)

        units: list[UnitCurves] = []
        numeric = plain[:, features.numeric]
        for j, levels in enumerate(data.schema.levels):
            if MOST_INDICATORS < len(levels or ()) <= len(data) / 4 and numeric.size:
                errors = target - smooth
                curves, own = UnitCurves.cross_fit(
                    data.matrix, j, numeric, errors, weights, folds, rng
                )
                if weights @ (errors - own) ** 2 < _WORTH_KEEPING * weights @ errors**2:
                    units, smooth = [*units, curves], smooth + own

        forests, predictions = zip(
            _joined(extra_trees(plain, target, *rest), plain, folds),
            _joined(cross_boost(plain, target, *rest), plain, folds),
            strict=True,
        )
        table = np.column_stack([linear, smooth, *predictions])
        shares = nnls(table * np.sqrt(weights)[:, None], target * np.sqrt(weights))[0].tolist()
        pairs = zip(forests, shares[2:], strict=True)
        trees = Forest.joined([forest.scaled(share) for forest, share in pairs]).compact()
        blend = cls(features, kernels, shares[1], trees, line, shares[0], tuple(units))
        return blend, (table * shares).sum(axis=1)[members]

    def __call__(self, X: Table, matrix: Floats, schema: Schema, threads: int) -> Floats:
        if len(matrix) <= _CHUNK:
            return self._predict(matrix)
        chunks = (matrix[start : start + _CHUNK] for start in range(0, len(matrix), _CHUNK))
        return np.concatenate(Workers(threads).map(self._predict, chunks))

    def _predict(self, matrix: Floats) -> Floats:
        plain, linear = self.features(matrix), np.zeros(len(matrix))
        if self.line is not None:
            linear = self.line.predict(self.features.unevened(matrix, plain))
            plain = np.column_stack([plain, linear])
        smooth = sum(kernel.predict(plain) for kernel in self.kernels) / len(self.kernels)
        for curves in self.units:
            smooth += curves.predict(matrix, plain[:, self.features.numeric])
        trees = self.trees.predict(np.column_stack([plain, smooth]))[:, 0]
        return self.line_share * linear + self.kernel_share * smooth + trees


def target_of(data: Dataset) -> Floats:
    """The response on the scale of the index."""
    target = normalising(data.target)(data.target)
    return (target - data.mean(target)) / (target.std() or 1)


def _without_repeats(
    data: Dataset, target: Floats, folds: Integers
) -> tuple[Dataset, Floats, Integers, Integers | slice]:
    """One mean row for each set of repeats, which a learner would take for noiseless data."""
    if (labels := repeats(data)) is None:
        return data, target, folds, slice(None)
    keys = labels * (folds.max() + 1) + folds
    _, firsts, members = np.unique(keys, return_index=True, return_inverse=True)
    totals = np.bincount(members, data.row_weights)
    shares = data.row_weights / totals[members]
    y, target = (np.bincount(members, shares * v).astype(float) for v in (data.target, target))
    merged = replace(data.take(firsts), target=y, weights=totals / np.bincount(members))
    return merged, target, folds[firsts], members


def _joined(parts: list[Forest], features: Floats, folds: Integers) -> tuple[Forest, Floats]:
    """The mean of the folds' forests, and each row's value in the one that did not see it."""
    held_out, coarse = np.empty(len(folds)), coarsened(features)
    for k, part in enumerate(parts):
        held_out[folds == k] = part.predict(coarse[folds == k])[:, 0]
    return Forest.joined(parts, 1 / len(parts)), held_out
