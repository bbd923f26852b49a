"""Finds the one device of each kind, and keeps it open."""

from __future__ import annotations

import atexit
import functools
import importlib
from typing import NamedTuple

from intrinlab.errors import Error, warn
from intrinlab.runtime.gpu.device import AbsentDevice, Device
from intrinlab.support.locks import after_fork, module_lock

_opening = module_lock()
_opened: list[Device] = []


class Copies(NamedTuple):
    bytes: int
    seconds: float


def find_device(kind: str) -> Device | None:
    """The first device, or None if there is none that can be used."""
    with _opening:
        return _open(kind)[0]


def why_no_device(kind: str) -> str:
    with _opening:
        device, reason = _open(kind)
    return f"this machine's is sm_{device.generation}" if device else reason


def home_of_arrays(kind: str) -> Device:
    if device := find_device(kind):
        return device
    warn(f"there is no {kind} device here ({why_no_device(kind)}), so the array stays on the host")
    return _stand_in(kind)


_stand_in = functools.cache(AbsentDevice)


@functools.cache
def _open(kind: str) -> tuple[Device | None, str]:
    """A device, or else the reason why there is none."""
    try:
        device = importlib.import_module(f"intrinlab.runtime.gpu.{kind}").open_device()
    except ModuleNotFoundError:
        return None, f"it takes a driver and the [{kind}] extra"
    except (ImportError, Error) as error:  # the package is there, and says what is wrong
        return None, str(error)
    if device is None:
        return None, "it takes a driver"
    _opened.append(device)
    atexit.register(synchronize)  # a driver may crash if it is unloaded while it works
    return device, ""


def synchronize() -> None:
    """Wait until each device in use has finished its work, that of other libraries included.

    A call on device arrays only queues its launches. Reading a result waits by itself, so this is
    needed only for timing.

    >>> il.synchronize()
    """
    for device in _opened:
        if not device.is_inherited:
            device.wait()


def _note_fork() -> None:
    for device in _opened:
        device.is_inherited = True


after_fork(_note_fork)


def device_copies() -> Copies:
    """The `bytes` copied between the host and devices so far, and the `seconds` that this took.

    >>> before = il.device_copies()
    >>> _ = kernels.top_k([3.0, 9.0], 1)
    >>> il.device_copies().bytes - before.bytes
    0
    """
    return Copies(sum(x.copied_bytes for x in _opened), sum(x.copying_seconds for x in _opened))
