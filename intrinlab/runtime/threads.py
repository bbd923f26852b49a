"""The persistent threads behind `parallel`. The pool itself is in `pool.ll`."""

from __future__ import annotations

import ctypes
import os
import string
from importlib import resources
from typing import Any

from intrinlab.errors import check_integer
from intrinlab.runtime import interrupts, jit
from intrinlab.support.limits import MAX_THREADS
from intrinlab.support.locks import after_fork, module_lock
from intrinlab.targets import machine
from intrinlab.targets.architectures import architecture_of

_cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
_thread_count = min(_cores or 1, MAX_THREADS)
_pool: Any = None
_lock = module_lock()


def get_num_threads() -> int:
    """How many threads a parallel loop uses. At first it is one for each core.

    >>> il.get_num_threads() >= 1
    True
    """
    return _thread_count


def set_num_threads(n: int) -> None:
    """Make parallel loops use `n` threads, the calling one included.

    >>> il.set_num_threads(il.get_num_threads())
    """
    global _thread_count
    with _lock:
        _thread_count = check_integer("n", n, 1, MAX_THREADS)
        if _pool is not None:
            ctypes.c_int32.from_address(_pool["wanted"]).value = _thread_count


def pool_source(target: machine.Machine) -> str:
    # A worker that has spun so many times goes to sleep.
    pause, spins = architecture_of(target.triple).pause
    template = string.Template(resources.files(__package__).joinpath("pool.ll").read_text("utf-8"))
    long = "i32" if target.is_windows else "i64"
    return template.safe_substitute(max_threads=MAX_THREADS, long=long, pause=pause, spins=spins)


def attach_pool(hook_address: int) -> None:
    """Make a loaded kernel's parallel loops run on the pool."""
    global _pool
    with _lock:
        if _pool is None:
            _pool = _load_pool()
        set_num_threads(_thread_count)
    ctypes.c_void_p.from_address(hook_address).value = _pool["parallel_for"]


def _load_pool() -> Any:
    shared = {name: interrupts.address_of(name) for name in interrupts.SHARED_WITH_POOL}
    exports = ["parallel_for", "reset", "wanted"]
    pool = jit.load_with_python(pool_source(machine.host()), exports, **shared)
    pool.detach()  # workers run this code until the process ends, so it is never freed
    reset = ctypes.PYFUNCTYPE(None)(pool["reset"])
    reset()
    after_fork(reset)
    return pool
