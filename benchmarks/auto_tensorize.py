"""A plain 1024³ matmul under `te.auto_tensorize`, beside the hand-scheduled `matmul_int8`."""

from __future__ import annotations

import numpy as np
from report import SECONDS, heading, ratio, row

import intrinlab as il
from intrinlab import bench, kernels, te

SIZE = 1024


def race(layout: str, a: np.ndarray, b: np.ndarray, depth: int = 0) -> None:
    """With a `depth`, the weights are `[N / 16, K / depth, 16, depth]`."""
    weights = b.T if layout == "NK" else b
    if depth:
        weights = b.reshape(-1, depth, SIZE // 16, 16).transpose(2, 0, 3, 1)
    A, W = te.placeholder(a.shape, "uint8", "A"), te.placeholder(weights.shape, "int8", "W")
    k = te.reduce_axis((0, SIZE), "k")

    def element(m: te.Axis, n: te.Axis) -> object:
        index = (
            (n // 16, k // depth, n % 16, k % depth)
            if depth
            else {"KN": (k, n), "NK": (n, k)}[layout]
        )
        return te.sum(A[m, k].astype("int32") * W[index].astype("int32"), k)

    C = te.compute((SIZE, SIZE), element, "C")
    s = te.create_schedule(C.op)
    report = te.auto_tensorize(s, C)
    kernel, packed = il.build(s, [A, W, C]), kernels.pack_weights(b)
    aligned = il.aligned_empty(weights.shape, np.int8)
    aligned[...] = weights
    entries = {
        "library": lambda out: kernels.matmul_int8(a, packed, out=out),
        "automatic": lambda out: kernel(a, aligned, out),
    }
    out = np.empty((SIZE, SIZE), np.int32)
    result = bench.compare(entries, out, seconds=SECONDS, operations=2 * SIZE**3)
    rate = f"{result.rate('automatic') / 1e9:.0f}"
    row(layout, f"`{report.instruction.name}`", rate, ratio(result.speedup("automatic")))


def main() -> None:
    rng = np.random.default_rng(0)
    a, b = (
        rng.integers(0, 256, (SIZE, SIZE), np.uint8),
        rng.integers(-128, 128, (SIZE, SIZE), np.int8),
    )
    heading("`auto_tensorize`, one thread", "weights", "instruction", "GOP/s", "of `matmul_int8`")
    for depth in (2, 4):
        race(f"packed by {depth}", a, b, depth)
    for layout in ("KN", "NK"):
        race(layout, a, b)


if __name__ == "__main__":
    main()
