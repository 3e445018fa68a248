"""The level and the cycles that a model found in a series."""

from calendar import day_abbr
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from condist._pipelines import final_estimator
from condist._typing import Floats
from condist.distributions.curves import DECILE_MIDDLES
from condist.forecast.drifting import DensityLevel, _latent
from condist.forecast.level import Level
from condist.index.over_time import bases_of
from condist.plots.canvas import POINTS, REFERENCE, Axes, draw_band, new_axes, padded
from condist.plots.labels import label_axes, legend_text, literal, positions

#: How many units the legend has room for, and how far beyond the fitted span the level is drawn.
_MOST_UNITS, _AHEAD = 5, 0.25


def plot_level(model: Any, *, axes: Any = None) -> list[Axes]:
    """Draw the level over time, with its 90% band ahead, and each cycle of the calendar.

    They are those of forecasts ahead, for a row whose other columns are typical. The band is for
    the level alone, so a forecast is wider. A panel shows five units from the highest to the
    lowest, and the average of their cycles.

    Parameters
    ----------
    model : fitted model with a time, which may be in a pipeline or a search
    axes : matplotlib axes, optional
        One for the level, and one for each cycle.
    """
    estimator = final_estimator(model)
    schema, (level, bases, response) = estimator._model.schema, _parts(estimator)
    assert level.far is not None
    far, clock, calendar = level.far, level.clock, replace(level.clock.calendar, zone=0.0)
    names, local = dict(calendar.cycles), replace(schema, clock=replace(clock, calendar=calendar))
    # Whole weeks of local time from a Monday, so that a mean over the other cycles is balanced.
    hours = 24 if "time of day" in names else 1
    year = 4 + np.arange(52 * 7 * hours) / hours
    waves = np.vstack([np.empty((0, len(year))), *calendar.harmonics(year)])
    typical = [len(v) if v else t for v, t in zip(schema.levels, schema.typical, strict=True)]
    matrix = np.tile(np.array(typical, float), (len(year), 1))
    if schema.derived:
        matrix[:, -len(schema.derived) :] = local.calendar_columns(year).T
    labels = np.empty((1, 0)) if level.labels is None else level.labels

    def at_end(rows: Floats, units: Any, waves: Floats) -> Floats:
        rows = clock.set(rows, level.ends[1])
        base = bases(level.for_base(rows))
        base = base + (level.slopes(rows, base)[0] if level.slopes else 0)
        return base + far.at(np.ones(len(rows)), np.broadcast_to(units, len(rows)), waves)[0]

    firsts = matrix[[0] * len(labels)]
    firsts[:, clock.series] = labels
    order = np.argsort(-at_end(firsts, np.arange(len(labels)), waves[:, [0] * len(labels)]))
    shown = order[np.unique(np.linspace(0, len(order) - 1, _MOST_UNITS).round().astype(int))]
    panels = new_axes(1 + len(names)) if axes is None else list(np.ravel(axes))
    if len(panels) <= len(names):
        raise ValueError(f"There are {1 + len(names)} plots to draw, but {len(panels)} axes.")

    times, years = np.linspace(0, 1 + _AHEAD, 10 * POINTS + 1), []
    is_dated = clock.is_dated if clock.column is None else schema.is_date[clock.column]
    x, ax = positions(level.ends[0] + times * np.ptp(level.ends), is_dated), panels[0]
    for unit in shown:
        matrix[:, clock.series] = labels[unit]
        years.append(at_end(matrix, unit, waves))
        mean, variance, _ = far.at(times, np.full(len(x), unit), np.zeros((len(waves), len(x))))
        mean += years[-1].mean() - np.interp(1, times, mean)
        cells = zip((schema.levels[j] for j in clock.series), labels[unit], strict=True)
        name = ", ".join(known[int(v)] if known else f"{v:.15g}" for known, v in cells)
        (line,) = ax.plot(x, response(mean), label=legend_text(name))
        margin = ndtri(0.95) * np.sqrt(variance)
        draw_band(ax, x, response(mean - margin), response(mean + margin), line.get_color())
    ax.axvline(x[times.searchsorted(1)], **REFERENCE)
    label_axes(ax, x, literal(schema.time_label), "level")
    if clock.series:
        ax.legend(fontsize="small")
    table = np.reshape(years, (-1, 52, 7, hours))
    cycles: dict[str, Any] = {
        "time of day": (np.arange(hours), table.mean(axis=(1, 2))),
        "weekday": (list(day_abbr), table.mean(axis=(1, 3))),
        "season": (year[3 * hours :: 7 * hours], table.mean(axis=(2, 3))),
    }
    # One range, at least a standard deviation wide, shows which cycles matter.
    curves = [np.mean([*map(response, cycles[name][1])], axis=0) for name in names]
    widths = [response(own.mean() + far.unit * np.array([-0.5, 0.5])) for own in years]
    limits = padded(np.concatenate([*curves, np.mean(widths, axis=0)]))
    for ax, name, curve in zip(panels[1:], names, curves, strict=False):
        ax.plot(cycles[name][0], curve, marker=".")
        ax.set(xlabel=name, ylabel="at the last level", ylim=limits)
        if name == "season":
            ax.set_xticks([0, 90, 181, 273], ["Jan", "Apr", "Jul", "Oct"])
    return panels


def _parts(estimator: Any) -> tuple[Level, Callable[[Floats], Floats], Callable[[Floats], Floats]]:
    """A model's level, the bases of some rows, and the way from their scale to the response."""
    fit = estimator._model
    context = getattr(fit, "context", fit)
    if (level := getattr(context, "level", None)) is None:
        raise ValueError(
            f"This {type(estimator).__name__} has no level. That needs a time with at least five "
            "values, a numeric response without censoring, and in an index model calibrate=True."
        )
    if isinstance(level, DensityLevel):

        def centres(rows: Floats) -> Floats:
            deciles = estimator._forecast(fit, rows).quantiles(DECILE_MIDDLES)
            return _latent(level.scale, deciles).mean(axis=1)

        return level.level, centres, level.scale.at
    if context is not fit:
        return level, lambda rows: fit.eta(rows, 1)[:, 0], context.family.mean
    if not fit.index.reads_matrix:
        raise ValueError("plot_level makes up typical rows, which needs table='coded'.")
    return level, partial(bases_of, fit, None, n_jobs=1), fit.link.scale.at
