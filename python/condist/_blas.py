"""Holds BLAS to one thread during a fit.

Its threads slow small matrices down, compete with ours, and change the last bits of a result.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_lock = threading.Lock()
_limits: list[Any] = []
_users = 0


@contextmanager
def serial_blas() -> Iterator[None]:
    """The limit is global, so the first concurrent user sets it and the last lifts it."""
    global _users
    with _lock:
        if _users == 0:
            _limits.append(_controller().select(user_api="blas").limit(limits=1))
            _hand_over()
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limits.pop().restore_original_limits()
                _hand_over()


def _hand_over() -> None:
    """threadpoolctl lets one thread set the limit, until that thread leaves a ``with`` block."""
    with _controller().select(user_api="blas").limit():
        pass


def serial_openmp() -> AbstractContextManager[object]:
    """The same for OpenMP, whose limit holds only in the thread that sets it."""
    return _controller().select(user_api="openmp").limit(limits=1)
