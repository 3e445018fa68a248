"""Prediction intervals from predicted distributions."""

from abc import abstractmethod

from condist._typing import Floats, Table
from condist.data import check_share
from condist.distributions import Distributions


class CentralIntervals:
    """Mixin for the spline models that predict distributions."""

    @abstractmethod
    def predict_distribution(self, X: Table) -> Distributions: ...

    def predict_interval(self, X: Table, coverage: float = 0.9) -> Floats:
        """The central interval of each predicted distribution, of shape ``(n, 2)``."""
        check_share(coverage, "coverage")
        return self.predict_distribution(X).quantiles([(1 - coverage) / 2, (1 + coverage) / 2])
