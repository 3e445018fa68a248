"""Quantile bands over the index, with the data."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from condist._pipelines import predict_distribution, reach
from condist._typing import Table
from condist.data.tables import take_rows
from condist.plots.canvas import (
    POINTS,
    Axes,
    band_levels,
    draw_bands,
    draw_data,
    new_axes,
    padded,
    spread_over,
)
from condist.plots.labels import literal, name_of
from condist.plots.rows import thinned

_MOST_DOTS = 5000
_WILD = 0.001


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
    order = np.argsort(index)
    rows = order[spread_over(index[order])]
    forecast = predict_distribution(estimator, take_rows(table, rows))

    ax = ax or new_axes(1)[0]
    draw_bands(ax, index[rows], levels, forecast.quantiles(levels))
    if len(index) <= _MOST_DOTS:
        draw_data(ax, index, observed)
    else:
        from matplotlib.colors import PowerNorm

        # A few wild values must not squeeze the density into one cell.
        view = [padded(np.quantile(v, [_WILD, 1 - _WILD])) for v in (index, observed)]
        style: Any = {"cmap": "Greys", "norm": PowerNorm(0.5, 0), "zorder": 0, "rasterized": True}
        ax.hist2d(index, observed, POINTS, range=view, cmin=1, alpha=0.5, **style)
        ax.set(xlim=view[0], ylim=view[1])
    ax.set(xlabel=_index_name(estimator, X), ylabel=name_of(y, "response"))
    ax.legend(loc="upper left" if sign > 0 else "upper right")
    return ax


def _index_name(estimator: Any, X: Table) -> str:
    if not hasattr(estimator, "increasing"):
        return "index"
    names = getattr(estimator, "feature_names_in_", None)
    return name_of(X, "covariate") if names is None else literal(names[0])
