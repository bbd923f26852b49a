"""The GPU kernels beside PyTorch, torchvision and Triton, with every array on the device.

Each result is first held against the CPU's. Without a GPU, `--target opencl --scale 0.01` tries
the script: PyTorch then runs on the CPU, and the times mean nothing.
"""

from __future__ import annotations

import argparse
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gpu_product
import numpy as np
import torch
import torchvision
import triton_peers
from scenes import clustered_boxes
from tables import number, print_table

import intrinlab as il
from intrinlab import bench, kernels

rng = np.random.default_rng(0)
TORCH_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Job(NamedTuple):
    """Everyone is called with `arrays`. `judged` picks from our result what the peers also give."""

    label: str
    arrays: list[np.ndarray]
    ours: Callable[..., Any]
    peers: dict[str, Callable[..., Any]]
    judged: Callable[[Any], np.ndarray] = lambda result: result
    tolerance: float = 0


def sorts(scale: float) -> Iterator[Job]:
    n = int(1_000_000 * scale)
    scores = rng.normal(size=n).astype(np.float32)
    peers = {"torch.sort": lambda x: torch.sort(x, descending=True, stable=True).indices}
    yield Job(f"`sort_scores`, {n:,}", [scores], kernels.sort_scores, peers, lambda x: x[1])
    for name, ordered in {"random": scores, "rising": np.sort(scores)}.items():
        yield Job(
            f"`top_k`, 300 of {n:,}, {name}", [ordered], lambda x: kernels.top_k(x, 300),
            {"torch.topk": lambda x: torch.topk(x, 300).values}, lambda result: result[0],
        )  # fmt: skip


def boxes(scale: float) -> Iterator[Job]:
    for n in (20 * max(1, int(objects * scale)) for objects in (50, 300, 1500)):
        ours = functools.partial(kernels.nms, iou_threshold=0.5)
        peers = {"torchvision": functools.partial(torchvision.ops.nms, iou_threshold=0.5)}
        yield Job(f"`nms`, {n:,} boxes", list(clustered_boxes(rng, n)), ours, peers)
    data = rng.random((8, int(25_200 * scale), 6), np.float32)
    yield Job(
        f"`get_valid_counts`, {data.shape}", [data], lambda x: kernels.get_valid_counts(x, 0.9),
        {"boolean indexing": lambda x: x[(x[..., 1] > 0.9) & (x[..., 0] >= 0)]},
        lambda result: result[1][result[2] >= 0],
    )  # fmt: skip


def elementwise(scale: float) -> Iterator[Job]:
    n = int(2**26 * scale)
    x, y = rng.random((2, n), np.float32) + 0.5
    peers = {"torch.lt": torch.lt, "Triton": triton_peers.less}
    yield Job(f"`logic.less`, {n:,}", [x, y], kernels.logic.less, peers)
    yield Job(f"`exp`, {n:,}", [x], kernels.exp, {"torch.exp": torch.exp}, tolerance=1e-6)
    yield Job(f"`log`, {n:,}", [x], kernels.log, {"torch.log": torch.log}, tolerance=1e-6)
    multiplier, shift = kernels.quantize_multiplier(0.003)
    how = kernels.Requantize(multiplier, shift, dtype="int8")
    peer = functools.partial(triton_peers.requantize, multiplier=multiplier, shift=shift)
    totals = rng.integers(-50_000, 50_000, n, np.int32)
    yield Job(f"`requantize`, {n:,}", [totals], how, {"Triton": peer})


SUITES = {"sorts": sorts, "boxes": boxes, "elementwise": elementwise}


def on_host(result: Any) -> Any:
    return tuple(map(on_host, result)) if isinstance(result, tuple) else result.numpy()


def check(job: Job, ours: Callable[[], Any], peers: dict[str, Callable[[], Any]]) -> None:
    """Ours must equal the CPU's in every array, and the peers' in the one that they give."""
    expected, got = job.ours(*job.arrays), on_host(ours())
    pairs = zip(got, expected, strict=True) if isinstance(got, tuple) else [(got, expected)]
    results = [("ours", *pair) for pair in pairs]
    results += [(name, peer().cpu().numpy(), job.judged(expected)) for name, peer in peers.items()]
    for name, found, wanted in results:
        label = f"{job.label}: {name}"
        if job.tolerance:
            np.testing.assert_allclose(found, wanted, job.tolerance, err_msg=label)
        else:
            np.testing.assert_array_equal(found, wanted, label)


def measure(job: Job, target: str, seconds: float) -> list[str]:
    ours = functools.partial(job.ours, *(il.to_device(x, target) for x in job.arrays))
    tensors = [torch.from_numpy(x).to(TORCH_DEVICE) for x in job.arrays]
    peers = {name: functools.partial(peer, *tensors) for name, peer in job.peers.items()}
    check(job, ours, peers)
    entries = {"ours": ours, **peers}
    result = bench.compare(entries, unchecked=list(entries), seconds=seconds)
    ratios = (f"{number(result.speedup('ours', name))} × {name}" for name in peers)
    return [job.label, number(result["ours"].median * 1e6), ", ".join(ratios)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=["cuda", "opencl"], default="cuda")
    suites = [*SUITES, "product"]
    parser.add_argument("--suites", nargs="+", choices=suites, default=suites)
    parser.add_argument("--scale", type=float, default=1, help="of the arrays' sizes")
    parser.add_argument("--seconds", type=float, default=1, help="for each entry of a race")
    options = parser.parse_args()
    if not il.Target(options.target).runs_here:
        parser.error(f"there is no {options.target} device")
    jobs = (job for name in SUITES if name in options.suites for job in SUITES[name](options.scale))
    rows = [measure(job, options.target, options.seconds) for job in jobs]
    if "product" in options.suites:
        rows += gpu_product.rows(options.target, options.scale, options.seconds)
    place = torch.cuda.get_device_name() if TORCH_DEVICE == "cuda" else "the CPU"
    print(f"\nintrinlab on {options.target}, and PyTorch {torch.__version__} on {place}")
    print_table(["Kernel", "µs", "Speed"], *rows)


if __name__ == "__main__":
    main()
