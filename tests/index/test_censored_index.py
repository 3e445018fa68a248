import numpy as np
import pandas as pd
import pytest
from condist import (
    DistributionalIndexRegressor,
    LearnedIndexRegressor,
    metrics,
    plots,
    survival_target,
)
from condist.data import Dataset
from condist.data.censoring import read_response
from condist.index.censored.hazards import AdditiveHazards
from condist.index.censored.weights import uncensored
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline

ALPHA = np.array([2, -2, 1]) / 3
CENSORING = {
    "independent": lambda X, rng: rng.exponential(2, len(X)),
    "proportional": lambda X, rng: rng.exponential(2 * np.exp(X[:, 1] + X[:, 2] / 2)),
    "lognormal": lambda X, rng: rng.lognormal(0.5 + X[:, 2], 0.5),
    "by date of entry": lambda X, rng: np.maximum(2 + X[:, 2], 0.05),
}
MODELS = [
    DistributionalIndexRegressor(effort=0.1),
    DistributionalIndexRegressor(method="score", calibrate=False),
    LearnedIndexRegressor(effort=0.1),
    LearnedIndexRegressor(LinearRegression(), cv=KFold(3)),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=str)


def draw(n, kind="proportional", seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    times, censoring = rng.lognormal(0.8 * X @ ALPHA, 0.8), CENSORING[kind](X, rng)
    return X, survival_target(np.minimum(times, censoring), times <= censoring)


def curve_error(model, X):
    times = np.array([0.3, 0.6, 1, 1.5])
    truth = stats.norm.cdf(np.log(times) / 0.8 - (X @ ALPHA)[:, None])
    return np.abs(model.predict_distribution(X).cdf_grid(times) - truth).mean()


@pytest.mark.parametrize("kind", CENSORING)
def test_the_linear_index_is_consistent(kind):
    # Weights from one Kaplan-Meier curve leave an error of 0.25 or more in the last three cases.
    X, y = draw(30_000, kind)
    model = DistributionalIndexRegressor(method="score").fit(X, y)
    assert np.linalg.norm(model.coef_ - ALPHA) < 0.04
    assert curve_error(model, X[:1000]) < 0.015


@pytest.mark.parametrize(
    ("estimator", "n", "bound"), [(None, 2000, 0.04), (LinearRegression(), 30_000, 0.015)]
)
def test_the_learned_index_is_consistent(estimator, n, bound):
    X, y = draw(n, "lognormal")
    assert curve_error(LearnedIndexRegressor(estimator).fit(X, y), draw(1000, seed=1)[0]) < bound


def test_independent_censoring_gets_the_kaplan_meier_weights():
    X, y = draw(300, "independent")
    data = uncensored(Dataset.read(X, y, read_target=read_response))
    curve = stats.ecdf(stats.CensoredData.right_censored(y["stop"], ~y["event"])).cdf
    times = np.unique(data.target)[:-1]
    assert_allclose(
        np.average(data.target[:, None] <= times, 0, data.weights), curve.evaluate(times)
    )


def test_the_hazards_model_finds_lines_bends_and_categories():
    rng = np.random.default_rng(0)
    X = np.c_[rng.uniform(-1, 1, (20_000, 3)), rng.integers(0, 4, 20_000)]
    eta = X[:, 0] - 2 * np.abs(X[:, 1]) + (X[:, 3] == 2)
    times, is_coded = rng.exponential(np.exp(-eta)), [False, False, False, True]
    model = AdditiveHazards.fit(X, is_coded, np.minimum(times, 3), times < 3, np.ones(len(X)))
    assert (model(X) - eta).std() < 0.05


def test_smoothing_keeps_the_order_and_leaves_clear_groups_alone():
    X, y = draw(400)
    model = DistributionalIndexRegressor(method="score").fit(X, y)
    rising = X[np.argsort(model.predict_index(X))]
    table = model.predict_distribution(rising).cdf_grid(np.linspace(0, 9, 200))
    assert np.diff(table, axis=0).max() < 1e-12
    assert np.diff(table, axis=1).min() >= 0 == table[:, 0].max()
    times = np.arange(1.0, 41)
    y, arm = survival_target(times, times % 4 > 0), (times > 20)[:, None]
    forecast = model.fit(arm, y).predict_distribution([[0], [1]])
    assert_allclose(forecast.ccdf([3, 20]), [17 / 20, 1])


@every_model
def test_with_nothing_censored_it_is_the_plain_fit(model):
    X, y = draw(100)
    y["event"] = True
    assert_array_equal(model.fit(X, y).predict(X), model.fit(X, y["stop"]).predict(X))


@pytest.mark.parametrize("model", MODELS[:3], ids=str)
def test_row_order_and_rows_without_weight_change_nothing(model):
    X, y = draw(300)
    kept = np.arange(300) % 5 > 0
    first = model.fit(X, y, kept).predict_distribution(X).cdf(1)
    assert_allclose(model.fit(X[kept][::-1], y[kept][::-1]).predict_distribution(X).cdf(1), first)


@pytest.mark.parametrize("kind", [DistributionalIndexRegressor, LearnedIndexRegressor])
def test_frequency_weights_count_copies(kind):
    (X, y), counts = draw(300), np.arange(300) % 4
    model, rows = kind(weight_type="frequency"), np.repeat(np.arange(300), counts)
    counted = model.fit(X, y, counts).predict_distribution(X).cdf(1)
    assert_allclose(model.fit(X[rows], y[rows]).predict_distribution(X).cdf(1), counted)


@every_model
def test_scores_plots_and_recalibration_work(model):
    X, y = draw(400)
    assert cross_val_score(model, X, y, cv=2).min() > 0.65
    forecast = model.fit(X, y).recalibrate(*draw(400, seed=1)).predict_distribution(X)
    assert metrics.crps(y, forecast) < 0.9 * metrics.crps(y, forecast[::-1])
    assert len(plots.plot_survival(forecast, y=y, ax=Figure().add_subplot()).lines) == 9


@every_model
@pytest.mark.parametrize(
    ("stop", "event"),
    [
        ([1, 2, 3, 4, 5, 6], [0, 0, 0, 0, 0, 1]),
        ([1, 2, 3, 4, 5, 6], [1, 0, 0, 0, 0, 0]),
        ([2, 2, 2, 2, 2, 2], [1, 0, 1, 0, 0, 0]),
    ],
)
def test_scant_events_give_the_right_overall_risk(model, stop, event):
    X, y = np.ones((6, 2)), survival_target(stop, event)
    curve = stats.ecdf(stats.CensoredData.right_censored(y["stop"], ~y["event"])).cdf
    found = model.fit(X, y).predict_distribution(X).cdf(6)
    assert_allclose(found, curve.evaluate(6), atol=0.2)


def test_a_given_estimator_sees_the_table_as_it_is():
    X, y = draw(2000)
    table, weights = pd.DataFrame(X, columns=[*"abc"]).assign(note="text"), np.arange(2000) % 3
    columns = make_column_transformer(("passthrough", [*"abc"]))
    given = LearnedIndexRegressor(make_pipeline(columns, LinearRegression())).fit(table, y, weights)
    coded = LearnedIndexRegressor(LinearRegression()).fit(X, y, weights)
    assert_allclose(*(m.predict_distribution(x).cdf(1) for m, x in [(given, table), (coded, X)]))
    prefit = LearnedIndexRegressor(LinearRegression().fit(X, X @ ALPHA), cv="prefit").fit(X, y)
    assert curve_error(prefit, X) < 0.03


@every_model
def test_bad_input_is_named(model):
    with pytest.raises(ValueError, match="delayed entry"):
        model.fit([[1], [2]], survival_target([1, 2], [1, 0], [0, 1]))
    with pytest.raises(ValueError, match="no events"):
        model.fit([[1], [2]], survival_target([1, 2], [0, 0]))
