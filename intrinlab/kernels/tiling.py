"""Cuts a matrix product into tasks: blocks of rows for the cache, groups of panels for threads."""

from __future__ import annotations

_BLOCK_BYTES = 256 * 1024  # of rows; they stay in the L2 cache while every panel passes over them
_LEAST_WORK_TO_SHARE = 2**23  # multiply-adds; on less, waking a thread costs more than it saves
_TASKS_PER_THREAD = 8


def task_size(tiles: int, panels: int, tile_bytes: int, work: int, threads: int) -> tuple[int, int]:
    """Return how many row tiles and how many panels one task takes."""
    tiles, panels = max(1, tiles), max(1, panels)
    blocks = -(-tiles // max(1, _BLOCK_BYTES // max(1, tile_bytes)))
    if threads == 1 or work < _LEAST_WORK_TO_SHARE:
        return -(-tiles // blocks), panels
    # Sharing out panels gives each thread its own weights; rows are cut only if that is too few.
    groups = min(panels, -(-threads * _TASKS_PER_THREAD // blocks))
    blocks = max(blocks, -(-threads * _TASKS_PER_THREAD // groups))
    return -(-tiles // blocks), -(-panels // groups)


def prefetch_bytes(rows: int) -> int:
    """How far ahead to ask for weights.

    Few rows use them up as fast as memory delivers. Many rows read one panel again and again, and
    a prefetch would push it out of the L1 cache.
    """
    return 8192 if rows <= 32 else 0
