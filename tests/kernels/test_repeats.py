"""A repeated call goes straight to the work, so whatever changes between calls must be noticed."""

import pickle
import weakref

import numpy as np
import pytest

import intrinlab as il
from intrinlab import kernels

rng = np.random.default_rng(0)
X = rng.integers(0, 256, (1, 4, 4, 8), np.uint8)
W = rng.integers(-128, 128, (8, 8), np.int8)
EXPECTED = X.astype(np.int32) @ W


@pytest.fixture(params=["matmul", "convolution"])
def layer(request):
    """One product, either way: only the middle of the filter is not zero."""
    if request.param == "matmul":
        weights = kernels.pack_weights(W)
        return lambda x, **options: kernels.matmul_int8(x, weights, **options)
    weights = kernels.pack_weights(np.pad(W[None, None], [(1, 1), (1, 1), (0, 0), (0, 0)]))
    return lambda x, **options: kernels.conv2d_int8(x, weights, padding=1, **options)


def test_each_call_has_its_own_data_and_result(layer):
    first, second = layer(X), layer(X // 2)
    np.testing.assert_array_equal(first, EXPECTED)
    np.testing.assert_array_equal(second, (X // 2).astype(np.int32) @ W)
    np.testing.assert_array_equal(layer(X.view(np.int8)), X.view(np.int8).astype(np.int32) @ W)
    np.testing.assert_array_equal(layer(X, input_zero_point=3), (X.astype(np.int32) - 3) @ W)


def test_a_bias_that_changes_in_place_is_checked_again(layer):
    bias = np.arange(8, dtype=np.int32)
    for _ in range(2):
        np.testing.assert_array_equal(layer(X, bias=bias), EXPECTED + bias)
    with pytest.raises(il.ArgumentTypeError, match="bias must have dtype int32"):
        layer(X, bias=bias.view(np.float32))
    with pytest.raises(il.ArgumentValueError, match="bias must have"):
        layer(X, bias=bias.reshape(2, 4))
    bias[3] = 2**31 - 1
    with pytest.raises(il.ArgumentValueError, match="bias could overflow"):
        layer(X, bias=bias)


def test_a_bias_with_the_same_bytes_in_another_order_is_checked_again(layer):
    bias = np.full(8, -129, "<i4")
    layer(X, bias=bias)
    with pytest.raises(il.ArgumentValueError, match="bias could overflow"):
        layer(X, bias=bias.view(">i4"))


def test_another_out_is_checked_again(layer):
    out = np.empty_like(EXPECTED)
    assert layer(X, out=out) is out is layer(X, out=out)
    strided = np.empty(out.shape, np.int32, order="F")
    np.testing.assert_array_equal(layer(X, out=strided), EXPECTED)
    with pytest.raises(il.ArgumentValueError, match="out overlaps"):
        layer(out.view(np.uint8).ravel()[: X.size].reshape(X.shape), out=out)
    with pytest.raises(il.ArgumentTypeError, match="out must have dtype int32"):
        layer(X, out=out.view(np.float32))
    out.flags.writeable = False
    with pytest.raises(il.ArgumentValueError, match="read-only"):
        layer(X, out=out)


def test_an_option_that_changes_in_place_is_read_again():
    weights, stride = kernels.pack_weights(W[None, None]), [1, 1]
    kernels.conv2d_int8(X, weights, stride=stride)
    stride[0] = 2
    np.testing.assert_array_equal(kernels.conv2d_int8(X, weights, stride=stride), EXPECTED[:, ::2])


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("stride", 1, 1.0), ("stride", (1, 1), (1, 1.0)), ("padding", 0, 0.0),
        ("dilation", (1, 1), (1.0, 1)), ("input_zero_point", 0, 0.0),
        ("stride", True, np.True_),
    ],
)  # fmt: skip
def test_an_equal_option_of_another_type_is_refused_in_a_repeat_too(name, good, bad):
    weights = kernels.pack_weights(W[None, None])
    for _ in range(2):
        with pytest.raises(il.ArgumentTypeError, match=f"{name} must be an integer"):
            kernels.conv2d_int8(X, weights, **{name: bad})
        np.testing.assert_array_equal(kernels.conv2d_int8(X, weights, **{name: good}), EXPECTED)


def test_a_zero_point_that_changes_in_place_is_read_again(layer):
    zero_point = np.array(0)
    layer(X, input_zero_point=zero_point)
    zero_point += 3
    expected = (X.astype(np.int32) - 3) @ W
    np.testing.assert_array_equal(layer(X, input_zero_point=zero_point), expected)


def test_weights_and_scales_of_one_form_keep_their_own_values():
    for divisor, shift in [(2, -5), (3, -6)]:
        weights, how = kernels.pack_weights(W // divisor), kernels.Requantize(2**30, shift)
        totals = X.astype(np.int32) @ (W // divisor)
        expected = (totals + (1 << -shift)) >> (1 - shift)
        np.testing.assert_array_equal(kernels.matmul_int8(X, weights, requantize=how), expected)
        np.testing.assert_array_equal(how(totals), expected)
    with pytest.raises(il.ArgumentValueError, match="one for each of the 8 channels"):
        kernels.matmul_int8(X, weights, requantize=kernels.Requantize([2**30] * 3, -5))


def test_weights_are_private_before_their_first_use():
    source = np.ones_like(W)
    weights = kernels.PackedWeights("w", source, None)
    source[...] = 127
    np.testing.assert_array_equal(kernels.matmul_int8(X, weights), X @ np.ones((8, 8), np.int32))


def test_requantize_and_bit_widths_are_checked_in_a_repeat():
    kernels.requantize(EXPECTED, 2**30, -1)
    with pytest.raises(il.ArgumentTypeError, match="shift must hold integers"):
        kernels.requantize(EXPECTED, 2**30, -1.0)
    a, w = kernels.bitpack(X & 1, 1, axis=-1), kernels.bitpack(W & 1, 1, axis=0)
    kernels.bitserial_matmul(a, w, a_bits=1, w_bits=1)
    for a_bits, message in [(1.0, "a_bits must be an integer"), (2, "a is packed for 1")]:
        with pytest.raises(il.Error, match=message):
            kernels.bitserial_matmul(a, w, a_bits=a_bits, w_bits=1)


def test_a_layer_does_not_keep_its_weights_alive():
    weights = kernels.pack_weights(W)
    kernels.matmul_int8(X, weights)
    alive = weakref.ref(weights)
    del weights
    assert alive() is None


def test_a_new_rule_makes_a_new_kernel(layer):
    with il.record() as ran:
        layer(X), layer(X)
        count = len(ran)
        with il.register_intrin_lowering("tir.exp", "llvm", f=lambda call: None, level=99):
            layer(X)
    assert len(ran) == 2 * count


def test_used_weights_can_be_pickled():
    weights = kernels.pack_weights(W)
    kernels.matmul_int8(X, weights)
    copy = pickle.loads(pickle.dumps(weights))
    np.testing.assert_array_equal(kernels.matmul_int8(X, copy), EXPECTED)
    with pytest.raises(il.ArgumentValueError, match="bias could overflow"):
        kernels.matmul_int8(X, copy, bias=np.full(8, 2**31 - 1, np.int32))
