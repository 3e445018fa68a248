"""The time to the first of several causes, each with a hazard of its own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import exprel

from condist._typing import Floats, Integers
from condist.data import as_floats, as_vector
from condist.distributions.base import SLAB, Distributions
from condist.distributions.log_spline import SplineHazardDistributions
from condist.distributions.steps import ROUNDING, Blend, SurvivalSteps


@dataclass(frozen=True, repr=False, eq=False)
class TabulatedDistributions(SurvivalSteps, kind="tabulated_forecast"):
    """Step functions with a cumulative hazard for each row."""

    origin: float
    times: Floats
    #: Its columns are before the first of ``times``, and at each.
    table: Floats
    _row_fields = ("table",)

    @property
    def _jumps(self) -> Floats:
        return self.times

    def _cumulative_hazard(self, t: Floats) -> Floats:
        return self.table[np.arange(len(self)), self.times.searchsorted(t, side="right")]

    def _cdf(self, y: Floats) -> Floats:
        return np.where(y == np.inf, 1.0, -np.expm1(-self._cumulative_hazard(y)))

    def _icdf(self, p: Floats) -> Floats:
        needed = -np.log1p(ROUNDING * (p > ROUNDING) - p)
        passed = [(self.table[:, 1:] < line[:, None]).sum(axis=1) for line in needed]
        return np.append(self.times, np.inf)[np.array(passed)]

    def _reaches_zero(self) -> NDArray[np.bool_]:
        return np.exp(-self.table[:, -1]) <= ROUNDING

    def _tables(self) -> Iterator[tuple[Any, Floats, Blend]]:
        def own(table: Floats, lines: Any) -> Floats:
            return table[lines, np.arange(table.shape[1])]

        yield slice(None), np.exp(-self.table.T), own


def _on_grid(method: str) -> Callable[..., Floats]:
    """A method that tables of the cumulative hazard answer, for a slab of rows at a time."""

    def answer(self: FirstEventDistributions, *arguments: Any) -> Floats:
        parts = []
        for rows in self._slabs(SLAB // len(self.edges)):
            own = (value[:, rows] if np.ndim(value) == 2 else value for value in arguments)
            parts.append(getattr(self._take(rows)._tabulated(), method)(*own))
        return np.concatenate(parts, axis=-1)

    return answer


@dataclass(frozen=True, repr=False, eq=False)
class FirstEventDistributions(Distributions, kind="first_event_forecast"):
    """Times to an event of any cause. Quantiles, moments and scores are computed on a grid."""

    causes: tuple[Any, ...]
    #: For each cause, the forecast that has its hazard.
    parts: tuple[Distributions, ...]
    #: The grid, which starts when the subjects come at risk.
    edges: Floats

    def incidence(self, times: ArrayLike) -> dict[Any, Floats]:
        """For each cause, the chance that it comes first and by each of k times, as ``(n, k)``."""
        at = as_vector(np.atleast_1d(as_floats(times, "times")), "times")
        grid, found = np.union1d(self.edges, at), np.empty((len(self.parts), len(self), len(at)))
        for rows in self._slabs(1 + SLAB // len(grid)):
            steps = hazard_steps([part._take(rows) for part in self.parts], grid)
            total = steps.sum(axis=0)
            chances = steps * np.exp(total - total.cumsum(axis=1)) * exprel(-total)
            found[:, rows] = chances.cumsum(axis=2)[..., grid.searchsorted(at)]
        return dict(zip(self.causes, found, strict=True))

    def __len__(self) -> int:
        return len(self.parts[0])

    def _take(self, rows: Integers) -> Self:
        return replace(self, parts=tuple(part._take(rows) for part in self.parts))

    def _cumulative_hazard(self, t: Floats) -> Floats:
        return np.sum([part._cumulative_hazard(t) for part in self.parts], axis=0)

    def _hazard(self, t: Floats) -> Floats:
        return np.sum([part._hazard(t) for part in self.parts], axis=0)

    def _ccdf(self, y: Floats) -> Floats:
        return np.prod([part._ccdf(y) for part in self.parts], axis=0)

    def _cdf(self, y: Floats) -> Floats:
        return 1 - self._ccdf(y)

    def _cdf_before(self, y: Floats) -> Floats:
        return 1 - np.prod([1 - part._cdf_before(y) for part in self.parts], axis=0)

    def _tabulated(self) -> Distributions:
        edges, steps = self.edges, hazard_steps(self.parts, self.edges).sum(axis=0)
        if not isinstance(first := self.parts[0], SplineHazardDistributions):
            return TabulatedDistributions(edges[0], edges, np.c_[steps[:, 0] * 0, steps.cumsum(1)])
        cells = np.clip(np.arange(-1, len(edges)), 0, len(edges) - 2)
        logs = np.log(np.maximum(steps[:, 1:] / np.diff(edges), 1e-300), order="C")
        least = sum(getattr(part, "least_rate", 0) for part in self.parts)
        pieces = edges, cells, np.ones((len(cells), 1, 1))
        return SplineHazardDistributions(*pieces, logs, first.span, first.n_jobs, least)

    def restricted_mean(self, horizon: float) -> Floats:
        return _on_grid("restricted_mean")(self, horizon)

    mean, variance = _on_grid("mean"), _on_grid("variance")
    _icdf, _crps, _log_score = _on_grid("_icdf"), _on_grid("_crps"), _on_grid("_log_score")
    _weighted_crps = _on_grid("_weighted_crps")


def hazard_steps(parts: Any, grid: Floats) -> Floats:
    """The rise of each cumulative hazard up to each time, of shape (parts, rows, times)."""
    return np.diff([part.cumulative_hazard(grid[:, None]).T for part in parts], prepend=0)


def place_of(cause: Any, causes: Any) -> int:
    if cause not in (known := list(causes)):
        raise ValueError(f"cause must be one of {known}, but is {cause!r}.")
    return known.index(cause)
