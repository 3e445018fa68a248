"""Proportional hazards by partial likelihood: eta is the log hazard ratio."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from condist._typing import Floats, Table
from condist.data import check_choice
from condist.distributions.proportional import ProportionalHazardsDistributions
from condist.splines.estimators.survival import SurvivalModel
from condist.splines.likelihoods.base import Fit
from condist.splines.likelihoods.cox import LARGEST_LOG, Baseline, Cox
from condist.splines.likelihoods.risk_sets import RiskSets
from condist.splines.space.function import Estimate
from condist.storage.migrations import State
from condist.terms import Terms


class SplineCox(SurvivalModel[Baseline], kind="spline_cox"):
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
        missing: str = "indicate",
        weight_type: str = "relative",
        time: str | int | None = "auto",
    ) -> None:
        super().__init__(
            terms,
            penalty,
            n_jobs,
            verbose=verbose,
            missing=missing,
            weight_type=weight_type,
            time=time,
        )
        self.ties = ties

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the model to ``y`` from `survival_target`, or to a scikit-survival array.

        Rows with the same entry in ``groups`` belong together, for smoothing and errors.
        """
        check_choice(self.ties, "ties", ("efron", "breslow"))
        with self._running() as runner:
            data, rows = self._read_survival(X, y, sample_weight, groups)
            return self._adopt(self._select(Cox(data, runner, rows, self.ties)))

    def predict_eta(
        self, X: Table, at: ArrayLike | None = None, *, relative_to: Table | None = None
    ) -> Estimate:
        """The log hazard ratio with standard errors, against the baseline or one given row."""
        columns, rows = self._points(X, at)
        function = self._function
        if relative_to is not None:
            reference, count = self._points(relative_to, None)
            if count != 1:
                raise ValueError(f"relative_to must be a table of one row, but has {count}.")
            sums = function.space.design(reference, 1, 1).sums(np.ones(1), None)[1]
            function = function.less_mean(function.space.from_local_sums(sums))
        return self._estimate(function, columns, rows)

    def predict_hazard_ratio(self, X: Table) -> Floats:
        """Each row's hazard relative to the baseline: the exponential of eta."""
        return np.exp(np.clip(self._along_axis(X)[:, 0], -LARGEST_LOG, LARGEST_LOG))

    def predict_distribution(self, X: Table) -> ProportionalHazardsDistributions:
        """The time to the first event for each row of X, with its covariates held fixed."""
        risks, baseline = self.predict_hazard_ratio(X), self._model.context
        return ProportionalHazardsDistributions(
            baseline.origin, baseline.times, np.append(0, baseline.cumulative_hazard), risks
        )

    def score(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Breslow's log partial likelihood per row, above that of no effects. Higher is better."""
        eta = self._along_axis(X)[:, 0]
        rows, shares = self._read_scored(y, sample_weight, len(eta))
        if not shares @ rows.event:
            return 0.0
        sets = RiskSets(rows, shares, "breslow")
        return float(sets.sweep(eta[sets.rows]).value - sets.sweep(np.zeros(len(sets.rows))).value)

    def _attributes(self, model: Fit[Baseline]) -> State:
        return super()._attributes(model) | {
            "event_times_": model.context.times.copy(),
            "baseline_cumulative_hazard_": model.context.cumulative_hazard.copy(),
            "baseline_survival_": np.exp(-model.context.cumulative_hazard),
        }
