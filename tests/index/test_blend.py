"""The members of the default learner, each against a peer or its definition."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from condist import LearnedIndexRegressor, metrics
from condist._workers import Workers
from condist.data import Dataset
from condist.index.learners import blend, kernel, units
from condist.index.learners.length_scales import Kernels, tune
from condist.index.learners.networks import trained_networks
from condist.index.learners.shares import best_shares
from condist.trees.settings import Settings
from condist.trees.task import Task
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.datasets import make_friedman1
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.model_selection import LeaveOneOut, PredefinedSplit, cross_val_predict

X, Y = make_friedman1(1400, noise=1.0, random_state=0)
TARGET = stats.zscore(Y)
QUICK = LearnedIndexRegressor(effort=0.1)


def task_of(table, target, is_exchangeable=False, **changes):
    folds, rng = np.arange(len(target)) % 3, np.random.default_rng(0)
    task = Task.of(Dataset.read(table, target), target, folds, rng, Workers(1))
    settings = replace(task.settings, **changes)
    return replace(task, is_exchangeable=is_exchangeable, settings=settings)


def peer_kernel(kernels):
    pairs = zip(kernels.variances, np.sqrt(3) / kernels.factors, strict=True)
    first, *rest = (ConstantKernel(v, "fixed") * Matern(s, "fixed", nu=1.5) for v, s in pairs)
    return sum(rest, first) + WhiteKernel(kernels.noise, "fixed")


@pytest.mark.parametrize("count", [1, 2])
def test_tuning_reaches_scikit_learns_likelihood(count):
    x = np.random.default_rng(0).normal(size=(150, 2))
    y = np.sin(2 * x[:, 0]) + 0.5 * x[:, 1] + np.random.default_rng(1).normal(0, 0.2, 150)
    peer = GaussianProcessRegressor(ConstantKernel() * Matern([1.0, 1.0], nu=1.5) + WhiteKernel())
    ours = peer_kernel(tune(x, y, np.ones(150), np.zeros(2, bool), count, 30))
    reached = GaussianProcessRegressor(ConstantKernel() * ours).fit(x, y)
    assert reached.log_marginal_likelihood() > peer.fit(x, y).log_marginal_likelihood() - 0.5


@pytest.mark.parametrize("is_exchangeable", [False, True])
def test_the_process_holds_rows_out_as_refitting_does(monkeypatch, is_exchangeable):
    kernels = Kernels(np.array([[0.3, 0.5], [2, 1]]), np.array([1, 0.2]), 0.1, np.zeros(2, bool))
    monkeypatch.setattr(kernel, "tune", lambda *_: kernels)
    task = task_of(X[:50, :2], TARGET[:50], is_exchangeable)
    [model], held_out = kernel.gaussian_processes(task)
    peer, x = GaussianProcessRegressor(peer_kernel(kernels)), task.coding.table
    cv = LeaveOneOut() if is_exchangeable else PredefinedSplit(task.folds)
    assert_allclose(held_out, cross_val_predict(peer, x, task.target, cv=cv), atol=1e-5)
    assert_allclose(model.predict(-x), peer.fit(x, task.target).predict(-x), atol=1e-5)


def test_all_categories_lie_equally_far_apart():
    kernels = Kernels(np.array([[2.0]]), np.ones(1), 0.0, np.ones(1, bool))
    values = kernels.at(np.array([[3.0]])).predict(np.arange(6.0)[:, None], np.ones(1))
    assert_allclose(values, np.where(np.arange(6) == 3, 1, 3 * np.exp(-2)))


def test_the_curves_of_units_are_separate_gaussian_processes(monkeypatch):
    kernels = Kernels(np.array([[2.0]]), np.array([3.0]), 0.3, np.zeros(1, bool))
    monkeypatch.setattr(units, "tune", lambda *_: kernels)
    matrix, task = np.arange(90)[:, None] % 4, task_of(X[:90, :1], TARGET[:90])
    curves, held_out = units.UnitCurves.cross_fit(task, matrix, 0, task.target)
    peer, own = GaussianProcessRegressor(peer_kernel(kernels)), matrix[:, 0] == 1
    x, y, cv = task.coding.table[own], task.target[own], PredefinedSplit(task.folds[own])
    assert_allclose(held_out[own], cross_val_predict(peer, x, y, cv=cv), atol=1e-4)
    assert_allclose(curves.predict(matrix[own], x), peer.fit(x, y).predict(x), atol=1e-4)


def test_networks_learn_and_predict_as_their_saved_fields_say():
    task = task_of(X[:900, :5], TARGET[:900], steps=150)
    [model], held_out = trained_networks(task, pieces=4, decay=0.05)
    assert 1 < np.std(held_out - task.target) * Y.std() < 1.4

    columns, lows, highs, centres, factors = model.inputs.T
    cells = task.coding.table[:, columns.astype(int)]
    inputs = factors * (np.where(lows == highs, cells == lows, cells.clip(lows, highs)) - centres)
    outputs = []
    for rest in model.parameters:
        values = inputs
        for size in *model.hidden, 2:
            weights, biases, rest = np.split(rest, np.cumsum([size * values.shape[1], size]))
            z = values @ weights.reshape(size, -1).T + biases
            values = z * stats.t(2).cdf(z)
        outputs.append(z[:, 0])
    assert_allclose(held_out, np.choose(task.folds, outputs), atol=1e-4)
    assert_allclose(model.predict(task.coding.table), np.mean(outputs, axis=0), atol=1e-4)


def test_a_folds_features_do_not_rest_on_its_targets():
    table = pd.DataFrame({"shop": pd.Categorical(np.arange(300) % 20)})
    target = TARGET[:300] + np.arange(300) % 20 / 10
    coding = task_of(table, target).coding
    _, sums, prior = coding.tallies[0]
    sums = sums.copy()
    sums[1, :, 0] += 5
    changed = replace(coding, tallies={0: (np.arange(300) % 20, sums, prior)})
    assert_allclose(changed.without(1), coding.without(1))
    # Row 0 lies in fold 0, so its mean rests on fold 2 alone.
    assert coding.without(1)[0, 0] == pytest.approx(target[20::60].sum() / (5 + prior))


def test_shares_resist_outliers_and_skip_idle_members():
    table = np.random.default_rng(0).normal(size=(2000, 3))
    target = table @ [0.7, 0.3, 0] + 0.2 * np.random.default_rng(1).normal(size=2000)
    target[:10] += 8 * table[:10, 2]
    shares = best_shares(table, target, np.ones(2000), 0.001)
    assert_allclose(shares[:2], [0.7, 0.3], atol=0.02)
    assert shares[2] == 0


def test_the_path_of_large_tables_gives_the_same_bits_on_any_threads(monkeypatch):
    small = replace(Settings.of(0.2, 400), probes=60, exact_rows=250)
    monkeypatch.setattr(Settings, "of", lambda *_: small)
    monkeypatch.setattr(blend, "_CHUNK", 300)
    one, three = (LearnedIndexRegressor(n_jobs=n).fit(X[:400], Y[:400]) for n in (1, 3))
    index = one.predict_index(X)
    assert_array_equal(index, three.predict_index(X))
    assert_array_equal(index[7::3], one.predict_index(X[7::3]))
    assert np.corrcoef(index[400:], Y[400:])[0, 1] > 0.95


def test_the_last_digit_of_a_weight_does_not_reach_the_index():
    data, weights = Dataset.read(X[:300], Y[:300]), np.random.default_rng(0).uniform(0.5, 2, 300)

    def index(weights):
        rest = np.arange(300) % 3, True, 0.1, np.random.default_rng(0), Workers(1)
        return blend.Blend.cross_fit(replace(data, weights=weights), *rest)[1]

    assert_allclose(index(weights), index(weights * (1 + 4e-16 * (X[:300, 9] > 0.5))), atol=1e-9)


def test_two_rows_for_each_category_are_no_easier_than_new_rows():
    rng, covered = np.random.default_rng(0), []
    table = pd.DataFrame({"land": pd.Categorical(np.arange(1200) // 2), "year": [0, 1] * 600})
    y, folds = rng.normal(rng.normal(size=600).repeat(2), 0.2), rng.permutation(1200) % 4
    for is_new in folds == 0, folds == 1:
        with pytest.warns(UserWarning, match="land"):
            intervals = QUICK.fit(table[~is_new], y[~is_new]).predict_interval(table[is_new])
        covered.append(metrics.coverage(y[is_new], intervals))
    assert 0.86 < np.mean(covered) < 0.95


def test_a_strong_linear_effect_goes_on_beyond_the_fitted_range():
    y = 10 * X[:, 0] + np.sin(8 * X[:, 1]) + 0.1 * np.random.default_rng(0).normal(size=1400)
    near, far = QUICK.fit(X[:400, :2], y[:400]).predict([[0.95, 0.6], [1.25, 0.6]])
    assert far - near == pytest.approx(3, abs=0.6)


def test_verbose_names_each_learner(capsys):
    LearnedIndexRegressor(effort=0.01, verbose=True).fit(X[:100], Y[:100])
    shown = capsys.readouterr().err
    assert all(name in shown for name in ("boosting", "networks", "Gaussian process"))


@pytest.mark.parametrize("groups", [None, np.arange(80) // 2], ids=["finer folds", "repeats"])
def test_a_high_effort_averages_more_networks(monkeypatch, groups):
    monkeypatch.setattr(blend, "best_shares", lambda table, *_: np.full(table.shape[1], 0.2))
    many = replace(Settings.of(0.05, 80), repeats=2)
    monkeypatch.setattr(Settings, "of", lambda *_: many)
    model = LearnedIndexRegressor(n_jobs=1).fit(X[:80], Y[:80], groups=groups)
    assert sum(len(own.parameters) for own in model._model.index.networks) == 2 * 2 * 5
    assert np.corrcoef(model.predict(X), Y)[0, 1] > 0.75
