"""Step survival curves, against literal sums over their steps."""

import condist
import numpy as np
import pytest
from condist import Distributions
from condist.data.censoring import KaplanMeier
from condist.storage.states import state
from numpy.testing import assert_allclose
from scipy import stats

RNG = np.random.default_rng(0)
X = np.c_[RNG.normal(size=300), RNG.integers(0, 3, 300)]
TIMES = RNG.exponential(np.exp(X[:, 0])).round(2) + 0.01
Y = condist.survival_target(TIMES, RNG.random(300) < 0.8)
JUMPS = np.unique(TIMES)


def cox(**options):
    return condist.SplineCox(**options).fit(X, Y).predict_distribution(X)


def idr():
    return (
        condist.IsotonicDistributionalRegressor().fit(X[:, 0], Y).predict_distribution(X[:, 0] / 2)
    )


FORECASTS = {
    "cox": cox,
    "strata": lambda: cox(strata=1),
    "idr": idr,
    "joined": lambda: Distributions.concatenate([cox()[:100], idr()[100:]])[::-1],
}


@pytest.fixture(scope="module", params=FORECASTS)
def forecast(request):
    return FORECASTS[request.param]()


def test_the_weighted_score_is_a_sum_over_the_steps(forecast):
    measure, y = stats.expon(scale=3), RNG.choice([*JUMPS[::9], 0.001, 0.555, 999], 300)
    points = np.union1d(JUMPS, y)
    masses = np.diff(measure.cdf(points), append=1)
    expected = (forecast.cdf_grid(points) - (y[:, None] <= points)) ** 2 @ masses
    assert_allclose(forecast.crps(y, measure), expected, rtol=1e-9)


def test_hazards_add_up_to_minus_the_log_of_survival(forecast):
    total = forecast.hazard(JUMPS[:, None]).cumsum(axis=0)
    assert_allclose(total, forecast.cumulative_hazard(JUMPS[:, None]))
    assert_allclose(np.exp(-total), forecast.ccdf(JUMPS[:, None]), atol=1e-15)
    assert not forecast.hazard(JUMPS[:, None] + 0.005).any()


def test_another_unit_of_time_changes_rates_but_no_jumps():
    steps, smooth = cox(), condist.SplineHazard().fit(X, Y).predict_distribution(X)
    rescaled = Distributions.concatenate([steps, smooth]) / 7
    expected = np.r_[steps.hazard(TIMES), 7 * smooth.hazard(TIMES)]
    assert_allclose(rescaled.hazard(np.tile(TIMES, 2) / 7), expected)


def test_kaplan_meier_counts_a_row_only_after_its_entry():
    entry, weights, event = (TIMES * RNG.random(300) - 0.01).round(2), RNG.random(300), Y["event"]
    at_risk = ((entry < JUMPS[:, None]) & (JUMPS[:, None] <= TIMES)) @ weights
    deaths = (JUMPS[:, None] == TIMES) @ (weights * event)
    curve = KaplanMeier.of(TIMES, event, weights, entry).of_event
    assert_allclose(curve[1:], np.cumprod(1 - deaths / at_risk), atol=1e-12)


def test_a_stratified_forecast_of_format_2_opens():
    curves = [
        state("cox_forecast", origin=0.0, times=np.ones(1), baseline=np.r_[0, h], risks=np.empty(0))
        for h in (0.1, 0.2, 0.3)
    ]
    strata, risks = np.array([2, 0, 2]), np.array([1.0, 2, 3])
    saved = state("stratified_forecast", baselines=tuple(curves), strata=strata, risks=risks)
    assert_allclose(condist._restore(2, saved).hazard(1), [0.3, 0.2, 0.9])
