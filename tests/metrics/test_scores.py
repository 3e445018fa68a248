import pickle

import condist
import numpy as np
import pytest
import scoringrules as sr
from condist import Atoms, IsotonicDistributionalRegressor, SplineRegressor, metrics
from condist.distributions.parametric import NormalDistributions
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

RNG = np.random.default_rng(0)
X = RNG.normal(size=(160, 1))
Y = np.round(X[:, 0] + RNG.normal(size=160), 1)
WEIGHTS = RNG.random(60)


@pytest.fixture(scope="module")
def forecast():
    return IsotonicDistributionalRegressor().fit(X[60:], Y[60:]).predict_distribution(X[:60])


def ensemble(forecast):
    members = np.tile(forecast.thresholds, (len(forecast), 1))
    return members, np.diff(forecast.cdf_grid(forecast.thresholds), prepend=0).clip(0)


@pytest.mark.parametrize("weights", [None, WEIGHTS, WEIGHTS * 1e308], ids=["none", "some", "huge"])
def test_scores_agree_with_scoringrules(forecast, weights):
    y, (members, masses) = Y[:60], ensemble(forecast)
    ends = forecast.quantiles([0.1, 0.9])
    pairs = [
        (metrics.crps, (forecast,), sr.crps_ensemble(y, members, ens_w=masses, estimator="nrg")),
        (metrics.brier_score, (forecast, 0.3), sr.brier_score(1.0 * (y <= 0.3), forecast.cdf(0.3))),
        (metrics.pinball_loss, (forecast, 0.9), sr.quantile_score(y, ends[:, 1], 0.9)),
        (metrics.interval_score, (ends, 0.8), sr.interval_score(y, *ends.T, 0.2)),
        (metrics.coverage, (ends,), (ends[:, 0] <= y) & (y <= ends[:, 1])),
    ]
    for metric, arguments, by_row in pairs:
        expected = np.average(by_row, weights=None if weights is None else WEIGHTS)
        assert metric(y, *arguments, sample_weight=weights) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("chain", [stats.norm(1, 0.5).cdf, lambda t: np.maximum(t, 0.55)])
def test_the_threshold_weighted_crps_agrees_with_scoringrules(forecast, chain):
    members, masses = ensemble(forecast)
    expected = sr.twcrps_ensemble(Y[:60], members, v_func=chain, ens_w=masses, estimator="nrg")
    assert metrics.crps(Y[:60], forecast, weighting=chain) == pytest.approx(expected.mean())


def test_the_crps_of_a_normal_forecast_agrees_with_scoringrules():
    normal = NormalDistributions(SplineRegressor().fit(X, Y).predict(X), 1.3)
    expected = sr.crps_normal(Y, normal.mean(), normal.standard_deviation()).mean()
    assert metrics.crps(Y, normal) == pytest.approx(expected)
    assert metrics.pinball_loss(Y, normal, [0, 1]).tolist() == [0, 0]


def test_several_thresholds_give_the_terms_of_an_atomic_crps(forecast):
    briers = metrics.brier_score(Y[:60], forecast, [-1, 0.3])
    total = metrics.crps(Y[:60], forecast, weighting=Atoms([-1, 0.3], [2, 1]))
    assert briers @ [2, 1] == pytest.approx(total)


def test_weights_count_as_copies_in_the_empirical_weighting(forecast):
    copies = np.arange(60) % 3
    rows = np.repeat(np.arange(60), copies)
    weighted = metrics.crps(Y[:60], forecast, weighting="empirical", sample_weight=copies)
    assert weighted == pytest.approx(metrics.crps(Y[rows], forecast[rows], weighting="empirical"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: metrics.crps(Y[:59], f), "length 59"),
        (lambda f: metrics.crps(np.full(60, np.nan), f), "missing value"),
        (lambda f: metrics.crps(f, Y[:60]), "result of predict_distribution"),
        (lambda f: metrics.crps([], f[:0]), "no rows"),
        (lambda f: metrics.pinball_loss(Y[:60], f, 90), "between 0 and 1"),
        (lambda f: metrics.coverage(Y[:60], f), "predict_interval"),
        (lambda f: metrics.coverage([1], [[2, 0]]), "reversed ends in row 0"),
        (lambda f: metrics.coverage([1], [0, 2]), r"shape \(n, 2\)"),
        (lambda f: metrics.interval_score([1], [[0, 2]], 90), "between 0 and 1"),
        (lambda f: metrics.make_scorer(metrics.pinball_loss), "level"),
        (lambda f: metrics.crps_scorer(Ridge().fit(X, Y), X, Y), "no distributions"),
    ],
)
def test_bad_input_names_its_cause(forecast, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(forecast)


def test_scorers_see_through_a_pipeline():
    model = make_pipeline(StandardScaler(), IsotonicDistributionalRegressor())
    train, test = next(KFold(3).split(X))
    fitted = model.fit(X[train], Y[train])
    forecast, y = condist.predict_distribution(fitted, X[test]), Y[test]
    ends = condist.predict_interval(fitted, X[test], 0.5)
    for scorer, expected in [
        (metrics.crps_scorer, -forecast.crps(y).mean()),
        (
            metrics.make_scorer(metrics.pinball_loss, level=0.5),
            -abs(y - forecast.median()).mean() / 2,
        ),
        (metrics.make_scorer(metrics.coverage, coverage=0.5), metrics.coverage(y, ends)),
        (
            metrics.make_scorer(metrics.interval_score, coverage=0.5),
            -sr.interval_score(y, *ends.T, 0.5).mean(),
        ),
    ]:
        scores = cross_val_score(model, X, Y, scoring=pickle.loads(pickle.dumps(scorer)), cv=3)
        assert scores[0] == pytest.approx(expected)


@pytest.mark.filterwarnings("error")
def test_a_weighted_search_with_two_scorers_finds_the_direction():
    scoring = {"crps": metrics.crps_scorer, "cover": metrics.make_scorer(metrics.coverage)}
    grid = {"increasing": [False, True]}
    search = GridSearchCV(IsotonicDistributionalRegressor(), grid, scoring=scoring, refit="crps")
    search.fit(X, Y, sample_weight=1 + np.arange(160) / 100)
    assert search.best_params_ == {"increasing": True}
    assert condist.predict_interval(search, X).shape == (160, 2)
