"""What one core does to one tile of pixels, in the vector unit's instructions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import intrinlab as il
from intrinlab.ascend.core import Core
from intrinlab.ascend.memory import BLOCK_BYTES, Tensor, round_up
from intrinlab.ascend.queues import Queue


class GlobalMemory(NamedTuple):
    """The arrays that all cores share. The pixels are in one row-major line."""

    score: np.ndarray
    mask: np.ndarray
    embedding: np.ndarray
    kernel_label: np.ndarray
    # Totals are float64, so that the order in which tiles arrive is lost in the final rounding.
    embedding_totals: np.ndarray  # for each label: a row of sums, then its count as many times
    score_totals: np.ndarray  # for each label: a sum and a count
    labels: np.ndarray


def padded_channels(channels: int) -> int:
    """Each pixel's embedding starts on a 32-byte block of its own."""
    return round_up(channels, BLOCK_BYTES // 4)


def largest_tile(channels: int, buffer_bytes: int) -> int:
    """How many pixels a worker's tensors can hold. It must agree with `PixelWorker.__init__`."""
    width = padded_channels(channels)
    per_pixel, per_core = 3 * 4 * width + width // 8 + 7 * 4 + 1, (2 * 8 + 4) * width
    return (buffer_bytes - per_core - 16 * BLOCK_BYTES) // per_pixel


class PixelWorker:
    """One `core`'s share of `pixel_group`: its `tiles`, and the two things to do with each.

    `pixel_group` makes it, from the global `memory` and the `squared_threshold`. A kernel decides
    the order of the steps, and where the barriers go.

    >>> def one_pass(core, worker):
    ...     for tile in worker.tiles:
    ...         worker.add_to_means(tile)
    ...         worker.assign(tile)
    >>> ones = np.ones((1, 2))
    >>> arguments = ones, ones, ones[..., None], [[0, 1]], ones, 2, 0.5
    >>> ascend.pixel_group(*arguments, cores=1, tile=1, kernel=one_pass).labels
    array([[0, 1]], dtype=int32)
    """

    def __init__(
        self, core: Core, memory: GlobalMemory, tiles: tuple[range, ...], squared_threshold: Any
    ) -> None:
        self.tiles = tiles
        self._core, self._memory, self._squared_threshold = core, memory, squared_threshold
        self._assigned: list[range] = []
        self._width = width = padded_channels(memory.embedding.shape[1])
        size = len(tiles[0])
        words, flags = round_up(size, BLOCK_BYTES // 4), round_up(size, BLOCK_BYTES)  # once padded
        self._embeddings = core.queue("float32", size * width, name="embedding")
        self._scores = core.queue("float32", words, name="score")
        self._masks = core.queue("uint8", flags, name="mask")
        self._kernel_labels = core.queue("int32", words, name="kernel_label")
        self._results = core.queue("int32", size, name="labels")
        self._matrix = core.alloc("float32", size * width, name="matrix")
        self._spread = core.alloc("int32", size * width, name="spread labels")
        self._bits = core.alloc("uint8", size * width // 8, name="bits")
        self._column = core.alloc("float32", size, name="column")
        self._found = core.alloc("int32", size, name="found")
        self._unseen = core.alloc("int32", size, name="unseen")
        self._flags = core.alloc("int32", size, name="flags")
        self._totals = core.alloc("float64", 2 * width, name="totals")
        self._mean = core.alloc("float32", width, name="mean")
        self._count = core.alloc("float64", 1, name="count")
        self._highest = core.alloc("int32", 1, name="highest")

    def add_to_means(self, tile: range) -> None:
        """Add the embeddings and count of each label's pixels in `tile` to the totals."""
        self._check_tile(tile)
        core, memory, width, totals = self._core, self._memory, self._width, self._totals
        shape, size = (len(tile), width), len(tile) * width
        embedding = self._load(self._embeddings, memory.embedding, tile)
        labels = self._load(self._kernel_labels, memory.kernel_label, tile)
        core.broadcast(self._spread, labels, shape, (len(tile), 1))
        for label in self._each_label(labels, len(tile)):
            core.compare_scalar(self._bits, self._spread, label, "eq", size)
            core.select(self._matrix, self._bits, embedding, 0, size)
            core.sum(totals, self._matrix, shape, axis=0)
            core.broadcast(totals[width:], self._count, (1, width), (1, 1))
            core.atomic_add(memory.embedding_totals[label], totals)
        self._embeddings.free_tensor(embedding)
        self._kernel_labels.free_tensor(labels)

    def assign(self, tile: range) -> None:
        """Label the pixels of `tile` by the totals as they stand now, and add up their scores."""
        self._check_tile(tile)
        core, memory, bits = self._core, self._memory, self._bits
        count = len(tile)
        found = self._lowest_near_label(tile)
        mask = self._load(self._masks, memory.mask, tile)
        core.cast(self._flags, mask, count)
        core.compare_scalar(bits, self._flags, 0, "ne", count)
        core.select(found, bits, found, 0, count)
        self._masks.free_tensor(mask)

        given = self._load(self._kernel_labels, memory.kernel_label, tile)
        labels = self._results.alloc_tensor()
        core.compare_scalar(bits, given, 0, "eq", count)
        core.select(labels, bits, found, given, count)
        self._kernel_labels.free_tensor(given)
        self._add_scores(labels, tile)

        self._results.enque(labels)
        labels = self._results.deque()
        core.data_copy_pad(memory.labels[tile.start : tile.stop], labels, count)
        self._results.free_tensor(labels)
        self._assigned.append(tile)

    def _check_tile(self, tile: Any) -> None:
        if not isinstance(tile, range) or tile not in self.tiles:
            raise il.ArgumentValueError(f"tile must be one of this worker's tiles, not {tile!r}")

    def _load(self, queue: Queue, array: np.ndarray, tile: range) -> Tensor:
        tensor = queue.alloc_tensor()
        self._core.data_copy_pad(tensor, array[tile.start : tile.stop])
        queue.enque(tensor)
        return queue.deque()

    def _each_label(self, labels: Tensor, count: int) -> Iterator[int]:
        """Yield each label in use, with its pixels marked in `_bits` and counted in `_count`."""
        core, unseen, bits = self._core, self._unseen, self._bits
        core.adds(unseen, labels, 0, count)
        while True:
            core.reduce_max(self._highest, unseen, count)
            if not (label := int(self._highest.get_value(0))):
                return
            core.compare_scalar(bits, unseen, label, "eq", count)
            core.select(unseen, bits, 0, unseen, count)
            core.select(self._column, bits, 1, 0, count)
            core.sum(self._count, self._column, (1, count))
            yield label

    def _lowest_near_label(self, tile: range) -> Tensor:
        core, width, matrix, totals = self._core, self._width, self._matrix, self._totals
        count = len(tile)
        shape, size = (count, width), count * width
        embedding = self._load(self._embeddings, self._memory.embedding, tile)
        core.duplicate(self._found, 0, count)
        # Counting down lets a lower label overwrite a higher one.
        for label in range(len(self._memory.embedding_totals) - 1, 0, -1):
            core.data_copy(totals, self._memory.embedding_totals[label])
            if not totals.get_value(width):
                continue
            core.div(totals, totals, totals[width:], width)
            core.cast(self._mean, totals)
            core.broadcast(matrix, self._mean, shape, (1, width))
            core.sub(matrix, embedding, matrix, size)
            core.mul(matrix, matrix, matrix, size)
            core.sum(self._column, matrix, shape)
            core.compare_scalar(self._bits, self._column, self._squared_threshold, "lt", count)
            core.select(self._found, self._bits, label, self._found, count)
        self._embeddings.free_tensor(embedding)
        return self._found

    def _add_scores(self, labels: Tensor, tile: range) -> None:
        core, memory = self._core, self._memory
        count = len(tile)
        score = self._load(self._scores, memory.score, tile)
        for label in self._each_label(labels, count):
            core.select(self._column, self._bits, score, 0, count)
            core.sum(self._totals, self._column, (1, count))
            self._totals.set_value(1, self._count.get_value(0))
            core.atomic_add(memory.score_totals[label], self._totals, 2)
        self._scores.free_tensor(score)
