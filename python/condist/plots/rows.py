"""The rows that a plot is drawn from."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from condist._typing import Floats, Integers, Seed, Table
from condist.data import as_vector
from condist.data.tables import count_rows, take_rows
from condist.distributions import Distributions
from condist.distributions.steps import EVER
from condist.metrics.observations import check_forecast
from condist.plots.canvas import POINTS
from condist.plots.labels import legend_text

#: More rows would take longer to predict, and change no pixel that matters.
_MOST_ROWS = 200_000
_MOST_CURVES = 8
#: How often a point of a calibrated forecast lies within a plot's grey band.
CHANCE = 0.95


def thinned(X: Table, y: ArrayLike) -> tuple[Table, Floats, Integers]:
    """All rows or a fixed random sample of them, and their numbers."""
    observed = as_vector(y, "y", count := count_rows(X))
    if count == 0:
        raise ValueError("There are no rows to draw.")
    if count <= _MOST_ROWS:
        return X, observed, np.arange(count)
    rows = np.sort(np.random.default_rng(0).choice(count, _MOST_ROWS, replace=False))
    return take_rows(X, rows), observed[rows], rows


def curves_to_draw(
    forecast: Distributions, labels: Sequence[object] | None
) -> tuple[Distributions, list[str]]:
    """All rows, or a few from a low median to a high one, and their texts for a legend."""
    check_forecast(forecast)
    if len(forecast) == 0:
        raise ValueError("There are no rows to draw.")
    names = None if labels is None else list(labels)
    if names is not None and len(names) != len(forecast):
        raise ValueError(f"labels has length {len(names)}, but there are {len(forecast)} rows.")
    rows = np.arange(len(forecast))
    if len(rows) > _MOST_CURVES:
        some = forecast[rows := rows[:: 1 + len(rows) // 10_000]]
        ranks = (np.arange(_MOST_CURVES) + 0.5) * len(rows) / _MOST_CURVES
        rows = rows[np.lexsort((some.ccdf(EVER), some.median()))[ranks.astype(int)]]
    texts = [f"row {row}" if names is None else legend_text(names[row]) for row in rows]
    return forecast[rows], texts


def steps_of(forecast: Distributions) -> Floats:
    """Finite values between which no row's distribution function rises by much."""
    levels = np.linspace(0, 1, 4 * POINTS + 1)[1:-1, None] * forecast.cdf(EVER)
    steps = forecast.icdf(levels)
    return steps[np.isfinite(steps)]


def pit_of(forecast: Distributions, y: Floats, rng: Seed) -> Floats:
    # A child stream, because simulated data often come from the very same seed.
    return np.clip(forecast.pit(y, np.random.default_rng(rng).spawn(1)[0]), 0, 1)
