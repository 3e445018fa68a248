"""Searches for the smoothing parameters, by Newton's method in a trust region.

The criterion rests on a quadratic approximation that changes as the coefficients do. So the search
takes only a few steps on each approximation, and no parameter may move far.
"""

from dataclasses import replace

import numpy as np

from condist._typing import Floats
from condist.splines.solver.marginal import VAGUE_PRECISION, Hyperprior, MarginalLikelihood, Trial
from condist.splines.solver.penalty import TRACE, Penalty
from condist.splines.space.tensor import Derivatives

#: The least log strength per observation, which an atom or a perfect fit would drive to -inf.
_LEAST_LOG = -22.0
#: Far beyond the strength at which a group has vanished, and far below overflow.
_GREATEST_LOG = 60.0
#: The mean log roughness of a margin with the usual number of knots is below this.
_USUAL_LOG_ROUGHNESS = 8.0
#: How far a log strength may move on one approximation, and in how many steps.
_RADIUS, _STEPS = 3.0, 4
#: A smaller gain in the criterion is not worth a step.
_LEAST_GAIN = 1e-3


class Smoother:
    """Keeps the log strengths, and improves them as the solver advances."""

    def __init__(
        self,
        penalty: Penalty,
        information: Floats,
        size: float,
        least_dispersion: float | None,
        start: Floats | None,
    ) -> None:
        if least_dispersion == 0:
            # The unit of the ridge would be the noise, however small. No such family separates.
            penalty = replace(penalty, ridge=TRACE * penalty.ridge)
        # A group is half active where its strength equals its information.
        halfway = np.log(penalty.group_means(information.diagonal()) + 1e-3)
        prior = Hyperprior(np.where(penalty.is_optional, halfway, -np.inf), penalty.lasting)
        self._criterion = MarginalLikelihood(penalty, prior, size, least_dispersion)

        # With many knots, the usual strengths would hide from the search all that those can fit.
        roughness = penalty.group_means(np.log(np.maximum(penalty.roughness, 1)))
        allowance = np.maximum(roughness - _USUAL_LOG_ROUGHNESS, 0)
        self._least = np.minimum(np.log(size) + _LEAST_LOG - allowance, 0)
        if start is None:
            first = _first_log_strength(information, size, least_dispersion is not None)
            start = np.maximum(first - allowance, self._least)
            start[penalty.lasting] = 0
        self._logs = start
        self._radii, self._last_move = np.full(penalty.count, _RADIUS), np.zeros(penalty.count)

    def held(self, at: Derivatives, coefficients: Floats) -> Trial:
        """The trial of the present strengths."""
        return self._criterion.trial(self._logs, at, coefficients)

    def improved(self, at: Derivatives, coefficients: Floats) -> Trial:
        """The best trial after a few steps, whose strengths become the present ones."""
        region = self._logs + np.outer([-1, 1], self._radii)
        region = region.clip(self._least, _GREATEST_LOG)
        best = self.held(at, coefficients)
        for _ in range(_STEPS):
            before, best = best, self._stepped(best, at, coefficients, region)
            if best.criterion - before.criterion < _LEAST_GAIN:
                best = self._pruned(best, at, coefficients)
                break
        self._move_to(best.log_strengths)
        return best

    def _stepped(
        self, trial: Trial, at: Derivatives, coefficients: Floats, region: Floats
    ) -> Trial:
        """A better trial along Newton's direction, or the same one."""
        logs, (low, high) = trial.log_strengths, region
        gradient, curvature = self._criterion.derivatives(trial, coefficients)
        is_free, direction = np.where(gradient < 0, logs > low, logs < high), np.zeros(len(logs))
        direction[is_free] = _damped_direction(gradient[is_free], curvature[is_free][:, is_free])
        if direction @ gradient < _LEAST_GAIN:
            return trial
        for length in 4.0 ** -np.arange(4):
            moved = np.clip(logs + length * direction, low, high)
            if (
                other := self._criterion.trial(moved, at, coefficients)
            ).criterion > trial.criterion:
                return other
        return trial

    def _pruned(self, trial: Trial, at: Derivatives, coefficients: Floats) -> Trial:
        """The trial without the groups that do not earn their place."""
        while (logs := self._criterion.without_weakest(trial, coefficients)) is not None:
            if (
                other := self._criterion.trial(logs, at, coefficients)
            ).criterion <= trial.criterion:
                break
            trial = other
        return trial

    def _move_to(self, logs: Floats) -> None:
        """A parameter that turns back gets a smaller radius, so that the search cannot cycle."""
        move = logs - self._logs
        turns = move * self._last_move < -0.01
        self._radii = np.where(turns, np.abs(move) / 2, np.minimum(2 * self._radii, _RADIUS))
        self._logs, self._last_move = logs, move


def _first_log_strength(information: Floats, size: float, has_dispersion: bool) -> float:
    """A weak penalty, since a group that starts shrunk away seldom comes back."""
    usual = information.diagonal().mean()
    if has_dispersion and size < 2 * len(information):
        # Here a weak one would interpolate, and take the dispersion for zero.
        return float(np.log(10 * usual + 1e-3))
    return float(np.log(min(usual / 100, 20) + 1e-3))


def _damped_direction(gradient: Floats, curvature: Floats) -> Floats:
    """Newton's direction, made uphill and of bounded length where the criterion is not concave."""
    values, vectors = np.linalg.eigh(curvature)
    positive = (vectors * np.maximum(np.abs(values), VAGUE_PRECISION)) @ vectors.T
    return np.linalg.solve(positive + np.diag(np.abs(gradient) / _RADIUS), gradient)
