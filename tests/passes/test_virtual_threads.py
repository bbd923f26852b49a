"""Virtual threads, tested by running what the pass makes."""

import ctypes

import numpy as np
import pytest
from support import assert_same, every_way, nodes

import intrinlab as il
from intrinlab import te, tir

both_tags = pytest.mark.parametrize("tag", ["vthread", "cthread"])


def threads(tag, *counts, shape):
    ib = tir.ir_builder.create()
    axes = [te.thread_axis(tag) for _ in counts]
    for axis, count in zip(axes, counts, strict=True):
        ib.scope_attr(axis, "virtual_thread", count)
    return ib, ib.buffer_ptr(tir.decl_buffer(shape, "int64", "out")), *axes


def run(ib, out, **options):
    result = np.zeros([int(size) for size in out.shape], "int64")
    il.build(ib.get(), [out], **{"engine": "interpreter", **options})(result)
    return result.tolist()


def shapes(ib, out):
    found = nodes(il.lower(ib.get(), [out])["virtual_threads"], tir.Allocate)
    return {node.buffer.name: [int(size) for size in node.buffer.shape] for node in found}


@pytest.mark.parametrize("engine", ["interpreter", "native"])
@pytest.mark.parametrize(
    ("tag", "expected"),
    [
        ("vthread", {"same": [4], "by_x": [2, 4], "by_y": [3, 4], "indirect": [2, 3, 4]}),
        ("cthread", {name: [2, 3, 4] for name in ("same", "by_x", "by_y", "indirect")}),
    ],
)
def test_nested_threads_grow_only_what_depends_on_them(tag, expected, engine):
    ib, out, x, y = threads(tag, 2, 3, shape=(2, 3, 4))
    same, by_x, by_y, indirect = (ib.allocate("int64", (4,), name) for name in expected)
    with ib.for_range(0, 4) as i:
        same[i] = i
        by_x[i] = same[i] + 100 * x
        by_y[i] = 10 * y
        indirect[i] = by_x[i] + by_y[i]
    with ib.for_range(0, 4) as i:
        out[x, y, i] = indirect[3 - i]
    assert shapes(ib, out) == expected
    x, y, i = np.indices((2, 3, 4))
    assert run(ib, out, engine=engine) == (100 * x + 10 * y + 3 - i).tolist()


@both_tags
def test_dependence_through_branches_loops_and_later_statements(tag):
    ib, out, t = threads(tag, 3, shape=(3, 3))
    branch, count, early = (ib.allocate("int64", (1,)) for _ in range(3))
    with ib.if_scope(t == 1):
        branch[0] = 5
    with ib.else_scope():
        branch[0] = 6
    count[0] = 0
    with ib.for_range(0, 2):
        early[0] = count[0]
        with ib.for_range(0, 9) as j:
            count[0] += 1
            with ib.if_scope(j == t):
                ib.break_loop()
    for column, buffer in enumerate((branch, count, early)):
        out[t, column] = buffer[0]
    assert run(ib, out) == [[6, 2, 1], [5, 4, 2], [6, 6, 3]]


@pytest.mark.parametrize(
    ("tag", "calls"), [("vthread", [0, 1, 7, 10, 11]), ("cthread", [0, 1, 7, 7, 10, 11])]
)
def test_threads_interleave_statement_by_statement(tag, calls):
    ib, out, t = threads(tag, 2, shape=(1,))
    for value in (t, tir.const(7, "int64"), t + 10):
        ib.emit(tir.call_extern("void", "note", value))
    seen = []
    run(ib, out, externs={"note": ctypes.CFUNCTYPE(None, ctypes.c_int64)(seen.append)})
    assert seen == calls


@both_tags
def test_a_buffer_that_a_call_fills_is_private(tag):
    @ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_int64), ctypes.c_int64)
    def fill(place, value):
        place[0] = value

    ib, out, t = threads(tag, 3, shape=(3,))
    T = ib.allocate("int64", (2, 2), "T")
    ib.emit(tir.call_extern("void", "fill", T.buffer.access_ptr("w", offset=3), t + 5))
    out[t] = T[1, 1]
    assert run(ib, out, externs={"fill": fill}) == [5, 6, 7]


@both_tags
def test_an_index_past_one_threads_copy_is_still_out_of_bounds(tag):
    ib, out, t = threads(tag, 2, shape=(2,))
    T = ib.allocate("int64", (2, 2), "T")
    T[out[t] + 4 * (1 - t)] = t
    out[t] = 1
    with pytest.raises(il.Error, match="out of bounds"):
        run(ib, out)


@pytest.mark.parametrize(("tag", "row"), [("vthread", [0, 0, 0]), ("cthread", [0, 1, 2])])
def test_context_id_is_the_innermost_cthread(tag, row):
    ib, out, x, y = threads(tag, 2, 3, shape=(2, 3))
    out[x, y] = tir.context_id()
    assert run(ib, out) == [row, row]


@pytest.mark.parametrize(("count", "loops"), [(1, 0), (15, 0), (16, 1)])
def test_few_threads_are_unrolled(count, loops):
    ib, out, t = threads("vthread", count, shape=(count,))
    out[t] = t
    assert len(nodes(il.lower(ib.get(), [out]), tir.For)) == loops
    assert run(ib, out) == list(range(count))


@every_way
@both_tags
def test_bind_with_a_ragged_vectorized_tile_for_each_thread(way, tag):
    A = te.placeholder((23,), "int32", "A")
    P = te.compute((23,), lambda i: A[i] * 2, "P")
    B = te.compute((22,), lambda i: P[i] + P[i + 1], "B")
    s = te.create_schedule(B.op)
    thread, inner = s[B].split(s[B].split(B.op.axis[0], 8)[1], nparts=2)
    s[B].bind(thread, te.thread_axis(tag))
    s[B].vectorize(inner)
    s[P].compute_at(s[B], thread)
    a, b = np.arange(23, dtype="int32") ** 2, np.zeros(22, "int32")
    il.build(s, [A, B], **way)(a, b)
    assert_same(b, 2 * (a[:-1] + a[1:]))


def test_the_number_of_threads_must_be_constant():
    n = te.size_var("n")
    ib, out, t = threads("vthread", n, shape=(n,))
    out[t] = t
    with pytest.raises(il.CompileError, match="positive constant, not n"):
        il.lower(ib.get(), [out])
