"""Rows and columns of a table that is handed on as it is."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw

from condist._typing import Integers, Table
from condist.data.arguments import as_array
from condist.data.columns import take_apart


def count_rows(X: Table) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def library_of(X: Table) -> str | None:
    """The name of the package that made a table with headings that are text."""
    frame = nw.from_native(X, pass_through=True)
    is_named = isinstance(frame, nw.DataFrame) and all(isinstance(c, str) for c in frame.columns)
    return frame.implementation.value if is_named else None


def as_at_fit(X: Table, names: Sequence[str] | None, library: str | None) -> Table:
    """Records as a table of the ``library``, and the named columns in their order."""
    if library and type(X[0] if isinstance(X, list) else X) is dict:
        columns = take_apart(X)
        cells = {
            name: columns.fetch(j).values.tolist() for j, name in enumerate(columns.names or ())
        }
        X = frame_of(cells, library)
    frame = nw.from_native(X, pass_through=True)
    has_them = names and isinstance(frame, nw.DataFrame) and {*names} <= {*frame.columns}
    return frame[list(names or ())].to_native() if has_them else X


def take_rows(X: Table, rows: Integers) -> Table:
    frame = nw.from_native(X, allow_series=True, pass_through=True)
    if isinstance(frame, nw.DataFrame | nw.Series):
        return frame[rows].to_native()
    if isinstance(X, Mapping):
        return {name: take_rows(column, rows) for name, column in X.items()}
    if hasattr(X, "tocsr"):
        return X.tocsr()[rows]
    return [X[row] for row in rows] if isinstance(X, Sequence) else as_array(X, "X")[rows]


def frame_of(columns: Mapping[str, Any], library: str) -> Table:
    """A frame of the library with this name."""
    backend: Any = nw.Implementation(library)
    return nw.from_dict(columns, backend=backend).to_native()
