import pickle
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from condist import (
    DistributionalIndexRegressor,
    IsotonicDistributionalRegressor,
    MonotoneIndexRegressor,
    confidence_bands,
)
from distributed import Client, LocalCluster
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

ALPHA = np.array([2, -1, 2]) / 3


def sample(n, seed, response="gaussian"):
    rng = np.random.default_rng(seed)
    X = rng.gamma(2, 0.7, (n, 3)) + rng.exponential(0.5, (n, 1))
    z = X @ ALPHA
    draws = {
        "gaussian": z + rng.normal(size=n),
        "count": rng.poisson(np.logaddexp(0, z)),
        "binary": 2 * (z - 2) > rng.logistic(size=n),
    }
    return X, draws[response].astype(float)


def scored(X, y, weights=None, **options):
    return DistributionalIndexRegressor(method="score", calibrate=False, **options).fit(
        X, y, weights
    )


@pytest.mark.parametrize("response", ["gaussian", "count", "binary"])
def test_the_standard_errors_match_the_spread_over_samples(response):
    fits = [scored(*sample(1000, seed, response)) for seed in range(150)]
    z = np.array([(fit.coef_ - ALPHA) / fit.coef_se_ for fit in fits])
    # Three standard errors of these two statistics, for 150 samples.
    assert_allclose(z.std(axis=0), 1, atol=0.18)
    assert_allclose(z.mean(axis=0), 0, atol=0.25)


@pytest.mark.filterwarnings("ignore:The Logit link")
def test_the_covariance_is_near_that_of_least_squares_with_the_true_link():
    X, y = sample(50_000, 0, "binary")
    family = sm.families.Gaussian(sm.families.links.Logit(), check_link=False)
    logit = sm.GLM(y, sm.add_constant(X), family).fit(np.r_[-4, 2 * ALPHA], cov_type="HC0")
    slopes = logit.params[1:]
    length = np.linalg.norm(slopes)
    to_unit = (np.eye(3) - np.outer(slopes, slopes) / length**2) / length
    expected = to_unit @ logit.cov_params()[1:, 1:] @ to_unit
    # The estimated slope of the link makes one sample's errors vary by about 7%.
    models = [scored(*sample(50_000, seed, "binary")) for seed in range(12)]
    errors = np.mean([model.coef_se_ for model in models], axis=0)
    assert_allclose(errors, np.sqrt(np.diag(expected)), rtol=0.1)


def test_small_units_make_no_noise_significant():
    X, y = sample(1000, 0)
    noise = np.random.default_rng(5).normal(size=1000)
    plain, small = (scored(np.column_stack([X, unit * noise]), y) for unit in (1, 1e-6))
    assert_allclose(small.summary()["z"], plain.summary()["z"], rtol=1e-4)
    assert_allclose(plain.summary()["z"][3], plain.coef_[3] / plain.coef_se_[3], rtol=0.01)
    assert abs(small.coef_[3]) > 0.99
    truth = np.append(ALPHA, 0)
    assert ((small.summary()["lower 95%"] < truth) & (truth < small.summary()["upper 95%"])).all()


def test_frequency_weights_are_copies_and_others_have_no_scale():
    X, y = sample(500, 0)
    counts = np.random.default_rng(0).integers(1, 4, 500)
    copied = scored(X.repeat(counts, axis=0), y.repeat(counts), weight_type="frequency")
    assert_allclose(scored(X, y, counts, weight_type="frequency").coef_cov_, copied.coef_cov_)
    for unit in 0.37, 1e300:
        assert_allclose(scored(X, y, np.full(500, unit)).coef_se_, scored(X, y).coef_se_)


def test_a_collinear_column_has_no_standard_error():
    X, y = sample(500, 0)
    model = scored(np.column_stack([X, 2 * X[:, 0]]), y)
    assert np.isnan(model.coef_se_).tolist() == [True, False, False, True]
    assert "collinear" in repr(model.summary())


def test_the_summary_holds_normal_intervals_in_a_large_sample():
    model = scored(*sample(50_000, 0))
    table = model.summary(confidence=0.9)
    ends = norm.interval(0.9, model.coef_, model.coef_se_)
    found = np.array([table["lower 90%"], table["upper 90%"]])
    assert_allclose(found - model.coef_, ends - model.coef_, rtol=0.02)
    assert_allclose(table["p"], 2 * norm.sf(np.abs(table["z"])))


def test_column_names_stay_text_in_the_summarys_html():
    X, y = sample(200, 0)
    names, tags, texts = ["<b>size</b>", "R&D &amp; more", "</td>$x$"], set(), []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(scored(pd.DataFrame(X, columns=names), y).summary()._repr_html_())
    assert set(names) <= set(texts)
    assert "b" not in tags


def test_bands_are_about_as_wide_as_the_sandwich_intervals():
    X, y = sample(5000, 0)
    model = scored(X, y)
    band = confidence_bands(model, X, y).coef
    assert_allclose(band.upper - model.coef_, 1.96 * model.coef_se_, rtol=0.25)


def test_bands_hold_the_coefficients_beside_a_weak_column_in_small_units():
    X, y = sample(500, 0)
    X = np.column_stack([X, 1e-6 * np.random.default_rng(5).normal(size=500)])
    band, truth = confidence_bands(scored(X, y), X, y, n_resamples=60).coef, np.append(ALPHA, 0)
    assert ((band.lower <= truth) & (truth <= band.upper)).all()
    assert np.abs([band.lower, band.upper]).max() <= 1


def test_bands_hold_the_true_quantiles():
    rng, new, levels = np.random.default_rng(0), np.linspace(-1, 1, 9), [0.25, 0.5, 0.75]
    truth, held = norm.ppf(levels, new[:, None]), []
    for z in rng.normal(size=(20, 1000)):
        y = rng.normal(z)
        model = IsotonicDistributionalRegressor().fit(z, y)
        band = confidence_bands(model, z, y, new, levels=levels, n_resamples=60).quantiles
        held.append((band.lower <= truth) & (truth <= band.upper))
    assert 0.9 <= np.mean(held) <= 0.99


def test_bands_read_frequency_weights_as_copies():
    X, y = sample(100, 0)
    counts = np.random.default_rng(0).integers(0, 9, 100)
    model, copies = (
        scored(X, y, counts, weight_type="frequency"),
        (X.repeat(counts, axis=0), y.repeat(counts)),
    )
    weighted = confidence_bands(model, X, y, sample_weight=counts, n_resamples=10)
    assert_allclose(
        weighted.coef.lower, confidence_bands(model, *copies, n_resamples=10).coef.lower
    )


def test_bands_on_a_dask_cluster_equal_the_local_ones(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    X, y = sample(300, 0)
    table = pd.DataFrame(X).add_prefix("x").assign(town=["rare", *"ab" * 149, "a"])
    model = DistributionalIndexRegressor(effort=0.05).fit(table, y)
    local = confidence_bands(model, table, y, table[:4], n_resamples=8, n_jobs=1)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    with (
        LocalCluster(n_workers=1, **options) as cluster,
        Client(cluster) as client,
        parallel_config(backend="dask"),
    ):
        remote = confidence_bands(model, table, y, table[:4], n_resamples=8)
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(executed.values()) > 0
    assert_array_equal(remote.coef.lower, local.coef.lower)
    assert_array_equal(remote.quantiles.upper, local.quantiles.upper)


def test_bad_arguments_of_the_bands_are_named():
    X, y = sample(50, 0)
    model = scored(X, y)
    with pytest.raises(ValueError, match="confidence must"):
        confidence_bands(model, X, y, confidence=95)
    with pytest.raises(ValueError, match="n_resamples must"):
        confidence_bands(model, X, y, n_resamples=1)
    with pytest.raises(ValueError, match="at least 20"):
        confidence_bands(model, X[:10], y[:10])
    with pytest.raises(TypeError, match="not a MonotoneIndexRegressor"):
        confidence_bands(MonotoneIndexRegressor(), X, y)


def null_sample(kind, rng, n=300):
    """The columns "null" and "town" have no effect."""
    X = pd.DataFrame({"x": rng.normal(size=n), "null": rng.normal(size=n), "town": "a"})
    X.loc[: 5 if kind == "rare levels" else n // 2, "town"] = "b"
    noise, options = rng.normal(size=n), {}
    if kind == "rare levels":
        X.loc[:3, "town"] = list("cdef")
    elif kind == "weights":
        options["sample_weight"] = rng.lognormal(size=n)
    elif kind == "groups":
        options["groups"] = groups = rng.integers(50, size=n)
        X["null"], noise = rng.normal(size=50)[groups], noise + rng.normal(size=50)[groups]
    return X, np.exp((kind != "no signal") * X["x"] + noise), options


@pytest.mark.parametrize("kind", ["no signal", "rare levels", "weights", "groups"])
def test_a_column_without_effect_is_seldom_significant(kind):
    rng, values = np.random.default_rng(0), []
    model = DistributionalIndexRegressor(method="score", penalty=0, calibrate=False)
    for X, y, options in (null_sample(kind, rng) for _ in range(200)):
        table, joint = model.fit(X, y, **options).summary(), model.test_effects()["p"]
        assert ((table["lower 95%"] <= table["coef"]) & (table["coef"] <= table["upper 95%"])).all()
        values.append([*table["p"][[1, -1]], joint[1], joint[0]])
    shares = np.mean(np.array(values) < 0.05, axis=0)
    # Three standard errors of a share of 5% in 200 samples.
    assert_allclose(shares, [0.05, 0.05, 0.05, 0.05 if kind == "no signal" else 1], atol=0.046)


def test_the_standard_errors_hold_the_summarys_intervals_at_any_scale():
    X, y = sample(500, 0)
    model = scored(np.column_stack([X, 0.03 * np.random.default_rng(5).normal(size=500)]), y)
    table = model.summary()
    reach = np.maximum(table["upper 95%"] - model.coef_, model.coef_ - table["lower 95%"])
    assert (reach <= 1.15 * 1.96 * model.coef_se_).all()


def test_a_penalty_of_the_users_gives_no_p_values():
    assert "p" not in scored(*sample(200, 0), penalty=0.1).summary().columns


def test_bands_keep_the_signs_and_the_time_that_were_given_by_name():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"day": np.arange(200.0), "a": rng.normal(size=200), "b": rng.normal(size=200)}
    )
    y = X["a"] - X["b"] + rng.normal(size=200)
    model = DistributionalIndexRegressor(signs={"b": 1}, time="day").fit(X, y)
    coef = confidence_bands(model, X, y, n_resamples=20).coef
    assert coef.lower[2] == coef.upper[2] == 0


@pytest.mark.parametrize("rows", [30, 1500], ids=["without errors", "with errors"])
def test_the_errors_of_many_coefficients_are_saved_in_little_room(rows):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.eye(330)[rng.integers(330, size=rows), 1:], rng.normal(size=rows)])
    model = DistributionalIndexRegressor(method="score").fit(X, rng.normal(X[:, -1]))
    saved = pickle.dumps(model)
    assert len(saved) < model.coef_cov_.size * 8
    opened = pickle.loads(saved)
    assert_allclose(
        opened.coef_cov_, model.coef_cov_, atol=1e-6 * np.nanmax([0, *model.coef_se_]) ** 2
    )
    assert_allclose(opened.summary()["p"], model.summary()["p"], atol=1e-6)
