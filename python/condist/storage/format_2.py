"""Turns the states of format 2 into today's. A field that has a default needs no migration."""

from collections.abc import Callable
from typing import Any

from condist.storage.states import KIND, State, mapped

type Migration = Callable[[State], State]

#: By kind. The states inside a state are already migrated.
_MIGRATIONS: dict[str, Migration] = {}


def migrated(value: Any) -> Any:
    value = mapped(migrated, value)
    has_one = type(value) is dict and value.get(KIND) in _MIGRATIONS
    return _MIGRATIONS[value[KIND]](value) if has_one else value


def _migrates(*kinds: str) -> Callable[[Migration], None]:
    return lambda migration: _MIGRATIONS.update(dict.fromkeys(kinds, migration))
