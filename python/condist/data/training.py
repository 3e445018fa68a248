"""Reads a training table with its weights, and deletes the rows of weight zero."""

from typing import Any

from numpy.typing import ArrayLike, NDArray

from condist._typing import Floats, Table
from condist.data.arguments import as_vector, as_weights
from condist.data.schema import Schema


class KeptRows:
    """The rows with positive weight, for cutting other arguments down to them."""

    def __init__(self, n_given: int, weights: Floats | None) -> None:
        self.n_given = n_given
        self.mask = None if weights is None or weights.all() else weights > 0

    def select(self, values: NDArray[Any], name: str) -> NDArray[Any]:
        """The kept rows of an array that has one entry for each given row."""
        if values.shape[:1] != (self.n_given,):
            raise ValueError(f"{name} has shape {values.shape}, but X has {self.n_given} rows.")
        return values if self.mask is None else values[self.mask]

    def vector(self, values: ArrayLike, name: str) -> Floats:
        """The kept entries of a numeric argument."""
        return self.select(as_vector(values, name), name)


def read_training(
    X: Table, sample_weight: ArrayLike | None, allow_vector: bool
) -> tuple[Schema, Floats, Floats | None, KeptRows]:
    """The schema, the matrix and the weights of the kept rows, and which rows those are."""
    schema, matrix = Schema.learn(X, allow_vector=allow_vector)
    weights = as_weights(sample_weight, len(matrix))
    kept = KeptRows(len(matrix), weights)
    if kept.mask is None or weights is None:
        return schema, matrix, weights, kept
    return *schema.without_unused_levels(matrix[kept.mask]), weights[kept.mask], kept
