"""Caches of built kernels, which forget them when a rule or an instruction changes."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_MOST_ENTRIES = 256
_caches: weakref.WeakSet[Any] = weakref.WeakSet()


def cached(make_kernel: Callable[..., T]) -> Callable[..., T]:
    """Remember what `make_kernel` returns for each set of arguments, which must be hashable.

    Arguments of different types, such as 1 and 1.0, are different. Registering or removing a
    lowering rule or an instruction empties every such cache.

    >>> make = il.cached(lambda n: [n])
    >>> make(1) is make(1)
    True
    """
    cache = functools.lru_cache(_MOST_ENTRIES, typed=True)(make_kernel)
    _caches.add(cache)
    return cache


def forget_kernels() -> None:
    for cache in list(_caches):
        cache.cache_clear()
