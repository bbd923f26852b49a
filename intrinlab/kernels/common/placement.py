"""Where a call runs, and where its results go: device arrays keep both on their device."""

from __future__ import annotations

from typing import Any

import numpy as np

import intrinlab as il
from intrinlab.kernels.common.arguments import checked_target


def target_for(device: il.Target | None, target: Any, engine: Any) -> il.Target:
    """Check `target` and `engine` for arrays on `device`, which is None for the host."""
    target = checked_target(target, engine)
    if device is None or device.kind == target.kind:
        return target
    if target.name != "native":
        raise il.ArgumentValueError(
            f"target is {target}, but the arrays are on {device}: leave target out, or copy them "
            "to the host with .numpy()"
        )
    return device


def empty_beside(array: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    return np.empty(shape, dtype) if isinstance(array, np.ndarray) else array.empty(shape, dtype)
