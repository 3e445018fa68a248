"""Partial orders on the columns of X, each as the componentwise order of some coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from condist._typing import Floats, Table
from condist.data import Dataset, Schema, check_choice
from condist.data.schema import position_of
from condist.index.model import ColumnIndex, Index

ORDERS = "componentwise", "stochastic", "increasing_convex"
#: One order for all columns, or groups of columns, each with its own.
type Order = str | Sequence[tuple[str, Any]]


@dataclass(frozen=True, repr=False, eq=False)
class OrderIndex(Index, kind="order_index"):
    """Maps rows to points, so that one row precedes another if no coordinate is larger."""

    #: The columns that are compared one by one.
    columns: list[ColumnIndex]
    #: The order and the positions of each group of exchangeable columns.
    groups: list[tuple[str, list[int]]]
    sign: float

    @classmethod
    def fit(cls, data: Dataset, groups: list[tuple[str, list[int]]], sign: float) -> Self:
        grouped = {j for _, members in groups for j in members}
        single = [j for j in range(data.schema.width) if j not in grouped]
        return cls([ColumnIndex.fit(data, sign, j) for j in single], groups, sign)

    def __call__(self, X: Table, matrix: Floats, schema: Schema, threads: int) -> Floats:
        parts = [column(X, matrix, schema, threads) for column in self.columns]
        with np.errstate(over="ignore", invalid="ignore"):
            for order, members in self.groups:
                falling = np.sort(_completed(matrix, schema, members), descending=True)
                parts.append(self.sign * (falling if order == "stochastic" else falling.cumsum(1)))
        if not np.isfinite(points := np.column_stack(parts)).all():
            raise ValueError("X is so large that the sums of its columns overflow. Rescale them.")
        return points


def exchangeable_groups(order: Order, schema: Schema) -> list[tuple[str, list[int]]]:
    """Check the parameter ``order``, and give its groups that are not componentwise."""
    labels, groups, taken = schema.labels[: schema.width], [], set()
    pairs = [(order, range(schema.width))] if isinstance(order, str) else order
    if not isinstance(pairs, list | tuple) or not all(
        isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs
    ):
        raise ValueError(
            f"order must be one of {', '.join(map(repr, ORDERS))}, or a list of pairs "
            f"(order, columns), not {order!r}."
        )
    for name, columns in pairs:
        check_choice(name, "order", ORDERS)
        listed = (
            list(columns) if np.iterable(columns) and not isinstance(columns, str) else [columns]
        )
        if not (members := [position_of(column, labels, "order") for column in listed]):
            raise ValueError(f"order has a group {name!r} without columns.")
        for j in members:
            if j in taken:
                raise ValueError(
                    f"order names column {labels[j]!r} twice, but it can be in one group only."
                )
            taken.add(j)
        members = [j for j in members if schema.kinds[j] != "unused"]
        if name != "componentwise" and len(members) > 1:
            if coded := [labels[j] for j in members if schema.levels[j]]:
                raise ValueError(f"The order {name!r} needs numbers, but {coded} hold categories.")
            groups.append((str(name), members))
    return groups


def _completed(matrix: Floats, schema: Schema, members: list[int]) -> Floats:
    """Exchangeable columns, with each gap filled by the median of the others in its row."""
    values, is_gap = matrix[:, members], np.zeros((len(matrix), len(members)), bool)
    for place, j in enumerate(schema.gaps, schema.width):
        if j in members:
            is_gap[:, members.index(j)] = matrix[:, place] > 0
    rows = is_gap.any(axis=1) & ~is_gap.all(axis=1)
    known = np.where(is_gap, np.nan, values)[rows]
    medians = np.nanmedian(known, axis=1, keepdims=True)
    values[rows] = np.where(is_gap[rows], medians, values[rows])
    return values
