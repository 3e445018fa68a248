"""Isotonic distributional regression on one covariate."""

from typing import Self

from numpy.typing import ArrayLike
from sklearn.utils import Tags

from condist._typing import Floats, Table
from condist.data import check_choice
from condist.index.estimators.forecaster import IndexForecaster
from condist.index.model import ColumnIndex, IndexModel


class IsotonicDistributionalRegressor(
    IndexForecaster[ColumnIndex], kind="IsotonicDistributionalRegressor"
):
    """The distribution of a response that rises, or falls, stochastically with one covariate.

    It has no tuning parameter, and among such fits it has the least training CRPS.

    Parameters
    ----------
    increasing : bool, default=True
        Whether the response tends to rise with the covariate.
    interpolation : {"linear", "lower", "higher", "nearest", "midpoint"}, default="linear"
        The rule between neighbouring training values. Beyond them, the nearest one counts.
    n_jobs : int, optional
        Threads; by default all usable cores. The result does not depend on it.
    calibrate : bool, default=False
        Whether the forecasts are calibrated on held-out rows, with a density and with tails beyond
        the training responses. False gives the isotonic fit, with ``interpolation``.
    missing : {"indicate", "error"}, default="indicate"
        Whether a missing covariate is information, or is refused, as a new category then is too.
    weight_type : {"relative", "frequency"}, default="relative"
        Whether the scale of ``sample_weight`` has no effect, or the weights count copies of rows.

    Examples
    --------
    >>> model = IsotonicDistributionalRegressor().fit([1, 2, 3, 4], [1, 3, 2, 4])
    >>> model.predict_distribution([1, 2.5]).cdf(2)
    array([1. , 0.5])
    """

    _takes_vector = True

    def __init__(
        self,
        increasing: bool = True,
        interpolation: str = "linear",
        n_jobs: int | None = None,
        *,
        calibrate: bool = False,
        missing: str = "indicate",
        weight_type: str = "relative",
    ) -> None:
        self.increasing = increasing
        self.interpolation = interpolation
        self.n_jobs = n_jobs
        self.calibrate = calibrate
        self.missing = missing
        self.weight_type = weight_type

    def fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to a covariate of shape ``(n,)`` or ``(n, 1)``."""
        check_choice(self.increasing, "increasing", (True, False))
        self._check_link()
        data = self._dataset(X, y, sample_weight)
        if data.schema.width != 1:
            raise ValueError(
                f"X has {data.schema.width} columns, but the isotonic estimator takes one. "
                "DistributionalIndexRegressor takes several."
            )
        if data.schema.kinds[0] in ("text", "categories"):
            raise ValueError(
                f"X column {data.schema.labels[0]!r} holds categories. Give them an ordered "
                "categorical type, or use DistributionalIndexRegressor."
            )
        index = ColumnIndex.fit(data, 1.0 if self.increasing else -1.0)
        link = self._link(data, index(X, data.matrix, data.schema, 1))
        return self._adopt(IndexModel(data.schema, index, link))

    def predict_index(self, X: Table) -> Floats:
        """The covariate, negated if the response falls with it."""
        return self._index(X)

    def _rule(self) -> str:
        mirrored = {"lower": "higher", "higher": "lower"} if self._model.index.sign < 0 else {}
        return mirrored.get(self.interpolation, self.interpolation)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        return tags
