"""Means, atoms, bounds and rounding of the calibrated forecasts."""

import pickle

import numpy as np
import pandas as pd
import pytest
from condist import (
    DistributionalIndexRegressor,
    IsotonicDistributionalRegressor,
    LearnedIndexRegressor,
    metrics,
    survival_target,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from sklearn.base import clone

LINEAR, LEARNED = DistributionalIndexRegressor(method="score"), LearnedIndexRegressor()
both = pytest.mark.parametrize("model", [LINEAR, LEARNED], ids=["linear", "learned"])
X = np.random.default_rng(0).normal(size=(6000, 2))
A, B = X.T


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def forecast_of(model, y, n=1000, **options):
    return clone(model).fit(X[:n], y[:n], **options).predict_distribution(X[n:])


@pytest.mark.parametrize("chance", [1, 0.15])
def test_skewed_amounts_add_up_in_each_fifth_and_have_their_variance(chance, rng):
    chances, totals = chance * expit(2 + A), []
    means, squares = chances * np.exp(A / 3 + 0.32), chances * np.exp(2 * A / 3 + 1.28)
    fifths = pd.qcut(A[4000:], 5, labels=False)
    for _ in range(8):
        y = rng.lognormal(A / 3, 0.8) * (rng.random(len(A)) < chances)
        forecast = forecast_of(LINEAR, y, 4000)
        totals.append([*np.bincount(fifths, forecast.mean()), forecast.variance().sum()])
    totals = np.mean(totals, axis=0)
    assert totals[:5].sum() == pytest.approx(means[4000:].sum(), rel=0.04)
    assert_allclose(totals[:5], np.bincount(fifths, means[4000:]), rtol=0.15)
    assert 0.8 < totals[5] / (squares - means**2)[4000:].sum() < 1.4


@both
@pytest.mark.parametrize("level", [3, 100])
@pytest.mark.parametrize("is_dated", [False, True])
def test_a_closed_day_sells_nothing_and_an_open_one_as_ever(model, level, is_dated, rng):
    days = pd.date_range("2021", periods=840)
    table = pd.DataFrame({"weekday": days.day_name(), "a": A[:840]}, days if is_dated else None)
    is_open = days.day_name() != "Sunday"
    y = rng.poisson(means := level * np.exp(A[:840] / 10) * is_open)
    fitted = pickle.loads(pickle.dumps(clone(model).fit(table[:700], y[:700])))
    forecast, is_open = fitted.predict_distribution(table[700:]), is_open[700:]
    assert (forecast.icdf(0.95)[~is_open] == 0).all()
    assert np.abs(forecast.pmf(0) - np.exp(-means[700:])).mean() < 0.025
    assert forecast.mean().sum() == pytest.approx(means[700:].sum(), rel=0.07)
    assert "The chance of the value 0 is modelled apart from the others." in fitted.notes_


def test_an_atom_amid_the_values_follows_its_column(rng):
    y = np.where(B > 0, 40, rng.normal(40 + 5 * A, 3))
    forecast = forecast_of(LEARNED, y, sample_weight=rng.uniform(0.5, 2, 1000))
    assert np.abs(forecast.pmf(40) - (B[1000:] > 0)).mean() < 0.03
    assert np.mean(np.abs(forecast.pit(y[1000:], rng) - 0.5) < 0.45) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_linear_index_with_a_hurdle_keeps_its_order(sign, rng):
    y = sign * rng.normal(100 + 5 * B, 10) * (rng.random(len(A)) < expit(4 * A))
    model = clone(LINEAR).fit(X[:1000], y[:1000])
    forecast = model.predict_distribution(X[np.argsort(model.predict_index(X))])
    assert (np.diff(forecast.quantiles([0.01, 0.3, 0.5, 0.99]), axis=0) >= -1e-9).all()
    assert (forecast.ccdf(0) if sign < 0 else forecast.cdf(-1e-9)).max() == 0
    assert np.ptp(forecast.pmf(0)) > 0.99


def test_the_largest_count_is_no_wall_unless_the_counts_pile_up_there(rng):
    y = np.r_[np.repeat([0, 1, 2], [60, 32, 8])[rng.permutation(100)], np.zeros(5900)]
    assert 1e-4 < forecast_of(LINEAR, y, 100).pmf(3).mean() < 0.05
    assert forecast_of(LINEAR, rng.poisson(np.exp(A)).clip(max=2)).ccdf(2).max() == 0


@both
@pytest.mark.parametrize("is_rounded", [False, True])
def test_no_forecast_leaves_its_support(model, is_rounded, rng):
    y = 20 + 60 * expit(rng.normal(A, 0.5))
    y = np.rint(y) if is_rounded else y
    bounded = forecast_of(clone(model).set_params(support=(19.7, 80.7)), y, 300)
    ends = bounded.quantiles([0, 1])
    assert_allclose([ends.min(), ends.max()], [20, 80] if is_rounded else [19.7, 80.7])
    free = forecast_of(model, y, 300)
    assert metrics.crps(y[300:], bounded) < 1.01 * metrics.crps(y[300:], free)


def test_a_trend_levels_off_at_its_bound(rng):
    shares = expit(np.arange(500) / 80 - 2)
    table, y = pd.DataFrame({"t": np.arange(500)}), 100 * expit(rng.normal(logit(shares), 0.1))
    model = DistributionalIndexRegressor(time="t", support=(0, 100)).fit(table[:380], y[:380])
    assert_allclose(model.predict_distribution(table[380:]).median(), 100 * shares[380:], atol=1.5)


def test_the_intervals_of_an_isotonic_fit_keep_the_support(rng):
    model = IsotonicDistributionalRegressor(support=(None, 1)).fit(
        A[:50], expit(rng.normal(A[:50]))
    )
    assert model.predict_interval([9.0], 0.9999)[0, 1] == 1


@pytest.mark.parametrize(
    ("support", "y", "message"),
    [
        (0, A, "must be .low, high."),
        (("0", 1), A, "must be .low, high."),
        ((1, 1), A, "low end below"),
        ((np.nan, 1), A, "low end below"),
        ((0, None), A, "outside its support"),
        ((0, None), survival_target(np.exp(A), B > 0), "censored"),
    ],
)
def test_a_wrong_support_is_refused(support, y, message):
    with pytest.raises(ValueError, match=message):
        clone(LINEAR).set_params(support=support).fit(X[:100], y[:100])


@pytest.mark.parametrize("unit", [1e5, 250, 2.54, 1 / 3, 0.1, 1e-9])
@pytest.mark.parametrize("kind", [np.float64, np.float32])
@pytest.mark.parametrize("level", [1, 5])
def test_rounding_is_found_in_any_unit_and_precision(unit, kind, level, rng):
    counts = np.rint(rng.lognormal(level + A / 2, 0.3))
    y = (counts * unit).astype(kind)
    forecast, whole = forecast_of(LINEAR, y), forecast_of(LINEAR, counts)
    assert_allclose(forecast.pmf(y[1000:]), whole.pmf(counts[1000:]), rtol=0.02, atol=1e-4)
    assert_allclose(forecast.median(), whole.median() * unit, rtol=0.02)
    if unit > 100:
        assert_array_equal(forecast.median() % unit, 0)


def test_a_link_suits_an_index_that_is_more_exact_than_its_refits(rng):
    table = np.column_stack([np.exp(A + B / 5), rng.normal(size=(len(A), 10)), A + B / 9, A])
    y = np.exp(A + rng.normal(0, 1e-3, len(A)))
    calibrated, plain = (
        DistributionalIndexRegressor(calibrate=c)
        .fit(table[:300], y[:300])
        .predict_distribution(table[300:])
        for c in (True, False)
    )
    assert 0.8 < metrics.coverage(y[300:], calibrated.quantiles([0.05, 0.95])) < 0.97
    assert metrics.crps(y[300:], calibrated) < metrics.crps(y[300:], plain)
