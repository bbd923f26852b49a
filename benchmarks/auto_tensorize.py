"""A plain 1024³ matmul under `te.auto_tensorize`, beside the hand-scheduled `matmul_int8`."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from case import Case, Setting
from ceilings import dot_peak, issuing

import intrinlab as il
from intrinlab import kernels, te

SIZE = 1024


def product(layout: str, a: np.ndarray, b: np.ndarray, setting: Setting) -> Case:
    """Packed weights are `[N / 16, K / depth, 16, depth]`, as deep as the instruction is."""
    depth = 2 if setting.peers_saturate else 4
    weights, index = {
        "packed": (
            b.reshape(-1, depth, SIZE // 16, 16).transpose(2, 0, 3, 1),
            lambda k, n: (n // 16, k // depth, n % 16, k % depth),
        ),
        "KN": (b, lambda k, n: (k, n)),
        "NK": (b.T, lambda k, n: (n, k)),
    }[layout]
    A, W = te.placeholder(a.shape, "uint8", "A"), te.placeholder(weights.shape, "int8", "W")
    k = te.reduce_axis((0, SIZE), "k")
    C = te.compute(
        (SIZE, SIZE),
        lambda m, n: te.sum(A[m, k].astype("int32") * W[index(k, n)].astype("int32"), k),
        "C",
    )
    s = te.create_schedule(C.op)
    te.auto_tensorize(s, C, setting.target)
    s[C].parallel(s[C].leaf_axes[0])
    kernel = il.build(s, [A, W, C], setting.target)
    packed = kernels.pack_weights(b, target=setting.target)
    floats = b.astype(np.float32)
    aligned = il.aligned_empty(weights.shape, np.int8)
    out = np.empty((SIZE, SIZE), np.int32)
    aligned[...] = weights
    return Case(
        "auto_tensorize",
        f"1024³, {layout} weights",
        lambda: kernel(a, aligned, out) or out,
        (a.astype(np.float64) @ b).astype(np.int32),
        {"float32": lambda: a.astype(np.float32) @ floats},
        {"`matmul_int8`": lambda: kernels.matmul_int8(a, packed, out=out, target=setting.target)},
        issuing(dot_peak(setting.target), 2 * SIZE**3, setting),
    )


def cases(setting: Setting) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    a = rng.integers(0, 256, (SIZE, SIZE), np.uint8)
    b = rng.integers(-128, 128, (SIZE, SIZE), np.int8)
    return (product(layout, a, b, setting) for layout in ("packed", "KN", "NK"))
