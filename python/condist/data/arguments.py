"""Converts arguments to aligned, native float64 arrays, or says why it cannot."""

from collections.abc import Collection, Mapping
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from condist._typing import Floats, Seed
from condist.data.cells import in_days, read_cells


def titled(name: str, values: Any) -> str:
    """What errors call an argument: with the column's own name, if it is a column of a table."""
    if isinstance(values, np.ndarray):
        return name
    headings = getattr(values, "column_names", None) or getattr(values, "columns", None)
    own = (
        headings[0]
        if headings is not None and len(headings) == 1
        else getattr(values, "name", None)
    )
    return f"{name} (column {own!r})" if isinstance(own, str) and own not in ("", name) else name


def as_array(values: Any, name: str) -> NDArray[Any]:
    """``values`` as an array of its own type, with masked entries made missing."""
    if hasattr(type(values), "toarray"):
        raise TypeError(f"{name} is sparse, and sparse input is not supported. Call .toarray().")
    if len(getattr(values, "column_names", ())) == 1:
        return as_array(values.column(0), name)[:, None]
    arrow_type = getattr(getattr(values, "dtype", None), "pyarrow_dtype", None)
    if hasattr(arrow_type or getattr(values, "type", None), "index_type"):
        # NumPy would read a null in an Arrow dictionary as one of its values.
        values = values.tolist() if arrow_type else values.to_pylist()
    try:
        return np.asarray(_unmasked(values))
    except ValueError as error:
        raise ValueError(f"{name} is not rectangular: its rows differ in length.") from error


def _unmasked(values: Any) -> Any:
    """NumPy would silently read what lies under a mask."""
    if isinstance(values, list | tuple) and values and isinstance(values[0], np.ndarray):
        return [_unmasked(row) for row in values]
    if not isinstance(values, np.ma.MaskedArray):
        return values
    if fields := values.dtype.names:
        return np.rec.fromarrays([_unmasked(values[field]) for field in fields], names=fields)
    if not np.ma.is_masked(values):
        return values
    gaps = {"f": np.nan, "m": np.timedelta64("NaT", "s"), "M": np.datetime64("NaT", "s")}
    gap: Any = gaps.get(values.dtype.kind)
    return np.where(values.mask, gap, values.data)


def read_numbers(array: NDArray[Any], name: str) -> tuple[Floats, str]:
    """An array as numbers, NaN where it is missing, and what they stand for."""
    if array.dtype.kind in "biuf":
        numbers = np.require(array, np.float64, ["ALIGNED", "ENSUREARRAY"])
        is_huge = array.dtype.kind in "iu" and np.abs(numbers).max(initial=0) >= 2**53
        if is_huge and len(np.unique(numbers)) < len(np.unique(array)):
            raise ValueError(
                f"{name} holds integers so large that float64 cannot tell them apart. Subtract "
                "the least of them, or give the column a categorical type if they are labels."
            )
        return numbers, "numbers"
    if array.dtype.kind in "mM":
        return in_days(array), "dates" if array.dtype.kind == "M" else "durations"
    if fields := array.dtype.names:
        raise TypeError(
            f"{name} must hold numbers, but has the fields {fields}. If these are censored times, "
            "the survival models and the isotonic, distributional and learned index models take "
            "them. So do metrics.concordance, brier_score, crps, compare and reliability_curve, "
            "and plots.plot_reliability and plot_survival."
        )
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, but {name} is complex.")
    try:
        numbers, kind = read_cells(array.ravel(), name)
    except OverflowError:
        raise ValueError(f"{name} holds a number too large for a float.") from None
    return numbers.reshape(array.shape), kind


def as_floats(values: ArrayLike, name: str, *, finite: bool = True) -> Floats:
    """Numbers of any shape, with dates and durations in days. It may share memory with ``values``.

    With ``finite=False``, missing values become NaN and infinities stay.
    """
    name = titled(name, values)
    floats = read_numbers(as_array(values, name), name)[0]
    if finite:
        check_finite(floats, name)
    return floats


def check_finite(values: Floats, name: str) -> None:
    """Raise for the first missing or infinite value."""
    if not np.isfinite(values).all():
        first = tuple(np.argwhere(~np.isfinite(np.atleast_1d(values)))[0])
        is_missing = np.isnan(np.atleast_1d(values)[first])
        cause = "a missing value (NaN)" if is_missing else "an infinite value (inf)"
        raise ValueError(f"{name} has {cause} in row {first[0]}, counting from 0.")


def as_vector(values: ArrayLike, name: str, length: int | None = None) -> Floats:
    """A contiguous, finite vector, from shape ``(n,)`` or ``(n, 1)``."""
    vector = as_floats(values, name)
    if vector.ndim == 2 and vector.shape[1] == 1:
        vector = vector[:, 0]
    if vector.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, but has shape {vector.shape}.")
    if length is not None and len(vector) != length:
        raise ValueError(f"{name} has length {len(vector)}, but there are {length} rows.")
    return np.ascontiguousarray(vector)


def as_weights(sample_weight: ArrayLike | None, length: int) -> Floats | None:
    """Non-negative weights that are not all zero, or None for equal weights."""
    if sample_weight is None:
        return None
    weights = as_vector(sample_weight, "sample_weight", length)
    if (weights < 0).any():
        row = int(np.argmax(weights < 0))
        raise ValueError(f"sample_weight is negative in row {row}: {weights[row]}.")
    if not weights.any():
        raise ValueError("sample_weight is zero in every row; some weight must be positive.")
    return weights


def as_levels(values: ArrayLike, name: str) -> Floats:
    """Probabilities of any shape."""
    levels = as_floats(values, name)
    outside = (levels < 0) | (levels > 1)
    if outside.any():
        raise ValueError(f"{name} must lie between 0 and 1, but holds {levels[outside][0]}.")
    return levels


def as_generator(seed: Seed, name: str) -> np.random.Generator:
    """A random generator of its own, unless ``seed`` is one already."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        message = f"{name} must be a non-negative integer, a Generator or None, not {seed!r}."
        raise ValueError(message) from error


def check_choice(value: object, name: str, choices: Collection[object]) -> None:
    """Raise unless a parameter has one of its allowed values."""
    if not (np.isscalar(value) and value in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_share(value: object, name: str) -> None:
    """Raise unless a parameter lies strictly between 0 and 1."""
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise ValueError(f"{name} must lie strictly between 0 and 1, not {value!r}.")


def check_aligned(arguments: Mapping[str, Any]) -> None:
    """Rows pair by position, so refuse pandas objects whose labels pair them in another way."""
    labelled: dict[str, Any] = {
        name: value.index for name, value in arguments.items() if hasattr(value, "iloc")
    }
    for (name, own), (other, theirs) in pairwise(labelled.items()):
        is_comparable = len(own) == len(theirs) and own.nlevels == theirs.nlevels
        if is_comparable and not own.equals(theirs) and own.symmetric_difference(theirs).empty:
            raise ValueError(
                f"{titled(other, arguments[other])} has the index labels of {name} in another "
                f"order. Pass {other}.loc[{name}.index] to pair the rows by label, or "
                f"{other}.to_numpy() to pair them by position."
            )
