"""What holds for any data: valid distributions, and fits that ignore what should not matter."""

import numpy as np
import pytest
from estimators import (
    each,
    every_case,
    every_forecaster,
    every_index_model,
    every_index_model_and_spectrum,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

seeded = pytest.mark.parametrize("seed", range(4))
LEVELS = np.array([0.001, 0.1, 0.25, 0.5, 0.9, 0.999])


def rough_sample(case, seed):
    """A sample of random size with ties in X, and rows to predict within and far beyond it."""
    rng = np.random.default_rng(seed)
    X, y = case.draw(int(rng.integers(20, 200)), seed)
    far = [[-1e6], [1e6]] * np.ones(case.columns)
    return np.round(X, 1 + seed), y, np.vstack([rng.uniform(-0.5, 1.5, (30, case.columns)), far])


def assert_valid(forecast, y):
    thresholds = np.r_[-np.inf, np.linspace(y.min() - 1, 2 * y.max() + 1, 60), np.inf]
    table, quantiles = forecast.cdf_grid(thresholds), forecast.quantiles(LEVELS)
    assert_array_equal(table[:, [0, -1]], [[0, 1]] * len(forecast))
    assert (np.diff(table) >= -1e-12).all()
    assert (quantiles[:, 1:] >= quantiles[:, :-1]).all()
    assert_allclose(table.T + forecast.ccdf(thresholds[:, None]), 1, atol=1e-12)
    assert not np.isnan(forecast.mean()).any()
    assert (forecast.variance() >= 0).all()
    assert (forecast.crps(y[0]) >= 0).all()


@every_forecaster
@seeded
def test_distribution_functions_are_valid_and_quantiles_invert_them(case, seed):
    X, y, new = rough_sample(case, seed)
    forecast = case.fit(X, y).predict_distribution(new)
    assert_valid(forecast, y)
    quantiles = forecast.quantiles(LEVELS).T
    assert (forecast.cdf(quantiles) >= LEVELS[:, None] - 1e-9).all()
    just_below = np.minimum(quantiles * (1 - 1e-6 * np.sign(quantiles)) - 1e-9, 1e300)
    assert (forecast.cdf(just_below) <= LEVELS[:, None] + 1e-9).all()


@every_index_model
@seeded
def test_forecasts_rise_with_the_index(case, seed):
    X, y, new = rough_sample(case, seed)
    # A calibrated learned index lets the spread follow other columns too.
    model = (case.fit_exactly if hasattr(case.estimator, "cv") else case.fit)(X, y)
    new = new[np.argsort(model.predict_index(new))]
    assert (np.diff(model.predict(new)) >= -1e-12).all()
    if hasattr(model, "predict_distribution"):
        assert (np.diff(model.predict_distribution(new).cdf_grid(y), axis=0) <= 1e-12).all()


@every_index_model
@seeded
def test_a_frequency_weight_is_that_many_copies_and_zero_is_deletion(case, seed):
    X, y, new = rough_sample(case, seed)
    weights = np.random.default_rng(seed).integers(0, 4, len(y))
    copied = case.fit(X.repeat(weights, axis=0), y.repeat(weights), weight_type="frequency")
    X[weights == 0], y[weights == 0] = 1e9, -1e9
    counted = case.fit(X, y, weights, weight_type="frequency")
    assert_allclose(counted.predict(new), copied.predict(new), rtol=1e-9)


@every_index_model
@pytest.mark.parametrize("unit", [1e-50, 1.001, 100, 1e300])
def test_the_unit_of_weights_does_not_matter(case, unit):
    X, y = case.draw()
    weights = np.random.default_rng(0).integers(1, 6, len(y))
    expected = case.fit(X, y, weights).predict(X)
    assert_allclose(case.fit(X, y, unit * weights).predict(X), expected, rtol=1e-6)


@every_index_model
@seeded
def test_the_order_of_the_rows_does_not_matter(case, seed):
    X, y, new = rough_sample(case, seed)
    order = np.random.default_rng(seed).permutation(len(y))
    assert_allclose(case.fit(X[order], y[order]).predict(new), case.fit(X, y).predict(new), 1e-12)


@every_index_model
@seeded
def test_the_units_of_x_do_not_matter(case, seed):
    X, y = case.draw(seed=seed)
    moved = (X + [1.7e9, -40][: case.columns]) * [1e-9, 3e7][-case.columns :]
    assert_allclose(case.fit(moved, y).predict(moved), case.fit(X, y).predict(X), rtol=1e-3)


@each(lambda case: case.method == "predict" and case.respond and "poisson" not in repr(case))
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_the_unit_of_y_does_not_matter(case, unit):
    X, y = case.draw()
    assert_allclose(case.fit(X, unit * y).predict(X) / unit, case.fit(X, y).predict(X), rtol=1e-6)


@every_index_model_and_spectrum
def test_a_refit_is_fresh_and_a_failed_one_harmless(case):
    X, y = case.draw()
    model = case.fit(X, y)
    model.predict(X)
    expected = case.fit(X + 500, y).predict(X + 500)
    assert_array_equal(model.fit(X + 500, y).predict(X + 500), expected)
    assert_array_equal(clone(model).fit(X + 500, y).predict(X + 500), expected)
    with pytest.raises(ValueError, match="missing"):
        model.fit(X * np.nan, y)
    assert_array_equal(model.predict(X + 500), expected)


@every_case
def test_a_fit_changes_neither_the_parameters_nor_the_global_random_state(case):
    model = case.make()
    before = repr(model.get_params()), repr(np.random.get_state())  # noqa: NPY002
    model.fit(*case.draw())
    assert (repr(model.get_params()), repr(np.random.get_state())) == before  # noqa: NPY002


@every_index_model
@pytest.mark.parametrize("shape", [(1, 2), (2, 1), (3, 3), (5, 12), (40, 60)])
def test_tiny_data(case, shape):
    X = np.random.default_rng(0).random(shape)[:, : 1 if case.columns == 1 else None]
    y = case.draw(len(X))[1]
    exact, model = case.fit_exactly(X, y), case.fit(X, y)
    assert (abs(exact.predict(X + 0.1) - (y.max() + y.min()) / 2) <= np.ptp(y) / 2 + 1e-12).all()
    assert (abs(model.predict(X + 0.1) - y.mean()) <= 3 * np.ptp(y) + 1e-12).all()
    if hasattr(model, "predict_distribution"):
        assert_valid(model.predict_distribution(X), y)


@every_case
def test_no_rows_are_refused(case):
    with pytest.raises(ValueError, match="0 rows"):
        case.fit(np.empty((0, case.columns)), [])


@each(lambda case: case.respond and not is_classifier(case.estimator))
def test_a_constant_response(case):
    X, y = case.draw(40)[0], np.full(40, 3.0)
    model = case.fit(X, y)
    if hasattr(model, "predict_distribution"):
        assert_valid(model.predict_distribution(X), y)
        assert_allclose(model.predict_distribution(X).median(), 3, rtol=0.01)
    else:
        assert_array_equal(model.predict(X), y)


@each(lambda case: case.columns > 1)
@pytest.mark.parametrize("kind", ["constant", "duplicated", "collinear"])
def test_a_column_that_adds_nothing_does_little_harm(case, kind):
    X, y = case.draw(300)
    extra = {"constant": np.full(300, 7.0), "duplicated": X[:, 0], "collinear": X @ [3, -2]}[kind]
    wide = np.column_stack([X, extra])
    plain, padded = case.predict(case.fit(X, y), X), case.predict(case.fit(wide, y), wide)
    assert np.abs(padded - plain).mean() < 0.25 * plain.std()


@each(lambda case: case.columns > 1)
def test_a_category_in_rows_of_zero_weight_alone_is_unseen(case):
    X, y = case.draw(40)
    table = np.column_stack([X.astype(object), ["gone"] + ["a", "b", "c"] * 13])
    model = case.fit(table, y, np.arange(40) > 0)
    expected = case.predict(case.fit(table[1:], y[1:]), table[1:])
    assert_array_equal(case.predict(model, table[1:]), expected)
    with pytest.warns(UserWarning, match="did not see"):
        case.predict(model, table)


@every_forecaster
def test_as_many_levels_as_rows_keep_their_shapes(case):
    X, y = case.draw()
    forecast, levels = case.fit(X, y).predict_distribution(X[:3]), [0.2, 0.5, 0.7]
    assert forecast.quantiles(levels).shape == forecast.cdf_grid(levels).shape == (3, 3)
    assert_array_equal(forecast.icdf(levels), np.diag(forecast.quantiles(levels)), strict=True)
    assert_array_equal(forecast.cdf(levels), np.diag(forecast.cdf_grid(levels)), strict=True)


@every_forecaster
@pytest.mark.parametrize("weighting", ["lebesgue", "empirical"])
def test_a_missing_observation_never_scores(case, weighting):
    X, y = case.draw()
    forecast = case.fit(X, y).predict_distribution(X[:3])
    for observed in [1, np.nan, 2], [1, None, 2], np.ma.array([1, 1, 2], mask=[0, 1, 0]):
        assert_array_equal(np.isnan(forecast.crps(observed, weighting)), [False, True, False])
        assert np.isnan([forecast.cdf(observed)[1], forecast.pit(observed)[1]]).all()
