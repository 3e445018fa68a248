"""A few quantiles of the residuals, as functions of the index or of all columns."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.blas import dasum
from scipy.special import ndtri
from scipy.stats import rankdata
from sklearn.tree import ExtraTreeRegressor

from condist._typing import Floats, Integers
from condist._workers import Workers
from condist.calibration.centre import tail_levels
from condist.distributions.interpolation import interpolate
from condist.distributions.isotonic_fit import IsotonicFit
from condist.sampling.times import contiguous_parts
from condist.trees.forest import Forest, coarsened

#: They give the location, the spread, the skew and the peakedness.
ANCHOR_LEVELS = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
_INDEX_BINS, _RESIDUAL_BINS = 96, 96
#: Kernel widths in the normal score of the index, from all rows to a few bins.
_BANDWIDTHS = (np.inf, 0.8, 0.35, 0.15, 0.05)
#: Bounds the size of a saved link. An isotonic fit to noisy data has about n^(1/3) steps a level.
_MOST_STEPS = 250
_TREES = 40
_ROWS_FOR_A_TREE = 20_000


class AlongIndex(NamedTuple):
    """Anchors at some indexes, and each row's anchors from the other folds."""

    knots: Floats
    anchors: Floats
    held_out: Floats

    def at(self, z: Floats) -> Floats:
        return np.transpose([np.interp(z, self.knots, column) for column in self.anchors.T])


def along_index(z: Floats, residuals: Floats, weights: Floats, folds: Integers) -> list[AlongIndex]:
    """Quantiles under a Gaussian kernel in the normal score of z, at several bandwidths."""
    edges = np.quantile(z, tail_levels(_INDEX_BINS + 1, len(z))[1:-1])
    columns = np.unique(edges.searchsorted(z), return_inverse=True)[1]
    rows = contiguous_parts(residuals, weights, _RESIDUAL_BINS)
    shape = folds.max() + 1, columns.max() + 1, rows.max() + 1
    cells = np.ravel_multi_index((folds, columns, rows), shape)
    own = np.bincount(cells, weights, int(np.prod(shape))).reshape(shape)
    # The last table is that of all rows.
    tables = np.concatenate([own.sum(axis=0) - own, own.sum(axis=0)[None]]) + 1e-12 * own.sum(
        (0, 1)
    )
    sizes, centres = np.bincount(columns), np.bincount(rows, residuals) / np.bincount(rows)
    ranks, knots = ndtri((np.cumsum(sizes) - sizes / 2) / len(z)), np.bincount(columns, z) / sizes

    found = []
    for bandwidth in _BANDWIDTHS:
        masses = np.exp(-np.square((ranks - ranks[:, None]) / bandwidth) / 2) @ tables
        masses = masses.reshape(-1, shape[2])
        owners = np.repeat(np.arange(len(masses)), shape[2])
        anchors = _quantiles(np.tile(centres, len(masses)), masses.ravel(), owners).reshape(
            *tables.shape[:2], -1
        )
        found.append(AlongIndex(knots, anchors[-1], anchors[folds, columns]))
    return found


def isotonic(
    z: Floats, latent: Floats, weights: Floats, folds: Integers, threads: int
) -> AlongIndex:
    """The quantiles of the isotonic fit (4), which follows a link with steps."""

    def anchors(rows: NDArray[np.bool_] | slice, at: Floats) -> Floats:
        fit = IsotonicFit.of(
            z[rows], latent[rows], weights[rows] if np.ptp(weights) else None, threads
        )
        return interpolate(fit, at, "linear").quantiles(ANCHOR_LEVELS)

    knots = np.unique(z)
    table, held_out = anchors(slice(None), knots), np.empty((len(z), len(ANCHOR_LEVELS)))
    for k in range(folds.max() + 1):
        held_out[folds == k] = anchors((folds != k) | ~folds.any(), z[folds == k])
    # The ends of the flat stretches describe the fit.
    steps = np.flatnonzero(np.diff(table, axis=0).any(axis=1))
    steps = steps[:: 1 + len(steps) // _MOST_STEPS]
    kept = np.unique(np.r_[0, steps, steps + 1, len(knots) - 1])
    return AlongIndex(knots[kept], table[kept], held_out)


def anchor_forest(
    features: Floats,
    residuals: Floats,
    weights: Floats,
    folds: Integers,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[Forest, Floats]:
    """Extremely randomised trees with anchors in their leaves, and each row's held-out anchors.

    The trees split on cosines of the residuals' ranks, which respond to location, spread and skew,
    and are bounded.
    """
    cells, count = coarsened(features), int(folds.max()) + 1
    ranks = (rankdata(residuals) - 0.5) / len(residuals)
    targets = np.cos(np.pi * np.outer(ranks, [1, 2, 3])) * [1, 1.5, 1]
    # Many folds are merged into five, of which each tree sees three.
    folds, count = folds * min(count, 5) // count, min(count, 5)
    choices = list(combinations(range(count), (count + 1) // 2))
    generators, order = rng.spawn(_TREES), np.argsort(residuals, kind="stable")

    def grow(k: int) -> tuple[Forest, NDArray[np.bool_]]:
        rows = order[(is_seen := np.isin(folds, choices[k % len(choices)]))[order]]
        rows = rows[generators[k].random(len(rows)) * len(rows) < _ROWS_FOR_A_TREE]
        tree = ExtraTreeRegressor(
            max_features=0.5,
            min_samples_leaf=max(10, int(len(rows) ** 0.5 / 3)),
            random_state=int(generators[k].integers(2**31)),
        )
        own = cells[rows]
        tree.fit(np.asfortranarray(own), targets[rows], weights[rows], check_input=False)
        leaves = np.unique(tree.apply(own, check_input=False), return_inverse=True)[1]
        by_leaf = np.argsort(leaves, kind="stable")
        table = _quantiles(residuals[rows[by_leaf]], weights[rows[by_leaf]], leaves[by_leaf])
        return Forest.of_tree(tree, table), ~is_seen

    trees, unseen = zip(*workers.map(grow, range(_TREES), "spread"), strict=True)
    sums = np.zeros((len(cells), len(ANCHOR_LEVELS)))
    for k in range(len(choices)):
        sums[unseen[k]] += Forest.joined(trees[k :: len(choices)]).predict(cells[unseen[k]])
    return Forest.joined(trees, 1 / _TREES), sums / np.sum(unseen, axis=0)[:, None]


def _quantiles(values: Floats, weights: Floats, owners: Integers) -> Floats:
    """The anchors of several samples, which stand one after another, each in rising order."""
    shares = weights / np.bincount(owners, weights)[owners]
    below = np.cumsum(shares) - shares / 2
    firsts = np.flatnonzero(np.diff(owners, prepend=-1))
    lasts = np.append(firsts[1:], len(owners)) - 1
    wanted = np.add.outer(np.arange(len(firsts)), ANCHOR_LEVELS)
    return np.interp(wanted.clip(below[firsts, None], below[lasts, None]), below, values)


def best_mixture(
    candidates: list[Floats], residuals: Floats, weights: Floats, has_forest: bool
) -> Floats:
    """For each candidate, a matrix that takes its anchors to its part of the best mixture.

    The first candidate is constant. The medians and the distances from them are mixed apart, since
    one may be signal where the other is noise. A forest, which comes last, draws every row toward
    the constant, so it may be taken further from that.
    """
    medians = np.zeros((len(ANCHOR_LEVELS),) * 2)
    medians[middle := len(ANCHOR_LEVELS) // 2] = 1
    choices = np.eye(len(candidates))
    if has_forest:
        choices = np.vstack([choices, 1.5 * choices[-1] - 0.5 * choices[0]])
        candidates = [*candidates, 1.5 * candidates[-1] - 0.5 * candidates[0]]
    # With the rows last, each level is one contiguous stretch.
    spreads = np.array([anchors.T for anchors in candidates])
    errors = residuals - (centres := spreads[:, middle].copy())
    spreads -= centres[:, None]
    location = _greedy_shares(errors[:, None] - spreads[0], weights)
    spread = _greedy_shares(location @ errors - spreads, weights)
    parts = (location, medians), (spread, np.eye(len(medians)) - medians)
    return np.add(*(np.multiply.outer(shares @ choices, part) for shares, part in parts))


def _greedy_shares(errors: Floats, weights: Floats) -> Floats:
    """The shares with the least pinball loss, in eighths, as in Caruana and others (2004)."""
    slopes = errors @ weights @ (ANCHOR_LEVELS - 0.5)
    errors = (errors * (weights / 2)).reshape(len(errors), -1)
    total, shares = np.zeros(errors.shape[1]), np.zeros(len(errors))
    for _ in range(8):
        losses = slopes + [dasum(total + candidate) for candidate in errors]
        best = np.argmin((losses / (np.abs(losses).max() or 1)).round(10))
        total, shares[best] = total + errors[best], shares[best] + 1 / 8
    return shares
