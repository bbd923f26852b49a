"""`pixel_group` on 640×640×4 with 64 regions, beside vectorized NumPy."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from case import Case, Setting

from intrinlab import kernels

SIZE = 640
DEPTH = 4
REGIONS = 65
THRESHOLD = 0.8


def page() -> tuple[Any, ...]:
    """64 words of 64×24 pixels, each around a labelled core of 48×8."""
    rng = np.random.default_rng(0)
    y, x = np.indices((SIZE, SIZE))
    word = y // 80 * 8 + x // 80 + 1
    down = abs(y % 80 - 39.5)
    across = abs(x % 80 - 39.5)
    mask, core = (down < 12) & (across < 32), (down < 4) & (across < 24)
    contour = core & ((down > 3) | (across > 23))
    centres = rng.normal(0, 3, (REGIONS, DEPTH))
    embedding = (centres[word * mask] + rng.normal(0, 0.2, (SIZE, SIZE, DEPTH))).astype(np.float32)
    score = np.where(mask, 0.9, 0.1).astype(np.float32)
    return score, mask, embedding, (word * core).astype(np.int32), contour, REGIONS, THRESHOLD


def means_of(vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    seeds = np.flatnonzero(labels)
    sums = [np.bincount(labels[seeds], column, REGIONS) for column in vectors[seeds].T]
    sizes = np.bincount(labels[seeds], minlength=REGIONS)
    return (np.stack(sums, 1) / np.maximum(sizes, 1)[:, None]).astype(np.float32)


def finish(score: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return labels.reshape(score.shape), means_of(score.reshape(-1, 1), labels)[:, 0]


def by_frontier(score: Any, mask: Any, embedding: Any, seeds: Any, contour: Any, *_: Any) -> Any:
    vectors = embedding.reshape(-1, DEPTH)
    labels = seeds.flatten()
    free = mask.ravel()
    means = means_of(vectors, labels)
    frontier = np.flatnonzero(contour)
    while len(frontier):
        y, x = np.divmod(frontier, SIZE)
        inside = np.stack([x > 0, x < SIZE - 1, y > 0, y < SIZE - 1], 1)
        others = (frontier[:, None] + [-1, 1, -SIZE, SIZE])[inside]
        owners = labels[frontier].repeat(4)[inside.ravel()]
        is_open = free[others] & (labels[others] == 0)
        others, owners = others[is_open], owners[is_open]
        near = np.square(vectors[others] - means[owners]).sum(1) < THRESHOLD**2
        first = np.sort(np.unique(others[near], return_index=True)[1])
        frontier = others[near][first]
        labels[frontier] = owners[near][first]
    return finish(score, labels)


def by_means(score: Any, mask: Any, embedding: Any, seeds: Any, *_: Any) -> Any:
    vectors = embedding.reshape(-1, DEPTH)
    labels = seeds.flatten()
    means = means_of(vectors, labels)
    pixels = np.flatnonzero(mask.ravel() & (labels == 0))
    columns = vectors[pixels].T.copy()
    found = np.zeros(len(pixels), np.int32)
    for label in range(REGIONS - 1, 0, -1):  # downward, so that the lowest label is left
        gaps = columns - means[label, :, None]
        found[np.einsum("dp,dp->p", gaps, gaps) < THRESHOLD**2] = label
    labels[pixels] = found
    return finish(score, labels)


def cases(setting: Setting) -> Iterator[Case]:
    def ours(method: str) -> Any:
        groups = kernels.pixel_group(*args, method=method, target=setting.target)
        return groups.labels, groups.mean_scores

    args = page()
    for method, numpy in [("grow", by_frontier), ("mean", by_means)]:
        routes = {"vectorized": partial(numpy, *args)}
        yield Case("pixel_group", f"640², {method}", partial(ours, method), numpy(*args), routes)
