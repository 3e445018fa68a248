"""Standard errors of whatever is a function of hazards, by the delta method on a grid of times."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import exprel

from condist._typing import Floats, Integers
from condist.splines.space.function import FittedFunction
from condist.splines.space.tensor import Space, multiply


class Stratum(NamedTuple):
    """The rows that share an estimated baseline, which adds to the error of each log step."""

    rows: Integers
    #: For each step, the basis' mean over those at risk, and the baseline's own variance.
    means: Floats
    variances: Floats

    @classmethod
    def of(cls, rows: Integers, sums: Floats) -> Self:
        """From columns of the baseline's rise, its variance, and the rise times the means."""
        rises = np.where(sums[:, 0] > 0, sums[:, 0], np.inf)
        return cls(rows, sums[:, 2:] / rises[:, None], sums[:, 1] / rises**2)


class StepErrors(NamedTuple):
    """How the log of each row's rise in cumulative hazard, over each step, follows the estimates.

    Its derivative in coefficient p is ``basis[row, p] * along[step, places[p]]``, less the mean.
    """

    covariance: Floats
    basis: Floats
    along: Floats
    places: Integers
    strata: Sequence[Stratum] = ()

    @classmethod
    def of(cls, function: FittedFunction, matrix: Floats, times: Floats) -> Self:
        """With the function's axis, if it has one, at a time within each step."""
        space, axis = function.space, function.space.axis
        design = space.design(space.columns(matrix), len(matrix), 1)
        clock = Space((axis,), ((0,),)).design([times], len(times), 1)
        basis, (own, places) = multiply(design, space.covariate_basis), space._places
        along = multiply(clock, np.ascontiguousarray(axis.spectral))
        return cls(function.covariance, basis[:, own], along, places)

    def variances(self, pulls: Floats, is_summed: bool) -> Floats:
        """Those of a quantity for each row, or of their sum, from its slopes in the log steps."""
        slopes = self.basis * (pulls @ self.along)[:, self.places]
        slopes = slopes.sum(axis=0, keepdims=True) if is_summed else slopes
        variances = np.zeros(len(slopes))
        for rows, means, noise in self.strata:
            own, target = (pulls[rows].sum(axis=0), 0) if is_summed else (pulls[rows], rows)
            slopes[target] -= own @ means
            variances[target] += own**2 @ noise
        return variances + np.maximum(np.vecdot(slopes @ self.covariance, slopes), 0)


def incidence_errors(
    steps: Floats,
    errors: Sequence[StepErrors],
    is_counted: Floats,
    payoffs: Floats,
    shares: Floats | None,
) -> Floats:
    """The standard errors of mean payoffs, as a column for each row of ``payoffs``.

    ``steps`` has the shape (causes, rows, steps). A first event earns its step's payoff if its
    cause ``is_counted``. With ``shares``, the result is for that weighted sum over the rows.
    The estimates of different causes are taken to be independent.
    """
    total, counted = steps.sum(axis=0), np.tensordot(is_counted, steps, 1)
    before, mean = np.exp(total - total.cumsum(axis=1)), exprel(-total)
    bend = counted / np.maximum(total, 1e-300) * (np.exp(-total) - mean)
    weighted, found = steps if shares is None else steps * shares[:, None], []
    for payoff in payoffs:
        direct = (alive := payoff * before) * mean
        earned = (direct * counted).cumsum(axis=1)
        # Any cause takes away from what later steps would earn.
        common = alive * bend - (earned[:, -1:] - earned)
        causes = zip(errors, weighted, is_counted, strict=True)
        parts = (e.variances(w * (common + c * direct), shares is not None) for e, w, c in causes)
        found.append(np.sqrt(sum(parts)))
    return np.column_stack(found)
