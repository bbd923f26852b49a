"""Operators: how types combine, what folds, and what Python may not do with an expression."""

import operator

import numpy as np
import pytest
from support import assert_same, edge_values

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
