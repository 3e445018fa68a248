"""The distributional single index model."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from condist._estimator import all_or_nothing
from condist._summary import Summary
from condist._typing import Floats, Seed, Table
from condist.data import check_choice, check_share
from condist.distributions.isotonic_fit import IsotonicFit
from condist.index.base import IndexForecaster
from condist.index.interpolation import check_rule
from condist.index.linear import LinearIndex, is_flat
from condist.index.losses import Criterion
from condist.index.score import solve
from condist.index.uncertainty import UncertainDirection
from condist.index.whitening import Whitening
from condist.weighting import Weighting


class DistributionalIndexRegressor(LinearIndex, IndexForecaster):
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
    ) -> None:
        self.weighting = weighting
        self.method = method
        self.search = search
        self.interpolation = interpolation
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.effort = effort

    @all_or_nothing
    def fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Estimate the direction and the distribution functions."""
        check_choice(self.method, "method", ("least_squares", "score"))
        if self.method == "score" and self.search == "grid":
            raise ValueError(
                "search='grid' minimises the criterion, so it needs method='least_squares'."
            )
        check_rule(self.interpolation)
        rows = self._learn_rows(X, y, sample_weight)
        loss = Criterion(rows, self.weighting)
        index = self._adopt(
            loss, self._solve(loss) if self.method == "score" else self._minimise(loss)
        )
        self._fit_ = IsotonicFit.of(index, rows.y, rows.unequal_weights, self.n_jobs)
        return self

    def _index_freedom(self) -> float:
        # A search on a rough criterion overfits more than least squares does.
        return 2.0 * (len(self.coef_) - 1)

    def _solve(self, loss: Criterion) -> Floats:
        whitening = Whitening(loss.rows)
        if is_flat(loss, whitening):
            alpha = self._minimise(loss)
            root = UncertainDirection(alpha, np.full((len(alpha), 1), np.nan), loss.rows.factor)
        else:
            root = solve(loss, whitening, self.verbose)
        self._root_, self.coef_cov_ = root, root.covariance()
        # The data cannot tell the coefficient of a constant or collinear column.
        self.coef_se_ = np.where(whitening.is_identified, np.sqrt(np.diag(self.coef_cov_)), np.nan)
        return root.alpha

    def summary(self, confidence: float = 0.95) -> Summary:
        """A table of the coefficients; with ``method="score"``, also their errors and intervals."""
        self._check_fitted()
        check_share(confidence, "confidence")
        columns = {"column": self.coef_names_, "coef": self.coef_}
        notes = [f"Criterion {self.criterion_:.6g}. The coefficients form a unit vector."]
        if hasattr(self, "coef_se_"):
            rows = [self._root_.z_statistics(), *self._root_.intervals(confidence)]
            z, lower, upper = np.where(is_unknown := np.isnan(self.coef_se_), np.nan, rows)
            columns |= {
                "std err": self.coef_se_,
                "z": z,
                "p": 2 * ndtr(-np.abs(z)),
                f"lower {100 * confidence:g}%": lower,
                f"upper {100 * confidence:g}%": upper,
            }
            notes.append("z tests for no effect, on a scale that is free of the columns' units.")
            if is_unknown.any():
                notes.append("A constant or collinear column has no standard error.")
        else:
            notes.append("For standard errors, fit with method='score'.")
        return Summary("Distributional single index model", columns, notes)
