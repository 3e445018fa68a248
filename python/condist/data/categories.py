"""Tells columns of categories from columns of quantities, and codes the categories."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np

from condist._typing import Floats, Integers
from condist.data import cells
from condist.data.columns import Column

MAX_CATEGORIES = 1000
#: This many categories are plausible in a table of any length.
_FEW = 10
_START = 2 * MAX_CATEGORIES

_MONTH = (
    "(?:january|february|march|april|june|july|august|sept(?:ember)?|october|november|december"
    "|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
)
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*+\W++"
# Digits with separators, signs, currencies or a month: 1,5 and 12 % and 01/02/2024 and 3 May 2024.
_QUANTITY = re.compile(
    rf"(?:{_WEEKDAY})?[\W_]*+(?:{_MONTH}\W*+)?\d(?:[\d\W_]|{_MONTH}|[ap]m|[et]\W?\d|z$|utc$)*+",
    re.IGNORECASE,
)
# Classes of a quantity: 18-24 and 65+ and <5 and (0, 10].
_BAND = re.compile(r"[<>≤≥]=? ?[\d.]+|[\d.]+\+|\d+ ?[-\u2013] ?[1-9]\d*|\(.+, .+\]|\[.+, .+\)")
# A number with a unit: 12.5 kg and USD 40.
_MEASURE = re.compile(r"[-+]?[\d.,]++\s*+(\D\S{0,11})|([A-Z]{3}) [\d.,]++")


def learn_categories(column: Column) -> tuple[str, ...] | None:
    """The sorted categories of a column, or None if it holds quantities."""
    if column.values.dtype.kind in "biufcmM" and not column.is_categorical:
        return None
    if not column.is_categorical and _are_quantities(*_electorate(column)):
        return None
    labels = _labels(column.distinct()[0])
    rows = len(column)
    if len(labels) > (limit := min(MAX_CATEGORIES, max(_FEW, rows // 2))):
        raise ValueError(
            f"{column.title} has more than {limit} categories, like {labels[0]!r}; the limit is "
            f"{MAX_CATEGORIES} and half of the {rows} rows. Drop it if it identifies rows, convert "
            "it if it holds numbers, or merge its rare categories."
        )
    if not column.is_categorical:
        check_labels(labels, column.title, ", or give the column a categorical type")
    return tuple(labels) or None


def code_categories(column: Column, categories: tuple[str, ...]) -> Floats:
    """Each row's position among the categories, or NaN where it is missing."""
    distinct, positions = column.distinct()
    code_of = {label: code for code, label in enumerate(categories)}
    codes = np.full(len(distinct), np.nan)
    for k, cell in enumerate(distinct):
        if not cells.is_missing(cell):
            if (label := _label(cell)) not in code_of:
                raise ValueError(f"{column.title} has the category {label!r}, not seen at fit.")
            codes[k] = code_of[label]
    return codes[positions]


def check_labels(labels: Collection[str], name: str, alternative: str = "") -> None:
    """Raise if a label looks like a missing value, or like another spelling of another label."""
    spellings: dict[str, str] = {}
    for label in labels:
        if label.strip() in cells.MISSING_WORDS:
            raise ValueError(
                f"{name} holds {label!r}, which looks like a missing value. Drop or fill those "
                f"rows. If it is a category, rename it{alternative}."
            )
        plain = "".join(filter(str.isprintable, _label(label))).casefold().strip("\"'")
        if (other := spellings.setdefault(plain, label)) != label:
            raise ValueError(
                f"{name} has both {other!r} and {label!r}. Spell them alike. If they differ, "
                f"rename one{alternative}."
            )


def _label(cell: object) -> str:
    """The name of a cell's category, the same for 1, 1.0 and " 1"."""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return " ".join(unicodedata.normalize("NFC", str(cell)).split())


def _labels(distinct: list[Any]) -> list[str]:
    """The labels, with numbers in order of value. It may stop once there are too many."""
    found = set()
    for cell in distinct:
        if not cells.is_missing(cell):
            found.add(_label(cell))
            if len(found) > MAX_CATEGORIES:
                break
    return sorted(found, key=lambda s: (float(s) if cells.NUMBER.fullmatch(s) else np.inf, s))


def _electorate(column: Column) -> tuple[list[Any], Integers]:
    """Distinct cells and their counts; only the first, if they are too many for categories."""
    start = cells.distinct_cells(column.values[:_START], column.title)
    distinct, positions = start if len(start[0]) > MAX_CATEGORIES else column.distinct()
    return distinct[:_START], np.bincount(positions)[:_START]


def _are_quantities(distinct: list[Any], counts: Integers) -> bool:
    """A vote, because one stray word must not turn a column of numbers into categories."""
    voters = [(cell, n) for cell, n in zip(distinct, counts, strict=True) if not _abstains(cell)]
    if not voters:
        return True
    texts = [cell.strip() for cell, _ in voters if isinstance(cell, str)]
    units = Counter(found[1] or found[2] for found in map(_MEASURE.fullmatch, texts) if found)
    if max(units.values(), default=0) > _FEW:
        return True
    votes = [_is_quantity(cell) for cell, _ in voters]
    return bool(np.mean(votes) > 0.5 or np.average(votes, weights=[n for _, n in voters]) >= 0.5)


def _abstains(cell: object) -> bool:
    """Missing values and truth values occur among numbers and among categories."""
    if isinstance(cell, str) and (text := cell.strip()):
        return text in cells.MISSING_WORDS or text.lower() in cells.TRUTH
    return isinstance(cell, bool | np.bool_) or cells.is_missing(cell)


def _is_quantity(cell: object) -> bool:
    """Whether a cell seems meant as a number or a date, readable or not."""
    if not isinstance(cell, str):
        return True
    text = cell.strip()
    return bool(
        cells.ISO_DATE.fullmatch(text) or _QUANTITY.fullmatch(text)
    ) and not _BAND.fullmatch(text)
