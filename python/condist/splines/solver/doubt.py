"""What the doubt about a smoothing parameter adds to the error of a curve.

Errors that take the parameter as known are far too small where a weak curve has been shrunk to a
line. So the error is averaged over the parameter's posterior, under a half-Cauchy prior on the
curve's standard deviation (Gelman, 2006), one curve at a time, in the quadratic approximation.
"""

import numpy as np
from scipy.special import softmax

from condist._typing import Floats
from condist.splines.solver.marginal import Trial
from condist.splines.solver.penalty import Penalty

#: A curve with more degrees of freedom than this pins its parameter down.
_FIRM = 4
#: Only its smoothest functions can hide anything.
_FUNCTIONS = 6
#: Strengths relative to the information on the smoothest function, evenly spaced in the log.
_GRID = np.exp(np.arange(-8.0, 7.0))[:, None]
#: Twice the log prior of each. The half-Cauchy's scale is five standard errors of that function.
_LOG_PRIOR = np.log(_GRID[:, 0]) - 2 * np.log(_GRID[:, 0] + 1 / 5**2)


def smoothing_error(
    covariance: Floats, coefficients: Floats, freedom: Floats, trial: Trial, penalty: Penalty
) -> Floats | float:
    """A matrix to add to the covariance."""
    left, right = [], []
    for group in penalty.curves:
        members = np.flatnonzero(penalty.groups == group)
        if freedom[members].sum() > _FIRM:
            continue
        own = members[:_FUNCTIONS]
        root = np.sqrt(penalty.roughness[own])
        # In these coordinates the posterior is independent, whatever the strength.
        variances, rotation = np.linalg.eigh(covariance[np.ix_(own, own)] * np.outer(root, root))
        information = np.maximum(1 / variances - np.exp(trial.log_strengths[group]), 1e-9)
        fitted = (root * coefficients[own]) @ rotation / np.sqrt(trial.dispersion)
        score, strengths = fitted / variances, _GRID * information.max()
        others = 1 / (information + strengths)
        logs = (score**2 * others + np.log(strengths * others)).sum(axis=1) + _LOG_PRIOR
        chances, shifts = softmax(logs / 2), score * others - fitted
        extra = np.diag(np.maximum(chances @ others - variances, 0)) + (shifts.T * chances) @ shifts
        # The other coefficients follow by their regression on these.
        carried = covariance[:, own] * root @ (rotation / variances)
        left.append(carried @ extra)
        right.append(carried)
    return np.hstack(left) @ np.hstack(right).T if left else 0.0
