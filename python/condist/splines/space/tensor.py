"""The estimation space: a hierarchical sum of tensor products of margins."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import accumulate, combinations
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from condist import _core
from condist._typing import Floats, Integers
from condist.splines.space.margin import Margin
from condist.storage import Record
from condist.terms import maximal_sets

#: The positions of a term's margins, in increasing order. The constant is ``()``.
type Term = tuple[int, ...]


class Derivatives(NamedTuple):
    """A log-likelihood, its gradient, and minus its Hessian, which is empty unless wanted."""

    value: float
    gradient: Floats
    information: Floats

    def plus_linear(self, slope: Floats, coefficients: Floats) -> Derivatives:
        """With ``slope @ coefficients`` added to the function."""
        value = float(self.value + slope @ coefficients)
        return Derivatives(value, self.gradient + slope, self.information)

    def times(self, factor: float) -> Derivatives:
        return Derivatives(factor * self.value, factor * self.gradient, factor * self.information)


def subterms(terms: Iterable[Term]) -> list[Term]:
    """The terms and all their subsets, from the lowest order to the highest."""
    subsets = {s for term in terms for k in range(len(term) + 1) for s in combinations(term, k)}
    return sorted(subsets, key=lambda term: (len(term), term))


@dataclass(frozen=True, eq=False)
class Space(Record, kind="space"):
    """Functions of the margins' variables, as coefficients of products of spectral functions.

    The last margin may be an *axis*: the response, the time or the class, over which a likelihood
    integrates. Rust then sees a function as a matrix, with a row for each local function of the
    other variables and a column for each local function of the axis.
    """

    margins: tuple[Margin, ...]
    #: The terms that no other one holds.
    products: tuple[Term, ...]
    has_axis: bool = False
    #: Whether its lines, polynomials, factors and their products are to be left unshrunk.
    is_stated: bool = False

    @property
    def axis(self) -> Margin:
        return self.margins[-1] if self.has_axis else _CONSTANT

    @cached_property
    def flat(self) -> Space:
        """The same functions and coefficients, with the axis as a variable like the others."""
        return replace(self, has_axis=False)

    @cached_property
    def slices(self) -> dict[Term, slice]:
        """Where each term's coefficients stand."""
        return self._lay_out(subterms([(), *self.products]))

    @property
    def dimension(self) -> int:
        return next(reversed(self.slices.values())).stop

    def positions(self, terms: Iterable[Term]) -> Integers:
        """The positions of the coefficients of some terms."""
        spans = (self.slices[term] for term in terms)
        return np.array([k for span in spans for k in range(span.start, span.stop)], dtype=np.intp)

    def level_contrasts(self) -> Integers:
        """For each coefficient, its contrast of the margin with the most levels, or 0 for none."""
        counts = [0 if m.levels is None else m.rank for m in self.margins]
        keys = np.zeros(self.dimension, np.intp)
        for term, span in self.slices.items():
            if any(counts) and (j := counts.index(max(counts))) in term:
                places = np.indices([self.margins[k].rank - 1 for k in term])
                keys[span] = 1 + places[term.index(j)].ravel()
        return keys

    def covariates_of(self, term: Term) -> Term:
        """A term without the axis."""
        return term[:-1] if self.has_axis and term[-1:] == (len(self.margins) - 1,) else term

    def columns(self, matrix: Floats) -> list[Floats]:
        """The values of each margin that is a column of X."""
        return [matrix[:, m.column] for m in self.margins if m.column is not None]

    def design(self, columns: Sequence[Floats], rows: int, threads: int) -> _core.SplineDesign:
        """The local functions of the covariates, given a column for each."""
        count = len(self.margins) - self.has_axis
        if count == 0:
            return _core.SplineDesign([_CONSTANT.pieces], [np.zeros(rows)], [[0]], threads)
        return _design(self.margins[:count], columns[:count], self._blocks, threads)

    def to_local(self, coefficients: Floats) -> Floats:
        """A function's local coefficients. A leading dimension numbers several functions."""
        shape = *coefficients.shape[:-1], self._transform.shape[1], self.axis.dimension
        grid = np.zeros(shape)
        grid[..., *self._places] = coefficients
        if grid.ndim == 2:
            return self._transform @ grid @ self.axis.spectral.T
        local = self._transform @ grid.transpose(1, 0, 2).reshape(shape[1], -1)
        local = local.reshape(-1, shape[2]) @ self.axis.spectral.T
        return np.ascontiguousarray(local.reshape(-1, *shape[::2]).transpose(1, 0, 2))

    def local_covariance(self, covariance: Floats) -> Floats:
        """The covariance of the flattened local coefficients."""
        half = self.to_local(covariance).reshape(len(covariance), -1)
        return self.to_local(half.T).reshape(half.shape[1], -1)

    def from_local(self, sums: tuple[float, Floats, Floats]) -> Derivatives:
        """What a `design` has summed, as derivatives with respect to our coefficients."""
        value, gradient, packed = sums
        if not packed.size:
            return Derivatives(value, self.from_local_sums(gradient), packed)
        matrices = self._transformed(packed)
        information = self._contract_axis(matrices[self._pairs]) if self.has_axis else matrices[0]
        return Derivatives(value, self.from_local_sums(gradient), information)

    def from_local_sums(self, sums: Floats) -> Floats:
        """Sums of the local functions, as sums of ours."""
        grid = self._transform.T @ sums.reshape(self._transform.shape[0], -1) @ self.axis.spectral
        return grid[self._places]

    def from_cluster_sums(self, sums: Floats, count: int) -> Floats:
        """`from_local_sums` for each of ``count`` clusters."""
        by_axis = sums.reshape(-1, self.axis.dimension) @ self.axis.spectral
        grid = by_axis.reshape(count, -1, self.axis.dimension).transpose(1, 2, 0)
        grid = self._transform.T @ grid.reshape(len(grid), -1)
        return grid.reshape(len(grid), -1, count)[self._places].T

    @cached_property
    def covariate_basis(self) -> Floats:
        """The spectral functions of the covariates, as columns of local coefficients."""
        transform = self._transform
        return transform if isinstance(transform, np.ndarray) else transform.toarray(order="C")

    def from_grid(self, grid: Floats) -> Floats:
        """From shape (covariates, axis, covariates, axis), all spectral, to our coefficients."""
        places = self._places[0] * grid.shape[1] + self._places[1]
        return grid.reshape(len(grid) * grid.shape[1], -1)[np.ix_(places, places)]

    def section(self, columns: Sequence[Floats]) -> tuple[Floats, Integers]:
        """The map from a function to its section at one row of covariates, and where that lands."""
        sums = self.design(columns, 1, 1).sums(np.ones(1), None)[1]
        (rows, along), values = self._places, self._transform.T @ sums
        places = np.flatnonzero(rows == 0)
        return values[rows] * np.equal.outer(along[places], along), places

    def across_axis(self, gram: Floats) -> Floats:
        """The inner product that pairs a `design`'s Gram matrix with equal mass along the axis."""
        rows, columns = self._places
        matrix = self._transformed(gram)[0]
        return matrix[np.ix_(rows, rows)] * np.equal.outer(columns, columns)

    def _transformed(self, matrices: Floats) -> Floats:
        """Square matrices in the covariates' local functions, as ones in their spectral ones."""
        transform, size = self._transform, self._transform.shape[0]
        stack = np.ascontiguousarray(matrices).reshape(-1, size, size)
        if isinstance(transform, np.ndarray):
            # By blocks of rows, since Ctrl-C is not heard during a product.
            out = np.empty((len(stack), transform.shape[1], transform.shape[1]))
            for start in range(0, transform.shape[1], _BLOCK):
                rows = slice(start, start + _BLOCK)
                half, block = transform.T[rows] @ stack, out[:, rows]
                np.matmul(half, transform, out=block)
            return out
        return np.array([(transform.T @ (transform.T @ matrix).T).T for matrix in stack])

    def _contract_axis(self, matrices: Floats) -> Floats:
        """From shape (local axis, local axis, covariates, covariates) to our coefficients."""
        spectral, size = self.axis.spectral, self.axis.dimension
        half = spectral.T @ matrices.reshape(size, -1)
        return (spectral.T @ half.reshape(size, size, -1)).take(self._entries)

    def _lay_out(self, terms: list[Term]) -> dict[Term, slice]:
        sizes = [prod(self.margins[j].rank - 1 for j in term) for term in terms]
        stops = accumulate(sizes)
        return {t: slice(stop - n, stop) for t, n, stop in zip(terms, sizes, stops, strict=True)}

    @cached_property
    def _blocks(self) -> list[Term]:
        """The tensor products whose local functions span all functions of the covariates."""
        return maximal_sets([(), *map(self.covariates_of, self.products)])

    @cached_property
    def _covariate_slices(self) -> dict[Term, slice]:
        return self._lay_out(subterms(self._blocks))

    @cached_property
    def _transform(self) -> Any:
        """The spectral functions of the covariates, as columns of local coefficients."""
        sizes = [prod(self.margins[j].dimension for j in block) for block in self._blocks]
        waiting = dict(self._covariate_slices)
        transform = np.zeros((sum(sizes), next(reversed(waiting.values())).stop))
        for block, size, stop in zip(self._blocks, sizes, accumulate(sizes), strict=True):
            for term in waiting.keys() & subterms([block]):
                spectra = [(self.margins[j].spectral, j in term) for j in block]
                factors = [matrix[:, 1:] if varies else matrix[:, :1] for matrix, varies in spectra]
                transform[stop - size : stop, waiting.pop(term)] = reduce(_kron, factors, _ONE)
        # Sparse products cost about twenty times as much for each number.
        is_sparse = 20 * np.count_nonzero(transform) < transform.size
        return sparse.csc_array(transform) if is_sparse else transform

    @cached_property
    def _places(self) -> tuple[Integers, Integers]:
        """For each coefficient, its spectral function of the covariates and that of the axis."""
        rows, columns = [], []
        for term in self.slices:
            span = self._covariate_slices[self.covariates_of(term)]
            along = range(1) if self.covariates_of(term) == term else range(1, self.axis.dimension)
            rows += [row for row in range(span.start, span.stop) for _ in along]
            columns += [*along] * (span.stop - span.start)
        return np.array(rows), np.array(columns)

    @cached_property
    def _entries(self) -> Integers:
        """Where each pair of coefficients stands in the array that `_contract_axis` makes."""
        (rows, columns), size = self._places, self._transform.shape[1]
        left = columns * self.axis.dimension * size**2 + rows * size
        return np.add.outer(left, columns * size**2 + rows)

    @cached_property
    def _pairs(self) -> Integers:
        """Where each pair of the axis' functions stands in a packed upper triangle."""
        upper = np.triu_indices(self.axis.dimension)
        pairs = np.empty((self.axis.dimension,) * 2, dtype=np.intp)
        pairs[upper] = pairs.T[upper] = np.arange(len(upper[0]))
        return pairs


_CONSTANT = Margin.constant("constant", None)
_ONE = np.ones((1, 1))
_BLOCK = 256


def _kron(left: Floats, right: Floats) -> Floats:
    # Several times faster than numpy.kron on small matrices.
    product = left[:, None, :, None] * right[:, None]
    return product.reshape(len(left) * len(right), left.shape[1] * right.shape[1])


def _design(
    margins: Sequence[Margin], columns: Sequence[Floats], blocks: Sequence[Term], threads: int
) -> _core.SplineDesign:
    values = [margin.coordinates(column) for margin, column in zip(margins, columns, strict=True)]
    return _core.SplineDesign([m.pieces for m in margins], values, list(map(list, blocks)), threads)


def multiply(design: _core.SplineDesign, local: Floats) -> Floats:
    """A design times a matrix of local coefficients."""
    out = np.empty((design.shape[0], local.shape[1]))
    design.multiply(local, out)
    return out
