import numpy as np
import pytest
from condist import (
    Atoms,
    IsotonicDistributionalRegressor,
    SplineConditionalDensity,
    metrics,
)
from condist.distributions.parametric import NormalDistributions
from scipy import stats
from sklearn.isotonic import IsotonicRegression


def sample(n, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 2, (n, 1))
    return x, x[:, 0] + (0.2 + x[:, 0]) * rng.normal(size=n)


def literal(y, probabilities_at, weights, scale=lambda t: t):
    """The integral of the Brier scores after one isotonic regression at each threshold."""
    total, points = 0, np.unique(y)
    for t, mass in zip(points, np.diff(scale(points)), strict=False):
        events = 1.0 * (y <= t)
        fitted = IsotonicRegression(out_of_bounds="clip").fit_transform(
            probabilities_at(t), events, sample_weight=weights
        )
        total += mass * np.average((fitted - events) ** 2, weights=weights)
    return total


@pytest.mark.parametrize("weights", [None, np.linspace(0, 3, 80)], ids=["equal", "weighted"])
@pytest.mark.parametrize("weighting", ["lebesgue", stats.norm(2, 1)], ids=["plain", "normal"])
@pytest.mark.parametrize("is_normal", [False, True], ids=["isotonic", "normal"])
def test_ordered_forecasts_split_as_defined(is_normal, weighting, weights):
    X, y = sample(80, 1)
    trained = IsotonicDistributionalRegressor().fit(
        *sample(60, 0), sample_weight=np.linspace(1, 2, 60)
    )
    forecast = trained.predict_distribution(X)
    forecast = NormalDistributions(forecast.mean(), 0.8) if is_normal else forecast
    scale = getattr(weighting, "cdf", lambda t: t)
    order = -np.round(forecast.mean(), 11)
    recalibrated = literal(y, lambda t: order, weights, scale)
    uncertainty = literal(y, lambda t: np.zeros(80), weights, scale)
    total = np.average(forecast.crps(y, weighting), weights=weights)
    split = metrics.crps_decomposition(y, forecast, weighting=weighting, sample_weight=weights)
    expected = total, total - recalibrated, uncertainty - recalibrated, uncertainty
    assert split == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("n", "tolerance"), [(50, 1e-9), (400, 0.005)])
def test_crossing_forecasts_are_recalibrated_by_threshold(n, tolerance):
    X, y = sample(n, 1)
    forecast = SplineConditionalDensity().fit(*sample(500, 0)).predict_distribution(X)
    split = metrics.crps_decomposition(y, forecast)
    assert split.crps == pytest.approx(forecast.crps(y).mean())
    assert split.uncertainty == pytest.approx(np.abs(y - y[:, None]).mean() / 2)
    # Few thresholds are all used, and many are thinned.
    recalibrated = split.crps - split.miscalibration
    assert recalibrated == pytest.approx(literal(y, forecast.cdf, None), rel=tolerance)


def test_an_isotonic_fit_is_calibrated_on_its_own_rows():
    X, y = sample(300, 0)
    forecast = IsotonicDistributionalRegressor().fit(X, y).predict_distribution(X)
    assert metrics.crps_decomposition(y, forecast).miscalibration == pytest.approx(0, abs=1e-12)


def test_equal_forecasts_do_not_discriminate_whatever_their_index():
    x = np.arange(20.0)
    forecast = IsotonicDistributionalRegressor().fit(x, -x).predict_distribution(x + 0.5)
    assert metrics.crps_decomposition(x, forecast).discrimination == pytest.approx(0, abs=1e-12)


def test_without_uncertainty_all_is_miscalibration():
    forecast = IsotonicDistributionalRegressor().fit([0, 1], [3, 8]).predict_distribution([0, 1])
    assert metrics.crps_decomposition([3, 3], forecast) == (2.5, 2.5, 0, 0)
    assert metrics.crps_decomposition([1, 2], forecast, weighting=Atoms([5])) == (0.5, 0.5, 0, 0)
