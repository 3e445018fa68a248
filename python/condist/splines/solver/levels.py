"""The algebra of an information matrix in which each level has a small block of its own."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from condist._typing import Floats
from condist.splines.solver.step import newton_step
from condist.splines.space.tensor import Derivatives


class Blocks(NamedTuple):
    """The unpenalised log-likelihood's derivatives in the coefficients and the levels' effects."""

    fixed: Derivatives
    effects: Floats
    scores: Floats
    curvatures: Floats
    cross: Floats


@dataclass(frozen=True)
class Restricted:
    """Minus twice the restricted log-likelihood of the effects' covariance, up to a constant.

    It is that of the quadratic approximation at ``blocks``, under the penalty ``diagonal``.
    """

    blocks: Blocks
    coefficients: Floats
    diagonal: Floats
    dispersion: float
    #: The residual degrees of freedom, if the dispersion is to be profiled out instead.
    size: float | None

    @cached_property
    def _without_effects(self) -> tuple[float, Floats, Floats]:
        """The penalised deviance and the two gradients, with the effects set to zero."""
        fixed, effects, scores, curvatures, cross = self.blocks
        totals = scores + (curvatures @ effects[..., None])[..., 0]
        deviance = np.vdot(scores + totals, effects) - 2 * fixed.value
        gradient = fixed.gradient + np.tensordot(effects, cross)
        return float(deviance + self.diagonal @ self.coefficients**2), gradient, totals

    def __call__(self, root: Floats) -> float:
        (deviance, gradient, totals), cross = self._without_effects, self.blocks.cross
        shrinker, log_determinant = shrinkers(self.blocks.curvatures, root)
        effects = np.einsum("gij,gj->gi", shrinker, totals)
        carried = np.einsum("gij,gjk->gik", shrinker, cross)
        information = self.blocks.fixed.information - contracted(cross, carried)
        at = Derivatives(0, gradient - np.tensordot(effects, cross), information)
        step = newton_step(at, self.coefficients, self.diagonal)
        left = deviance - np.vdot(effects, totals) - step.decrement
        fit = left / self.dispersion
        if self.size is not None:
            fit = max(self.size, 1) * np.log(max(left, 1e-14 * deviance, 1e-300))
        return float(fit + log_determinant + 2 * np.log(step.factor.diagonal()).sum())


def shrinkers(curvatures: Floats, root: Floats) -> tuple[Floats, float]:
    """Each level's posterior covariance under the prior ``root @ root.T``, which may be singular.

    The number is the log of the ratio of the prior's determinant to theirs.
    """
    inverse, log_determinant = inverses(sandwiched(root.T, curvatures))
    return sandwiched(root, inverse), log_determinant


def sandwiched(outer: Floats, matrices: Floats) -> Floats:
    """``outer @ matrix @ outer.T`` for many small matrices, as one product."""
    products = (outer[:, None, :, None] * outer[:, None]).reshape(outer.size, -1)
    return (matrices.reshape(len(matrices), -1) @ products.T).reshape(matrices.shape)


def inverses(matrices: Floats) -> tuple[Floats, float]:
    """The inverses of the identity plus matrices of order 1 or 2, and their log determinant."""
    sums = matrices + np.eye(matrices.shape[1])
    if sums.shape[1] == 1:
        return 1 / sums, float(np.log(sums).sum())
    determinants = np.maximum(sums[:, 0, 0] * sums[:, 1, 1] - sums[:, 0, 1] ** 2, 1)
    adjugates = sums[:, ::-1, ::-1] * [[1, -1], [-1, 1]]
    return adjugates / determinants[:, None, None], float(np.log(determinants).sum())


def contracted(left: Floats, right: Floats) -> Floats:
    """The sum over the levels of ``left.T @ right``."""
    return left.reshape(-1, left.shape[-1]).T @ right.reshape(-1, right.shape[-1])
