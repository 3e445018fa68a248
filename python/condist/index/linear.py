"""The linear index z = alpha'x."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from condist import _core
from condist._typing import Floats, Table
from condist.data import Schema
from condist.index.inference.uncertainty import CoefficientErrors
from condist.index.model import Index
from condist.index.search.losses import Loss
from condist.index.search.rows import contiguous


@dataclass(frozen=True, repr=False, eq=False)
class LinearIndex(Index, kind="linear_index"):
    """The index ``(x - shift) @ coef``. The shift keeps the digits of columns like timestamps."""

    coef: Floats
    shift: Floats
    #: The loss of the training rows.
    criterion: float
    errors: CoefficientErrors | None = None
    penalty: float = 0.0

    @classmethod
    def along(cls, alpha: Floats, loss: Loss, errors: CoefficientErrors | None = None) -> Self:
        """From a direction in the units of the design."""
        coef = loss.rows.to_coefficients(alpha)
        return cls(coef, loss.rows.shift, float(loss(loss.rows.to_design_units(coef))[0]), errors)

    def of_training_rows(self, loss: Loss) -> Floats:
        return _checked(loss.rows.project(self.coef / loss.rows.factor))

    def __call__(self, X: Table, matrix: Floats, schema: Schema, threads: int) -> Floats:
        matrix = schema.with_indicators(matrix)
        matrix = contiguous(matrix - self.shift if self.shift.any() else matrix)
        _core.project(matrix, self.coef, index := np.empty(len(matrix)), threads)
        return _checked(index)


def _checked(index: Floats) -> Floats:
    if not np.isfinite(index).all():
        raise ValueError("X is so large that its index overflows. Rescale its columns.")
    return index
