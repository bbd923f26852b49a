"""The bit-serial products that users call. `product.py` holds the kernel."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab.errors import check_integer
from intrinlab.kernels.bitserial.counters import SHARED_BITS, BitCounter, choose_counter
from intrinlab.kernels.bitserial.planes import BitsForm, PackedBits
from intrinlab.kernels.bitserial.product import build_bit_product
from intrinlab.kernels.common.arguments import checked_target
from intrinlab.kernels.common.tiling import task_size, to_panels
from intrinlab.kernels.common.windows import Windows, as_pair, as_sides, make_padder


def bitserial_matmul(
    a: Any,
    w: Any,
    *,
    a_bits: int,
    w_bits: int,
    plus_minus: bool = False,
    out: Any = None,
    target: str | il.Target = "native",
    engine: str = "auto",
) -> np.ndarray:
    """Return `a @ w` exactly, as int32 of shape `(..., N)`, for unsigned values of few bits.

    `a` is `(..., K)` with `a_bits` bits, and `w` is `(K, N)` with `w_bits`, each from 1 to 8;
    either may come from `bitpack`. With `plus_minus` each bit of a weight means -1 or +1, so the
    weight is `2 * w - (2**w_bits - 1)`. The result goes to `out` if that is given. `target` and
    `engine` are as for `il.build`.

    >>> kernels.bitserial_matmul([[3, 1, 2]], [[1], [0], [1]], a_bits=2, w_bits=1)
    array([[5]], dtype=int32)
    """
    return _matmul((out, a, w), a_bits, w_bits, target, engine, plus_minus, il.get_num_threads())


def bitserial_conv2d(
    x: Any,
    w: Any,
    *,
    a_bits: int,
    w_bits: int,
    plus_minus: bool = False,
    stride: int | tuple[int, int] = 1,
    padding: int | tuple[int, ...] | str = 0,
    out: Any = None,
    target: str | il.Target = "native",
    engine: str = "auto",
) -> np.ndarray:
    """Slide `w` (HWIO) over `x` (NHWC) exactly, giving int32 in NHWC order.

    The values, `a_bits`, `w_bits` and `plus_minus` are as for `bitserial_matmul`. `stride` and
    `padding`, which is zeros, are as for `conv2d_int8`. The result goes to `out` if that is given.
    `target` and `engine` are as for `il.build`.

    >>> x, w = np.ones((1, 3, 3, 8), int), np.ones((2, 2, 8, 1), int)
    >>> kernels.bitserial_conv2d(x, w, a_bits=1, w_bits=1)[0, :, :, 0].tolist()
    [[32, 32], [32, 32]]
    """
    steps = *as_pair("stride", stride), *as_sides(padding), 1, 1
    options = a_bits, w_bits, target, engine, plus_minus, il.get_num_threads(), *steps
    return _conv2d((out, x, w), *options)


def _convert(
    name: str, a: Any, w: Any, a_bits: Any, w_bits: Any, target: Any, engine: str, *_: Any
) -> dict[str, PackedBits]:
    target = checked_target(target, engine)

    def packed(name: str, value: Any, bits_name: str, bits: Any, axis: int) -> PackedBits:
        bits = check_integer(bits_name, bits, 1, 8)
        if not isinstance(value, PackedBits):
            return PackedBits(name, value, bits, axis, target, engine)
        if value.form.bits != bits:
            raise il.ArgumentValueError(
                f"{bits_name} is {bits}, but {name} is packed for {value.form.bits}"
            )
        if value.form.axis != len(value.form.shape) + axis:
            raise il.ArgumentValueError(
                f"{name} is packed along axis {value.axis}, but the sum runs along axis {axis}"
            )
        return value

    return {name: packed(name, a, "a_bits", a_bits, -1), "w": packed("w", w, "w_bits", w_bits, -2)}


def _prepare(a: BitsForm, w: BitsForm, *options: Any) -> tuple[Any, ...]:
    """A convolution has `steps`. For a matrix product, each row is an image of one pixel."""
    _, _, target, engine, plus_minus, threads, *steps = options
    target = il.Target(target)
    pixel = -(-a.shape[-1] // 8)
    if steps:
        windows = Windows.of(a.shape, w.shape, *steps)._replace(image=(*a.shape[:3], pixel))
    elif len(w.shape) == 2 and a.shape[-1] == w.shape[0]:
        windows = Windows((math.prod(a.shape[:-1]), 1, 1, pixel), (1, 1))
    else:
        raise il.ArgumentValueError(
            f"a and w must have shapes (..., K) and (K, N), not {a.shape} and {w.shape}"
        )
    depth, columns = math.prod(w.shape[:-1]), w.shape[-1]
    if depth > (limit := (2**31 - 1) // ((2**a.bits - 1) * (2**w.bits - 1))):
        raise il.ArgumentValueError(
            f"K = {depth} could overflow int32: with a_bits={a.bits} and w_bits={w.bits}, "
            f"K may be at most {limit}"
        )
    run_bytes = windows.size[1] * pixel
    counter = choose_counter(target, run_bytes)
    kernel = build_bit_product(counter, bool(plus_minus), target, engine)
    pad = None
    if any(windows.padding):  # each plane is a batch of images
        images = windows._replace(image=(a.bits * a.shape[0], *windows.image[1:]))
        pad = make_padder(images, 0, "uint8", "uint8", target, engine)
    starts, offsets = windows.tables()
    rows = len(starts)
    counts = -(-rows // counter.rows), -(-columns // counter.columns)
    work = rows * depth * columns * a.bits * w.bits // 8
    task = task_size(*counts, counter.rows * a.bits * run_bytes, work, threads)
    scalars = a.bits, math.prod(windows.padded) * pixel, run_bytes, *task

    def run(out: np.ndarray, a: PackedBits, w: PackedBits) -> None:
        planes = pad(a._planes) if pad else a._storage
        panels = _panels(w, counter, windows.runs)
        kernel(out.reshape(rows, columns), planes, starts, offsets, panels, SHARED_BITS, *scalars)

    return np.int32, (*(windows.positions if steps else a.shape[:-1]), columns), run


_matmul = il.prepared(functools.partial(_convert, "a"), _prepare)
_conv2d = il.prepared(functools.partial(_convert, "x"), _prepare)


def _panels(w: PackedBits, counter: BitCounter, runs: int) -> np.ndarray:
    """Lay the weights out, once, as `[plane, panel, run, step, register, part, byte]`."""
    if counter not in w._layouts:
        bits, *window, columns, length = w._planes.shape
        matrices = w._planes.swapaxes(-1, -2).reshape(bits, math.prod(window) * length, columns)
        panels = np.stack([to_panels(x, runs, counter.depth, counter.columns) for x in matrices])
        parts = 1 if counter.in_nibbles else counter.parts
        panels = panels.reshape(*panels.shape[:4], counter.registers, parts, counter.part_bytes)
        if counter.in_nibbles:
            panels = np.concatenate([panels & 15, panels >> 4], -2)
        aligned = il.aligned_empty(panels.shape, np.uint8)
        aligned[...] = panels
        w._layouts[counter] = aligned
    return w._layouts[counter]
