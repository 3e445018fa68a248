"""Exposures and trials that are columns of X."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from condist import SplineRegressor
from condist.terms import linear, random
from numpy.testing import assert_allclose
from scipy.special import expit

RNG = np.random.default_rng(0)
N = 3000
X = pd.DataFrame({"z": RNG.normal(size=N), "size": RNG.uniform(0.05, 2, N)})
SIZE, RATE = X["size"].to_numpy(), np.exp(0.4 * X["z"].to_numpy())
CLAIMS = RNG.gamma(2 * RNG.poisson(RATE * SIZE), 500)
LOG = sm.families.links.Log()


@pytest.mark.parametrize(
    ("family", "peer"),
    [("gaussian", sm.families.Gaussian()), ("gamma", sm.families.Gamma(LOG))],
)
def test_an_exposure_is_the_weight_of_a_rate(family, peer):
    y = RNG.gamma(8 * SIZE, RATE / 8)
    model = SplineRegressor(linear("z"), 0, family=family, exposure="size").fit(X, y)
    fit = sm.GLM(y / SIZE, sm.add_constant(X["z"]), peer, var_weights=SIZE).fit()
    forecast = pickle.loads(pickle.dumps(model)).predict_distribution(X)
    assert_allclose(model.predict(X), SIZE * fit.fittedvalues, rtol=1e-5, atol=1e-7)
    assert_allclose(model.residuals(X, y, "pearson"), fit.resid_pearson, atol=1e-4)
    variances = SIZE * fit.scale * peer.variance(fit.fittedvalues)
    assert_allclose(forecast.variance(), variances, rtol=0.02)


def test_the_exposure_of_counts_is_an_offset():
    y, table = RNG.poisson(RATE * SIZE), X.assign(size=np.log(SIZE))
    own = SplineRegressor(family="poisson", exposure="size").fit(X, y)
    same = SplineRegressor(family="poisson", offset="size").fit(table, y)
    assert_allclose(own.predict_distribution(X).pmf(0), same.predict_distribution(table).pmf(0))


@pytest.mark.parametrize("way", ["exposure", "offset", "mixed"])
def test_a_short_policy_has_its_own_chance_of_a_claim(way):
    table = X.assign(size=np.log(SIZE)) if way == "offset" else X
    options = {"offset" if way == "offset" else "exposure": "size"}
    if way == "mixed":
        table, options["terms"] = X.assign(g=np.arange(N) % 20), linear("z") + random("g")
    model = SplineRegressor(family="tweedie", **options).fit(table, CLAIMS)
    forecast, is_short = model.predict_distribution(table), SIZE < 0.3
    expected = -np.expm1(-RATE * SIZE)[is_short].mean()
    assert forecast.ccdf(0)[is_short].mean() == pytest.approx(expected, rel=0.12)
    assert_allclose(forecast.mean(), model.predict(table))


def test_an_offset_that_scales_the_claims_is_no_exposure():
    y = SIZE * RNG.gamma(2 * RNG.poisson(RATE), 500)
    model = SplineRegressor(family="tweedie").fit(X[["z"]], y, offset=np.log(SIZE))
    assert not any("exposure" in note for note in model.notes_)


def test_a_column_of_trials_is_the_argument():
    table = X.assign(size=(trials := RNG.integers(1, 30, N)))
    y, weights = RNG.binomial(trials, expit(X["z"])) / trials, np.arange(N) % 3
    own = SplineRegressor(family="binomial", trials="size").fit(table, y, weights)
    same = SplineRegressor(family="binomial").fit(X[["z"]], y, weights, trials=trials)
    expected = same.predict_distribution(X, trials=trials).crps(y)
    assert_allclose(own.predict_distribution(table).crps(y), expected)
    with pytest.raises(ValueError, match="cannot also be given"):
        own.predict_distribution(table, trials=3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exposure": "z"}, "must be positive"),
        ({"exposure": "years"}, "exposure must name a column"),
        ({"exposure": "size", "family": "binomial"}, "no exposure"),
        ({"exposure": "size", "scale": linear("z")}, "both set the dispersion"),
        ({"trials": "size"}, "Only the binomial"),
        ({"trials": "size", "family": "binomial"}, "whole numbers"),
    ],
)
def test_a_wrong_size_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        SplineRegressor(**options).fit(X, expit(X["z"]))
