"""Generalised regression: eta is the mean of the response, or its log."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, stdtrit
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from condist._typing import Floats, Table
from condist.data import as_vector, check_choice, check_share
from condist.distributions import Distributions
from condist.splines.estimators.base import CovariateModel
from condist.splines.likelihoods.base import Fit
from condist.splines.likelihoods.families import FAMILIES
from condist.splines.likelihoods.regression import Noise, Regression
from condist.storage.migrations import State
from condist.terms import Terms

_TWO_OFFSETS = "The offset is a column of X, so it cannot also be given as an argument."


class SplineRegressor(RegressorMixin, CovariateModel[Noise], kind="spline_regressor"):
    """Regression of a response's mean on splines of the covariates.

    The default space has a spline of each numeric column and a factor of each categorical one. A
    penalised fit then adds up to eight two-way interactions, if its residuals clearly show them.
    In any space, it also multiplies automatic knots that its residuals show to be too few.

    Parameters
    ----------
    {parameters}
    family : {"gaussian", "poisson", "gamma", "inverse_gaussian"}, default="gaussian"
        The distribution of the response. All but the first have a log link.
    offset : column, optional
        A column of X that is a known part of eta, such as the log of an exposure. It takes no
        default term, and travels with X through pipelines, searches and scorers.

    Attributes
    ----------
    {attributes}
    dispersion_ : float
        Pearson's estimate, which for the Gaussian family is the variance. For the Poisson it is 1,
        unless the counts are clearly overdispersed; forecasts are then negative binomial.

    Examples
    --------
    >>> x = np.linspace(0, 3, 200)[:, None]
    >>> SplineRegressor().fit(x, np.sin(x[:, 0])).predict([[1.0]]).round(3)
    array([0.841])
    """

    offset: str | int | None = None

    def __init__(
        self,
        terms: Terms | None = None,
        penalty: float | str = "auto",
        n_jobs: int | None = None,
        *,
        family: str = "gaussian",
        verbose: bool = False,
        missing: str = "indicate",
        weight_type: str = "relative",
        time: str | int | None = "auto",
        offset: str | int | None = None,
    ) -> None:
        super().__init__(
            terms,
            penalty,
            n_jobs,
            verbose=verbose,
            missing=missing,
            weight_type=weight_type,
            time=time,
        )
        self.family = family
        self.offset = offset

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the model. ``offset`` is a known part of eta, such as the log of an exposure.

        Rows with the same entry in ``groups`` belong together, for smoothing and errors.
        """
        check_choice(self.family, "family", FAMILIES)
        family = FAMILIES[self.family]
        if offset is not None and self.offset is not None:
            raise ValueError(_TWO_OFFSETS)
        with self._running() as runner:
            data = self._dataset(
                X, y, sample_weight, groups=groups, offset=offset, offset_column=self.offset
            )
            if not (is_inside := family.supports(data.target)).all():
                raise ValueError(
                    f"y holds {data.target[is_inside.argmin()]:g}, but the {family.name} family "
                    f"needs it {family.support}."
                )
            return self._adopt(self._select(Regression(data, runner, family)))

    def predict(self, X: Table, offset: ArrayLike | None = None) -> Floats:
        """The mean of the response. A model fitted with an ``offset`` needs it again."""
        return self._mean(self._read_table(X), offset)

    def score(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> float:
        """The coefficient of determination of `predict`."""
        return float(r2_score(y, self.predict(X, offset), sample_weight=sample_weight))

    def predict_distribution(self, X: Table, offset: ArrayLike | None = None) -> Distributions:
        """The family's distribution at the predicted mean and `dispersion_`."""
        noise = self._model.context
        return noise.family.distributions(self.predict(X, offset), noise.dispersion)

    def predict_interval(
        self, X: Table, coverage: float = 0.9, offset: ArrayLike | None = None
    ) -> Floats:
        """Central intervals of shape ``(n, 2)``, widened for the errors in mean and dispersion."""
        check_share(coverage, "coverage")
        matrix, noise = self._read_table(X), self._model.context
        mean, columns = self._mean(matrix, offset), self._function.space.columns(matrix)
        forecast = noise.family.distributions(mean, noise.dispersion)
        errors = self._estimate(self._function, columns, len(matrix)).standard_error
        errors *= noise.family.slope(mean) / noise.family.deviation(mean)
        score = stdtrit(noise.freedom, (1 + coverage) / 2)
        misses = np.maximum(ndtr(-score * np.hypot(1, errors / np.sqrt(noise.dispersion))), 1e-16)
        return forecast.icdf(np.array([misses, 1 - misses])).T

    def _mean(self, matrix: Floats, offset: ArrayLike | None) -> Floats:
        fit = self._model
        eta = fit.function.along_axis(matrix, self._threads)[:, 0]
        if fit.schema.complete:
            if offset is not None:
                raise ValueError(_TWO_OFFSETS)
            eta += matrix[:, fit.schema.complete[0]]
        elif offset is not None:
            eta += as_vector(offset, "offset", len(eta))
        elif fit.context.has_offset:
            warnings.warn(
                "The model was fitted with an offset, but is given none, so it takes 0. Pass "
                "offset=, or put it in X and use SplineRegressor(offset=column).",
                stacklevel=3,
            )
        return fit.context.family.mean(eta)

    def _attributes(self, model: Fit[Noise]) -> State:
        return super()._attributes(model) | {"dispersion_": model.context.dispersion}

    @property
    def _eta_name(self) -> str:
        return self._model.context.family.eta_name

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family != "gaussian"
        return tags
