"""What a default learner is given, and the loop that stops those that learn in rounds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from tqdm.auto import trange

from condist._typing import Floats, Integers
from condist._workers import Workers
from condist.data import Dataset
from condist.trees.coding import Coding
from condist.trees.forest import in_single_precision
from condist.trees.settings import Settings


@dataclass(frozen=True)
class Task:
    """A learner returns some models to add up, and the held-out values of the ``wanted`` rows."""

    coding: Coding
    target: Floats
    weights: Floats
    folds: Integers
    wanted: Integers
    settings: Settings
    rng: np.random.Generator
    workers: Workers
    #: Whether a row that is left out alone is as hard to predict as a new one.
    is_exchangeable: bool = False

    @classmethod
    def of(
        cls,
        data: Dataset,
        target: Floats,
        folds: Integers,
        rng: np.random.Generator,
        workers: Workers,
    ) -> Self:
        """To predict a standardised ``target`` for all rows, with whole folds held out."""
        # The floor keeps the light rows' noise variances within the reach of a Cholesky factor.
        weights = np.maximum(data.row_weights / data.row_weights.mean(), 1e-9)
        known = in_single_precision(target), in_single_precision(weights), folds
        settings = Settings.of(1, len(data))
        return cls(Coding.of(data, *known), *known, np.arange(len(data)), settings, rng, workers)

    @cached_property
    def tests(self) -> dict[int, Integers]:
        """The wanted rows of each fold that has some."""
        folds = self.folds[self.wanted]
        return {k: self.wanted[folds == k] for k in np.unique(folds).tolist()}

    @cached_property
    def trial(self) -> Self | None:
        """On a large table, the cheaper task on which a learner first has to prove its worth."""
        fold, most = np.flatnonzero(self.folds == 0), self.settings.probes
        if len(fold) <= most:
            return None
        return replace(self, wanted=np.sort(self.rng.permutation(fold)[:most]))

    def gathered(self, parts: list[Floats]) -> Floats:
        """The values of the wanted rows, from those of `tests`."""
        values = np.empty(len(self.folds))
        values[np.concatenate(list(self.tests.values()))] = np.concatenate(parts)
        return values[self.wanted]

    def in_step[State](
        self,
        start: Callable[[int, np.random.Generator], Callable[[], tuple[State, Floats]]],
        rounds: int,
        name: str,
    ) -> list[State]:
        """The folds' states after the round with the least held-out loss.

        ``start`` gives a fold's learner. Each call of that is a round, and returns the state and
        some held-out errors, times the roots of their weights.
        """
        quiet, losses = Workers(self.workers.threads), list[float]()
        seeds = zip(self.tests, self.rng.spawn(len(self.tests)), strict=True)
        learners = quiet.map(lambda pair: start(*pair), seeds)
        for _ in trange(rounds, desc=name) if self.workers.verbose else range(rounds):
            states, errors = zip(*quiet.map(lambda learner: learner(), learners), strict=True)
            losses.append(float(np.linalg.norm(np.concatenate(errors))))
            if losses[-1] <= min(losses):
                best = list(states)
            earlier = min(losses[: -self.settings.patience], default=np.inf)
            if min(losses) >= (1 - self.settings.least_gain) * earlier:
                break
        return best
