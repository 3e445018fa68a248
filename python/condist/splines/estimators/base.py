"""What every spline estimator shares: the fit, the fitted function and its components."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from inspect import cleandoc, signature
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
from condist.data import Dataset, as_floats, check_share
from condist.distributions import Distributions
from condist.splines.likelihoods.base import (
    Context,
    Fit,
    Likelihood,
    Runner,
    Strength,
    estimated_terms,
)
from condist.splines.selection.search import select
from condist.splines.space.function import Estimate, FittedFunction
from condist.splines.space.layout import check_unambiguous, position_of
from condist.splines.space.tensor import Term
from condist.storage.migrations import State
from condist.terms import Role, Terms

_PARAMETERS = {
    "terms": """Terms, optional
    The space, written with `condist.terms`. The default is described above.""",
    "penalty": """\"auto" or float, default="auto"
    "auto" chooses a roughness penalty for each term by marginal likelihood. 0 is plain maximum
    likelihood, and raises `NoMaximumError` if there is no maximum. A positive number is one
    strength for all terms.""",
    "n_jobs": """int, optional
    The number of threads, by default all usable cores. It does not change the result.""",
    "verbose": """bool, default=False
    Whether to show a progress bar.""",
    "missing": """{"indicate", "error"}, default="indicate"
    Whether a missing covariate is information, or is refused, as a new category then is too.""",
    "weight_type": """{"relative", "frequency"}, default="relative"
    Whether the scale of ``sample_weight`` has no effect, or the weights count copies of rows.""",
    "time": """\"auto", column or None, default="auto"
    The column that orders the rows, so that smoothing and errors allow for dependence between
    neighbours. "auto" is the first complete column of dates, if there is one.""",
}
_FITTED_DOC = """terms_ : Terms
        The terms that were fitted.
    knots_ : dict
        The interior knots of each spline, by its variable's name.
    log_likelihood_ : float
        The weighted sum over the data, without the penalty.
    edf_ : float
        The effective degrees of freedom. With ``penalty=0`` it is the rank of the space."""


class SplineModel(Estimator[Fit[Context]], ABC):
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
            taken = signature(cls.__init__).parameters
            shared = "\n".join(f"{k} : {text}" for k, text in _PARAMETERS.items() if k in taken)
            text = cleandoc(cls.__doc__).replace("{parameters}", shared)
            cls.__doc__ = text.replace("{attributes}", cleandoc(_FITTED_DOC))

    def predict_eta(self, X: Table, at: ArrayLike | None = None) -> Estimate:
        """The fitted function on the link scale, with standard errors.

        Parameters
        ----------
        X : table of n rows
        at : float or array of shape (n,), optional
            The time or the response, for a model whose function has one.

        Returns
        -------
        Estimate
            The arrays ``value`` and ``standard_error``. A penalised fit's errors are Bayesian, so
            they allow for the bias of smoothing.
        """
        columns, rows = self._points(X, at)
        return self._estimate(self._function, columns, rows)

    def components(self, X: Table, at: ArrayLike | None = None) -> dict[str, Estimate]:
        """The empirical ANOVA decomposition at some points, given as for `predict_eta`.

        Over the training rows, each component is orthogonal to the spaces of all proper subsets of
        its term, so a main effect has mean zero. The components sum to eta.

        Returns
        -------
        dict
            An `Estimate` for "constant" and for each term, such as "age" and "age:stage".
        """
        columns, rows = self._points(X, at)
        return {
            label: self._estimate(self._component(term), [columns[j] for j in term], rows)
            for label, term in self._labelled_terms().items()
        }

    def summary(self) -> Summary:
        """A table of the terms, with the size of each component over the training rows."""
        terms, slices = self._labelled_terms(), self._function.space.slices
        sizes = [self._component(term).root_mean_squares() for term in terms.values()]
        columns: dict[str, Sequence[Any]] = {
            "term": list(terms),
            "parameters": [slices[term].stop - slices[term].start for term in terms.values()],
            "edf": [
                round(self._model.freedom[slices[term]].sum(), 2) + 0.0 for term in terms.values()
            ],
            "rms effect": [effect for effect, _ in sizes],
            "rms error": [error for _, error in sizes],
        }
        value, edf = self._model.log_likelihood, self._model.edf
        fit = f"Log-likelihood {value:.6g} on {edf:.4g} degrees of freedom."
        title = f"{type(self).__name__}: the {self._eta_name}"
        return Summary(title, columns, [*self._slope_notes(), *self._model.notes, fit])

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
        return super()._dataset(X, y, sample_weight, **{"uses": uses} | options)

    def _used_columns(self, labels: list[str]) -> list[int]:
        assert self.terms is not None
        check_unambiguous(self.terms, labels)
        # An indicator needs the column that it marks.
        marks = {f"{label} is missing": j for j, label in enumerate(labels)}
        return [
            marks[spec.variable] if spec.variable in marks else position_of(spec, labels)
            for spec in self.terms.specs
            if not isinstance(spec.variable, Role)
        ]

    def _select(self, likelihood: Likelihood[Any], terms: Terms | None = None) -> Fit[Any]:
        return select(likelihood, terms or self.terms, self._strength)

    def _attributes(self, model: Fit[Context]) -> State:
        splines = [margin for margin in model.function.space.margins if margin.kind == "spline"]
        return super()._attributes(model) | {
            "terms_": model.terms,
            "knots_": {margin.label: margin.edges[1:-1] for margin in splines},
            "log_likelihood_": float(model.log_likelihood),
            "edf_": model.edf,
        }

    # Evaluating

    @property
    @abstractmethod
    def _eta_name(self) -> str:
        """What eta is, in a few words."""

    @property
    def _function(self) -> FittedFunction:
        return self._model.function

    def _points(self, X: Table, at: ArrayLike | None) -> tuple[list[Floats], int]:
        """The values of each margin, and the number of rows."""
        matrix = self._read_table(X)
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
        for margin in self._function.space.margins:
            j, levels = margin.column, margin.levels
            if j is None or levels is None or schema.levels[j] is not None:
                continue
            if (is_new := ~np.isin(matrix[:, j], levels)).any():
                new[margin.label] = float(matrix[is_new.argmax(), j])
        if new and schema.missing == "error":
            label, level = new.popitem()
            raise ValueError(f"The factor {label!r} has the level {level:g}, not seen at fit.")
        if new:
            message = f"X has levels that the fit did not see, in {list(new)}. Those rows get "
            warnings.warn(message + "the forecast of an average level.", stacklevel=4)
        return matrix

    def _along_axis(self, X: Table) -> Floats:
        return self._function.along_axis(self._read_table(X), self._threads)

    def _estimate(self, function: FittedFunction, columns: list[Floats], rows: int) -> Estimate:
        return function.estimate(columns, rows, self._threads)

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

    def _slope_notes(self) -> list[str]:
        notes = []
        for label, term in self._labelled_terms().items():
            if (
                len(term) == 1
                and (margin := self._function.space.margins[term[0]]).kind == "linear"
            ):
                # A centred line is a multiple of one function, so its error scales with it.
                values, errors = self._component(term).estimate([margin.breaks], 2, 1)
                slope, error = np.array([np.diff(values)[0], errors.sum()]) / np.diff(margin.breaks)
                notes.append(f"Slope of {label}: {slope:.4g}, standard error {error:.4g}.")
        return notes


class CovariateModel(SplineModel[Context]):
    """Base of the spline models of a response, given covariates."""

    # For a subclass that was saved before these were parameters.
    missing, weight_type = "indicate", "relative"
    time: str | int | None = "auto"

    def __init__(
        self,
        terms: Terms | None = None,
        penalty: float | str = "auto",
        n_jobs: int | None = None,
        *,
        verbose: bool = False,
        missing: str = "indicate",
        weight_type: str = "relative",
        time: str | int | None = "auto",
    ) -> None:
        super().__init__(terms, penalty, n_jobs, verbose=verbose)
        self.missing = missing
        self.weight_type = weight_type
        self.time = time


class CentralIntervals:
    """Mixin for the spline models that predict distributions."""

    @abstractmethod
    def predict_distribution(self, X: Table) -> Distributions: ...

    def predict_interval(self, X: Table, coverage: float = 0.9) -> Floats:
        """The central interval of each predicted distribution, of shape ``(n, 2)``."""
        check_share(coverage, "coverage")
        return self.predict_distribution(X).quantiles([(1 - coverage) / 2, (1 + coverage) / 2])
