"""`sort_scores` and `top_k` on float32, beside NumPy and PyTorch."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from case import Case, Rival, Setting
from ceilings import streaming

from intrinlab import kernels

rng = np.random.default_rng(0)


def packed_keys(scores: np.ndarray) -> np.ndarray:
    """NumPy's best trick: sort the bits of each score with its index beneath them."""
    bits = scores.view(np.int32)
    keys = (bits ^ (~bits >> 31 & 0x7FFFFFFF)).view(np.uint32).astype(np.uint64)
    keys <<= 32
    keys |= np.arange(len(scores), dtype=np.uint64)
    keys.sort()
    return (keys & 0xFFFFFFFF).view(np.int64)


def sort(label: str, batch: np.ndarray, setting: Setting) -> Case:
    """An unstable sort orders ties as it likes, so the rivals are judged by the scores."""

    def scores_at(indices: Any) -> np.ndarray:
        return np.take_along_axis(batch, np.asarray(indices), 1)

    order = np.argsort(-batch, kind="stable")
    tensor = torch.from_numpy(batch)
    np.testing.assert_array_equal(kernels.sort_scores(batch, target=setting.target)[1], order)
    return Case(
        "sort_scores",
        label,
        lambda: kernels.sort_scores(batch, target=setting.target)[0],
        scores_at(order),
        {
            "argsort": Rival(lambda: np.argsort(batch)[:, ::-1], scores_at),
            "packed keys": Rival(lambda: [packed_keys(row) for row in batch], scores_at),
        },
        {"PyTorch": lambda: torch.sort(tensor, descending=True, stable=True).values},
    )


def best_few(label: str, scores: np.ndarray, setting: Setting) -> Case:
    tensor = torch.from_numpy(scores)
    return Case(
        "top_k",
        f"300 of a million, {label}",
        lambda: kernels.top_k(scores, 300, target=setting.target)[0],
        np.sort(scores)[::-1][:300],
        {"argpartition": lambda: np.sort(scores[np.argpartition(scores, -300)[-300:]])[::-1]},
        {"PyTorch": lambda: torch.topk(tensor, 300).values},
        streaming(scores.nbytes, 0, setting),
    )


def cases(setting: Setting) -> Iterator[Case]:
    # A sort that branches would learn one small input by heart, so each call takes several.
    yield sort("16 rows of 4,096", rng.normal(size=(16, 4096)).astype(np.float32), setting)
    yield sort("65,536", rng.normal(size=(1, 65_536)).astype(np.float32), setting)
    scores = rng.normal(size=(1, 1_000_000)).astype(np.float32)
    orders = {"random": scores, "rising": np.sort(scores), "falling": -np.sort(scores)}
    for name, batch in (orders | {"equal": np.ones_like(scores)}).items():
        yield sort(f"a million, {name}", batch, setting)
    for name in ("random", "rising"):
        yield best_few(name, orders[name][0], setting)
