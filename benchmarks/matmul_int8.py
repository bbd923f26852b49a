"""`matmul_int8` beside ONNX Runtime and oneDNN, with weights packed beforehand on all sides.

Without VNNI the peers' usual kernels saturate on full-range weights. An entry whose result is
wrong is still timed, and is reported apart from those that are exact.
"""

from __future__ import annotations

import statistics

import numpy as np
import peers
import torch
from report import SECONDS, THREADS, heading, ratio, row

import intrinlab as il
from intrinlab import bench, isa, kernels

SHAPES = [  # M, N, K
    (1024, 1024, 1024), (128, 768, 768), (128, 3072, 768), (3136, 64, 576), (1, 4096, 4096),
    (64, 64, 64), (197, 1000, 771),
]  # fmt: skip


def instruction_peak() -> bench.Peak:
    """The best rate of the instruction that does the multiplying."""
    native = il.Target("native")
    names = ["vpdpbusd_512", "vpdpbusd_256", "pmaddwd_512", "pmaddwd_256", "sdot_128"]
    return bench.peak(next(x for x in map(isa.lookup, names) if native.supports(x)))


def race(shape: tuple[int, int, int], limit: int, threads: int, peak: bench.Peak) -> list[float]:
    (m, n, k), rng = shape, np.random.default_rng(0)
    a, b = rng.integers(0, 256, (m, k), np.uint8), rng.integers(-limit, limit, (k, n), np.int8)
    expected = (a.astype(np.float64) @ b).astype(np.int32)
    packed, out = kernels.pack_weights(b), np.empty_like(expected)
    others = {
        "ONNX Runtime": peers.onnx_runtime(a, b, threads),
        "ONNX Runtime, uint8 weights": peers.onnx_runtime(a, b, threads, unsigned=True),
        "oneDNN": peers.onednn_linear(a, b),
    }
    if il.Target("native").has("avx512vnni"):  # elsewhere it is a plain loop
        others["torch._int_mm"] = peers.torch_int_mm(a, b)
    wrong = [name for name, run in others.items() if not np.array_equal(run(), expected)]
    result = bench.compare(
        {"ours": lambda: kernels.matmul_int8(a, packed, out=out), **others},
        expected=expected, unchecked=wrong, threads=threads, seconds=SECONDS,
        operations=2 * m * n * k, ceiling=peak,
    )  # fmt: skip
    exact = min((name for name in others if name not in wrong), key=lambda x: result[x].median)
    ratios = [result.speedup("ours", exact), min(result.speedup("ours", x) for x in others)]
    rate = result.rate("ours")
    cells = f"{rate / 1e9:.0f}", f"{rate / result.ceiling:.0%}", exact, *map(ratio, ratios)
    row("×".join(map(str, shape)), *cells)
    return ratios


def main() -> None:
    peak = instruction_peak()
    print(peak, "(the peers can use AMX here)" * il.Target("native").has("amx-int8"))
    for threads in THREADS:
        torch.set_num_threads(threads)
        for label, limit in [("full-range", 128), ("7-bit", 64)]:
            heading(
                f"int8 matmul, {label} weights, {threads} thread(s)",
                "M×N×K", "GOP/s", "of peak", "fastest exact peer", "over it", "over any peer",
            )  # fmt: skip
            ratios = [race(shape, limit, threads, peak) for shape in SHAPES]
            means = map(statistics.geometric_mean, zip(*ratios, strict=True))
            row("geometric mean", "", "", "", *map(ratio, means))


if __name__ == "__main__":
    main()
