"""States: the nested dicts of plain values as which everything is saved."""

from collections.abc import Callable
from typing import Any

#: The key under which a state names its kind.
KIND = "@kind"
type State = dict[str, Any]


def state(kind: Any, /, **fields: Any) -> State:
    return {KIND: kind, **fields}


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """A plain container with ``function`` applied to its items, and anything else as it is."""
    if type(value) is dict:
        return {key: function(item) for key, item in value.items()}
    return type(value)(map(function, value)) if type(value) in (list, tuple) else value
