"""Counting process regression (section 3 of the paper): eta(t, x) is the log hazard."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from condist._typing import Floats, Table
from condist._warn import warn
from condist.data.survival import SurvivalTimes
from condist.distributions.log_spline import SplineHazardDistributions
from condist.splines.estimators.survival import SurvivalModel
from condist.splines.likelihoods.fit import Fit
from condist.splines.likelihoods.hazard import FollowUp, Hazard, lifetimes, log_likelihoods
from condist.splines.likelihoods.incidence import StepErrors
from condist.splines.likelihoods.rounding import after_zero, find_steps
from condist.terms import TIME, spline


class SplineHazard(SurvivalModel[FollowUp], kind="spline_hazard"):
    """The log hazard as a smooth function of time and covariates.

    It takes right censoring, delayed entry, recurrent events and covariates that change, all as
    rows made by `survival_target`. The default space is ``spline(TIME)`` times a spline or factor
    of each column, so an effect changes over time if the data ask for it. With over ten columns, or
    under 64 events for each, the default is additive. Terms without `TIME` give a constant hazard.

    If times lie on a grid, such as whole years, a spline with automatic knots takes each event to
    have happened within the step that ends at its time.

    Predictions are for a subject at risk from the earliest start. After the latest stop the hazard
    stays constant, at no less than 1% of the crude rate. Means and quantiles that reach beyond the
    data rest on that.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x = rng.random((5000, 1))
    >>> time = rng.exponential(np.exp(-x[:, 0]))
    >>> model = SplineHazard().fit(x, survival_target(np.minimum(time, 2), time < 2))
    >>> model.predict_survival([[0.5]], [1.0]).round(1)
    array([[0.2]])
    """

    _role = TIME
    _eta_name = "log hazard"

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the model to ``y`` from `survival_target`, or to a scikit-survival array.

        Rows with the same entry in ``groups`` belong together, for smoothing and errors.
        """
        with self._running() as runner:
            data = self._read_survival(X, y, sample_weight, groups=groups)
            spec = (self.terms or spline(TIME)).spec_of(TIME)

            def fitted(rows: SurvivalTimes) -> Fit[FollowUp]:
                rows = after_zero(rows)
                grid = find_steps(data, rows) if spec and spec.is_automatic else None
                return self._select(Hazard(data, runner, rows, grid))

            return self._fit_causes(data, fitted)

    def predict(self, X: Table) -> Floats:
        """The mean time to the event. It warns where that rests mostly on times after the data."""
        forecast = self.predict_distribution(X)
        end = self._by_cause()[0]._model.context.span[1]
        if count := np.count_nonzero(forecast.ccdf(end) > 0.5):
            warn(
                f"{count} of {len(forecast)} rows will probably outlast the follow-up, so the data "
                "do not determine their mean. Use predict_survival within the follow-up."
            )
        return forecast.mean()

    def _forecast(self, matrix: Floats, shifts: Floats | float = 0) -> SplineHazardDistributions:
        return lifetimes(self._model, matrix, self.n_jobs, shifts)

    def _score(self, matrix: Floats, rows: SurvivalTimes, shares: Floats) -> float:
        return float(shares @ log_likelihoods(self._forecast(matrix), rows))

    def _grid(self, steps: int) -> Floats:
        span = self._model.context.span
        knots = np.union1d(span, self._function.space.axis.edges.clip(*span))
        return np.quantile(knots, np.linspace(0, 1, steps + 1))

    def _step_errors(self, matrix: Floats, grid: Floats) -> StepErrors:
        middles = np.append(grid[0], grid[:-1] / 2 + grid[1:] / 2)
        return StepErrors.of(self._function, matrix, middles)

    def _cumulative_errors(self, matrix: Floats, times: Floats) -> tuple[Floats, Floats]:
        function, forecast = self._function, lifetimes(self._model, matrix, self.n_jobs)
        space, (first, last), count = function.space, forecast.span, len(matrix)
        design = space.design(space.columns(matrix), count, self._threads)
        each_row, errors = (np.arange(count, dtype=np.uintp), count), np.empty((count, len(times)))
        for k, time in enumerate(times):
            limits = np.array([first]), np.array([max(time, first)])
            sums = design.integral(function.local, space.axis.pieces, limits, None, False, each_row)
            slopes = space.from_cluster_sums(sums[1], count)
            errors[:, k] = np.sqrt(np.maximum((slopes @ function.covariance * slopes).sum(1), 0))
        # The data say nothing of later times.
        return forecast.cumulative_hazard(times[:, None]).T, np.where(times > last, np.nan, errors)
