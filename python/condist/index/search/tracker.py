"""Evaluates directions for a search, and remembers the best."""

from typing import Self

import numpy as np

from condist._typing import Floats
from condist.index.search.losses import Loss


class Tracker:
    """Counts evaluations, with a progress bar if asked. Use it in a ``with`` block."""

    def __init__(self, loss: Loss, budget: int, verbose: bool) -> None:
        self._loss, self._bar = loss, None
        self.budget, self.spent = budget, 0
        self.best_value = np.inf
        self.best = np.eye(1, len(loss.rows.shift))[0]
        if verbose:
            from tqdm.auto import tqdm

            self._bar = tqdm(total=budget, desc="Searching", unit=" directions")

    def __call__(self, alphas: Floats) -> Floats:
        """The losses of directions in the units of the design, given in rows."""
        # Equal fits must compare equal, whatever the rounding in their sums.
        mantissas, exponents = np.frexp(self._loss(alphas))
        values = np.ldexp(np.round(mantissas, 10), exponents)
        least = np.argmin(values)
        if values[least] < self.best_value:
            self.best_value, self.best = values[least], alphas[least]
        self.spent += len(alphas)
        if self._bar is not None:
            self._bar.total = max(self.budget, self.spent)
            self._bar.set_postfix(criterion=f"{self.best_value:.6g}", refresh=False)
            self._bar.update(len(alphas))
        return values

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        if self._bar is not None:
            self._bar.total = self._bar.total if failure else self.spent
            self._bar.close()
