"""What follows from an estimator's predicted distributions."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from condist._typing import Floats, Table
from condist.data import as_floats, as_vector, check_share
from condist.distributions import Distributions


def central_interval(forecast: Distributions, coverage: float) -> Floats:
    check_share(coverage, "coverage")
    return forecast.quantiles([(1 - coverage) / 2, (1 + coverage) / 2])


def survival_limits(cumulative: Floats, errors: Floats, confidence: float) -> tuple[Floats, Floats]:
    """A band that is symmetric in the log of the ``cumulative`` hazard, which has these errors."""
    check_share(confidence, "confidence")
    reach = ndtri((1 + confidence) / 2) * errors / np.maximum(cumulative, 1e-300)
    widening = np.exp(np.minimum(reach, 100))
    return np.exp(-cumulative * widening), np.exp(-cumulative / widening)


class Forecaster:
    """Mixin for the estimators that predict distributions."""

    @abstractmethod
    def predict_distribution(self, X: Table) -> Distributions: ...

    def predict(self, X: Table) -> Floats:
        """The predicted mean for each row of X. It is inf if a survival curve ends above 0."""
        return self.predict_distribution(X).mean()

    def predict_interval(self, X: Table, coverage: float = 0.9) -> Floats:
        """The central interval of each predicted distribution, of shape ``(n, 2)``."""
        return central_interval(self.predict_distribution(X), coverage)


class Path(NamedTuple):
    """Predictions for one subject whose covariates change, each of shape ``(times,)``."""

    hazard: Floats
    cumulative_hazard: Floats
    survival: Floats


class SurvivalForecaster(Forecaster):
    """Mixin for the estimators whose response may be the time to an event."""

    def predict_survival(self, X: Table, times: ArrayLike) -> Floats:
        """The chance of no event up to each of k times, of shape ``(n, k)``."""
        return self.predict_distribution(X).ccdf(as_times(times)).T

    def predict_hazard(self, X: Table, times: ArrayLike) -> Floats:
        """The hazard at each of k times, of shape ``(n, k)``. For a step curve it is a jump."""
        return self.predict_distribution(X).hazard(as_times(times)).T

    def predict_cumulative_hazard(self, X: Table, times: ArrayLike) -> Floats:
        """The integral of the hazard up to each of k times, of shape ``(n, k)``."""
        return self.predict_distribution(X).cumulative_hazard(as_times(times)).T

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
        starts, at = as_vector(start, "start", len(stages)), as_times(times)[:, 0]
        if not len(starts) or (np.diff(starts) <= 0).any():
            raise ValueError(f"start must hold one or more increasing times, but is {starts}.")
        entering = stages.cumulative_hazard(starts)
        gathered = np.cumsum(stages[:-1].cumulative_hazard(starts[1:]) - entering[:-1])
        stage, has_begun = np.maximum(starts.searchsorted(at) - 1, 0), at >= starts[0]
        within = stages[stage].cumulative_hazard(at) - entering[stage]
        cumulative = np.where(has_begun, np.append(0, gathered)[stage] + within, 0)
        return Path(stages[stage].hazard(at) * has_begun, cumulative, np.exp(-cumulative))


def as_times(times: ArrayLike) -> Floats:
    """A column, which crosses with the rows of a forecast."""
    return as_vector(np.atleast_1d(as_floats(times, "times")), "times")[:, None]
