"""What the batches of step functions share."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from condist import _core
from condist._typing import Floats, Rows
from condist.data import as_floats
from condist.distributions.base import WithAtoms
from condist.weighting import Weighting, scale_of

#: Past every finite time. A measure with more mass than the root of this before it is infinite.
EVER = 1e150
#: The allowance for rounding in a probability.
ROUNDING = 1e-12

#: From a table with a column for each curve, each row's weighted sum of the cells on its line.
type Blend = Callable[[Floats, Any], Floats]


class StepFunctions(WithAtoms):
    """Discrete distributions whose rows all jump at the same thresholds."""

    @property
    @abstractmethod
    def _jumps(self) -> Floats: ...

    @abstractmethod
    def _scaled_crps(self, y: Floats, levels: Floats, steps: Floats) -> Floats:
        """The CRPS on a scale that puts y at ``levels``, and the thresholds at ``steps``."""

    @property
    def thresholds(self) -> Floats:
        """The training responses or event times, at which the distribution functions may jump."""
        return self._jumps.copy()

    def _cdf_before(self, y: Floats) -> Floats:
        return self._cdf(np.nextafter(y, -np.inf))

    def _crps(self, y: Floats) -> Floats:
        return self._scaled_crps(y, y, self._jumps)

    def _weighted_crps(self, y: Floats, weighting: Weighting) -> Floats:
        scaled = scale_of(weighting)(np.append(y, self._jumps))
        return self._scaled_crps(y, scaled[: y.size].reshape(y.shape), scaled[y.size :])


class SurvivalSteps(StepFunctions):
    """Survival curves, each a weighted sum of a few curves that many rows share.

    The data do not say when those who outlive the last event time will fail. That mass lies at
    infinity, so a quantile inside it is ``inf``, and so are the mean, variance and plain CRPS.
    """

    #: When the subjects come at risk.
    origin: float

    @abstractmethod
    def _tables(self) -> Iterator[tuple[Any, Floats, Blend]]:
        """Some rows, the curves that add to theirs, and how. Line 0 is before the first jump."""

    @abstractmethod
    def _reaches_zero(self) -> NDArray[np.bool_]: ...

    def _hazard(self, t: Floats) -> Floats:
        return jump(*map(self._cumulative_hazard, (np.nextafter(t, -np.inf), t)))

    def restricted_mean(self, horizon: float) -> Floats:
        """The mean of ``min(T, horizon)``, which is known for a horizon within the follow-up."""
        edges = np.minimum(np.r_[self.origin, self._jumps, np.inf], as_floats(horizon, "horizon"))
        return edges[0] + self._blended(lambda curves: integrals(np.diff(edges), curves))

    def mean(self) -> Floats:
        return self._where_known(lambda known: known.restricted_mean(self._jumps[-1]))

    def variance(self) -> Floats:
        def spread(curves: Floats) -> Floats:
            masses, waits = curves[:-1] - curves[1:], self._jumps - self._jumps[0]
            return (masses * (waits[:, None] - integrals(waits, masses)) ** 2).sum(axis=0)

        return self._where_known(lambda known: known._blended(spread))

    def _crps(self, y: Floats) -> Floats:
        return self._weighted_crps(y, "lebesgue")

    def _weighted_crps(self, y: Floats, weighting: Weighting) -> Floats:
        # After the last event a curve stays level, through whatever mass the measure has left.
        with np.errstate(over="ignore"):
            last, end = scale_of(weighting)(np.array([self._jumps[-1], EVER]))
        scores = super()._weighted_crps(y, weighting)
        left = np.where(self._reaches_zero(), 0, self._ccdf(np.full((1, len(self)), EVER)))
        if end - last > np.sqrt(EVER):
            return np.where(left > 0, np.inf, scores)
        return scores + left**2 * (end - last)

    def _scaled_crps(self, y: Floats, levels: Floats, steps: Floats) -> Floats:
        """It leaves out the integral of the squared curve after the last event."""
        edges, lines = np.r_[steps[0], steps, steps[-1]], count_up_to(self._jumps, y)
        # The tables have the scores of observations at the start of each step.
        scores = (levels - edges[lines]) * (2 * self._cdf(y) - 1)
        widths = np.diff(edges)[:, None]
        for rows, curves, blend in self._tables():
            table = (widths * curves**2)[::-1].cumsum(axis=0)[::-1]
            table[1:] += (widths * (1 - curves) ** 2)[:-1].cumsum(axis=0)
            scores[:, rows] += blend(table, lines[:, rows])
        return scores

    def _blended(self, statistic: Callable[[Floats], Floats]) -> Floats:
        result = np.zeros(len(self))
        for rows, curves, blend in self._tables():
            result[rows] += blend(statistic(curves)[None], 0)
        return result

    def _where_known(self, statistic: Callable[[Self], Floats]) -> Floats:
        is_known, result = self._reaches_zero(), np.full(len(self), np.inf)
        result[is_known] = statistic(self[is_known])
        return result


def jump(before: Floats, after: Floats) -> Floats:
    """The rise of a cumulative hazard, which is none once it is infinite."""
    return np.subtract(after, before, out=np.zeros(after.shape), where=after > before)


def count_up_to(steps: Floats, values: Floats) -> Rows:
    return _core.count_up_to(steps.ravel(), values.ravel(), 1).reshape(values.shape)


def integrals(widths: Floats, table: Floats) -> Floats:
    # BLAS would make the digits depend on its threads.
    return np.einsum("t,tg->g", widths, table)
