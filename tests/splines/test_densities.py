"""Densities, conditional densities and spectra."""

import condist
import numpy as np
import pandas as pd
import pytest
from condist.terms import RESPONSE, fourier, linear, polynomial, spline
from numpy.polynomial.legendre import leggauss
from numpy.testing import assert_allclose
from scipy import signal, stats

HARD = {
    "clustered": lambda rng, n: rng.normal(rng.choice([0, 1, 1000], n), 1e-3),
    "skewed": lambda rng, n: rng.lognormal(0, 2.5, n),
    "spiked": lambda rng, n: rng.gamma(0.2, size=n),
    "heavy-tailed": lambda rng, n: rng.standard_cauchy(n),
    "an outlier": lambda rng, n: np.r_[rng.normal(size=n - 1), 1e6],
    "half zeros": lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.5),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def rule(values, knots, halvings=30, nodes=20):
    """Gauss-Legendre panels that shrink toward every knot, and grow far into both tails."""
    breaks = np.unique(np.r_[values.min(), knots, values.max()])
    shares = np.r_[2.0 ** -np.arange(1, halvings), np.arange(1, halvings) / halvings / 2]
    inward = np.outer(shares, np.diff(breaks))
    outward = np.ptp(values) * 2.0 ** np.arange(-halvings * 2.5, 12)
    parts = breaks, breaks[:-1] + inward, breaks[1:] - inward
    edges = np.unique(np.r_[*map(np.ravel, parts), breaks[0] - outward, breaks[-1] + outward])
    (x, w), radii = leggauss(nodes), np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + radii * (1 + x)).ravel(), (radii * w).ravel()


@pytest.mark.parametrize("n", [60, 5000])
@pytest.mark.parametrize("kind", HARD)
def test_a_density_integrates_to_one(kind, n, rng):
    y = HARD[kind](rng, n)
    model = condist.SplineDensity().fit(y)
    points, weights = rule(y, *model.knots_.values())
    assert_allclose(weights @ model.pdf(points), 1, rtol=0, atol=1e-8)
    assert (np.diff(model.cdf(points)) >= -1e-15).all()
    if kind != "half zeros":
        assert stats.kstest(y, model.cdf).pvalue > 0.05


@pytest.mark.parametrize("kind", HARD)
def test_a_conditional_density_integrates_to_one(kind, rng):
    X = rng.random((600, 2))
    y = HARD[kind](rng, 600) * (1 + (X[:, 0] > 0.5))
    model = condist.SplineConditionalDensity().fit(X, y)
    forecast = model.predict_distribution(np.r_[X[:3], [[-5, 9]]])
    points, weights = rule(y, forecast.breaks)
    assert_allclose(weights @ forecast.pdf(points[:, None]), 1, rtol=0, atol=1e-8)


@pytest.mark.parametrize("kind", ["correlated", "skewed", "heavy-tailed", "clustered"])
def test_a_density_in_two_dimensions_integrates_to_one(kind, rng):
    normal = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 800)
    X = {
        "correlated": normal,
        "skewed": np.exp(normal),
        "heavy-tailed": rng.standard_t(2, (800, 2)),
        "clustered": 0.2 * normal + rng.choice([0, 4], (800, 1)),
    }[kind]
    model = condist.SplineDensity().fit(X)
    (a, wa), (b, wb) = (rule(x, k, 6, 10) for x, k in zip(X.T, model.knots_.values(), strict=True))
    heights = model.pdf(np.c_[a.repeat(len(b)), np.tile(b, len(a))])
    assert_allclose(np.outer(wa, wb).ravel() @ heights, 1, rtol=0, atol=1e-8)


def test_a_density_in_three_dimensions_with_anova_terms(rng):
    X = rng.beta(2, 3, (3000, 3))
    X[:, 1] = rng.beta(2 + 3 * X[:, 0], 3)
    a, b, c = (spline(j, knots=[0.5], boundary=(0, 1)) for j in range(3))
    model = condist.SplineDensity(a * b + c).fit(X)
    assert list(model.components(X)) == ["constant", "x0", "x1", "x2", "x0:x1"]
    x, w = leggauss(20)
    nodes, weights = np.r_[x + 1, x + 3] / 4, np.r_[w, w] / 4
    heights = model.pdf(np.stack(np.meshgrid(nodes, nodes, nodes), -1).reshape(-1, 3))
    assert_allclose(heights.reshape(40, 40, 40) @ weights @ weights @ weights, 1, atol=1e-8, rtol=0)
    truth = stats.beta.logpdf(X, np.where([0, 1, 0], 2 + 3 * X[:, :1], 2), 3).sum(axis=1)
    assert abs(np.mean(truth - model.score_samples(X))) < 0.01
    with pytest.raises(ValueError, match="one dimension"):
        model.cdf(0.5)


def test_exponential_families_have_their_closed_forms(rng):
    y = rng.normal(3, 2, 500)
    normal = condist.SplineDensity(polynomial(0, 2, (-40, 40)), 0).fit(y)
    assert_allclose(normal.score_samples(y), stats.norm.logpdf(y, y.mean(), y.std()), atol=1e-8)
    angles = rng.vonmises(1, 2, 500) % (2 * np.pi)
    circular = condist.SplineDensity(fourier(0, 2 * np.pi, 1), 0).fit(angles)
    expected = stats.vonmises.pdf(angles, *stats.vonmises.fit(angles, fscale=1))
    assert_allclose(circular.pdf(angles), expected, rtol=1e-7)


def test_a_boundary_is_the_support_and_no_boundary_leaves_tails(rng):
    X, y = rng.random((500, 1)), rng.exponential(size=500)
    bounded = spline(RESPONSE, boundary=(0, None))
    forecast = condist.SplineConditionalDensity(bounded * linear(0)).fit(X, y)
    forecast = forecast.predict_distribution(X[:1])
    assert forecast.quantiles([0, 1]).tolist() == [[0, np.inf]]
    assert forecast.pdf(-1e-9) == 0 < forecast.pdf(1e6)
    free = condist.SplineConditionalDensity().fit(X, y).predict_distribution(X[:1])
    assert (free.pdf([[-1e6], [1e6]]) > 0).all()
    with pytest.raises(ValueError, match=r"holds -.*outside the support \[0, inf\]"):
        condist.SplineConditionalDensity(bounded).fit(X, y - 1)
    with pytest.raises(ValueError, match="outside the support"):
        condist.SplineDensity(bounded).fit(y - 1)


def test_the_default_follows_changing_spread_and_modes(rng):
    X = rng.random((4000, 2))

    def truth(y, x):
        return np.mean([stats.norm.pdf(y, s * 2 * x[:, 0], 0.5 + x[:, 1] / 2) for s in (-1, 1)], 0)

    y = rng.normal(rng.choice([-2, 2], 4000) * X[:, 0], 0.5 + X[:, 1] / 2)
    model = condist.SplineConditionalDensity().fit(X[:3000], y[:3000])
    forecast = model.predict_distribution(X[3000:])
    assert np.mean(np.log(truth(y, X))[3000:] - forecast.logpdf(y[3000:])) < 0.04
    heights = model.predict_distribution([[0.05, 0.2], [0.9, 0.2]]).pdf(np.c_[-3:3:61j])
    assert [len(signal.find_peaks(h, prominence=0.01)[0]) for h in heights.T] == [1, 2]


@pytest.mark.parametrize("name", ["yacht", "energy", "concrete", "abalone"])
def test_real_tables_beat_a_linear_index(shared, name):
    table = pd.read_csv(shared / "data" / f"{name}.csv").sample(frac=1, random_state=0)
    train, test = table[len(table) // 5 :], table[: len(table) // 5]
    model = condist.SplineConditionalDensity().fit(train.iloc[:, :-1], train.iloc[:, -1])
    score = model.predict_distribution(test.iloc[:, :-1]).crps(test.iloc[:, -1]).mean()
    peers = pd.read_csv(shared / "data" / "peer_crps.csv").set_index(["dataset", "method"]).crps
    assert score < peers[name, "ols_idr"]


@pytest.mark.parametrize(
    ("fit", "cause"),
    [
        (lambda X: condist.SplineConditionalDensity(spline(0)).fit(X, X[:, 0]), "include RESPONSE"),
        (lambda X: condist.SplineDensity().fit(X), "at most 3 variables"),
        (lambda X: condist.SplineSpectrum().fit(np.full(50, 0.1)), "series is constant"),
        (lambda X: condist.SplineSpectrum().fit(X), "one column"),
        (lambda X: condist.SplineSpectrum().fit([1, 2]), "3 values or more"),
    ],
)
def test_bad_input_is_named(fit, cause, rng):
    with pytest.raises(ValueError, match=cause):
        fit(rng.random((50, 4)))


def test_the_spectrum_of_an_autoregression(rng):
    series = 7 + signal.lfilter([1], [1, -1, 0.7], rng.normal(0, 3, 20_000))
    model, frequencies = condist.SplineSpectrum().fit(series), np.linspace(0, np.pi, 500)
    truth = 9 / (2 * np.pi) * np.abs(signal.freqz(1, [1, -1, 0.7], frequencies)[1]) ** 2
    assert np.sqrt(np.mean(np.log(model.predict(frequencies) / truth) ** 2)) < 0.07
    assert_allclose(model.predict(2 * np.pi - frequencies), model.predict(frequencies))
    power = signal.periodogram(series, return_onesided=False)[1][1:10_000] / (2 * np.pi)
    assert_allclose(model.periodogram_, power, rtol=1e-8)


def test_the_unit_of_a_skewed_response_does_not_matter():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(240, 3))
    y = rng.lognormal(X @ [0.6, 0.3, 0], 0.4)
    kilograms, grams = (condist.SplineConditionalDensity().fit(X, y * unit) for unit in (1, 1000))
    assert_allclose(grams.predict(X), 1000 * kilograms.predict(X), rtol=1e-3)
