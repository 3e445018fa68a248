"""The default forecasts of the linear and the learned index, on new rows."""

import numpy as np
import pandas as pd
import pytest
from condist import DistributionalIndexRegressor, LearnedIndexRegressor, metrics
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline

LINEAR, LEARNED = DistributionalIndexRegressor(effort=0.1), LearnedIndexRegressor(effort=0.1)
both = pytest.mark.parametrize("model", [LINEAR, LEARNED], ids=["linear", "learned"])
X = np.random.default_rng(0).normal(size=(21_000, 3))
Z = X @ [1, 0.5, 0]


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def forecast_of(model, y, n=1000):
    return clone(model).fit(X[:n], y[:n]).predict_distribution(X[n:]), y[n:]


@both
def test_a_continuous_response_gets_the_true_density_and_tails(model, rng):
    law = stats.lognorm(0.3, scale=np.exp(Z / 2))
    forecast, y = forecast_of(model, law.rvs(random_state=rng))
    best = -law.logpdf(np.r_[np.ones(1000), y])[1000:].mean()
    assert best < metrics.log_score(y, forecast) < best + 0.05
    assert np.mean(np.abs(forecast.pit(y) - 0.5) > 0.4995) < 0.003
    assert (forecast.icdf(1e-12) >= 0).all()
    assert (forecast.pmf(y) == 0).all()
    assert np.isfinite(forecast.logpdf(1e6)).all()


@both
def test_counts_keep_their_atoms(model, rng):
    forecast, y = forecast_of(model, rng.poisson(np.exp(Z / 2)), 3000)
    truth = stats.poisson(np.exp(Z[3000:] / 2))
    assert metrics.log_score(y, forecast) < -truth.logpmf(y).mean() + 0.03
    assert np.abs(forecast.pmf(0) - truth.pmf(0)).mean() < 0.035
    assert_allclose(forecast[:50].pmf(np.c_[:2000]).sum(axis=0), 1)
    assert (forecast.sample(rng=0) % 1 == 0).all()


@both
def test_ratings_stay_on_their_scale_and_zeros_keep_their_mass(model, rng):
    forecast, _ = forecast_of(model, np.rint(2 * rng.normal(Z + 3)).clip(2, 10) / 2)
    assert set(forecast.quantiles([0, 1e-9, 0.3, 0.8, 1]).ravel()) <= set(np.arange(2, 11) / 2)
    forecast, _ = forecast_of(model, np.maximum(rng.normal(Z), 0) ** 2)
    assert np.abs(forecast.pmf(0) - stats.norm.cdf(-Z[1000:])).mean() < 0.035
    assert (forecast.cdf(-1e-300) == 0).all()


def test_the_linear_models_quantiles_never_fall_even_if_the_truth_does(rng):
    y = Z + np.exp(Z) * rng.normal(size=len(Z))
    model = clone(LINEAR).fit(X[:1000], y[:1000])
    new = 3 * X[np.argsort(model.predict_index(X))]
    quantiles = model.predict_distribution(new).quantiles([1e-13, 1e-4, 0.1, 0.5, 0.999, 1 - 1e-13])
    assert (np.diff(quantiles, axis=0) >= -1e-9).all()


def test_the_learned_spread_follows_a_column_that_drives_nothing_else(rng):
    forecast, y = forecast_of(LEARNED, Z + np.exp(X[:, 2] / 2) * rng.normal(size=len(Z)), 2000)
    is_covered = pd.Series(np.abs(forecast.pit(y) - 0.5) < 0.45)
    assert (
        is_covered.groupby(pd.qcut(X[2000:, 2], 5), observed=True).mean().between(0.85, 0.95).all()
    )


@pytest.mark.parametrize(
    "model",
    [LEARNED, LearnedIndexRegressor(make_pipeline(SimpleImputer(), ExtraTreesRegressor(10)))],
    ids=["default", "pipeline"],
)
@pytest.mark.parametrize("noise", [0, 0.1], ids=["copies", "readings"])
def test_repeated_rows_do_not_leak(model, noise, rng):
    y = rng.normal(Z)
    model = clone(model).fit(X[:200].repeat(4, axis=0), rng.normal(y[:200].repeat(4), noise))
    assert metrics.coverage(y[200:3000], model.predict_interval(X[200:3000])) > 0.85


def test_a_design_of_few_points_does_not_leak(rng):
    table, covered = (X[:3000, :2] > 0) * 1.0, []
    for y in rng.normal(Z[:3000] / 3, size=(4, 3000)):
        model = LearnedIndexRegressor(effort=0.2).fit(table[:400], y[:400])
        covered.append(metrics.coverage(y[400:], model.predict_interval(table[400:])))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.025)


@both
def test_intervals_hold_ahead_of_an_autocorrelated_series(model, rng):
    table, covered = pd.DataFrame({"x": X[:700, 0], "day": pd.date_range("2020", periods=700)}), []
    for _ in range(10):
        y = table["x"] + lfilter([1], [1, -0.9], rng.normal(0, 0.5, 700))
        intervals = clone(model).fit(table[:600], y[:600]).predict_interval(table[600:])
        covered.append(metrics.coverage(y[600:], intervals))
    assert np.mean(covered) > 0.85


def test_forward_splits_calibrate_on_their_test_rows_and_the_index_uses_all(rng):
    y, cv = rng.normal(Z)[:300], TimeSeriesSplit(3, gap=10)
    model = LearnedIndexRegressor(Ridge(), cv, calibrate=False).fit(X[:300], y)
    assert_allclose(model.predict_index(X[:9]), Ridge().fit(X[:300], y).predict(X[:9]))
    assert_array_equal(model.predict_distribution(X[:1]).thresholds, np.sort(y[75:]))
    default = LearnedIndexRegressor(cv=cv, effort=0.1).fit(X[:300], y)
    assert default.score(X[300:], Z[300:]) > 0.85


@both
def test_recalibrating_keeps_the_index_and_follows_a_drift(model, rng):
    model, later = clone(model).fit(X[:500], rng.normal(Z[:500])), rng.normal(2 * Z + 30, 4)
    index = model.predict_index(X[:9])
    assert model.recalibrate(X[500:1500], later[500:1500]) is model
    assert_array_equal(model.predict_index(X[:9]), index)
    covered = metrics.coverage(later[1500:], model.predict_interval(X[1500:]))
    assert covered == pytest.approx(0.9, abs=0.03)


@both
def test_the_interval_is_the_forecasts_own(model, rng):
    model = clone(model).fit(X[:200], rng.normal(Z[:200]))
    expected = model.predict_distribution(X[:9]).quantiles([0.25, 0.75])
    assert_array_equal(model.predict_interval(X[:9], 0.5), expected)
