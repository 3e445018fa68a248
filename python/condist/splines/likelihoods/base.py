"""What all likelihoods share, and the value that a fit is."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from condist import _core
from condist._typing import Floats
from condist.data import Dataset, Schema
from condist.splines.solver.newton import Objective, maximise
from condist.splines.solver.smoothing import Penalty
from condist.splines.space.function import FittedFunction
from condist.splines.space.tensor import Derivatives, Space, Term
from condist.splines.space.variables import Variable, covariates
from condist.storage import Record
from condist.terms import Role, Terms, added

Context = TypeVar("Context")
#: Which terms a likelihood does not depend on. The "covariates" are all terms without the axis.
Cancelled: TypeAlias = Literal["nothing", "constant", "covariates"]
#: One strength for all terms, or None to choose one for each from the data.
Strength: TypeAlias = float | None


@dataclass(frozen=True, eq=False)
class Fit(Record, Generic[Context], kind="spline_fit"):
    """A fitted spline model."""

    schema: Schema
    function: FittedFunction
    cancelled: Cancelled
    #: Each coefficient's share of the effective degrees of freedom.
    freedom: Floats
    log_likelihood: float
    #: What predictions need beside the function, such as a family or a baseline hazard.
    context: Context
    terms: Terms | None = None
    #: What was done to the data, in sentences for the summary.
    notes: tuple[str, ...] = ()

    @property
    def edf(self) -> float:
        return float(self.freedom.sum())


class Runner(NamedTuple):
    """How passes over the rows are run. It changes no result."""

    threads: int = 1
    on_pass: Callable[[], object] = lambda: None


@dataclass(frozen=True)
class Likelihood(ABC, Generic[Context]):
    """The log-likelihood of some data, as a concave function of one function, eta."""

    data: Dataset
    runner: Runner
    cancelled: ClassVar[Cancelled] = "nothing"
    #: The name in terms of the last variable, if that is no column of X.
    role: ClassVar[Role | None] = None
    #: With more columns, the default space takes lines, since time goes as the cube of its size.
    most_splines: ClassVar[int] = 150

    @abstractmethod
    def fit(self, space: Space, penalty: Strength) -> Fit[Context]:
        """The penalised maximum in a space."""

    @cached_property
    def variables(self) -> list[Variable]:
        """What terms may name."""
        return covariates(self.data)

    @property
    def size(self) -> float:
        """The number of observations that inform the fit, which sets that of the knots."""
        return self.data.size

    def default_terms(self, effects: list[Terms]) -> list[Terms]:
        """Default spaces from each column's main effect, with the largest first."""
        return [added(effects)]

    def completed(self, terms: Terms) -> Terms:
        """The terms with any that the context implies."""
        return terms

    def residuals(self, fit: Fit[Context]) -> Floats | None:
        """Each row's score in eta, of shape (predictors, rows), if the space may grow by them."""
        return None

    def _design(self, space: Space) -> _core.SplineDesign:
        return space.design(space.columns(self.data.matrix), len(self.data), self.runner.threads)

    def _joint_design(self, space: Space, axis: Floats) -> _core.SplineDesign:
        columns = [*space.columns(self.data.matrix), axis]
        return space.joint_design(columns, len(self.data), self.runner.threads)

    def _maximise(
        self, space: Space, objective: Objective, gram: Floats, penalty: Strength
    ) -> Fit[Any]:
        """A fit with the objective's value. ``gram`` sums products of basis functions by row."""
        terms = estimated_terms(space, self.cancelled)
        free, size = space.positions(terms), space.dimension
        entries = np.ix_(free, free)

        def embed(values: Floats) -> Floats:
            full = np.zeros(size)
            full[free] = values
            return full

        def evaluate(coefficients: Floats, full: bool) -> Derivatives:
            self.runner.on_pass()
            at = objective.evaluate(embed(coefficients), full)
            if len(free) == size:
                return at
            information = at.information[entries] if full else at.information
            return Derivatives(at.value, at.gradient[free], information)

        reduced = replace(objective, evaluate=evaluate, start=objective.start[free])
        solution = maximise(reduced, Penalty.of(space, terms), penalty)
        covariance = np.zeros((size, size))
        covariance[entries] = solution.covariance
        function = FittedFunction(
            space, embed(solution.coefficients), covariance, gram / gram[0, 0]
        )
        freedom = embed(solution.freedom)
        return Fit(self.data.schema, function, self.cancelled, freedom, solution.value, None)


def estimated_terms(space: Space, cancelled: Cancelled) -> list[Term]:
    """The terms of a space that do not cancel."""
    if cancelled == "covariates":
        return [term for term in space.slices if space.covariates_of(term) != term]
    return [term for term in space.slices if term or cancelled == "nothing"]
