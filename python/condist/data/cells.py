"""Reads the cells of text and object arrays as numbers."""

import datetime as dt
import math
import re
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from condist._typing import Floats, Integers

#: What numbers stand for. A column holds one kind, and the same at fit and at prediction.
Kind: TypeAlias = Literal["unused", "numbers", "durations", "dates", "dates with a time zone"]

TRUTH = {"true": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}
#: What programs write for a missing value. "None" is not among them, since it is a usual category.
MISSING_WORDS = frozenset(
    ["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N"]
)
# A leading zero marks a code, such as 01234, and no number.
NUMBER = re.compile(r"\s*[-+]?(?:(?:0|[1-9]\d*+)(?:\.\d*+)?|\.\d++)(?:[eE][-+]?\d++)?\s*")
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:.*)?")
_INFINITY = re.compile(r"[-+]?inf(?:inity)?", re.IGNORECASE)
_PLAIN_TYPES = frozenset([float, int, bool, Decimal, np.float64, np.int64, type(None)])
_DAY = dt.timedelta(days=1)
_EPOCH = dt.datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=dt.UTC)


def distinct_cells(column: NDArray[Any], name: str) -> tuple[list[Any], Integers]:
    """The distinct cells in order of appearance, and each row's position among them."""
    cells = _as_list(column)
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


def read_cells(column: NDArray[Any], name: str) -> tuple[Floats, Kind]:
    """A vector's values, with dates and durations in days and NaN where a cell is missing."""
    cells = _as_list(column)
    types = set(map(type, cells))
    if types <= _PLAIN_TYPES or (types == {str} and all(map(NUMBER.fullmatch, cells))):
        return np.array(cells, np.float64), "numbers"
    distinct, positions = distinct_cells(column, name)
    values, kinds = zip(*(_read_cell(cell, name) for cell in distinct), strict=True)
    examples = {kind: distinct[kinds.index(kind)] for kind in dict.fromkeys(kinds) if kind}
    if "truth values" in examples and all(v in (0, 1) or math.isnan(v) for v in values):
        examples["numbers"] = examples.pop("truth values")
    if len(examples) > 1:
        mixed = " and ".join(f"{kind} ({cell!r})" for kind, cell in examples.items())
        raise ValueError(f"{name} mixes {mixed}. Convert them to one kind.")
    return np.array(values)[positions], next(iter(examples), "numbers")


def in_days(times: NDArray[Any]) -> Floats:
    """Durations, or the time since 1970."""
    if times.dtype.kind == "M":
        # One unit for all, so that the same instant always rounds to the same number.
        times = times.astype("M8[us]", copy=False) - np.datetime64(0, "us")
    return np.asarray(times / np.timedelta64(1, "D"))


def _as_list(column: NDArray[Any]) -> list[Any]:
    return (np.strings.decode(column) if column.dtype.kind == "S" else column).tolist()


def _read_cell(cell: object, name: str) -> tuple[float, Any]:
    """The value and its kind, which is None if it is missing."""
    if is_missing(cell):
        return math.nan, None
    if isinstance(cell, str):
        return _read_text(cell.strip(), name)
    if isinstance(cell, dt.datetime):
        return _read_instant(cell)
    if isinstance(cell, dt.date):
        return (cell - _EPOCH.date()) / _DAY, "dates"
    if isinstance(cell, dt.timedelta):
        return cell / _DAY, "durations"
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return float(in_days(np.asarray(cell))), "dates" if cell.dtype.kind == "M" else "durations"
    if isinstance(cell, Real | Decimal | np.bool_):
        return float(cell), "numbers"
    raise TypeError(f"{name} holds {cell!r}, but a {type(cell).__name__} is no number or date.")


def _read_instant(instant: dt.datetime) -> tuple[float, Kind]:
    since = instant - (_UTC_EPOCH if instant.tzinfo else _EPOCH)
    microseconds = (since.days * 86_400 + since.seconds) * 1_000_000 + since.microseconds
    return microseconds / 86_400_000_000, "dates with a time zone" if instant.tzinfo else "dates"


def _read_text(text: str, name: str) -> tuple[float, Any]:
    if ISO_DATE.fullmatch(text):
        try:
            return _read_instant(dt.datetime.fromisoformat(text))
        except ValueError as error:
            raise ValueError(f"{name} holds {text!r}, which is no valid date: {error}.") from error
    if NUMBER.fullmatch(text) or _INFINITY.fullmatch(text):
        return float(text), "numbers"
    if text.lower() in TRUTH:
        return TRUTH[text.lower()], "truth values"
    if text in MISSING_WORDS:
        return math.nan, None
    raise ValueError(
        f"{name} holds the text {text!r}, which is neither a plain number (1234.5) nor an ISO "
        "date (2024-01-31). Convert it, or give a covariate a categorical type if it holds labels."
    )
