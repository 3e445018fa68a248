import numpy as np
import pandas as pd
import polars as pl
import pytest
from condist import IsotonicDistributionalRegressor, LearnedIndexRegressor, SplineRegressor, metrics
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_friedman1
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

X, Y = make_friedman1(1400, noise=1.0, random_state=0)
TRAIN, TEST = slice(400), slice(400, None)


def score(model, X_new=X[TEST], y=Y[TEST]):
    return metrics.crps(y, model.predict_distribution(X_new))


@parametrize_with_checks(
    [
        LearnedIndexRegressor(learner, cv=2, effort=0.05, weight_type="frequency")
        for learner in (None, Ridge())
    ]
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_the_default_beats_boosting_and_is_calibrated():
    model = LearnedIndexRegressor().fit(X[TRAIN], Y[TRAIN])
    boosted = LearnedIndexRegressor(HistGradientBoostingRegressor()).fit(X[TRAIN], Y[TRAIN])
    assert score(model) < 0.8 * score(boosted)
    assert 0.87 < metrics.coverage(Y[TEST], model.predict_interval(X[TEST])) < 0.96


@pytest.mark.parametrize("d", [5, 80])
def test_noise_is_not_mistaken_for_signal(d):
    rng = np.random.default_rng(0)
    noise, y = rng.normal(size=(1400, d)), rng.normal(size=1400)
    model = LearnedIndexRegressor(effort=0.1).fit(noise[:150], y[:150])
    assert score(model, noise[TEST], y[TEST]) < 1.07 / np.sqrt(np.pi)


def test_wild_responses_and_columns_do_little_harm():
    wild_X, wild_y = X[TRAIN].copy(), Y[TRAIN].copy()
    wild_X[:3, 0], wild_y[3:6] = 1e12, [1e4, -1e4, 1e4]
    model = LearnedIndexRegressor(effort=0.1).fit(wild_X, wild_y)
    assert np.corrcoef(model.predict_distribution(X[TEST]).median(), Y[TEST])[0, 1] > 0.88


def test_many_categories_are_learned_without_leaking():
    rng = np.random.default_rng(0)
    shop, effects = rng.integers(60, size=1400), rng.normal(0, 3, 60)
    table = pd.DataFrame({"shop": [f"s{k}" for k in shop], "x": X[:, 0]})
    y = effects[shop] + rng.normal(size=1400)
    model = LearnedIndexRegressor(effort=0.1).fit(table[400:], y[400:])
    assert score(model, table[:400], y[:400]) < 1.25 / np.sqrt(np.pi)
    assert metrics.coverage(y[:400], model.predict_interval(table[:400])) > 0.87


def test_a_frequency_table_keeps_its_cells_apart():
    cells = np.repeat([[0], [1], [2]], 2, axis=0)
    model = LearnedIndexRegressor(weight_type="frequency", effort=0.1).fit(
        cells, [0, 1] * 3, [900, 100, 200, 800, 500, 500]
    )
    np.testing.assert_allclose(model.predict([[0], [1], [2]]), [0.1, 0.8, 0.5], atol=0.01)


def test_copies_of_a_row_do_not_give_its_response_away():
    y, twice = np.random.default_rng(0).normal(size=1400), np.tile(np.arange(400), 2)
    for model in (LearnedIndexRegressor(effort=0.1), LearnedIndexRegressor(KNeighborsRegressor(1))):
        assert score(model.fit(X[twice], y[twice]), y=y[TEST]) < 1.07 / np.sqrt(np.pi)


def test_groups_are_held_out_together():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(280), 5)
    rows, y = X[groups] + 1e-3 * rng.normal(size=X.shape), rng.normal(size=280)[groups]
    model = LearnedIndexRegressor(effort=0.1).fit(rows[TRAIN], y[TRAIN], groups=groups[TRAIN])
    assert metrics.coverage(y[TEST], model.predict_interval(rows[TEST])) > 0.8


def test_a_given_estimator_is_cross_fitted_as_defined():
    weights, cv = np.linspace(0.4, 1.6, 400), KFold(4)
    learner = make_pipeline(StandardScaler(), Ridge())
    model = LearnedIndexRegressor(learner, cv, calibrate=False).fit(X[TRAIN], Y[TRAIN], weights)
    options = {"ridge__sample_weight": weights}
    held_out = cross_val_predict(learner, X[TRAIN], Y[TRAIN], cv=cv, params=options)
    index = np.mean([fold.predict(X[TEST]) for fold in model.estimators_], axis=0)
    expected = IsotonicDistributionalRegressor().fit(held_out, Y[TRAIN], weights).predict(index)
    np.testing.assert_allclose(model.predict(X[TEST]), expected)
    assert not hasattr(learner[-1], "coef_")


@pytest.mark.parametrize("frozen", [False, True])
def test_a_fitted_estimator_is_used_as_it_is(frozen):
    ridge = Ridge().fit(X[TRAIN], Y[TRAIN])
    options = (FrozenEstimator(ridge),) if frozen else (ridge, "prefit")
    model = LearnedIndexRegressor(*options, calibrate=False).fit(X[TEST], Y[TEST])
    expected = IsotonicDistributionalRegressor().fit(ridge.predict(X[TEST]), Y[TEST])
    np.testing.assert_array_equal(model.predict(X), expected.predict(ridge.predict(X)))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_an_estimator_gets_the_table_in_a_form_it_can_use(frame):
    kind = np.where(X[:, 0] > 0.5, "high", "low").tolist()
    table = frame({"kind": kind, "x": X[:, 3]})
    plain = LearnedIndexRegressor(Ridge()).fit(table, Y)
    messy = frame(
        {"id": [f"r{k}" for k in range(1400)], "kind": kind, "x": np.r_[np.nan, X[1:, 3]]}
    )
    columns = make_column_transformer((OneHotEncoder(), ["kind"]), (SimpleImputer(), ["x"]))
    named = LearnedIndexRegressor(make_pipeline(columns, Ridge()))
    named.fit(messy, Y, sample_weight=np.arange(1400) != 5)
    assert list(named.feature_names_in_) == ["id", "kind", "x"]
    reordered = messy[["x", "kind", "id"]][1:]
    np.testing.assert_allclose(named.predict_index(reordered), plain.predict_index(table)[1:], 0.01)


def test_an_unseeded_estimator_is_seeded():
    model = LearnedIndexRegressor(make_pipeline(ExtraTreesRegressor(2)))
    first = model.fit(X[TRAIN], Y[TRAIN]).predict(X)
    np.testing.assert_array_equal(
        model.set_params(n_jobs=3).fit(X[TRAIN], Y[TRAIN]).predict(X), first
    )


@pytest.mark.parametrize(
    ("parameters", "arguments", "error", "message"),
    [
        ({"cv": 1}, {}, ValueError, "at least 2"),
        ({"cv": "loo"}, {}, ValueError, "prefit"),
        ({"cv": "prefit"}, {}, ValueError, "needs a fitted estimator"),
        ({"cv": "prefit", "estimator": Ridge()}, {}, NotFittedError, "Ridge"),
        ({"cv": [([0, 1], [1, 2])]}, {}, ValueError, "hold out others"),
        ({"effort": 0}, {}, ValueError, "effort must be above 0"),
        ({"effort": "high"}, {}, ValueError, "effort must be above 0"),
        ({"table": "raw"}, {}, ValueError, "table must be one of"),
        ({"estimator": Ridge}, {}, TypeError, "regressor with predict"),
        ({"estimator": LogisticRegression()}, {}, TypeError, "is a classifier"),
        ({"estimator": KNeighborsRegressor()}, {"sample_weight": Y[:50]}, TypeError, "no weights"),
        ({}, {"groups": np.zeros(50)}, ValueError, "one fold"),
        ({}, {"groups": np.arange(49)}, ValueError, "groups has shape"),
    ],
)
def test_bad_settings_name_their_cause(parameters, arguments, error, message):
    with pytest.raises(error, match=message):
        LearnedIndexRegressor(**parameters).fit(X[:50], Y[:50], **arguments)


def test_our_own_estimators_may_meet_a_category_that_occurs_once():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=301), "town": ["rare", *"ab" * 150]})
    model = LearnedIndexRegressor(SplineRegressor()).fit(table, rng.normal(table["x"], 0.1))
    assert np.corrcoef(model.predict(table), table["x"])[0, 1] > 0.95


def test_a_fitted_estimator_gets_its_columns_by_name():
    table = pd.DataFrame(np.random.default_rng(0).random((50, 2)), columns=["a", "b"])
    line = Ridge(0).fit(table, table["a"])
    model = LearnedIndexRegressor(line, cv="prefit").fit(table, table["a"])
    np.testing.assert_allclose(model.predict_index(table[["b", "a"]]), table["a"], atol=1e-12)


def test_each_unit_of_a_panel_gets_its_own_curve():
    rng = np.random.default_rng(0)
    unit, x, phases = np.arange(6000) % 100, rng.random(6000), rng.uniform(0, 7, 100)
    table, truth = (
        pd.DataFrame({"unit": pd.Categorical(unit), "x": x}),
        np.sin(6 * x + phases[unit]),
    )
    model = LearnedIndexRegressor(effort=0.1).fit(table[:4000], rng.normal(truth, 0.1)[:4000])
    assert np.std(model.predict(table[4000:]) - truth[4000:]) < 0.1


def test_a_sharp_interaction_is_learned():
    rng = np.random.default_rng(0)
    cells = rng.random((3000, 8))
    truth = 3.0 * (cells[:, 0] > 0.5) * (cells[:, 1] > 0.3) - 2 * (cells[:, 2] > 0.8)
    model = LearnedIndexRegressor(effort=0.1).fit(cells[:2000], rng.normal(truth, 0.2)[:2000])
    assert np.abs(model.predict(cells[2000:]) - truth[2000:]).mean() < 0.08


def test_a_row_from_a_dict_is_read_as_in_its_table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=200), "k": rng.integers(9, size=200)})
    table["town"] = rng.choice(["Bern", "bern ", "Genève", "7", None], 200)
    table.loc[::7, "x"] = np.nan
    model = LearnedIndexRegressor(effort=0.1).fit(
        table, rng.normal(table["k"] + (table["town"] == "7"))
    )
    alone = [model.predict(row)[0] for row in table[:30].to_dict("records")]
    np.testing.assert_array_equal(alone, model.predict(table)[:30])
