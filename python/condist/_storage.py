"""How our objects pickle: a format number, a class name and plain attributes."""

from functools import cached_property
from typing import Any, SupportsIndex

from condist.storage.records import _restore

_CLASSES: dict[str, type] = {}


class Stored:
    """Mixin for every class that ends up in a saved model.

    A pickle names the class without its module, so modules may move but these classes must keep
    their names. Values of a ``cached_property`` are left out, and computed again on demand.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("condist."):
            known = _CLASSES.setdefault(cls.__name__, cls)
            assert known.__module__ == cls.__module__, f"two stored classes are {cls.__name__}"

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        cls = type(self)
        # A user's subclass is pickled by reference, as usual.
        name_or_class = cls.__name__ if _CLASSES.get(cls.__name__) is cls else cls
        return _restore, (1, name_or_class), self.__getstate__()
