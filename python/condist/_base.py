"""What all estimators share: one fitted value, from which their public attributes follow."""

import inspect
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import AutoRequestMixin

from condist._typing import Floats, Table
from condist._warn import warn
from condist.data.arguments import as_array, check_choice
from condist.data.dataset import Dataset
from condist.data.schema import Schema
from condist.sampling.panels import with_series
from condist.storage import Record, State


class Fitted(Protocol):
    @property
    def notes(self) -> tuple[str, ...]: ...

    @property
    def schema(self) -> Schema: ...


class Estimator[Model: Fitted](Record, AutoRequestMixin, BaseEstimator):
    """Base of all estimators.

    ``fit`` reads a `Dataset` with `_dataset`, computes a frozen model, and ends with `_adopt`, its
    only assignment. So a fit that fails changes nothing.
    """

    #: Whether X may be one-dimensional.
    _takes_vector: ClassVar[bool] = False
    _model_: Model
    notes_: list[str]

    def _dataset(
        self, X: Table, y: ArrayLike | None, sample_weight: ArrayLike | None, **options: Any
    ) -> Dataset:
        """The training data. ``options`` are those of `Dataset.read`."""
        if y is None and get_tags(self).target_tags.required:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        # A model without covariates takes no gaps and has no time.
        settings = {"missing": "error", "weight_type": "relative", "time": None}
        settings = {name: getattr(self, name, default) for name, default in settings.items()}
        check_choice(settings["missing"], "missing", ("indicate", "error"))
        check_choice(settings["weight_type"], "weight_type", ("relative", "frequency"))
        options = settings | options
        series = getattr(self, "series", None) if options["time"] is not None else None
        is_automatic = isinstance(series, str) and series == "auto"
        named = (
            [] if is_automatic or series is None else np.ravel(np.array(series, object)).tolist()
        )
        data = Dataset.read(
            X, y, sample_weight, allow_vector=self._takes_vector, series=named, **options
        )
        data = with_series(data, None if is_automatic else named)
        if y is not None and as_array(y, "y").shape[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected; it is flattened."
            warn(message, DataConversionWarning)
        return data

    def _attributes(self, model: Model) -> State:
        """The public attributes of a fit, such as ``coef_``. Subclasses add theirs."""
        names = model.schema.names
        named: State = {} if names is None else {"feature_names_in_": np.array(names, dtype=object)}
        if hasattr(self, "time"):
            named["time_"] = model.schema.time_label
        if hasattr(self, "series"):
            columns = model.schema.clock.series if model.schema.clock else ()
            named["series_"] = [model.schema.labels[j] for j in columns] or None
        notes = [*model.schema.notes, *model.notes]
        return {"n_features_in_": model.schema.width, "notes_": notes, **named}

    def _adopt(self, model: Model) -> Self:
        attributes = self._attributes(model)
        self.__dict__ = self._settings() | attributes | {"_model_": model}
        return self

    def _settings(self) -> State:
        """The parameters, and whatever else no fit of ours has set."""
        fitted = self._attributes(self._model_) if self.__sklearn_is_fitted__() else ()
        return {k: v for k, v in vars(self).items() if k not in fitted and k != "_model_"}

    def __sklearn_is_fitted__(self) -> bool:
        return "_model_" in vars(self)

    @property
    def _model(self) -> Model:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._model_

    def _read_table(self, X: Table) -> Floats:
        """New rows as a matrix, held to the columns seen at fit."""
        owner = type(self).__name__
        return self._model.schema.read(X, allow_vector=self._takes_vector, owner=owner)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = getattr(self, "missing", "error") == "indicate"
        return tags

    def _fields(self) -> State:
        return self._settings() | {"model_": vars(self).get("_model_")}

    @classmethod
    def _from_fields(cls, values: State) -> Self:
        """A parameter that is newer than the state takes its default."""
        self, model = cls.__new__(cls), values.pop("model_")
        parameters = inspect.signature(cls).parameters.values()
        self.__dict__ = {p.name: p.default for p in parameters if p.default is not p.empty} | values
        return self if model is None else self._adopt(model)
