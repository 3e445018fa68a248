"""The monotone single index model for the mean."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from condist import _core
from condist._blas import serial_blas
from condist._threads import thread_count
from condist._typing import Floats, Seed, Series, Table
from condist.distributions.interpolation import check_rule, locate
from condist.forecast.level import Latent, Level
from condist.index.estimators.linear import LinearIndexEstimator
from condist.index.linear import LinearIndex
from condist.index.model import IndexModel
from condist.index.search.direction import Search
from condist.index.search.losses import SquaredError
from condist.index.search.rows import TrainingRows
from condist.sampling.times import has_level
from condist.storage import Record


@dataclass(frozen=True, repr=False, eq=False)
class MeanLink(Record, kind="mean_link"):
    """The isotonic regression of the response on the index, by the two ends of each flat block."""

    knots: Floats
    values: Floats

    @classmethod
    def fit(cls, loss: SquaredError, index: Floats) -> Self:
        order = _core.argsort(index, loss.rows.threads)
        ends, means = loss.blocks(order)
        edges = np.column_stack([np.concatenate([[0], ends[:-1]]), ends - 1]).ravel()
        return cls(index[order[edges]], np.repeat(means, 2))


class MonotoneIndexRegressor(LinearIndexEstimator[MeanLink], kind="MonotoneIndexRegressor"):
    """The model E[Y | x] = g(alpha'x) for an unknown increasing g, fitted by least squares.

    Its parameters are as in `DistributionalIndexRegressor`.

    Attributes
    ----------
    coef_ : array of shape (d,)
        The direction: a unit vector in the units of X.
    coef_names_ : array of shape (d,)
        The name of each coefficient.
    missing_coef_ : dict
        The rest of the direction: the coefficient of each indicator such as "age is missing".
    criterion_ : float
        The mean squared error on the training rows.

    Examples
    --------
    >>> MonotoneIndexRegressor().fit([[4], [3], [2], [1]], [1, 3, 2, 4]).predict([[3], [1]])
    array([2.5, 4. ])
    """

    def __init__(
        self,
        search: str = "auto",
        interpolation: str = "linear",
        n_jobs: int | None = None,
        random_state: Seed = 0,
        verbose: bool = False,
        effort: float = 1.0,
        *,
        missing: str = "indicate",
        weight_type: str = "relative",
        time: str | int | None = "auto",
        series: Series = "auto",
    ) -> None:
        self.search = search
        self.interpolation = interpolation
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.effort = effort
        self.missing = missing
        self.weight_type = weight_type
        self.time = time
        self.series = series

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Estimate the direction and the link. Least squares has no use for ``groups``."""
        check_rule(self.interpolation)
        search = Search(self.search, self.effort, self.random_state, self.verbose)
        data = self._dataset(X, y, sample_weight, groups=groups)
        loss = SquaredError(TrainingRows.of(data, thread_count(self.n_jobs)))
        index = LinearIndex.along(search.minimise(loss), loss)
        link = MeanLink.fit(loss, index.of_training_rows(loss))
        model = IndexModel(data.schema, index, link)
        if has_level(data):
            level, own = Level.of(data), self._means(model, data.matrix)
            bases = self._means(model, level.for_base(data.matrix))
            with serial_blas():
                level = level.fitted(data, Latent(data.target, own, np.ones(len(data)), bases))
            model = replace(model, level=level)
        return self._adopt(model)

    def predict(self, X: Table) -> Floats:
        """The predicted mean for each row of X."""
        model, matrix = self._model, self._read_table(X)
        own = self._means(model, matrix)
        if (level := model.level) is None:
            return own
        bases = self._means(model, level.for_base(matrix))
        return own + level.outlook(level.times(X, matrix), matrix, own, bases).shifts

    def _means(self, model: IndexModel[LinearIndex, MeanLink], matrix: Floats) -> Floats:
        link, threads = model.link, thread_count(self.n_jobs)
        z = model.index(None, matrix, model.schema, threads)
        knots, shares = locate(link.knots, z, self.interpolation, threads)
        first, second = link.values.take(knots), link.values.take(knots + 1, mode="clip")
        return first + shares * (second - first)
