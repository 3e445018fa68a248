import numpy as np
import pandas as pd
import pytest
from condist import (
    DistributionalIndexRegressor,
    IsotonicDistributionalRegressor,
    LearnedIndexRegressor,
    SplineRegressor,
    confidence_bands,
    metrics,
    plots,
)
from condist.plots import rows
from matplotlib import pyplot
from matplotlib.figure import Figure
from sklearn.isotonic import IsotonicRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

# Read as mathematics, these would fail to draw.
ODD_COLUMN, ODD_CATEGORY = r"$\oops$", r"_$\no$"


def draw(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 2)) * [10, 1], columns=["level", ODD_COLUMN])
    X["shop"] = rng.choice([ODD_CATEGORY, "A"], n)
    y = X["level"] / 5 + np.exp(X[ODD_COLUMN] / 2) * rng.normal(size=n)
    return X, y.rename(ODD_COLUMN)


X, Y = draw(2000, 1)


@pytest.fixture(scope="module")
def model():
    return DistributionalIndexRegressor(method="score").fit(*draw(2000, 0))


@pytest.fixture
def ax():
    axes = Figure().add_subplot()
    yield axes
    axes.figure.draw_without_rendering()


def test_bands_draw_the_models_median_and_every_row(model, ax):
    assert plots.plot_bands(model, X, Y, ax=ax) is ax
    index, order = model.predict_index(X), np.argsort(model.predict_index(X))
    x, median = ax.lines[0].get_data()
    expected = model.predict_distribution(X).median()[order][index[order].searchsorted(x)]
    np.testing.assert_array_equal(median, expected)
    np.testing.assert_array_equal(ax.collections[-1].get_offsets(), np.column_stack([index, Y]))


def test_many_rows_are_thinned_to_a_density_over_the_covariate(ax, monkeypatch):
    monkeypatch.setattr(rows, "_MOST_ROWS", 6000)
    x = pd.Series(np.linspace(1, 2, 9000), name="dose")
    plots.plot_bands(IsotonicDistributionalRegressor(increasing=False).fit(x, -x), x, -x, ax=ax)
    drawn, median = ax.lines[0].get_data()
    np.testing.assert_array_equal(median, -drawn)
    assert np.nansum(ax.collections[-1].get_array()) == 6000
    assert ax.get_xlabel() == "dose"


def test_cdfs_are_the_forecasts_and_keep_their_labels(model, ax):
    forecast = model.predict_distribution(X)
    plots.plot_cdfs(forecast[:2], [ODD_CATEGORY, "other"], ax=ax)
    grid, values = ax.lines[1].get_data()
    np.testing.assert_array_equal(values, forecast[1].cdf_grid(grid)[0])
    assert len(ax.get_legend().get_texts()) == 2
    assert len(plots.plot_cdfs(forecast, ax=ax).lines) == 2 + 8


def test_the_pit_histogram_is_flat_only_if_calibrated(ax):
    counts = np.random.default_rng(0).random(5000) < 0.3
    coin = IsotonicDistributionalRegressor().fit([0, 0], [0, 1], [0.7, 0.3])
    forecast = coin.predict_distribution(np.zeros(5000))
    plots.plot_pit(counts, forecast, ax=ax)
    plots.plot_pit(counts, forecast, sample_weight=counts, ax=ax)
    flat, biased = ([bar.get_height() for bar in bars] for bars in ax.containers)
    np.testing.assert_allclose(flat, 1, atol=0.15)
    np.testing.assert_allclose(biased, [0] * 7 + [10 / 3] * 3, atol=0.4)


def test_the_reliability_curve_is_the_isotonic_fit(model, ax):
    forecast, weights = model.predict_distribution(X), np.linspace(1, 2, 2000)
    curve = metrics.reliability_curve(Y, forecast, 1.0, sample_weight=weights)
    peer = IsotonicRegression().fit(forecast.cdf(1.0), Y <= 1, sample_weight=weights)
    np.testing.assert_allclose(curve.observed, peer.predict(curve.predicted.round(14)), atol=1e-9)
    plots.plot_reliability(Y, forecast, 1.0, sample_weight=weights, ax=ax)
    np.testing.assert_array_equal(ax.lines[1].get_data(), curve)


def test_coefficients_are_scaled_and_have_the_summarys_intervals(model, ax):
    plots.plot_coefficients(model, X, ax=ax)
    assert ax.lines[1].get_xdata()[0] == pytest.approx(model.coef_[0] * X["level"].std(ddof=0))
    assert ax.get_yticklabels()[0].get_text() == "level"
    plots.plot_coefficients(model, ax=ax)
    summary, largest = model.summary(), np.abs(model.coef_).argmax()
    expected = [summary["lower 95%"][largest], summary["upper 95%"][largest]]
    np.testing.assert_allclose(ax.collections[1].get_segments()[0][:, 0], expected)


def test_coefficients_take_resampling_bands(model, ax):
    bands = confidence_bands(model, *draw(2000, 0), n_resamples=3)
    plots.plot_coefficients(model, bands=bands, ax=ax)
    lefts = [segment[0, 0] for segment in ax.collections[0].get_segments()]
    assert sorted(lefts) == sorted(bands.coef.lower)


def test_residuals_find_the_column_that_drives_the_spread(model, ax):
    plots.plot_residuals(model, X, Y, ax=ax)
    assert "oops" in ax.get_xlabel()
    upper, _, lower = (line.get_ydata() for line in ax.lines[1::2])
    pit = model.predict_distribution(X).cdf(Y)[np.argsort(X[ODD_COLUMN])]
    parts = np.array_split(pit, len(upper))
    widths = [np.ptp(np.quantile(part, [0.1, 0.9], method="weibull")) for part in parts]
    np.testing.assert_allclose(upper - lower, widths, atol=0.03)
    assert widths[0] < 0.8 < widths[-1]


@pytest.mark.parametrize(
    "against", ["shop", 0, np.arange(2000) % 2], ids=["name", "place", "array"]
)
def test_residuals_are_level_along_a_harmless_variable(model, ax, against):
    plots.plot_residuals(model, X, Y, against, ax=ax)
    np.testing.assert_allclose(ax.lines[3].get_ydata(), 0.5, atol=0.15)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n", [1, 60])
@pytest.mark.parametrize(
    "last", [DistributionalIndexRegressor(), LearnedIndexRegressor(effort=0.1)], ids=repr
)
def test_plots_see_through_pipelines_and_make_their_own_axes(n, last):
    pyplot.switch_backend("agg")
    table, y = X.iloc[:n, :2], Y[:n]
    pipeline = make_pipeline(StandardScaler(), last).fit(table, y)
    for plot in plots.plot_bands, plots.plot_residuals:
        axes = plot(pipeline, table, y)
        axes.figure.draw_without_rendering()
        assert axes.lines
        pyplot.close(axes.figure)


def test_bad_arguments_name_their_cause(model):
    spline, forecast = SplineRegressor().fit(X[:99], Y[:99]), model.predict_distribution(X)
    for call, message in [
        (lambda: plots.plot_bands(spline, X, Y), "predicts no index"),
        (lambda: plots.plot_bands(model, X, Y[:5]), "y has length 5"),
        (lambda: plots.plot_coefficients(object()), "no linear index"),
        (
            lambda: plots.plot_residuals(model, X, Y, "size"),
            "against must name a column, but is 'size'",
        ),
        (lambda: plots.plot_cdfs(forecast, ["one"]), "labels has length 1"),
        (lambda: plots.plot_pit(Y, forecast, 0), "bins"),
        (lambda: plots.plot_pit(Y, model), "predict_distribution"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def test_standardised_intervals_match_the_tests_in_any_units(ax):
    found = []
    for unit in 1, 1e-4:
        table = X.assign(noise=np.random.default_rng(5).normal(size=len(X)) * unit)
        model = DistributionalIndexRegressor(method="score", penalty=0).fit(table, Y)
        plots.plot_coefficients(model, table, ax=ax)
        ends, dots = np.array(ax.collections[-1].get_segments())[..., 0], ax.lines[-1].get_xdata()
        z = 1.959964 * dots / (np.diff(ends)[:, 0] / 2)
        np.testing.assert_allclose(np.sort(z), np.sort(model.summary()["z"]), 1e-5)
        found.append(ends / dots[0])
    np.testing.assert_allclose(*found, atol=1e-3)
