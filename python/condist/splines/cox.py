"""Proportional hazards by partial likelihood: eta is the log hazard ratio."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from condist._typing import Floats, Table
from condist.data import check_choice
from condist.distributions.proportional import ProportionalHazardsDistributions
from condist.splines.anova import Estimate
from condist.splines.model import spline_fit
from condist.splines.risk_sets import RiskSets
from condist.splines.solver import Objective
from condist.splines.space import Derivatives, Space, Term, multiply
from condist.splines.survival import SurvivalModel
from condist.splines.training import added
from condist.terms import Terms

#: Past this, the product of a hazard ratio and the baseline could overflow.
_LARGEST_LOG = 350


class SplineCox(SurvivalModel):
    """Cox's proportional hazards model, with splines of the covariates.

    The default space has a spline or factor of each column. Eta has mean zero over the training
    rows, so the baseline is that of an average row. A survival curve is unknown after the last
    event, so a mean or a quantile that lies beyond it is ``inf``.

    Parameters
    ----------
    {parameters}
    ties : {"efron", "breslow"}, default="efron"
        How the partial likelihood treats events at the same time.

    Attributes
    ----------
    event_times_, baseline_cumulative_hazard_, baseline_survival_ : array
        The distinct times of events, and the baseline curves there.
    {attributes}

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x = rng.random((20_000, 1))
    >>> time = rng.exponential(np.exp(-2 * x[:, 0]))
    >>> model = SplineCox().fit(x, survival_target(np.minimum(time, 1), time < 1))
    >>> np.log(model.predict_hazard_ratio([[0.25], [0.75]])).round(1)
    array([-0.5,  0.5])
    """

    _eta_name = "log hazard ratio"

    def __init__(
        self,
        terms: Terms | None = None,
        penalty: float | str = "auto",
        n_jobs: int | None = None,
        *,
        ties: str = "efron",
        verbose: bool = False,
    ) -> None:
        super().__init__(terms, penalty, n_jobs, verbose=verbose)
        self.ties = ties

    @spline_fit
    def fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model to ``y`` from `survival_target`, or to a scikit-survival array."""
        check_choice(self.ties, "ties", ("efron", "breslow"))
        data, rows = self._read_survival(X, y, sample_weight)
        terms = self.terms or added(data.main_effects())
        space, columns = self._lay_out(terms, data.columns, data.total(rows.event))
        all_rows = space.design(columns, data.rows, self._threads)
        gram = space.from_local(all_rows.sums(data.counts, data.counts)).information
        sets = RiskSets(rows, data.counts, self.ties)
        design = space.design([c[sets.rows] for c in columns], len(sets.rows), self._threads)

        def evaluate(coefficients: Floats, full: bool) -> Derivatives:
            sweep = sets.sweep(multiply(design, space.to_local(coefficients))[:, 0])
            _, gradient, information = design.sums(
                sets.events - sweep.expected, sweep.expected if full else None
            )
            for correction in sweep.corrections if full else ():
                information -= design.running_outer_products(*correction)
            return space.from_local((sweep.value, gradient, information))

        objective = Objective(evaluate, np.zeros(space.dimension), data.size)
        function, value = self._solve(space, objective, gram)
        function = function.less_mean(function.inner_product[0])
        # Risk sets are sums of weights, so their unit enters the logarithm too.
        self._keep(function, data.unit * (value - data.total(rows.event) * np.log(data.unit)))

        sweep = sets.sweep(multiply(design, function.local)[:, 0])
        self._origin_, self.event_times_ = float(rows.start.min()), sets.times
        logs = np.log(np.maximum(np.cumsum(sweep.jumps[::-1]), 1e-300)) - sweep.level
        self.baseline_cumulative_hazard_ = np.exp(np.minimum(logs, _LARGEST_LOG))
        self.baseline_survival_ = np.exp(-self.baseline_cumulative_hazard_)
        return self

    def predict_eta(
        self, X: Table, at: ArrayLike | None = None, *, relative_to: Table | None = None
    ) -> Estimate:
        """The log hazard ratio with standard errors, against the baseline or one given row."""
        columns, rows = self._points(X, at)
        function = self._function_
        if relative_to is not None:
            reference, count = self._covariates(relative_to)
            if count != 1:
                raise ValueError(f"relative_to must be a table of one row, but has {count}.")
            sums = function.space.design(reference, 1, 1).sums(np.ones(1), None)[1]
            function = function.less_mean(function.space.from_local_sums(sums))
        return self._estimate(function, columns, rows)

    def predict_hazard_ratio(self, X: Table) -> Floats:
        """Each row's hazard relative to the baseline: the exponential of eta."""
        return np.exp(np.clip(self._along_axis(X)[:, 0], -_LARGEST_LOG, _LARGEST_LOG))

    def predict_distribution(self, X: Table) -> ProportionalHazardsDistributions:
        """The time to the first event for each row of X, with its covariates held fixed."""
        risks = self.predict_hazard_ratio(X)
        baseline = np.append(0, self.baseline_cumulative_hazard_)
        return ProportionalHazardsDistributions(
            self._origin_, self.event_times_.copy(), baseline, risks
        )

    def score(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Breslow's log partial likelihood per row, above that of no effects. Higher is better."""
        eta = self._along_axis(X)[:, 0]
        rows, shares = self._read_scored(y, sample_weight, len(eta))
        if not shares @ rows.event:
            return 0.0
        sets = RiskSets(rows, shares, "breslow")
        return float(sets.sweep(eta[sets.rows]).value - sets.sweep(np.zeros(len(sets.rows))).value)

    def _cancels(self, space: Space, term: Term) -> bool:
        return term == ()
