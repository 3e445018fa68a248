"""Cuts a dataset into folds, so that no held-out row is given away by a training row."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from condist import _core
from condist._typing import Integers, Table
from condist.data.clusters import contiguous_parts, equal_rows, repeats
from condist.data.dataset import Dataset
from condist.data.tables import count_rows

#: The usual trade between the cost of refitting and the share of the rows that a fit lacks.
FOLDS = 5
#: More held-out rows than this change a calibrated forecast's CRPS by under 0.1%.
_MOST_ROWS = 50_000
#: The rows to train on, and those to hold out.
type Split = tuple[Integers, Integers]


def in_canonical_order(data: Dataset) -> Dataset:
    """Sorted by response and covariates, so that the order of the given rows has no effect.

    With frequency weights, equal rows become one, so neither has the way of writing the counts.
    """
    keys = [key for key in (data.target, data.matrix, data.groups) if key is not None]
    labels = equal_rows(np.column_stack(keys))
    if not data.is_frequency:
        return data.take(np.argsort(labels, kind="stable"))
    firsts = np.unique(labels, return_index=True)[1]
    return replace(data.take(firsts), weights=np.bincount(labels, data.row_weights).astype(float))


def thinned(data: Dataset) -> Dataset:
    """At most `_MOST_ROWS` rows, evenly spaced in the order of y from the least to the greatest."""
    if len(data) <= _MOST_ROWS:
        return data
    order = _core.argsort(np.ascontiguousarray(data.target), 1)
    return data.take(order[np.linspace(0, len(data) - 1, _MOST_ROWS).astype(np.intp)])


def make_folds(data: Dataset, count: int, rng: np.random.Generator) -> tuple[Dataset, Integers]:
    """The rows in canonical order, and a fold from 0 up for each.

    Groups and repeats stay whole. With a time, each fold is a stretch of it. Otherwise the folds
    are balanced in y, and a row that counts several observations is shared among them.
    """
    data = in_canonical_order(data)
    units = data.groups if data.groups is not None else repeats(data)
    if units is None and data.is_frequency and data.time is None:
        pieces = np.clip(data.row_weights, 1, count).astype(np.intp)
        rows = np.repeat(np.arange(len(data)), pieces)
        data = data.take(rows, 1 / pieces[rows])
    if units is None:
        units = np.arange(len(data))
    _, firsts, units = np.unique(units, return_index=True, return_inverse=True)
    sizes = np.bincount(units).astype(float)
    if data.time is not None:
        times = data.time if len(sizes) == len(data) else np.bincount(units, data.time) / sizes
        folds = contiguous_parts(times[units], np.ones(len(data)), count)
        # With fewer dates than folds, as in two waves of a survey, the date is only a covariate.
        if folds.max() + 1 == count:
            return data, folds
    return data, _dealt(np.lexsort((firsts, sizes)), count, rng)[units]


def _dealt(order: Integers, count: int, rng: np.random.Generator) -> Integers:
    """A fold for each unit. Every run of ``count`` units in ``order`` is spread over all folds."""
    count = min(count, len(order))
    rounds = rng.permuted(np.tile(np.arange(count), (-(-len(order) // count), 1)), axis=1)
    folds = np.empty(len(order), np.intp)
    folds[order] = rounds.ravel()[: len(order)]
    return folds


def splits_of(cv: Any, data: Dataset, X: Table, y: Any, groups: Any) -> list[Split]:
    """The splits of a scikit-learn splitter or of a list, as rows of ``data``."""
    places = np.full(count_rows(X), -1)
    places[slice(None) if data.rows is None else data.rows] = np.arange(len(data))
    given = ((places[train], places[test]) for train, test in check_cv(cv).split(X, y, groups))
    splits = [(train[train >= 0], test[test >= 0]) for train, test in given if (test >= 0).any()]
    if not splits or any(not len(train) or np.isin(test, train).any() for train, test in splits):
        raise ValueError("cv must give splits that each train on some rows and hold out others.")
    return splits


def folds_of_partition(splits: list[Split], rows: int) -> Integers | None:
    """Each row's fold, if the splits hold out every row once and train on all the others."""
    tests = np.concatenate([test for _, test in splits])
    if any(len(train) + len(test) != rows for train, test in splits):
        return None
    folds = np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])
    return folds[np.argsort(tests)] if np.array_equal(np.sort(tests), np.arange(rows)) else None
