"""Parallel loops, and the pool of threads behind them."""

import ctypes
import functools
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import run_in_child

import intrinlab as il
from intrinlab import te, tir

# For a child process: `meet(k)` returns only once k threads are inside one loop at the same time.
MEETING = """
import ctypes, os, threading, time
turns, ib = te.var("turns"), tir.ir_builder.create()
with ib.for_range(0, turns, kind="parallel"):
    ib.emit(tir.call_extern("void", "arrive"))

@ctypes.CFUNCTYPE(None)
def arrive():
    barrier.wait(60)
    seen.add(threading.get_native_id())

kernel = il.build(ib.get(), [turns], externs={"arrive": arrive})

def meet(count):
    global barrier, seen
    barrier, seen = threading.Barrier(count), set()
    il.set_num_threads(count)
    kernel(count)
    return seen
"""


@pytest.fixture(autouse=True)
def four_threads():
    before = il.get_num_threads()
    il.set_num_threads(4)
    yield
    il.set_num_threads(before)


@functools.cache
def count_turns():
    first, stop = te.var("first"), te.var("stop")
    A, ib = tir.decl_buffer((1100,), "int32", "A"), tir.ir_builder.create()
    with ib.for_range(first, stop, kind="parallel") as i:
        ib.emit(tir.atomic_add(tir.address_of(A[i + 10]), 1))
    return il.build(ib.get(), [first, stop, A])


@functools.cache
def gather():
    n = te.var("n")
    A, J = te.placeholder((100,), "int64", "A"), te.placeholder((n,), "int64", "J")
    B = te.compute((n,), lambda i: A[J[i]], "B")
    s = te.create_schedule(B.op)
    s[B].parallel(B.op.axis[0])
    return il.build(s, [A, J, B])


@pytest.mark.parametrize("threads", [1, 2, 3, 4, 7])
def test_every_turn_runs_exactly_once(threads):
    il.set_num_threads(threads)
    for first, stop in [(0, 0), (5, 2), (0, 1), (0, 2), (-10, -3), (3, 67), (-7, 1024)]:
        counts, turn = np.zeros(1100, "int32"), np.arange(1100) - 10
        count_turns()(first, stop, counts)
        np.testing.assert_array_equal(counts, (first <= turn) & (turn < stop))


@pytest.mark.parametrize("width", [33, te.var("width")], ids=["stack", "heap"])
def test_nested_loops_with_private_scratch_give_the_same_bits_on_any_number_of_threads(width):
    A = te.placeholder((201, 3, width), name="A")
    T = te.compute(A.shape, lambda i, j, k: A[i, j, k] * 3, "T")
    k = te.reduce_axis((0, width), "k")
    B = te.compute((201, 3), lambda i, j: te.sum(T[i, j, k], axis=k), "B")
    s = te.create_schedule(B.op)
    for axis in B.op.axis:
        s[B].parallel(axis)
    s[T].compute_at(s[B], B.op.axis[1])
    f, a = il.build(s, [A, B]), np.random.default_rng(0).random((201, 3, 33), "float32")
    for threads in range(1, 6):
        il.set_num_threads(threads)
        f(a, out := np.zeros((201, 3), "float32"))
        np.testing.assert_array_equal(out, np.cumsum(a * 3, axis=2)[..., -1])


def test_calls_from_several_python_threads():
    f, table = gather(), np.arange(100) ** 2

    def wrong_results(seed):
        picks = np.random.default_rng(seed).integers(0, 100, (100, 2000))
        out = np.zeros_like(picks)
        for indices, row in zip(picks, out, strict=True):
            f(table, indices, row)
        return np.count_nonzero(out != picks**2)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(wrong_results, range(8))) == [0] * 8


def test_a_parallel_kernel_called_from_inside_a_parallel_loop():
    counts, inner, ib = np.zeros(1100, "int32"), count_turns(), tir.ir_builder.create()
    with ib.for_range(0, 8, kind="parallel"):
        ib.emit(tir.call_extern("void", "inner"))
    callback = ctypes.CFUNCTYPE(None)(lambda: inner(-10, 1090, counts))
    il.build(ib.get(), [], externs={"inner": callback})()
    assert (counts == 8).all()


def test_one_thread_means_the_calling_one():
    seen, ib = set(), tir.ir_builder.create()
    with ib.for_range(0, 2000, kind="parallel"):
        ib.emit(tir.call_extern("void", "note"))
    note = ctypes.CFUNCTYPE(None)(lambda: seen.add(threading.get_ident()))
    f = il.build(ib.get(), [], externs={"note": note})
    f()
    seen.clear()
    il.set_num_threads(1)
    f()
    assert seen == {threading.get_ident()}


@pytest.mark.parametrize("position", [0, 2500, -1, slice(None)], ids=str)
def test_a_failed_check_in_any_turn_is_raised_and_the_pool_goes_on(position):
    table, indices = np.arange(100) ** 2, np.arange(5000) % 100
    wrong, out = indices.copy(), np.zeros_like(indices)
    wrong[position] = 100
    with pytest.raises(il.KernelError, match="out of bounds for A"):
        gather()(table, wrong, out)
    gather()(table, indices, out)
    np.testing.assert_array_equal(out, indices**2)


@pytest.mark.parametrize("count", [0, -1, 10**6, 2.0, "2", None])
def test_a_wrong_thread_count_changes_nothing(count):
    with pytest.raises(il.Error, match="n must be"):
        il.set_num_threads(count)
    assert il.get_num_threads() == 4


def test_workers_run_at_once_and_persist():
    code = "first = meet(3); print(len(first), meet(3) == first, len(meet(2)), meet(5) > first)"
    assert run_in_child(MEETING + code).split() == ["3", "True", "2", "True"]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads threads' states from /proc")
def test_idle_workers_go_to_sleep_and_wake_again():
    code = """
workers = meet(3) - {threading.get_native_id()}
def states():
    return [open(f"/proc/self/task/{w}/stat").read().rpartition(")")[2].split()[0] for w in workers]
for _ in range(3000):
    time.sleep(0.01)
    if states() == ["S", "S"]:
        break
print(*states(), meet(3) > workers)
"""
    assert run_in_child(MEETING + code).split() == ["S", "S", "True"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_child_gets_workers_of_its_own():
    code = """
meet(3)
if (child := os.fork()) == 0:
    os._exit(len(meet(3)))
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), len(meet(3)))
"""
    assert run_in_child(MEETING + code).split() == ["3", "3"]
