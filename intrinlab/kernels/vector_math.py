"""Elementwise `exp` and `log`. The work is in their lowering rules, in `rules/vector_math.py`."""

from __future__ import annotations

from typing import Any

import numpy as np

import intrinlab as il
from intrinlab import te
from intrinlab.kernels.common.placement import target_for
from intrinlab.kernels.gpu.elementwise import Operand, build_elementwise

# Several registers a step keep the CPU busy while each waits for its last multiply-add.
_REGISTERS_PER_STEP = 4


@il.cached
def _build(name: str, target: il.Target, engine: str) -> il.Kernel:
    if target.is_gpu:
        operand = Operand("x", "float32", varies=(True,))
        return build_elementwise(name, getattr(te, name), [operand], target, engine)
    n = te.size_var("n")
    x = te.placeholder((n,), "float32", "x")
    y = te.compute((n,), lambda i: getattr(te, name)(x[i]), "out")
    s = te.create_schedule(y.op)
    _, lanes = s[y].split(y.op.axis[0], _REGISTERS_PER_STEP * target.vector_bits // 32)
    s[y].vectorize(lanes)
    return il.build(s, [x, y], target, name, engine=engine)


def _prepare(x: Any, name: str, target: Any, engine: str) -> tuple[Any, ...]:
    kernel = _build(name, target_for(x.target, target, engine), engine)
    return np.float32, x.shape, lambda out, x: kernel(x.ravel(), out.ravel())


def _convert(x: Any, *_: Any) -> dict[str, Any]:
    return {"x": il.as_array("x", x, np.float32, keep_device=True)}


_apply = il.prepared(_convert, _prepare)


def exp(
    x: Any, *, out: Any = None, target: str | il.Target = "native", engine: str = "auto"
) -> Any:
    """e to the power of each element of `x`, within 2 units in the last place.

    `x` and the result are float32, of any shape. The result goes to `out` if that is given.
    `target` and `engine` are as for `il.build`.

    >>> kernels.exp([0, 1]).round(3)
    array([1.   , 2.718], dtype=float32)
    """
    return _apply((out, x), "exp", target, engine)


def log(
    x: Any, *, out: Any = None, target: str | il.Target = "native", engine: str = "auto"
) -> Any:
    """The natural logarithm of each element of `x`, within 2 units in the last place.

    `x` and the result are float32, of any shape. The result goes to `out` if that is given.
    `target` and `engine` are as for `il.build`.

    >>> kernels.log([1, 2, 0]).round(3)
    array([0.   , 0.693,  -inf], dtype=float32)
    """
    return _apply((out, x), "log", target, engine)
