"""Our estimators inside scikit-learn's tools, and its regressors inside ours."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from condist import LearnedIndexRegressor, SplineCox, SplineRegressor, metrics, survival_target
from condist.terms import linear
from estimators import CASES, every_weighted
from numpy.testing import assert_allclose, assert_equal
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.utils.metadata_routing import get_routing_for_object


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


class Recorder(Ridge):
    def fit(self, X, y):
        self.seen_ = np.column_stack([X, y])
        return super().fit(X, y)


@pytest.mark.parametrize("structure", ["none", "groups", "time"])
def test_a_regressor_gets_rows_in_an_order_that_suits_its_own_folds(structure):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"unit": np.arange(400) // 4, "x": rng.normal(size=400)})
    y = rng.normal(size=400)

    def seen(rows):
        model = LearnedIndexRegressor(Recorder(), time="unit" if structure == "time" else None)
        groups = rows // 4 if structure == "groups" else None
        model.fit(X.iloc[rows], y[rows], groups=groups)
        return [one.seen_ for one in model.estimators_]

    assert_equal(tables := seen(np.arange(400)), seen(rng.permutation(400)))
    for units, _, responses in map(np.transpose, tables):
        assert abs(np.corrcoef(responses, np.arange(len(units)))[0, 1]) < 0.2
        assert (np.diff(units) >= 0).all() == (structure == "time")
        assert (np.count_nonzero(np.diff(units)) < 100) == (structure != "none")


@every_weighted
def test_weights_are_requested_unasked(case, routing):
    requests = get_routing_for_object(case.make())
    assert requests.consumes("fit", ["sample_weight"]) == {"sample_weight"}
    assert requests.consumes("score", ["sample_weight"]) == {"sample_weight"}


@pytest.mark.parametrize("name", ["distributional", "score", "monotone"])
def test_selectors_find_the_columns_that_matter_despite_gaps(name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4))
    y = X[:, 1] - X[:, 3] + rng.normal(size=200) / 2
    X[::9, 0] = X[::11, 3] = np.nan
    model = CASES[name].make()
    for selector in RFE(model, n_features_to_select=2), SelectFromModel(model):
        assert_equal(selector.fit_transform(X, y), X[:, [1, 3]])
    index = model.fit(X, y).predict_index([[0, 1, 0, np.nan], [0, 1, 0, np.nanmedian(X[:, 3])]])
    assert_allclose(index[0] - index[1], model.missing_coef_["x3 is missing"])


def test_trials_reach_the_scorers(routing):
    rng = np.random.default_rng(0)
    X, trials = rng.random((200, 1)), rng.integers(1, 30, 200)
    y = rng.binomial(trials, X[:, 0]) / trials
    model = SplineRegressor(family="binomial").set_fit_request(trials=True)
    model = pickle.loads(pickle.dumps(model))
    options = {"scoring": metrics.crps_scorer, "params": {"trials": trials}, "cv": 2}
    found = cross_val_score(model, X, y, **options)
    for score, (a, b) in zip(found, KFold(2).split(X), strict=True):
        model.fit(X[a], y[a], trials=trials[a])
        forecast = model.predict_distribution(X[b], trials=trials[b])
        assert_allclose(-score, forecast.crps(y[b]).mean())


@pytest.mark.parametrize("sites", [["a", "b", "c"], [1, 2, 3]])
def test_a_new_stratum_gets_breslows_baseline_of_all_rows(sites):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=100), "site": rng.choice(sites[:2], 100)})
    times, events = rng.exponential(np.exp(X.x)), rng.random(100) < 0.7
    model = SplineCox(linear("x"), strata="site").fit(X, y := survival_target(times, events))
    risks, new = model.predict_hazard_ratio(X), X[:1].assign(site=sites[2])
    expected = sum(1 / risks[times >= t].sum() for t in times[events & (times <= 1)])
    with pytest.warns(UserWarning, match="did not see"):
        assert_allclose(model.predict_cumulative_hazard(new, [1]), risks[0] * expected)
    with pytest.raises(ValueError, match="site"):
        model.set_params(missing="error").fit(X, y).predict(new)
