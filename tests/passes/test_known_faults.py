"""Kinds of fault that other tensor compilers have shipped."""

import operator

import numpy as np
import pytest
from support import assert_same, elementwise, every_way, nodes, on_vectors

import intrinlab as il
from intrinlab import te, tir

scalar_and_vector = pytest.mark.parametrize("lanes", [None, 4], ids=["scalar", "vector"])


@every_way
def test_tensorize_after_a_split_that_does_not_divide(way):
    x, A = te.placeholder((8,), "int32", "x"), te.placeholder((21,), "int32", "A")
    y, B = te.compute((8,), lambda i: x[i] + 5), te.compute((21,), lambda i: A[i] + 5)
    add = te.decl_tensor_intrin(
        y.op, lambda ins, outs: outs[0].vstore(0, ins[0].vload(0, "int32x8") + 5)
    )
    s = te.create_schedule(B.op)
    s[B].tensorize(s[B].split(B.op.axis[0], 8)[1], add)
    assert "int32x8" in [store.value.dtype for store in nodes(il.lower(s, [A, B]), tir.Store)]
    padded = np.zeros(24, "int32")
    il.build(s, [A, B], **way)(np.arange(21, dtype="int32"), padded[:21])
    assert padded.tolist() == [*range(5, 26), 0, 0, 0]


@pytest.mark.parametrize("kind", ["vectorized", "vthread", "cthread"])
def test_else_branches_survive(kind):
    B, i, flag = tir.decl_buffer((6,), "int32", "B"), tir.Var("i"), te.var("flag", "bool")
    branch = tir.IfThenElse(flag, B.vstore(i, 8), B.vstore(i, 9))
    loop = tir.For(i, 0, 6, tir.ForKind.VECTORIZED, branch)
    if kind != "vectorized":
        loop = tir.For(i, 0, 6, tir.ForKind.THREAD_BINDING, branch, kind)
    kernel, b = il.build(loop, [flag, B]), np.zeros(6, "int32")
    for value, expected in [(False, 9), (True, 8)]:
        kernel(value, b)
        assert b.tolist() == [expected] * 6


@every_way
@scalar_and_vector
def test_values_that_shortcuts_get_wrong(way, lanes):
    def formulas(n, x, y):
        floors = [n // 5, n % 5, n // 4, n % 4, n // -5, n % -5]
        comparisons = [getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")]
        against_nan = [compare(x, y) for compare in comparisons]
        scalar_on_the_left = [compare(4, n) for compare in comparisons]
        return (*floors, x - x, x * 0, x + 0, *against_nan, *scalar_on_the_left)

    n = np.array([-11, -1, 4, 13, -(2**31), 2**31 - 1], "int32")
    x = np.array([-2, np.inf, np.nan, -0.0, np.nan, 3], "float32")
    y = np.array([np.nan, np.inf, np.nan, 0, 1, 2], "float32")
    with np.errstate(invalid="ignore"):
        expected = formulas(n, x, y)
    for got, wanted in zip(
        elementwise(formulas, n, x, y, lanes=lanes, **way), expected, strict=True
    ):
        assert_same(got, wanted)
        if got.dtype == bool:  # a comparison is stored as a whole byte, 0 or 1
            assert got.tobytes() == wanted.tobytes()


@every_way
def test_a_flat_index_does_not_overflow_32_bits(way):
    huge = tir.decl_buffer((60_000, 60_000), "int8")
    at = np.array([59_999], "int32")
    offset = elementwise(lambda i: huge[i, i].offset, at, **way)
    assert offset.tolist() == [60_000**2 - 1]


@every_way
@scalar_and_vector
def test_if_then_else_guards_a_padded_load(way, lanes):
    A = te.placeholder((3,), "int32", "A")
    B = te.compute((7,), lambda i: te.if_then_else(te.all(i >= 2, i < 5), A[i - 2], 0))
    s = te.create_schedule(B.op)
    if lanes:
        s[B].vectorize(s[B].split(B.op.axis[0], lanes)[1])
    b = np.ones(7, "int32")
    il.build(s, [A, B], **way)(np.array([4, 8, 9], "int32"), b)
    assert b.tolist() == [0, 0, 4, 8, 9, 0, 0]


def test_select_does_not_pretend_to_guard_a_load():
    A = te.placeholder((3,), "int32", "A")
    B = te.compute((4,), lambda i: tir.select(i >= 1, A[i - 1], 0))
    with pytest.raises(il.CompileError, match="out of bounds for A"):
        il.lower(te.create_schedule(B.op), [A, B])


@every_way
@pytest.mark.parametrize("dtype", ["int32x2", "float32x2", "uint16x4"])
def test_reinterpret_keeps_the_bytes(way, dtype):
    a = np.array([0, 0, 0x20, 0x40, 9, 8, 7, 0x86], "uint8")
    got = on_vectors(lambda x: tir.reinterpret(dtype, x), a, **way)
    assert_same(got, a.view(dtype.partition("x")[0]))


@pytest.mark.parametrize(
    ("source", "target"), [("int16", "float32"), ("uint8x4", "int32x4"), ("int64x2", "int64")]
)
def test_reinterpret_refuses_another_width(source, target):
    with pytest.raises(il.ArgumentTypeError, match="widths must be equal"):
        tir.reinterpret(target, tir.Var("x", source))
