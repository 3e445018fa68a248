"""The map from a table to the columns on which the default learners work."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from condist import _core
from condist._typing import Floats, Integers
from condist.storage import Record


@dataclass(frozen=True, repr=False, eq=False)
class Features(Record, kind="features"):
    """Maps a table to columns with about unit variance."""

    #: For a numeric column its knots, and for a categorical one None.
    knots: list[Floats | None]
    #: The feature at each knot, or the features of each category.
    values: list[Floats]

    def unevened(self, matrix: Floats, features: Floats, is_held: bool = False) -> Floats:
        """The features, but with the numeric columns as they are, or held to their ranges."""
        columns, numbers = features.copy(), matrix[:, [knots is not None for knots in self.knots]]
        columns[:, self.numeric] = numbers.clip(*self._ranges) if is_held else numbers
        return columns

    @cached_property
    def _ranges(self) -> Floats:
        return np.reshape([k[[0, -1]] for k in self.knots if k is not None], (-1, 2)).T

    @cached_property
    def numeric(self) -> Integers:
        """Which features are those of numeric columns."""
        return np.flatnonzero(self._is_numeric)

    def __call__(self, matrix: Floats) -> Floats:
        return self._columns.apply(matrix).reshape(len(matrix), len(self._is_numeric))

    @cached_property
    def _is_numeric(self) -> NDArray[np.bool_]:
        widths = [values.shape[1] for values in self.values]
        return np.repeat([knots is not None for knots in self.knots], widths)

    @cached_property
    def _columns(self) -> _core.Features:
        return _core.Features(self.knots, self.values)
