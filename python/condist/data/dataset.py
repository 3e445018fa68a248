"""The arguments of ``fit``, read once."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from condist._typing import Floats, Integers, Table
from condist.data.arguments import (
    as_array,
    as_vector,
    as_weights,
    check_aligned,
    titled,
)
from condist.data.blank_rows import missing_rows
from condist.data.cells import distinct_cells, is_missing
from condist.data.clock import Clock
from condist.data.columns import take_apart
from condist.data.find_clock import find_clock
from condist.data.notes import notes_on
from condist.data.schema import Schema, labels_of, position_of
from condist.data.training import TrainingTable

#: Checks an array, given what errors call it, and returns an entry for each row.
type Reader = Callable[[NDArray[Any], str], NDArray[Any]]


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
        missing: str = "error",
        weight_type: str = "relative",
        time: str | int | None = None,
        series: Collection[str | int] = (),
        offset_column: str | int | None = None,
        size_column: Mapping[str, str | int] = {},
        uses: Callable[[list[str]], Collection[int]] | None = None,
    ) -> Self:
        """``uses`` gives the positions of the columns that the model needs, from all labels.

        ``size_column`` maps a parameter to a column that, like the offset's, is never missing.
        """
        given = {"y": y, "sample_weight": sample_weight, "groups": groups, "offset": offset}
        check_aligned({"X": X} | given)
        columns = take_apart(X, allow_vector)
        labels = labels_of(columns.names, columns.shape[1])
        roles = size_column if offset_column is None else {"offset": offset_column, **size_column}
        complete = tuple(position_of(own, labels, name) for name, own in roles.items())
        named = [labels.index(str(name)) for name in (time, *series) if name in labels]
        named += [name for name in (time, *series) if isinstance(name, int)]
        used = (
            None if uses is None else {*uses(labels), *complete, *(j % len(labels) for j in named)}
        )
        table = TrainingTable.read(columns, () if missing == "ignore" else used)

        arrays = {
            name: _by_row(v, name, columns.shape[0]) for name, v in given.items() if v is not None
        }
        is_kept = np.ones(columns.shape[0], bool)
        if missing != "error" and "y" in arrays and len(empty := table.empty_rows()):
            is_kept[empty[missing_rows(arrays["y"][empty])]] = False
            # A real row stands in for the empty ones, so that errors give the right row numbers.
            stand_ins = np.where(is_kept, np.arange(len(is_kept)), is_kept.argmax())
            arrays = {name: array[stand_ins] for name, array in arrays.items()}
        if (weights := as_weights(arrays.get("sample_weight"), len(is_kept))) is not None:
            is_kept &= weights > 0
        rows = None if is_kept.all() else np.flatnonzero(is_kept)

        def kept(name: str, read: Reader) -> Any:
            return (
                _taken(read(arrays[name], titled(name, given[name])), rows)
                if name in arrays
                else None
            )

        target, is_frequency = kept("y", read_target), weight_type == "frequency"
        weights, unit = _scaled(_taken(weights, rows), is_frequency)
        clock, times = find_clock(time, X, table, labels, rows, used)
        schema, matrix = table.learn(rows, weights, is_frequency, missing, used, complete)
        return cls(
            replace(
                schema,
                notes=notes_on(schema, table, used, clock),
                clock=clock,
                size=len(matrix) if weights is None else float(weights.sum()),
            ),
            matrix,
            np.empty(0) if target is None else target,
            weights,
            is_frequency,
            unit,
            kept("groups", _group_numbers),
            times,
            kept("offset", as_vector) if offset_column is None else matrix[:, complete[0]].copy(),
            rows,
        )

    def __len__(self) -> int:
        return len(self.matrix)

    @property
    def clock(self) -> Clock | None:
        """Where `time` came from."""
        return self.schema.clock

    @property
    def timed_clock(self) -> Clock:
        """`clock`, where the rows are known to have one."""
        assert self.schema.clock is not None
        return self.schema.clock

    @property
    def times(self) -> Floats:
        """`time`, where the rows are known to have one."""
        assert self.time is not None
        return self.time

    def with_calendar(self, with_waves: bool) -> Self:
        """With a column for the phase of each cycle, and perhaps for its cosine and its sine."""
        if self.time is None or self.clock is None or not self.clock.calendar.cycles:
            return self
        schema = self.schema.with_calendar(with_waves)
        matrix = np.vstack([self.matrix.T, schema.calendar_columns(self.time)]).T
        return replace(self, schema=schema, matrix=matrix)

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

    @property
    def counts(self) -> Floats:
        """How many observations each row stands for."""
        return self.row_weights if self.is_frequency else np.ones(len(self))

    @cached_property
    def size(self) -> float:
        """The number of observations, which is the sum of the weights."""
        return float(len(self) if self.weights is None else self.weights.sum())

    def total(self, values: Floats) -> float:
        """The weighted sum."""
        return float((values if self.weights is None else self.weights * values).sum())

    def mean(self, values: Floats) -> float:
        return self.total(values) / self.size


def _by_row(values: Any, name: str, rows: int) -> NDArray[Any]:
    if (array := as_array(values, name)).shape[:1] != (rows,):
        raise ValueError(f"{name} has shape {array.shape}, but X has {rows} rows.")
    return array


def _taken(values: Any, rows: Integers | None) -> Any:
    return values if values is None or rows is None else values[rows]


def _scaled(weights: Floats | None, is_frequency: bool) -> tuple[Floats | None, float]:
    if weights is None:
        return None, 1.0
    unit = 1.0
    if not is_frequency:
        relative = np.maximum(weights / weights.max(), 1e-150)
        unit, weights = float(weights.max() * relative.mean()), relative / relative.mean()
    elif (weights != np.rint(weights)).any() or weights.max() > 2**53 / len(weights):
        raise ValueError(
            "weight_type='frequency' counts copies of rows, so sample_weight must hold whole "
            "numbers, with a sum below 2**53. Use weight_type='relative' for other weights."
        )
    return None if (weights == 1).all() else weights, unit


def read_groups(groups: ArrayLike, rows: int) -> Integers:
    return _group_numbers(_by_row(groups, "groups", rows), "groups")


def _group_numbers(groups: NDArray[Any], name: str) -> Integers:
    """In the order of the labels, so that the order of the rows has no effect."""
    distinct, positions = distinct_cells(groups.reshape(len(groups), -1).squeeze(1), name)
    if any(map(is_missing, distinct)):
        raise ValueError(f"{name} has a missing value. Give each row a group, or one of its own.")
    return np.unique(list(map(str, distinct)), return_inverse=True)[1][positions]
