"""Sorts more scores than the buffer holds, using only what `Core` makes public.

1. Sort as many scores as fit, and leave them in global memory as a run of records.
2. Merge four runs at a time, through a window onto each.
3. Split the last run into scores and indices.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab.ascend.composites import merge_runs
from intrinlab.ascend.core import Core
from intrinlab.ascend.memory import BLOCK_BYTES, Tensor, round_up
from intrinlab.ascend.merges import LONGEST_QUEUE
from intrinlab.ascend.records import LAYOUTS, RecordLayout
from intrinlab.ascend.unit import MOST_REPEATS
from intrinlab.errors import check_integer, check_type


def sort(scores: Any, core: Core | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return float16 or float32 `scores` of any shape in descending order, and their int64 indices.

    The order along the last axis is that of `np.argsort(-scores, kind="stable")`, with NaN last.
    Pass a `core` to choose the chip, or to read its trace afterwards.

    >>> ascend.sort([1, 3, 2])
    (array([3., 2., 1.], dtype=float32), array([1, 2, 0]))
    """
    array = _as_scores(scores)
    return top_k(array, array.shape[-1], core)


def top_k(scores: Any, k: int, core: Core | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the first `k` of what `sort(scores, core)` would, on the last axis.

    No run is kept or merged beyond its `k`-th.

    >>> ascend.top_k([1, 3, 2], 1)
    (array([3.], dtype=float32), array([1]))
    """
    array = _as_scores(scores)
    k = check_integer("k", k, 0, array.shape[-1])
    core = Core() if core is None else core
    check_type("core", core, Core, "an ascend.Core")
    layout = _layout(core, array.dtype.name)
    shape = (*array.shape[:-1], k)
    values, indices = np.empty(shape, array.dtype), np.empty(shape, np.int64)
    for row in np.ndindex(shape[:-1]) if k else ():
        runs = _sorted_runs(core, array[row], k, layout)
        while len(runs) > 1:
            runs = [_merged(core, runs[i : i + 4], k, layout) for i in range(0, len(runs), 4)]
        values[row], indices[row] = _split(core, runs[0], layout)
        is_nan = np.isnan(values[row])  # these went through with the bits of the padding
        values[row][is_nan] = array[row][indices[row][is_nan]]
    return values, indices


def _as_scores(scores: Any) -> np.ndarray:
    array = il.as_array("scores", scores, np.float32 if isinstance(scores, list | tuple) else None)
    if array.ndim == 0 or array.shape[-1] > 2**32:
        raise il.ArgumentValueError(
            f"scores must have a last axis that a uint32 can index, not shape {array.shape}"
        )
    return array


def _layout(core: Core, dtype: str) -> RecordLayout:
    chip = core.chip
    if not chip.score_dtypes:
        raise il.ArgumentValueError(f"core is of {chip}, which has no sort or merge instructions")
    if dtype not in chip.score_dtypes:
        raise il.ArgumentTypeError(
            f"scores must have dtype {' or '.join(chip.score_dtypes)} on {chip}, not {dtype}: "
            f"convert it with astype"
        )
    layout = LAYOUTS[chip.family, dtype]
    if core.free_bytes < (least := _bytes_per_score(layout) * layout.block + 5 * BLOCK_BYTES):
        raise il.ArgumentValueError(
            f"core must have {least} bytes of its unified buffer free, but has {core.free_bytes}"
        )
    return layout


def _bytes_per_score(layout: RecordLayout) -> int:
    """Two records, and enough for a score, an index and a mask bit."""
    return 2 * layout.nbytes + 9


def _room(core: Core) -> int:
    """The bytes to plan for, less what aligning five tensors may waste."""
    return min(core.free_bytes, core.chip.vector_local_kib * 1024) - 5 * BLOCK_BYTES


def _batch(core: Core, count: int, layout: RecordLayout) -> int:
    """How many scores to handle at once: whole blocks, as many as fit and one call can repeat."""
    blocks = min(_room(core) // _bytes_per_score(layout) // layout.block, MOST_REPEATS)
    return min(blocks * layout.block, round_up(count, layout.block))


@contextlib.contextmanager
def _borrowed(core: Core, **wanted: tuple[str, int]) -> Iterator[list[Tensor]]:
    """Tensors of these names, dtypes and lengths, which are freed whatever happens."""
    tensors: list[Tensor] = []
    try:
        tensors.extend(core.alloc(*request, name=name) for name, request in wanted.items())
        yield tensors
    finally:
        for tensor in tensors:
            core.free(tensor)


def _sorted_runs(core: Core, scores: np.ndarray, k: int, layout: RecordLayout) -> list[np.ndarray]:
    """Sort the scores a batch at a time. Each run is an array with one record in each row."""
    dtype = layout.dtype
    batch = _batch(core, len(scores), layout)
    # No score comes after a negative NaN, and ties keep their order, so padding stays last.
    last = np.copysign(np.nan, -1)
    runs = []
    with _borrowed(
        core,
        scores=(dtype, batch),
        indices=("uint32", batch),
        is_number=("uint8", batch // 8),
        records=(dtype, batch * layout.width),
        tmp=(dtype, batch * layout.width),
    ) as (column, indices, is_number, records, tmp):
        for start in range(0, len(scores), batch):
            part = scores[start : start + batch]
            padded = round_up(len(part), layout.block)
            if padded > len(part):
                core.duplicate(column[padded - layout.block :], last, layout.block)
            core.data_copy_pad(column, part, padding=last)
            core.compare(is_number, column, column, "eq", padded)
            core.select(column, is_number, column, last, padded)
            positions = np.arange(start, start + padded).astype(np.uint32)
            _sort_blocks(core, records, column, indices, positions, layout)
            if padded > layout.block:
                merge_runs(core, records, tmp, padded, layout.block)
            runs.append(np.empty((min(len(part), k), layout.width), dtype))
            core.data_copy_pad(runs[-1], records, runs[-1].size)
    return runs


def _sort_blocks(
    core: Core,
    dst: Tensor,
    scores: Tensor,
    indices: Tensor,
    positions: np.ndarray,
    layout: RecordLayout,
) -> None:
    """The first stage of `core.sort`, in a form that even the chips without that call can run."""
    repeat = len(positions) // layout.block
    if layout.family == "packed":
        core.data_copy(indices, positions)
        core.sort32(dst, scores, indices, repeat)
        return
    core.proposal_concat(dst, scores, repeat, layout.score_field)
    pieces = positions.view(layout.dtype).reshape(len(positions), -1).T
    for field, piece in zip(layout.index_fields, pieces, strict=True):
        core.data_copy(indices.view(layout.dtype), piece)
        core.proposal_concat(dst, indices.view(layout.dtype), repeat, field)
    core.rp_sort16(dst, dst, repeat)


def _merged(core: Core, runs: list[np.ndarray], k: int, layout: RecordLayout) -> np.ndarray:
    """The first `k` records of up to four runs, merged. It uses the list `runs` up.

    A merge must stop when a window runs out, since the best record left may lie just beyond it.
    That is what suspension is for, and its counts say how far to move each window.
    """
    if len(runs) == 1:
        return runs[0]
    result = np.empty((min(sum(map(len, runs)), k), layout.width), layout.dtype)
    window = min(_room(core) // (2 * len(runs) * layout.nbytes), LONGEST_QUEUE, k)
    padded = round_up(window * layout.nbytes, BLOCK_BYTES) // result.itemsize
    wanted = {f"window{n}": (layout.dtype, padded) for n in range(len(runs))}
    merged_size = len(runs) * window * layout.width
    with _borrowed(core, merged=(layout.dtype, merged_size), **wanted) as (merged, *queues):
        for queue, run in zip(queues, runs, strict=True):
            core.data_copy_pad(queue, run[:window].ravel())
        rest = result
        while len(rest):
            lengths = [min(len(run), window) for run in runs]
            source = queues[0]  # a lone run needs no merge
            counts = tuple(lengths)
            if len(runs) > 1:
                has_more = max(map(len, runs)) > window
                source = merged
                counts = core.merge(merged, queues, lengths, 2 ** len(runs) - 1, suspend=has_more)
            done, rest = rest[: sum(counts)], rest[sum(counts) :]
            core.data_copy_pad(done, source, done.size)
            for number in reversed(range(len(runs))):
                runs[number] = runs[number][counts[number] :]
                if not len(runs[number]):
                    del runs[number], queues[number]
                elif counts[number] and len(rest):
                    core.data_copy_pad(queues[number], runs[number][:window].ravel())
    return result


def _split(core: Core, run: np.ndarray, layout: RecordLayout) -> tuple[np.ndarray, np.ndarray]:
    dtype = layout.dtype
    batch = _batch(core, len(run), layout)
    values, positions = np.empty(len(run), dtype), np.empty(len(run), np.uint32)
    wanted = {"records": (dtype, batch * layout.width), "scores": (dtype, batch)}
    with _borrowed(core, **wanted, indices=("uint32", batch)) as (records, column, indices):
        for start in range(0, len(run), batch):
            part = np.s_[start : start + batch]
            count = len(run[part])
            repeat = -(-count // layout.block)
            core.data_copy_pad(records, run[part].ravel())
            if layout.family == "packed":
                core.extract(column, indices, records, repeat)
                core.data_copy_pad(positions[part], indices, count)
            else:
                pieces = positions[part].view(dtype).reshape(count, -1).T
                for field, piece in zip(layout.index_fields, pieces, strict=True):
                    core.proposal_extract(column, records, repeat, field)
                    core.data_copy_pad(piece, column, count)
                core.extract(column, None, records, repeat)
            core.data_copy_pad(values[part], column, count)
    return values, positions
