"""Generalised regression: eta is the mean of the response, or its log."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, stdtrit
from sklearn.base import RegressorMixin

from condist._typing import Floats, Table
from condist.data import as_vector, check_choice, check_share
from condist.distributions import Distributions
from condist.splines.estimators.base import SplineModel
from condist.splines.likelihoods.base import Fit
from condist.splines.likelihoods.families import FAMILIES
from condist.splines.likelihoods.regression import Noise, Regression
from condist.storage.migrations import State
from condist.terms import Terms


class SplineRegressor(RegressorMixin, SplineModel[Noise], kind="spline_regressor"):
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

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Fit the model. ``offset`` is a known part of eta, such as the log of an exposure."""
        check_choice(self.family, "family", FAMILIES)
        family = FAMILIES[self.family]
        with self._running() as runner:
            data = self._dataset(X, y, sample_weight, offset=offset)
            if not (is_inside := family.supports(data.target)).all():
                raise ValueError(
                    f"y holds {data.target[is_inside.argmin()]:g}, but the {family.name} family "
                    f"needs it {family.support}."
                )
            return self._adopt(self._select(Regression(data, runner, family)))

    def predict(self, X: Table, offset: ArrayLike | None = None) -> Floats:
        """The mean of the response. Without an ``offset``, that is the mean at offset 0."""
        eta = self._along_axis(X)[:, 0]
        known = 0 if offset is None else as_vector(offset, "offset", len(eta))
        return self._model.context.family.mean(eta + known)

    def predict_distribution(self, X: Table, offset: ArrayLike | None = None) -> Distributions:
        """The family's distribution at the predicted mean and `dispersion_`."""
        noise = self._model.context
        return noise.family.distributions(self.predict(X, offset), noise.dispersion)

    def predict_interval(
        self, X: Table, coverage: float = 0.9, offset: ArrayLike | None = None
    ) -> Floats:
        """Central intervals of shape ``(n, 2)``, widened for the errors in mean and dispersion."""
        check_share(coverage, "coverage")
        forecast, noise = self.predict_distribution(X, offset), self._model.context
        mean, errors = forecast.mean(), self.predict_eta(X).standard_error
        errors *= noise.family.slope(mean) / noise.family.deviation(mean)
        score = stdtrit(noise.freedom, (1 + coverage) / 2)
        misses = np.maximum(ndtr(-score * np.hypot(1, errors / np.sqrt(noise.dispersion))), 1e-16)
        return forecast.icdf(np.array([misses, 1 - misses])).T

    def _attributes(self, model: Fit[Noise]) -> State:
        return super()._attributes(model) | {"dispersion_": model.context.dispersion}

    @property
    def _eta_name(self) -> str:
        return self._model.context.family.eta_name

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family != "gaussian"
        return tags
