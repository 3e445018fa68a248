"""Small neural networks, one on each fold's training rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from condist import _core
from condist._typing import Floats
from condist.storage import Record
from condist.trees.task import Task

type Singles = NDArray[np.float32]

_ROUNDS = 10
#: These bound the inputs: the categories of a column, and the pieces of all numbers.
_MOST_CATEGORIES, _MOST_PIECES = 64, 384


@dataclass(frozen=True, repr=False, eq=False)
class Networks(Record, kind="networks"):
    """The mean of some multilayer perceptrons of one shape, times ``factor``."""

    #: For each input a feature, two limits, a centre and a factor. Equal limits give an indicator.
    inputs: Singles
    hidden: tuple[int, ...]
    #: For each network, each layer's weights and then its biases.
    parameters: Singles
    factor: float = 1.0

    def scaled(self, factor: float) -> Self:
        return replace(self, factor=self.factor * factor)

    def predict(self, features: Floats) -> Floats:
        cells = np.ascontiguousarray(features, np.float32)
        return self.factor * self._architecture.predict(self.parameters, cells)[::2]

    @cached_property
    def _architecture(self) -> _core.Architecture:
        return _core.Architecture(self.inputs.tolist(), self.hidden)


def trained_networks(task: Task, pieces: int, decay: float) -> tuple[list[Networks], Floats]:
    settings, coding = task.settings, task.coding
    inputs = _inputs(task, pieces)
    architecture = _core.Architecture(inputs.tolist(), settings.hidden)
    schedule = settings.steps, settings.batch, settings.network_rate, decay

    def start(k: int, rng: np.random.Generator) -> Callable[[], tuple[Singles, Floats]]:
        train = rng.permutation(np.flatnonzero(task.folds != k))[: settings.steps * settings.batch]
        test = rng.permutation(task.tests[k])[: settings.probes]
        seen, unseen = (coding.without(k, rows).astype(np.float32) for rows in (train, test))
        rows = seen, task.target[train], task.weights[train]
        trainer = _core.Trainer(architecture, *rows, schedule, int(rng.integers(2**63)))

        def train_on() -> tuple[Singles, Floats]:
            parameters = trainer.train(-(-settings.steps // _ROUNDS))[None]
            errors = task.target[test] - architecture.predict(parameters, unseen)[::2]
            return parameters, errors * np.sqrt(task.weights[test])

        return train_on

    def held_out(k: int) -> Floats:
        cells = coding.without(k, task.tests[k]).astype(np.float32)
        return architecture.predict(states[k], cells)[::2]

    states = dict(zip(task.tests, task.in_step(start, _ROUNDS, "networks"), strict=True))
    values = task.gathered(task.workers.map(held_out, task.tests, "held-out rows"))
    return [Networks(inputs, settings.hidden, np.vstack(list(states.values())))], values


def _inputs(task: Task, pieces: int) -> Singles:
    """Each number whole and in pieces (Gorishniy and others, 2022), and categories' indicators."""
    some = task.rng.permutation(len(task.target))[: task.settings.probes]
    table = task.coding.without(None, some).astype(np.float32)
    pieces = int(np.clip(_MOST_PIECES // max(len(task.coding.having("number")), 1), 1, pieces))
    # The first input is idle, and serves a table that has no other.
    inputs = [(0, 0.0, 0.0, 0.0, 0.0)]
    for j in task.coding.having("number", "mean", "evidence").tolist():
        column = table[:, j]
        knots = np.unique(np.quantile(column, np.linspace(0, 1, pieces + 1), method="nearest"))
        spans = [(knots[0], knots[-1], 2.0)] if len(knots) > 1 else []
        if len(knots) > 2 and task.coding.roles[j] == "number":
            spans += [(low, high, 0.7 / (high - low)) for low, high in pairwise(knots)]
        inputs += [
            (j, float(a), float(b), float(column.clip(a, b).mean()), factor)
            for a, b, factor in spans
        ]
    for j in task.coding.having("code").tolist():
        shares = np.bincount(table[:, j].astype(np.intp))[:_MOST_CATEGORIES] / len(table)
        inputs += [(j, code, code, share, 2.0) for code, share in enumerate(shares.tolist())]
    return np.array(inputs, np.float32)
