"""An operator is defined once, and compiled when a dtype, rank or target is first used."""

import numpy as np
import pytest
from support import as_users_hold_it, assert_same, gpu_ways

import intrinlab as il
from intrinlab import te


def make_add(calls, **options):
    @il.defop("add", dtypes=["float32", np.int16], auto_broadcast=True, **options)
    def add(dtype, ndim, target):
        calls.append((dtype, ndim, target.name))
        A, B = (te.placeholder([te.var() for _ in range(ndim)], dtype, name) for name in "AB")
        C = te.compute(A.shape, lambda *i: A(*i) + B(*i), "C")
        s = te.create_schedule(C.op)
        if target.is_gpu:
            s[C].bind(s[C].fuse(*C.op.axis), te.thread_axis("blockIdx.x"))
        else:
            s[C].vectorize(C.op.axis[-1])
        return s, [A, B, C]

    return add


@gpu_ways
def test_broadcasts_without_compiling_again(way):
    add, rng = make_add(calls := []), np.random.default_rng(0)
    for shapes in [
        ((2, 3), (2, 3)),
        ((4, 1), (19,)),
        ((), (1, 1)),
        ((1, 9), (3, 1)),
        ((0, 2), (2,)),
    ]:
        a, b = (rng.integers(99, size=shape, dtype="int16") for shape in shapes)
        assert_same(add(a, b, **way), a + b)
    assert calls == [("int16", 2, way["target"])]


@gpu_ways
def test_rank_zero_on_every_device(way):
    add, two = make_add([]), np.array(2, "int16")
    assert_same(add(two, 3, **way), np.array(5, "int16"))
    assert add(two, two, out=(out := np.zeros((), "int16")), **way) is out
    assert out == 4


def test_arrays_as_users_hold_them_and_rank_zero():
    add, a = make_add([]), np.arange(6, dtype="float32").reshape(2, 3)
    for name, held in as_users_hold_it(a).items():
        assert_same(add(held, a[0]), a + a[0], name)
    assert add(np.float32(2), 0.5) == 2.5
    add(a, a, out=(out := np.empty((3, 2), "float32")).T)
    assert_same(out.T, 2 * a)


def test_without_broadcasting_the_output_has_its_own_shape():
    @il.defop("row_sums", dtypes=["int32"], ranks=[2])
    def row_sums(dtype, ndim, target):
        A = te.placeholder((te.var("m"), te.var("n")), dtype, "A")
        k = te.reduce_axis((0, A.shape[1]))
        B = te.compute(A.shape[:1], lambda i: te.sum(A[i, k], k))
        return te.create_schedule(B.op), [A, B]

    assert row_sums(np.ones((2, 5), "int32")).tolist() == [5, 5]


x = np.ones((2, 3), "float32")


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        ((x.astype("int8"),) * 2, {}, "not defined for the dtype int8, but for: float32, int16"),
        ((x, x.astype("int16")), {}, "input 2 must have dtype float32"),
        ((x[0], x[0]), {}, "not defined for the rank 1"),
        ((x, x), {"target": "generic"}, "not defined for the target generic"),
        ((x, x.T), {}, r"input 1 of shape \(2, 3\) and input 2 of shape \(3, 2\) cannot be"),
        ((x,), {}, "takes 2 inputs, not 1"),
        ((x, x), {"out": x[::-1]}, "out overlaps input 1"),
        ((x, x), {"out": x}, "out overlaps input 1"),
        ((x, x), {"out": np.ones((2, 3))}, "out must have dtype float32"),
    ],
)
def test_refusals(args, options, message):
    with pytest.raises(il.Error, match=message):
        make_add([], ranks=[2], targets=["native"])(*args, **options)


m, n = te.size_var("m"), te.size_var("n")


@pytest.mark.parametrize(
    ("shape", "result", "formula", "message"),
    [
        ((m, n), (n, m), lambda A, i, j: A[j, i], r"elementwise, but it reads `A\[.*, .*\]`"),
        ((m, n), (m, n), lambda A, i, j: A[i, j + 1 - 2 * i], "must be elementwise"),
        ((m, n), (m, n - 1), lambda A, i, j: A[i, j], "each a variable or a number"),
        ((n,), (n,), lambda A, i: A[i], "must have 2 axes"),
        ((m, 4), (m, 4), lambda A, i, j: A[i, j], r"broadcast to \(2, 3\), which `out: .*4\]`"),
    ],
)
def test_only_elementwise_operators_broadcast(shape, result, formula, message):
    @il.defop("op", dtypes=["float32"], auto_broadcast=True)
    def op(dtype, ndim, target):
        A = te.placeholder(shape, dtype, "A")
        out = te.compute(result, lambda *i: formula(A, *i), "out")
        return te.create_schedule(out.op), [A, out]

    with pytest.raises(il.Error, match=message):
        op(x)


def test_an_input_of_the_wrong_rank_is_named():
    @il.defop("first_column", dtypes=["float32"])
    def first_column(dtype, ndim, target):
        A = te.placeholder((m, 3), dtype, "A")
        out = te.compute((m,), lambda i: A[i, 0])
        return te.create_schedule(out.op), [A, out]

    assert first_column.__name__ == "first_column"
    with pytest.raises(il.Error, match=r"input 1 has shape \(3,\), which is not `A: float32"):
        first_column(x[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtypes": []}, "dtypes is empty"),
        ({"dtypes": ["int8"], "targets": []}, "targets is empty"),
        ({"dtypes": ["int8x4"]}, "dtypes holds int8x4"),
    ],
)
def test_an_operator_that_could_never_run(options, message):
    with pytest.raises(il.Error, match=message):
        il.defop("op", **options)


def test_specialize_gives_the_kernel_that_a_call_runs():
    add = make_add([], ranks=[1, 2])
    a, b = np.float32([[1], [2]]), np.float32([10, 20, 30])
    with il.record() as ran:
        add(a, b)
    assert ran == [add.specialize([np.float32, "float32"], 2)]
    ran[0](a.ravel(), b, 1, 0, 0, 1, out := np.empty((2, 3), np.float32))
    assert_same(out, a + b)
    for dtypes, ndim, message in [
        ("float32", 1, "dtypes must be a list"),
        (["float32", "int16"], 1, "cannot take inputs of the dtypes"),
        (["int8", "int8"], 1, "not defined for the dtype int8"),
        (["int16", "int16"], 3, "not defined for the rank 3"),
    ]:
        with pytest.raises(il.Error, match=message):
            add.specialize(dtypes, ndim)


def test_a_broadcast_input_can_be_prefetched():
    @il.defop("add", dtypes=["int16"], auto_broadcast=True)
    def add(dtype, ndim, target):
        A, B = (te.placeholder([te.var() for _ in range(ndim)], dtype, name) for name in "AB")
        C = te.compute(A.shape, lambda *i: A(*i) + B(*i), "C")
        s = te.create_schedule(C.op)
        s[C].prefetch(B, C.op.axis[0], 1)
        return s, [A, B, C]

    a = np.arange(120, dtype="int16").reshape(3, 40)
    for engine in ("auto", "interpreter"):
        assert_same(add(a, a[0], engine=engine), a + a[0])
