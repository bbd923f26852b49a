"""Row sums, softmax and layer norm of 512 rows of 1,024 floats, as a user would write them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
from case import Case, Rival, Setting

import intrinlab as il
from intrinlab import te

ROWS, COLUMNS = 512, 1024
EPSILON = 1e-5
X = te.placeholder((ROWS, COLUMNS), name="X")
k = te.reduce_axis((0, COLUMNS), "k")
rng = np.random.default_rng(0)
x = rng.normal(size=(ROWS, COLUMNS)).astype(np.float32)


def row_by_row(inputs: list[te.Tensor], output: te.Tensor, setting: Setting) -> il.Kernel:
    """One schedule for all three: finish a row while it is in the cache, and vectorize along it."""
    s = te.create_schedule(output.op)
    row = output.op.axis[0]
    for stage in s.stages:
        if stage.leaf_axes:
            if stage is not s[output]:
                stage.compute_at(s[output], row)
            stage.vectorize(stage.leaf_axes[-1])
    if setting.threads > 1:
        s[output].parallel(row)
    return il.build(s, [*inputs, output], setting.target, fast_math=True)


def row_sum(setting: Setting) -> Case:
    total = te.compute((ROWS,), lambda i: te.sum(X[i, k], k), "total")
    kernel = row_by_row([X], total, setting)
    out = np.empty(ROWS, np.float32)
    ones = np.ones(COLUMNS, np.float32)
    source, result = torch.from_numpy(x), torch.empty(ROWS)

    def ours() -> np.ndarray:
        kernel(x, out)
        return out

    return Case(
        "row sum", "512 × 1,024", ours, x.sum(1),
        {"sum": lambda: x.sum(1), "x @ ones": lambda: x @ ones},
        {"PyTorch": Rival(lambda: torch.sum(source, 1, out=result), np.asarray)}, slack=1e-4,
    )  # fmt: skip


def softmax(setting: Setting) -> Case:
    top = te.compute((ROWS,), lambda i: te.max(X[i, k], k), "top")
    raised = te.compute(X.shape, lambda i, j: te.exp(X[i, j] - top[i]), "raised")
    total = te.compute((ROWS,), lambda i: te.sum(raised[i, k], k), "total")
    Y = te.compute(X.shape, lambda i, j: raised[i, j] * (1 / total[i]), "Y")
    kernel = row_by_row([X], Y, setting)
    out, y = np.empty_like(x), np.empty_like(x)
    source, result = torch.from_numpy(x), torch.empty(ROWS, COLUMNS)

    def ours() -> np.ndarray:
        kernel(x, out)
        return out

    def numpy() -> np.ndarray:
        np.exp(np.subtract(x, x.max(1, keepdims=True), out=y), out=y)
        return np.divide(y, y.sum(1, keepdims=True), out=y)

    return Case(
        "softmax", "512 × 1,024", ours, numpy().copy(), {"in place": numpy},
        {"PyTorch": Rival(lambda: torch.softmax(source, 1, out=result), np.asarray)}, slack=1e-6,
    )  # fmt: skip


def layer_norm(setting: Setting) -> Case:
    W, B = (te.placeholder((COLUMNS,), name=name) for name in "WB")
    total = te.compute((ROWS,), lambda i: te.sum(X[i, k], k), "total")

    def centred(i: te.Axis, j: te.Axis) -> il.tir.Expr:
        return X[i, j] - total[i] / COLUMNS

    squares = te.compute((ROWS,), lambda i: te.sum(centred(i, k) ** 2, k), "squares")
    Y = te.compute(
        X.shape,
        lambda i, j: centred(i, j) * te.rsqrt(squares[i] / COLUMNS + EPSILON) * W[j] + B[j],
        "Y",
    )
    kernel = row_by_row([X, W, B], Y, setting)
    w, b = rng.normal(size=(2, COLUMNS)).astype(np.float32)
    out, y = np.empty_like(x), np.empty_like(x)
    source, weight, bias = map(torch.from_numpy, (x, w, b))

    def ours() -> np.ndarray:
        kernel(x, w, b, out)
        return out

    def numpy() -> np.ndarray:
        np.subtract(x, x.mean(1, keepdims=True), out=y)
        np.multiply(y, (np.vecdot(y, y)[:, None] / COLUMNS + EPSILON) ** -0.5, out=y)
        return np.add(np.multiply(y, w, out=y), b, out=y)

    def pytorch() -> torch.Tensor:
        return torch.layer_norm(source, (COLUMNS,), weight, bias, EPSILON)

    return Case(
        "layer norm", "512 × 1,024", ours, numpy().copy(), {"in place": numpy},
        {"PyTorch": Rival(pytorch, np.asarray)}, slack=1e-4,
    )  # fmt: skip


def cases(setting: Setting) -> Iterator[Case]:
    yield row_sum(setting)
    yield softmax(setting)
    yield layer_norm(setting)
