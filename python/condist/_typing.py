"""Type aliases that the whole package shares."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Integers = NDArray[np.integer[Any]]
#: Row numbers or positions, as the Rust core takes them.
type Rows = NDArray[np.uint32]
type Seed = int | np.random.Generator | None
#: An array, nested lists, or a pandas, polars or pyarrow table.
type Table = Any
#: The units of a panel: "auto", one or several columns, or None.
type Series = str | int | Sequence[str | int] | None
#: Known bounds of a response.
type Support = tuple[float | None, float | None] | None
