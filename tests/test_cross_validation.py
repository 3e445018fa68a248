import numpy as np
import pandas as pd
import polars as pl
import pytest
from condist import SplineCox, SplineRegressor, cross_val_forecast, metrics, survival_target
from condist.terms import linear
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, config_context
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

RNG = np.random.default_rng(0)
X, WEIGHTS, OFFSET = RNG.normal(size=(120, 1)), RNG.uniform(1, 9, 120), RNG.normal(size=120)
GROUPS = np.arange(120) % 20
Y = X[:, 0] + OFFSET + RNG.normal(size=20)[GROUPS] + RNG.normal(size=120)
MODEL = SplineRegressor(linear(0))


@pytest.mark.parametrize("kind", [np.asarray, pd.DataFrame, pl.DataFrame, np.ndarray.tolist])
def test_the_means_are_those_of_scikit_learn(kind):
    cv, y = KFold(3, shuffle=True, random_state=0), pd.Series(Y, np.arange(120)[::-1])
    rows, forecast = cross_val_forecast(MODEL, kind(X), y, cv=cv)
    assert_array_equal(np.sort(rows), np.arange(120))
    assert_allclose(forecast.mean(), cross_val_predict(MODEL, X, Y, cv=cv)[rows])


def test_a_backtest_leaves_out_the_first_rows():
    rows, forecast = cross_val_forecast(MODEL, X, Y, cv=TimeSeriesSplit(2, test_size=10))
    assert_array_equal(rows, np.arange(100, 120))
    assert_allclose(forecast[10:].mean(), clone(MODEL).fit(X[:110], Y[:110]).predict(X[110:]))


@pytest.mark.parametrize(
    ("model", "prefix"),
    [
        (MODEL, ""),
        (make_pipeline(StandardScaler(), MODEL), ""),
        (make_pipeline(StandardScaler(), MODEL), "splineregressor__"),
        (TransformedTargetRegressor(make_pipeline(StandardScaler(), MODEL)), ""),
        (GridSearchCV(make_pipeline(MODEL), {}, cv=GroupKFold(2), scoring=lambda *_: 0), ""),
    ],
)
def test_groups_weights_and_offsets_reach_the_final_estimator(model, prefix):
    params = {f"{prefix}sample_weight": WEIGHTS, f"{prefix}offset": OFFSET.tolist()}
    rows, forecast = cross_val_forecast(model, X, Y, cv=2, groups=GROUPS, params=params)
    train, test = next(GroupKFold(2).split(X, Y, GROUPS))
    fitted = clone(MODEL).fit(
        X[train], Y[train], WEIGHTS[train], offset=OFFSET[train], groups=GROUPS[train]
    )
    expected = fitted.predict_interval(X[test], offset=OFFSET[test])
    assert_array_equal(rows[: len(test)], test)
    assert_allclose(forecast[: len(test)].quantiles([0.05, 0.95]), expected, rtol=1e-6)


def test_metadata_routing_gives_the_same_forecasts():
    options = {"cv": 2, "groups": GROUPS, "params": {"sample_weight": WEIGHTS}}
    expected = cross_val_forecast(MODEL, X, Y, **options)[1].variance()
    with config_context(enable_metadata_routing=True):
        model = make_pipeline(clone(MODEL).set_fit_request(groups=True))
        assert_allclose(cross_val_forecast(model, X, Y, **options)[1].variance(), expected)


def test_trials_reach_the_forecast():
    trials, model = RNG.integers(5, 30, 120), SplineRegressor(linear(0), family="binomial")
    shares = RNG.binomial(trials, 0.3) / trials
    _, forecast = cross_val_forecast(model, X, shares, cv=2, params={"trials": trials})
    fitted = model.fit(X[60:], shares[60:], trials=trials[60:])
    expected = fitted.predict_distribution(X[:60], trials=trials[:60])
    assert_allclose(forecast[:60].variance(), expected.variance())


def test_censored_times_get_forecasts_and_a_report():
    y = survival_target(np.exp(Y), GROUPS % 3 > 0)
    rows, forecast = cross_val_forecast(SplineCox(linear(0)), X, y, cv=2)
    table = metrics.report(y[rows], forecast, by=X[rows, 0] > 0)
    assert list(table.columns) == ["segment", "rows", "CRPS"]
    assert table["CRPS"][-1] == pytest.approx(metrics.crps(y[rows], forecast))


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="inconsistent numbers"):
        cross_val_forecast(MODEL, X, Y[1:])
    with pytest.raises(ValueError, match="no splits"):
        cross_val_forecast(MODEL, X, Y, cv=[])
