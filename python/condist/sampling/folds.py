"""Cuts a dataset into folds, so that no held-out row is given away by a training row."""

from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from condist._typing import Integers, Table
from condist.data.dataset import Dataset
from condist.data.tables import count_rows
from condist.sampling.copies import in_canonical_order, repeats, split_counts
from condist.sampling.times import contiguous_parts

#: The usual trade between the cost of refitting and the share of the rows that a fit lacks.
FOLDS = 5
#: The rows to train on, and those to hold out.
type Split = tuple[Integers, Integers]


def make_folds(data: Dataset, count: int, rng: np.random.Generator) -> tuple[Dataset, Integers]:
    """The rows in canonical order, and a fold from 0 up for each.

    Groups and repeats stay whole. The folds are balanced in y, and a row that counts several
    observations is shared among them.
    """
    data = in_canonical_order(data)
    units = data.groups if data.groups is not None else repeats(data)
    if units is None:
        data = split_counts(data, count)[0]
        units = np.arange(len(data))
    _, firsts, units = np.unique(units, return_index=True, return_inverse=True)
    sizes = np.bincount(units)
    return data, _dealt(np.lexsort((firsts, sizes)), count, rng)[units]


def stretch_folds(data: Dataset, folds: Integers | None) -> Integers:
    """Short stretches of time, dealt in turn, unless these ``folds`` keep groups whole."""
    if data.groups is not None and folds is not None:
        return folds
    return contiguous_parts(data.times, np.ones(len(data)), FOLDS**2) % FOLDS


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
