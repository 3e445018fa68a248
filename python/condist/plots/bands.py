"""Quantile bands over the index, with the data."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from condist._pipelines import predict_distribution, reach
from condist._typing import Floats, Table
from condist.data.tables import take_rows
from condist.plots.canvas import (
    Axes,
    band_levels,
    draw_bands,
    draw_data,
    literal,
    name_of,
    new_axes,
)
from condist.plots.rows import thinned

_MOST_DOTS = 5000
_CURVE_POINTS = 300


def plot_bands(
    model: Any,
    X: Table,
    y: ArrayLike,
    coverages: ArrayLike = (0.5, 0.9),
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw the data over a model's index, with its median and central quantile bands.

    Parameters
    ----------
    model : fitted index model, which may be in a pipeline or a search
    X, y : table and array of n rows
        For a learned index, use rows that it has not seen. Over 5,000 are drawn as a density.
    coverages : array, default=(0.5, 0.9)
        The probability in each band.
    ax : matplotlib axes, optional
    """
    levels = band_levels(coverages)
    table, observed, _ = thinned(X, y)
    estimator, table = reach(model, table, "predict_index", "index")
    # A model of one covariate is drawn over that covariate, even if the response falls with it.
    sign = 1 if getattr(estimator, "increasing", True) else -1
    if (index := sign * estimator.predict_index(table)).ndim > 1:
        raise ValueError("model has a partial order, and so no single index to draw bands over.")
    (left, right), (bottom, top) = _view(index), _view(observed)

    order = np.argsort(index)
    even = index[order].searchsorted(np.linspace(left, right, _CURVE_POINTS))
    ranks = np.linspace(0, len(order) - 1, _CURVE_POINTS).astype(int)
    rows = order[np.union1d(np.minimum(even, len(order) - 1), ranks)]
    forecast = predict_distribution(estimator, take_rows(table, rows))

    ax = ax or new_axes(1)[0]
    draw_bands(ax, index[rows], levels, forecast.quantiles(levels))
    if len(index) <= _MOST_DOTS:
        draw_data(ax, index, observed)
    else:
        counts, *edges = np.histogram2d(index, observed, 120, [(left, right), (bottom, top)])
        shades = np.ma.masked_equal(counts.T, 0) ** 0.4
        ax.pcolormesh(
            *edges, shades, cmap="Greys", vmin=0, vmax=1.6 * shades.max(), rasterized=True
        )
        ax.set(xlim=(left, right), ylim=(bottom, top))
    ax.set(xlabel=_index_name(estimator, X), ylabel=name_of(y, "response"))
    ax.legend(loc="upper left" if sign > 0 else "upper right")
    return ax


def _view(values: Floats) -> tuple[float, float]:
    """A range for the density, which a few wild values must not squeeze into one cell."""
    low, high = np.quantile(values, [0.001, 0.999])
    margin = 0.05 * (high - low) or 0.5
    return low - margin, high + margin


def _index_name(estimator: Any, X: Table) -> str:
    if not hasattr(estimator, "increasing"):
        return "index"
    names = getattr(estimator, "feature_names_in_", None)
    return name_of(X, "covariate") if names is None else literal(names[0])
