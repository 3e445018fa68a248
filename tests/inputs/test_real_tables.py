"""Tables as forecasters and analysts hold them: dates in the index, and free text."""

import pickle

import numpy as np
import pandas as pd
import pytest
from condist import DistributionalIndexRegressor, criterion, metrics
from condist.data import Dataset
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

DAYS = pd.date_range("1970-01-01", periods=4, name="day")


@pytest.mark.parametrize(
    "index",
    [
        DAYS,
        DAYS.to_period("D"),
        DAYS.tz_localize("UTC"),
        pd.Index(DAYS.date, name="day"),
        pd.MultiIndex.from_arrays([list("abab"), DAYS]),
    ],
    ids=["dates", "periods", "zoned", "objects", "panel"],
)
@pytest.mark.parametrize("time", ["auto", "day"])
def test_dates_in_the_index_order_the_rows_without_being_a_covariate(index, time):
    X = pd.DataFrame({"x": [5.0, 3, 4, 1]}, index)
    data = Dataset.read(X, sample_weight=[1, 0, 1, 1], time=time)
    assert (data.time.tolist(), data.matrix.tolist()) == ([0, 2, 3], [[5], [4], [1]])
    assert Dataset.read(X, time=None).time is None


def test_a_column_of_dates_comes_before_the_index_and_row_numbers_are_no_time():
    X = pd.DataFrame({"due": DAYS[::-1], "x": 1}, DAYS)
    assert Dataset.read(X, time="auto").time.tolist() == [3, 2, 1, 0]
    assert Dataset.read(X[["x"]].reset_index(drop=True), time="auto").time is None


@pytest.fixture(scope="module")
def jobs():
    rng = np.random.default_rng(0)
    titles = ["clerk", "nurse"] * 2002 + [f"a{k}" for k in range(1001)]
    X = pd.DataFrame({"title": titles, "age": rng.normal(size=5005)})
    return X, X["age"] + (X["title"] == "nurse") + rng.normal(size=5005)


def test_over_a_thousand_labels_seen_once_share_an_indicator(jobs):
    X, y = jobs
    model = DistributionalIndexRegressor(effort=0.05).fit(X, y)
    assert model.coef_names_.tolist() == ["title=nurse", "title=(rare)", "age"]
    coded = np.c_[X["title"] == "nurse", X.index >= 4004, X["age"]]
    assert_allclose(pickle.loads(pickle.dumps(model)).predict_index(X), coded @ model.coef_)
    assert criterion(X, y, model.coef_) == pytest.approx(model.criterion_)
    with pytest.warns(UserWarning, match="did not see"):
        new = model.predict_index({"title": "pilot", "age": 0})
    assert new == pytest.approx(model.coef_ @ [0.4, 0.2, 0])


def test_a_categorical_type_or_counts_keep_all_labels(jobs):
    X = jobs[0]
    typed = Dataset.read(X.astype({"title": "category"}))
    counted = Dataset.read(X[4002:], sample_weight=np.full(1003, 2), weight_type="frequency")
    assert typed.schema.indicator_widths == counted.schema.indicator_widths == [1002, 1]


def test_a_new_label_such_as_na_is_missing():
    schema = Dataset.read(pd.DataFrame({"a": ["x", None, "z"]}), missing="indicate").schema
    assert_array_equal(schema.read({"a": ["NA", "null", None]}), [[2], [2], [2]])


def test_a_warning_points_at_the_callers_line(jobs):
    X, y = jobs
    model = make_pipeline(DistributionalIndexRegressor(effort=0.05)).fit(X, y)
    with pytest.warns(UserWarning, match="did not see") as caught:
        metrics.crps_scorer(model, X.assign(title="pilot"), y)
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.raises(ValueError, match=r"one row, pass X.to_dict"):
        model.predict(X.iloc[0])


def test_indicators_of_missing_numbers_do_not_count_against_the_limit():
    X = pd.DataFrame(np.tile([[1.0], [2], [np.nan]], 2600)).assign(g=list("abc"))
    data = Dataset.read(X, missing="indicate")
    assert data.schema.with_indicators(data.matrix).shape == (3, 5202)


def test_indicators_of_missing_numbers_do_not_depend_on_what_memory_held(monkeypatch):
    X = np.array([[1, np.nan], [np.nan, 2], [3, 4]])
    monkeypatch.setattr(np, "empty", lambda shape, dtype=float: np.full(shape, np.nan, dtype))
    assert_array_equal(Dataset.read(X, missing="indicate").matrix[:, 2:], np.isnan(X))
