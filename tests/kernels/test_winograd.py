"""3×3 layers on CPUs without a dot product of bytes take Winograd's method, and stay exact."""

import numpy as np
import pytest
from kernels import integer_references as reference
from kernels.integer_references import extreme_values, on
from support import assert_same

import intrinlab as il
from intrinlab.kernels import Requantize, conv2d_int8, pack_weights, quantize_multiplier

AVX2 = on("x86-avx2")


def convolve(x, w, **options):
    """Return the result, and whether it came by Winograd's method."""
    with il.record() as ran:
        return conv2d_int8(x, w, **options), ran[-1].name == "winograd_int8"


def check(rng, image, outputs, way, signs=("uint8", "int8"), w_zero=0, padding=1):
    x = extreme_values(rng, signs[0], image)
    w = extreme_values(rng, signs[1], (3, 3, image[3], outputs))
    zero = extreme_values(rng, signs[0], ())
    options = {"padding": padding, "bias": rng.integers(-(10**6), 10**6, outputs, "int32")}
    zeros = {"input_zero_point": zero, "weight_zero_point": w_zero}
    got, is_winograd = convolve(x, w, **zeros, **options, **way)
    assert is_winograd
    assert_same(got, reference.conv2d(x, w.astype("int64") - w_zero, zero_point=zero, **options))


def test_ragged_images_and_channels():
    rng = np.random.default_rng(0)
    for _ in range(15):
        image = rng.integers(1, 3), *rng.integers(9, 14, 2), rng.integers(32, 70)
        check(rng, image, rng.integers(32, 70), AVX2, padding=rng.integers(0, 4, 4))
    check(rng, (1, 2, 31, 32), 32, AVX2)
    check(rng, (16, 2, 2, 33), 47, AVX2)
    check(rng, (1, 7, 7, 32), 35, AVX2, ("uint8", "uint8"), extreme_values(rng, "uint8", 35))


@pytest.mark.parametrize("target", ["x86-avx512", "generic", "arm64-neon"])
def test_other_registers(target):
    check(np.random.default_rng(0), (1, 7, 8, 33), 35, on(target), ("int8", "int8"))


@pytest.mark.parametrize(("inputs", "is_winograd"), [(1827, True), (1828, False)])
def test_four_times_the_largest_sum_must_fit(inputs, is_winograd):
    x, w = np.full((1, 9, 9, inputs), 255, "uint8"), np.full((3, 3, inputs, 32), -128, "int8")
    got, was_winograd = convolve(x, w, **AVX2)
    assert was_winograd == is_winograd
    assert (got == 9 * inputs * 255 * -128).all()


def test_a_dot_product_of_bytes_is_quicker():
    x, w = np.ones((1, 9, 9, 32), "uint8"), np.ones((3, 3, 32, 32), "int8")
    assert not convolve(x, w, target="x86-vnni")[1]


def test_requantized_on_any_number_of_threads():
    rng, before = np.random.default_rng(0), il.get_num_threads()
    x, w = extreme_values(rng, "uint8", (1, 9, 13, 40)), extreme_values(rng, "int8", (3, 3, 40, 50))
    scale = quantize_multiplier(rng.uniform(1e-4, 1e-3, 50))
    settings = {"output_zero_point": 30, "dtype": "uint8", "clip": (30, 200)}
    expected = reference.requantize(reference.conv2d(x, w, padding=1), *scale, **settings)
    options = {"padding": 1, "requantize": Requantize(*scale, **settings), **AVX2}
    try:
        for threads in (1, 3):
            il.set_num_threads(threads)
            assert_same(conv2d_int8(x, pack_weights(w), **options), expected)
    finally:
        il.set_num_threads(before)
