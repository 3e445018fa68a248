"""Exact Gaussian process regression, with its held-out predictions in closed form."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from condist import _core
from condist._typing import Floats, Integers
from condist.index.learners.length_scales import Kernels, tune
from condist.sampling.folds import FOLDS
from condist.storage import Record
from condist.trees.task import Task


@dataclass(frozen=True, repr=False, eq=False)
class KernelRegression(Record, kind="kernel_regression"):
    """A weighted sum of kernels at some landmark rows."""

    #: The features that it reads. Any two categories lie 1 apart.
    columns: Integers
    is_category: NDArray[np.bool_]
    #: For each Matern kernel, its inverse length scales and its variance.
    factors: Floats
    variances: Floats
    landmarks: NDArray[np.floating]
    coefficients: Floats

    def scaled(self, factor: float) -> Self:
        return replace(self, coefficients=factor * self.coefficients)

    def predict(self, features: Floats) -> Floats:
        return self._matern.predict(features.take(self.columns, axis=1), self.coefficients)

    @cached_property
    def _matern(self) -> _core.Matern:
        kernels = Kernels(self.factors, self.variances, 0.0, self.is_category)
        return kernels.at(np.ascontiguousarray(self.landmarks, np.float64))


def gaussian_processes(task: Task) -> tuple[list[KernelRegression], Floats]:
    """Processes whose sum is the model. There are several if tuning would overfit the rows."""
    settings, table, folds = task.settings, task.coding.table, task.folds
    columns = task.coding.having("number", "code")
    is_category = task.coding.roles[columns] == "code"
    rows = task.rng.permutation(len(folds))[: settings.exact_rows]
    landmarks = table[np.ix_(rows, columns)].astype(np.float32)
    points, target, weights = landmarks.astype(np.float64), task.target[rows], task.weights[rows]
    needed = settings.rows_for_a_parameter * (len(columns) + 1)
    parts = folds % FOLDS if len(rows) < needed else np.zeros_like(folds)
    held_out = np.empty(len(folds))

    def fit(part: int) -> KernelRegression:
        few = np.arange(min(settings.tuning_rows, len(rows)))
        if parts.any():
            few = np.flatnonzero(parts[rows] != part)[: settings.tuning_rows // 2]
        count = int(np.clip(len(few) // needed, 1, settings.kernels))
        tuning = points[few], target[few], weights[few], is_category
        kernels = tune(*tuning, count, settings.evaluations)
        # The inverse covariance is this times its transpose.
        half = lapack.dtrtri(kernels.root(kernels.at(points), weights, None), overwrite_c=True)[0]
        solved = half @ (target @ half)
        model = KernelRegression(columns, is_category, *kernels[:2], landmarks, solved)
        tests = {k: test for k, test in task.tests.items() if parts[test[0]] == part}
        for k, test in tests.items():
            if task.is_exchangeable:
                others = np.setdiff1d(test, rows)
                held_out[others] = model.predict(table[others])
            else:
                # Taking the fold's held-out errors off its targets leaves it no coefficients.
                own = half[is_own := folds[rows] == k]
                errors = np.linalg.solve(own @ own.T, solved[is_own])
                rest = np.where(is_own, 0, solved - half @ (errors @ own))
                held_out[test] = replace(model, coefficients=rest).predict(table[test])
        if task.is_exchangeable:
            is_own = parts[rows] == part
            held_out[rows[is_own]] = (target - solved / np.einsum("ij,ij->i", half, half))[is_own]
        return model

    models = task.workers.map(fit, np.unique(parts[task.wanted]).tolist(), "Gaussian process")
    return [model.scaled(1 / len(models)) for model in models], held_out[task.wanted]
