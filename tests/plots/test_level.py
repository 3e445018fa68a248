import condist
import matplotlib
import numpy as np
import pandas as pd
import pytest
from condist import Distributions, SplineRegressor, plots
from matplotlib import pyplot
from numpy.testing import assert_allclose

matplotlib.use("agg")
RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.mark.parametrize(
    "model",
    [
        SplineRegressor(),
        SplineRegressor(family="gamma"),
        condist.SplineConditionalDensity(),
        condist.DistributionalIndexRegressor(effort=0.05),
        condist.LearnedIndexRegressor(effort=0.1),
    ],
    ids=repr,
)
def test_a_step_and_a_weekend_are_drawn_in_the_units_of_the_response(model):
    days = pd.date_range("2024-01-01", periods=210)
    y = (
        np.where(np.arange(210) < 105, 100, 130)
        + RNG.normal(size=210)
        + 14 * (days.day_of_week > 4)
    )
    level, weekday = plots.plot_level(model.fit(pd.DataFrame({"day": days}), y))
    x, heights = level.lines[0].get_data()
    assert_allclose(heights[x.searchsorted(days[[50, 160]])], [104, 134], atol=3)
    assert_allclose(weekday.lines[0].get_ydata(), [130] * 5 + [144] * 2, atol=4)
    band = level.collections[0].get_paths()[0].vertices
    assert np.ptp(band[band[:, 0] == band[:, 0].max(), 1]) > 1


def test_the_hours_are_local():
    hours = pd.date_range("2024-01-01", periods=144, freq="h", tz="Asia/Tokyo")
    y = np.cos(2 * np.pi * (hours.hour - 15) / 24) + RNG.normal(0, 0.02, 144)
    model = SplineRegressor().fit(pd.DataFrame({"x": RNG.normal(size=144)}, hours), y)
    assert plots.plot_level(model)[1].lines[0].get_ydata().argmax() == 15


def test_a_panel_shows_units_from_the_highest_to_the_lowest():
    X = pd.DataFrame({"year": np.arange(2000, 2020).repeat(9), "shop": list("abcdefghi") * 20})
    y = np.tile(10 * np.arange(9), 20) + RNG.normal(size=180)
    (ax,) = plots.plot_level(SplineRegressor(time="year").fit(X, y))
    assert [text.get_text().strip() for text in ax.get_legend().texts] == list("igeca")
    assert_allclose([line.get_ydata()[400] for line in ax.lines[:5]], [80, 60, 40, 20, 0], atol=2)


def test_a_model_without_a_level_is_refused():
    with pytest.raises(ValueError, match="has no level"):
        plots.plot_level(SplineRegressor().fit(RNG.normal(size=(30, 1)), RNG.normal(size=30)))


def test_a_fan_draws_each_unit_on_its_own_axes():
    values, times = np.arange(6.0), [3, 3, 1, 1, 2, 2]
    forecast = Distributions.from_samples(np.add.outer(values, [-1, 0, 1]))
    panels = plots.plot_fan(forecast, times, values, series=["b", "a"] * 3)
    assert [ax.get_title() for ax in panels] == ["a", "b"]
    assert_allclose([ax.lines[0].get_ydata() for ax in panels], [[3, 5, 1], [2, 4, 0]])
    assert_allclose(panels[1].collections[-1].get_offsets(), [[1, 2], [2, 4], [3, 0]])
