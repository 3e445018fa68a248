"""Tables as they come, through every estimator with covariates and through scikit-learn."""

import threading
from concurrent.futures import ThreadPoolExecutor

import condist
import numpy as np
import pandas as pd
import pytest
import sklearn
from condist import LearnedIndexRegressor, metrics
from condist._blas import serial_blas
from estimators import each
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import HistGradientBoostingRegressor, StackingRegressor, VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_info, threadpool_limits

with_a_mean = each(lambda case: case.respond and case.method == "predict")
with_many_columns = each(lambda case: case.columns > 1)
RNG = np.random.default_rng(0)
X = RNG.random((120, 2))
Y = X @ [2, 1] + RNG.normal(0, 0.3, 120)


@with_a_mean
def test_a_missing_value_is_information(case):
    X, y = case.draw(600)
    is_high = X[:, 0] > 0.8
    X[is_high, 0] = np.nan
    found = case.predict(case.fit(X, y), X)
    assert found[is_high].mean() == pytest.approx(y[is_high].mean(), rel=0.2)


@with_many_columns
def test_a_new_category_lies_between_the_known_ones(case):
    X, y = case.draw(300)
    model = case.fit(pd.DataFrame({"size": np.where(X[:, 0] > 0.5, "large", "small")}), y)
    with pytest.warns(UserWarning, match="size") as caught:
        found = case.predict(model, {"size": ["small", "huge", None, "large"]})
    small, new, missing, large = np.reshape(found, (4, -1))[:, -1]
    assert min(small, large) < min(new, missing) <= max(new, missing) < max(small, large)
    assert len(caught) == 1


@with_many_columns
def test_constant_and_identifying_text_does_no_harm(case):
    X, y = case.draw(200)
    plain = pd.DataFrame(X, columns=["a", "b"])
    padded = plain.assign(id=[f"no. {k}" for k in range(200)], country="CH")
    expected, found = (case.predict(case.fit(table, y), table) for table in (plain, padded))
    assert np.abs(found - expected).mean() < 0.15 * expected.std()


def test_scorers_get_routed_weights():
    weights, model = RNG.exponential(size=120) ** 3, condist.IsotonicDistributionalRegressor()
    expected = [
        -metrics.crps(
            Y[test],
            model.fit(X[train, 0], Y[train]).predict_distribution(X[test, 0]),
            sample_weight=weights[test],
        )
        for train, test in KFold(2).split(X)
    ]
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(sample_weight=False)
        options = {"cv": 2, "scoring": metrics.crps_scorer, "params": {"sample_weight": weights}}
        assert_allclose(cross_val_score(model, X[:, 0], Y, **options), expected)


def test_stateless_steps_and_frozen_models_are_seen_through():
    class Square(TransformerMixin, BaseEstimator):
        def fit(self, X, y=None):
            return self

        def transform(self, X):
            return X**2

    pipeline = make_pipeline(Square(), "passthrough", condist.SplineRegressor()).fit(X, Y)
    for model in pipeline, FrozenEstimator(pipeline):
        assert_array_equal(condist.predict_distribution(model, X).mean(), pipeline.predict(X))


@pytest.mark.parametrize("ensemble", [StackingRegressor, VotingRegressor])
def test_ensembles_are_learners_and_get_the_weights(ensemble):
    weights, y = np.where(X[:, 1] > 0.5, 1, 1e-9), np.where(X[:, 1] > 0.5, 9, -9) * X[:, 0]
    model = LearnedIndexRegressor(ensemble([("line", Ridge())])).fit(X, y, weights)
    assert np.corrcoef(model.predict_index(X), X[:, 0])[0, 1] > 0.99


def test_a_learner_keeps_its_own_reading_of_columns():
    table = pd.DataFrame({"town": pd.Categorical(RNG.choice(list("abc"), 120)), "x": X[:, 0]})
    learner = HistGradientBoostingRegressor(max_iter=3, monotonic_cst={"x": -1})
    model = LearnedIndexRegressor(learner).fit(table, Y)
    assert model.estimators_[0].is_categorical_.tolist() == [True, False]
    assert np.diff(model.predict_index({"town": ["a", "a"], "x": [0, 1]})) <= 0


@pytest.mark.parametrize(
    "law",
    [
        stats.yulesimon(2),
        stats.hypergeom(20, 7, 12),
        stats.poisson(2, loc=0.5),
        stats.rv_discrete(values=([0.25, 1.5, 2], [0.2, 0.5, 0.3]))(loc=0.5),
    ],
    ids=lambda law: law.dist.name,
)
def test_a_discrete_weighting_is_its_atoms(law):
    points, y = np.arange(0, 9, 0.25), np.round(4 * Y.clip(0)) / 2
    expected = condist.criterion(X, y, [1, 1], weighting=condist.Atoms(points, law.pmf(points)))
    assert condist.criterion(X, y, [1, 1], weighting=law) == pytest.approx(expected)


def test_a_transformed_distribution_is_a_weighting():
    found = condist.criterion(X, Y + 1, [1, 1], weighting=stats.exp(stats.Normal()))
    assert found == pytest.approx(condist.criterion(X, Y + 1, [1, 1], weighting=stats.lognorm(1)))


def test_overlapping_fits_leave_the_blas_threads_as_they_were():
    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def set_to(count):
        thread = threading.Thread(target=threadpool_limits, args=(count, "blas"))
        thread.start()
        thread.join()

    before, first, second = counts(), serial_blas(), serial_blas()
    set_to(2)
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        assert counts() == {1}
        other.submit(second.__exit__, None, None, None).result()
        assert counts() == {2}
    set_to(max(before))
