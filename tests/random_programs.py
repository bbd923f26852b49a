"""Small computations, their NumPy answers, and random schedules for them."""

import contextlib
from typing import NamedTuple

import numpy as np

import intrinlab as il
from intrinlab import te


class Program(NamedTuple):
    tensors: list  # the inputs, and then the output
    arrays: list
    expected: np.ndarray


def _sizes(rng, count):
    """Ragged sizes, and for each either itself or a variable."""
    values = [int(rng.choice([1, 2, 3, 4, 5, 7, 8, 9])) for _ in range(count)]
    return values, [te.var(f"n{i}") if rng.random() < 0.4 else v for i, v in enumerate(values)]


def _data(rng, *shape):
    return rng.integers(-100, 100, shape, dtype=np.int32)


def matmul_with_bias(rng):
    (m, n, depth), (M, N, K) = _sizes(rng, 3)
    A, B = te.placeholder((M, K), "int32", "A"), te.placeholder((K, N), "int32", "B")
    k = te.reduce_axis((0, K), "k")
    doubled = te.compute((K, N), lambda i, j: B[i, j] * 2, "doubled")
    C = te.compute((M, N), lambda i, j: te.sum(A[i, k] * doubled[k, j], axis=k), "C")
    D = te.compute((M, N), lambda i, j: te.max(C[i, j], 0) + j.astype("int32"), "D")
    a, b = _data(rng, m, depth), _data(rng, depth, n)
    return Program([A, B, D], [a, b], np.maximum(a @ (b * 2), 0) + np.arange(n))


def padded_pooling(rng):
    (h, w), (H, W) = _sizes(rng, 2)
    A = te.placeholder((H, W), "int32", "A")
    padded = te.compute(
        (H + 2, W + 2),
        lambda y, x: te.if_then_else(te.all(y >= 1, y <= H, x >= 1, x <= W), A[y - 1, x - 1], -7),
        "padded",
    )
    dy, dx = te.reduce_axis((0, 3), "dy"), te.reduce_axis((-1, 2), "dx")
    B = te.compute((H, W), lambda y, x: te.max(padded[y + dy, x + 1 + dx], axis=[dy, dx]), "B")
    a = _data(rng, h, w)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(a, 1, constant_values=-7), (3, 3))
    return Program([A, B], [a], windows.max(axis=(2, 3)))


def shared_and_flipped(rng):
    (m, n), (M, N) = _sizes(rng, 2)
    A = te.placeholder((M, N), "int32", "A")
    B = te.compute((M, N), lambda i, j: A[i, j] // 3, "B")
    C = te.compute((N, M), lambda j, i: B[M - 1 - i, j] - B[i, j // 2], "C")
    D = te.compute((N, M), lambda j, i: te.if_then_else(C[j, i] > 0, B[i, j], C[j, i] % 5), "D")
    a = _data(rng, m, n)
    b = a // 3
    c = (b[::-1] - b[:, np.arange(n) // 2]).T
    return Program([A, D], [a], np.where(c > 0, b.T, c % 5))


def strided_sum_with_condition(rng):
    (m, n), (M, N) = _sizes(rng, 2)
    A = te.placeholder((M, N), "int32", "A")
    flat = te.compute((M * N,), lambda p: A[p // N, p % N] + 1, "flat")
    k = te.reduce_axis((0, M), "k")
    B = te.compute(
        (N, 2), lambda j, side: te.sum(flat[k * N + j], axis=k, where=k % 2 == side), "B"
    )
    a = _data(rng, m, n)
    return Program([A, B], [a], np.stack([(a + 1)[side::2].sum(0) for side in (0, 1)], axis=1))


COMPUTATIONS = [matmul_with_bias, padded_pooling, shared_and_flipped, strided_sum_with_condition]


def _pick(rng, items):
    return items[rng.integers(len(items))]


def _reshape_loops(rng, stage):
    for _ in range(rng.integers(4)):
        axes, action = stage.leaf_axes, rng.random()
        with contextlib.suppress(il.ScheduleError):
            if action < 0.5:
                size = {_pick(rng, ["factor", "factor", "nparts"]): int(rng.integers(1, 6))}
                stage.split(_pick(rng, axes), tail=_pick(rng, ["auto", "guard", "peel"]), **size)
            elif action < 0.7 and len(axes) > 1:
                first = rng.integers(len(axes) - 1)
                stage.fuse(axes[first], axes[first + 1])
            else:
                stage.reorder(*(axes[i] for i in rng.permutation(len(axes))))


def _mark_loops(rng, stage):
    def virtual_thread(axis):
        stage.bind(axis, te.thread_axis(_pick(rng, ["vthread", "cthread"])))

    chances = {stage.vectorize: 0.6, stage.unroll: 0.25, stage.parallel: 0.2, virtual_thread: 0.12}
    for mark, chance in chances.items():
        innermost = mark == stage.vectorize and rng.random() < 0.7
        if rng.random() < chance:
            with contextlib.suppress(il.ScheduleError):
                mark(stage.leaf_axes[-1] if innermost else _pick(rng, stage.leaf_axes))


def random_schedule(rng, output):
    """Any primitives at all. Lowering refuses some of the results, which is part of the test."""
    s = te.create_schedule(output.op)
    computed = [stage for stage in s.stages if stage.op.axis]
    if rng.random() < 0.25:
        s.cache_write(_pick(rng, computed).op.output(0), "local")
    if rng.random() < 0.25:
        reader = _pick(rng, computed)
        s.cache_read(_pick(rng, reader.op.input_tensors), "local", [reader.op])
    placed = []
    for stage in reversed([stage for stage in s.stages if stage.op.axis]):
        choice = rng.random() if placed else 1
        if choice < 0.2 and not stage.op.reduce_axis:
            stage.compute_inline()
            continue
        if choice < 0.75:
            parent = placed[-1] if rng.random() < 0.7 else _pick(rng, placed)
            stage.compute_at(parent, _pick(rng, parent.leaf_axes))
        _reshape_loops(rng, stage)
        _mark_loops(rng, stage)
        placed.append(stage)
    return s
