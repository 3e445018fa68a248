"""What the index estimators that predict distributions have in common."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sklearn.base import RegressorMixin

from condist._base import Estimator
from condist._threads import thread_count
from condist._typing import Floats, Integers, Table
from condist.calibration.intervals import Calibration
from condist.data import check_share
from condist.distributions.interpolation import interpolate
from condist.distributions.isotonic import StepDistributions
from condist.distributions.isotonic_fit import IsotonicFit
from condist.index.model import IndexModel, IndexType, LinkType
from condist.storage import Record


@dataclass(frozen=True, repr=False, eq=False)
class IsotonicLink(Record, kind="isotonic_link"):
    fit: IsotonicFit
    observations: float
    freedom: float = 0.0
    folds: Integers | None = None

    @cached_property
    def calibration(self) -> Calibration:
        return Calibration(self.fit, self.observations, self.freedom, self.folds)


class IndexEstimator(RegressorMixin, Estimator[IndexModel[IndexType, LinkType]]):
    n_jobs: int | None
    interpolation: str

    def _index(self, X: Table) -> Floats:
        """The index of new rows, as the link takes it."""
        model = self._model
        return model.index(X, self._read_table(X), model.schema, thread_count(self.n_jobs))


class IndexForecaster(IndexEstimator[IndexType, Any]):
    def _rule(self) -> str:
        return self.interpolation

    def predict_distribution(self, X: Table) -> StepDistributions:
        """The predicted distribution of the response for each row of X."""
        return interpolate(self._model.link.fit, self._index(X), self._rule())

    def predict(self, X: Table) -> Floats:
        """The predicted mean for each row of X."""
        return self.predict_distribution(X).mean()

    def predict_interval(self, X: Table, coverage: float = 0.9) -> Floats:
        """Intervals that hold a new response with probability ``coverage``, of shape ``(n, 2)``."""
        check_share(coverage, "coverage")
        return self._model.link.calibration.intervals(self._index(X), float(coverage))
