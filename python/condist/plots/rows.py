"""The rows that a plot is drawn from."""

import numpy as np
from numpy.typing import ArrayLike

from condist._typing import Floats, Integers, Seed, Table
from condist.data import as_vector
from condist.data.tables import count_rows, take_rows
from condist.distributions import Distributions

#: More rows would take longer to predict, and change no pixel that matters.
_MOST_ROWS = 200_000


def thinned(X: Table, y: ArrayLike) -> tuple[Table, Floats, Integers]:
    """All rows or a fixed random sample of them, and their numbers."""
    observed = as_vector(y, "y", count := count_rows(X))
    if count == 0:
        raise ValueError("There are no rows to draw.")
    if count <= _MOST_ROWS:
        return X, observed, np.arange(count)
    rows = np.sort(np.random.default_rng(0).choice(count, _MOST_ROWS, replace=False))
    return take_rows(X, rows), observed[rows], rows


def pit_of(forecast: Distributions, y: Floats, rng: Seed) -> Floats:
    # A child stream, because simulated data often come from the very same seed.
    return np.clip(forecast.pit(y, np.random.default_rng(rng).spawn(1)[0]), 0, 1)
