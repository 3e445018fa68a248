"""A random effect that stands outside the space, so that its levels cost no basis functions."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from condist._typing import Floats, Integers
from condist.splines.space.function import Estimate, FittedFunction
from condist.splines.space.tensor import multiply
from condist.storage import Record, State
from condist.storage.packing import PackedArray

_SLAB = 1 << 14


@dataclass(frozen=True, eq=False)
class Grouping(Record, kind="grouping"):
    """The levels of a column, each with an intercept and perhaps a slope in another column."""

    column: int
    levels: Floats
    slope: int | None = None
    #: The slope is per ``scale`` of its column, and the intercept is at ``centre``.
    centre: float = 0.0
    scale: float = 1.0

    def locate(self, matrix: Floats) -> tuple[Integers, Floats]:
        """Each row's level, and what multiplies that level's effects: zeros if it is new."""
        values = matrix[:, self.column]
        places = np.minimum(self.levels.searchsorted(values), len(self.levels) - 1)
        factors = np.ones((len(matrix), 1 + (self.slope is not None)))
        if self.slope is not None:
            factors[:, 1] = (matrix[:, self.slope] - self.centre) / self.scale
        return places, factors * (self.levels[places] == values)[:, None]


@dataclass(frozen=True, eq=False)
class RandomEffect(Record, kind="random_effect"):
    """The predicted effects of a grouping. Arrays go by level, and then by intercept and slope."""

    grouping: Grouping
    values: Floats
    #: The covariance of a level's effects in the population, and given the data and the function.
    prior: Floats
    posterior: Floats
    #: By how much each effect falls as each local coefficient of the function rises. A level
    #: with few rows has few that are not zero.
    loadings: Floats
    edf: float
    #: The p-value of the likelihood ratio test that all effects are zero.
    p: float = np.nan

    def _fields(self) -> State:
        return super()._fields() | {"loadings": PackedArray.of(self.loadings)}

    @classmethod
    def _from_fields(cls, values: State) -> Self:
        if isinstance(packed := values["loadings"], PackedArray):
            values["loadings"] = packed.unpacked()
        return super()._from_fields(values)

    def at(self, matrix: Floats) -> Floats:
        places, factors = self.grouping.locate(matrix)
        return np.einsum("ij,ij->i", self.values[places], factors)

    def new_level_variance(self, matrix: Floats) -> Floats:
        """The variance of the effect in the rows whose level is new, and 0 in the others."""
        known = matrix.copy()
        known[:, self.grouping.column] = self.grouping.levels[0]
        factors = self.grouping.locate(known)[1] - self.grouping.locate(matrix)[1]
        return np.einsum("ij,jk,ik->i", factors, self.prior, factors)

    def estimate(
        self,
        function: FittedFunction,
        matrix: Floats,
        reference: Floats | None = None,
        alone: bool = False,
    ) -> Estimate:
        """The function plus the effect, or that ``alone``, less the same at a reference row."""
        space, parts = function.space, []

        def terms(rows: Floats) -> tuple[Floats, Floats, Integers, Floats]:
            places, factors = self.grouping.locate(rows)
            design = space.design(space.columns(rows), len(rows), 1)
            basis = multiply(design, space.covariate_basis) * (not alone)
            followed = np.einsum("ij,ijk->ik", factors, self.loadings[places])
            slopes = basis - followed @ space.covariate_basis
            return basis @ function.coefficients + self.at(rows), slopes, places, factors

        for rows in np.array_split(matrix, 1 + len(matrix) // _SLAB):
            values, slopes, places, factors = terms(rows)
            variances = np.zeros(len(rows))
            if reference is not None:
                value, slope, place, factor = terms(reference)
                is_shared = (places == place)[:, None]
                values, slopes, factors = (
                    values - value,
                    slopes - slope,
                    factors - is_shared * factor,
                )
                variances += (factor @ self.posterior[place[0]] @ factor.T)[0] * ~is_shared[:, 0]
            variances += np.einsum("ij,ijk,ik->i", factors, self.posterior[places], factors)
            variances += (slopes @ function.covariance * slopes).sum(axis=1)
            parts.append([values, np.sqrt(np.maximum(variances, 0))])
        return Estimate(*np.hstack(parts))

    def covariance_in_units(self) -> Floats:
        """`prior` for an intercept at 0 and a slope per unit of its column."""
        centre, scale, count = self.grouping.centre, self.grouping.scale, len(self.prior)
        mapping = np.array([[1, -centre / scale], [0, 1 / scale]])[:count, :count]
        return mapping @ self.prior @ mapping.T
