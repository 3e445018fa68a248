"""What the two survival models share: reading their target, and their predictions."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from condist._typing import Floats, Table
from condist.data import (
    Dataset,
    as_weights,
    check_choice,
    check_share,
    titled,
)
from condist.data.arguments import as_array
from condist.data.survival import SurvivalTimes, read_survival
from condist.forecast.answers import SurvivalForecaster, as_times
from condist.splines.estimators.covariates import CovariateModel
from condist.splines.likelihoods.families import Poisson
from condist.splines.likelihoods.rounding import equated_times


class SurvivalModel[Context](SurvivalForecaster, CovariateModel[Context]):
    """Base of the models of a time to an event."""

    def predict_survival_band(
        self, X: Table, times: ArrayLike, confidence: float = 0.95
    ) -> tuple[Floats, Floats]:
        """Pointwise lower and upper limits for `predict_survival`, each of shape ``(n, k)``.

        They are symmetric in the log of the cumulative hazard, by the delta method. After the
        last observed time they are NaN.
        """
        check_share(confidence, "confidence")
        cumulative, errors = self._cumulative_errors(self._read_table(X), as_times(times)[:, 0])
        reach = ndtri((1 + confidence) / 2) * errors / np.maximum(cumulative, 1e-300)
        widening = np.exp(np.minimum(reach, 100))
        return np.exp(-cumulative * widening), np.exp(-cumulative / widening)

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

    @abstractmethod
    def _cumulative_errors(self, matrix: Floats, times: Floats) -> tuple[Floats, Floats]:
        """The cumulative hazard of each row at each time, and its standard error."""

    def _read_survival(
        self,
        X: Table,
        y: ArrayLike,
        weights: ArrayLike | None,
        groups: ArrayLike | None,
        **options: Any,
    ) -> tuple[Dataset, SurvivalTimes]:
        data = self._dataset(X, y, weights, groups=groups, read_target=read_survival, **options)
        rows = equated_times(SurvivalTimes.of(data.target, "y"))
        if not rows.event.any():
            raise ValueError(
                "y has no events: every row is censored, so no hazard can be estimated."
            )
        return data, rows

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
