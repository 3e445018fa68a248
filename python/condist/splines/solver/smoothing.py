"""Roughness penalties, and their choice by marginal likelihood.

In the spectral basis a penalty is diagonal: a normal prior with independent coefficients. They fall
into groups, one for each product of the margins' parts, and each group has a smoothing parameter.
These maximise the marginal likelihood of the quadratic approximation that Newton's method holds.

Among many groups, some would fit noise by chance. So a beta-binomial prior on how many are active
charges for each, and charges more the fewer the data support.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import betaln, digamma, expit

from condist._typing import Floats, Integers
from condist.splines.space.margin import ROUGH
from condist.splines.space.tensor import Derivatives, Space, Term

#: The group of all slopes and other parametric effects, which are shrunk only slightly.
_SLOPES = 0
_UNPENALISED = -1
#: A vague normal prior on each log smoothing parameter keeps the optimum finite and unique.
_LOG_PRIOR_PRECISION = 0.01
#: The least log strength per observation, which an atom or a perfect fit would drive to -inf.
_LEAST_LOG, _LEAST_RELATIVE_LOG = -22.0, -16.0
#: Far beyond the strength at which a group has vanished, and far below overflow.
_GREATEST_LOG = 60.0
#: The mean log roughness of a margin with the usual number of knots is below this.
_USUAL_LOG_ROUGHNESS = 8.0
#: The longest step in a log strength, and the most steps for each pass over the rows. These and
#: the radii below set only the speed.
_LONGEST_STEP, _STEPS = 4.0, 4
#: How far a log smoothing parameter may move between two computations of the information.
_FIRST_RADIUS, _LARGEST_RADIUS = 3.0, 8.0


@dataclass(frozen=True)
class Penalty:
    """For each coefficient, its roughness and its group."""

    roughness: Floats
    groups: Integers

    @classmethod
    def of(cls, space: Space, terms: list[Term]) -> "Penalty":
        """The penalty on ``terms``."""
        # An axis that is in every term makes no interaction.
        axis_is_implied = all(space.covariates_of(term) != term for term in terms)
        roughness: list[float] = []
        groups: list[int] = []
        numbers: dict[object, int] = {"slopes": _SLOPES}
        for term in terms:
            margins = [space.margins[j] for j in term]
            counted = space.covariates_of(term) if axis_is_implied else term
            is_plain = len(counted) <= 1 or all(
                ROUGH not in space.margins[j].parts for j in counted
            )
            for parts in product(*(margin.parts.tolist() for margin in margins)):
                is_slope = is_plain and (
                    set(parts) == {1} or (len(term) == 1 and parts != (ROUGH,))
                )
                key = "slopes" if is_slope else (term, parts)
                groups.append(numbers.setdefault(key, len(numbers)) if term else _UNPENALISED)
            values = np.ones(1) * bool(term)
            for margin in margins:
                values = np.outer(values, margin.roughness).ravel()
            roughness += values.tolist()
        return cls(np.array(roughness), np.array(groups, dtype=np.intp))

    @property
    def count(self) -> int:
        """The number of groups."""
        return int(self.groups.max(initial=0)) + 1

    def diagonal(self, log_strengths: Floats) -> Floats:
        return self.roughness * np.exp(log_strengths)[self.groups]

    def fixed(self, strength: float) -> Floats:
        """The log strengths for a number that the user chose."""
        strengths = np.full(self.count, strength, dtype=float)
        strengths[_SLOPES] = min(strength, 1e-4)
        return np.log(strengths)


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
        lower = lapack.dpotri(self.factor, lower=True)[0]
        full = lower + lower.T
        np.fill_diagonal(full, lower.diagonal())
        return full


def newton_step(at: Derivatives, coefficients: Floats, diagonal: Floats) -> Step:
    """The step from ``coefficients``, under the penalty ``sum(diagonal * coefficients**2) / 2``."""
    # Rounding can leave a singular information slightly indefinite.
    jitter = 1e-14 * max(at.information.diagonal().max(), 1e-100)
    while True:
        matrix = at.information.copy()
        matrix.flat[:: len(matrix) + 1] += diagonal + jitter
        factor, failure = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        if not failure:
            break
        jitter *= 100
    slope = at.gradient - diagonal * coefficients
    direction = lapack.dpotrs(factor, slope, lower=True)[0]
    return Step(direction, float(direction @ slope), factor)


class _Trial(NamedTuple):
    log_strengths: Floats
    diagonal: Floats
    step: Step
    dispersion: float
    criterion: float


class Smoother:
    """Keeps the smoothing parameters, and improves them as the solver advances.

    With ``has_dispersion``, the log-likelihood of ``size`` observations is minus half a deviance.
    The penalty is then relative to the unknown dispersion.
    """

    def __init__(
        self,
        penalty: Penalty,
        information: Floats,
        size: float,
        has_dispersion: bool,
        strength: float | None,
    ) -> None:
        self.penalty, self.size = penalty, size if has_dispersion else None
        count = penalty.count
        least = np.full(count, _LEAST_RELATIVE_LOG if has_dispersion else _LEAST_LOG)
        least[_SLOPES] = _LEAST_LOG
        self._members = np.equal.outer(np.arange(count), penalty.groups).astype(float)
        self._ranks = self._members.sum(axis=1)
        # With many knots, the usual strengths would hide from the search all that those can fit.
        logs = np.log(np.maximum(penalty.roughness, 1))
        typical = self._members @ logs / np.maximum(self._ranks, 1)
        looser = np.maximum(typical - _USUAL_LOG_ROUGHNESS, 0)
        self._bounds = np.minimum(np.log(size) + least - looser, 0), _GREATEST_LOG
        # The slopes' group has one more member, of size one. So no slope is shrunk to nothing.
        self._extra = (np.arange(count) == _SLOPES).astype(float)
        #: A group is half active at this log strength. The slopes are never charged.
        self._halfway = np.log(
            self._members @ information.diagonal() / np.maximum(self._ranks, 1) + 1e-3
        )
        self._halfway[_SLOPES] = -np.inf
        # A loose start in a large space would interpolate, and take the dispersion for zero.
        share = 10 if has_dispersion and size < 2 * len(information) else 0.01
        self.log_strengths = np.log(share * information.diagonal().mean() + 1e-3) - looser
        self.log_strengths[_SLOPES] = 0
        if strength is not None:
            self.log_strengths = penalty.fixed(strength)
        self._radii, self._last_move = np.full(count, _FIRST_RADIUS), np.zeros(count)

    @property
    def is_travelling(self) -> bool:
        """Whether a parameter has just moved so far that its radius may have stopped it."""
        return bool(np.abs(self._last_move).max() > 0.9 * _FIRST_RADIUS)

    def improve(self, at: Derivatives, coefficients: Floats, is_free: bool) -> _Trial:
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

    def _try(self, logs: Floats, at: Derivatives, coefficients: Floats) -> _Trial:
        diagonal = self.penalty.diagonal(logs)
        step = newton_step(at, coefficients, diagonal)
        now = float(at.value - diagonal @ coefficients**2 / 2)
        fit, dispersion = step.decrement / 2 + now - at.value, 1.0
        if self.size is not None:
            # Far from the maximum, the approximation can promise a negative deviance.
            deviance = max(-2 * now - step.decrement, -now / 1000, 1e-24 * self.size)
            dispersion = deviance / max(self.size - 1, 1)
            fit = -max(self.size - 1, 1) / 2 * np.log(deviance)
        prior = (self._ranks + self._extra) @ logs - self._extra @ np.exp(logs)
        prior -= _LOG_PRIOR_PRECISION * logs @ logs
        active = expit(self._halfway - logs).sum()
        prior += 2 * betaln(1 + active, 2 * len(logs) - 1 - active)
        criterion = fit + prior / 2 - np.log(step.factor.diagonal()).sum()
        return _Trial(logs, diagonal, step, dispersion, criterion)

    def _direction(
        self, trial: _Trial, coefficients: Floats, low: Floats, high: Floats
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
        if self.size is not None:
            curvature -= np.outer(squares, squares) / (2 * max(self.size - 1, 1))

        is_free = np.where(gradient < 0, logs > low, logs < high)
        gradient, direction = gradient[is_free], np.zeros(len(logs))
        values, vectors = np.linalg.eigh(curvature[is_free][:, is_free])
        values = np.maximum(np.abs(values), _LOG_PRIOR_PRECISION)
        # Where the criterion is flat or convex, the gradient limits the step.
        damped = (vectors * values) @ vectors.T + np.diag(np.abs(gradient) / _LONGEST_STEP)
        direction[is_free] = np.linalg.solve(damped, gradient)
        return direction, float(direction[is_free] @ gradient)
