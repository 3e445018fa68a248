"""What the spline models of a response share."""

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
