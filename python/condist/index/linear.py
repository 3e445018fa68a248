"""What the estimators with a linear index have in common."""

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

from condist import _core
from condist._estimator import Estimator
from condist._threads import thread_count
from condist._typing import Floats, Seed, Table
from condist.data import as_generator, check_choice
from condist.index.grid import grid_search
from condist.index.losses import Loss
from condist.index.rows import TrainingRows, contiguous
from condist.index.search import search
from condist.index.whitening import Whitening


class LinearIndex(Estimator):
    """Finds the direction ``coef_``, and projects rows on it."""

    search: str
    effort: float
    n_jobs: int | None
    random_state: Seed
    verbose: bool
    coef_names_: NDArray[np.object_]

    def _learn_rows(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None) -> TrainingRows:
        check_choice(self.search, "search", ("auto", "grid"))
        if not (isinstance(self.effort, Real) and 0 <= float(self.effort) < np.inf):
            raise ValueError(f"effort must be a number, at least 0, not {self.effort!r}.")
        matrix, y, weights = self._learn_regression(X, y, sample_weight)
        matrix = self._schema_.with_indicators(matrix)
        self.coef_names_ = np.array(self._schema_.indicator_labels, dtype=object)
        return TrainingRows(matrix, y, weights, thread_count(self.n_jobs))

    def _minimise(self, loss: Loss) -> Floats:
        if self.search == "grid":
            return grid_search(loss, self.verbose)
        whitening = Whitening(loss.rows)
        if is_flat(loss, whitening):
            return loss.rows.to_design_units(np.ones(len(loss.rows.shift)))
        rng = as_generator(self.random_state, "random_state")
        return search(loss, whitening, rng, self.effort, self.verbose)

    def _adopt(self, loss: Loss, alpha: Floats) -> Floats:
        """Take a direction in the units of the design as the fit, and return the rows' index."""
        rows = loss.rows
        self.coef_ = rows.to_coefficients(alpha)
        self.criterion_ = float(loss(rows.to_design_units(self.coef_))[0])
        self._shift_ = rows.shift
        return _checked(rows.project(self.coef_ / rows.factor))

    def predict_index(self, X: Table) -> Floats:
        """The index ``X @ coef_`` of each row."""
        return self._fit_index(X) + self._shift_ @ self.coef_

    def _fit_index(self, X: Table) -> Floats:
        matrix = self._read_table(X)
        matrix = self._schema_.with_indicators(matrix)
        matrix = contiguous(matrix - self._shift_ if self._shift_.any() else matrix)
        index = np.empty(len(matrix))
        _core.project(matrix, self.coef_, index, thread_count(self.n_jobs))
        return _checked(index)


def is_flat(loss: Loss, whitening: Whitening) -> bool:
    """Whether X or y is constant, so that every direction fits equally well."""
    return whitening.rank == 0 or loss.rows.y[0] == loss.rows.y[-1]


def _checked(index: Floats) -> Floats:
    if not np.isfinite(index).all():
        raise ValueError("X is so large that its index overflows. Rescale its columns.")
    return index
