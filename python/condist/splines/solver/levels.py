"""The algebra of random effects, whose information is sparse.

No row has two levels of one grouping, so that grouping's part of the information has a small block
for each level. The largest grouping is eliminated by those blocks. Where the next one is nested
with it, its blocks survive and it goes the same way. What remains is factored as a dense matrix.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations_with_replacement, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from condist._typing import Floats, Integers
from condist.splines.solver import dense
from condist.splines.space.grouping import Incidence
from condist.splines.space.layout import MAX_FUNCTIONS, TooLargeError

#: For each grouping, the number of its levels and that of each level's effects.
type Shapes = Sequence[tuple[int, int]]

_SLAB = 1 << 18
#: Up to this size a dense factor is the quickest.
_SMALL = 180


class Gram(NamedTuple):
    """A symmetric matrix: the first grouping's blocks, and the columns of all other groupings."""

    blocks: Floats
    side: sparse.csr_array | None


class Levels:
    """The design of the effects, which are stacked by grouping, and then by level."""

    def __init__(self, located: Sequence[tuple[Integers, Floats]], shapes: Shapes) -> None:
        self.located, self.shapes = located, shapes
        self.incidence = Incidence.of(located, shapes)
        self.matrix = self.incidence.matrix()
        self._transposed = self.matrix.T
        self.spans = [slice(*ends) for ends in pairwise(np.cumsum([0, *map(np.prod, shapes)]))]

    def sums(self, scores: Floats) -> Floats:
        return self._transposed @ scores

    def split(self, stacked: Floats) -> list[Floats]:
        """For each grouping, an array by level, effect and column."""
        parts = zip(self.spans, self.shapes, strict=True)
        return [stacked[span].reshape(*shape, -1) for span, shape in parts]

    def times(self, matrices: Sequence[Floats], stacked: Floats) -> Floats:
        """Each level's effects times its grouping's matrix."""
        parts = map(_times, matrices, self.split(stacked), strict=True)
        return np.concatenate([part.reshape(-1, *stacked.shape[1:]) for part in parts])

    def gram(self, weights: Floats) -> Gram:
        (places, factors), (count, width) = self.located[0], self.shapes[0]
        blocks = np.empty((count, width, width))
        for a, b in combinations_with_replacement(range(width), 2):
            products = weights * factors[:, a] * factors[:, b]
            blocks[:, a, b] = blocks[:, b, a] = np.bincount(places, products, count)
        if len(self.shapes) == 1:
            return Gram(blocks, None)
        weighted = self._later._replace(values=self._later.values * weights[:, None]).matrix()
        return Gram(blocks, self._by_effect @ weighted)

    def factor(self, gram: Gram, roots: Sequence[Floats]) -> Factor:
        """That of the information on standard normal effects, which the ``roots`` scale."""
        width, side = len(roots[0]), gram.side
        blocks = gram.blocks.reshape(-1, width**2) @ np.kron(roots[0], roots[0])
        if side is not None:
            side = self._scaled([root.T for root in roots], side) + self._identity
        return Factor(Gram(blocks.reshape(gram.blocks.shape) + np.eye(width), side), self.shapes)

    def posterior(self, factor: Factor, roots: Sequence[Floats]) -> sparse.csr_array:
        """The upper triangle of the effects' covariance, where they share a row or a level."""
        matrix, size = self._scaled(roots, factor.inverse), self.spans[0].stop
        rows = np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))
        is_kept = matrix.indices >= rows
        if len(self.shapes) > 1:
            # Only the later groupings have gained entries from the elimination.
            ones = self._later._replace(values=np.ones(self._later.values.shape)).matrix()
            later = slice(matrix.indptr[size], None)
            shared = (ones.T @ ones).tocsr().sorted_indices()
            places = rows[later] - size, np.maximum(matrix.indices[later] - size, 0)
            is_kept[later] &= shared[places] > 0
        matrix.data *= is_kept
        matrix.eliminate_zeros()
        return matrix.sorted_indices()

    def _scaled(self, matrices: Sequence[Floats], columns: sparse.csr_array) -> sparse.csr_array:
        """The last ``columns`` of a symmetric matrix, after `times` on both of its sides."""
        start = columns.shape[0] - columns.shape[1]
        if all(len(each) == 1 for each in matrices):
            scales, scaled = self.times(matrices, np.ones(columns.shape[0])), columns.copy()
            scaled.data *= scales.repeat(np.diff(scaled.indptr)) * scales[start:][scaled.indices]
            return scaled
        pairs = zip(matrices, self.shapes, strict=True)
        blocks = [_block_diagonal(np.broadcast_to(each, (m, d, d))) for each, (m, d) in pairs]
        whole = sparse.block_diag(blocks, "csr")
        return whole @ columns @ whole[start:, start:].T

    @cached_property
    def _later(self) -> Incidence:
        return Incidence.of(self.located[1:], self.shapes[1:])

    @cached_property
    def _identity(self) -> sparse.csr_array:
        first, whole = self.spans[0].stop, self.spans[-1].stop
        return sparse.eye_array(whole, whole - first, k=-first, format="csr")

    @cached_property
    def _by_effect(self) -> sparse.csr_array:
        return self._transposed.tocsr()


class Factor:
    """A positive definite matrix, with its first grouping eliminated."""

    def __init__(self, gram: Gram, shapes: Shapes) -> None:
        self._inverses, self.log_determinant = _inverted(gram.blocks)
        self._size, self._rest = int(np.prod(shapes[0])), None
        if gram.side is not None:
            border = gram.side[: self._size]
            self._carried = _block_diagonal(self._inverses) @ border
            left = gram.side[self._size :] - self._contracted(border)
            self._rest = _factored(left, shapes[1:])
            self.log_determinant += self._rest.log_determinant

    def solve(self, right: Floats) -> Floats:
        own = right[: self._size]
        solved = _times(self._inverses, own.reshape(*self._inverses.shape[:2], -1))
        if self._rest is None:
            return solved.reshape(own.shape)
        rest = self._rest.solve(right[self._size :] - self._carried.T @ own)
        return np.concatenate([solved.reshape(own.shape) - self._carried @ rest, rest])

    @cached_property
    def blocks(self) -> list[Floats]:
        """For each grouping, its levels' blocks of the inverse."""
        if self._rest is None:
            return [self._inverses]
        own, width = self._inverses.copy(), self._inverses.shape[1]
        for a, b in combinations_with_replacement(range(width), 2):
            left, right = self._border, self._carried
            own[:, a, b] -= (left[a::width] * right[b::width] if width > 1 else left * right).sum(1)
            own[:, b, a] = own[:, a, b]
        return [own, *self._rest.blocks]

    @cached_property
    def inverse(self) -> sparse.csr_array:
        """The inverse wherever the factor has entries (Takahashi, Fagan and Chen, 1973)."""
        own = _block_diagonal(self.blocks[0])
        if self._rest is None:
            return own
        rest = sparse.csr_array(self._rest.inverse)
        rows = [[own, self._border], [self._border.T.tocsr(), rest]]
        return sparse.block_array(rows, format="csr").sorted_indices()

    def _contracted(self, border: sparse.csr_array) -> sparse.csr_array:
        """What the elimination takes from the rest. Dense products are far quicker per number."""
        if 20 * border.nnz < np.prod(border.shape):
            return border.T.tocsr() @ self._carried
        half = _block_diagonal(np.linalg.cholesky(self._inverses).mT) @ border
        height = 1 + 4 * _SLAB // half.shape[1]
        slabs = (half[top : top + height].toarray() for top in range(0, self._size, height))
        return sparse.csr_array(sum(slab.T @ slab for slab in slabs))

    @cached_property
    def _border(self) -> sparse.csr_array:
        """The inverse between the first grouping and the others."""
        assert self._rest is not None
        border, inner = -self._carried, self._rest.inverse
        height = len(border.indptr) if sparse.issparse(inner) else 1 + _SLAB // len(inner)
        for top in range(0, self._size, height):
            slab = border[top : top + height]
            rows = np.repeat(np.arange(slab.shape[0]), np.diff(slab.indptr))
            if slab.nnz:
                border.data[border.indptr[top] :][: slab.nnz] = (slab @ inner)[rows, slab.indices]
        return border


class _DenseFactor:
    def __init__(self, matrix: sparse.csr_array, shapes: Shapes) -> None:
        if matrix.shape[0] > MAX_FUNCTIONS:
            raise TooLargeError(
                f"The random effects are too large for memory: {matrix.shape[0]:,} of them are "
                f"crossed with the largest grouping, and the limit is {MAX_FUNCTIONS:,}."
            )
        if (factor := dense.cholesky(matrix.toarray())) is None:
            raise np.linalg.LinAlgError("The information of the random effects is singular.")
        self._factor, self._shapes = factor, shapes
        self.log_determinant = 2 * float(np.log(factor.diagonal()).sum())

    def solve(self, right: Floats) -> Floats:
        return lapack.dpotrs(self._factor, right, lower=True)[0]

    @cached_property
    def inverse(self) -> Floats:
        return np.ascontiguousarray(dense.inverse(self._factor))

    @property
    def blocks(self) -> list[Floats]:
        starts = np.cumsum([0, *map(np.prod, self._shapes)])
        places = (
            start + np.arange(m * d).reshape(m, d)
            for start, (m, d) in zip(starts, self._shapes, strict=False)
        )
        return [self.inverse[own[:, :, None], own[:, None]] for own in places]


def _factored(matrix: sparse.csr_array, shapes: Shapes) -> Any:
    count, width = shapes[0]
    size = count * width
    if matrix.shape[0] <= _SMALL or matrix[:size, :size].nnz > size * width:
        return _DenseFactor(matrix, shapes)
    corner = matrix[:size, :size].tocoo()
    if (corner.row // width != corner.col // width).any():
        return _DenseFactor(matrix, shapes)
    blocks = np.zeros((size, width))
    blocks[corner.row, corner.col % width] = corner.data
    side = matrix[:, size:] if len(shapes) > 1 else None
    return Factor(Gram(blocks.reshape(count, width, width), side), shapes)


def _inverted(blocks: Floats) -> tuple[Floats, float]:
    """The inverses and the log determinant, by sweeps, which beat LAPACK on many tiny matrices."""
    swept, log_determinant = blocks.transpose(1, 2, 0).copy(), 0.0
    for k in range(len(swept)):
        pivots, row = swept[k, k].copy(), swept[k].copy()
        swept -= row[:, None] * (row / pivots)
        swept[k] = swept[:, k] = row / pivots
        swept[k, k] = -1 / pivots
        log_determinant += float(np.log(pivots).sum())
    return np.negative(swept.transpose(2, 0, 1), order="C"), log_determinant


def _times(matrices: Floats, parts: Floats) -> Floats:
    return matrices * parts if matrices.shape[-1] == 1 else matrices @ parts


def _block_diagonal(blocks: Floats) -> sparse.csr_array:
    count, width, _ = blocks.shape
    columns = np.arange(count * width).reshape(count, 1, width).repeat(width, axis=1)
    return Incidence(columns.reshape(-1, width), blocks, count * width).matrix()
