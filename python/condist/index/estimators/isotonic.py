"""Isotonic distributional regression, on one covariate or under a partial order."""

from typing import Self

from numpy.typing import ArrayLike
from sklearn.utils import Tags

from condist._typing import Floats, Series, Support, Table
from condist.data import check_choice
from condist.data.censoring import is_survival, read_response, settled
from condist.index.estimators.forecaster import IndexForecaster
from condist.index.links import Link, OrderLink
from condist.index.model import ColumnIndex, IndexFit
from condist.index.orders import Order, OrderIndex, exchangeable_groups


class IsotonicDistributionalRegressor(
    IndexForecaster[ColumnIndex | OrderIndex], kind="IsotonicDistributionalRegressor"
):
    """The distribution of a response that rises, or falls, stochastically with its covariates.

    This is isotonic distributional regression (Henzi, Ziegel and Gneiting, 2021). At each threshold
    t, it minimises the weighted sum of ``(1{y <= t} - F(x, t))**2`` over the functions F that fall
    with x, or rise if ``increasing=False``. It has no tuning parameter, and among such fits it has
    the least training CRPS.

    Several columns are compared by a partial ``order``. With one column, the response may be
    right-censored (Bladt, Henzi, van den Heuvel and Ziegel, 2026).

    Parameters
    ----------
    increasing : bool, default=True
        Whether the response tends to rise with the covariates.
    interpolation : {"linear", "lower", "higher", "nearest", "midpoint"}, default="linear"
        The rule between neighbouring training values. Beyond them, the nearest one counts. Under a
        partial order, a forecast is always the mean of its lower and upper bounds.
    n_jobs : int, optional
        Threads; by default all usable cores. The result does not depend on it.
    order : str or list of (str, columns), default="componentwise"
        When one row precedes another. "componentwise": no column is larger. "stochastic", for
        exchangeable columns such as ensemble members: that holds after sorting each row.
        "increasing_convex": it holds for the cumulative sums of each row sorted downward. With a
        list, it must hold in every group of columns; columns in no group count componentwise.
    calibrate : bool, default=False
        Whether the forecasts are calibrated on held-out rows, with a density and with tails beyond
        the training responses. False gives the isotonic fit, with ``interpolation``. True needs
        one column and no censoring.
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

    Examples
    --------
    >>> model = IsotonicDistributionalRegressor().fit([1, 2, 3, 4], [1, 3, 2, 4])
    >>> model.predict_distribution([1, 2.5]).cdf(2)
    array([1. , 0.5])
    >>> model = IsotonicDistributionalRegressor().fit([[0, 0], [0, 1], [1, 0]], [2, 1, 3])
    >>> model.predict([[0, 0], [1, 0]])
    array([1.5, 3. ])
    """

    _takes_vector = True

    def __init__(
        self,
        increasing: bool = True,
        interpolation: str = "linear",
        n_jobs: int | None = None,
        *,
        order: Order = "componentwise",
        calibrate: bool = False,
        missing: str = "indicate",
        weight_type: str = "relative",
        time: str | int | None = "auto",
        series: Series = "auto",
        support: Support = None,
    ) -> None:
        self.increasing = increasing
        self.interpolation = interpolation
        self.n_jobs = n_jobs
        self.order = order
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
        """Fit to X of shape ``(n,)`` or ``(n, d)``. ``y`` is numbers or a `survival_target`.

        ``groups`` labels rows that belong together, which calibration holds out together.
        """
        check_choice(self.increasing, "increasing", (True, False))
        self._check_link()
        data = settled(self._dataset(X, y, sample_weight, groups=groups, read_target=read_response))
        schema, sign = data.schema, 1.0 if self.increasing else -1.0
        groups = exchangeable_groups(self.order, schema)
        for label, kind in zip(schema.labels, schema.kinds, strict=True):
            if kind in ("text", "categories"):
                raise ValueError(
                    f"X column {label!r} holds categories. Give them an ordered categorical type, "
                    "or use DistributionalIndexRegressor."
                )
        index = (
            OrderIndex.fit(data, groups, sign) if schema.width > 1 else ColumnIndex.fit(data, sign)
        )
        fit = IndexFit(index, data, index(X, data.matrix, schema, 1))
        return self._adopt(self._linked(X, data, fit))

    def predict_index(self, X: Table) -> Floats:
        """The covariate, negated if the response falls with it.

        For several columns, it is the coordinates that are compared componentwise: the single
        columns, and then each group's sorted values or their cumulative sums.
        """
        return self._index(X)

    def _link(self, fit: IndexFit[ColumnIndex | OrderIndex]) -> Link:
        data, index = fit.data, fit.held_out
        is_partial, is_censored = index.ndim > 1, is_survival(data.target)
        if is_partial and is_censored:
            raise ValueError(
                f"y is censored and X has {data.schema.width} columns, but censoring under a "
                "partial order is not supported. Use one column, or DistributionalIndexRegressor."
            )
        if self.calibrate and (is_partial or is_censored):
            cause = "X has several columns" if is_partial else "y is censored"
            raise ValueError(
                f"calibrate=True needs one column and no censoring, but {cause}. Use "
                "calibrate=False, or DistributionalIndexRegressor."
            )
        if is_partial:
            return OrderLink.of(fit, self.n_jobs)
        return super()._link(fit)

    def _rule(self) -> str:
        mirrored = {"lower": "higher", "higher": "lower"} if self._model.index.sign < 0 else {}
        return mirrored.get(self.interpolation, self.interpolation)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # scikit-learn's checks cannot handle an estimator that declares both vectors and tables.
        tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        return tags
