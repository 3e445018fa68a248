"""Hazard regression and the Cox model."""

import condist
import numpy as np
import pytest
import statsmodels.api as sm
from condist import survival_target
from condist.terms import TIME, linear, spline
from numpy.testing import assert_allclose, assert_array_equal

both = pytest.mark.parametrize("estimator", [condist.SplineHazard, condist.SplineCox])


def draw(n=400, shape=1.0, step=1e-12):
    """Weibull times with delayed entry and censoring, rounded up to ``step``."""
    rng = np.random.default_rng(0)
    X, start = rng.random((n, 2)), rng.random(n) * (rng.random(n) < 0.4) * 0.4
    time = (start**shape + rng.exponential(np.exp(-X @ [1, -0.5]))) ** (1 / shape)
    stop = np.ceil(np.minimum(time, 1.5) / step) * step
    return X, survival_target(stop, time < 1.5, start)


@pytest.mark.parametrize("step", [1e-12, 0.1])
@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_cox_matches_statsmodels_with_delayed_entry(ties, step):
    X, y = draw(step=step)
    peer = sm.PHReg(y["stop"], X, y["event"], entry=y["start"], ties=ties).fit(tol=1e-12)
    model = condist.SplineCox(linear(0) + linear(1), 0, ties=ties).fit(X, y)
    slopes, errors = model.predict_eta(np.eye(2), relative_to=[[0, 0]])
    assert_allclose(slopes, peer.params, atol=1e-7)
    assert_allclose(errors, peer.bse, rtol=1e-6)
    assert_allclose(model.log_likelihood_, peer.llf, atol=1e-7)


def test_the_baseline_is_breslows():
    X, y = draw(step=0.1)
    model = condist.SplineCox(ties="breslow").fit(X, y)
    times = model.event_times_[:, None]
    at_risk = ((y["start"] < times) & (times <= y["stop"])) @ model.predict_hazard_ratio(X)
    deaths = ((times == y["stop"]) & y["event"]).sum(axis=1)
    assert_allclose(model.baseline_survival_, np.exp(-np.cumsum(deaths / at_risk)))


def test_a_piecewise_constant_hazard_is_events_over_exposure():
    X, y = draw()
    model = condist.SplineHazard(spline(TIME, 0, [0.5, 1.0]), 0).fit(X, y)
    edges = np.array([[0], [0.5], [1], [2]])
    exposure = np.diff(np.clip(edges, y["start"], y["stop"]), axis=0).sum(axis=1)
    events = np.histogram(y["stop"][y["event"]], edges[:, 0])[0]
    assert_allclose(model.predict_hazard(X[:1], [0.2, 0.7, 1.2])[0], events / exposure)


@both
def test_splitting_a_row_changes_nothing(estimator):
    X, y = draw()
    middle = (y["start"] + y["stop"]) / 2
    early = survival_target(middle, np.zeros(len(y)), y["start"])
    late = survival_target(y["stop"], y["event"], middle)
    terms = spline(0, knots=[0.5]) + linear(1)
    whole = estimator(terms * spline(TIME) if estimator is condist.SplineHazard else terms)
    expected = whole.fit(X, y).predict_survival(X[:9], [0.3, 1])
    whole.fit(np.r_[X, X], np.r_[early, late])
    assert_allclose(whole.predict_survival(X[:9], [0.3, 1]), expected, atol=1e-8)


@both
@pytest.mark.parametrize("shape", [0.3, 1, 5])
def test_survival_is_near_the_truth_and_never_rises(estimator, shape):
    X, y = draw(4000, shape)
    model, times = estimator().fit(X, y), np.r_[-1, 0, np.geomspace(1e-6, 1.4, 300), 2, 1e9]
    rows = np.r_[X[:50], [[-9, 9], [9, -9]]]
    survival = model.predict_survival(rows, times)
    assert_array_equal(survival[:, :2], 1)
    assert (np.diff(survival) <= 0).all()
    assert (model.predict_hazard(rows, times) >= 0).all()
    truth = np.exp(-np.outer(np.exp(X[:50] @ [1, -0.5]), times[2:-2] ** shape))
    assert np.abs(survival[:50, 2:-2] - truth).mean() < 0.01


def test_the_default_hazard_finds_an_effect_that_reverses():
    rng = np.random.default_rng(0)
    treated = rng.integers(0, 2, (4000, 1))
    time = rng.weibull(np.where(treated[:, 0], 2, 0.7))
    model = condist.SplineHazard().fit(treated, survival_target(np.minimum(time, 2), time < 2))
    times = np.array([0.15, 0.5, 1.5])
    assert_allclose(model.predict_hazard([[0], [1]], times), [0.7 * times**-0.3, 2 * times], 0.2)


@both
def test_a_path_adds_up_the_hazards_of_its_stages(estimator):
    X, y = draw()
    model = estimator().fit(X, y)
    a, b = model.predict_cumulative_hazard(X[:2], [0.1, 0.3, 0.5, 1.2])
    path = model.predict_path(X[:2], start=[0.1, 0.5], times=[0, 0.3, 0.5, 1.2])
    expected = np.array([0, a[1] - a[0], a[2] - a[0], a[2] - a[0] + b[3] - b[2]])
    assert_allclose(path.survival, np.exp(-expected))
    assert_allclose(path.hazard[3], model.predict_hazard(X[1:2], 1.2)[0, 0])
    with pytest.raises(ValueError, match="increasing"):
        model.predict_path(X[:2], [1, 0], [1])


def test_cox_makes_up_no_mean_or_quantile_beyond_the_data():
    X, y = draw()
    model = condist.SplineCox().fit(X, y)
    forecast = model.predict_distribution(X)
    reached = forecast.cdf(model.event_times_[-1])
    assert np.isfinite(forecast.icdf(reached - 1e-6)).all()
    for unknown in forecast.icdf(reached + 1e-6), forecast.variance(), forecast.mean():
        assert_array_equal(unknown, np.inf)
    edges = np.r_[0, model.event_times_[model.event_times_ < 1], 1]
    area = model.predict_survival(X, edges[:-1]) @ np.diff(edges)
    assert_allclose(forecast.restricted_mean(1), area, rtol=1e-12)


@both
def test_scikit_survival_arrays_work(estimator):
    X, y = draw()
    theirs = np.array(y[["event", "stop"]].tolist(), [("died", "?"), ("days", "f8")])
    ours = survival_target(y["stop"], y["event"])
    assert estimator().fit(X, theirs).log_likelihood_ == estimator().fit(X, ours).log_likelihood_


@both
@pytest.mark.parametrize(
    ("target", "cause"),
    [
        (([1, 2, 3], [1, 0, 1], [0, 2, 0]), "row 1 has stop <= start"),
        (([1, -1, 3], [1, 0, 1]), "row 1 has stop <= start"),
        (([1, 2, 3], [0, 0, 0]), "no events"),
        (([1, 2, 3], [1, 2, 1]), "event must be true or false"),
        (([1, np.nan, 3], [1, 1, 1]), "stop has a missing value"),
    ],
)
def test_bad_targets_are_named(estimator, target, cause):
    with pytest.raises(ValueError, match=cause):
        estimator().fit(np.eye(3), survival_target(*target))


@both
def test_a_group_without_events_has_no_maximum(estimator):
    X, y = draw()
    group = (~y["event"] & (X[:, 0] < 0.5))[:, None]
    with pytest.raises(condist.NoMaximumError):
        estimator(penalty=0).fit(group, y)
    assert np.isfinite(estimator().fit(group, y).log_likelihood_)


def test_an_additive_hazard_has_the_errors_of_the_poisson_regression_that_it_is():
    rng = np.random.default_rng(0)
    x, start = rng.normal(size=400), rng.uniform(0, 0.5, 400)
    stop, event = start + rng.exponential(np.exp(-x / 2)), rng.random(400) < 0.8
    terms = spline(TIME, degree=0, knots=[1.0]) + linear(0)
    model = condist.SplineHazard(terms, penalty=0)
    model.fit(x[:, None], condist.survival_target(stop, event, start=start))

    exposures = np.r_[np.minimum(stop, 1) - start, np.maximum(stop - 1, 0)]
    is_late = np.arange(800) >= 400
    design = np.column_stack([np.ones(800), is_late, np.tile(x, 2)])
    eta, errors = model.predict_eta(design[:, 2:], 0.9 + 0.2 * is_late)
    covariance = np.linalg.inv((design.T * exposures * np.exp(eta)) @ design)
    assert_allclose(errors**2, (design @ covariance * design).sum(axis=1), rtol=1e-5)
