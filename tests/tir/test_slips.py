"""A newcomer's slips get an error that says what to write."""

import math
import traceback

import numpy as np
import pytest

import intrinlab as il
from intrinlab import isa, te, tir


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        (lambda A, i: np.minimum(A[i], 0), r"np.minimum .* tir.min\(a, b\)"),
        (lambda A, i: np.where(A[i] > 0, A[i], 0), "tir.if_then_else"),
        (lambda A, i: np.clip(A[i], 0, 1), r"tir.min\(tir.max"),
        (lambda A, i: np.exp(A[i]), r"tir.exp\(x\)"),
        (lambda A, i: np.heaviside(A[i], 0), "operators and the functions"),
        (lambda A, i: math.exp(A[i]), "tir.exp for math.exp"),
        (lambda A, i: np.exp(A), r"write A\[i0\]"),
    ],
)
def test_numpy_in_a_formula(formula, advice):
    A = te.placeholder((4,), name="A")
    with pytest.raises(il.ArgumentTypeError, match=advice):
        te.compute((4,), lambda i: formula(A, i))


def test_numpys_scalars_are_still_operands():
    x = te.var("x", "int32")
    assert np.int32(2) * x is 2 * x
    assert np.float32(2) - x is tir.const(2.0) - x
    assert tir.substitute(np.int64(2) < x, {x: 3}) is tir.const(True)
    assert np.ndim(x) == 0


@pytest.mark.parametrize(
    "effect",
    [
        lambda x, i: tir.atomic_add(tir.address_of(x[0]), 1),
        lambda x, i: x.vstore([i], 1),
        lambda x, i: tir.barrier(),
        lambda x, i: tir.prefetch(tir.address_of(x[i])),
    ],
)
def test_an_effect_that_is_never_emitted(effect):
    ib, x = tir.ir_builder.create(), tir.decl_buffer((4,), "int32", "x")
    with ib.for_range(0, 4) as i:
        effect(x, i)
    with pytest.raises(il.ArgumentValueError, match=r"on line \d+ is never emitted.*ib.emit"):
        ib.get()


def test_a_named_effect_of_the_loop_counts_and_one_for_elsewhere_does_not():
    ib, x = tir.ir_builder.create(), tir.decl_buffer((4,), "int32", "x")
    elsewhere = x.vstore([0], 1)
    with ib.for_range(0, 4) as i:
        ib.emit(tir.substitute(x.vstore([i], 1), {i: 3 - i}))
    assert ib.get() is not elsewhere
    with ib.for_range(0, 4) as i:
        ib.emit(x.vstore([i], 0))
        old = tir.atomic_add(tir.address_of(x[i]), 1)
    with pytest.raises(il.ArgumentValueError, match=old.op.name):
        ib.get()


def test_a_lane_past_the_end_of_an_operand():
    declare = isa.instruction(operands=["int8x4"], result="int8x4", name="slip")
    with pytest.raises(il.ArgumentValueError, match=r"in lane 2, .* reads lane 4 of `a`.* % 4"):
        declare(lambda a, lane: a[2 * lane])
    declare(lambda a, lane: tir.select(lane < 2, a[2 * lane], a[lane - 2])).remove()


def test_a_feature_in_capitals():
    with pytest.raises(il.ArgumentValueError, match="such as avx2"):
        isa.instruction(operands=["int8x4"], result="int8x4", arch="x86", needs="AVX2")(lambda a: a)


def test_an_error_of_the_compiler_comes_without_its_frames():
    A = te.placeholder((4,), name="A")
    B = te.compute((4,), lambda i: A[i + 1], "B")
    with pytest.raises(il.CompileError) as caught:
        il.build(te.create_schedule(B.op), [A, B])
    assert len(traceback.extract_tb(caught.tb)) <= 2
