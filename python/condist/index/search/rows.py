"""The training rows, in the form in which the search works on them."""

from functools import cached_property
from typing import Self

import numpy as np

from condist import _core
from condist._typing import Floats, Integers, Rows
from condist.data import Dataset
from condist.data.outliers import WILD_SHARE, inner_range
from condist.distributions.isotonic_fit import first_rows

#: Wild cells are told by this many rows, of which the wild share is about twenty.
_PROBES = 1024


def contiguous(matrix: Floats) -> Floats:
    """The matrix in either of the two layouts that the core reads."""
    return matrix if matrix.flags.f_contiguous else np.ascontiguousarray(matrix)


class TrainingRows:
    """The distinct rows, sorted by response and then by covariates, with their total weights.

    So neither the order of the rows nor the choice between copies and weights can change a fit.
    The design holds ``(X - shift) * factor``, and both operations are exact.
    """

    def __init__(
        self,
        matrix: Floats,
        y: Floats,
        weights: Floats | None,
        threads: int,
        are_copies: bool = True,
    ) -> None:
        matrix = contiguous(matrix)
        order, is_new, self.y = _core.canonical_order(matrix, y, threads)
        self._matrix, self._sorting, self._is_new = matrix, order, is_new
        #: What each row adds to the variance of a weighted sum, if that is not its weight.
        self._variances = None
        if weights is not None or not is_new.all():
            given = np.ones(len(y)) if weights is None else weights.take(order)
            unit, firsts = _power_of_two(given.max()), np.flatnonzero(is_new)
            given = np.maximum(given / unit, 1e-150)
            weights, order, self.y = np.add.reduceat(given, firsts), order[is_new], self.y[is_new]
            self._variances = weights / unit if are_copies else np.add.reduceat(given**2, firsts)
        self.weights = np.ones(len(order)) if weights is None else weights
        self._has_unit_weights = weights is None
        self.is_weighted = weights is not None and bool(weights.min() < weights.max())
        #: For each distinct row, a given row that equals it.
        self.order = order
        self.threads = threads

        least, greatest = _core.column_ranges(matrix, threads)
        nearest = np.clip(0, least, greatest)
        # Columns like timestamps would lose their digits in an index. Within a factor of two,
        # subtraction is exact, and other columns have little to gain.
        self.shift = np.where(np.maximum(greatest, -least) / 2 <= np.abs(nearest), nearest, 0.0)
        reach = np.maximum(greatest - self.shift, self.shift - least)
        self.factor = 1 / _power_of_two(np.where(reach > 0, np.clip(reach, 1e-300, 1e300), 1))
        self.design = _core.Design(matrix, order, self.shift, self.factor, threads)
        probes = np.vstack([least, greatest, matrix[order[:: 1 + len(order) // _PROBES]]])
        self._probes = (probes - self.shift) * self.factor

    @classmethod
    def of(cls, data: Dataset, threads: int) -> Self:
        matrix = data.schema.with_indicators(data.matrix)
        return cls(matrix, data.target, data.weights, threads, data.is_frequency)

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def members(self) -> Rows:
        """For each given row, the distinct row that it is."""
        members = np.empty(len(self._sorting), np.uint32)
        members[self._sorting] = np.cumsum(self._is_new, dtype=np.uint32) - np.uint32(1)
        return members

    @property
    def ranges(self) -> Floats:
        """The least and the greatest value of each column of the design."""
        return self._probes[:2]

    def table(self, rows: Integers | slice) -> Floats:
        """Some rows of the design."""
        return (self._matrix[self.order[rows]] - self.shift) * self.factor

    def ranks(self) -> Floats:
        """The weighted mid-rank of each response, between 0 and 1."""
        firsts, n, shares = (
            first_rows(self.y),
            len(self),
            self.damped_weights / self.damped_weights.sum(),
        )
        shares = shares if len(firsts) == n else np.add.reduceat(shares, firsts)
        ranks = np.cumsum(shares) - shares / 2
        return ranks if len(firsts) == n else np.repeat(ranks, np.diff(firsts, append=n))

    @property
    def unequal_weights(self) -> Floats | None:
        return self.weights if self.is_weighted else None

    @cached_property
    def _damping(self) -> Floats | None:
        """For each row a factor up to 1, or None if no cell is wild.

        The criterion sees only the order of the index, but the smooth steps use its moments.
        """
        factors, ones = None, np.ones(len(self._probes))
        # A wild value lies further out than the middle of the column is wide.
        inner = np.sort(self._probes, axis=0)[[len(ones) // 8, -1 - len(ones) // 8]]
        for j in np.flatnonzero(
            np.abs(self.ranges - inner).max(axis=0) > np.ptp(inner, axis=0)
        ).tolist():
            probes = self._probes[:, j]
            low, high = inner_range(probes, ones, max(2, WILD_SHARE * len(ones)))
            if probes[0] < low or probes[1] > high:
                distances = np.abs(
                    self.project(np.eye(1, len(self.shift), j)[0]) - (low + high) / 2
                )
                own = np.maximum((high - low) / np.maximum(distances, high - low), 1e-50) ** 2
                factors = own if factors is None else np.minimum(factors, own)
        return factors

    @cached_property
    def damped_weights(self) -> Floats:
        """The weights for moments of X, in which rows with wild cells count less."""
        return self.weights if self._damping is None else self.weights * self._damping

    def weighted(self, values: Floats) -> Floats:
        """The values times `damped_weights`, which are not a copy if those are all 1."""
        is_plain = self._has_unit_weights and self._damping is None
        return values if is_plain else self.damped_weights * values

    @property
    def variances(self) -> Floats:
        """Those of `damped_weights`. They differ for copies and for sampling weights."""
        plain = self.weights if self._variances is None else self._variances
        return plain if self._damping is None else plain * self._damping**2

    def project(self, alpha: Floats) -> Floats:
        """The index of each row, for a direction in the units of the design."""
        index = np.empty(len(self))
        self.design.project(np.ascontiguousarray(alpha), index, self.threads)
        return index

    def sums(self, weights: Floats, groups: Rows | None = None, count: int = 1) -> Floats:
        """The weighted sums of the design's columns in each group, of shape ``(count, d)``."""
        groups = np.zeros(len(self), np.uint32) if groups is None else groups
        return self.design.group_sums(groups, count, weights, self.threads).reshape(-1, count).T

    def gram(self, weights: Floats) -> Floats:
        """X' W X for the design."""
        return self.design.gram(weights, self.threads).reshape(len(self.shift), -1)

    def to_design_units(self, alpha: Floats) -> Floats:
        """Directions in the units of X, rescaled exactly so that no index can overflow."""
        alpha = alpha / _power_of_two(np.abs(alpha).max(axis=-1, keepdims=True)) / self.factor
        return alpha / _power_of_two(np.abs(alpha).max(axis=-1, keepdims=True))

    def to_coefficients(self, alpha: Floats) -> Floats:
        """The unit vector, in the units of X, of a direction in the units of the design."""
        coefficients = alpha / np.abs(alpha).max() * self.factor
        coefficients /= np.abs(coefficients).max()
        return coefficients / np.linalg.norm(coefficients)


def _power_of_two(values: Floats | float) -> Floats:
    """The greatest power of two that is not above each positive value."""
    return np.ldexp(0.5, np.frexp(values)[1])
