"""Score tests for what a fit has missed: interactions, and detail finer than its knots."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import chdtrc

from condist import _core
from condist._typing import Floats, Integers
from condist.data import Dataset
from condist.sampling.sandwich import score_variances
from condist.splines.solver.mixed_errors import score_test
from condist.splines.space.margin import Margin
from condist.splines.space.tensor import Space, multiply
from condist.splines.space.variables import Variable

#: The chance that noise alone suggests a pair, and that it suggests more knots for a column.
_PAIRS_LEVEL, _DETAIL_LEVEL = 0.01, 0.0001
#: The most pairs that are added, and how many get the dearer, efficient test on a slab of rows.
_MOST_PAIRS, _SECOND_LOOKS = 8, 3
#: Each variable is tested through this many of its smoothest functions.
_FEATURES = 3
#: A factor with more levels than this would make too large a product.
_MOST_LEVELS = 12
_SLAB = 1 << 15
#: The finest and the coarsest number of bins into which a cell is split.
_FINE, _COARSE = 16, 4


def missing_detail(
    margin: Margin, column: Variable, residuals: Floats, data: Dataset, cluster_effect: float
) -> int:
    """How many times more knots the residuals, of shape (predictors, rows), ask for."""
    count = _FINE * (len(margin.breaks) - 1)
    edges = column.sample.at_ranks(np.linspace(0, column.sample.size, count + 1)[1:-1])
    bins = _core.count_up_to(edges, np.ascontiguousarray(column.values), 1).astype(np.intp)
    sums = [
        [np.bincount(bins, part, count) for part in parts]
        for parts in _moments(data, residuals, cluster_effect)
    ]
    strengths = {1: -np.inf}
    for factor in _COARSE, _FINE:
        scores, variances = np.array(sums, float).reshape(2, -1, _FINE // factor).sum(axis=2)
        filled = variances > 0
        statistic, freedom = (scores[filled] ** 2 / variances[filled]).sum(), max(filled.sum(), 1)
        if chdtrc(freedom, statistic) < _DETAIL_LEVEL:
            strengths[factor] = (statistic - freedom) / np.sqrt(freedom)
    return max(strengths, key=strengths.__getitem__)


def suggested_pairs(
    margins: Sequence[Margin], data: Dataset, residuals: Floats, cluster_effect: float
) -> list[tuple[int, int]]:
    """The pairs of columns with the strongest tests, if these are significant."""
    scores = variances = np.zeros(1)
    first, second = _moments(data, residuals, cluster_effect)
    for start in range(0, len(data), _SLAB):
        rows = slice(start, start + _SLAB)
        columns = [data.matrix[rows, margin.column] for margin in margins]
        features = np.hstack(list(map(smoothest, margins, columns, strict=False)))
        squares = features**2
        scores = scores + [(features.T * part) @ features for part in first[:, rows]]
        variances = variances + [(squares.T * part) @ squares for part in second[:, rows]]
    is_tested = variances > 1e-12 * variances.max()
    statistics = np.divide(scores**2, variances, out=np.zeros(scores.shape), where=is_tested)

    shape = -1, len(margins), _FEATURES, len(margins), _FEATURES
    statistic, freedom = (table.reshape(shape).sum((0, 2, 4)) for table in (statistics, is_tested))
    logs = _log_chance(statistic, freedom)
    pairs = list(combinations(range(len(margins)), 2))
    if len(data) <= _SLAB:
        # Those tests lose much of their power where two columns are dependent.
        by_column = features.T.reshape(len(margins), _FEATURES, -1)
        looks = _SECOND_LOOKS * _SLAB // len(data)
        a, b = np.transpose(sorted(pairs, key=logs.__getitem__)[:looks])
        efficient = _efficient_tests(by_column[a], by_column[b], first, second)
        logs[a, b] = np.minimum(logs[a, b], efficient)
    is_clear = logs < np.log(_PAIRS_LEVEL / 2 / len(pairs))
    return sorted(filter(is_clear.__getitem__, pairs), key=logs.__getitem__)[:_MOST_PAIRS]


def _efficient_tests(left: Floats, right: Floats, first: Floats, second: Floats) -> Floats:
    """The log p-value of each pair's products, less what its main effects can mimic of them.

    The features have the shape (pairs, functions, rows).
    """
    products = (left[:, :, None] * right[:, None]).reshape(len(left), _FEATURES**2, -1)
    table = np.hstack([np.ones_like(left[:, :1]), left, right, products])
    statistics, freedom = np.zeros((2, len(table)))
    for scores, variances in zip(first, second, strict=True):
        gram, sums = (table * variances) @ table.mT, table @ scores
        for sign, count in (1, table.shape[1]), (-1, 1 + 2 * _FEATURES):
            values, vectors = np.linalg.eigh(gram[:, :count, :count])
            is_seen = values > 1e-9 * values[:, -1:]
            squares = np.vecmat(sums[:, :count], vectors) ** 2
            statistics += sign * (squares / np.where(is_seen, values, np.inf)).sum(axis=1)
            freedom += sign * is_seen.sum(axis=1)
    return _log_chance(np.maximum(statistics, 0), freedom)


def _log_chance(statistic: Any, freedom: Any) -> Floats:
    """The log of a chi-square's upper tail, or where that underflows a number in the same order."""
    chance = chdtrc(np.maximum(freedom, 1), statistic)
    return np.where(chance > 0, np.log(chance + 1e-300), -statistic)


def _moments(data: Dataset, residuals: Floats, cluster_effect: float) -> tuple[Floats, Floats]:
    """Each row's share of a score, and of its variance."""
    return data.row_weights * residuals, cluster_effect * score_variances(data, residuals)


def smoothest(margin: Margin, values: Floats) -> Floats:
    """The first spectral functions after the constant, padded with zeros."""
    local = np.zeros((margin.dimension, _FEATURES))
    if len(margin.level_names) <= _MOST_LEVELS:
        local[:, : margin.rank - 1] = margin.spectral[:, 1 : _FEATURES + 1]
    return multiply(Space((margin,), ((0,),)).design([values], len(values), 1), local)


def varying_effects(
    places: Integers, margins: Sequence[Margin], data: Dataset, residuals: Floats
) -> list[int]:
    """The margins whose slopes or steps differ most among some levels, if significantly."""
    scores, sizes = data.row_weights * residuals[0] / np.sqrt(data.counts), np.bincount(places)
    chances = np.ones(len(margins))
    for k, margin in enumerate(margins):
        values = data.matrix[:, margin.column]
        if margin.levels is not None:
            cells = places * margin.dimension + margin.coordinates(values).astype(np.intp)
            chances[k] = score_test(scores, cells, np.ones((len(places), 1)))
        elif margin.kind in ("spline", "linear") and margin.warp is None:
            centred = (values - margin.edges[0]) / np.ptp(margin.edges)
            centred -= (np.bincount(places, centred) / np.maximum(sizes, 1))[places]
            chances[k] = score_test(scores, places, centred[:, None])
    strongest = np.argsort(chances)[:_FEATURES].tolist()
    return [k for k in strongest if chances[k] < _PAIRS_LEVEL / len(margins)]
