"""The distributional single index model."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from condist._blas import serial_blas
from condist._summary import Summary
from condist._threads import thread_count
from condist._typing import Floats, Seed, Series, Support, Table
from condist.data import Schema, check_choice, check_share
from condist.data.censoring import read_response, settled
from condist.data.schema import position_of
from condist.index.censored.link import rows_for_link
from condist.index.censored.weights import uncensored
from condist.index.estimators.forecaster import IndexForecaster
from condist.index.estimators.linear import LinearIndexEstimator
from condist.index.fitting import LinearFitter
from condist.index.inference.summary import coefficient_summary, joint_tests
from condist.index.linear import LinearIndex
from condist.index.model import IndexModel
from condist.index.search.direction import Search
from condist.index.shrinkage.problem import Penalty
from condist.storage import State
from condist.weighting import Weighting


class DistributionalIndexRegressor(
    LinearIndexEstimator[Any], IndexForecaster[LinearIndex], kind="DistributionalIndexRegressor"
):
    """The model P(Y <= y | x) = F(alpha'x, y), where Y rises stochastically with the index.

    Both the direction alpha and the function F are estimated, by the weighted least squares
    criterion of Balabdaoui, Henzi and Looser (2024).

    Parameters
    ----------
    weighting : str or measure, default="empirical"
        The measure Q over thresholds: "empirical", which makes ``coef_`` depend on y only through
        its ranks; "lebesgue", the plain CRPS; a SciPy distribution; a distribution function; or
        `Atoms`.
    method : {"least_squares", "score"}, default="least_squares"
        Minimise the criterion, or solve its smooth estimating equation. The second is faster,
        more precise if the model holds, and has standard errors.
    search : {"auto", "grid"}, default="auto"
        "auto" suits any number of columns, in any units. "grid" is the paper's procedure.
    interpolation : {"linear", "lower", "higher", "nearest", "midpoint"}, default="linear"
        The rule between neighbouring training indexes. Beyond them, the nearest one counts.
    n_jobs : int, optional
        Threads; by default all usable cores. The result does not depend on it.
    random_state : int, Generator or None, default=0
        Seeds the search.
    verbose : bool, default=False
        Show a progress bar.
    effort : float, default=1.0
        Multiplies the number of directions that ``search="auto"`` tries.
    penalty : "auto" or float, default="auto"
        The strength of an elastic net on the standardised columns. 0 is the paper's estimator.
        "auto" is 0 unless held-out rows clearly prefer more.
    l1_ratio : float, default=0.0
        The lasso's share of the penalty, which gives exact zeros. If it is positive, "auto" takes
        the strength that held-out rows prefer, however slightly.
    signs : mapping, optional
        From columns, or names of coefficients, to +1 or -1: the sign that each may have.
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
    coef_ : array of shape (d,)
        The direction: a unit vector in the units of X. A categorical column has an entry for each
        category but its first.
    coef_names_ : array of shape (d,)
        The name of each coefficient.
    missing_coef_ : dict
        The rest of the direction: the coefficient of each indicator such as "age is missing".
    criterion_ : float
        The criterion at ``coef_``.
    coef_se_, coef_cov_ : arrays of shape (d,) and (d, d)
        With ``method="score"``, the sandwich standard errors and covariance of ``coef_``. They
        allow for weights, groups and time.
    penalty_ : float
        The strength that was used.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = DistributionalIndexRegressor().fit(X, y)
    >>> model.predict_distribution(X[:5]).quantiles([0.1, 0.5, 0.9]).shape
    (5, 3)
    """

    def __init__(
        self,
        weighting: Weighting = "empirical",
        method: str = "least_squares",
        search: str = "auto",
        interpolation: str = "linear",
        n_jobs: int | None = None,
        random_state: Seed = 0,
        verbose: bool = False,
        effort: float = 1.0,
        *,
        penalty: float | str = "auto",
        l1_ratio: float = 0.0,
        signs: Mapping[str | int, int] | None = None,
        calibrate: bool = True,
        missing: str = "indicate",
        weight_type: str = "relative",
        time: str | int | None = "auto",
        series: Series = "auto",
        support: Support = None,
    ) -> None:
        self.weighting = weighting
        self.method = method
        self.search = search
        self.interpolation = interpolation
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.effort = effort
        self.penalty = penalty
        self.l1_ratio = l1_ratio
        self.signs = signs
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
        """Estimate the direction and the distribution functions.

        ``y`` is numbers, or right-censored times from `survival_target`. ``groups`` labels rows
        that belong together, for the folds and the standard errors.
        """
        self._check_link()
        search = Search(self.search, self.effort, self.random_state, self.verbose)
        observed = settled(
            self._dataset(X, y, sample_weight, groups=groups, read_target=read_response)
        )
        data = uncensored(observed)
        with serial_blas():
            fit = self._fitter(search, data.schema).fit(data)
        fit = rows_for_link(observed, data, X, fit, thread_count(self.n_jobs))
        if self.penalty == "auto" and (strength := fit.index.penalty):
            note = f"Held-out rows prefer shrunk coefficients, with a penalty of {strength:.3g}."
            fit = replace(fit, notes=(*fit.notes, note))
        return self._adopt(self._linked(X, observed, fit))

    def summary(self, confidence: float = 0.95) -> Summary:
        """A table of the coefficients; with ``method="score"``, also their errors and intervals."""
        check_share(confidence, "confidence")
        table = coefficient_summary(self._model.index, self._model.schema, confidence)
        return replace(table, notes=[*table.notes, *self.notes_])

    def test_effects(self) -> Summary:
        """The p-values for no effect of any column, and for none of each categorical column."""
        if (errors := self._model.index.errors) is None:
            raise ValueError("Tests need method='score', with no signs and no penalty of yours.")
        return joint_tests(errors, self._model.schema)

    def _attributes(self, model: IndexModel[LinearIndex, Any]) -> State:
        return super()._attributes(model) | {"penalty_": model.index.penalty}

    def _fitter(self, search: Search, schema: Schema) -> LinearFitter:
        check_choice(self.method, "method", ("least_squares", "score"))
        is_automatic = isinstance(self.penalty, str) and self.penalty == "auto"
        if not (
            is_automatic or (isinstance(self.penalty, Real) and 0 <= float(self.penalty) < 1e100)
        ):
            raise ValueError(f"penalty must be 'auto' or a number from 0 up, not {self.penalty!r}.")
        if not (isinstance(self.l1_ratio, Real) and 0 <= float(self.l1_ratio) <= 1):
            raise ValueError(f"l1_ratio must lie between 0 and 1, not {self.l1_ratio!r}.")
        strength = 0.0 if is_automatic else float(self.penalty)
        penalty = Penalty(strength, float(self.l1_ratio), coefficient_signs(self.signs, schema))
        if self.search == "grid" and (self.method == "score" or strength or not penalty.is_ridge):
            raise ValueError(
                "search='grid' is the paper's procedure, so it needs method='least_squares', and "
                "takes no penalty and no signs."
            )
        return LinearFitter(
            self.weighting,
            self.method == "score",
            search,
            penalty,
            is_automatic and self.search != "grid",
            bool(self.calibrate),
            thread_count(self.n_jobs),
        )


def coefficient_signs(signs: Any, schema: Schema) -> Floats | None:
    """A sign for each coefficient. That of a categorical column holds for all its categories."""
    if not (signs is None or isinstance(signs, Mapping)):
        raise TypeError(f"signs must map columns to +1 or -1, not be a {type(signs).__name__}.")
    if not signs:
        return None
    names, widths = schema.indicator_labels, schema.indicator_widths
    owners, found = np.repeat(np.arange(len(widths)), widths), np.zeros(len(names))
    for column, sign in signs.items():
        check_choice(sign, f"The sign of {column!r}", (1, -1))
        if column in names:
            found[names.index(column)] = sign
        else:
            labels = schema.labels[: schema.width]
            found[owners == position_of(column, labels, "Each key of signs")] = sign
    return found
