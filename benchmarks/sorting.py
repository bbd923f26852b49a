"""`sort_scores` and `top_k` on float32, beside NumPy and PyTorch."""

from __future__ import annotations

import numpy as np
import torch
from report import SECONDS, heading, ratio, row

from intrinlab import bench, kernels

rng = np.random.default_rng(0)


def packed_keys(scores: np.ndarray) -> np.ndarray:
    """NumPy's best trick: sort the bits of each score with its index beneath them."""
    bits = scores.view(np.int32)
    keys = (bits ^ (~bits >> 31 & 0x7FFFFFFF)).view(np.uint32).astype(np.uint64)
    keys <<= 32
    keys |= np.arange(len(scores), dtype=np.uint64)
    keys.sort()
    return (keys & 0xFFFFFFFF).view(np.int64)


def sorts() -> None:
    heading(
        "Sorting random scores, one thread",
        "scores", "ours, µs", "over `np.argsort`", "over packed keys", "slowest order, over random",
    )  # fmt: skip
    for n in (4096, 65_536, 1_000_000):
        # A sort that branches would learn one small input by heart, so each call takes several.
        batch = rng.normal(size=(max(1, 65_536 // n), n)).astype(np.float32)
        expected = np.argsort(-batch, kind="stable")
        entries = {
            "ours": lambda x: kernels.sort_scores(x)[1],
            "argsort": np.argsort,
            "packed": lambda x: [packed_keys(each) for each in x],
        }
        np.testing.assert_array_equal(packed_keys(batch[0]), expected[0])
        orders = {"rising": np.sort(batch), "falling": -np.sort(batch), "equal": 0 * batch + 1}
        for name, x in orders.items():
            np.testing.assert_array_equal(kernels.sort_scores(x)[1], np.argsort(-x, kind="stable"))
            entries[name] = lambda _, x=x: kernels.sort_scores(x)[1]
        result = bench.compare(
            entries, batch, expected=expected, unchecked=[*entries][1:], seconds=SECONDS
        )
        speedups = [result.speedup("ours", name) for name in ("argsort", "packed")]
        slowest = max(result.speedup("ours", name) for name in orders)
        micros = result["ours"].median / len(batch) * 1e6
        row(f"{n:,}", f"{micros:,.0f}", *map(ratio, [*speedups, slowest]))


def best_few() -> None:
    scores = rng.normal(size=1_000_000).astype(np.float32)
    tensor, rising = torch.from_numpy(scores), np.sort(scores)
    torch.set_num_threads(1)

    def partitioned() -> np.ndarray:
        return np.sort(scores[np.argpartition(scores, -300)[-300:]])[::-1]

    entries = {
        "`top_k`": lambda: kernels.top_k(scores, 300)[0],
        "`torch.topk`": lambda: torch.topk(tensor, 300).values,
        "`np.argpartition`": partitioned,
        "`top_k` of rising scores": lambda: kernels.top_k(rising, 300)[0],
        "`sort_scores`": lambda: kernels.sort_scores(scores)[0][:300],
    }
    result = bench.compare(entries, expected=rising[::-1][:300], tolerance=0, seconds=SECONDS)
    heading("The top 300 of a million, one thread", "entry", "ms", "times as long")
    for name in entries:
        row(name, f"{result[name].median * 1e3:.2f}", ratio(result.speedup("`top_k`", name)))


if __name__ == "__main__":
    sorts()
    best_few()
