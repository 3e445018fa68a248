"""Proportional hazards by partial likelihood: eta is the log hazard ratio."""

from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from condist._summary import Summary
from condist._typing import Floats, Table
from condist.data import check_choice
from condist.data.blank_rows import skips_blank_rows
from condist.data.schema import position_of
from condist.distributions.derived import ConcatenatedDistributions
from condist.distributions.proportional import ProportionalHazardsDistributions
from condist.risk_sets import RiskSets
from condist.splines.estimators.survival import SurvivalModel
from condist.splines.likelihoods.cox import LARGEST_LOG, Baseline, Cohort, Cox, stratum_starts
from condist.splines.likelihoods.cox_checks import proportionality_tests, relative_errors
from condist.splines.likelihoods.fit import Fit
from condist.storage import State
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
    strata : column, optional
        Each of its values has a baseline hazard of its own, and it takes no default term. A new
        value gets the baseline of all training rows together.

    Attributes
    ----------
    event_times_, baseline_cumulative_hazard_, baseline_survival_ : array
        The distinct times of events, and the baseline curves there. With strata, they follow
        one another, and ``event_strata_`` names each time's.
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
    # The plain sandwich goes with the normal distribution.
    _error_freedom = np.inf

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
        strata: str | int | None = None,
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
        self.strata = strata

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
            strata = self._strata_column(data.schema.labels[: data.schema.width])
            if strata is not None and data.schema.kinds[strata] == "unused":
                raise ValueError(f"The strata {self.strata!r} are missing, or differ in every row.")
            if strata in data.schema.gaps:
                raise ValueError(
                    f"The strata {self.strata!r} are numbers with gaps. Make them text."
                )
            return self._adopt(self._select(Cox(data, runner, rows, self.ties, strata)))

    def predict_hazard_ratio(self, X: Table) -> Floats:
        """Each row's hazard relative to the baseline: the exponential of eta."""
        return self._risks(self._read_table(X))

    def predict_distribution(
        self, X: Table
    ) -> ProportionalHazardsDistributions | ConcatenatedDistributions:
        """The time to the first event for each row of X, with its covariates held fixed."""
        return self._forecast(self._read_table(X))

    def test_proportional_hazards(self) -> Summary:
        """Test whether each term's effect changes over time, as R's ``cox.zph`` does.

        It is the score test of Grambsch and Therneau (1994) on the Kaplan-Meier scale of time. A
        penalised term is tested through its fitted effect. The last row is for all terms.
        """
        terms = self._labelled_terms()
        tests = proportionality_tests(self._model, self._cohort(), list(terms.values()))
        columns = dict(zip(("chi-square", "df", "p"), zip(*tests, strict=True), strict=True))
        return Summary("Test of proportional hazards", {"term": [*terms, "GLOBAL"]} | columns)

    @skips_blank_rows
    def score(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Breslow's log partial likelihood per row, above that of no effects. Higher is better."""
        eta = self._function.along_axis(matrix := self._read_table(X), self._threads)[:, 0]
        rows, shares = self._read_scored(y, sample_weight, len(eta))
        if not shares @ rows.event:
            return 0.0
        sets = RiskSets(rows, shares, "breslow", strata=self._strata(matrix))
        return float(sets.sweep(eta[sets.rows]).value - sets.sweep(np.zeros(len(sets.rows))).value)

    def _cohort(self) -> Cohort:
        if (cohort := self._model.context.cohort) is None:
            raise ValueError("This model was saved without its training rows. Fit it again.")
        return cohort

    def _strata_column(self, labels: list[str]) -> int | None:
        return None if self.strata is None else position_of(self.strata, labels, "strata")

    def _used_columns(self, labels: list[str]) -> list[int]:
        strata = self._strata_column(labels)
        return super()._used_columns(labels) + ([] if strata is None else [strata])

    def _strata(self, matrix: Floats) -> Floats | None:
        return None if self._model.context.strata is None else matrix[:, self._cohort().strata]

    def _known_levels(self) -> list[tuple[int | None, Floats | None]]:
        known, cohort = super()._known_levels(), self._model.context.cohort
        return [*known, (cohort.strata, self._strata(cohort.matrix))] if cohort else known

    def _risks(self, matrix: Floats) -> Floats:
        eta = self._function.along_axis(matrix, self._threads)[:, 0]
        return np.exp(np.clip(eta, -LARGEST_LOG, LARGEST_LOG))

    def _forecast(
        self, matrix: Floats
    ) -> ProportionalHazardsDistributions | ConcatenatedDistributions:
        risks, baseline = self._risks(matrix), self._model.context
        starts = stratum_starts(baseline.strata)
        parts = (np.split(a, starts) for a in (baseline.times, baseline.cumulative_hazard))
        curves = [
            ProportionalHazardsDistributions(
                baseline.origin, times, np.append(0, hazard), risks[:0]
            )
            for times, hazard in zip(*parts, strict=True)
        ]
        if baseline.strata is None:
            return replace(curves[0], risks=risks)
        cohort, known = self._cohort(), np.unique(baseline.strata)
        own = matrix[:, cohort.strata]
        # A stratum without events has a curve that stays at 1.
        curves.append(
            replace(curves[0], times=cohort.stop.max(keepdims=True), baseline=np.zeros(2))
        )
        places = np.where(np.isin(own, known), known.searchsorted(own), len(known))
        if (is_new := ~np.isin(own, cohort.matrix[:, cohort.strata])).any():
            pooled = replace(cohort, strata=None).sets
            sweep = pooled.sweep(np.log(self._risks(cohort.matrix))[pooled.rows])
            hazard = np.append(0, np.cumsum(sweep.jumps[::-1])) * np.exp(-sweep.level)
            places[is_new] = len(curves)
            curves.append(replace(curves[0], times=pooled.times, baseline=hazard))
        used, owners = np.unique(places, return_inverse=True)
        members = (replace(curves[j], risks=risks[places == j]) for j in used)
        return ConcatenatedDistributions(tuple(members), owners)

    def _cumulative_errors(self, matrix: Floats, times: Floats) -> tuple[Floats, Floats]:
        cumulative = self._forecast(matrix).cumulative_hazard(times[:, None]).T
        return cumulative, cumulative * relative_errors(
            self._function, self._cohort(), matrix, times
        )

    def _attributes(self, model: Fit[Baseline]) -> State:
        found, strata, cohort = {}, model.context.strata, model.context.cohort
        if strata is not None and cohort is not None:
            names = model.schema.levels[cohort.strata or 0]
            found["event_strata_"] = np.take(names, strata.astype(int)) if names else strata.copy()
        return (
            super()._attributes(model)
            | found
            | {
                "event_times_": model.context.times.copy(),
                "baseline_cumulative_hazard_": model.context.cumulative_hazard.copy(),
                "baseline_survival_": np.exp(-model.context.cumulative_hazard),
            }
        )
