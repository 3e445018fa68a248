"""Errors and tests in a model with random effects."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import chdtrc

from condist._typing import Floats, Integers
from condist.sampling.sandwich import Labels
from condist.splines.solver.integrals import Conditional
from condist.splines.solver.variances import Marginal, ascended, positive

#: The step of a difference of gradients, in standard errors, and the most coefficients with one.
_STEP, _MOST_DIFFERENCES = 0.003, 40
#: Beyond this likelihood ratio, a p-value is below what the tables show.
_DECISIVE = 100


@dataclass(frozen=True, eq=False)
class Errors:
    """The information of the coefficients times the dispersion, and the entries' covariance."""

    at: Marginal
    information: Floats
    spread: Floats

    @classmethod
    def of(cls, at: Marginal, freedom: Floats | None) -> Self:
        """With the observed information of the coefficients whose ``freedom`` is whole.

        Beyond the Gaussian family, these depend on the variances, whose errors then count too.
        """
        if at.is_quadratic or freedom is None:
            spread = _inverse(at.variance_information(at.is_restricted)[0])
            return cls(at, at.integral.information, spread)
        count, rough = len(freedom), at.information
        inside = count + np.flatnonzero(_is_inside(at, _inverse(rough[count:, count:])))
        chosen = np.append(np.flatnonzero(freedom > 0.999)[:_MOST_DIFFERENCES], inside)
        steps = np.zeros((len(rough), len(chosen)))
        steps[chosen] = np.linalg.inv(np.linalg.cholesky(rough[np.ix_(chosen, chosen)])).T
        changes = [at.gradient - at.at(at.point + _STEP * step).gradient for step in steps.T]
        duals = rough @ steps
        missed = np.reshape(changes, steps.T.shape).T / _STEP - duals
        half = (missed - duals @ (steps.T @ missed) / 2) @ duals.T
        whole = positive(rough + half + half.T, 0.0)
        border = (half + half.T)[:count, inside]
        lost = border @ np.linalg.solve(whole[np.ix_(inside, inside)], border.T)
        information = at.integral.information + at.dispersion * (
            (half + half.T)[:count, :count] - lost
        )
        return cls(at, information, _inverse(whole)[count:, count:])

    def of_variances(self, k: int, to_units: Floats) -> Floats:
        """The standard error of each variance of a grouping in other units, or else infinity."""
        at, covariances = self.at, self.at.covariances
        if (10 * self.spread.diagonal() * at.least_information)[covariances.owners == k].max() > 1:
            return np.full(len(to_units), np.inf)
        variances = np.square(to_units @ at.integral.roots[k]).sum(axis=1)
        slopes = np.outer(variances, self._restricted[1])
        for j in np.flatnonzero(covariances.owners == k):
            slopes[:, j] += np.vecdot(to_units @ covariances.patterns[j], to_units)
        squares = np.vecdot(slopes @ self.spread, slopes) + variances**2 * self._dispersion_variance
        return at.dispersion * np.sqrt(squares)

    def wald_test(self, k: int) -> float:
        """The p-value of a grouping's first variance."""
        j = np.argmax(self.at.covariances.owners == k)
        return float(chdtrc(1, self.at.entries[j] ** 2 / self.spread[j, j])) / 2

    def chi_square_test(self, k: int) -> float:
        """The same by the law of its interval, which is rougher than a refit and far quicker."""
        j, freedom = np.argmax(self.at.covariances.owners == k), self.level_freedom(k)
        share = self.at.entries[j] / np.sqrt(self.spread[j, j] * freedom / 2)
        return float(chdtrc(freedom, freedom / max(1 - share, 1e-9)))

    def level_freedom(self, k: int) -> float:
        """The levels of a grouping, less those that the coefficients take up."""
        taken = np.trace(self.at.taken[k]) / max(np.trace(self.at.integral.shares[k]), 1e-300)
        return max(self.at.integral.levels.shapes[k][0] * float(1 - taken), 1)

    @property
    def covariances(self) -> Floats:
        """That of the coefficients, its shortfall, and its change with each variance's error."""
        at, (information, slopes) = self.at, self._restricted
        covariance, whitening = at.whitening @ at.whitening.T, at.whitening
        loadings, changes = at.integral.levels.split(at.whitened_loadings), []
        for pattern, k, slope in zip(
            at.covariances.patterns, at.covariances.owners, slopes, strict=True
        ):
            moved = at.inverse_roots[k] @ pattern @ at.inverse_roots[k].T @ loadings[k]
            change = np.tensordot(loadings[k], moved, ([0, 1], [0, 1]))
            changes.append(whitening @ change @ whitening.T + slope * covariance)
        # A variance of zero counts as known.
        kept = np.flatnonzero(
            [np.trace(at.integral.shares[k]) > 1e-6 for k in at.covariances.owners]
        )
        root = np.linalg.inv(np.linalg.cholesky(information[np.ix_(kept, kept)]))
        whitened = np.tensordot(root, np.array(changes)[kept], 1)
        # A step toward the restricted maximum shows by how much the variances fall short.
        pull = at.covariances.derivatives(at.unscaled(at.taken))[kept] / 2 * (not at.is_restricted)
        shortfall = np.tensordot(root @ pull, whitened, 1)
        own = np.sqrt(self._dispersion_variance) * covariance
        return np.array([covariance, shortfall, own, *whitened])

    @cached_property
    def _restricted(self) -> tuple[Floats, Floats]:
        return self.at.variance_information(True)

    @property
    def _dispersion_variance(self) -> float:
        """That of its log, given the other variances."""
        low, high = self.at.dispersions
        return 2 / self.at.size if low < high else 0


def null_fit(at: Marginal, k: int) -> Marginal:
    """The fit without one grouping's effects, as exactly as their test needs it."""
    held, point = at.covariances.owners == k, at.point.copy()
    point[-len(held) :][held] = 0
    null = replace(at, nodes=0).at(point)
    ratio = 2 * (at.value - null.value)
    return ascended(null, max(1e-3, ratio / 1000, (ratio - _DECISIVE) / 2), held)


def likelihood_ratio_test(at: Marginal, null: Marginal, k: int) -> float:
    """A variance of zero lies on the boundary (Stram and Lee, 1994)."""
    ratio, count = 2 * (at.value - null.value), np.count_nonzero(at.covariances.owners == k)
    if ratio < 1e-6:
        return 1.0
    return float(chdtrc(count, ratio) + (chdtrc(count - 1, ratio) if count > 1 else 0)) / 2


def score_test(scores: Floats, places: Integers, factors: Floats) -> float:
    """The p-value of no effects, from the rows' scores without them.

    Each level's squared score then has the mean and variance that random signs would give it.
    """
    statistic = mean = variance = 0.0
    for factor in factors.T:
        statistic += np.sum(np.bincount(places, scores * factor) ** 2)
        mean += np.sum((scores * factor) ** 2)
        for other in factors.T:
            products = scores**2 * factor * other
            variance += 2 * (np.sum(np.bincount(places, products) ** 2) - products @ products)
    if variance <= 1e-12 * mean**2:
        return 1.0
    return float(chdtrc(2 * mean**2 / variance, 2 * mean * statistic / variance))


def cluster_meat(
    at: Marginal, rows: Conditional, labels: Labels, size: float, edf: float
) -> Floats:
    """The variance of the coefficients' marginal score, if these clusters are independent.

    Effects whose levels lie within clusters count by what the clusters show, and the others by
    their estimated variances.
    """
    integral, owners, count = at.integral, labels[0].astype(np.intp), labels[1]
    levels, scores = integral.levels, rows.terms[1] + integral.added_scores(at.dispersion)
    shared, fitted, between = integral.loadings.copy(), 0.0, 1.0
    for k, (places, _) in enumerate(levels.located):
        homes = np.zeros(levels.shapes[k][0], np.intp)
        homes[places] = owners
        if (homes[places] == owners).all():
            shared[levels.spans[k]] = 0
            between += np.sum(at.whitened_loadings[levels.spans[k]] ** 2) / levels.shapes[k][1]
        else:
            fitted += float(np.trace(integral.shares[k]))
    by_cluster = sparse.csr_array((scores, (owners, np.arange(len(owners)))), (count, len(owners)))
    sums = rows.gradients(scores, labels) - by_cluster @ levels.matrix @ levels.times(
        integral.roots, shared
    )
    sums -= sums.mean(axis=0)
    # The fit has absorbed some of the rows' variance, and some of the clusters'.
    lost = max((fitted + edf) / size, max(between - 1, 1) / count)
    return sums.T @ sums / max(1 - lost, 1 / size) + at.dispersion * shared.T @ shared


def _is_inside(at: Marginal, spread: Floats) -> Floats:
    """For each entry, whether a small step leaves its covariance matrix positive."""
    owners, errors = at.covariances.owners, np.sqrt(spread.diagonal())
    least = [sizes[0] for sizes, _ in at.covariances.spectra(at.entries)]
    return np.array([least[k] > 2 * _STEP * errors[owners == k].max() for k in owners])


def _inverse(matrix: Floats) -> Floats:
    root = np.linalg.inv(np.linalg.cholesky(matrix))
    return root.T @ root
