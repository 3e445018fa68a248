"""Logistic and polychotomous regression: eta is the log odds, or each class's log probability."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_expit, log_softmax
from sklearn.base import ClassifierMixin

from condist._typing import Floats, Integers, Table
from condist.data import MAX_CATEGORIES, cells, check_labels, titled
from condist.splines.anova import Estimate, FittedFunction
from condist.splines.growth import GrowingModel
from condist.splines.layout import Column
from condist.splines.model import spline_fit
from condist.splines.solver import Objective
from condist.splines.space import Derivatives, Space, Term
from condist.splines.training import Training
from condist.terms import Role, Terms, factor

_CLASS = Role("class")


class SplineClassifier(ClassifierMixin, GrowingModel):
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

    @spline_fit
    def fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model to the labels ``y``."""
        data, kept = self._read_training(X, sample_weight)
        self.classes_, labels = _encode(kept.select(self._target(y), "y"), titled("y", y))
        fit = self._fit_two if len(self.classes_) == 2 else self._fit_many
        self._fit_terms(partial(fit, y=labels), data, labels)
        return self

    def decision_function(self, X: Table) -> Floats:
        """Eta, of shape ``(n,)`` for two classes and ``(n, classes)`` otherwise."""
        eta = self._along_axis(X)
        return eta[:, 0] if len(self.classes_) == 2 else eta

    def predict_log_proba(self, X: Table) -> Floats:
        """The log probabilities, with a column for each of `classes_`."""
        return _log_probabilities(self._along_axis(X), len(self.classes_))

    def predict_proba(self, X: Table) -> Floats:
        """The probabilities, with a column for each of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Table) -> NDArray[Any]:
        """The likeliest class."""
        eta = self.decision_function(X)
        return self.classes_[(eta > 0).astype(int) if eta.ndim == 1 else eta.argmax(axis=1)]

    def _fit_two(self, terms: Terms, data: Training, y: Floats) -> None:
        space, columns = self._lay_out(terms, data.columns, data.size)
        design = space.design(columns, data.rows, self._threads)

        def evaluate(coefficients: Floats, full: bool) -> Derivatives:
            local = space.to_local(coefficients)
            sums = design.regression(local, "binomial", y, data.weights, None, full)
            return space.from_local(sums)

        start = np.zeros(space.dimension)
        start[0] = np.log(data.total(y) / data.total(1 - y))
        # At a constant eta, the information is a multiple of the Gram matrix.
        first = evaluate(start, True)
        objective = Objective(evaluate, start, data.size, at_start=first)
        function, value = self._solve(space, objective, first.information)
        self._keep(function, data.unit * value)

    def _fit_many(self, terms: Terms, data: Training, y: Floats) -> None:
        classes = Column("class", y, None, tuple(map(str, self.classes_)))
        space, columns = self._lay_out(
            terms * factor(_CLASS), [*data.columns, classes], data.size, _CLASS
        )
        self.terms_ = terms
        design, labels = space.design(columns, data.rows, self._threads), y.astype(np.uintp)

        def evaluate(coefficients: Floats, full: bool) -> Derivatives:
            local = space.to_local(coefficients)
            return space.from_local(design.softmax(local, labels, data.weights, full))

        gram = space.across_axis(design.sums(data.counts, data.counts)[2])
        function, value = self._solve(
            space, Objective(evaluate, np.zeros(space.dimension), data.size), gram
        )
        self._keep(function, data.unit * value)

    def _cancels(self, space: Space, term: Term) -> bool:
        return space.has_axis and space.covariates_of(term) == term

    def _named(self, term: Term) -> Term:
        return self._function_.space.covariates_of(term)

    def _points(self, X: Table, at: ArrayLike | None) -> tuple[list[Floats], int]:
        columns, rows = super()._points(X, at)
        # A place for the class, which `_estimate` fills.
        return columns + [np.zeros(rows)] * self._function_.space.has_axis, rows

    def _estimate(self, function: FittedFunction, columns: list[Floats], rows: int) -> Estimate:
        if not self._function_.space.has_axis:
            return super()._estimate(function, columns, rows)
        each = [
            function.estimate([*columns[:-1], np.full(rows, float(k))], rows, self._threads)
            for k in range(len(self.classes_))
        ]
        return Estimate(*map(np.column_stack, zip(*each, strict=True)))

    def _residuals(self, columns: list[Floats], target: Floats) -> Floats:
        count = len(self.classes_)
        eta = self._function_.along_axis(columns, len(target), self._threads)
        residuals = np.equal.outer(target, np.arange(count)) - np.exp(
            _log_probabilities(eta, count)
        )
        return residuals[:, 1:] if count == 2 else residuals


def _log_probabilities(eta: Floats, count: int) -> Floats:
    return log_expit(eta * [-1, 1]) if count == 2 else log_softmax(eta, axis=1)


def _encode(labels: NDArray[Any], name: str) -> tuple[NDArray[Any], Floats]:
    """The sorted classes, and each row's position among them."""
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
