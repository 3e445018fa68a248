"""Plots of a spline model's ANOVA components."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri

from condist._typing import Floats, Table
from condist.data import check_share
from condist.plots.canvas import POINTS, REFERENCE, Axes, draw_band, draw_data, draw_map, new_axes
from condist.plots.labels import label_axes, label_categories, legend_text, literal, positions
from condist.splines.estimators.base import SplineModel
from condist.splines.estimators.classification import SplineClassifier
from condist.splines.estimators.random_reports import labelled_effects, level_names
from condist.splines.estimators.regression import SplineRegressor
from condist.splines.likelihoods.links import LINKS
from condist.splines.space.effect import RandomEffect
from condist.splines.space.function import FittedFunction
from condist.splines.space.margin import Margin
from condist.splines.space.tensor import Term

_MOST_IN_LEGEND = 12


class ComponentGrid(NamedTuple):
    """A component on a grid. For over two classes, the class is its last variable."""

    names: list[str]
    #: For each variable, its numbers, dates or category names.
    points: list[NDArray[Any]]
    value: Floats
    standard_error: Floats


def component_grid(model: SplineModel[Any], term: str, points: int = 100) -> ComponentGrid:
    """Evaluate a component, such as "age" or "age:stage", across the range of its variables.

    Parameters
    ----------
    model : fitted spline model
    term : str
        A term's name, as in ``model.summary()``.
    points : int, default=100
        How many values each numeric variable takes.
    """
    fit = model._model
    if fit.effect is not None and (part := _plottable_effects(model).get(term)):
        # With slopes, these are the intercepts at the means of their columns.
        mapping = part.grouping.to_units if part.grouping.is_product else np.eye(len(part.prior))
        value, error = fit.effect.of_levels(fit.function, part, mapping)
        names = np.array(level_names(part.grouping, fit.schema))
        return ComponentGrid([term], [names], value[:, 0], error[:, 0])
    return on_grid(model, model._component(find_term(model, term)), points)


def find_term(model: SplineModel[Any], term: str) -> Term:
    """The margins of a main effect or a two-way interaction."""
    if term not in (terms := _plottable(model)):
        raise ValueError(f"{term!r} is no main effect or two-way interaction among {list(terms)}.")
    return terms[term]


def on_grid(
    model: SplineModel[Any], component: FittedFunction, points: int = POINTS
) -> ComponentGrid:
    """A function of some of a model's variables, across their ranges."""
    margins = component.space.margins
    axes = [
        m.levels if m.levels is not None else np.linspace(m.edges[0], m.edges[-1], points)
        for m in margins
    ]
    mesh = np.meshgrid(*axes, indexing="ij")
    estimate = component.estimate([values.ravel() for values in mesh], mesh[0].size, 1)
    labels = [shown(model, margin, values) for margin, values in zip(margins, axes, strict=True)]
    value, error = (values.reshape(mesh[0].shape) for values in estimate)
    return ComponentGrid([margin.label for margin in margins], labels, value, error)


def has_data(model: SplineModel[Any], component: FittedFunction) -> NDArray[np.bool_]:
    """Where on the grid a row could lie, since no training row has a leverage above 1."""
    values, vectors = np.linalg.eigh(component.inner_product)
    inverse = vectors / np.maximum(values, 1e-12 * values[-1]) @ vectors.T
    errors = on_grid(model, replace(component, covariance=inverse)).standard_error
    is_near = errors**2 <= (1 + 1e-6) * (model._model.rows or np.inf)
    if len(axes := [k for k, m in enumerate(component.space.margins) if m.levels is None]) == 1:
        # A level's curve runs unbroken from its first row to its last.
        seen = is_near.cumsum(axes[0])
        is_near |= (seen > 0) & (seen < seen.max(axes[0], keepdims=True))
    return is_near


def plot_component(
    model: SplineModel[Any],
    term: str,
    *,
    ax: Axes | None = None,
    for_class: object = None,
    X: Table | None = None,
    y: ArrayLike | None = None,
) -> Axes:
    """Draw a main effect or a two-way interaction.

    Curves and points have bands of two standard errors. Two numeric variables give a contour map.
    An interaction is blank away from the training rows.

    Parameters
    ----------
    model : fitted spline model
    term : str
        A term's name, as in ``model.summary()``.
    ax : matplotlib axes, optional
    for_class : label, optional
        With over two classes, the one to draw. By default a main effect shows all of them and an
        interaction the last.
    X : table, optional
        Rows to mark as a rug below a curve.
    y : array, optional
        Their responses, for the partial residuals of a regression or of two classes: the component
        plus the residual on the link scale.
    """
    names, points, value, error = component_grid(model, term)
    if len(model._named(own := _plottable(model).get(term, ()))) == 2:
        value = np.where(has_data(model, model._component(own)), value, np.nan)
    classes, title = list(getattr(model, "classes_", ())), term
    if for_class is not None and for_class not in classes:
        raise ValueError(f"{for_class!r} is none of the classes {list(map(str, classes))}.")
    ax = ax or new_axes(1)[0]
    if classes and model._function.space.has_axis and (for_class is not None or len(names) == 3):
        k = -1 if for_class is None else classes.index(for_class)
        names, points, value, error = names[:-1], points[:-1], value[..., k], error[..., k]
        title = f"{term}, class {classes[k]}"
    if len(names) == 2 and _is_categorical(points[0]) and not _is_categorical(points[1]):
        names, points, value, error = names[::-1], points[::-1], value.T, error.T

    ylabel = f"effect on the {model._eta_name.partition(',')[0]}"
    if len(names) == 2 and not _is_categorical(points[1]):
        from matplotlib.colors import CenteredNorm

        draw_map(ax, points, value, ylabel, cmap="RdBu_r", norm=CenteredNorm())
        ylabel = literal(names[1])
    else:
        lines = draw_lines(ax, points[0], value, error)
        if len(names) == 2 and len(lines) <= _MOST_IN_LEGEND:
            ax.legend(
                lines, map(legend_text, points[1]), title=literal(names[1]), fontsize="x-small"
            )
    if y is not None and X is None:
        raise ValueError("Partial residuals need X beside y.")
    if X is not None and len(model._named(own)) == 1:
        _draw_rows(ax, model, own, X, y)
    ax.set_title(literal(title))
    return label_axes(ax, points[0], literal(names[0]), ylabel)


def plot_components(
    model: SplineModel[Any], *, axes: Any = None, X: Table | None = None, y: ArrayLike | None = None
) -> list[Axes]:
    """Draw every main effect and two-way interaction, one to each of ``axes``.

    ``X`` and ``y`` add rugs and partial residuals, as in `plot_component`.
    """
    terms = [*_plottable(model), *_plottable_effects(model)]
    panels = new_axes(len(terms)) if axes is None else list(np.ravel(axes))
    if len(panels) < len(terms):
        raise ValueError(f"There are {len(terms)} components to draw, but {len(panels)} axes.")
    return [
        plot_component(model, term, ax=ax, X=X, y=y)
        for term, ax in zip(terms, panels, strict=False)
    ]


def plot_random_effects(
    model: SplineModel[Any],
    term: str | None = None,
    *,
    confidence: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Draw a caterpillar plot: the predicted effects of the levels in order, with intervals.

    Parameters
    ----------
    model : fitted spline model with random effects
    term : str, optional
        A key of ``random_variances_``, such as "school" or "school:year". The default is the first.
    confidence : float, default=0.95
    ax : matplotlib axes, optional
    """
    check_share(confidence, "confidence")
    table = model.random_effects()
    terms = list(dict.fromkeys(table.columns["term"]))
    if (term := terms[0] if term is None else term) not in terms:
        raise ValueError(f"{term!r} is none of the random effects {terms}.")
    rows = np.flatnonzero(table["term"] == term)
    rows = rows[np.argsort(table["effect"][rows], stable=True)]
    values, reach = table["effect"][rows], ndtri((1 + confidence) / 2) * table["std err"][rows]
    ax, places = ax or new_axes(1)[0], np.arange(len(rows))
    ax.axvline(0, **REFERENCE)
    ax.hlines(places, values - reach, values + reach, color="C0", alpha=0.6)
    ax.plot(values, places, ".", color="C0")
    is_named = len(rows) <= 2 * _MOST_IN_LEGEND
    if is_named:
        ax.set_yticks(places, [literal(name) for name in table["level"][rows]])
    ax.set(title=literal(term), ylabel="level" if is_named else "rank of the level")
    ax.set_xlabel(f"effect on the {model._eta_name.partition(',')[0]}")
    return ax


def _plottable(model: SplineModel[Any]) -> dict[str, tuple[int, ...]]:
    terms = model._labelled_terms().items()
    return {label: term for label, term in terms if 1 <= len(model._named(term)) <= 2}


def _plottable_effects(model: SplineModel[Any]) -> dict[str, RandomEffect]:
    effects = labelled_effects(model._model).items()
    return {label: part for label, part in effects if not part.grouping.curves}


def _draw_rows(
    ax: Axes, model: SplineModel[Any], term: Term, X: Table, y: ArrayLike | None
) -> None:
    margin, matrix = model._function.space.margins[term[0]], model._read_table(X)
    if margin.column is None:
        return
    values = matrix[:, margin.column]
    x = margin.coordinates(values) if margin.levels is not None else shown(model, margin, values)
    if margin.levels is None:
        ax.scatter(x, np.zeros(len(x)), marker="|", color="0.3", transform=ax.get_xaxis_transform())
    if y is None:
        return
    if isinstance(model, SplineRegressor):
        slopes = model._model.context.family.slope(model.predict(X))
    elif isinstance(model, SplineClassifier) and len(model.classes_) == 2:
        sign = 1 if model._outcomes.cuts is None else -1
        slopes = LINKS[model._outcomes.link].pdf(sign * model.predict_eta(X).value)
    else:
        raise ValueError(
            "Only a regression and a classifier of two classes have partial residuals."
        )
    heights = model._component(term).values([values], len(values), 1)
    draw_data(ax, x, heights + model.residuals(X, y, "response") / slopes)


def shown(model: SplineModel[Any], margin: Margin, values: Floats) -> NDArray[Any]:
    """A variable's values as a reader knows them."""
    if margin.levels is not None:
        return np.array(margin.level_names)
    schema = model._model.schema
    return positions(values, margin.column is not None and schema.is_date[margin.column])


def draw_lines(ax: Axes, x: NDArray[Any], values: Floats, errors: Floats) -> list[Any]:
    """A curve or a set of points for each column, with two standard errors on each side."""
    ax.axhline(0, **REFERENCE)
    values, errors = values.reshape(len(x), -1), errors.reshape(len(x), -1)
    lines: list[Any] = []
    for k, (value, error) in enumerate(zip(values.T, errors.T, strict=True)):
        if _is_categorical(x):
            dodge = 0.5 * ((k + 0.5) / values.shape[1] - 0.5)
            lines.append(ax.errorbar(np.arange(len(x)) + dodge, value, 2 * error, fmt="o"))
            label_categories(ax, x)
        else:
            lines += ax.plot(x, value)
            draw_band(ax, x, value - 2 * error, value + 2 * error, lines[-1].get_color())
    return lines


def _is_categorical(points: NDArray[Any]) -> bool:
    return points.dtype.kind == "U"
