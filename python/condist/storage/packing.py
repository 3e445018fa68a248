"""Large positive semidefinite matrices in little room, as hierarchical Cholesky factors.

No row has two levels of a factor. So if the coefficients are ordered by level, the blocks below the
diagonal of the Cholesky factor have low rank, and the room grows nearly linearly with the levels.
"""

import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from condist._typing import Floats, Integers
from condist.storage.records import Record

#: A matrix up to this size, which takes 0.8 MB, is saved as it is.
SMALL = 320
_LEAF = 32
#: The step to which rows of length 1 are rounded.
_PRECISION = 2.0**-25
#: For each row, a ridge against the matrix's own rounding.
_RIDGE = 2e-15


@dataclass(frozen=True, eq=False)
class PackedMatrix(Record, kind="packed_matrix"):
    """``root @ root.T``, where the rows of ``root`` that are not zero are saved as blocks."""

    #: The length of each row of the root, and the positions of the rows in the blocks.
    lengths: Floats
    order: Integers
    #: For each block, its first and last rows and columns, and its rank, or -1 if it is whole.
    blocks: Integers
    numbers: bytes

    @classmethod
    def of(cls, matrix: Floats, keys: Integers) -> Self | Floats:
        """With rows in the order of their ``keys``, which are 0 for those that have no level."""
        if len(matrix) <= SMALL:
            return matrix
        lengths, order = np.sqrt(np.abs(matrix.diagonal())), np.argsort(keys, kind="stable")
        order = order[lengths[order] != 0]
        scaled = matrix[np.ix_(order, order)] / lengths[order] / lengths[order, None]
        try:
            root = linalg.cholesky(scaled + _RIDGE * len(order) * np.eye(len(order)), lower=True)
        except ValueError:
            # It is not finite, or rounding has left it indefinite.
            return matrix
        border = int(np.diff(keys[order] == 0, append=False).argmax()) + 1
        blocks, parts = zip(*_blocks(root, 0, border, len(root)), strict=True)
        return cls(lengths, order, np.array(blocks), _encoded(np.concatenate(parts)))

    def unpacked(self) -> Floats:
        return (root := self.root()) @ root.T

    def root(self) -> Floats:
        numbers, root = _decoded(self.numbers), np.zeros((len(self.lengths), len(self.order)))
        for top, bottom, left, right, rank in self.blocks:
            height, width = bottom - top, right - left
            own, numbers = np.split(
                numbers, [height * width if rank < 0 else (height + width) * rank]
            )
            if rank >= 0:
                factors = own.reshape(height + width, rank)
                own = factors[:height] @ factors[height:].T
            root[self.order[top:bottom], left:right] = own.reshape(height, width)
        return root * self.lengths[:, None]


@dataclass(frozen=True, eq=False)
class PackedArray(Record, kind="packed_array"):
    """An array in units of its largest entry, in which zeros take next to no room."""

    shape: tuple[int, ...]
    unit: float
    numbers: bytes

    @classmethod
    def of(cls, array: Floats) -> Self | Floats:
        if array.size <= SMALL**2:
            return array
        unit = float(np.abs(array).max()) or 1.0
        return cls(array.shape, unit, _encoded(array.ravel() / unit))

    def unpacked(self) -> Floats:
        return self.unit * _decoded(self.numbers).reshape(self.shape)


def _encoded(numbers: Floats) -> bytes:
    """Most numbers are small, so with the sign in the lowest bit their high bytes compress."""
    codes = (2 * np.rint(np.abs(numbers) / _PRECISION) + (numbers < -_PRECISION / 2)).astype("<u4")
    return zlib.compress(codes.view(np.uint8).reshape(-1, 4).T.tobytes())


def _decoded(data: bytes) -> Floats:
    codes = np.frombuffer(zlib.decompress(data), np.uint8).reshape(4, -1).T.copy().view("<u4")[:, 0]
    return np.where(codes % 2, -_PRECISION, _PRECISION) * (codes // 2)


def _blocks(root: Floats, start: int, middle: int, stop: int) -> list[tuple[list[int], Floats]]:
    """The places and the numbers of the blocks of a square on the diagonal."""
    if stop - start <= _LEAF:
        return [([start, stop, start, stop, -1], root[start:stop, start:stop].ravel())]
    block = root[middle:stop, start:middle]
    left, sizes, right = np.linalg.svd(block, full_matrices=False)
    rank = int((sizes > 4 * _PRECISION).sum())
    factors = np.vstack([left[:, :rank] * sizes[:rank], right[:rank].T])
    rank, numbers = (rank, factors) if factors.size < np.count_nonzero(block) else (-1, block)
    return [
        *_blocks(root, start, (start + middle) // 2, middle),
        ([middle, stop, start, middle, rank], numbers.ravel()),
        *_blocks(root, middle, (middle + stop) // 2, stop),
    ]
