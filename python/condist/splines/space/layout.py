"""Turns terms and training data into a space: finds the variables and fills in their margins."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from math import prod

import numpy as np

from condist.splines.space.filling import Resolution, check_spec, dimension_of, margin_of
from condist.splines.space.overlap import disentangled
from condist.splines.space.tensor import Space, Term
from condist.splines.space.variables import Variable
from condist.terms import MarginSpec, Role, Terms, maximal_sets

#: The most local functions. The solver holds about ten square matrices of this size.
MAX_FUNCTIONS = 6000
#: Automatic knots thin out to keep the coefficients below this, since time goes as their cube.
COMFORTABLE = 700
#: The most knots in the tails of an axis, and the most where each costs many coefficients.
_TAIL_KNOTS, _FEW_TAIL_KNOTS = 40, 4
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
    ) -> Layout:
        """``role`` names the column at position ``axis``, which becomes the last margin."""
        # A column is the same under its name and its position.
        margins: dict[tuple[int, MarginSpec], MarginSpec] = {}
        keys = {}
        for spec in terms.specs:
            is_axis = axis is not None and spec.variable == role
            position = axis or 0 if is_axis else position_of(spec, labels)
            keys[spec] = position, replace(spec, variable=position)
            margins.setdefault(keys[spec], spec)
        rank = {key: k for k, key in enumerate(sorted(margins, key=lambda key: key[0] == axis))}
        positions = tuple(position for position, _ in rank)
        if axis is not None and axis not in positions:
            raise ValueError(
                f"The terms must include {role}, as in spline({role}), but are {terms}."
            )
        products = (tuple(sorted({rank[keys[s]] for s in product})) for product in terms.products)
        ordered = tuple(margins[key] for key in rank)
        return cls(positions, ordered, tuple(maximal_sets(products)), axis is not None)

    @cached_property
    def orders(self) -> list[int]:
        """For each margin, the most splines in a product that holds it."""
        orders = [1] * len(self.specs)
        for product in self.products:
            curved = sum(self.specs[j].kind == "spline" for j in product)
            for j in product:
                orders[j] = max(orders[j], curved)
        return orders

    def build(
        self, columns: Sequence[Variable], size: float, resolution: Resolution, threads: int
    ) -> Space:
        """The space on these data, where ``size`` observations inform the fit."""
        used = [columns[position] for position in self.positions]
        if threads > 1 and len(used) > 1 and len(used[0].values) >= _ROWS_WORTH_THREADS:
            # If memory is too short for a thread, the loop below sorts them.
            with suppress(RuntimeError), ThreadPoolExecutor(threads) as pool:
                list(pool.map(lambda variable: variable.sample, used))
        for j, spec, column in zip(self.positions, self.specs, used, strict=True):
            check_spec(spec, column)
            if column.use != "covariate" and (first := self.specs[self.positions.index(j)]) != spec:
                raise ValueError(
                    f"The variable of a {column.use} has two different margins, {first} and "
                    f"{spec}. Give it the same one in every term."
                )

        for j in {j for product in self.products if len(product) > 1 for j in product}:
            if self.specs[j].monotone:
                raise ValueError(
                    f"{self.specs[j]} is in a product, but only a main effect can be monotone. "
                    "In a conditional density, or with over two classes, all effects are products."
                )
        orders = self.orders
        # The paper's rate for twice differentiable functions. The factors are generous, since a
        # penalty undoes a surplus, but less so in products, whose size multiplies.
        wanted = [
            size ** (1 / (4 + order))
            * (2.2 if order == 1 else 1.3)
            * columns[j].detail
            # Ordered coefficients cannot rise as steeply as free ones on the same knots.
            * (2 if spec.monotone else 1)
            * resolution.detail.get(j, 1)
            for order, j, spec in zip(orders, self.positions, self.specs, strict=True)
        ]
        counts, sizes = self._thin(wanted, used, resolution)
        self._check_size(sizes, used)
        room = self._room_for_tails(sizes)
        tails = (min(room, _TAIL_KNOTS if order == 1 else _FEW_TAIL_KNOTS) for order in orders)
        margins = map(margin_of, self.specs, used, repeat(resolution), counts, tails)
        space = Space(tuple(margins), self.products, self.has_axis, resolution.is_stated)
        space = disentangled(space)
        self._check_size([margin.dimension for margin in space.margins], used)
        return space

    def _thin(
        self, wanted: list[float], used: Sequence[Variable], resolution: Resolution
    ) -> tuple[list[int], list[int]]:
        """As many of the wanted knots as are affordable, and the dimensions that they give."""

        def dimensions(counts: list[int]) -> list[int]:
            return list(map(dimension_of, self.specs, used, repeat(resolution), counts))

        fewest = self._count_coefficients(dimensions([0] * len(used)))
        affordable = max(COMFORTABLE, fewest + COMFORTABLE // 2)
        for share in 0.85 ** np.arange(30):
            counts = [round(share * count) for count in wanted]
            sizes = dimensions(counts)
            if (
                self._count_coefficients(sizes) <= affordable
                and self._count_functions(sizes) <= MAX_FUNCTIONS
            ):
                break
        return counts, sizes

    def _room_for_tails(self, sizes: list[int]) -> int:
        """How many more knots the last margin may take: a few if they fit, and any affordable."""
        last, taken = sizes[-1] if sizes else 0, self._count_coefficients(sizes)
        fitting = last * MAX_FUNCTIONS // max(self._count_functions(sizes), 1) - last - 1
        each = max(self._count_coefficients([*sizes[:-1], last + 1]) - taken, 1)
        return max(min(fitting, max((COMFORTABLE - taken) // each, _FEW_TAIL_KNOTS)), 0)

    def _count_coefficients(self, sizes: list[int]) -> int:
        return sum(prod(sizes[j] for j in product) for product in self.products)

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
    for name in str(variable), str(variable).strip():
        if name in labels:
            return labels.index(name)
    shown = ", ".join(map(repr, labels[:20])) + ", ..." * (len(labels) > 20)
    raise ValueError(f"The term {spec} names the unknown column {variable!r}. X has {shown}.")
