"""Turns terms and training data into a space: finds the variables and fills in their margins."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from math import ceil, isfinite, prod

import numpy as np

from condist.data import MAX_CATEGORIES
from condist.splines.space import bases
from condist.splines.space.knots import (
    WIDEST,
    fence_outliers,
    follow_tails,
    quantile_breaks,
    separated,
)
from condist.splines.space.margin import Margin
from condist.splines.space.tensor import Space, Term
from condist.splines.space.variables import Variable
from condist.terms import MarginSpec, Role, Terms, maximal_sets

#: The most local functions. The solver holds about ten square matrices of this size.
MAX_FUNCTIONS = 6000
#: Automatic knots thin out to keep the coefficients below this, since time goes as their cube.
COMFORTABLE = 700
#: The limits of the Rust core: its quadrature, and its 16-bit numbers of cells.
_MAX_INTEGRATED_DEGREE = 15
_MAX_CELLS = 50_000
_ROWS_WORTH_THREADS = 100_000


class TooLargeError(ValueError):
    """The space is beyond the limits."""


@dataclass(frozen=True)
class Layout:
    """Terms whose variables have been found among the columns."""

    #: For each margin the position of its column, and what was asked of it.
    positions: tuple[int, ...]
    specs: tuple[MarginSpec, ...]
    products: tuple[Term, ...]
    has_axis: bool

    @classmethod
    def find(
        cls, terms: Terms, labels: Sequence[str], role: Role | None, axis: int | None
    ) -> "Layout":
        """``role`` names the column at position ``axis``, which becomes the last margin."""
        specs: dict[int, MarginSpec] = {}
        place: dict[MarginSpec, int] = {}
        for spec in terms.specs:
            is_axis = axis is not None and spec.variable == role
            place[spec] = position = axis or 0 if is_axis else position_of(spec, labels)
            known = specs.setdefault(position, spec)
            if vars(known) | {"variable": None} != vars(spec) | {"variable": None}:
                raise ValueError(
                    f"The variable {spec.variable!r} has two different margins, {known} and "
                    f"{spec}. Give it the same one in every term."
                )
        if axis is not None and axis not in specs:
            raise ValueError(
                f"The terms must include {role}, as in spline({role}), but are {terms}."
            )
        positions = sorted(specs, key=lambda position: position == axis)
        rank = {position: k for k, position in enumerate(positions)}
        products = (tuple(sorted({rank[place[s]] for s in product})) for product in terms.products)
        ordered = tuple(specs[position] for position in positions)
        return cls(tuple(positions), ordered, tuple(maximal_sets(products)), axis is not None)

    def build(
        self, columns: Sequence[Variable], size: float, detail: Mapping[int, float], threads: int
    ) -> Space:
        """The space on these data, where ``size`` observations inform the fit.

        ``detail`` multiplies the automatic knots of some variables, by their positions.
        """
        used = [columns[position] for position in self.positions]
        if threads > 1 and len(used) > 1 and len(used[0].values) >= _ROWS_WORTH_THREADS:
            # If memory is too short for a thread, the loop below sorts them.
            with suppress(RuntimeError), ThreadPoolExecutor(threads) as pool:
                list(pool.map(lambda variable: variable.sample, used))
        for spec, column in zip(self.specs, used, strict=True):
            _check(spec, column)

        orders = [1] * len(used)
        for product in self.products:
            curved = sum(self.specs[j].kind == "spline" for j in product)
            for j in product:
                orders[j] = max(orders[j], curved)
        # The paper's rate for twice differentiable functions. The factors are generous, since a
        # penalty undoes a surplus, but less so in products, whose size multiplies.
        wanted = [
            size ** (1 / (4 + order))
            * (2.2 if order == 1 else 1.3)
            * columns[j].detail
            * detail.get(j, 1)
            for order, j in zip(orders, self.positions, strict=True)
        ]
        counts, sizes = self._thin(wanted, used)
        self._check_size(sizes, used)
        margins = (
            _margin(spec, column, count, 40 if order == 1 else 4)
            for spec, column, count, order in zip(self.specs, used, counts, orders, strict=True)
        )
        space = Space(tuple(margins), self.products, self.has_axis)
        self._check_size([margin.dimension for margin in space.margins], used)
        return space

    def _thin(self, wanted: list[float], used: Sequence[Variable]) -> tuple[list[int], list[int]]:
        """As many of the wanted knots as are affordable, and the dimensions that they give."""

        def coefficients(sizes: list[int]) -> int:
            return sum(prod(sizes[j] for j in product) for product in self.products)

        fewest = coefficients(list(map(_dimension, self.specs, used, [0] * len(used))))
        affordable = max(COMFORTABLE, fewest + COMFORTABLE // 2)
        for share in 0.85 ** np.arange(30):
            counts = [round(share * count) for count in wanted]
            sizes = list(map(_dimension, self.specs, used, counts))
            if coefficients(sizes) <= affordable and self._count_functions(sizes) <= MAX_FUNCTIONS:
                break
        return counts, sizes

    def _count_functions(self, sizes: list[int]) -> int:
        axis = len(sizes) - 1 if self.has_axis else None
        blocks = maximal_sets(tuple(j for j in p if j != axis) for p in self.products)
        return sum(prod(sizes[j] for j in b) for b in blocks) * (sizes[-1] if self.has_axis else 1)

    def _check_size(self, sizes: list[int], used: Sequence[Variable]) -> None:
        if (total := self._count_functions(sizes)) > MAX_FUNCTIONS:
            largest = max(self.products, key=lambda product: prod(sizes[j] for j in product))
            raise TooLargeError(
                f"The space is too large for memory: it needs {total:,} basis functions, and the "
                f"limit is {MAX_FUNCTIONS:,}. Its largest term is "
                f"{':'.join(used[j].label for j in largest)}, with "
                f"{prod(sizes[j] for j in largest):,}. Use fewer knots, terms or interactions."
            )


def check_unambiguous(terms: Terms, labels: Sequence[str]) -> None:
    """Refuse a number that is the position of one column and the name of another."""
    for spec in terms.specs:
        name = str(spec.variable)
        is_both = isinstance(spec.variable, int) and name in labels
        if is_both and (other := labels[position_of(spec, labels)]) != name:
            raise ValueError(
                f"The term {spec} could mean the column named {name}, or the one at that "
                f"position. Write {name!r} or {other!r}, as text."
            )


def position_of(spec: MarginSpec, labels: Sequence[str]) -> int:
    """Which column a margin names."""
    variable = spec.variable
    if isinstance(variable, Role):
        raise ValueError(f"The term {spec} names {variable}, which is no variable of this model.")
    if isinstance(variable, int) and -len(labels) <= variable < len(labels):
        return variable % len(labels)
    if (name := str(variable).strip()) in labels:
        return labels.index(name)
    shown = ", ".join(map(repr, labels[:20])) + ", ..." * (len(labels) > 20)
    raise ValueError(f"The term {spec} names the unknown column {variable!r}. X has {shown}.")


def _check(spec: MarginSpec, column: Variable) -> None:
    if column.categories is not None and spec.kind != "factor":
        raise ValueError(f"{column.label!r} holds categories, so {spec} must be a factor().")
    if spec.kind == "factor" and column.sample.count_distinct(MAX_CATEGORIES + 1) > MAX_CATEGORIES:
        raise ValueError(f"{spec} has more than {MAX_CATEGORIES} levels, which is the limit.")
    if column.use == "covariate":
        return
    if spec.kind == "factor":
        raise ValueError(f"A {column.use} needs a continuous variable, but has {spec}.")
    if spec.degree > _MAX_INTEGRATED_DEGREE or spec.extrapolation != "constant":
        raise ValueError(
            f"The variable of a {column.use} takes a degree up to {_MAX_INTEGRATED_DEGREE} and no "
            f"extrapolation, but has {spec}."
        )
    low, high = spec.support
    least, greatest = column.sample.values[[0, -1]]
    if column.use == "density" and (least < low or greatest > high):
        raise ValueError(
            f"{column.label} holds {least if least < low else greatest:g}, which lies outside the "
            f"support [{low:g}, {high:g}] that {spec} states."
        )


def _dimension(spec: MarginSpec, column: Variable, automatic_knots: int) -> int:
    """The dimension that `_margin` will give, apart from a few knots that it may add or drop."""
    if spec.is_automatic:
        return column.sample.count_distinct(automatic_knots + spec.degree + 1)
    if spec.kind == "spline":
        return (
            spec.degree
            + 1
            + (len(spec.knots) if isinstance(spec.knots, tuple) else spec.knots or 0)
        )
    if spec.kind == "factor":
        return column.sample.count_distinct(MAX_CATEGORIES)
    return {"linear": 2, "polynomial": spec.degree + 1}.get(spec.kind, 2 * spec.harmonics + 1)


def _margin(spec: MarginSpec, column: Variable, automatic_knots: int, tail_knots: int) -> Margin:
    label, sample, is_covariate = column.label, column.sample, column.use == "covariate"
    if spec.kind == "factor":
        levels = sample.distinct()
        names = column.categories or tuple(f"{level:g}" for level in levels)
        return Margin.from_levels(label, column.position, levels, names)
    if spec.period is not None:
        return _fourier(spec, column, spec.period)

    low, high = column.span or sample.values[[0, -1]]
    low = spec.boundary[0] if isfinite(spec.boundary[0]) else min(low, spec.boundary[1])
    high = spec.boundary[1] if isfinite(spec.boundary[1]) else max(high, low)
    if not high / 2 - low / 2 > 4 * np.spacing(abs(low)):
        if is_covariate:
            return Margin.constant(label, column.position)
        reach = 1e-6 * (abs(low) or 1)
        low, high = max(low - reach, spec.boundary[0]), min(high + reach, spec.boundary[1])
    if not is_covariate and high / 2 - low / 2 > 1e150:
        raise ValueError(f"{label} spans {low:g} to {high:g}, which is too wide. Rescale it.")
    # A density shrinks toward the normal, and anything else toward a line.
    free_degree, ends = 2 if column.use == "density" else 1, (float(low), float(high))
    if spec.kind != "spline":
        table = bases.legendre_polynomials(1 if spec.kind == "linear" else spec.degree)
        tails = spec.degree if is_covariate else 0
        return Margin.from_pieces(
            label,
            column.position,
            spec.kind,
            np.array(ends),
            table,
            free_degree=free_degree,
            tail_degree=tails,
        )

    degree = spec.degree
    if isinstance(spec.knots, tuple):
        breaks = separated(np.array(spec.knots), ends)
    else:
        count = automatic_knots if spec.knots is None else spec.knots
        breaks = quantile_breaks(sample, count, ends, degree)
        if spec.knots is None and is_covariate:
            breaks, degree = fence_outliers(breaks, sample), sample.count_distinct(degree + 1) - 1
        elif spec.knots is None:
            breaks = follow_tails(breaks, sample, tail_knots)
    # The cell that reaches out to a wild value must not make all others stiff.
    widest = 0 if column.marks_peaks else WIDEST if is_covariate else np.inf
    table, tails = bases.b_splines(breaks, degree), int(spec.extrapolation == "linear")
    return Margin.from_pieces(
        label,
        column.position,
        "spline",
        breaks,
        table,
        free_degree=free_degree,
        tail_degree=tails,
        widest=widest,
    )


def _fourier(spec: MarginSpec, column: Variable, period: float) -> Margin:
    # An integral runs along the line, so a hazard gets pieces for all of its periods.
    low, high = column.span or (0.0, period)
    cells = ceil(bases.CELLS_PER_WAVE * spec.harmonics * (high - low) / period)
    if cells > _MAX_CELLS:
        raise ValueError(f"{column.label} runs through too many periods of {spec}.")
    breaks = np.linspace(low, high, max(cells, 4 * spec.harmonics) + 1)
    table = bases.waves(2 * np.pi * breaks / period, spec.harmonics)
    wraps = period if column.use == "covariate" else None
    return Margin.from_pieces(
        column.label, column.position, "fourier", breaks, table, free_degree=0, period=wraps
    )
