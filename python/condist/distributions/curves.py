"""Batches that are given by their quantile functions, which Rust evaluates and integrates."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from scipy.special import expit, ndtri

from condist import _core
from condist._threads import thread_count
from condist._typing import Floats, Integers, Rows
from condist.distributions.base import WithAtoms, WithDensity
from condist.distributions.chained import measure_knots
from condist.storage import Record
from condist.weighting import Weighting, scale_of

#: The levels at which a forecast has knots, out to 1e-9 from each end. Between the levels 0.001
#: and 0.999, a broken line through them is within 2% of the scale of a logistic distribution.
LEVELS = expit(1.6 * np.sinh(np.linspace(-3.27, 3.27, 101)))
DECILE_MIDDLES = np.arange(0.05, 1, 0.1)
#: The relative error of a number that a few operations in single precision have made.
SINGLE_ERROR = 2 * float(np.finfo(np.float32).eps)


@dataclass(frozen=True, repr=False, eq=False)
class ResponseScale(Record, kind="response_scale"):
    """The rising broken line y = g(t) from a latent scale. It is flat at each atom."""

    latent: Floats
    values: Floats
    #: If positive, y is then rounded to a multiple of ``1 / lattice``.
    lattice: float = 0.0
    #: Whether those multiples were given in single precision.
    is_single: bool = False

    @property
    def notes(self) -> list[str]:
        """What it takes to be discrete, in sentences."""
        if self.lattice:
            return [f"The response is read as rounded to multiples of {1 / self.lattice:g}."]
        atoms = np.unique(self.values[1:][(np.diff(self.values) == 0) & (np.diff(self.latent) > 0)])
        shown = ", ".join(f"{atom:g}" for atom in atoms)
        return [f"The response has an atom or a bound at {shown}."] if shown else []

    def at(self, latent: Floats) -> Floats:
        """The responses, without rounding. The line goes on straight beyond its ends."""
        low, high = np.diff(self.values)[[0, -1]] / np.diff(self.latent)[[0, -1]]
        beyond = latent - latent.clip(self.latent[0], self.latent[-1])
        return np.interp(latent, self.latent, self.values) + beyond * np.where(
            beyond < 0, low, high
        )

    def snapped(self, y: Floats) -> Floats:
        """A value that only single precision keeps off the lattice is moved onto it."""
        if not self.is_single:
            return y
        points = np.rint(y * self.lattice) / self.lattice
        return np.where(np.isclose(y, points, rtol=SINGLE_ERROR, atol=0), points, y)

    def as_given(self, points: Floats) -> Floats:
        """Lattice points with the last digits of the responses, which a division can miss."""
        if 0 < self.lattice < 1:
            points = np.rint(points * self.lattice) * float(f"{1 / self.lattice:.15g}")
        return points.astype(np.float32).astype(float) if self.is_single else points

    def inverse(self, y: Floats, side: Literal["left", "right"] = "left") -> Floats:
        """The least t with g(t) >= y, or on the right the greatest t with g(t) <= y.

        The line goes on straight beyond its ends, so the answer is infinite beyond a flat end.
        """
        k = self.values[1:-1].searchsorted(y, side)
        rises, excess = np.diff(self.values)[k], y - self.values[k]
        beyond = np.where(excess > 0 if side == "left" else excess >= 0, np.inf, -np.inf)
        ways = np.divide(excess, rises, out=beyond, where=rises > 0)
        start, end = self.latent[k], self.latent[k + 1]
        return np.where(ways == 1, end, start + ways * (end - start))

    def intervals(self, y: Floats) -> tuple[Floats, Floats]:
        """The ends of the latent interval that gives each response."""
        half = 0.5 / self.lattice if self.lattice else 0.0
        return self.inverse(y - half, "left"), self.inverse(y + half, "right")

    def between(self, thresholds: Floats) -> tuple[Floats, Floats]:
        """The ends of the latent interval between each threshold and the next."""
        if self.lattice:
            steps = self.snapped(thresholds) * self.lattice
            steps = np.floor(steps + 4 * np.finfo(float).eps * np.abs(steps))
            thresholds = (steps + 0.5) / self.lattice
        starts = self.inverse(thresholds[:-1], "left" if self.lattice else "right")
        return starts, np.maximum(self.inverse(thresholds[1:]), starts)


IDENTITY = ResponseScale(np.array([0.0, 1.0]), np.array([0.0, 1.0]))


@dataclass(frozen=True, repr=False, eq=False)
class QuantileDistributions(WithDensity, WithAtoms, kind="quantile_forecast"):
    """Q(p) = g(q(p)), where each row's q is a broken line with exponential tails.

    `pdf` is the density of the continuous part, and on a lattice the height of the histogram.
    """

    levels: Floats
    #: For each level, where q lies among a row's anchors, as a fractional position.
    places: Floats
    anchors: Floats
    #: Each row mixes the anchors at its position with a share of the next ones.
    positions: Rows
    shares: Floats
    scale: ResponseScale = IDENTITY
    #: Whether the distributions rise with their positions.
    is_ordered: bool = False
    n_jobs: int | None = None
    #: For each row, a shift and a factor that apply to its q.
    moves: Floats | None = None
    _row_fields = ("positions", "shares", "moves")

    @classmethod
    def through(cls, levels: Floats, quantiles: Floats) -> Self:
        """The distributions with a row of ``quantiles`` each."""
        rows, places = len(quantiles), np.arange(float(len(levels)))
        table = np.ascontiguousarray(quantiles)
        return cls(levels, places, table, np.arange(rows, dtype=np.uint32), np.zeros(rows))

    @property
    def latent(self) -> Self:
        """The distributions before the map g."""
        return replace(self, scale=IDENTITY)

    def latent_centres(self) -> Floats:
        """The mean of each q, but for its far tails."""
        return self.latent.quantiles(DECILE_MIDDLES).mean(axis=1)

    def latent_spreads(self) -> Floats:
        """The standard deviation of a normal distribution with the same central 80%."""
        return np.diff(self.latent.quantiles([0.1, 0.9]))[:, 0] / (2 * ndtri(0.9))

    def drifted(self, means: Floats, variances: Floats, shares: Floats) -> Self:
        """Each q keeps its shape and a share of its variance, and gains a mean and a variance."""
        if not (means.any() or variances.any() or (shares != 1).any()):
            return self
        spreads = np.maximum(self.latent_spreads(), 1e-9 * np.sqrt(variances) + 1e-300)
        factors = np.hypot(np.sqrt(shares), np.sqrt(variances) / spreads)
        moves = np.column_stack([means + (1 - factors) * self.latent_centres(), factors])
        if self.moves is not None:
            moves = factors[:, None] * self.moves + moves * [1, 0]
        return replace(self, moves=moves, is_ordered=False)

    def mean(self) -> Floats:
        # Taken about a nearby point, so that a large offset costs no digits.
        medians = self._icdf(np.full((1, len(self)), 0.5))
        return (medians + self._ask("first_moment", medians))[0]

    def variance(self) -> Floats:
        return self._ask("second_moment", self.mean()[None])[0]

    def _cdf(self, y: Floats) -> Floats:
        return self._ask("cdf", self.scale.snapped(y))

    def _cdf_before(self, y: Floats) -> Floats:
        return self._ask("cdf_before", self.scale.snapped(y))

    def _ccdf(self, y: Floats) -> Floats:
        return self._ask("ccdf", self.scale.snapped(y))

    def _icdf(self, p: Floats) -> Floats:
        return self.scale.as_given(self._ask("icdf", p))

    def _crps(self, y: Floats) -> Floats:
        return self._ask("crps", y)

    def _weighted_crps(self, y: Floats, weighting: Weighting) -> Floats:
        scale, reach = self.scale, np.append(self.quantiles(self.levels[[0, -1]]), y)
        knots = measure_knots(weighting, *np.minmax(reach), scale.values, scale.lattice)
        if knots is None:
            return super()._weighted_crps(y, weighting)
        cells = scale.between(knots[0])
        # Beyond the rows' outer knots it does not matter where the mass lies.
        ends = self.latent.quantiles(self.levels[[0, -1]])
        low, high, margin = ends.min(), ends.max(), np.ptp(ends) + np.abs(ends).max() or 1.0
        latent = np.column_stack(cells).ravel()
        beyond = np.abs(latent[np.isfinite(latent)]).max(initial=0) + margin
        latent = np.maximum.accumulate(latent).clip(low - beyond, high + beyond)
        latent = np.r_[low - 2 * beyond, latent, high + 2 * beyond]
        values = knots[1].repeat(2)
        is_new = np.r_[True, (np.diff(latent) > 0) | (np.diff(values) > 0)]
        chained = replace(self, scale=ResponseScale(latent[is_new], values[is_new]))
        return chained._ask("chained_crps", scale_of(weighting)(y))

    def _pmf(self, y: Floats) -> Floats:
        return np.maximum(self._cdf(y) - self._cdf_before(y), 0)

    def _logpdf(self, y: Floats) -> Floats:
        if not (lattice := self.scale.lattice):
            return self._ask("log_density", y)
        masses = self._pmf(points := np.floor(y * lattice + 0.5) / lattice)
        # A difference of probabilities near 1 loses a mass this small.
        is_lost = masses < 1e-12
        logs = np.log(np.where(is_lost, 1, masses) * lattice)
        return np.where(is_lost, self._ask("log_density", points), logs)

    def _log_score(self, y: Floats) -> Floats:
        if not (lattice := self.scale.lattice):
            return super()._log_score(y)
        return np.log(lattice) - self._logpdf(y)

    def _stochastic_order(self) -> Floats | None:
        if not self.is_ordered:
            return None
        differs = np.append(np.diff(self.anchors, axis=0).any(axis=1), False)
        before: Integers = np.cumsum(differs) - differs
        return before.take(self.positions) + self.shares * differs.take(self.positions)

    def _ask(self, query: str, points: Floats) -> Floats:
        out, scale = np.empty(points.shape[::-1]), self.scale
        _core.ask_curves(
            query,
            (self.levels, self.places),
            self.anchors,
            (self.positions, self.shares, self.moves),
            (scale.latent, scale.values, scale.lattice),
            points,
            out,
            thread_count(self.n_jobs),
        )
        return out.T
