"""Plots of a batch of predicted distributions, and of its calibration."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binom

from condist._typing import Seed
from condist.data import as_floats
from condist.distributions import Distributions
from condist.metrics.calibration import reliability_curve
from condist.metrics.censored import observations_of
from condist.metrics.observations import Observations
from condist.plots.canvas import POINTS, REFERENCE, Axes, draw_band, new_axes, padded
from condist.plots.labels import name_of
from condist.plots.rows import CHANCE, curves_to_draw, pit_of, steps_of


def plot_cdfs(
    forecast: Distributions, labels: Sequence[object] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw predicted distribution functions.

    Parameters
    ----------
    forecast : Distributions
        Of more than eight rows, eight are drawn, from a low median to a high one. Index the batch
        to choose others.
    labels : sequence, optional
        A name for each row.
    ax : matplotlib axes, optional
    """
    shown, texts = curves_to_draw(forecast, labels)
    if not len(steps := steps_of(shown)):
        raise ValueError("These distributions have no finite quantiles to draw.")
    grid = np.union1d(steps, np.linspace(*padded(steps), POINTS))

    ax = ax or new_axes(1)[0]
    lines = ax.plot(grid, shown.cdf_grid(grid).T, drawstyle="steps-post")
    ax.legend(lines, texts, fontsize="small", loc="lower right")
    ax.set(xlabel="response", ylabel="predicted distribution function")
    return ax


def plot_pit(
    y: ArrayLike,
    forecast: Distributions,
    bins: int = 10,
    *,
    sample_weight: ArrayLike | None = None,
    rng: Seed = 0,
    ax: Axes | None = None,
) -> Axes:
    """Draw the histogram of the probability integral transform, which is flat if calibrated.

    A U means that the forecasts are too narrow, a hump too wide, and a slope biased. By chance, a
    bar ends within the grey band 95 times in 100. ``rng`` spreads the values across atoms.
    """
    if not (isinstance(bins, Integral) and bins > 0):
        raise ValueError(f"bins must be a positive integer, not {bins!r}.")
    observed = Observations.of(y, forecast, sample_weight)
    pit = pit_of(forecast, observed.y, rng)
    heights, edges = np.histogram(pit, bins, (0, 1), weights=bins * observed.shares)
    size = observed.effective_size()

    ax = ax or new_axes(1)[0]
    ax.bar(edges[:-1], heights, 1 / bins, align="edge", color="C0", alpha=0.5, edgecolor="white")
    draw_band(ax, [0, 1], *np.array(binom.interval(CHANCE, size, 1 / bins)) * bins / size)
    ax.axhline(1, **REFERENCE)
    name = name_of(y, "y")
    ax.set(xlim=(0, 1), xlabel=f"probability integral transform of {name}", ylabel="density")
    return ax


def plot_reliability(
    y: ArrayLike,
    forecast: Distributions,
    thresholds: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how often y was at most a threshold, against the predicted probability of that.

    Calibrated forecasts follow the diagonal. The curves are isotonic fits, so they need no bins.
    The default ``thresholds`` are the quartiles of y. It may be a `survival_target`.
    """
    observed, _ = observations_of(y, forecast, sample_weight)
    if thresholds is None:
        thresholds = np.unique(observed.quantiles([0.25, 0.5, 0.75]))
    points = as_floats(thresholds, "thresholds").ravel()
    curves = [reliability_curve(y, forecast, t, sample_weight=sample_weight) for t in points]

    ax = ax or new_axes(1)[0]
    ax.plot([0, 1], [0, 1], **REFERENCE)
    for threshold, curve in zip(points, curves, strict=True):
        label = f"{name_of(y, 'y')} \N{LESS-THAN OR EQUAL TO} {threshold:.5g}"
        ax.plot(*curve, marker=".", label=label)
    ax.set(xlabel="predicted probability", ylabel="observed frequency")
    ax.legend(loc="upper left")
    return ax


def plot_exceedances(
    y: ArrayLike,
    forecast: Distributions,
    *,
    sample_weight: ArrayLike | None = None,
    rng: Seed = 0,
    ax: Axes | None = None,
) -> Axes:
    """Draw how often y lay beyond its far quantiles, against how often it should, on log scales.

    A curve above the diagonal means a tail that is too short. By chance, a point lies within the
    grey band 95 times in 100. ``rng`` spreads the values across atoms.
    """
    observed = Observations.of(y, forecast, sample_weight)
    pit, size = pit_of(forecast, observed.y, rng), observed.effective_size()
    chances = np.geomspace(min(0.5 / size, 0.01), 0.2)

    ax, name = ax or new_axes(1)[0], name_of(y, "y")
    draw_band(ax, chances, *np.maximum(binom.interval(CHANCE, size, chances), 0.5) / size)
    ax.plot(chances, chances, **REFERENCE)
    for side, tail in ("above", 1 - pit), ("below", pit):
        shares = np.array([observed.mean(tail <= chance) for chance in chances])
        ax.plot(chances, np.where(shares > 0, shares, np.nan), label=f"{name} {side} its quantile")
    ax.set(xscale="log", yscale="log", xlabel="predicted chance", ylabel="observed frequency")
    ax.legend(loc="upper left")
    return ax
