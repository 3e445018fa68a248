"""A user's regressor as the index."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from condist._base import Estimator
from condist._typing import Floats, Integers, Table
from condist._workers import Workers
from condist.data import Dataset, Schema, as_vector
from condist.data.tables import count_rows, take_columns, take_rows
from condist.storage import Record


@dataclass(frozen=True, repr=False, eq=False)
class GivenRegressors(Record, kind="given_regressors"):
    """The mean of some fitted regressors."""

    models: list[Any]
    #: Whether they take the matrix with indicators, and not X as it is given.
    is_coded: bool

    @classmethod
    def cross_fit(
        cls,
        estimator: Any,
        X: Table,
        is_coded: bool,
        data: Dataset,
        folds: Integers,
        rng: np.random.Generator,
        workers: Workers,
    ) -> tuple[Self, Floats]:
        """One clone for each fold, and each row's prediction by the clone that did not see it."""
        if is_coded:
            X = data.schema.with_indicators(data.matrix)
        elif data.rows is not None:
            X = take_rows(X, data.rows)
        y, weights = data.target, data.weights
        seeds = rng.integers(2**31, size=int(folds.max()) + 1).tolist()
        is_weighted = weights is not None and np.ptp(weights) > 0
        argument = _weight_argument(estimator) if is_weighted else None
        categories = _category_codes(X) if isinstance(estimator, Estimator) else []

        def fit(k: int) -> tuple[Any, Floats]:
            is_used, model = folds != k, clone(estimator)
            # Our estimators refuse new categories, so a fold borrows one row of each that it lacks.
            for codes in categories:
                firsts = np.unique(codes, return_index=True)[1]
                is_used[firsts[~np.isin(codes[firsts], codes[is_used])]] = True
            train = np.flatnonzero(is_used)
            # Left at None, a seed would come from NumPy's global state.
            for name, value in model.get_params().items():
                if name.rpartition("__")[2] == "random_state" and value is None:
                    model.set_params(**{name: seeds[k]})
            options = {argument: weights[train]} if argument and weights is not None else {}
            model.fit(take_rows(X, train), y[train], **options)
            return model, _predict(model, take_rows(X, np.flatnonzero(folds == k)))

        models, index = workers.cross_fit(fit, folds, type(estimator).__name__)
        return cls(models, is_coded), index

    def __call__(self, X: Table, matrix: Floats, schema: Schema, threads: int) -> Floats:
        if not (self.models and len(matrix)):
            return np.zeros(len(matrix))
        X = schema.with_indicators(matrix) if self.is_coded else take_columns(X, schema.names or ())
        return np.mean(Workers(threads).map(lambda m: _predict(m, X), self.models), axis=0)


def check_regressor(estimator: Any) -> None:
    if isinstance(estimator, type) or not hasattr(estimator, "predict"):
        raise TypeError(f"estimator must be None or a regressor with predict, not {estimator!r}.")
    if isinstance(estimator, BaseEstimator) and is_classifier(estimator):
        raise TypeError(f"estimator must be a regressor, but {estimator!r} is a classifier.")


def reads_tables(estimator: Any) -> bool:
    """Whether a regressor has a part that picks, codes or fills in columns."""

    def prepares(part: BaseEstimator) -> bool:
        if isinstance(part, ColumnTransformer | FunctionTransformer | Estimator):
            return True
        inputs = get_tags(part).input_tags
        is_imputer = type(part).__module__.startswith("sklearn.impute")
        return hasattr(part, "transform") and (inputs.categorical or inputs.string or is_imputer)

    parts = [estimator, *clone(estimator).get_params().values()]
    return any(prepares(part) for part in parts if isinstance(part, BaseEstimator))


def _category_codes(X: Table) -> list[Floats]:
    schema, matrix = Schema.learn(X, allow_vector=True)
    return [codes for codes, levels in zip(matrix.T, schema.levels, strict=True) if levels]


def _predict(model: Any, X: Table) -> Floats:
    return as_vector(model.predict(X), "The prediction of estimator", count_rows(X))


def _weight_argument(estimator: Any) -> str:
    """The name under which ``fit`` takes weights."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_argument(last)}"
    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    # Searches and target transformers hand their arguments on.
    for wrapped in ("estimator", "regressor"):
        if getattr(estimator, wrapped, None) is not None:
            return _weight_argument(getattr(estimator, wrapped))
    raise TypeError(f"sample_weight was given, but {type(estimator).__name__} takes no weights.")
