"""Brier scores of censored times, weighted by the inverse probability of escaping censoring."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from condist._typing import Floats
from condist.data.censoring import KaplanMeier, read_right_censored
from condist.distributions import Distributions
from condist.metrics.observations import Observations, check_forecast
from condist.weighting import Atoms, Weighting, find_atoms, is_named, scale_of

#: The CRPS cuts the follow-up at this many even steps, and at as many of the observed times.
_STEPS = 1024
#: How many probabilities are held at once.
_SLAB = 1 << 20


class CensoredTimes(NamedTuple):
    """Observed times, of which some may be censored."""

    stop: Floats
    event: Floats
    shares: Floats
    curves: KaplanMeier

    @classmethod
    def read(cls, y: ArrayLike, rows: int, sample_weight: ArrayLike | None) -> Self:
        _, stop, event = read_right_censored(y, "y")
        shares = Observations.read(stop, rows, sample_weight).shares
        return cls(stop, event, shares, KaplanMeier.of(stop, event, shares))

    @classmethod
    def of(cls, y: ArrayLike, forecast: Distributions, sample_weight: ArrayLike | None) -> Self:
        """One observation for each row of a forecast."""
        check_forecast(forecast)
        return cls.read(y, len(forecast), sample_weight)

    def uncensored_until(self, times: Floats) -> Floats:
        """G(t-), the probability that censoring does not come before t."""
        return self.curves.of_censoring[self.curves.times.searchsorted(times)]

    def per_chance(self, values: Floats) -> Floats:
        """For each event its value over G(T-), and 0 for the other rows."""
        chances, counts = self.curves.of_censoring[self.curves.places], self.event * self.shares > 0
        return np.divide(values, chances, out=np.zeros(len(values)), where=counts)

    def brier_scores(self, forecast: Distributions, thresholds: Floats) -> Floats:
        """The score of Graf, Schmoor, Sauerbrei and Schumacher at each threshold."""
        times, chances = thresholds.ravel(), self.uncensored_until(thresholds.ravel())
        if not chances.all():
            raise ValueError(
                f"threshold {times[chances.argmin()]:g} lies past the end of the follow-up in y, "
                f"at {self._end():g}, so nothing is known of survival to it."
            )
        event_weights, (missed, feared) = self.per_chance(self.shares), np.zeros((2, len(times)))
        # A row that is censored at a threshold has outlived it.
        ends = np.where(self.event, self.stop, np.nextafter(self.stop, np.inf))
        step = 1 + _SLAB // max(len(times), 1)
        for start in range(0, len(forecast), step):
            rows = np.arange(start, min(start + step, len(forecast)))
            risks, is_over = forecast._take(rows).cdf_grid(times), ends[rows, None] <= times
            squares = (risks - is_over) ** 2
            missed += np.einsum("i,it,it->t", event_weights[rows], is_over, squares)
            feared += np.einsum("i,it,it->t", self.shares[rows], ~is_over, squares)
        return (missed + feared / chances).reshape(thresholds.shape)

    def crps(self, forecast: Distributions, weighting: Weighting) -> float:
        """The integral of the Brier score over the follow-up."""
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
        return float((masses[counts] * self.brier_scores(forecast, points[counts])).sum())

    def _end(self) -> float:
        return float(self.stop[self.shares > 0].max())
