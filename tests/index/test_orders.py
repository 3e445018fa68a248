import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from condist import (
    Atoms,
    IsotonicDistributionalRegressor,
    confidence_bands,
    metrics,
    plots,
    survival_target,
)
from condist.distributions.partial import MAX_POINTS
from numpy.testing import assert_allclose, assert_array_equal
from oracles import step_crps
from scipy import stats
from scipy.optimize import lsq_linear
from sklearn.utils.estimator_checks import parametrize_with_checks

RELATIONS = {
    "componentwise": lambda a, b: (a <= b).all(),
    "stochastic": lambda a, b: (np.sort(a) <= np.sort(b)).all(),
    # E max(A - t, 0) <= E max(B - t, 0) at every kink.
    "increasing_convex": lambda a, b: all(
        np.maximum(a - t, 0).sum() <= np.maximum(b - t, 0).sum() for t in [*a, *b]
    ),
}
ORDERS = [*RELATIONS, [("increasing_convex", [0, 3]), ("componentwise", 1)]]


def relation(order):
    groups = [(order, range(4))] if isinstance(order, str) else [*order, ("componentwise", 2)]
    return lambda a, b: all(
        RELATIONS[name](a[list(np.r_[j])], b[list(np.r_[j])]) for name, j in groups
    )


def least_squares(X, y, weights, precedes):
    """F at each row and distinct response, from the dual of the quadratic program."""
    pairs = [(i, k) for i, k in itertools.permutations(range(len(X)), 2) if precedes(X[i], X[k])]
    roots, unit = np.sqrt(weights), np.eye(len(X))
    moves = np.array([unit[k] - unit[i] for i, k in pairs]).T / roots[:, None]
    targets = [roots * (y <= t) for t in np.unique(y)]
    fits = [b - moves @ lsq_linear(moves, b, (0, np.inf), "bvls", 1e-14).x for b in targets]
    return np.transpose(fits) / roots[:, None]


def draw(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 4, (n, 4)).astype(float)
    return X, np.round(X.mean(axis=1) + rng.normal(size=n)), rng.choice([0.3, 1, 2.5], n)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("order", ORDERS, ids=str)
def test_the_fit_and_its_forecasts_follow_the_definitions(order, sign):
    (X, y, weights), rises = draw(30), relation(order)
    y, new = sign * y, np.vstack([draw(40, 1)[0], [[9, -9, 9, -30]]])
    model = IsotonicDistributionalRegressor(sign > 0, order=order).fit(X, y, weights)

    def precedes(a, b):
        return rises(a, b) if sign > 0 else rises(b, a)

    table, thresholds = least_squares(X, y, weights, precedes), np.unique(y)
    assert_allclose(model.predict_distribution(X).cdf_grid(thresholds), table, rtol=0, atol=1e-9)
    for x, found in zip(new, model.predict_distribution(new).cdf_grid(thresholds), strict=True):
        below, above = table[[precedes(v, x) for v in X]], table[[precedes(x, v) for v in X]]
        bounds = [f(rows, axis=0) for f, rows in [(np.min, below), (np.max, above)] if len(rows)]
        marginal = np.average(y[:, None] <= thresholds, axis=0, weights=weights)
        assert_allclose(found, np.mean(bounds or [marginal], axis=0), rtol=0, atol=1e-9)


def test_a_total_order_in_two_columns_gives_the_plain_fit():
    rng = np.random.default_rng(0)
    z, weights = rng.integers(0, 700, 1500), 10 ** rng.uniform(-6, 6, 1500)
    y, X = z / 300 + rng.normal(size=1500), np.c_[z, z**2]
    plain = IsotonicDistributionalRegressor().fit(z, y, weights).predict_distribution(z)
    partial = IsotonicDistributionalRegressor().fit(X, y, weights).predict_distribution(X)
    assert_allclose(partial.cdf_grid(y), plain.cdf_grid(y), rtol=0, atol=1e-10)


def test_every_query_agrees_with_the_distribution_function():
    X, y, weights = draw(300)
    y += np.random.default_rng(0).integers(0, 8, 300) / 8
    forecast = (
        IsotonicDistributionalRegressor().fit(X, y, weights).predict_distribution(X[:9] + 0.5)
    )
    points, observed = forecast.thresholds, np.array([-9, 9, *y[:6], 0.01])
    table = forecast.cdf_grid(points)
    masses = np.diff(table, prepend=0)
    assert_allclose(forecast.pmf(points[:, None]).T, masses)
    assert_allclose(forecast.mean(), masses @ points)
    assert_allclose(forecast.variance(), masses @ points**2 - (masses @ points) ** 2)
    for level in 1e-9, 0.25, 0.5, 1:
        assert_array_equal(forecast.icdf(level), points[(table < level - 1e-13).sum(axis=1)])
    assert_array_equal(forecast.quantiles([0, 1e-9]).T, [forecast.icdf(1e-9)] * 2)
    for weighting, scale in ("lebesgue", lambda t: t), (stats.norm(1), stats.norm(1).cdf):
        expected = [step_crps(points, *row, scale) for row in zip(table, observed, strict=True)]
        assert_allclose(forecast.crps(observed, weighting), expected)
    assert metrics.crps(observed, forecast, weighting=Atoms([1])) == pytest.approx(
        metrics.brier_score(observed, forecast, 1)
    )
    assert_array_equal(pickle.loads(pickle.dumps(forecast)).cdf_grid(points), table)
    assert forecast[:0].quantiles([0.5]).shape == (0, 1)


def test_threads_row_order_and_copies_change_nothing():
    X, y, _ = draw(400)
    counts = np.random.default_rng(0).integers(0, 3, 400)
    rows = np.repeat(np.arange(400), counts)[::-1]
    counted = IsotonicDistributionalRegressor(n_jobs=1, weight_type="frequency").fit(X, y, counts)
    copied = IsotonicDistributionalRegressor(n_jobs=2).fit(X[rows], y[rows])
    assert_array_equal(counted.predict(X), copied.predict(X))


def test_tables_may_have_names_ordered_categories_and_gaps():
    X, y, _ = draw(200)
    X[:20, 0] = np.nan
    table = pd.DataFrame(X, columns=[*"abcd"])
    table["d"] = pd.Categorical.from_codes(X[:, 3].astype(int), [*"zyxw"], ordered=True)
    model = IsotonicDistributionalRegressor(order=[("stochastic", [*"abc"])]).fit(table, y)
    X[:20, 0] = X[:20, 1:3].mean(axis=1)
    plain = IsotonicDistributionalRegressor(order=[("stochastic", range(3))]).fit(X, y)
    assert_array_equal(model.predict(table[[*"dcba"]]), plain.predict(X))


def test_a_missing_value_goes_where_its_responses_belong():
    X, y, _ = draw(400)
    y += 5 * X[:, 1]
    X[X[:, 1] == 3, 1] = np.nan
    model = IsotonicDistributionalRegressor().fit(X, y)
    assert_array_equal(model.predict_index(X)[:, 1], np.nan_to_num(X[:, 1], nan=2))


def test_recalibration_is_a_new_fit():
    (X, y, _), (X_new, y_new, _) = draw(50), draw(60, 1)
    model = IsotonicDistributionalRegressor(order="stochastic").fit(X, y).recalibrate(X_new, y_new)
    assert_array_equal(model.predict(X), model.fit(X_new, y_new).predict(X))


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"order": "convex"}, "order must be one of 'componentwise'"),
        ({"order": ("stochastic", [0, 1])}, "list of pairs"),
        ({"order": None}, "list of pairs"),
        ({"order": [("stochastic", [0, 1]), ("componentwise", [-3])]}, "column 'x1' twice"),
        ({"order": [("stochastic", [0, 4])]}, "order must name a column, but is 4"),
        ({"order": [("stochastic", [])]}, "without columns"),
        ({"calibrate": True}, "calibrate=True needs one column"),
    ],
)
def test_bad_parameters_are_named(params, cause):
    with pytest.raises(ValueError, match=cause):
        IsotonicDistributionalRegressor(**params).fit(*draw(20))


def test_bad_data_are_named():
    model = IsotonicDistributionalRegressor(order="increasing_convex")
    with pytest.raises(ValueError, match="censoring under a partial order"):
        model.fit([[0, 1], [1, 2]], survival_target([1, 2], [1, 0]))
    with pytest.raises(ValueError, match="overflow"):
        model.fit([[1e308, 1e308], [1, 2]], [1, 2])
    with pytest.raises(ValueError, match=r"needs numbers, but \['b'\]"):
        model.fit(pd.DataFrame({"a": [1, 2], "b": pd.Categorical([1, 2], ordered=True)}), [1, 2])
    X = np.random.default_rng(0).random((MAX_POINTS + 1, 2))
    with pytest.raises(ValueError, match="50,001 distinct rows, but the limit"):
        model.fit(X, X[:, 0])


@pytest.mark.parametrize("function", [confidence_bands, plots.plot_bands])
def test_what_needs_one_index_says_so(function):
    X, y, _ = draw(30)
    with pytest.raises(ValueError, match="model has a partial order"):
        function(IsotonicDistributionalRegressor().fit(X, y), X, y)


class TablesOnly(IsotonicDistributionalRegressor):
    _takes_vector = False

    def __sklearn_tags__(self):
        return super(IsotonicDistributionalRegressor, self).__sklearn_tags__()


@parametrize_with_checks([TablesOnly(weight_type="frequency")])
def test_scikit_learns_checks_on_tables(estimator, check):
    check(estimator)
