"""Which coefficients are shrunk, by how much, and under which smoothing parameter."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import NDArray

from condist._typing import Floats, Integers
from condist.splines.space.margin import ROUGH
from condist.splines.space.tensor import Space, Term

#: The group of the slopes of all covariates' splines.
SLOPES = 0
FREE = -1
#: Where the likelihood has no maximum, a free effect has a normal prior of this variance on the
#: link scale. That keeps it finite, as where a level separates the response.
_FREE_VARIANCE = 100
#: The share of that prior that is always kept, for directions that the data cannot see.
TRACE = 1e-6
#: The usual rule for the observations that a parameter needs (Peduzzi and others, 1996).
OBSERVATIONS_EACH = 10
_PARAMETRIC = {"linear", "polynomial", "factor"}


@dataclass(frozen=True)
class Penalty:
    """The penalty ``sum(diagonal(log_strengths) * coefficients**2) / 2``."""

    #: For each coefficient its roughness, its group, and the fixed precision of a free effect.
    roughness: Floats
    groups: Integers
    ridge: Floats
    #: For each group, whether it must earn its place. Lasting and random ones need not.
    is_optional: NDArray[np.bool_]
    #: The groups that are the curvature of one variable's main effect.
    curves: list[int]
    #: The groups that are never shrunk away: slopes, and each factor's main effect.
    lasting: list[int]
    #: Whether the ridge is dropped if the maximum exists without it.
    is_provisional: bool = True

    @classmethod
    def of(cls, space: Space, terms: list[Term], room: float) -> Self:
        """The penalty on ``terms``, if the data can determine ``room`` coefficients."""
        # An axis that is in every term makes no interaction.
        axis_is_implied = all(space.covariates_of(term) != term for term in terms)
        stated = {term for term in terms if {space.margins[j].kind for j in term} <= _PARAMETRIC}
        is_stated = space.is_stated and len(space.positions(stated)) <= room
        roughness: list[float] = []
        ridge: list[float] = []
        groups: list[int] = []
        numbers: dict[object, int] = {"slopes": SLOPES}
        is_optional, curves, lasting = [False], [], [SLOPES]
        for term in terms:
            margins = [space.margins[j] for j in term]
            counted = space.covariates_of(term) if axis_is_implied else term
            kinds = {margin.kind for margin in margins}
            is_smooth = any(ROUGH in space.margins[j].parts for j in counted)
            is_main = kinds <= {"factor"} and len(counted) <= 1
            is_contrast = is_main and all(space.margins[j].rank == 2 for j in counted)
            is_free = term in stated if is_stated else is_contrast
            # The shape of a baseline says nothing of the size of the covariates' effects.
            slopes = "baseline" if all(margin.column is None for margin in margins) else "slopes"
            values = np.ones(1)
            for margin in margins:
                values = np.outer(values, margin.roughness).ravel()
            roughness += values.tolist()
            levels = np.prod([m.dimension for m in margins if m.kind == "factor"])
            ridge += [levels / _FREE_VARIANCE * (is_free and bool(term))] * len(values)
            for parts in product(*(margin.parts.tolist() for margin in margins)):
                is_slope = (len(counted) <= 1 or not is_smooth) and (
                    set(parts) == {1} or (len(term) == 1 and parts != (ROUGH,))
                )
                key = slopes if is_slope else (term, parts)
                if not is_free and key not in numbers:
                    numbers[key] = len(numbers)
                    lasts = is_main or is_slope
                    is_optional.append(not lasts and ("random" not in kinds or "spline" in kinds))
                    lasting += [numbers[key]] * lasts
                    if parts == (ROUGH,) and margins[0].levels is None:
                        curves.append(numbers[key])
                groups.append(FREE if is_free else numbers[key])
        arrays = np.array(roughness), np.array(groups, np.intp), np.array(ridge)
        return cls(*arrays, np.array(is_optional), curves, lasting)

    @property
    def count(self) -> int:
        """The number of groups."""
        return len(self.is_optional)

    @cached_property
    def members(self) -> Floats:
        """For each group, a row that is 1 at its coefficients."""
        return np.equal.outer(np.arange(self.count), self.groups).astype(float)

    @cached_property
    def ranks(self) -> Floats:
        return self.members.sum(axis=1)

    def group_means(self, values: Floats) -> Floats:
        return self.members @ values / np.maximum(self.ranks, 1)

    def diagonal(self, log_strengths: Floats) -> Floats:
        # The zero at the end is the strength of the free coefficients.
        return self.roughness * np.append(np.exp(log_strengths), 0)[self.groups] + self.ridge

    def fixed(self, strength: float) -> Floats:
        """The log strengths for a number that the user chose."""
        strengths = np.full(self.count, strength, dtype=float)
        strengths[self.lasting] = min(strength, 1e-4)
        return np.log(strengths)
