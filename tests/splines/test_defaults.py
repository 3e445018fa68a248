"""The defaults stay sound on data that tempt them to overfit or to underfit."""

import condist
import numpy as np
import pandas as pd
import pytest
from condist import metrics
from numpy.testing import assert_allclose
from scipy import signal, stats


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("n", "d"), [(100, 10), (100, 40)])
def test_many_idle_columns_are_not_interpolated(n, d, rng):
    X = rng.normal(size=(n + 2000, d))
    y = rng.normal(X[:, :3].sum(axis=1))
    model = condist.SplineRegressor().fit(X[:n], y[:n])
    assert model.edf_ < d + 5
    assert metrics.coverage(y[n:], model.predict_interval(X[n:])) > 0.8


def test_the_intervals_of_a_linear_model_are_students(rng):
    x, new = rng.normal(size=12), np.array([0.0, 3.0])
    y = rng.normal(x)
    line = stats.linregress(x, y)
    spread = np.std(y - line.slope * x, ddof=2) * np.sqrt(
        1 + 1 / 12 + (new - x.mean()) ** 2 / (12 * x.var())
    )
    expected = stats.t.interval(0.9, 10, line.intercept + line.slope * new, spread)
    model = condist.SplineRegressor(condist.terms.linear(0), penalty=0).fit(x[:, None], y)
    assert_allclose(model.predict_interval(new[:, None]).T, expected)


@pytest.mark.parametrize("cycles", [10, 40])
def test_knots_multiply_where_the_residuals_ask(cycles, rng):
    X = rng.random((2000, 2))
    wave = np.sin(2 * np.pi * cycles * X[:, 0])
    model = condist.SplineRegressor().fit(X, rng.normal(wave, 0.2))
    assert np.std(model.predict(X) - wave) < 0.08
    assert len(model.knots_["x1"]) < 15


def test_a_wild_response_leaves_other_densities_alone(rng):
    X = rng.normal(size=(1000, 4))
    y = rng.normal(mean := X @ [1, 0.5, -0.5, 0], 0.5)
    y[0] = 9999
    model = condist.SplineConditionalDensity().fit(X, y)
    forecast = model.predict_distribution(X)
    assert np.std(forecast.mean() - mean) < 0.15
    assert_allclose(forecast.logpdf(y).sum(), model.log_likelihood_, rtol=1e-6)


def test_far_responses_of_a_small_group_are_kept(rng):
    X = np.c_[rng.normal(size=3000), np.arange(3000) < 7]
    model = condist.SplineConditionalDensity().fit(X, rng.normal(X @ [1, 30]))
    assert_allclose(model.predict([[0, 0], [0, 1]]), [0, 30], atol=2)


def test_a_wild_cell_does_not_flatten_its_column(rng):
    X = rng.normal(size=(2000, 2))
    mean = np.sin(2 * X[:, 0]) + X[:, 1]
    X[:3, 0] = 9_999_999
    model = condist.SplineConditionalDensity().fit(X, rng.normal(mean, 0.3))
    assert np.std((model.predict(X) - mean)[3:]) < 0.2


def test_empty_corners_do_not_ruin_a_score():
    law = stats.multivariate_t([0, 0], df=1)
    model, new = condist.SplineDensity().fit(law.rvs(2000, 3)), law.rvs(5000, 1)
    assert (model.score_samples(new) - law.logpdf(new)).min() > -50


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["counts", "zeros"])
def test_tied_responses_are_read_as_rounded(kind, rng):
    X = rng.normal(size=(1000, 2))
    counts = rng.poisson(np.exp(X[:, 0] / 2))
    y = counts if kind == "counts" else (counts > 0) * rng.gamma(2, size=1000)
    model = condist.SplineConditionalDensity().fit(X, y)
    assert metrics.coverage(y, model.predict_interval(X)) > 0.88
    assert_allclose(model.predict(X).mean(), y.mean(), rtol=0.01)
    assert_allclose(model.predict_distribution(X).logpdf(y).sum(), model.log_likelihood_, 1e-6)


def test_few_events_get_proportional_hazards(rng):
    X = rng.normal(size=(150, 8))
    model = condist.SplineHazard().fit(X, rng.exponential(np.exp(-0.7 * X[:, 0])))
    assert not any(":" in term for term in model.summary()["term"])


def test_times_in_whole_years_give_the_survival_of_those_years(rng):
    X = rng.normal(size=(5000, 2))
    years = np.ceil(rng.exponential(3 * np.exp(-0.5 * X[:, 0])))
    y = condist.survival_target(np.minimum(years, 6), years <= 6)
    model, times = condist.SplineHazard().fit(X, y), np.arange(1, 7)
    survivors = (years[:, None] > times).mean(axis=0)
    assert_allclose(model.predict_survival(X, times).mean(axis=0), survivors, atol=0.015)
    assert_allclose(model.predict_hazard([[0, 0]], times - 0.3), 1 / 3, rtol=0.15)
    assert_allclose(model.score(X, y) * len(X), model.log_likelihood_)


@pytest.mark.parametrize("visits", [[1, 2, 3, 4, 5], [0.25, 0.5, 1, 2, 3, 5, 8], [3, 6]])
def test_times_of_visits_need_be_neither_even_nor_exact(visits, rng):
    time, age, X = 5 * rng.weibull(1.5, 3000), rng.uniform(40, 60, 3000), rng.random((3000, 1))
    seen = np.take(visits, np.searchsorted(visits, time), mode="clip")
    seen = np.r_[0.99, (age + seen - age)[1:]]
    model = condist.SplineHazard().fit(X, condist.survival_target(seen, time <= visits[-1]))
    survivors = (time[:, None] > visits).mean(axis=0)
    assert_allclose(model.predict_survival(X, visits).mean(axis=0), survivors, atol=0.02)


@pytest.mark.filterwarnings("error")
def test_a_covariate_that_orders_the_times_perfectly_gives_a_finite_fit(rng):
    time = rng.exponential(size=(300, 1))
    model = condist.SplineCox().fit(time, condist.survival_target(time, rng.random(300) < 0.5))
    assert np.isfinite(model.predict_cumulative_hazard(time, [0.5, 2])).all()


@pytest.mark.parametrize("lags", [[1, -1.4, 0.98], [1, -2.7607, 3.8106, -2.6535, 0.9238]])
def test_sharp_peaks_are_kept_and_do_not_leak(lags, rng):
    series = signal.lfilter([1], lags, rng.normal(size=6000))[2000:]
    frequencies, response = signal.freqz([1], lags, 4000)
    ratios = (
        condist.SplineSpectrum().fit(series).predict(frequencies) * 2 * np.pi / abs(response) ** 2
    )
    assert np.sqrt(np.mean(np.log(ratios) ** 2)) < 0.2
    assert 0.5 < ratios[np.argmax(abs(response))] < 2


def test_a_column_of_dates_leaves_the_hazard_its_effects_that_vary_in_time():
    rng, n = np.random.default_rng(0), 3000
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1500, size=n), "D")
    X = pd.DataFrame({"treated": rng.integers(2, size=n), "day": days})
    # Weibull hazards of shapes 1 and 3 cross at the time 0.58.
    times = rng.weibull(1 + 2 * X["treated"])
    model = condist.SplineHazard().fit(X, condist.survival_target(times, np.ones(n, bool)))
    both = pd.DataFrame({"treated": [0, 1], "day": days[:2]})
    early, late = (model.predict_distribution(both).hazard(time) for time in (0.25, 1.2))
    assert early[1] < 0.5 * early[0]
    assert late[1] > 2 * late[0]
