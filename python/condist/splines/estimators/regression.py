"""Generalised regression: eta is the mean of the response, or its log."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from condist._typing import Floats, Series, Table
from condist.data import Dataset, Schema, as_vector, check_aligned, check_choice
from condist.data.arguments import as_array
from condist.data.blank_rows import skips_blank_rows
from condist.distributions import Distributions
from condist.forecast.answers import Totals, central_interval
from condist.forecast.level import Level
from condist.sampling.times import has_level
from condist.splines.estimators.covariates import CovariateModel
from condist.splines.estimators.sizes import (
    read_size,
    read_trials,
    with_exposure,
    with_likelihood_of_amounts,
)
from condist.splines.estimators.unseen import (
    mean_over_levels,
    new_level_freedom,
    outlook,
    over_levels,
    widened,
    with_gaps,
    with_level,
)
from condist.splines.likelihoods.estimated_families import NegativeBinomial, Tweedie
from condist.splines.likelihoods.families import Binomial, Gamma, Gaussian, InverseGaussian, Poisson
from condist.splines.likelihoods.family import Family
from condist.splines.likelihoods.fit import Fit
from condist.splines.likelihoods.regression import Noise, Regression
from condist.splines.selection.scale import DoubleRegression, dispersions_of
from condist.storage import State
from condist.terms import Terms

_FAMILIES = {
    family.name: family()
    for family in (Gaussian, Poisson, Gamma, InverseGaussian, NegativeBinomial, Tweedie, Binomial)
}
_TWO_TRIALS = "The trials are a column of X, so they cannot also be given as an argument."
_TWO_OFFSETS = "The offset is a column of X, so it cannot also be given as an argument."


class SplineRegressor(RegressorMixin, Totals, CovariateModel[Noise], kind="spline_regressor"):
    """Regression of a response's mean on splines of the covariates.

    The mean is the inverse link of eta plus an offset, and eta maximises the penalised likelihood
    of the family (Huang, 2001). The default space has a spline of each numeric column, and a factor
    or random effect of each categorical one. The fit then adds up to eight two-way interactions, if
    its residuals clearly show them. In any space, it multiplies automatic knots that are too few.

    Parameters
    ----------
    {parameters}
    family : str, default="gaussian"
        The distribution of the response: "gaussian"; "binomial", with the logit link; or "poisson",
        "negative_binomial", "gamma", "inverse_gaussian" or "tweedie", with the log link.
    offset : column, optional
        A column of X that is a known part of eta, such as the log of an exposure. It takes no
        default term, and travels with X through pipelines, searches and scorers.
    scale : Terms, "auto" or None, default="auto"
        Terms for the log of the dispersion, in the Gaussian, Gamma, inverse Gaussian and Tweedie
        families. None is one dispersion for all rows. So is "auto", except that with the default
        terms and penalty it fits default terms if held-out rows clearly prefer them, and leaves
        the mean as it is.
    exposure : column, optional
        A positive column of X, such as the years of a policy. The response is a sum over it, so its
        mean is in proportion to it, and in a family with a dispersion so is its variance.
    trials : column, optional
        For the binomial family, the column of X that holds each row's number of trials.

    Attributes
    ----------
    {attributes}
    dispersion_ : float
        Pearson's estimate, which for the Gaussian family is the variance. For the Poisson it is 1,
        unless the counts are clearly overdispersed; forecasts are then negative binomial.
    scale_ : SplineRegressor or None
        The model that predicts each row's dispersion. ``dispersion_`` is then their mean.
    deviance_ : float
        The weighted sum of the squared deviance residuals.
    theta_, power_ : float
        The negative binomial's variance is ``mean + mean**2 / theta``, and the Tweedie's is
        ``dispersion * mean**power``.

    Examples
    --------
    >>> x = np.linspace(0, 3, 200)[:, None]
    >>> SplineRegressor().fit(x, np.sin(x[:, 0])).predict([[1.0]]).round(3)
    array([0.841])
    """

    # For a subclass that was saved before these were parameters.
    scale: Terms | str | None = "auto"
    exposure: str | int | None = None
    trials: str | int | None = None
    scale_: SplineRegressor | None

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
        series: Series = "auto",
        offset: str | int | None = None,
        scale: Terms | str | None = "auto",
        exposure: str | int | None = None,
        trials: str | int | None = None,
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
        self.series = series
        self.family = family
        self.offset = offset
        self.scale = scale
        self.exposure = exposure
        self.trials = trials

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        trials: ArrayLike | None = None,
    ) -> Self:
        """Fit the model. ``offset`` is a known part of eta, such as the log of an exposure.

        Rows with the same entry in ``groups`` belong together, for smoothing and errors. The
        binomial family takes y as the proportion of successes in ``trials``.
        """
        check_choice(self.family, "family", _FAMILIES)
        family = _FAMILIES[self.family]
        if not isinstance(self.scale, Terms | None) and self.scale != "auto":
            raise TypeError(f"scale must be 'auto', None or made with terms, not {self.scale!r}.")
        if isinstance(self.scale, Terms) and not family.has_dispersion:
            raise ValueError(f"The {family.name} family has no dispersion, so it takes no scale.")
        if offset is not None and self.offset is not None:
            raise ValueError(_TWO_OFFSETS)
        check_aligned({"X": X, "trials": trials})
        columns = {"offset_column": self.offset, "size_column": self._size_column(family, trials)}
        with self._running() as runner:
            data = self._dataset(X, y, sample_weight, groups=groups, offset=offset, **columns)
            _check_support(family, data.target)
            column = data.schema.complete[-1] if columns["size_column"] else None
            own = None if column is None else read_size(data.schema, data.matrix, column)
            if self.trials is not None:
                family, own = Binomial(True), read_trials(family, own, len(data))
            elif (sizes := read_trials(family, trials, len(as_array(y, "y")))) is not None:
                family, own = Binomial(True), sizes if data.rows is None else sizes[data.rows]
            fit, rows, sizes = self._fit_sized(Regression(data, runner, family), own)
            noise = replace(fit.context, size_column=column, has_offset=data.offset is not None)
            if noise.scale is not None:
                sizes = noise.dispersion / dispersions_of(noise.scale, data.matrix)
            fit = with_gaps(replace(fit, context=noise), rows, sizes)
            return self._adopt(with_level(fit, rows, sizes, is_mixed=not self.terms))

    def _size_column(self, family: Family, trials: ArrayLike | None) -> dict[str, str | int]:
        if self.trials is not None and trials is not None:
            raise ValueError(_TWO_TRIALS)
        if self.exposure is not None and isinstance(family, Binomial):
            raise ValueError("The binomial family takes trials, and no exposure.")
        if self.exposure is not None and isinstance(self.scale, Terms):
            raise ValueError(
                "exposure and scale both set the dispersion. Use offset= for the log of the "
                "exposure, and give that column a term in scale."
            )
        given = {"exposure": self.exposure, "trials": self.trials}
        return {name: column for name, column in given.items() if column is not None}

    def _fit_sized(
        self, plain: Regression, sizes: Floats | None
    ) -> tuple[Fit[Noise], Dataset, Floats | None]:
        """The fit to rows of these sizes, those rows as it took them, and their precisions."""
        data, family = plain.data, plain.family

        def of_exposure(
            rows: Dataset, exposure: Floats
        ) -> tuple[Fit[Noise], Dataset, Floats | None]:
            rows, precisions = with_exposure(rows, family, exposure)
            fit = self._select(replace(plain, data=rows, trials=precisions))
            if precisions is not None:
                fit = with_likelihood_of_amounts(fit, rows, exposure)
            return fit, rows, precisions

        if self.exposure is not None and sizes is not None:
            return of_exposure(data, sizes)
        fit = self._with_scale(replace(plain, trials=sizes))
        is_open = isinstance(family, Tweedie) and self.scale == "auto" and self._strength is None
        if is_open and data.offset is not None and np.ptp(data.offset):
            # The chance of a zero depends on whether the offset is the log of an exposure.
            exposure = family.mean(data.offset)
            other, rows, precisions = of_exposure(replace(data, offset=None), exposure)
            if (
                other.log_likelihood - other.edf
                > fit.log_likelihood - fit.edf - fit.extra_parameters + other.extra_parameters
            ):
                note = (
                    "The offset is read as the log of an exposure, which also sets the dispersion."
                )
                noise = replace(other.context, offset_is_exposure=True)
                return replace(other, context=noise, notes=(*other.notes, note)), rows, precisions
        return fit, data, sizes

    def predict(self, X: Table, *, offset: ArrayLike | None = None) -> Floats:
        """The mean of the response. A model fitted with an ``offset`` needs it again."""
        matrix = self._read_table(X)
        eta = self._model.eta(matrix, self._threads)[:, 0]
        return self._mean(eta + outlook(self._model, X, matrix, eta).shifts, matrix, offset)

    @skips_blank_rows
    def score(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
    ) -> float:
        """The coefficient of determination of `predict`."""
        return float(r2_score(y, self.predict(X, offset=offset), sample_weight=sample_weight))

    def predict_distribution(
        self, X: Table, *, offset: ArrayLike | None = None, trials: ArrayLike | None = None
    ) -> Distributions:
        """The family's distribution at the predicted mean, widened for the errors of the fit.

        For the Gaussian family that is Student's t. It is wider still beyond the fitted times, and
        for a new level of a random effect. For the binomial family it is that of the proportion of
        successes in ``trials``.
        """
        matrix, noise = self._read_table(X), self._model.context
        eta = self._model.eta(matrix, self._threads)[:, 0]
        ahead = widened(self._model, X, matrix, outlook(self._model, X, matrix, eta))
        eta, sizes = eta + ahead.shifts + self._offset(matrix, offset), self._trials(matrix, trials)
        if sizes is None and noise.family == Binomial(True):
            raise ValueError("The model was fitted with trials, so a forecast needs trials= too.")
        if noise.scale is not None:
            noise = replace(noise, dispersion=dispersions_of(noise.scale, matrix))  # type: ignore[arg-type]
        noise = replace(noise, freedom=new_level_freedom(self._model, matrix))  # type: ignore[arg-type]
        spreads, errors = self._model.new_level_spreads(matrix), self._eta_errors(matrix)
        units = np.ones(len(eta)) if (exposure := self._exposure(matrix)) is None else exposure
        if (exposure := self._precisions(matrix, offset)) is None:
            return over_levels(noise, eta, units, spreads, errors, ahead, sizes)
        noise = replace(noise, dispersion=noise.dispersion / exposure)  # type: ignore[arg-type]
        return over_levels(noise, eta, units / exposure, spreads, errors, ahead, None) * exposure

    def predict_interval(
        self,
        X: Table,
        coverage: float = 0.9,
        *,
        offset: ArrayLike | None = None,
        trials: ArrayLike | None = None,
    ) -> Floats:
        """The central interval of each predicted distribution, of shape ``(n, 2)``."""
        forecast = self.predict_distribution(X, offset=offset, trials=trials)
        return central_interval(forecast, coverage)

    def residuals(
        self,
        X: Table,
        y: ArrayLike,
        kind: str = "deviance",
        *,
        offset: ArrayLike | None = None,
        trials: ArrayLike | None = None,
    ) -> Floats:
        """The "deviance", "pearson" or "response" residuals, not divided by the dispersion."""
        mean, family = self.predict(X, offset=offset), self._model.context.family
        _check_support(family, observed := as_vector(y, "y", len(mean)))
        sizes = self._trials(matrix := self._read_table(X), trials)
        if kind != "response" and (exposure := self._precisions(matrix, offset)) is not None:
            observed, mean, sizes = observed / exposure, mean / exposure, exposure
        values = family.residuals(observed, mean, kind)
        return values if sizes is None or kind == "response" else values * np.sqrt(sizes)

    def _with_scale(self, likelihood: Regression) -> Fit[Noise]:
        def errors(fit: Fit[Noise], matrix: Floats) -> Floats:
            return SplineRegressor(n_jobs=self.n_jobs)._adopt(fit)._eta_errors(matrix)

        fit = self._select(likelihood)
        both = DoubleRegression(likelihood, self._strength, self._select, errors)
        if isinstance(self.scale, Terms):
            return both.fit(fit, self.scale)
        is_default = self.scale is not None and self.terms is None and self._strength is None
        # In a series, the level has a model of its own for how the variance changes.
        is_open = is_default and likelihood.family.has_dispersion and not has_level(likelihood.data)
        return both.fit(fit, None) if is_open and both.is_needed(fit) else fit

    def _used_columns(self, labels: list[str]) -> list[int]:
        used = super()._used_columns(labels)
        if isinstance(self.scale, Terms):
            used += SplineRegressor(self.scale)._used_columns(labels)
        return used

    def _known_levels(self) -> list[tuple[int | None, Floats | None]]:
        return super()._known_levels() + (self.scale_._known_levels() if self.scale_ else [])

    @property
    def _schema_and_level(self) -> tuple[Schema, Level | None]:
        return self._model.schema, self._model.context.level

    def _eta_errors(self, matrix: Floats) -> Floats:
        if (effect := self._model.effect) is not None:
            return effect.estimate(self._function, matrix, [], None).standard_error
        return self._estimate(self._function, *self._points(matrix, None)).standard_error

    def _mean(self, eta: Floats, matrix: Floats, offset: ArrayLike | None) -> Floats:
        fit, eta, exposure = self._model, eta + self._offset(matrix, offset), self._exposure(matrix)
        mean = mean_over_levels(fit.context.family, eta, fit.new_level_spreads(matrix))
        return mean if exposure is None else mean * exposure

    def _exposure(self, matrix: Floats) -> Floats | None:
        noise = self._model.context
        if noise.size_column is None or isinstance(noise.family, Binomial):
            return None
        return read_size(self._model.schema, matrix, noise.size_column)

    def _precisions(self, matrix: Floats, offset: ArrayLike | None) -> Floats | None:
        """The exposures, if the fit was to rates."""
        if (noise := self._model.context).offset_is_exposure:
            return noise.family.mean(self._offset(matrix, offset))
        return self._exposure(matrix) if noise.family.has_dispersion else None

    def _trials(self, matrix: Floats, trials: ArrayLike | None) -> Floats | None:
        noise = self._model.context
        if noise.size_column is not None and isinstance(noise.family, Binomial):
            if trials is not None:
                raise ValueError(_TWO_TRIALS)
            trials = matrix[:, noise.size_column]
        return read_trials(noise.family, trials, len(matrix))

    def _offset(self, matrix: Floats, offset: ArrayLike | None) -> Floats:
        fit = self._model
        if fit.context.has_offset and len(fit.schema.complete) > (
            fit.context.size_column is not None
        ):
            if offset is not None:
                raise ValueError(_TWO_OFFSETS)
            return matrix[:, fit.schema.complete[0]]
        if offset is not None:
            return as_vector(offset, "offset", len(matrix))
        if fit.context.has_offset:
            raise ValueError(
                "The model was fitted with an offset, so pass offset= here too, or zeros for none. "
                "For scorers and plots, put it in X and use SplineRegressor(offset=column)."
            )
        return np.zeros(len(matrix))

    def _attributes(self, model: Fit[Noise]) -> State:
        noise = model.context
        found = {"dispersion_": noise.dispersion, "deviance_": noise.deviance}
        scale = noise.scale and SplineRegressor(family="gamma", scale=None)._adopt(noise.scale)
        return super()._attributes(model) | found | {"scale_": scale} | noise.family.attributes

    @property
    def _error_freedom(self) -> float:
        return min(self._model.context.freedom, super()._error_freedom)

    def _fit_notes(self) -> list[str]:
        noise = self._model.context
        found = {"deviance": noise.deviance, "dispersion": noise.dispersion}
        shown = (f"{k.strip('_')} {v:.6g}" for k, v in (found | noise.family.attributes).items())
        return [*super()._fit_notes(), ", ".join(shown).capitalize() + "."]

    @property
    def _eta_name(self) -> str:
        return self._model.context.family.eta_name

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family != "gaussian"
        return tags


def _check_support(family: Family, y: Floats) -> None:
    if not (is_inside := family.supports(y)).all():
        raise ValueError(
            f"y holds {y[is_inside.argmin()]:g}, but the {family.name} family needs it "
            f"{family.support}."
        )
