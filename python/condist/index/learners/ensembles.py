"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), on each fold's training rows."""

import numpy as np
from sklearn.tree import ExtraTreeRegressor

from condist._typing import Floats, Integers
from condist._workers import Workers
from condist.trees.forest import MOST_ROWS_FOR_A_TREE, Forest, coarsened

#: The trees of a forest, over all folds.
_TREES = 50
#: A tree splits no node with under this share of its rows, which bounds it to about 2,000 leaves.
_LEAST_SPLIT = 1 / 1000


def extra_trees(
    features: Floats,
    target: Floats,
    weights: Floats,
    folds: Integers,
    rng: np.random.Generator,
    workers: Workers,
) -> list[Forest]:
    """For each fold, the mean of some trees on the other rows."""
    generators = rng.spawn(int(folds.max()) + 1)
    coarse = coarsened(features)
    count = max(_TREES // len(generators), 5)

    def grow(k: int) -> Forest:
        train, own, trees = np.flatnonzero(folds != k), generators[k], []
        size = min(len(train), MOST_ROWS_FOR_A_TREE)
        for seed in own.integers(2**31, size=count).tolist():
            rows = train if size == len(train) else own.choice(train, size, False)
            tree = ExtraTreeRegressor(
                max_features=0.5, min_samples_split=_LEAST_SPLIT, random_state=seed
            )
            cells = np.asfortranarray(coarse[rows])
            tree.fit(cells, target[rows], weights[rows], check_input=False)
            trees.append(Forest.of_tree(tree))
        return Forest.joined(trees, 1 / count)

    return workers.map(grow, range(len(generators)), "trees")
