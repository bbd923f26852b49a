"""Warp instructions in programs: where threads meet, where they may not, and what races."""

import numpy as np
import pytest
from support import needs_cuda, needs_nvrtc, needs_opencl

import intrinlab as il
from intrinlab import isa, te, tir

down, pick, flip = (isa.lookup(f"shfl_{mode}_s32") for mode in ("down", "idx", "xor"))
ballot = isa.lookup("ballot")
INTERPRETER = {"target": "cuda", "engine": "interpreter"}
PORTABLE = {"target": "cuda", "engine": "portable"}
every_way = pytest.mark.parametrize(
    "way",
    [
        pytest.param(INTERPRETER, id="interpreter"),
        pytest.param(PORTABLE, id="portable"),
        pytest.param({"target": "opencl", "engine": "native"}, id="opencl", marks=needs_opencl),
        pytest.param({"target": "cuda", "engine": "native"}, id="cuda", marks=needs_cuda),
    ],
)


def build(body, way, threads=96):
    """One block, in which `body(ib, x, t)` changes the array `x`."""
    ib, t = tir.ir_builder.create(), te.thread_axis("threadIdx.x")
    x = ib.buffer_ptr(tir.decl_buffer((threads,), "int32", "x"))
    ib.scope_attr(t, "thread_extent", threads)
    body(ib, x, t)
    return il.build(ib.get(), [x], **way)


def run(body, way, threads=96):
    values = (np.arange(threads, dtype="int32") * 37 + 11) % 101
    build(body, way, threads)(result := values.copy())
    return values, result


def warp_sum(value):
    for step in (16, 8, 4, 2, 1):
        value = value + flip(value, step)
    return value


@every_way
def test_a_block_adds_up_with_shuffles_and_one_warp_finishes(way):
    def body(ib, x, t):
        sums = ib.allocate("int32", (3,), "sums", scope="shared")
        total = ib.let("total", warp_sum(x[t]))
        with ib.if_scope(t % 32 == 0):
            sums[t // 32] = total
        ib.emit(tir.barrier())
        with ib.if_scope(t < 32):
            x[t] = warp_sum(tir.if_then_else(t < 3, sums[t], 0))

    values, result = run(body, way)
    assert result.tolist() == [values.sum()] * 32 + values[32:].tolist()


@every_way
def test_warps_take_loops_of_their_own_lengths(way):
    def body(ib, x, t):
        with ib.while_loop(ballot(x[t] > (t // 32 * 30).astype("int32")) != 0):
            x[t] -= 20
        with ib.for_range(1, pick(x[t], 3) % 3 + 3) as turn:
            with ib.if_scope(turn > t // 32 + 1):
                ib.break_loop()
            x[t] = tir.let(x[t] * 2, lambda twice: twice + down(twice, turn.astype("int32")))

    values, result = run(body, way)
    for number, warp in enumerate(values.reshape(3, 32)):
        while (warp > number * 30).any():
            warp -= 20
        for turn in range(1, min(warp[3] % 3 + 3, number + 2)):
            warp[:] = 2 * warp + 2 * np.concatenate([warp[turn:], warp[-turn:]])
    assert result.tolist() == values.tolist()


@pytest.mark.parametrize("way", [INTERPRETER, PORTABLE], ids=["interpreter", "portable"])
def test_a_warp_spans_rows_of_a_block_in_a_schedule(way):
    A = te.placeholder((8, 8), "int32", "A")
    B = te.compute((8, 8), lambda i, j: flip(A[i, j], 8), "B")
    s = te.create_schedule(B.op)
    for axis, tag in zip(B.op.axis, "yx", strict=True):
        s[B].bind(axis, te.thread_axis(f"threadIdx.{tag}"))
    a, b = np.arange(64, dtype="int32").reshape(8, 8), np.zeros((8, 8), "int32")
    il.build(s, [A, B], **way)(a, b)
    assert (b == a[np.arange(8) ^ 1]).all()


def only_some(ib, x, t):
    with ib.if_scope(t < 40):
        x[t] = down(x[t], 1)


def both_sides(ib, x, t):
    with ib.if_scope(x[t] > 50):
        x[t] = down(x[t], 1)
    with ib.else_scope():
        x[t] = down(x[t], 1)


def other_turns(ib, x, t):
    with ib.for_range(0, 2) as turn, ib.if_scope(turn == t % 2):
        x[t] = down(x[t], 1)


def steered_by_a_shuffle(ib, x, t):
    with ib.if_scope(pick(x[t], t.astype("int32")) > 50):
        x[t] = down(x[t], 1)


@pytest.mark.parametrize(
    ("body", "seen"),
    [
        (only_some, "threadIdx.x = 32 waits at a warp instruction, but .* = 40 has ended"),
        (both_sides, "waits at another"),
        (other_turns, "in another turn"),
        (steered_by_a_shuffle, "has ended"),
    ],
)
def test_a_warp_that_parts_is_an_error_or_is_refused(body, seen):
    with pytest.raises(il.KernelError, match=f"a divergent warp.*{seen}"):
        run(body, INTERPRETER)
    with pytest.raises(il.CompileError, match="may not all reach the warp instruction"):
        build(body, PORTABLE)
    for target in ("cuda", "opencl"):
        with pytest.raises(il.CompileError, match="may not all reach the warp instruction"):
            build(body, {"target": target, "engine": "interpreter"}).get_source()


def test_a_partial_warp():
    def body(ib, x, t):
        x[t] = down(x[t], 1)

    with pytest.raises(il.KernelError, match=r"a partial warp.*8 threads of 32"):
        run(body, INTERPRETER, threads=40)
    with pytest.raises(il.CompileError, match="needs whole warps"):
        build(body, PORTABLE, threads=40)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (lambda x, t: tir.if_then_else(t < 32, down(x[t], 1), 0), "use tir.select"),
        (lambda x, t: down(tir.atomic_add(tir.address_of(x[0]), 1), 1), "use ib.let"),
    ],
)
def test_formulas_that_cannot_be_taken_apart(value, message):
    with pytest.raises(il.CompileError, match=message):
        build(lambda ib, x, t: ib.emit(x.buffer.vstore([t], value(x, t))), INTERPRETER)


def test_outside_a_launch():
    ib = tir.ir_builder.create()
    ib.emit(ballot(True))
    with pytest.raises(il.CompileError, match="bound to"):
        il.build(ib.get(), [], **INTERPRETER)


def test_a_shuffle_orders_no_memory():
    def body(ib, x, t):
        first = ib.let("first", down(x[0], 1))  # thread 0 reads it first, and then all others
        with ib.if_scope(t == 0):
            x[0] = first

    with pytest.raises(il.RaceError) as caught:
        run(body, INTERPRETER, threads=32)
    assert caught.value.threads == ("threadIdx.x = 1", "threadIdx.x = 0")


@needs_nvrtc
def test_an_operand_in_memory_must_be_an_aligned_shared_row():
    def body(ib, x, t):
        words = ib.allocate("uint32", (200,), "words", scope="shared")
        row = words.buffer.vload([t * 4 + 2], "uint32x4")
        x[t] = isa.lookup("ldmatrix_x1")(row).astype("int32")

    with pytest.raises(il.CompileError, match="ldmatrix_x1 reads an operand from memory itself"):
        build(body, INTERPRETER, threads=32).get_source()
