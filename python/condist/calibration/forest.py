"""A quantile forest of the residuals, through which a row's spread and skew follow any column."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri
from scipy.stats import rankdata
from sklearn.tree import ExtraTreeRegressor

from condist._typing import Floats
from condist._workers import Workers
from condist.calibration.centre import Residuals
from condist.calibration.quantiles import sample_quantiles
from condist.calibration.shape import SHAPE_LEVELS
from condist.data import Dataset
from condist.sampling.folds import FOLDS
from condist.trees.coding import Coding
from condist.trees.features import Features
from condist.trees.forest import MOST_ROWS_FOR_A_TREE, Forest, coarsened, in_single_precision

_TREES = 40
_LEAST_LEAF = 10


def quantile_forest(
    data: Dataset, sample: Residuals, rng: np.random.Generator, workers: Workers
) -> tuple[Features, Forest, Floats]:
    """Extremely randomised trees, their features, and each row's held-out quantiles.

    The trees split on cosines of the residuals' ranks, which respond to location, spread and skew,
    and are bounded.
    """
    residuals, weights, folds = sample.values, in_single_precision(sample.weights), sample.folds
    sizes = ndtri((rankdata(np.abs(residuals)) - 0.5) / len(residuals))
    coding = Coding.of(data, sizes, weights, folds, of_errors=True)
    positions = np.interp(sample.z, sample.knots, np.arange(len(sample.knots)))
    cells = coarsened(with_index(coding.without(None), positions))
    targets = np.cos(np.pi * np.outer((rankdata(residuals) - 0.5) / len(residuals), [1, 2, 3]))
    # Many folds are merged into five, of which each tree sees three.
    count = min(int(folds.max()) + 1, FOLDS)
    folds = folds * count // (folds.max() + 1)
    seen = [np.isin(folds, some) for some in combinations(range(count), (count + 1) // 2)]
    generators, order = rng.spawn(_TREES), np.argsort(residuals, kind="stable")

    def grow(k: int) -> Forest:
        rows: NDArray[np.intp] = order[seen[k % len(seen)][order]]
        rows = rows[generators[k].random(len(rows)) * len(rows) < MOST_ROWS_FOR_A_TREE]
        tree = ExtraTreeRegressor(
            max_features=0.5,
            min_samples_leaf=max(_LEAST_LEAF, int(len(rows) ** 0.5 / 3)),
            random_state=int(generators[k].integers(2**31)),
        )
        own = cells[rows]
        tree.fit(np.asfortranarray(own), targets[rows], weights[rows], check_input=False)
        leaves = np.unique(tree.apply(own, check_input=False), return_inverse=True)[1]
        rows = rows[np.argsort(leaves, kind="stable")]
        table = sample_quantiles(residuals[rows], weights[rows], np.sort(leaves))
        return Forest.of_tree(tree, table)

    trees = workers.map(grow, range(_TREES), "spread")
    sums, counts = np.zeros((len(cells), len(SHAPE_LEVELS))), np.zeros((len(cells), 1))
    for k, is_seen in enumerate(seen):
        sums[~is_seen] += Forest.joined(some := trees[k :: len(seen)]).predict(cells[~is_seen])
        counts[~is_seen] += len(some)
    return coding.features, Forest.joined(trees, 1 / _TREES), sums / counts


def with_index(features: Floats, positions: Floats) -> Floats:
    """The index's position among the knots counts as several columns, since it matters most."""
    return np.column_stack([features, *[positions] * (1 + features.shape[1] // 5)])
