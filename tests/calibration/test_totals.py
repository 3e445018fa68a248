import numpy as np
import pandas as pd
import pytest
from condist import (
    DistributionalIndexRegressor,
    Distributions,
    SplineConditionalDensity,
    SplineRegressor,
    metrics,
)
from condist.distributions.parametric import NormalDistributions
from condist.forecast.totals import Source, totals
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone

LINEAR = DistributionalIndexRegressor(method="score")
each = pytest.mark.parametrize(
    "model",
    [LINEAR, SplineRegressor(), SplineConditionalDensity()],
    ids=["linear", "spline", "density"],
)


def test_a_total_of_normals_has_the_variance_of_their_covariance():
    spreads, owners, places = np.array([1.0, 2, 3, 4]), np.array([0, 0, 1, 1]), np.array([0, 1] * 2)
    path = np.array([[1, 0.5], [0.5, 1]])
    sources = [Source(0.3, 0 * owners), Source(0.6, owners, places, path)]
    forecast = totals(NormalDistributions(spreads, spreads**2), 0 * owners, sources)
    correlations = 0.3 + 0.7 * (0.6 * np.kron(np.eye(2), path) + 0.4 * np.eye(4))
    law = stats.norm(10, np.sqrt(spreads @ correlations @ spreads))
    assert isinstance(forecast, Distributions)
    assert_allclose(forecast.mean(), 10)
    assert_allclose(forecast.quantiles([0.05, 0.95])[0], law.ppf([0.05, 0.95]), atol=0.4)


@each
def test_totals_over_the_units_of_a_time_cover(model):
    rng, days, units = np.random.default_rng(0), 300, 8
    X = pd.DataFrame({"day": np.arange(days).repeat(units), "shop": np.tile([*"abcdefgh"], days)})
    y = 10 + rng.normal(size=days).repeat(units) + rng.normal(size=len(X))
    model = clone(model).set_params(time="day").fit(X[:1200], y[:1200])
    ends = model.predict_total(X[1200:], by="day").quantiles([0.05, 0.95])
    assert 0.84 < metrics.coverage(y[1200:].reshape(-1, units).sum(axis=1), ends) < 0.97


@each
def test_totals_of_new_groups_cover(model):
    rng, groups = np.random.default_rng(0), np.arange(3000) // 10
    X = pd.DataFrame({"x": rng.normal(size=3000)})
    y = X["x"] + rng.normal(size=300)[groups] + rng.normal(size=3000)
    model = clone(model).fit(X[:1000], y[:1000], groups=groups[:1000])
    ends = model.predict_total(X.assign(g=groups)[1000:], by="g").quantiles([0.05, 0.95])
    assert 0.84 < metrics.coverage(y.groupby(groups).sum()[100:], ends) < 0.96
    with pytest.raises(ValueError, match="needs groups= or by="):
        model.predict_total(X)


def test_totals_come_in_sorted_order_and_counts_stay_whole():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"town": rng.choice(["York", "Bath"], 400), "size": rng.integers(9, 12, 400)})
    y = rng.poisson(np.where(X["town"] == "York", 9, 2))
    model = SplineRegressor(family="poisson").fit(X, y)
    forecast = model.predict_total(X, by=["town", "size"])
    expected = X.assign(mean=model.predict(X)).groupby(["town", "size"])["mean"].sum()
    assert_allclose(forecast.mean(), expected, rtol=0.01)
    assert_array_equal(forecast.median(), forecast.median().round())
