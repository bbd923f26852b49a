import time
import types

import pytest

from intrinlab import bench, viz
from intrinlab.bench.load import BUSY_NOTE, is_too_much


@pytest.mark.parametrize(
    ("taken", "cores", "threads", "is_busy"),
    [
        (0.3, 1, 1, False), (0.7, 1, 1, True), (0.3, 2, 2, False), (0.9, 2, 1, True),
        (1.5, 8, 1, False), (1.0, 8, 8, True), (5.0, 8, 1, True), (20.0, 64, 16, False),
    ],
)  # fmt: skip
def test_what_counts_as_busy(taken, cores, threads, is_busy):
    assert is_too_much(taken, cores, threads) == is_busy


@pytest.mark.parametrize("others", [0, 1000])
def test_every_result_says_when_others_worked_and_not_when_only_we_did(others, monkeypatch):
    def cpu_times(percpu):
        return [types.SimpleNamespace(user=time.process_time(), steal=others * time.perf_counter())]

    monkeypatch.setattr("psutil.cpu_times", cpu_times)
    comparison = bench.compare({"f": int}, seconds=0.03)
    sweep = bench.sweep(lambda n: int, {"n": [1]}, seconds=0.03, progress=False)
    for result in (bench.time(int, seconds=0.03), comparison, sweep):
        assert result.busy == (BUSY_NOTE in repr(result)) == bool(others)
    for plot in (viz.speedups(comparison), viz.speedups({1: comparison}), sweep.heat_map()):
        assert (BUSY_NOTE in plot.figure.get_supxlabel()) == bool(others)
