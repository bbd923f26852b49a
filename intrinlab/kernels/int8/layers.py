"""The 8-bit matrix product and convolution that users call. `plans.py` calls their kernel."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab import get_num_threads, tir
from intrinlab.errors import check_choice, check_integer, check_type
from intrinlab.kernels.common.placement import target_for
from intrinlab.kernels.common.transposing import build_transpose
from intrinlab.kernels.common.windows import Windows, as_pair, as_sides
from intrinlab.kernels.gpu.matmul import prepare_on_gpu
from intrinlab.kernels.int8 import depthwise, winograd
from intrinlab.kernels.int8.overflow import check_sums
from intrinlab.kernels.int8.packing import PackedWeights, as_bytes, as_zero_points
from intrinlab.kernels.int8.plans import Job, Plan, plan_matrices, plan_windows
from intrinlab.kernels.int8.quantization import Requantize


def matmul_int8(
    a: Any,
    b: Any,
    *,
    bias: Any = None,
    input_zero_point: Any = 0,
    weight_zero_point: Any = 0,
    requantize: Requantize | None = None,
    saturating: bool = False,
    out: Any = None,
    target: str | il.Target = "native",
    engine: str = "auto",
) -> np.ndarray:
    """Return `(a - input_zero_point) @ (b - weight_zero_point) + bias` exactly, as int32.

    `a` is `(..., K)`, and `b` is `(K, N)`, a batch `(..., K, N)` that is broadcast as by
    `np.matmul`, or from `pack_weights`; each is int8 or uint8. `input_zero_point` is one number or
    one for each row, and `weight_zero_point` one or one for each column. `bias` is int32 of shape
    `(N,)`. `requantize`, a `Requantize`, is applied to the sums. `saturating=True`, for uint8 times
    int8 on x86 targets, gives what `pmaddubsw` does instead: each pair of products along K
    saturates at 16 bits. The result goes to `out` if that is given. `target` and `engine` are as
    for `il.build`. Device arrays keep it on their GPU, where `b` is one matrix and each zero point
    one number.

    >>> b = np.int8([[1, 0], [1, 0], [1, 0], [0, -128]])
    >>> kernels.matmul_int8(np.uint8([[1, 2, 3, 255]]), b)
    array([[     6, -32640]], dtype=int32)
    >>> kernels.matmul_int8([[7, 9], [40, 50]], [[2], [-3]], input_zero_point=[5, 45]).tolist()
    [[-8], [-25]]
    """
    row_zero_points = None
    if type(input_zero_point) is not int:  # such as an array of rank 0, which could change
        zeros = il.as_array("input_zero_point", input_zero_point)
        if zeros.size == 1:
            input_zero_point = check_integer("input_zero_point", zeros, -128, 255)
        else:
            row_zero_points, input_zero_point = input_zero_point, 0
    if type(weight_zero_point) is not int or weight_zero_point:
        if type(b) is not PackedWeights and il.device_of(b=b):
            raise il.ArgumentValueError("weight_zero_point needs a b from pack_weights, on a GPU")
        packed = _packed("b", b, "KN")
        b = packed._less(weight_zero_point, packed.shape[:-2])
        if saturating and b is not packed:
            raise il.ArgumentValueError("saturating=True needs a weight_zero_point of 0")
    operands = out, a, b, bias, requantize, row_zero_points
    return _matmul(operands, input_zero_point, get_num_threads(), target, engine, saturating)


def conv2d_int8(
    x: Any,
    w: Any,
    *,
    stride: int | tuple[int, int] = 1,
    padding: int | tuple[int, ...] | str = 0,
    dilation: int | tuple[int, int] = 1,
    groups: int = 1,
    layout: str = "NHWC",
    bias: Any = None,
    input_zero_point: int = 0,
    weight_zero_point: Any = 0,
    requantize: Requantize | None = None,
    out: Any = None,
    target: str | il.Target = "native",
    engine: str = "auto",
) -> np.ndarray:
    """Slide `w - weight_zero_point` over `x - input_zero_point` and add `bias`, giving exact int32.

    `x` and the result are in the order `layout`, "NHWC" or "NCHW". In either, `w` is `(height,
    width, inputs // groups, outputs)` or from `pack_weights`, which also takes OIHW. Each is int8
    or uint8. With `groups`, an output reads only the inputs of its own group. `stride` and
    `dilation` are one integer, or a pair for height and width. So is `padding`, or it is `(top,
    left, bottom, right)`, or "same", which is ONNX's SAME_UPPER. It holds the zero point, so it
    adds nothing. `bias` is int32, with one for each output, as `weight_zero_point` may have too.
    `requantize`, a `Requantize`, is applied to the sums. The result goes to `out` if that is given.
    `target` and `engine` are as for `il.build`.

    >>> x, w = np.ones((1, 2, 3, 1), "uint8"), np.ones((3, 3, 1, 1), "int8")
    >>> kernels.conv2d_int8(x, w, padding="same")[0, :, :, 0].tolist()
    [[4, 6, 4], [4, 6, 4]]
    """
    if type(input_zero_point) is not int:
        input_zero_point = check_integer("input_zero_point", input_zero_point, -128, 255)
    if type(weight_zero_point) is not int or weight_zero_point:
        w = _packed("w", w, "HWIO")._less(weight_zero_point, ())
    return _conv2d(
        (out, x, w, bias, requantize), input_zero_point, get_num_threads(), target, engine, groups,
        layout, *as_pair("stride", stride), *as_sides(padding), *as_pair("dilation", dilation),
    )  # fmt: skip


def _packed(name: str, weights: Any, layout: str) -> PackedWeights:
    return weights if type(weights) is PackedWeights else PackedWeights(name, weights, layout)


def _convert(names: str, layout: str, a: Any, b: Any, bias: Any, how: Any, *_: Any) -> Any:
    check_type("requantize", how, Requantize | None, "a kernels.Requantize")
    return {
        names[0]: as_bytes(names[0], a, prefer="uint8"),
        names[1]: _packed(names[1], b, layout),
        "bias": None if bias is None else il.as_array("bias", bias, np.int32),
        "requantize": how,
    }


def _convert_matmul(a: Any, b: Any, bias: Any, how: Any, zeros: Any, *_: Any) -> Any:
    is_packed = type(b) is PackedWeights
    if il.device_of(a=a, b=None if is_packed else b, bias=bias):
        check_type("requantize", how, Requantize | None, "a kernels.Requantize")
        if zeros is not None:
            raise il.ArgumentValueError("an input_zero_point for each row is for a CPU's arrays")
        inputs = {
            "a": as_bytes("a", a, "uint8", keep_device=True),
            "b": b if is_packed else as_bytes("b", b, "int8", keep_device=True),
            "bias": None if bias is None else il.as_array("bias", bias, np.int32, keep_device=True),
            "requantize": how,
        }
    else:
        inputs = _convert("ab", "KN", a, b, bias, how)
    if zeros is not None:
        zeros = as_zero_points("input_zero_point", zeros, inputs["a"].dtype)
    return inputs | {"input_zero_point": zeros}


def _job(a: Any, weights: Any, bias: Any, scaling: Any, options: Any) -> Job:
    zero_point, threads, target, engine = options[:4]
    target = target_for(a.target, target, engine)
    zero_point = check_integer("input_zero_point", zero_point, *tir.as_dtype(a.dtype).limits)
    if bias is not None and bias.shape != weights.shape[-1:]:
        raise il.ArgumentValueError(f"bias must have shape {weights.shape[-1:]}, not {bias.shape}")
    return Job(a.dtype.name, weights, zero_point, scaling, threads, target, engine)


def _prepare_matmul(a: Any, b: Any, bias: Any, scaling: Any, zeros: Any, *options: Any) -> Any:
    job, saturating = _job(a, b, bias, scaling, options), bool(options[4])
    if len(b.shape) < 2:
        raise il.ArgumentValueError(f"b must have the 2 axes KN, but has shape {b.shape}")
    *b_batch, depth, columns = b.shape
    if a.shape[-1:] != (depth,):
        raise il.ArgumentValueError(
            f"a must have shape (..., {depth}) to multiply b of shape {b.shape}, not {a.shape}"
        )
    if job.target.is_gpu:
        return prepare_on_gpu(job, a, zeros is not None, saturating)
    try:
        batch = np.broadcast_shapes(a.shape[:-2], tuple(b_batch))
    except ValueError:
        raise il.ArgumentValueError(
            f"a of shape {a.shape} and b of shape {b.shape} have batches that cannot be broadcast"
        ) from None
    if saturating and (job.dtype, b.dtype) != ("uint8", "int8"):
        raise il.ArgumentTypeError(
            f"saturating=True needs a of uint8 and b of int8, not {job.dtype} and {b.dtype}"
        )
    rows = None if zeros is None else _row_of_each(zeros.shape, a.shape)
    plan = plan_matrices(job, a.shape, batch, zeros is not None, saturating)
    return _checked(job, plan, (*batch, *a.shape[-2:-1], columns), depth, rows)


def _row_of_each(zeros: tuple[int, ...], a: tuple[int, ...]) -> np.ndarray:
    """Which of the zero points each row takes. ONNX gives those of a batch a last axis of one."""
    shape = zeros[:-1] if len(zeros) == len(a) and zeros[-1] == 1 else zeros
    try:
        return np.broadcast_to(np.arange(math.prod(shape)).reshape(shape), a[:-1]).flatten()
    except ValueError:
        raise il.ArgumentValueError(
            f"input_zero_point must be one number, or one for each row in the shape {a[:-1]}, "
            f"not {zeros}"
        ) from None


def _prepare_conv2d(x: Any, w: Any, bias: Any, scaling: Any, *options: Any) -> Any:
    job, (groups, layout, *steps) = _job(x, w, bias, scaling, options), options[4:]
    if job.target.is_gpu:
        raise il.ArgumentValueError(f"conv2d_int8 is for a CPU, and the target is {job.target}")
    check_choice("layout", layout, ("NHWC", "NCHW"))
    groups = check_integer("groups", groups, 1, 2**31 - 1)
    if w.columns % groups:
        raise il.ArgumentValueError(
            f"groups must divide the {w.columns} outputs of w, whose shape as HWIO is {w.shape}, "
            f"but is {groups}"
        )
    image = x.shape
    if layout == "NCHW":
        if len(image) != 4 or image[1] != w.shape[-2] * groups:
            raise il.ArgumentValueError(
                f"x must have shape (batch, {w.shape[-2] * groups}, height, width) to match w, "
                f'whose shape as HWIO is {w.shape}, not {image}. pack_weights takes layout="OIHW"'
            )
        image = image[0], image[2], image[3], image[1]
    windows = Windows.of(image, w.shape, *steps, groups=groups)
    batch, height, width = windows.positions
    if groups == image[3] == w.columns >= depthwise.CHANNELS:
        plan = depthwise.plan_depthwise(job, windows)
    elif groups == 1 and windows.size == windows.stride == (1, 1) and not any(windows.padding):
        plan = plan_matrices(job, image)
    elif groups == 1 and winograd.pays(job, windows):
        plan = winograd.plan_winograd(job, windows)
    else:
        plan = plan_windows(job, windows, groups)
    if layout == "NHWC":
        return _checked(job, plan, (batch, height, width, w.columns), w.rows)
    return _checked(job, _channels_first(job, plan), (batch, w.columns, height, width), w.rows)


def _channels_first(job: Job, plan: Plan) -> Plan:
    """The kernels want a pixel's channels side by side, so NCHW is transposed there and back."""
    dtypes = job.dtype, job.scaling.dtype if job.scaling else "int32"
    there, back = (build_transpose(dtype, job.target, job.engine) for dtype in dtypes)

    def run(out: np.ndarray, x: np.ndarray, *others: Any) -> None:
        (batch, inputs, *sides), (_, outputs, *out_sides) = x.shape, out.shape
        pixels, out_pixels = math.prod(sides), math.prod(out_sides)
        image = np.empty((batch, pixels, inputs), x.dtype)
        result = np.empty((batch, out_pixels, outputs), out.dtype)
        there(x.reshape(batch, inputs, pixels), image)
        plan(
            result.reshape(batch, *out_sides, outputs),
            image.reshape(batch, *sides, inputs),
            *others,
        )
        back(result, out.reshape(batch, outputs, out_pixels))

    return run


def _checked(job: Job, plan: Plan, shape: tuple[int, ...], depth: int, rows: Any = None) -> Any:
    """What `il.prepared` wants. Before the plan runs, the values of its arguments are checked."""
    columns, is_empty = job.weights.columns, 0 in shape
    no_bias, data = np.zeros(columns, np.int32), (job.dtype, (job.zero_point,))

    def run(out: Any, a: Any, b: PackedWeights, bias: Any, how: Any, zeros: Any = None) -> None:
        scales = () if how is None else how._arguments.get((columns, 1)) or how._spread(columns)
        if is_empty:
            return
        reach: Any = data
        if zeros is not None:
            zeros = zeros.take(rows)
            reach = job.dtype, (int(zeros.min()), int(zeros.max()))
        # Comparing is far quicker than finding the extremes.
        if b._checked != (key := (depth, reach, None if bias is None else bias.tobytes())):
            check_sums(b, no_bias if bias is None else bias, depth, *reach)
            b._checked = key
        plan(out, a, b, no_bias if bias is None else bias, scales, zeros)

    return job.scaling.dtype if job.scaling else np.int32, shape, run


_matmul = il.prepared(_convert_matmul, _prepare_matmul)
_conv2d = il.prepared(functools.partial(_convert, "xw", "HWIO"), _prepare_conv2d)
