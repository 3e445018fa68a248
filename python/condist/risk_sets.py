"""Cox's partial likelihood, as running sums over the rows in reverse order of time."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from condist import _core
from condist._typing import Floats
from condist.data.survival import SurvivalTimes
from condist.sampling.sandwich import Labels

#: The most steps that Efron's rule takes through copies of tied rows.
_MOST_STEPS = 200_000


class Sweep(NamedTuple):
    """The partial likelihood at some eta, and what its derivatives need for each entry."""

    value: float
    #: The jump of the cumulative hazard at each event time, latest first, at eta = `level`.
    jumps: Floats
    level: float
    #: The expected number of events, whose Gram matrix is the larger part of the information.
    expected: Floats
    #: Arguments of `running_outer_products`, whose results make up the rest.
    corrections: list[tuple[Floats, Floats, NDArray[np.bool_]]]


class RiskSets:
    """The rows as *entries*: a row enters at its stop, and leaves again at its start.

    The running sum of signed entries is then a sum over a risk set. At each time its events come
    last. A row that is at risk at no event time has no entry.
    """

    def __init__(
        self,
        rows: SurvivalTimes,
        weights: Floats,
        ties: str,
        is_frequency: bool = False,
        strata: Floats | None = None,
    ) -> None:
        is_event = (rows.event > 0) & (weights > 0)
        start: NDArray[Any] = rows.entry
        stop: NDArray[Any] = rows.stop
        if strata is not None:
            # Complex numbers sort by their real part first, so the strata follow one another.
            start, stop = strata + 1j * start, strata + 1j * stop
        moments = np.unique(stop[is_event])
        #: The event times, and the stratum of each.
        self.strata: Floats | None
        self.times, self.strata = (
            (moments, None) if strata is None else (moments.imag, moments.real)
        )
        # Where a row enters and leaves, counting event times from the latest.
        order = np.argsort(stop)
        enters = len(moments) - moments.searchsorted(stop[order], side="right")
        leaves = len(moments) - moments.searchsorted(start[order], side="right")
        order, enters, leaves = (a[enters < leaves] for a in (order, enters, leaves))
        is_leaving = leaves < len(self.times)
        keys = np.append(3 * enters + 1 + is_event[order], 3 * leaves[is_leaving])
        sequence = np.argsort(keys, kind="stable")
        self.rows = np.append(order, order[is_leaving])[sequence]
        self._groups, kinds = np.divmod(keys[sequence], 3)
        self._weights = np.where(kinds == 0, -1, 1) * weights[self.rows]
        self._is_event = kinds == 2
        #: The weight of each entry's event.
        self.events = self._weights * self._is_event

        deaths, counts = self._by_time(self.events), self._by_time(self._is_event).astype(int)
        self._last = np.cumsum(np.bincount(self._groups)) - 1
        self._first = self._last + 1 - counts
        # Efron's rule takes tied events one at a time, each time with a smaller share of them left.
        steps = copies = np.ones_like(counts) if ties == "breslow" else counts
        if ties == "efron" and is_frequency:
            copies = deaths.astype(int)
            steps = np.maximum(counts, deaths * min(1, _MOST_STEPS / deaths.sum())).astype(int)
        self._has_ties = bool(steps.max() > 1)
        self.step_times = np.repeat(np.arange(len(steps)), steps)
        self._first_steps = np.cumsum(steps) - steps
        taken = np.arange(steps.sum()) - self._first_steps[self.step_times]
        # A step that stands for several copies takes their mean share.
        self._gone = (taken + 0.5) / steps[self.step_times] - 0.5 / copies[self.step_times]
        self.step_weights = (deaths / steps)[self.step_times]

    @np.errstate(over="ignore", invalid="ignore")
    def sweep(self, eta: Floats) -> Sweep:
        """``eta`` has a value for each entry."""
        level, risks, dying, sums = self._risk_sums(eta)
        value = self.events @ (eta - level) - self.step_weights @ np.log(sums)
        hazards = self.step_weights / sums
        squares, never = hazards / sums, np.zeros(len(eta), dtype=bool)
        if not self._has_ties:
            at_last = np.zeros(len(eta))
            at_last[self._last] = squares
            expected = risks * _from_here_on(hazards)[self._groups]
            return Sweep(value, hazards, level, expected, [(risks, _from_here_on(at_last), never)])

        jumps, spared = self._over_steps(hazards), self._over_steps(hazards * self._gone)
        expected = risks * _from_here_on(jumps)[self._groups] - dying * spared[self._groups]
        (rates, mixed), restarts = self._mixtures(squares), never.copy()
        restarts[self._first] = True
        corrections = [
            (risks, _from_here_on(rates), never),
            (dying, -mixed[self._groups], restarts),
        ]
        return Sweep(value, jumps, level, expected, corrections)

    def cluster_scores(self, design: _core.SplineDesign, eta: Floats, clusters: Labels) -> Floats:
        """For each cluster of entries, the score of each local function (Lin and Wei, 1989).

        It is the integral of the function less its risk set's mean over the entries' martingales.
        """
        _, risks, _, sums = self._risk_sums(eta)
        hazards, events = self.step_weights / sums, np.flatnonzero(self._is_event)
        rates, mixed = self._mixtures(hazards / sums)
        # An event takes its own time's mean from the sums without and with the tied events.
        times = self._groups[events]
        shares = self.events[events] / self._by_time(self.events)[times]
        spared = risks[events] * mixed[times]
        without = spared - shares * self._over_steps(hazards * self._gone)[times]
        within = -spared - shares * self._over_steps(hazards * (1 - self._gone))[times]
        places = np.append(self._first[times] - 1, self._last[times])
        order = np.argsort(places, kind="stable")[np.count_nonzero(places < 0) :]
        at, owners = (values[order].astype(np.uintp) for values in (places, np.tile(events, 2)))
        means = design.running_cluster_sums(
            risks, rates, (at, owners, np.append(without, within)[order]), clusters
        )
        return means + design.cluster_sums(self.events - self.sweep(eta).expected, clusters)

    def while_at_risk(self, rates: Floats) -> Floats:
        """For each entry, the sum of each column of ``rates`` over the steps that hold it."""
        by_time = partial(np.add.reduceat, indices=self._first_steps, axis=0)
        later = np.cumsum(by_time(rates)[::-1], axis=0)[::-1]
        spared = by_time(rates * self._gone[:, None])[self._groups]
        return later[self._groups] - self._is_event[:, None] * spared

    def steps(self, eta: Floats, values: Floats) -> tuple[Floats, Floats, Floats]:
        """Each entry's risk, and at each step the hazard and the risk set's mean of ``values``."""
        _, risks, dying, sums = self._risk_sums(eta)
        firsts = np.append(0, self._last[:-1] + 1)
        totals = np.add.reduceat(risks[:, None] * values, firsts).cumsum(axis=0)
        if self._has_ties:
            tied = np.add.reduceat(dying[:, None] * values, firsts)
            totals = totals[self.step_times] - self._gone[:, None] * tied[self.step_times]
        return risks, self.step_weights / sums, totals / sums[:, None]

    def _risk_sums(self, eta: Floats) -> tuple[float, Floats, Floats, Floats]:
        """A level of eta, the risks at it of all entries and of events, and each step's sum."""
        level = (eta.max() + eta.min()) / 2
        risks = self._weights * np.exp(eta - level)
        dying = risks * self._is_event
        tied = self._by_time(dying)
        # Rounding in the rows that have left must not take a risk set below its own events.
        sums = np.maximum(np.cumsum(risks)[self._last], tied)
        if self._has_ties:
            sums = sums[self.step_times] - self._gone * tied[self.step_times]
        return level, risks, dying, sums

    def _mixtures(self, factors: Floats) -> tuple[Floats, Floats]:
        """A step's sum mixes the running sums with and without the tied events.

        This gives each running sum's share of the steps' ``factors``, and for each time their sum
        times the variance of the mixture.
        """
        shares, without = np.zeros(len(self.rows)), factors * self._gone
        shares[self._last] = self._over_steps(factors - without)
        shares[self._first - 1] += self._over_steps(without) * (self._first > 0)
        return shares, self._over_steps(without * (1 - self._gone))

    def _over_steps(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.step_times, values), np.float64)

    def _by_time(self, values: Floats | NDArray[np.bool_]) -> Floats:
        return np.asarray(np.bincount(self._groups, values), np.float64)


def _from_here_on(values: Floats) -> Floats:
    return np.ascontiguousarray(np.cumsum(values[::-1])[::-1])
