"""The measure Q that weights the thresholds in the criterion and in the CRPS.

Everything downstream needs only the *scale* of Q: a non-decreasing function v with
``Q([s, t)) = v(t) - v(s)``.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from condist._typing import Floats
from condist.data import as_floats, as_vector
from condist.storage import Record, State

#: "empirical", "lebesgue", `Atoms`, a SciPy distribution or a distribution function.
type Weighting = Any
type Scale = Callable[[Floats], Floats]

_MOST_ATOMS = 10_000
_SUPPORT_GRID, _SUPPORT_PRECISION = 256, 1e-9


class Atoms(Record, kind="atoms"):
    """A measure with finitely many atoms, for weighting a few thresholds of interest.

    Parameters
    ----------
    points : array of shape (k,)
        Where the atoms lie.
    masses : array of shape (k,), optional
        Their masses, used as given. The default is 1/k each.

    Examples
    --------
    >>> Atoms([0, 10], masses=[2, 1])
    Atoms(points=[ 0., 10.], masses=[2., 1.])
    """

    def __init__(self, points: ArrayLike, masses: ArrayLike | None = None) -> None:
        self.points = as_vector(np.atleast_1d(as_floats(points, "points")), "points").copy()
        count = len(self.points)
        if count == 0:
            raise ValueError("Atoms needs at least one of its points.")
        given = np.full(count, 1 / count) if masses is None else as_floats(masses, "masses")
        self.masses = as_vector(np.atleast_1d(given), "masses", count).copy()
        if (self.masses < 0).any():
            raise ValueError(f"masses must not be negative, but one is {self.masses.min()}.")

    def __repr__(self) -> str:
        points, masses = (np.array2string(a, separator=", ") for a in (self.points, self.masses))
        return f"Atoms(points={points}, masses={masses})"

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Atoms)
            and np.array_equal(self.points, other.points)
            and np.array_equal(self.masses, other.masses)
        )

    def __hash__(self) -> int:
        return hash((tuple(self.points), tuple(self.masses)))

    def _fields(self) -> State:
        return dict(vars(self))

    def _mass_below(self, thresholds: Floats) -> Floats:
        order = np.argsort(self.points, kind="stable")
        cumulative = np.concatenate([[0.0], np.cumsum(self.masses[order])])
        return cumulative[np.searchsorted(self.points[order], thresholds)]


def is_named(weighting: Weighting, name: str) -> bool:
    """Whether ``weighting`` is the string ``name``."""
    return isinstance(weighting, str) and weighting == name


def resolve(weighting: Weighting, y: Floats, weights: Floats | None = None) -> Weighting:
    """Replace "empirical" by the atoms of the responses ``y``."""
    if not is_named(weighting, "empirical"):
        return weighting
    return Atoms(y.ravel(), None if weights is None else weights / weights.sum())


def scale_of(weighting: Weighting, checked: bool = True) -> Scale:
    """The scale of a measure. "empirical" must have been through `resolve`.

    To be ``checked`` for rising, and cleared of rounding errors that fall, costs a sort.
    """
    if is_named(weighting, "lebesgue"):
        return lambda thresholds: thresholds
    if isinstance(weighting, Atoms):
        return weighting._mass_below
    if isinstance(weighting, type) or bool(getattr(weighting, "shapes", None)):
        raise TypeError("weighting is a family of distributions. Call it with its parameters.")
    if hasattr(weighting, "cdf") or callable(weighting):
        return partial(_rising_mass_below if checked else _mass_below, weighting)
    raise (ValueError if isinstance(weighting, str) else TypeError)(
        "weighting must be 'empirical', 'lebesgue', condist.Atoms, a SciPy distribution or a "
        f"distribution function, not {weighting!r}."
    )


def find_atoms(scale: Scale, low: float, high: float) -> Atoms | None:
    """The measure on ``[low, high)``, found by bisection, or None unless it is a few atoms."""
    ends = np.array([[low], [high]])
    values, points, masses = scale(ends), [[low]], [[0.0]]
    while 0 < ends.shape[1] <= _MOST_ATOMS:
        middles = ends[0] / 2 + ends[1] / 2
        is_found = (middles <= ends[0]) | (middles >= ends[1])
        points.append(ends[0, is_found].tolist())
        masses.append(np.diff(values, axis=0)[0, is_found].tolist())
        thirds = np.insert(ends, 1, middles, axis=0), np.insert(values, 1, scale(middles), axis=0)
        has_mass = (np.diff(thirds[1], axis=0) > 0) & ~is_found
        ends, values = (np.array([t[:2], t[1:]])[:, has_mass] for t in thirds)
    return None if ends.size else Atoms(np.concatenate(points), np.concatenate(masses))


def find_support(scale: Scale, low: float, high: float) -> tuple[float, float]:
    """A close interval around the measure's mass in ``[low, high)``, of which it has some."""
    (least, most), ends = scale(np.array([low, high])), np.array([[low, low], [high, high]])
    while (
        np.diff(ends, axis=0) > _SUPPORT_PRECISION * np.ptp(ends) + 4 * np.spacing(abs(ends)).max(0)
    ).any():
        grid = np.linspace(ends[0], ends[1], _SUPPORT_GRID)
        inside = np.sum([(values := scale(grid))[:, 0] <= least, values[:, 1] < most], axis=1)
        ends = grid[inside.clip(1, _SUPPORT_GRID - 1) - [[1], [0]], [0, 1]]
    return ends[0, 0], ends[1, 1]


def _mass_below(distribution: Any, thresholds: Floats) -> Floats:
    """The left limit of a distribution function, so that an atom at t counts from t upward."""
    points = thresholds.ravel()
    if hasattr(distribution, "cdf"):
        mass = _scipy_mass_below(distribution, points)
    else:
        mass = _call(distribution, np.nextafter(points, -np.inf))
    if mass.shape != points.shape or not np.isfinite(mass).all():
        raise ValueError("weighting must give one number, not NaN or infinite, for each threshold.")
    return mass.reshape(thresholds.shape)


def _rising_mass_below(distribution: Any, thresholds: Floats) -> Floats:
    points, positions = np.unique(thresholds, return_inverse=True)
    mass = _mass_below(distribution, points)
    rising = np.maximum.accumulate(mass)
    if (rising - mass > 1e-9 * np.abs(mass).max(initial=0)).any():
        raise ValueError("weighting must be a distribution function, but it decreases.")
    return rising[positions].reshape(thresholds.shape)


def _scipy_mass_below(distribution: Any, points: Floats) -> Floats:
    if not _is_discrete(distribution):
        return as_floats(distribution.cdf(points), "weighting", finite=False)
    # Between their atoms, some of SciPy's discrete CDFs interpolate, and some are NaN.
    law = getattr(distribution, "dist", distribution)
    origin = float(distribution.median())
    if hasattr(law, "xk"):
        atoms = law.xk + (distribution.support()[0] - law.xk[0])
        return Atoms(atoms, law.pk)._mass_below(points)
    steps = np.ceil(points - origin) - 1
    # Adding the origin back may round up to the point itself, or down to below the atom.
    steps -= origin + steps >= points
    return as_floats(
        distribution.cdf(origin + steps + 1e-9 * (origin % 1 > 0)), "weighting", finite=False
    )


def _is_discrete(distribution: Any) -> bool:
    """SciPy's newer classes all have a pmf, which a continuous one may be unable to compute."""
    if hasattr(distribution, "rvs"):
        return hasattr(distribution, "pmf")
    if not hasattr(distribution, "pmf"):
        return False
    # A discrete one has an infinite density at its atoms, and none between them.
    at, beside = distribution.pdf(distribution.median() + np.array([0, 0.5]))
    return bool(np.isinf(at) and beside == 0)


def _call(function: Callable[[Any], Any], points: Floats) -> Floats:
    try:
        mass = function(points)
    except TypeError, ValueError:
        # A function written for one number, with `math` or `if`.
        mass = [function(point) for point in points.tolist()]
    return np.atleast_1d(as_floats(mass, "weighting", finite=False))
