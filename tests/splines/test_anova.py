"""The empirical ANOVA decomposition, its summary and its plots."""

import condist
import numpy as np
import pandas as pd
import pytest
from condist.plots import plot_centiles, plot_surface, plot_varying_coefficient
from condist.plots.splines import component_grid, plot_component, plot_components
from condist.terms import factor, linear, random, spline
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline

ODD = "<b>$cost_$"


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    a = rng.random(500)
    X = pd.DataFrame({"a": a, "b": (a + rng.random(500)) / 2, ODD: rng.choice(["_x", "$y^$"], 500)})
    return X, rng.normal(np.sin(5 * a) * X.b + (X[ODD] == "_x") * a, 0.3)


@pytest.fixture(scope="module")
def model(data):
    a, b = (spline(name, 2, [0.5], (0, 1)) for name in "ab")
    return condist.SplineRegressor(a * b + a * factor(ODD), 0).fit(*data)


def test_components_and_their_errors_are_the_literal_projections(data):
    X, y = data
    terms = spline("a", 2, [0.5], (0, 1)) * linear("b")
    model = condist.SplineRegressor(terms, 0).fit(X, y)
    basis = BSpline.design_matrix(X.a, [0, 0, 0, 0.5, 1, 1, 1], 2).toarray()
    lower, b = np.c_[basis[:, 1:], X.b], X.b.to_numpy()[:, None]
    lower -= lower.mean(axis=0)
    whole = np.c_[basis, basis * b]
    mean, to_lower = np.full((500, 500), 1 / 500), np.linalg.pinv(lower)
    # Each component is a matrix times y.
    maps = {
        "constant": mean,
        "a": lower[:, :-1] @ to_lower[:-1],
        "b": lower[:, -1:] @ to_lower[-1:],
        "a:b": whole @ np.linalg.pinv(whole) - lower @ to_lower - mean,
    }
    components, summary = model.components(X), model.summary()
    for (label, matrix), size in zip(maps.items(), summary["rms effect"], strict=True):
        errors = np.sqrt(model.dispersion_) * np.linalg.norm(matrix, axis=1)
        assert_allclose(components[label], [matrix @ y, errors], atol=1e-9)
        assert_allclose(size, np.sqrt(np.mean((matrix @ y) ** 2)))
    assert summary["parameters"].tolist() == [1, 3, 1, 3]


def test_a_curve_and_its_band_are_the_component(model, data):
    ax = plot_component(model, "a", ax=Figure().subplots())
    x, drawn = ax.lines[-1].get_data()
    value, error = model.components(data[0][: len(x)].assign(a=x))["a"]
    assert_allclose(drawn, value, atol=1e-12)
    heights = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose(heights.max(), (value + 2 * error).max())


def test_a_grid_has_an_axis_for_each_variable(model):
    grid = component_grid(model, "a:b", points=5)
    point = pd.DataFrame({"a": [0.25], "b": [0.75], ODD: ["_x"]})
    assert_allclose(grid.value[1, 3], model.components(point)["a:b"].value[0])
    with pytest.raises(ValueError, match="'b:c' is no main effect"):
        component_grid(model, "b:c")


def test_names_stay_text(model):
    figure = Figure()
    axes = plot_components(model, axes=figure.subplots(1, 5))
    figure.draw_without_rendering()
    legend = [text.get_text().strip() for text in axes[-1].get_legend().get_texts()]
    assert legend == [r"\$y^\$", "_x"]
    assert "<b>" not in model.summary()._repr_html_()


def test_each_class_has_its_curve(data):
    X, y = data
    model = condist.SplineClassifier(spline("a")).fit(X, np.digitize(y, [0, 0.5]))
    ax = plot_component(model, "a", ax=Figure().subplots())
    x = ax.lines[1].get_xdata()
    expected = model.components(X[: len(x)].assign(a=x))["a"].value
    assert_allclose([line.get_ydata() for line in ax.lines[1:]], expected.T, atol=1e-12)
    with pytest.raises(ValueError, match="7 is none of the classes"):
        plot_component(model, "a", ax=ax, for_class=7)


def test_partial_residuals_are_the_component_plus_the_residual(model, data):
    X, y = data
    rug, dots = plot_component(model, "a", ax=Figure().subplots(), X=X, y=y).collections[-2:]
    assert_allclose(rug.get_offsets()[:, 0], X.a)
    assert_allclose(dots.get_offsets()[:, 1], model.components(X)["a"].value + y - model.predict(X))


def test_a_varying_coefficient_is_the_contrast_of_one_unit(data):
    X, y = data
    model = condist.SplineRegressor(spline("a") * linear("b")).fit(X, y)
    ax = plot_varying_coefficient(model, "a:b", ax=Figure().subplots())
    x, drawn = ax.lines[-1].get_data()
    pair = pd.DataFrame({"a": x[0], "b": [0, 1]})
    value, error = model.predict_eta(pair[1:], relative_to=pair[:1])
    assert_allclose(drawn[0], value[0])
    corners = ax.collections[0].get_paths()[0].vertices
    assert_allclose(corners[corners[:, 0] == x[0], 1].max(), value[0] + 2 * error[0])


def test_a_surface_is_eta_and_blank_without_data(data):
    X, y = data
    model = condist.SplineRegressor(spline("a") * spline("b")).fit(X, y)
    whole = model._function.whole((0, 1)).estimate([X.a.to_numpy(), X.b.to_numpy()], len(X), 1)
    assert_allclose(whole, model.predict_eta(X), atol=1e-9)
    filled = plot_surface(model, "a:b", X, ax=Figure().subplots()).collections[0]
    a, b = np.vstack([path.vertices for path in filled.get_paths()]).T
    # The rows lie in the strip where b - a / 2 is between 0 and 1 / 2.
    assert 0.25 < np.abs(b - a / 2 - 0.25).max() < 0.4


def test_centiles_are_the_quantiles(data):
    X, y = data
    model = condist.SplineConditionalDensity().fit(X[["a"]], y)
    ax = plot_centiles(model, X[["a"]], y, levels=[0.1, 0.9], ax=Figure().subplots())
    rows = pd.DataFrame({"a": ax.lines[0].get_xdata()})
    expected = model.predict_distribution(rows).quantiles([0.1, 0.9])
    assert_allclose([line.get_ydata() for line in ax.lines], expected.T)


def test_a_random_effect_is_a_component_like_any_other(data):
    X, y = data
    model = condist.SplineRegressor(spline("a") + random(ODD)).fit(X, y)
    parts = model.components(X)
    assert_allclose(sum(part.value for part in parts.values()), model.predict(X))
    assert_allclose(np.sort(component_grid(model, ODD).value), np.unique(parts[ODD].value))
    assert len(plot_components(model, axes=Figure().subplots(1, 2))) == 2
