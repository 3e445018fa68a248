"""Forecasts of rows that lack a covariate."""

import pickle

import numpy as np
import pandas as pd
import pytest
from condist import (
    DistributionalIndexRegressor,
    LearnedIndexRegressor,
    SplineConditionalDensity,
    SplineRegressor,
    metrics,
)
from numpy.testing import assert_allclose
from sklearn.base import clone

pytestmark = pytest.mark.filterwarnings("ignore:X has missing values")
MODELS = {
    "linear": DistributionalIndexRegressor(method="score"),
    "learned": LearnedIndexRegressor(effort=0.1),
    "spline": SplineRegressor(),
    "density": SplineConditionalDensity(),
}
every = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
LINEAR = MODELS["linear"]
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(2600, 2)), columns=["a", "b"])
NOISE, N = RNG.normal(0, 0.5, len(X)), 600
Y = (2 * X.a + X.b + NOISE).to_numpy()


def intervals(model, table, y, gaps=0):
    seen = table[:N].assign(a=table.a[:N].mask(np.arange(N) < gaps))
    fitted = pickle.loads(pickle.dumps(clone(model).fit(seen, y[:N])))
    return fitted.predict_interval(table[N:].assign(a=None))


@every
@pytest.mark.parametrize("gaps", [0, 6, 150])
def test_a_row_without_its_main_covariate_is_covered(model, gaps):
    assert 0.82 < metrics.coverage(Y[N:], intervals(model, X, Y, gaps)) < 0.95


@pytest.mark.parametrize("gaps", [0, 6])
def test_a_missing_category_may_be_any(gaps):
    table = X.assign(a=np.array([*"pqrstu"])[codes := np.arange(len(X)) % 6])
    y = (codes + X.b + NOISE).to_numpy()
    assert 0.85 < metrics.coverage(y[N:], intervals(LINEAR, table, y, gaps)) < 0.99


def test_a_related_column_tells_what_is_missing():
    related = intervals(LINEAR, X.assign(c=X.a + 0.3 * RNG.normal(size=len(X))), Y)
    assert 0.82 < metrics.coverage(Y[N:], related) < 0.95
    assert np.diff(related).mean() < 0.5 * np.diff(intervals(LINEAR, X, Y)).mean()


def test_the_chance_of_a_hurdle_is_averaged_over_the_missing_value():
    model = clone(LINEAR).fit(X[:N], ((X.a > 0.5) * (100 + X.b + NOISE))[:N])
    chances = model.predict_distribution(X[N:].assign(a=np.nan)).pmf(0)
    assert chances.mean() == pytest.approx(0.69, abs=0.06)


@pytest.mark.parametrize("model", [LINEAR, SplineRegressor()], ids=["linear", "spline"])
def test_a_gap_concerns_only_its_own_row(model):
    dated = X.assign(day=pd.date_range("2020", periods=len(X)))
    model, new = clone(model).fit(dated[:N], Y[:N]), dated[N : N + 4].copy()
    new.loc[[N, N + 1], "a"] = new.loc[[N + 1, N + 2], "b"] = np.nan
    alone = np.vstack([model.predict_interval(new[k : k + 1]) for k in range(4)])
    assert_allclose(model.predict_interval(new), alone)
    assert list(np.diff(alone)[:, 0].argsort()) == [3, 2, 0, 1]


def test_a_few_gaps_that_clearly_mean_something_are_believed():
    is_gap = np.arange(len(X)) % 25 == 0
    table, y = X.assign(a=X.a.mask(is_gap)), np.where(is_gap, 7 + X.b + NOISE, Y)
    new = table[N:][is_gap[N:]]
    forecast = clone(MODELS["learned"]).fit(table[:N], y[:N]).predict_distribution(new)
    assert np.mean(forecast.median() - new.b) == pytest.approx(7, abs=1)
