"""Takes tables of every library apart into NumPy columns."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_pyarrow, is_pandas_dataframe, is_pandas_series
from numpy.typing import NDArray

from condist._typing import Integers, Table
from condist.data import cells
from condist.data.arguments import as_array, titled

#: Up to this many new rows, a call into pandas for each column costs more than reading cells.
_FEW_ROWS = 32
#: What the readers of files call a column whose heading is blank.
UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?|_duplicated_\d+|__UNNAMED__\d+")


class Column(NamedTuple):
    """One column, before its values are interpreted."""

    #: A value for each row or, with ``positions``, the distinct values.
    values: NDArray[Any]
    positions: Integers | None = None
    #: What its type says that it holds, if ``values`` do not show that.
    kind: str | None = None
    #: The time zone that its type names.
    zone: str | None = None

    def factorised(self, title: str) -> tuple[list[Any], Integers]:
        if self.positions is None:
            return cells.distinct_cells(self.values, title)
        return self.values.tolist(), self.positions


class Columns(NamedTuple):
    """A table, whose columns are converted only when they are fetched."""

    names: tuple[str, ...] | None
    shape: tuple[int, int]
    fetch: Callable[[int], Column]
    #: The whole table, if it is a matrix of numbers.
    matrix: NDArray[Any] | None = None
    #: What errors call a table that was a vector.
    vector_title: str | None = None

    def title(self, j: int) -> str:
        return self.vector_title or f"X column {self.names[j] if self.names else j!r}"


def take_apart(X: Table, allow_vector: bool = False, is_new: bool = False) -> Columns:
    """``is_new`` says that the types of the columns are already known."""
    X = X.toarray() if hasattr(type(X), "toarray") else X
    if not isinstance(X, np.ndarray) and (named := _named_columns(X, is_new)) is not None:
        return named
    array = as_array(X, "X")
    if fields := array.dtype.names:
        return _with_names(fields, len(array), lambda j: Column(array[fields[j]]))
    if array.ndim == 1 and allow_vector:
        column = Column(array) if isinstance(X, np.ndarray | Sequence) else column_of(X)
        return Columns(None, (len(array), 1), lambda _: column, None, titled("X", X))
    if is_pandas_series(X):
        raise ValueError(
            "X must have rows and columns, but is a Series. Reshape your data with X.to_frame() if "
            "it is one column. To predict for one row, pass X.to_dict()."
        )
    if array.ndim != 2:
        raise ValueError(
            f"X must have rows and columns, but has shape {array.shape}. Reshape your data with "
            "X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    if array.shape[1] == 0:
        raise ValueError(
            f"X has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required."
        )
    numbers = array if array.dtype.kind in "biuf" else None
    return Columns(None, (len(array), array.shape[1]), lambda j: Column(array[:, j]), numbers)


def index_levels(X: Table) -> dict[Any, Any]:
    """The levels of a pandas index, by name or else by position."""
    if not (is_pandas_dataframe(X) or is_pandas_series(X)):
        return {}
    levels = enumerate(X.index.names)
    return {name or k: X.index.get_level_values(k).to_series() for k, name in levels}


def without_saved_index(X: Table) -> Table:
    """Arrow keeps an unnamed pandas index among its columns."""
    if (arrow := get_pyarrow()) and isinstance(X, arrow.Table | arrow.RecordBatch):
        return X.select([j for j, n in enumerate(X.column_names) if "__index_level_" not in n])
    return X


def _named_columns(X: Table, is_new: bool) -> Columns | None:
    """pandas and Arrow go column by column, because narwhals refuses repeated headings."""
    if is_pandas_dataframe(X) and X.shape[1]:
        types = set(X.dtypes.tolist())
        is_plain = len(types) == 1 and isinstance(t := types.pop(), np.dtype) and t.kind in "biuf"
        if is_plain or (is_new and len(X) <= _FEW_ROWS):
            array = X.to_numpy(None if is_plain else object)
            return take_apart(array)._replace(names=_trimmed(X.columns.tolist()))
        return _with_names(X.columns.tolist(), len(X), lambda j: column_of(X.iloc[:, j]))
    if (arrow := get_pyarrow()) and isinstance(X, arrow.Table | arrow.RecordBatch) and X.shape[1]:
        own = without_saved_index(X)
        return _with_names(own.column_names, len(X), lambda j: column_of(own.column(j)))
    if isinstance(X, Sequence) and X and isinstance(X[0], Mapping):
        X = {key: [row.get(key) for row in X] for key in {k: None for row in X for k in row}}
    if isinstance(X, Mapping) and X:
        arrays = [np.array(values, object, ndmin=1) for values in X.values()]
        if len({array.shape for array in arrays}) > 1:
            raise ValueError("X is a dict whose values differ in length.")
        return _with_names(list(X), len(arrays[0]), lambda j: Column(arrays[j]))
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy table. Call .collect() on it first.")
    if isinstance(frame, nw.DataFrame) and (names := frame.columns):
        return _with_names(names, len(frame), lambda j: column_of(frame[:, j].to_native()))
    return None


def _with_names(headings: Sequence[Any], rows: int, fetch: Callable[[int], Column]) -> Columns:
    return Columns(_trimmed(headings), (rows, len(headings)), fetch)


def _trimmed(headings: Sequence[Any]) -> tuple[str, ...]:
    return tuple([str(heading).strip() for heading in headings])


def column_of(series: Any, name: str = "X") -> Column:
    """Text and categories are coded by their own library, which is many times faster."""
    if is_pandas_series(series):
        pandas = get_pandas()
        if isinstance(series.dtype, pandas.CategoricalDtype):
            return _coded(series.cat.categories.tolist(), series.cat.codes, series.cat.ordered)
        if isinstance(series.dtype, pandas.StringDtype | pandas.PeriodDtype):
            positions, distinct = series.factorize()
            return _coded(distinct.tolist(), positions, None)
        if isinstance(series.dtype, np.dtype):
            return Column(series.to_numpy())
        if isinstance(series.dtype, pandas.ArrowDtype):
            series = get_pyarrow().array(series)
    if (arrow := get_pyarrow()) and isinstance(series, arrow.Array | arrow.ChunkedArray):
        series = arrow.chunked_array([series]) if isinstance(series, arrow.Array) else series
        is_ordered = getattr(series.type, "ordered", None)
        if "string_view" in str(series.type):
            text = arrow.large_string()
            series = series.cast(text if is_ordered is None else arrow.dictionary("int64", text))
        if is_ordered is not None or str(series.type).endswith("string"):
            coded = series.dictionary_encode().combine_chunks()
            positions = coded.indices.cast("int64").fill_null(-1)
            return _coded(coded.dictionary.to_pylist(), positions, is_ordered)
    series = nw.from_native(series, allow_series=True, pass_through=True)
    if not isinstance(series, nw.Series):
        return Column(as_array(series, name))
    if (dtype := series.dtype) in (nw.String, nw.Categorical, nw.Enum):
        text = series.cast(nw.String).fill_null("")
        distinct = (
            ["", *dtype.categories]
            if isinstance(dtype, nw.Enum)
            else text.unique(maintain_order=True).to_list()
        )
        positions = text.replace_strict(distinct, range(len(distinct)), return_dtype=nw.Int64)
        return _coded(
            distinct, positions.to_numpy(), None if dtype == nw.String else dtype == nw.Enum
        )
    if isinstance(dtype, nw.Decimal | nw.Int128):
        # By way of text, since a direct cast may round 0.1 to a neighbour of the float 0.1.
        series = series.cast(nw.String).cast(nw.Float64)
    zone = dtype.time_zone if isinstance(dtype, nw.Datetime) else None
    return Column(series.to_numpy(), None, zone and "dates with a time zone", zone)


def _coded(distinct: list[Any], positions: Any, is_ordered: bool | None) -> Column:
    """Position -1 is a missing value. ``is_ordered`` is None for plain text."""
    kind = {None: None, False: "categories", True: "ordered categories"}[is_ordered]
    return Column(np.fromiter([*distinct, None], object), np.asarray(positions, np.intp), kind)
