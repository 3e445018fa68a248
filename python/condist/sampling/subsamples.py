"""Some of the rows, in place of all."""

from collections.abc import Iterator

import numpy as np

from condist import _core
from condist._typing import Floats, Integers
from condist.data import Dataset
from condist.sampling.clusters import Clusters

#: More held-out rows than this change a calibrated forecast's CRPS by under 0.1%.
_MOST_ROWS = 50_000
#: Fewer observations or clusters cannot show how an estimate varies.
_FEWEST_ROWS, _FEWEST_CLUSTERS = 20, 10
#: Bounds the memory of a draw when the weights are huge counts.
_MOST_DRAWN = 1 << 20


def thinned(data: Dataset) -> Dataset:
    """At most `_MOST_ROWS` rows, evenly spaced in the order of y from the least to the greatest."""
    if len(data) <= _MOST_ROWS:
        return data
    order = _core.argsort(np.ascontiguousarray(data.target), 1)
    return data.take(order[np.linspace(0, len(data) - 1, _MOST_ROWS).astype(np.intp)])


class Subsampling:
    """Draws n^0.8 of the n independent observations or clusters, without replacement."""

    def __init__(self, data: Dataset) -> None:
        self._data, self._clusters = data, Clusters.of(data)
        self._ends = np.cumsum(data.counts.astype(np.int64))
        self._total = len(self._clusters) if self._clusters else int(self._ends[-1])
        self._size = min(int(self._total**0.8), _MOST_DRAWN)
        if self._total < (fewest := _FEWEST_CLUSTERS if self._clusters else _FEWEST_ROWS):
            raise ValueError(
                f"X has {self._total} {'clusters' if self._clusters else 'rows'}, but subsampling "
                f"needs at least {fewest}."
            )

    def draw(self, count: int, rng: np.random.Generator) -> Iterator[tuple[Integers, Floats]]:
        """The rows of each subsample, and their weights."""
        weights, counts = self._data.row_weights, self._data.counts
        for _ in range(count):
            drawn = rng.choice(self._total, self._size, replace=False)
            if self._clusters:
                rows = np.flatnonzero(np.isin(self._clusters.labels, drawn))
                yield rows, weights[rows]
            else:
                rows, copies = np.unique(
                    self._ends.searchsorted(drawn, "right"), return_counts=True
                )
                yield rows, copies * weights[rows] / counts[rows]

    def shrinkage(self, rate: float) -> float:
        """From a subsample's deviation to the error of the whole, whose rows it shares."""
        share = self._size / self._total
        return share**rate / np.sqrt(1 - share)
