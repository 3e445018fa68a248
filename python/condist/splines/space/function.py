"""A fitted function, and its empirical ANOVA decomposition (appendix D of the paper)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from condist._typing import Floats, Integers
from condist.splines.space.tensor import Space, Term, multiply, subterms
from condist.storage import Record, State
from condist.storage.packing import PackedMatrix


class Estimate(NamedTuple):
    """Values of a function, and their standard errors."""

    value: Floats
    standard_error: Floats


@dataclass(frozen=True, eq=False)
class FittedFunction(Record, kind="function"):
    """A member of a space, with its uncertainty."""

    space: Space
    coefficients: Floats
    covariance: Floats
    #: The mean over the training rows of the product of two basis functions.
    inner_product: Floats

    def _fields(self) -> State:
        # Levels are independent given the other coefficients, and orthogonal before them.
        keys = self.space.level_contrasts()
        return super()._fields() | {
            "covariance": PackedMatrix.of(self.covariance, keys),
            "inner_product": PackedMatrix.of(self.inner_product, -keys),
        }

    @classmethod
    def _from_fields(cls, values: State) -> Self:
        packed = {name: v.unpacked() for name, v in values.items() if isinstance(v, PackedMatrix)}
        return super()._from_fields(values | packed)

    @cached_property
    def local(self) -> Floats:
        return self.space.to_local(self.coefficients)

    def along_axis(self, matrix: Floats, threads: int) -> Floats:
        """For each row of covariates, the local coefficients of the function of the axis."""
        design = self.space.design(self.space.columns(matrix), len(matrix), threads)
        return multiply(design, self.local)

    def values(self, columns: Sequence[Floats], rows: int, threads: int) -> Floats:
        """The function at points, given a column for each margin."""
        return multiply(self.space.flat.design(columns, rows, threads), self._flat_local)[:, 0]

    def estimate(self, columns: Sequence[Floats], rows: int, threads: int) -> Estimate:
        """`values` with standard errors."""
        design, variances = self.space.flat.design(columns, rows, threads), np.empty(rows)
        design.quadratic_forms(self._flat_covariance, variances)
        return Estimate(multiply(design, self._flat_local)[:, 0], np.sqrt(np.maximum(variances, 0)))

    def rescaled(self, scale: float = 1, shift: float = 0, dispersion: float = 1) -> Self:
        """``scale * function + shift``, with a covariance that allows for ``dispersion``."""
        coefficients = scale * self.coefficients
        coefficients[0] += shift
        covariance = self.covariance * dispersion * scale * scale
        return replace(self, coefficients=coefficients, covariance=covariance)

    def less_mean(self, means: Floats) -> Self:
        """The function less its mean, under a measure that gives the basis functions ``means``."""
        return self._less(means[None], np.zeros(1, np.intp))

    def less_section(self, columns: Sequence[Floats]) -> Self:
        """The function less its value at one row of covariates, at the same place on the axis."""
        return self._less(*self.space.section(columns))

    def _less(self, mapping: Floats, places: Integers) -> Self:
        coefficients, covariance = self.coefficients.copy(), self.covariance.copy()
        coefficients[places] -= mapping @ coefficients
        covariance[places] -= mapping @ covariance
        covariance[:, places] -= covariance @ mapping.T
        return replace(self, coefficients=coefficients, covariance=covariance)

    def root_mean_squares(self) -> tuple[float, float]:
        """The size of the function over the training rows, and of its standard error."""
        square = float(self.coefficients @ self.inner_product @ self.coefficients)
        variance = (self.covariance * self.inner_product).sum()
        return float(np.sqrt(max(square, 0))), float(np.sqrt(max(variance, 0)))

    @cached_property
    def components(self) -> dict[Term, FittedFunction]:
        """For each term, the part that is orthogonal to the spaces of all its proper subsets.

        Each is a function of that term's variables alone, and together they sum to the whole.
        """
        return {term: self._part(term, *parts) for term, parts in self._mappings.items()}

    def own_contrasts(self, term: Term) -> Floats:
        """The combinations of our coefficients that are a component's highest ones."""
        mapping, own = self._mappings[term][0], self.space.slices[term]
        return mapping[len(mapping) - (own.stop - own.start) :]

    def whole(self, term: Term) -> FittedFunction:
        """The sum of the components of a term and of all its subsets."""
        total = np.zeros((self.space.dimension,) * 2)
        for subset in subterms([term]):
            mapping, within = self._mappings[subset]
            total[within] += mapping
        return self._part(term, total[within], within)

    @cached_property
    def _mappings(self) -> dict[Term, tuple[Floats, Integers]]:
        """For each term, the map to its component's coefficients, and which of ours those are."""
        space, gram = self.space, self.inner_product
        # Row k says which combination of the fitted coefficients now belongs to basis function k.
        owned, components = np.eye(space.dimension), {}
        for term, own in reversed(space.slices.items()):
            lower = space.positions(subterms([term])[:-1])
            projection = np.linalg.lstsq(gram[np.ix_(lower, lower)], gram[lower, own], rcond=1e-12)
            handed_down = projection[0] @ owned[own]
            owned[lower] += handed_down
            within = np.append(lower, space.positions([term]))
            components[term] = np.vstack([-handed_down, owned[own]]), within
        return dict(reversed(components.items()))

    def _part(self, term: Term, mapping: Floats, within: Integers) -> FittedFunction:
        space = Space(tuple(self.space.margins[j] for j in term), (tuple(range(len(term))),))
        used = np.flatnonzero(mapping.any(axis=0))
        covariance = mapping[:, used] @ self.covariance[np.ix_(used, used)] @ mapping[:, used].T
        gram = self.inner_product[np.ix_(within, within)]
        return FittedFunction(space, mapping @ self.coefficients, covariance, gram)

    @cached_property
    def _flat_local(self) -> Floats:
        return self.space.flat.to_local(self.coefficients)

    @cached_property
    def _flat_covariance(self) -> Floats:
        return self.space.flat.local_covariance(self.covariance)
