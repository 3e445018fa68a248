"""Gradient boosting on all folds in step, which stops when their held-out error does."""

import numpy as np

from condist import _core
from condist._typing import Floats, Integers
from condist._workers import Workers
from condist.trees.forest import Forest, coarsened

#: The most trees, and the most rows times trees. A large table takes fewer and longer steps.
_MOST_TREES, _MOST_WORK = 600, 2e7
#: The learning rate times the number of trees that may be grown.
_PATH = 50
#: Boosting stops once this many more trees gain less than this share of the held-out error.
_PATIENCE, _LEAST_GAIN = 20, 0.002
#: Leaves, their ridge, the shares of the rows and of the columns, and the jitter of the gains.
#: These are usual values; from 8 to 64 leaves, the blend's mean score moves by under 0.5%.
_SETTINGS = 32, 5.0, 0.8, 0.4, 0.5


def cross_boost(
    features: Floats,
    target: Floats,
    weights: Floats,
    folds: Integers,
    rng: np.random.Generator,
    workers: Workers,
) -> list[Forest]:
    """For each fold, the boosted trees of the other rows."""
    cells = coarsened(features).ravel()
    most = np.clip(_MOST_WORK / len(target), 100, _MOST_TREES)
    boosters = [
        _core.Booster(cells, target, weights, folds == k, min(_PATH / most, 0.3), *_SETTINGS, seed)
        for k, seed in enumerate(rng.integers(2**63, size=folds.max() + 1).tolist())
    ]
    errors, least = np.zeros(0), np.inf
    while len(errors) < most:
        new = np.sum(workers.map(lambda booster: booster.grow(_PATIENCE), boosters), axis=0)
        errors, before, least = np.append(errors, new), least, new.min()
        if least > (1 - _LEAST_GAIN) * before:
            break
    grown = (booster.trees() for booster in boosters)
    return [
        Forest(columns, cuts, v[:, None]).first(int(errors.argmin()) + 1)
        for columns, cuts, v in grown
    ]
