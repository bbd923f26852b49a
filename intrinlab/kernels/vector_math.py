"""Elementwise `exp` and `log`. The work is in their lowering rules, in `rules/vector_math.py`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab import te, tir
from intrinlab.errors import check_choice
from intrinlab.kernels.results import map_elements

# Several registers a step keep the CPU busy while each waits for its last multiply-add.
_REGISTERS_PER_STEP = 4


@il.cached
def _build(function: Callable[[Any], tir.Expr], target: il.Target, engine: str) -> il.Kernel:
    n = te.size_var("n")
    x = te.placeholder((n,), "float32", "x")
    y = te.compute((n,), lambda i: function(x[i]), "out")
    s = te.create_schedule(y.op)
    _, lanes = s[y].split(y.op.axis[0], _REGISTERS_PER_STEP * target.vector_bits // 32)
    s[y].vectorize(lanes)
    return il.build(s, [x, y], target, function.__name__, engine=engine)


def _apply(function: Callable[[Any], tir.Expr], x: Any, out: Any, target: Any, engine: str) -> Any:
    values = il.as_array("x", x, np.float32)
    check_choice("engine", engine, il.ENGINES)
    return map_elements(_build(function, il.Target(target), engine), x, values, out, np.float32)


def exp(
    x: Any, *, out: Any = None, target: str | il.Target = "native", engine: str = "auto"
) -> np.ndarray:
    """e to the power of each float32 element, within 2 units in the last place."""
    return _apply(te.exp, x, out, target, engine)


def log(
    x: Any, *, out: Any = None, target: str | il.Target = "native", engine: str = "auto"
) -> np.ndarray:
    """The natural logarithm of each float32 element, within 2 units in the last place."""
    return _apply(te.log, x, out, target, engine)
