"""Turns the states of format 2 into today's. A field that has a default needs no migration."""

from collections.abc import Callable
from typing import Any

import numpy as np

from condist.storage.states import KIND, State, mapped, state

type Migration = Callable[[State], State]

#: By kind. The states inside a state are already migrated.
_MIGRATIONS: dict[str, Migration] = {}


def migrated(value: Any) -> Any:
    value = mapped(migrated, value)
    has_one = type(value) is dict and value.get(KIND) in _MIGRATIONS
    return _MIGRATIONS[value[KIND]](value) if has_one else value


def _migrates(*kinds: str) -> Callable[[Migration], None]:
    return lambda migration: _MIGRATIONS.update(dict.fromkeys(kinds, migration))


@_migrates("stratified_forecast")
def _(old: State) -> State:
    used, owners = np.unique(old["strata"], return_inverse=True)
    parts = (old["baselines"][j] | {"risks": old["risks"][old["strata"] == j]} for j in used)
    return state("concatenated_forecast", parts=tuple(parts), owners=owners)


@_migrates("index_model")
def _(old: State) -> State:
    link = old["link"]
    return (
        old | {"link": state("order_link", fit=link)} if link[KIND] == "partial_order_link" else old
    )


@_migrates("spline_fit")
def _(old: State) -> State:
    """Its scale was the design effect times the unit of the weights, which only the AIC uses."""
    return {"design_effect" if name == "scale" else name: value for name, value in old.items()}
