"""The threshold-weighted CRPS of a batch of continuous distributions."""

from typing import TYPE_CHECKING

import numpy as np

from condist._typing import Floats, Integers
from condist.distributions.brier_sums import brier_sums
from condist.distributions.stieltjes import brier_integrals
from condist.weighting import Atoms, Weighting, find_atoms, find_support, scale_of

if TYPE_CHECKING:
    from condist.distributions.base import Distributions

#: The quantiles at which the quadrature's first panels end.
_LEVELS = np.array([1e-14, 1e-4, 0.5, 1 - 1e-4, 1 - 1e-14])
_FAR = 1e300
_ROWS_AT_ONCE = 1024


def weighted_crps(batch: Distributions, y: Floats, weighting: Weighting) -> Floats:
    """A sum of Brier scores for atoms, and otherwise their integral."""
    batch = batch._prepared()
    rows, observed = np.resize(np.arange(len(batch)), y.size), y.ravel()

    def cdf(some: Integers, table: Floats) -> Floats:
        return batch._take(rows[some])._cdf(table)

    def total(atoms: Atoms) -> Floats:
        points, ties = np.unique(atoms.points, return_inverse=True)
        masses = np.bincount(ties, atoms.masses).astype(float)
        return brier_sums(cdf, points, masses, points.searchsorted(observed)).reshape(y.shape)

    if isinstance(weighting, Atoms):
        return total(weighting)
    edges = np.sort(np.column_stack([batch.quantiles(_LEVELS)[rows], observed])).T
    # A distribution may leave some of its mass at infinity.
    edges = edges.clip(-_FAR, _FAR)
    scale, low, high = scale_of(weighting), edges.min(), np.nextafter(edges.max(), np.inf)
    if (atoms := find_atoms(scale, low, high)) is not None:
        return total(atoms)
    # The ends of the measure's support are its usual kinks, so panels end there.
    edges, scale = edges.clip(*find_support(scale, low, high)), scale_of(weighting, checked=False)

    def integral(start: int) -> Floats:
        slab = slice(start, start + _ROWS_AT_ONCE)
        return brier_integrals(
            lambda some, table: cdf(start + some, table), scale, edges[:, slab], observed[slab]
        )

    return np.concatenate([*map(integral, range(0, y.size, _ROWS_AT_ONCE))]).reshape(y.shape)
