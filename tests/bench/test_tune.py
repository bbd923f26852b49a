import itertools

import numpy as np
import pytest

import intrinlab as il
from intrinlab import bench, te


def product(m=4):
    A, B = te.placeholder((m, 8), "int16", "A"), te.placeholder((8, 8), "int16", "B")
    k = te.reduce_axis((0, 8), "k")
    C = te.compute((m, 8), lambda i, j: te.sum(A[i, k].astype("int32") * B[j, k], k), "C")
    return A, B, C


def test_the_budget_decides_how_many_candidates_are_tried(monkeypatch):
    A, B, C = product()
    clock = itertools.count()  # a second passes each time that the sweep looks
    stand_in = type("Clock", (), {"perf_counter": staticmethod(lambda: next(clock))})
    for module in ("tuning", "sweeping"):
        monkeypatch.setattr(f"intrinlab.bench.{module}.time", stand_in)
    result = bench.tune(C, [C, A, B], "x86-avx2", seconds=4.5, progress=False)
    report = te.auto_tensorize(te.create_schedule(C.op), C, "x86-avx2")
    tried = [repr(variant.parameters["candidate"]) for variant in result.variants]
    assert tried == [repr(x) for x in (report.chosen, *report.candidates[:2])]
    assert [variant.status for variant in result.variants] == ["timed"] * 3
    a, b = np.random.default_rng(1).integers(-99, 99, (2, 8, 8), "int16")
    result.kernel(c := np.empty((4, 8), "int32"), a[:4], b)
    np.testing.assert_array_equal(c, a[:4].astype(int) @ b.T)


def test_a_wrong_kernel_is_not_timed(monkeypatch):
    A, B, C = product()
    build = il.build

    def without_its_loops(s, args, *target, **options):
        passes = [lambda loops: C.vstore([0, 0], 0)] if target else []
        return build(s, args, *target, passes=passes, **options)

    monkeypatch.setattr(il, "build", without_its_loops)
    result = bench.tune(C, [A, B, C], "x86-avx2", seconds=0.01, progress=False)
    assert [variant.status for variant in result.variants] == ["wrong"]


def test_symbolic_sizes_need_arrays_whose_outputs_are_left_alone():
    A, B, C = product(te.size_var("m"))
    with pytest.raises(il.Error, match="arrays is needed"):
        bench.tune(C, [A, B, C], "x86-avx2")
    arrays = [np.ones((3, 8), "int16"), np.ones((8, 8), "int16"), np.zeros((3, 8), "int32")]
    result = bench.tune(C, [A, B, C], "x86-avx2", seconds=0.01, arrays=arrays, progress=False)
    assert result.fastest.status == "timed" and not arrays[2].any()
