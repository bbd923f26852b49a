"""`bitpack` and the bit-serial products: exact for any bits, length and target."""

import itertools

import numpy as np
import pytest
from kernels import integer_references as reference
from kernels.integer_references import on, on_each
from support import assert_same

import intrinlab as il
from intrinlab.kernels import bitpack, bitserial_conv2d, bitserial_matmul

SHAPES = [((1,), 1, 1), ((9,), 7, 33), ((2, 3), 65, 8), ((), 127, 65), ((17,), 300, 130)]
SHAPES += [((5,), 128, 64), ((0,), 9, 3), ((3,), 0, 5), ((3,), 9, 0)]
# The image, the filter's height, width and outputs, the stride and the padding.
LAYERS = [
    ((1, 6, 6, 64), (3, 3, 9), 1, 1),
    ((2, 7, 5, 3), (3, 2, 70), (2, 1), (2, 0)),
    ((1, 4, 4, 17), (1, 1, 5), 3, 0),
    ((2, 2, 3, 600), (1, 3, 4), 1, (0, 1)),
    ((0, 3, 3, 8), (2, 2, 4), 1, 1),
]


def meant(w, bits, plus_minus):
    return 2 * w.astype("int64") - (2**bits - 1) if plus_minus else w


def check(a, w, a_bits, w_bits, plus_minus, way=None, **geometry):
    """Packing on this CPU saves compiling it for each target."""
    kernel, exact = (
        (bitserial_conv2d, reference.conv2d) if geometry else (bitserial_matmul, reference.matmul)
    )
    packed = bitpack(a, a_bits, axis=-1), bitpack(w, w_bits, axis=-2)
    bits = {"a_bits": a_bits, "w_bits": w_bits, "plus_minus": plus_minus}
    expected = exact(a, meant(w, w_bits, plus_minus), **geometry)
    assert_same(kernel(*packed, **bits, **geometry, **way or {}), expected, f"{a.shape} {bits}")


def draw(rng, bits, shape):
    return rng.integers(0, 2**bits, shape, "uint8")


@pytest.mark.parametrize("plus_minus", [False, True])
def test_every_pair_of_bit_widths(plus_minus):
    rng = np.random.default_rng(0)
    for a_bits, w_bits in itertools.product(range(1, 9), repeat=2):
        check(draw(rng, a_bits, (7, 77)), draw(rng, w_bits, (77, 35)), a_bits, w_bits, plus_minus)


@pytest.mark.parametrize(
    ("target", "plus_minus"),
    [("native", False), ("native", True), ("generic", True), ("x86-avx2", False),
     ("x86-avx512", True), ("x86-icelake", False), ("arm64-neon", True), ("armv7-neon", False)],
)  # fmt: skip
def test_every_shape_and_all_ones_on_every_target(target, plus_minus):
    rng, way = np.random.default_rng(0), on(target)
    for rows, depth, columns in SHAPES:
        check(draw(rng, 3, (*rows, depth)), draw(rng, 2, (depth, columns)), 3, 2, plus_minus, way)
    for image, (*size, outputs), stride, padding in LAYERS:
        x, w = draw(rng, 2, image), draw(rng, 3, (*size, image[3], outputs))
        check(x, w, 2, 3, plus_minus, way, stride=stride, padding=padding)
    # These overflow a shift in 8 bits, sums in 8 and in 16 bits, and nearly int32.
    for depth, a_bits, w_bits in [(128, 2, 1), (256, 1, 1), (70_000, 1, 1), (33_025, 8, 8)]:
        a, w = np.full((1, depth), 2**a_bits - 1, "uint8"), np.zeros((depth, 2), "uint8")
        w[:, 0] = 2**w_bits - 1
        check(a, w, a_bits, w_bits, plus_minus, way)


@on_each("native", "generic", "x86-icelake", "arm64-neon", "armv7-neon")
def test_packing_any_length(way):
    rng = np.random.default_rng(0)
    for rows, depth in itertools.product((1, 5), (1, 8, 9, 31, 32, 33, 70)):
        a, identity = draw(rng, 3, (rows, depth)), np.eye(depth, dtype="uint8")
        got = bitserial_matmul(bitpack(a, 3, axis=1, **way), identity, a_bits=3, w_bits=1)
        assert_same(got, a.astype("int32"))
        a[-1, -1] = 8
        with pytest.raises(il.ArgumentValueError, match="holds 8, which does not fit in 3 bits"):
            bitpack(a, 3, axis=1, **way)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "int64"])
def test_any_integer_dtype(dtype):
    a = draw(np.random.default_rng(0), 1, (3, 37)).astype(dtype)
    assert_same(bitserial_matmul(a, a.T, a_bits=1, w_bits=1), reference.matmul(a, a.T))
    for wrong in [] if dtype == "bool" else [2, np.iinfo(dtype).max, np.iinfo(dtype).min or 256]:
        a[1, 35] = wrong
        with pytest.raises(il.ArgumentValueError, match=f"w holds {wrong}, "):
            bitserial_matmul(a * 0, a.T, a_bits=1, w_bits=1)


def test_packed_operands_are_private_and_serve_any_target_and_thread_count():
    rng, before = np.random.default_rng(0), il.get_num_threads()
    a, w = draw(rng, 2, (90, 520)), draw(rng, 2, (520, 150))
    expected = reference.matmul(a, meant(w, 2, True))
    packed = bitpack(a, 2, axis=1), bitpack(w, 2, axis=0)
    a[...] = w[...] = 0
    try:
        for threads, target in [(1, "native"), (3, "native"), (2, "generic")]:
            il.set_num_threads(threads)
            got = bitserial_matmul(*packed, a_bits=2, w_bits=2, plus_minus=True, target=target)
            assert_same(got, expected)
    finally:
        il.set_num_threads(before)


def test_the_interpreter_finds_no_stray_access():
    rng = np.random.default_rng(0)
    a, w = draw(rng, 2, (3, 11)), draw(rng, 1, (11, 3))
    got = bitserial_matmul(a, w, a_bits=2, w_bits=1, plus_minus=True, engine="interpreter")
    assert_same(got, reference.matmul(a, meant(w, 1, True)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda: {"a_bits": 0}, "a_bits must be between 1 and 8"),
        (lambda: {"w_bits": 9}, "w_bits must be between 1 and 8"),
        (lambda: {"w_bits": 1.0}, "w_bits must be an integer"),
        (lambda: {"a": np.ones((1, 2))}, "a must hold integers"),
        (lambda: {"w": [[-1], [1]], "plus_minus": True}, "w holds -1"),
        (lambda: {"a": np.array([[-1, 0]], "int8"), "a_bits": 8}, "a holds -1"),
        (lambda: {"a": 1}, "a has too few axes"),
        (lambda: {"w": [1, 1]}, "w has too few axes"),
        (lambda: {"w": [[[1], [1]]]}, "must have shapes"),
        (lambda: {"a": [[1, 0, 1]]}, "must have shapes"),
        (lambda: {"a": bitpack([[1, 0]], 1, axis=1), "a_bits": 2}, "a is packed for 1"),
        (lambda: {"w": bitpack([[1], [1]], 1, axis=1)}, "w is packed along axis 1"),
        (lambda: {"w": bitpack([1, 1], 1, axis=1)}, "axis must be between -1 and 0"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(il.Error, match=message):
        bitserial_matmul(**{"a": [[1, 0]], "w": [[1], [1]], "a_bits": 1, "w_bits": 1} | options())


def test_a_k_that_could_overflow_and_a_wrong_image_are_refused():
    ones = np.ones((33_026, 1), "uint8")
    with pytest.raises(il.ArgumentValueError, match="at most 33025"):
        bitserial_matmul(ones.T, ones, a_bits=8, w_bits=8)
    for shape in [(2, 2, 3), (1, 2, 2, 4)]:  # three channels and four both take one byte
        with pytest.raises(il.ArgumentValueError, match="x must have shape"):
            bitserial_conv2d(np.ones(shape, bool), np.ones((1, 1, 3, 2), bool), a_bits=1, w_bits=1)
