"""Plots of two variables of a spline model together: surfaces and varying effects."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from condist._typing import Table
from condist.plots.canvas import POINTS, Axes, draw_map, new_axes
from condist.plots.labels import label_axes, literal
from condist.plots.splines import draw_lines, find_term, on_grid
from condist.splines.estimators.base import SplineModel
from condist.splines.estimators.reports import line_of
from condist.splines.space.function import FittedFunction
from condist.splines.space.tensor import Space


def plot_surface(
    model: SplineModel[Any], term: str, X: Table, *, ax: Axes | None = None, too_far: float = 0.1
) -> Axes:
    """Draw eta over two numeric columns: the constant, both main effects and their interaction.

    Parameters
    ----------
    model : fitted spline model
    term : str
        The interaction's name, such as "lat:long".
    X : table
        The rows that support the surface, usually those of the fit.
    ax : matplotlib axes, optional
    too_far : float, default=0.1
        The surface is blank farther than this from every row, in a square of side 1.
    """
    function = model._function.whole(find_term(model, term))
    margins = function.space.margins
    if len(margins) != 2 or any(m.levels is not None or m.column is None for m in margins):
        raise ValueError(f"A surface needs the product of two numeric columns, but has {term!r}.")
    names, points, value, _ = on_grid(model, function)
    low, high = np.transpose([margin.edges[[0, -1]] for margin in margins])
    rows = (np.column_stack(function.space.columns(model._read_table(X))) - low) / (high - low)
    distances = KDTree(rows).query(np.indices(value.shape).T / (POINTS - 1))[0]
    ax = ax or new_axes(1)[0]
    draw_map(ax, points, np.ma.masked_where(too_far < distances.T, value), model._eta_name)
    ax.set(xlabel=literal(names[0]), ylabel=literal(names[1]), title=literal(term))
    return ax


def plot_varying_coefficient(model: SplineModel[Any], term: str, *, ax: Axes | None = None) -> Axes:
    """Draw the slope of a linear term against the other variable of its product, with a band.

    For "dose:TIME" in a hazard model, that is the log hazard ratio of a unit of dose over time. The
    band is two standard errors wide on each side. A column of two values counts as linear.
    """
    whole = model._function.whole(find_term(model, term))
    space = whole.space
    lines = [j for j, m in enumerate(space.margins) if m.rank == 2 and m.column is not None]
    if len(space.margins) != 2 or not lines:
        raise ValueError(
            f"A varying coefficient is a product with a linear term, but not {term!r}."
        )
    line, other = space.margins[lines[-1]], space.margins[1 - lines[-1]]
    own = space.positions([(lines[-1],), (0, 1)])
    entries, unit = np.ix_(own, own), line.spectral[1, 1] - line.spectral[0, 1]
    slope = FittedFunction(
        Space((other,), ((0,),)),
        whole.coefficients[own],
        whole.covariance[entries],
        whole.inner_product[entries],
    ).rescaled(line_of(line)[1] if line.levels is None else unit)
    _, (points,), value, error = on_grid(model, slope)
    ax = ax or new_axes(1)[0]
    draw_lines(ax, points, value, error)
    name = line.label if line.levels is None else f"{line.label}={line.level_names[1]}"
    return label_axes(ax, points, literal(other.label), literal(f"coefficient of {name}"))
