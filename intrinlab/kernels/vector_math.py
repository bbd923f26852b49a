"""Elementwise `exp` and `log`. The work is in their lowering rules, in `rules/vector_math.py`."""

from __future__ import annotations

from typing import Any

import numpy as np

import intrinlab as il
from intrinlab import te, tir
from intrinlab.kernels.common.loops import ELEMENTS_PER_TASK
from intrinlab.kernels.common.placement import target_for
from intrinlab.kernels.gpu.elementwise import Operand, build_elementwise

# Several registers a step keep the CPU busy while each waits for its last multiply-add.
_REGISTERS_PER_STEP = 4


@il.cached
def _build(name: str, dtype: str, target: il.Target, engine: str) -> il.Kernel:
    def formula(value: tir.Expr) -> tir.Expr:
        return getattr(te, name)(value.astype("float32")).astype(dtype)

    if target.is_gpu:
        return build_elementwise(name, formula, [Operand("x", dtype, (True,))], target, engine)
    n = te.size_var("n")
    x = te.placeholder((n,), dtype, "x")
    y = te.compute((n,), lambda i: formula(x[i]), "out")
    s = te.create_schedule(y.op)
    width = _REGISTERS_PER_STEP * target.vector_bits // 32
    step, lanes = s[y].split(y.op.axis[0], width)
    task, _ = s[y].split(step, ELEMENTS_PER_TASK // width)
    s[y].parallel(task)
    s[y].vectorize(lanes)
    return il.build(s, [x, y], target, name, engine=engine)


def _prepare(x: Any, name: str, target: Any, engine: str) -> tuple[Any, ...]:
    kernel = _build(name, x.dtype.name, target_for(x.target, target, engine), engine)
    return x.dtype, x.shape, lambda out, x: kernel(x.ravel(), out.ravel())


def _convert(x: Any, *_: Any) -> dict[str, Any]:
    array = il.as_array("x", x, keep_device=True)
    if array.dtype.name in ("float32", "float16", "bfloat16"):
        return {"x": array}
    return {"x": il.as_array("x", x, np.float32, keep_device=True)}  # a list, or else an error


_apply = il.prepared(_convert, _prepare)


def exp(
    x: Any, *, out: Any = None, target: str | il.Target = "native", engine: str = "auto"
) -> Any:
    """e to the power of each element of `x`, within 2 units in the last place.

    `x` is float32, float16 or bfloat16, of any shape. The result is like it, and goes to `out` if
    that is given. `target` and `engine` are as for `il.build`.

    >>> kernels.exp([0, 1]).round(3)
    array([1.   , 2.718], dtype=float32)
    """
    return _apply((out, x), "exp", target, engine)


def log(
    x: Any, *, out: Any = None, target: str | il.Target = "native", engine: str = "auto"
) -> Any:
    """The natural logarithm of each element of `x`, within 2 units in the last place.

    `x` is float32, float16 or bfloat16, of any shape. The result is like it, and goes to `out` if
    that is given. `target` and `engine` are as for `il.build`.

    >>> kernels.log([1, 2, 0]).round(3)
    array([0.   , 0.693,  -inf], dtype=float32)
    """
    return _apply((out, x), "log", target, engine)
