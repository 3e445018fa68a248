"""Quantile forecasts that are mixed with one atom, whose chance differs from row to row."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from condist._typing import Floats
from condist.distributions.curves import QuantileDistributions
from condist.weighting import Weighting, scale_of

_FIELDS = [own.name for own in fields(QuantileDistributions)]


@dataclass(frozen=True, repr=False, eq=False)
class HurdleDistributions(QuantileDistributions, kind="hurdle_forecast"):
    """The latent scale, and all that moves along it, belong to the values beside the atom."""

    atom: float = field(kw_only=True)
    #: Strictly between 0 and 1.
    chances: Floats = field(kw_only=True)
    _row_fields = (*QuantileDistributions._row_fields, "chances")  # type: ignore[assignment]

    @classmethod
    def of(cls, rest: QuantileDistributions, atom: float, chances: Floats) -> Self:
        return cls(*(getattr(rest, name) for name in _FIELDS), atom=atom, chances=chances)

    @cached_property
    def _rest(self) -> QuantileDistributions:
        return QuantileDistributions(*(getattr(self, name) for name in _FIELDS))

    @property
    def latent(self) -> QuantileDistributions:  # type: ignore[override]
        return self._rest.latent

    def mean(self) -> Floats:
        return self._mixed(self.atom, self._rest.mean())

    def variance(self) -> Floats:
        between = self.chances * np.square(self._rest.mean() - self.atom)
        return (1 - self.chances) * (self._rest.variance() + between)

    def _mixed(self, of_atom: Floats | float | NDArray[np.bool_], of_rest: Floats) -> Floats:
        return self.chances * of_atom + (1 - self.chances) * of_rest

    def _is_atom(self, y: Floats) -> NDArray[np.bool_]:
        # As on a lattice, 0.1 + 0.2 counts as 0.3.
        atom = self.scale.snapped(np.array(self.atom))
        return np.isclose(self.scale.snapped(y), atom, rtol=4 * np.finfo(float).eps, atol=0)

    def _cdf(self, y: Floats) -> Floats:
        return self._mixed((y > self.atom) | self._is_atom(y), self._rest._cdf(y))

    def _cdf_before(self, y: Floats) -> Floats:
        return self._mixed((y > self.atom) & ~self._is_atom(y), self._rest._cdf_before(y))

    def _ccdf(self, y: Floats) -> Floats:
        return self._mixed((y < self.atom) & ~self._is_atom(y), self._rest._ccdf(y))

    def _pmf(self, y: Floats) -> Floats:
        return self._mixed(self._is_atom(y), self._rest._pmf(y))

    def _icdf(self, p: Floats) -> Floats:
        rest = 1 - self.chances
        before = rest * self._rest._cdf_before(np.full((1, len(self)), self.atom))
        is_below, is_above = (p <= before) & (before > 0), p > before + self.chances
        levels = np.where(is_below, p / rest, 1 - (1 - p) / rest)
        values = self._rest._icdf(levels.clip(0, 1))
        below, above = np.minimum(values, self.atom), np.maximum(values, self.atom)
        return np.select([is_below, is_above], [below, above], self.atom)

    def _crps(self, y: Floats) -> Floats:
        scores = self._rest._crps(np.vstack([y, np.full(len(self), self.atom)]))
        return self._score(np.abs(y - self.atom), scores)

    def _weighted_crps(self, y: Floats, weighting: Weighting) -> Floats:
        scale, table = scale_of(weighting), np.vstack([y, np.full(len(self), self.atom)])
        points = scale(table)
        scores = self._rest._weighted_crps(table, weighting)
        return self._score(np.abs(points[:-1] - points[-1]), scores)

    def _score(self, distances: Floats, scores: Floats) -> Floats:
        """A mixture's score is that of its parts, less a share of their distance from each other.

        That distance is the last row of the rest's ``scores``, which is taken at the atom.
        """
        apart = self.chances * (1 - self.chances) * scores[-1]
        return np.maximum(self._mixed(distances, scores[:-1]) - apart, 0)

    def _logpdf(self, y: Floats) -> Floats:
        logs = np.log1p(-self.chances) + self._rest._logpdf(y)
        if not (lattice := self.scale.lattice):
            return logs
        own = np.where(
            np.abs(y - self.atom) * lattice < 0.5, np.log(self.chances * lattice), -np.inf
        )
        return np.logaddexp(logs, own)

    def _log_score(self, y: Floats) -> Floats:
        of_atom = -np.log(np.maximum(self._pmf(y), self.chances))
        of_rest = self._rest._log_score(y) - np.log1p(-self.chances)
        return np.where(self._is_atom(y), of_atom, of_rest)

    def _stochastic_order(self) -> Floats | None:
        if (order := self._rest._stochastic_order()) is None:
            return None
        return order + (-self.chances if self.atom <= self.scale.values[0] else self.chances)


def is_informative(forecast: QuantileDistributions, y: Floats) -> NDArray[np.bool_]:
    """Whether each response says anything of its latent value, as a hurdle's atom does not."""
    if isinstance(forecast, HurdleDistributions):
        return y != forecast.atom
    return np.ones(len(y), bool)
