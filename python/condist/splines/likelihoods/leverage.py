"""Undoes the pull of a cluster on its own score, which makes a plain sandwich too small."""

import numpy as np

from condist import _core
from condist._typing import Floats
from condist.splines.space.tensor import Clusters, Space

#: A row that the fit passes through shows nothing of its error, which this keeps finite.
MOST_LEVERAGE = 0.9999


def left_out(
    scores: Floats,
    pulls: Floats,
    space: Space,
    design: _core.SplineDesign,
    curvatures: Floats,
    clusters: Clusters,
) -> Floats:
    """Each cluster's score in a fit without it, as in HC3.

    Its leverage is how much of its pull on the coefficients comes back to its score.
    """
    moves = np.empty(len(curvatures))
    design.cluster_multiply(space.to_local(pulls)[:, :, 0], clusters, moves)
    returned = np.bincount(clusters[0].astype(np.intp), curvatures * moves**2, clusters[1])
    leverages = returned / np.maximum(np.einsum("ij,ij->i", scores, pulls), 1e-300)
    return scores / (1 - np.minimum(leverages, MOST_LEVERAGE))[:, None]
