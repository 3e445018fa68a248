"""Binary, polychotomous and ordinal regression."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_expit, log_softmax, logsumexp
from sklearn.base import ClassifierMixin

from condist._summary import Summary
from condist._typing import Floats, Integers, Table
from condist.data import MAX_CATEGORIES, cells, check_choice, check_labels, titled
from condist.data.arguments import as_array
from condist.data.blank_rows import skips_blank_rows
from condist.distributions.mixture import NODES, WEIGHTS
from condist.splines.estimators.covariates import CovariateModel
from condist.splines.estimators.reports import coefficient_table
from condist.splines.likelihoods.classes import Multinomial
from condist.splines.likelihoods.families import Binomial
from condist.splines.likelihoods.fit import Fit
from condist.splines.likelihoods.links import LINKS, LinkedBinomial
from condist.splines.likelihoods.ordinal import CUT, Ordinal, class_bounds
from condist.splines.likelihoods.regression import Regression
from condist.splines.space.function import Estimate, FittedFunction
from condist.splines.space.tensor import Term
from condist.storage import Record, State
from condist.terms import Terms


@dataclass(frozen=True, eq=False)
class Outcomes(Record, kind="outcomes"):
    """How eta gives the classes their chances."""

    classes: NDArray[Any]
    link: str = "logit"
    #: For ordered classes, eta less the cut, as a function whose axis is the cut.
    cuts: FittedFunction | None = None

    @classmethod
    def of(cls, fit: Fit[Any]) -> Outcomes:
        """An older format holds the classes alone."""
        return fit.context if isinstance(fit.context, cls) else cls(fit.context)


class SplineClassifier(ClassifierMixin, CovariateModel[Outcomes], kind="spline_classifier"):
    """Class probabilities from splines of the covariates.

    With two classes, eta is the log odds of the second. With more, it has a column for each class,
    and is the log probability less its mean over the classes. The default space is that of
    `SplineRegressor`.

    Parameters
    ----------
    {parameters}
    ordinal : bool, default=False
        Whether the classes are ordered. Then P(y <= k) is F(cut_k - eta), with one eta for all
        classes, as in R's ``polr``. The order is that of an ordered type, or else the sorted one.
    link : {"logit", "probit", "cloglog"}, default="logit"
        The inverse of F. With two unordered classes, the second has the chance F(eta). More
        unordered classes take only the logit.

    Attributes
    ----------
    classes_ : array
        The labels, in their order.
    {attributes}

    Examples
    --------
    >>> x = np.arange(40.0)[:, None]
    >>> SplineClassifier().fit(x, x[:, 0] > 19).predict([[3], [30]])
    array([False,  True])
    """

    # For a subclass that was saved before these were parameters.
    ordinal, link = False, "logit"

    def __init__(
        self,
        terms: Terms | None = None,
        penalty: float | str = "auto",
        n_jobs: int | None = None,
        *,
        ordinal: bool = False,
        link: str = "logit",
        verbose: bool = False,
        missing: str = "indicate",
        weight_type: str = "relative",
        time: str | int | None = "auto",
    ) -> None:
        shared: State = {"missing": missing, "weight_type": weight_type, "time": time}
        super().__init__(terms, penalty, n_jobs, verbose=verbose, **shared)
        self.ordinal = ordinal
        self.link = link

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
        check_choice(self.link, "link", LINKS)
        with self._running() as runner:
            data = self._dataset(
                X, y, sample_weight, groups=groups, read_target=lambda labels, _: labels
            )
            classes, codes = _encode(data.target, titled("y", y))
            if self.ordinal and (order := _declared_order(y)) is not None:
                ranks = np.argsort([order.index(label) for label in classes.tolist()])
                classes, codes = classes[ranks], 1.0 * np.argsort(ranks)[codes.astype(np.intp)]
            data = replace(data, target=codes)
            if self.ordinal:
                fit = self._select(Ordinal(data, runner, self.link))
            elif len(classes) == 2:
                family = Binomial() if self.link == "logit" else LinkedBinomial(link=self.link)
                fit = self._select(Regression(data, runner, family))
            elif self.link == "logit":
                fit = self._select(Multinomial(data, runner, tuple(map(str, classes))))
            else:
                raise ValueError(f"The {self.link} link needs two classes, or ordinal=True.")
            outcomes = Outcomes(classes, self.link, fit.context if self.ordinal else None)
            events = data.counts @ codes if len(classes) == 2 else None
            return self._adopt(replace(fit, context=outcomes, events=events))

    def decision_function(self, X: Table) -> Floats:
        """Eta, of shape ``(n,)`` for two classes and ``(n, classes)`` otherwise.

        With ordered classes or another link than the logit, it is eta of the logit model that has
        the same probabilities. `predict_eta` gives the model's own.
        """
        if self._outcomes.cuts is None and self._outcomes.link == "logit":
            eta = self._along_axis(X)
            return eta if self._function.space.has_axis else eta[:, 0]
        logs = self.predict_log_proba(X)
        return np.diff(logs)[:, 0] if logs.shape[1] == 2 else logs - logs.mean(1, keepdims=True)

    def predict_log_proba(self, X: Table) -> Floats:
        """The log probabilities, with a column for each of `classes_`."""
        eta = self._predictors(matrix := self._read_table(X))
        logs, spreads = self._log_chances(eta), self._model.new_level_spreads(matrix)
        if (is_new := spreads > 0).any():
            parts = [self._log_chances(eta[is_new] + z * spreads[is_new, None]) for z in NODES]
            logs[is_new] = logsumexp(parts, axis=0, b=WEIGHTS[:, None, None])
        return logs

    def predict_proba(self, X: Table) -> Floats:
        """The probabilities, with a column for each of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    score = skips_blank_rows(ClassifierMixin.score)

    def predict(self, X: Table) -> NDArray[Any]:
        """The likeliest class."""
        eta = self.decision_function(X)
        return self._outcomes.classes[
            (eta > 0).astype(int) if eta.ndim == 1 else eta.argmax(axis=1)
        ]

    def residuals(self, X: Table, y: ArrayLike, kind: str = "deviance") -> Floats:
        """The "deviance", "pearson" or "response" residuals of the indicators of the classes.

        They have the shape of `decision_function`.
        """
        chances, labels = self.predict_proba(X), as_array(y, "y").reshape(-1, 1)
        is_own = labels == self._outcomes.classes
        if len(labels) != len(chances) or not is_own.any(axis=1).all():
            raise ValueError(f"y must hold one of the classes for each of {len(chances)} rows.")
        values = Binomial().residuals(1.0 * is_own, chances, kind)
        return values if values.shape[1] > 2 else values[:, 1]

    def coef_table(
        self,
        exponentiate: bool = False,
        *,
        reference: Mapping[Any, Any] | None = None,
        confidence: float = 0.95,
    ) -> Summary:
        """The linear terms and factor levels in the units of X, with errors, tests and intervals.

        ``exponentiate`` gives odds ratios, and ``reference`` for some factors the level to compare
        with. Ordered classes have their cuts in the last rows.
        """
        table = super().coef_table(exponentiate, reference=reference, confidence=confidence)
        if (cuts := self._outcomes.cuts) is None:
            return table
        function = cuts.rescaled(-1)
        fit = replace(self._model, function=function, cancelled="nothing", ratio_statistics=None)
        columns = {name: list(values) for name, values in table.columns.items()}
        for k, pair in enumerate(pairwise(self._outcomes.classes)):
            # A cut is minus the intercept, if it is the reference among the cuts.
            levels = {**(reference or {}), CUT: k}
            own = coefficient_table(fit, self._error_freedom, levels, confidence, exponentiate)
            for name, values in columns.items():
                values.append("|".join(map(str, pair)) if name == "column" else own[name][0])
        return replace(table, columns=columns)

    @property
    def _outcomes(self) -> Outcomes:
        return Outcomes.of(self._model)

    @property
    def _eta_name(self) -> str:
        return "log odds" if self._outcomes.link == "logit" else self._outcomes.link

    def _predictors(self, matrix: Floats) -> Floats:
        """Eta, with a column for each class or cut if it has those."""
        eta, cuts = self._model.eta(matrix, self._threads), self._outcomes.cuts
        if cuts is None:
            return eta
        own = cuts.space.slices[len(cuts.space.margins) - 1,]
        return eta + cuts.space.axis.spectral[:, 1:] @ cuts.coefficients[own]

    def _log_chances(self, eta: Floats) -> Floats:
        link, cuts = self._outcomes.link, self._outcomes.cuts
        if cuts is None and link == "logit":
            return log_softmax(eta, axis=1) if eta.shape[1] > 1 else log_expit(eta * [-1, 1])
        bounds = class_bounds(-eta if cuts is None else eta)
        logs = np.log(np.maximum(LINKS[link].between(bounds[:, :-1], bounds[:, 1:]), 1e-300))
        return logs[:, ::-1] if cuts is None else logs

    def _fit_notes(self) -> list[str]:
        return [*super()._fit_notes(), f"Deviance {-2 * self._model.log_likelihood:.6g}."]

    def _attributes(self, model: Fit[Outcomes]) -> State:
        return super()._attributes(model) | {
            "classes_": Outcomes.of(model).classes,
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
            for k in range(len(self._outcomes.classes))
        ]
        return Estimate(*map(np.column_stack, zip(*each, strict=True)))


def _declared_order(y: Any) -> list[Any] | None:
    """The categories of y, if its type orders them."""
    if getattr(getattr(y, "dtype", None), "ordered", False):
        return y.dtype.categories.tolist()
    series = nw.from_native(y, series_only=True, pass_through=True)
    is_ordered = isinstance(series, nw.Series) and nw.is_ordered_categorical(series)
    return series.cat.get_categories().to_list() if is_ordered else None


def _encode(labels: NDArray[Any], name: str) -> tuple[NDArray[Any], Floats]:
    """The sorted classes, and each row's position among them."""
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    if labels.ndim != 1:
        raise ValueError(f"y must be one-dimensional, but has shape {labels.shape}.")
    positions: Integers | None = None
    if labels.dtype.kind in "biuf":
        distinct = np.unique(labels)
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
