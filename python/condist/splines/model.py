"""What every spline estimator shares: the fit, the fitted function and its components."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import wraps
from inspect import cleandoc
from numbers import Real
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike
from tqdm.auto import tqdm

from condist._blas import serial_blas
from condist._estimator import Estimator, Fit, all_or_nothing
from condist._summary import Summary
from condist._threads import thread_count
from condist._typing import Floats, Table
from condist.data import KeptRows, as_floats
from condist.splines.anova import Estimate, FittedFunction
from condist.splines.layout import Column, Layout, check_unambiguous
from condist.splines.smoothing import Penalty
from condist.splines.solver import Objective, maximise
from condist.splines.space import Derivatives, Space, Term
from condist.splines.training import Training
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


def spline_fit(fit: Fit) -> Fit:
    """Wrap the ``fit`` of a spline model."""

    @wraps(fit)
    def checked(self: "SplineModel", *args: Any, **kwargs: Any) -> Any:
        if not (self.terms is None or isinstance(self.terms, Terms)):
            raise TypeError(f"terms must be None or made with condist.terms, not {self.terms!r}.")
        is_number = isinstance(self.penalty, Real) and 0 <= float(self.penalty) < 1e100
        if not (is_number or (isinstance(self.penalty, str) and self.penalty == "auto")):
            raise ValueError(f"penalty must be 'auto' or a number from 0 up, not {self.penalty!r}.")
        with serial_blas():
            return fit(self, *args, **kwargs)

    return all_or_nothing(cast(Fit, checked))


class SplineModel(Estimator, ABC):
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
        return self._estimate(self._function_, columns, rows)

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
        self._check_fitted()
        terms, slices = self._labelled_terms(), self._function_.space.slices
        sizes = [self._component(term).root_mean_squares() for term in terms.values()]
        columns: dict[str, Sequence[Any]] = {
            "term": list(terms),
            "parameters": [slices[term].stop - slices[term].start for term in terms.values()],
            "edf": [round(self._freedom_[slices[term]].sum(), 2) + 0.0 for term in terms.values()],
            "rms effect": [effect for effect, _ in sizes],
            "rms error": [error for _, error in sizes],
        }
        fit = f"Log-likelihood {self.log_likelihood_:.6g} on {self.edf_:.4g} degrees of freedom."
        title = f"{type(self).__name__}: the {self._eta_name}"
        return Summary(title, columns, [*self._slope_notes(), fit])

    # Fitting

    @property
    def _threads(self) -> int:
        return thread_count(self.n_jobs)

    def _read_training(self, X: Table, weights: ArrayLike | None) -> tuple[Training, KeptRows]:
        matrix, kept_weights, kept = self._learn_table(X, weights)
        if self.terms is not None:
            check_unambiguous(self.terms, self._schema_.labels)
        return Training.of(self._schema_, matrix, kept_weights), kept

    def _lay_out(
        self, terms: Terms, columns: list[Column], size: float, role: Role | None = None
    ) -> tuple[Space, list[Floats]]:
        """The space, and each margin's training values. A ``role`` names the last column."""
        labels = [column.label for column in (columns[:-1] if role else columns)]
        layout = Layout.find(terms, labels, role, len(labels) if role else None)
        space = layout.build(columns, size, self.penalty != 0, self._threads)
        self.terms_, self._layout_ = terms, layout
        self.knots_ = {m.label: m.breaks[1:-1].copy() for m in space.margins if m.kind == "spline"}
        return space, [columns[position].values for position in layout.positions]

    def _cancels(self, space: Space, term: Term) -> bool:
        """Whether the likelihood does not depend on a term."""
        return False

    def _solve(
        self, space: Space, objective: Objective, gram: Floats
    ) -> tuple[FittedFunction, float]:
        """The maximiser and the maximum. ``gram`` sums products of basis functions by row."""
        terms = [term for term in space.slices if not self._cancels(space, term)]
        free, size = space.positions(terms), space.dimension
        entries = np.add.outer(free * size, free)

        def embed(values: Floats) -> Floats:
            full = np.zeros(size)
            full[free] = values
            return full

        with _progress(self.verbose, type(self).__name__) as advance:

            def evaluate(coefficients: Floats, full: bool) -> Derivatives:
                advance()
                at = objective.evaluate(embed(coefficients), full)
                if len(free) == size:
                    return at
                information = at.information.take(entries) if full else at.information
                return Derivatives(at.value, at.gradient[free], information)

            solution = maximise(
                replace(objective, evaluate=evaluate, start=objective.start[free]),
                Penalty.of(space, terms),
                None if self.penalty == "auto" else float(self.penalty),
            )
        covariance = np.zeros((size, size))
        covariance.put(entries, solution.covariance)
        self._freedom_, self.edf_ = embed(solution.freedom), float(solution.freedom.sum())
        coefficients = embed(solution.coefficients)
        return FittedFunction(space, coefficients, covariance, gram / gram[0, 0]), solution.value

    def _keep(self, function: FittedFunction, log_likelihood: float) -> None:
        self._function_, self.log_likelihood_ = function, float(log_likelihood)

    # Evaluating

    @property
    @abstractmethod
    def _eta_name(self) -> str:
        """What eta is, in a few words."""

    def _covariates(self, X: Table) -> tuple[list[Floats], int]:
        """The values of each margin that is a column of X, and the number of rows."""
        matrix = self._read_table(X)
        return [matrix[:, j] for j in self._layout_.positions if j < matrix.shape[1]], len(matrix)

    def _points(self, X: Table, at: ArrayLike | None) -> tuple[list[Floats], int]:
        """`_covariates`, followed by the time or the response if eta has one."""
        columns, rows = self._covariates(X)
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
        columns, rows = self._covariates(X)
        return self._function_.along_axis(columns, rows, self._threads)

    def _training_columns(self, data: Training) -> list[Floats]:
        return [data.columns[j].values for j in self._layout_.positions if j < len(data.columns)]

    def _along_training_rows(self, data: Training) -> Floats:
        return self._function_.along_axis(self._training_columns(data), data.rows, self._threads)

    def _estimate(self, function: FittedFunction, columns: list[Floats], rows: int) -> Estimate:
        return function.estimate(columns, rows, self._threads)

    def _component(self, term: Term) -> FittedFunction:
        return self._function_.components[term]

    def _labelled_terms(self) -> dict[str, Term]:
        space, labelled = self._function_.space, {}
        for term in space.slices:
            if not self._cancels(space, term):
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
                and (margin := self._function_.space.margins[term[0]]).kind == "linear"
            ):
                # A centred line is a multiple of one function, so its error scales with it.
                values, errors = self._component(term).estimate([margin.breaks], 2, 1)
                slope, error = np.array([np.diff(values)[0], errors.sum()]) / np.diff(margin.breaks)
                notes.append(f"Slope of {label}: {slope:.4g}, standard error {error:.4g}.")
        return notes


@contextmanager
def _progress(is_shown: bool, name: str) -> Iterator[Callable[[], object]]:
    """A function that counts one pass over the data."""
    if is_shown:
        with tqdm(desc=name, unit=" passes") as bar:
            yield bar.update
    else:
        # Even a disabled bar starts a monitoring thread.
        yield lambda: None
