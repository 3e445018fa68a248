"""A measure over thresholds, as a broken line on the latent scale of quantile forecasts.

The weighted CRPS of Y = g(T) is the plain one of v(g(T)), where v is the measure's scale.
"""

import numpy as np

from condist._typing import Floats
from condist.weighting import Atoms, Scale, Weighting, find_atoms, find_support, scale_of

#: No cell has more than this share of the mass, or bends by more than this share of its own.
_FINENESS = 5e-4
#: Cells with less than this share of the mass may bend.
_NEGLIGIBLE = 1e-12
_MOST_CELLS, _MOST_ROUNDS = 1 << 17, 60


def measure_knots(
    weighting: Weighting, low: float, high: float, corners: Floats, lattice: float
) -> tuple[Floats, Floats] | None:
    """Thresholds and the scale at them, for responses from ``low`` to ``high``.

    A threshold that stands twice is a jump. None if the ``lattice`` has too many points.
    """
    scale, high = scale_of(weighting), np.nextafter(high, np.inf)
    atoms = weighting if isinstance(weighting, Atoms) else find_atoms(scale, low, high)
    if atoms is not None:
        points = np.unique(atoms.points)
        return _steps(points, scale(np.append(points, np.nextafter(points[-1], np.inf))))
    low, high = find_support(scale, low, high)
    if not lattice:
        return _refined(scale, np.union1d(corners.clip(low, high), [low, high]))
    if (high - low) * lattice > _MOST_CELLS:
        return None
    points = np.arange(np.floor(low * lattice), np.ceil(high * lattice) + 1) / lattice
    return _steps(points[:-1], scale(points))


def _steps(points: Floats, masses_below: Floats) -> tuple[Floats, Floats]:
    return points.repeat(2), masses_below.repeat(2)[1:-1]


def _refined(scale: Scale, points: Floats) -> tuple[Floats, Floats]:
    """Halve the cells until the scale is nearly linear on each."""
    found, ends = [points], np.array([points[:-1], points[1:]])
    values = scale(ends)
    total = values[1, -1] - values[0, 0]
    for _ in range(_MOST_ROUNDS):
        middles, masses = ends.mean(axis=0), values[1] - values[0]
        bends = np.abs((halves := scale(middles)) - values.mean(axis=0))
        is_coarse = (masses > _FINENESS * total) | (bends > _FINENESS * masses)
        is_coarse &= (masses > _NEGLIGIBLE * total) & (ends[0] < middles) & (middles < ends[1])
        found.append(middles[is_coarse])
        if not is_coarse.any() or sum(map(len, found)) > _MOST_CELLS:
            break
        ends, values = (
            np.hstack([np.array([e[0], m])[:, is_coarse], np.array([m, e[1]])[:, is_coarse]])
            for e, m in [(ends, middles), (values, halves)]
        )
    points = np.sort(np.concatenate(found))
    return points, scale(points)
