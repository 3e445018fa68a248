"""The axes, and each kind of thing that is drawn on them."""

from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from condist._typing import Floats, Integers
from condist.data import as_levels

if TYPE_CHECKING:
    from matplotlib import axes

#: An alias is evaluated lazily, so signatures can be read without matplotlib.
type Axes = axes.Axes

#: How many points trace a curve.
POINTS = 100
#: The style of a line that others are compared with.
REFERENCE: dict[str, Any] = {"color": "darkgray", "linewidth": 1}
_OPACITY = 0.2


def new_axes(count: int) -> list[Axes]:
    from matplotlib import pyplot

    columns = min(count, 3) or 1
    rows = ceil(count / columns) or 1
    width, height = np.multiply(pyplot.rcParams["figure.figsize"], 2 / 3)
    figure = pyplot.figure(figsize=(width * columns, height * rows), layout="constrained")
    return [figure.add_subplot(rows, columns, k + 1) for k in range(count)]


def padded(values: ArrayLike) -> tuple[float, float]:
    """The range of some values, with a margin."""
    low, high = map(float, np.minmax(np.asarray(values, float)))
    margin = 0.05 * (high - low) or 0.5
    return low - margin, high + margin


def spread_over(values: Floats) -> Integers:
    """Places in sorted values, of which half are even in value and half in rank."""
    even = values.searchsorted(np.linspace(values[0], values[-1], POINTS))
    return np.union1d(even, np.linspace(0, len(values) - 1, POINTS).astype(int))


def draw_data(ax: Axes, x: Any, y: Floats) -> None:
    """The more rows, the smaller their dots."""
    size = max(100 / np.sqrt(len(y) + 1), 2)
    ax.scatter(x, y, size, color="0.3", alpha=0.5, linewidths=0, rasterized=True)


def draw_band(ax: Axes, x: Any, low: Any, high: Any, color: Any = "0.3", **style: Any) -> None:
    style.setdefault("alpha", _OPACITY)
    ax.fill_between(x, low, high, color=color, linewidth=0, **style)


def draw_map(ax: Axes, points: list[NDArray[Any]], value: Floats, label: str, **style: Any) -> None:
    """Filled contours of a table with a row for each of the first ``points``."""
    ax.figure.colorbar(ax.contourf(*points, value.T, 20, **style), ax=ax, label=label)


def band_levels(coverages: ArrayLike) -> Floats:
    """The rising levels of the ends of some central bands, with the median in the middle."""
    halves = np.unique(as_levels(coverages, "coverages")) / 2
    return 0.5 + np.r_[-halves[::-1], 0, halves]


def draw_bands(ax: Axes, x: NDArray[Any], levels: Floats, quantiles: Floats) -> None:
    """Draw ``quantiles``, which has a column for each of the `band_levels`."""
    count, finite = len(levels) // 2, quantiles[np.isfinite(quantiles)]
    if len(finite) and np.isposinf(quantiles).any():
        # A band that ends after the follow-up runs off the top.
        bottom, top = ax.set_ylim(padded(finite))
        quantiles = np.minimum(quantiles, padded([bottom, top])[1])
    for k in range(count):
        label = f"{100 * (levels[-1 - k] - levels[k]):g}% band"
        draw_band(
            ax,
            x,
            quantiles[:, k],
            quantiles[:, -1 - k],
            "C0",
            label=label,
            alpha=_OPACITY * (1 + k / count),
        )
    ax.plot(x, quantiles[:, count], color="C0", label="median")
