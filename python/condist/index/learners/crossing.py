"""Cross-fitting: an index for new rows, and for each training row one that has not seen it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from condist._blas import serial_blas
from condist._typing import Floats, Integers, Table
from condist._workers import Workers
from condist.data import Dataset
from condist.index.learners.blend import Blend, target_of
from condist.index.learners.given import GivenRegressors
from condist.index.model import IndexFit
from condist.sampling.copies import in_canonical_order
from condist.sampling.folds import FOLDS, Split, folds_of_partition, make_folds

type LearnedIndex = Blend | GivenRegressors


@dataclass(frozen=True)
class Learner:
    """A user's ``estimator``, which takes X as ``given`` says, or the default blend."""

    estimator: Any
    given: GivenRegressors
    X: Table
    rng: np.random.Generator
    workers: Workers
    effort: float

    def on_own_folds(self, data: Dataset, count: int) -> IndexFit[LearnedIndex]:
        if np.ptp(data.target) == 0:
            return IndexFit(self.given, data, np.zeros(len(data)))
        is_exchangeable = data.groups is None
        return self._on_folds(*make_folds(data, count, self.rng), is_exchangeable)

    def on_splits(self, data: Dataset, splits: list[Split]) -> IndexFit[LearnedIndex]:
        """Splits that are no partition only calibrate, and the index then uses all rows."""
        if (folds := folds_of_partition(splits, len(data))) is not None and np.ptp(data.target):
            ordered = in_canonical_order(replace(data, groups=folds))
            return self._on_folds(replace(ordered, groups=None), np.asarray(ordered.groups))
        parts = [self._held_out(data, *split) for split in splits]
        folds = np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])
        held = data.take(np.concatenate([test for _, test in splits]))
        return IndexFit(self._fit(data), held, np.concatenate(parts), folds)

    def on_stretches(
        self, data: Dataset, latent: Floats, folds: Integers
    ) -> tuple[LearnedIndex, Floats]:
        """The default learner takes the ``latent`` response, and a user's the usual one."""
        fit = self._on_folds(
            data if self.estimator is not None else replace(data, target=latent), folds
        )
        return fit.index, fit.held_out

    def _held_out(self, data: Dataset, train: Integers, test: Integers) -> Floats:
        z = self._fit(seen := data.take(train)).of_rows(self.X, data.take(test))
        if self.estimator is not None:
            return z
        # Each blend has a scale of its own, and the link will get that of all rows.
        return np.interp(z, np.sort(target_of(seen)), np.sort(target_of(data)[train]))

    def _fit(self, data: Dataset) -> LearnedIndex:
        if self.estimator is None:
            return self.on_own_folds(data, FOLDS).index
        return self.given.fitted(self.estimator, self.X, data, int(self.rng.integers(2**31)))

    def _on_folds(
        self, data: Dataset, folds: Integers, is_exchangeable: bool = False
    ) -> IndexFit[LearnedIndex]:
        """Each row's held-out index rests on no row of its fold, unless ``is_exchangeable``.

        That says that the folds were dealt at random and without groups, so that a member of the
        blend may leave a row out alone, with its repeats.
        """
        if not folds.any():
            raise ValueError("cv and groups leave all rows in one fold; cross-fitting needs two.")
        index: LearnedIndex
        if self.estimator is None:
            options = is_exchangeable, self.effort, self.rng, self.workers
            with serial_blas():
                index, held_out = Blend.cross_fit(data, folds, *options)
        else:
            arguments = self.estimator, self.X, data, folds, self.rng, self.workers
            index, held_out = self.given.cross_fit(*arguments)
        return IndexFit(index, data, held_out, folds)
