"""Forecasts that are made from others: negated, truncated, mixed with an atom or transformed."""

import pickle

import condist
import numpy as np
import pytest
from condist import Atoms, Distributions
from condist.distributions.binomial import BinomialDistributions
from condist.distributions.counts import PoissonDistributions
from condist.distributions.curves import LEVELS, QuantileDistributions
from condist.distributions.hurdle import HurdleDistributions
from condist.distributions.parametric import GammaDistributions, NormalDistributions
from condist.distributions.student import StudentDistributions
from condist.distributions.transformed import TransformedDistributions
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    PowerTransformer,
    QuantileTransformer,
    StandardScaler,
)

MIDDLES = (np.arange(20_000) + 0.5) / 20_000
MEMBERS = np.array([[1.0, 2, 2, 7], [-3, 0, 2, 4]])
KINDS = {
    "gamma": GammaDistributions(np.array([2.0, 5]), 0.4),
    "counts": PoissonDistributions(np.array([2.0, 5])),
    "ensemble": Distributions.from_samples(MEMBERS),
}
kinds = pytest.mark.parametrize("forecast", KINDS.values(), ids=KINDS)


def assert_like_sample(forecast, members, y, rtol=3e-3):
    sample, measures = Distributions.from_samples(members), [stats.norm(1, 3), Atoms([-2, 0, 2, 3])]
    for query, *arguments in [
        ("mean",),
        ("standard_deviation",),
        ("restricted_mean", 3),
        ("expected_shortfall", 0.7),
        ("expected_shortfall", 0.3, "lower"),
        ("cdf", y),
        ("ccdf", y),
        ("crps", y),
        *(("crps", y, measure) for measure in measures),
    ]:
        own, expected = (getattr(f, query)(*arguments) for f in (forecast, sample))
        assert_allclose(own, expected, rtol=rtol, atol=rtol, err_msg=query)


@kinds
def test_a_negated_forecast_is_that_of_the_negated_draws(forecast):
    assert_like_sample(-forecast, -forecast.quantiles(MIDDLES), np.c_[[-2.0, -3.5, 0]])
    assert_allclose((-forecast).log_score(-2), forecast.log_score(2))
    assert_allclose((10 - forecast).mean(), 10 - forecast.mean())


def test_a_negated_quantile_on_a_step_is_still_the_least():
    levels, expected = [0, 0.25, 0.5, 0.75, 1], Distributions.from_samples(-MEMBERS)
    assert_array_equal((-KINDS["ensemble"]).quantiles(levels), expected.quantiles(levels))


def test_the_lower_shortfall_is_the_mean_of_the_lowest_members():
    assert_allclose(KINDS["ensemble"].expected_shortfall(0.5, tail="lower"), [1.5, -1.5])
    assert_allclose(KINDS["ensemble"].expected_shortfall(1, tail="lower"), MEMBERS.mean(axis=1))
    with pytest.raises(ValueError, match="above 0"):
        KINDS["gamma"].expected_shortfall(0, tail="lower")
    with pytest.raises(ValueError, match="tail"):
        KINDS["gamma"].expected_shortfall(0.5, tail="left")


@kinds
def test_a_forecast_given_above_is_that_of_the_draws_above(forecast):
    draws, given = forecast.quantiles(MIDDLES), forecast.given_above([2, 0])
    assert_like_sample(given, np.where(draws > [[2], [0]], draws, np.nan), np.c_[[1.0, 3, 7]])
    assert_allclose(given.log_score(7), forecast.log_score(7) + np.log(forecast.ccdf([2, 0])))
    assert (given.icdf(0) >= [2, 0]).all()
    assert_array_equal(pickle.loads(pickle.dumps(-given)).mean(), -given.mean())


def test_a_remote_condition_keeps_its_digits_and_an_impossible_one_is_refused():
    given, law = NormalDistributions(np.zeros(1), 1.0).given_above(12), stats.truncnorm(12, np.inf)
    assert_allclose(given.quantiles([0.1, 0.9])[0], law.ppf([0.1, 0.9]))
    assert_allclose(given.mean(), law.mean(), rtol=1e-6)
    with pytest.raises(ValueError, match="row 1 has no mass above t = 4"):
        KINDS["ensemble"].given_above(4)


def test_survivors_keep_their_mass_at_infinity():
    y = condist.survival_target([1, 2, 3, 4, 5], [1, 1, 1, 1, 0])
    forecast = condist.IsotonicDistributionalRegressor().fit([0] * 5, y).predict_distribution([0])
    given = forecast.given_above(1)
    assert_allclose([given.ccdf(2), given.mean(), given.median()], [[0.75], [np.inf], [3]])
    assert_allclose(given.restricted_mean(5), 3.5, rtol=1e-3)
    assert_allclose(forecast.expected_shortfall(0.4, tail="lower"), 1.5)


@pytest.mark.parametrize("atom", [-9.0, 2.0])
def test_a_hurdle_is_the_mixture_with_its_atom(atom):
    rest = QuantileDistributions.through(LEVELS, stats.norm([[1], [3]]).ppf(LEVELS))
    forecast = HurdleDistributions.of(rest, atom, np.array([0.5, 0.5]))
    members = np.hstack([rest.quantiles(MIDDLES), np.full((2, len(MIDDLES)), atom)])
    assert_like_sample(forecast, members, np.c_[[atom, 0, 4]])
    levels = [0.03, 0.3, 0.6, 0.97]
    assert_allclose(forecast.quantiles(levels), np.quantile(members, levels, axis=1).T, atol=2e-3)
    assert_allclose(
        forecast.log_score([[atom], [4]]), np.add(np.log(2), [[0, 0], rest.log_score(4)])
    )


def test_the_beta_binomial_crps_is_the_sum_over_its_masses():
    trials, chances = np.array([1.0, 7, 6, 900]), np.array([0.3, 1e-9, 0.8, 0.45])
    forecast, y = BinomialDistributions(chances, trials, 3.0), np.array([1, 3 / 7, -0.5, 0.4])
    sizes, counts = np.maximum((trials - 3) / 2, 0.01), np.c_[:900]
    below = stats.betabinom.pmf(counts, trials, chances * sizes, (1 - chances) * sizes).cumsum(0)
    squares = np.square(below - (y * trials <= counts)) * (counts < trials)
    assert_allclose(forecast.crps(y), squares.sum(axis=0) / trials + np.maximum(-y, 0), rtol=1e-7)


TRANSFORMERS = {
    "log": FunctionTransformer(np.log, np.exp),
    "root": FunctionTransformer(np.sqrt, np.square),
    "box-cox": PowerTransformer("box-cox"),
    "yeo-johnson": PowerTransformer(),
    "normal scores": QuantileTransformer(n_quantiles=100, output_distribution="normal"),
    "ranks": QuantileTransformer(n_quantiles=100),
    "pipeline": make_pipeline(StandardScaler(with_mean=False), PowerTransformer("box-cox")),
}
MODELS = {
    "spline": condist.SplineRegressor(),
    "density": condist.SplineConditionalDensity(),
    "linear": condist.DistributionalIndexRegressor(method="score"),
    "steps": condist.DistributionalIndexRegressor(method="score", calibrate=False),
}


@pytest.mark.parametrize("transformer", TRANSFORMERS.values(), ids=TRANSFORMERS)
@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_every_query_of_a_transformed_target_agrees_with_its_quantiles(model, transformer):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    y = rng.gamma(2, np.exp(X[:, 0] / 2))
    fitted = TransformedTargetRegressor(model, transformer=transformer).fit(X, y)
    new, at = np.array([[-1.5, 0], [0.5, 0], [-9, 0]]), np.c_[[-1, 0.5, 2.0, 300]]
    forecast = condist.predict_distribution(fitted, new)
    sample, law = Distributions.from_samples(forecast.quantiles(MIDDLES[5::10])), stats.gamma(2)
    for query, argument in ("cdf", at), ("crps", at), ("restricted_mean", 5):
        assert_allclose(*(getattr(f, query)(argument) for f in (forecast, sample)), 0.01, 2e-3)
    assert forecast.mean()[1] == pytest.approx(np.exp(0.25) * law.mean(), rel=0.15)
    assert 0.7 < forecast.standard_deviation()[1] / (np.exp(0.25) * law.std()) < 2
    medians = forecast.median()
    assert (forecast.cdf(medians) >= 0.5 - 1e-9).all()
    assert (forecast.cdf(medians - 1e-6) < 0.5).all()
    assert not np.isnan(condist.predict_interval(fitted, new, 0.999)).any()
    for row in range(len(new)):
        alone = condist.predict_distribution(fitted, new[[row]])
        for query in "cdf", "log_score", "crps":
            assert_allclose(getattr(alone, query)(at), getattr(forecast, query)(at)[:, [row]], 1e-6)


def test_negative_square_roots_are_an_atom_at_zero():
    inner = NormalDistributions(np.array([0.5]), 1.0)
    forecast = TransformedDistributions.of(inner, TRANSFORMERS["root"])
    assert_allclose(forecast.cdf([[-1e-9], [0], [4]])[:, 0], [0, *stats.norm.cdf([-0.5, 1.5])])
    assert_allclose(forecast.mean(), stats.norm(0.5).expect(np.square, lb=0), rtol=1e-4)
    assert_allclose(forecast.log_score(0), -stats.norm.logcdf(-0.5))


def test_the_exponential_of_students_t_gets_a_mean_near_the_lognormals():
    inner = StudentDistributions(np.zeros(1), 1.0, 30.0)
    forecast, law = TransformedDistributions.of(inner, TRANSFORMERS["log"]), stats.lognorm(1)
    assert law.mean() < forecast.mean()[0] < 1.1 * law.mean()
    assert law.std() < forecast.standard_deviation()[0] < 2 * law.std()
    assert forecast.icdf(0.99) < forecast.expected_shortfall(0.99) < 2 * forecast.icdf(0.99)


def test_a_falling_transform_is_refused():
    with pytest.raises(ValueError, match="increasing"):
        TransformedDistributions.of(
            KINDS["gamma"], FunctionTransformer(np.reciprocal, np.reciprocal)
        )
