"""Proportional hazards by partial likelihood: eta is the log hazard ratio."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from condist._summary import Summary
from condist._typing import Floats, Table
from condist.data import check_choice
from condist.data.schema import position_of
from condist.data.survival import SurvivalTimes
from condist.distributions import Distributions
from condist.distributions.competing import TabulatedDistributions, hazard_steps
from condist.distributions.derived import ConcatenatedDistributions
from condist.distributions.proportional import ProportionalHazardsDistributions
from condist.risk_sets import RiskSets
from condist.splines.estimators.survival import STEPS, CompetingFits, SurvivalModel
from condist.splines.likelihoods.cox import LARGEST_LOG, Baseline, Cohort, Cox, stratum_starts
from condist.splines.likelihoods.cox_checks import (
    baseline_sums,
    proportionality_tests,
    relative_errors,
)
from condist.splines.likelihoods.incidence import StepErrors, Stratum
from condist.splines.likelihoods.varying_cox import (
    VaryingCox,
    cohort_of_episodes,
    episodes,
    with_time_last,
)
from condist.storage import State
from condist.terms import TIME, Role, Terms


class SplineCox(SurvivalModel[Baseline], kind="spline_cox"):
    """Cox's proportional hazards model, with splines of the covariates.

    The default space has a spline or factor of each column. Eta has mean zero over the training
    rows, so the baseline is that of an average row. A survival curve is unknown after the last
    event, so a forecast's mean or quantile that lies beyond it is ``inf``. A term such as
    ``linear("dose") * spline(TIME)`` lets an effect change over time.

    Parameters
    ----------
    {parameters}
    ties : {"efron", "breslow"}, default="efron"
        How the partial likelihood treats events at the same time.
    strata : column or list of columns, optional
        Each of their combinations has a baseline hazard of its own, and they take no default term.
        A new one gets the baseline of all training rows together.
    offset : column, optional
        A column of X that is a known part of the log hazard ratio.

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
    # For a subclass that was saved before this was a parameter.
    offset: str | int | None = None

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
        strata: str | int | Sequence[str | int] | None = None,
        offset: str | int | None = None,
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
        self.offset = offset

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
            data = self._read_survival(
                X, y, sample_weight, groups=groups, offset_column=self.offset
            )
            labels = data.schema.labels[: data.schema.width]
            for j in (strata := self._strata_columns(labels)):
                if data.schema.kinds[j] == "unused":
                    raise ValueError(
                        f"The strata {labels[j]!r} are missing, or differ in every row."
                    )
                if j in data.schema.gaps:
                    raise ValueError(
                        f"The strata {labels[j]!r} are numbers with gaps. Make them text."
                    )
            kind = VaryingCox if self.terms and self.terms.spec_of(TIME) else Cox
            return self._fit_causes(
                data, lambda rows: self._select(kind(data, runner, rows, self.ties, strata))
            )

    def predict(self, X: Table) -> Floats:
        """The mean time without an event, up to the end of the follow-up in the training rows."""
        forecast, horizon = self.predict_distribution(X), self._by_cause()[0]._model.context.horizon
        return forecast.mean() if horizon is None else forecast.restricted_mean(horizon)

    def predict_hazard_ratio(self, X: Table) -> Floats:
        """Each row's hazard relative to the baseline: the exponential of eta."""
        self._check_proportional()
        return self._risks(self._read_table(X))

    def test_proportional_hazards(self) -> Summary:
        """Test whether each term's effect changes over time, as R's ``cox.zph`` does.

        It is the score test of Grambsch and Therneau (1994) on the Kaplan-Meier scale of time. A
        penalised term is tested through its fitted effect. The last row is for all terms.
        """
        self._check_proportional()
        terms = self._labelled_terms()
        tests = proportionality_tests(self._model, self._cohort(), list(terms.values()))
        columns = dict(zip(("chi-square", "df", "p"), zip(*tests, strict=True), strict=True))
        return Summary("Test of proportional hazards", {"term": [*terms, "GLOBAL"]} | columns)

    @property
    def _role(self) -> Role | None:  # type: ignore[override]
        return TIME if self._function.space.has_axis else None

    def _check_proportional(self) -> None:
        if self._role:
            raise ValueError("The hazard ratios change over time. Use predict_eta(X, at=time).")

    def _plain(self) -> SplineCox:
        """The model of the episodes, in which the time is the last column."""
        fit, periods = self._model, self._model.context.periods
        if periods is None:
            return self
        function = replace(fit.function, space=with_time_last(fit.function.space))
        cohort = cohort_of_episodes(self._cohort(), periods)
        baseline = replace(fit.context, cohort=cohort, periods=None)
        return SplineCox(n_jobs=self.n_jobs)._adopt(
            replace(fit, function=function, context=baseline)
        )

    def _effect_times(self, times: Floats) -> Floats:
        periods = self._model.context.periods
        return times if periods is None else periods[1, periods[0, :-1].searchsorted(times)]

    def _score(self, matrix: Floats, rows: SurvivalTimes, shares: Floats) -> float:
        if not shares @ rows.event:
            return 0.0
        if (periods := self._model.context.periods) is not None:
            taken, rows, matrix = episodes(rows, matrix, periods)
            return self._plain()._score(matrix, rows, shares[taken])
        has_strata, eta = self._model.context.strata is not None, self._log_risks(matrix)
        strata = self._cohort().strata_of(matrix) if has_strata else None
        sets = RiskSets(rows, shares, "breslow", strata=strata)
        return float(sets.sweep(eta[sets.rows]).value - sets.sweep(np.zeros(len(sets.rows))).value)

    def _cohort(self) -> Cohort:
        if (cohort := self._model.context.cohort) is None:
            raise ValueError("This model was saved without its training rows. Fit it again.")
        return cohort

    def _strata_columns(self, labels: list[str]) -> tuple[int, ...]:
        named: Any = [] if self.strata is None else np.ravel(np.array(self.strata, object))
        return tuple(position_of(column, labels, "strata") for column in named)

    def _used_columns(self, labels: list[str]) -> list[int]:
        return [*super()._used_columns(labels), *self._strata_columns(labels)]

    def _known_levels(self) -> list[tuple[int | None, Floats | None]]:
        known, cohort = super()._known_levels(), self._model.context.cohort
        if cohort is None or cohort.strata is None:
            return known
        return [*known, *((j, cohort.matrix[:, j]) for j in np.ravel(cohort.strata))]

    def _log_risks(self, matrix: Floats) -> Floats:
        """Without a function that changes over time."""
        if self._role:
            return self._cohort().offsets_of(matrix)
        eta, cohort = self._model.eta(matrix, self._threads)[:, 0], self._model.context.cohort
        return eta if cohort is None else eta + cohort.offsets_of(matrix)

    def _risks(self, matrix: Floats) -> Floats:
        return np.exp(np.clip(self._log_risks(matrix), -LARGEST_LOG, LARGEST_LOG))

    def _forecast(self, matrix: Floats, shifts: Floats | float = 0) -> Distributions:
        if not self._role:
            return self._proportional(matrix, shifts)
        grid = self._grid(STEPS)
        logs = StepErrors.of(self._function, matrix, self._effect_times(grid))
        eta = logs.basis * self._function.coefficients @ logs.along[:, logs.places].T
        eta = np.minimum(eta, LARGEST_LOG / 2)
        table = np.cumsum(hazard_steps([self._proportional(matrix)], grid)[0] * np.exp(eta), axis=1)
        return TabulatedDistributions(grid[0], grid, np.pad(table, [(0, 0), (1, 0)]))

    def _proportional(self, matrix: Floats, shifts: Floats | float = 0) -> Distributions:
        risks, baseline = self._risks(matrix) * np.exp(shifts), self._model.context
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
        own = cohort.strata_of(matrix)
        # A stratum without events has a curve that stays at 1.
        curves.append(
            replace(curves[0], times=cohort.stop.max(keepdims=True), baseline=np.zeros(2))
        )
        places = np.where(np.isin(own, known), known.searchsorted(own), len(known))
        if (is_new := ~np.isin(own, cohort.strata_of(cohort.matrix))).any():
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
        if not self._role:
            return cumulative, cumulative * relative_errors(
                self._function, self._cohort(), matrix, times
            )
        grid = np.union1d(self._grid(STEPS), times)
        steps, errors = (
            hazard_steps([self._forecast(matrix)], grid)[0],
            self._step_errors(matrix, grid),
        )
        variances = np.transpose([errors.variances(steps * (grid <= t), False) for t in times])
        return cumulative, np.where(
            times > (self._model.context.horizon or np.inf), np.nan, variances**0.5
        )

    def _grid(self, steps: int) -> Floats:
        baseline = self._model.context
        times, ends = (
            np.unique(baseline.times),
            [] if baseline.periods is None else baseline.periods[0],
        )
        places = np.linspace(0, len(times) - 1, steps).round().astype(np.intp)
        return np.unique(np.r_[baseline.origin, times[places], ends])

    def _step_errors(self, matrix: Floats, grid: Floats) -> StepErrors:
        plain = self._plain()
        parts = baseline_sums(plain._function, plain._cohort(), matrix, grid)
        strata = [Stratum.of(rows, np.diff(sums, axis=0, prepend=0)) for rows, sums, _ in parts]
        return StepErrors.of(self._function, matrix, self._effect_times(grid))._replace(
            strata=strata
        )

    def _attributes(self, model: Any) -> State:
        found = super()._attributes(model)
        if isinstance(model, CompetingFits):
            return found
        baseline, cohort = model.context, model.context.cohort
        if baseline.strata is not None:
            is_one = not isinstance(cohort.strata, tuple)
            rows = None if is_one else cohort.matrix[baseline.strata.astype(int)]
            columns = []
            for j in np.ravel(cohort.strata):
                values, names = (
                    baseline.strata if rows is None else rows[:, j],
                    model.schema.levels[j],
                )
                columns.append(np.take(names, values.astype(int)) if names else values.copy())
            found["event_strata_"] = columns[0] if is_one else np.array(columns, object).T
        return found | {
            "event_times_": baseline.times.copy(),
            "baseline_cumulative_hazard_": baseline.cumulative_hazard.copy(),
            "baseline_survival_": np.exp(-baseline.cumulative_hazard),
        }
