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
from condist.index.search.tracker import Tracker
from condist.index.search.whitening import Whitening


@dataclass(frozen=True)
class Search:
    """The parameters of the same names of an estimator."""

    search: str
    effort: float
    random_state: Seed
    verbose: bool

    def __post_init__(self) -> None:
        check_choice(self.search, "search", ("auto", "grid"))
        if not (isinstance(self.effort, Real) and 0 <= float(self.effort) < np.inf):
            raise ValueError(f"effort must be a number, at least 0, not {self.effort!r}.")

    def minimise(self, loss: Loss) -> Floats:
        """The best direction found, in the units of the design."""
        if self.search == "grid":
            return grid_search(loss, self.verbose)
        rng, whitening = as_generator(self.random_state, "random_state"), Whitening(loss.rows)
        if whitening.is_flat:
            return loss.rows.to_design_units(np.ones(len(loss.rows.shift)))
        evaluations = budget(len(loss.rows), whitening.rank, self.effort)
        with Tracker(loss, evaluations, self.verbose) as tracker:
            u, smooth = descend(loss, whitening, tracker)
            if smooth is not None:
                polish(u, smooth, whitening.basis, tracker, rng)
            return tracker.best
