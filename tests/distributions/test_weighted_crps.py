"""The weighted CRPS, against SciPy's quadrature of its definition."""

import itertools

import condist
import numpy as np
import pytest
from condist import Distributions
from condist.distributions import parametric
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import quad

RNG = np.random.default_rng(0)
X = RNG.normal(size=(500, 1))
SKEWED = np.exp(X[:, 0] / 2 + RNG.normal(size=500))
LEVELS = [1e-12, 1e-8, 1e-4, 0.01, 0.1, 0.5, 0.9, 0.99, 1 - 1e-4, 1 - 1e-8, 1 - 1e-12]


def fitted(model, y):
    return model.fit(X, y).predict_distribution([[0.4]])


def calibrated(y):
    return fitted(condist.DistributionalIndexRegressor(method="score"), y)


FORECASTS = {
    "normal": lambda: parametric.NormalDistributions(np.ones(1), 1.0),
    "narrow": lambda: parametric.NormalDistributions(np.ones(1), 1e-10),
    "wide": lambda: parametric.NormalDistributions(np.full(1, 300.0), 1e6),
    "gamma": lambda: parametric.GammaDistributions(np.ones(1), 5.0),
    "inverse_gaussian": lambda: parametric.InverseGaussianDistributions(np.ones(1), 30.0),
    "conditional": lambda: fitted(condist.SplineConditionalDensity(), SKEWED),
    "hazard": lambda: fitted(condist.SplineHazard(), SKEWED),
    "calibrated": lambda: calibrated(SKEWED),
    "zeros": lambda: calibrated(np.maximum(SKEWED - 1, 0)),
    "narrow_quantiles": lambda: Distributions.from_quantiles(
        [[1, 1 + 1e-6, 1 + 3e-6]], [0, 0.5, 1]
    ),
}
MEASURES = {
    "normal": stats.norm(1.5, 0.7),
    "narrow": stats.norm(0.8, 1e-3),
    "far": stats.norm(1e4, 10),
    "cauchy": stats.cauchy(),
    "lognormal": stats.lognorm(2),
    "uniform": stats.uniform(0.5, 2),
}


def literal(forecast, y, measure):
    """Integrated over the measure's levels, between the quantiles of both distributions."""
    corners = forecast.quantiles(getattr(forecast, "levels", LEVELS))[0]
    edges = np.unique([0, 1, *LEVELS, *measure.cdf([y, *corners])])
    low, width = edges[:-1], np.diff(edges)

    def score(way):
        t = measure.ppf(low + way * width)
        return width @ (forecast.cdf_grid(t)[0] - (y <= t)) ** 2

    return quad(score, 0, 1, epsabs=1e-12, epsrel=1e-7, limit=200)[0]


@pytest.mark.parametrize("name", FORECASTS)
def test_the_score_is_its_integral(name):
    forecast = FORECASTS[name]()
    for measure, y in itertools.product(MEASURES.values(), [0, 1, 40]):
        expected = literal(forecast, y, measure)
        assert_allclose(forecast.crps(y, measure), expected, rtol=1e-5, atol=1e-9)


def test_a_common_shift_changes_nothing():
    for forecast, shifted in [
        (FORECASTS["normal"](), parametric.NormalDistributions(np.full(1, 1e8 + 1), 1.0)),
        [Distributions.from_quantiles([np.r_[0, 1, 3] + s], [0.1, 0.5, 0.9]) for s in (0, 1e8)],
    ]:
        expected = forecast.crps(2, stats.norm(1.5))
        assert_allclose(shifted.crps(1e8 + 2, stats.norm(1e8 + 1.5)), expected, rtol=1e-6)


@pytest.mark.parametrize("name", FORECASTS)
def test_an_unbounded_measure_gives_the_plain_score(name):
    forecast, y = FORECASTS[name](), [[-3], [1], [2.5]]
    assert_allclose(forecast.crps(y, lambda t: 2 * t), 2 * forecast.crps(y), rtol=1e-5)


@pytest.mark.parametrize("y", [SKEWED, np.maximum(SKEWED - 1, 0), SKEWED.round(1)])
def test_atoms_give_a_calibrated_forecast_a_sum(y):
    model = condist.DistributionalIndexRegressor(method="score").fit(X, y)
    forecast = model.predict_distribution(X)
    expected = ((forecast.cdf_grid(y) - (y[:, None] <= y)) ** 2).mean(axis=1)
    assert_allclose(forecast.crps(y, "empirical"), expected, rtol=1e-8)


@pytest.mark.parametrize("y", [0, 2, 2.5, 900])
def test_a_forecast_of_counts_has_a_sum(y):
    forecast, measure = calibrated(SKEWED.round()), stats.lognorm(2)
    points = np.union1d(np.arange(1e5), [y])
    expected = (forecast.cdf_grid(points[:-1])[0] - (y <= points[:-1])) ** 2
    assert_allclose(forecast.crps(y, measure), expected @ np.diff(measure.cdf(points)), rtol=1e-8)


def test_a_measure_with_a_kink_and_a_jump():
    forecast, parts = FORECASTS["normal"](), (stats.norm(), stats.uniform(0.3, 1))
    expected = sum(literal(forecast, 2, part) for part in parts) + forecast.cdf(0.7) ** 2
    found = forecast.crps(2, lambda t: parts[0].cdf(t) + parts[1].cdf(t) + (t >= 0.7))
    assert_allclose(found, expected, rtol=1e-4)


def test_a_scaled_step_forecast_with_mass_at_infinity():
    target = condist.survival_target(np.minimum(SKEWED, 2), SKEWED < 2)
    forecast = fitted(condist.SplineCox(), target)
    expected = forecast.crps(1, stats.norm(1, 1))
    assert_allclose((forecast * 2).crps(2, stats.norm(2, 2)), expected, rtol=1e-9)
