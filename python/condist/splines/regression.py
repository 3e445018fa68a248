"""Generalised regression: eta is the mean of the response, or its log."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, stdtrit
from sklearn.base import RegressorMixin

from condist._typing import Floats, Table
from condist.data import as_vector, check_choice, check_share
from condist.distributions import Distributions
from condist.splines.families import FAMILIES, Family, floored
from condist.splines.growth import GrowingModel
from condist.splines.model import spline_fit
from condist.splines.solver import Objective
from condist.splines.space import Derivatives, multiply
from condist.splines.training import Training
from condist.terms import Terms


class SplineRegressor(RegressorMixin, GrowingModel):
    """Regression of a response's mean on splines of the covariates.

    The default space has a spline of each numeric column and a factor of each categorical one. A
    penalised fit then adds up to eight two-way interactions, if its residuals clearly show them.
    In any space, it also multiplies automatic knots that its residuals show to be too few.

    Parameters
    ----------
    {parameters}
    family : {"gaussian", "poisson", "gamma", "inverse_gaussian"}, default="gaussian"
        The distribution of the response. All but the first have a log link.

    Attributes
    ----------
    {attributes}
    dispersion_ : float
        Pearson's estimate, which for the Gaussian family is the variance. For the Poisson, 1.

    Examples
    --------
    >>> x = np.linspace(0, 3, 200)[:, None]
    >>> SplineRegressor().fit(x, np.sin(x[:, 0])).predict([[1.0]]).round(3)
    array([0.841])
    """

    def __init__(
        self,
        terms: Terms | None = None,
        penalty: float | str = "auto",
        n_jobs: int | None = None,
        *,
        family: str = "gaussian",
        verbose: bool = False,
    ) -> None:
        super().__init__(terms, penalty, n_jobs, verbose=verbose)
        self.family = family

    @spline_fit
    def fit(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Fit the model. ``offset`` is a known part of eta, such as the log of an exposure."""
        check_choice(self.family, "family", FAMILIES)
        self._family_ = self.family
        data, kept = self._read_training(X, sample_weight)
        response = self._response(y, kept)
        self._family.check(response, self.family)
        offsets = None if offset is None else kept.vector(offset, "offset")
        target = response[:, None] if offsets is None else np.column_stack([response, offsets])
        self._fit_terms(partial(self._fit, y=response, offsets=offsets), data, target)
        return self

    def predict(self, X: Table, offset: ArrayLike | None = None) -> Floats:
        """The mean of the response. Without an ``offset``, that is the mean at offset 0."""
        columns, rows = self._covariates(X)
        eta = self._function_.values(columns, rows, self._threads)
        return self._family.mean(eta if offset is None else eta + as_vector(offset, "offset", rows))

    def predict_distribution(self, X: Table, offset: ArrayLike | None = None) -> Distributions:
        """The family's distribution at the predicted mean and `dispersion_`."""
        mean = self.predict(X, offset)
        return self._family.distributions(mean, self.dispersion_)

    def predict_interval(
        self, X: Table, coverage: float = 0.9, offset: ArrayLike | None = None
    ) -> Floats:
        """Central intervals of shape ``(n, 2)``, widened for the errors in mean and dispersion."""
        check_share(coverage, "coverage")
        forecast, errors = self.predict_distribution(X, offset), self.predict_eta(X).standard_error
        if self._family.power:
            errors *= forecast.mean() ** (1 - self._family.power / 2)
        score = stdtrit(self._residual_freedom_, (1 + coverage) / 2)
        misses = np.maximum(ndtr(-score * np.hypot(1, errors / np.sqrt(self.dispersion_))), 1e-16)
        return forecast.icdf(np.array([misses, 1 - misses])).T

    @property
    def _family(self) -> Family:
        return FAMILIES[self._family_]

    @property
    def _eta_name(self) -> str:
        return self._family.eta_name

    def _fit(self, terms: Terms, data: Training, y: Floats, offsets: Floats | None) -> None:
        family, problem = self._family, self._family.standardise(y, offsets, data)
        space, columns = self._lay_out(terms, data.columns, data.size)
        design = space.design(columns, data.rows, self._threads)

        def evaluate(coefficients: Floats, full: bool) -> Derivatives:
            local = space.to_local(coefficients)
            sums = design.regression(
                local, self.family, problem.y, data.weights, problem.offsets, full
            )
            at = space.from_local(sums)
            return at._replace(value=at.value - problem.saturated)

        start = np.zeros(space.dimension)
        first = evaluate(start, True)
        gram = first.information
        if self.family != "gaussian":
            gram = space.from_local(design.sums(data.counts, data.counts)).information
        expected = gram if self.family == "gamma" else None
        objective = Objective(
            evaluate,
            start,
            data.size,
            family.has_dispersion,
            expected,
            first,
            self.family == "gaussian",
        )
        function, value = self._solve(space, objective, gram)

        pearson, unit = -2 * value, problem.scale**2
        if family.power > 1:
            eta = multiply(design, function.local)[:, 0]
            mean = family.mean(eta if problem.offsets is None else eta + problem.offsets)
            pearson = data.total((problem.y / mean - 1) ** 2 / mean ** (family.power - 2))
            unit = (problem.y.max() / y.max()) ** (family.power - 2)
        self._residual_freedom_ = max(data.size - self.edf_, 1) if family.has_dispersion else np.inf
        dispersion = floored(pearson / self._residual_freedom_) if family.has_dispersion else 1
        self._is_exact_ = dispersion < 1e-10
        self.dispersion_ = float(max(dispersion * unit, np.finfo(float).tiny))
        function = function.rescaled(problem.scale, problem.shift, dispersion)
        self._keep(function, data.unit * family.log_likelihood(value, problem, y, data))

    def _residuals(self, columns: list[Floats], target: Floats) -> Floats:
        eta = self._function_.values(columns, len(target), self._threads) + target[:, 1:].sum(1)
        mean, power = self._family.mean(eta), self._family.power
        residuals = (target[:, 0] - mean) / np.sqrt(self.dispersion_) / mean ** (power / 2)
        return residuals[:, None]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family != "gaussian"
        return tags
