import numpy as np
import pytest
from condist import IsotonicDistributionalRegressor
from hypothesis import given, settings
from index.samples import SHAPES, WEIGHTS, shaped, tied_samples
from oracles import min_max_fit, pava_fit


def fitted_table(z, y, w, **options):
    model = IsotonicDistributionalRegressor(**options).fit(z, y, w)
    return model.predict_distribution(np.unique(z)).cdf_grid(np.unique(y))


@settings(max_examples=200, deadline=None, derandomize=True)
@given(tied_samples())
def test_the_fit_is_the_min_max_formula(sample):
    np.testing.assert_allclose(fitted_table(*sample), min_max_fit(*sample), rtol=0, atol=1e-10)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("n", "decimals"), [(1000, 12), (4200, 2)])
def test_larger_samples_of_every_shape(shape, weights, n, decimals):
    sample = shaped(shape, weights, n, decimals)
    table = fitted_table(*sample, n_jobs=2)
    assert np.abs(table - pava_fit(*sample)).max() < 1e-10
    assert (np.diff(table, axis=1) >= 0).all()
    np.testing.assert_array_equal(table, fitted_table(*sample, n_jobs=1))


def test_a_sample_with_several_tasks_in_each_slab():
    z, y, w = shaped("cubic", "whole", 300_000, decimals=3)
    y = y.round(1)
    assert np.abs(fitted_table(z, y, w) - pava_fit(z, y, w)).max() < 1e-10


def test_a_falling_response():
    z, y, w = shaped("cubic", "whole", 200, decimals=1)
    expected = pava_fit(z, y, w)[::-1]
    np.testing.assert_allclose(fitted_table(-z, y, w, increasing=False), expected, atol=1e-10)


@pytest.mark.parametrize("increasing", [True, False])
@pytest.mark.parametrize(
    ("rule", "shares_of_the_higher"),
    [
        ("linear", [0, 0, 0.25, 0.375, 0.75, 1, 1]),
        ("lower", [0, 0, 0, 0, 0, 1, 1]),
        ("higher", [0, 0, 1, 1, 1, 1, 1]),
        ("nearest", [0, 0, 0, 0, 1, 1, 1]),
        ("midpoint", [0, 0, 0.5, 0.5, 0.5, 1, 1]),
    ],
)
def test_interpolation_rules(rule, shares_of_the_higher, increasing):
    model = IsotonicDistributionalRegressor(increasing, rule)
    model.fit([10, 10, 14, 14], [0, 0, 1, 1] if increasing else [0, 0, -1, -1])
    assert np.abs(model.predict([-5, 10, 11, 11.5, 13, 14, 99])).tolist() == shares_of_the_higher


@pytest.mark.parametrize(
    ("options", "X", "cause"),
    [
        ({}, ["a", "b"], "holds categories"),
        ({"increasing": "auto"}, [1, 2], "increasing must be one of"),
        ({"interpolation": "cubic"}, [1, 2], "interpolation must be one of"),
    ],
)
def test_bad_arguments_are_named(options, X, cause):
    with pytest.raises(ValueError, match=cause):
        IsotonicDistributionalRegressor(**options).fit(X, [1, 2])
