"""The arguments of ``fit``, read once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from condist._typing import Floats, Integers, Table
from condist.data.arguments import are_counts, as_array, as_vector, as_weights, titled
from condist.data.cells import distinct_cells
from condist.data.columns import check_aligned
from condist.data.schema import Schema

#: Checks an array, given what errors call it, and returns an entry for each row.
Reader: TypeAlias = Callable[[NDArray[Any], str], NDArray[Any]]


@dataclass(frozen=True, repr=False, eq=False)
class Dataset:
    """The training rows of positive weight. Every array has an entry for each of them."""

    schema: Schema
    matrix: Floats
    #: Empty if the model has no y.
    target: NDArray[Any]
    #: Counts of copies if `is_frequency`, and else relative weights with mean 1. None if all are 1.
    weights: Floats | None = None
    is_frequency: bool = False
    #: The weight, as the user gave it, that is now 1.
    weight_unit: float = 1.0
    #: The user's groups, numbered from 0.
    groups: Integers | None = None
    time: Floats | None = None
    offset: Floats | None = None
    #: Where each row stood in X. None if all rows are here, in their order.
    rows: Integers | None = None

    @classmethod
    def read(
        cls,
        X: Table,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        read_target: Reader = as_vector,
        allow_vector: bool = False,
        is_read: bool = True,
    ) -> Self:
        check_aligned(
            {"X": X, "y": y, "sample_weight": sample_weight, "groups": groups, "offset": offset}
        )
        schema, matrix = Schema.learn(X, allow_vector=allow_vector) if is_read else Schema.unread(X)
        weights, rows = as_weights(sample_weight, length := len(matrix)), None
        if weights is not None and not weights.all():
            rows = np.flatnonzero(weights)
            (schema, matrix), weights = schema.without_unused_levels(matrix[rows]), weights[rows]

        def kept(values: ArrayLike | None, name: str, read: Reader) -> Any:
            if values is None:
                return None
            if (array := as_array(values, name)).shape[:1] != (length,):
                raise ValueError(f"{name} has shape {array.shape}, but X has {length} rows.")
            return read(array if rows is None else array[rows], titled(name, values))

        is_frequency, unit = weights is None or are_counts(weights), 1.0
        if weights is not None and not is_frequency:
            relative = np.maximum(weights / weights.max(), 1e-150)
            unit, weights = weights.max() * relative.mean(), relative / relative.mean()
        return cls(
            schema,
            matrix,
            np.empty(0) if y is None else kept(y, "y", read_target),
            None if weights is None or (weights == 1).all() else weights,
            is_frequency,
            unit,
            groups=kept(groups, "groups", lambda values, name: distinct_cells(values, name)[1]),
            offset=kept(offset, "offset", as_vector),
            rows=rows,
        )

    def __len__(self) -> int:
        return len(self.matrix)

    def take(self, rows: Integers, shares: Floats | None = None) -> Self:
        """Some rows, which may repeat, each with its weight or with a share of it."""
        names = "matrix", "target", "weights", "groups", "time", "offset"
        arrays = {name: getattr(self, name) for name in names}
        taken = {name: a[rows] for name, a in arrays.items() if a is not None and len(a)}
        if shares is not None:
            taken["weights"] = self.row_weights[rows] * shares
        return replace(self, **taken, rows=rows if self.rows is None else self.rows[rows])

    @cached_property
    def row_weights(self) -> Floats:
        """The weights, as an array even if they are all 1."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @cached_property
    def size(self) -> float:
        """The number of observations, which is the sum of the weights."""
        return float(len(self) if self.weights is None else self.weights.sum())

    def total(self, values: Floats) -> float:
        """The weighted sum."""
        return float((values if self.weights is None else self.weights * values).sum())

    def mean(self, values: Floats) -> float:
        return self.total(values) / self.size
