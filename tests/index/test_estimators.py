import numpy as np
import pandas as pd
import pytest
from condist import (
    DistributionalIndexRegressor,
    IsotonicDistributionalRegressor,
    MonotoneIndexRegressor,
    criterion,
)
from index.samples import single_index
from numpy.testing import assert_allclose
from sklearn.isotonic import IsotonicRegression
from sklearn.utils.estimator_checks import parametrize_with_checks


# The checks fit hundreds of times, so the search is cut short.
@parametrize_with_checks(
    [
        DistributionalIndexRegressor(effort=0.02, weight_type="frequency"),
        DistributionalIndexRegressor(method="score", weight_type="frequency"),
        MonotoneIndexRegressor(effort=0.02, weight_type="frequency"),
        IsotonicDistributionalRegressor(),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_forecasts_are_the_isotonic_fit_on_the_index():
    X, y, _ = single_index(600, 3, "continuous", seed=0)
    model = DistributionalIndexRegressor(calibrate=False).fit(X[:400], y[:400])
    assert np.linalg.norm(model.coef_) == pytest.approx(1)
    assert_allclose(model.predict_index(X), X @ model.coef_)
    on_index = IsotonicDistributionalRegressor().fit(X[:400] @ model.coef_, y[:400])
    expected = on_index.predict_distribution(X @ model.coef_).cdf(y)
    assert_allclose(model.predict_distribution(X).cdf(y), expected, atol=1e-6)


def test_the_criterion_is_the_training_crps():
    X, y, _ = single_index(300, 3, "count", seed=0)
    model = DistributionalIndexRegressor("lebesgue", calibrate=False).fit(X, y)
    assert model.criterion_ == pytest.approx(model.predict_distribution(X).crps(y).mean())


def test_the_monotone_link_is_scikit_learns_isotonic_regression():
    X, y, _ = single_index(600, 3, "count", seed=0)
    weights = np.random.default_rng(0).random(400)
    model = MonotoneIndexRegressor().fit(X[:400], y[:400], weights)
    index = (X - X[0]) @ model.coef_
    index /= index.std()
    link = IsotonicRegression(out_of_bounds="clip").fit(index[:400], y[:400], weights)
    assert_allclose(model.predict(X), link.predict(index), atol=1e-6)
    errors = (y - link.predict(index))[:400] ** 2
    assert model.criterion_ == pytest.approx(np.average(errors, weights=weights))


def test_the_published_house_price_mean_squared_error(house):
    X, y = house
    alpha = [0.4146566276492105, -0.1215422213962491, 0.9018018900220756, -0.006381278654129657]
    model = MonotoneIndexRegressor().fit((X @ alpha)[:, None], y)
    assert model.criterion_ == pytest.approx(62.4262099975, rel=2e-12)


def test_string_columns_are_coded_as_indicators():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"size": rng.random(500), "town": rng.choice(["b", "a", "c"], 500)})
    coded = pd.get_dummies(table, drop_first=True).to_numpy(float)
    y = coded @ [2, -1, 2] + 0.2 * rng.normal(size=500)
    model = DistributionalIndexRegressor().fit(table, y)
    assert model.coef_names_.tolist() == ["size", "town=b", "town=c"]
    assert_allclose(model.coef_, DistributionalIndexRegressor().fit(coded, y).coef_)
    assert criterion(table, y, model.coef_) == model.criterion_


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"search": "grid"}, "a grid too large to finish"),
        ({"search": "random"}, "search must be one of"),
        ({"method": "newton"}, "method must be one of"),
        ({"method": "score", "search": "grid"}, "needs method='least_squares'"),
        ({"interpolation": None}, "interpolation must be one of"),
        ({"effort": -1}, "effort must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"random_state": "seven"}, "random_state must be"),
        ({"random_state": -1}, "random_state must be"),
    ],
)
def test_bad_options_are_named(options, cause):
    X, y, _ = single_index(50, 9, "continuous", seed=0)
    with pytest.raises(ValueError, match=cause):
        DistributionalIndexRegressor(**options).fit(X, y)
