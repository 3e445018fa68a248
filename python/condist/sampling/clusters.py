"""The clusters of rows that depend on each other. Smoothing, errors and bands all use these."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from condist._typing import Integers
from condist.data import Dataset
from condist.sampling.copies import FEWEST_CLUSTERS, repeats
from condist.sampling.times import contiguous_parts, is_series

#: Repeats that could widen the errors by only 10% are not worth the noise of a sandwich.
_SLIGHT = 1.2
_SOURCES = {
    "groups": "the groups that were given",
    "time": "stretches of time",
    "repeats": "sets of rows that repeat each other more often than chance would have it",
}


@dataclass(frozen=True, eq=False)
class Clusters:
    #: For each row, from 0 up.
    labels: Integers
    source: Literal["groups", "time", "repeats"]

    @classmethod
    def of(cls, data: Dataset) -> Self | None:
        """The user's groups, else stretches of time, else repeats. None if rows are independent.

        A series of n rows is cut into about sqrt(n) stretches, as in the method of batch means.
        """
        if data.groups is not None:
            labels = np.unique_inverse(data.groups).inverse_indices
            return cls(labels, "groups") if labels.any() else None
        if data.time is not None and is_series(data):
            count = max(FEWEST_CLUSTERS, int(data.counts.sum() ** 0.5))
            stretches = contiguous_parts(data.time, data.counts, count)
            if 2 * stretches.max() >= FEWEST_CLUSTERS:
                return cls(stretches, "time")
        # Copies that the user has counted are independent observations.
        if data.is_frequency or (found := repeats(data)) is None:
            return None
        # The mean size of a row's cluster bounds the design effect.
        return cls(found, "repeats") if np.bincount(found)[found].mean() >= _SLIGHT else None

    def __len__(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def rows_each(self) -> float:
        """How many rows may be worth only one. Neighbours in time are seldom that alike."""
        return 1.0 if self.source == "time" else len(self.labels) / len(self)

    @property
    def note(self) -> str:
        return f"The rows count as {len(self):,} independent clusters: {_SOURCES[self.source]}."
