"""Reaches our estimators inside scikit-learn's pipelines and searches."""

from typing import Any

from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from condist._typing import Floats, Table
from condist.distributions import Distributions
from condist.distributions.target_map import TargetMap
from condist.distributions.transformed import TransformedDistributions


def _layers(model: Any) -> list[Any]:
    """The transformers of any pipelines and searches, in order, and then the estimator."""
    if isinstance(model, Pipeline):
        steps = [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
        return steps + _layers(model[-1])
    if isinstance(model, FrozenEstimator):
        return _layers(model.estimator)
    if hasattr(model, "refit"):
        check_is_fitted(model)
        if not model.refit:
            raise ValueError("This search has refit=False, so it holds no fitted model.")
        return _layers(model.best_estimator_)
    return [model]


def final_estimator(model: Any) -> Any:
    """The estimator at the end of any pipelines and searches."""
    return _layers(model)[-1]


def unwrap(model: Any, X: Table) -> tuple[Any, Table]:
    """The `final_estimator`, and X as it would reach it."""
    *transformers, estimator = _layers(model)
    for transformer in transformers:
        X = transformer.transform(X)
    return estimator, X


def predict_distribution(model: Any, X: Table, **options: Any) -> Distributions:
    """The predicted distributions of a model, also inside scikit-learn's wrappers.

    Those are pipelines, fitted searches, ``FrozenEstimator`` and ``TransformedTargetRegressor``.
    ``options``, such as an ``offset``, go to the final estimator.
    """
    estimator, table = unwrap(model, X)
    if isinstance(estimator, TransformedTargetRegressor):
        check_is_fitted(estimator)
        inner = predict_distribution(estimator.regressor_, table, **options)
        return TransformedDistributions.of(inner, estimator.transformer_)
    estimator, table = reach(estimator, table, "predict_distribution", "distributions")
    return estimator.predict_distribution(table, **options)


def predict_interval(model: Any, X: Table, coverage: float = 0.9, **options: Any) -> Floats:
    """The prediction intervals of a model, through the same wrappers as `predict_distribution`."""
    estimator, table = unwrap(model, X)
    if isinstance(estimator, TransformedTargetRegressor):
        check_is_fitted(estimator)
        ends = predict_interval(estimator.regressor_, table, coverage, **options)
        return TargetMap.around(estimator.transformer_, ends).forward(ends)
    estimator, table = reach(estimator, table, "predict_interval", "intervals")
    return estimator.predict_interval(table, coverage, **options)


def reach(model: Any, X: Table, method: str, what: str) -> tuple[Any, Table]:
    """`unwrap`, for an estimator that must have a certain method."""
    estimator, X = unwrap(model, X)
    if not hasattr(estimator, method):
        raise TypeError(f"model is a {type(estimator).__name__}, which predicts no {what}.")
    return estimator, X
