"""What the two survival models share: their target, its competing causes, and their predictions."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from condist._base import Estimator
from condist._summary import Summary
from condist._typing import Floats, Table
from condist.data import Dataset, Schema, as_weights, check_choice, titled
from condist.data.arguments import as_array
from condist.data.blank_rows import skips_blank_rows
from condist.data.survival import SurvivalTimes, causes_of, is_of_cause, read_survival
from condist.distributions import Distributions
from condist.distributions.competing import FirstEventDistributions, hazard_steps, place_of
from condist.distributions.mixture import mixed_over
from condist.forecast.answers import SurvivalForecaster, as_times, survival_limits
from condist.splines.estimators.covariates import CovariateModel
from condist.splines.likelihoods.families import Poisson
from condist.splines.likelihoods.fit import Fit
from condist.splines.likelihoods.incidence import StepErrors, incidence_errors
from condist.splines.likelihoods.rounding import equated_times
from condist.storage import Record, State

#: The steps of each cause's grid of times. Standard errors need fewer digits than estimates.
STEPS, _ERROR_STEPS = 512, 48

type Band = tuple[Floats, Floats]


@dataclass(frozen=True, eq=False)
class CompetingFits(Record, kind="competing_fits"):
    """A fit for each cause, in which the events of the others count as censoring."""

    causes: tuple[Any, ...]
    fits: tuple[Fit[Any], ...]

    @property
    def schema(self) -> Schema:
        return self.fits[0].schema

    @property
    def notes(self) -> tuple[str, ...]:
        pairs = zip(self.causes, self.fits, strict=True)
        return tuple(f"{cause}: {note}" for cause, fit in pairs for note in fit.notes)


class SurvivalModel[Context](SurvivalForecaster, CovariateModel[Context]):
    """Base of the models of a time to an event."""

    def for_cause(self, cause: Any) -> Self:
        """The model of one cause's hazard, with its own effects, tests and plots.

        One minus its survival curve is no risk, since it ignores the other causes. Use
        `predict_incidence` for that.
        """
        competing = self._competing()
        return clone(self)._adopt(competing.fits[place_of(cause, competing.causes)])

    def predict_distribution(self, X: Table) -> Distributions:
        """The time to the first event for each row of X, with its covariates held fixed."""
        return self._first_event(self._read_table(X))

    def predict_incidence(self, X: Table, times: ArrayLike) -> dict[Any, Floats]:
        """For each cause, the chance that it comes first and by each of k times, as ``(n, k)``."""
        self._competing()
        return self._all_causes(self._read_table(X)).incidence(times)

    def predict_incidence_band(
        self, X: Table, times: ArrayLike, confidence: float = 0.95, *, average: bool = False
    ) -> dict[Any, Band]:
        """For each cause, the limits of `predict_incidence`, as in `predict_survival_band`."""
        count, matrix, at = len(self._competing().causes), self._read_table(X), as_times(times)
        bands, curves = {}, self._all_causes(matrix).incidence(at)
        for is_counted, (cause, risks) in zip(np.eye(count), curves.items(), strict=True):
            low, high = self._band(matrix, at[:, 0], 1 - risks, is_counted, confidence, average)
            bands[cause] = 1 - high, 1 - low
        return bands

    def predict_survival_band(
        self, X: Table, times: ArrayLike, confidence: float = 0.95, *, average: bool = False
    ) -> Band:
        """Pointwise lower and upper limits for `predict_survival`, each of shape ``(n, k)``.

        They are symmetric in the log of the cumulative hazard, by the delta method. After the
        last observed time they are NaN. With ``average``, they are for the mean curve over these
        rows, and have the shape ``(k,)``.
        """
        matrix, at, models = self._read_table(X), as_times(times)[:, 0], self._by_cause()
        if average:
            curves = self._first_event(matrix).ccdf(at[:, None]).T
            return self._band(matrix, at, curves, np.ones(len(models)), confidence, average)
        parts = np.array([model._cumulative_errors(matrix, at) for model in models])
        for part, model in zip(parts, models, strict=True):
            if (effects := model._model.effect) is not None:
                own = effects.combined(model._function, effects.incidence(matrix)).standard_error
                part[1] = np.hypot(part[1], part[0] * own[:, None])
            if (is_new := model._model.new_level_spreads(matrix) > 0).any():
                # The mixture's band has the relative width of the median level's.
                mixed = model._over_levels(matrix[is_new]).cumulative_hazard(at[:, None]).T
                part[:, is_new] *= mixed / np.maximum(part[0, is_new], 1e-300)
        return survival_limits(parts[:, 0].sum(axis=0), np.hypot.reduce(parts[:, 1]), confidence)

    def residuals(self, X: Table, y: ArrayLike, kind: str = "martingale") -> Floats:
        """The "martingale" residuals, events less their expected number, or "deviance" ones."""
        check_choice(kind, "kind", ("martingale", "deviance"))
        forecast = self.predict_distribution(X)
        rows, _ = self._read_scored(y, None, len(forecast))
        before, after = forecast.cumulative_hazard([rows.start, rows.stop])
        # A row that starts at 0 was at risk of the events at 0.
        expected = after - before * ((rows.start != 0) | (rows.start.min() < 0))
        return Poisson().residuals(
            rows.event, expected, "response" if kind == "martingale" else kind
        )

    @skips_blank_rows
    def score(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The mean log-likelihood of some rows, summed over the causes. Higher is better.

        For `SplineCox` it is Breslow's partial likelihood, above that of no effects.
        """
        matrix = self._read_table(X)
        rows, shares = self._read_scored(y, sample_weight, len(matrix))
        if not self._has_causes:
            return self._score(matrix, rows, shares)
        own = {cause: 1.0 * is_of_cause(y, cause) for cause in self._competing().causes}
        return sum(
            self.for_cause(cause)._score(matrix, rows._replace(event=event), shares)
            for cause, event in own.items()
        )

    def summary(self) -> Summary:
        """A table of the terms, with the size of each and a test of it, for each cause."""
        if not self._has_causes:
            return super().summary()
        return Summary.stacked("cause", self._for_each(type(self).summary))

    def coef_table(
        self,
        exponentiate: bool = False,
        *,
        reference: Mapping[Any, Any] | None = None,
        confidence: float = 0.95,
        cause: Any = None,
    ) -> Summary:
        """The linear terms and factor levels in the units of X, with errors, tests and intervals.

        ``exponentiate`` gives hazard ratios, and ``reference`` for some factors the level to
        compare with. With competing risks, the table has every cause unless one is given.
        """
        options: State = {"reference": reference, "confidence": confidence}
        if cause is not None:
            return self.for_cause(cause).coef_table(exponentiate, **options)
        if not self._has_causes:
            return super().coef_table(exponentiate, **options)
        tables = self._for_each(lambda model: model.coef_table(exponentiate, **options))
        return Summary.stacked("cause", tables)

    # One hazard

    @abstractmethod
    def _forecast(self, matrix: Floats, shifts: Floats | float = 0) -> Distributions:
        """With ``shifts`` added to the log hazard."""

    def _over_levels(self, matrix: Floats) -> Distributions:
        """The forecast, which for a new level is the mixture over its frailty."""
        spreads = self._model.new_level_spreads(matrix)
        return mixed_over(
            lambda rows, z: self._forecast(matrix[rows], z * spreads[rows]), spreads > 0
        )

    @abstractmethod
    def _score(self, matrix: Floats, rows: SurvivalTimes, shares: Floats) -> float: ...

    @abstractmethod
    def _cumulative_errors(self, matrix: Floats, times: Floats) -> tuple[Floats, Floats]:
        """The cumulative hazard of each row at each time, and its standard error."""

    @abstractmethod
    def _grid(self, steps: int) -> Floats:
        """Times from the origin on, between which the hazard does little."""

    @abstractmethod
    def _step_errors(self, matrix: Floats, grid: Floats) -> StepErrors: ...

    # Several causes

    @property
    def _has_causes(self) -> bool:
        return isinstance(super()._model, CompetingFits)

    @property
    def _model(self) -> Fit[Context]:
        if self._has_causes:
            raise ValueError(
                f"Each of the causes {list(self._competing().causes)} has effects of its own. "
                "Choose one with model.for_cause(cause)."
            )
        return super()._model

    def _competing(self) -> CompetingFits:
        if not isinstance(model := super()._model, CompetingFits):
            raise ValueError("The model has no causes. Fit it to survival_target(..., cause=).")
        return model

    def _for_each[Answer](self, ask: Callable[[Self], Answer]) -> dict[Any, Answer]:
        return {cause: ask(self.for_cause(cause)) for cause in self._competing().causes}

    def _by_cause(self) -> list[Self]:
        return [*map(self.for_cause, self._competing().causes)] if self._has_causes else [self]

    def _first_event(self, matrix: Floats) -> Distributions:
        return self._all_causes(matrix) if self._has_causes else self._over_levels(matrix)

    def _all_causes(self, matrix: Floats) -> FirstEventDistributions:
        parts = tuple(model._over_levels(matrix) for model in self._by_cause())
        return FirstEventDistributions(self._competing().causes, parts, self._joint_grid(STEPS))

    def _joint_grid(self, steps: int) -> Floats:
        return np.unique(np.concatenate([model._grid(steps) for model in self._by_cause()]))

    def _attributes(self, model: Any) -> State:
        if not isinstance(model, CompetingFits):
            return super()._attributes(model)
        names = "log_likelihood", "edf", "aic"
        sums = {f"{name}_": sum(getattr(fit, name) for fit in model.fits) for name in names}
        return Estimator[Any]._attributes(self, model) | sums | {"causes_": list(model.causes)}

    # Errors

    def _payoff_errors(
        self,
        matrix: Floats,
        times: Floats,
        payoff: Callable[[Floats], Floats],
        is_counted: Floats,
        shares: Floats | None,
    ) -> Floats:
        """`incidence_errors`. ``payoff`` takes the wait from an event to each of ``times``."""
        if not len(matrix):
            raise ValueError("X has no rows.")
        grid, models = np.union1d(self._joint_grid(_ERROR_STEPS), times), self._by_cause()
        grid = grid[grid <= times.max()]
        steps = hazard_steps([model._forecast(matrix) for model in models], grid)
        errors = [model._step_errors(matrix, grid) for model in models]
        found = incidence_errors(steps, errors, is_counted, payoff(times[:, None] - grid), shares)
        each = np.array([model._cumulative_errors(matrix, times)[1] for model in models])
        is_known = np.isfinite(each).all(axis=0 if shares is None else (0, 1))
        return np.where(is_known, found, np.nan)

    def _restricted_mean(
        self, matrix: Floats, shares: Floats, horizon: float
    ) -> tuple[float, float]:
        """A weighted sum of the rows' restricted means, and its standard error."""
        every, times = np.ones(len(self._by_cause())), np.array([horizon])
        error = self._payoff_errors(matrix, times, lambda lost: lost, every, shares)[0, 0]
        if np.isnan(error):
            raise ValueError(f"The horizon {horizon:g} lies past the follow-up of some rows.")
        return float(shares @ self._first_event(matrix).restricted_mean(horizon)), error

    def _band(
        self,
        matrix: Floats,
        times: Floats,
        spared: Floats,
        is_counted: Floats,
        confidence: float,
        average: bool,
    ) -> Band:
        """Limits of each row's chances to be ``spared`` the counted causes, or of their mean."""
        shares = np.ones(len(matrix)) / len(matrix) if average else None
        errors = self._payoff_errors(
            matrix, times, lambda left: np.heaviside(left, 1), is_counted, shares
        )
        if average:
            spared, errors = spared.mean(axis=0), errors[0]
        spared = np.maximum(spared, 1e-300)
        return survival_limits(-np.log(spared), errors / spared, confidence)

    # Reading

    def _read_table(self, X: Table) -> Floats:
        return self._by_cause()[0]._read_table(X) if self._has_causes else super()._read_table(X)

    def _fit_causes(self, data: Dataset, fit: Callable[[SurvivalTimes], Fit[Context]]) -> Self:
        rows = equated_times(SurvivalTimes.of(data.target, "y"))
        if not rows.event.any():
            raise ValueError(
                "y has no events: every row is censored, so no hazard can be estimated."
            )

        def counted(event: Floats) -> Fit[Context]:
            return replace(fit(rows._replace(event=event)), events=data.counts @ event)

        if not (causes := causes_of(data.target)):
            return self._adopt(counted(rows.event))
        fits = tuple(counted(1.0 * is_of_cause(data.target, cause)) for cause in causes)
        return self._adopt(CompetingFits(causes, fits))  # type: ignore[arg-type]

    def _read_survival(
        self, X: Table, y: ArrayLike, weights: ArrayLike | None, **options: Any
    ) -> Dataset:
        return self._dataset(X, y, weights, read_target=read_survival, **options)

    def _read_scored(
        self, y: ArrayLike, weights: ArrayLike | None, length: int
    ) -> tuple[SurvivalTimes, Floats]:
        """New outcomes for ``length`` rows, and their weights as shares."""
        rows = SurvivalTimes.of(as_array(y, "y"), titled("y", y))
        if len(rows.stop) != length:
            raise ValueError(f"y has shape {rows.stop.shape}, but X has {length} rows.")
        given = as_weights(weights, length)
        shares = np.ones(length) if given is None else given / given.max()
        return equated_times(rows), shares / shares.sum()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.positive_only = True
        return tags
