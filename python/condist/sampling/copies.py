"""Rows that are equal: counted by frequency weights, or repeated beyond chance."""

from dataclasses import replace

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


def repeats(data: Dataset) -> Integers | None:
    """Labels of the rows that repeat covariates, or whole rows, where chance would not."""
    counts = data.counts
    # One sort settles most tables, since a column without ties allows no repeats.
    if counts.max() <= 1 and any(_is_distinct(column) for column in data.matrix.T):
        return None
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


def in_canonical_order(data: Dataset) -> Dataset:
    """Sorted by response and covariates, so that the order of the given rows has no effect.

    With frequency weights, equal rows become one, so neither has the way of writing the counts.
    """
    keys = data.target, data.matrix, data.groups, data.time, data.offset
    labels = equal_rows(np.column_stack([key for key in keys if key is not None]))
    if not data.is_frequency:
        return data.take(np.argsort(labels, kind="stable"))
    firsts = np.unique(labels, return_index=True)[1]
    return replace(data.take(firsts), weights=np.bincount(labels, data.row_weights).astype(float))


def split_counts(data: Dataset, most: int) -> tuple[Dataset, Integers]:
    """Each row that counts several observations as up to ``most`` rows, and the source of each."""
    pieces = np.clip(data.counts, 1, most).astype(np.intp)
    rows = np.repeat(np.arange(len(data)), pieces)
    return (data.take(rows, 1 / pieces[rows]) if len(rows) > len(data) else data), rows


def _is_distinct(column: Floats) -> bool:
    ordered = np.sort(column)
    return bool((ordered[1:] > ordered[:-1]).all())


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
