"""The covariance of the root of the score equation, and the test that no column matters."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtrc

from condist._typing import Floats, Integers
from condist.data import Dataset
from condist.index.search.rows import TrainingRows
from condist.index.search.smooth import SmoothLoss
from condist.sampling.sandwich import left_out

_CELLS_AT_ONCE = 1 << 21
#: At one over this leverage, a row's own residual is too noisy, and its stratum's stands in fully.
_ROWS_TO_TRUST = 10
#: The leverage of a cluster's mean is only approximate, so it must not come near 1.
_MOST_CLUSTER_LEVERAGE = 0.7


def root_covariance(
    smooth: SmoothLoss, rows: TrainingRows, data: Dataset, labels: Integers | None
) -> Floats:
    """The sandwich covariance in the plane, with a correction for each row's leverage.

    A row that the fit can follow has a small residual whatever its error. So it gets, in
    proportion to its leverage, the residual variance of the rows with a similar index.
    """
    # Where the link is flat, a row still fixes its own category's coefficient, however loosely.
    mean_steepness = np.average(smooth.steepness, weights=rows.damped_weights)
    steepness, leverages = np.maximum(smooth.steepness, mean_steepness / 4), np.empty(len(rows))
    for part in _slabs(len(rows), len(smooth.score)):
        leverages[part] = np.square(smooth.centred(part) @ smooth.inverse_root).sum(axis=1)
    leverages = (leverages * rows.damped_weights * steepness).clip(0, 1)

    squares = smooth.residuals**2
    overall = squares.sum() / max(np.sum(1 - leverages), 1)
    freedom = np.bincount(smooth.strata, 1 - leverages)
    pooled = ((np.bincount(smooth.strata, squares) + overall) / (freedom + 1))[smooth.strata]
    # Its own fit has moved such a row along the index, so it gets no less than the mean error.
    pooled = np.maximum(pooled, leverages * overall * np.square(steepness / (mean_steepness or 1)))
    borrowed = np.minimum(_ROWS_TO_TRUST * leverages, 1)

    bread = smooth.inverse_root @ smooth.inverse_root
    if labels is None:
        own = np.square(left_out(smooth.residuals, leverages))
        meat = smooth.centred_gram(rows.variances * ((1 - borrowed) * own + borrowed * pooled))
    else:
        meat = _cluster_meat(smooth, _by_cluster(rows, data, labels))
        meat += smooth.centred_gram(rows.variances * borrowed * leverages * pooled)
    return bread @ meat @ bread


def _cluster_meat(smooth: SmoothLoss, weights: csr_array) -> Floats:
    scores = weights.multiply(smooth.residuals).tocsc()
    loads = weights.multiply(np.sqrt(smooth.steepness)).tocsc()
    sums = means = np.zeros(1)
    for part in _slabs(weights.shape[1], len(smooth.score)):
        centred = smooth.centred(part)
        sums, means = sums + scores[:, part] @ centred, means + loads[:, part] @ centred
    # The leverage of each cluster's mean, by which the fit has shrunk its sum.
    leverages = np.square(means @ smooth.inverse_root).sum(axis=1) / weights.sum(axis=1)
    sums = left_out(sums, np.minimum(leverages, _MOST_CLUSTER_LEVERAGE)[:, None])
    return np.asarray(sums.T @ sums) * (len(sums) / max(len(sums) - 1, 1))


def whole_model_test(
    rows: TrainingRows, basis: Floats, data: Dataset, labels: Integers | None
) -> tuple[float, float]:
    """The p-value for no effect at all, and the t statistic of the index, from y's ranks.

    The statistic sums the inner products of the scores of different clusters. It has mean 0 and
    a known variance without an effect, and is referred to a chi-square with matching skew.
    """
    shares, ranks = rows.damped_weights / rows.damped_weights.sum(), rows.ranks()
    means, ranks = rows.sums(shares)[0], ranks - shares @ ranks
    weights = None if labels is None else _by_cluster(rows, data, labels).multiply(ranks).tocsc()
    total, sums, outer, fourth = np.zeros(basis.shape[1]), np.zeros(1), np.zeros(1), 0.0
    for part in _slabs(len(rows), len(basis)):
        columns = (rows.table(part) - means) @ basis
        total += (rows.damped_weights * ranks)[part] @ columns
        if weights is not None:
            sums = sums + weights[:, part] @ columns
        else:
            columns *= (np.sqrt(rows.variances) * ranks)[part, None]
            copies = rows.damped_weights[part] ** 2 / rows.variances[part].clip(1e-300)
            outer = outer + columns.T @ columns
            fourth += np.sum(
                np.square(columns).sum(axis=1) ** 2 / np.maximum(copies, 1e-300).clip(1)
            )
    if weights is not None:
        outer, fourth = np.asarray(sums.T @ sums), np.sum(np.square(sums).sum(axis=1) ** 2)
    mean, square = np.trace(outer), np.square(outer).sum()
    variance = max(square - fourth, 1e-9 * square)
    freedom = min(mean**2 / variance, len(outer))
    statistic = freedom + (total @ total - mean) * np.sqrt(freedom / variance)
    return float(chdtrc(freedom, max(statistic, 0))), float(
        total @ total / np.sqrt(total @ outer @ total + 1e-300)
    )


def _by_cluster(rows: TrainingRows, data: Dataset, labels: Integers) -> csr_array:
    """The weight that each distinct row has in each cluster."""
    shares = data.row_weights / np.bincount(rows.members, data.row_weights)[rows.members]
    return csr_array((shares * rows.damped_weights[rows.members], (labels, rows.members)))


def _slabs(rows: int, columns: int) -> Iterator[slice]:
    size = 1 + _CELLS_AT_ONCE // columns
    return (slice(start, start + size) for start in range(0, rows, size))
