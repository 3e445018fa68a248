"""The last stage of the search: CMA-ES (Hansen and Ostermeier, 2001) on the exact loss."""

import numpy as np

from condist._typing import Floats
from condist.index.search.evolution import Evolution
from condist.index.search.tracker import Tracker
from condist.index.search.whitening import tangent_plane

#: Rows times directions, for each dimension. More rows make the loss smoother, so a fixed amount
#: of work comes about as near to its minimum at any size.
_WORK = 500_000
#: With fewer rows or more dimensions than these, more search would only fit noise.
_FEWEST_ROWS, _MOST_DIMENSIONS = 600, 20
#: The angle in radians over which a wide search starts, and the evaluations for each dimension
#: that it takes to contract from there.
_WIDE, _WIDE_BUDGET = 0.3, 150


def budget(n_rows: int, rank: int, effort: float) -> int:
    """How many directions to try."""
    return int(effort * _WORK * min(rank - 1, _MOST_DIMENSIONS) / max(n_rows, _FEWEST_ROWS))


def polish(
    u: Floats, near: Floats, basis: Floats, tracker: Tracker, rng: np.random.Generator
) -> None:
    """Spend the rest of the budget on the exact loss, at first along the axes ``near``."""
    runs = [_Run(basis @ u, near @ basis.T, tracker, rng)]
    if tracker.budget >= _WIDE_BUDGET * len(near):
        # Where the model fits badly, another valley may lie much lower.
        wide = tangent_plane(u).T * _WIDE / np.sqrt(len(near))
        runs.append(_Run(basis @ u, wide @ basis.T, tracker, rng))
        for run, share in zip(runs, (0.15, 0.4), strict=True):
            run.advance(share)
    min(runs, key=lambda run: run.best_value).advance(1)


class _Run:
    """An evolution strategy around the direction ``origin``, along the rows of ``axes``."""

    def __init__(
        self, origin: Floats, axes: Floats, tracker: Tracker, rng: np.random.Generator
    ) -> None:
        self._origin, self._axes, self._tracker, self._rng = origin, axes, tracker, rng
        self._strategy = self._start()
        self.best_value = np.inf

    def advance(self, share: float) -> None:
        """Go on until this share of the budget is spent."""
        tracker = self._tracker
        while tracker.spent < share * tracker.budget and tracker.best_value > 0:
            values = tracker(self._origin + self._strategy.ask() @ self._axes)
            self.best_value = min(self.best_value, values.min())
            self._strategy.tell(values)
            # The loss is constant in pieces, and this generation has settled on one.
            if 2 * np.count_nonzero(values == values.min()) > len(values):
                self._strategy = self._start()

    def _start(self) -> Evolution:
        # The budget is split about evenly between the size and the number of the generations.
        population = 2 * int(2 + np.sqrt(self._tracker.budget) / 4)
        return Evolution(len(self._axes), population, self._rng)
