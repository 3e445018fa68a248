"""The language that describes a spline model's space.

Each function here gives one variable its marginal space. ``a + b`` adds spaces, ``a * b`` is both
of them and their tensor product, and ``(a + b + c) ** 2`` is every product of up to two of them.
A variable is a column's name or position, `RESPONSE` or `TIME`. A column may enter in several ways,
as in ``spline("day") + fourier("day", 7)``.

Examples
--------
>>> spline("age") * factor("stage") + linear("dose")
spline('age') * factor('stage') + linear('dose')
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from condist.data import as_floats, check_choice
from condist.storage import Record

__all__ = [
    "RESPONSE",
    "TIME",
    "Terms",
    "factor",
    "fourier",
    "linear",
    "polynomial",
    "random",
    "spline",
]

DIRECTIONS = {None: 0, "increasing": 1, "decreasing": -1}
MAX_DEGREE = 25
MAX_HARMONICS = 200
_MAX_PRODUCTS = 100_000


@dataclass(frozen=True, repr=False)
class Role(Record, kind="role"):
    """A variable that is no column of X."""

    name: str

    def __repr__(self) -> str:
        return self.name


#: The response of a conditional density.
RESPONSE = Role("RESPONSE")
#: The time on which a hazard depends.
TIME = Role("TIME")

type Name = str | int | Role
type Boundary = Sequence[Any] | None


@dataclass(frozen=True, repr=False)
class MarginSpec(Record, kind="margin_spec"):
    """What was asked for one variable, before the data fill in the rest."""

    kind: str
    variable: Name
    degree: int = 3
    knots: tuple[float, ...] | int | None = None
    #: An infinite end is left to the data.
    boundary: tuple[float, float] = (-math.inf, math.inf)
    extrapolation: str = "constant"
    period: float | None = None
    harmonics: int = 3
    monotone: str | None = None
    #: A random effect's slopes, and the columns whose labels it combines with those of `variable`.
    slope: Name | tuple[Name, ...] | None = None
    within: tuple[Name, ...] = ()

    @property
    def slopes(self) -> tuple[Name, ...]:
        return () if self.slope is None else _several(self.slope)

    @property
    def support(self) -> tuple[float, float]:
        """Where a density with this margin is positive."""
        return self.boundary if self.period is None else (0.0, self.period)

    @property
    def has_levels(self) -> bool:
        return self.kind in ("factor", "random")

    @property
    def is_automatic(self) -> bool:
        """Whether the data choose its knots."""
        return self.kind == "spline" and self.knots is None

    def __repr__(self) -> str:
        changed = [f.name for f in fields(self)[2:-1] if getattr(self, f.name) != f.default]
        options = (f"{name}={getattr(self, name)!r}" for name in changed)
        variable = (self.variable, *self.within) if self.within else self.variable
        return f"{self.kind}({', '.join([repr(variable), *options])})"


@dataclass(frozen=True, repr=False, eq=False)
class Terms(Record, kind="terms"):
    """A sum of tensor products of marginal spaces. Each product implies all smaller ones."""

    products: tuple[tuple[MarginSpec, ...], ...]

    def __add__(self, other: Terms) -> Terms:
        if not isinstance(other, Terms):
            return NotImplemented
        return Terms(self.products + other.products)

    def __radd__(self, other: int) -> Terms:
        # The built-in sum starts from 0.
        return self if other == 0 else NotImplemented

    def __mul__(self, other: Terms) -> Terms:
        if not isinstance(other, Terms):
            return NotImplemented
        ours, theirs = self.maximal(), other.maximal()
        if len(ours) * len(theirs) > _MAX_PRODUCTS:
            raise ValueError(f"The space is too large: it has over {_MAX_PRODUCTS:,} terms.")
        return Terms(tuple(tuple(dict.fromkeys(a + b)) for a in ours for b in theirs))

    def __pow__(self, order: int) -> Terms:
        return math.prod([self] * (_count(order, "The power of terms", 1, 64) - 1), start=self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Terms) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        return " + ".join(" * ".join(map(repr, product)) for product in self.maximal())

    @property
    def specs(self) -> list[MarginSpec]:
        """Each margin once, in the order of its first mention."""
        return list(dict.fromkeys(spec for product in self.products for spec in product))

    def spec_of(self, variable: Name) -> MarginSpec | None:
        """The margin of a variable, if the terms name it."""
        return next((spec for spec in self.specs if spec.variable == variable), None)

    def maximal(self) -> list[tuple[MarginSpec, ...]]:
        """The products that no other one implies."""
        return maximal_sets(self.products)

    def renamed(self, old: Name, new: Name) -> Terms:
        """The same space with another name for one variable."""

        def rename(spec: MarginSpec) -> MarginSpec:
            return replace(spec, variable=new) if spec.variable == old else spec

        return Terms(tuple(tuple(map(rename, product)) for product in self.products))

    def _key(self) -> frozenset[frozenset[MarginSpec]]:
        return frozenset(map(frozenset, self.maximal()))


def added(terms: Iterable[Terms]) -> Terms:
    """The sum of some terms, in linear time."""
    return Terms(tuple(product for each in terms for product in each.products))


def maximal_sets(tuples: Iterable[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """The tuples whose members no other tuple holds, each once and in the given order."""
    distinct: dict[frozenset[Any], tuple[Any, ...]] = {}
    holders: dict[Any, list[frozenset[Any]]] = {}
    for members in tuples:
        if (key := frozenset(members)) not in distinct:
            distinct[key] = members
            for member in key:
                holders.setdefault(member, []).append(key)
    return [
        members
        for key, members in distinct.items()
        if not any(key < other for other in (holders[members[0]] if members else distinct))
    ]


def spline(
    variable: Name,
    degree: int = 3,
    knots: ArrayLike | None = None,
    boundary: Boundary = None,
    extrapolation: str = "constant",
    *,
    monotone: str | None = None,
) -> Terms:
    """Piecewise polynomials with ``degree - 1`` continuous derivatives.

    Parameters
    ----------
    variable : str, int, RESPONSE or TIME
    degree : int, default=3
        0 gives step functions and 1 broken lines.
    knots : increasing sequence or int, optional
        The interior knots, or how many to place at the data's quantiles. By default their number
        grows with the rows.
    boundary : (low, high), optional
        Where the pieces end; an end that is None follows the data. For the variable of a density
        this is the support, and an end that is None is unbounded.
    extrapolation : {"constant", "linear"}, default="constant"
        How a covariate's spline continues beyond its boundary.
    monotone : {"increasing", "decreasing"}, optional
        Holds a main effect to this direction, exactly and everywhere.
    """
    title = f"spline({variable!r})"
    check_choice(extrapolation, f"The extrapolation of {title}", ("constant", "linear"))
    if monotone is not None:
        check_choice(monotone, f"monotone in {title}", ("increasing", "decreasing"))
    degree = _count(degree, f"The degree of {title}", 0, MAX_DEGREE)
    ends = _boundary(boundary, title)
    chosen = None if knots is None else _knots(knots, ends, title)
    return _single("spline", variable, degree, chosen, ends, extrapolation, monotone=monotone)


def linear(variable: Name, boundary: Boundary = None) -> Terms:
    """Straight lines. ``boundary`` matters only as the support of a density."""
    return _single("linear", variable, boundary=_boundary(boundary, f"linear({variable!r})"))


def polynomial(variable: Name, degree: int = 3, boundary: Boundary = None) -> Terms:
    """Polynomials up to ``degree``. ``boundary`` matters only as the support of a density."""
    title = f"polynomial({variable!r})"
    degree = _count(degree, f"The degree of {title}", 1, MAX_DEGREE)
    return _single("polynomial", variable, degree, boundary=_boundary(boundary, title))


def fourier(variable: Name, period: float, harmonics: int = 3) -> Terms:
    """Trigonometric polynomials: the first ``harmonics`` sines and cosines of a ``period``.

    A density of such a variable lives on ``[0, period]``. The period of a date is in days.
    """
    title = f"fourier({variable!r})"
    length = as_floats(period, f"The period of {title}")
    if length.ndim or length <= 0:
        raise ValueError(f"The period of {title} must be a positive number, not {period!r}.")
    harmonics = _count(harmonics, f"The harmonics of {title}", 1, MAX_HARMONICS)
    return _single("fourier", variable, period=float(length), harmonics=harmonics)


def factor(variable: Name) -> Terms:
    """All functions of a variable's categories, or of its distinct numbers.

    Neither its main effect nor its products with lines and factors are shrunk, so it suits a few
    well-filled levels, such as a trial's arms.
    """
    return _single("factor", variable)


def random(variable: Name | Sequence[Name], slope: Name | Sequence[Name] | None = None) -> Terms:
    """A random intercept: each level's effect is normal, with a variance that is estimated.

    It suits many or thinly filled levels. A new level gets the population's forecast. In a product,
    each level also has its own independent effects of the other terms.

    Parameters
    ----------
    variable : column, or several
        Each combination of their labels is a level, as in ``random(("school", "class"))``.
    slope : column or several, optional
        Each level also has its own slopes in these, correlated with its intercept and each other.
    """
    names, slopes = (
        tuple(_single("random", name).specs[0].variable for name in _several(each))
        for each in (variable, () if slope is None else slope)
    )
    if not names:
        raise ValueError("random() needs a column, but got none.")
    slope = slopes[0] if len(slopes) == 1 else slopes or None
    return _single("random", names[0], slope=slope, within=names[1:])


def _several(names: Any) -> tuple[Name, ...]:
    return tuple(names) if isinstance(names, list | tuple) else (names,)


def _single(kind: str, variable: Name, *options: Any, **named: Any) -> Terms:
    if isinstance(variable, bool) or not isinstance(variable, str | Integral | Role):
        raise TypeError(
            f"The variable of {kind}() must be a column's name or position, RESPONSE or TIME, "
            f"not {variable!r}."
        )
    if not isinstance(variable, Role):
        variable = str(variable) if isinstance(variable, str) else int(variable)
    return Terms(((MarginSpec(kind, variable, *options, **named),),))


def _count(value: Any, title: str, least: int, most: int) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise ValueError(f"{title} must be a whole number from {least} to {most}, not {value!r}.")
    return int(value)


def _boundary(boundary: Boundary, title: str) -> tuple[float, float]:
    given: Any = (None, None) if boundary is None else boundary
    if np.shape(given) == (2,):
        low, high = (
            free if end is None else float(as_floats(end, f"The boundary of {title}", finite=False))
            for end, free in zip(given, (-math.inf, math.inf), strict=True)
        )
        if low < high:
            return low, high
    raise ValueError(f"The boundary of {title} must be (low, high), low < high, not {boundary!r}.")


def _knots(knots: ArrayLike, ends: tuple[float, float], title: str) -> tuple[float, ...] | int:
    if np.ndim(knots) == 0:
        return _count(knots, f"The number of knots of {title}", 0, 10**9)
    points = as_floats(knots, f"The knots of {title}")
    if points.ndim != 1 or (np.diff(points) <= 0).any():
        raise ValueError(f"The knots of {title} must be sorted and distinct, but are {points}.")
    if ((points <= ends[0]) | (points >= ends[1])).any():
        raise ValueError(f"The knots of {title} must lie strictly inside its boundary {ends}.")
    return tuple(points.tolist())
