"""Gradient boosting on each fold's training rows."""

from collections.abc import Callable
from itertools import count

import numpy as np

from condist import _core
from condist._typing import Floats
from condist.trees.forest import Forest, coarsened
from condist.trees.task import Task

_TREES_IN_A_ROUND = 10
type _Round = tuple[tuple[_core.Booster, int, Floats], Floats]


def cross_boost(task: Task) -> tuple[list[Forest], Floats]:
    """One forest on ``task.coding.features``, and the held-out values. See `Task.of`."""
    settings, columns = task.settings, task.coding.having("number", "mean", "code")
    is_category = (task.coding.roles[columns] == "code").tolist()
    (ridge, jitter, reach), shares = settings.trees, (settings.row_share, settings.column_share)
    options = settings.rate, settings.leaves, ridge, *shares, jitter, reach

    def start(k: int, rng: np.random.Generator) -> Callable[[], _Round]:
        cells, is_held = coarsened(task.coding.without(k)[:, columns]).ravel(), task.folds == k
        seed = int(rng.integers(2**63))
        booster = _core.Booster(
            cells, is_category, task.target, task.weights, is_held, *options, seed=seed
        )
        sizes, roots = count(_TREES_IN_A_ROUND, _TREES_IN_A_ROUND), np.sqrt(task.weights[is_held])
        return lambda: ((booster, next(sizes), e := booster.grow(_TREES_IN_A_ROUND)), e * roots)

    forests, held_out = [], task.target.copy()
    states = task.in_step(start, settings.rounds, "boosting")
    for k, (booster, size, errors) in zip(task.tests, states, strict=True):
        splits, cuts, leaves, subsets = booster.trees()
        splits = np.append(columns, -1)[splits]
        forests.append(Forest(splits, cuts, leaves[:, None], 1.0, subsets).first(size))
        held_out[task.folds == k] -= errors
    return [Forest.joined(forests, 1 / len(forests))], held_out[task.wanted]
