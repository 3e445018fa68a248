"""Which rows belong together. Folds, smoothing and standard errors all use these clusters."""

import numpy as np

from condist import _core
from condist._typing import Floats, Integers
from condist.data.dataset import Dataset

#: Rows are repeats if pairs of them agree this many times more often than chance would have it.
#: Dependence between discrete columns alone gives a factor of 2 or 3.
_BEYOND_CHANCE = 10
#: A design point that holds over one part in this many of the rows will recur in new data. It is
#: also about the fewest clusters on which a sandwich estimate can rest.
FEWEST_CLUSTERS = 30


def clusters(data: Dataset) -> Integers | None:
    """Labels from 0: the user's groups, else stretches of time, else repeats. None if all differ.

    A series of n rows is cut into about sqrt(n) stretches, as in the method of batch means.
    """
    if data.groups is not None:
        return np.unique(data.groups, return_inverse=True)[1]
    if data.time is not None:
        count = max(FEWEST_CLUSTERS, int(data.counts.sum() ** 0.5))
        stretches = contiguous_parts(data.time, data.counts, count)
        # A few dates, such as the waves of a survey, are a covariate and no series.
        if 2 * stretches.max() >= FEWEST_CLUSTERS:
            return stretches
    return repeats(data)


def contiguous_parts(keys: Floats, sizes: Floats, count: int) -> Integers:
    """Up to ``count`` parts of about equal size, in the order of the keys. Ties share a part."""
    places = np.unique(keys, return_inverse=True)[1]
    totals = np.bincount(places, sizes)
    parts = ((np.cumsum(totals) - totals / 2) * (count / totals.sum())).astype(np.intp)
    return np.unique(parts, return_inverse=True)[1][places]


def repeats(data: Dataset) -> Integers | None:
    """Labels of the rows that repeat covariates, or whole rows, where chance would not."""
    counts = data.counts
    tables = [data.matrix]
    for table in tables:
        cells = equal_rows(table)
        sizes = np.bincount(cells, counts)
        if sizes.max() <= 1:
            return None
        is_small = sizes <= counts.sum() / FEWEST_CLUSTERS
        pairs = _agreement(sizes[is_small], counts.sum())
        if pairs > _BEYOND_CHANCE * np.prod([_chance(column, counts) for column in table.T]):
            alone = len(sizes) + np.arange(len(cells))
            return np.unique(np.where(is_small[cells], cells, alone), return_inverse=True)[1]
        if table is data.matrix and data.target.dtype.kind == "f" and len(data.target):
            tables.append(np.column_stack([table, data.target]))
    return None


def equal_rows(table: Floats) -> Integers:
    """A label for each distinct row, in an order that does not depend on that of the rows."""
    table = table if table.flags.f_contiguous else np.ascontiguousarray(table)
    order, is_new, _ = _core.canonical_order(table, np.ascontiguousarray(table[:, 0]), 1)
    labels = np.empty(len(table), np.intp)
    labels[order] = np.cumsum(is_new) - 1
    return labels


def _agreement(sizes: Floats, total: float) -> float:
    """The share of all pairs of observations that lie in one of these cells."""
    return float(sizes @ np.maximum(sizes - 1, 0)) / total**2


def _chance(column: Floats, counts: Floats) -> float:
    """How often two independent values agree. The least gap shows how finely they are recorded.

    That does not hold for an atom, such as a zero or the end of follow-up.
    """
    values, places = np.unique(column, return_inverse=True)
    gaps, sizes = np.diff(values / 2), np.asarray(np.bincount(places, counts), np.float64)
    fineness = gaps.min() / np.median(gaps) if gaps.any() else 1
    is_atom = sizes > _BEYOND_CHANCE * np.median(sizes)
    atoms, rest = (_agreement(sizes[part], counts.sum()) for part in (is_atom, ~is_atom))
    return atoms + fineness * rest
