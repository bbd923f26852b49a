"""Works out from a trace which sorted runs each merge was made of."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from intrinlab.ascend.trace import Span, Step

_CELL_BYTES = 8  # the smallest record
_UNKNOWN = -1
_BLOCK_SORTS = {"sort32": 32, "rp_sort16": 16}
_MERGES = ("mrg_sort", "mrg_sort4")
_COPIES = ("copy_in", "data_copy", "data_copy_pad")


class Run(NamedTuple):
    """Sorted records that one repeat of one instruction wrote."""

    made_by: str  # "given" for a queue that the trace does not show being sorted
    records: int
    level: int = 0
    parents: tuple[int, ...] = ()  # by their place in the list of runs
    is_suspended: bool = False


def find_runs(trace: Iterable[Step]) -> list[Run]:
    replay = _Replay()
    for step in trace:
        if step.name in _BLOCK_SORTS:
            replay.sort_blocks(step)
        elif step.name in _MERGES:
            replay.merge(step)
        elif "dst" in step.operands:
            replay.overwrite(step)
    return replay.runs


class _Replay:
    """Follows the steps, keeping for every cell of memory the number of the run that it holds."""

    def __init__(self) -> None:
        self.runs: list[Run] = []
        self._memories: dict[int | None, np.ndarray] = {}

    def _cells(self, span: Span) -> np.ndarray:
        start, stop = max(span.start, 0) // _CELL_BYTES, max(span.stop, 0) // _CELL_BYTES
        cells = self._memories.get(span.array, np.zeros(0, np.int32))
        if len(cells) < stop:
            cells = np.pad(cells, (0, 2 * stop - len(cells)), constant_values=_UNKNOWN)
            self._memories[span.array] = cells
        return cells[start:stop]

    def _add(self, run: Run) -> int:
        self.runs.append(run)
        return len(self.runs) - 1

    def overwrite(self, step: Step) -> None:
        copied = step.operands["src"] if step.name in _COPIES else Span("nothing", 0, 0)
        source = self._cells(copied).copy()
        target = self._cells(step.operands["dst"])
        target[:] = _UNKNOWN
        target[: len(source)] = source[: len(target)]

    def sort_blocks(self, step: Step) -> None:
        if repeat := step.settings["repeat"]:
            for block in self._cells(step.operands["dst"]).reshape(repeat, -1):
                block[:] = self._add(Run(step.name, _BLOCK_SORTS[step.name]))

    def merge(self, step: Step) -> None:
        if not (total := sum(step.counts)):
            return
        outputs = self._cells(step.operands["dst"]).reshape(step.settings["repeat"], -1)
        stride = outputs.shape[1]
        numbers = []
        for turn in range(len(outputs)):
            parents: list[int] = []
            for queue, count in enumerate(step.counts):
                if count:
                    cells = self._cells(step.operands[f"queues[{queue}]"])
                    taken = cells[turn * stride :][: count * stride // total]
                    if (taken == _UNKNOWN).any():
                        taken[:] = self._add(Run("given", count))
                    parents += np.unique(taken).tolist()
            level = 1 + max(self.runs[parent].level for parent in parents)
            run = Run(step.name, total, level, tuple(parents), step.settings["suspend"])
            numbers.append(self._add(run))
        # Looking at the queues may have moved the cells to a larger array.
        self._cells(step.operands["dst"])[:] = np.repeat(numbers, stride)
