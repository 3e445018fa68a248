"""Maximises the marginal likelihood of the variances of random effects, and of the coefficients.

The steps are Fisher's scoring in the entries of the covariance matrices, which is exact in a
balanced design. Secants of earlier steps correct it elsewhere.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag, cho_solve, solve_triangular
from scipy.optimize import nnls

from condist._typing import Floats, Integers
from condist.splines.solver.integrals import Exact, Integral, Laplace, Quadrature
from condist.splines.solver.step import Step, newton_step
from condist.splines.space.tensor import Derivatives

#: What rounding allows: no variance is less than this share of another that adds to it.
LEAST = 1e-9
_MOST_STEPS = 100


@dataclass(frozen=True, eq=False)
class Covariances:
    """How a vector of variances and covariances fills each grouping's matrix."""

    #: For each entry of the vector its grouping, and the places of that matrix which it fills.
    owners: Integers
    patterns: list[Floats]
    #: For each grouping, the least variance.
    floors: Floats

    @classmethod
    def of(cls, widths: list[int], are_spherical: list[bool], floors: Floats) -> Self:
        owners, patterns = list[int](), list[Floats]()
        for k, unit in enumerate(map(np.eye, widths)):
            pairs = [
                np.outer(unit[a], unit[b]) for a, b in np.transpose(np.tril_indices(len(unit)))
            ]
            own = [unit] if are_spherical[k] else [np.maximum(each, each.T) for each in pairs]
            owners, patterns = owners + [k] * len(own), patterns + own
        return cls(np.array(owners), patterns, floors)

    def matrix(self, entries: Floats, k: int) -> Floats:
        return np.asarray(
            sum(entries[j] * self.patterns[j] for j in np.flatnonzero(self.owners == k))
        )

    def derivatives(self, gradients: list[Floats]) -> Floats:
        """From derivatives in each grouping's matrix to those in the entries."""
        pairs = zip(self.patterns, self.owners, strict=True)
        return np.array([np.vdot(pattern, gradients[k]) for pattern, k in pairs])

    def entries(self, matrices: list[Floats]) -> Floats:
        return self.derivatives(matrices) / [pattern.sum() for pattern in self.patterns]

    def spectra(self, entries: Floats) -> list[tuple[Floats, Floats]]:
        return [np.linalg.eigh(self.matrix(entries, k)) for k in range(len(self.floors))]

    def roots(self, entries: Floats) -> list[Floats]:
        """With orthogonal columns, so that a direction without variance loses no digits."""
        pairs = zip(self.spectra(entries), self.floors, strict=True)
        return [axes * np.sqrt(sizes.clip(least, 100 / LEAST)) for (sizes, axes), least in pairs]

    def cuts(self, entries: Floats) -> Floats:
        """Rows that give the variance along each axis where it is negative."""
        rows = [
            (self.owners == k)
            * [axis @ p @ axis if len(p) == len(axis) else 0 for p in self.patterns]
            for k, (sizes, axes) in enumerate(self.spectra(entries))
            for axis in axes.T[:1][sizes[:1] < -self.floors[k] - LEAST * sizes[-1]]
        ]
        return np.reshape(rows, (-1, len(entries)))


@dataclass(frozen=True, eq=False)
class Marginal:
    """The log marginal likelihood, less a penalty ``sum(diagonal * coefficients**2) / 2``.

    Its `point` is the coefficients, unless it is quadratic in those, and the covariances' entries.
    """

    integral: Integral
    covariances: Covariances
    diagonal: Floats
    #: The degrees of freedom of the dispersion, and the least and the most that it may be.
    size: float
    dispersions: tuple[float, float]
    #: Whether the coefficients are integrated out too.
    is_restricted: bool = False
    #: Those of a quadrature, if that is better than Laplace's approximation.
    nodes: int = 0

    @property
    def is_quadratic(self) -> bool:
        return self.integral.integrand.is_quadratic

    @cached_property
    def entries(self) -> Floats:
        return self.covariances.entries([root @ root.T for root in self.integral.roots])

    def covariance(self, k: int) -> Floats:
        """That of a grouping's effects, with exact zeros in place of the least variance."""
        root = self.integral.roots[k]
        root = root[:, np.square(root).sum(axis=0) > 2 * self.covariances.floors[k]]
        return root @ root.T

    @property
    def point(self) -> Floats:
        return self.entries if self.is_quadratic else np.append(self.coefficients, self.entries)

    def at(self, point: Floats) -> Self:
        old, (coefficients, entries) = self.integral, np.split(point, [-len(self.entries)])
        roots = self.covariances.roots(entries)
        if self.is_quadratic:
            return replace(self, integral=Exact.of(old.integrand, roots))
        new = Laplace.of(old.integrand, roots, coefficients, old.effects(coefficients))
        if self.nodes:
            new = Quadrature(
                **{k: vars(new)[k] for k in new.__dataclass_fields__}, nodes=self.nodes
            )
        return replace(self, integral=new)

    @cached_property
    def step(self) -> Step:
        """Newton's step in the coefficients, which for a quadratic is always taken."""
        integral = self.integral
        gradient = integral.gradient(1) if self.is_quadratic else 0 * self.diagonal
        at = Derivatives(0, gradient, integral.information)
        return newton_step(at, integral.coefficients, self.diagonal + self._ridge)

    @cached_property
    def _ridge(self) -> float:
        """Keeps rounding from deciding in directions that the data cannot see."""
        return LEAST / 1000 * self.integral.rows.information.diagonal().max()

    @cached_property
    def coefficients(self) -> Floats:
        return self.step.direction if self.is_quadratic else self.integral.coefficients

    @cached_property
    def modes(self) -> Floats:
        integral = self.integral
        return (
            integral.modes - integral.loadings @ self.coefficients
            if self.is_quadratic
            else integral.modes
        )

    @cached_property
    def deviance(self) -> float:
        """With the squares of the modes, and the penalty."""
        peak = self.integral.peak
        if self.is_quadratic:
            return max(-2 * peak - self.step.decrement, -1e-14 * peak, 1e-300)
        return float(self.diagonal @ self.coefficients**2 - 2 * peak)

    @property
    def dispersion(self) -> float:
        low, high = self.dispersions
        return min(max(self.deviance / self.size, low), high)

    @cached_property
    def value(self) -> float:
        fit = -(self.size * np.log(self.dispersion) + self.deviance / self.dispersion) / 2
        restriction = np.log(self.step.factor.diagonal()).sum() if self.is_restricted else 0
        return float(fit + self.integral.log_volume - restriction)

    @cached_property
    def gradient(self) -> Floats:
        moments = self.integral.moments(self.modes, self.dispersion)
        if self.is_restricted:
            moments = [each + more for each, more in zip(moments, self.taken, strict=True)]
        own = self.covariances.derivatives(self.unscaled(moments)) / 2
        if self.is_quadratic:
            return own
        slope = self.integral.gradient(self.dispersion) - self.diagonal * self.coefficients
        return np.append(slope / self.dispersion, own)

    @cached_property
    def taken(self) -> list[Floats]:
        """For each grouping, the part of its `Integral.shares` that the coefficients take."""
        parts = self.integral.levels.split(self.whitened_loadings)
        return [np.einsum("lak,lbk->ab", each, each) for each in parts]

    @cached_property
    def whitening(self) -> Floats:
        """A root of the covariance of the coefficients, over the dispersion."""
        factor = self.step.factor
        return solve_triangular(factor, np.eye(len(factor)), lower=True, check_finite=False).T

    @cached_property
    def whitened_loadings(self) -> Floats:
        return self.integral.loadings @ self.whitening

    @cached_property
    def inverse_roots(self) -> list[Floats]:
        return [(root / np.square(root).sum(axis=0)).T for root in self.integral.roots]

    @cached_property
    def _working(self) -> Floats:
        """For each entry, a column of what it would add to the modes."""
        levels, covariances = self.integral.levels, self.covariances
        working, modes = np.zeros((len(self.modes), len(self.entries))), levels.split(self.modes)
        for j, (pattern, k) in enumerate(
            zip(covariances.patterns, covariances.owners, strict=True)
        ):
            inverse = self.inverse_roots[k]
            working[levels.spans[k], j] = (
                modes[k][..., 0] @ (inverse @ pattern @ inverse.T)
            ).ravel()
        return working

    @cached_property
    def least_information(self) -> Floats:
        """A trace for each entry, which holds one that the data cannot tell from other terms."""
        counts = np.array([count for count, _ in self.integral.levels.shapes])
        squares = self._sizes(self.integral.shares) ** 2
        return np.sqrt(LEAST) * squares / counts[self.covariances.owners] + 1e-100

    def variance_information(self, is_restricted: bool) -> tuple[Floats, Floats]:
        """That of the entries, and the slope of the dispersion's log on each.

        It is the average information of Gilmour, Thompson and Cullis (1995), scaled from the
        observed squares of the modes to their expected ones.
        """
        integral, working, phi = self.integral, self._working, self.dispersion
        through = self.whitened_loadings.T @ working
        matrix = working.T @ (working - integral.factor.solve(working)) - through.T @ through
        slopes = (
            -self.modes
            @ working
            / (phi * self.size)
            * (self.dispersions[0] < phi < self.dispersions[1])
        )
        matrix = matrix / (2 * phi) - np.outer(slopes, slopes) * self.size / 2

        shares = [a - is_restricted * b for a, b in zip(integral.shares, self.taken, strict=True)]
        squares = [
            each[..., 0].T @ each[..., 0] / phi for each in integral.levels.split(self.modes)
        ]
        seen = np.maximum(self._sizes(squares), LEAST * self._sizes(integral.shares) + 1e-300)
        scales = np.sqrt(self._sizes(shares) / seen)
        matrix = positive(matrix * np.outer(scales, scales), self.least_information)
        return matrix, slopes * scales**2

    @cached_property
    def information(self) -> Floats:
        """Roughly that of the `point`."""
        own = self.variance_information(self.is_restricted)[0]
        if self.is_quadratic:
            return own
        factor = np.tril(self.step.factor)
        return block_diag(factor @ factor.T / self.dispersion, own)

    def _sizes(self, matrices: list[Floats]) -> Floats:
        """For each entry, the size that the diagonals of some `unscaled` matrices give it."""
        spreads = [np.sqrt(np.abs(each.diagonal())) for each in self.unscaled(matrices)]
        return self.covariances.derivatives([np.outer(each, each) for each in spreads])

    def unscaled(self, matrices: list[Floats]) -> list[Floats]:
        """Derivatives in the covariances of the standard effects, as those in the effects' own."""
        return [a.T @ b @ a for a, b in zip(self.inverse_roots, matrices, strict=True)]


def ascended(at: Marginal, enough: float, held: NDArray[np.bool_] | None = None) -> Marginal:
    """Climb until a step promises less than ``enough``. Entries that are ``held`` do not move."""
    is_free, secants = np.ones(len(at.point), bool), list[tuple[Floats, Floats]]()
    if held is not None:
        is_free[-len(held) :] = ~held
    for _ in range(_MOST_STEPS if is_free.any() else 0):
        matrix = at.information
        for step, change in secants[-len(matrix) - 1 :]:
            pushed = matrix @ step
            matrix = matrix - np.outer(pushed, pushed / (step @ pushed))
            matrix += np.outer(change, change / (step @ change))
        step = _feasible_step(at, matrix, is_free)
        promise = float(step @ at.gradient)
        if not promise > enough or (there := _searched(at, step, promise)) is None:
            break
        step, change = there.point - at.point, at.gradient - there.gradient
        before, after = step @ at.information @ step, step @ there.information @ step
        # Secants tell of the curvature only where that is about constant.
        is_steady = before / 2 < after < 2 * before and step @ change > before / 100
        at, secants = there, [*secants, (step, change)] if is_steady else []
    return at


def remaining_gain(at: Marginal) -> float:
    """What one more step promises."""
    return float(_feasible_step(at, at.information, np.ones(len(at.point), bool)) @ at.gradient) / 2


def _searched(at: Marginal, step: Floats, promise: float) -> Marginal | None:
    for length in 3.0 ** -np.arange(8):
        with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
            there = at.at(at.point + length * step)
            # Near the top, slopes show a gain that is lost in the error of the values.
            is_near = promise < 1 and abs(there.value - at.value) < 1
            gain = (at.gradient + there.gradient) @ step if is_near else there.value - at.value
            if gain > 0 and np.isfinite(there.gradient).all():
                return there
    return None


def _feasible_step(at: Marginal, matrix: Floats, is_free: NDArray[np.bool_]) -> Floats:
    """Newton's step to covariances without a negative axis, by Kelley's cutting planes."""
    count, step = len(at.entries), np.zeros(len(is_free))
    factor = np.linalg.cholesky(positive(matrix[np.ix_(is_free, is_free)], 0.0))
    step[is_free] = free = cho_solve((factor, True), at.gradient[is_free])
    beyond, cuts = np.zeros(len(step)), np.zeros((0, len(step)))
    beyond[-count:] = at.entries + step[-count:]
    for _ in range(_MOST_STEPS):
        if not len(more := at.covariances.cuts(at.entries + step[-count:])):
            break
        cuts = np.vstack([cuts, np.pad(more, [(0, 0), (len(step) - count, 0)])])
        normals = solve_triangular(factor, cuts[:, is_free].T, lower=True)
        normals /= np.linalg.norm(normals, axis=0)
        forces = nnls(normals, -factor.T @ beyond[is_free], maxiter=30 * len(cuts))[0]
        step[is_free] = free + solve_triangular(factor, normals @ forces, lower=True, trans="T")
    roots = at.covariances.roots(at.entries + step[-count:])
    step[-count:] = at.covariances.entries([root @ root.T for root in roots]) - at.entries
    return step


def positive(matrix: Floats, least: Floats | float) -> Floats:
    """A positive definite matrix like this one, whatever the scales of its rows."""
    sizes = np.sqrt(np.abs(matrix.diagonal()) + least + 1e-300)
    values, vectors = np.linalg.eigh(matrix / np.outer(sizes, sizes))
    root = sizes[:, None] * vectors * np.sqrt(np.maximum(np.abs(values), LEAST / 1000))
    return root @ root.T + np.diag(least + 0 * sizes)
