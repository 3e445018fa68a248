"""Carries the normal error of an estimated direction over to its unit coefficients.

The delta method would call a doubtful coefficient certain whenever its column has small units,
since it is then near 1 or -1. So normal draws go through the normalisation itself.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from condist._typing import Floats
from condist.index.search.whitening import unit
from condist.storage import Record

_DRAWS_FOR_MOMENTS = 1024
#: Draws times coefficients.
_NUMBERS_FOR_QUANTILES = 100_000


@dataclass(frozen=True, repr=False, eq=False)
class CoefficientErrors(Record, kind="coefficient_errors"):
    """A direction in the units of the design, scaled so that its index has variance 1."""

    alpha: Floats
    #: Its covariance is ``spread @ spread.T``.
    spread: Floats
    #: Takes it to the units of X.
    factor: Floats
    #: Those of the unit coefficients.
    covariance: Floats
    standard_errors: Floats

    @classmethod
    def of(cls, alpha: Floats, spread: Floats, factor: Floats, is_identified: Any) -> Self:
        bare = cls(alpha, spread, factor, np.empty(0), np.empty(0))
        draws = _normalised(bare._scaled(bare._draw(_DRAWS_FOR_MOMENTS)))
        errors = draws - _normalised(bare._scaled(alpha))
        covariance = errors.T @ errors / len(errors)
        # The data cannot tell the coefficient of a constant or collinear column.
        deviations = np.where(is_identified, np.sqrt(np.diag(covariance)), np.nan)
        return cls(alpha, spread, factor, covariance, deviations)

    def z_statistics(self) -> Floats:
        """On this scale, the test of a coefficient does not depend on the units of X."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.alpha / np.linalg.norm(self.spread, axis=1)

    def intervals(self, confidence: float) -> Floats:
        """The lower and the upper ends, in two rows."""
        count = max(_DRAWS_FOR_MOMENTS, _NUMBERS_FOR_QUANTILES // len(self.alpha))
        return coefficient_intervals(self._scaled(self._draw(count)), confidence)

    def _draw(self, count: int) -> Floats:
        dimension = self.spread.shape[1]
        normals = np.random.default_rng(0).standard_normal((max(count, dimension), dimension))
        # With their moments made exact, they give the delta method wherever that holds.
        moves = np.linalg.qr(normals)[0] * np.sqrt(len(normals)) @ self.spread.T
        return self.alpha + np.vstack([moves, -moves])

    def _scaled(self, alphas: Floats) -> Floats:
        return alphas * (self.factor / self.factor.max())


def coefficient_intervals(draws: Floats, confidence: float) -> Floats:
    """The lower and the upper ends for a unit vector, from draws of it before normalisation."""
    levels = [(1 - confidence) / 2, (1 + confidence) / 2]
    # A coefficient is largest where the doubtful others are zero, which few draws come near.
    is_clear = np.sign(np.quantile(draws, levels, axis=0)).prod(axis=0) > 0
    variants = [draws, draws * is_clear] if is_clear.any() else [draws]
    ends = np.vstack([np.quantile(_normalised(v), levels, axis=0) for v in variants])
    return np.array([ends.min(axis=0), ends.max(axis=0)])


def _normalised(vectors: Floats) -> Floats:
    largest = np.abs(vectors).max(axis=-1, keepdims=True)
    return unit(vectors / np.where(largest > 0, largest, 1) + (largest == 0))
