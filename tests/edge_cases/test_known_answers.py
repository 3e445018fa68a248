"""Small inputs on which similar software fails, each with its right answer."""

import pickle

import condist
import numpy as np
import pytest
from estimators import CASES
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.isotonic import isotonic_regression


def column(values):
    return np.array(values, float)[:, None]


@pytest.fixture(params=["isotonic", "distributional", "score"])
def forecast(request):
    """Fits on one covariate, where an index model is the isotonic fit, and predicts at some x."""

    def fit_and_predict(x, y, at, weights=None):
        model = CASES[request.param].fit_exactly(column(x), y, weights)
        return model.predict_distribution(column(at))

    return fit_and_predict


@pytest.fixture(params=["isotonic", "distributional", "score", "monotone"])
def means(request):
    def fit_and_predict(x, y, at, weights=None):
        return CASES[request.param].fit_exactly(column(x), y, weights).predict(column(at))

    return fit_and_predict


@pytest.mark.parametrize(
    ("x", "y", "weights"), [([5, 5, 5, 8], [9, 9, 9, 2], None), ([5, 8], [9, 2], [3, 1])]
)
def test_ties_keep_their_weight(x, y, weights):
    model = CASES["isotonic"].fit(x, y, weights)
    assert_array_equal(model.predict_distribution([5, 8]).cdf(2), [1 / 4, 1 / 4])


def test_ties_keep_their_weight_when_the_direction_is_free(means):
    x, y = [1, 5, 5, 5, 8, 9], [-20, 9, 9, 9, 2, 40]
    assert_allclose(means(x, y, at=[5, 8]), [29 / 4, 29 / 4], rtol=1e-15)


def test_zero_weight_is_deletion():
    model = CASES["isotonic"].fit([1, 2, 3, 4], [7, 100, -100, 5], [1, 0, 0, 1])
    batch = model.predict_distribution([0, 1, 2, 3, 4])
    assert_array_equal(batch.pmf([[5], [7]]), np.full((2, 5), 1 / 2))
    assert_array_equal(batch.quantiles([0, 1]), [[5, 7]] * 5)


@pytest.mark.parametrize("weights", [[1e-50] * 4, [1e300] * 4, [1e308] * 4, [1e8, 1, 1, 1]])
def test_the_scale_of_weights(means, weights):
    x = [1, 2, 3, 4]
    assert_allclose(means(x, [1, 3, 2, 4], x, weights), [1, 2.5, 2.5, 4], rtol=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_weights_over_twelve_orders_of_magnitude(forecast, seed):
    rng = np.random.default_rng(seed)
    x, weights = np.arange(150.0), 10 ** rng.uniform(-6, 6, 150)
    y = x + rng.normal(0, 10, 150)
    expected = [isotonic_regression(y <= t, sample_weight=weights, increasing=False) for t in y]
    assert_allclose(forecast(x, y, x, weights).cdf_grid(y).T, expected, rtol=0, atol=1e-9)


def test_quantiles_at_jumps(forecast):
    y = np.arange(1, 101)
    batch = forecast(np.zeros(100), y, at=[0])
    assert_array_equal(batch.quantiles(y / 100)[0], y)
    assert_array_equal(batch.icdf(0.5 + 1e-9), [51])


@pytest.mark.parametrize(
    ("x", "at", "share"), [([0, 2.0**-1070], 2.0**-1072, 3 / 4), ([-1e308, 1e308], 0, 1 / 2)]
)
def test_extreme_gaps(forecast, x, at, share):
    assert_array_equal(forecast(x, [3, 8], [at]).cdf(3), [share])


@pytest.mark.parametrize(
    ("x", "at", "mean"), [([0, 2.0**-1070], 2.0**-1072, 4.25), ([-1e308, 1e308], 0, 5.5)]
)
def test_the_mean_in_extreme_gaps(means, x, at, mean):
    assert_array_equal(means(x, [3, 8], [at]), [mean])


def test_outside_the_range(forecast, means):
    assert_array_equal(forecast([10, 20], [3, 8], [-5, 99]).pmf([3, 8]), [1, 1])
    assert_array_equal(means([10, 20], [3, 8], [-5, 99]), [3, 8])


@pytest.mark.parametrize("shift", [0, 1.7e9])
def test_the_crps_of_two_atoms(forecast, shift):
    batch = forecast([0] * 4, np.array([0, 4, 4, 4]) + shift, at=[0])
    assert_array_equal(batch.crps(1 + shift), [7 / 4])


def test_the_crps_of_many_atoms_for_many_rows(forecast):
    # A table of these rows by these thresholds would take 80 GB.
    x = np.zeros(100_000)
    assert_allclose(forecast(x, np.arange(1, 100_001), at=x).crps(0), 33333.833335, rtol=1e-12)


@pytest.mark.parametrize("name", ["isotonic", "distributional", "monotone", "gaussian"])
def test_a_model_of_100_000_distinct_responses_takes_a_few_megabytes(name):
    x = np.arange(100_000.0)
    model = CASES[name].fit_exactly(column(x), x)
    assert_allclose(model.predict(column([123, 99_999])), [123, 99_999], rtol=1e-6)
    assert len(pickle.dumps(model)) < 4e6


def test_separated_classes():
    x = column(range(40))
    chances = condist.SplineClassifier().fit(x, x[:, 0] > 19).predict_proba(column([0, 39, 1e4]))
    assert chances[0, 1] < 1 / 2 < chances[1:, 1].min()
    with pytest.raises(ValueError, match="separat"):
        condist.SplineClassifier(penalty=0).fit(x, x[:, 0] > 19)
