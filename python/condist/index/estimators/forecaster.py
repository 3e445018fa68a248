"""What the index estimators have in common: new rows go through the index, then the link."""

from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from condist._base import Estimator
from condist._threads import thread_count
from condist._typing import Floats, Integers, Table
from condist.data import Dataset, check_choice, check_share
from condist.data.censoring import is_survival, read_response, settled
from condist.distributions import Distributions
from condist.distributions.interpolation import check_rule
from condist.index.censored.link import SurvivalLink
from condist.index.links import IsotonicLink, Link, calibrated_link
from condist.index.model import IndexModel, IndexType, LinkType
from condist.metrics.ranking import concordance


class IndexEstimator(RegressorMixin, Estimator[IndexModel[IndexType, LinkType]]):
    n_jobs: int | None
    interpolation: str

    def _read(self, X: Table) -> tuple[Floats, Floats]:
        """The index of new rows, as the link takes it, and the rows as a matrix."""
        model, matrix = self._model, self._read_table(X)
        return model.index(X, matrix, model.schema, thread_count(self.n_jobs)), matrix

    def _index(self, X: Table) -> Floats:
        return self._read(X)[0]


class IndexForecaster(IndexEstimator[IndexType, Link]):
    """An index estimator that predicts distributions."""

    calibrate: bool
    #: Whether a calibrated forecast's spread and skew may follow any column.
    _follows_columns = False
    _is_plain_by_default = False

    def predict_distribution(self, X: Table) -> Distributions:
        """The predicted distribution of the response for each row of X."""
        return self._model.link.forecast(*self._read(X), self._rule(), self.n_jobs)

    def predict(self, X: Table) -> Floats:
        """The predicted mean for each row of X. It is inf if a survival curve ends above 0."""
        return self.predict_distribution(X).mean()

    def predict_interval(self, X: Table, coverage: float = 0.9) -> Floats:
        """The central interval of each predicted distribution, of shape ``(n, 2)``.

        The isotonic estimator on one column gives that of its calibrated forecast in any case.
        """
        check_share(coverage, "coverage")
        link = self._model.link
        if (self.calibrate or self._is_plain_by_default) and isinstance(link, IsotonicLink):
            # The user has not asked for plain quantiles, which would cover too little.
            link = link.calibrated
        forecast = link.forecast(*self._read(X), self._rule(), self.n_jobs)
        return forecast.quantiles([(1 - coverage) / 2, (1 + coverage) / 2])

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
        groups: ArrayLike | None = None,
    ) -> Self:
        """Keep the index, and fit the distributions anew to rows that it has not seen.

        This follows drift in a small part of the time of a fit.
        """
        self._check_link()
        model, (index, matrix) = self._model, self._read(X)
        # Only the arguments beside X are learned anew, so the index stands in for it.
        options = {"groups": groups, "time": None, "read_target": read_response}
        data = settled(self._dataset(np.c_[index], y, sample_weight, **options))
        rows = slice(None) if data.rows is None else data.rows
        data = replace(data, schema=model.schema, matrix=matrix[rows], rows=None)
        return self._adopt(replace(model, link=self._link(data, index[rows])))

    def _rule(self) -> str:
        return self.interpolation

    def _check_link(self) -> None:
        check_rule(self.interpolation)
        check_choice(self.calibrate, "calibrate", (True, False))

    def _link(
        self, data: Dataset, index: Floats, folds: Integers | None = None, freedom: float = 0.0
    ) -> Link:
        """The link for rows whose ``index`` has spent at most ``freedom`` degrees on them."""
        if is_survival(data.target):
            return SurvivalLink.of(data, index, self.n_jobs, is_smooth=self.calibrate)
        if not self.calibrate:
            return IsotonicLink.of(index, data.target, data.weights, self.n_jobs)
        threads = thread_count(self.n_jobs) if self._follows_columns else None
        return calibrated_link(data, index, folds, threads, freedom)
