"""Trees as plain arrays predict what scikit-learn's own do."""

from dataclasses import replace

import numpy as np
import pytest
from condist import _core
from condist.trees.features import Features
from condist.trees.forest import Forest, coarsened
from numpy.testing import assert_allclose
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.tree import ExtraTreeRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(5003, 3)).astype(np.float32)
Y = 5 + np.sin(X[:, 0]) * X[:, 1] + RNG.normal(size=len(X))


def forest_of(model):
    return Forest.of_tree(model, model.tree_.value[model.tree_.children_left < 0, :, 0])


@pytest.mark.parametrize("y", [Y, np.full(len(Y), 2.0)], ids=["deep", "one leaf"])
def test_a_forest_is_the_sum_of_its_models(y):
    tree = ExtraTreeRegressor(random_state=0).fit(X[:900], y[:900])
    stump = ExtraTreeRegressor(max_depth=1, random_state=0).fit(X, y)
    forest = Forest.joined([forest_of(stump).scaled(3), forest_of(tree)])
    assert_allclose(forest.predict(X)[:, 0], tree.predict(X) + 3 * stump.predict(X), rtol=1e-12)
    assert_allclose(forest.first(1).predict(X)[:, 0], 3 * stump.predict(X), rtol=1e-12)
    assert forest.predict(X[:0]).shape == (0, 1)


@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
def test_a_compact_forest_finds_the_same_leaves_for_the_exact_features(unit):
    tree = ExtraTreeRegressor(random_state=0).fit(coarsened(X), Y)
    forest = forest_of(tree).scaled(unit).compact()
    assert_allclose(forest.predict(X)[:, 0], unit * tree.predict(coarsened(X)), rtol=2**-11)


def test_damaged_trees_are_refused():
    forest = forest_of(ExtraTreeRegressor(random_state=0).fit(X[:50], Y[:50]))
    for change in (
        {"columns": forest.columns[:-1]},
        {"columns": forest.columns * 3},
        {"leaves": forest.leaves[1:]},
    ):
        with pytest.raises(ValueError, match="do not fit"):
            replace(forest, **change).predict(X)


def test_boosting_on_few_values_is_scikit_learns():
    cells, weights, is_held = X.round(1), RNG.uniform(0.5, 2, len(X)), np.arange(len(X)) >= 4000
    booster = _core.Booster(
        cells.ravel(), [False] * 3, Y, weights, is_held, 0.3, 6, 0, 1, 1, 0, np.inf, 0
    )
    errors = booster.grow(20)
    options = {"max_leaf_nodes": 6, "max_depth": None, "init": "zero", "learning_rate": 0.3}
    peer = GradientBoostingRegressor(n_estimators=20, **options)
    peer.fit(cells[:4000], Y[:4000], weights[:4000])
    columns, thresholds, leaves, _ = booster.trees()
    ours = Forest(columns, thresholds, leaves[:, None]).predict(cells)[:, 0]
    assert_allclose(ours[:4000], peer.predict(cells[:4000]), rtol=1e-6)
    assert_allclose(errors, (Y - ours)[is_held], atol=1e-5)


def test_a_split_on_categories_is_the_best_of_all_subsets():
    codes = np.arange(len(X)) % 10
    y = Y + RNG.normal(size=10)[codes]
    cells, rows = codes.astype(np.float32), (y, np.ones(len(y)), np.zeros(len(y), bool))
    booster = _core.Booster(cells, [True], *rows, 1, 2, 0, 1, 1, 0, np.inf, 0)
    booster.grow(1)
    columns, thresholds, leaves, subsets = booster.trees()
    forest = Forest(columns, thresholds, leaves[:, None], subsets=subsets).compact()
    sides = (bits >> codes & 1 for bits in range(1, 512))
    fits = ((np.bincount(side, y) / np.bincount(side))[side] for side in sides)
    best = min(fits, key=lambda fit: np.var(y - fit))
    assert_allclose(forest.predict(cells[:, None])[:, 0], best, rtol=1e-3)


def test_features_are_broken_lines_and_rows_of_a_table():
    knots, line, table = np.array([-1.0, 0, 2]), RNG.normal(size=(3, 1)), RNG.normal(size=(4, 2))
    matrix = np.column_stack([X[:, 0], np.arange(len(X)) % 4])
    expected = np.column_stack(
        [np.interp(X[:, 0], knots, line[:, 0]), np.resize(table, (len(X), 2))]
    )
    assert_allclose(Features([knots, None], [line, table])(matrix), expected, atol=1e-14)
