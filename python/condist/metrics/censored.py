"""Brier scores of censored times, weighted by the inverse probability of escaping censoring."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from condist._typing import Floats, Integers
from condist.data.censoring import KaplanMeier, is_survival, read_right_censored
from condist.distributions import Distributions
from condist.distributions.base import SLAB
from condist.distributions.competing import FirstEventDistributions, place_of
from condist.distributions.derived import ConcatenatedDistributions
from condist.metrics.observations import Observations, check_forecast
from condist.weighting import Atoms, Weighting, find_atoms, is_named, scale_of

#: The CRPS cuts the follow-up at this many even steps, and at as many of the observed times.
_STEPS = 1024


class CensoredTimes(NamedTuple):
    """Observed times, of which some may be censored."""

    stop: Floats
    event: Floats
    shares: Floats
    curves: KaplanMeier
    #: 1 / G(T-) for each event, and 0 for the other rows.
    event_factors: Floats

    @classmethod
    def read(cls, y: ArrayLike, rows: int, sample_weight: ArrayLike | None) -> Self:
        _, stop, event = read_right_censored(y, "y")
        shares = Observations.read(stop, rows, sample_weight).shares
        curves = KaplanMeier.of(stop, event, shares)
        chances, counts = curves.of_censoring[curves.places], event * shares > 0
        factors = np.divide(1, chances, out=np.zeros(rows), where=counts)
        return cls(stop, event, shares, curves, factors)

    @classmethod
    def of(cls, y: ArrayLike, forecast: Distributions, sample_weight: ArrayLike | None) -> Self:
        """One observation for each row of a forecast."""
        check_forecast(forecast)
        return cls.read(y, len(forecast), sample_weight)

    def uncensored_until(self, times: Floats) -> Floats:
        """G(t-), the probability that censoring does not come before t."""
        return self.curves.of_censoring[self.curves.times.searchsorted(times)]

    def brier_scores(self, forecast: Distributions, thresholds: Floats) -> Floats:
        """The score of Graf, Schmoor, Sauerbrei and Schumacher (1999) at each threshold."""
        slabs = self._brier_slabs(forecast, thresholds.ravel())
        sums = [np.einsum("i,it->t", self.shares[rows], scores) for rows, scores in slabs]
        return np.sum(sums, axis=0).reshape(thresholds.shape)

    def outcomes(self, times: Floats, rows: Any = slice(None)) -> tuple[NDArray[np.bool_], Floats]:
        """Whether each row had its event by each time, and 1 / G if that is known, or else 0."""
        if not (chances := self.uncensored_until(times)).all():
            raise ValueError(
                f"threshold {times[chances.argmin()]:g} lies past the end of the follow-up in y, "
                f"at {self._end():g}, so nothing is known of survival to it."
            )
        # A row that is censored at a threshold has outlived it.
        stop, event = self.stop[rows, None], self.event[rows, None] > 0
        is_over = np.where(event, stop <= times, stop < times)
        return is_over, np.where(is_over, self.event_factors[rows, None], 1 / chances)

    def _brier_slabs(
        self, forecast: Distributions, times: Floats
    ) -> Iterator[tuple[Integers, Floats]]:
        for rows in forecast._slabs(1 + SLAB // max(len(times), 1)):
            is_over, factors = self.outcomes(times, rows)
            yield rows, factors * (forecast._take(rows).cdf_grid(times) - is_over) ** 2

    def crps(self, forecast: Distributions, weighting: Weighting) -> Floats:
        """For each row, the integral of its weighted Brier score over the follow-up."""
        if is_named(weighting, "empirical"):
            weighting = Atoms(self.curves.times, -np.diff(self.curves.of_event))
        scale, end = scale_of(weighting), self._end()
        atoms = find_atoms(scale, 0.0, np.nextafter(end, np.inf))
        if atoms is not None and len(atoms.points) <= 2 * _STEPS:
            points, masses = atoms.points, atoms.masses
        else:
            times = np.unique(self.stop[self.shares > 0])
            some = times[np.linspace(0, len(times) - 1, _STEPS).round().astype(np.intp)]
            edges = np.union1d(some, np.linspace(0, end, _STEPS + 1))
            points, masses = edges[:-1] / 2 + edges[1:] / 2, np.diff(scale(edges))
        if not (counts := masses > 0).any():
            raise ValueError(f"weighting has no mass within the follow-up in y, from 0 to {end:g}.")
        slabs = self._brier_slabs(forecast, points[counts])
        return np.concatenate([np.einsum("it,t->i", scores, masses[counts]) for _, scores in slabs])

    def _end(self) -> float:
        return float(self.stop[self.shares > 0].max())


def incidence_of(forecast: Distributions, cause: Any, times: Floats) -> Floats:
    if isinstance(forecast, ConcatenatedDistributions):
        risks = np.empty((len(forecast), len(times)))
        for part, rows in zip(forecast.parts, forecast._members, strict=False):
            risks[rows] = incidence_of(part, cause, times)
        return risks
    if not isinstance(forecast, FirstEventDistributions):
        raise TypeError("A score of a cause needs the forecast of a model with competing risks.")
    place_of(cause, forecast.causes)
    return forecast.incidence(times)[cause]


def observations_of(
    y: ArrayLike, forecast: Distributions, sample_weight: ArrayLike | None
) -> tuple[Observations, CensoredTimes | None]:
    """The responses or the observed times, and their censoring if any row that counts has some."""
    if not is_survival(y):
        return Observations.of(y, forecast, sample_weight), None
    times = CensoredTimes.of(y, forecast, sample_weight)
    is_censored = times.shares[times.event == 0].any()
    return Observations(times.stop, times.shares), times if is_censored else None
