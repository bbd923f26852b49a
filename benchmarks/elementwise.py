"""`exp`, `log` and `requantize` on 65,536 elements, beside NumPy working in place."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from case import Case, Setting
from ceilings import streaming

from intrinlab import kernels

SIZE = 65_536
rng = np.random.default_rng(0)


def maths(name: str, low: float, high: float, setting: Setting) -> Case:
    x = rng.uniform(low, high, SIZE).astype(np.float32)
    out = np.empty(SIZE, np.float32)
    theirs, ours = getattr(np, name), getattr(kernels, name)
    return Case(
        name, "65,536", lambda: ours(x, out=out, target=setting.target), theirs(x),
        {"in place": lambda: theirs(x, out=out)}, ceiling=streaming(x.nbytes, x.nbytes, setting),
    )  # fmt: skip


def requantize(dtype: str, zero_point: int, scale: float | np.ndarray, setting: Setting) -> Case:
    x = rng.integers(-50_000, 50_000, (SIZE // 64, 64), np.int32)
    wide = np.empty(x.shape, np.int64)
    out = np.empty(x.shape, dtype)
    multiplier, shift = kernels.quantize_multiplier(scale)
    factor, right = np.int64(multiplier), 31 - np.int64(shift)
    half = 1 << right - 1
    limits = np.iinfo(dtype)

    def numpy() -> np.ndarray:
        np.multiply(x, factor, out=wide)
        np.right_shift(np.add(wide, half, out=wide), right, out=wide)
        if dtype != "int32":
            np.clip(np.add(wide, zero_point, out=wide), limits.min, limits.max, out=wide)
        out[...] = wide
        return out

    ours = kernels.Requantize(multiplier, shift, output_zero_point=zero_point, dtype=dtype)
    return Case(
        "requantize",
        f"65,536 to {dtype}, " + ("per channel" if np.ndim(scale) else f"scale {scale}"),
        lambda: ours(x, out=out, target=setting.target),
        numpy().copy(),
        {"in place": numpy},
        ceiling=streaming(x.nbytes, out.nbytes, setting),
    )


def cases(setting: Setting) -> Iterator[Case]:
    yield maths("exp", -20, 20, setting)
    yield maths("log", 0.001, 1000, setting)
    yield requantize("uint8", 128, 0.003, setting)
    yield requantize("uint8", 128, rng.uniform(0.001, 0.003, 64), setting)
    yield requantize("int32", 0, 0.3, setting)
    yield requantize("int32", 0, 1.5, setting)
