"""Generalised regression and classification, against statsmodels and against known truths."""

import condist
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from condist.terms import factor, fourier, linear, polynomial, spline
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline
from scipy.special import expit

KNOTS = [0.3, 0.6]
LOG = sm.families.links.Log()
FAMILIES = {
    "gaussian": (sm.families.Gaussian(), lambda mean, rng: rng.normal(np.log(mean))),
    "poisson": (sm.families.Poisson(), lambda mean, rng: rng.poisson(mean)),
    "gamma": (sm.families.Gamma(LOG), lambda mean, rng: rng.gamma(3, mean / 3)),
    "inverse_gaussian": (sm.families.InverseGaussian(LOG), lambda mean, rng: rng.wald(mean, 9)),
}


def fixed(column, degree=3):
    return spline(column, degree, KNOTS, (0, 1))


def basis(x, degree=3):
    knots = np.r_[[0] * (degree + 1), KNOTS, [1] * (degree + 1)]
    return BSpline.design_matrix(x, knots, degree).toarray()


def tensor(*bases):
    product = bases[0]
    for other in bases[1:]:
        product = (product[:, :, None] * other[:, None]).reshape(len(other), -1)
    return product


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_matches_statsmodels_with_offsets_and_weights(name, rng):
    family, respond = FAMILIES[name]
    X, offset, weights = rng.random((400, 2)), rng.normal(0, 0.3, 400), rng.integers(1, 4, 400)
    y = respond(np.exp(np.sin(4 * X[:, 0]) * X[:, 1] + offset), rng)
    dense = tensor(basis(X[:, 0]), np.vander(X[:, 1], 2))
    peer = sm.GLM(y, dense, family, offset=offset, freq_weights=weights).fit(tol=1e-14)
    model = condist.SplineRegressor(fixed(0) * linear(1), 0, family=name, weight_type="frequency")
    model.fit(X, y, weights, offset=offset)

    assert_allclose(model.predict(X, offset=offset), peer.fittedvalues, rtol=1e-6, atol=1e-9)
    assert_allclose(model.dispersion_, peer.scale, rtol=1e-6)
    errors = np.sqrt(((dense @ peer.cov_params()) * dense).sum(axis=1))
    assert_allclose(model.predict_eta(X).standard_error, errors, rtol=1e-6)
    # Ours is at the dispersion that maximises it.
    scales = peer.scale * np.exp(np.linspace(-0.3, 0.3, 601) * (name != "poisson"))
    profile = [family.loglike(y, peer.fittedvalues, freq_weights=weights, scale=s) for s in scales]
    assert_allclose(model.log_likelihood_, max(profile), atol=1e-4)


STRUCTURES = {
    "linear": (linear(0) + linear(1), lambda a, b, c, g: [np.c_[a, b]]),
    "additive": (fixed(0) + fixed(1, 2), lambda a, b, c, g: [basis(a), basis(b, 2)]),
    "partly linear": (fixed(0, 5) + linear(1), lambda a, b, c, g: [basis(a, 5), b[:, None]]),
    "varying coefficient": (
        fixed(0) * (linear(1) + factor(3)),
        lambda a, b, c, g: [tensor(basis(a), np.c_[b, np.equal.outer(g, [0, 1, 2])])],
    ),
    "two-factor": (
        (fixed(0, 1) + fixed(1, 0) + fixed(2, 1)) ** 2,
        lambda a, b, c, g: [
            tensor(basis(a, 1), basis(b, 0)),
            tensor(basis(a, 1), basis(c, 1)),
            tensor(basis(b, 0), basis(c, 1)),
        ],
    ),
    "saturated": (
        fixed(0, 1) * fixed(1, 1) * polynomial(2, 4),
        lambda a, b, c, g: [tensor(basis(a, 1), basis(b, 1), np.vander(c, 5))],
    ),
    "trigonometric": (
        fourier(0, 0.4, 3) * linear(1),
        lambda a, b, c, g: [
            tensor(wave(np.outer(a, range(4)) * 5 * np.pi), np.vander(b, 2))
            for wave in (np.sin, np.cos)
        ],
    ),
}


@pytest.mark.parametrize("name", STRUCTURES)
def test_each_structure_spans_its_space(name, rng):
    terms, blocks = STRUCTURES[name]
    X, y = np.c_[rng.random((900, 3)), rng.integers(0, 3, 900)], rng.normal(size=900)
    dense = np.hstack([np.ones((900, 1)), *blocks(*X.T)])
    solution, _, rank, _ = np.linalg.lstsq(dense, y, rcond=1e-10)
    model = condist.SplineRegressor(terms, 0).fit(X, y)
    assert_allclose(model.predict(X), dense @ solution, atol=1e-8)
    assert_allclose(model.edf_, rank, atol=1e-6)


def test_a_space_that_loses_rank_still_gives_the_projection(rng):
    x = rng.random(300)
    X, y = np.c_[x, x], rng.normal(np.sin(5 * x))
    dense = tensor(basis(x, 1), basis(x, 1))
    solution, _, rank, _ = np.linalg.lstsq(dense, y, rcond=1e-10)
    model = condist.SplineRegressor(fixed(0, 1) * fixed(1, 1), 0).fit(X, y)
    assert_allclose(model.predict(X), dense @ solution, atol=1e-8)
    assert round(model.edf_) == rank < dense.shape[1]


def test_many_classes_match_statsmodels(rng):
    X = rng.random((1500, 1))
    y = np.array(list("abcd"))[(np.sin(X * [1, 3, 5, 7]) + rng.gumbel(size=(1500, 4))).argmax(1)]
    expected = sm.MNLogit(y, basis(X[:, 0])).fit(disp=False).predict()
    model = condist.SplineClassifier(fixed(0), 0).fit(X, y)
    assert_allclose(model.predict_proba(X), expected, atol=1e-7)


def test_separation_is_finite_by_default_and_an_error_without_a_penalty():
    x = np.arange(40.0)[:, None]
    model = condist.SplineClassifier().fit(x, x[:, 0] > 19)
    first, last, far = model.predict_proba([[0], [39], [10_000]])[:, 1]
    assert 0 < first < 0.5 < min(last, far)
    for terms in None, linear(0):
        with pytest.raises(condist.NoMaximumError, match="separation"):
            condist.SplineClassifier(terms, 0).fit(x, x[:, 0] > 19)


@pytest.mark.parametrize("n", [200, 50_000])
@pytest.mark.parametrize("degree", [0, 1, 3])
def test_a_knot_interval_without_counts_has_no_maximum(n, degree, rng):
    X = rng.random((n, 1))
    y = rng.poisson(5, n) * (X[:, 0] < KNOTS[-1])
    with pytest.raises(condist.NoMaximumError, match="does not exist"):
        condist.SplineRegressor(fixed(0, degree), 0, family="poisson").fit(X, y)
    model = condist.SplineRegressor(fixed(0, degree), family="poisson").fit(X, y)
    assert 0 < model.predict([[0.9]])[0] < 0.5


def test_each_term_gets_its_own_smoothing(rng):
    X = rng.random((3000, 3))
    truth = np.sin(12 * X[:, 0]) + X[:, 1]
    y = rng.normal(truth, 0.5)
    model = condist.SplineRegressor().fit(X, y)
    wavy, straight, idle = model.summary()["edf"][1:]
    assert wavy > 9
    assert max(straight, idle) < 3
    plain = condist.SplineRegressor(sum(spline(j, knots=11) for j in range(3)), 0).fit(X, y)
    assert np.std(model.predict(X) - truth) < 0.8 * np.std(plain.predict(X) - truth)


@pytest.mark.parametrize("family", ["gaussian", "gamma", "inverse_gaussian"])
def test_the_unit_of_the_response_does_not_matter(family, rng):
    X = rng.random((300, 2))
    y = rng.gamma(5, np.exp(np.sin(4 * X[:, 0])))
    small, large = (condist.SplineRegressor(family=family).fit(X, y * u) for u in (1e-40, 1e40))
    assert_allclose(small.predict(X) * 1e80, large.predict(X), rtol=1e-8)


def test_standard_errors_cover_the_truth(rng):
    covered = []
    for _ in range(150):
        X = rng.random((500, 1))
        truth = 2 * np.sin(6 * X[:, 0])
        value, error = condist.SplineClassifier().fit(X, rng.logistic(truth) > 0).predict_eta(X)
        covered.append(np.abs(value - truth) < 1.96 * error)
    assert 0.92 < np.mean(covered) < 0.99


def test_the_default_finds_an_interaction_and_invents_none(rng):
    X = rng.random((4000, 4))
    additive = np.sin(5 * X[:, 0]) + X[:, 1]
    for strength, pairs in (0, []), (12, ["x1:x3"]):
        eta = additive + strength * (X[:, 1] - 0.5) * (X[:, 3] - 0.5)
        model = condist.SplineClassifier().fit(X, rng.random(4000) < expit(eta))
        assert [term for term in model.summary()["term"] if ":" in term] == pairs


def test_knots_follow_quantiles_cope_with_ties_and_grow(rng):
    def knots(x):
        return condist.SplineRegressor().fit(x[:, None], rng.normal(size=len(x))).knots_["x0"]

    x = rng.lognormal(size=20_000)
    many = knots(x)
    assert len(knots(x[:200])) < len(many)
    assert_allclose(many, np.quantile(x, np.linspace(0, 1, len(many) + 2)[1:-1]), rtol=1e-2)
    tied = knots(x * (rng.random(len(x)) < 0.1))
    assert len(tied) == len(many)
    assert (np.diff(tied, prepend=0) > 0).all()


def test_tails_are_level_or_straight(rng):
    X = rng.random((500, 1))
    far = np.array([[1.0], [2.0], [3.0]])
    level = condist.SplineRegressor().fit(X, X[:, 0] ** 3).predict(far)
    assert_array_equal(level, level[0])
    model = condist.SplineRegressor(spline(0, extrapolation="linear")).fit(X, X[:, 0] ** 3)
    assert_allclose(model.predict(far), [1, 4, 7], rtol=0.02)


TABLE = pd.DataFrame({"age": np.arange(50.0), "dose": np.arange(50.0) % 7, "arm": ["a", "b"] * 25})


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        (lambda: spline("weight"), "unknown column 'weight'"),
        (lambda: spline(7), "unknown column 7"),
        (lambda: spline(condist.terms.TIME), "TIME, which is no variable"),
        (lambda: spline("age", knots=[30, 20]), r"spline\('age'\) must be sorted"),
        (lambda: spline("age", knots=[5], boundary=(10, 20)), "inside its boundary"),
        (lambda: spline("age", boundary=(3, 1)), r"boundary of spline\('age'\)"),
        (lambda: spline("age", degree=-1), r"degree of spline\('age'\)"),
        (lambda: fourier("age", 0), r"period of fourier\('age'\)"),
        (lambda: spline("age", monotone="increasing") + linear(0), "holds another term"),
        (lambda: spline("arm"), "'arm' holds categories"),
        (lambda: spline("age", knots=10**9), "too large for memory.*term is age"),
        (lambda: spline("age", knots=999) * polynomial("dose", 20), "too large.*age:dose"),
    ],
)
def test_bad_terms_are_named(terms, cause):
    with pytest.raises(ValueError, match=cause):
        condist.SplineRegressor(terms()).fit(TABLE, TABLE.age)


def test_a_saturated_space_of_many_variables_is_refused_before_its_terms_are_listed(rng):
    terms = spline(0)
    for j in range(1, 40):
        terms *= spline(j)
    with pytest.raises(ValueError, match="too large for memory"):
        condist.SplineRegressor(terms).fit(rng.random((50, 40)), np.arange(50))


@pytest.mark.parametrize(
    ("options", "y", "cause"),
    [
        ({"family": "poisson"}, -1, "holds -1, but the poisson family needs it non-negative"),
        ({"family": "gamma"}, 0, "holds 0, but the gamma family needs it positive"),
        ({"family": "inverse_gaussian"}, -2, "needs it positive"),
        ({"family": "cauchy"}, 1, "family"),
        ({"penalty": -1}, 1, "penalty must be"),
    ],
)
def test_bad_responses_and_options_are_named(options, y, cause):
    with pytest.raises(ValueError, match=cause):
        condist.SplineRegressor(**options).fit(TABLE, np.r_[y, np.ones(49)])


def test_a_wide_linear_fit_is_least_squares(rng):
    X, y = rng.normal(size=(600, 150)), rng.normal(size=600)
    model = condist.SplineRegressor(sum(map(linear, range(150))), 0).fit(X, y)
    assert_allclose(model.predict(X), sm.OLS(y, sm.add_constant(X)).fit().fittedvalues, atol=1e-9)
