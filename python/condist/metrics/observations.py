"""The observations that forecasts are judged against."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from condist._typing import Floats
from condist.data import as_vector, as_weights
from condist.distributions import Distributions


class Observations(NamedTuple):
    """Responses, and the share of the total weight that each has."""

    y: Floats
    shares: Floats

    @classmethod
    def read(cls, y: ArrayLike, rows: int, sample_weight: ArrayLike | None) -> Self:
        if rows == 0:
            raise ValueError("There are no rows to judge.")
        observed, weights = as_vector(y, "y", rows), as_weights(sample_weight, rows)
        relative = np.ones(rows) if weights is None else weights / weights.max()
        return cls(observed, relative / relative.sum())

    @classmethod
    def of(cls, y: ArrayLike, forecast: Distributions, sample_weight: ArrayLike | None) -> Self:
        """One observation for each row of a forecast."""
        check_forecast(forecast)
        return cls.read(y, len(forecast), sample_weight)

    def mean(self, values: ArrayLike) -> float:
        """The weighted mean. A row of weight 0 does not count, even if its value is infinite."""
        return float((np.where(self.shares > 0, values, 0) * self.shares).sum())

    def effective_size(self) -> int:
        """Kish's, which is the number of rows if their weights are equal."""
        return round(1 / np.square(self.shares).sum())

    def quantiles(self, levels: ArrayLike) -> Floats:
        levels = np.asarray(levels, dtype=np.float64)
        return np.quantile(self.y, levels, method="inverted_cdf", weights=self.shares)


def check_forecast(forecast: object) -> None:
    if not isinstance(forecast, Distributions):
        raise TypeError(
            "forecast must be the result of predict_distribution, and follow y if there is one, "
            f"but it is a {type(forecast).__name__}."
        )
