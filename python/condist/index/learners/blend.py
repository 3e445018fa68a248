"""The default index: a line, a Gaussian process, neural networks and boosting."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from condist._typing import Floats, Integers, Table
from condist._workers import Workers
from condist.calibration.transform import normalising
from condist.data import Dataset, Schema
from condist.index.learners.kernel import KernelRegression, gaussian_processes
from condist.index.learners.line import Line
from condist.index.learners.networks import Networks, trained_networks
from condist.index.learners.shares import best_shares
from condist.index.learners.units import UnitCurves, curves_of_units
from condist.index.model import Index
from condist.sampling.copies import FEWEST_CLUSTERS, equal_rows, repeats
from condist.trees.boosting import cross_boost
from condist.trees.features import Features
from condist.trees.forest import Forest
from condist.trees.settings import Settings
from condist.trees.task import Task

#: Rows in one task of a prediction.
_CHUNK = 2048
#: From a task to the models whose sum is a member, and its held-out values.
type Member = Callable[[Task], tuple[list[Any], Floats]]


@dataclass(frozen=True, repr=False, eq=False)
class Blend(Index, kind="blend"):
    """A sum of learners, with the non-negative shares that predict held-out rows best."""

    features: Features
    #: Their mean is the smooth part.
    kernels: list[KernelRegression]
    kernel_share: float
    #: On the features, followed by the line, if there is one, and by the smooth part.
    trees: Forest
    line: Line | None = None
    line_share: float = 0.0
    #: They add to the smooth part.
    units: tuple[UnitCurves, ...] = ()
    networks: tuple[Networks, ...] = ()
    #: The line's further share beyond the columns' fitted ranges, where the others stay level.
    onward_share: float = 0.0

    @classmethod
    def cross_fit(
        cls,
        data: Dataset,
        folds: Integers,
        is_exchangeable: bool,
        effort: float,
        rng: np.random.Generator,
        workers: Workers,
    ) -> tuple[Self, Floats]:
        """The blend, and each row's index by learners that did not see it."""
        data, target, folds, sources = _without_repeats(data, target_of(data), folds)
        is_exchangeable = is_exchangeable and not _has_recurring_rows(data)
        settings = Settings.of(effort, len(data))
        if is_exchangeable and settings.repeats > 1:
            # Smaller folds cost as much as repeated fits, and leave each fit more rows.
            finer = folds * settings.repeats + rng.integers(settings.repeats, size=len(folds))
            folds, settings = np.unique(finer, return_inverse=True)[1], replace(settings, repeats=1)
        task = Task.of(data, target, folds, rng, workers)
        task = replace(task, settings=settings, is_exchangeable=is_exchangeable)
        coding, target, weights = task.coding, task.target, task.weights
        columns = coding.features.unevened(data.matrix, coding.without(None))
        columns[:, coding.having("code")] = 0
        line, linear = Line.cross_fit(columns, data.target, target, weights, folds)
        members, table = _members(task, linear)
        shares = best_shares(table, target, weights, settings.least_gain)
        held_out = (table * shares).sum(axis=1)
        units, held_out = curves_of_units(task, data.matrix, data.schema, held_out)

        pairs = zip(members, shares[1:].tolist(), strict=True)
        models = [model.scaled(share) for member, share in pairs for model in member if share]
        kernels = [model for model in models if isinstance(model, KernelRegression)]
        kernels = [kernel.scaled(len(kernels)) for kernel in kernels]
        forests = [members[0][0].first(0), *(m for m in models if isinstance(m, Forest))]
        networks = tuple(model for model in models if isinstance(model, Networks))
        # The line goes on as far as it explains what the blend does.
        explained = weights @ linear**2 / (weights @ held_out**2 + 1e-300)
        onward = max(min(float(explained), 1) - float(shares[0]), 0)
        trees, own = Forest.joined(forests).compact(), (line, float(shares[0]))
        blend = cls(coding.features, kernels, 1.0, trees, *own, units, networks, onward)
        return blend, held_out[sources]

    def __call__(self, X: Table, matrix: Floats, schema: Schema, threads: int) -> Floats:
        if len(matrix) <= _CHUNK:
            return self._predict(matrix)
        chunks = (matrix[start : start + _CHUNK] for start in range(0, len(matrix), _CHUNK))
        return np.concatenate(Workers(threads).map(self._predict, chunks))

    def _predict(self, matrix: Floats) -> Floats:
        plain, index = self.features(matrix), np.zeros(len(matrix))
        if self.line is not None:
            linear = self.line.predict(self.features.unevened(matrix, plain))
            index += self.line_share * linear
            if self.onward_share:
                held = self.features.unevened(matrix, plain, is_held=True)
                index += self.onward_share * (linear - self.line.predict(held))
            plain = np.column_stack([plain, linear])
        smooth = np.zeros(len(matrix))
        for kernel in self.kernels:
            smooth += kernel.predict(plain) / len(self.kernels)
        for curves in self.units:
            smooth += curves.predict(matrix, plain[:, self.features.numeric])
        index += self.trees.predict(np.column_stack([plain, smooth]))[:, 0]
        return index + self.kernel_share * smooth + sum(n.predict(plain) for n in self.networks)


def target_of(data: Dataset) -> Floats:
    """The response on the scale of the index."""
    target = normalising(data.target)(data.target)
    return (target - data.mean(target)) / (target.std() or 1)


def _members(task: Task, linear: Floats) -> tuple[list[list[Any]], Floats]:
    """Each member's models, and the held-out values of the line and of each member."""
    settings, members, columns = task.settings, list[list[Any]](), [linear]
    networks = (partial(trained_networks, pieces=p, decay=d) for p, d in settings.networks)
    learners: list[Member] = [cross_boost, *networks, gaussian_processes]
    for learner in learners:
        if members and (trial := task.trial):
            table = np.column_stack([*(c[trial.wanted] for c in columns), learner(trial)[1]])
            rows = task.target[trial.wanted], task.weights[trial.wanted]
            if not best_shares(table, *rows, settings.trial_gain)[-1]:
                continue
        count = 1 if learner is gaussian_processes else settings.repeats
        models, values = zip(*(learner(task) for _ in range(count)), strict=True)
        members.append([model.scaled(1 / len(models)) for own in models for model in own])
        columns.append(np.mean(values, axis=0))
    return members, np.column_stack(columns)


def _has_recurring_rows(data: Dataset) -> bool:
    """Among equal rows that are left out one by one, the index falls as the own response rises.

    A link would learn that, where such rows are the rule or one set of them is large.
    """
    sizes = np.bincount(equal_rows(data.matrix))
    return len(sizes) < len(data) / 2 or int(sizes.max()) > max(len(data) / FEWEST_CLUSTERS, 1)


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
