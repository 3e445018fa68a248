"""Each unit's own curve in a panel: a Gaussian process that is independent between units."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from condist._typing import Floats, Integers
from condist.data import Schema
from condist.index.learners.length_scales import tune
from condist.storage import Record
from condist.trees.coding import MOST_INDICATORS
from condist.trees.task import Task

#: A unit's curve rests on at most this many of its rows, since its cost is their cube.
_MOST_ROWS = 200
#: The length scales are tuned on this many rows, from at least four units.
_TUNING_ROWS = 400
#: Pairs of rows in one step, which bounds the memory.
_PAIRS = 1 << 19


@dataclass(frozen=True, repr=False, eq=False)
class UnitCurves(Record, kind="unit_curves"):
    """A weighted sum of kernels at the training rows of the same unit."""

    #: The column of the matrix that holds the unit.
    column: int
    factors: Floats
    #: The landmarks of unit u are the rows from ``starts[u]`` to ``starts[u + 1]``.
    starts: Integers
    landmarks: NDArray[np.float32]
    coefficients: Floats

    @classmethod
    def cross_fit(
        cls, task: Task, matrix: Floats, column: int, target: Floats
    ) -> tuple[Self, Floats]:
        """The curves, and each wanted row's value on the curve of the other folds."""
        features = task.coding.table.take(task.coding.features.numeric, axis=1)
        units, weights, folds, rng = (
            matrix[:, column].astype(np.intp),
            task.weights,
            task.folds,
            task.rng,
        )
        order = np.lexsort((rng.random(len(units)), units))
        sizes = np.bincount(units, minlength=units.max() + 2)
        ranks = np.arange(len(units)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        few = order[ranks < _TUNING_ROWS // 4]
        few = few[np.argsort(rng.random(len(sizes))[units[few]], kind="stable")[:_TUNING_ROWS]]
        tuning = features[few], target[few], weights[few], np.zeros(features.shape[1], bool)
        kernels = tune(
            *tuning, 1, task.settings.evaluations, np.equal.outer(units[few], units[few])
        )
        factors, noise = kernels.factors[0], kernels.noise / kernels.variances[0]

        kept, sizes = order[ranks < _MOST_ROWS], np.minimum(sizes, _MOST_ROWS)
        starts, landmarks = (
            np.r_[0, np.cumsum(sizes)],
            (features[kept] * factors).astype(np.float32),
        )
        coefficients, held_out = np.empty(len(kept)), np.zeros(len(units))
        # Units of one size are solved together.
        for size in np.unique(sizes[sizes > 0]).tolist():
            places = starts[:-1][sizes == size, None] + np.arange(size)
            for own in np.array_split(places, 1 + places.size * size // _PAIRS):
                rows = kept[own]
                solved = _solve(landmarks[own], target[rows], noise / weights[rows], folds[rows])
                coefficients[own], held_out[rows] = solved
        curves = cls(column, factors, starts, landmarks, coefficients)
        rest = np.intersect1d(order[ranks >= _MOST_ROWS], task.wanted)
        for k in np.unique(folds[rest]).tolist():
            # Without the fold's own landmarks, which may be the row's neighbours in time.
            others = np.zeros(len(kept))
            for unit in np.unique(units[rest]).tolist():
                own = np.arange(starts[unit], starts[unit + 1])
                own = own[folds[kept[own]] != k][None]
                others[own] = _solve(
                    landmarks[own], target[kept[own]], noise / weights[kept[own]], own[:, :0]
                )[0]
            rows = rest[folds[rest] == k]
            held_out[rows] = cls(column, factors, starts, landmarks, others).predict(
                matrix[rows], features[rows]
            )
        return curves, held_out

    def predict(self, matrix: Floats, features: Floats) -> Floats:
        """A new unit has no landmarks, and so gets 0."""
        units = np.minimum(matrix[:, self.column].astype(np.intp), len(self.starts) - 2)
        values = np.empty(len(units))
        for rows in np.array_split(
            np.arange(len(units)), 1 + len(units) * _MOST_ROWS * len(self.factors) // _PAIRS
        ):
            sizes = self.starts[units[rows] + 1] - self.starts[units[rows]]
            owners = np.repeat(np.arange(len(rows)), sizes)
            pairs = (
                np.arange(len(owners)) + (self.starts[units[rows] + 1] - np.cumsum(sizes))[owners]
            )
            gaps = (features[rows] * self.factors)[owners] - self.landmarks[pairs]
            kernels = _matern(np.sqrt(np.einsum("ij,ij->i", gaps, gaps)))
            values[rows] = np.bincount(owners, kernels * self.coefficients[pairs], len(rows))
        return values


def curves_of_units(
    task: Task, matrix: Floats, schema: Schema, held_out: Floats
) -> tuple[tuple[UnitCurves, ...], Floats]:
    """The curves that improve some held-out values, and the improved values."""
    kept: list[UnitCurves] = []

    def if_better(own: Task, column: int) -> tuple[UnitCurves, Floats] | None:
        curves, values = UnitCurves.cross_fit(own, matrix, column, errors := task.target - held_out)
        old, new = task.weights[own.wanted] @ np.c_[errors, errors - values][own.wanted] ** 2
        return (curves, values) if new < (1 - task.settings.trial_gain) ** 2 * old else None

    # A Gaussian process that holds every row has such curves already.
    if len(matrix) > task.settings.exact_rows and None in schema.levels:
        for j, levels in enumerate(schema.levels):
            is_unit = MOST_INDICATORS < len(levels or ()) <= len(matrix) / 4
            is_promising = is_unit and (task.trial is None or if_better(task.trial, j))
            if is_promising and (found := if_better(task, j)):
                kept, held_out = [*kept, found[0]], held_out + found[1]
    return tuple(kept), held_out


def _matern(distances: Floats) -> Floats:
    return (1 + distances) * np.exp(-distances)


def _solve(
    points: NDArray[np.float32], target: Floats, noise: Floats, folds: Integers
) -> tuple[Floats, Floats]:
    """For a stack of units, the coefficients and the held-out values.

    With P the inverse covariance, a fold's held-out errors are its block of P solved for P y.
    """
    exact = points.astype(np.float64)
    lengths = np.square(exact).sum(axis=2)
    squares = np.abs(lengths[:, None] + lengths[..., None] - 2 * exact @ exact.mT)
    inverse = np.linalg.inv(
        _matern(np.sqrt(squares)) + (noise + 1e-8)[..., None] * np.eye(target.shape[1])
    )
    coefficients = inverse @ target[..., None]
    if not folds.size:
        return coefficients[..., 0], target
    errors = np.linalg.solve(inverse * (folds[:, None] == folds[..., None]), coefficients)
    return coefficients[..., 0], target - errors[..., 0]
