"""Roughness penalties, and their choice by marginal likelihood.

In the spectral basis a penalty is diagonal: a normal prior with independent coefficients. They fall
into groups, one for each product of the margins' parts, and each group has a smoothing parameter.
These maximise the marginal likelihood of the quadratic approximation that Newton's method holds.

Among many groups, some would fit noise by chance. So a beta-binomial prior on how many are active
charges for each, and charges more the fewer the data support.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import betaln, digamma, expit

from condist._typing import Floats
from condist.splines.solver import dense
from condist.splines.solver.penalty import FREE, SLOPES, Penalty
from condist.splines.space.tensor import Derivatives

#: A vague normal prior on each log smoothing parameter keeps the optimum finite and unique.
_LOG_PRIOR_PRECISION = 0.01
#: The least log strength per observation, which an atom or a perfect fit would drive to -inf.
_LEAST_LOG, _LEAST_RELATIVE_LOG = -22.0, -16.0
#: Looser shapes would put a spike on the few responses of a level or a stretch of a covariate.
#: The quadratic approximation does not see the price of that, since the information collapses.
_LEAST_SHAPE_LOG = -4.0
#: Far beyond the strength at which a group has vanished, and far below overflow.
_GREATEST_LOG = 60.0
#: The mean log roughness of a margin with the usual number of knots is below this.
_USUAL_LOG_ROUGHNESS = 8.0
#: The longest step in a log strength, and the most steps for each pass over the rows. These and
#: the radii below set only the speed.
_LONGEST_STEP, _STEPS = 4.0, 4
#: How far a log smoothing parameter may move between two computations of the information.
_FIRST_RADIUS, _LARGEST_RADIUS = 3.0, 8.0


class Step(NamedTuple):
    """Newton's step for a penalised log-likelihood."""

    direction: Floats
    #: Twice the gain that the quadratic approximation promises.
    decrement: float
    #: The lower Cholesky factor of the penalised information.
    factor: Floats

    def solve(self, slope: Floats) -> Floats:
        return lapack.dpotrs(self.factor, slope, lower=True)[0]

    def covariance(self) -> Floats:
        return dense.inverse(self.factor)


def newton_step(at: Derivatives, coefficients: Floats, diagonal: Floats) -> Step:
    """The step from ``coefficients``, under the penalty ``sum(diagonal * coefficients**2) / 2``."""
    # Rounding can leave a singular information slightly indefinite.
    jitter = 1e-14 * max(at.information.diagonal().max(), 1e-100)
    while True:
        matrix = at.information.copy()
        matrix.flat[:: len(matrix) + 1] += diagonal + jitter
        if (factor := dense.cholesky(matrix)) is not None:
            break
        jitter *= 100
    slope = at.gradient - diagonal * coefficients
    direction = lapack.dpotrs(factor, slope, lower=True)[0]
    return Step(direction, float(direction @ slope), factor)


class Trial(NamedTuple):
    log_strengths: Floats
    diagonal: Floats
    step: Step
    dispersion: float
    criterion: float


class Smoother:
    """Keeps the smoothing parameters, and improves them as the solver advances.

    With a ``least_dispersion``, the log-likelihood of ``size`` observations is minus half a
    deviance. The penalty is then relative to a dispersion that is unknown, but at least that.
    """

    def __init__(
        self,
        penalty: Penalty,
        information: Floats,
        size: float,
        least_dispersion: float | None,
        start: Floats | None,
    ) -> None:
        if has_dispersion := least_dispersion == 0:
            # The unit of the ridge would be the noise, however small. No such family separates.
            penalty = replace(penalty, ridge=1e-6 * penalty.ridge)
        self.penalty, self.least_dispersion = penalty, least_dispersion
        #: The residual degrees of freedom of restricted maximum likelihood.
        self.size = max(size - np.count_nonzero(penalty.groups == FREE), 1)
        count = penalty.count
        least = np.full(count, _LEAST_RELATIVE_LOG if has_dispersion else _LEAST_LOG)
        least[SLOPES] = _LEAST_LOG
        self._members = np.equal.outer(np.arange(count), penalty.groups).astype(float)
        self._ranks = self._members.sum(axis=1)
        # With many knots, the usual strengths would hide from the search all that those can fit.
        logs = np.log(np.maximum(penalty.roughness, 1))
        typical = self._members @ logs / np.maximum(self._ranks, 1)
        looser = np.maximum(typical - _USUAL_LOG_ROUGHNESS, 0)
        self._bounds = np.minimum(np.log(size) + least - looser, 0), _GREATEST_LOG
        self._bounds[0][penalty.shapes] = _LEAST_SHAPE_LOG
        # The slopes' group has one more member, of size one. So no slope is shrunk to nothing.
        self._extra = (np.arange(count) == SLOPES).astype(float)
        #: A group is half active at this log strength.
        self._halfway = np.log(
            self._members @ information.diagonal() / np.maximum(self._ranks, 1) + 1e-3
        )
        self._halfway[~penalty.is_optional] = -np.inf
        # The best prior does not tighten as the rows grow. But in a large space a loose one would
        # interpolate, and take the dispersion for zero.
        usual = information.diagonal().mean()
        is_wide = least_dispersion is not None and size < 2 * len(information)
        self.log_strengths = (
            np.log((10 * usual if is_wide else min(usual / 100, 20)) + 1e-3) - looser
        )
        self.log_strengths = np.maximum(self.log_strengths, self._bounds[0])
        self.log_strengths[SLOPES] = 0
        if start is not None:
            self.log_strengths = start
        self._radii, self._last_move = np.full(count, _FIRST_RADIUS), np.zeros(count)

    @property
    def is_travelling(self) -> bool:
        """Whether a parameter has just moved so far that its radius may have stopped it."""
        return bool(np.abs(self._last_move).max() > 0.9 * _FIRST_RADIUS)

    def improve(self, at: Derivatives, coefficients: Floats, is_free: bool) -> Trial:
        """Take a few Newton steps on the log marginal likelihood, if ``is_free``."""
        low, high = np.clip(np.outer([-1, 1], self._radii) + self.log_strengths, *self._bounds)
        best = self._try(self.log_strengths, at, coefficients)
        # Precision is wasted while the approximation itself is about to change.
        enough = max(1e-3, 0.003 * best.step.decrement / best.dispersion)
        for _ in range(_STEPS if is_free else 0):
            direction, promise = self._direction(best, coefficients, low, high)
            if promise < 1e-4:
                break
            for length in (1, 0.3, 0.1, 0.01):
                logs = np.clip(best.log_strengths + length * direction, low, high)
                trial = self._try(logs, at, coefficients)
                if (gain := trial.criterion - best.criterion) > 0:
                    best = trial
                    break
            if gain < enough:
                break
        if is_free:
            # A parameter that turns back is reined in, so that the two searches cannot cycle.
            move = best.log_strengths - self.log_strengths
            turns = move * self._last_move < -0.01
            self._radii = np.where(
                turns, np.abs(move) / 2, np.minimum(1.5 * self._radii, _LARGEST_RADIUS)
            )
            self.log_strengths, self._last_move = best.log_strengths, move
        return best

    def _try(self, logs: Floats, at: Derivatives, coefficients: Floats) -> Trial:
        diagonal = self.penalty.diagonal(logs)
        step = newton_step(at, coefficients, diagonal)
        now = float(at.value - diagonal @ coefficients**2 / 2)
        fit, dispersion = step.decrement / 2 + now - at.value, 1.0
        if self.least_dispersion is not None:
            # Far from the maximum, the approximation can promise a negative deviance.
            deviance = max(-2 * now - step.decrement, -now / 1000, 1e-24 * self.size)
            dispersion = max(deviance / self.size, self.least_dispersion)
            fit = -(self.size * np.log(dispersion) + deviance / dispersion) / 2
        prior = (self._ranks + self._extra) @ logs - self._extra @ np.exp(logs)
        prior -= _LOG_PRIOR_PRECISION * logs @ logs
        active = expit(self._halfway - logs).sum()
        prior += 2 * betaln(1 + active, 2 * len(logs) - 1 - active)
        criterion = fit + prior / 2 - np.log(step.factor.diagonal()).sum()
        return Trial(logs, diagonal, step, dispersion, criterion)

    def _direction(
        self, trial: Trial, coefficients: Floats, low: Floats, high: Floats
    ) -> tuple[Floats, float]:
        """Newton's step in the log strengths, and twice the gain that it promises."""
        logs, members, root = trial.log_strengths, self._members, np.sqrt(trial.diagonal)
        # Both are in units of the prior's standard deviations.
        spread = trial.step.covariance()
        spread *= root
        spread *= root[:, None]
        mean = (coefficients + trial.step.direction) * root / np.sqrt(trial.dispersion)

        squares = members @ mean**2
        moments = squares + members @ spread.diagonal() + self._extra * np.exp(logs)
        gradient = (self._ranks + self._extra - moments) / 2 - _LOG_PRIOR_PRECISION * logs
        active = expit(self._halfway - logs)
        charge = digamma(2 * len(logs) - 1 - active.sum()) - digamma(1 + active.sum())
        relief = charge * active * (1 - active)
        gradient += relief
        curvature = np.diag(moments / 2 + _LOG_PRIOR_PRECISION + relief * (1 - 2 * active))
        curvature -= (members * mean) @ spread @ (members * mean).T
        curvature -= members @ np.square(spread, out=spread) @ members.T / 2
        if self.least_dispersion is not None and trial.dispersion > self.least_dispersion:
            curvature -= np.outer(squares, squares) / (2 * self.size)

        is_free = np.where(gradient < 0, logs > low, logs < high)
        gradient, direction = gradient[is_free], np.zeros(len(logs))
        values, vectors = np.linalg.eigh(curvature[is_free][:, is_free])
        values = np.maximum(np.abs(values), _LOG_PRIOR_PRECISION)
        # Where the criterion is flat or convex, the gradient limits the step.
        damped = (vectors * values) @ vectors.T + np.diag(np.abs(gradient) / _LONGEST_STEP)
        direction[is_free] = np.linalg.solve(damped, gradient)
        return direction, float(direction[is_free] @ gradient)
