"""Rows and columns of a table that is handed on as it is."""

from collections.abc import Sequence

import narwhals.stable.v2 as nw
from sklearn.utils import _safe_indexing

from condist._typing import Integers, Table


def count_rows(X: Table) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def take_columns(X: Table, names: Sequence[str]) -> Table:
    """The named columns in that order, if the table has them."""
    frame = nw.from_native(X, pass_through=True)
    has_them = isinstance(frame, nw.DataFrame) and set(names) <= set(frame.columns)
    return frame[list(names)].to_native() if has_them and len(names) else X


def take_rows(X: Table, rows: Integers) -> Table:
    frame = nw.from_native(X, pass_through=True)
    return frame[rows].to_native() if isinstance(frame, nw.DataFrame) else _safe_indexing(X, rows)
