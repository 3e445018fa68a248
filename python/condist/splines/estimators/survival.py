"""What the two survival models share: reading their target, and their predictions."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from condist._typing import Floats, Table
from condist.data import Dataset, as_floats, as_vector, as_weights, titled
from condist.data.arguments import as_array
from condist.data.survival import SurvivalTimes, read_survival
from condist.distributions.log_spline import SplineHazardDistributions
from condist.distributions.proportional import ProportionalHazardsDistributions
from condist.splines.estimators.base import CentralIntervals, CovariateModel
from condist.splines.likelihoods.base import Context
from condist.splines.likelihoods.rounding import equated_times


class Path(NamedTuple):
    """Predictions for one subject whose covariates change, each of shape ``(times,)``."""

    hazard: Floats
    cumulative_hazard: Floats
    survival: Floats


class SurvivalModel(CentralIntervals, CovariateModel[Context]):
    """Base of the models of a time to an event."""

    @abstractmethod
    def predict_distribution(
        self, X: Table
    ) -> SplineHazardDistributions | ProportionalHazardsDistributions: ...

    def predict(self, X: Table) -> Floats:
        """The mean time to the event. For `SplineCox` it is ``inf`` if the curve ends above 0."""
        return self.predict_distribution(X).mean()

    def predict_survival(self, X: Table, times: ArrayLike) -> Floats:
        """The chance of no event up to each of k times, of shape ``(n, k)``."""
        return self.predict_distribution(X).ccdf(_times(times)).T

    def predict_hazard(self, X: Table, times: ArrayLike) -> Floats:
        """The hazard at each of k times, of shape ``(n, k)``. For `SplineCox` it is a jump."""
        return self.predict_distribution(X).hazard(_times(times)).T

    def predict_cumulative_hazard(self, X: Table, times: ArrayLike) -> Floats:
        """The integral of the hazard up to each of k times, of shape ``(n, k)``."""
        return self.predict_distribution(X).cumulative_hazard(_times(times)).T

    def predict_path(self, X: Table, start: ArrayLike, times: ArrayLike) -> Path:
        """Predict for one subject along a given path of covariates.

        Parameters
        ----------
        X : table of m rows
            The subject's covariates, in the order in which they hold.
        start : increasing array of shape (m,)
            Each row holds after its start, up to and including the next. The subject comes at risk
            at the first.
        times : array of shape (k,)
        """
        stages = self.predict_distribution(X)
        starts, at = as_vector(start, "start", len(stages)), _times(times)[:, 0]
        if not len(starts) or (np.diff(starts) <= 0).any():
            raise ValueError(f"start must hold one or more increasing times, but is {starts}.")
        entering = stages.cumulative_hazard(starts)
        gathered = np.cumsum(stages[:-1].cumulative_hazard(starts[1:]) - entering[:-1])
        stage, has_begun = np.maximum(starts.searchsorted(at) - 1, 0), at >= starts[0]
        within = stages[stage].cumulative_hazard(at) - entering[stage]
        cumulative = np.where(has_begun, np.append(0, gathered)[stage] + within, 0)
        return Path(stages[stage].hazard(at) * has_begun, cumulative, np.exp(-cumulative))

    def _read_survival(
        self, X: Table, y: ArrayLike, weights: ArrayLike | None, groups: ArrayLike | None
    ) -> tuple[Dataset, SurvivalTimes]:
        data = self._dataset(X, y, weights, groups=groups, read_target=read_survival)
        rows = equated_times(SurvivalTimes.of(data.target, "y"))
        if not rows.event.any():
            raise ValueError(
                "y has no events: every row is censored, so no hazard can be estimated."
            )
        return data, rows

    def _read_scored(
        self, y: ArrayLike, weights: ArrayLike | None, length: int
    ) -> tuple[SurvivalTimes, Floats]:
        """New outcomes for ``length`` rows, and their weights as shares."""
        rows = SurvivalTimes.of(as_array(y, "y"), titled("y", y))
        if len(rows.stop) != length:
            raise ValueError(f"y has shape {rows.stop.shape}, but X has {length} rows.")
        given = as_weights(weights, length)
        shares = np.ones(length) if given is None else given / given.max()
        return equated_times(rows), shares / shares.sum()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.positive_only = True
        return tags


def _times(times: ArrayLike) -> Floats:
    return as_vector(np.atleast_1d(as_floats(times, "times")), "times")[:, None]
