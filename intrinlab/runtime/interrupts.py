"""Lets Ctrl-C, or a notebook's Stop button, end a running kernel. See `interrupts.ll`."""

from __future__ import annotations

import ctypes
import string
import sys
import threading
from collections.abc import Sequence
from importlib import resources
from typing import Any, NoReturn

from intrinlab.backends.abi import INTERRUPTED
from intrinlab.errors import KernelError
from intrinlab.runtime import jit
from intrinlab.support.locks import after_fork, module_lock
from intrinlab.targets import machine

SHARED_WITH_POOL = ("poll_interrupt", "job_status", "job_polls")

# Python's monotonic clock needs no GIL. It got a public name in 3.13.
_CLOCK = """\
declare i32 @PyTime_MonotonicRaw(ptr)
define internal i64 @now() {
  %cell = alloca i64
  call i32 @PyTime_MonotonicRaw(ptr %cell)
  %time = load i64, ptr %cell
  ret i64 %time
}"""
_OLD_CLOCK = """\
declare i64 @_PyTime_GetMonotonicClock()
define internal i64 @now() {
  %time = call i64 @_PyTime_GetMonotonicClock()
  ret i64 %time
}"""

_library: Any = None
_lock = module_lock()


def address_of(symbol: str) -> int:
    global _library
    with _lock:
        if _library is None:
            _library = _load()
    return _library[symbol]


def raise_for(status: int, messages: Sequence[str]) -> NoReturn:
    """Raise what made a kernel stop: a failed check, or what a signal's handler raised."""
    if status != INTERRUPTED:
        raise KernelError(messages[status - 1])
    ctypes.PYFUNCTYPE(None)(address_of("raise_kept"))()
    raise KeyboardInterrupt  # a later interrupt took the kept one


def interrupts_source(target: machine.Machine) -> str:
    template = resources.files(__package__).joinpath("interrupts.ll").read_text("utf-8")
    return string.Template(template).substitute(
        long="i32" if target.is_windows else "i64",
        clock=_CLOCK if sys.version_info >= (3, 13) else _OLD_CLOCK,
        interrupted=INTERRUPTED,
    )


def _load() -> Any:
    exports = [*SHARED_WITH_POOL, "main_thread", "raise_kept"]
    library = jit.load_with_python(interrupts_source(machine.host()), exports)
    library.detach()  # kernels call it until the process ends, so it is never freed
    main_thread = ctypes.c_ulong.from_address(library["main_thread"])
    main_thread.value = threading.main_thread().ident or 0
    after_fork(lambda: setattr(main_thread, "value", threading.get_ident()))
    return library
