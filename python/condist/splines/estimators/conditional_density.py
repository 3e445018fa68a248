"""Conditional density estimation (section 4 of the paper): log f(y | x) = eta(y, x) - c(x)."""

from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, rel_entr
from sklearn.base import RegressorMixin

from condist._asinh import AsinhScale
from condist._typing import Floats, Series, Table
from condist.data import Schema, as_vector
from condist.data.blank_rows import skips_blank_rows
from condist.data.outliers import inner_range
from condist.distributions import Distributions
from condist.distributions.log_spline import SplineDensityDistributions
from condist.forecast.answers import Forecaster, Totals
from condist.forecast.drifting import DensityGaps, DensityLevel
from condist.forecast.level import Level
from condist.forecast.totals import with_group_share
from condist.splines.estimators.covariates import CovariateModel
from condist.splines.likelihoods.conditional_density import ConditionalDensity
from condist.splines.likelihoods.families import Gaussian
from condist.splines.likelihoods.fit import Fit
from condist.splines.likelihoods.regression import Noise, Regression
from condist.splines.likelihoods.ridge import Ridge, normal_scores
from condist.splines.likelihoods.support import Extent, densities
from condist.splines.selection.candidate import Candidate
from condist.splines.selection.defaults import default_candidates
from condist.splines.space.filling import Resolution
from condist.splines.space.knots import OrderStatistics, warp_of
from condist.terms import RESPONSE, Terms, added, spline

#: Covariates all but determine a response if they leave this share of its variance.
_UNEXPLAINED = 0.1
_MOST_LEVELS = 200


class SplineConditionalDensity(
    RegressorMixin, Forecaster, Totals, CovariateModel[Extent], kind="spline_conditional_density"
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

    def __init__(
        self,
        terms: Terms | None = None,
        penalty: float | str = "auto",
        n_jobs: int | None = None,
        *,
        verbose: bool = False,
        missing: str = "indicate",
        weight_type: str = "relative",
        time: str | int | None = "auto",
        series: Series = "auto",
    ) -> None:
        shared = {"verbose": verbose, "missing": missing, "weight_type": weight_type, "time": time}
        super().__init__(terms, penalty, n_jobs, **shared)  # type: ignore[arg-type]
        self.series = series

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
            values = _tamed(likelihood) if spec in plain.specs else data.target
            fit = self._select(replace(likelihood, values=values))
            if count := np.count_nonzero(values != data.target):
                note = f"The {count} responses far from all others are left to the tails."
                fit = replace(fit, notes=(*fit.notes, note))
            fit = self._confined(fit, likelihood) if spec.is_automatic else fit
            if data.groups is not None:
                forecast = self._forecast(fit, data.matrix)
                fit = replace(fit, schema=with_group_share(fit.schema, data, forecast))
            level = DensityLevel.fit(
                data, partial(self._forecast, fit), spec.support, not self.terms
            )
            gaps = DensityGaps.fit(data, partial(self._forecast, fit), spec.support)
            return self._adopt(replace(fit, context=replace(fit.context, level=level, gaps=gaps)))

    def predict_distribution(self, X: Table) -> Distributions:
        """The conditional distribution for each row of X."""
        forecaster, matrix = partial(self._forecast, self._model), self._read_table(X)
        level, gaps = self._model.context.level, self._model.context.gaps
        own = forecaster(matrix) if level is None else level.forecast(forecaster, X, matrix)
        return own if gaps is None else gaps.widened(own, forecaster, self._model.schema, X, matrix)

    score = skips_blank_rows(RegressorMixin.score)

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

    @property
    def _schema_and_level(self) -> tuple[Schema, Level | None]:
        level = self._model.context.level
        return self._model.schema, None if level is None else level.level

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
        centre, fitted = _regression(likelihood, scores, fit.terms or Terms(()))
        if centre.context.dispersion > _UNEXPLAINED * data.mean((scores - data.mean(scores)) ** 2):
            return fit
        ridge = Ridge.of(centre.function, scores - fitted, fit.function.space.axis, sample)
        note = "The covariates all but determine y, so forecasts have no mode far from it."
        fit = replace(fit, context=replace(fit.context, ridge=ridge), notes=(*fit.notes, note))
        logs = self._forecast(fit, data.matrix).logpdf(data.target)
        return replace(fit, log_likelihood=data.weight_unit * data.total(logs))

    def _forecast(self, fit: Fit[Extent], matrix: Floats) -> SplineDensityDistributions:
        theta = fit.function.along_axis(matrix, self._threads)
        if fit.context.ridge is not None:
            theta = fit.context.ridge.confine(theta, matrix, self._threads)
        return densities(fit.function.space.axis, theta, fit.context.spans[0], self.n_jobs)


def _tamed(likelihood: ConditionalDensity) -> Floats:
    """The responses, with wild ones at the ends of the others' range.

    A spline that reached a wild value could send the most extreme rows' mass out there. But far
    responses are not wild if a regression gets halfway to them.
    """
    data, y = likelihood.data, likelihood.data.target
    values = y.clip(*inner_range(y, data.row_weights, max(1, data.size ** (1 / 3) / 2)))
    # A regression can pass through one or two responses, wherever they lie.
    if data.total(is_far := 1.0 * (values != y)) <= 2:
        return values
    sample, terms = OrderStatistics(y, data.weights), default_candidates(likelihood)[0][0].terms
    warp = warp_of(sample)
    _, fitted = _regression(likelihood, y if warp is None else AsinhScale(*warp)(y), terms)
    guesses = fitted if warp is None else AsinhScale(*warp).inverse(fitted)
    median = sample.at_ranks(np.array([sample.size / 2]))
    left, whole = (data.total(is_far * np.abs(y - guess)) for guess in (guesses, median))
    return y if left <= whole / 2 else values


def _regression(
    likelihood: ConditionalDensity, values: Floats, terms: Terms
) -> tuple[Fit[Noise], Floats]:
    """The additive Gaussian fit of some values on the terms' covariates, and its means."""
    data, runner = replace(likelihood.data, target=values), likelihood.runner
    effects = added(Terms(((spec,),)) for spec in terms.specs if spec.variable != RESPONSE)
    candidate = Candidate(effects, Resolution({}, most_levels=_MOST_LEVELS))
    fit = candidate.fit(Regression(data, runner, Gaussian()), None)
    return fit, fit.eta(data.matrix, runner.threads)[:, 0]
