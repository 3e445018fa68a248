"""The default survival models with few events, and at early times."""

import numpy as np
import pytest
from condist import SplineCox, SplineHazard, survival_target
from condist.terms import linear


@pytest.mark.parametrize("shape", [0.5, 0.8, 2])
def test_the_band_holds_the_early_survival_of_a_weibull_law(shape):
    survival, covered = np.array([0.99, 0.97, 0.9]), []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X, time = np.zeros((1500, 1)), rng.weibull(shape, 1500)
        model = SplineHazard().fit(X, survival_target(np.minimum(time, 2), time < 2))
        lower, upper = model.predict_survival_band(X[:1], (-np.log(survival)) ** (1 / shape))
        covered.append((lower[0] < survival) & (survival < upper[0]))
    assert 0.89 < np.mean(covered) < 0.99


@pytest.mark.parametrize("estimator", [SplineCox, SplineHazard])
def test_slopes_are_shrunk_by_their_evidence(estimator):
    errors, plain = [], SplineCox(sum(map(linear, range(15))), 0)
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(120, 15))
        time = rng.exponential(size=120) * np.exp(-(eta := 0.05 * X.sum(axis=1)))
        y = survival_target(np.minimum(time, 0.7), time < 0.7)
        fitted = (m.fit(X, y).predict_eta(X, m._role and 0.3).value for m in (estimator(), plain))
        errors.append([np.std(values - eta) for values in fitted])
    shrunk, unshrunk = np.mean(errors, axis=0)
    assert shrunk < unshrunk / 2
