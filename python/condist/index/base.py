"""What the estimators that end in an isotonic fit have in common."""

from abc import ABC, abstractmethod
from functools import cached_property

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from condist._estimator import Estimator
from condist._typing import Floats, Integers, Table
from condist.data import are_counts, check_share
from condist.distributions.isotonic import StepDistributions
from condist.distributions.isotonic_fit import IsotonicFit
from condist.index.interpolation import interpolate
from condist.index.intervals import Calibration


class IndexForecaster(RegressorMixin, Estimator, ABC):
    """Predicts from an isotonic distributional regression on an index."""

    interpolation: str
    _fit_: IsotonicFit
    #: If some rows of ``_fit_`` must be held out together, a fold for each position.
    _folds_: Integers | None = None

    @abstractmethod
    def _fit_index(self, X: Table) -> Floats:
        """The index of new rows, on the scale of ``_fit_.index``."""

    def _rule(self) -> str:
        return self.interpolation

    def _index_freedom(self) -> float:
        """The degrees of freedom that the index spent on the rows of ``_fit_``."""
        return 0.0

    def _learn_regression(
        self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[Floats, Floats, Floats | None]:
        matrix, y, weights = super()._learn_regression(X, y, sample_weight)
        self._count_observations(len(y), weights)
        return matrix, y, weights

    def _count_observations(self, rows: int, weights: Floats | None) -> None:
        total = weights.sum() if weights is not None and are_counts(weights) else rows
        self._observations_ = float(total)

    @cached_property
    def _calibration(self) -> Calibration:
        return Calibration(self._fit_, self._observations_, self._index_freedom(), self._folds_)

    def predict_distribution(self, X: Table) -> StepDistributions:
        """The predicted distribution of the response for each row of X."""
        index = self._fit_index(X)
        return interpolate(self._fit_, index, self._rule())

    def predict(self, X: Table) -> Floats:
        """The predicted mean for each row of X."""
        return self.predict_distribution(X).mean()

    def predict_interval(self, X: Table, coverage: float = 0.9) -> Floats:
        """Intervals that hold a new response with probability ``coverage``, of shape ``(n, 2)``.

        They are calibrated on held-out training rows, at the first call. Unlike `quantiles`, they
        can reach past the training responses. The coverage is an average over rows like the
        training rows.
        """
        check_share(coverage, "coverage")
        index = self._fit_index(X)
        return self._calibration.intervals(index, float(coverage))
