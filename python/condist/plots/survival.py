"""Survival curves of any forecast and of groups, and cumulative incidences."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from condist._pipelines import predict_distribution
from condist._typing import Table
from condist.data import as_floats
from condist.data.censoring import KaplanMeier, read_right_censored
from condist.distributions import Distributions
from condist.distributions.competing import FirstEventDistributions
from condist.forecast.answers import survival_limits
from condist.metrics.groups import count_at_risk, life_tables
from condist.plots.canvas import POINTS, Axes, draw_band, new_axes, padded
from condist.plots.labels import legend_text, literal, name_of
from condist.plots.rows import curves_to_draw, steps_of


def plot_survival(
    forecast: Distributions,
    labels: Sequence[object] | None = None,
    *,
    y: ArrayLike | None = None,
    horizon: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw predicted survival curves, P(T > t).

    Parameters
    ----------
    forecast : Distributions
        Of more than eight rows, eight are drawn, from a high risk to a low one. Index the batch to
        choose others.
    labels : sequence, optional
        A name for each row.
    y : array, optional
        Observed times, as from `survival_target`. Their Kaplan-Meier curve is drawn too.
    horizon : float, optional
        Where the time axis ends. By default, at the last time in ``y``, or else where the curves
        have done nearly all their falling.
    ax : matplotlib axes, optional
    """
    shown, texts = curves_to_draw(forecast, labels)
    observed = None if y is None else read_right_censored(y, "y")
    steps = steps_of(shown)
    if horizon is None:
        end = padded(np.append(0, steps))[1] if observed is None else observed.stop.max(initial=0)
    else:
        end = float(as_floats(horizon, "horizon"))
    if end <= 0:
        raise ValueError(f"Survival curves run from 0 to the horizon, but that is {end:g}.")
    grid = np.union1d(np.clip(steps, 0, end), np.linspace(0, end, POINTS))

    ax = ax or new_axes(1)[0]
    lines = ax.plot(grid, 1 - shown.cdf_grid(grid).T, drawstyle="steps-post")
    if observed is not None:
        curve = KaplanMeier.of(observed.stop, observed.event, np.ones(len(observed.stop)))
        lines += ax.plot(np.append(0, curve.times), curve.of_event, "k--", drawstyle="steps-post")
        texts.append("Kaplan-Meier")
    ax.legend(lines, texts, fontsize="x-small", ncols=1 + len(lines) // 4, columnspacing=1)
    ax.set(xlabel="time", ylabel="survival probability", xlim=(0, end), ylim=padded([0, 1]))
    return ax


def plot_kaplan_meier(
    y: ArrayLike, by: ArrayLike | None = None, *, confidence: float = 0.95, ax: Axes | None = None
) -> Axes:
    """Draw each group's Kaplan-Meier curve, with a pointwise band and the numbers at risk.

    ``y`` and ``by`` are as in `metrics.survival_table`.
    """
    tables, lines = life_tables(y, by), []
    if ax is None:
        ax = new_axes(1)[0]
        ax.figure.set_size_inches(5.5, 4 + len(tables) / 6)  # type: ignore[union-attr]
    start = min(table.rows.start.min() for table in tables.values())
    for rows, times, _, _, survival, variances in tables.values():
        is_seen = times <= rows.stop.max()
        x, curve = np.append(start, times[is_seen]), np.append(1, survival[is_seen])
        lines += ax.plot(x, curve, drawstyle="steps-post")
        errors = np.append(0, variances[is_seen].cumsum() ** 0.5)
        limits = survival_limits(-np.log(np.maximum(curve, 1e-300)), errors, confidence)
        draw_band(ax, x, *limits, lines[-1].get_color(), step="post")
    ax.set(xlabel="time", ylabel="survival probability", ylim=padded([0, 1]))
    if by is not None:
        ax.legend(lines, map(legend_text, tables), title=name_of(by, ""), fontsize="small")
    ax.locator_params("x", nbins=6)
    ticks = ax.get_xticks()[(start <= ax.get_xticks()) & (ax.get_xticks() <= times[-1])]
    ax.set_xticks(ticks)
    style: dict[str, Any] = {"textcoords": "offset fontsize", "fontsize": "small"}
    ax.annotate("number at risk", (0, 0), (0, -5.5), "axes fraction", **style)
    for k, (line, (name, table)) in enumerate(zip(lines, tables.items(), strict=True)):
        style["color"], drop = line.get_color(), -7 - 1.2 * k
        ax.annotate(literal(name), (0, 0), (-1.5, drop), "axes fraction", ha="right", **style)
        # Those who enter at a tick count there.
        counts = count_at_risk(
            table.rows._replace(start=np.nextafter(table.rows.start, -np.inf)), ticks
        )
        for tick, count in zip(ticks, counts, strict=True):
            place = "data", "axes fraction"
            ax.annotate(f"{count:.0f}", (tick, 0), (0, drop), place, ha="center", **style)
    return ax


def plot_incidence(model: Any, X: Table, *, ax: Axes | None = None) -> Axes:
    """Stack the cumulative incidences of a model's causes, averaged over the rows of X."""
    if not isinstance(forecast := predict_distribution(model, X), FirstEventDistributions):
        raise TypeError("The model has no causes. Fit it to survival_target(..., cause=).")
    times = np.linspace(forecast.edges[0], forecast.edges[-1], 3 * POINTS)
    risks = forecast.incidence(times)
    ax = ax or new_axes(1)[0]
    layers = ax.stackplot(times, [risk.mean(axis=0) for risk in risks.values()], step="post")
    ax.legend(layers[::-1], map(legend_text, reversed(risks)), loc="upper left", fontsize="small")
    ax.set(xlabel="time", ylabel="cumulative incidence", xlim=times[[0, -1]], ylim=(0, 1))
    return ax
