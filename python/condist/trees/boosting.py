"""Gradient boosting on all folds in step, which stops when their held-out error does."""

import numpy as np

from condist import _core
from condist._typing import Floats, Integers
from condist._workers import Workers
from condist.trees.forest import Forest


def cross_boost(
    features: Floats,
    target: Floats,
    weights: Floats,
    folds: Integers,
    rng: np.random.Generator,
    workers: Workers,
) -> list[Forest]:
    """For each fold, the boosted trees of the other rows."""
    cells = np.ascontiguousarray(features, np.float32).ravel()
    boosters = [
        _core.Booster(cells, target, weights, folds == k, 0.2, 31, 10, 1, 0.5, 0, seed)
        for k, seed in enumerate(rng.integers(2**63, size=folds.max() + 1).tolist())
    ]
    errors = np.zeros(0)
    while len(errors) < 100 and (not errors.size or errors.argmin() >= len(errors) - 5):
        errors = np.append(errors, np.sum(workers.map(lambda b: b.grow(5), boosters), axis=0))
    return [Forest(*booster.trees()).first(int(errors.argmin()) + 1) for booster in boosters]
