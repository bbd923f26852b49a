"""The formats, and how floats become them. A block is a float16 scale and then 32 integers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab import te, tir
from intrinlab.errors import check_choice
from intrinlab.kernels.common.arguments import as_floats, checked_target
from intrinlab.tir import Expr
from intrinlab.tir.ir_builder import IRBuilder

BLOCK = 32
SCALE_BYTES = 2
BLOCK_BYTES = {"Q4_0": SCALE_BYTES + BLOCK // 2, "Q8_0": SCALE_BYTES + BLOCK}

_INFINITY_BITS = 0x7F800000
_JUST_BELOW_HALF = 0.5 - 2**-25  # a whole half would carry this very number up to 1
_BLOCKS_PER_TASK = 4096


def _magnitudes(values: Expr) -> Expr:
    """Integers in the order of the absolute values, with every NaN alike and above the rest."""
    return tir.min(tir.reinterpret(f"int32x{BLOCK}", values) & 0x7FFFFFFF, _INFINITY_BITS + 1)


def _over(ib: IRBuilder, values: Expr, scale: Expr) -> Expr:
    """`values / scale`, or NaN where that is not finite, since a cast makes a NaN 0."""
    inverse = ib.let("inverse", tir.select(scale == 0, 0, 1 / scale))
    return values * tir.select(abs(inverse) == math.inf, math.nan, inverse)


def to_q8_0(ib: IRBuilder, values: Expr) -> tuple[Expr, Expr]:
    """Return the float16 scale of 32 floats, and their integers as int32."""
    largest = tir.reinterpret("float32", tir.reduce_max(_magnitudes(values)))
    scale = ib.let("scale", largest / 127)
    scaled = ib.let("scaled", _over(ib, values, scale))
    away_from_zero = scaled + tir.copysign(tir.const(_JUST_BELOW_HALF, scaled.dtype), scaled)
    return scale.astype("float16"), ib.let("integers", away_from_zero.astype("int32"))


def to_q4_0(ib: IRBuilder, values: Expr) -> tuple[Expr, Expr]:
    """Return the float16 scale of 32 floats, and their nibbles, two to each int32."""
    sizes = ib.let("sizes", _magnitudes(values))
    first = tir.count_trailing_zeros(tir.mask_to_bits(sizes == tir.reduce_max(sizes)))
    scale = ib.let("scale", values[first] / -8)
    nibbles = ib.let("nibbles", tir.min((_over(ib, values, scale) + 8.5).astype("int32"), 15))
    return scale.astype("float16"), nibbles[: BLOCK // 2] | nibbles[BLOCK // 2 :] << 4


@il.cached
def _build_quantizer(format: str, target: il.Target, engine: str) -> il.Kernel:
    count = te.size_var("blocks")
    w = tir.decl_buffer((count,), f"float32x{BLOCK}", "w")
    out = tir.decl_buffer((count, BLOCK_BYTES[format]), "uint8", "out")
    ib = tir.ir_builder.create()
    tasks = (count + (_BLOCKS_PER_TASK - 1)) // _BLOCKS_PER_TASK
    with ib.for_range(0, tasks, "task", kind="parallel") as task:
        first = task * _BLOCKS_PER_TASK
        with ib.for_range(first, tir.min(first + _BLOCKS_PER_TASK, count), "block") as block:
            quantize = to_q4_0 if format == "Q4_0" else to_q8_0
            scale, integers = quantize(ib, ib.let("values", w[block]))
            ib.emit(out.vstore([block, 0], tir.reinterpret("uint8x2", scale)))
            ib.emit(out.vstore([block, SCALE_BYTES], integers.astype("uint8")))
    return il.build(ib.get(), [w, out], target, "quantize_blocks", engine=engine)


def as_float32(name: str, value: Any) -> np.ndarray:
    """Floats of any width will do, as all but a few of their bits are about to be dropped."""
    array = as_floats(name, value if isinstance(value, list | tuple) else il.as_array(name, value))
    with np.errstate(over="ignore"):
        return array.astype(np.float32, copy=False)


def checked_cpu(target: Any, engine: Any) -> il.Target:
    if (target := checked_target(target, engine)).is_gpu:
        raise il.ArgumentValueError(f"target must be a CPU for block formats, not {target}")
    return target


def quantize_blocks(
    w: Any, format: str, *, target: str | il.Target = "native", engine: str = "auto"
) -> np.ndarray:
    """Return the floats `w`, of shape `(N, K)`, as a GGUF file holds them: a row of bytes for each.

    Every 32 values become a block, of 18 bytes in the `format` "Q4_0" and of 34 in "Q8_0". So K
    must be a multiple of 32. `target` and `engine` are as for `il.build`.

    >>> kernels.quantize_blocks(np.ones((5, 64), "float32"), "Q4_0").shape
    (5, 36)
    """
    check_choice("format", format, BLOCK_BYTES)
    w = as_float32("w", w)
    if w.ndim != 2 or w.shape[1] % BLOCK:
        raise il.ArgumentValueError(
            f"w must have shape (N, K), with K a multiple of {BLOCK}, not {w.shape}"
        )
    kernel = _build_quantizer(format, checked_cpu(target, engine), engine)
    out = np.empty((len(w), w.shape[1] // BLOCK * BLOCK_BYTES[format]), np.uint8)
    kernel(w.reshape(-1, BLOCK), out.reshape(-1, BLOCK_BYTES[format]))
    return out
