"""The distributional index model with an index that any regression learns."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator

from condist._blas import serial_blas
from condist._threads import thread_count
from condist._typing import Floats, Seed, Table
from condist._workers import Workers
from condist.data import Dataset, as_generator, check_choice
from condist.data.folds import folds_of_splitter, make_folds
from condist.distributions.interpolation import check_rule
from condist.distributions.isotonic_fit import IsotonicFit
from condist.index.estimators.forecaster import IndexForecaster, IsotonicLink
from condist.index.learners.blend import Blend
from condist.index.learners.given import GivenRegressors, check_regressor, reads_tables
from condist.index.model import IndexModel
from condist.storage import State


class LearnedIndexRegressor(IndexForecaster[Blend | GivenRegressors], kind="LearnedIndexRegressor"):
    """The model P(Y <= y | x) = F(g(x), y), where a regression learns the index g.

    The regression is cross-fitted, and F is the isotonic distributional regression of y on its
    held-out predictions. A new row's index is the mean of the fold models' predictions.

    Parameters
    ----------
    estimator : regressor, optional
        Any scikit-learn regressor. The default needs no tuning: it blends a Gaussian process,
        extremely randomised trees and, for large tables, gradient boosting.
    cv : int, splitter, list of splits or "prefit", default=5
        A number gives shuffled folds, balanced in y. Splits must hold out each row exactly once.
        With "prefit", or a ``FrozenEstimator``, the estimator is used as it is, and ``fit`` needs
        rows that it has not seen.
    table : {"auto", "given", "coded"}, default="auto"
        Whether ``estimator`` gets X as it was given, or as a checked matrix with indicators for
        categories. "auto" gives it as it is to an estimator that is already fitted, or that holds
        a ``ColumnTransformer``, a ``FunctionTransformer``, an encoder or an imputer.
    interpolation : {"linear", "lower", "higher", "nearest", "midpoint"}, default="linear"
        The rule between neighbouring training indexes. Beyond them, the nearest one counts.
    n_jobs : int, optional
        Threads; by default all usable cores. The result does not depend on it.
    random_state : int, Generator or None, default=0
        Seeds the folds, and every learner that has no seed of its own.
    verbose : bool, default=False
        Show progress bars.
    missing : {"indicate", "error"}, default="indicate"
        Whether a missing covariate is information, or is refused, as a new category then is too.
    weight_type : {"relative", "frequency"}, default="relative"
        Whether the scale of ``sample_weight`` has no effect, or the weights count copies of rows.
    time : "auto", column or None, default="auto"
        The column that orders the rows, so that folds are stretches of time. "auto" is the first
        complete column of dates, if there is one.

    Attributes
    ----------
    estimators_ : list
        With an ``estimator``, its fitted clone for each fold.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(300, noise=1.0, random_state=0)
    >>> model = LearnedIndexRegressor().fit(X, y)
    >>> model.predict_interval(X[:5], coverage=0.9).shape
    (5, 2)
    """

    def __init__(
        self,
        estimator: Any = None,
        cv: Any = 5,
        *,
        table: str = "auto",
        interpolation: str = "linear",
        n_jobs: int | None = None,
        random_state: Seed = 0,
        verbose: bool = False,
        missing: str = "indicate",
        weight_type: str = "relative",
        time: str | int | None = "auto",
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.table = table
        self.interpolation = interpolation
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.missing = missing
        self.weight_type = weight_type
        self.time = time

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn the index and the distribution functions.

        ``groups`` labels rows that belong together, such as those of one patient. They are held
        out together, so that the forecasts hold for new groups.
        """
        check_rule(self.interpolation)
        is_prefit = self._check_estimator()
        is_coded = (
            self.estimator is None
            or self.table == "coded"
            or (self.table == "auto" and not is_prefit and not reads_tables(self.estimator))
        )
        options = {} if is_coded or self.missing == "error" else {"missing": "ignore"}
        data = self._dataset(X, y, sample_weight, groups=groups, **options)
        given = GivenRegressors.unfitted(self.estimator, X, data.schema, is_coded)
        rng = as_generator(self.random_state, "random_state")
        workers, folds = Workers(thread_count(self.n_jobs), self.verbose), None
        index: Blend | GivenRegressors
        if is_prefit or np.ptp(data.target) == 0:
            index = replace(given, models=[self.estimator] * is_prefit)
            held_out = self._prefit_index(index, X, data)
        else:
            if isinstance(self.cv, Integral):
                data, folds = make_folds(data, int(self.cv), rng)
            else:
                data = data.take(np.argsort(data.target, kind="stable"))
                folds = folds_of_splitter(self.cv, data, X, np.asarray(y), groups)
            if not folds.any():
                raise ValueError("cv and groups leave all rows in one fold; two are needed.")
            if self.estimator is None:
                with serial_blas():
                    index, held_out = Blend.cross_fit(data, folds, rng, workers)
            else:
                index, held_out = given.cross_fit(self.estimator, X, data, folds, rng, workers)
        fit = IsotonicFit.of(held_out, data.target, data.weights, self.n_jobs)
        link = IsotonicLink(
            fit, data.size, 0, None if folds is None else folds[np.argsort(held_out)]
        )
        return self._adopt(IndexModel(data.schema, index, link))

    def predict_index(self, X: Table) -> Floats:
        """The index of each row: the estimator's prediction, or by default a score around 0."""
        return self._index(X)

    def _attributes(self, model: IndexModel[Blend | GivenRegressors, Any]) -> State:
        models = model.index.models if isinstance(model.index, GivenRegressors) else None
        return super()._attributes(model) | ({"estimators_": models} if models else {})

    def _prefit_index(self, index: GivenRegressors, X: Table, data: Dataset) -> Floats:
        try:
            return index.of_rows(X, data)
        except NotFittedError as error:
            raise NotFittedError(
                f"cv='prefit' needs a fitted {type(self.estimator).__name__}. Cross-validation "
                "clones it, so wrap it in sklearn.frozen.FrozenEstimator there."
            ) from error

    def _check_estimator(self) -> bool:
        """Raise for bad parameters, and return whether the estimator is already fitted."""
        check_choice(self.table, "table", ("auto", "given", "coded"))
        if isinstance(self.cv, Real) and not (isinstance(self.cv, Integral) and int(self.cv) >= 2):
            raise ValueError(f"cv must be a whole number of folds, at least 2, not {self.cv}.")
        if isinstance(self.cv, str):
            check_choice(self.cv, "cv, if it is a string,", ("prefit",))
            if self.estimator is None:
                raise ValueError("cv='prefit' needs a fitted estimator, but estimator is None.")
        if self.estimator is not None:
            check_regressor(self.estimator)
        return isinstance(self.cv, str) or isinstance(self.estimator, FrozenEstimator)
