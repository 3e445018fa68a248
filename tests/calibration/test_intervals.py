import pickle

import numpy as np
import pytest
from condist import DistributionalIndexRegressor, IsotonicDistributionalRegressor, metrics

RESPONSES = {
    "normal": lambda x, rng: x + rng.normal(size=len(x)),
    "nearly exact": lambda x, rng: np.exp(3 * x) * (1 + 0.002 * rng.normal(size=len(x))),
    "heavy tails": lambda x, rng: x + x * rng.standard_t(2, len(x)),
    "counts": lambda x, rng: rng.poisson(3 * x),
    "many zeros": lambda x, rng: np.maximum(x - 1 + 0.3 * rng.normal(size=len(x)), 0),
}


def draw(kind, n, rng):
    x = rng.uniform(0, 2, n)
    return x, RESPONSES[kind](x, rng)


def fitted(kind="normal", n=200, calibrate=True):
    return IsotonicDistributionalRegressor(calibrate=calibrate).fit(
        *draw(kind, n, np.random.default_rng(0))
    )


@pytest.mark.parametrize("kind", RESPONSES)
@pytest.mark.parametrize("calibrate", [True, False])
def test_intervals_cover_new_responses(kind, calibrate):
    rng, covered, coverages = np.random.default_rng(0), [], np.array([0.5, 0.9, 0.98])
    for _ in range(20):
        model = IsotonicDistributionalRegressor(calibrate=calibrate).fit(*draw(kind, 150, rng))
        x, y = draw(kind, 1000, rng)
        covered.append([metrics.coverage(y, model.predict_interval(x, c)) for c in coverages])
    standard_errors = np.sqrt(coverages * (1 - coverages) / (20 * 150))
    assert (np.mean(covered, axis=0) > coverages - 3 * standard_errors).all()
    if kind in ("normal", "heavy tails"):
        assert (np.mean(covered, axis=0) < coverages + 0.05).all()


@pytest.mark.parametrize("kind", ["normal", "nearly exact"])
def test_intervals_score_better_than_the_plain_quantiles(kind):
    model, (x, y) = fitted(kind), draw(kind, 20_000, np.random.default_rng(1))
    plain = fitted(kind, calibrate=False).predict_distribution(x).quantiles([0.05, 0.95])
    assert metrics.interval_score(y, model.predict_interval(x)) < metrics.interval_score(y, plain)


@pytest.mark.parametrize(("n", "d"), [(60, 12), (30, 40)])
def test_an_overfitted_linear_index_still_covers(n, d):
    rng, covered = np.random.default_rng(0), []
    # One sample's coverage varies by about 0.1, so the mean's standard error is under 0.01.
    for _ in range(120):
        X = rng.normal(size=(n + 500, d))
        y = X[:, 0] + rng.normal(size=len(X))
        model = DistributionalIndexRegressor(effort=0.05).fit(X[:n], y[:n])
        covered.append(metrics.coverage(y[n:], model.predict_interval(X[n:])))
    assert np.mean(covered) > 0.87


@pytest.mark.parametrize("kind", RESPONSES)
def test_intervals_are_nested_and_reach_past_the_responses(kind):
    model, x = fitted(kind), np.linspace(-1, 3, 50)
    coverages = [1e-9, *np.linspace(0.01, 0.99, 50), 1 - 1e-12]
    ends = np.array([model.predict_interval(x, coverage) for coverage in coverages])
    assert np.isfinite(ends).all()
    assert (np.diff(np.concatenate([ends[::-1, :, 0], ends[:, :, 1]]), axis=0) > -1e-12).all()
    assert ends[-1, -1, 1] > fitted(kind, calibrate=False).predict_distribution(x).thresholds[-1]


def test_weights_set_the_population_that_is_covered():
    rng = np.random.default_rng(0)
    x, is_wild = rng.random(4000), rng.random(4000) < 0.5
    y = x + rng.normal(size=4000) * np.where(is_wild, 10, 0.1)
    model = IsotonicDistributionalRegressor(calibrate=True).fit(x, y, np.where(is_wild, 1e-6, 0.5))
    assert np.ptp(model.predict_interval(x), axis=1).mean() == pytest.approx(0.329, rel=0.1)


def test_a_frequency_table_gives_the_intervals_of_its_rows():
    x, y, counts = [0, 0, 1, 1, 1], [0, 1, 0, 1, 2], [990, 10, 10, 500, 490]
    rows = np.repeat(x, counts)[:, None], np.repeat(y, counts)
    for model in (
        IsotonicDistributionalRegressor(calibrate=True, weight_type="frequency").fit(x, y, counts),
        DistributionalIndexRegressor().fit(*rows),
    ):
        assert model.predict_interval([[0], [1]]).tolist() == [[0, 0], [1, 2]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([1], [5]),
        ([1, 2], [3, 8]),
        ([1, 1, 1], [3, 8, 4]),
        ([1, 2, 3], [7, 7, 7]),
        ([-1e308, 1e308], [3, 8]),
        ([0, 2.0**-1070], [3, 8]),
    ],
)
def test_tiny_and_extreme_samples_give_valid_intervals(x, y):
    model = IsotonicDistributionalRegressor(calibrate=True).fit(x, y)
    ends = model.predict_interval(x)
    assert np.isfinite(ends).all()
    assert metrics.coverage(y, ends) == 1
    assert model.predict_interval(np.empty(0)).shape == (0, 2)


def test_intervals_follow_the_units_of_the_response():
    x, y = draw("normal", 200, np.random.default_rng(0))
    moved = (
        IsotonicDistributionalRegressor(calibrate=True)
        .fit(x, 1e-200 * (y - 50))
        .predict_interval(x)
    )
    np.testing.assert_allclose(moved * 1e200 + 50, fitted().predict_interval(x), atol=1e-9)


def test_calibration_is_saved_and_not_kept_by_a_refit():
    model, x = fitted(), np.linspace(0, 2, 9)
    saved = pickle.dumps(model)
    ends = model.predict_interval(x)
    assert len(pickle.dumps(model)) == len(saved)
    np.testing.assert_array_equal(pickle.loads(saved).predict_interval(x), ends)
    model.fit(*draw("counts", 200, np.random.default_rng(0)))
    np.testing.assert_array_equal(model.predict_interval(x), fitted("counts").predict_interval(x))


@pytest.mark.parametrize("coverage", [0, 1, 90, np.nan, "0.9", [0.5, 0.9]])
def test_a_bad_coverage_is_refused(coverage):
    with pytest.raises(ValueError, match="coverage must lie strictly between 0 and 1"):
        fitted().predict_interval([1], coverage)


def test_a_wild_response_does_not_widen_the_intervals():
    rng = np.random.default_rng(0)
    z = rng.normal(size=1000)
    y = rng.normal(z, 0.5)
    y[0] = 1e6
    intervals = IsotonicDistributionalRegressor(calibrate=True).fit(z, y).predict_interval(z)
    assert np.median(np.diff(intervals)) == pytest.approx(2 * 1.645 * 0.5, rel=0.1)


def test_far_responses_that_the_index_explains_are_not_wild():
    rng = np.random.default_rng(0)
    z = rng.normal(size=3000) + 30 * (np.arange(3000) < 50)
    intervals = (
        IsotonicDistributionalRegressor(calibrate=True)
        .fit(z, rng.normal(z))
        .predict_interval([0, 30])
    )
    np.testing.assert_allclose(intervals, [[-1.645, 1.645], [28.355, 31.645]], atol=0.8)
