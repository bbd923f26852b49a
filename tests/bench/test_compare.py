import itertools
import sys
import time

import numpy as np
import pytest
import threadpoolctl

import intrinlab as il
from intrinlab import bench, te

A = np.arange(8, dtype="int32")


def doubling(engine="auto"):
    x = te.placeholder((8,), "int32")
    y = te.compute((8,), lambda i: x[i] * 2)
    return il.build(te.create_schedule(y.op), [x, y], engine=engine)


def race(entries, *args, **options):
    return bench.compare(entries, *args, **{"seconds": 0.003, **options})


def test_time_batches_short_calls():
    calls = itertools.count()
    timing = bench.time(next, calls, seconds=0.02)
    assert next(calls) > len(timing.samples)
    assert timing.best <= timing.quartiles[0] <= timing.median <= timing.quartiles[1]
    assert repr(bench.Timing((0.001, 0.002, 0.003))).startswith("2.00 ms per call")


def test_kernels_and_functions_race_and_emulation_is_labelled():
    entries = {"<b>": lambda a, c: a + a, "ours": doubling(), "slow": doubling("interpreter")}
    result = race(entries, A, np.empty_like(A), baseline="ours", operations=8, ceiling=1e9)
    assert list(result.timings) == list(entries)
    assert result.emulated == ("slow",)
    assert result.speedup("ours") == 1
    assert result.rate("slow") == 8 / result["slow"].median
    assert "slow (emulated)" in repr(result) and "of ceiling" in repr(result)
    assert "<b>" not in result._repr_html_()


def test_a_wrong_result_names_the_entry_and_the_index():
    with pytest.raises(il.Error, match=r"'bad'.*index \[5\] is 6, expected 5"):
        race({"good": lambda: A.copy(), "bad": lambda: A + (A >= 5)})
    result = race({"good": lambda: A.copy(), "bad": lambda: A + 1}, unchecked=["bad"])
    assert "bad (unchecked)" in repr(result)


def test_stale_output_does_not_pass():
    out = 2 * A
    with pytest.raises(il.Error, match="'idle' does not write"):
        race({"ours": doubling(), "idle": lambda a, c: None}, A, out)
    with pytest.raises(il.Error, match="'idle' does not write"):
        race({"idle": lambda: out}, expected=out)
    assert (out == 2 * A).all()


def test_floats_have_a_tolerance_and_integers_have_none():
    x = np.array([1, 0, np.nan, np.inf], "float32")
    race({"near": lambda: x + 1e-6}, expected=x)
    with pytest.raises(il.Error, match=r"index \[0\]"):
        race({"near": lambda: x + 1e-6}, expected=x, tolerance=0)
    with pytest.raises(il.Error, match="in array 1"):
        race({"off": lambda: (A + 0, A + 10**6 + 1)}, expected=(A, A + 10**6), tolerance=0.1)


def test_threads_are_equal_and_come_back_after_an_interrupt():
    def counts():
        pools = threadpoolctl.threadpool_info()
        return [il.get_num_threads(), *(pool["num_threads"] for pool in pools)]

    def interrupted():
        assert set(counts()) == {1}
        raise KeyboardInterrupt

    before = counts()
    with pytest.raises(KeyboardInterrupt):
        race({"f": interrupted})
    assert counts() == before


def test_a_slow_entry_runs_only_twice():
    calls = []
    result = race({"slow": lambda: calls.append(time.sleep(0.01)) or 1})
    assert len(calls) == 2 and len(result["slow"].samples) == 1


def test_a_peak_is_timed_again_beside_the_entries():
    calls = itertools.count()
    peak = bench.Peak("fake", 1.0, True, 100, calls.__next__)
    result = race({"f": lambda: 1}, operations=1, ceiling=peak, threads=2)
    assert next(calls) >= 2 and result.ceiling != 2
    assert "fake peak (emulated)" in repr(result) and "2 threads" in repr(result)


@pytest.mark.parametrize(
    ("entries", "options", "message"),
    [
        ({}, {}, "entries is empty"),
        ({"f": 3}, {}, "the entry 'f' must be"),
        ({"f": lambda: None}, {}, "no result to check"),
        ({"f": int}, {"baseline": "g"}, "baseline must be one of"),
        ({"f": int}, {"unchecked": "f"}, "unchecked must be a list"),
        ({"f": int}, {"seconds": 0}, "seconds must be positive"),
        ({"f": int}, {"threads": 0}, "threads must be between"),
        ({"f": int}, {"ceiling": 1e9}, "ceiling needs operations"),
    ],
)
def test_bad_arguments_are_named(entries, options, message):
    with pytest.raises(il.Error, match=message):
        race(entries, **options)


def test_a_missing_package_gives_the_install_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "threadpoolctl", None)
    with pytest.raises(il.Error, match=r"pip install \"\.\[viz\]\""):
        race({"f": int})
