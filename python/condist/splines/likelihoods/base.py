"""What all likelihoods share: their clusters, and the way from an objective to a fit."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from condist import _core
from condist._typing import Floats
from condist.data import Dataset
from condist.sampling.clusters import Clusters
from condist.sampling.sandwich import Labels, cluster_meat, cluster_shares, summing_labels
from condist.sampling.sizes import is_equally_weighted, weight_effect
from condist.splines.likelihoods.fit import Cancelled, Fit, Maximum, estimated_terms
from condist.splines.solver.ascent import Evaluate
from condist.splines.solver.evidence import Meat, Sandwich, maximise_robustly
from condist.splines.solver.monotone import constrained, monotone_steps
from condist.splines.solver.newton import Objective, maximise
from condist.splines.solver.penalty import Penalty
from condist.splines.solver.pilot import piloted
from condist.splines.solver.unbounded import ratio_statistics, unbounded_note
from condist.splines.space.function import FittedFunction
from condist.splines.space.grouping import Grouping
from condist.splines.space.tensor import Derivatives, Space
from condist.splines.space.variables import Variable, covariates
from condist.terms import Role, Terms, added

#: One strength for all terms, or None to choose one for each from the data.
type Strength = float | None
#: The gradient of each cluster's log-likelihood at some coefficients, a row for each.
type ClusterScores = Callable[[Floats, Labels], Floats]
#: At some coefficients, each cluster's information along its own row of other coefficients.
type ClusterCurvatures = Callable[[Floats, Floats, Labels], Floats]


class Runner(NamedTuple):
    """How passes over the rows are run. It changes no result."""

    threads: int = 1
    on_pass: Callable[[], object] = lambda: None


@dataclass(frozen=True)
class Likelihood[Context](ABC):
    """The log-likelihood of some data, as a concave function of one function, eta."""

    data: Dataset
    runner: Runner
    #: Whether the user's terms have random effects, which then say how the rows depend.
    states_effects: bool = field(default=False, kw_only=True)
    #: Whether it has `fit_mixed`.
    takes_effects: ClassVar[bool] = False
    cancelled: ClassVar[Cancelled] = "nothing"
    #: The name in terms of the last variable, if that is no column of X.
    role: ClassVar[Role | None] = None

    @abstractmethod
    def fit(self, space: Space, penalty: Strength) -> Fit[Context]:
        """The penalised maximum in a space."""

    def fit_mixed(self, space: Space, penalty: Strength, groupings: list[Grouping]) -> Fit[Context]:
        """`fit` with random effects beside the space."""
        raise NotImplementedError

    @cached_property
    def variables(self) -> list[Variable]:
        """What terms may name."""
        return covariates(self.data)

    @property
    def size(self) -> float:
        """The number of observations that inform the fit, which sets that of the knots."""
        return self.data.size

    @property
    def events(self) -> float:
        """How many of the observations show the rarest kind of outcome."""
        return self.size

    @property
    def reserved(self) -> tuple[int, ...]:
        """The columns that have a role of their own, and take no default term."""
        return self.data.schema.complete

    @property
    def axis_width(self) -> int:
        """About how many times the axis multiplies the cost of a covariate's function."""
        return 1

    @property
    def outcome(self) -> Floats:
        """A number for each row, against which columns can be screened."""
        return self.data.target

    @cached_property
    def clusters(self) -> Clusters | None:
        if self.states_effects and self.data.groups is None:
            return None
        return Clusters.of(self._compared_rows)

    @property
    def _compared_rows(self) -> Dataset:
        """The rows among which repeats are sought."""
        return self.data

    @cached_property
    def is_nominal(self) -> bool:
        """Whether the likelihood counts each observation once, as an independent one."""
        return self.clusters is None and is_equally_weighted(self.data)

    @property
    def independent_share(self) -> float:
        """A cautious ratio of the independent observations to the nominal ones."""
        return 1 / max(self.clusters.rows_each if self.clusters else 1, self._weight_effect)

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

    def _flat_design(self, space: Space, axis: Floats) -> _core.SplineDesign:
        columns = [*space.columns(self.data.matrix), axis]
        return space.flat.design(columns, len(self.data), self.runner.threads)

    def _cluster_sandwich(
        self, scores: ClusterScores, curvatures: ClusterCurvatures
    ) -> Sandwich | None:
        """For rows that are single observations, however weighted. None if they are nominal."""
        if self.is_nominal:
            return None
        kish = self._weight_effect

        def meat(coefficients: Floats, bread: Floats, edf: float) -> tuple[Floats, float]:
            labels = self._summing_labels(len(coefficients))
            sums, shares = scores(coefficients, labels), cluster_shares(self.data, labels)
            own = cluster_meat(
                sums, shares, bread, lambda pulls: curvatures(coefficients, pulls, labels)
            )
            return own, kish

        return Sandwich(meat, kish * self._first_cluster_effect)

    @property
    def _first_cluster_effect(self) -> float:
        """As if a cluster's rows were copies, up to a few, since too little would interpolate."""
        return min(self.clusters.rows_each, 4) if self.clusters else 1

    def _summing_labels(self, width: int) -> Labels:
        return summing_labels(self.clusters, len(self.data), width)

    @cached_property
    def _weight_effect(self) -> float:
        return weight_effect(self.data)

    def _maximise(
        self,
        space: Space,
        objective: Objective,
        gram: Floats,
        penalty: Strength,
        sandwich: Sandwich | None = None,
    ) -> Maximum:
        """``gram`` sums the products of basis functions over the rows."""
        terms = estimated_terms(space, self.cancelled)
        free, size = space.positions(terms), space.dimension
        is_whole, entries = len(free) == size, np.ix_(free, free)

        def embed(values: Floats) -> Floats:
            if is_whole:
                return values
            full = np.zeros((size,) * values.ndim)
            full[entries if values.ndim == 2 else free] = values
            return full

        def on_free(evaluate: Evaluate) -> Evaluate:
            def reduced(coefficients: Floats, full: bool) -> Derivatives:
                self.runner.on_pass()
                at = evaluate(embed(coefficients), full)
                if is_whole:
                    return at
                information = at.information[entries] if full else at.information
                return Derivatives(at.value, at.gradient[free], information)

            return reduced

        reduced = replace(
            objective, evaluate=on_free(objective.evaluate), start=objective.start[free]
        )
        # A dispersion takes an observation too.
        room = self.size - (objective.least_dispersion == 0)
        shrinkage, some = Penalty.of(space, terms, room), objective.restricted
        # A pilot takes its rows to be independent, which a sparse sample makes them.
        if some is not None and is_equally_weighted(self.data) and objective.guess is None:
            reduced = piloted(
                reduced, lambda rows: on_free(some(rows)), len(self.data), shrinkage, penalty
            )
        if sandwich is None:
            found = maximise(reduced, shrinkage, penalty)
        else:

            def meat(coefficients: Floats, bread: Floats, edf: float) -> Meat:
                whole = Meat(*sandwich.meat(embed(coefficients), embed(bread), edf))
                return whole._replace(matrix=whole.matrix[entries])

            found = maximise_robustly(reduced, replace(sandwich, meat=meat), shrinkage, penalty)
        highest = [free.searchsorted(space.positions([t])) for t in terms if t in space.products]
        ratios = np.full(size, np.nan)
        ratios[free] = ratio_statistics(reduced, found, shrinkage, highest)
        price: float = np.vdot(found.covariance, found.information) / found.scale
        price = price / edf if sandwich and (edf := found.freedom.sum()) > 0 else 1
        if len(steps := monotone_steps(space)):
            found = constrained(reduced, found, steps[:, free])
        covariance = embed(found.covariance + found.smoothing_error)
        precisions = np.maximum(found.diagonal + np.zeros(len(free)), 1e-100)
        units = min(len(self.clusters or self.data), self.data.size / self._weight_effect)
        return Maximum(
            FittedFunction(space, embed(found.coefficients), covariance, gram / gram[0, 0]),
            embed(found.freedom),
            found.value,
            found.scale,
            found.log_strengths,
            prior_variances=embed(found.scale / precisions),
            clusters=None if sandwich is None else float(max(units, 2)),
            cluster_effect=found.cluster_effect,
            relative_price=float(price),
            ratio_statistics=None if np.isnan(ratios).all() else ratios,
        )

    def _fitted(self, found: Maximum, value: float, context: Context, *notes: str) -> Fit[Context]:
        """The fit whose log-likelihood is ``value``, under the weights that the data hold."""
        if found.clusters:
            clustering = [self.clusters.note] if self.clusters else []
            notes = (*clustering, "The errors are sandwich estimates.", *notes)
        if found.ratio_statistics is not None:
            notes = (*notes, unbounded_note(found.function.space, found.ratio_statistics))
        return Fit(
            self.data.schema,
            found.function,
            self.cancelled,
            found.freedom,
            self.data.weight_unit * value,
            context,
            notes=notes,
            design_effect=found.phi,
            weight_unit=self.data.weight_unit,
            clusters=found.clusters,
            cluster_effect=found.cluster_effect,
            log_strengths=found.log_strengths,
            relative_price=found.relative_price,
            prior_variances=found.prior_variances,
            ratio_statistics=found.ratio_statistics,
        )
