"""The bit-serial products that users call. `bit_product.py` holds the kernel."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab.errors import check_choice, check_integer
from intrinlab.kernels.bit_counters import SHARED_BITS, Counter, choose_counter
from intrinlab.kernels.bit_planes import PackedBits
from intrinlab.kernels.bit_product import build_bit_product
from intrinlab.kernels.packing import to_panels
from intrinlab.kernels.results import Result
from intrinlab.kernels.tiling import task_size
from intrinlab.kernels.windows import Windows, make_padder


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
    """Return `a @ w` exactly, as int32, for unsigned values of 1 to 8 bits.

    `a` is `(..., K)` and `w` is `(K, N)`; either may come from `bitpack`. With `plus_minus` each
    bit of a weight means -1 or +1, so the weight is `2 * w - (2**w_bits - 1)`.
    """
    target = il.Target(target)
    data = _packed("a", a, "a_bits", a_bits, -1, target, engine)
    weights = _packed("w", w, "w_bits", w_bits, -2, target, engine)
    if len(weights.shape) != 2 or data.shape[-1] != weights.shape[0]:
        raise il.ArgumentValueError(
            f"a and w must have shapes (..., K) and (K, N), not {data.shape} and {weights.shape}"
        )
    # Each row is an image of one pixel.
    image = (math.prod(data.shape[:-1]), 1, 1, data._planes.shape[-1])
    windows = Windows(image, (1, 1), (1, 1), (0, 0), (1, 1))
    result = Result(out, np.int32, (*data.shape[:-1], weights.shape[1]), a=a, w=w)
    return _multiply(data, weights, windows, bool(plus_minus), result, target, engine)


def bitserial_conv2d(
    x: Any,
    w: Any,
    *,
    a_bits: int,
    w_bits: int,
    plus_minus: bool = False,
    stride: int | tuple[int, int] = 1,
    padding: int | tuple[int, int] = 0,
    out: Any = None,
    target: str | il.Target = "native",
    engine: str = "auto",
) -> np.ndarray:
    """Slide `w` (HWIO) over `x` (NHWC, padded with zeros), with `bitserial_matmul`'s values."""
    target = il.Target(target)
    data = _packed("x", x, "a_bits", a_bits, -1, target, engine)
    weights = _packed("w", w, "w_bits", w_bits, -2, target, engine)
    windows = Windows.of(data.shape, weights.shape, stride, padding, 1)
    windows = windows._replace(image=data._planes.shape[1:])
    result = Result(out, np.int32, (*windows.positions, weights.shape[3]), x=x, w=w)
    return _multiply(data, weights, windows, bool(plus_minus), result, target, engine)


def _packed(
    name: str, value: Any, bits_name: str, bits: Any, axis: int, target: il.Target, engine: str
) -> PackedBits:
    check_choice("engine", engine, il.ENGINES)
    bits = check_integer(bits_name, bits, 1, 8)
    if not isinstance(value, PackedBits):
        return PackedBits(name, value, bits, axis, target, engine)
    if value.bits != bits:
        raise il.ArgumentValueError(f"{bits_name} is {bits}, but {name} is packed for {value.bits}")
    if value.axis != len(value.shape) + axis:
        raise il.ArgumentValueError(
            f"{name} is packed along axis {value.axis}, but the sum runs along axis {axis}"
        )
    return value


def _multiply(
    data: PackedBits,
    weights: PackedBits,
    windows: Windows,
    plus_minus: bool,
    result: Result,
    target: il.Target,
    engine: str,
) -> np.ndarray:
    depth, columns = math.prod(weights.shape[:-1]), weights.shape[-1]
    if depth > (limit := (2**31 - 1) // ((2**data.bits - 1) * (2**weights.bits - 1))):
        raise il.ArgumentValueError(
            f"K = {depth} could overflow int32: with a_bits={data.bits} and w_bits={weights.bits}, "
            f"K may be at most {limit}"
        )
    run_bytes = windows.size[1] * windows.image[3]
    counter, planes = choose_counter(target, run_bytes), data._storage
    if windows.padding != (0, 0):
        images = data._planes.reshape(data.bits * windows.image[0], *windows.image[1:])
        pad = make_padder(images.shape, windows.padding, 0, "uint8", "uint8", target, engine)
        planes = pad(images)
    panels, (starts, offsets) = _panels(weights, counter, windows.runs), windows.tables()
    rows, plane = len(starts), math.prod(windows.padded) * windows.image[3]
    work = rows * depth * columns * data.bits * weights.bits // 8
    tile_bytes = counter.rows * data.bits * run_bytes
    task = task_size(
        -(-rows // counter.rows), panels.shape[1], tile_bytes, work, il.get_num_threads()
    )
    build_bit_product(counter, plus_minus, target, engine)(
        result.buffer.reshape(rows, columns), planes, starts, offsets, panels, SHARED_BITS,
        data.bits, plane, run_bytes, *task,
    )  # fmt: skip
    return result.finish()


def _panels(weights: PackedBits, counter: Counter, runs: int) -> np.ndarray:
    """Lay the weights out, once, as `[plane, panel, run, step, register, part, byte]`."""
    if counter not in weights._layouts:
        *window, columns, length = weights._planes.shape[1:]
        matrices = weights._planes.swapaxes(-1, -2)
        matrices = matrices.reshape(weights.bits, math.prod(window) * length, columns)
        width = counter.registers * counter.lanes
        panels = np.stack([to_panels(matrix, runs, counter.depth, width) for matrix in matrices])
        shape = (*panels.shape[:4], counter.registers)
        parts = 1 if counter.in_nibbles else counter.parts
        panels = panels.reshape(*shape, parts, counter.lanes * counter.depth // parts)
        panels = np.concatenate([panels & 15, panels >> 4], -2) if counter.in_nibbles else panels
        aligned = il.aligned_empty(panels.shape, np.uint8)
        aligned[...] = panels
        weights._layouts[counter] = aligned
    return weights._layouts[counter]
