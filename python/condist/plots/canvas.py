"""What all plots share."""

from collections.abc import Iterable
from datetime import UTC, datetime, tzinfo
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

_MOST_NAMED = 20


def new_axes(count: int) -> list[Axes]:
    from matplotlib import pyplot

    columns = min(count, 3) or 1
    rows = ceil(count / columns) or 1
    figure = pyplot.figure(figsize=(4.2 * columns, 3.3 * rows), layout="constrained")
    return [figure.add_subplot(rows, columns, k + 1) for k in range(count)]


def literal(text: str) -> str:
    """Text that matplotlib will not read as mathematics."""
    return text.replace("$", r"\$")


def label_categories(ax: Axes, names: Iterable[str]) -> None:
    """Name the places 0, 1, ... along the x axis."""
    texts = list(map(literal, names))
    ax.set_xticks(range(len(texts)), texts, rotation=90 if sum(map(len, texts)) > 35 else 0)


def as_dates(days: Floats) -> NDArray[np.datetime64]:
    return np.rint(days * 86_400_000).astype("datetime64[ms]")


def zone_of(times: Any) -> tzinfo | None:
    """The time zone of the first of some dates."""
    first = next(iter(times))
    first = first.as_py() if hasattr(first, "as_py") else first
    first = datetime.fromisoformat(first.strip()) if isinstance(first, str) else first
    return getattr(first, "tzinfo", None)


def counts_periods(ax: Axes) -> bool:
    """Whether pandas has drawn a regular series, and so the x axis counts its periods."""
    return type(ax.xaxis.get_converter()).__name__ == "PeriodConverter"  # type: ignore[no-untyped-call]


def place_dates(ax: Axes, days: Floats, zone: tzinfo | None = None) -> NDArray[Any]:
    """Where dates lie on the x axis."""
    if not counts_periods(ax):
        return as_dates(days)
    # Periods follow the local clock.
    local = [d.replace(tzinfo=UTC).astimezone(zone or UTC) for d in as_dates(days).tolist()]
    places = np.asarray(ax.convert_xunits([date.replace(tzinfo=None) for date in local]))  # type: ignore[no-untyped-call]
    if len(np.unique(places)) < len({date.replace(tzinfo=None) for date in local}):
        raise ValueError(
            "The times are finer than the periods that pandas has drawn on ax. Draw that series "
            "with plot(x_compat=True)."
        )
    ax.autoscale(axis="x")
    return places


def label_dates(ax: Axes, zone: tzinfo | None = None) -> None:
    """Give the x axis date labels that are short enough not to overlap."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    if counts_periods(ax):
        return
    locator = AutoDateLocator(zone, minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, zone))  # type: ignore[no-untyped-call]


def name_of(values: object, default: str) -> str:
    """The name of a pandas or polars series, as a label."""
    name = getattr(values, "name", None)
    return literal(name) if isinstance(name, str) and name else default


def draw_data(ax: Axes, x: Any, y: Floats) -> None:
    size = float(np.clip(3000 / len(y), 2, 14))
    ax.scatter(x, y, size, color="0.15", alpha=0.5, linewidths=0, zorder=3, rasterized=True)


def commonest(codes: Floats) -> Integers:
    """The categories that an axis has room to name, in their own order."""
    counts = np.bincount(codes[np.isfinite(codes)].astype(np.intp))
    return np.sort(
        np.argsort(counts, stable=True, descending=True)[
            : min(_MOST_NAMED, np.count_nonzero(counts))
        ]
    )


def band_levels(coverages: ArrayLike) -> Floats:
    """The rising levels of the ends of some central bands, with the median in the middle."""
    halves = np.unique(as_levels(coverages, "coverages")) / 2
    return 0.5 + np.r_[-halves[::-1], 0, halves]


def draw_bands(ax: Axes, x: NDArray[Any], levels: Floats, quantiles: Floats) -> None:
    """Draw ``quantiles``, which has a column for each of the `band_levels`."""
    count, finite = len(levels) // 2, quantiles[np.isfinite(quantiles)]
    if len(finite) and np.isposinf(quantiles).any():
        # A band that ends after the follow-up runs off the top.
        margin = 0.1 * np.ptp(finite) or 0.5
        ax.set_ylim(finite.min() - margin, finite.max() + margin)
        quantiles = np.minimum(quantiles, finite.max() + 2 * margin)
    for k in range(count):
        style: Any = {"color": "C0", "alpha": 0.2 + 0.2 * k / count, "linewidth": 0, "zorder": 2}
        label = f"{100 * (levels[-1 - k] - levels[k]):g}% band"
        ax.fill_between(x, quantiles[:, k], quantiles[:, -1 - k], label=label, **style)
    ax.plot(x, quantiles[:, count], color="C0", label="median", zorder=4)
