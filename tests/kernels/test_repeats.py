"""A repeated call skips most checks, so whatever changes between calls must still be noticed."""

import pickle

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
