"""Smoothing and errors follow the evidence in the data, and no fit runs away."""

import condist
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from condist import SplineClassifier, SplineRegressor, metrics, survival_target
from condist.terms import linear, random
from numpy.testing import assert_allclose
from scipy import signal, stats


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def test_weighted_errors_are_the_jackknife_sandwich(rng):
    X, weights = rng.normal(size=(80, 2)), rng.integers(1, 9, 80)
    y = rng.normal(X[:, 0], 1 + X[:, 1] ** 2)
    peer = sm.WLS(y, sm.add_constant(X), weights).fit(cov_type="HC3")
    table = SplineRegressor(linear(0) + linear(1), 0).fit(X, y, weights).coef_table()
    assert_allclose([table["coef"], table["std err"]], [peer.params, peer.bse], rtol=1e-6)


@pytest.mark.parametrize("kind", ["copies", "groups", "whole weights"])
def test_repeated_information_counts_once(kind, rng):
    X, copies = rng.random((300, 3)), rng.integers(2, 5, 300)
    y, rows = rng.normal(np.sin(6 * X[:, 0])), np.arange(300).repeat(copies)
    plain, model = SplineRegressor().fit(X, y), SplineRegressor()
    if kind == "whole weights":
        model.fit(X, y, copies)
    elif kind == "copies":
        model.fit(X[rows], y[rows])
    else:
        model.fit(X[rows] + rng.normal(0, 1e-4, (len(rows), 3)), y[rows], groups=rows)
    assert abs(model.edf_ - plain.edf_) < 2
    errors = [each.predict_eta(X).standard_error.mean() for each in (model, plain)]
    assert_allclose(*errors, rtol=0.2)


def test_noise_that_drifts_over_time_is_not_taken_for_a_trend(rng):
    days = pd.date_range("2020-01-01", periods=2000)
    drift = signal.lfilter([1], [1, -0.8], rng.normal(size=(2, 2000)))
    X, y = pd.DataFrame({"day": days, "x": drift[0]}), drift[1]
    errors = [
        SplineRegressor(linear("x"), time=time).fit(X, y).coef_table()["std err"][1]
        for time in ("day", None)
    ]
    # Both series have the autocorrelation 0.8 ** lag.
    assert_allclose(errors[0] / errors[1], np.sqrt(1.64 / 0.36), rtol=0.3)


def test_a_season_is_found_although_it_looks_like_dependence(rng):
    X, wave = (
        pd.DataFrame({"day": pd.date_range("2010", periods=4000)}),
        np.sin(np.arange(4000) / 58),
    )
    assert np.std(SplineRegressor().fit(X, rng.normal(wave)).predict(X) - wave) < 0.2


def test_rates_weighted_by_exposure_are_counts_with_an_offset(rng):
    X, years = rng.random((200, 1)), rng.uniform(100, 3000, 200)
    deaths, model = (
        rng.poisson(years * np.exp(np.sin(6 * X[:, 0]) - 4)),
        SplineRegressor(family="poisson"),
    )
    expected = model.fit(X, deaths, offset=np.log(years)).predict(X, offset=np.zeros(200))
    assert_allclose(model.fit(X, deaths / years, years).predict(X), expected, rtol=0.02)


def test_balanced_class_weights_do_not_overfit(rng):
    X = rng.normal(size=(2000, 5))
    y = rng.logistic(X[:, 0]) > 3.3
    assert SplineClassifier().fit(X, y, np.where(y, 19, 1)).edf_ < 12


def test_overdispersed_counts_get_wider_forecasts_and_others_do_not(rng):
    X = rng.random((1500, 2))
    mean = np.exp(2 + X[:, 0])
    assert SplineRegressor(family="poisson").fit(X, rng.poisson(mean)).dispersion_ == 1
    y = rng.negative_binomial(mean / 5, 1 / 6)
    model = SplineRegressor(family="poisson").fit(X, y)
    assert_allclose(model.dispersion_, 6, rtol=0.15)
    fitted, errors = model.predict(X), model.predict_eta(X).standard_error
    variances = model.dispersion_ * fitted + (fitted * errors) ** 2
    student = stats.t.var(len(y) - model.edf_)
    assert_allclose(model.predict_distribution(X).variance(), student * variances)
    assert 0.89 < metrics.coverage(y, model.predict_interval(X)) < 0.95
    assert "overdispersed" in repr(model.summary())
    assert model.edf_ < 6


def test_the_band_of_a_weak_binary_curve_covers():
    covered = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X = rng.random((200, 3))
        wave = 0.6 * np.cos(2 * np.pi * X[:, 0])
        value, error = SplineClassifier().fit(X, rng.logistic(wave) > 0).components(X)["x0"]
        covered.append(np.abs(value - wave + wave.mean()) < 1.96 * error)
    assert np.mean(covered) > 0.9


@pytest.mark.parametrize("family", ["poisson", "gamma", "inverse_gaussian"])
def test_no_mean_runs_away_on_skewed_columns_and_responses(family, rng):
    X = rng.lognormal(0, 1.5, (600, 3))
    y = np.ceil(np.sqrt(X[:, 0]) * rng.lognormal(0, 2, 600) * 10)
    assert SplineRegressor(family=family).fit(X, y).predict(X).max() < 2 * y.max()


def test_a_curve_does_not_swing_between_widely_spaced_doses(rng):
    doses = np.repeat([0, 1, 2, 5, 20, 100, 1000], 8)[:, None]
    model = SplineRegressor().fit(doses, rng.normal(doses[:, 0] / (5 + doses[:, 0]), 0.03))
    assert_allclose(model.predict([[300], [700]]), 1, atol=0.15)


def test_a_line_in_a_skewed_column_stays_a_line(rng):
    X = rng.lognormal(0, 1.5, (500, 1))
    assert_allclose(SplineRegressor().fit(X, rng.normal(X[:, 0])).predict(X), X[:, 0], 0.02, 0.2)


def test_a_mean_beyond_the_follow_up_is_bounded_and_flagged(rng):
    X = rng.normal(size=(800, 1))
    time = np.exp(2 * X[:, 0] + 0.3 * rng.normal(size=800))
    model = condist.SplineHazard().fit(X, survival_target(np.minimum(time, 2), time < 2))
    with pytest.warns(UserWarning, match="outlast the follow-up"):
        assert model.predict(X).max() < 200


def test_no_mass_lies_at_the_wrong_end_when_x_all_but_fixes_y(shared):
    table = pd.read_csv(shared / "data" / "yacht.csv").sample(frac=1, random_state=0)
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    forecast = (
        condist.SplineConditionalDensity().fit(X[100:], y[100:]).predict_distribution(X[:100])
    )
    assert np.abs(forecast.mean() - y[:100]).max() < 15


@pytest.mark.parametrize("step", [1e-9, 0.1])
def test_no_mass_lies_below_a_pile_of_zeros(step, rng):
    X = rng.normal(size=(1000, 1))
    y = np.round(np.maximum(rng.normal(X[:, 0]), 0) / step) * step
    forecast = condist.SplineConditionalDensity().fit(X, y).predict_distribution(X)
    assert forecast.cdf(0).max() == 0 == condist.SplineDensity().fit(y).cdf(0)
    assert_allclose(forecast.cdf(0.04).mean(), np.mean(y < 0.04), atol=0.03)


def test_a_density_of_counts_gives_each_its_share(rng):
    y = rng.poisson(2, 2000)
    shares = np.diff(condist.SplineDensity().fit(y).cdf(np.arange(6) - 0.5))
    assert_allclose(shares, np.bincount(y)[:5] / 2000, atol=0.03)


@pytest.mark.parametrize("estimator", [condist.SplineCox, condist.SplineHazard])
def test_times_may_be_zero(estimator, rng):
    X, days, is_event = np.zeros((3000, 1)), rng.geometric(0.1, 3000) - 1, np.arange(3000) > 10
    model = estimator().fit(X, survival_target(days * is_event, is_event))
    assert_allclose(model.predict_survival(X[:1], [0.5, 5])[0], [0.9, 0.9**6], atol=0.025)


def test_times_that_differ_by_rounding_are_equal(rng):
    X, steps = rng.random((300, 1)), rng.integers(1, 9, 300)
    ages, model = rng.uniform(20, 80, 300), condist.SplineCox()
    expected = model.fit(X, steps / 10).log_likelihood_
    assert_allclose(model.fit(X, ages + steps / 10 - ages).log_likelihood_, expected)
    assert len(model.event_times_) == 8


def test_a_strong_tone_peaks_at_its_frequency(rng):
    model = condist.SplineSpectrum().fit(rng.normal(30 * np.cos(0.9 * np.arange(8000))))
    peak = model.frequencies_[model.predict(model.frequencies_).argmax()]
    assert abs(peak - 0.9) < 2 * model.frequencies_[0]


def test_a_density_on_a_curve_is_refused(rng):
    x = rng.random(500)
    with pytest.raises(ValueError, match="on or near a curve"):
        condist.SplineDensity().fit(np.c_[x, x**3])


def test_a_default_of_too_many_columns_keeps_those_that_matter(rng, monkeypatch):
    monkeypatch.setattr("condist.splines.selection.defaults.MAX_FUNCTIONS", 200)
    X = rng.normal(size=(300, 40))
    model = condist.SplineConditionalDensity().fit(X, rng.normal(X[:, 33]))
    assert "x33:RESPONSE" in model.summary()["term"]
    assert "columns most related to y" in repr(model.summary())


def test_matrix_products_give_the_fit_of_the_row_sums(rng, monkeypatch):
    X, y = rng.random((600, 2)), rng.integers(0, 4, 600)
    expected = SplineClassifier(penalty=1.0).fit(X, y).predict_eta(X)
    monkeypatch.setattr("condist.splines.likelihoods.classes._MOST_SPARSE", 2)
    monkeypatch.setattr("condist.splines.solver.dense._QUICK", 8)
    monkeypatch.setattr("condist.splines.solver.dense._BLOCK", 7)
    assert_allclose(SplineClassifier(penalty=1.0).fit(X, y).predict_eta(X), expected, atol=1e-9)


def test_heavy_rows_do_not_pass_for_a_random_effect(rng):
    def p_value(spread):
        codes = rng.integers(0, 150, 600)
        y, weights = rng.normal(rng.normal(0, spread, 150)[codes]), rng.lognormal(size=600)
        model = condist.SplineRegressor(random(0)).fit(codes[:, None], y, weights)
        return model.summary().columns["p"][-1]

    assert np.mean([p_value(0) < 0.01 for _ in range(60)]) < 0.06
    assert p_value(1) < 0.01


@pytest.mark.parametrize("change", ["sample_weight", "groups"])
def test_weights_and_groups_that_say_nothing_leave_the_smoothing_alone(change, rng):
    # The noise is greatest where the rows have most leverage.
    X = rng.normal(size=(600, 3))
    y = rng.normal(np.sin(2 * X[:, 0]) + 0.4 * np.cos(3 * X[:, 1]), 0.3 + 0.4 * X[:, 0] ** 2)
    given = {"sample_weight": rng.uniform(0.99, 1.01, 600), "groups": np.arange(600) // 5}
    plain, other = (
        SplineRegressor().fit(X, y),
        SplineRegressor().fit(X, y, **{change: given[change]}),
    )
    assert_allclose(other.edf_, plain.edf_, rtol=0.05)
