"""Takes tables of every library apart into NumPy columns."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pyarrow, is_pandas_dataframe, is_pandas_series
from numpy.typing import NDArray

from condist._typing import Floats, Integers, Table
from condist.data import cells
from condist.data.arguments import as_array, read_numbers, titled

#: Up to this many rows, a call into a table library costs more than reading cell by cell.
_FEW_ROWS = 32
#: What the readers of files call a column whose heading is blank.
_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?|_duplicated_\d+|__UNNAMED__\d+")
#: What pyarrow calls the index of a pandas table.
_ROW_INDEX = re.compile(r"__index_level_\d+__")


@dataclass
class Column:
    """One column, before its values are interpreted."""

    #: What errors call it.
    title: str
    #: A value for each row or, with ``positions``, the distinct values.
    values: NDArray[Any]
    positions: Integers | None = None
    #: Whether its type says that it holds categories.
    is_categorical: bool = False
    #: Whether ``values`` are dates that were converted to UTC.
    has_time_zone: bool = False

    def __len__(self) -> int:
        return len(self.values if self.positions is None else self.positions)

    def distinct(self) -> tuple[list[Any], Integers]:
        """The distinct cells, and each row's position among them."""
        if self.positions is not None:
            return self.values.tolist(), self.positions
        distinct, self.positions = cells.distinct_cells(self.values, self.title)
        self.values = np.fromiter(distinct, object, len(distinct))
        return distinct, self.positions

    def numbers(self) -> tuple[Floats, cells.Kind]:
        """A number for each row, NaN where it is missing, and what the numbers stand for."""
        numbers, kind = read_numbers(self.values, self.title)
        by_row = numbers if self.positions is None else numbers[self.positions]
        return by_row, "dates with a time zone" if self.has_time_zone else kind


@dataclass
class Columns:
    """A table taken apart."""

    names: tuple[str, ...] | None
    #: A transposed matrix if the table was one, so that it need not be copied.
    parts: NDArray[Any] | list[Column]
    #: What errors call a table that was a vector.
    vector_title: str | None = None

    def __len__(self) -> int:
        return len(self.parts)

    def __getitem__(self, j: int) -> Column:
        if isinstance(self.parts, list):
            return self.parts[j]
        return Column(self.vector_title or title_of(self.names, j), self.parts[j])

    @property
    def is_numeric_matrix(self) -> bool:
        return isinstance(self.parts, np.ndarray) and self.parts.dtype.kind in "biuf"


def title_of(names: Sequence[str] | None, j: int) -> str:
    """What errors call a column."""
    return f"X column {names[j]!r}" if names else f"X column {j}"


def take_apart(X: Table, allow_vector: bool, wanted: tuple[str, ...] | None = None) -> Columns:
    """The ``wanted`` columns of a table with names, or else all that hold data."""
    if is_pandas_dataframe(X) and X.shape[1]:
        return _take_apart_pandas(X, wanted)
    if (arrow := get_pyarrow()) and isinstance(X, arrow.Table | arrow.RecordBatch) and X.shape[1]:
        return _take_apart_arrow(X if isinstance(X, arrow.Table) else arrow.table(X), wanted)
    if not isinstance(X, np.ndarray):
        frame = nw.from_native(X, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            raise TypeError("X is a lazy table. Call .collect() on it first.")
        if isinstance(frame, nw.DataFrame) and (headings := frame.columns):
            return _select(
                headings, wanted, lambda j, t: _from_series(frame.get_column(headings[j]), t)
            )
    array = as_array(X, "X")
    if fields := array.dtype.names:
        return _select(fields, wanted, lambda j, title: _from_array(array[fields[j]], title))
    if array.ndim == 1 and allow_vector:
        series = X if X is array else nw.from_native(X, allow_series=True, pass_through=True)
        title = titled("X", X)
        if isinstance(series, nw.Series) and _has_time_zone(series.dtype):
            return Columns(None, [_from_series(series, title)])
        return Columns(None, array[None], title)
    if array.ndim != 2:
        raise ValueError(
            f"X must have rows and columns, but has shape {array.shape}. Reshape your data with "
            "X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    if array.shape[1] == 0:
        raise ValueError(
            f"X has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required."
        )
    return Columns(None, array.T)


def check_aligned(arguments: Mapping[str, object]) -> None:
    """Rows pair by position, so refuse pandas objects whose labels pair them in another way."""
    labelled: dict[str, Any] = {
        name: value.index
        for name, value in arguments.items()
        if is_pandas_series(value) or is_pandas_dataframe(value)
    }
    for (name, own), (other, theirs) in pairwise(labelled.items()):
        is_comparable = len(own) == len(theirs) and own.nlevels == theirs.nlevels
        if is_comparable and not own.equals(theirs) and own.symmetric_difference(theirs).empty:
            raise ValueError(
                f"{titled(other, arguments[other])} has the index labels of {name} in another "
                f"order. Pass {other}.loc[{name}.index] to pair the rows by label, or "
                f"{other}.to_numpy() to pair them by position."
            )


def _select(
    headings: Sequence[Any], wanted: tuple[str, ...] | None, fetch: Callable[[int, str], Column]
) -> Columns:
    """Find columns by their headings, which may carry stray spaces."""
    names = _trimmed(headings)
    if wanted is None:
        wanted = _named(names, fetch)
    place = {name: j for j, name in enumerate(names)}
    if missing := [name for name in wanted if name not in place]:
        raise ValueError(f"X lacks columns that it had at fit: {missing}. It has {list(names)}.")
    if len(place) < len(names):
        counts = Counter(names)
        if repeated := [name for name in wanted if counts[name] > 1]:
            raise ValueError(f"X has two columns named {repeated[0]!r}.")
    return Columns(
        wanted, [fetch(place[name], title_of(wanted, j)) for j, name in enumerate(wanted)]
    )


def _trimmed(headings: Sequence[Any]) -> tuple[str, ...]:
    return tuple([str(heading).strip() for heading in headings])


def _named(names: tuple[str, ...], fetch: Callable[[int, str], Column]) -> tuple[str, ...]:
    """The names less the debris at the end of a saved table. Row numbers must not be fitted."""

    def is_empty(j: int) -> bool:
        return all(map(cells.is_missing, fetch(j, title_of(names, j)).values))

    while len(names) > 1 and (
        _ROW_INDEX.fullmatch(names[-1])
        or (_UNNAMED.fullmatch(names[-1]) and is_empty(len(names) - 1))
    ):
        names = names[:-1]
    for j, name in enumerate(names if len(names) > 1 else ()):
        if _UNNAMED.fullmatch(name):
            raise ValueError(
                f"X column {name!r}, at position {j}, has no heading. Drop it if it is empty or "
                "holds the row labels of a saved table, and name it if it is a covariate."
            )
    return names


def _take_apart_pandas(frame: Any, wanted: tuple[str, ...] | None) -> Columns:
    """Without narwhals, because pandas is slow to hand out columns and fast to code them."""
    headings = frame.columns.tolist()
    names = _trimmed(headings)
    is_whole = names == wanted if wanted else _are_plain(names)
    if is_whole and all(
        isinstance(t, np.dtype) and t.kind in "biuf" for t in frame.dtypes.tolist()
    ):
        return Columns(names, frame.to_numpy(np.float64).T)
    if wanted and len(frame) <= _FEW_ROWS:
        table = frame.to_numpy(object)
        return _select(headings, wanted, lambda j, title: Column(title, table[:, j]))
    return _select(headings, wanted, lambda j, title: _from_pandas(frame.iloc[:, j], title))


def _take_apart_arrow(table: Any, wanted: tuple[str, ...] | None) -> Columns:
    """Column by column, because narwhals refuses a table with two blank headings."""

    def fetch(j: int, title: str) -> Column:
        return _from_series(nw.from_native(table.column(j), series_only=True), title)

    return _select(table.column_names, wanted, fetch)


def _are_plain(names: tuple[str, ...]) -> bool:
    is_debris = any(_UNNAMED.fullmatch(name) or _ROW_INDEX.fullmatch(name) for name in names)
    return not is_debris and len(set(names)) == len(names)


def _from_pandas(series: Any, title: str) -> Column:
    if series.dtype == object:
        return Column(title, series.to_numpy())
    wrapped = nw.from_native(series, series_only=True)
    if (dtype := wrapped.dtype) in (nw.String, nw.Categorical, nw.Enum):
        positions, distinct = series.factorize(use_na_sentinel=False)
        return Column(title, distinct.to_numpy(object), positions, dtype != nw.String)
    return _from_series(wrapped, title)


def _from_series(series: nw.Series[Any], title: str) -> Column:
    dtype = series.dtype
    is_categorical = isinstance(dtype, nw.Categorical | nw.Enum)
    if is_categorical:
        series = series.cast(nw.String)
    elif isinstance(dtype, nw.Decimal | nw.Int128):
        # By way of text, since a direct cast may round 0.1 to a neighbour of the float 0.1.
        series = series.cast(nw.String).cast(nw.Float64)
    if (is_categorical or isinstance(dtype, nw.String)) and len(series) > _FEW_ROWS:
        series = series.fill_null("")
        distinct = series.unique(maintain_order=True).to_list()
        positions = series.replace_strict(distinct, range(len(distinct)), return_dtype=nw.Int64)
        return Column(title, np.array(distinct, object), positions.to_numpy(), is_categorical)
    column = _from_array(series.to_numpy(), title)
    column.is_categorical, column.has_time_zone = is_categorical, _has_time_zone(dtype)
    return column


def _from_array(values: NDArray[Any], title: str) -> Column:
    if values.ndim != 1:
        raise TypeError(f"{title} is nested; each cell must hold one value.")
    return Column(title, values)


def _has_time_zone(dtype: object) -> bool:
    return isinstance(dtype, nw.Datetime) and dtype.time_zone is not None
