"""The entry to the search: from a loss to the direction that minimises it."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from condist._typing import Floats, Seed
from condist.data import as_generator, check_choice
from condist.index.search.descent import descend
from condist.index.search.grid import grid_search
from condist.index.search.losses import Loss
from condist.index.search.polish import budget, polish
from condist.index.search.rows import TrainingRows
from condist.index.search.tracker import Tracker
from condist.index.search.whitening import Whitening, row_span


@dataclass(frozen=True)
class Search:
    """The parameters of the same names of an estimator."""

    search: str
    effort: float
    random_state: Seed
    verbose: bool

    def __post_init__(self) -> None:
        check_choice(self.search, "search", ("auto", "grid"))
        as_generator(self.random_state, "random_state")
        if not (isinstance(self.effort, Real) and 0 <= float(self.effort) < np.inf):
            raise ValueError(f"effort must be a number, at least 0, not {self.effort!r}.")

    def minimise(self, loss: Loss) -> Floats:
        """The best direction found, in the units of the design."""
        if self.search == "grid":
            return grid_search(loss, self.verbose)
        if 1 < len(loss.rows) < len(loss.rows.shift) - 1:
            return self._minimise_in_span(loss)
        rng, whitening = as_generator(self.random_state, "random_state"), Whitening(loss.rows)
        if whitening.is_flat:
            return loss.rows.to_design_units(np.ones(len(loss.rows.shift)))
        evaluations = budget(len(loss.rows), whitening.rank, self.effort)
        with Tracker(loss, evaluations, self.verbose) as tracker:
            u, axes = descend(loss, whitening, tracker)
            if axes is not None:
                polish(u, axes, whitening.basis, tracker, rng)
            return tracker.best

    def _minimise_in_span(self, loss: Loss) -> Floats:
        """With more columns than rows, only the part of a direction in the rows' span matters."""
        rows = loss.rows
        table = rows.table(slice(None))
        spreads = table.std(axis=0)
        factors = np.divide(1, spreads, out=np.zeros(len(spreads)), where=spreads > 0)
        span = factors[:, None] * row_span((table - table.mean(axis=0)) * factors)
        narrow = TrainingRows(table @ span, rows.y, rows.unequal_weights, rows.threads)
        alpha = span @ (self.minimise(loss.on(narrow)) * narrow.factor)
        return alpha if alpha.any() else rows.to_design_units(np.ones(len(alpha)))
