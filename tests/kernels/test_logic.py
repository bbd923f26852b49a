"""NumPy's answers exactly, for every operator, dtype and broadcast."""

import itertools

import numpy as np
import pytest
from support import (
    FLOATS,
    INTEGERS,
    as_users_hold_it,
    assert_same,
    edge_values,
    gpu_ways,
    needs_nvrtc,
)

import intrinlab as il
from intrinlab.kernels import logic

NAMES = [name for name in logic.__all__ if not name.endswith(("_scalar", "_not"))]
DTYPES = ["bool", *INTEGERS, *FLOATS]
MIXED = [
    ("int64", "uint64"), ("uint64", "int8"), ("int64", "float32"), ("uint8", "int8"),
    ("float16", "uint8"), ("float16", "int32"), ("bool", "float64"), ("uint32", "int32"),
    ("bfloat16", "int32"),
]  # fmt: skip
PAIRS = [*((x, x) for x in DTYPES), *MIXED]


def all_against_all(a, b):
    return edge_values(a)[:, None], np.resize(edge_values(b), 37)


@pytest.mark.parametrize("name", NAMES)
def test_every_operator_on_every_pair_of_dtypes(name):
    """The interpreter compiles nothing, so it can afford them all."""
    for first, second in PAIRS:
        a, b = edge_values(first)[:, None], np.resize(edge_values(second), 32)
        got = getattr(logic, name)(a, b, engine="interpreter")
        assert_same(got, getattr(np, name)(a, b), f"{first} {second}")


def test_logical_not():
    for a in [*map(edge_values, DTYPES), 0, 2.5, [[0], [3]]]:
        assert_same(logic.logical_not(a, engine="interpreter"), np.asarray(np.logical_not(a)))


@pytest.mark.parametrize(("dtypes", "name"), list(zip(PAIRS, itertools.cycle(NAMES))))
def test_compiled(dtypes, name):
    a, b = all_against_all(*dtypes)
    assert_same(getattr(logic, name)(a, b), getattr(np, name)(a, b))


@gpu_ways
@pytest.mark.parametrize(
    ("name", "dtypes"),
    [
        ("not_equal", ("float16",) * 2),
        ("less", MIXED[0]),
        ("logical_xor", ("bool", "float32")),
        ("less", ("float32", "int32")),
    ],
)
def test_on_every_device(way, name, dtypes):
    a, b = all_against_all(*dtypes)
    assert_same(getattr(logic, name)(a[-6:], b, **way), getattr(np, name)(a[-6:], b))


@needs_nvrtc
@pytest.mark.parametrize(("dtypes", "name"), list(zip(PAIRS, itertools.cycle(NAMES[::-1]))))
def test_cuda_source_compiles(dtypes, name):
    with il.record() as ran:
        getattr(logic, name)(*(np.ones(1, x) for x in dtypes), target="cuda", engine="interpreter")
    assert f".entry il_{name}" in ran[0].get_source("asm")


def test_any_broadcast_with_few_kernels():
    rng = np.random.default_rng(0)
    shapes = [
        ((), ()),
        ((0, 3), (3,)),
        ((5000, 3), (3,)),
        ((7,), (2000, 7)),
        ((4000, 3), (4000, 1)),
    ]
    for rank in [*range(6)] * 8:
        shape = rng.choice([1, 2, 3, 35], rank, p=[0.2, 0.4, 0.3, 0.1])
        shapes.append(
            [np.where(rng.random(rank) < 0.4, 1, shape)[n:] for n in (0, rng.integers(2))]
        )
    with il.record() as ran:
        for pair in shapes:
            a, b = (rng.integers(3, size=tuple(shape)).astype("float32") for shape in pair)
            assert_same(logic.less(a, b), np.asarray(a < b), str(pair))
    assert len(ran) == 4  # two rows, a number on either side of one, and all the rest


@pytest.mark.parametrize("dtypes", [("float16",) * 2, ("bool", "float32"), MIXED[0], MIXED[-1]])
def test_rows_of_extremes_against_rows_and_numbers(dtypes):
    a, b = (x.ravel() for x in np.broadcast_arrays(*all_against_all(*dtypes)))
    for x, y in [(a, b), (a, b), (a[:0], b[:0]), (a[None], b), (a, b[3:4]), (a[-1], b)]:
        assert_same(logic.less_equal(x, y), x <= y)


def test_more_axes_than_five():
    a, b = np.arange(16).reshape((2, 1) * 4), np.arange(16).reshape((1, 2) * 4)
    assert_same(logic.equal(a, b), a == b)


@pytest.mark.parametrize(
    ("array", "number"),
    [
        (np.float32([0.1, 1, np.inf]), 0.1), (np.uint8([0, 255]), 300), (np.uint8([0, 255]), -1),
        (np.int64([2**63 - 1]), 2**63), (np.int64([2**53 + 1]), 2**53), (np.uint64([5]), -(2**70)),
        (np.int32([1, 2]), 1.5), (np.array([True, False]), 1), ([1, 2, 3], 2), (2**63, 2**63 + 1),
    ],
)  # fmt: skip
def test_python_numbers_on_either_side(array, number):
    for name, args in itertools.product(["less", "equal"], [(array, number), (number, array)]):
        got = getattr(logic, name)(*args, engine="interpreter")
        assert_same(got, np.asarray(getattr(np, name)(*args), bool), f"{name}{args}")


@pytest.mark.parametrize("name", NAMES)
def test_scalar_forms_compare_in_float64(name):
    for a, value in [(np.float32([0.1, np.nan, 0]), 0.1), (np.int64([2**53 + 1, 0]), 2**53)]:
        got = getattr(logic, f"{name}_scalar")(a, value, engine="interpreter")
        assert_same(got, getattr(np, name)(a.astype("float64"), float(value)))


@pytest.mark.parametrize("name", ["not_equal", "less", "greater_equal", "logical_and"])
def test_opencl_compares_narrow_dtypes_exactly_without_double(name):
    """Apple's GPU has no float64."""
    way = {"target": "opencl", "engine": "interpreter"}
    floats = np.float32([0, 0.1, -2.5, 2**24, 2**31, -(2**31), 2**32, np.inf, np.nan])
    integers = np.int32([0, -2, -3, 2**24 + 1, 2**31 - 1, -(2**31)])
    with il.record() as ran:
        for a, b in [(floats[:, None], integers), (integers.view("uint32")[:, None], floats)]:
            assert_same(getattr(logic, name)(a, b, **way), getattr(np, name)(a, b))
        for a in (floats, integers):
            for value in [0, 0.1, -0.1, -2.5, 1e-300, 2**24 + 1, 2**31 - 1.2, 1e300, np.nan]:
                got = getattr(logic, f"{name}_scalar")(a, value, **way)
                assert_same(got, getattr(np, name)(a.astype("float64"), value), f"{a} {value}")
    assert ran and not [kernel for kernel in ran if "double" in kernel.get_source()]


def test_arrays_as_users_hold_them():
    a = np.arange(12, dtype="float32").reshape(3, 4)
    for name, held in as_users_hold_it(a).items():
        assert_same(logic.less(held, a[1]), a < a[1], name)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: logic.less([1, 2], [1, 2, 3]), r"a of shape \(2,\) and b of shape \(3,\)"),
        (lambda: logic.less([1j], [1]), "a must be an array of real numbers"),
        (lambda: logic.less(1, ["x"]), "b must be an array of real numbers"),
        (lambda: logic.less_scalar([1], [1]), "value must be a number"),
        (lambda: logic.less([1], [1], out=np.empty(1)), "out must have dtype bool"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(il.Error, match=message):
        call()
