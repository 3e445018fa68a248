"""The distributional index model with an index that any regression learns."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator

from condist._threads import thread_count
from condist._typing import Floats, Seed, Series, Support, Table
from condist._workers import Workers
from condist.data import Dataset, as_generator, check_choice
from condist.data.censoring import read_response, settled
from condist.index.censored.link import rows_for_link
from condist.index.censored.weights import uncensored
from condist.index.estimators.forecaster import IndexForecaster
from condist.index.learners.crossing import LearnedIndex, Learner
from condist.index.learners.given import GivenRegressors, check_regressor, reads_tables
from condist.index.model import IndexFit, IndexModel
from condist.sampling.folds import splits_of
from condist.storage import State


class LearnedIndexRegressor(IndexForecaster[LearnedIndex], kind="LearnedIndexRegressor"):
    """The model P(Y <= y | x) = F(g(x), y), where a regression learns the index g.

    The regression is cross-fitted, and the forecasts are fitted to its held-out predictions. A new
    row's index is the mean of the fold models' predictions. Calibrated forecasts take their centre
    from the index, and may take their spread and skew from any column.

    Parameters
    ----------
    estimator : regressor, optional
        Any scikit-learn regressor. The default needs no tuning: it blends a ridge regression, a
        Gaussian process with a curve for each unit of a panel, neural networks and boosting.
        Yours gets its rows in the order of ``time``, or else shuffled, with groups side by side.
    cv : int, splitter, list of splits or "prefit", default=5
        A number gives folds that keep groups and repeated rows whole. Splits
        that are no partition, such as ``TimeSeriesSplit``, serve to calibrate, and the index is
        then fitted to all rows. With "prefit", or a ``FrozenEstimator``, the estimator is used as
        it is, and ``fit`` needs rows that it has not seen.
    effort : float, default=1.0
        How hard the default learner works, up to 1000. 0.1 suits a first look. A high one adds
        folds, kernels and rows for the Gaussian process.
    table : {"auto", "given", "coded"}, default="auto"
        Whether ``estimator`` gets X as it was given, or as a checked matrix with indicators for
        categories. "auto" gives it as it is to an estimator that is already fitted, or that holds
        a ``ColumnTransformer``, a ``FunctionTransformer``, an encoder, an imputer, or an option
        that names columns.
    interpolation : {"linear", "lower", "higher", "nearest", "midpoint"}, default="linear"
        The rule between neighbouring training indexes. Beyond them, the nearest one counts.
    n_jobs : int, optional
        Threads; by default all usable cores. The result does not depend on it.
    random_state : int, Generator or None, default=0
        Seeds the folds, and every learner that has no seed of its own.
    verbose : bool, default=False
        Show a progress bar for each learner.
    calibrate : bool, default=True
        Whether the forecasts are calibrated on held-out rows, with a density and with tails beyond
        the training responses. False gives the isotonic fit, with ``interpolation``.
    missing : {"indicate", "error"}, default="indicate"
        Whether a missing covariate is information, or is refused, as a new category then is too.
    weight_type : {"relative", "frequency"}, default="relative"
        Whether the scale of ``sample_weight`` has no effect, or the weights count copies of rows.
    time : "auto", column or None, default="auto"
        The column that orders the rows. "auto" is the first column of dates with at most 10%
        missing, or else the dates in a pandas index.
    series : "auto", column, list of columns or None, default="auto"
        The units of a panel, each of which has its own level and trend. "auto" takes columns that,
        with the time, identify the rows.
    support : (low, high), optional
        Known bounds of the response, which no forecast crosses. Either may be None.

    Attributes
    ----------
    notes_ : list of str
        What the fit decided by itself, in sentences.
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

    _follows_columns = True

    def __init__(
        self,
        estimator: Any = None,
        cv: Any = 5,
        *,
        effort: float = 1.0,
        table: str = "auto",
        interpolation: str = "linear",
        n_jobs: int | None = None,
        random_state: Seed = 0,
        verbose: bool = False,
        calibrate: bool = True,
        missing: str = "indicate",
        weight_type: str = "relative",
        time: str | int | None = "auto",
        series: Series = "auto",
        support: Support = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.effort = effort
        self.table = table
        self.interpolation = interpolation
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.calibrate = calibrate
        self.missing = missing
        self.weight_type = weight_type
        self.time = time
        self.series = series
        self.support = support

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn the index and the distribution functions.

        ``y`` is numbers, or right-censored times from `survival_target`. ``groups`` labels rows
        that belong together, such as those of one patient. They are held out together, so that the
        forecasts hold for new groups.
        """
        self._check_link()
        is_prefit = self._check_estimator()
        is_coded = (
            self.estimator is None
            or self.table == "coded"
            or (self.table == "auto" and not is_prefit and not reads_tables(self.estimator))
        )
        options = {} if is_coded or self.missing == "error" else {"missing": "ignore"}
        observed = settled(
            self._dataset(X, y, sample_weight, groups=groups, read_target=read_response, **options)
        )
        observed = _with_rounded_weights(observed)
        observed = observed.with_calendar(with_waves=True) if self.estimator is None else observed
        data = observed if is_prefit else uncensored(observed)
        given = GivenRegressors.unfitted(self.estimator, X, data.schema, is_coded)
        rng = as_generator(self.random_state, "random_state")
        workers = Workers(thread_count(self.n_jobs), self.verbose)
        learner = Learner(self.estimator, given, X, rng, workers, float(self.effort))
        if is_prefit:
            fit = self._use_as_it_is(replace(given, models=[self.estimator]), X, data)
        elif isinstance(self.cv, Integral):
            fit = learner.on_own_folds(data, int(self.cv))
        else:
            fit = learner.on_splits(data, splits_of(self.cv, data, X, np.asarray(y), groups))
        learn = None if is_prefit else learner.on_stretches
        fit = rows_for_link(observed, data, X, fit, workers.threads)
        return self._adopt(self._linked(X, observed, fit, learn))

    def predict_index(self, X: Table) -> Floats:
        """The index of each row: the estimator's prediction, or by default a score around 0."""
        return self._index(X)

    def _attributes(self, model: IndexModel[LearnedIndex, Any]) -> State:
        models = model.index.models if isinstance(model.index, GivenRegressors) else None
        return super()._attributes(model) | ({"estimators_": models} if models else {})

    def _use_as_it_is(
        self, index: GivenRegressors, X: Table, data: Dataset
    ) -> IndexFit[LearnedIndex]:
        try:
            return IndexFit(index, data, index.of_rows(X, data))
        except NotFittedError as error:
            raise NotFittedError(
                f"cv='prefit' needs a fitted {type(self.estimator).__name__}. Cross-validation "
                "clones it, so wrap it in sklearn.frozen.FrozenEstimator there."
            ) from error

    def _check_estimator(self) -> bool:
        """Raise for bad parameters, and return whether the estimator is already fitted."""
        check_choice(self.table, "table", ("auto", "given", "coded"))
        if not (isinstance(self.effort, Real) and 0 < float(self.effort) <= 1000):
            raise ValueError(f"effort must be above 0 and at most 1000, not {self.effort!r}.")
        if isinstance(self.cv, Real) and not (isinstance(self.cv, Integral) and int(self.cv) >= 2):
            raise ValueError(f"cv must be a whole number of folds, at least 2, not {self.cv}.")
        if isinstance(self.cv, str):
            check_choice(self.cv, "cv, if it is a string,", ("prefit",))
            if self.estimator is None:
                raise ValueError("cv='prefit' needs a fitted estimator, but estimator is None.")
        if self.estimator is not None:
            check_regressor(self.estimator)
        return isinstance(self.cv, str) or isinstance(self.estimator, FrozenEstimator)


def _with_rounded_weights(data: Dataset) -> Dataset:
    """A tree breaks ties by the last digit, so the weights' scale must leave no trace in it."""
    if data.weights is None or data.is_frequency:
        return data
    fractions, exponents = np.frexp(data.weights)
    return replace(data, weights=np.ldexp(np.rint(fractions * 2.0**32), exponents - 32))
