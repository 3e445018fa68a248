"""The distributional index model with an index that any regression learns."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import validate_data

from condist._blas import serial_blas
from condist._estimator import all_or_nothing
from condist._threads import thread_count
from condist._typing import Floats, Integers, Seed, Table
from condist.data import KeptRows, as_generator, as_weights, check_choice
from condist.data.tables import count_rows, take_columns, take_rows
from condist.distributions.isotonic_fit import IsotonicFit
from condist.index.base import IndexForecaster
from condist.index.interpolation import check_rule
from condist.index.learners.blend import Blend
from condist.index.learners.folds import Workers, deal, deal_groups, folds_of_splitter
from condist.index.learners.given import (
    GivenRegressors,
    check_regressor,
    reads_tables,
)
from condist.index.learners.sample import Sample


class LearnedIndexRegressor(IndexForecaster):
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
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.table = table
        self.interpolation = interpolation
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @all_or_nothing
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
        rows, weights, kept = self._learn_rows(X, sample_weight, is_prefit)
        sample = Sample(rows, self._response(y, kept), weights)
        self._count_observations(len(sample.y), weights)
        self._learner_: Blend | GivenRegressors | None = None

        if is_prefit:
            self._learner_ = GivenRegressors([self.estimator])
            try:
                index = self._learner_.predict(rows, Workers(1))
            except NotFittedError as error:
                raise NotFittedError(
                    f"cv='prefit' needs a fitted {type(self.estimator).__name__}. Cross-validation "
                    "clones it, so wrap it in sklearn.frozen.FrozenEstimator there."
                ) from error
        elif sample.y.min() == sample.y.max():
            index = np.zeros(len(sample.y))
        else:
            rng = as_generator(self.random_state, "random_state")
            if not isinstance(self.cv, Integral):
                folds = kept.select(folds_of_splitter(self.cv, X, np.asarray(y), groups), "cv")
            elif groups is not None:
                folds = deal_groups(kept.select(np.asarray(groups), "groups"), int(self.cv), rng)
            else:
                sample, folds = self._deal(sample, rng)
            sample, index, folds = self._cross_fit(sample, folds, rng)
            if groups is not None or not isinstance(self.cv, Integral):
                self._folds_ = folds[np.argsort(index)]
        if isinstance(self._learner_, GivenRegressors):
            self.estimators_ = self._learner_.models
        unequal = sample.weights if sample.weights is not None and np.ptp(sample.weights) else None
        self._fit_ = IsotonicFit.of(index, sample.y, unequal, self.n_jobs)
        return self

    def predict_index(self, X: Table) -> Floats:
        """The index of each row: the estimator's prediction, or by default a score around 0."""
        self._check_fitted()
        if hasattr(self, "_schema_"):
            rows = self._coded(self._read_table(X))
        else:
            rows = take_columns(X, list(getattr(self, "feature_names_in_", ())))
        if self._learner_ is None:
            return np.zeros(count_rows(rows))
        return self._learner_.predict(rows, Workers(thread_count(self.n_jobs)))

    def _fit_index(self, X: Table) -> Floats:
        return self.predict_index(X)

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

    def _learn_rows(
        self, X: Table, sample_weight: ArrayLike | None, is_prefit: bool
    ) -> tuple[Table, Floats | None, KeptRows]:
        """As `_learn_table`, but with the rows in the form that the learner takes."""
        self._takes_indicators_ = self.estimator is not None
        if (
            self.estimator is None
            or self.table == "coded"
            or (self.table == "auto" and not is_prefit and not reads_tables(self.estimator))
        ):
            matrix, weights, kept = self._learn_table(X, sample_weight)
            return self._coded(matrix), weights, kept
        if count_rows(X) == 0:
            raise ValueError("X has 0 rows, but a fit needs at least 1.")
        validate_data(self, X, skip_check_array=True)
        weights = as_weights(sample_weight, count_rows(X))
        kept = KeptRows(count_rows(X), weights)
        if kept.mask is None or weights is None:
            return X, weights, kept
        return take_rows(X, np.flatnonzero(kept.mask)), weights[kept.mask], kept

    def _coded(self, matrix: Floats) -> Floats:
        return self._schema_.with_indicators(matrix) if self._takes_indicators_ else matrix

    def _deal(self, sample: Sample, rng: np.random.Generator) -> tuple[Sample, Integers]:
        if not hasattr(self, "_schema_"):
            return sample, deal(np.argsort(sample.y, kind="stable"), self.cv, rng)
        threads = thread_count(self.n_jobs)
        if self.estimator is None:
            sample, _ = sample.merged(np.zeros(len(sample.y), np.intp), threads)
        return sample.dealt(self.cv, rng, threads)

    def _cross_fit(
        self, sample: Sample, folds: Integers, rng: np.random.Generator
    ) -> tuple[Sample, Floats, Integers]:
        """Fit the learner. Return the sample as it used it, its held-out index and its folds."""
        workers = Workers(thread_count(self.n_jobs), self.verbose)
        labels, folds = np.unique(folds, return_inverse=True)
        if len(labels) < 2:
            raise ValueError("cv and groups leave all rows in one fold; cross-fitting needs two.")
        if self.estimator is None:
            sample, folds = sample.merged(folds, workers.threads)
            with serial_blas():
                self._learner_, index = Blend.cross_fit(self._schema_, sample, folds, rng, workers)
        else:
            self._learner_, index = GivenRegressors.cross_fit(
                self.estimator, *sample, folds, rng, workers
            )
        return sample, index, folds
