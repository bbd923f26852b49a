"""Reductions: built-in, conditional, triangular and over tuples."""

import numpy as np
import pytest
from support import assert_same, edge_values, every_way

import intrinlab as il
from intrinlab import te, tir


def over_rows(formula, dtype, **way):
    """Return a function of a matrix, built with ragged splits and with the rows in lanes."""
    m, n = te.size_var("m"), te.size_var("n")
    A = te.placeholder((m, n), dtype, "A")
    op = te.compute((m,), lambda i: formula(A, i, te.reduce_axis((0, n))), "B")
    outputs = op if isinstance(op, tuple) else (op,)
    s = te.create_schedule(outputs[0].op)
    stage = s[outputs[0]]
    inner = stage.split(stage.op.axis[0], 4)[1]
    stage.reorder(*stage.split(stage.op.reduce_axis[0], 3), inner)
    stage.vectorize(inner)
    kernel = il.build(s, [A, *outputs], **way)

    def run(a):
        results = [np.full(len(a), 99, tensor.dtype) for tensor in outputs]
        kernel(a, *results)
        return results

    return run


@pytest.mark.parametrize("dtype", ["int8", "uint64", "float32"])
@pytest.mark.parametrize("name", ["min", "max"])
def test_extremes_and_empty_ranges(name, dtype):
    run = over_rows(lambda A, i, k: getattr(te, name)(A[i, k], k), dtype)
    ends = (-np.inf, np.inf) if dtype == "float32" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for columns in (0, 1, 7):
        a = np.random.default_rng(0).choice(edge_values(dtype), (41, columns))
        expected = getattr(np, name)(a, axis=1, initial=ends[name == "min"])
        np.testing.assert_array_equal(run(a)[0], expected, strict=True)


def test_a_conditional_sum_wraps():
    run = over_rows(lambda A, i, k: te.sum(A[i, k], k, where=A[i, k] > 0), "int8")
    a = np.random.default_rng(0).choice(edge_values("int8"), (7, 11))
    assert_same(run(a)[0], a.sum(1, "int8", where=a > 0))


def test_argmax_whose_index_depends_on_the_old_maximum():
    def combine(best, new):
        return tir.max(best[0], new[0]), tir.select(new[0] > best[0], new[1], best[1])

    argmax = te.comm_reducer(combine, lambda value, _: (te.min_value(value), -1))
    a = np.random.default_rng(0).integers(-9, 0, (7, 11), "int16")
    values, indices = over_rows(lambda A, i, k: argmax((A[i, k], k), k), "int16")(a)
    assert_same(values, a.max(1))
    assert indices.tolist() == a.argmax(1).tolist()


@every_way
def test_ranges_that_start_late_or_depend_on_the_output(way):
    A, k = te.placeholder((6, 5), "int32", "A"), te.reduce_axis((2, 5))

    def formula(i):
        r = te.reduce_axis((0, i + 1), "r")
        return te.sum(A[r, k], [r, k])

    B = te.compute((6,), formula, "B")
    s = te.create_schedule(B.op)
    s[B].split(s[B].fuse(*B.op.reduce_axis), 4)
    a, b = np.arange(30, dtype="int32").reshape(6, 5), np.ones(6, "int32")
    il.build(s, [A, B], **way)(a, b)
    assert b.tolist() == a[:, 2:].sum(1).cumsum().tolist()


def test_a_combiner_must_keep_the_dtype():
    k = te.reduce_axis((0, 4))
    with pytest.raises(il.ArgumentTypeError, match=r"must return \(int64\), not \(float32\)"):
        te.comm_reducer(lambda a, b: (a + b) * 0.5, lambda _: 0)(k, k)


@every_way
def test_ranges_read_from_memory_as_in_a_sparse_matrix(way):
    starts, V = te.placeholder((4,), "int32", "starts"), te.placeholder((9,), "int32", "V")

    def row(i):
        k = te.reduce_axis((starts[i], starts[i + 1]))
        return te.sum(V[k], k)

    B, b = te.compute((3,), row, "B"), np.ones(3, "int32")
    s = te.create_schedule(B.op)
    s[B].unroll(s[B].split(B.op.reduce_axis[0], 2)[1])
    kernel = il.build(s, [starts, V, B], **way)
    kernel(np.array([0, 3, 3, 9], "int32"), np.arange(9, dtype="int32"), b)
    assert b.tolist() == [3, 0, 33]


@pytest.mark.parametrize("zero", [0, 0.0, np.float32(0), np.int64(0)], ids=repr)
def test_max_of_two_values_is_no_reduction(zero):
    x = te.var("x", "float32")
    assert te.max(x, zero) is tir.max(x, 0)


def test_an_index_can_be_clamped_with_the_axis_second():
    A = te.placeholder((5,), "int64", "A")
    B = te.compute((8,), lambda i: A[te.min(4, i)], "B")
    out = np.empty(8, "int64")
    il.build(te.create_schedule(B.op), [A, B])(np.arange(5), out)
    assert out.tolist() == [0, 1, 2, 3, 4, 4, 4, 4]
    with pytest.raises(il.ArgumentValueError, match=r"must come from te\.reduce_axis"):
        te.compute((5,), lambda i: te.max(A[i], i))


def test_numpys_numbered_axis_is_refused():
    with pytest.raises(il.ArgumentValueError, match=r"te\.reduce_axis, but `1` does not"):
        te.sum(te.var("x"), axis=1)
