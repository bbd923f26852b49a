"""What a second thread gives a kernel, beside what it gives a loop that touches no memory.

Cloud cores are shared, so each figure is the best of several rounds.
"""

from __future__ import annotations

import copy
import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from case import Run
from ceilings import dot_peak
from tables import number, print_table

import intrinlab as il
from intrinlab import bench, kernels

ROUNDS = 30
SHAPES = [  # M, N, K
    (2048, 2048, 2048), (1024, 1024, 1024), (128, 3072, 768), (208, 208, 208), (128, 128, 128),
    (64, 64, 64), (8, 64, 64),
]  # fmt: skip


def row(label: str, runs: dict[int, Run]) -> list[str]:
    best = dict.fromkeys(runs, math.inf)
    for _ in range(ROUNDS):
        for threads, run in runs.items():
            il.set_num_threads(threads)
            best[threads] = min(best[threads], bench.time(run, seconds=0.05).median)
    return [label, *(number(x * 1e6) for x in best.values()), number(best[1] / best[2])]


def matmul(m: int, n: int, k: int) -> list[str]:
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 256, (m, k), np.uint8), rng.integers(-128, 128, (k, n), np.int8)
    out = np.empty((m, n), np.int32)
    run = partial(kernels.matmul_int8, a, kernels.pack_weights(b), out=out)
    cells = row(f"`matmul_int8`, {m}×{n}×{k}", {1: run, 2: run})
    np.testing.assert_array_equal(out, a.astype(np.float64) @ b)
    return cells


def others() -> list[list[str]]:
    rng = np.random.default_rng(0)
    scores, data = rng.normal(size=10**6).astype(np.float32), rng.random((8, 25_200, 6), np.float32)
    rows, positive, out = scores[:65_536].reshape(16, -1), abs(scores), np.empty_like(scores)
    runs: dict[str, Run] = {
        "`sort_scores`, a million": partial(kernels.sort_scores, scores),
        "`sort_scores`, 16 rows of 4,096": partial(kernels.sort_scores, rows),
        "`get_valid_counts`, (8, 25200, 6)": partial(kernels.get_valid_counts, data, 0.9),
        "`exp`, a million": partial(kernels.exp, scores, out=out),
        "`log`, a million": partial(kernels.log, positive, out=out),
    }
    for run in runs.values():
        il.set_num_threads(1)
        alone = copy.deepcopy(run())
        il.set_num_threads(2)
        np.testing.assert_equal(run(), alone)
    return [row(label, {1: run, 2: run}) for label, run in runs.items()]


def control() -> list[str]:
    def work(peak: bench.Peak) -> None:
        for _ in range(50):
            peak.run()

    peaks = [dot_peak.__wrapped__("native") for _ in range(2)]  # uncached, so they share no memory
    with ThreadPoolExecutor(2) as pool:
        runs = {1: lambda: list(map(work, peaks)), 2: lambda: list(pool.map(work, peaks))}
        return row("the peak loop", runs)


if __name__ == "__main__" and il.get_num_threads() > 1:
    heads = ["Work", "1 thread, µs", "2 threads, µs", "Speedup"]
    print_table(heads, control(), *(matmul(*shape) for shape in SHAPES), *others())
