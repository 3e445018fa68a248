"""Regression with one random effect, whose block of the information is diagonal.

For given coefficients, each level's effects are found on their own. That leaves a concave profile
likelihood of the coefficients, whose information is a Schur complement, in time linear in the
levels. The effects' covariance maximises the restricted likelihood, which beyond the Gaussian
family is Laplace's approximation (Breslow and Clayton, 1993).
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import chdtrc

from condist import _core
from condist._typing import Floats, Integers
from condist.sampling.sandwich import score_variances
from condist.splines.likelihoods.base import Strength
from condist.splines.likelihoods.fit import Fit, Maximum
from condist.splines.likelihoods.regression import Means, Noise, Regression
from condist.splines.solver.evidence import Sandwich
from condist.splines.solver.levels import (
    Blocks,
    Restricted,
    contracted,
    inverses,
    sandwiched,
    shrinkers,
)
from condist.splines.solver.newton import Objective
from condist.splines.space.effect import Grouping, RandomEffect
from condist.splines.space.tensor import Derivatives, Space, multiply

#: Newton's steps in a level's effects are no longer than this on a log or logit scale.
_LONGEST_STEP, _MOST_STEPS = 2.0, 100
#: The logs of the ratios of the effects' standard deviation to the noise's that are searched.
_LOG_RATIOS = -10.0, 12.0


@dataclass(frozen=True, eq=False)
class MixedMaximum(Maximum):
    effect: RandomEffect
    blocks: Blocks

    @property
    def edf(self) -> float:
        return super().edf + self.effect.edf


@dataclass(frozen=True)
class MixedRegression(Regression):
    """``root @ root.T`` is the covariance of a level's effects over the dispersion."""

    grouping: Grouping = field(kw_only=True)
    root: Floats = field(kw_only=True)

    @cached_property
    def _located(self) -> tuple[Integers, Floats]:
        return self.grouping.locate(self.data.matrix)

    @cached_property
    def _last_effects(self) -> Floats:
        """Where the next search starts, in units of `root`. Only the speed depends on it."""
        return np.zeros((len(self.grouping.levels), len(self.root)))

    def fit(self, space: Space, penalty: Strength) -> Fit[Noise]:
        # A copy starts its searches afresh, so that no fit depends on an earlier one.
        return Regression.fit(replace(self, sibling=self.sibling or self), space, penalty)

    def _objective(
        self,
        space: Space,
        design: _core.SplineDesign,
        start: Floats,
        first: Derivatives | None = None,
    ) -> Objective:
        def evaluate(coefficients: Floats, full: bool) -> Derivatives:
            blocks, whitened = self._blocks(space, design, coefficients, full)
            at = blocks.fixed._replace(value=blocks.fixed.value - np.vdot(whitened, whitened) / 2)
            if not full:
                return at
            carried = shrinkers(blocks.curvatures, self.root)[0] @ blocks.cross
            return at._replace(information=at.information - contracted(blocks.cross, carried))

        plain = super()._objective(space, design, start)
        return replace(plain, evaluate=evaluate, expected_information=None, restricted=None)

    def _value(self, space: Space, design: _core.SplineDesign, coefficients: Floats) -> float:
        return self._blocks(space, design, coefficients, False)[0].fixed.value

    def _offsets(self, eta: Floats) -> tuple[Floats, Floats]:
        """Each row's offset with the best effects for ``eta`` in it, and those over `root`."""
        (places, factors), whitened, root = self._located, self._last_effects, self.root
        known = 0 if self._problem.offsets is None else self._problem.offsets
        is_done = False
        for _ in range(_MOST_STEPS):
            offsets = known + np.einsum("ij,ij->i", (whitened @ root.T)[places], factors)
            if is_done:
                break
            scores, curvatures = self._level_sums(*self._weighted_rows(eta + offsets))
            step = (
                inverses(sandwiched(root.T, curvatures))[0] @ (scores @ root - whitened)[..., None]
            )
            length = np.abs(step[..., 0] @ root.T).max(axis=1, keepdims=True)
            if not np.isfinite(length).all():
                break
            is_done = self.family.is_quadratic or length.max() < 1e-6
            share = 1 if is_done else np.minimum(1, _LONGEST_STEP / np.maximum(length, 1e-300))
            whitened += share * step[..., 0]
        return offsets, whitened

    def _mean(self, design: _core.SplineDesign, local: Floats) -> Floats:
        eta = multiply(design, local)[:, 0]
        return self.family.mean(eta + self._offsets(eta)[0])

    def _weighted_rows(self, eta: Floats) -> tuple[Floats, Floats]:
        scores, curvatures = self._rows(self.family.mean(eta))
        weights = self.data.weights
        return (scores, curvatures) if weights is None else (weights * scores, weights * curvatures)

    def _level_sums(self, scores: Floats, curvatures: Floats) -> tuple[Floats, Floats]:
        places, factors = self._located
        first = [np.bincount(places, scores * a) for a in factors.T]
        second = [[np.bincount(places, curvatures * a * b) for a in factors.T] for b in factors.T]
        return np.array(first, float).T, np.array(second, float).T

    def _blocks(
        self, space: Space, design: _core.SplineDesign, coefficients: Floats, full: bool
    ) -> tuple[Blocks, Floats]:
        """The derivatives at the best effects, and those effects over `root`."""
        local, problem, count = space.to_local(coefficients), self._problem, len(self._last_effects)
        offsets, whitened = self._offsets(eta := multiply(design, local)[:, 0])
        weights, empty = self._by_trial.weights, np.empty(0)
        sums = design.regression(local, self.family.kernel, problem.y, weights, offsets, False)
        fixed = space.from_local((sums[0] - problem.saturated, *sums[1:]))
        if not full:
            return Blocks(fixed, empty, empty, empty, empty), whitened
        scores, curvatures = self._weighted_rows(eta + offsets)
        information = space.from_local(design.sums(scores, curvatures)).information
        local_cross = self._local_cross(design, curvatures)
        cross = space.from_cluster_sums(local_cross, count * len(self.root))
        by_level = *self._level_sums(scores, curvatures), cross.reshape(count, len(self.root), -1)
        return Blocks(
            fixed._replace(information=information), whitened @ self.root.T, *by_level
        ), whitened

    def _local_cross(self, design: _core.SplineDesign, curvatures: Floats) -> Floats:
        """The information between each level's effects and the local functions."""
        (places, factors), count = self._located, len(self._last_effects)
        levels = places.astype(np.uintp), count
        sums = [design.cluster_sums(curvatures * factor, levels) for factor in factors.T]
        return np.stack([each.reshape(count, -1) for each in sums], axis=1)

    def _meat(
        self,
        space: Space,
        design: _core.SplineDesign,
        coefficients: Floats,
        bread: Floats,
        edf: float,
    ) -> tuple[Floats, float]:
        """The profile's scores are independent only between levels, or the user's groups."""
        eta, data = multiply(design, space.to_local(coefficients))[:, 0], self.data
        scores, curvatures = self._weighted_rows(eta + self._offsets(eta)[0])
        clusters = self._located[0].astype(np.uintp), len(self._last_effects)
        if data.groups is not None and self.clusters is not None:
            clusters = self._summing_labels(space.dimension)
        sums = space.from_cluster_sums(design.cluster_sums(scores, clusters), clusters[1])
        by_level = self._level_sums(scores, curvatures)[1]
        edf += np.vdot(shrinkers(by_level, self.root)[0], by_level)
        rows = score_variances(data, scores / data.row_weights).sum() / curvatures.sum()
        least = rows * data.size / max(data.size - edf, 1)
        return sums.T @ sums * (clusters[1] / max(clusters[1] - 1, 1)), float(least)

    def _maximise(
        self,
        space: Space,
        objective: Objective,
        gram: Floats,
        penalty: Strength,
        sandwich: Sandwich | None = None,
    ) -> Maximum:
        """The fit with its effect, whose covariances are still over the dispersion."""
        fit = super()._maximise(space, objective, gram, penalty, sandwich)
        design = self._design(space)
        blocks, _ = self._blocks(space, design, fit.function.coefficients, True)
        posterior = shrinkers(blocks.curvatures, self.root)[0]
        loadings, prior = posterior @ blocks.cross, self.root @ self.root.T
        # The effects' degrees of freedom, less those that they share with the function.
        spread = fit.function.covariance / (1 if sandwich is None else fit.phi)
        lost = contracted(blocks.cross, loadings) - contracted(
            loadings, blocks.curvatures @ loadings
        )
        edf = max(float(np.vdot(posterior, blocks.curvatures) - np.vdot(spread, lost)), 0)
        eta = multiply(design, fit.function.local)[:, 0]
        cross = self._local_cross(design, self._weighted_rows(eta + self._offsets(eta)[0])[1])
        effect = RandomEffect(
            self.grouping, blocks.effects, prior, posterior, posterior @ cross, edf
        )
        return MixedMaximum(
            **vars(replace(fit, value=blocks.fixed.value)), effect=effect, blocks=blocks
        )

    def _updated(self, fit: Maximum, mean: Means, adjustment: float) -> tuple[Self, float]:
        other, change = super()._updated(fit, mean, adjustment)
        criterion, rows = self._criterion(fit), np.tril_indices(len(self.root))
        if len(self.root) == 1:
            found = minimize_scalar(
                lambda log: criterion(np.exp([[log]])), bounds=_LOG_RATIOS, options={"xatol": 1e-3}
            )
            root = np.exp([[found.x]])
        else:

            def filled(entries: Floats) -> Floats:
                matrix = np.zeros(self.root.shape)
                matrix[rows] = entries * np.linalg.norm(self.root)
                return matrix

            start = self.root[rows] / np.linalg.norm(self.root) + 0.01
            root = filled(minimize(lambda entries: criterion(filled(entries)), start).x)
        # The fall of the criterion is the square of the move, in standard errors.
        fall = max(criterion(self.root) - criterion(root), 0)
        if fall < 1e-4 and other is self:
            return self, change
        moved = replace(other, root=root, sibling=self.sibling)
        return moved, max(change, np.sqrt(fall) * 2)

    def _criterion(self, fit: Maximum) -> Restricted:
        assert isinstance(fit, MixedMaximum)
        is_free = self.family.has_dispersion and fit.clusters is None
        diagonal = fit.phi / fit.prior_variances
        size = self.data.size - np.count_nonzero(diagonal < 1e-5) if is_free else None
        return Restricted(fit.blocks, fit.function.coefficients, diagonal, fit.phi, size)

    def _finished(self, fit: Maximum, mean: Means) -> Fit[Noise]:
        assert isinstance(fit, MixedMaximum)
        finished, effect, unit = super()._finished(fit, mean), fit.effect, self._problem.scale
        criterion, count = self._criterion(fit), len(self.root)
        ratio = max(criterion(0 * self.root) - criterion(self.root), 0)
        # A variance of zero lies on the boundary (Stram and Lee, 1994).
        p = (chdtrc(1, ratio) if count == 1 else chdtrc(2, ratio) + chdtrc(3, ratio)) / 2
        if fit.clusters is not None and not self.data.is_frequency:
            p = self._robust_test(fit.function.along_axis(self.data.matrix, self.runner.threads))
        variance = unit**2 * fit.phi
        effect = replace(
            effect,
            values=unit * effect.values,
            p=float(p),
            prior=variance * effect.prior,
            posterior=variance * effect.posterior,
        )
        return replace(finished, effect=effect)

    def _robust_test(self, eta: Floats) -> float:
        """The p-value of the score test of no effects, with the variance that the rows show.

        Weights or overdispersion would mislead the likelihood ratio. Without effects, each level's
        squared score has the mean and variance that random signs of its rows' scores give it.
        """
        (places, factors), known = self._located, self._problem.offsets
        scores = self._weighted_rows(eta[:, 0] + (0 if known is None else known))[0]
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
