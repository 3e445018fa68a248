"""What both families of models get from sampling/ and forecast/."""

import inspect

import condist
import numpy as np
import pandas as pd
import pytest
import scoringrules
import statsmodels.api as sm
from condist import metrics
from condist.terms import linear
from estimators import CASES, every_case, every_supervised
from numpy.testing import assert_allclose
from scipy import stats


@every_supervised
def test_every_estimator_takes_time_and_groups_by_keyword(case):
    assert case.estimator.get_params()["time"] == "auto"
    parameters = list(inspect.signature(case.estimator.fit).parameters.values())
    assert "groups" in [p.name for p in parameters[3:]]
    assert {p.kind for p in parameters[3:]} == {inspect.Parameter.KEYWORD_ONLY}


@every_case
def test_the_summary_prints_the_notes(case):
    model = case.fit(*case.draw())
    assert all(note in str(model.summary()) for note in model.notes_)


@pytest.mark.parametrize("name", ["score", "learned", "gaussian", "conditional"])
def test_the_notes_name_what_the_fit_decided(name):
    rng, n = np.random.default_rng(0), 200
    X = pd.DataFrame(
        {
            "day": pd.date_range("2020", periods=n),
            "town": rng.choice(["Leeds", "Leeds", "LEEDS", "York"], n),
            "ticket": [f"t-{k}" for k in range(n)],
            "age": np.where(np.arange(n) % 9, rng.normal(size=n), np.nan),
        }
    )
    model = CASES[name].make().fit(X, rng.normal(size=n), groups=np.arange(n) // 5)
    for words in "'day'", "'LEEDS'", "'ticket'", "'age'", "40 independent clusters":
        assert words in " ".join(model.notes_)


def test_the_notes_name_a_rounded_response():
    X, y = CASES["score"].draw()
    assert "multiples of 1." in " ".join(CASES["score"].fit(X, np.rint(y)).notes_)


def test_a_gaussian_forecast_is_that_of_least_squares():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20, 2)), rng.normal(size=20)
    model = condist.SplineRegressor(linear(0) + linear(1), penalty=0).fit(X[:12], y[:12])
    peer = sm.OLS(y[:12], sm.add_constant(X[:12])).fit().get_prediction(sm.add_constant(X[12:]))
    forecast, own = model.predict_distribution(X[12:]), (9, peer.predicted, peer.se_obs)
    assert_allclose(forecast.quantiles([0.05, 0.95]), peer.conf_int(obs=True, alpha=0.1))
    assert_allclose(forecast.crps(y[12:]), scoringrules.crps_t(y[12:], *own))
    assert_allclose(forecast.variance(), stats.t.var(*own))
    assert_allclose(forecast.quantiles([0, 1])[0], [-np.inf, np.inf])


@pytest.mark.parametrize("name", ["poisson", "gamma", "learned", "conditional", "hazard"])
def test_an_interval_is_the_central_range_of_the_forecast(name):
    X, y = CASES[name].draw()
    model = CASES[name].fit(X, y)
    expected = model.predict_distribution(X).quantiles([0.1, 0.9])
    assert_allclose(model.predict_interval(X, 0.8), expected)


@pytest.mark.parametrize(
    "model",
    [
        condist.IsotonicDistributionalRegressor(),
        condist.DistributionalIndexRegressor(method="score", calibrate=False),
    ],
)
def test_the_intervals_of_an_uncalibrated_model_cover(model):
    rng = np.random.default_rng(1)
    X = rng.random((4400, 3))
    y = X.sum(axis=1) + rng.normal(0, 0.2, len(X))
    ends = model.fit(X[:400], y[:400]).predict_interval(X[400:])
    assert 0.86 < metrics.coverage(y[400:], ends) < 0.94


def test_the_bands_of_a_grouped_fit_match_its_sandwich():
    rng, groups = np.random.default_rng(0), np.arange(1000) // 20
    X = rng.normal(size=(50, 2))[groups] + 0.2 * rng.normal(size=(1000, 2))
    y = X.sum(axis=1) + rng.normal(size=50)[groups] + 0.5 * rng.normal(size=1000)
    model = condist.DistributionalIndexRegressor(method="score", penalty=0, calibrate=False)
    model.fit(X, y, groups=groups)
    band = condist.confidence_bands(model, X, y, groups=groups, n_resamples=60).coef
    assert_allclose(band.upper - band.lower, 2 * 1.96 * model.coef_se_, rtol=0.35)
    with pytest.raises(ValueError, match="need groups="):
        condist.confidence_bands(model, X, y)


@pytest.mark.parametrize("name", ["isotonic", "score", "learned", "hazard", "cox"])
@pytest.mark.parametrize("end", [3, np.inf])
def test_every_model_of_a_time_has_the_survival_methods(name, end):
    X, y = CASES[name].draw()
    model = CASES[name].fit(X, condist.survival_target(np.minimum(y, end), y < end))
    survival = model.predict_survival(X[:3], times := [1.0, 2.0])
    assert_allclose(np.exp(-model.predict_cumulative_hazard(X[:3], times)), survival)
    path = model.predict_path(X[:1], [0], times)
    assert_allclose(path.hazard, model.predict_hazard(X[:1], times)[0])


def test_the_hazard_of_any_forecast_is_its_density_over_its_survival():
    forecast = condist.Distributions.from_quantiles([[0, 1, 2]], [0, 0.5, 1])
    assert_allclose(forecast.hazard([[0.5], [1.5]])[:, 0], [0.5 / 0.75, 0.5 / 0.25])
    assert_allclose(condist.Distributions.from_samples([[1, 2]]).hazard(1), np.log(2))
