"""Cuts a matrix product up: its weights into panels, and its work into tasks for threads."""

from __future__ import annotations

import numpy as np

import intrinlab as il

_BLOCK_BYTES = 256 * 1024  # of rows; they stay in the L2 cache while every panel passes over them
_LEAST_WORK_TO_SHARE = 2**23  # multiply-adds; on less, waking a thread costs more than it saves
_TASKS_PER_THREAD, _LEAST_TASKS_PER_THREAD = 8, 4


def to_panels(matrix: np.ndarray, runs: int, depth: int, columns: int) -> np.ndarray:
    """Return `[panel, run, k // depth, column in panel, k % depth]`, zero-padded.

    The rows are cut into `runs` equal runs. A register tile then reads one panel from start to
    end, a vector at a time.
    """
    length, width = len(matrix) // runs, matrix.shape[1]
    steps, count = -(-length // depth), -(-width // columns)
    padded = np.zeros((runs, steps * depth, count * columns), matrix.dtype)
    padded[:, :length, :width] = matrix.reshape(runs, length, width)
    panels = il.aligned_empty((count, runs, steps, columns, depth), matrix.dtype.type)
    for k in range(depth):  # long strided copies are far quicker than many of `depth` bytes
        rows = padded[:, k::depth].reshape(runs, steps, count, columns)
        panels[..., k] = rows.transpose(2, 0, 1, 3)
    return panels


def task_size(
    tiles: int, panels: int, tile_bytes: int, work: int, threads: int, copies_rows: bool = False
) -> tuple[int, int]:
    """Return how many row tiles and how many panels one task takes."""
    tiles, panels = max(1, tiles), max(1, panels)
    blocks = -(-tiles // max(1, _BLOCK_BYTES // max(1, tile_bytes)))
    if threads == 1 or work < _LEAST_WORK_TO_SHARE:
        return -(-tiles // blocks), panels
    # Sharing out panels gives each thread its own weights; rows are cut only if that is too few.
    # But where each task copies its rows, more groups of panels would only repeat that.
    groups = min(panels, -(-threads * (1 if copies_rows else _TASKS_PER_THREAD) // blocks))
    blocks = max(blocks, -(-threads * _LEAST_TASKS_PER_THREAD // groups))
    return -(-tiles // blocks), -(-panels // groups)
