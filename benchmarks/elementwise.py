"""`exp`, `log` and `requantize` on 65,536 elements, beside NumPy working in place."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from report import SECONDS, heading, ratio, row

from intrinlab import bench, kernels

SIZE = 65_536
rng = np.random.default_rng(0)


def race(label: str, numpy: Callable[[], np.ndarray], ours: Callable[[], np.ndarray]) -> None:
    result = bench.compare({"NumPy": numpy, "ours": ours}, seconds=SECONDS)
    times = (f"{result[name].median * 1e6:.1f}" for name in ("NumPy", "ours"))
    row(label, *times, ratio(result.speedup("ours")))


def maths(name: str, low: float, high: float) -> None:
    x, out = rng.uniform(low, high, SIZE).astype(np.float32), np.empty(SIZE, np.float32)
    theirs, ours = getattr(np, name), getattr(kernels, name)
    race(f"`{name}`", lambda: theirs(x, out=out), lambda: ours(x, out=out))


def requantize(dtype: str, zero_point: int, scale: float | np.ndarray) -> None:
    x = rng.integers(-50_000, 50_000, (SIZE // 64, 64), np.int32)
    wide, out = np.empty(x.shape, np.int64), np.empty(x.shape, dtype)
    multiplier, shift = kernels.quantize_multiplier(scale)
    factor, right = np.int64(multiplier), 31 - np.int64(shift)
    half, limits = 1 << right - 1, np.iinfo(dtype)

    def numpy() -> np.ndarray:
        np.multiply(x, factor, out=wide)
        np.right_shift(np.add(wide, half, out=wide), right, out=wide)
        if dtype != "int32":
            np.clip(np.add(wide, zero_point, out=wide), limits.min, limits.max, out=wide)
        out[...] = wide
        return out

    ours = kernels.Requantize(multiplier, shift, output_zero_point=zero_point, dtype=dtype)
    each = "per channel" if np.ndim(scale) else f"scale {scale}"
    race(f"`requantize` to {dtype}, {each}", numpy, lambda: ours(x, out=out))


def main() -> None:
    heading("65,536 elements, one thread", "kernel", "NumPy, µs", "ours, µs", "speedup")
    maths("exp", -20, 20)
    maths("log", 0.001, 1000)
    requantize("uint8", 128, 0.003)
    requantize("uint8", 128, rng.uniform(0.001, 0.003, 64))
    requantize("int32", 0, 0.3)
    requantize("int32", 0, 1.5)


if __name__ == "__main__":
    main()
