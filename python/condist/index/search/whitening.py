"""Coordinates for directions that do not depend on the units of X."""

import numpy as np

from condist._typing import Floats
from condist.index.search.rows import TrainingRows

#: Combinations of standardised columns with less variance than this count as constant.
_NO_VARIANCE = 1e-12


class Whitening:
    """Maps each unit vector u to a direction ``basis @ u`` whose index has variance 1."""

    def __init__(self, rows: TrainingRows) -> None:
        self._rows = rows
        shares = rows.damped_weights / rows.damped_weights.sum()
        means, moments = rows.sums(shares)[0], rows.gram(shares)
        covariance = moments - np.outer(means, means)
        variances = np.diag(covariance)
        varies = variances > 1e-14 * np.diag(moments)
        scales = np.divide(1, np.sqrt(np.abs(variances)), out=np.zeros(len(means)), where=varies)
        # Orienting the columns makes a negated column a change of units like any other.
        ranks = rows.ranks()
        with_ranks = rows.sums(shares * (ranks - np.sum(shares * ranks)))[0]
        scales = np.copysign(scales, with_ranks)

        values, vectors = np.linalg.eigh(scales[:, None] * covariance * scales)
        kept = values > _NO_VARIANCE * max(values[-1], 1)
        values, vectors = values[kept], vectors[:, kept]
        # Eigenvectors jump under rounding; their span, and a fixed frame projected on it, do not.
        frame = vectors.T @ np.random.default_rng(0).standard_normal(vectors.shape)
        rotation, triangle = np.linalg.qr(frame)
        rotation *= np.sign(np.diag(triangle))
        self.basis: Floats = scales[:, None] * vectors / np.sqrt(values) @ rotation
        #: The coordinates of the linear regression of the ranks of y on X.
        self.rank_regression: Floats = with_ranks @ self.basis
        #: False for the columns that are constant, or combinations of others.
        self.is_identified = np.square(vectors).sum(axis=1) > 1 - 1e-6

    @property
    def rank(self) -> int:
        return self.basis.shape[1]

    @property
    def is_flat(self) -> bool:
        """Whether X or y is constant, so that every direction fits equally well."""
        return self.rank == 0 or self._rows.y[0] == self._rows.y[-1]


def tangent_plane(u: Floats) -> Floats:
    """An orthonormal basis, in columns, of the directions at right angles to the unit vector u."""
    mirror = u.copy()
    mirror[0] += np.copysign(1, u[0])
    return (np.eye(len(u)) - np.outer(mirror, mirror / abs(mirror[0])))[:, 1:]


def unit(vectors: Floats) -> Floats:
    """The vectors along the last axis, scaled to length 1."""
    return vectors / np.sqrt(np.square(vectors).sum(axis=-1, keepdims=True))


def row_span(table: Floats) -> Floats:
    """An orthonormal basis, in columns, of the span of a wide table's rows."""
    values, vectors = np.linalg.eigh(table @ table.T)
    kept = values >= _NO_VARIANCE * values[-1]
    return table.T @ (vectors[:, kept] / np.sqrt(values[kept] + 1e-300))
