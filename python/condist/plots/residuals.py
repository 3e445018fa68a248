"""Where a model's forecasts go wrong: their probability integral transform along a column."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import beta

from condist._pipelines import predict_distribution
from condist._typing import Floats, Integers, Seed, Table
from condist.data import Dataset, as_vector
from condist.data.arguments import as_array, read_numbers
from condist.data.schema import position_of
from condist.data.tables import count_rows
from condist.plots.canvas import REFERENCE, Axes, draw_band, new_axes, padded
from condist.plots.labels import (
    commonest,
    label_axes,
    label_categories,
    literal,
    name_of,
    positions,
)
from condist.plots.rows import CHANCE, pit_of, thinned

_LEVELS = np.array([0.1, 0.5, 0.9])
_MOST_BINS = 20


class _Variable(NamedTuple):
    name: str
    values: Floats
    categories: tuple[str, ...] | None = None
    is_date: bool = False

    def bins(self) -> Integers:
        """A bin for each row, numbered from 0; -1 for a missing number or a rare category."""
        if self.categories:
            kept = commonest(self.values)
            return np.where(np.isin(self.values, kept), kept.searchsorted(self.values), -1)
        is_known, found = ~np.isnan(self.values), np.full(len(self.values), -1)
        values = self.values[is_known]
        count = int(np.clip(len(values) ** 0.5 / 3, 2, _MOST_BINS))
        edges = np.unique(np.quantile(values, np.arange(1, count) / count))
        # Rows on an edge get a bin of their own if they are many, as the zeros of a count may be.
        below, up_to = (edges.searchsorted(values, side) for side in ("left", "right"))
        is_heavy = np.bincount(below[up_to > below], minlength=len(edges) + 1) > len(below) / count
        bins = 2 * below + ((up_to > below) & is_heavy[below])
        found[is_known] = (np.cumsum(np.bincount(bins) > 0) - 1)[bins]
        return found


def plot_residuals(
    model: Any,
    X: Table,
    y: ArrayLike,
    against: str | int | ArrayLike | None = None,
    *,
    rng: Seed = 0,
    ax: Axes | None = None,
) -> Axes:
    """Draw the 10%, 50% and 90% quantiles of the probability integral transform along a column.

    If the model is right, the lines are level, and each point is in its grey band 95 times in 100.
    A bent median shows an effect that the index misses. Outer lines that part or close show a
    spread that depends on more than the index.

    Parameters
    ----------
    model : fitted model that predicts distributions, which may be in a pipeline or a search
    X, y : table and array of n rows
        Best are rows that the model has not seen.
    against : column name or position, or array of shape (n,), optional
        By default, the column along which the forecasts are worst.
    rng : int, Generator or None, default=0
        Spreads the transform across atoms.
    ax : matplotlib axes, optional
    """
    table, observed, rows = thinned(X, y)
    pit = pit_of(predict_distribution(model, table), observed, rng)
    if against is None or isinstance(against, str | Integral):
        variable = _choose(_columns(table), against, pit)
    else:
        values, kind = read_numbers(as_array(against, "against"), "against")
        values = as_vector(values, "against", count_rows(X))[rows]
        variable = _Variable(name_of(against, "variable"), values, None, "dates" in kind)

    bins = variable.bins()
    members = [bins == k for k in range(bins.max() + 1)]
    centres = np.array([np.median(variable.values[m]) for m in members])
    sizes = np.array([[m.sum()] for m in members])
    # Each point is one order statistic, so its law is a beta distribution.
    ranks = np.clip(np.rint(_LEVELS * (sizes + 1)), 1, sizes).astype(int)
    points = np.array([np.sort(pit[m])[r - 1] for m, r in zip(members, ranks, strict=True)])
    lower, upper = beta.interval(CHANCE, ranks, sizes + 1 - ranks)

    ax = ax or new_axes(1)[0]
    x = positions(centres, variable.is_date)
    if variable.categories:
        x = np.arange(len(centres))
        label_categories(ax, [variable.categories[int(code)] for code in centres])
    for k, level in reversed(list(enumerate(_LEVELS))):
        if variable.categories or len(x) < 3:
            ax.vlines(x, lower[:, k], upper[:, k], color="lightgray", linewidth=10)
        else:
            draw_band(ax, x, lower[:, k], upper[:, k])
        ax.axhline(level, **REFERENCE)
        style = "o" if variable.categories else ".-"
        ax.plot(x, points[:, k], style, label=f"{level:.0%} quantile")
    ax.set(ylim=(padded([0, 1])[0], 1.2), yticks=_LEVELS)
    ax.legend(loc="upper center", ncols=3, fontsize="x-small", frameon=False, columnspacing=1)
    return label_axes(ax, x, variable.name, f"PIT of {name_of(y, 'y')}")


def _columns(X: Table) -> dict[str, _Variable]:
    """The columns as the user knows them, which is before any pipeline."""
    data = Dataset.read(X, allow_vector=True, missing="ignore")
    schema, matrix = data.schema, data.matrix.copy()
    for indicator, j in enumerate(schema.gaps, schema.width):
        matrix[matrix[:, indicator] > 0, j] = np.nan
    described = zip(schema.labels, matrix.T, schema.levels, schema.is_date, strict=True)
    return {
        label: _Variable(literal(label), values, levels, is_date)
        for label, values, levels, is_date in described
    }


def _choose(columns: dict[str, _Variable], against: Any, pit: Floats) -> _Variable:
    if against is None:
        zones = _LEVELS.searchsorted(pit)
        return max(columns.values(), key=lambda column: _dependence(column.bins(), zones))
    return list(columns.values())[position_of(against, list(columns), "against")]


def _dependence(bins: Integers, zones: Integers) -> float:
    """Pearson's statistic for the independence of the two, in standard deviations above chance."""
    width = len(_LEVELS) + 1
    counts = np.bincount((bins + 1) * width + zones, minlength=(bins.max() + 2) * width)
    table = counts.reshape(-1, width)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / len(bins)
    freedom = max(int(bins.max()), 1) * len(_LEVELS)
    statistic = (np.square(table - expected) / np.maximum(expected, 1e-9)).sum()
    return (statistic - freedom) / np.sqrt(2 * freedom)
