"""Logistic and polychotomous regression: eta is the log odds, or each class's log probability."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_expit, log_softmax
from sklearn.base import ClassifierMixin

from condist._typing import Floats, Integers, Table
from condist.data import MAX_CATEGORIES, cells, check_labels, titled
from condist.data.arguments import as_array
from condist.data.blank_rows import skips_blank_rows
from condist.splines.estimators.covariates import CovariateModel
from condist.splines.likelihoods.classes import Multinomial
from condist.splines.likelihoods.families import Binomial
from condist.splines.likelihoods.fit import Fit
from condist.splines.likelihoods.regression import Regression
from condist.splines.space.function import Estimate, FittedFunction
from condist.splines.space.tensor import Term
from condist.storage import State


class SplineClassifier(ClassifierMixin, CovariateModel[NDArray[Any]], kind="spline_classifier"):
    """Class probabilities from splines of the covariates.

    With two classes, eta is the log odds of the second. With more, it has a column for each class,
    and is the log probability less its mean over the classes. The default space is that of
    `SplineRegressor`.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : array
        The sorted labels.
    {attributes}

    Examples
    --------
    >>> x = np.arange(40.0)[:, None]
    >>> SplineClassifier().fit(x, x[:, 0] > 19).predict([[3], [30]])
    array([False,  True])
    """

    _eta_name = "log odds"

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the model to the labels ``y``.

        Rows with the same entry in ``groups`` belong together, for smoothing and errors.
        """
        with self._running() as runner:
            data = self._dataset(
                X, y, sample_weight, groups=groups, read_target=lambda labels, _: labels
            )
            classes, codes = _encode(data.target, titled("y", y))
            data = replace(data, target=codes)
            if len(classes) == 2:
                fit = self._select(Regression(data, runner, Binomial()))
            else:
                fit = self._select(Multinomial(data, runner, tuple(map(str, classes))))
            return self._adopt(replace(fit, context=classes))

    def decision_function(self, X: Table) -> Floats:
        """Eta, of shape ``(n,)`` for two classes and ``(n, classes)`` otherwise."""
        eta = self._along_axis(X)
        return eta if self._function.space.has_axis else eta[:, 0]

    def predict_log_proba(self, X: Table) -> Floats:
        """The log probabilities, with a column for each of `classes_`."""
        eta = self._along_axis(X)
        return log_softmax(eta, axis=1) if eta.shape[1] > 1 else log_expit(eta * [-1, 1])

    def predict_proba(self, X: Table) -> Floats:
        """The probabilities, with a column for each of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    score = skips_blank_rows(ClassifierMixin.score)

    def predict(self, X: Table) -> NDArray[Any]:
        """The likeliest class."""
        eta = self.decision_function(X)
        return self._model.context[(eta > 0).astype(int) if eta.ndim == 1 else eta.argmax(axis=1)]

    def residuals(self, X: Table, y: ArrayLike, kind: str = "deviance") -> Floats:
        """The "deviance", "pearson" or "response" residuals of the indicators of the classes.

        They have the shape of `decision_function`.
        """
        chances, labels = self.predict_proba(X), as_array(y, "y").reshape(-1, 1)
        is_own = labels == self._model.context
        if len(labels) != len(chances) or not is_own.any(axis=1).all():
            raise ValueError(f"y must hold one of the classes for each of {len(chances)} rows.")
        values = Binomial().residuals(1.0 * is_own, chances, kind)
        return values if self._function.space.has_axis else values[:, 1]

    def _fit_notes(self) -> list[str]:
        return [*super()._fit_notes(), f"Deviance {-2 * self._model.log_likelihood:.6g}."]

    def _attributes(self, model: Fit[NDArray[Any]]) -> State:
        return super()._attributes(model) | {
            "classes_": model.context,
            "deviance_": -2 * model.log_likelihood,
        }

    def _named(self, term: Term) -> Term:
        return self._function.space.covariates_of(term)

    def _points(self, matrix: Floats, at: ArrayLike | None) -> tuple[list[Floats], int]:
        columns, rows = super()._points(matrix, at)
        # A place for the class, which `_estimate` fills.
        return columns + [np.zeros(rows)] * self._function.space.has_axis, rows

    def _estimate(self, function: FittedFunction, columns: list[Floats], rows: int) -> Estimate:
        if not self._function.space.has_axis:
            return super()._estimate(function, columns, rows)
        each = [
            function.estimate([*columns[:-1], np.full(rows, float(k))], rows, self._threads)
            for k in range(len(self._model.context))
        ]
        return Estimate(*map(np.column_stack, zip(*each, strict=True)))


def _encode(labels: NDArray[Any], name: str) -> tuple[NDArray[Any], Floats]:
    """The sorted classes, and each row's position among them."""
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    if labels.ndim != 1:
        raise ValueError(f"y must be one-dimensional, but has shape {labels.shape}.")
    positions: Integers | None = None
    if labels.dtype.kind in "biuf":
        distinct = np.sort(labels)
        distinct = distinct[np.append(True, distinct[1:] != distinct[:-1])]
        found = distinct[: MAX_CATEGORIES + 1].tolist() + distinct[-1:].tolist()
    else:
        found, positions = cells.distinct_cells(labels, "y")
        distinct = labels[np.unique(positions, return_index=True)[1]]
    if any(map(cells.is_missing, found)):
        raise ValueError(f"{name} has a missing value (NaN).")
    if odd := [cell for cell in found if isinstance(cell, float) and not cell.is_integer()]:
        raise ValueError(
            f"Unknown label type: y holds {odd[0]}, so it is continuous or infinite, not a class."
        )
    if len({isinstance(cell, str) for cell in found}) > 1:
        raise ValueError("Unknown label type: y mixes text and numbers.")
    if not 2 <= len(distinct) <= MAX_CATEGORIES:
        count = "only one class" if len(distinct) == 1 else f"{len(distinct)} classes"
        raise ValueError(f"y has {count}, but a classifier needs 2 to {MAX_CATEGORIES}.")
    check_labels([cell for cell in found if isinstance(cell, str)], name)
    if positions is None:
        codes = labels == distinct[1] if len(distinct) == 2 else distinct.searchsorted(labels)
        return distinct, codes.astype(float)
    classes, ranks = np.unique(distinct, return_inverse=True)
    return classes, ranks[positions].astype(float)
