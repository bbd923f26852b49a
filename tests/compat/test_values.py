"""Where TVM's values differ from ours, the stand-in gives TVM's."""

import numpy as np
import pytest


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_round_takes_halves_away_from_zero(tvm, te, run, dtype):
    below_half = np.nextafter(np.array(0.5, dtype), 0)
    odd = 2 ** np.finfo(dtype).nmant + 1
    x = np.array([0.5, -0.5, 2.5, -2.5, below_half, -0.25, odd, np.inf, np.nan], dtype)
    expected = np.array([1, -1, 3, -3, 0, -0.0, odd, np.inf, np.nan], dtype)
    A = te.placeholder(x.shape, dtype)
    found = run([A, te.compute(x.shape, lambda i: te.round(A[i]))], x)
    np.testing.assert_array_equal(found, expected)
    assert np.signbit(found[5])
    even = run([A, te.compute(x.shape, lambda i: tvm.tir.nearbyint(A[i]))], x)
    np.testing.assert_array_equal(even, np.rint(x))


def test_rounding_leaves_an_integer_alone(tvm, te):
    i = te.var("i", "int32")
    assert all(f(i) is i for f in (te.round, te.floor, te.ceil, te.trunc, tvm.tir.nearbyint))


def test_the_extremes_of_a_float_are_finite(te, run):
    assert te.max_value("float16").value == 65504
    assert te.min_value("int8").value == -128
    A = te.placeholder((2,))
    k = te.reduce_axis((0, 2))
    for reducer, sign in ((te.max, -1), (te.min, 1)):
        B = te.compute((), lambda reducer=reducer: reducer(A[k], axis=k))
        assert run([A, B], np.full(2, sign * np.inf, "float32")) == sign * np.finfo("float32").max


def test_an_index_gives_int32_unless_it_is_widened(te, run):
    A = te.placeholder((3,), "int32")
    B = te.compute((3,), lambda i: A[i] + i)
    assert B.dtype == "int32" and B.op.axis[0].name == "i"
    assert run([A, B], np.int32([5, 5, 5])).tolist() == [5, 6, 7]
    wide = te.compute((3,), lambda i: i.astype("int64") << 40)
    assert te.compute((3,), lambda i: i + 2**40).dtype == "int64"
    assert run([wide]).tolist() == [0, 2**40, 2**41]


def test_the_functions_that_only_tvm_has(tvm, te, run):
    A = te.placeholder((2,), "int64")
    zeros = run([A, te.compute((2,), lambda i: tvm.tir.clz(A[i]))], np.int64([1, 256]))
    assert zeros.dtype == "int32" and zeros.tolist() == [63, 55]
    powers = run([te.compute((3,), lambda i: tvm.tir.exp10(i.astype("float32")))])
    np.testing.assert_allclose(powers, [1, 10, 100], rtol=1e-6)


def test_topi_broadcasts(tvm, te, run):
    topi = tvm.topi
    x = np.float32([[1, 4, 9], [16, 25, 36]])
    y = np.float32([[2], [5]])
    X, Y = te.placeholder(x.shape), te.placeholder(y.shape)
    signs = topi.sign(topi.subtract(topi.sqrt(X), Y))
    Z = topi.cast(topi.clip(topi.maximum(signs * X, Y), 0, a_max=30), "int16")
    expected = np.clip(np.maximum(np.sign(np.sqrt(x) - y) * x, y), 0, 30).astype("int16")
    np.testing.assert_array_equal(run([X, Y, Z], x, y), expected, strict=True)


def test_each_of_several_outputs_has_tvms_dtype(te):
    outputs = te.compute((3,), lambda i: (i + 1, i.astype("int64"), 0.5))
    assert [t.dtype for t in outputs] == ["int32", "int64", "float32"]


def test_topi_takes_operands_by_name_and_in_a_list(tvm, te, run):
    A = te.placeholder((2,))
    difference = tvm.topi.subtract(rhs=A, lhs=tvm.topi.full_like(A, 10))
    B = tvm.topi.elemwise_sum([difference, difference, tvm.topi.sqrt(x=A)])
    assert run([A, B], np.float32([4, 9])).tolist() == [14, 5]
