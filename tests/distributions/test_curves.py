"""Forecasts that are given by quantile functions, and those that are derived from others."""

import pickle

import condist
import numpy as np
import pandas as pd
import pytest
import scoringrules
from condist import Distributions, IsotonicDistributionalRegressor, metrics, plots
from condist.distributions.curves import ResponseScale
from condist.distributions.parametric import NormalDistributions
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.compose import TransformedTargetRegressor
from statsmodels.api import OLS

RNG = np.random.default_rng(0)
Z = RNG.normal(size=600)
RESPONSES = {
    "skewed": np.exp(RNG.normal(Z, 0.5)),
    "zeros": np.maximum(RNG.normal(Z), 0),
    "counts": RNG.poisson(np.exp(Z)),
    "large counts": RNG.poisson(300 * np.exp(Z)),
    "tenths": RNG.normal(Z).round(1),
}
MEMBERS = RNG.normal(size=(4, 7)).round(1)


def calibrated(name):
    model = IsotonicDistributionalRegressor(calibrate=True).fit(Z, RESPONSES[name])
    return model.predict_distribution([-2, 0, 0.3, 1.5])


FORECASTS = {name: lambda name=name: calibrated(name) for name in RESPONSES} | {
    "samples": lambda: Distributions.from_samples(MEMBERS),
    "quantiles": lambda: Distributions.from_quantiles(Z[:12].reshape(4, 3), [0.1, 0.5, 0.8]),
    "affine": lambda: np.array([0.1, 3, 7, 1]) * calibrated("counts") - 0.7,
    "joined": lambda: Distributions.concatenate(
        [calibrated("zeros")[:3], Distributions.from_samples(MEMBERS)]
    )[[6, 0, 3, 2]],
}


@pytest.mark.parametrize("name", FORECASTS)
def test_moments_and_scores_are_integrals_of_the_quantiles(name):
    # The cells are narrow toward both ends, where the tails are.
    edges = np.union1d(stats.logistic.cdf(np.linspace(-25, 25, 50_001)), np.linspace(0, 1, 200_001))
    forecast, levels, widths = FORECASTS[name](), (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    quantiles, y = (
        forecast.quantiles(levels),
        forecast.icdf([0.3, 0.5, 0.999, 0.7]) + np.r_[0, 0.3, 5, 0],
    )
    means, errors = quantiles @ widths, y[:, None] - quantiles
    variances = (quantiles - means[:, None]) ** 2 @ widths
    scale = np.sqrt(variances.max())
    assert_allclose(forecast.mean(), means, atol=1e-4 * scale)
    assert_allclose(forecast.variance(), variances, rtol=1e-3)
    pinball = np.maximum(levels * errors, (levels - 1) * errors)
    assert_allclose(forecast.crps(y), 2 * pinball @ widths, rtol=1e-4)
    shortfalls = quantiles @ (widths * (levels > 0.9)) / 0.1
    assert_allclose(forecast.expected_shortfall(0.9), shortfalls, atol=1e-3 * scale)
    assert_allclose(forecast.cdf(y), (errors >= 0) @ widths, atol=1e-5)
    assert_allclose(forecast.pmf(y), (errors == 0) @ widths, atol=1e-5)
    assert_array_equal(pickle.loads(pickle.dumps(forecast)).crps(y), forecast.crps(y))
    assert metrics.crps_decomposition(y, forecast).crps == pytest.approx(forecast.crps(y).mean())
    assert plots.plot_cdfs(forecast).lines


@pytest.mark.parametrize("name", ["skewed", "quantiles"])
def test_the_density_is_the_slope_of_the_distribution_function(name):
    forecast = FORECASTS[name]() * 2 + 1
    y = forecast.icdf([[0.0123], [0.456], [0.987]])
    assert_allclose(forecast.pdf(y), (forecast.cdf(y + 1e-7) - forecast.cdf(y)) / 1e-7, rtol=1e-4)
    assert_allclose(forecast.log_score(y), -forecast.logpdf(y))


def test_an_ensemble_has_the_scores_of_scoringrules():
    forecast, y = Distributions.from_samples(MEMBERS), np.array([0.3, -2, MEMBERS[2, 0], 0])
    assert_allclose(forecast.crps(y), scoringrules.crps_ensemble(y, MEMBERS, estimator="nrg"))
    chained = (stats.norm.cdf(values) for values in (y, MEMBERS))
    assert_allclose(
        forecast.crps(y, stats.norm()), scoringrules.crps_ensemble(*chained, estimator="nrg")
    )
    levels = np.arange(8) / 7
    assert_array_equal(forecast.quantiles(levels), np.sort(MEMBERS)[:, [0, *range(7)]])


def test_given_quantiles_come_back():
    forecast = Distributions.from_quantiles([[5, 1, 2]], [0.9, 0.1, 0.5])
    assert_allclose(forecast.quantiles([0.1, 0.3, 0.5, 0.9]), [[1, 1.5, 2, 5]])
    assert Distributions.from_quantiles([[0, 6]], [0, 1]).variance() == pytest.approx(3)


def test_the_expected_shortfall_of_a_normal_forecast():
    forecast = NormalDistributions(np.array([3.0]), 0.7)
    expected = (
        forecast.mean()
        + forecast.standard_deviation() * stats.norm.pdf(stats.norm.ppf(0.975)) / 0.025
    )
    assert_allclose(forecast.expected_shortfall(0.975), expected, rtol=1e-8)


class KnownVariance(condist.SplineRegressor):
    def predict_distribution(self, X, **options):
        return NormalDistributions(self.predict(X), self.dispersion_)


def test_a_transformed_target_gives_the_lognormal():
    model = TransformedTargetRegressor(KnownVariance(), func=np.log, inverse_func=np.exp)
    model.fit(Z[:, None], RESPONSES["skewed"])
    new, y = [[-1], [1]], np.array([0.2, 4])
    inner, forecast = (
        model.regressor_.predict_distribution(new),
        condist.predict_distribution(model, new),
    )
    mean, deviation = inner.mean(), inner.standard_deviation()
    law = stats.lognorm(deviation, scale=np.exp(mean))
    assert_allclose([forecast.cdf(y), forecast.icdf(0.9)], [law.cdf(y), law.ppf(0.9)])
    assert_allclose([forecast.mean(), forecast.pdf(y)], [law.mean(), law.pdf(y)], rtol=1e-4)
    assert_allclose(forecast.crps(y), scoringrules.crps_lognormal(y, mean, deviation), rtol=1e-4)
    assert_array_equal(forecast.cdf([[-1], [np.inf]]), [[0, 0], [1, 1]])
    assert_allclose(
        condist.predict_interval(model, new), np.exp(model.regressor_.predict_interval(new))
    )


@pytest.mark.parametrize("lags", [0, 4])
def test_the_diebold_mariano_test_is_a_regression_with_newey_west_errors(lags):
    y, first = RESPONSES["tenths"], Distributions.from_samples(RNG.normal(Z[:, None], 1, (600, 20)))
    second = pd.Series(Z / 5) + first
    options = {"maxlags": lags, "use_correction": True}
    peer = OLS(first.crps(y) - second.crps(y), np.ones(600)).fit(
        cov_type="HAC", cov_kwds=options, use_t=True
    )
    expected = [peer.params, peer.bse, peer.tvalues, peer.pvalues]
    assert_allclose(metrics.compare(y, first, second, lags), np.ravel(expected))
    assert metrics.compare(y, first, first).pvalue == 1


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda f: f * -1, "must be positive"),
        (lambda f: f + np.ones(2), "there are 4 rows"),
        (lambda f: f + np.nan, "shift has a missing value"),
        (lambda f: f.expected_shortfall(1), "below 1"),
        (lambda f: Distributions.from_samples([1, 2]), "a row for each forecast"),
        (lambda f: Distributions.from_quantiles(MEMBERS, [0.1, 0.9]), "each of the 7 columns"),
        (lambda f: metrics.compare(np.zeros(4), f, f, lags=9), "lags must be"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(Distributions.from_samples(MEMBERS))


def test_the_inverse_of_a_scale_spans_its_atoms_and_is_infinite_beyond_a_flat_end():
    scale = ResponseScale(np.arange(5.0), np.array([0.0, 0, 2, 2, 6]))
    y = np.array([-1.0, 0, 1, 2, 6, 8])
    assert_array_equal(scale.inverse(y), [-np.inf, -np.inf, 1.5, 2, 4, 4.5])
    assert_array_equal(scale.inverse(y, "right"), [-np.inf, 1, 1.5, 3, 4, 4.5])
