"""What follows from an estimator's predicted distributions."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from condist._typing import Floats, Series, Table
from condist.data import Schema, as_floats, as_vector, check_share
from condist.data.dataset import read_groups
from condist.distributions import Distributions
from condist.forecast.level import Level
from condist.forecast.totals import Source, errors_of_fit, segments_of, totals


def central_interval(forecast: Distributions, coverage: float) -> Floats:
    check_share(coverage, "coverage")
    return forecast.quantiles([(1 - coverage) / 2, (1 + coverage) / 2])


def survival_limits(cumulative: Floats, errors: Floats, confidence: float) -> tuple[Floats, Floats]:
    """A band that is symmetric in the log of the ``cumulative`` hazard, which has these errors."""
    check_share(confidence, "confidence")
    reach = ndtri((1 + confidence) / 2) * errors / np.maximum(cumulative, 1e-300)
    widening = np.exp(np.minimum(reach, 100))
    return np.exp(-cumulative * widening), np.exp(-cumulative / widening)


class Totals:
    """Mixin for the estimators whose forecasts may be added up."""

    predict_distribution: Callable[..., Distributions]
    _read_table: Callable[[Table], Floats]

    @property
    @abstractmethod
    def _schema_and_level(self) -> tuple[Schema, Level | None]: ...

    def predict_total(
        self, X: Table, by: Series = None, *, groups: ArrayLike | None = None, **options: Any
    ) -> Distributions:
        """The distribution of the sum of the responses, allowing for what the rows share.

        That is the level of a series, a time, a unit, a group, and the error of the fit.

        Parameters
        ----------
        X : table of n rows
        by : column or list of columns, optional
            Gives a total for each of their values, in sorted order. By default there is one.
        groups : array of shape (n,), optional
            For a model that was fitted with groups, those of the new rows. By default they are
            the values of ``by``.
        **options
            Those of ``predict_distribution``, such as an ``offset``.
        """
        forecast, matrix = self.predict_distribution(X, **options), self._read_table(X)
        if not len(matrix):
            raise ValueError("X has no rows, so there is nothing to add up.")
        (schema, level), segments = self._schema_and_level, segments_of(X, by, len(matrix))
        sources = errors_of_fit(schema, matrix)
        if groups is not None:
            sources.append(Source(schema.group_share, read_groups(groups, len(matrix))))
        elif schema.group_share and by is None:
            raise ValueError("The model was fitted with groups, so a total needs groups= or by=.")
        elif schema.group_share:
            sources.append(Source(schema.group_share, segments))
        if level is not None:
            sources += level.sources(level.clock.read(X, matrix), matrix)
        return totals(forecast, segments, sources)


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
