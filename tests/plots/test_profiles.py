import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from condist import DistributionalIndexRegressor, Distributions, SplineCox, plots, survival_target
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats

matplotlib.use("agg")
RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {"x": RNG.normal(size=81), "town": RNG.choice(list("abbc"), 81), "w": np.arange(81)}
)
Y = pd.Series(RNG.normal(X["x"] + (X["town"] == "c")), name="cost in $ and $")
MODEL = DistributionalIndexRegressor(effort=0.05).fit(X, Y)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.mark.parametrize("table", [X, pl.from_pandas(X)], ids=["pandas", "polars"])
def test_quantiles_along_a_column_hold_the_others_at_typical_values(table):
    ax = plots.plot_quantiles(MODEL, table, "x", Y)
    x, median = ax.lines[0].get_data()
    new = pd.DataFrame({"x": x, "town": "b", "w": 40})
    assert_allclose(median, MODEL.predict_distribution(new).median())
    assert ax.get_ylabel() == r"cost in \$ and \$"


def test_averaged_quantiles_are_the_partial_dependence():
    ax = plots.plot_quantiles(MODEL, X, "town", average=True)
    expected = [MODEL.predict_distribution(X.assign(town=t)).median().mean() for t in "abc"]
    assert_allclose(ax.lines[0].get_ydata()[::3], expected)
    assert [label.get_text() for label in ax.get_xticklabels()] == list("abc")


def test_a_fan_is_drawn_in_order_of_time_and_takes_unknown_outcomes():
    forecast, days = MODEL.predict_distribution(X), pd.date_range("2020", periods=81)[::-1]
    ax = plots.plot_fan(forecast, days, Y.mask(Y > 1))
    assert_allclose(ax.lines[0].get_ydata(), forecast.median()[::-1])
    assert [text.get_text() for text in ax.get_legend().texts][::3] == ["95% band", "median"]


def test_exceedances_show_tails_that_are_too_short():
    levels = np.linspace(0.0001, 0.9999, 999)
    forecast = Distributions.from_quantiles([stats.norm.ppf(levels)], levels)[np.zeros(50_000, int)]
    chances, shares = plots.plot_exceedances(RNG.normal(0, 2, 50_000), forecast).lines[1].get_data()
    assert_allclose(shares[-20:], stats.norm.sf(stats.norm.isf(chances[-20:]) / 2), rtol=0.05)


def test_an_axis_names_only_the_commonest_categories_and_both_values_of_a_flag():
    shops = pd.Categorical(np.r_[np.arange(41), np.arange(20).repeat(2)])
    table = X.assign(shop=shops, flag=X["x"] > 0)
    for column, names in ("shop", range(20)), ("flag", [0, 1]):
        ax = plots.plot_quantiles(MODEL, table, column, Y)
        assert [label.get_text() for label in ax.get_xticklabels()] == list(map(str, names))


def test_a_band_that_outlasts_the_follow_up_runs_off_the_top():
    model = SplineCox().fit(X[["x"]], survival_target(np.exp(Y), Y < 1))
    ax = plots.plot_quantiles(model, X, "x", coverages=[0.9])
    (band,) = ax.collections[0].get_paths()
    assert band.vertices[:, 0].max() == X["x"].max()
    assert band.vertices[:, 1].max() > ax.get_ylim()[1]


def test_residuals_leave_out_missing_numbers_and_show_dates_as_dates():
    ax = plots.plot_residuals(MODEL, X.assign(z=np.r_[np.arange(18), [np.nan] * 63]), Y, "z")
    assert ax.lines[1].get_xdata().tolist() == [4, 13]
    ax = plots.plot_residuals(MODEL, X, Y, pd.date_range("2020", periods=81))
    assert ax.lines[1].get_xdata().dtype.kind == "M"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("average", [False, True])
def test_a_profile_keeps_the_dates_of_the_index(average):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.random(100)}, pd.date_range("2020", periods=100))
    model = DistributionalIndexRegressor().fit(X, rng.normal(X["x"], 0.05))
    ax = plots.plot_quantiles(model, X, "x", average=average)
    assert_allclose(*ax.lines[0].get_data(), atol=0.1)
