"""Batches whose log density or log hazard is a spline."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from condist import _core
from condist._threads import thread_count
from condist._typing import Floats, Integers
from condist.distributions.base import WithDensity

#: A tail of a density falls as the distance to this power, plus one.
TAIL_INDEX = 4.0


@dataclass(frozen=True, repr=False, eq=False)
class LogSplineDistributions(WithDensity):
    """One spline for each row, on a common basis. Rust integrates its exponential."""

    #: The arguments of `_core.Pieces`.
    breaks: Floats
    first: Integers
    table: Floats
    #: The coefficients, a row for each distribution.
    theta: Floats
    #: The interval over which the spline is integrated.
    span: tuple[float, float]
    n_jobs: int | None
    #: For each row, two numbers that fix its tails and cost an integral, if they are known.
    ends: Floats | None = field(default=None, kw_only=True)
    _is_density: ClassVar[bool]
    _row_fields = ("theta", "ends")

    def mean(self) -> Floats:
        # Taken about a nearby point, so that a large offset costs no digits.
        centre = np.full(
            len(self), self.breaks[len(self.breaks) // 2] if self._is_density else self.span[0]
        )
        return centre + self._moment(1, centre)

    def variance(self) -> Floats:
        return self._moment(2, self.mean())

    def _moment(self, power: int, centre: Floats) -> Floats:
        core = self._ask("first_moment" if power == 1 else "second_moment", centre[None])[0]
        return core + self._tail_moment(power, centre)

    def _prepared(self) -> Self:
        return replace(self, ends=self._ends)

    @cached_property
    def _ends(self) -> Floats:
        return self._find_ends().T if self.ends is None else self.ends

    @abstractmethod
    def _find_ends(self) -> Floats: ...

    @abstractmethod
    def _tail_moment(self, power: int, centre: Floats) -> Floats: ...

    @cached_property
    def _pieces(self) -> _core.Pieces:
        return _core.Pieces(self.breaks, self.first.tolist(), self.table)

    def _ask(self, query: str, points: Floats) -> Floats:
        """A query of `_core.Pieces.answer`, at points of shape ``(k, n)``."""
        out, threads = np.empty(points.shape[::-1]), thread_count(self.n_jobs)
        if out.size:
            self._pieces.answer(
                query, self.theta, self.span, self._is_density, points, out, threads
            )
        if np.isnan(out).any():
            row = np.argwhere(np.isnan(out))[0, 0]
            raise ValueError(
                f"Row {row} of X lies so far from the data that its density overflows."
            )
        return out.T

    def _ask_all(self, query: str, *points: float) -> Floats:
        return self._ask(query, np.broadcast_to(np.c_[list(points)], (len(points), len(self))))


class SplineDensityDistributions(LogSplineDistributions, kind="density_forecast"):
    """Densities that are the exponential of a spline between its outer breaks.

    On an unbounded side the density goes on from its value at the break, and falls as a power of
    the distance. The mass of that tail is the value times the length by which ``span`` overhangs.
    """

    _is_density = True

    def _find_ends(self) -> Floats:
        return np.exp(self._ask_all("log", *self.breaks[[0, -1]]))

    @cached_property
    def _tails(self) -> list[Tail]:
        return [
            Tail(edge, sign, abs(outer - edge), abs(outer - edge) * height)
            for edge, sign, outer, height in zip(
                self.breaks[[0, -1]], (-1, 1), self.span, self._ends.T, strict=True
            )
        ]

    def _logpdf(self, y: Floats) -> Floats:
        left, right = self._tails
        return self._ask("log", y) + left.log_decay(y) + right.log_decay(y)

    def _cdf(self, y: Floats) -> Floats:
        left, right = self._tails
        core = self._ask("cumulative", y)
        # The bounds keep rounding from breaking the order where a tail meets the core.
        core = np.clip(core, left.mass, 1 - right.mass)
        for tail, is_beyond in (left, y <= left.edge), (right, y >= right.edge):
            own = replace(tail, mass=np.broadcast_to(tail.mass, y.shape)[is_beyond])
            core[is_beyond] = (tail.sign > 0) - tail.sign * own.mass_beyond(y[is_beyond])
        return core

    def _ccdf(self, y: Floats) -> Floats:
        right = self._tails[1]
        core = np.maximum(1 - self._cdf(y), right.mass)
        return np.where(y >= right.edge, right.mass_beyond(y), core)

    def _icdf(self, p: Floats) -> Floats:
        left, right = self._tails
        y = np.clip(self._ask("inverse", p), left.edge, right.edge)
        y = np.where(p <= left.mass, left.point_with(p), y)
        return np.where(1 - p <= right.mass, right.point_with(1 - p), y)

    def _crps(self, y: Floats) -> Floats:
        return self._ask("crps", y) + sum(tail.crps(y) for tail in self._tails)

    def _tail_moment(self, power: int, centre: Floats) -> Floats:
        left, right = self._tails
        return left.moment(power, centre) + right.moment(power, centre)


@dataclass(frozen=True)
class Tail:
    """A Pareto tail beyond ``edge``, in the direction ``sign``. Length 0 makes it a wall."""

    edge: float
    sign: int
    #: The mass divided by the density at the edge.
    length: float
    mass: Floats | float = 0.0

    def _log_stretch(self, y: Floats) -> Floats:
        distance = np.maximum(self.sign * (y - self.edge), 0)
        if self.length == 0:
            return np.where(distance > 0, np.inf, 0.0)
        with np.errstate(over="ignore"):
            return np.log1p(distance / (TAIL_INDEX * self.length))

    def log_decay(self, y: Floats) -> Floats:
        """The log of the density relative to that at the edge; 0 on the inner side."""
        return -(TAIL_INDEX + 1) * self._log_stretch(y)

    def mass_beyond(self, y: Floats) -> Floats:
        return self.mass * np.exp(-TAIL_INDEX * self._log_stretch(y))

    def point_with(self, mass: Floats) -> Floats:
        """The inverse of `mass_beyond`."""
        if self.length == 0:
            return np.full(mass.shape, self.edge)
        with np.errstate(divide="ignore", invalid="ignore"):
            stretch = np.where(mass > 0, (self.mass / mass) ** (1 / TAIL_INDEX), np.inf)
        return self.edge + self.sign * TAIL_INDEX * self.length * (stretch - 1)

    def moment(self, power: int, centre: Floats) -> Floats:
        scale, offset = TAIL_INDEX * self.length, self.edge - centre
        mean = self.sign * scale / (TAIL_INDEX - 1)
        square = 2 * scale**2 / ((TAIL_INDEX - 1) * (TAIL_INDEX - 2))
        return self.mass * (offset + mean if power == 1 else offset * (offset + 2 * mean) + square)

    def crps(self, y: Floats) -> Floats:
        """The part of the CRPS that comes from thresholds beyond the edge."""
        scale, distance = TAIL_INDEX * self.length, np.maximum(self.sign * (y - self.edge), 0)
        passed = -np.expm1((1 - TAIL_INDEX) * self._log_stretch(y)) / (TAIL_INDEX - 1)
        return distance + scale * self.mass * (self.mass / (2 * TAIL_INDEX - 1) - 2 * passed)


@dataclass(frozen=True, repr=False, eq=False)
class SplineHazardDistributions(LogSplineDistributions, kind="hazard_forecast"):
    """Times to an event, for subjects at risk from the start of ``span``.

    Past the end of ``span``, the hazard stays at its last value, or at ``least_rate`` if higher.
    """

    least_rate: float = 0.0
    _is_density = False

    def _hazard(self, t: Floats) -> Floats:
        return np.exp(self._log_hazard(t))

    def _find_ends(self) -> Floats:
        """The hazard and its integral at the end of the span."""
        rate = np.exp(np.clip(self._ask_all("log", self.span[1]), -300, 300))
        reached = self._ask_all("cumulative", self.span[1])
        return np.vstack([np.maximum(rate, self.least_rate), reached])

    def _log_hazard(self, t: Floats) -> Floats:
        logs = self._ask("log", t)
        if (is_late := t > self.span[1]).any():
            logs = np.where(is_late, np.log(self._ends[:, 0]), logs)
        return np.where(t < self.span[0], -np.inf, logs)

    def _cumulative_hazard(self, t: Floats) -> Floats:
        return self._ask("cumulative", t) + self._ends[:, 0] * np.maximum(t - self.span[1], 0)

    def _logpdf(self, y: Floats) -> Floats:
        return self._log_hazard(y) - self._cumulative_hazard(y)

    def _cdf(self, y: Floats) -> Floats:
        return -np.expm1(-self._cumulative_hazard(y))

    def _ccdf(self, y: Floats) -> Floats:
        return np.exp(-self._cumulative_hazard(y))

    def _icdf(self, p: Floats) -> Floats:
        rate, reached = self._ends.T
        with np.errstate(divide="ignore"):
            needed = -np.log1p(-p)
        return self._ask("inverse", needed) + np.maximum(needed - reached, 0) / rate

    def _crps(self, y: Floats) -> Floats:
        rate, left = self._ends[:, 0], np.exp(-self._ends[:, 1])
        late = np.maximum(y - self.span[1], 0)
        tail = late + left / rate * (left / 2 + 2 * np.expm1(-rate * late))
        return np.maximum(self.span[0] - y, 0) + self._ask("crps", y) + tail

    def _tail_moment(self, power: int, centre: Floats) -> Floats:
        wait = 1 / self._ends[:, 0]
        beyond = wait if power == 1 else 2 * wait * (self.span[1] - centre + wait)
        return (self.span[0] - centre) ** power + np.exp(-self._ends[:, 1]) * beyond
