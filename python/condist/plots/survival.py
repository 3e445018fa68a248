"""Survival curves of any forecast."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from condist.data import as_floats
from condist.data.censoring import KaplanMeier, read_right_censored
from condist.distributions import Distributions
from condist.plots.canvas import POINTS, Axes, new_axes, padded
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
