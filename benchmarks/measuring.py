"""Turns a case into figures: checks every result, races the entries, and weighs our memory."""

from __future__ import annotations

import tempfile
import threading
from pathlib import Path
from typing import Any, NamedTuple

import memray
import numpy as np
from case import Case, Rival, Run, Setting

from intrinlab import bench


class Figures(NamedTuple):
    """Every ratio is the other's time over ours."""

    kernel: str
    label: str
    in_mean: bool
    seconds: float
    over_numpy: dict[str, float]
    over_peers: dict[str, float]
    over_wrong_peers: dict[str, float]
    of_ceiling: float | None
    peak_bytes: int


def _is_right(rival: Rival, case: Case) -> bool:
    got = rival.as_ours(rival.run())
    pairs = zip(got, case.expected, strict=True) if type(got) is tuple else [(got, case.expected)]
    return all(
        np.shape(a) == np.shape(b)
        and np.allclose(np.asarray(a, float), b, 1e-4 * (b.dtype.kind == "f"), case.slack)
        for a, b in pairs
    )


def _peak_bytes(run: Run) -> int:
    """What one call allocates, kernels' heaps included. A new thread has no scratch memory yet."""
    with tempfile.TemporaryDirectory() as folder:
        capture = Path(folder, "capture")
        thread = threading.Thread(target=run)
        with memray.Tracker(capture):
            thread.start()
            thread.join()
        records = memray.FileReader(capture).get_high_watermark_allocation_records()
        # The thread's own stack is mapped, and an array is not.
        return sum(x.size for x in records if x.allocator != memray.AllocatorType.MMAP)


def measure(case: Case, setting: Setting, seconds: float) -> Figures:
    rivals = {
        name: each if isinstance(each, Rival) else Rival(each)
        for name, each in (case.numpy | case.peers).items()
    }
    wrong = [name for name, rival in rivals.items() if not _is_right(rival, case)]
    if not set(wrong) <= set(case.peers if setting.peers_saturate else ()):
        raise AssertionError(f"{case.kernel}, {case.label}: wrong results from {wrong}")
    others: dict[str, Any] = {name: rival.run for name, rival in rivals.items()}
    others |= {"ceiling": case.ceiling.run} if case.ceiling else {}
    result = bench.compare(
        {"ours": case.ours, **others},
        expected=case.expected, unchecked=list(others), threads=setting.threads, seconds=seconds,
    )  # fmt: skip
    ratios = {name: result.speedup("ours", name) for name in others}
    groups = case.numpy, [name for name in case.peers if name not in wrong], wrong
    return Figures(
        case.kernel, case.label, case.in_mean, result["ours"].median,
        *({name: ratios[name] for name in group} for group in groups),
        case.ceiling and ratios["ceiling"] * case.ceiling.times, _peak_bytes(case.ours),
    )  # fmt: skip
