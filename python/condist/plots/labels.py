"""The names, categories and dates on a plot's axes."""

from collections.abc import Iterable
from datetime import UTC, datetime, tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

from condist._typing import Floats, Integers
from condist.plots.canvas import Axes

#: How many categories an axis has room to name.
_MOST_NAMED = 20


def literal(text: str) -> str:
    """Text that matplotlib will not read as mathematics."""
    return text.replace("$", r"\$")


def name_of(values: object, default: str) -> str:
    """The name of a pandas or polars series, as a label."""
    name = getattr(values, "name", None)
    return literal(name) if isinstance(name, str) and name else default


def legend_text(name: object) -> str:
    # The space keeps matplotlib from hiding a name that starts with an underscore.
    return f" {literal(str(name))}"


def commonest(codes: Floats) -> Integers:
    """The categories that an axis has room to name, in their own order."""
    counts = np.bincount(codes[np.isfinite(codes)].astype(np.intp))
    order = np.argsort(counts, stable=True, descending=True)
    return np.sort(order[: min(_MOST_NAMED, np.count_nonzero(counts))])


def label_categories(ax: Axes, names: Iterable[str]) -> None:
    """Name the places 0, 1, ... along the x axis."""
    texts = list(map(literal, names))
    # Small type has room for twice as many, and past that only some places are named.
    step, is_crowded = 1 + len(texts) // (2 * _MOST_NAMED), len(texts) > _MOST_NAMED
    style: dict[str, Any] = {"fontsize": "xx-small"} if is_crowded else {}
    style["rotation"] = 90 if sum(map(len, texts)) > 35 else 0
    ax.set_xticks(range(0, len(texts), step), texts[::step], **style)


def positions(values: Floats, is_date: bool) -> NDArray[Any]:
    """Numbers as they are, or the dates of which they count the days."""
    return np.rint(values * 86_400_000).astype("datetime64[ms]") if is_date else values


def zone_of(times: Any) -> tzinfo | None:
    """The time zone of the first of some dates."""
    first = next(iter(times))
    first = first.as_py() if hasattr(first, "as_py") else first
    first = datetime.fromisoformat(first.strip()) if isinstance(first, str) else first
    return getattr(first, "tzinfo", None)


def counts_periods(ax: Axes) -> bool:
    """Whether pandas has drawn a regular series, and so the x axis counts its periods."""
    return type(ax.xaxis.get_converter()).__name__ == "PeriodConverter"


def place_dates(ax: Axes, days: Floats, zone: tzinfo | None = None) -> NDArray[Any]:
    """Where dates lie on the x axis."""
    dates = positions(days, is_date=True)
    if not counts_periods(ax):
        return dates
    # Periods follow the local clock.
    local = [date.replace(tzinfo=UTC).astimezone(zone or UTC) for date in dates.tolist()]
    places = np.asarray(ax.convert_xunits([date.replace(tzinfo=None) for date in local]))  # type: ignore[no-untyped-call]
    if len(np.unique(places)) < len({date.replace(tzinfo=None) for date in local}):
        raise ValueError(
            "The times are finer than the periods that pandas has drawn on ax. Draw that series "
            "with plot(x_compat=True)."
        )
    ax.autoscale(axis="x")
    return places


def label_axes(
    ax: Axes, x: NDArray[Any], xlabel: str, ylabel: str, zone: tzinfo | None = None
) -> Axes:
    """Name both axes. If x holds dates, their labels are short enough not to overlap."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    if x.dtype.kind == "M" and not counts_periods(ax):
        locator = AutoDateLocator(zone, minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, zone))  # type: ignore[no-untyped-call]
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return ax
