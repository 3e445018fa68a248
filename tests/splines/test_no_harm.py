"""On awkward tables, no default does much worse on new rows than a model with no covariates."""

import condist
import numpy as np
import pandas as pd
import pytest
from condist.terms import RESPONSE, TIME, Terms, spline
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_tweedie_deviance

SEEDS = range(8)


def table(rng, n):
    """Three columns of random kinds, and an effect of the first."""
    kinds = [
        lambda: rng.normal(size=n),
        lambda: rng.lognormal(0, 1.5, n),
        lambda: rng.pareto(1, n),
        lambda: rng.poisson(2, n) * 1.0,
        lambda: rng.exponential(size=n) * (rng.random(n) < 0.2),
    ]
    X = pd.DataFrame({name: kinds[rng.integers(len(kinds))]() for name in "abc"})
    X["g"] = rng.zipf(1.6, n).clip(max=rng.choice([3, 40])).astype(str).astype(object) + "g"
    return X, rng.choice([0, 0.5, 1]) * (2 * X.a.rank(pct=True).to_numpy() - 1)


def deviance(power):
    return lambda model, X, y: mean_tweedie_deviance(y, model.predict(X), power=power)


def crps(model, X, y):
    return model.predict_distribution(X).crps(y).mean()


def brier(model, X, y):
    times = np.array([0.3, 0.7, 1.4])
    return np.mean((model.predict_survival(X, times) - (y["stop"][:, None] > times)) ** 2)


def cross_entropy(model, X, y):
    return log_loss(y, model.predict_proba(X), labels=model.classes_)


def counts(eta, rng):
    spread = rng.choice([0.01, 1, 5])
    return rng.poisson(np.exp(eta + 1) * rng.gamma(1 / spread, spread, len(eta)))


def skewed(eta, rng):
    return rng.lognormal(eta, rng.choice([0.3, 1]))


def lifetimes(eta, rng):
    time = np.ceil(20 * rng.weibull(rng.choice([0.6, 2]), len(eta)) * np.exp(eta)) / 20
    return condist.survival_target(np.minimum(time, 1.5), time < 1.5)


NOTHING = Terms(())
#: For each estimator a response, a loss, and the terms of its model with no covariates.
MODELS = {
    "gaussian": (condist.SplineRegressor(), skewed, deviance(0), NOTHING),
    "poisson": (condist.SplineRegressor(family="poisson"), counts, deviance(1), NOTHING),
    "gamma": (condist.SplineRegressor(family="gamma"), skewed, deviance(2), NOTHING),
    "wald": (condist.SplineRegressor(family="inverse_gaussian"), skewed, deviance(3), NOTHING),
    "binary": (
        condist.SplineClassifier(),
        lambda eta, rng: rng.logistic(eta) > rng.choice([0, 2.5]),
        cross_entropy,
        NOTHING,
    ),
    "classes": (
        condist.SplineClassifier(),
        lambda eta, rng: np.digitize(rng.logistic(eta), [0, 2]),
        cross_entropy,
        NOTHING,
    ),
    "conditional": (
        condist.SplineConditionalDensity(),
        lambda eta, rng: (counts, skewed)[rng.integers(2)](eta, rng),
        crps,
        spline(RESPONSE),
    ),
    "hazard": (condist.SplineHazard(), lifetimes, brier, spline(TIME)),
    "cox": (condist.SplineCox(), lifetimes, brier, NOTHING),
}


def trial(name, seed):
    """The training rows with their weights, and new rows in their range."""
    rng = np.random.default_rng(seed)
    n = rng.choice([100, 400])
    X, eta = table(rng, n + 1500)
    y, rows, weights = MODELS[name][1](eta, rng), np.arange(n), None
    if seed % 4 == 1:
        weights = rng.lognormal(0, 1, n)
    elif seed % 4 == 2:
        weights = rng.integers(1, 50, n)
    elif seed % 4 == 3:
        rows = rows.repeat(rng.integers(1, 6, n))
    numbers = X[["a", "b", "c"]]
    is_new = ((numbers >= numbers[:n].min()) & (numbers <= numbers[:n].max())).all(axis=1)
    is_new = is_new.to_numpy() & (np.arange(len(X)) >= n)
    return (X.iloc[rows], y[rows], weights), (X[is_new], y[is_new])


def loss_ratio(name, seed):
    (model, _, loss, empty), (train, new) = MODELS[name], trial(name, seed)
    ours, plain = clone(model).fit(*train), clone(model).set_params(terms=empty).fit(*train)
    return loss(ours, *new) / loss(plain, *new)


@pytest.mark.filterwarnings("ignore:X has missing values or categories")
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", MODELS)
def test_covariates_do_little_harm(name, seed):
    assert loss_ratio(name, seed) < 1.25


@pytest.mark.parametrize("name", MODELS)
def test_the_scale_of_the_weights_changes_nothing(name):
    (X, y, weights), _ = trial(name, 2)
    at = 1.0 if name in ("conditional", "hazard") else None
    whole, scaled = (clone(MODELS[name][0]).fit(X, y, weights * unit) for unit in (1, 0.037))
    assert_allclose(whole.predict_eta(X, at), scaled.predict_eta(X, at), atol=1e-6)
