"""Predicted quantiles along one column, or over time."""

from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from numpy.typing import ArrayLike, NDArray

from condist._pipelines import predict_distribution
from condist._typing import Floats, Integers, Table
from condist.data import as_floats, as_levels, as_vector
from condist.data.coding import read_series
from condist.data.columns import take_apart, without_saved_index
from condist.data.schema import labels_of, position_of
from condist.data.segments import rows_by_label
from condist.data.training import TrainingTable
from condist.distributions import Distributions
from condist.metrics.observations import check_forecast
from condist.plots.canvas import (
    POINTS,
    Axes,
    band_levels,
    draw_bands,
    draw_data,
    new_axes,
    spread_over,
)
from condist.plots.labels import (
    commonest,
    label_axes,
    label_categories,
    literal,
    name_of,
    place_dates,
    positions,
    zone_of,
)

#: The quantiles are averaged over this many rows, which fixes them to a tenth of their spread.
_AVERAGED_ROWS = 100
#: How many units a figure has room for.
_MOST_FANS = 9


def plot_quantiles(
    model: Any,
    X: Table,
    column: str | int,
    y: ArrayLike | None = None,
    coverages: ArrayLike = (0.5, 0.9),
    *,
    average: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw the predicted median and central bands as one column varies.

    Parameters
    ----------
    model : fitted model that predicts distributions, which may be in a pipeline or a search
    X : table
    column : column name or position
        Of many categories, the 20 most frequent are drawn.
    y : array of shape (n,), optional
        If given, the data are drawn too.
    coverages : array, default=(0.5, 0.9)
        The probability in each band.
    average : bool, default=False
        Whether each quantile is averaged over rows of X, as in a partial dependence plot. Otherwise
        the other columns are held at their medians, or at their most frequent categories.
    ax : matplotlib axes, optional
    """
    levels = band_levels(coverages)
    name, values, categories, x, quantiles = _profile(model, X, column, levels, average)

    ax = ax or new_axes(1)[0]
    if categories or (len(x) <= 2 and x.dtype.kind != "M"):
        sides = np.add.outer(np.arange(len(x)), [-1 / 3, 1 / 3, np.nan]).ravel()
        draw_bands(ax, sides, levels, quantiles.repeat(3, axis=0))
        label_categories(ax, [categories[int(p)] if categories else f"{p:g}" for p in x])
        values = np.where(np.isin(values, x), x.searchsorted(values), np.nan)
    else:
        draw_bands(ax, x, levels, quantiles)
    return _with_rows(ax, name, values, x, y)


def plot_centiles(
    model: Any,
    X: Table,
    y: ArrayLike | None = None,
    *,
    against: str | int = 0,
    levels: ArrayLike = (0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97),
    ax: Axes | None = None,
) -> Axes:
    """Draw a centile chart: quantiles of the response across the range of one numeric column.

    The other columns are held at their medians in X, or at their commonest levels. With ``y``, the
    rows are drawn too.
    """
    chances = as_levels(levels, "levels").ravel()
    name, values, categories, x, quantiles = _profile(model, X, against, chances)
    if categories:
        raise ValueError(f"A centile chart needs a numeric column, but {against!r} has categories.")
    ax = ax or new_axes(1)[0]
    for level, curve in zip(chances, quantiles.T, strict=True):
        ax.plot(x, curve, color="C0", linewidth=2 if level == 0.5 else 1)
        ax.annotate(f" {100 * level:g}", (x[-1], curve[-1]), va="center", fontsize="small")
    return _with_rows(ax, name, values, x, y)


def plot_fan(
    forecast: Distributions,
    times: ArrayLike | None = None,
    y: ArrayLike | None = None,
    coverages: ArrayLike = (0.5, 0.8, 0.95),
    *,
    series: ArrayLike | None = None,
    ax: Any = None,
) -> Any:
    """Draw a fan chart: the median and central bands of each row's forecast, over time.

    Parameters
    ----------
    forecast : Distributions
    times : dates or numbers of shape (n,), optional
        By default, the row numbers. Dates with a time zone are shown in that zone.
    y : array of shape (n,), optional
        What happened. It may be missing where that is not known yet.
    coverages : array, default=(0.5, 0.8, 0.95)
    series : labels of shape (n,) or (n, k), optional
        The unit of each row of a panel. Each unit gets its own axes, and a list of them is
        returned. Of more than nine units the first nine are drawn, unless ``ax`` has more room.
    ax : matplotlib axes, optional
        With ``series``, one for each unit to draw.
    """
    check_forecast(forecast)
    given = np.arange(len(forecast)) if times is None else times
    days, kind = read_series(given, "times")
    days, levels = as_vector(days, "times", len(forecast)), band_levels(coverages)
    zone = zone_of(times) if "zone" in kind else None
    observed = None if y is None else as_floats(y, "y", finite=False)
    if observed is not None and observed.shape != days.shape:
        raise ValueError(f"y has shape {observed.shape}, but there are {len(days)} rows.")

    def draw(ax: Axes, rows: Integers) -> Axes:
        rows = rows[np.argsort(days[rows])]
        x = place_dates(ax, days[rows], zone) if "dates" in kind else days[rows]
        draw_bands(ax, x, levels, forecast[rows].quantiles(levels))
        if observed is not None:
            draw_data(ax, x, observed[rows])
        return label_axes(ax, x, name_of(times, "time"), name_of(y, "response"), zone)

    units = {} if series is None else rows_by_label(series, "series", len(days))
    panels = new_axes(min(len(units) or 1, _MOST_FANS)) if ax is None else list(np.ravel(ax))
    for panel, (label, rows) in zip(panels, units.items(), strict=False):
        draw(panel, rows).set_title(literal(str(label)))
    (panels[0] if units else draw(panels[0], np.arange(len(days)))).legend()
    return panels if units else panels[0]


class _Profile(NamedTuple):
    """A column of X, and the predicted quantiles at some ``points`` of it."""

    name: str
    values: Floats
    categories: tuple[str, ...] | None
    points: NDArray[Any]
    quantiles: Floats


def _profile(
    model: Any, X: Table, column: str | int, levels: Floats, average: bool = False
) -> _Profile:
    table = TrainingTable.read(take_apart(X, allow_vector=True), ())
    labels = labels_of(table.columns.names, len(table.values))
    j = position_of(column, labels, "column")
    values, categories = table.values[j], table.levels[j]
    known = np.flatnonzero(np.isfinite(values))
    if not len(known) or table.kinds[j] == "unused":
        raise ValueError(f"X column {labels[j]!r} has no values to draw.")
    points, firsts = np.unique(values[known], return_index=True)
    if categories:
        points, firsts = (a[np.isin(points, commonest(values))] for a in (points, firsts))
    elif len(points) > POINTS:
        points, firsts = (a[spread_over(points)] for a in (points, firsts))

    if average:
        some = np.random.default_rng(0).permutation(len(values))[:_AVERAGED_ROWS]
        sources = np.tile(some, (len(labels), len(points)))
        owners = sources[0].copy()
    else:
        typical = list(map(_typical_row, table.values, table.levels, strict=False))
        sources = np.repeat(np.c_[typical], len(points), axis=1)
        owners = np.full(len(points), len(values) // 2)
    sources[j] = np.repeat(known[firsts], sources.shape[1] // len(points))
    quantiles = predict_distribution(model, _assembled(X, sources, owners)).quantiles(levels)
    quantiles = quantiles.reshape(len(points), -1, len(levels)).mean(axis=1)
    x = positions(points, "dates" in table.kinds[j])
    return _Profile(literal(labels[j]), values, categories, x, quantiles)


def _typical_row(values: Floats, categories: tuple[str, ...] | None) -> int:
    known = np.flatnonzero(np.isfinite(values))
    if not len(known):
        return 0
    if categories:
        return int(np.argmax(values == np.bincount(values[known].astype(int)).argmax()))
    return int(known[np.argsort(values[known])[len(known) // 2]])


def _assembled(X: Table, sources: Integers, owners: Integers) -> Table:
    """A table of X's own kind, in which each column takes its cells from its own rows of X.

    A pandas index, which may hold the time, comes from the rows ``owners``.
    """
    frame = nw.from_native(without_saved_index(X), pass_through=True)
    if isinstance(frame, nw.DataFrame):
        parts = [frame[rows, [j]] for j, rows in enumerate(sources)]
        table: Table = nw.concat(
            list(map(nw.maybe_reset_index, parts)), how="horizontal"
        ).to_native()
        return table.set_axis(X.index[owners]) if is_pandas_dataframe(X) else table
    array = np.asarray(X.toarray() if hasattr(X, "toarray") else X)
    return np.take_along_axis(array.reshape(len(array), -1), sources.T, axis=0)


def _with_rows(ax: Axes, name: str, values: Floats, x: NDArray[Any], y: ArrayLike | None) -> Axes:
    if y is not None:
        known, observed = np.isfinite(values), as_vector(y, "y", len(values))
        draw_data(ax, positions(values[known], x.dtype.kind == "M"), observed[known])
    if ax.get_legend_handles_labels()[0]:
        ax.legend()
    return label_axes(ax, x, name, name_of(y, "response"))
