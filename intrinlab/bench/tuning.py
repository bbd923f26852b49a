"""Times the ways that `auto_tensorize` finds, in the order of its estimates."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab import te, tir
from intrinlab.bench.fairness import Conditions
from intrinlab.bench.sweep_result import Sweep
from intrinlab.bench.sweeping import run_sweep
from intrinlab.bench.timing import check_positive
from intrinlab.errors import check_type

_MOST_SECONDS_EACH = 0.1
_MOST_CANDIDATES = 1000


def tune(
    T: te.Tensor,
    args: Sequence[Any],
    target: str | il.Target = "native",
    *,
    seconds: float = 10.0,
    arrays: Sequence[Any] | None = None,
    progress: bool = True,
) -> Sweep:
    """Build, check and time `te.auto_tensorize`'s ways to compute `T`, for about `seconds`.

    `args` and `target` are those of `il.build`. Each kernel is held against the unscheduled
    definition, on random values or on `arrays`, which has one for each of `args` and is needed if a
    size is symbolic. `progress` shows a bar.

    The `Sweep` has the fastest `.kernel`, and `.best["candidate"].apply(s)` gives its schedule.

    >>> A, k = te.placeholder((8, 32), "int16", "A"), te.reduce_axis((0, 32))
    >>> C = te.compute((8,), lambda i: te.sum(A[i, k].astype("int32") * A[0, k], k), "C")
    >>> bench.tune(C, [A, C], "x86-avx2", seconds=0.01, progress=False).kernel
    <kernel kernel(A: int16[8, 32], C: int32[8]), ...>
    """
    start = time.perf_counter()
    check_type("T", T, te.Tensor, "a tensor")
    check_type("args", args, list | tuple, "a list of tensors")
    check_type("arrays", arrays, list | tuple | None, "a list of arrays")
    check_type("progress", progress, bool, "True or False")
    check_positive("seconds", seconds)
    is_output = [isinstance(x, te.Tensor) and bool(x.op.input_tensors) for x in args]
    outputs = [x for x, wanted in zip(args, is_output, strict=True) if wanted]
    if not outputs:
        raise il.ArgumentValueError(f"args must hold {T.name}, or a tensor computed from it")
    report = te.auto_tensorize(te.create_schedule(outputs), T, target)
    candidates = [report.chosen, *report.candidates][:_MOST_CANDIDATES]
    rng = np.random.default_rng(0)
    values = [_random(x, rng) for x in args] if arrays is None else list(arrays)
    if len(values) != len(args):
        raise il.ArgumentValueError(f"arrays must hold {len(args)} values, not {len(values)}")
    # The caller's own outputs are left alone.
    values = [_blank(x) if fresh else x for x, fresh in zip(values, is_output, strict=True)]
    results = [x for x, wanted in zip(values, is_output, strict=True) if wanted]
    il.build(te.create_schedule(outputs), args, auto_vectorize=True)(*values)
    kernels = {}

    def make_kernel(candidate: Any) -> Callable[[], Any]:
        s = te.create_schedule(outputs)
        candidate.apply(s)
        kernel = kernels[candidate] = il.build(s, args, target)

        def run() -> list[np.ndarray]:
            kernel(*values)
            return results

        return run

    each = min(_MOST_SECONDS_EACH, seconds / 20)
    conditions = Conditions((), 1, each, results, None, None, "that of the unscheduled definition")
    grid = {"candidate": candidates}
    swept = run_sweep(make_kernel, grid, conditions, True, progress, deadline=start + seconds)
    tried = [x for x in swept.variants if x.status != "not run"]
    variants = [replace(x, kernel=kernels.get(x.parameters["candidate"])) for x in tried]
    grid = {"candidate": [x.parameters["candidate"] for x in tried]}
    return replace(swept, grid=grid, variants=tuple(variants))


def _blank(array: Any) -> np.ndarray:
    like = il.as_array("each of arrays", array)
    return il.aligned_empty(like.shape, like.dtype)


def _random(tensor: Any, rng: np.random.Generator) -> np.ndarray:
    """Integers of any value, and floats of one sign, so that the order of a sum matters little."""
    if not isinstance(tensor, tir.Buffer) or any(size.variables for size in tensor.shape):
        raise il.ArgumentValueError(
            "arrays is needed where args has a symbolic size or a scalar: give one value for each"
        )
    array = il.aligned_empty([int(size) for size in tensor.array_shape], tensor.dtype.numpy)
    if tensor.dtype.is_float:
        array[...] = rng.random(array.shape)
    else:
        array[...] = rng.integers(*tensor.dtype.limits, array.shape, array.dtype, endpoint=True)
    return array
