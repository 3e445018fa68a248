"""The criterion for the smoothing parameters: their log marginal likelihood plus their log prior.

In the spectral basis a penalty is diagonal: a normal prior with independent coefficients. They fall
into groups, one for each product of the margins' parts, and each group has a smoothing parameter,
its *strength*. The marginal likelihood is that of the log-likelihood's quadratic approximation.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, digamma, expit

from condist._typing import Floats
from condist.splines.solver.penalty import FREE, Penalty
from condist.splines.solver.step import Step, newton_step
from condist.splines.space.tensor import Derivatives

#: A vague normal prior on each log strength keeps the optimum finite and unique.
VAGUE_PRECISION = 0.01
#: A group has vanished once its log strength is this far beyond that at which it is half active.
_OFF = 4


class Trial(NamedTuple):
    """The criterion at some log strengths, with the penalty and Newton's step that they give."""

    log_strengths: Floats
    diagonal: Floats
    step: Step
    dispersion: float
    criterion: float


@dataclass(frozen=True)
class Hyperprior:
    """The prior on the log strengths, which has three parts.

    Each is vaguely normal. The standard deviation of slopes, or of a factor's effects, is also
    half-Cauchy (Gelman, 2006), so that they are never shrunk to nothing. And since some of many
    groups would fit noise by chance, the number of active groups is beta-binomial.
    """

    #: The log strength at which each group is half active; -inf if it does not count.
    halfway: Floats
    #: The groups that are half-Cauchy.
    lasting: list[int]

    def log_density(self, logs: Floats) -> float:
        active = expit(self.halfway - logs).sum()
        normal = -VAGUE_PRECISION * logs @ logs / 2
        cauchy = -np.logaddexp(logs / 2, -logs / 2)[self.lasting].sum()
        return float(normal + cauchy + betaln(1 + active, 2 * len(logs) - 1 - active))

    def derivatives(self, logs: Floats) -> tuple[Floats, Floats]:
        """The gradient, and the leading part of minus the Hessian, which is diagonal."""
        active = expit(self.halfway - logs)
        price = digamma(2 * len(logs) - 1 - active.sum()) - digamma(1 + active.sum())
        saving = price * active * (1 - active)
        gradient = saving - VAGUE_PRECISION * logs
        curvature = saving * (1 - 2 * active) + VAGUE_PRECISION
        shares = expit(logs[self.lasting])
        gradient[self.lasting] += 1 / 2 - shares
        curvature[self.lasting] += shares * (1 - shares)
        return gradient, curvature


@dataclass(frozen=True)
class MarginalLikelihood:
    """With a ``least_dispersion``, the log-likelihood of ``size`` rows is minus half a deviance.

    The dispersion is then profiled out, as in restricted maximum likelihood.
    """

    penalty: Penalty
    prior: Hyperprior
    size: float
    least_dispersion: float | None

    @cached_property
    def _residual_freedom(self) -> float:
        return max(self.size - np.count_nonzero(self.penalty.groups == FREE), 1)

    def trial(self, logs: Floats, at: Derivatives, coefficients: Floats) -> Trial:
        """The criterion in the approximation that has the derivatives ``at`` the coefficients."""
        diagonal = self.penalty.diagonal(logs)
        step = newton_step(at, coefficients, diagonal)
        roughness = float(diagonal @ coefficients**2)
        if self.least_dispersion is None:
            peak, dispersion = (step.decrement - roughness) / 2, 1.0
        else:
            freedom, present = self._residual_freedom, roughness - 2 * at.value
            # Far from the maximum, the approximation can promise a negative deviance.
            deviance = max(present - step.decrement, present / 2000, 1e-24 * freedom)
            dispersion = max(deviance / freedom, self.least_dispersion)
            peak = -(freedom * np.log(dispersion) + deviance / dispersion) / 2
        # Half the log determinant of the prior's precision, less that of the posterior's.
        occam = self.penalty.ranks @ logs / 2 - np.log(step.factor.diagonal()).sum()
        return Trial(logs, diagonal, step, dispersion, peak + occam + self.prior.log_density(logs))

    def without_weakest(self, trial: Trial, coefficients: Floats) -> Floats | None:
        """The log strengths without the optional group whose loss gains most, if any does.

        The prior's price for a group is felt only where it is half active, so no gradient shows
        this. The ratio of marginal likelihoods is that of Savage and Dickey (Dickey, 1971).
        """
        logs, best, most = trial.log_strengths, None, 0.0
        if not len(active := np.flatnonzero(logs < self.prior.halfway)):
            return None
        means = (coefficients + trial.step.direction) / np.sqrt(trial.dispersion)
        covariance, present = trial.step.covariance(), self.prior.log_density(logs)
        for group in active:
            own, moved = np.flatnonzero(self.penalty.groups == group), logs.copy()
            moved[group], root = self.prior.halfway[group] + _OFF, np.sqrt(trial.diagonal[own])
            block, mean = covariance[np.ix_(own, own)] * np.outer(root, root), means[own] * root
            evidence = (mean @ np.linalg.solve(block, mean) + np.linalg.slogdet(block)[1]) / 2
            if (gain := self.prior.log_density(moved) - present - evidence) > most:
                best, most = moved, gain
        return best

    def derivatives(self, trial: Trial, coefficients: Floats) -> tuple[Floats, Floats]:
        """The criterion's gradient in the log strengths, and minus its Hessian."""
        members, root = self.penalty.members, np.sqrt(trial.diagonal)
        # The posterior of the coefficients, in units of the prior's standard deviations.
        mean = (coefficients + trial.step.direction) * root / np.sqrt(trial.dispersion)
        covariance = trial.step.covariance()
        covariance *= root
        covariance *= root[:, None]

        squares = members @ mean**2
        moments = squares + members @ covariance.diagonal()
        prior_gradient, prior_curvature = self.prior.derivatives(trial.log_strengths)
        curvature = np.diag(moments / 2 + prior_curvature)
        curvature -= (members * mean) @ covariance @ (members * mean).T
        curvature -= members @ np.square(covariance, out=covariance) @ members.T / 2
        if self.least_dispersion is not None and trial.dispersion > self.least_dispersion:
            curvature -= np.outer(squares, squares) / (2 * self._residual_freedom)
        return (self.penalty.ranks - moments) / 2 + prior_gradient, curvature
