"""Conditional density estimation (section 4 of the paper): log f(y | x) = eta(y, x) - c(x)."""

from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, rel_entr
from sklearn.base import RegressorMixin

from condist._typing import Floats, Table
from condist.calibration.drifting import DensityDrift
from condist.data import as_vector
from condist.data.outliers import inner_range
from condist.distributions import Distributions
from condist.distributions.log_spline import SplineDensityDistributions
from condist.splines.estimators.covariates import CentralIntervals, CovariateModel
from condist.splines.likelihoods.conditional_density import ConditionalDensity
from condist.splines.likelihoods.families import Gaussian
from condist.splines.likelihoods.fit import Fit
from condist.splines.likelihoods.regression import Regression
from condist.splines.likelihoods.ridge import Ridge, normal_scores
from condist.splines.likelihoods.support import Extent, densities
from condist.splines.selection.candidate import Candidate
from condist.splines.space.filling import Resolution
from condist.terms import RESPONSE, Terms, added, spline

#: Covariates all but determine a response if they leave this share of its variance.
_UNEXPLAINED = 0.1
_MOST_LEVELS = 200


class SplineConditionalDensity(
    RegressorMixin, CentralIntervals, CovariateModel[Extent], kind="spline_conditional_density"
):
    """The whole density of a response, as a smooth function of the covariates.

    The default space is ``spline(RESPONSE)`` times a spline or factor of each column, so location,
    spread, skewness and the number of modes may all change with each covariate. The penalty shrinks
    toward a normal linear model. Terms without `RESPONSE` cancel, and are not estimated.

    A ``boundary`` on the response is its support. Where there is none, the density has a thin
    power-law tail beyond the training range. By default, that tail also takes a few responses that
    lie far apart from all others, unless the covariates explain them. Heavily tied responses are
    read as rounded.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x = rng.random((2000, 1))
    >>> model = SplineConditionalDensity().fit(x, rng.normal(0, 1 + 2 * x[:, 0]))
    >>> model.predict_distribution([[0.1], [0.9]]).standard_deviation().round()
    array([1., 3.])
    """

    _role = RESPONSE
    _eta_name = "log density, up to a function of the covariates"

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the model.

        Rows with the same entry in ``groups`` belong together, for smoothing and errors.
        """
        with self._running() as runner:
            data, plain = self._dataset(X, y, sample_weight, groups=groups), spline(RESPONSE)
            spec = (self.terms or plain).spec_of(RESPONSE) or plain.specs[0]
            likelihood = ConditionalDensity(data, runner, spec, data.target)
            fit = (self._tamed if spec in plain.specs else self._select)(likelihood)
            fit = self._confined(fit, likelihood) if spec.is_automatic else fit
            drift = DensityDrift.fit(data, partial(self._forecast, fit), spec.support)
            return self._adopt(replace(fit, context=replace(fit.context, drift=drift)))

    def predict_distribution(self, X: Table) -> Distributions:
        """The conditional distribution for each row of X. Beyond the fitted times, it drifts."""
        forecaster, matrix = partial(self._forecast, self._model), self._read_table(X)
        drift = self._model.context.drift
        return forecaster(matrix) if drift is None else drift.forecast(forecaster, X, matrix)

    def predict(self, X: Table) -> Floats:
        """The conditional mean."""
        return self.predict_distribution(X).mean()

    def predict_interval(self, X: Table, coverage: float = 0.9) -> Floats:
        """The central interval of each predicted distribution, of shape ``(n, 2)``."""
        ends, pile = super().predict_interval(X, coverage), self._model.context.pile
        if pile is not None:
            # An end among the values that stand for zeros must include those zeros.
            ends[ends[:, 0] <= 2 * pile, 0] = 0
        return ends

    def residuals(self, X: Table, y: ArrayLike) -> Floats:
        """The quantile residuals of Dunn and Smyth (1996): standard normal if the model holds."""
        forecast = self.predict_distribution(X)
        observed = as_vector(y, "y", len(forecast))
        below, above = forecast.cdf(observed), forecast.ccdf(observed)
        return np.where(below < above, ndtri(below), -ndtri(above))

    def _tamed(self, likelihood: ConditionalDensity) -> Fit[Extent]:
        """A spline that reached a wild value could send the most extreme rows' mass out there."""
        data, y = likelihood.data, likelihood.data.target
        values = y.clip(*inner_range(y, data.row_weights, max(1, data.size ** (1 / 3) / 2)))
        is_wild = 1.0 * (values != y)
        fit = self._select(replace(likelihood, values=values))
        # Far responses that the covariates explain are no outliers. One or two always seem so.
        if data.total(is_wild) > 2:
            whole = self._select(likelihood)
            before, after = (self._forecast(each, data.matrix).crps(y) for each in (fit, whole))
            if data.total(before - after) >= data.total(is_wild * before) / 2:
                return whole
        note = f"The {is_wild.sum():.0f} responses far from all others are left to the tails."
        return replace(fit, notes=(*fit.notes, note)) if is_wild.any() else fit

    def _confined(self, fit: Fit[Extent], likelihood: ConditionalDensity) -> Fit[Extent]:
        """The fit with a `Ridge`, if the covariates all but determine the response."""
        data, sample = likelihood.data, likelihood.variables[-1].sample
        breaks = fit.function.space.axis.breaks
        shares = np.diff(np.r_[0, sample.below(breaks[1:-1]), sample.size]) / sample.size
        gain = (
            fit.log_likelihood / data.weight_unit / data.size
            - rel_entr(shares, np.diff(breaks)).sum()
        )
        # Such covariates would gain twice this over a histogram, so no regression is needed.
        if gain < -np.log(_UNEXPLAINED) / 4:
            return fit
        scores = normal_scores(data.target, sample)
        specs = fit.terms.specs if fit.terms else []
        effects = added(Terms(((s,),)) for s in specs if s.variable != RESPONSE)
        regression = Regression(replace(data, target=scores), likelihood.runner, Gaussian())
        centre = Candidate(effects, Resolution({}, most_levels=_MOST_LEVELS)).fit(regression, None)
        if centre.context.dispersion > _UNEXPLAINED * data.mean((scores - data.mean(scores)) ** 2):
            return fit
        residuals = scores - centre.function.along_axis(data.matrix, self._threads)[:, 0]
        ridge = Ridge.of(centre.function, residuals, fit.function.space.axis, sample)
        note = "The covariates all but determine y, so forecasts have no mode far from it."
        fit = replace(fit, context=replace(fit.context, ridge=ridge), notes=(*fit.notes, note))
        logs = self._forecast(fit, data.matrix).logpdf(data.target)
        return replace(fit, log_likelihood=data.weight_unit * data.total(logs))

    def _forecast(self, fit: Fit[Extent], matrix: Floats) -> SplineDensityDistributions:
        theta = fit.function.along_axis(matrix, self._threads)
        if fit.context.ridge is not None:
            theta = fit.context.ridge.confine(theta, matrix, self._threads)
        return densities(fit.function.space.axis, theta, fit.context.spans[0], self.n_jobs)
