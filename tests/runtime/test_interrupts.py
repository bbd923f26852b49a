"""An interrupt ends a checked kernel. These run in a child, which a failure would leave running."""

import numpy as np
import pytest
from support import run_in_child, vector_add

import intrinlab as il
from intrinlab import te, tir
from intrinlab.viz.assembly_loops import clean, find_loops

ENDLESS_KERNELS = """
import _thread, signal, threading

il.set_num_threads(2)
n = te.size_var("n")
State = tir.decl_buffer((2,), "uint64", "State")

def build(shape):
    ib = tir.ir_builder.create()
    state = ib.buffer_ptr(State)

    def step(i):
        state[i] = state[i] * state[i] + 1

    if shape == "while":
        with ib.while_loop(n > 0):
            step(0)
    elif shape == "counted":
        with ib.for_range(0, n):
            step(0)
    elif shape == "short loops":
        with ib.for_range(0, n), ib.for_range(0, 1000):
            step(0)
    elif shape == "many launches":
        with ib.for_range(0, n), ib.for_range(0, 2, kind="parallel") as i:
            step(i)
    else:  # in "one worker", the caller's own turn is long enough for a worker to take the other
        with ib.for_range(0, 2, kind="parallel") as i:
            with ib.for_range(0, n if shape == "parallel" else i * n + 2 * 10**7):
                step(i)
    return il.build(ib.get(), [State, n])

def stops(kernel, state, interrupt=_thread.interrupt_main, error=KeyboardInterrupt):
    threading.Timer(0.02, interrupt).start()
    try:
        kernel(state, 2**45)
    except error:
        return True
"""


def test_an_interrupt_ends_any_endless_loop_and_leaves_the_process_usable():
    checks = """
state = np.zeros(2, "uint64")
for shape in ["while", "counted", "short loops", "many launches", "one worker", "parallel"]:
    kernel = build(shape)
    assert stops(kernel, state), shape
assert stops(kernel, np.zeros(4, "uint64")[::2], lambda: signal.raise_signal(signal.SIGINT))
state[:] = 0
kernel(state, 4)
print(state.tolist())
"""
    assert run_in_child(ENDLESS_KERNELS + checks).strip() == "[26, 26]"


def test_a_handler_decides_whether_the_kernel_goes_on():
    checks = """
seen = []

def handler(number, frame):
    seen.append(number)
    if len(seen) == 2:
        raise TimeoutError
    threading.Timer(0.02, _thread.interrupt_main).start()

signal.signal(signal.SIGINT, handler)
print(stops(build("while"), np.zeros(2, "uint64"), error=TimeoutError), len(seen))
"""
    assert run_in_child(ENDLESS_KERNELS + checks).split() == ["True", "2"]


@pytest.mark.parametrize(("start", "count", "leave_at"), [
    (0, 0, -1), (5, -3, -1), (-7, 1, -1), (-7, 3_000_001, -1), (3, 3_000_001, 1_234_567),
])  # fmt: skip
def test_a_loop_in_batches_takes_every_turn_once(start, count, leave_at):
    first, turns, last = (te.var(name) for name in ("first", "turns", "last"))
    Total = tir.decl_buffer((1,), "int64", "Total")
    ib = tir.ir_builder.create()
    total = ib.buffer_ptr(Total)
    with ib.for_range(first, first + turns) as i:
        with ib.if_scope((i == last) & (i > 0)):
            ib.emit(tir.Break())
        total[0] = total[0] + (i ^ 5)
    kernel = il.build(ib.get(), [Total, first, turns, last])
    kernel(found := np.zeros(1, "int64"), start, count, leave_at)
    assert "poll" in kernel.get_source()
    assert found[0] == (np.arange(start, leave_at if leave_at > 0 else start + count) ^ 5).sum()


@pytest.mark.parametrize(("passes", "polls"), [(3, False), (1000, True)])
def test_one_loop_that_makes_many_passes_over_an_array_polls(passes, polls):
    n = te.size_var("n")
    A, k = te.placeholder((n,), name="A"), te.reduce_axis((0, n * passes))
    total = te.compute((), lambda: te.sum(A[k % n], k))
    assert ("poll" in il.build(te.create_schedule(total.op), [A, total]).get_source()) == polls


def test_polls_stay_out_of_innermost_loops_and_unchecked_kernels():
    assert "poll" not in vector_add().get_source()
    n = te.size_var("n")
    A = te.placeholder((n, n), name="A")
    k = te.reduce_axis((0, n), "k")
    C = te.compute((n, n), lambda i, j: te.sum(A[i, k] * A[k, j], k), "C")
    s = te.create_schedule(C.op)
    assert "poll" not in il.build(s, [A, C], checked=False).get_source()
    lines = clean(il.build(s, [A, C]).get_source("asm"))
    assert any("poll" in line for line in lines)
    deepest = max(find_loops(lines), key=lambda loop: loop.depth)
    assert deepest.depth == 3 and not any("poll" in line for line in deepest.lines)
