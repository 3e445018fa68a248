"""Score tests for what a fit has missed: interactions, and detail finer than its knots."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.special import chdtrc

from condist import _core
from condist._typing import Floats
from condist.data import Dataset
from condist.splines.space.margin import Margin
from condist.splines.space.tensor import Space, multiply
from condist.splines.space.variables import Variable

#: The chance that noise alone suggests something.
_LEVEL = 0.001
_MOST_PAIRS = 8
#: Each variable is tested through this many of its smoothest functions.
_FEATURES = 3
#: A factor with more levels than this would make too large a product.
_MOST_LEVELS = 12
_SLAB = 1 << 15
#: The finest and the coarsest number of bins into which a cell is split.
_FINE, _COARSE = 16, 4


def missing_detail(margin: Margin, column: Variable, residuals: Floats, weights: Floats) -> int:
    """How many times more knots the residuals, of shape (predictors, rows), ask for."""
    count = _FINE * (len(margin.breaks) - 1)
    edges = column.sample.at_ranks(np.linspace(0, column.sample.size, count + 1)[1:-1])
    bins = _core.count_up_to(edges, np.ascontiguousarray(column.values), 1).astype(np.intp)
    sums = [[np.bincount(bins, weights * r**k, count) for r in residuals] for k in (1, 2)]
    strengths = {1: -np.inf}
    for factor in _COARSE, _FINE:
        scores, variances = np.reshape(sums, (2, -1, _FINE // factor)).sum(axis=2)
        filled = variances > 0
        statistic, freedom = (scores[filled] ** 2 / variances[filled]).sum(), max(filled.sum(), 1)
        if chdtrc(freedom, statistic) < _LEVEL / 10:
            strengths[factor] = (statistic - freedom) / np.sqrt(freedom)
    return max(strengths, key=strengths.__getitem__)


def suggested_pairs(
    margins: Sequence[Margin], data: Dataset, residuals: Floats
) -> list[tuple[int, int]]:
    """The pairs of columns with the strongest tests, if these are significant."""
    scores = variances = np.zeros(1)
    for start in range(0, len(data), _SLAB):
        rows = slice(start, start + _SLAB)
        columns = [data.matrix[rows, margin.column] for margin in margins]
        features = np.hstack(list(map(_smoothest, margins, columns)))
        squares, weights, parts = features**2, data.row_weights[rows], residuals[:, rows]
        scores = scores + [(features.T * (weights * r)) @ features for r in parts]
        variances = variances + [(squares.T * (weights * r * r)) @ squares for r in parts]
    is_tested = variances > 1e-12 * data.size
    statistics = np.divide(scores**2, variances, out=np.zeros(scores.shape), where=is_tested)

    def by_pair(table: Floats) -> Floats:
        return table.reshape(-1, len(margins), _FEATURES, len(margins), _FEATURES).sum((0, 2, 4))

    statistics, freedom = by_pair(statistics), np.maximum(by_pair(is_tested.astype(float)), 1)
    pairs = list(combinations(range(len(margins)), 2))
    is_clear = chdtrc(freedom, statistics) < _LEVEL / len(pairs)
    strength = (statistics - freedom) / np.sqrt(freedom)
    return sorted(filter(is_clear.__getitem__, pairs), key=lambda p: -strength[p])[:_MOST_PAIRS]


def _smoothest(margin: Margin, values: Floats) -> Floats:
    """The first spectral functions after the constant, padded with zeros."""
    local = np.zeros((margin.dimension, _FEATURES))
    if len(margin.level_names) <= _MOST_LEVELS:
        local[:, : margin.dimension - 1] = margin.spectral[:, 1 : _FEATURES + 1]
    return multiply(Space((margin,), ((0,),)).design([values], len(values), 1), local)
