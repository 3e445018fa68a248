"""Rows that are empty in both X and y, as a spreadsheet leaves them."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import NDArray

from condist._typing import Integers
from condist.data.arguments import as_array
from condist.data.cells import is_missing
from condist.data.columns import take_apart
from condist.data.tables import take_rows
from condist.data.training import TrainingTable


def missing_rows(y: NDArray[Any]) -> Integers:
    """The rows that have no response."""
    cells = y[:, 0] if y.ndim == 2 else y.ravel()
    is_gap = cells != cells if y.dtype.kind in "biufmMV" else [*map(is_missing, cells.tolist())]
    return np.flatnonzero(is_gap)


def skips_blank_rows[**P](score: Callable[P, float]) -> Callable[P, float]:
    """Make a score of X and y leave out the rows that ``fit`` does."""

    @wraps(score)
    def skipping(*args: P.args, **kwargs: P.kwargs) -> float:
        call = signature(score).bind(*args, **kwargs)
        given = call.arguments
        blank = missing_rows(y := as_array(given["y"], "y"))
        if len(blank) and getattr(given.get("estimator", args[0]), "missing", None) != "error":
            table = TrainingTable.read(take_apart(given["X"], allow_vector=True), ())
            if table.columns.shape[0] != len(y):
                raise ValueError(f"y has shape {y.shape}, but X has {table.columns.shape[0]} rows.")
            is_kept = ~np.isin(np.arange(len(y)), np.intersect1d(blank, table.empty_rows()))
            for name in given.keys() - {"self", "estimator"}:
                if name == "X" or np.shape(given[name])[:1] == (len(y),):
                    given[name] = take_rows(given[name], np.flatnonzero(is_kept))
            if y.dtype == object:
                # The gaps alone may have made objects of booleans, which scikit-learn refuses.
                given["y"] = y[is_kept].tolist()
        return score(*call.args, **call.kwargs)

    return skipping
