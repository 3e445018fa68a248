"""Fitted trees as plain arrays, since scikit-learn's own do not unpickle across its versions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from condist import _core
from condist._typing import Floats, Rows
from condist.storage import Record


@dataclass(frozen=True, repr=False, eq=False)
class Forest(Record, kind="forest"):
    """A sum of trees on features in single precision. A leaf is its own child."""

    roots: Rows
    #: Two for each node.
    children: Rows
    columns: Rows
    #: A leaf's prediction, or the greatest value that a split sends to its first child.
    values: Floats

    @classmethod
    def of_tree(cls, model: Any) -> Self:
        """A fitted decision tree of scikit-learn."""
        tree = model.tree_
        is_leaf, children = tree.children_left < 0, [tree.children_left, tree.children_right]
        return cls(
            np.zeros(1, np.uint32),
            np.where(is_leaf, np.arange(len(is_leaf)), children).T.ravel().astype(np.uint32),
            np.where(is_leaf, 0, tree.feature).astype(np.uint32),
            np.where(is_leaf, tree.value[:, 0, 0], tree.threshold),
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The sum of some forests."""
        starts = np.cumsum([0, *(len(part.values) for part in parts[:-1])], dtype=np.uint32)
        return cls(
            np.concatenate([part.roots + k for part, k in zip(parts, starts, strict=True)]),
            np.concatenate([part.children + k for part, k in zip(parts, starts, strict=True)]),
            np.concatenate([part.columns for part in parts]),
            np.concatenate([part.values for part in parts]),
        )

    @property
    def is_leaf(self) -> NDArray[np.bool_]:
        return self.children[::2] == np.arange(len(self.values))

    def scaled(self, factor: float) -> Self:
        return replace(self, values=np.where(self.is_leaf, factor, 1) * self.values)

    def first(self, count: int) -> Self:
        """The sum of only the first trees."""
        end = int(self.roots[count]) if count < len(self.roots) else len(self.values)
        nodes = self.children[: 2 * end], self.columns[:end], self.values[:end]
        return type(self)(self.roots[:count], *nodes)

    def predict(self, features: Floats) -> Floats:
        return self.look_up(features, None)[:, 0]

    def look_up(self, features: Floats, table: NDArray[np.float32] | None) -> Floats:
        """The sum of the rows of ``table`` that the leaves number, or of the leaves themselves."""
        sums = np.zeros((len(features), 1 if table is None else table.shape[1]))
        self._nodes.add(np.ascontiguousarray(features, np.float32), table, sums)
        return sums

    @cached_property
    def _nodes(self) -> _core.Forest:
        return _core.Forest(self.roots, self.children, self.columns, self.values)
