"""Operators: how types combine, what folds, and what Python may not do with an expression."""

import operator

import numpy as np
import pytest
from support import assert_same, edge_values, elementwise

import intrinlab as il
from intrinlab import te, tir

i, x, v = tir.Var("i"), tir.Var("x", "float32"), tir.Var("v", "int8x4")
byte = tir.Var("byte", "uint8")


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [
        ("int8", "int32", "int32"),
        ("uint8", "uint64", "uint64"),
        ("float16", "float64", "float64"),
        ("int64", "float16", "float16"),
        ("bool", "uint8", "uint8"),
        ("int8x4", "int32", "int32x4"),
        ("uint8", 255, "uint8"),
        ("int8x4", -128, "int8x4"),
        ("float16", 2, "float16"),
        ("float64", 0.1, "float64"),
        ("int32", 0.5, "float32"),
        ("int16", np.int16(3), "int16"),
    ],
)
def test_promotion_is_the_same_on_either_side(left, right, result):
    a, b = tir.Var("a", left), tir.Var("b", right) if isinstance(right, str) else right
    assert (a + b).dtype == (b * a).dtype == tir.max(b, a).dtype == result
    assert (b < a).dtype == tir.as_dtype("bool").with_lanes(tir.as_dtype(result).lanes)


def test_a_literal_keeps_the_precision_of_the_expression():
    assert (tir.Var("x", "float64") + 0.1).b.value == 0.1


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: byte + i, "signs differ.*astype"),
        (lambda: byte + 256, "between 0 and 255, not 256"),
        (lambda: byte - -1, "between 0 and 255, not -1"),
        (lambda: i / 2, "use `//`"),
        (lambda: x << 1, "must be int or uint"),
        (lambda: ~x, "float32"),
        (lambda: v + tir.Var("w", "int8x8"), "8 lanes"),
        (lambda: i + "1", "not str"),
        (lambda: v[4], "between -4 and 3"),
        (lambda: v.astype("int32x8"), "8 lanes"),
        (lambda: tir.const(1.5, "int32"), "not a whole number"),
        (lambda: tir.exp(i), "float"),
        (lambda: i**-1, "constant from 0 up"),
        (lambda: 2**i, "1 << n"),
    ],
)
def test_refused(make, reason):
    with pytest.raises(il.Error, match=reason):
        make()


@pytest.mark.parametrize(
    "use",
    [
        lambda: bool(i == 0),
        lambda: 0 <= i < 4,
        lambda: i > 0 and x > 0,
        lambda: max(x, 0),
        lambda: range(i),
        lambda: te.compute((4,), lambda j: 1 if j else 2),
    ],
    ids=["bool", "chain", "and", "max", "range", "if"],
)
def test_python_cannot_ask_for_the_value(use):
    with pytest.raises(il.ArgumentTypeError, match="no value until the kernel runs"):
        use()


def test_equal_expressions_are_one_object_but_variables_are_not_their_names():
    assert (i + 1) * 2 is (i + 1) * 2
    assert i + 1 is not tir.Var("i") + 1
    assert tir.const(0.0) is not tir.const(-0.0)
    with pytest.raises(AttributeError):
        (i + 1).a = i


def test_a_scalar_converted_to_a_vector_is_broadcast():
    assert byte.astype("int32x16") is tir.Broadcast(byte.astype("int32"), 16)


@pytest.mark.parametrize(
    ("dtype", "name"),
    [
        *[("int8", op) for op in ("add", "mul", "floordiv", "mod", "lshift", "rshift", "lt")],
        *[("uint64", op) for op in ("sub", "floordiv", "rshift")],
        *[("float32", op) for op in ("sub", "mul", "truediv", "ne")],
    ],
)
def test_constants_fold_to_numpys_answer(dtype, name):
    op, values = getattr(operator, name), edge_values(dtype)
    with np.errstate(all="ignore"):
        expected = op(values[:, None], values)
    constants = [tir.const(value, dtype) for value in values]
    folded = [[op(a, b).value for b in constants] for a in constants]
    assert_same(np.array(folded, expected.dtype), expected)


@pytest.mark.parametrize(
    ("dtype", "exponents"), [("int8", [0, 1, 2, 7]), ("uint64", [3, 200]), ("float32", [2])]
)
def test_powers_by_multiplication_are_numpys(dtype, exponents):
    values = edge_values(dtype)
    results = elementwise(lambda x: [(+x) ** e for e in [1, *exponents]], values, lanes=4)
    with np.errstate(over="ignore"):
        for got, exponent in zip(results[1:], exponents, strict=True):
            assert_same(got, values**exponent)


def test_other_powers_of_floats_call_pow():
    assert x**1.5 is tir.power(x, 1.5) and 2**x is tir.power(2, x)


def test_a_power_has_the_effect_of_its_base_once():
    A = tir.decl_buffer((2,), "int32", "A")
    store = A.vstore(1, tir.atomic_add(tir.address_of(A[0]), 1) ** 3)
    il.build(store, [A])(a := np.array([5, 0], "int32"))
    assert a.tolist() == [6, 125]


@pytest.mark.parametrize(
    "use",
    [
        lambda a: a + 1, lambda a: np.float32(2) * a, lambda a: x - a, lambda a: -a,
        lambda a: a == 0, lambda a: 0 != a, lambda a: a // 2, lambda a: a < a, tir.exp,  # noqa: SIM300
        lambda a: a.astype("int32"), lambda a: tir.decl_buffer((1,)).vstore(0, a),
    ],
)  # fmt: skip
def test_an_array_in_place_of_an_element_is_explained(use):
    A = te.placeholder((2, 3), name="A")
    for whole in (A, tir.ir_builder.create().buffer_ptr(A)):
        with pytest.raises(il.ArgumentTypeError, match=r"A is a whole array.*write A\[i0, i1\]"):
            te.compute((1,), lambda i, whole=whole: use(whole))
    with pytest.raises(il.ArgumentTypeError, match="A has 2 axes, but got 1 indices"):
        use(A[i])


def test_a_choice_between_whole_numbers_is_stored_like_a_number():
    choice = tir.if_then_else(i < 0, 255, tir.select(i > 0, 1, 0))
    assert choice.dtype == "int32"
    for dtype in ("uint8", "int64", "float32"):
        A, a = tir.decl_buffer((3,), dtype), np.full(3, 9, dtype)
        il.build(tir.For(i, -1, 3, tir.ForKind.SERIAL, A.vstore(i + 1, choice)), [A])(a)
        assert a.tolist() == [255, 0, 1]
    with pytest.raises(il.ArgumentValueError, match="between -128 and 127, not 255"):
        tir.decl_buffer((1,), "int8").vstore(0, choice)


def test_an_int32_size_must_be_passed():
    n = te.var("n", "int32")
    B = te.compute((n,), lambda i: i, "B")
    with pytest.raises(il.CompileError, match=r'n is int32.*te.var\("n"\), or add it to args'):
        il.build(te.create_schedule(B.op), [B])
    il.build(te.create_schedule(B.op), [n, B])(3, b := np.empty(3, "int64"))
    assert b.tolist() == [0, 1, 2]
