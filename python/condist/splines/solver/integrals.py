"""The likelihood of the coefficients and the variances, with the random effects integrated out.

A level's effects are its grouping's *root* times standard normal ones, as in Bates and others
(2015). Covariances are relative to the dispersion, and log-likelihoods are not yet divided by it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import logsumexp

from condist._typing import Floats
from condist.sampling.sandwich import Labels
from condist.splines.solver.levels import Factor, Gram, Levels
from condist.splines.space.tensor import Space

_MOST_STEPS = 100
#: After a step in eta below the first, the old factor serves. One below the second is the last.
_SHORT_STEP, _LAST_STEP = 0.05, 1e-6


@dataclass(frozen=True, eq=False)
class Conditional(ABC):
    """A log-likelihood at some coefficients, given the random effect of each row."""

    effects: Floats
    #: Whether the rows are independent given their effects, as quadrature needs.
    is_separable: ClassVar[bool] = True

    def given(self, effects: Floats) -> Self:
        return replace(self, effects=effects)

    @property
    @abstractmethod
    def terms(self) -> tuple[Floats, Floats]:
        """Each row's share of the log-likelihood, and the score of its effect."""

    @property
    @abstractmethod
    def curvatures(self) -> Floats:
        """The information on each row's effect, which goes into the determinant."""

    @property
    def is_exact(self) -> bool:
        """Whether `bent` multiplies by the curvatures."""
        return True

    def bent(self, moves: Floats) -> Floats:
        """By how much the scores fall if the effects move."""
        return self.curvatures * moves

    def stiffened(self, shares: Floats) -> Floats:
        """The gradient of ``shares @ curvatures`` in the effects."""
        return self.bent(shares)

    @abstractmethod
    def gradients(self, scores: Floats, labels: Labels | None = None) -> Floats:
        """The gradient in the coefficients, in all or by cluster, if the rows had these scores."""

    @abstractmethod
    def cross(self, factors: Floats, labels: Labels) -> Floats:
        """The information between an effect for each label, and the local functions."""

    @property
    @abstractmethod
    def information(self) -> Floats:
        """That of the coefficients."""


@dataclass(frozen=True, eq=False)
class Integrand:
    """All that stays the same while the coefficients and the variances are sought."""

    space: Space
    levels: Levels
    conditional: Callable[[Floats], Conditional]
    is_quadratic: bool = False

    def local_cross(self, rows: Conditional) -> Floats:
        """The information between the stacked effects and the local functions."""
        parts = []
        for (places, factors), (count, _) in zip(
            self.levels.located, self.levels.shapes, strict=True
        ):
            sums = [rows.cross(each, (places.astype(np.uintp), count)) for each in factors.T]
            stacked = np.stack([each.reshape(count, -1) for each in sums], axis=1)
            parts.append(stacked.reshape(-1, stacked.shape[2]))
        return np.concatenate(parts)

    def cross(self, rows: Conditional) -> Floats:
        local = self.local_cross(rows)
        return np.ascontiguousarray(self.space.from_cluster_sums(local, len(local)))

    @cached_property
    def origin(self) -> tuple[Conditional, Gram, Floats, Floats, Floats]:
        """A quadratic at zero, with the sums that spare all further passes over its rows."""
        rows = self.conditional(np.zeros(self.space.dimension))
        gradient = rows.gradients(scores := rows.terms[1])
        gram = self.levels.gram(rows.curvatures)
        return rows, gram, self.cross(rows), self.levels.sums(scores), gradient


@dataclass(frozen=True, eq=False)
class Integral(ABC):
    """The integral over the effects, around their standard ``modes``."""

    integrand: Integrand
    coefficients: Floats
    roots: list[Floats]
    factor: Factor
    modes: Floats
    #: The log of the integrand at the modes.
    peak: float

    @property
    def levels(self) -> Levels:
        return self.integrand.levels

    @property
    def log_volume(self) -> float:
        """The log of the integral, less the peak over the dispersion."""
        return -self.factor.log_determinant / 2

    @cached_property
    def loadings(self) -> Floats:
        """By how much each mode falls as each coefficient rises."""
        return self.factor.solve(self._cross)

    @cached_property
    def information(self) -> Floats:
        """That of the peak in the coefficients."""
        return self.rows.information - self._cross.T @ self.loadings

    def standard(self, sums: Floats) -> Floats:
        """Sums over the rows of each effect, as sums for the standard ones."""
        return self.levels.times([root.T for root in self.roots], sums)

    def effects(self, coefficients: Floats) -> Floats:
        """The effects that go with nearby coefficients."""
        modes = self.modes - self.loadings @ (coefficients - self.coefficients)
        return self.levels.times(self.roots, modes)

    def moments(self, modes: Floats, dispersion: float) -> list[Floats]:
        """For each grouping, twice the gradient in the covariance of its standard effects."""
        parts = zip(self.levels.split(modes), self.shares, strict=True)
        return [each[..., 0].T @ each[..., 0] / dispersion - shares for each, shares in parts]

    @cached_property
    def shares(self) -> list[Floats]:
        """For each grouping, how much of its prior variance the data have explained."""
        return [(np.eye(each.shape[1]) - each).sum(axis=0) for each in self.factor.blocks]

    @property
    @abstractmethod
    def rows(self) -> Conditional: ...

    @abstractmethod
    def gradient(self, dispersion: float) -> Floats:
        """That of the log of the integral in the coefficients, times the dispersion."""

    @abstractmethod
    def nearby(self, dispersion: float) -> Callable[[Floats], tuple[float, Floats]]:
        """The peak and the `gradient` at other coefficients, without a new search for the modes."""

    def added_scores(self, dispersion: float) -> Floats | float:
        """What the volume adds to each row's score."""
        return 0.0

    @cached_property
    def _cross(self) -> Floats:
        return self.standard(self.integrand.cross(self.rows))


class Exact(Integral):
    """That of a quadratic, which is always expanded at zero."""

    @classmethod
    def of(cls, integrand: Integrand, roots: list[Floats]) -> Self:
        rows, gram, _, sums, gradient = integrand.origin
        factor = integrand.levels.factor(gram, roots)
        modes = factor.solve(sums := integrand.levels.times([root.T for root in roots], sums))
        peak = float(rows.terms[0].sum() + sums @ modes / 2)
        return cls(integrand, 0 * gradient, roots, factor, modes, peak)

    @property
    def rows(self) -> Conditional:
        return self.integrand.origin[0]

    def gradient(self, dispersion: float) -> Floats:
        return self.integrand.origin[4] - self.modes @ self._cross

    def nearby(self, dispersion: float) -> Callable[[Floats], tuple[float, Floats]]:
        gradient = self.gradient(dispersion)

        def at(coefficients: Floats) -> tuple[float, Floats]:
            there = gradient - self.information @ coefficients
            return self.peak + (gradient + there) @ coefficients / 2, there

        return at

    @cached_property
    def _cross(self) -> Floats:
        return self.standard(self.integrand.origin[2])


@dataclass(frozen=True, eq=False)
class Laplace(Integral):
    """Laplace's approximation. Its gradients follow the determinant as the modes move."""

    at_modes: Conditional

    @classmethod
    def of(
        cls, integrand: Integrand, roots: list[Floats], coefficients: Floats, start: Floats
    ) -> Self:
        """The search for the modes begins at the effects ``start``."""
        levels, rows = integrand.levels, integrand.conditional(coefficients)

        def at(modes: Floats) -> tuple[Conditional, float]:
            there = rows.given(levels.matrix @ levels.times(roots, modes))
            return there, float(there.terms[0].sum() - modes @ modes / 2)

        modes = levels.times([np.linalg.inv(root) for root in roots], start)
        (rows, peak), move = at(modes), np.inf
        for _ in range(_MOST_STEPS):
            if not np.isfinite(peak):
                break
            if not _LAST_STEP < move < _SHORT_STEP:
                factor = levels.factor(levels.gram(rows.curvatures), roots)
            found = cls(integrand, coefficients, roots, factor, modes, peak, rows)
            if move <= _LAST_STEP:
                return found
            step = found.solve(found.standard(levels.sums(rows.terms[1])) - modes)
            for length in 0.25 ** np.arange(20):
                there, height = at(modes + length * step)
                move = np.abs(there.effects - rows.effects).max()
                if move < _SHORT_STEP or height >= peak:
                    break
            modes, rows, peak = modes + length * step, there, height
        raise np.linalg.LinAlgError("The random effects have no mode.")

    @property
    def rows(self) -> Conditional:
        return self.at_modes

    def solve(self, right: Floats) -> Floats:
        """Divide by the exact information of the modes."""
        if self.rows.is_exact:
            return self.factor.solve(right)

        def times(step: Floats) -> Floats:
            return step + self.standard(self.levels.sums(self.rows.bent(self._by_row(step))))

        exact, rough = (
            LinearOperator((len(right),) * 2, each, dtype=float)
            for each in (times, self.factor.solve)
        )
        return cg(exact, right, rtol=1e-7, maxiter=_MOST_STEPS, M=rough)[0]

    def gradient(self, dispersion: float) -> Floats:
        return self.rows.gradients(self.rows.terms[1] + self.added_scores(dispersion))

    def nearby(self, dispersion: float) -> Callable[[Floats], tuple[float, Floats]]:
        tilt = self.gradient(dispersion) - self.rows.gradients(self.rows.terms[1])

        def at(coefficients: Floats) -> tuple[float, Floats]:
            modes = self.modes - self.loadings @ (step := coefficients - self.coefficients)
            rows = self.integrand.conditional(coefficients).given(self._by_row(modes))
            values, scores = rows.terms
            followed = (self.standard(self.levels.sums(scores)) - modes) @ self.loadings
            value = values.sum() - modes @ modes / 2 + tilt @ step
            return value, rows.gradients(scores) - followed + tilt

        return at

    def added_scores(self, dispersion: float) -> Floats:
        return dispersion * self._tilt[0]

    def moments(self, modes: Floats, dispersion: float) -> list[Floats]:
        parts = zip(self.levels.split(modes), self.levels.split(self._tilt[1]), strict=True)
        crossed = [own[..., 0].T @ shift[..., 0] for own, shift in parts]
        plain = super().moments(modes, dispersion)
        return [each + more + more.T for each, more in zip(plain, crossed, strict=True)]

    @cached_property
    def _tilt(self) -> tuple[Floats, Floats]:
        """The gradient of the log volume in each row's eta, and how that shifts the modes."""
        incidence = self.levels.incidence
        parts = zip(self.levels.located, self.roots, strict=True)
        scaled = incidence._replace(values=np.hstack([each @ root for (_, each), root in parts]))
        direct = -self.rows.stiffened(scaled.quadratic_forms(self.factor.inverse)) / 2
        shift = self.solve(self.standard(self.levels.sums(direct)))
        return direct - self.rows.bent(self._by_row(shift)), shift

    def _by_row(self, modes: Floats) -> Floats:
        return self.levels.matrix @ self.levels.times(self.roots, modes)


@dataclass(frozen=True, eq=False)
class Quadrature(Laplace):
    """Adaptive Gauss-Hermite quadrature (Liu and Pierce, 1994), for one effect of each level."""

    nodes: int

    @property
    def log_volume(self) -> float:
        return self._posterior[0] - self.peak

    def added_scores(self, dispersion: float) -> Floats:
        return self._posterior[1] - self.rows.terms[1]

    def moments(self, modes: Floats, dispersion: float) -> list[Floats]:
        return [np.array([[self._posterior[2]]])]

    @cached_property
    def _posterior(self) -> tuple[float, Floats, float]:
        """The log of the integral, each row's mean score, and the gradient in the log root."""
        (places, _), count = self.levels.located[0], len(self.modes)
        (points, weights), spreads = hermegauss(self.nodes), np.sqrt(self.factor.blocks[0].ravel())
        modes = self.modes + np.outer(points, spreads)
        logs = (
            np.log(np.outer(weights / weights.sum(), spreads))
            + (points[:, None] ** 2 - modes**2) / 2
        )
        scores = np.empty((self.nodes, len(places)))
        for k, node in enumerate(modes):
            values, scores[k] = self.rows.given(self._by_row(node)).terms
            logs[k] += np.bincount(places, values, count)
        totals, mean, moment = logsumexp(logs, axis=0), np.zeros(len(places)), 0.0
        for chances, node, own in zip(np.exp(logs - totals), modes, scores, strict=True):
            mean += (weighted := chances[places] * own)
            moment += node @ self.standard(self.levels.sums(weighted))
        return float(totals.sum()), mean, float(moment)
