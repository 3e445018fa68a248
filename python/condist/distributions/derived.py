"""Batches that are made of other batches: mapped to another scale, or put end to end."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from condist._typing import Floats, Integers
from condist.data import as_floats
from condist.distributions.base import Distributions
from condist.weighting import Atoms, Weighting, scale_of


def _if_parts_have[Method](name: str) -> Callable[[Method], Method]:
    decorator: Callable[[Method], Method] = available_if(
        lambda self: all(hasattr(part, name) for part in self.parts)
    )
    return decorator


class DerivedDistributions(Distributions):
    """It has a density or a mass function if all of its ``parts`` do."""

    parts: tuple[Distributions, ...]

    @abstractmethod
    def _logpdf(self, y: Floats) -> Floats: ...

    @_if_parts_have("logpdf")
    def pdf(self, y: ArrayLike) -> Floats:
        """The density."""
        return np.exp(self._paired(self._logpdf, y))

    @_if_parts_have("logpdf")
    def logpdf(self, y: ArrayLike) -> Floats:
        """The log of the density."""
        return self._paired(self._logpdf, y)

    @_if_parts_have("pmf")
    def pmf(self, y: ArrayLike) -> Floats:
        """P(Y = y)."""
        return self._paired(self._pmf, y)


class MappedDistributions(DerivedDistributions):
    """The distributions of an increasing function of the one part's variable."""

    @abstractmethod
    def _forward(self, x: Floats) -> Floats: ...

    @abstractmethod
    def _inverse(self, y: Floats) -> Floats: ...

    @abstractmethod
    def _backward(self, y: Floats) -> tuple[Floats, Floats]:
        """The ends of the interval that gives y, which allow for rounding at an atom."""

    @abstractmethod
    def _log_slope(self, x: Floats) -> Floats: ...

    def __len__(self) -> int:
        return len(self.parts[0])

    def _prepared(self) -> Self:
        return replace(self, parts=(self.parts[0]._prepared(),))  # type: ignore[type-var]

    def _cdf(self, y: Floats) -> Floats:
        return self.parts[0]._cdf(self._backward(y)[1])

    def _ccdf(self, y: Floats) -> Floats:
        return self.parts[0]._ccdf(self._backward(y)[1])

    def _cdf_before(self, y: Floats) -> Floats:
        return self.parts[0]._cdf_before(self._backward(y)[0])

    def _icdf(self, p: Floats) -> Floats:
        return self._forward(self.parts[0]._icdf(p))

    def _logpdf(self, y: Floats) -> Floats:
        x = self._inverse(y)
        return self.parts[0].logpdf(x) - self._log_slope(x)  # type: ignore[attr-defined]

    def _log_score(self, y: Floats) -> Floats:
        # Over a width that only rounding gives it, a density has less mass than this.
        is_atom = (masses := self._pmf(y)) > 1e-8
        x = self._inverse(y)
        smooth = self.parts[0]._log_score(x) + self._log_slope(x)
        return np.where(is_atom, -np.log(np.where(is_atom, masses, 1)), smooth)


@dataclass(frozen=True, repr=False, eq=False)
class AffineDistributions(MappedDistributions, kind="affine_forecast"):
    """``scale * Y + shift``, with a value of each for every row."""

    parts: tuple[Distributions]
    scale: Floats
    shift: Floats

    def mean(self) -> Floats:
        return self._forward(self.parts[0].mean())

    def variance(self) -> Floats:
        return self.scale**2 * self.parts[0].variance()

    def restricted_mean(self, horizon: float) -> Floats:
        if np.isfinite(self.mean()).all():
            return super().restricted_mean(horizon)
        # Mass at infinity leaves no finite CRPS, from which the general method works.
        horizons = (float(as_floats(horizon, "horizon")) - self.shift) / self.scale
        means = np.empty(len(self))
        for own in np.unique(horizons):
            means[horizons == own] = self.parts[0][horizons == own].restricted_mean(own)
        return self._forward(means)

    def _take(self, rows: Integers) -> Self:
        return type(self)((self.parts[0]._take(rows),), self.scale[rows], self.shift[rows])

    def _crps(self, y: Floats) -> Floats:
        return self.scale * self.parts[0]._crps(self._inverse(y))

    def _shortfall(self, levels: Floats) -> Floats:
        return self._forward(self.parts[0]._shortfall(levels))

    def _mean_below(self, levels: Floats) -> Floats:
        return self._forward(self.parts[0]._mean_below(levels))

    def _weighted_crps(self, y: Floats, weighting: Weighting) -> Floats:
        """A quadrature would blur steps, so those are scored under the measure mapped back."""
        if hasattr(self, "logpdf") or isinstance(weighting, Atoms):
            return super()._weighted_crps(y, weighting)
        below, x, scores = scale_of(weighting), self._backward(y)[0], np.empty(y.shape)
        maps, owners = np.unique(np.c_[self.scale, self.shift], axis=0, return_inverse=True)
        for k, (a, b) in enumerate(maps):
            rows = np.flatnonzero(owners.ravel() == k)
            own = partial(lambda a, b, points: below(a * points + b), a, b)
            scores[:, rows] = self.parts[0]._take(rows)._weighted_crps(x[:, rows], own)
        return scores

    def _forward(self, x: Floats) -> Floats:
        return self.scale * x + self.shift

    def _backward(self, y: Floats) -> tuple[Floats, Floats]:
        sizes = np.abs(np.where(np.isinf(y), 0, y)) + np.abs(self.shift)
        x, slack = self._inverse(y), 4 * np.finfo(float).eps * sizes / self.scale
        return x - slack, x + slack

    def _inverse(self, y: Floats) -> Floats:
        return (y - self.shift) / self.scale

    def _log_slope(self, x: Floats) -> Floats:
        return np.log(self.scale)


def _by_part(method: str) -> Callable[..., Floats]:
    """A method by which each part answers for its own rows, which are the columns of a table."""

    def gathered(self: ConcatenatedDistributions, *arguments: Any) -> Floats:
        result = np.empty(arguments[0].shape if arguments else len(self))
        for part, rows in zip(self.parts, self._members, strict=False):
            own = (arguments[0][:, rows], *arguments[1:]) if arguments else ()
            result[..., rows] = getattr(part, method)(*own)
        return result

    return gathered


def _members(owners: Integers) -> list[Integers]:
    return np.split(np.argsort(owners, stable=True), np.bincount(owners).cumsum()[:-1])


@dataclass(frozen=True, repr=False, eq=False)
class ConcatenatedDistributions(DerivedDistributions, kind="concatenated_forecast"):
    """The rows of several batches, such as the folds of a backtest or the strata of Cox's model."""

    parts: tuple[Distributions, ...]
    #: The part of each row. A part's rows stand in their own order.
    owners: Integers

    def __len__(self) -> int:
        return len(self.owners)

    def restricted_mean(self, horizon: float) -> Floats:
        means = np.empty(len(self))
        for part, rows in zip(self.parts, self._members, strict=False):
            means[rows] = part.restricted_mean(horizon)
        return means

    def _take(self, rows: Integers) -> Self:
        used, owners = np.unique(self.owners[rows], return_inverse=True)
        pairs = zip(used, _members(owners), strict=False)
        parts = tuple(self.parts[j]._take(self._within[rows[own]]) for j, own in pairs)
        return type(self)(parts, owners)

    @cached_property
    def _members(self) -> list[Integers]:
        return _members(self.owners)

    @cached_property
    def _within(self) -> Integers:
        """Each row's number in its part."""
        within = np.empty(len(self), np.intp)
        for members in self._members:
            within[members] = np.arange(len(members))
        return within

    mean = _by_part("mean")
    variance = _by_part("variance")
    _cdf = _by_part("_cdf")
    _ccdf = _by_part("_ccdf")
    _cdf_before = _by_part("_cdf_before")
    _icdf = _by_part("_icdf")
    _crps = _by_part("_crps")
    _shortfall = _by_part("_shortfall")
    _mean_below = _by_part("_mean_below")
    _weighted_crps = _by_part("_weighted_crps")
    _logpdf = _by_part("logpdf")
    _log_score = _by_part("_log_score")
    _hazard = _by_part("hazard")
    _cumulative_hazard = _by_part("cumulative_hazard")
