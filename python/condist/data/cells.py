"""Reads single cells of text and object arrays, as numbers or as the labels of categories."""

import datetime as dt
import math
import re
import unicodedata
from collections.abc import Collection
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from condist._typing import Floats, Integers

#: Words among numbers: truth values, and what programs write for a missing value.
_WORDS = {"true": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}
_WORDS |= dict.fromkeys(["na", "n/a", "#n/a", "<na>", "nat", "null", "\\n"], math.nan)
#: Text that is meant as a quantity: $1,200 and 12.5 kg, 9:30, 01/02/2024 and May 3, 2024. A unit is
#: one word or has no capitals, unlike a street.
QUANTITY = re.compile(
    r"\W*\d[\d.,'\s]*(\W*|\s[^\d\s]+|\s[^\dA-Z]+)|\d+:\d\d.*|\d+([-/.])\w+\2\d+.*"
    r"|(?=.*\b\d\d?\b)(\S+\s+){1,3}\d{4}"
)


class UnreadableTextError(ValueError):
    """Text that is no number and no ISO date."""


def distinct_cells(column: NDArray[Any], name: str) -> tuple[list[Any], Integers]:
    """The distinct cells in order of appearance, and each row's position among them."""
    cells = (np.strings.decode(column) if column.dtype.kind == "S" else column).tolist()
    try:
        positions = {cell: k for k, cell in enumerate(dict.fromkeys(cells))}
    except TypeError as error:
        raise TypeError(
            f"Each cell of the {name} argument must be a string or a number, not an {error}."
        ) from error
    return list(positions), np.fromiter(map(positions.__getitem__, cells), np.intp, len(cells))


def is_missing(cell: object) -> bool:
    """Whether a cell is None, NaN, NaT, pandas' NA or blank."""
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or type(cell).__name__ == "NAType" or bool(cell != cell)


def means_missing(label: str) -> bool:
    """Whether this is a word that programs write for a missing value, such as NA."""
    return math.isnan(_WORDS.get(label.lower(), 0))


def label_of(cell: object) -> str:
    """The name of a cell's category, the same for 1, 1.0 and " 1"."""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return " ".join(unicodedata.normalize("NFC", str(cell)).split())


def folded(label: str) -> str:
    """A word is the same in any case, but a short code such as Aa is not."""
    return unicodedata.normalize("NFKC", label).casefold() if len(label) > 2 else label


def in_days(times: NDArray[Any]) -> Floats:
    """Durations, or the time since 1970."""
    if times.dtype.kind == "M":
        # One unit for all, so that the same instant always rounds to the same number.
        times = times.astype("M8[us]", copy=False) - np.datetime64(0, "us")
    return np.asarray(times / np.timedelta64(1, "D"))


def read_cells(column: NDArray[Any], name: str) -> tuple[Floats, str]:
    """A vector's values, with dates and durations in days and NaN for gaps, and their kind."""
    is_simple = {*map(type, column)} <= {float, int, bool, str, np.str_, type(None)}
    if is_simple and _is_plain("".join([cell for cell in column if isinstance(cell, str)])):
        with suppress(ValueError):
            return column.astype(np.float64), "numbers"
    distinct, positions = distinct_cells(column, name)
    values, kinds = zip(*(_read_cell(cell, name) for cell in distinct), strict=True)
    examples = {k: cell for k, v, cell in zip(kinds, values, distinct, strict=True) if v == v}
    if len(examples) > 1:
        mixed = " and ".join(f"{kind} ({cell!r})" for kind, cell in examples.items())
        raise UnreadableTextError(f"{name} mixes {mixed}. Convert them to one kind.")
    if not {*values} <= {0, 1, math.nan}:
        for cell in distinct:
            if isinstance(cell, str) and _WORDS.get(cell.strip().lower()) in (0, 1):
                raise _unreadable(cell, name)
    return np.array(values)[positions], next(iter(examples), "numbers")


def _is_plain(text: str) -> bool:
    """Python's float would also read 1_2, and the digits of every script."""
    return text.isascii() and "_" not in text


def _read_cell(cell: Any, name: str) -> tuple[float, str]:
    if is_missing(cell):
        return math.nan, ""
    if isinstance(cell, str):
        if not _is_plain(cell.strip()):
            raise _unreadable(cell, name)
        with suppress(ValueError):
            return float(_WORDS.get(cell.strip().lower(), cell)), "numbers"
        try:
            cell = dt.datetime.fromisoformat(cell.strip())
        except ValueError:
            raise _unreadable(cell, name) from None
    if hasattr(cell, "to_timestamp"):
        cell = cell.to_timestamp()
    if isinstance(cell, dt.datetime) and cell.tzinfo:
        days, _ = _read_cell(cell.astimezone(dt.UTC).replace(tzinfo=None), name)
        return days, "dates with a time zone"
    if isinstance(cell, dt.date | np.datetime64):
        return float(in_days(np.asarray(cell, "M8[us]"))), "dates"
    if isinstance(cell, dt.timedelta | np.timedelta64):
        return float(cell / np.timedelta64(1, "D")), "durations"
    if isinstance(cell, Real | Decimal | np.bool_):
        return float(cell), "numbers"
    raise TypeError(f"{name} holds {cell!r}, but a {type(cell).__name__} is no number or date.")


def _unreadable(text: str, name: str) -> UnreadableTextError:
    return UnreadableTextError(
        f"{name} holds the text {text!r}, which is neither a plain number (1234.5) nor an ISO "
        "date (2024-01-31). Convert it, or give a covariate a categorical type if it holds labels."
    )


def check_labels(labels: Collection[str], name: str) -> None:
    """Raise if a class is a missing value, or another spelling of another class."""
    spellings: dict[str, str] = {}
    for label in labels:
        if label.strip() in ("NA", "N/A", "NaN", "nan"):
            raise ValueError(f"{name} holds {label!r}, a missing value. Drop or rename it.")
        if (other := spellings.setdefault(folded(label_of(label)), label)) != label:
            raise ValueError(f"{name} has both {other!r} and {label!r}. Spell them alike.")
