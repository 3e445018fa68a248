"""Every estimator, with data that suit it, for the tests that hold for all of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import condist
import numpy as np
import pytest
from sklearn.base import clone


def _positive(eta, rng):
    return np.ceil(64 * rng.gamma(4, np.exp(eta) / 4)) / 64


def _censored(eta, rng):
    times, ends = _positive(eta, rng), _positive(1 + 0 * eta, rng)
    return condist.survival_target(np.minimum(times, ends), times <= ends)


def _competing(eta, rng):
    times = np.array([_positive(eta, rng), _positive(1 - eta, rng), _positive(1 + 0 * eta, rng)])
    first = times.argmin(axis=0)
    return condist.survival_target(times.min(axis=0), first < 2, cause=np.take([*"abc"], first))


@dataclass(frozen=True)
class Case:
    estimator: object
    #: Draws y at a linear predictor. None if the estimator takes no y.
    respond: Callable | None = _positive
    columns: int = 2
    method: str = "predict"

    @property
    def is_spline(self):
        return hasattr(self.estimator, "terms")

    @property
    def is_series(self):
        return isinstance(self.estimator, condist.SplineSpectrum)

    def draw(self, n=120, seed=0):
        """X and y in few binary digits, which float32 and shifts keep exactly."""
        rng = np.random.default_rng(seed)
        X = rng.integers(0, 1024, (n, self.columns)) / 1024
        return X, self.respond and self.respond(X @ [2, -1][: self.columns], rng)

    def make(self, **params):
        return clone(self.estimator).set_params(**params)

    def fit(self, X, y, weights=None, **params):
        options = {} if weights is None else {"sample_weight": weights}
        return self.make(**params).fit(X, y, **options)

    def fit_exactly(self, X, y, weights=None):
        """With an index model's link as the paper defines it."""
        has_option = hasattr(self.estimator, "calibrate")
        return self.fit(X, y, weights, **{"calibrate": False} if has_option else {})

    def predict(self, model, X):
        return getattr(model, self.method)(X)


CASES = {
    "isotonic": Case(condist.IsotonicDistributionalRegressor(), columns=1),
    "distributional": Case(condist.DistributionalIndexRegressor(effort=0.1)),
    "score": Case(condist.DistributionalIndexRegressor(method="score")),
    "learned": Case(condist.LearnedIndexRegressor(effort=0.1)),
    "monotone": Case(condist.MonotoneIndexRegressor(effort=0.1)),
    "gaussian": Case(condist.SplineRegressor()),
    "poisson": Case(
        condist.SplineRegressor(family="poisson"), lambda eta, rng: rng.poisson(np.exp(eta))
    ),
    "gamma": Case(condist.SplineRegressor(family="gamma")),
    "inverse_gaussian": Case(condist.SplineRegressor(family="inverse_gaussian")),
    "classifier": Case(
        condist.SplineClassifier(),
        lambda eta, rng: np.digitize(rng.logistic(eta), [0, 1.5]),
        method="predict_proba",
    ),
    "conditional": Case(condist.SplineConditionalDensity()),
    "density": Case(condist.SplineDensity(), None, columns=1, method="score_samples"),
    "spectrum": Case(condist.SplineSpectrum(), None, columns=1),
    "hazard": Case(condist.SplineHazard()),
    "cox": Case(condist.SplineCox(), method="predict_hazard_ratio"),
}
#: With the fits that differ from those of `CASES` in what they save.
SAVED_CASES = CASES | {
    "negative_binomial": Case(
        condist.SplineRegressor(family="negative_binomial"), CASES["poisson"].respond
    ),
    "tweedie": Case(condist.SplineRegressor(family="tweedie")),
    "scale": Case(condist.SplineRegressor(scale=condist.terms.spline(0))),
    "ordinal": replace(CASES["classifier"], estimator=condist.SplineClassifier(ordinal=True)),
    "probit": Case(
        condist.SplineClassifier(link="probit"),
        lambda eta, rng: rng.normal(eta) > 0,
        method="predict_proba",
    ),
    "competing_cox": Case(condist.SplineCox(), _competing),
    "competing_hazard": Case(condist.SplineHazard(), _competing),
    "partial_order": Case(condist.IsotonicDistributionalRegressor()),
    "exchangeable": Case(condist.IsotonicDistributionalRegressor(order="increasing_convex")),
    "censored_isotonic": Case(condist.IsotonicDistributionalRegressor(), _censored, columns=1),
    "censored_linear": Case(condist.DistributionalIndexRegressor(effort=0.1), _censored),
    "censored_learned": Case(condist.LearnedIndexRegressor(effort=0.1), _censored),
}


def answers(model, X):
    """What a fitted model says about some rows, through each kind of method that it has."""
    names = "predict", "predict_index", "predict_proba", "predict_interval", "score_samples"
    found = {name: getattr(model, name)(X) for name in names if hasattr(model, name)}
    if hasattr(model, "predict_distribution"):
        forecast = model.predict_distribution(X)
        found |= {"cdf": forecast.cdf_grid([0.5, 2]), "crps": forecast.crps(1)}
    if hasattr(model, "causes_"):
        return found | model.predict_incidence(X, [0.5, 2])
    if hasattr(model, "components"):
        has_axis = isinstance(model, condist.SplineHazard | condist.SplineConditionalDensity)
        found |= {k: np.array(v) for k, v in model.components(X, 1 if has_axis else None).items()}
    return found | {
        name: getattr(model, name) for name in ("coef_", "coef_se_") if name in dir(model)
    }


def each(condition=lambda case: True):
    """Run a test with every ``case`` that meets a condition."""
    chosen = {name: case for name, case in CASES.items() if condition(case)}
    return pytest.mark.parametrize("case", chosen.values(), ids=chosen)


every_case = each()
every_saved_case = pytest.mark.parametrize("case", SAVED_CASES.values(), ids=SAVED_CASES)
every_supervised = each(lambda case: case.respond)
every_weighted = each(lambda case: not case.is_series)
every_forecaster = each(lambda case: hasattr(case.estimator, "predict_distribution"))
#: `splines/test_every_estimator.py` holds the spline models to these tests' promises.
every_index_model = each(lambda case: not case.is_spline)
every_index_model_and_spectrum = each(lambda case: not case.is_spline or case.is_series)
