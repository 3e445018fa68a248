"""What the index estimators have in common: new rows go through the index, then the link."""

from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from condist._base import Estimator
from condist._summary import Summary
from condist._threads import thread_count
from condist._typing import Floats, Support, Table
from condist.calibration.link import CalibratedLink
from condist.calibration.values import check_within, read_support
from condist.data import Dataset, Schema, check_choice
from condist.data.blank_rows import skips_blank_rows
from condist.data.censoring import is_survival, read_response, settled
from condist.distributions import Distributions
from condist.distributions.interpolation import check_rule
from condist.forecast.answers import SurvivalForecaster, Totals, central_interval
from condist.forecast.level import Level
from condist.forecast.totals import with_group_share
from condist.index.censored.link import SurvivalLink
from condist.index.gaps import gaps_of, widened
from condist.index.links import IsotonicLink, Link, OrderLink, calibrated_link
from condist.index.model import Index, IndexFit, IndexModel
from condist.index.over_time import Learn, followed, with_level
from condist.metrics.ranking import concordance
from condist.sampling.clusters import Clusters
from condist.sampling.times import has_level, without_time


class IndexEstimator[IndexType: Index, LinkType](
    RegressorMixin, Estimator[IndexModel[IndexType, LinkType]]
):
    n_jobs: int | None
    interpolation: str

    def summary(self) -> Summary:
        """How each column was read, and all that the fit decided by itself."""
        schema = self._model.schema
        columns = {"column": schema.labels, "read as": schema.kinds}
        return Summary(type(self).__name__, columns, self.notes_)

    def _index(self, X: Table) -> Floats:
        model = self._model
        return model.index(X, self._read_table(X), model.schema, thread_count(self.n_jobs))


class IndexForecaster[IndexType: Index](
    SurvivalForecaster, Totals, IndexEstimator[IndexType, Link]
):
    """An index estimator that predicts distributions."""

    calibrate: bool
    support: Support
    #: Whether a calibrated forecast's spread and skew may follow any column.
    _follows_columns = False

    def predict_distribution(self, X: Table) -> Distributions:
        """The predicted distribution of the response for each row of X."""
        return self._forecast(self._model, X)

    def predict_interval(self, X: Table, coverage: float = 0.9) -> Floats:
        """The central interval of each predicted distribution, of shape ``(n, 2)``.

        With ``calibrate=False`` it is that of a calibrated forecast, since the isotonic fit's own
        quantiles cover too few new rows.
        """
        model = self._model.intervals or self._model
        if isinstance(model.link, IsotonicLink | OrderLink):
            calibrated = self._forecast(replace(model, link=model.link.calibrated), X)
            return central_interval(calibrated, coverage).clip(*read_support(self.support))
        return central_interval(self._forecast(model, X), coverage)

    @skips_blank_rows
    def score(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R squared of the predicted means, or for survival times Harrell's concordance."""
        if is_survival(y) or isinstance(self._model.link, SurvivalLink):
            return concordance(y, self.predict_distribution(X), sample_weight=sample_weight)
        return super().score(X, y, sample_weight)

    def recalibrate(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Keep the index, and fit the distributions anew to rows that it has not seen.

        This follows a change over time in a small part of the time of a fit.
        """
        self._check_link()
        model, given = self._model, self._read_table(X)
        matrix = given if model.clock is None else model.clock.held(given)
        index = model.index(X, matrix, model.schema, thread_count(self.n_jobs))
        # Only the arguments beside X are learned anew, so the index stands in for it.
        options = {"groups": groups, "time": None, "read_target": read_response}
        data = settled(self._dataset(np.c_[index], y, sample_weight, **options))
        rows = slice(None) if data.rows is None else data.rows
        data = replace(data, schema=model.schema, matrix=matrix[rows])
        if model.clock is not None and np.isfinite(time := model.clock.read(X, given)[rows]).all():
            data = replace(data, schema=replace(model.schema, clock=model.clock), time=time)

        def kept(rows: Dataset, *_: object) -> tuple[Index, Floats]:
            assert model.base is not None
            return model.base.index, model.base.index.of_rows(X, rows)

        fit = IndexFit(model.index, data, index[rows])
        new = self._linked(X, data, fit, None if model.base is None else kept)
        return self._adopt(replace(new, clock=model.clock, base=new.base or model.base))

    def _forecast(self, model: IndexModel[IndexType, Link], X: Table) -> Distributions:
        link, matrix = model.link, self._read_table(X)
        if model.level is not None and isinstance(link, CalibratedLink):
            forecast: Distributions = followed(model, model.level, X, matrix, self.n_jobs)
        else:
            held = matrix if model.clock is None else model.clock.held(matrix)
            z = model.index(X, held, model.schema, thread_count(self.n_jobs))
            forecast = link.forecast(z, held, self._rule(), self.n_jobs)
        return widened(forecast, model, X, matrix, self.n_jobs)

    @property
    def _schema_and_level(self) -> tuple[Schema, Level | None]:
        return self._model.schema, self._model.level

    def _rule(self) -> str:
        return self.interpolation

    def _check_link(self) -> None:
        check_rule(self.interpolation)
        check_choice(self.calibrate, "calibrate", (True, False))
        read_support(self.support)

    def _linked(
        self, X: Table, data: Dataset, fit: IndexFit[IndexType], learn: Learn | None = None
    ) -> IndexModel[IndexType, Link]:
        """The model of an index that was fitted to ``data``, which is some rows of X."""
        if self.support is not None:
            check_within(data.target, read_support(self.support))
        link = self._link(fit)
        notes = [*fit.notes, *([clusters.note] if (clusters := Clusters.of(data)) else [])]
        notes += link.notes if isinstance(link, CalibratedLink) else []
        schema, held = data.schema, fit.data
        if held.groups is not None and not is_survival(held.target):
            forecast = link.forecast(fit.held_out, held.matrix, "linear", self.n_jobs)
            schema = with_group_share(schema, held, forecast)
        model = IndexModel(
            schema, fit.index, link, None, None, data.groups is not None, tuple(notes)
        )
        model = replace(model, gaps=gaps_of(model, fit, self.n_jobs))
        if isinstance(link, IsotonicLink) and (has_level(held) or held.groups is not None):
            # Calibrating on first use would need the rows' times and groups.
            calibrated = replace(model, link=self._calibrated(fit))
            return replace(model, intervals=with_level(calibrated, X, fit, self.n_jobs, learn))
        return with_level(model, X, fit, self.n_jobs, learn)

    def _link(self, fit: IndexFit[IndexType]) -> Link:
        data, z = fit.data, fit.held_out
        if is_survival(data.target):
            return SurvivalLink.of(data, z, self.n_jobs, is_smooth=self.calibrate)
        if not self.calibrate:
            return IsotonicLink.of(fit, self.n_jobs)
        return self._calibrated(fit)

    def _calibrated(self, fit: IndexFit[IndexType]) -> CalibratedLink:
        if has_level(fit.data):
            # The level's own model tells how the spread changes with the time and the calendar.
            fit = replace(fit, data=without_time(fit.data))
        return calibrated_link(fit, self.n_jobs, self._follows_columns, read_support(self.support))
