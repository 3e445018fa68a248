import pickle

import numpy as np
import pytest
from condist import Atoms, IsotonicDistributionalRegressor, metrics, survival_target
from condist.distributions import survival_fit
from numpy.testing import assert_allclose, assert_array_equal
from oracles import step_crps
from scipy import stats


def draw(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random(n)
    times, censoring = rng.exponential(1 + 3 * x), rng.exponential(5, n)
    return x, survival_target(np.minimum(times, censoring), times <= censoring)


def definition(x, stop, event, weights):
    """The knots, and F with a row for each of them and a column for each event time."""
    times = np.unique(stop[event])
    knots, runs = np.unique(x[stop >= times[0]]), {}
    for length in range(count := len(knots)):
        for r, s in zip(range(count), range(length, count), strict=False):
            own = weights * ((knots[r] <= x) & (x <= knots[s]))
            failing, at_risk = (
                (own * event) @ (stop[:, None] == times),
                own @ (stop[:, None] >= times),
            )
            runs[r, s] = 1 - np.cumprod(1 - failing / np.maximum(at_risk, 1e-300))
            if parts := [(runs[r, k], runs[k + 1, s]) for k in range(r, s)]:
                runs[r, s] = runs[r, s].clip(np.min(parts, 1).max(0), np.max(parts, 1).min(0))

    def greatest(r, i):
        return np.max([runs[r, s] for s in range(i, count)], axis=0)

    return knots, [np.min([greatest(r, i) for r in range(i + 1)], axis=0) for i in range(count)]


@pytest.mark.parametrize("seed", range(6))
def test_the_fit_is_its_definition(seed):
    (x, y), sign = draw(60, seed), (-1) ** seed
    x, stop, event = np.round(25 * x), np.ceil(8 * y["stop"]), y["event"]
    weights = np.random.default_rng(seed).choice([1e-5, 0.3, 1, 1e5] if seed > 3 else [1, 2], 60)
    model = IsotonicDistributionalRegressor(sign > 0)
    model.fit(sign * x, survival_target(stop, event), weights)
    knots, expected = definition(x, stop, event, weights)
    found = model.predict_distribution(sign * knots).cdf_grid(np.unique(stop[event]))
    assert_allclose(found, expected, rtol=0, atol=1e-9)


def test_one_value_gives_the_kaplan_meier_curve():
    _, y = draw(20_000)
    curve = stats.ecdf(stats.CensoredData.right_censored(y["stop"], ~y["event"])).cdf
    forecast = IsotonicDistributionalRegressor().fit(np.ones(len(y)), y).predict_distribution([1])
    assert_allclose(forecast.cdf_grid(curve.quantiles)[0], curve.probabilities, atol=1e-12)


def test_with_nothing_censored_it_is_the_plain_fit():
    x, y = draw(900)
    plain = IsotonicDistributionalRegressor().fit(x[y["event"]], y["stop"][y["event"]])
    for model in (
        IsotonicDistributionalRegressor().fit(x[y["event"]], y[y["event"]]),
        IsotonicDistributionalRegressor().fit(x, y, y["event"]),
    ):
        assert_array_equal(model.predict(x), plain.predict(x))


def test_pooling_costs_no_accuracy(monkeypatch):
    (x, y), new, times = draw(900), np.linspace(0, 1, 200), np.linspace(0, 6, 50)

    def error():
        forecast = IsotonicDistributionalRegressor().fit(x, y).predict_distribution(new)
        truth = stats.expon(scale=1 + 3 * new[:, None]).cdf(times)
        return np.mean((forecast.cdf_grid(times) - truth) ** 2), len(forecast.thresholds)

    monkeypatch.setattr(survival_fit, "MOST_EXACT", 900)
    exact = error()
    monkeypatch.undo()
    assert error()[0] < 1.05 * exact[0]
    monkeypatch.setattr(survival_fit, "MOST_CELLS", 256 * 200)
    assert error()[0] < 1.05 * exact[0]
    assert error()[1] == 200 < exact[1]


def test_threads_row_order_and_copies_change_nothing():
    x, y = draw(900)
    counts = np.random.default_rng(0).integers(0, 3, 900)
    rows = np.repeat(np.arange(900), counts)[::-1]
    counted = IsotonicDistributionalRegressor(n_jobs=1, weight_type="frequency").fit(x, y, counts)
    copied = IsotonicDistributionalRegressor(n_jobs=2).fit(x[rows], y[rows])
    assert_array_equal(*(m.predict_distribution(x).cdf_grid([1, 4]) for m in (counted, copied)))


def test_a_curve_that_ends_above_zero_says_so():
    y = survival_target([1, 2, 2, 3], [1, 1, 1, 0])
    model = IsotonicDistributionalRegressor().fit([0, 0, 1, 1], y)
    forecast = model.predict_distribution([0, 0.5, 1])
    assert_array_equal(model.predict([0, 0.5, 1]), [1.5, np.inf, np.inf])
    assert_array_equal(forecast.variance(), [0.25, np.inf, np.inf])
    assert_array_equal(forecast.crps(2), [0.25, np.inf, np.inf])
    expected = [[1, 1, 2, 2], [1, 2, 2, np.inf], [2, 2, np.inf, np.inf]]
    assert_array_equal(forecast.quantiles([0, 0.5, 0.75, 1]), expected)
    assert_array_equal(forecast.restricted_mean(3), [1.5, 2, 2.5])
    assert_array_equal(forecast.cdf_grid([9, np.inf]), [[1, 1], [0.75, 1], [0.5, 1]])
    assert_allclose(forecast.cumulative_hazard(2), [np.inf, np.log(4), np.log(2)])
    assert model.score([0, 0, 1, 1], y) == metrics.concordance(y, [0, 0, 1, 1]) == 4 / 5


@pytest.mark.parametrize("ends", [True, False])
def test_every_query_agrees_with_the_distribution_function(ends):
    x, y = draw(300)
    x, y["event"] = np.round(4 * x), np.where(y["stop"] > 3, ends, y["event"])
    forecast = IsotonicDistributionalRegressor().fit(x, y).predict_distribution(np.arange(9) / 2.1)
    points, observed = forecast.thresholds, np.array([-1, 40, *y["stop"][:6], 0.01])
    table = forecast.cdf_grid(points)
    masses = np.diff(table, prepend=0)
    assert_array_equal(forecast.cdf(points[:, None]).T, table)
    assert_allclose(forecast.pmf(points[:, None]).T, masses, atol=1e-15)
    for level in 1e-9, 0.25, 0.5, 0.99:
        below = (table < level - 1e-13).sum(axis=1)
        assert_array_equal(forecast.icdf(level), np.append(points, np.inf)[below])
    scale, far = stats.norm(2, 3).cdf, np.append(points, 99)
    expected = [step_crps(far, [*f, 1], t, scale) for f, t in zip(table, observed, strict=True)]
    assert_allclose(forecast.crps(observed, stats.norm(2, 3)), expected)
    at = [points[5], observed[3]]
    assert metrics.crps(observed, forecast, weighting=Atoms(at)) == pytest.approx(
        metrics.brier_score(observed, forecast, at).mean()
    )
    assert_array_equal(pickle.loads(pickle.dumps(forecast)).cdf_grid(points), table)
    if ends:
        assert_allclose(forecast.mean(), masses @ points)
        assert_allclose(forecast.variance(), masses @ points**2 - (masses @ points) ** 2)
        expected = [step_crps(points, *row) for row in zip(table, observed, strict=True)]
        assert_allclose(forecast.crps(observed), expected)


def test_a_missing_value_goes_where_its_times_belong():
    x, y = draw(3000)
    x[:900] = np.where(x[:900] > 0.8, np.nan, x[:900])
    assert IsotonicDistributionalRegressor().fit(x, y).predict_index([np.nan]) > 0.7


def test_bad_input_is_named():
    model = IsotonicDistributionalRegressor()
    with pytest.raises(ValueError, match="delayed entry: row 1 has start=1"):
        model.fit([1, 2], survival_target([1, 2], [1, 0], [0, 1]))
    with pytest.raises(ValueError, match="no events"):
        model.fit([1, 2], survival_target([1, 2], [1, 0]), [0, 1])
    with pytest.raises(ValueError, match=r"calibrate=True needs .* y is censored"):
        model.set_params(calibrate=True).fit(*draw(20))
