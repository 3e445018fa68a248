"""The first stage of the search: from the regression of y's ranks, Gauss-Newton steps."""

import numpy as np

from condist._typing import Floats
from condist.index.search.losses import Loss
from condist.index.search.smooth import SmoothLoss
from condist.index.search.tracker import Tracker
from condist.index.search.whitening import Whitening, unit

_MAX_STEPS = 30


def descend(
    loss: Loss, whitening: Whitening, tracker: Tracker, steps: int = _MAX_STEPS
) -> tuple[Floats, Floats | None]:
    """Take smooth steps from the start for as long as they lower the exact loss.

    Returns the last direction and, in rows, the axes along which chance would move it.
    """
    basis = whitening.basis
    linear = whitening.rank_regression
    # A weighting of the tails alone may favour the opposite of what the ranks suggest.
    starts = np.outer([1, -1], unit(linear if np.linalg.norm(linear) > 1e-9 else linear + 1))
    values = tracker(starts @ basis.T)
    u, value = starts[np.argmin(values) * bool(steps)], values.min()
    if whitening.rank == 1 or not steps:
        return u, None
    for _ in range(steps):
        step, axes = _step_and_axes(SmoothLoss(loss, basis, u))
        for lengths in ([1.0, 2.0], [0.5, 0.2]):
            trials = unit(u + np.outer(lengths, step))
            values = tracker(trials @ basis.T)
            if values.min() < value:
                break
        else:
            break
        gain, u, value = value - values.min(), trials[np.argmin(values)], values.min()
        if gain < 1e-5 * value:
            break
    return u, axes


def _step_and_axes(smooth: SmoothLoss) -> tuple[Floats, Floats]:
    """All that the search needs, so that the arrays of rows are freed before it evaluates more."""
    step, shape = smooth.step(), smooth.inverse_root / np.linalg.norm(smooth.inverse_root)
    axes = (smooth.plane @ shape).T * np.clip(smooth.noise(), 1e-6, 1)
    return step / max(1.0, float(np.linalg.norm(step))), axes
