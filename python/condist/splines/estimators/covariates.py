"""What the spline models of a response share."""

from abc import abstractmethod

from condist._typing import Floats, Table
from condist.data import check_share
from condist.distributions import Distributions
from condist.splines.estimators.base import SplineModel
from condist.terms import Terms


class CovariateModel[Context](SplineModel[Context]):
    """Base of the spline models of a response, given covariates."""

    # For a subclass that was saved before these were parameters.
    missing, weight_type = "indicate", "relative"
    time: str | int | None = "auto"

    def __init__(
        self,
        terms: Terms | None = None,
        penalty: float | str = "auto",
        n_jobs: int | None = None,
        *,
        verbose: bool = False,
        missing: str = "indicate",
        weight_type: str = "relative",
        time: str | int | None = "auto",
    ) -> None:
        super().__init__(terms, penalty, n_jobs, verbose=verbose)
        self.missing = missing
        self.weight_type = weight_type
        self.time = time


class CentralIntervals:
    """Mixin for the spline models that predict distributions."""

    @abstractmethod
    def predict_distribution(self, X: Table) -> Distributions: ...

    def predict_interval(self, X: Table, coverage: float = 0.9) -> Floats:
        """The central interval of each predicted distribution, of shape ``(n, 2)``."""
        check_share(coverage, "coverage")
        return self.predict_distribution(X).quantiles([(1 - coverage) / 2, (1 + coverage) / 2])
