"""Indexes, labels, blank rows and times, as other libraries hand them over."""

import condist
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from condist import Distributions, metrics, plots, survival_target
from condist.data import Dataset
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

DAYS = pd.date_range("1970-01-02", periods=4, name="day")
FORECAST = Distributions.from_samples(np.arange(36.0).reshape(12, 3))


def indexed(index):
    return pd.DataFrame({"x": [3.0, 1, 2, 5]}, index)


def test_a_saved_index_displaces_no_arrow_column():
    table = pa.table(indexed([9, 4, 7, 1])).append_column("b", pa.array([6, 7, 8, 9]))
    assert_array_equal(Dataset.read(table).matrix.T, [[3, 1, 2, 5], [6, 7, 8, 9]])


@pytest.mark.parametrize(
    "labels",
    [
        ["1_2", "11_2", "1_12"],
        ["\u0661", "\u0662"],
        [f"{k} {street}" for k in range(1, 30) for street in ("Main St", "rue de Rivoli")],
        [f"{k} High Street, Sydney 2000" for k in range(1, 30)],
        [f"{k}{'a' * (k % 5 == 0)}" for k in range(200, 260)],
    ],
    ids=lambda labels: labels[0],
)
def test_labels_with_digits_are_categories(labels):
    assert {*Dataset.read(np.c_[labels * 2]).schema.levels[0]} == {*labels}


@pytest.mark.parametrize("cells", [["12o", "7l"], ["1_2"], [f"{k} sq ft" for k in range(50)]])
def test_quantities_with_typos_or_units_are_refused(cells):
    with pytest.raises(ValueError, match="holds the text"):
        Dataset.read(np.c_[[*map(str, range(30)), *cells]])


@pytest.mark.parametrize("time", ["auto", "day"])
@pytest.mark.parametrize("index", [DAYS.astype(str), DAYS.to_period(), DAYS.tz_localize("UTC")])
def test_an_index_is_read_as_a_column_is(index, time):
    data = Dataset.read(X := indexed(index), time=time)
    assert_array_equal(data.time, [1, 2, 3, 4])
    for new in X, X.reset_index():
        assert_array_equal(data.clock.read(new, data.matrix), [1, 2, 3, 4])


@pytest.mark.parametrize("then", [pd.RangeIndex(4), DAYS - DAYS[0], DAYS.tz_localize("UTC")])
def test_an_index_may_not_change_its_kind(then):
    data = Dataset.read(indexed(then.rename("day")), time="day")
    with pytest.raises(ValueError, match="at fit, but now holds dates"):
        data.clock.read(indexed(DAYS), data.matrix)


@pytest.mark.parametrize("make", [pd.Series, pl.Series, pa.array])
def test_start_and_stop_are_of_one_kind(make):
    stop = make(list((DAYS + pd.Timedelta("30h")).tz_localize("Asia/Tokyo").to_pydatetime()))
    with pytest.raises(ValueError, match="time zone, but start holds dates"):
        survival_target(stop, [1] * 4, DAYS)
    y = survival_target(stop, [1] * 4, DAYS.tz_localize("UTC"))
    assert_allclose(y["stop"] - y["start"], 21 / 24)


@pytest.mark.parametrize(
    "name",
    ["IsotonicDistributionalRegressor"]
    + [f"Spline{n}" for n in ("Regressor", "Classifier", "ConditionalDensity", "Cox", "Hazard")],
)
def test_scores_skip_blank_rows(name):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.random(80), "w": rng.random(80)})
    weights, y = X.pop("w"), X["x"] + rng.exponential(size=80)
    y = y > 1 if name == "SplineClassifier" else y
    padded = [part.reindex(range(-2, 81)) for part in (X, y, weights)]
    model = getattr(condist, name)().fit(X, y)
    assert model.score(*padded) == model.score(X, y, weights)
    if name == "SplineRegressor":
        assert metrics.crps_scorer(model, *padded) == metrics.crps_scorer(model, X, y, weights)
    with pytest.raises((ValueError, TypeError)):
        model.score(X, y.mask(y.index == 3))


def test_an_ensemble_skips_missing_members():
    forecast = Distributions.from_samples([[1, 2, 6], [np.nan, 3, 1], [None, 5, None]])
    assert_allclose(forecast.mean(), [3, 2, 5])
    assert_allclose(forecast.crps([2, 2, 2]), [5 / 9, 1 / 2, 3])
    with pytest.raises(ValueError, match=r"missing value .* row 1"):
        Distributions.from_samples([[1, 2], [np.nan, np.nan]])


@pytest.mark.parametrize("make", [pd.Index, pl.Series, pa.array, lambda v: [*map(str, v)]])
def test_a_fan_shows_local_hours(make):
    hours = pd.date_range("2024-06-01 06:00", periods=12, freq="h", tz="Asia/Tokyo")
    ax = plots.plot_fan(FORECAST, make(list(hours.to_pydatetime())), ax=Figure().add_subplot())
    assert "06:00" in ax.xaxis.get_major_formatter().format_data_short(
        ax.lines[0].get_xydata()[0, 0]
    )


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
@pytest.mark.parametrize("freq", ["MS", "ME", "D", "B", "h"])
def test_a_fan_lies_where_pandas_draws_the_same_times(freq, zone):
    series = pd.Series(0.0, pd.date_range("2020-01-01", periods=50, freq=freq, tz=zone))
    whole, ax = (part.plot(ax=Figure().add_subplot()) for part in (series, series[:38]))
    plots.plot_fan(FORECAST, series.index[38:], ax=ax)
    right = whole.lines[0].get_xydata()[38:, 0]
    assert_allclose(ax.lines[-1].get_xydata()[:, 0], right, rtol=1e-12)
    assert ax.get_xlim()[1] >= right[-1]
