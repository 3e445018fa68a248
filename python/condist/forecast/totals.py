"""Forecasts of sums, by a Gaussian copula of what the rows share. See ``docs/methods.md``."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri

from condist._typing import Floats, Integers
from condist.data import Dataset, Schema
from condist.data.coding import learn_column
from condist.data.columns import column_of, index_levels, take_apart
from condist.data.schema import labels_of, position_of
from condist.distributions import Distributions

#: The draws of a total are as many as this much work allows, within these limits.
_WORK, _FEWEST_DRAWS, _MOST_DRAWS = 4_000_000, 200, 10_000


class Source(NamedTuple):
    """Something that rows share: an independent path over time for each of some owners."""

    #: For each row, the share of its normal score's variance, its owner, and its place on the path.
    shares: Floats | float
    owners: Integers
    places: Integers | int = 0
    #: The correlations between the places.
    correlations: Floats = np.ones((1, 1))


def with_group_share(schema: Schema, data: Dataset, forecast: Distributions) -> Schema:
    """The schema with the correlation of normal scores within the groups of these rows."""
    scores = ndtri(forecast.pit(data.target, rng=0).clip(1e-6, 1 - 1e-6))
    return replace(schema, group_share=shared_variance(scores, np.asarray(data.groups)))


def shared_variance(scores: Floats, labels: Integers) -> float:
    """The mean product of two scores with the same label, relative to the mean square."""
    sizes, squares = np.bincount(labels), float(scores @ scores)
    products = np.square(np.bincount(labels, scores)).sum() - squares
    pairs = max(float(np.sum(sizes * (sizes - 1))), 1)
    return float(np.clip(products / pairs * len(scores) / (squares or 1), 0, 1))


def errors_of_fit(schema: Schema, matrix: Floats) -> list[Source]:
    """The mean of n training rows, all or of one category, is off by 1 / n of the variance."""
    sources = [Source(1 / (1 + schema.size), np.zeros(len(matrix), np.intp))]
    for j in np.flatnonzero([levels is not None for levels in schema.levels]):
        codes = matrix[:, j].astype(np.intp)
        shares = np.append(schema.typical[j], 1)[codes]
        sources.append(Source((1 - shares) / (1 + shares * schema.size), codes))
    return sources


def totals(forecast: Distributions, segments: Integers, sources: list[Source]) -> Distributions:
    """The distribution of the sum over each segment. A source takes its share of what is left."""
    rows, rng = len(forecast), np.random.default_rng(0)
    if not np.isfinite(means := np.bincount(segments, forecast.mean())).all():
        raise ValueError("Some forecasts have no finite mean, so their total has no distribution.")
    left, parts = np.ones(rows), []
    for source in sources:
        owners = np.unique_inverse(source.owners).inverse_indices
        values, vectors = np.linalg.eigh(source.correlations)
        root = vectors * np.sqrt(np.maximum(values, 0))
        parts.append(
            (np.sqrt(left * source.shares), owners, owners * len(root) + source.places, root)
        )
        left = left * (1 - source.shares)
    summing = sparse.csr_array((np.ones(rows), (segments, np.arange(rows))))

    def drawn(count: int) -> Floats:
        """Antithetic pairs of totals."""
        scores = np.sqrt(left) * rng.standard_normal((count, rows), np.float32)
        for loadings, owners, cells, root in parts:
            paths = rng.standard_normal((count * (owners.max() + 1), len(root))) @ root.T
            scores += loadings * paths.reshape(count, -1).take(cells, axis=1)
        levels = ndtr(scores).clip(1e-12, 1 - 1e-12)
        return summing @ forecast.icdf(np.vstack([levels, 1 - levels])).T

    pairs = int(np.clip(_WORK // rows, _FEWEST_DRAWS, _MOST_DRAWS)) // 2
    widest = max(rows, *(len(root) * int(owners.max() + 1) for _, owners, _, root in parts))
    step = max(1, min(pairs, _WORK // 2 // widest))
    draws = np.hstack([drawn(min(step, pairs - done)) for done in range(0, pairs, step)])
    if not np.array_equal(draws, np.rint(draws)):
        draws = _with_means(draws, means)
    return Distributions.from_samples(draws)


def _with_means(draws: Floats, means: Floats) -> Floats:
    """The means are known exactly. Amounts are scaled to them, so that zeros stay."""
    found = draws.mean(axis=1)
    is_amount = (draws.min(axis=1) >= 0) & (found > 0) & (means > 0)
    factors = np.divide(means, found, out=np.ones(len(means)), where=is_amount)
    return factors[:, None] * draws + (means - factors * found)[:, None]


def segments_of(X: Any, by: Any, rows: int) -> Integers:
    """For each row, the rank of its values in the column or columns ``by``."""
    labels = np.zeros(rows, np.intp)
    if by is None:
        return labels
    columns, index = take_apart(X), index_levels(X)
    names = labels_of(columns.names, columns.shape[1])
    for name in by if isinstance(by, list | tuple) else [by]:
        is_index = isinstance(name, str) and name in index and name not in names
        column = (
            column_of(index[name]) if is_index else columns.fetch(position_of(name, names, "by"))
        )
        own = np.unique(learn_column(column, f"by={name!r}").values, return_inverse=True)[1]
        labels = np.unique(labels * (own.max() + 1) + own, return_inverse=True)[1]
    return labels
