"""What every spline estimator promises, whatever its context."""

from dataclasses import dataclass

import condist
import numpy as np
import pytest
from condist.terms import spline
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks


def _survival(eta, rng):
    time = np.ceil(50 * rng.exponential(np.exp(-eta))) / 50
    return condist.survival_target(np.minimum(time, 2), time < 2, np.minimum(time / 2, 0.01))


@dataclass
class Context:
    estimator: object
    respond: object
    #: The argument `at`, for a function of the time or the response.
    at: object = None

    def draw(self, n=300, seed=0):
        rng = np.random.default_rng(seed)
        X = rng.random((n, 2))
        return X, self.respond(np.sin(4 * X[:, 0]) + X[:, 1], rng)

    def fit(self, X, y, weights=None, **params):
        return clone(self.estimator).set_params(**params).fit(X, y, sample_weight=weights)

    def eta(self, model, X):
        return np.array(model.predict_eta(X, self.at))


CONTEXTS = {
    "gaussian": Context(condist.SplineRegressor(), lambda eta, rng: rng.normal(eta, 0.5)),
    "poisson": Context(
        condist.SplineRegressor(family="poisson"), lambda eta, rng: rng.poisson(np.exp(eta))
    ),
    "gamma": Context(
        condist.SplineRegressor(family="gamma"), lambda eta, rng: rng.gamma(3, np.exp(eta))
    ),
    "inverse_gaussian": Context(
        condist.SplineRegressor(family="inverse_gaussian"),
        lambda eta, rng: rng.wald(np.exp(eta), 9),
    ),
    "binary": Context(condist.SplineClassifier(), lambda eta, rng: rng.logistic(eta) > 1),
    "classes": Context(
        condist.SplineClassifier(), lambda eta, rng: np.digitize(rng.logistic(eta), [0, 1.5])
    ),
    "conditional": Context(
        condist.SplineConditionalDensity(), lambda eta, rng: rng.normal(eta), 0.5
    ),
    "density": Context(condist.SplineDensity(), lambda eta, rng: np.zeros(len(eta))),
    "hazard": Context(condist.SplineHazard(), _survival, 0.5),
    "cox": Context(condist.SplineCox(), _survival),
}


@pytest.fixture(params=CONTEXTS)
def context(request):
    return CONTEXTS[request.param]


def _inapplicable(estimator):
    if isinstance(estimator, condist.SplineDensity):
        return {"check_fit1d": "a vector is the natural input of a density in one dimension"}
    return {}


@parametrize_with_checks(
    [c.estimator for name, c in CONTEXTS.items() if name not in ("classes", "density")]
    # The checks' tables have more columns than a density can.
    + [condist.SplineDensity(spline(0))],
    expected_failed_checks=_inapplicable,
)
def test_scikit_learn_checks(estimator, check):
    if "sample_weight_equivalence" in check.func.__name__:
        estimator = clone(estimator).set_params(weight_type="frequency")
    check(estimator)


def test_a_weight_is_that_many_copies_and_zero_is_deletion(context):
    X, y = context.draw()
    weights = np.random.default_rng(1).integers(0, 4, len(X))
    weighted = context.fit(X, y, weights, weight_type="frequency")
    copied = context.fit(X.repeat(weights, axis=0), y.repeat(weights), weight_type="frequency")
    assert_allclose(context.eta(weighted, X), context.eta(copied, X), atol=1e-6)
    assert_allclose(weighted.log_likelihood_, copied.log_likelihood_, rtol=1e-8)


@pytest.mark.parametrize("unit", [1e-50, 1e300])
def test_the_unit_of_relative_weights_does_not_matter(context, unit):
    X, y = context.draw()
    scaled = context.fit(X, y, np.full(len(X), unit))
    assert_allclose(context.eta(scaled, X), context.eta(context.fit(X, y), X), atol=1e-9)


@pytest.mark.parametrize("kind", ["spread", "one huge count"])
def test_wild_weights_give_a_finite_fit(context, kind):
    X, y = context.draw(100)
    weights = np.logspace(-6, 6, 100) if kind == "spread" else np.r_[1e8, np.ones(99)]
    assert np.isfinite(context.eta(context.fit(X, y, weights), X)).all()


def test_row_order_and_units_do_not_matter(context):
    X, y = context.draw()
    order, moved = np.random.default_rng(1).permutation(len(X)), X * [1e-9, 1e9] + [0, 5e9]
    expected = context.eta(context.fit(X, y), X)
    assert_allclose(context.eta(context.fit(moved[order], y[order]), moved), expected, atol=1e-6)


@pytest.mark.parametrize("kind", ["constant", "duplicated", "two values", "extreme"])
def test_degenerate_columns_give_a_finite_fit(context, kind):
    X, y = context.draw(60)
    if isinstance(context.estimator, condist.SplineDensity):
        X = X[:, :1]
    X[:, -1] = {
        "constant": 3.0,
        "duplicated": X[:, 0],
        "two values": X[:, 0] > 0.5,
        "extreme": np.r_[-1e12, 1e12, 1e-300 * X[2:30, 0], X[30:, 0]],
    }[kind]
    assert np.isfinite(context.eta(context.fit(X, y), X)).all()


@pytest.mark.parametrize("shape", [(1, 2), (2, 1), (4, 3), (5, 12)])
def test_tiny_data(context, shape):
    X = np.random.default_rng(0).random(shape)
    y = context.draw(shape[0])[1]
    if isinstance(context.estimator, condist.SplineClassifier):
        X, y = np.vstack([X, X + 1]), np.arange(2 * len(X)) % 3
    if isinstance(context.estimator, condist.SplineDensity):
        X = X[:, :2]
    assert np.isfinite(context.eta(context.fit(X, y), X)).all()
    with pytest.raises(ValueError, match="0 rows"):
        context.fit(X[:0], y[:0])


def test_components_sum_to_eta(context):
    X, y = context.draw()
    model = context.fit(X, y)
    total = sum(part.value for part in model.components(X, context.at).values())
    gap = total - model.predict_eta(X, context.at).value
    if isinstance(model, condist.SplineConditionalDensity):
        # Only up to a function of the covariates.
        other = sum(part.value for part in model.components(X, 1.5).values())
        gap -= other - model.predict_eta(X, 1.5).value
    assert_allclose(gap, 0, atol=1e-9)
    assert list(model.summary()["term"]) == list(model.components(X, context.at))
    assert_allclose(model.summary()["edf"].sum(), model.edf_, atol=1.05)


def test_a_refit_is_fresh_and_a_failed_one_harmless(context):
    X, y = context.draw()
    model = context.fit(X, y)
    model.summary()
    expected = context.eta(context.fit(X + 500, y), X + 500)
    assert_array_equal(context.eta(model.fit(X + 500, y), X + 500), expected)
    with pytest.raises(ValueError, match="column 1 has an infinite value"):
        model.fit(X * [1, np.inf], y)
    assert_array_equal(context.eta(model, X + 500), expected)
    with pytest.raises(NotFittedError):
        clone(model).summary()


def test_a_search_can_tune_the_penalty(context):
    X, y = context.draw()
    search = GridSearchCV(context.estimator, {"penalty": ["auto", 1.0]}, cv=2, error_score="raise")
    assert np.isfinite(search.fit(X, y).best_score_)


def test_verbose_shows_progress(capsys):
    context = CONTEXTS["gaussian"]
    context.fit(*context.draw(), verbose=True)
    assert "passes" in capsys.readouterr().err
