"""Runs Python tasks side by side."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from condist._blas import serial_blas, serial_openmp
from condist._typing import Floats, Integers


@dataclass(frozen=True)
class Workers:
    """Runs tasks side by side, each on one thread, so that no sum depends on their number."""

    threads: int
    verbose: bool = False

    def map[Task, Result](
        self, work: Callable[[Task], Result], tasks: Iterable[Task], name: str = ""
    ) -> list[Result]:
        def alone(task: Task) -> Result:
            with serial_openmp():
                return work(task)

        tasks = list(tasks)
        with serial_blas():
            if self.threads == 1 or len(tasks) == 1:
                results = map(alone, tasks)
            else:
                pool = Parallel(self.threads, require="sharedmem", return_as="generator")
                results = pool(map(delayed(alone), tasks))
            return list(tqdm(results, name, len(tasks)) if self.verbose else results)

    def cross_fit[Result](
        self, fit: Callable[[int], tuple[Result, Floats]], folds: Integers, name: str
    ) -> tuple[list[Result], Floats]:
        """``fit(k)`` gives a model and its values on fold k. Return the models and all values."""
        models, parts = zip(*self.map(fit, range(folds.max() + 1), name), strict=True)
        held_out = np.empty(len(folds))
        held_out[np.argsort(folds, kind="stable")] = np.concatenate(parts)
        return list(models), held_out
