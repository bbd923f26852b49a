"""Users' own passes, and the record of every step."""

import dataclasses

import numpy as np
import pytest
from support import every_way, nodes

import intrinlab as il
from intrinlab import te, tir

A = te.placeholder((16,), "int32", "A")
B = te.compute((16,), lambda i: A[i] * 3, "B")
s = te.create_schedule(B.op)


def vectorize_by_8(body):
    def split(loop):
        outer, inner = tir.Var("outer"), tir.Var("inner")
        turn = tir.substitute(loop.body, {loop.loop_var: outer * 8 + inner})
        lanes = tir.For(inner, 0, 8, tir.ForKind.VECTORIZED, turn)
        return tir.For(outer, 0, loop.extent // 8, tir.ForKind.SERIAL, lanes)

    return tir.ir_transform(body, None, split, ["tir.For"])


def on_stored_values(change):
    def edit(store):
        return dataclasses.replace(store, value=change(store.value))

    return lambda body: tir.ir_transform(body, None, edit, [tir.Store])


@every_way
def test_passes_run_in_order(way):
    passes = [on_stored_values(lambda x: x + 1), vectorize_by_8, on_stored_values(lambda x: x * 2)]
    a, b = np.arange(16, dtype="int32"), np.zeros(16, "int32")
    il.build(s, [A, B], passes=passes, **way)(a, b)
    assert b.tolist() == ((a * 3 + 1) * 2).tolist()


def test_a_pass_is_recorded_and_runs_before_vectorize():
    lowered = il.lower(s, [A, B], passes=[vectorize_by_8], simple_mode=True)
    steps = ("loops", "vectorize_by_8", "vectorize")
    assert [len(nodes(lowered[name], tir.For)) for name in steps] == [1, 2, 1]
    assert [store.value.dtype for store in nodes(lowered, tir.Store)] == ["int32x8"]
    with pytest.raises(il.ArgumentValueError, match="'vectorize_by_8'"):
        lowered["vectorise"]


def test_what_a_pass_adds_is_bounds_checked():
    kernel = il.build(s, [A, B], passes=[on_stored_values(lambda x: A[x])])
    with pytest.raises(il.KernelError, match="out of bounds for A"):
        kernel(np.full(16, 6, "int32"), np.zeros(16, "int32"))


@pytest.mark.parametrize(
    ("passes", "reason"),
    [
        (vectorize_by_8, "list of functions"),
        ([(1, vectorize_by_8)], "function from a statement to a statement"),
        ([lambda body: None], "must return a statement, not NoneType"),
        ([lambda body: body.body], "variable i has no value"),
    ],
)
def test_refused(passes, reason):
    with pytest.raises(il.Error, match=reason):
        il.lower(s, [A, B], passes=passes)


@pytest.mark.parametrize(
    ("options", "last"),
    [
        ({}, ["name_indices", "half_as_bits", "flatten"]),
        (
            {"target": "arm64-dot", "engine": "portable"},
            ["expand_instructions", "half_as_bits", "flatten"],
        ),
        ({"engine": "interpreter"}, ["name_indices", "expand_instructions"]),
    ],
)
def test_a_built_kernel_shows_its_engines_steps_too(options, last):
    A = te.placeholder((2, 3), name="A")
    B = te.compute(A.shape, lambda i, j: A[i, j], "B")
    lowered = il.build(te.create_schedule(B.op), [A, B], **options).lowered
    assert [name for name, _ in lowered.steps[-len(last) :]] == last
    assert [step.run.__name__ for step in lowered.steps[-len(last) :]] == last
    assert "B[i, j] = A[i, j]" in repr(lowered)
