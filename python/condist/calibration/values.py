"""The values that a response takes: its atoms, its bounds and its rounding."""

from numbers import Real
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from condist._typing import Floats, Support
from condist.data.censoring import is_survival
from condist.distributions.curves import SINGLE_ERROR

type Bounds = tuple[float, float]
UNBOUNDED = -np.inf, np.inf

#: A value is an atom if it has this many observations, and this share of all. Rarer values are
#: served as well by a density.
_ATOM_COUNT, _ATOM_SHARE = 5, 0.01
#: So many observations are not absent by chance, and can show a distribution of their own.
_MANY = 10
#: No lattice has more points than the last of these, so that none is found in rounding errors.
_DECIMALS = 10.0 ** np.arange(7)


def read_support(support: Support) -> Bounds:
    if support is None:
        return UNBOUNDED
    ends = list(support) if np.iterable(support) else []
    if len(ends) != 2 or not all(end is None or isinstance(end, Real) for end in ends):
        raise ValueError(f"support must be (low, high), each a number or None, not {support!r}.")
    low, high = (
        float(far if end is None else end) for end, far in zip(ends, UNBOUNDED, strict=True)
    )
    if not low < high:
        raise ValueError(f"support must have its low end below its high end, but is {support!r}.")
    return low, high


def check_within(y: Floats, support: Bounds) -> None:
    if is_survival(y):
        raise ValueError("y is censored, and censored times take no support. Pass support=None.")
    # A bound such as 0.1 is a little off in single precision.
    if (is_outside := ~np.isclose(y.clip(*support), y, rtol=SINGLE_ERROR, atol=0)).any():
        raise ValueError(f"y holds {y[is_outside.argmax()]:g}, outside its support {support}.")


class Values(NamedTuple):
    """The distinct responses, in rising order."""

    points: Floats
    #: Each one's share of the weight, and its number of independent observations.
    shares: Floats
    ties: Floats

    @classmethod
    def of(cls, y: Floats, weights: Floats, counts: Floats) -> Self:
        points, places = np.unique(y, return_inverse=True)
        shares = np.bincount(places, weights / weights.sum()).astype(float)
        return cls(points, shares, np.bincount(places, counts).astype(float))

    @property
    def is_atom(self) -> NDArray[np.bool_]:
        least = max(_ATOM_COUNT, _ATOM_SHARE * self.ties.sum()) - 1e-9
        return (self.ties >= least) | (len(self.points) == 1)

    def chief_atom(self) -> float | None:
        """The atom with the most observations, of which one amid others counts only its excess.

        None unless many other responses remain, and not all alike.
        """
        excess = (
            self.ties - np.r_[0, np.maximum(self.ties[:-2], self.ties[2:]), 0][: len(self.ties)]
        )
        k = int(excess.round(6).argmax())
        has_rest = len(self.points) > 2 and self.ties.sum() - self.ties[k] >= _MANY
        is_atom = self.is_atom[k] and excess[k] >= _ATOM_COUNT
        return float(self.points[k]) if has_rest and is_atom else None

    def bounds(self, support: Bounds) -> Bounds:
        """The ``support``, or within it 0, or an atom at which the responses end abruptly.

        They do if many would lie beyond it, were their numbers to go on falling at the same rate.
        """
        if len(self.points) == 1:
            return self.points[0], self.points[0]
        support = min(support[0], self.points[0]), max(support[1], self.points[-1])
        last, before = self.ties[[0, -1]], self.ties[[1, -2]]
        is_wall = self.is_atom[[0, -1]] & (last * np.minimum(last / before, 1) > _MANY)
        low, high = np.where(is_wall, self.points[[0, -1]], support)
        return 0.0 if np.isinf(low) and self.points[0] >= 0 else low, high


def find_lattice(points: Floats, has_atoms: bool) -> tuple[float, bool]:
    """The number of lattice points in a unit, or 0, and whether they are in single precision.

    Whole numbers are always a lattice. Others are one if the rounding is coarse enough to tie.
    """
    largest = np.abs(points).max()
    is_whole = bool(largest < 2.0**40 and np.array_equal(np.rint(points), points))
    if not 0 < largest < np.finfo(np.float32).max or len(points) == 1:
        return float(is_whole), False
    is_single = not is_whole and np.array_equal(points.astype(np.float32), points)
    error = SINGLE_ERROR if is_single else 2 * np.finfo(float).eps
    gaps = np.diff(points)
    gaps = gaps[gaps > 2 * error * largest]
    if not len(gaps):
        return float(is_whole), False
    # A step is a decimal, or else the least gap, as when inches have become centimetres.
    lattices = [1.0] if is_whole else [n for n in _DECIMALS if n * largest < _DECIMALS[-1]]
    if largest < gaps.min() * _DECIMALS[-1]:
        farthest = points[np.abs(points).argmax()]
        lattices.append(np.rint(farthest / gaps.min()) / farthest)
    for lattice in filter(None, lattices):
        steps = np.rint(points * lattice)
        if np.allclose(steps / lattice, points, rtol=error, atol=0):
            lattice /= int(np.gcd.reduce(steps.astype(np.int64)))
            if has_atoms or (len(gaps) >= _MANY and np.median(gaps) * lattice < 1.5):
                return float(lattice), is_single
    return float(is_whole), False
