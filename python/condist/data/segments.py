"""Sorts rows into segments by their labels."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from condist._typing import Integers
from condist.data.arguments import as_array
from condist.data.cells import distinct_cells, is_missing


def rows_by_label(labels: ArrayLike, name: str, rows: int) -> dict[Any, Integers]:
    """The rows of each label, or of each combination in several columns, in sorted order."""
    cells = as_array(labels, name)
    if cells.ndim not in (1, 2) or len(cells) != rows:
        raise ValueError(f"{name} needs a label for each of {rows} rows, not shape {cells.shape}.")
    # NumPy's own scalars keep dates as dates. Missing labels go last, and together.
    keys = (
        tuple((True, "missing") if is_missing(cell) else (False, cell) for cell in row)
        for row in cells.reshape(rows, -1)
    )
    distinct, positions = distinct_cells(np.fromiter(keys, object), name)
    found = sorted((key, np.flatnonzero(positions == k)) for k, key in enumerate(distinct))
    return {k[0][1] if len(k) == 1 else ", ".join(str(c) for _, c in k): own for k, own in found}
