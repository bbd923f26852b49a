"""Every operation gives NumPy's answer, on extremes, as a scalar and as a vector."""

import operator
from fractions import Fraction

import numpy as np
import pytest
from support import FLOATS, INTEGERS, assert_same, edge_values, elementwise, every_way, on_vectors

from intrinlab import tir

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
scalar_and_vector = pytest.mark.parametrize("lanes", [None, 4])

COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod]
BITWISE = [operator.and_, operator.or_, operator.xor]


def all_pairs(dtype):
    return [grid.ravel() for grid in np.meshgrid(*[edge_values(dtype)] * 2)]


@every_way
@scalar_and_vector
@pytest.mark.parametrize("dtype", ["bool", *INTEGERS, *FLOATS])
def test_binary_operators(dtype, lanes, way):
    more = [operator.truediv] if dtype in FLOATS else [*BITWISE, operator.lshift, operator.rshift]
    functions = COMPARISONS + (BITWISE if dtype == "bool" else ARITHMETIC + more)
    a, b = all_pairs(dtype)
    *results, low, high = elementwise(
        lambda x, y: [*(f(x, y) for f in functions), tir.min(x, y), tir.max(x, y)],
        a, b, lanes=lanes, **way,
    )  # fmt: skip
    for function, got in zip(functions, results, strict=True):
        assert_same(got, function(a, b), function.__name__)
    np.testing.assert_array_equal([low, high], [np.minimum(a, b), np.maximum(a, b)])


@every_way
@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64"])
def test_division_by_constants(dtype, way):
    x = edge_values(dtype)
    divisors = [0, 1, 2, 3, 16] + [-1, -4] * (x.dtype.kind == "i")
    results = elementwise(lambda v: [r for d in divisors for r in (v // d, v % d)], x, **way)
    np.testing.assert_array_equal(results, [r for d in divisors for r in (x // d, x % d)])


def saturated(value, dtype):
    info = np.iinfo(dtype)
    if np.isnan(value) or np.isinf(value):
        return 0 if np.isnan(value) else info.max if value > 0 else info.min
    return min(max(int(value), info.min), info.max)


@every_way
@scalar_and_vector
@pytest.mark.parametrize("source", ["bool", "int8", "uint8", "int32", "int64", "uint64", *FLOATS])
def test_casts(source, lanes, way):
    x, targets = edge_values(source), ["bool", *INTEGERS, *FLOATS]
    if source in FLOATS:
        x = np.concatenate([x, np.array([2**31, -(2**31), 2**32, 2**63, 2**64, 65520], source)])
    results = elementwise(lambda v: [v.astype(t) for t in targets], x, lanes=lanes, **way)
    for target, got in zip(targets, results, strict=True):
        saturates = source in FLOATS and target in INTEGERS
        expected = [saturated(v, target) for v in x] if saturates else x.astype(target)
        assert_same(got, np.array(expected, target), target)


@pytest.mark.parametrize("wide", ["float32", "float64"])
def test_float16_conversions_without_an_instruction(wide):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    assert_same(
        elementwise(lambda x: x.astype(wide), halves, target="generic"), halves.astype(wide)
    )
    ties = (halves[:-1].astype(wide) + halves[1:].astype(wide)) / 2
    x = np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
    assert_same(elementwise(lambda v: v.astype("float16"), x, target="generic"), x.astype("f2"))


@every_way
@scalar_and_vector
@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint64"])
def test_bit_counts_and_signs(dtype, lanes, way):
    x, bits = edge_values(dtype), np.iinfo(dtype).bits
    counts = [tir.popcount, tir.count_leading_zeros, tir.count_trailing_zeros]
    got = elementwise(lambda v: [*(f(v) for f in counts), abs(v), -v, ~v], x, lanes=lanes, **way)
    texts = [format(int(v) % 2**bits, f"0{bits}b") for v in x]
    assert got[0].tolist() == [text.count("1") for text in texts]
    assert got[1].tolist() == [bits - len(text.lstrip("0")) for text in texts]
    assert got[2].tolist() == [bits - len(text.rstrip("0")) for text in texts]
    np.testing.assert_array_equal(got[3:], [abs(x), -x, ~x])


@every_way
@scalar_and_vector
@pytest.mark.parametrize("dtype", FLOATS)
def test_maths_functions(dtype, lanes, way):
    x = edge_values(dtype)
    exact = ["floor", "ceil", "trunc", "round", "abs", "sqrt"]
    close = ["exp", "exp2", "log", "log2", "log10", "sin", "cos", "tan", "tanh"]
    *results, negated, sigmoid, power = elementwise(
        lambda v: [
            *(getattr(tir, f)(v) for f in exact + close), -v, tir.sigmoid(v), tir.power(v, 3)
        ],
        x, lanes=lanes, **way,
    )  # fmt: skip
    for name, got in zip(exact, results, strict=False):
        assert_same(got, getattr(np, name)(x), name)
    assert_same(negated, -x)
    wide, tolerance = x.astype(np.float64), 4 * np.finfo(dtype).eps
    expected = [*(getattr(np, name)(wide) for name in close), 1 / (1 + np.exp(-wide)), wide**3]
    for got, reference in zip([*results[len(exact) :], sigmoid, power], expected, strict=True):
        np.testing.assert_allclose(got, reference.astype(dtype), float(tolerance))


@every_way
@scalar_and_vector
@pytest.mark.parametrize("dtype", FLOATS)
def test_fma_rounds_once(dtype, lanes, way):
    a, b = np.random.default_rng(0).uniform(1, 2, (2, 40)).astype(dtype)
    c = -(a * b)
    lost = [
        Fraction(x.item()) * Fraction(y.item()) + Fraction(z.item())
        for x, y, z in zip(a, b, c, strict=True)
    ]
    assert any(lost)
    got = elementwise(tir.fma, a, b, c, lanes=lanes, **way)
    np.testing.assert_array_equal(got, np.array([float(x) for x in lost], dtype))


@every_way
def test_floats_are_not_simplified(way):
    x = np.array([1, np.inf, np.nan, -0.0], np.float32)
    for got, expected in zip(
        elementwise(lambda v: [v - v, v * 0, v + 0], x, **way), (x - x, x * 0, x + 0), strict=True
    ):
        assert_same(got, expected)


@every_way
def test_int64_data_wraps_although_indices_are_assumed_not_to(way):
    x = np.array([2**62, 2**63 - 1, -(2**63), 5])
    got = elementwise(lambda v: [v * 4 // 4, (v + 1 > v).astype("int64"), v * 6 % 3], x, **way)
    np.testing.assert_array_equal(got, [x * 4 // 4, x + 1 > x, x * 6 % 3])


@every_way
@pytest.mark.parametrize("lanes", [2, 7, 16])
@pytest.mark.parametrize("dtype", ["int32", "uint8", "float32"])
def test_operations_across_lanes(dtype, lanes, way):
    x = np.random.default_rng(lanes).integers(0, 200, lanes).astype(dtype)
    mask, middle = x > np.median(x), int(np.median(x))
    index = np.arange(lanes, dtype=np.int32) * -3

    def everything(v, positions):
        bits = tir.mask_to_bits(v > middle)
        parts = [
            tir.reduce_sum(v), tir.reduce_min(v), tir.reduce_max(v), v[-1], v[positions[1]],
            tir.any_lane(v > middle), tir.all_lanes(v > middle), bits, v[::-1], v[positions],
            tir.compress(v, v > middle), tir.bits_to_mask(bits, lanes),
        ]  # fmt: skip
        return tir.vectorcombine(f"int64x{8 + 4 * lanes}", *(p.astype("int64") for p in parts))

    expected = [
        x.sum(dtype=dtype), x.min(), x.max(), x[-1], x[-3 % lanes], mask.any(), mask.all(),
        mask @ 2 ** np.arange(lanes), x[::-1], x[index % lanes],
        np.pad(x[mask], (0, (~mask).sum())), mask,
    ]  # fmt: skip
    np.testing.assert_array_equal(on_vectors(everything, x, index, **way), np.hstack(expected))


@every_way
def test_reinterpret_is_little_endian(way):
    bytes_ = np.arange(1, 9, dtype=np.uint8)
    assert on_vectors(lambda v: tir.reinterpret("int32", v[:4]), bytes_, **way) == 67305985
    words = on_vectors(lambda v: tir.reinterpret("uint16x4", v), bytes_, **way)
    assert_same(words, bytes_.view(np.uint16))
    one = np.array([0x3F800000], np.int32)
    assert elementwise(lambda v: tir.reinterpret("float32", v), one, **way) == [1.0]


@every_way
@scalar_and_vector
def test_a_bool_is_one_byte(lanes, way):
    got = elementwise(
        operator.gt, np.array([1, 5, 3, 9]), np.array([2, 2, 3, 0]), lanes=lanes, **way
    )
    assert got.tobytes() == b"\0\1\0\1"
    assert elementwise(lambda x: 2 < x, np.array([1, 2, 3]), **way).tolist() == [False, False, True]  # noqa: SIM300
