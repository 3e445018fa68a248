"""Values as states: nested dicts of plain arrays, which ``docs/storage.md`` describes."""

from dataclasses import fields
from importlib import import_module
from typing import Any, Self, SupportsIndex

import numpy as np

from condist.storage.format_1 import Format1
from condist.storage.format_2 import migrated
from condist.storage.states import KIND, State, mapped

FORMAT = 3

KINDS: dict[str, type[Record]] = {}


class Record:
    """A value that is saved as its ``kind`` and its fields, whatever its class is called.

    A subclass is a frozen dataclass, as in ``class Forest(Record, kind="forest")``. The kind and
    the fields are the file format: to change one, raise `FORMAT` and add a migration.
    """

    def __init_subclass__(cls, kind: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if kind is not None:
            KINDS[kind] = cls

    def _fields(self) -> State:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]

    @classmethod
    def _from_fields(cls, values: State) -> Self:
        return cls(**values)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return _restore, self.__getstate__()

    # skops calls no function of a file's choosing, so it saves and opens through these two.
    def __getstate__(self) -> tuple[int, State]:
        return FORMAT, to_state(self)

    def __setstate__(self, saved: tuple[int, State]) -> None:
        vars(self).update(vars(_restore(*saved)))


def to_state(value: Any) -> Any:
    """Replace each record by a dict. A user's subclass stands in for its own kind."""
    if isinstance(value, Record):
        kind = next((k for k, cls in KINDS.items() if cls is type(value)), type(value))
        return {KIND: kind, **to_state(value._fields())}
    return mapped(to_state, value)


def from_state(state: Any) -> Any:
    """The inverse of `to_state`."""
    if isinstance(state, np.ndarray) and not state.flags.aligned:
        # Pickle's out-of-band buffers may lie at any address, which Rust cannot read.
        return state.copy("K")
    values = mapped(from_state, state)
    if type(values) is not dict or KIND not in values:
        return values
    if isinstance(kind := values.pop(KIND), type):
        return kind._from_fields(values)  # type: ignore[attr-defined]
    if kind not in KINDS:
        package = import_module("condist")
        for name in package.__all__:
            getattr(package, name)
    return KINDS[kind]._from_fields(values)


def _restore(format_number: int, saved: Any) -> object:
    """The one name of ours that a pickle imports, so that every release can check the format."""
    if format_number > FORMAT:
        raise ValueError(
            f"This model was saved in format {format_number}, but this version of condist reads "
            f"formats up to {FORMAT}. Upgrade condist to open it."
        )
    if format_number == 1:
        return Format1(saved, lambda state: from_state(migrated(state)))
    return from_state(migrated(saved) if format_number == 2 else saved)


_restore.__module__ = "condist"
