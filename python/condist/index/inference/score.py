"""The root of the smooth estimating equation, and its sandwich covariance."""

import numpy as np

from condist._typing import Floats
from condist.index.inference.uncertainty import CoefficientErrors
from condist.index.search.descent import descend
from condist.index.search.direction import Search
from condist.index.search.losses import Loss
from condist.index.search.smooth import SmoothLoss
from condist.index.search.tracker import Tracker
from condist.index.search.whitening import Whitening, unit

_MAX_STEPS = 40
#: Stop at steps of this share of a standard error; rows that change bins cause smaller ones.
_TOLERANCE = 0.03


def solve(loss: Loss, search: Search) -> tuple[Floats, CoefficientErrors]:
    """The root in the units of the design, and its errors."""
    whitening = Whitening(loss.rows)
    if whitening.is_flat:
        alpha = search.minimise(loss)
        spread = np.full((len(alpha), 1), np.nan)
    else:
        alpha, spread = _root(loss, whitening, search.verbose)
    return alpha, CoefficientErrors.of(alpha, spread, loss.rows.factor, whitening.is_identified)


def _root(loss: Loss, whitening: Whitening, verbose: bool) -> tuple[Floats, Floats]:
    basis = whitening.basis
    with Tracker(loss, 0, verbose) as tracker:
        u, smooth = descend(loss, whitening, tracker)
    if smooth is None:
        return basis @ u, np.zeros((len(basis), 1))

    bandwidth, error = smooth.bandwidth, smooth.noise()
    damping, previous = 1.0, np.zeros_like(u)
    for _ in range(_MAX_STEPS):
        smooth = SmoothLoss(loss, basis, u, bandwidth)
        step = smooth.step()
        damping *= 0.6 if step @ previous < 0 else 1
        previous = damping * step / max(1, 2 * np.linalg.norm(step))
        u = unit(u + previous)
        if np.linalg.norm(previous) <= _TOLERANCE * error:
            break

    variances, axes = np.linalg.eigh(smooth.covariance())
    spread = basis @ smooth.plane @ (axes * np.sqrt(np.abs(variances))) @ axes.T
    return basis @ u, spread
