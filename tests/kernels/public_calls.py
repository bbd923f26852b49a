"""A valid call of every public kernel at any size, for the tests of what they all promise."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from intrinlab import kernels
from intrinlab.kernels import logic


class Call(NamedTuple):
    function: Callable
    arrays: dict
    options: dict

    def __call__(self, **changes):
        return self.function(**self.arrays | self.options | changes)


def results_of(result):
    """The arrays in whatever a kernel returned."""
    if dataclasses.is_dataclass(result):
        return dataclasses.astuple(result)
    return result if isinstance(result, tuple) else (result,)


def packed_matmul(a, w, layout, **way):
    return kernels.matmul_int8(a, kernels.pack_weights(w, layout=layout, **way), **way)


def packed_bit_matmul(x, **way):
    rows, columns = (kernels.bitpack(x, 1, axis=axis, **way) for axis in (1, 0))
    return kernels.bitserial_matmul(rows, columns, a_bits=1, w_bits=1, **way)


def packed_block_matmul(data, x, **way):
    return kernels.matmul_blocks(x, kernels.pack_blocks(data, "Q8_0", **way), **way)


def public_calls(m, k, n):
    """Calls with `m` rows, sums of `k` terms, and `n` columns, by the kernel's name."""
    rng = np.random.default_rng(0)

    def draw(dtype, low, high, *shape):
        return rng.integers(low, high, shape).astype(dtype)

    a, image = draw("uint8", 0, 256, m, k), draw("uint8", 0, 256, m, 3, 4, k)
    b, filters = draw("int8", -128, 128, k, n), draw("int8", -128, 128, 2, 2, k, n)
    bias, floats = draw("int32", -99, 99, n), draw("float32", 1, 99, m, n)
    totals, scale = draw("int32", -999, 999, m, n), {"multiplier": bias << 24, "shift": bias % 3}
    bits = {"a_bits": 1, "w_bits": 1}
    boxes = {"boxes": draw("float32", 0, 30, m * n, 4), "scores": floats.ravel()}
    pixels = {
        "score": floats,
        "mask": draw(bool, 0, 5, m, n),
        "embedding": draw("float32", 0, 2, m, n, 3),
        "kernel_label": draw("int32", -9, 3, m, n).clip(0),
        "kernel_contour": draw("uint8", 0, 2, m, n),
    }
    rows = draw("float32", -99, 99, m, 32 * k)  # here a term is a block
    nibbles = kernels.pack_blocks(draw("uint8", 0, 64, n, 18 * k), "Q4_0")
    calls = [
        Call(kernels.quantize_blocks, {"w": rows}, {"format": "Q4_0"}),
        Call(kernels.matmul_blocks, {"x": rows}, {"packed": nibbles}),
        Call(kernels.matmul_int8, {"a": a, "b": b, "bias": bias}, {}),
        Call(kernels.conv2d_int8, {"x": image, "w": filters, "bias": bias}, {"padding": 1}),
        Call(kernels.bitserial_matmul, {"a": a & 1, "w": b & 1}, bits),
        Call(kernels.bitserial_conv2d, {"x": image & 1, "w": filters & 1}, bits | {"padding": 1}),
        Call(kernels.requantize, {"x": totals, **scale}, {}),
        Call(kernels.quantize_multiplier, {"scale": floats[:1].ravel() / 128}, {}),
        Call(kernels.exp, {"x": floats / 16}, {}),
        Call(kernels.log, {"x": floats}, {}),
        Call(logic.less, {"a": floats, "b": draw("float32", 1, 99, n)}, {}),
        Call(logic.less_scalar, {"a": floats}, {"value": 50}),
        Call(kernels.sort_scores, {"scores": floats}, {}),
        Call(kernels.top_k, {"scores": floats}, {"k": min(n, 3)}),
        Call(kernels.get_valid_counts, {"data": draw("float32", -1, 3, m, n, 6)}, {}),
        Call(kernels.nms, boxes | {"classes": draw("int64", 0, 3, m * n)}, {"iou_threshold": 0.25}),
        Call(
            kernels.pixel_group,
            pixels,
            {"kernel_region_num": 3, "distance_threshold": 1.0, "method": "grow"},
        ),
    ]
    return {call.function.__name__: call for call in calls} | {
        "pack_weights": Call(packed_matmul, {"w": b.T.copy()}, {"a": a, "layout": "NK"}),
        "pack_blocks": Call(
            packed_block_matmul, {"data": draw("uint8", 0, 64, n, 34 * k)}, {"x": rows}
        ),
        "bitpack": Call(packed_bit_matmul, {"x": draw("uint8", 0, 2, k, k)}, {}),
        "Requantize": Call(kernels.Requantize(2**30, -1, dtype="int8"), {"x": totals}, {}),
    }
