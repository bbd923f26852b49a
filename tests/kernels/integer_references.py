"""What the integer kernels must give, written from the published formulas, and where they run."""

import itertools

import numpy as np
import pytest
from support import random_values

X86 = ["x86-avx2", "x86-avxvnni", "x86-avx512", "x86-vnni"]
ARM = ["arm64-dot", "arm64-neon", "armv7-neon"]
SIGNS = list(itertools.product(["uint8", "int8"], repeat=2))


def on(target):
    """Keywords that run Arm targets as real machine code, and others in the best way here."""
    return {"target": target, "engine": "emulator" if target in ARM else "auto"}


def on_each(*targets):
    return pytest.mark.parametrize("way", [on(target) for target in targets], ids=targets)


def extreme_values(rng, dtype, shape):
    """Random values, of which a third are the least or the greatest."""
    ends = rng.choice(np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype), shape)
    return np.where(rng.random(shape) < 1 / 3, ends, random_values(rng, dtype, shape))


def matmul(a, b, bias=0, zero_point=0, weight_zero_point=0):
    exact = (np.asarray(a, "int64") - zero_point) @ (np.asarray(b, "int64") - weight_zero_point)
    exact = exact + bias
    assert (exact == exact.astype("int32")).all()
    return exact.astype("int32")


def conv2d(x, w, stride=1, padding=0, dilation=1, bias=0, zero_point=0, groups=1):
    (sy, sx), (dy, dx) = (np.broadcast_to(v, 2) for v in (stride, dilation))
    top, left, bottom, right = np.resize(padding, 4)
    x = np.pad(x.astype("int64") - zero_point, [(0, 0), (top, bottom), (left, right), (0, 0)])
    height, width = x.shape[1] - (len(w) - 1) * dy, x.shape[2] - (w.shape[1] - 1) * dx

    def group(x, w):
        return sum(
            x[:, i * dy :, j * dx :][:, :height:sy, :width:sx] @ w[i, j].astype("int64")
            for i, j in np.ndindex(w.shape[:2])
        )

    sums = list(map(group, np.split(x, groups, 3), np.split(w, groups, 3)))
    return (np.concatenate(sums, 3) + bias).astype("int32")


def wrap(value):
    return (value + 2**31) % 2**32 - 2**31


def scale(x, multiplier, shift, rounding):
    """On Python's integers. The two that round twice follow gemmlowp."""
    if rounding == "single":
        return (x * multiplier + 2 ** (30 - shift)) >> (31 - shift)
    high = min((wrap(x << max(shift, 0)) * multiplier + 2**30) >> 31, 2**31 - 1)
    quotient, remainder = divmod(high, unit := 2 ** max(-shift, 0))
    rounds_a_half_up = rounding == "neon" or high >= 0
    return quotient + (2 * remainder > unit or (2 * remainder == unit and rounds_a_half_up))


def requantize(
    x, multiplier, shift, output_zero_point=0, dtype="int32", clip=None, rounding="single"
):
    operands = (np.asarray(v).astype(object) for v in (x, multiplier, shift))
    values = np.frompyfunc(scale, 4, 1)(*operands, rounding) + output_zero_point
    values = np.asarray(values, "int64")
    values = values.clip(*clip) if clip else values
    return np.asarray(values.clip(np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)
