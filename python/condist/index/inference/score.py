"""The root of the smooth estimating equation, and its errors."""

from dataclasses import replace

import numpy as np

from condist._typing import Floats
from condist.data import Dataset
from condist.index.inference.sandwich import root_covariance, whole_model_test
from condist.index.inference.uncertainty import CoefficientErrors
from condist.index.search.descent import descend
from condist.index.search.direction import Search
from condist.index.search.losses import Loss
from condist.index.search.smooth import SmoothLoss
from condist.index.search.tracker import Tracker
from condist.index.search.whitening import Whitening, unit
from condist.sampling.clusters import Clusters

_MAX_STEPS = 40
#: Stop at steps of this share of a standard error; rows that change bins cause smaller ones.
_TOLERANCE = 0.03
#: The link's shape guides the fit only if an effect is this certain, so that it is not noise.
_CERTAIN = 1e-4
#: The root may give up the noise that its start has fitted, but no more than this share.
_SLACK = 0.01


def solve(data: Dataset, loss: Loss, search: Search) -> tuple[Floats, CoefficientErrors]:
    """The root in the units of the design, and its errors."""
    rows, d = loss.rows, len(loss.rows.shift)
    # Without rows to spare, any order can be fitted, and no error estimated.
    if len(rows) <= d + 1 or (whitening := Whitening(rows)).is_flat:
        alpha = replace(search, effort=0).minimise(loss)
        return alpha, CoefficientErrors.unknown(alpha, rows.factor)
    basis = whitening.basis
    labels = None if (clusters := Clusters.of(data)) is None else clusters.labels
    p, strength = whole_model_test(rows, basis, data, labels)
    if whitening.rank == 1:
        with Tracker(loss, 0, search.verbose) as tracker:
            u, spread = descend(loss, whitening, tracker)[0], np.empty((d, 0))
    else:
        u, smooth = _root(loss, whitening, search.verbose, is_linear=p > _CERTAIN)
        variances, axes = np.linalg.eigh(root_covariance(smooth, rows, data, labels))
        spread = basis @ smooth.plane @ (axes * np.sqrt(np.abs(variances))) @ axes.T
    # The length of the effect is uncertain too. Without it, the largest entry would look certain.
    spread = np.column_stack([spread, basis @ u / max(strength, 1e-9)])
    freedom = np.inf if labels is None else float(labels.max())
    return basis @ u, CoefficientErrors.of(
        basis @ u, spread, rows.factor, whitening.is_identified, p, freedom
    )


def _root(
    loss: Loss, whitening: Whitening, verbose: bool, is_linear: bool
) -> tuple[Floats, SmoothLoss]:
    basis = whitening.basis
    with Tracker(loss, 0, verbose) as tracker:
        start, _ = descend(loss, whitening, tracker, steps=0 if is_linear else _MAX_STEPS)
    if is_linear:
        return start, SmoothLoss(loss, basis, start, np.inf)
    u, smooth = start, SmoothLoss(loss, basis, start)
    home = unit(whitening.rank_regression)
    bandwidth, error = smooth.bandwidth, smooth.noise()
    damping, previous = 1.0, np.zeros_like(u)
    for _ in range(_MAX_STEPS):
        step = smooth.step(home)
        damping *= 0.6 if step @ previous < 0 else 1
        previous = damping * step / max(1, 2 * np.linalg.norm(step))
        if loss(basis @ unit(u + previous))[0] > tracker.best_value * (1 + _SLACK):
            damping /= 2
            if damping < 0.1:
                break
            continue
        u = unit(u + previous)
        smooth = SmoothLoss(loss, basis, u, bandwidth)
        if np.linalg.norm(previous) <= _TOLERANCE * error:
            break
    return u, smooth
