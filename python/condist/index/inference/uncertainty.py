"""Carries the normal error of an estimated direction over to its unit coefficients.

The delta method would call a doubtful coefficient certain whenever its column has small units,
since it is then near 1 or -1. So normal draws go through the normalisation itself.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import fdtrc, ndtri, stdtrit

from condist._typing import Floats
from condist.index.search.whitening import unit
from condist.storage import Record, State
from condist.storage.packing import SMALL, PackedMatrix

_DRAWS_FOR_MOMENTS = 1024
#: A quantile of that many draws may be too large by this factor by chance.
_SLACK = 1.1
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
    #: The p-value of the test that no column matters.
    model_p: float = np.nan
    #: The degrees of freedom of the tests: one less than the clusters, if there are any.
    freedom: float = np.inf
    #: A penalised estimate, which the intervals are widened to hold.
    estimate: Floats | None = None

    @classmethod
    def of(
        cls,
        alpha: Floats,
        spread: Floats,
        factor: Floats,
        is_identified: Any,
        model_p: float,
        freedom: float,
    ) -> Self:
        # The data cannot tell the coefficient of a constant or collinear column.
        marks = np.where(is_identified, 0, np.nan)
        # Draws then come from the root that will be saved.
        spread = _unpacked(_packed(spread))
        return cls(alpha, spread, factor, np.empty(0), marks, model_p, freedom).around(None)

    @classmethod
    def unknown(cls, alpha: Floats, factor: Floats) -> Self:
        nothing = np.full(len(alpha), np.nan)
        return cls(
            alpha, nothing[:, None], factor, np.broadcast_to(np.nan, 2 * alpha.shape), nothing
        )

    def root(self) -> Floats:
        """The unit coefficients without a penalty."""
        return _normalised(self._scaled(self.alpha))

    def around(self, estimate: Floats | None) -> Self:
        """With the root mean square errors of the root, or of a penalised ``estimate``.

        Where the errors are far from normal, a standard error is raised until the estimate plus or
        minus 1.96 of them nearly holds the 95% interval.
        """
        if np.isnan(self.standard_errors).all() and self.covariance.size:
            return self
        centre = self.root() if estimate is None else estimate
        draws = self._scaled(self._draw(_DRAWS_FOR_MOMENTS))
        errors = _normalised(draws) - centre
        covariance = errors.T @ errors / len(errors)
        deviations = np.sqrt(np.diag(covariance))
        reach = np.abs(coefficient_intervals(draws, 0.95) - centre).max(axis=0) / (1.96 * _SLACK)
        ratios = np.maximum(reach / np.where(deviations > 0, deviations, 1), 1)
        errors = ratios * deviations + 0 * self.standard_errors
        return replace(
            self,
            covariance=covariance * np.outer(ratios, ratios),
            standard_errors=errors,
            estimate=estimate,
        )

    def joint_p(self, block: slice) -> float:
        """The p-value of Wald's test that some coefficients are all 0."""
        is_known = ~np.isnan(self.standard_errors[block])
        spread, count = self.spread[block][is_known], int(is_known.sum())
        if not (is_known.all() and count < self.freedom):
            return np.nan
        lengths = np.linalg.norm(spread, axis=1)
        shortest = np.linalg.lstsq(spread / lengths[:, None], self.alpha[block] / lengths)[0]
        # Hotelling's reference allows for a covariance that rests on few clusters.
        rest = min(self.freedom, 1e9) - count + 1
        return float(fdtrc(count, rest, shortest @ shortest / count * rest / (rest + count - 1)))

    def z_statistics(self) -> Floats:
        """On this scale, the test of a coefficient does not depend on the units of X."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.alpha / np.linalg.norm(self.spread, axis=1)

    def intervals(self, confidence: float) -> Floats:
        """The lower and the upper ends, in two rows."""
        count = max(_DRAWS_FOR_MOMENTS, _NUMBERS_FOR_QUANTILES // len(self.alpha))
        ends = coefficient_intervals(self._scaled(self._draw(count)), confidence)
        held = [self.root()] + ([] if self.estimate is None else [self.estimate])
        return np.array([np.min([ends[0], *held], axis=0), np.max([ends[1], *held], axis=0)])

    def wald_intervals(self, confidence: float) -> Floats:
        """The ends around `root` that match the z tests, since they hold its length fixed."""
        reach = stdtrit(min(self.freedom, 1e9), (1 + confidence) / 2) + 0 * self.standard_errors
        ends = self.alpha + np.outer([-1, 1], reach * np.linalg.norm(self.spread, axis=1))
        return self._scaled(ends) / np.linalg.norm(self._scaled(self.alpha))

    def _fields(self) -> State:
        """The covariance of many coefficients is left out, since it follows from the rest."""
        if len(self.alpha) <= SMALL:
            return super()._fields()
        return super()._fields() | {"spread": _packed(self.spread), "covariance": None}

    @classmethod
    def _from_fields(cls, values: State) -> Self:
        self = replace(cls(**values), spread=_unpacked(values["spread"]))
        if values["covariance"] is not None:
            return self
        if np.isnan(self.spread).any():
            return cls.unknown(self.alpha, self.factor)
        again = replace(self, covariance=np.empty(0)).around(self.estimate)
        return replace(self, covariance=again.covariance)

    def _draw(self, count: int) -> Floats:
        dimension = self.spread.shape[1]
        normals = np.random.default_rng(0).standard_normal((max(count, dimension), dimension))
        # With their moments made exact, they give the delta method wherever that holds.
        moves = np.linalg.qr(normals)[0] * np.sqrt(len(normals)) @ self.spread.T
        moves *= stdtrit(min(self.freedom, 1e9), 0.975) / ndtri(0.975)
        return self.alpha + np.vstack([moves, -moves])

    def _scaled(self, alphas: Floats) -> Floats:
        return alphas * (self.factor / self.factor.max())


def _packed(spread: Floats) -> PackedMatrix | Floats:
    if spread.shape[1] <= SMALL:
        return spread
    packed = PackedMatrix.of(spread @ spread.T, np.arange(len(spread)))
    return packed if isinstance(packed, PackedMatrix) else spread


def _unpacked(spread: PackedMatrix | Floats) -> Floats:
    return spread.root() if isinstance(spread, PackedMatrix) else spread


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
