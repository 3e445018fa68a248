"""What all estimators share: reading their data, and fitting all or nothing."""

import inspect
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import DataConversionWarning, NotFittedError

from condist._storage import Stored
from condist._typing import Floats, Table
from condist.data import KeptRows, check_aligned, read_training, titled
from condist.data.arguments import as_array

Fit = TypeVar("Fit", bound=Callable[..., Any])


def all_or_nothing(fit: Fit) -> Fit:
    """Make ``fit`` start from an unfitted estimator, and restore the old state if it fails.

    It also refuses pandas arguments whose rows are out of step.
    """
    positional = list(inspect.signature(fit).parameters)[1:]

    @wraps(fit)
    def guarded(self: "Estimator", *args: Any, **kwargs: Any) -> Any:
        check_aligned(dict(zip(positional, args, strict=False)) | kwargs)
        before = dict(vars(self))
        caches = before.keys() - self.__getstate__().keys()
        for name in before:
            if name.endswith("_") or name in caches:
                del self.__dict__[name]
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    return cast(Fit, guarded)


class Estimator(Stored, BaseEstimator):
    """Base of all estimators. The name of everything that ``fit`` sets ends in an underscore."""

    #: Whether X may be one-dimensional.
    _takes_vector: ClassVar[bool] = False

    def _learn_table(
        self, X: Table, sample_weight: ArrayLike | None
    ) -> tuple[Floats, Floats | None, KeptRows]:
        """Learn the columns of X. Return it as a matrix and the weights, less rows of weight 0."""
        schema, matrix, weights, kept = read_training(X, sample_weight, self._takes_vector)
        self._schema_ = schema
        self.n_features_in_ = matrix.shape[1]
        if schema.names is not None:
            self.feature_names_in_ = np.array(schema.names, dtype=object)
        return matrix, weights, kept

    def _learn_regression(
        self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[Floats, Floats, Floats | None]:
        """``_learn_table`` with a numeric response: the matrix, the response and the weights."""
        matrix, weights, kept = self._learn_table(X, sample_weight)
        return matrix, self._response(y, kept), weights

    def _response(self, y: ArrayLike, kept: KeptRows) -> Floats:
        """The kept entries of a numeric response."""
        return kept.vector(self._target(y), titled("y", y))

    def _target(self, y: ArrayLike | None) -> NDArray[Any]:
        """``y`` as an array of its own type, with a single column flattened."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        target = as_array(y, "y")
        if target.ndim == 2 and target.shape[1] == 1:
            message = "A column-vector y was passed when a 1d array was expected; it is flattened."
            warnings.warn(message, DataConversionWarning, stacklevel=5)
            return target[:, 0]
        return target

    def _check_fitted(self) -> None:
        if not any(name.endswith("_") for name in vars(self)):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _read_table(self, X: Table) -> Floats:
        """New rows as a matrix, held to the columns seen at fit."""
        self._check_fitted()
        return self._schema_.read(X, allow_vector=self._takes_vector, owner=type(self).__name__)
