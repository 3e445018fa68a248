"""Reaches our estimators inside scikit-learn's pipelines and searches."""

from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from condist._typing import Floats, Table
from condist.distributions import Distributions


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
    """The predicted distributions of a model, which may be a ``Pipeline`` or a fitted search.

    ``options``, such as an ``offset``, go to the final estimator.
    """
    estimator, X = reach(model, X, "predict_distribution", "distributions")
    return estimator.predict_distribution(X, **options)


def predict_interval(model: Any, X: Table, coverage: float = 0.9, **options: Any) -> Floats:
    """The prediction intervals of a model, which may be a ``Pipeline`` or a fitted search."""
    estimator, X = reach(model, X, "predict_interval", "intervals")
    return estimator.predict_interval(X, coverage, **options)


def reach(model: Any, X: Table, method: str, what: str) -> tuple[Any, Table]:
    """`unwrap`, for an estimator that must have a certain method."""
    estimator, X = unwrap(model, X)
    if not hasattr(estimator, method):
        raise TypeError(f"model is a {type(estimator).__name__}, which predicts no {what}.")
    return estimator, X
