"""What a built kernel accepts, what it refuses, and that a refusal writes nothing."""

import array
import ctypes
import functools
import gc
import sys
import threading

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from support import INTEGERS, WAYS, ForeignTensor, as_users_hold_it, assert_same, vector_add

import intrinlab as il
from intrinlab import te, tir

each_way = pytest.mark.parametrize("way", WAYS)
X = np.arange(12, dtype="float32").reshape(3, 4)
V = np.array([10, 20, 30, 40], "float32")
FORMS = list(as_users_hold_it(X))


@functools.cache
def add_row(way):
    m, n = te.var("m"), te.var("n")
    A, B = te.placeholder((m, n), name="A"), te.placeholder((n,), name="B")
    C = te.compute((m, n), lambda i, j: A[i, j] + B[j], "C")
    return il.build(te.create_schedule(C.op), [A, B, C], name="add_row", **WAYS[way])


@functools.cache
def store_scalar(dtype, way="native"):
    x = te.var("x", dtype)
    out = te.compute((1,), lambda i: x, "out")
    return il.build(te.create_schedule(out.op), [x, out], **WAYS[way])


class SharesItself(ForeignTensor):
    """Hands over the very array that it holds, as xarray's containers do."""

    def __array__(self, dtype=None, copy=None):
        return self.array


class HandsOverCopies(ForeignTensor):
    """Keeps its data elsewhere, as a lazy or on-disk array does."""

    def __array__(self, dtype=None, copy=None):
        return self.array.copy()[...]


@each_way
@pytest.mark.parametrize("form", FORMS)
def test_inputs_as_users_hold_them(way, form):
    a, out = as_users_hold_it(X)[form], np.zeros_like(X)
    add_row(way)(a, as_users_hold_it(V)[form], out)
    assert_same(out, X + V)
    np.testing.assert_array_equal(a, X)


@each_way
@pytest.mark.parametrize("form", [form for form in FORMS if form not in ("list", "read-only")])
def test_outputs_as_users_hold_them(way, form):
    out = as_users_hold_it(np.zeros_like(X))[form]
    add_row(way)(X, V, out)
    np.testing.assert_array_equal(out, X + V)


@pytest.mark.parametrize("wrap", [SharesItself, memoryview, lambda x: x.view(np.recarray)])
def test_other_holders_of_memory_are_written_in_place(wrap):
    out = np.zeros_like(X)
    add_row("native")(wrap(X), wrap(V), wrap(out))
    assert_same(out, X + V)


def test_a_strided_output_keeps_its_gaps_and_what_the_kernel_does_not_write():
    A, ib = tir.decl_buffer((4,), "int32", "A"), tir.ir_builder.create()
    ib.buffer_ptr(A)[1] = A[0] + 100
    whole = np.arange(8, dtype="int32")
    il.build(ib.get(), [A])(whole[::2])
    assert whole.tolist() == [0, 1, 100, 3, 4, 5, 6, 7]


@each_way
def test_one_kernel_serves_every_size_empty_ones_included(way):
    for m, n in [(0, 4), (3, 0), (0, 0), (1, 1), (2, 3)]:
        canvas = np.full(m * n + 2, -1, "float32")
        add_row(way)(X[:m, :n].copy(), V[:n], canvas[1:-1].reshape(m, n))
        assert canvas.tolist() == [-1, *(X[:m, :n] + V[:n]).flat, -1]


REFUSALS = {
    "too few": (lambda c: (X, c), TypeError, "takes 3 arguments, outputs included, but got 2"),
    "too many": (lambda c: (X, V, c, c), TypeError, "but got 4"),
    "dtype": (lambda c: (X.astype("f8"), V, c), TypeError, "A must have dtype float32, not float6"),
    "same width": (lambda c: (X, V.astype("i4"), c), TypeError, "B must have dtype float32"),
    "output dtype": (lambda c: (X, V, c.view("i4")), TypeError, "C must have dtype float32"),
    "complex": (lambda c: (X + 0j, V, c), TypeError, "A must be an array of real numbers"),
    "none": (lambda c: (X, None, c), TypeError, "B must be .* not NoneType"),
    "text": (lambda c: (X, "1234", c), TypeError, "B must be .* not str"),
    "ragged": (lambda c: ([[1], [2, 3]], V, c), TypeError, "A cannot be read as an array"),
    "masked": (lambda c: (np.ma.masked_less(X, 2), V, c), TypeError, "A is a masked array"),
    "rank": (lambda c: (X[None], V, c), ValueError, r"A must have 2 axes.*\(1, 3, 4\)"),
    "size": (lambda c: (X, V[:3], c), ValueError, r"B must .*\(4,\).*n = 4 from axis 1 of A"),
    "output shape": (lambda c: (X, V, c.reshape(4, 3)), ValueError, r"C must .*\(3, 4\)"),
    "read-only": (lambda c: (X, V, np.broadcast_to(c, (3, 4))), ValueError, "C .* read-only"),
    "list output": (lambda c: (X, V, c.tolist()), TypeError, "C is an output"),
    "copied output": (lambda c: (X, V, HandsOverCopies(c)), TypeError, "C is an output"),
    "in place": (lambda c: (c, V, c), ValueError, "C overlaps A"),
    "last row": (lambda c: (X, c[2], c), ValueError, "C overlaps B"),
    "reversed": (lambda c: (c[::-1], V, c), ValueError, "C overlaps A"),
    "foreign": (lambda c: (ForeignTensor(c), V, c), ValueError, "C overlaps A"),
    "ctypes": (lambda c: (np.ctypeslib.as_ctypes(c), V, c), ValueError, "C overlaps A"),
    "itself": (lambda c: (X, V, as_strided(c, (3, 4), (4, 4))), ValueError, "share memory"),
}


@each_way
@pytest.mark.parametrize(("arguments", "kind", "message"), REFUSALS.values(), ids=REFUSALS)
def test_a_refusal_names_the_argument_and_writes_nothing(way, arguments, kind, message):
    out = np.full_like(X, 7)
    with pytest.raises(kind, match=message) as caught:
        add_row(way)(*arguments(out))
    assert isinstance(caught.value, il.Error)
    assert (out == 7).all()


def test_overlap_is_judged_by_the_element():
    add, memory = vector_add(), np.arange(8, dtype="float32")
    for a, c in [(memory[:4], memory[3:7]), (memory[3:7], memory[:4])]:
        with pytest.raises(ValueError, match="C overlaps A"):
            add(a, V, c)
    add(memory[:4], memory[:4], memory[4:])
    assert memory.tolist() == [0, 1, 2, 3, 0, 2, 4, 6]
    add(memory[::2], V, memory[1::2])
    assert memory.tolist() == [0, 10, 2, 22, 0, 30, 4, 44]
    plain = array.array("f", V)
    with pytest.raises(ValueError, match="C overlaps A"):
        add(plain, V, plain)


def test_two_outputs_may_not_overlap():
    A = te.placeholder((4,), name="A")
    P, Q = te.compute((4,), lambda i: (A[i] + 1, A[i] * 2))
    out = np.zeros_like(V)
    with pytest.raises(ValueError, match="overlaps"):
        il.build(te.create_schedule(P.op), [A, P, Q])(V, out, out)
    assert not out.any()


@pytest.mark.parametrize(
    ("dtype", "fits", "misfit"),
    [("uint8", 255, 256), ("uint8", 0, -1), ("int32", 2.0, 2.5), ("uint64", 2**64 - 1, -1),
     ("int64", 2**53 + 1, float("nan")), ("bool", 1, 2)],
)  # fmt: skip
def test_a_list_is_converted_only_if_no_value_changes(dtype, fits, misfit):
    assert_same(il.as_array("x", [1.0, fits], dtype), np.array([1, int(fits)], dtype))
    with pytest.raises(ValueError, match=f"x holds {misfit}, which does not fit in {dtype}"):
        il.as_array("x", [1, misfit], dtype)


@each_way
def test_sizes_that_are_worked_out_or_passed_by_value(way):
    n, k = te.var("n"), te.size_var("k")
    A = te.placeholder((n * k + 1,), "int64", "A")
    B = te.compute((n,), lambda i: A[i * k + 1], "B")
    f = il.build(te.create_schedule(B.op), [A, k, B], **WAYS[way])
    out = np.zeros(3, "int64")
    with pytest.raises(ValueError, match=r"A must have shape \(10,\).*n = 3.*k = 3"):
        f(np.arange(7), 3, out)
    with pytest.raises(ValueError, match="k must be between 0 and"):
        f(np.arange(7), -2, out)
    assert not out.any()
    f(np.arange(7), 2, out)
    assert out.tolist() == [1, 3, 5]


@each_way
def test_sizes_that_would_read_out_of_bounds_are_refused_before_any_write(way):
    A = te.placeholder((te.var("m"),), name="A")
    B = te.compute((te.var("n"),), lambda i: A[i + 1], "B")
    f, out = il.build(te.create_schedule(B.op), [A, B], name="f", **WAYS[way]), np.zeros_like(V)
    with pytest.raises(il.KernelError, match=r"f with m = 4, n = 4: .*out of bounds for A"):
        f(V, out)
    assert not out.any()


@pytest.mark.parametrize("way", [way for way in WAYS if way != "generic"])
@pytest.mark.parametrize("dtype", [*INTEGERS, "bool", "float32", "float64"])
def test_scalars_arrive_unchanged(way, dtype):
    if dtype in INTEGERS:
        values = [np.iinfo(dtype).min, np.iinfo(dtype).max, 1]
    else:
        values = [True, False] if dtype == "bool" else [0.1, -0.0, float("inf"), float("nan"), 3]
    for value in values:
        for form in (value, np.dtype(dtype).type(value), np.array(value, dtype)):
            out = np.full(1, 5).astype(dtype)
            store_scalar(dtype, way)(form, out)
            assert_same(out, np.array([value], dtype))


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("int8", 128), ("int8", -129), ("uint8", -1), ("int64", 2**63), ("uint64", 2**64),
     ("uint64", -1), ("bool", 2), ("int32", 1.5), ("int32", [1]), ("float32", "1"),
     ("float32", 1j), ("float64", 10**400), ("float64", None)],
    ids=lambda value: str(value)[:20],
)  # fmt: skip
def test_a_scalar_that_does_not_fit_is_refused(dtype, value):
    with pytest.raises(il.Error, match=r"^x (must be|is too large)"):
        store_scalar(dtype)(value, np.zeros(1, dtype))


def test_arrays_of_rank_zero_and_of_vectors():
    A, S = te.placeholder((3,), "float32x4", "A"), te.placeholder((), name="S")
    B = te.compute((), lambda: tir.reduce_sum(A[2]) * S[()], "B")
    f, out = il.build(te.create_schedule(B.op), [A, S, B]), np.zeros((), "float32")
    f(X, 2, out)
    assert out == 2 * X[2].sum()
    with pytest.raises(ValueError, match=r"A must have shape \(3, 4\)"):
        f(X[:, :3], 2, out)
    with pytest.raises(TypeError, match="B is an output"):
        f(X, 2, np.float32(0))


def test_a_kernel_outlives_others_of_its_name_and_keeps_no_argument():
    kept, out = vector_add(), np.zeros_like(V)
    vector_add(4)(V, V, out)
    gc.collect()
    before = sys.getrefcount(out)
    for a in (V * 2, (V * 2).tolist()):
        kept(a, V, out)
    assert_same(out, V * 3)
    assert sys.getrefcount(out) == before


@pytest.mark.parametrize("way", [way for way in WAYS if way != "interpreter"])
@pytest.mark.parametrize("hold", [np.asarray, ForeignTensor], ids=["fast path", "converted"])
def test_the_gil_is_released(way, hold):
    out = te.extern(
        (1,), [], lambda _, outs: outs[0].vstore([0], tir.call_extern("int32", "has_gil")),
        dtype="int32",
    )  # fmt: skip
    has_gil = ctypes.pythonapi["PyGILState_Check"]
    f = il.build(te.create_schedule(out.op), [out], externs={"has_gil": has_gil}, **WAYS[way])
    answer = np.full(1, 7, "int32")
    f(hold(answer))
    assert (has_gil(), answer[0]) == (1, 0)


def test_record_lists_this_threads_kernels_once_each_in_order():
    first, second, elsewhere = map(add_row, ["native", "interpreter", "generic"])
    out = np.zeros_like(X)
    with il.record() as outer:
        first(X, V, out)
        with il.record() as inner:
            second(X, V, out)
            first(X.tolist(), V, out)
        thread = threading.Thread(target=elsewhere, args=(X, V, out))
        thread.start()
        thread.join()
        with pytest.raises(TypeError):
            elsewhere(X)
    elsewhere(X, V, out)
    assert (outer, inner) == ([first, second], [second, first])


def test_record_shows_what_a_library_call_ran():
    with il.record() as ran:
        il.kernels.exp(V)
    assert [kernel.engine for kernel in ran] == ["native"]
    assert "ret" in ran[0].get_source("asm")


def test_numpy_scalars_are_bound_natively_and_mean_what_python_numbers_do(monkeypatch):
    x, i, flag = te.var("x", "float64"), te.var("i", "int16"), te.var("flag", "bool")
    C = te.compute((1,), lambda _: tir.select(flag, x + i.astype("float64"), x), "C")
    kernel = il.build(te.create_schedule(C.op), [x, i, flag, C])
    out = np.empty(1)
    for bad in [(10**400, 1), (1.0, np.int32(2**15)), (1.0, np.uint64(2**63)), (1, np.float32(1))]:
        with pytest.raises(il.Error, match=r"^[xi] "):
            kernel(*bad, True, out)
    monkeypatch.setattr("intrinlab.runtime.kernel.BoundCall", None)  # the way through Python
    for number in (np.float16(0.1), np.float32(0.1), np.float64(-1), np.uint64(2**63), -1):
        for code in "bBhHiIlLqQ":
            kernel(number, np.dtype(code).type(7), np.True_, out)
            assert out[0] == float(number) + 7
    kernel(2.5, 7, np.False_, out)
    assert out[0] == 2.5
