"""Mixtures over a normal effect, such as that of a level which a fit has not seen."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import expit, logsumexp

from condist._typing import Floats, Integers
from condist.distributions.base import Distributions
from condist.distributions.counts import CountDistributions
from condist.distributions.derived import ConcatenatedDistributions, DerivedDistributions

#: Gauss-Hermite quadrature over a standard normal variable.
NODES, _WEIGHTS = hermegauss(15)
WEIGHTS = _WEIGHTS / _WEIGHTS.sum()
#: The parts' quantiles at these levels cut the line into cells, over which the CRPS is summed.
_LEVELS = expit(np.sinh(np.linspace(-3, 3, 13)))


def _averaged(method: str) -> Callable[..., Floats]:
    def mean(self: MixtureDistributions, *arguments: Any) -> Floats:
        pairs = zip(self.weights, self.parts, strict=True)
        return np.asarray(sum(weight * getattr(part, method)(*arguments) for weight, part in pairs))

    return mean


@dataclass(frozen=True, repr=False, eq=False)
class MixtureDistributions(DerivedDistributions, kind="mixture_forecast"):
    """Each row follows the same row of one of the ``parts``, with the chances ``weights``."""

    parts: tuple[Distributions, ...]
    weights: Floats

    def __len__(self) -> int:
        return len(self.parts[0])

    def _take(self, rows: Integers) -> Self:
        return replace(self, parts=tuple(part._take(rows) for part in self.parts))

    mean = _averaged("mean")
    restricted_mean = _averaged("restricted_mean")
    _ccdf = _averaged("_ccdf")
    _pmf = _averaged("_pmf")

    def _cdf(self, y: Floats) -> Floats:
        return np.minimum(_averaged("_cdf")(self, y), 1)

    def _cdf_before(self, y: Floats) -> Floats:
        return np.minimum(_averaged("_cdf_before")(self, y), 1)

    def variance(self) -> Floats:
        means, variances = np.transpose([(p.mean(), p.variance()) for p in self.parts], (1, 0, 2))
        with np.errstate(invalid="ignore"):
            total = self.weights @ (variances + (means - self.weights @ means) ** 2)
        return np.where(np.isinf(means).any(axis=0), np.inf, total)

    def _logpdf(self, y: Floats) -> Floats:
        logs = [part.logpdf(y) for part in self.parts]  # type: ignore[attr-defined]
        return logsumexp(logs, axis=0, b=self.weights[:, None, None])

    def _icdf(self, p: Floats) -> Floats:
        """Bisection over counts, or else over all floats, so that it ends exactly on an atom."""
        ends = np.array([part._icdf(p) for part in self.parts])
        is_count = isinstance(self.parts[0], CountDistributions)
        low, high = (
            np.minimum(end, 2.0**62).astype(np.int64) if is_count else _ordered(end.view(np.int64))
            for end in (ends.min(axis=0), ends.max(axis=0))
        )

        def values(ranks: Integers) -> Floats:
            return 1.0 * ranks if is_count else _ordered(ranks).view(float)

        while len(open_ := np.flatnonzero(low < high)):
            below, above = low.flat[open_], high.flat[open_]
            middle = (below >> 1) + (above >> 1) + (below & above & 1)
            chances = self._take(open_ % len(self))._cdf(values(middle)[None])[0]
            is_enough = chances >= p.flat[open_] * (1 - 1e-13)
            low.flat[open_] = np.where(is_enough, below, middle + 1)
            high.flat[open_] = np.where(is_enough, middle, above)
        return np.where(p < 1, values(high), ends.max(axis=0))

    def _crps(self, y: Floats) -> Floats:
        return _averaged("_crps")(self, y) - self._disagreement

    @cached_property
    def _disagreement(self) -> Floats:
        """The integral of the variance of the parts' CDFs, by the midpoint rule."""
        edges = np.sort(np.hstack([part.quantiles(_LEVELS) for part in self.parts])).T
        edges = np.fmax.accumulate(np.where(np.isfinite(edges), edges, np.nan))
        total = np.zeros(len(self))
        for left, right in pairwise(edges):
            if len(rows := np.flatnonzero(left < right)):
                middles = left[rows] / 2 + right[rows] / 2
                chances = np.array([part.cdf(middles) for part in self._take(rows).parts])
                total[rows] += (
                    self.weights @ (chances - self.weights @ chances) ** 2 * (right - left)[rows]
                )
        return total


def mixed_over(forecast: Callable[[Any, float], Distributions], is_mixed: Any) -> Distributions:
    """``forecast`` takes some rows, and the value of a standard normal effect in those that mix."""
    if not is_mixed.any():
        return forecast(slice(None), 0)
    mixture = MixtureDistributions(tuple(forecast(is_mixed, node) for node in NODES), WEIGHTS)
    if is_mixed.all():
        return mixture
    return ConcatenatedDistributions((forecast(~is_mixed, 0), mixture), is_mixed.astype(np.intp))


def _ordered(bits: Integers) -> Integers:
    """Between the bits of floats, and integers in the same order."""
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)
