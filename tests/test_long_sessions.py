"""A day in a notebook: kernels are built and dropped, and work is interrupted at any moment."""

import gc
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import threadpoolctl
from support import run_in_child

import intrinlab as il
from intrinlab import bench, te

# INTRINLAB_BUILDS=2000 runs the memory test at full size.
BUILDS = int(os.environ.get("INTRINLAB_BUILDS", 60))
BYTES_PER_BUILD = 100e6 / 2000
VALUES = np.arange(20, dtype="int32")


def build_and_run(factor=3, **options):
    n = te.size_var("n")
    A = te.placeholder((n,), "int32", "A")
    B = te.compute((n,), lambda i: A[i] * factor, "B")
    s = te.create_schedule(B.op)
    s[B].parallel(B.op.axis[0])
    f, out = il.build(s, [A, B], **options), np.zeros_like(VALUES)
    f(VALUES, out)
    np.testing.assert_array_equal(out, VALUES * factor)
    return f


def in_a_new_process(call):
    """Call a function of this file where a crash is a failed test, and no other test has been."""
    folder = os.path.dirname(__file__)
    return run_in_child(
        f"import sys; sys.path.insert(0, {folder!r})\n"
        f"from test_long_sessions import *\nprint({call})"
    )


def growth_per_build():
    def resident_after(factors):
        for factor in factors:
            build_and_run(factor)
        gc.collect()
        return psutil.Process().memory_info().rss

    before = resident_after(range(2, 12))
    return (resident_after(range(12, 12 + BUILDS)) - before) / BUILDS


def test_dropped_kernels_give_their_memory_back():
    assert float(in_a_new_process("growth_per_build()")) < BYTES_PER_BUILD


def run_watched(job, watch):
    """Tell `watch` of each place where Python could deliver an interrupt to `job`."""

    def profile(frame, event, _):
        if event in ("call", "c_return"):
            watch(frame)

    sys.setprofile(profile)
    try:
        job()
    finally:
        sys.setprofile(None)


def place_of(frame):
    return frame.f_code.co_filename, frame.f_lineno


def interrupt_at(place, job):
    """Return whether `job` reached `place`, and was stopped there."""

    def watch(frame):
        if place_of(frame) == place:
            sys.setprofile(None)
            signal.raise_signal(signal.SIGINT)

    try:
        run_watched(job, watch)
    except KeyboardInterrupt as interrupt:
        interrupt.cycle = interrupt  # as in a notebook, only the collector frees its frames
        return True
    return False


def settings():
    blas = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
    return il.get_num_threads(), blas, gc.isenabled(), signal.getsignal(signal.SIGINT)


def interrupts_survived(job, folder, count):
    """Interrupt `job` at `count` places in `folder`'s files, and use the library after each."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    kernels = [job()]  # never dropped, because Python discards an interrupt in a finalizer
    places, before = {}, settings()
    run_watched(lambda: kernels.append(job()), lambda frame: places.setdefault(place_of(frame)))
    places = [place for place in places if f"{os.sep}{folder}{os.sep}" in place[0]]
    stopped = 0
    gc.freeze()
    for place in places[:: max(1, len(places) // count)]:
        stopped += interrupt_at(place, lambda: kernels.append(job()))
        gc.collect()
        assert settings() == before, place
        with ThreadPoolExecutor(1) as other_thread:  # a lock that was left shut would stop it
            other_thread.submit(job).result()
    return stopped


def benchmarking():
    f, out = build_and_run(), np.zeros_like(VALUES)
    il.set_num_threads(3)
    return lambda: bench.compare({"f": f}, VALUES, out, expected=VALUES * 3, seconds=1e-4)


def emulating():
    f = build_and_run(target="arm64-neon", engine="emulator")

    def job():
        out = np.zeros_like(VALUES)
        f(VALUES, out)
        np.testing.assert_array_equal(out, VALUES * 3)

    return job


@pytest.mark.parametrize(
    ("job", "folder"),
    [
        ("build_and_run", "intrinlab"),
        ("build_and_run", "llvmlite"),
        ("benchmarking()", "bench"),
        ("emulating()", "emulator"),
        ("emulating()", "unicorn"),
    ],
)
def test_an_interrupt_anywhere_leaves_the_library_usable(job, folder):
    assert int(in_a_new_process(f"interrupts_survived({job}, {folder!r}, 12)")) >= 8


def stop_an_endless_kernel(**options):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    counter, ib = il.tir.decl_buffer((1,), "int32"), il.tir.ir_builder.create()
    with ib.while_loop(counter.vload([0]) != 1):
        ib.emit(counter.vstore([0], counter.vload([0]) * 3 + 2))
    endless = il.build(ib.get(), [counter], **options)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        endless(np.zeros(1, "int32"))
    ends_at_once = np.ones(1, "int32")
    endless(ends_at_once)
    return ends_at_once[0]


@pytest.mark.parametrize("engine", ["emulator", "interpreter"])
def test_an_endless_kernel_can_be_stopped(engine):
    call = f"stop_an_endless_kernel(target='arm64-neon', engine={engine!r})"
    assert in_a_new_process(call) == "1\n"
