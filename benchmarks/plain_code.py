"""What plain code pays: a clamped blur beside a padded one, a checked loop beside a bare one."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from case import Case, Run, Setting

import intrinlab as il
from intrinlab import te

rng = np.random.default_rng(0)


def bound(kernel: il.Kernel, *arrays: np.ndarray) -> Run:
    return lambda: kernel(*arrays) or arrays[-1]


def blur(image: np.ndarray, side: int, read: Callable[..., object], setting: Setting) -> Run:
    X = te.placeholder(image.shape, name="X")
    Y = te.compute(
        (side, side), lambda y, x: sum(read(X, y + i, x + j) for i, j in np.ndindex(3, 3)) / 9, "Y"
    )
    s = te.create_schedule(Y.op)
    s[Y].vectorize(Y.op.axis[1])
    if setting.threads > 1:
        s[Y].parallel(Y.op.axis[0])
    return bound(il.build(s, [X, Y], setting.target), image, np.empty((side, side), np.float32))


def clamped_blur(side: int, setting: Setting) -> Case:
    image = rng.random((side, side), np.float32)

    def clamped(X: te.Tensor, y: object, x: object) -> object:
        return X[te.min(te.max(y - 1, 0), side - 1), te.min(te.max(x - 1, 0), side - 1)]

    def numpy() -> np.ndarray:
        padded = np.pad(image, 1, "edge")
        return sum(padded[i : i + side, j : j + side] for i, j in np.ndindex(3, 3)) / 9

    return Case(
        "clamped blur", f"3×3 on {side}²", blur(image, side, clamped, setting), numpy(),
        {"slices": numpy},
        {"on a padded image": blur(np.pad(image, 1, "edge"), side, lambda X, *at: X[at], setting)},
    )  # fmt: skip


def checked_product(setting: Setting, size: int = 512) -> Case:
    """Only a checked kernel looks out for an interrupt."""
    a = rng.integers(0, 256, (size, size), np.uint8)
    b = rng.integers(-128, 128, (size, size), np.int8)
    A, B = te.placeholder(a.shape, "uint8", "A"), te.placeholder(b.shape, "int8", "B")
    k = te.reduce_axis((0, size), "k")
    C = te.compute(a.shape, lambda m, n: te.sum(A[m, k].astype("int32") * B[k, n], k), "C")
    s = te.create_schedule(C.op)
    te.auto_tensorize(s, C, setting.target)
    if setting.threads > 1:
        s[C].parallel(s[C].leaf_axes[0])
    out = np.empty(a.shape, np.int32)
    checked, bare = (
        bound(il.build(s, [A, B, C], setting.target, checked=x), a, b, out) for x in (True, False)
    )
    return Case(
        "interruptible product", f"{size}³", checked, (a.astype(float) @ b).astype(np.int32),
        {"float32": lambda: a.astype(np.float32) @ b.astype(np.float32)},
        {"`checked=False`": bare},
    )  # fmt: skip


def cases(setting: Setting) -> Iterator[Case]:
    yield from (clamped_blur(side, setting) for side in (256, 1024))
    yield checked_product(setting)
