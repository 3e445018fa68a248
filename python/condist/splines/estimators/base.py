"""What every spline estimator shares: the fit, the fitted function and its components."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from tqdm.auto import tqdm

from condist._base import Estimator
from condist._blas import serial_blas
from condist._summary import Summary
from condist._threads import thread_count
from condist._typing import Floats, Table
from condist._warn import warn
from condist.data import Dataset, as_floats, check_share
from condist.data.calendar import CYCLES
from condist.splines.estimators.docstrings import filled
from condist.splines.estimators.random_reports import (
    effects_table,
    labelled_effects,
    variance_table,
)
from condist.splines.estimators.reports import (
    coefficient_table,
    random_notes,
    random_variances,
    size_notes,
    term_table,
)
from condist.splines.likelihoods.base import Likelihood, Runner, Strength
from condist.splines.likelihoods.fit import Fit, estimated_terms
from condist.splines.selection.search import select
from condist.splines.space.function import Estimate, FittedFunction
from condist.splines.space.layout import check_unambiguous, position_of
from condist.splines.space.tensor import Term
from condist.storage import State
from condist.terms import Role, Terms, added, linear


class SplineModel[Context](Estimator[Fit[Context]], ABC):
    """Base of the estimators that maximise a concave log-likelihood of one function, eta."""

    #: The variable of eta that is no column of X, if there is one.
    _role: ClassVar[Role | None] = None

    def __init__(
        self,
        terms: Terms | None = None,
        penalty: float | str = "auto",
        n_jobs: int | None = None,
        *,
        verbose: bool = False,
    ) -> None:
        self.terms = terms
        self.penalty = penalty
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__doc__:
            cls.__doc__ = filled(cls)

    def predict_eta(
        self, X: Table, at: ArrayLike | None = None, *, relative_to: Table | None = None
    ) -> Estimate:
        """The fitted function on the link scale, with standard errors.

        Parameters
        ----------
        X : table of n rows
        at : float or array of shape (n,), optional
            The time or the response, for a model whose function has one.
        relative_to : table of one row, optional
            Gives the contrast with this row, such as a log odds ratio or a log hazard ratio.

        Returns
        -------
        Estimate
            The arrays ``value`` and ``standard_error``. A penalised fit's errors are Bayesian, so
            they allow for the bias of smoothing.
        """
        function = self._function
        reference = None if relative_to is None else self._read_table(relative_to)
        if reference is not None and len(reference) != 1:
            raise ValueError(f"relative_to must be one row, but has {len(reference)}.")
        columns, rows = self._points(matrix := self._read_table(X), at)
        if self._model.effect is not None:
            axis = columns[-1:] * function.space.has_axis
            return self._model.effect.estimate(function, matrix, axis, reference)
        if reference is not None:
            function = self._relative(function.space.columns(reference))
        return self._estimate(function, columns, rows)

    def components(self, X: Table, at: ArrayLike | None = None) -> dict[str, Estimate]:
        """The empirical ANOVA decomposition at some points, given as for `predict_eta`.

        Over the training rows, each component is orthogonal to the spaces of all proper subsets of
        its term, so a main effect has mean zero. The components sum to eta.

        Returns
        -------
        dict
            An `Estimate` for "constant" and for each term, such as "age" and "age:stage".
        """
        columns, rows = self._points(matrix := self._read_table(X), at)
        parts = {
            label: self._estimate(self._component(term), [columns[j] for j in term], rows)
            for label, term in self._labelled_terms().items()
        }
        if (effects := self._model.effect) is not None:
            for label, part in labelled_effects(self._model).items():
                label += "'" * (label in parts)
                parts[label] = effects.combined(self._function, effects.incidence(matrix, part))
        return parts

    def summary(self) -> Summary:
        """A table of the terms, with the size of each over the training rows and a test of it.

        A p-value is marked as "selected" if the data chose the term, which makes it too small.
        """
        fit = self._model
        columns = term_table(fit, self._labelled_terms(), self._error_freedom)
        notes = [*random_notes(fit), *self._slope_notes(), *self._fit_notes(), *self.notes_]
        return Summary(f"{type(self).__name__}: the {self._eta_name}", columns, notes)

    def coef_table(
        self,
        exponentiate: bool = False,
        *,
        reference: Mapping[Any, Any] | None = None,
        confidence: float = 0.95,
    ) -> Summary:
        """The linear terms and factor levels in the units of X, with errors, tests and intervals.

        In a product, a coefficient holds where the other lines are 0 and the other factors at
        their reference levels, as in R. Smooth and random terms count at their means.

        Parameters
        ----------
        exponentiate : bool, default=False
            Whether to give odds, rate or hazard ratios.
        reference : dict, optional
            For some factors the level to compare with, which is by default the first.
        confidence : float, default=0.95
        """
        check_share(confidence, "confidence")
        return coefficient_table(
            self._model, self._error_freedom, reference or {}, confidence, exponentiate, self._ratio
        )

    def random_effects(self) -> Summary:
        """Each level's predicted intercept and slopes in the units of X, with standard errors.

        The errors include those of the fixed effects. `components` gives the curves of levels.
        """
        return effects_table(self._model)

    def variance_table(self, confidence: float = 0.95) -> Summary:
        """The variances of the random effects, with standard errors and intervals."""
        check_share(confidence, "confidence")
        return variance_table(self._model, confidence)

    # Fitting

    @property
    def _threads(self) -> int:
        return thread_count(self.n_jobs)

    @property
    def _strength(self) -> Strength:
        if isinstance(self.penalty, str) and self.penalty == "auto":
            return None
        if not (isinstance(self.penalty, Real) and 0 <= float(self.penalty) < 1e100):
            raise ValueError(f"penalty must be 'auto' or a number from 0 up, not {self.penalty!r}.")
        return float(self.penalty)

    @contextmanager
    def _running(self) -> Iterator[Runner]:
        """Surrounds a fit."""
        if not (self.terms is None or isinstance(self.terms, Terms)):
            raise TypeError(f"terms must be None or made with condist.terms, not {self.terms!r}.")
        with serial_blas():
            if self.verbose:
                with tqdm(desc=type(self).__name__, unit=" passes") as bar:
                    yield Runner(self._threads, bar.update)
            else:
                # Even a disabled bar starts a monitoring thread.
                yield Runner(self._threads)

    def _dataset(
        self, X: Table, y: ArrayLike | None, sample_weight: ArrayLike | None, **options: Any
    ) -> Dataset:
        uses = None if self.terms is None else self._used_columns
        data = super()._dataset(X, y, sample_weight, **{"uses": uses} | options)
        is_wanted = self.terms is None or any(_is_cycle(spec.variable) for spec in self.terms.specs)
        return data.with_calendar(with_waves=False) if is_wanted else data

    def _used_columns(self, labels: list[str]) -> list[int]:
        assert self.terms is not None
        check_unambiguous(self.terms, labels)
        slopes = [linear(name) for spec in self.terms.specs for name in spec.slopes + spec.within]
        # An indicator needs the column that it marks.
        marks = {f"{label} is missing": j for j, label in enumerate(labels)}
        marks |= {f"{label}: {name}": j for j, label in enumerate(labels) for name in CYCLES}
        return [
            marks[spec.variable] if spec.variable in marks else position_of(spec, labels)
            for spec in added([self.terms, *slopes]).specs
            if spec.variable in marks
            or not (isinstance(spec.variable, Role) or _is_cycle(spec.variable))
        ]

    def _select(self, likelihood: Likelihood[Any], terms: Terms | None = None) -> Fit[Any]:
        fit = select(likelihood, terms or self.terms, self._strength)
        if self._strength is None and not np.isin(fit.freedom.round(3), (0, 1)).all():
            note = f"The data chose the shrinkage, which leaves {fit.edf:.3g} degrees of freedom."
            fit = replace(fit, notes=(*fit.notes, note))
        return replace(fit, rows=float(likelihood.data.counts.sum()))

    def _attributes(self, model: Fit[Context]) -> State:
        splines = [margin for margin in model.function.space.margins if margin.kind == "spline"]
        return super()._attributes(model) | {
            "terms_": model.terms,
            "knots_": {margin.label: margin.edges[1:-1] for margin in splines},
            "log_likelihood_": float(model.log_likelihood),
            "edf_": model.edf,
            "aic_": model.aic,
            "random_variances_": random_variances(model),
        }

    # Evaluating

    @property
    @abstractmethod
    def _eta_name(self) -> str:
        """What eta is, in a few words."""

    @property
    def _ratio(self) -> str:
        """What the exponential of a coefficient is."""
        kinds = [kind for kind in ("odds", "hazard") if kind in self._eta_name]
        return " ".join([*kinds, "ratio"]) if self._eta_name.startswith("log") else "exp(coef)"

    @property
    def _function(self) -> FittedFunction:
        return self._model.function

    def _points(self, matrix: Floats, at: ArrayLike | None) -> tuple[list[Floats], int]:
        """The values of each margin, and the number of rows."""
        columns, rows = self._function.space.columns(matrix), len(matrix)
        if (at is None) != (self._role is None):
            need = f"needs {self._role}" if self._role else "has no time or response to take"
            raise ValueError(f"The function of {type(self).__name__} {need} as the argument 'at'.")
        if at is not None:
            values = as_floats(at, "at").ravel()
            if len(values) not in (1, rows):
                raise ValueError(f"at has {len(values)} values, but X has {rows} rows.")
            columns.append(np.broadcast_to(values, rows))
        return columns, rows

    def _read_table(self, X: Table) -> Floats:
        matrix, schema = super()._read_table(X), self._model.schema
        # The schema knows the categories of text, but not the levels of numbers.
        new = {}
        for j, levels in self._known_levels():
            if j is None or levels is None or schema.levels[j] is not None:
                continue
            if (is_new := ~np.isin(matrix[:, j], levels)).any():
                new[schema.labels[j]] = float(matrix[is_new.argmax(), j])
        if new and schema.missing == "error":
            label, level = new.popitem()
            raise ValueError(f"The factor {label!r} has the level {level:g}, not seen at fit.")
        if new:
            message = f"X has levels that the fit did not see, in {list(new)}. Those rows get "
            warn(message + "the forecast of an average level.")
        return matrix

    def _known_levels(self) -> list[tuple[int | None, Floats | None]]:
        known = [(margin.column, margin.levels) for margin in self._function.space.margins]
        for part in labelled_effects(self._model).values():
            known += zip(part.grouping.columns, part.grouping.distinct, strict=True)
        return known

    def _along_axis(self, X: Table) -> Floats:
        return self._model.eta(self._read_table(X), self._threads)

    def _estimate(self, function: FittedFunction, columns: list[Floats], rows: int) -> Estimate:
        return function.estimate(columns, rows, self._threads)

    def _relative(self, reference: list[Floats]) -> FittedFunction:
        return self._function.less_section(reference)

    def _component(self, term: Term) -> FittedFunction:
        return self._function.components[term]

    def _labelled_terms(self) -> dict[str, Term]:
        space, labelled = self._function.space, {}
        for term in estimated_terms(space, self._model.cancelled):
            label = ":".join(space.margins[j].label for j in self._named(term)) or "constant"
            while label in labelled:
                label += "'"
            labelled[label] = term
        return labelled

    def _named(self, term: Term) -> Term:
        """The margins of a term that its label shows."""
        return term

    @property
    def _error_freedom(self) -> float:
        """The degrees of freedom of the standard errors."""
        return (self._model.clusters or np.inf) - 1

    def _slope_notes(self) -> list[str]:
        lines = [margin.label for margin in self._function.space.margins if margin.kind == "linear"]
        table = (
            self.coef_table().columns if lines else dict.fromkeys(("column", "coef", "std err"), ())
        )
        rows = zip(table["column"], table["coef"], table["std err"], strict=True)
        return [f"Slope of {k}: {v:.4g}, standard error {e:.4g}." for k, v, e in rows if k in lines]

    def _fit_notes(self) -> list[str]:
        fit = self._model
        value = (
            f"Log-likelihood {fit.log_likelihood:.6g} on {fit.parameters:.4g} degrees of freedom."
        )
        return [*size_notes(fit), f"{value} AIC {fit.aic:.6g}."]


def _is_cycle(variable: object) -> bool:
    """Whether it names a phase of the calendar, as in "date: weekday"."""
    return isinstance(variable, str) and variable.partition(": ")[2] in CYCLES
