"""Decides by its type what a training column holds, and turns any column into numbers."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from condist._typing import Floats
from condist.data import cells
from condist.data.arguments import read_numbers
from condist.data.columns import Column, column_of

#: The level of a categorical column's missing values.
MISSING = "(missing)"
#: The indicator that the labels of free text share if they were seen only once.
RARE = "(rare)"
#: A scale or a calendar has up to about this many labels, and a measured quantity has more.
MANY_VALUES = 20


class Coded(NamedTuple):
    """A column as numbers or as positions among ``levels``, with NaN where it is missing."""

    values: Floats
    #: "numbers", "numerals" (a few numbers held as text), "durations", "dates", "dates with a time
    #: zone", "text", "categories", "ordered categories" or "unused".
    kind: str
    levels: tuple[str, ...] | None = None
    #: The spellings that were read as another label.
    merged: tuple[str, ...] = ()


def learn_column(column: Column, title: str) -> Coded:
    if column.values.dtype.kind in "biufcmM" or column.values.ndim != 1:
        return Coded(*numbers_of(column, title))
    distinct, positions = column.factorised(title)
    column = column._replace(values=np.fromiter(distinct, object), positions=positions)
    if column.kind is None:
        try:
            values, kind = numbers_of(column, title)
        except cells.UnreadableTextError:
            if _are_many_quantities(distinct, len(positions)):
                raise
        else:
            is_scale = len(distinct) <= MANY_VALUES and any(isinstance(c, str) for c in distinct)
            return Coded(values, "numerals" if is_scale and kind == "numbers" else kind)
        # Of several spellings, the most frequent is the last, and names the category.
        counts = np.bincount(positions % len(distinct), minlength=len(distinct))
        distinct = column.values[np.argsort(counts, kind="stable")].tolist()
    labels = [cells.label_of(cell) for cell in distinct if not cells.is_missing(cell)]
    spelt = {label if column.kind else cells.folded(label): label for label in labels}.values()
    levels = tuple(spelt if column.kind == "ordered categories" else sorted(spelt, key=_by_value))
    kind = column.kind or "text"
    merged = tuple(sorted({*labels} - {*levels}))
    return Coded(codes_of(column, codebook(levels, kind), title), kind, levels, merged)


def _are_many_quantities(distinct: list[object], rows: int) -> bool:
    """Read as categories, they would lose their order and their size without a word."""
    sample = {str(cell).strip() for cell in distinct[: 10 * MANY_VALUES]}
    # Whole numbers, of which more than a few have a letter as in 207a, name houses or rooms.
    lettered = sum(bool(re.fullmatch(r"\d+[A-Za-z]", text)) for text in sample)
    if lettered > MANY_VALUES / 4 and not any(re.search(r"\d[.,]\d", text) for text in sample):
        return False
    count = sum(bool(cells.QUANTITY.fullmatch(text)) for text in sample)
    return count > max(len(sample) / 2, np.clip(rows / 2, MANY_VALUES / 4, MANY_VALUES))


def numbers_of(column: Column, title: str) -> tuple[Floats, str]:
    if column.values.ndim != 1:
        raise TypeError(f"{title} is nested; each cell must hold one value.")
    numbers, kind = read_numbers(column.values, title)
    by_row = numbers if column.positions is None else numbers[column.positions]
    return by_row, column.kind if column.kind == "dates with a time zone" else kind


def read_series(values: Any, title: str) -> tuple[Floats, str]:
    """A vector or an index as numbers, and their kind, as if it were a column of X."""
    column = column_of(values, title)
    return numbers_of(column._replace(values=column.values.ravel()), title)


def numerals_of(column: Column, title: str) -> Floats:
    """Other text beside a few numerals, such as "5+", is a new category, and so NaN."""
    distinct, positions = column.factorised(title)
    numbers = np.full(len(distinct), np.nan)
    for k, cell in enumerate(distinct):
        with suppress(cells.UnreadableTextError):
            numbers[k] = cells.read_cells(np.array([cell], object), title)[0][0]
    return numbers[positions]


def codebook(levels: tuple[str, ...], kind: str) -> dict[str | None, int]:
    """The code of each label. That of None, one past the last, is for all other labels."""
    codes: dict[str | None, int] = {
        cells.folded(v): k for k, v in enumerate(levels) if kind == "text"
    }
    return codes | {label: code for code, label in enumerate([*levels, None])}


def codes_of(column: Column, codes: Mapping[str | None, int], title: str) -> Floats:
    """Each row's code, or NaN where it is missing."""

    def code(cell: object) -> float:
        if cells.is_missing(cell):
            return np.nan
        label = cells.label_of(cell)
        found = codes[label] if label in codes else codes.get(cells.folded(label))
        return found if found is not None else np.nan if cells.means_missing(label) else codes[None]

    distinct, positions = column.factorised(title)
    return np.array(list(map(code, distinct)), np.float64)[positions]


def _by_value(label: str) -> tuple[float, str]:
    is_number = label.removeprefix("-").replace(".", "", 1).isdecimal()
    return float(label) if is_number else np.inf, label
