"""`pixel_group` on many cores: the host's tiling, the kernel, and the launch."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab.ascend.chips import CHIPS
from intrinlab.ascend.core import MOST_CORES, Core, launch
from intrinlab.ascend.pixel_worker import GlobalMemory, PixelWorker, largest_tile, padded_channels
from intrinlab.errors import check_integer, check_type
from intrinlab.kernels.detection.pixel_inputs import PixelGroups, PixelInputs, check_pixel_inputs

_CHIP = CHIPS[2201]  # the one that the vendor's operator is written for


def tile_pixels(pixels: int, cores: int, tile: int) -> list[tuple[range, ...]]:
    """Share `pixels` among `cores`, and return the tiles of each core that has any, as ranges.

    The shares differ by at most one pixel, with the larger first. Each range has `tile` pixels, but
    for a core's last.

    >>> ascend.tile_pixels(5, cores=2, tile=2)
    [(range(0, 2), range(2, 3)), (range(3, 5),)]
    """
    pixels = check_integer("pixels", pixels, 0, 2**62)
    cores = check_integer("cores", cores, 1, MOST_CORES)
    tile = check_integer("tile", tile, 1, 2**62)
    each, left_over = divmod(pixels, cores)
    starts = [number * each + min(number, left_over) for number in range(min(cores, pixels) + 1)]
    shares = [range(start, stop) for start, stop in itertools.pairwise(starts)]
    return [tuple(share[i : i + tile] for i in range(0, len(share), tile)) for share in shares]


def two_passes(core: Core, worker: PixelWorker) -> Iterator[Core]:
    """Every mean is complete before any pixel is assigned, so the tiling cannot matter."""
    for tile in worker.tiles:
        worker.add_to_means(tile)
    yield core.sync_all()
    for tile in worker.tiles:
        worker.assign(tile)


def pixel_group(
    score: Any,
    mask: Any,
    embedding: Any,
    kernel_label: Any,
    kernel_contour: Any,
    kernel_region_num: int,
    distance_threshold: float,
    cores: int = 48,
    *,
    tile: int | None = None,
    kernel: Callable[[Core, PixelWorker], Any] = two_passes,
) -> PixelGroups:
    """Give each unlabelled pixel in `mask` the lowest label whose mean embedding is near enough.

    `score`, `embedding`, `kernel_label`, `kernel_region_num`, `distance_threshold` and the result
    are as for `kernels.pixel_group`. `kernel_contour` is checked and, as on the device, not used.
    Each of the `cores` runs `kernel(core, worker)`, and handles `tile` pixels at once, by default
    as many as fit.

    >>> ones, embedding = np.ones((1, 3)), [[[1.0], [5.0], [1.2]]]
    >>> ascend.pixel_group(ones, ones, embedding, [[1, 0, 0]], ones, 2, 0.5, cores=2).labels
    array([[1, 0, 1]], dtype=int32)
    """
    inputs = check_pixel_inputs(
        score, mask, embedding, kernel_label, kernel_contour, kernel_region_num, distance_threshold
    )
    check_type("kernel", kernel, Callable, "a function")
    plan = _tiles_that_fit(inputs, cores, tile)
    memory = _global_memory(inputs)
    workers = []

    def start(core: Core) -> Any:
        tiles = plan[core.get_block_idx()]
        workers.append(PixelWorker(core, memory, tiles, inputs.squared_threshold))
        return kernel(core, workers[-1])

    if plan:
        launch(start, len(plan), arch=_CHIP.arch)
    for number, worker in enumerate(workers):
        if sorted(worker._assigned, key=lambda tile: tile.start) != list(worker.tiles):
            raise il.KernelError(f"kernel must assign each tile once, but on core {number} did not")
    sums, counts = memory.score_totals.T
    means = (sums / np.maximum(counts, 1)).astype(np.float32)
    return PixelGroups(memory.labels.reshape(inputs.score.shape), means, counts.astype(np.int64))


def _tiles_that_fit(inputs: PixelInputs, cores: int, tile: int | None) -> list[tuple[range, ...]]:
    channels = inputs.embedding.shape[2]
    most = largest_tile(channels, _CHIP.vector_local_kib * 1024)
    if most < 1:
        raise il.ArgumentValueError(
            f"embedding has {channels} channels, too many for one pixel to fit the unified buffer"
        )
    plan = tile_pixels(inputs.score.size, cores, most if tile is None else tile)
    if plan and len(plan[0][0]) > most:
        raise il.ArgumentValueError(
            f"tile must be at most {most} for {channels} channels to fit the unified buffer, "
            f"not {tile}"
        )
    return plan


def _global_memory(inputs: PixelInputs) -> GlobalMemory:
    """The host clears the totals: a core that did so could erase another's first sums."""
    pixels, channels = inputs.score.size, inputs.embedding.shape[2]
    return GlobalMemory(
        score=inputs.score.ravel(),
        mask=inputs.mask.ravel().view(np.uint8),
        embedding=inputs.embedding.reshape(pixels, channels),
        kernel_label=inputs.kernel_label.ravel(),
        embedding_totals=np.zeros((inputs.regions, 2 * padded_channels(channels))),
        score_totals=np.zeros((inputs.regions, 2)),
        labels=np.zeros(pixels, np.int32),
    )
