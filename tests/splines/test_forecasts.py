"""The spline models' predicted distributions, against integrals of their own densities."""

import condist
import numpy as np
import pytest
import scoringrules
from condist.distributions import binomial, counts
from condist.distributions.parametric import InverseGaussianDistributions
from condist.distributions.tweedie import TweedieDistributions
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import simpson

MODELS = {
    "gaussian": condist.SplineRegressor(),
    "gamma": condist.SplineRegressor(family="gamma"),
    "inverse_gaussian": condist.SplineRegressor(family="inverse_gaussian"),
    "conditional": condist.SplineConditionalDensity(),
    "hazard": condist.SplineHazard(),
}
LEVELS = np.array([1e-6, 0.01, 0.3, 0.5, 0.9, 1 - 1e-6])


def draw(n=400):
    rng = np.random.default_rng(0)
    X = rng.random((n, 1))
    return X, rng.gamma(6, np.exp(X[:, 0]) / 6)


@pytest.fixture(scope="module", params=MODELS)
def forecast(request):
    X, y = draw()
    return MODELS[request.param].fit(X, y).predict_distribution([[0.1], [0.8]])


def integral(function, start, stop):
    """Simpson's rule on a grid that is fine near the data and reaches far into the tails."""
    steps = np.linspace(np.arcsinh(start), np.arcsinh(stop), 200_001)[:, None]
    return simpson(function(np.sinh(steps)) * np.cosh(steps), x=steps[:, 0], axis=0)


def test_the_cdf_and_moments_are_integrals_of_the_density(forecast):
    low = 0 if forecast.cdf(0).max() == 0 else -1e4
    assert_allclose(forecast.cdf(1.3), integral(forecast.pdf, low, 1.3), rtol=1e-7)
    assert_allclose(forecast.ccdf(1.3), integral(forecast.pdf, 1.3, 1e4), rtol=1e-7)
    mean = integral(lambda y: y * forecast.pdf(y), low, 1e4)
    assert_allclose(forecast.mean(), mean, rtol=1e-7)
    variance = integral(lambda y: (y - mean) ** 2 * forecast.pdf(y), low, 1e4)
    assert_allclose(forecast.variance(), variance, rtol=1e-6)


@pytest.mark.parametrize("y", [-2, 1.3, 40])
def test_the_crps_is_its_integral(forecast, y):
    below = integral(lambda t: forecast.cdf(t) ** 2, -1e3, y)
    above = integral(lambda t: forecast.ccdf(t) ** 2, y, 1e3)
    assert_allclose(forecast.crps(y), below + above, rtol=1e-7)


@pytest.mark.parametrize("y", [-2, 1.3, 40])
def test_the_weighted_crps_is_its_integral(forecast, y):
    measure = stats.norm(1.5, 0.7)
    below = integral(lambda t: forecast.cdf(t) ** 2 * measure.pdf(t), -1e3, y)
    above = integral(lambda t: forecast.ccdf(t) ** 2 * measure.pdf(t), y, 1e3)
    assert_allclose(forecast.crps(y, measure), below + above, rtol=1e-5)


def brier_sum(forecast, y, points, masses):
    return masses @ (forecast.cdf(points[:, None]) - (y <= points[:, None])) ** 2


def test_the_crps_under_a_discrete_measure_is_a_sum(forecast):
    measure, points, y = stats.poisson(2, loc=0.5), np.arange(40) + 0.5, np.array([1.5, 2.2])
    expected = brier_sum(forecast, y, points, measure.pmf(points))
    for weighting in measure, lambda t: measure.cdf(t), condist.Atoms(points, measure.pmf(points)):
        assert_allclose(forecast.crps(y, weighting), expected, rtol=1e-10)


@pytest.mark.parametrize("model", [*MODELS.values(), condist.SplineCox()], ids=repr)
def test_the_crps_under_many_atoms_is_their_sum(model):
    X, y = draw(1500)
    y = np.ceil(1000 * y * np.exp(6 * X[:, 0])) / 1000
    forecast = model.fit(X, y).predict_distribution(X)
    expected = brier_sum(forecast, y, y, np.full(len(y), 1 / len(y)))
    assert_allclose(forecast.crps(y, "empirical"), expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("dispersion", 10.0 ** np.arange(-6, 10, 3))
def test_inverse_gaussian_quantiles_of_any_width(dispersion):
    batch = InverseGaussianDistributions(np.ones(1), dispersion)
    assert_allclose(stats.invgauss.cdf(batch.quantiles(LEVELS)[0] * dispersion, dispersion), LEVELS)


def test_quantiles_invert_the_cdf_and_samples_follow_it(forecast):
    assert_allclose(forecast.cdf(forecast.quantiles(LEVELS).T).T, [LEVELS] * 2, rtol=1e-8)
    assert stats.kstest(forecast.cdf(forecast.sample(2000, rng=0)).ravel(), "uniform").pvalue > 0.01


def test_counts_follow_scipy_and_scoringrules():
    X, y = draw()
    seen = np.rint(4 * y)
    forecast = counts.PoissonDistributions(4 * np.exp(X[:, 0]), 1.0)
    peer = stats.poisson(forecast.mean())
    assert_allclose(forecast.quantiles(LEVELS).T, peer.ppf(LEVELS[:, None]))
    assert_allclose(forecast.pmf(seen), peer.pmf(seen))
    assert_allclose(forecast.crps(seen), scoringrules.crps_poisson(seen, forecast.mean()))


def test_a_cox_curve_above_zero_has_a_crps_only_under_a_finite_measure():
    X, y = draw()
    model = condist.SplineCox().fit(X, condist.survival_target(np.minimum(y, 2), y < 2))
    forecast, points, y = model.predict_distribution(X[:2]), np.arange(40.0), np.array([1, 3])
    assert np.isinf(forecast.crps(y, lambda t: np.maximum(t, 1))).all()
    expected = brier_sum(forecast, y, points, stats.poisson.pmf(points, 2))
    assert_allclose(forecast.crps(y, stats.poisson(2)), expected)


def test_cox_curves_that_reach_zero_are_discrete_distributions():
    X, y = draw()
    model = condist.SplineCox().fit(X, y * np.exp(-4 * X[:, 0]))
    forecast, times = model.predict_distribution(X[X[:, 0] > 0.6]), model.event_times_
    masses = forecast.pmf(times[:, None])
    assert_allclose(forecast.mean(), times @ masses)
    assert_allclose(forecast.variance(), times**2 @ masses - (times @ masses) ** 2)
    gaps = np.abs(times[:, None] - times)
    expected = np.abs(times - 0.1) @ masses - ((gaps @ masses) * masses).sum(axis=0) / 2
    assert_allclose(forecast.crps(0.1), expected)


@pytest.mark.parametrize(
    ("batch", "peer", "unit"),
    [
        (counts.NegativeBinomialDistributions(*np.c_[[6.0, 0.4]]), stats.nbinom(0.4, 0.4 / 6.4), 1),
        (counts.NegativeBinomialDistributions(*np.c_[[0.1, 50]]), stats.nbinom(50, 50 / 50.1), 1),
        (binomial.BinomialDistributions(*np.c_[[0.3, 49]]), stats.binom(49, 0.3), 49),
        (
            binomial.BinomialDistributions(*np.c_[[0.25, 49]], 5),
            stats.betabinom(49, 2.75, 8.25),
            49,
        ),
        (binomial.BinomialDistributions(*np.c_[[0.1, 49]], 25), stats.betabinom(49, 0.1, 0.9), 49),
        (binomial.BinomialDistributions(*np.c_[[0.4, 1]]), stats.binom(1, 0.4), 1),
    ],
)
def test_other_counts_follow_scipy_and_the_literal_sum(batch, peer, unit):
    k, measure = np.arange(2000), stats.norm(1, 2)
    assert_allclose(batch.quantiles(LEVELS)[0], peer.ppf(LEVELS) / unit)
    assert_allclose(batch.cdf_grid(k[:60] / unit)[0], peer.cdf(k[:60]))
    assert_allclose(batch.pmf(k[:60, None] / unit)[:, 0], peer.pmf(k[:60]))
    assert_allclose(batch.variance(), peer.var() / unit**2)
    for y in 0, 1, 17:
        squares = (peer.cdf(k) - (y <= k)) ** 2
        assert_allclose(batch.crps(y / unit), squares.sum() / unit, rtol=1e-6)
        masses = measure.cdf((k + 1) / unit) - measure.cdf(k / unit)
        assert_allclose(batch.crps(y / unit, measure), squares @ masses, rtol=1e-6)


@pytest.mark.parametrize("mean", [2e5, 1e12])
def test_far_quantiles_of_large_counts_follow_the_cornish_fisher_expansion(mean):
    z = stats.norm.ppf(LEVELS)
    found = counts.PoissonDistributions(np.array([mean])).quantiles(LEVELS)[0]
    assert_allclose(found, mean + z * mean**0.5 + (z * z - 1) / 6, rtol=0, atol=1)


def test_the_tweedie_density_is_mgcvs():
    # ldTweedie(c(0, 0.1, 2, 30), 2, p = 1.4, phi = 1.7)
    logs = TweedieDistributions(np.full(4, 2.0), 1.7, 1.4).logpdf([0, 0.1, 2, 30])
    assert_allclose(logs, [-1.4859966, -2.057052, -1.7945566, -19.64412], rtol=1e-7)


@pytest.mark.parametrize(("dispersion", "power"), [(1.7, 1.4), (0.005, 1.5), (0.5, 1.1)])
def test_a_tweedie_is_an_atom_and_the_integral_of_its_density(dispersion, power):
    batch = TweedieDistributions(np.array([2.0, 0.5]), dispersion, power)
    y = np.linspace(0, 1, 2001)[:, None] ** 2 * 2 + 1e-300
    assert_allclose(batch.cdf(2), batch.pmf(0) + simpson(batch.pdf(y), x=y, axis=0), rtol=1e-6)
    levels = np.maximum(LEVELS[:, None], batch.pmf(0))
    assert_allclose(batch.cdf(batch.quantiles(LEVELS).T), levels, rtol=1e-6)
    far = 2 + 30 * y
    squares = simpson(batch.cdf(y) ** 2, x=y, axis=0) + simpson(batch.ccdf(far) ** 2, x=far, axis=0)
    assert_allclose(batch.crps(2), squares, rtol=1e-6)
