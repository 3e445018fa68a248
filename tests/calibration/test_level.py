import numpy as np
import pandas as pd
import pytest
from condist import (
    DistributionalIndexRegressor,
    IsotonicDistributionalRegressor,
    LearnedIndexRegressor,
    MonotoneIndexRegressor,
    SplineConditionalDensity,
    SplineRegressor,
    _core,
    metrics,
)
from condist.terms import RESPONSE, linear, spline
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

LINEAR = DistributionalIndexRegressor(effort=0.05, time="t")
LEARNED = LearnedIndexRegressor(time="t", effort=0.1)
both = pytest.mark.parametrize("model", [LINEAR, LEARNED], ids=["linear", "learned"])
TABLE = pd.DataFrame({"x": np.random.default_rng(5).normal(size=400), "t": np.arange(400.0)})
PAST, FUTURE = TABLE[:300], TABLE[300:]


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def test_kalmans_recursions_agree_with_the_gaussian_process(rng):
    times, weights, values = np.sort(rng.random(12)), rng.uniform(0.5, 2, 12), rng.normal(size=12)
    weights[[0, 5, 11]], seen = 0, np.setdiff1d(np.arange(12), [0, 5, 11])
    model = np.array([0.7, 0.1, 2.0, 0.3, 1.5, 0.4, 0.2, 0.5])
    passing, life, slope, damping, first, walk, shared, own = model
    lags, least = np.abs(times - times[:, None]), np.minimum(times, times[:, None])
    fading = np.exp(-times / damping)
    trend = 2 * least / damping - 1 - np.exp(-lags / damping) + fading + fading[:, None]
    lasting = first + walk * least + slope * damping**2 * trend
    signal = passing * np.exp(-lags / life) + lasting
    covariance = signal[np.ix_(seen, seen)] + np.diag(shared + own / weights[seen])
    inverse, starts = np.linalg.inv(covariance), np.array([0, 12], np.uintp)
    pulls = inverse @ values[seen]

    found = _core.kalman_smooth((starts, times, weights), model, values).reshape(-1, 5)
    assert_allclose(found[:, [0, 2]].T, [signal[:, seen] @ pulls, lasting[:, seen] @ pulls])
    assert_allclose(found[:, 1], (signal - signal[:, seen] @ inverse @ signal[seen]).diagonal())
    assert_allclose(found[seen, 3], pulls / inverse.diagonal())
    series = np.array([0, 9], np.uintp), times[seen], weights[seen]
    logs = _core.kalman_likelihoods(series, model[None], values[seen], 1)
    assert_allclose(logs, [np.linalg.slogdet(covariance)[1], values[seen] @ pulls])


@pytest.mark.parametrize(
    "model",
    [
        LINEAR,
        LEARNED,
        SplineRegressor(time="t"),
        SplineConditionalDensity(time="t"),
        LearnedIndexRegressor(
            make_pipeline(make_column_transformer(("passthrough", ["t"])), KNeighborsRegressor(1)),
            time="t",
        ),
    ],
    ids=["linear", "learned", "spline", "density", "memorising"],
)
def test_intervals_hold_far_ahead_of_a_random_walk(model, rng):
    covered = []
    for _ in range(25):
        y = TABLE["x"] + np.cumsum(rng.normal(size=400))
        intervals = clone(model).fit(PAST[100:], y[100:300]).predict_interval(FUTURE[50:])
        covered.append(metrics.coverage(y[350:], intervals))
    assert 0.78 < np.mean(covered) < 0.98


@both
@pytest.mark.parametrize("sign", [1, -1], ids=["later", "earlier"])
def test_a_steady_trend_goes_on(model, sign, rng):
    table, truth = TABLE.assign(t=sign * TABLE["t"]), TABLE["x"] + TABLE["t"] / 20
    model = clone(model).fit(table[:300], rng.normal(truth[:300], 0.5))
    medians = model.predict_distribution(table[350:]).median()
    # The trend has added 3.75 on average since the last row.
    assert abs(np.mean(medians - truth[350:])) < 1


@both
def test_a_stable_series_loses_little(model, rng):
    y = rng.normal(TABLE["x"])
    timed, plain = (
        clone(model).set_params(time=time).fit(PAST, y[:300]).predict_distribution(FUTURE)
        for time in ("t", None)
    )
    assert timed.crps(y[300:]).mean() < 1.05 * plain.crps(y[300:]).mean()


@both
def test_a_forecast_widens_with_the_horizon_and_keeps_its_counts(model, rng):
    y = rng.poisson(np.exp(1 + np.cumsum(rng.normal(0, 0.08, 300))))
    rows = pd.DataFrame({"x": 0.0, "t": [150, 300, 400, 1000, 1e300]})
    forecast = clone(model).fit(PAST, y).predict_distribution(rows)
    quantiles = forecast.quantiles([0.001, 0.999])
    assert (np.diff(forecast.latent_spreads()[1:4]) > 0).all()
    assert_array_equal(quantiles, np.maximum(quantiles.round(), 0))
    assert_array_equal(forecast[[3, 0]].mean(), forecast.mean()[[3, 0]])
    assert_allclose(forecast.sample(20_000, rng).mean(axis=0)[:3], forecast.mean()[:3], rtol=0.05)


def test_forward_splits_leave_the_early_rows_inside_the_fitted_times(rng):
    y = rng.normal(PAST["t"] / 10)
    model = clone(LEARNED).set_params(cv=TimeSeriesSplit(3)).fit(PAST, y)
    medians = model.predict_distribution(PAST[:70]).median()
    assert np.corrcoef(medians, PAST["t"][:70])[0, 1] > 0.8


@both
def test_recalibrating_moves_the_end_of_the_fitted_times(model, rng):
    y = TABLE["x"] + np.cumsum(rng.normal(size=400))
    model = clone(model).fit(TABLE[:150], y[:150])
    before = np.diff(model.predict_interval(FUTURE[:5]))
    model.recalibrate(PAST[150:], y[150:300])
    assert (np.diff(model.predict_interval(FUTURE[:5])) < before).all()
    assert abs(np.mean(model.predict(FUTURE[:5]) - y[300:305])) < 4


@pytest.mark.parametrize(
    "family", ["gaussian", "poisson", "negative_binomial", "gamma", "inverse_gaussian", "tweedie"]
)
def test_a_regression_widens_with_the_horizon(family, rng):
    y = 1 + rng.poisson(np.exp(3 + np.cumsum(rng.normal(0, 0.04, 300))))
    rows = pd.DataFrame({"x": 0.0, "t": [150, 320, 400]})
    timed = SplineRegressor(family=family, time="t").fit(PAST, y)
    forecast, mean = timed.predict_distribution(rows), timed.predict(rows)
    assert_array_equal(forecast.mean(), mean)
    assert (np.diff(forecast.standard_deviation() / mean) > 0).all()
    draws = forecast.sample(20_000, rng)
    assert_allclose(draws.std(axis=0), forecast.standard_deviation(), rtol=0.1)
    assert_allclose(forecast[[2, 1]].crps(30), forecast.crps(30)[[2, 1]])


@pytest.mark.parametrize(
    "model", [LINEAR, LEARNED, SplineRegressor()], ids=["linear", "learned", "spline"]
)
def test_dates_in_the_index_give_the_horizon_too(model, rng):
    table = TABLE[["x"]].set_index(pd.date_range("2020", periods=400))
    y = TABLE["x"].to_numpy() + np.cumsum(rng.normal(size=400))
    model = clone(model).set_params(time="auto").fit(table[:300], y[:300])
    later = table.iloc[[300, 399]].assign(x=0.0)
    near, far = model.predict_distribution(later).standard_deviation()
    assert far > 1.1 * near
    with pytest.warns(UserWarning, match="times from the index"):
        undated = model.predict_distribution(later.reset_index(drop=True)).standard_deviation()
    assert undated[0] == undated[1]


@pytest.mark.parametrize("boundary", [None, (0, 1), (-1, None)])
def test_a_drifting_density_keeps_its_support_and_its_fitted_times(boundary, rng):
    y = expit(rng.normal(np.cumsum(rng.normal(0, 0.1, 300)), 0.3))
    terms = spline(RESPONSE, boundary=boundary) * linear("t")
    model = SplineConditionalDensity(terms, time="t").fit(PAST, y)
    rows = pd.DataFrame({"x": 0.0, "t": [310, 150, 3000]})
    forecast = model.predict_distribution(rows)
    assert forecast[1:2].logpdf(0.5) == model.predict_distribution(rows[1:2]).logpdf(0.5)
    (low, high), ends = boundary or (0, None), forecast[[0, 2]].quantiles([1e-6, 1 - 1e-6])
    assert max(low, 0) <= ends.min() < ends.max() <= (high or np.inf)
    assert np.diff(ends[1]) > np.diff(ends[0]) * 0.99
    middle = forecast.icdf(0.55)
    slopes = (
        np.diff(forecast.cdf(np.outer([1 - 1e-8, 1 + 1e-8], middle)), axis=0)[0] / 2e-8 / middle
    )
    assert_allclose(forecast.pdf(middle), slopes, rtol=1e-4)


@both
def test_the_latest_rows_set_the_level(model, rng):
    y = rng.normal(10 * (PAST["t"] >= 290))
    forecast = clone(model).fit(PAST[["t"]], y).predict_distribution(FUTURE[:3])
    assert_allclose(forecast.median(), 10, atol=3)


@both
def test_growth_stays_exponential(model, rng):
    y = np.exp(rng.normal(TABLE["t"] / 50, 0.1))
    forecast = clone(model).fit(PAST, y[:300]).predict_distribution(FUTURE[-1:])
    assert forecast.median() == pytest.approx(np.exp(399 / 50), rel=0.3)


def test_the_units_of_a_panel_may_drift_apart(rng):
    times, units = np.divmod(np.arange(800), 8)
    table = pd.DataFrame({"t": times, "unit": units.astype(str)})
    y = rng.normal(3 * units + (units - 3.5) * times / 20)
    intervals = clone(LEARNED).fit(table[:640], y[:640]).predict_interval(table[640:])
    assert metrics.coverage(y[640:], intervals) > 0.85


@pytest.mark.parametrize("stray", ["9999-12-31", "NaT"])
def test_one_stray_date_leaves_the_level_in_place(stray, rng):
    table = TABLE.assign(t=np.datetime64("2020-01-01", "s") + np.arange(400) * 86400)
    table.loc[7, "t"] = np.datetime64(stray, "s")
    model = LearnedIndexRegressor(effort=0.1).fit(table[:300], rng.normal(PAST["t"] / 10))
    assert model.predict(table[-1:]) == pytest.approx(39.9, abs=4)


def test_a_short_recalibration_does_not_lose_the_clock(rng):
    y = rng.normal(TABLE["t"] / 10)
    model = clone(LEARNED).fit(TABLE[:100], y[:100]).recalibrate(TABLE[100:104], y[100:104])
    assert model.recalibrate(PAST[104:], y[104:300]).predict(FUTURE[-1:]) > 35


def test_proportions_widen_too(rng):
    shares = rng.binomial(200, expit(np.cumsum(rng.normal(0, 0.05, 300)))) / 200
    model = SplineRegressor(family="binomial", time="t").fit(PAST, shares, trials=200)
    forecast = model.predict_distribution(pd.DataFrame({"x": 0, "t": [299, 400]}), trials=200)
    assert forecast.standard_deviation()[1] > 1.5 * forecast.standard_deviation()[0]
    assert_allclose(forecast.sample(5000, rng).std(axis=0), forecast.standard_deviation(), rtol=0.1)


@pytest.mark.parametrize("model", [LEARNED, SplineRegressor(time="t")], ids=["learned", "spline"])
def test_frequency_weights_are_copies(model, rng):
    y, counts = np.cumsum(rng.normal(size=300)), rng.integers(1, 4, 300)
    model, rows = clone(model).set_params(weight_type="frequency"), np.arange(300).repeat(counts)
    weighted = model.fit(PAST, y, counts).predict_interval(FUTURE)
    assert_allclose(
        model.fit(PAST.iloc[rows], y[rows]).predict_interval(FUTURE), weighted, rtol=1e-4
    )


@both
def test_a_wild_last_response_is_no_change(model, rng):
    y = rng.normal(TABLE["x"])
    forecast = clone(model).fit(PAST, np.r_[y[:299], 1e6]).predict_distribution(FUTURE)
    # The true distribution scores 0.56.
    assert forecast.crps(y[300:]).mean() < 0.7


@pytest.mark.parametrize(
    "model",
    [IsotonicDistributionalRegressor(), clone(LINEAR).set_params(calibrate=False, time="auto")],
)
def test_the_intervals_of_an_uncalibrated_model_follow_the_level(model, rng):
    table = TABLE[["x"]].set_index(pd.date_range("2020", periods=400))
    y = rng.normal(TABLE["x"] + 10 * (TABLE["t"] > 250))
    ends = clone(model).fit(table[:300], y[:300]).predict_interval(table[300:330])
    assert metrics.coverage(y[300:330], ends) > 0.8
    assert np.diff(ends).mean() < 10


@pytest.mark.parametrize(
    "model",
    [LINEAR, LEARNED, SplineRegressor(), MonotoneIndexRegressor(effort=0.05)],
    ids=["linear", "learned", "spline", "monotone"],
)
def test_the_calendar_is_that_of_local_time(model, rng):
    hours = pd.date_range("2024-02-15", periods=1300, freq="h", tz="America/New_York")
    truth = 3 * np.cos(hours.hour.to_numpy() * np.pi / 6) + 2 * (hours.weekday >= 5)
    table, y = pd.DataFrame({"t": hours}), rng.normal(truth, 0.3)
    model = clone(model).set_params(time="auto").fit(table[:1100], y[:1100])
    assert model.time_ == "t"
    assert np.abs(model.predict(table[1100:]) - truth[1100:]).mean() < 0.3


def test_a_panel_is_found_only_where_columns_identify_the_rows(rng):
    days, shops, items = np.indices((30, 4, 3)).reshape(3, -1)
    table = pd.DataFrame({"t": days, "shop": shops, "item": items.astype(str)})
    table["promotion"], y = rng.integers(2, size=360), rng.normal(size=360)
    assert clone(LINEAR).fit(table, y).series_ == ["shop", "item"]
    assert clone(LINEAR).fit(table.drop(columns="item"), y).series_ is None
    assert clone(LINEAR).set_params(series="shop").fit(table, y).series_ == ["shop"]
    with pytest.raises(ValueError, match="X has no time"):
        clone(LINEAR).set_params(series="shop", time="auto").fit(table, y)


@pytest.mark.parametrize("model", [LINEAR, SplineRegressor(time="t")], ids=["linear", "spline"])
def test_a_gap_widens_the_forecast_and_a_fitted_time_does_not(model, rng):
    is_seen, found = np.abs(TABLE["t"] - 200) > 50, []
    for y in np.cumsum(rng.normal(size=(5, 400)), axis=1):
        fitted = clone(model).fit(TABLE[is_seen], y[is_seen])
        found.append(fitted.predict_distribution(TABLE.iloc[[80, 200]]).standard_deviation())
    among, in_gap = np.mean(found, axis=0)
    # A Brownian bridge has 5 in its middle.
    assert among < 1.5
    assert 3 < in_gap < 7
