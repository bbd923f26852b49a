"""The 8-bit matrix product and convolution that users call. `product.py` holds their kernel."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab import get_num_threads, tir
from intrinlab.errors import check_integer, check_type
from intrinlab.kernels.common.arguments import checked_target
from intrinlab.kernels.common.tiling import task_size
from intrinlab.kernels.common.windows import Windows, as_pair, make_padder
from intrinlab.kernels.int8.borders import order_by_side
from intrinlab.kernels.int8.packing import PackedWeights, as_bytes, runs_by_pixel
from intrinlab.kernels.int8.product import build_product
from intrinlab.kernels.int8.quantization import Requantize, Scaling
from intrinlab.kernels.int8.tiles import WeightsForm, choose_tile

# Few rows use weights up as fast as memory delivers them. Many rows read one panel again and
# again, and a prefetch would push it out of the L1 cache.
_MOST_ROWS_TO_PREFETCH, _PREFETCH_BYTES = 32, 8192


def matmul_int8(
    a: Any,
    b: Any,
    *,
    bias: Any = None,
    input_zero_point: int = 0,
    requantize: Requantize | None = None,
    saturating: bool = False,
    out: Any = None,
    target: str | il.Target = "native",
    engine: str = "auto",
) -> np.ndarray:
    """Return `(a - input_zero_point) @ b + bias` exactly, as int32 of shape `(..., N)`.

    `a` is `(..., K)`, and `b` is `(K, N)` or from `pack_weights`; each is int8 or uint8. `bias` is
    int32 of shape `(N,)`. `requantize`, a `Requantize`, is applied to the sums. `saturating=True`,
    for uint8 times int8 on x86 targets, gives what `pmaddubsw` does instead: each pair of products
    along K saturates at 16 bits. The result goes to `out` if that is given. `target` and `engine`
    are as for `il.build`.

    >>> b = np.int8([[1, 0], [1, 0], [1, 0], [0, -128]])
    >>> kernels.matmul_int8(np.uint8([[1, 2, 3, 255]]), b)
    array([[     6, -32640]], dtype=int32)
    """
    if type(input_zero_point) is not int:  # such as an array of rank 0, which could change
        input_zero_point = check_integer("input_zero_point", input_zero_point, -128, 255)
    operands = out, a, b, bias, requantize
    return _matmul(operands, input_zero_point, saturating, get_num_threads(), target, engine)


def conv2d_int8(
    x: Any,
    w: Any,
    *,
    stride: int | tuple[int, int] = 1,
    padding: int | tuple[int, int] = 0,
    dilation: int | tuple[int, int] = 1,
    bias: Any = None,
    input_zero_point: int = 0,
    requantize: Requantize | None = None,
    out: Any = None,
    target: str | il.Target = "native",
    engine: str = "auto",
) -> np.ndarray:
    """Slide `w` over `x - input_zero_point` and add `bias`, exactly, giving int32 in NHWC order.

    `x` is `(N, H, W, I)`, and `w` is `(height, width, I, O)` or from `pack_weights`; each is int8
    or uint8. `bias` is int32 of shape `(O,)`. `stride`, `padding` and `dilation` are each one
    integer, or a pair for height and width. The padding holds the zero point, so it adds nothing.
    `requantize`, a `Requantize`, is applied to the sums. The result goes to `out` if that is given.
    `target` and `engine` are as for `il.build`.

    >>> x, w = np.ones((1, 2, 3, 1), "uint8"), np.ones((3, 3, 1, 1), "int8")
    >>> kernels.conv2d_int8(x, w, padding=1)[0, :, :, 0].tolist()
    [[4, 6, 4], [4, 6, 4]]
    """
    if type(input_zero_point) is not int:
        input_zero_point = check_integer("input_zero_point", input_zero_point, -128, 255)
    return _conv2d(
        (out, x, w, bias, requantize), input_zero_point, False, get_num_threads(), target, engine,
        *as_pair("stride", stride), *as_pair("padding", padding), *as_pair("dilation", dilation),
    )  # fmt: skip


def _convert(names: str, layout: str, a: Any, b: Any, bias: Any, how: Any, *_: Any) -> Any:
    check_type("requantize", how, Requantize | None, "a kernels.Requantize")
    return {
        names[0]: as_bytes(names[0], a, prefer="uint8"),
        names[1]: b if type(b) is PackedWeights else PackedWeights(names[1], b, layout),
        "bias": None if bias is None else il.as_array("bias", bias, np.int32),
        "requantize": how,
    }


def _prepare(
    a: Any,
    weights: WeightsForm,
    bias: Any,
    scaling: Scaling | None,
    zero_point: Any,
    saturating: Any,
    threads: int,
    target: Any,
    engine: str,
    *steps: Any,
) -> tuple[Any, tuple[int, ...], Callable[..., None]]:
    """A convolution has `steps`: it is the product whose rows are the windows of an image."""
    target = checked_target(target, engine)
    depth, columns = weights.rows, weights.columns
    positions, windows = _rows_of(a.shape, weights.shape, steps)
    rows = math.prod(positions)
    a_dtype = a.dtype.name
    zero_point = check_integer("input_zero_point", zero_point, *tir.as_dtype(a_dtype).limits)
    room = _room_for_bias(depth, a_dtype, weights.dtype, zero_point)
    if bias is not None and bias.shape != (columns,):
        raise il.ArgumentValueError(f"bias must have shape {(columns,)}, not {bias.shape}")
    if saturating and (a_dtype, weights.dtype) != ("uint8", "int8"):
        raise il.ArgumentTypeError(
            f"saturating=True needs a of uint8 and b of int8, not {a_dtype} and {weights.dtype}"
        )

    tile = choose_tile(target, a_dtype, weights, bool(saturating))
    tile_bytes = tile.rows * depth * np.dtype(tile.data_dtype).itemsize
    if windows is None:
        is_direct = tile.data_dtype == a_dtype and depth % tile.depth == 0
        reading = "direct" if is_direct else "staged"
        kernel = build_product(a_dtype, reading, tile, scaling, target, engine)
        layout = 1, tile.depth, tile.columns, bytes([True])
    else:
        pad = make_padder(windows, zero_point, a_dtype, tile.data_dtype, target, engine)
        kernel = build_product(tile.data_dtype, "windows", tile, scaling, target, engine)
        order = order_by_side(windows, tile.rows)
        layout = windows.runs, tile.depth, tile.columns, order.visible.tobytes()
        tile_bytes //= windows.size[0]  # windows overlap
    if tile.data_dtype not in (a_dtype, "int16"):  # the data is moved by 128
        zero_point += 128 if a_dtype == "int8" else -128
    counts = -(-rows // tile.rows), -(-columns // tile.columns)
    task = task_size(*counts, tile_bytes, max(rows, 16) * depth * columns, threads)
    ahead = _PREFETCH_BYTES // (tile.depth * tile.columns) if rows <= _MOST_ROWS_TO_PREFETCH else 0
    scalars = zero_point, *task, ahead
    no_bias = np.zeros(columns, np.int32)
    checked_bias = b""

    def run(out: np.ndarray, a: np.ndarray, b: PackedWeights, bias: Any, how: Any) -> None:
        nonlocal checked_bias
        if bias is None:
            bias = no_bias
        elif bias.tobytes() != checked_bias:  # comparing is far quicker than finding the extremes
            _check_bias(bias, *room)
            checked_bias = bias.tobytes()
        panels, sums = b._operands.get(layout) or b._lay_out(*layout)
        rest = scalars
        if how is not None:
            rest += how._arguments.get((columns, 1)) or how._spread(columns)
        if windows is not None:
            kernel(out.reshape(rows, columns), pad(a), *order, bias, panels, sums, *rest)
        elif a.ndim != 2:
            kernel(out.reshape(rows, columns), a.reshape(rows, depth), bias, panels, sums, *rest)
        else:
            kernel(out, a, bias, panels, sums, *rest)

    return scaling.dtype if scaling else np.int32, (*positions, columns), run


_matmul = il.prepared(functools.partial(_convert, "ab", "KN"), _prepare)
_conv2d = il.prepared(functools.partial(_convert, "xw", "HWIO"), _prepare)


def _rows_of(a: Any, b: Any, steps: Any) -> tuple[tuple[int, ...], Windows | None]:
    """Given the shapes, return the result's but for its last axis, and any windows to read."""
    if steps:
        windows = Windows.of(a, b, *steps)._replace(by_pixel=runs_by_pixel(a[3]))
        is_matrix = windows.size == windows.stride == (1, 1) and windows.padding == (0, 0)
        return windows.positions, None if is_matrix else windows
    if len(b) != 2:
        raise il.ArgumentValueError(f"b must have two axes, but has shape {b}")
    if a[-1:] != b[:1]:
        raise il.ArgumentValueError(
            f"a must have shape (..., {b[0]}) to multiply b of shape {b}, not {a}"
        )
    return a[:-1], None


def _room_for_bias(depth: int, a_dtype: str, b_dtype: str, zero_point: int) -> tuple[int, int]:
    """Return the range of what can be added to any sum of products without overflow."""
    data, weights = tir.as_dtype(a_dtype).limits, tir.as_dtype(b_dtype).limits
    products = [(x - zero_point) * w for x in data for w in weights]
    low, high = min(products), max(products)
    limit = min((2**31 - 1) // max(high, 1), 2**31 // max(-low, 1))
    if depth > limit:
        raise il.ArgumentValueError(
            f"K = {depth} could overflow int32: for {a_dtype} times {b_dtype} with "
            f"input_zero_point {zero_point}, K may be at most {limit}"
        )
    return -(2**31) - depth * low, 2**31 - 1 - depth * high


def _check_bias(bias: np.ndarray, low: int, high: int) -> None:
    if bias.item(bias.argmin()) < low or bias.item(bias.argmax()) > high:
        raise il.ArgumentValueError(
            f"bias could overflow int32 when it is added to the products: for this K it must "
            f"lie between {low} and {high}"
        )
