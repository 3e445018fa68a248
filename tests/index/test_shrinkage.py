import numpy as np
import pandas as pd
import pytest
from condist import DistributionalIndexRegressor, MonotoneIndexRegressor, _core, metrics
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import lsq_linear
from sklearn.linear_model import ElasticNet

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1200, 150))
Y = np.exp(X[:, :3] @ [0.5, 0.5, -0.5] + RNG.normal(0, 0.4, 1200))


def crps(model, columns=X, n=150):
    return metrics.crps(Y[n:], model.fit(columns[:n], Y[:n]).predict_distribution(columns[n:]))


def test_coordinate_descent_is_scikit_learns_elastic_net_and_scipys_bounded_fit():
    A, b = X[:100, :20], Y[:100]
    gram, cross, beta = (A.T @ A / 100).ravel(), b @ A / 100, np.zeros(20)
    _core.elastic_net(gram, cross, (0.06, 0.04), np.zeros(20), beta)
    peer = ElasticNet(0.1, l1_ratio=0.6, fit_intercept=False, tol=1e-12).fit(A, b)
    assert_allclose(beta, peer.coef_, atol=1e-4)
    signs = np.resize([1.0, 0, -1], 20)
    _core.elastic_net(gram, cross, (0, 0), signs, beta)
    bounds = np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)
    assert_allclose(beta, lsq_linear(A, b, bounds, method="bvls").x, atol=1e-4)


def test_the_default_is_the_papers_estimator_on_the_house_prices(house):
    default = DistributionalIndexRegressor().fit(*house)
    assert default.penalty_ == 0
    assert_array_equal(default.coef_, DistributionalIndexRegressor(penalty=0).fit(*house).coef_)


def test_as_many_columns_as_rows_are_shrunk_and_a_lasso_finds_the_few_that_matter():
    ridge, lasso = DistributionalIndexRegressor(), DistributionalIndexRegressor(l1_ratio=1)
    constant = metrics.crps(
        Y[150:], ridge.fit(0 * X[:150, :1], Y[:150]).predict_distribution(X[150:, :1])
    )
    assert crps(lasso) < 0.6 * constant < crps(ridge) < 0.9 * constant
    assert lasso.coef_[:3].all()
    assert np.mean(lasso.coef_ == 0) > 0.8
    assert "penalised" in repr(ridge.summary())


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
@pytest.mark.parametrize("d", [20, 150])
def test_the_penalty_is_free_of_the_columns_units(l1_ratio, d):
    units, model = (
        10.0 ** (np.arange(d) % 7 - 3),
        DistributionalIndexRegressor(penalty=0.1, l1_ratio=l1_ratio),
    )
    plain = model.fit(X[:80, :d], Y[:80]).coef_
    rescaled = model.fit((X[:80, :d] + 5) * units, Y[:80]).coef_ * units
    assert_allclose(rescaled / np.linalg.norm(rescaled), plain, atol=1e-6)


@pytest.mark.parametrize("penalty", [0, "auto"])
def test_signs_hold_and_cost_nothing_where_they_already_do(penalty):
    table = pd.DataFrame(X[:300, :4], columns=list("abcd"))
    free, agreeing, opposed = (
        DistributionalIndexRegressor(penalty=penalty, signs=signs, effort=0.1).fit(table, Y[:300])
        for signs in (None, {"a": 1, 2: -1}, {"a": -1, "c": -1})
    )
    assert_allclose(agreeing.coef_, free.coef_, atol=0.03)
    assert opposed.coef_[0] == 0
    assert_allclose(opposed.coef_[1:], [0.7, -0.7, 0], atol=0.2)


def test_exchangeable_members_do_as_well_as_their_mean():
    members = np.log(Y[:, None]) + RNG.normal(0, 0.4, (1200, 1)) + 0.5 * X[:, 98:]
    mean = crps(DistributionalIndexRegressor(), members.mean(axis=1, keepdims=True), 300)
    assert crps(DistributionalIndexRegressor(), members, 300) < 1.02 * mean


@pytest.mark.parametrize(
    "model", [DistributionalIndexRegressor(penalty=0), MonotoneIndexRegressor()]
)
def test_a_wide_table_is_fitted_in_the_span_of_its_rows(model):
    wide = RNG.normal(size=(20, 5000))
    assert model.fit(wide, Y[:20]).criterion_ == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"penalty": -1}, "penalty must be"),
        ({"l1_ratio": 2}, "l1_ratio must"),
        ({"signs": {"z": 1}}, "must name a column"),
        ({"signs": {0: 0}}, "The sign of 0 must be"),
        ({"search": "grid", "penalty": 1}, "takes no penalty"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        DistributionalIndexRegressor(**options).fit(X[:20, :2], Y[:20])
