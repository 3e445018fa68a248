"""Fitted trees as plain arrays, since scikit-learn's own do not unpickle across its versions."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from condist import _core
from condist._typing import Floats
from condist.storage import Record

#: A randomised tree sees no more rows than this.
MOST_ROWS_FOR_A_TREE = 20_000
_LARGEST_HALF = float(np.finfo(np.float16).max)


def in_single_precision(values: Floats) -> Floats:
    """Learners amplify a change in the last digit, so that of a weight must not reach them."""
    return values.astype(np.float32).astype(np.float64)


def coarsened(features: Floats) -> NDArray[np.float32]:
    """Rounded up to half precision. A `compact` forest on these splits finer values alike."""
    return -_rounded_down(-features).astype(np.float32)


def _rounded_down(values: NDArray[Any]) -> NDArray[np.float16]:
    near = (values := values.clip(-_LARGEST_HALF, _LARGEST_HALF)).astype(np.float16)
    return np.nextafter(near, np.float16(-np.inf), out=near, where=near > values)


@dataclass(frozen=True, repr=False, eq=False)
class Forest(Record, kind="forest"):
    """A sum of trees on features in single precision, with their nodes in preorder."""

    #: The column of each split, and -1 for each leaf.
    columns: NDArray[np.signedinteger]
    #: For each split, the greatest value that goes to its first child, or NaN for a subset.
    thresholds: NDArray[np.floating]
    #: A row for each leaf.
    leaves: NDArray[np.floating]
    factor: float = 1.0
    #: For each split on categories, 32 bytes with a bit for each one that goes to its first child.
    subsets: NDArray[np.uint8] = field(default_factory=lambda: np.empty(0, np.uint8))

    @classmethod
    def of_tree(cls, model: Any, leaves: Floats) -> Self:
        """A tree that scikit-learn grew depth first, with new ``leaves``."""
        tree = model.tree_
        is_leaf = tree.children_left < 0
        return cls(np.where(is_leaf, -1, tree.feature), tree.threshold[~is_leaf], leaves)

    @classmethod
    def joined(cls, parts: Sequence[Self], factor: float = 1.0) -> Self:
        """The sum of some forests, times ``factor``."""
        return cls(
            np.concatenate([part.columns for part in parts]),
            np.concatenate([part.thresholds for part in parts]),
            np.concatenate([part.values for part in parts]),
            factor,
            np.concatenate([part.subsets for part in parts]),
        )

    @property
    def values(self) -> Floats:
        """What each leaf adds."""
        return self.factor * self.leaves.astype(np.float64)

    def scaled(self, factor: float) -> Self:
        return replace(self, factor=self.factor * factor) if factor else self.first(0)

    def first(self, count: int) -> Self:
        """The sum of only the first trees. A tree ends where its leaves outnumber its splits."""
        surplus = np.maximum.accumulate(np.r_[0, np.cumsum(np.where(self.columns < 0, 1, -1))])
        end = int(surplus.searchsorted(count))
        splits = int(np.sum(self.columns[:end] >= 0))
        parts = self.columns[:end], self.thresholds[:splits], self.leaves[: end - splits]
        return type(self)(*parts, self.factor, self.subsets[: 32 * np.isnan(parts[1]).sum()])

    def compact(self) -> Self:
        """In about three bytes a node, for a forest that was grown on `coarsened` features.

        A leaf keeps three digits, and the errors of many trees average out.
        """
        values = self.values
        unit = float(np.ldexp(1.0, np.frexp(np.abs(values).max(initial=0))[1] - 15))
        columns = self.columns.astype(np.min_scalar_type(-1 - self.columns.max(initial=0)))
        leaves = (values / unit).astype(np.float16)
        return type(self)(columns, _rounded_down(self.thresholds), leaves, unit, self.subsets)

    def predict(self, features: NDArray[np.floating]) -> Floats:
        """The sum of each row's leaves."""
        sums = np.zeros((len(features), self.leaves.shape[1]))
        self._nodes.add(np.ascontiguousarray(features, np.float32), sums)
        return sums

    @cached_property
    def _nodes(self) -> _core.Forest:
        thresholds = self.thresholds.astype(np.float64)
        return _core.Forest(self.columns.astype(np.int32), thresholds, self.values, self.subsets)
