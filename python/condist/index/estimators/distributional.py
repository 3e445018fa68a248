"""The distributional single index model."""

from typing import Any, Self

from numpy.typing import ArrayLike

from condist._summary import Summary
from condist._threads import thread_count
from condist._typing import Seed, Table
from condist.data import check_choice, check_share
from condist.index.estimators.forecaster import IndexForecaster
from condist.index.estimators.linear import LinearIndexEstimator
from condist.index.inference.score import solve
from condist.index.inference.summary import coefficient_summary
from condist.index.linear import LinearIndex
from condist.index.model import IndexModel
from condist.index.search.direction import Search
from condist.index.search.losses import Criterion
from condist.index.search.rows import TrainingRows
from condist.weighting import Weighting


class DistributionalIndexRegressor(
    LinearIndexEstimator[Any], IndexForecaster[LinearIndex], kind="DistributionalIndexRegressor"
):
    """The model P(Y <= y | x) = F(alpha'x, y), where Y rises stochastically with the index.

    Both the direction alpha and the function F are estimated, by the weighted least squares
    criterion of Balabdaoui, Henzi and Looser (2024).

    Parameters
    ----------
    weighting : default="empirical"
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
    calibrate : bool, default=True
        Whether the forecasts are calibrated on held-out rows, with a density and with tails beyond
        the training responses. False gives the isotonic fit, with ``interpolation``.
    missing : {"indicate", "error"}, default="indicate"
        Whether a missing covariate is information, or is refused, as a new category then is too.
    weight_type : {"relative", "frequency"}, default="relative"
        Whether the scale of ``sample_weight`` has no effect, or the weights count copies of rows.
    time : "auto", column or None, default="auto"
        The column that orders the rows, so that folds are stretches of time. "auto" is the first
        complete column of dates, if there is one.

    Attributes
    ----------
    coef_ : array of shape (d,)
        The direction: a unit vector in the units of X. A categorical column has an entry for each
        category but its first in sorted order.
    coef_names_ : array of shape (d,)
        The name of each coefficient.
    criterion_ : float
        The criterion at ``coef_``.
    coef_se_, coef_cov_ : arrays of shape (d,) and (d, d)
        With ``method="score"``, the sandwich standard errors and covariance of ``coef_``. Weights
        count as copies of their rows if all are whole numbers, and else as sampling weights.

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
        calibrate: bool = True,
        missing: str = "indicate",
        weight_type: str = "relative",
        time: str | int | None = "auto",
    ) -> None:
        self.weighting = weighting
        self.method = method
        self.search = search
        self.interpolation = interpolation
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.effort = effort
        self.calibrate = calibrate
        self.missing = missing
        self.weight_type = weight_type
        self.time = time

    def fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Estimate the direction and the distribution functions."""
        check_choice(self.method, "method", ("least_squares", "score"))
        if self.method == "score" and self.search == "grid":
            raise ValueError(
                "search='grid' minimises the criterion, so it needs method='least_squares'."
            )
        self._check_link()
        search = Search(self.search, self.effort, self.random_state, self.verbose)
        data = self._dataset(X, y, sample_weight)
        loss = Criterion(rows := TrainingRows.of(data, thread_count(self.n_jobs)), self.weighting)
        alpha, errors = (
            solve(loss, search) if self.method == "score" else (search.minimise(loss), None)
        )
        index = LinearIndex.along(alpha, loss, errors)
        link = self._link(data, index(X, data.matrix, data.schema, rows.threads))
        return self._adopt(IndexModel(data.schema, index, link))

    def summary(self, confidence: float = 0.95) -> Summary:
        """A table of the coefficients; with ``method="score"``, also their errors and intervals."""
        check_share(confidence, "confidence")
        return coefficient_summary(self._model.index, self._model.schema, confidence)
