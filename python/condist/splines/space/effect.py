"""Fitted random effects. They stand outside the space, so their levels cost no basis functions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from condist._typing import Floats, Integers
from condist.splines.space.function import Estimate, FittedFunction
from condist.splines.space.grouping import Grouping, Incidence
from condist.splines.space.tensor import Space, multiply
from condist.storage import Record, State
from condist.storage.packing import PackedArray

_SLAB = 1 << 14


@dataclass(frozen=True, eq=False)
class RandomEffect(Record, kind="random_effect"):
    """The predicted effects of a grouping, with a row of ``values`` for each level."""

    grouping: Grouping
    values: Floats
    #: The covariance of a level's effects in the population.
    prior: Floats
    edf: float
    #: The p-value of the test that all effects are zero.
    p: float = np.nan
    #: The standard error of each variance in the units of X, and the levels that inform it.
    errors: Floats | None = None
    freedom: float = np.nan

    @property
    def covariance_in_units(self) -> Floats:
        return self.grouping.to_units @ self.prior @ self.grouping.to_units.T


@dataclass(frozen=True, eq=False)
class RandomEffects(Record, kind="random_effects"):
    """All random effects of a fit, stacked by grouping and then by level."""

    parts: tuple[RandomEffect, ...]
    #: Their covariance given the data and the function, between effects that share a row or a
    #: level. It is the upper triangle in compressed rows.
    posterior: tuple[Floats, Integers, Integers]
    #: By how much each effect falls as each local coefficient of the function rises. A level
    #: with few rows has few that are not zero.
    loadings: Floats
    #: The model's covariance of the function's coefficients, by how much that falls short on
    #: average, and then its change with each of some independent errors of the variances.
    covariances: Floats | None = None
    #: Whether a new level's mean is that of the mixture over levels, or that of the median level.
    mixes_levels: bool = True

    def _fields(self) -> State:
        return super()._fields() | {"loadings": PackedArray.of(self.loadings)}

    @classmethod
    def _from_fields(cls, values: State) -> Self:
        if isinstance(packed := values["loadings"], PackedArray):
            values["loadings"] = packed.unpacked()
        values["loadings"] = values["loadings"].reshape(len(values["posterior"][2]) - 1, -1)
        return super()._from_fields(values)

    @property
    def edf(self) -> float:
        return sum(part.edf for part in self.parts)

    def incidence(self, matrix: Floats, only: RandomEffect | None = None) -> Incidence:
        located = [part.grouping.locate(matrix) for part in self.parts]
        for part, (_, factors) in zip(self.parts, located, strict=True):
            factors *= only in (None, part)
        return Incidence.of(located, [part.grouping.shape for part in self.parts])

    def at(self, matrix: Floats) -> Floats:
        return self.incidence(matrix).matrix() @ self._values

    def new_level_variances(self, matrix: Floats) -> Floats:
        """For each grouping and row, the variance of the effect if the level is new, and else 0."""
        variances = np.zeros((len(self.parts), len(matrix)))
        for own, part in zip(variances, self.parts, strict=True):
            if (is_new := part.grouping.places(matrix) < 0).any():
                factors = part.grouping.factors(matrix[is_new])
                own[is_new] = np.vecdot(factors @ part.prior, factors)
        return variances

    def new_level_variance(self, matrix: Floats) -> Floats:
        return self.new_level_variances(matrix).sum(axis=0)

    def estimate(
        self, function: FittedFunction, matrix: Floats, axis: list[Floats], reference: Floats | None
    ) -> Estimate:
        """The function plus the effects, less the same at a reference row and the same ``axis``."""
        space, parts = function.space, []

        def basis(rows: Floats, along: list[Floats]) -> Floats:
            design = space.flat.design([*space.columns(rows), *along], len(rows), 1)
            return multiply(design, space.flat.covariate_basis)

        for slab in np.array_split(np.arange(len(matrix)), 1 + len(matrix) // _SLAB):
            rows, along = matrix[slab], [values[slab] for values in axis]
            own, effects = basis(rows, along), self.incidence(rows)
            if reference is not None:
                rows = reference.repeat(len(rows), axis=0)
                own, (places, values, size) = own - basis(rows, along), self.incidence(rows)
                places, values = np.c_[effects.places, places], np.c_[effects.values, -values]
                effects = Incidence(places, values, size)
            parts.append(self.combined(function, effects, own))
        return Estimate(*np.hstack(parts))

    def combined(
        self, function: FittedFunction, effects: Incidence, basis: Floats | None = None
    ) -> Estimate:
        """Sums of effects, plus the function where it has this ``basis``."""
        chosen = effects.matrix()
        values, slopes = chosen @ self._values, -_spectral(function.space, chosen @ self.loadings)
        if basis is not None:
            values, slopes = values + basis @ function.coefficients, slopes + basis
        variances = effects.quadratic_forms(self._posterior)
        variances += np.vecdot(slopes @ function.covariance, slopes)
        return Estimate(values, np.sqrt(np.maximum(variances, 0)))

    def of_levels(self, function: FittedFunction, part: RandomEffect, mapping: Floats) -> Estimate:
        """A grouping's effects times a square matrix, with a row for each level."""
        (count, width), earlier = part.grouping.shape, self.parts[: self.parts.index(part)]
        flat = sum(each.values.size for each in earlier) + np.arange(count * width)
        places = flat.reshape(count, width).repeat(width, axis=0)
        effects = Incidence(places, np.tile(mapping, (count, 1)), len(self._values))
        return Estimate(*(each.reshape(count, width) for each in self.combined(function, effects)))

    def freedom(self, contrasts: Floats) -> Floats:
        """Satterthwaite's (1946) degrees of freedom of each row's standard error."""
        if self.covariances is None:
            return np.full(len(contrasts), np.inf)
        variances, shortfalls, *changes = np.vecdot(contrasts @ self.covariances, contrasts)
        with np.errstate(all="ignore"):
            inverse = np.square(changes / variances).sum(axis=0) / 2
            # Too small a variance widens the t ratio, as fewer degrees of freedom would.
            share = np.maximum(shortfalls, 0) / (variances + np.maximum(shortfalls, 0))
            return np.fmax(1 / (inverse + share * np.maximum(1 / 2 - inverse, 0)), 1)

    @cached_property
    def _values(self) -> Floats:
        return np.concatenate([part.values.ravel() for part in self.parts])

    @cached_property
    def _posterior(self) -> sparse.csr_array:
        return sparse.csr_array(self.posterior, (len(self._values),) * 2)


def _spectral(space: Space, local: Floats) -> Floats:
    return space.from_cluster_sums(local, len(local))
