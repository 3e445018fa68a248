"""The paper's search: a grid in spherical coordinates, then local optimisation."""

import math

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from condist._typing import Floats
from condist.index.search.losses import Loss
from condist.index.search.tracker import Tracker

_POLAR_ANGLES = np.linspace(0, np.pi, 20)
_AZIMUTHS = np.linspace(0, 2 * np.pi, 40)
_MAX_COLUMNS = 6
#: Grid points times rows; about half an hour on one core.
_MAX_WORK = 2e10


def direction_of(angles: Floats) -> Floats:
    """(cos t1, sin t1 cos t2, ..., sin t1 ... sin tk), for angles along the last axis."""
    ones = np.ones((*angles.shape[:-1], 1))
    sines = np.concatenate([ones, np.cumprod(np.sin(angles), axis=-1)], axis=-1)
    return sines * np.concatenate([np.cos(angles), ones], axis=-1)


def grid_search(loss: Loss, verbose: bool) -> Floats:
    """The best direction found, in the units of the design."""
    rows, d = loss.rows, len(loss.rows.shift)
    axes = [_POLAR_ANGLES] * (d - 2) + [_AZIMUTHS]
    shape = [len(axis) for axis in axes]
    if d > _MAX_COLUMNS or math.prod(shape) * len(rows) > _MAX_WORK:
        raise ValueError(
            f"search='grid' would try 2 * 20^{d - 1} directions on {len(rows)} rows, a grid too "
            "large to finish. Use search='auto'."
        )
    size = math.prod(shape)

    def angles_at(points: np.typing.ArrayLike) -> Floats:
        places = np.unravel_index(np.asarray(points), shape)
        return np.stack([axis[place] for axis, place in zip(axes, places, strict=True)], axis=-1)

    with Tracker(loss, size, verbose) as evaluate:

        def values_at(angles: Floats) -> Floats:
            return evaluate(rows.to_design_units(direction_of(np.atleast_2d(angles))))

        if d == 1:
            evaluate(np.array([[1.0], [-1.0]]))
            return evaluate.best
        batches = np.array_split(np.arange(size), -(-size // 800))
        start = angles_at(np.argmin(np.concatenate([values_at(angles_at(b)) for b in batches])))
        steps = np.array([axis[1] for axis in axes])
        if d == 2:
            bounds = (start[0] - steps[0], start[0] + steps[0])
            minimize_scalar(lambda t: values_at(t)[0], bounds=bounds, options={"xatol": 1e-4})
        else:
            simplex = start + np.vstack([np.zeros(d - 1), np.diag(steps)])
            options = {"initial_simplex": simplex, "xatol": 1e-4, "fatol": np.inf}
            minimize(lambda t: values_at(t)[0], start, method="Nelder-Mead", options=options)
        return evaluate.best
