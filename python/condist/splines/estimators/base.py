"""What every spline estimator shares: the fit, the fitted function and its components."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from inspect import cleandoc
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
from condist.data import as_floats, check_share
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
from condist.splines.space.layout import check_unambiguous
from condist.splines.space.tensor import Term
from condist.storage.migrations import State
from condist.terms import Role, Terms

_SHARED_DOC = """terms : Terms, optional
        The space, written with `condist.terms`. The default is described above.
    penalty : "auto" or float, default="auto"
        "auto" chooses a roughness penalty for each term by marginal likelihood. 0 is plain maximum
        likelihood, and raises `NoMaximumError` if there is no maximum. A positive number is one
        strength for all terms.
    n_jobs : int, optional
        The number of threads, by default all usable cores. It does not change the result.
    verbose : bool, default=False
        Whether to show a progress bar."""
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
            text = cleandoc(cls.__doc__).replace("{parameters}", cleandoc(_SHARED_DOC))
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

    def _select(self, likelihood: Likelihood[Any], terms: Terms | None = None) -> Fit[Any]:
        if self.terms is not None:
            check_unambiguous(self.terms, likelihood.data.schema.labels)
        return select(likelihood, terms or self.terms, self._strength)

    def _attributes(self, model: Fit[Context]) -> State:
        splines = [margin for margin in model.function.space.margins if margin.kind == "spline"]
        return super()._attributes(model) | {
            "terms_": model.terms,
            "knots_": {margin.label: margin.breaks[1:-1].copy() for margin in splines},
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


class CentralIntervals:
    """Mixin for the spline models that predict distributions."""

    @abstractmethod
    def predict_distribution(self, X: Table) -> Distributions: ...

    def predict_interval(self, X: Table, coverage: float = 0.9) -> Floats:
        """The central interval of each predicted distribution, of shape ``(n, 2)``."""
        check_share(coverage, "coverage")
        return self.predict_distribution(X).quantiles([(1 - coverage) / 2, (1 + coverage) / 2])
