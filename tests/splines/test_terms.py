"""Random effects, monotone splines, estimated families, and tables as they come."""

import pickle

import condist
import numpy as np
import pandas as pd
import pytest
from condist import SplineClassifier, SplineRegressor, metrics
from condist.terms import factor, linear, random, spline
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.isotonic import IsotonicRegression
from sklearn.model_selection import cross_val_score


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma"])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_monotone_spline_never_turns(family, sign, rng):
    X, grid = rng.random((600, 2)), np.c_[np.linspace(-0.1, 1.1, 5000), np.zeros(5000)]
    eta = sign * 2.0 * (X[:, 0] > 0.5)
    y = rng.normal(eta, 0.3) if family == "gaussian" else rng.poisson(9 * np.exp(eta)) + 0.5
    rising = spline(0, monotone="increasing" if sign > 0 else "decreasing")
    free, held = (
        SplineRegressor(t + spline(1), family=family).fit(X, y) for t in (spline(0), rising)
    )
    assert (
        (sign * np.diff(free.predict(grid))).min() < 0 <= (sign * np.diff(held.predict(grid))).min()
    )
    assert held.score(X, y) > free.score(X, y) - 0.05


def test_monotone_steps_are_isotonic_regression(rng):

    x = np.arange(12.0).repeat(5)
    y = rng.normal(np.sin(x / 3))
    steps = spline(0, 0, np.arange(11) + 0.5, monotone="increasing")
    fitted = SplineRegressor(steps, 0).fit(x[:, None], y).predict(x[:, None])
    assert_allclose(fitted, IsotonicRegression().fit_transform(x, y), atol=1e-7)
    with pytest.raises(ValueError, match="only a main effect can be monotone"):
        SplineRegressor(steps * linear(1)).fit(np.c_[x, y], y)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial"])
def test_levels_fitted_one_by_one_agree_with_a_dense_fit(family, rng):
    X = np.c_[rng.random(1500), rng.integers(0, 50, 1500), np.zeros(1500)]
    eta = np.sin(5 * X[:, 0]) + rng.normal(0, 0.7, 50)[X[:, 1].astype(int)]
    draws = rng.normal(eta), rng.poisson(np.exp(eta)), rng.logistic(eta) > 0
    y = dict(zip(["gaussian", "poisson", "binomial"], draws, strict=True))[family]
    # A product with a constant column adds nothing, but keeps the effect in the space.
    apart, dense = (
        SplineRegressor(spline(0) + term, family=family).fit(X, y)
        for term in (random(1), random(1) * linear(2))
    )
    assert_allclose(apart.random_variances_["x1"], dense.random_variances_["x1"], rtol=0.05)
    assert_allclose(apart.edf_, dense.edf_, rtol=0.03)
    assert_allclose(apart.predict_eta(X), dense.predict_eta(X), atol=0.05)
    contrasts = [model.predict_eta(X, relative_to=X[:1]) for model in (apart, dense)]
    assert_allclose(*contrasts, atol=0.07)
    assert_array_equal(pickle.loads(pickle.dumps(apart)).predict(X), apart.predict(X))


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_hundred_thousand_levels(is_weighted, rng):
    levels = np.arange(300_000) // 3
    X = np.c_[rng.random(len(levels)), levels]
    y = rng.normal(np.sin(6 * X[:, 0]) + rng.normal(0, 2, 100_000)[levels])
    weights = rng.uniform(0.9, 1.1, len(y)) if is_weighted else None
    model = SplineRegressor(spline(0) + random(1)).fit(X, y, weights)
    assert_allclose([model.random_variances_["x1"], model.dispersion_], [4, 1], rtol=0.03)
    with pytest.warns(UserWarning, match="did not see"):
        low, high = model.predict_interval([[0.25, -1]])[0]
    assert_allclose([(low + high) / 2, high - low], [1, 2 * 1.645 * 5**0.5], rtol=0.05)


def test_the_default_pools_many_or_thin_levels_and_leaves_two_arms_alone(rng):
    X = pd.DataFrame({"arm": rng.choice(list("abc"), 600), "shop": rng.choice(30, 600)})
    X["shop"], X["rare"] = (
        "s" + X.shop.astype(str),
        rng.choice(list("xyz"), 600, p=[0.7, 0.29, 0.01]),
    )
    y = rng.normal(0.2 * (X.arm == "b"))
    assert SplineRegressor().fit(X, y).terms_ == factor("arm") + random("shop") + random("rare")
    arms = X[["arm"]].replace("c", "a")
    means = SplineRegressor().fit(arms, y).predict(arms)
    assert_allclose(means, pd.Series(y).groupby(arms.arm).transform("mean"), atol=1e-6)
    separated = SplineClassifier().fit(X[["arm"]], (y > 0) & (X.arm != "c"))
    assert 0 < separated.predict_proba(pd.DataFrame({"arm": ["c"]}))[0, 1] < 0.01


def test_the_default_shrinks_labels_that_say_nothing(rng):
    X = pd.DataFrame({"label": rng.choice(list("abcdefghij"), 600)})
    assert np.mean([SplineRegressor().fit(X, y).edf_ for y in rng.normal(size=(10, 600))]) < 6
    assert SplineRegressor().fit(X, rng.normal(3 * (X.label == "a"))).edf_ > 9.7


def test_a_monotone_spline_rises_as_steeply_as_a_free_one(rng):
    X = rng.random((150, 1))
    mean = special.expit(40 * (X[:, 0] - 0.5))
    y = rng.normal(mean, 0.1)
    held, free = (
        np.std(SplineRegressor(spline(0, monotone=direction)).fit(X, y).predict(X) - mean)
        for direction in ("increasing", None)
    )
    assert held < free


def test_a_tweedie_fit_finds_its_power_and_its_zeros(rng):
    X = rng.random((5000, 1))
    mean, power, dispersion = 30 * np.exp(np.sin(5 * X[:, 0])), 1.35, 12
    claims = rng.poisson(mean ** (2 - power) / (dispersion * (2 - power)))
    y = rng.gamma(
        claims * (2 - power) / (power - 1), dispersion * (power - 1) * mean ** (power - 1)
    )
    model = SplineRegressor(family="tweedie").fit(X, y)
    assert_allclose([model.power_, model.dispersion_], [power, dispersion], rtol=0.05)
    forecast = model.predict_distribution(X)
    assert_allclose(forecast.pmf(0).mean(), np.mean(y == 0), atol=0.015)
    # The density is a Poisson mixture of gamma densities.
    mean, power, dispersion = model.predict(X), model.power_, model.dispersion_
    rate, counts = mean ** (2 - power) / (dispersion * (2 - power)), np.arange(1, 40)[:, None]
    shape, scale = (2 - power) / (power - 1), dispersion * (power - 1) * mean ** (power - 1)
    parts = stats.poisson.pmf(counts, rate) * stats.gamma.pdf(y, counts * shape, scale=scale)
    densities = np.where(y == 0, np.exp(-rate), parts.sum(axis=0))
    assert_allclose(np.log(densities).sum(), model.log_likelihood_, rtol=1e-6)


def test_gaps_get_an_effect_in_given_terms_and_unused_columns_are_ignored(rng):
    X = pd.DataFrame({"junk": np.inf, "age": rng.random(400)})
    is_gap = rng.random(400) < 0.2
    y = rng.normal(np.where(is_gap, 5, X.age), 0.1)
    X.loc[is_gap, "age"] = np.nan
    for terms in spline("age"), spline(-1):
        model = SplineRegressor(terms).fit(X, y)
        assert_allclose(model.predict(pd.DataFrame({"age": [0.5, np.nan]})), [0.5, 5], atol=0.05)
    assert "age is missing" in model.coef_table()["column"]
    with pytest.raises(ValueError, match=r"'age'.*missing"):
        SplineRegressor(spline("age"), missing="error").fit(X, y)


def test_an_offset_column_reaches_the_score_and_a_vector_is_not_dropped_in_silence(rng):
    X = pd.DataFrame({"x": rng.random(300), "size": rng.uniform(0, 5, 300)})
    y, counts = rng.poisson(np.exp(X.x + X["size"])), SplineRegressor(family="poisson")
    by_vector = counts.fit(X[["x"]], y, offset=X["size"])
    by_column = SplineRegressor(family="poisson", offset="size")
    assert_allclose(by_column.fit(X, y).predict(X), by_vector.predict(X, offset=X["size"]))
    assert by_column.terms_ == spline("x")
    assert cross_val_score(by_column, X, y, scoring=metrics.crps_scorer).mean() > -5
    with pytest.raises(ValueError, match="fitted with an offset, so pass offset="):
        by_vector.score(X, y)
    with pytest.raises(ValueError, match="cannot also be given"):
        by_column.predict(X, offset=X["size"])


@pytest.mark.parametrize(
    "model", [SplineRegressor(), condist.SplineHazard(), condist.SplineCox(penalty=1.0)], ids=repr
)
def test_a_thousand_levels_are_never_refused(model, rng):
    levels = np.r_[np.arange(1000), np.zeros(500, int)]
    X = pd.DataFrame({"shop": pd.Categorical(levels)})
    eta = model.fit(X, rng.exponential(1 + 9 * (levels == 0))).components(X[:1], model._role and 1)
    assert abs(eta["shop"].value[0]) > 0.5
