"""A user's regressor as the index."""

from dataclasses import dataclass, replace
from inspect import Parameter, signature
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from condist._base import Estimator
from condist._typing import Floats, Integers, Table
from condist._workers import Workers
from condist.data import Dataset, Schema, as_vector
from condist.data.tables import as_at_fit, count_rows, frame_of, library_of, take_rows
from condist.index.model import Index
from condist.sampling.copies import repeats

#: The parameters through which scikit-learn, LightGBM, XGBoost and CatBoost refer to columns.
_COLUMN_OPTIONS = (
    "categorical_feature",
    "cat_features",
    "monoton",
    "interaction_c",
    "feature_types",
)


@dataclass(frozen=True, repr=False, eq=False)
class GivenRegressors(Index, kind="given_regressors"):
    """The mean of some fitted regressors, or 0 if there are none."""

    models: list[Any]
    #: Whether they take the matrix with indicators, and not X as it is given.
    is_coded: bool
    #: The library of the tables that they take. None for an array.
    library: str | None = None
    #: Whether a missing number reaches them as NaN, beside its indicator.
    takes_nan: bool = False

    @classmethod
    def unfitted(cls, estimator: Any, X: Table, schema: Schema, is_coded: bool) -> Self:
        """A table whose columns coding leaves in place keeps its headings."""
        keeps_names = not is_coded or not (any(schema.levels) or schema.gaps)
        takes_nan = (
            isinstance(estimator, BaseEstimator) and get_tags(estimator).input_tags.allow_nan
        )
        return cls([], is_coded, library_of(X) if keeps_names else None, takes_nan)

    def fitted(self, estimator: Any, X: Table, data: Dataset, seed: int) -> Self:
        """With one clone, fitted to ``data``, which is some rows of X."""
        model = clone(estimator)
        if data.time is not None:
            data = data.take(np.argsort(data.time, kind="stable"))
        # Left at None, a seed would come from NumPy's global state.
        for name, value in model.get_params().items():
            if name.rpartition("__")[2] == "random_state" and value is None:
                model.set_params(**{name: seed})
        options = {}
        if data.weights is not None and np.ptp(data.weights):
            options = {_weight_argument(estimator): data.weights}
        model.fit(
            self._table(self._rows(X, data), data.matrix, data.schema), data.target, **options
        )
        return replace(self, models=[model])

    def cross_fit(
        self,
        estimator: Any,
        X: Table,
        data: Dataset,
        folds: Integers,
        rng: np.random.Generator,
        workers: Workers,
    ) -> tuple[Self, Floats]:
        """One clone for each fold, and each row's prediction by the clone that did not see it."""
        seeds = rng.integers(2**31, size=int(folds.max()) + 1).tolist()
        order = _shuffled(data, np.random.default_rng(seeds))

        def fit(k: int) -> tuple[Any, Floats]:
            one = self.fitted(estimator, X, data.take(order[folds[order] != k]), seeds[k])
            return one.models[0], one.of_rows(X, data.take(np.flatnonzero(folds == k)))

        models, index = workers.cross_fit(fit, folds, type(estimator).__name__)
        return replace(self, models=models), index

    @property
    def reads_matrix(self) -> bool:
        return self.is_coded

    def of_rows(self, X: Table, data: Dataset, threads: int = 1) -> Floats:
        return self(self._rows(X, data), data.matrix, data.schema, threads)

    def __call__(self, X: Table, matrix: Floats, schema: Schema, threads: int) -> Floats:
        if not (self.models and len(matrix)):
            return np.zeros(len(matrix))
        table = self._table(X, matrix, schema)

        def predict(model: Any) -> Floats:
            return as_vector(model.predict(table), "The prediction of estimator", count_rows(table))

        return np.mean(Workers(threads).map(predict, self.models), axis=0)

    def _rows(self, X: Table, data: Dataset) -> Table:
        return X if self.is_coded or data.rows is None else take_rows(X, data.rows)

    def _table(self, X: Table, matrix: Floats, schema: Schema) -> Table:
        if not self.is_coded:
            return as_at_fit(X, schema.names, self.library)
        if self.takes_nan and schema.gaps:
            matrix = matrix.copy()
            matrix[:, schema.gaps] += np.where(matrix[:, schema.width :], np.nan, 0)
        if self.library is None:
            return schema.with_indicators(matrix)
        columns = dict(zip(schema.labels, matrix.T, strict=True))
        return frame_of(columns, self.library)


def _shuffled(data: Dataset, rng: np.random.Generator) -> Integers:
    """An order for a regressor's own unshuffled folds, with groups and repeats side by side."""
    # The canonical order leaves equal rows as they were given, whatever their weights and times.
    keys = [key for key in (data.row_weights, data.time) if key is not None]
    order = rng.permutation(np.lexsort(keys))
    if (units := repeats(data) if data.groups is None else data.groups) is None:
        return order
    return order[np.argsort(rng.permutation(units.max() + 1)[units[order]], kind="stable")]


def check_regressor(estimator: Any) -> None:
    # Asked of the class, because an unfitted stack hides its method.
    if isinstance(estimator, type) or not (
        hasattr(type(estimator), "predict") or hasattr(estimator, "predict")
    ):
        raise TypeError(f"estimator must be None or a regressor with predict, not {estimator!r}.")
    if isinstance(estimator, BaseEstimator) and is_classifier(estimator):
        raise TypeError(f"estimator must be a regressor, but {estimator!r} is a classifier.")


def reads_tables(estimator: Any) -> bool:
    """Whether a regressor has a part or an option that names, codes or fills in columns."""

    def prepares(name: str, part: Any) -> bool:
        if not isinstance(part, BaseEstimator):
            is_set = part is not None and not isinstance(part, str)
            return is_set and name.rpartition("__")[2].startswith(_COLUMN_OPTIONS)
        if isinstance(part, ColumnTransformer | FunctionTransformer | Estimator):
            return True
        if not hasattr(part, "transform") or is_regressor(part):
            return False
        inputs = get_tags(part).input_tags
        return inputs.categorical or inputs.string or part.__module__.startswith("sklearn.impute")

    parts = {"": estimator} | clone(estimator).get_params()
    return any(prepares(name, part) for name, part in parts.items())


def _weight_argument(estimator: Any) -> str:
    """The name under which ``fit`` takes weights."""
    parameters = signature(estimator.fit).parameters
    hands_on = any(p.kind is Parameter.VAR_KEYWORD for p in parameters.values())
    if "sample_weight" in parameters or (hands_on and get_config()["enable_metadata_routing"]):
        return "sample_weight"
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_argument(last)}"
    for wrapped in ("estimator", "regressor"):
        if getattr(estimator, wrapped, None) is not None:
            return _weight_argument(getattr(estimator, wrapped))
    if hands_on:
        return "sample_weight"
    raise TypeError(
        f"sample_weight or censoring gives the rows weights, but {type(estimator).__name__} takes "
        "no weights."
    )
