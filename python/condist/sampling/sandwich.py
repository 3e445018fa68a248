"""The variance of a sum of scores, from which any model's sandwich covariance follows.

Each score is taken as a fit without its row or cluster would leave it, as in HC3.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from condist._typing import Floats
from condist.data import Dataset
from condist.sampling.clusters import Clusters

#: A row that the fit passes through shows nothing of its error, which this keeps finite.
_MOST_LEVERAGE = 0.9999
#: The most numbers in the clusters' scores, which is 64 MB.
_MOST_SCORES = 1 << 23

#: Each row's cluster, and the number of clusters, as the Rust core takes them.
type Labels = tuple[NDArray[np.uintp], int]


def left_out(scores: Floats, leverages: Floats) -> Floats:
    return scores / (1 - np.minimum(leverages, _MOST_LEVERAGE))


def score_variances(data: Dataset, scores: Floats, leverages: Floats | None = None) -> Floats:
    """Each independent row's share of the variance. The arguments are for a unit of weight."""
    each = data.row_weights / data.counts
    if leverages is not None:
        scores = left_out(scores, each * leverages)
    return data.counts * np.square(each * scores)


def summing_labels(clusters: Clusters | None, rows: int, width: int) -> Labels:
    """Sums of independent clusters are independent, so very many may share a label."""
    labels = np.arange(rows) if clusters is None else clusters.labels
    count = min(int(labels.max()) + 1, max(_MOST_SCORES // width, 1000))
    return (labels % count).astype(np.uintp), count


def cluster_shares(data: Dataset, labels: Labels) -> Floats:
    return np.bincount(labels[0].astype(np.intp), data.row_weights) / data.size


def cluster_meat(
    scores: Floats, shares: Floats, bread: Floats, curvatures: Callable[[Floats], Floats]
) -> Floats:
    """From a row of ``scores`` for each cluster, and its share of the weight.

    A cluster's leverage is how much of its pull on the coefficients comes back to its score: its
    own information along that pull, which ``curvatures`` gives, over the whole.
    """
    # The scores add up to the pull of a penalty, which is no part of their variance.
    scores = scores - np.outer(shares, scores.sum(axis=0))
    pulls = scores @ bread
    leverages = curvatures(pulls) / np.maximum(np.vecdot(scores, pulls), 1e-300)
    scores = left_out(scores, leverages[:, None])
    return scores.T @ scores


def error_of_mean(data: Dataset, values: Floats) -> float:
    """The standard error of the weighted mean."""
    scores = (values - data.mean(values)) / data.size
    if (clusters := Clusters.of(data)) is None:
        return float(np.sqrt(score_variances(data, scores).sum()))
    return float(np.linalg.norm(np.bincount(clusters.labels, data.row_weights * scores)))
