"""How many independent observations some rows are worth."""

import numpy as np

from condist._typing import Floats
from condist.data import Dataset
from condist.sampling.copies import repeats


def kish_size(weights: Floats, counts: Floats | float = 1.0) -> float:
    """Kish's effective size, where each weight is shared among ``counts`` observations."""
    return float(weights.sum() ** 2 / np.sum(weights**2 / counts))


def independent_counts(data: Dataset) -> Floats:
    """How many observations each row is, if a set of repeats counts as one."""
    if (labels := repeats(data)) is None:
        return data.counts
    return data.counts / np.bincount(labels, data.counts)[labels]


def is_equally_weighted(data: Dataset) -> bool:
    """Whether all observations have the same weight, however many a row stands for."""
    return data.weights is None or data.is_frequency


def weight_effect(data: Dataset) -> float:
    """The factor by which unequal weights raise the variance of a mean."""
    return 1.0 if data.weights is None else data.size / kish_size(data.weights, data.counts)
