"""`kernels.logic` beside NumPy, both writing into an array that exists."""

from __future__ import annotations

import numpy as np
from report import SECONDS, heading, ratio, row

from intrinlab import bench, kernels

MILLION = (1_000_000,)
CASES = [  # operator, dtype, shapes
    ("less", "float32", MILLION, MILLION),
    ("logical_xor", "float32", MILLION, MILLION),
    ("less", "float16", MILLION, MILLION),
    ("less", "float32", (200_000, 3), (3,)),
    ("less", "float32", (1000,), (1000,)),
]


def race(name: str, dtype: str, *shapes: tuple[int, ...]) -> None:
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-2, 3, shape).astype(dtype) for shape in shapes)
    theirs, ours, out = getattr(np, name), getattr(kernels.logic, name), np.empty(a.shape, bool)
    entries = {"NumPy": lambda: theirs(a, b, out=out), "ours": lambda: ours(a, b, out=out)}
    result = bench.compare(entries, seconds=SECONDS)
    times = (f"{result[entry].median * 1e6:,.1f}" for entry in entries)
    row(f"`{name}`", dtype, f"{a.shape} and {b.shape}", *times, ratio(result.speedup("ours")))


if __name__ == "__main__":
    heading("Logic, one thread", "operator", "dtype", "shapes", "NumPy, µs", "ours, µs", "speedup")
    for case in CASES:
        race(*case)
