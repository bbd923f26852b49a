"""Locks that a forked child can take, even if another thread of its parent was holding them."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


def after_fork(action: Callable[[], Any]) -> None:
    """Run `action` in every forked child. Windows has no fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=action)


def module_lock() -> threading.RLock:
    """A reentrant lock that lasts as long as the process, and is open in a forked child."""
    lock = threading.RLock()
    after_fork(lambda: lock._at_fork_reinit())  # type: ignore[attr-defined]
    return lock


class cached_property(Generic[T]):
    """Python's own, less the lock that it holds in Python 3.11, which a fork can leave shut."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))
