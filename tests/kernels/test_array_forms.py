"""The arithmetic kernels take arrays as users hold them, and write only where they are told."""

import numpy as np
import pytest
from support import as_users_hold_it, assert_same

import intrinlab as il
from intrinlab import kernels


def draw(dtype, low, high, *shape):
    return np.random.default_rng(0).integers(low, high, shape).astype(dtype)


BITS, BIAS = {"a_bits": 1, "w_bits": 1}, draw("int32", -99, 99, 17)
# Each kernel's arrays, and its other arguments.
CALLS = {
    "matmul_int8": (
        {"a": draw("uint8", 0, 256, 3, 5), "b": draw("int8", -128, 128, 5, 17), "bias": BIAS},
        {},
    ),
    "conv2d_int8": (
        {
            "x": draw("uint8", 0, 256, 2, 3, 4, 3),
            "w": draw("int8", -128, 128, 2, 2, 3, 17),
            "bias": BIAS,
        },
        {"padding": 1},
    ),
    "bitserial_matmul": ({"a": draw("int64", 0, 2, 3, 9), "w": draw("int64", 0, 2, 9, 4)}, BITS),
    "bitserial_conv2d": (
        {"x": draw("int64", 0, 2, 2, 3, 3, 9), "w": draw("int64", 0, 2, 2, 2, 9, 4)},
        BITS,
    ),
    "requantize": (
        {"x": draw("int32", -999, 999, 4, 17), "multiplier": BIAS * 2**24, "shift": BIAS % 3},
        {},
    ),
    "exp": ({"x": draw("float32", -9, 9, 4, 17)}, {}),
    "log": ({"x": draw("float32", 1, 99, 4, 17)}, {}),
}


@pytest.fixture(params=CALLS)
def call(request):
    """The kernel with its usual arguments as defaults, its arrays, and its result."""
    arrays, options = CALLS[request.param]

    def kernel(**changes):
        return getattr(kernels, request.param)(**arrays | options | changes)

    return kernel, arrays, kernel()


def test_inputs_in_any_form_give_the_same_and_are_not_changed(call):
    kernel, arrays, expected = call
    for name, array in arrays.items():
        for label, held in as_users_hold_it(array).items():
            assert_same(kernel(**{name: held}), expected, f"{name} {label}")
            np.testing.assert_array_equal(np.asarray(held), array)


def test_wrong_dtypes_are_refused_by_name(call):
    kernel, arrays, _ = call
    for name, array in arrays.items():
        for wrong in (
            array.astype("float64"),
            array.astype("complex64"),
            "text",
            np.ma.array(array),
        ):
            with pytest.raises(il.ArgumentTypeError, match=f"^{name} "):
                kernel(**{name: wrong})


def test_out_in_any_writable_form(call):
    kernel, _, expected = call
    assert kernel(out=(out := np.zeros_like(expected))) is out
    for label, held in as_users_hold_it(np.zeros_like(expected)).items():
        if label not in ("list", "read-only"):
            returned = kernel(out=held)
            np.testing.assert_array_equal(np.asarray(held), expected, label)
            assert np.shares_memory(returned, np.asarray(held))


def test_a_wrong_out_is_refused(call):
    kernel, _, expected = call
    forms, repeated = as_users_hold_it(expected), np.broadcast_to(expected[0], expected.shape)
    wrong = [expected.astype("float64"), expected[1:], expected.ravel(), expected[None], repeated]
    for out in (forms["list"], forms["read-only"], *wrong):
        with pytest.raises(il.Error, match=r"^out "):
            kernel(out=out)


def test_an_out_that_overlaps_any_input_is_refused(call):
    kernel, arrays, expected = call
    for name, array in arrays.items():
        memory = np.zeros(expected.nbytes + 2 * array.nbytes, "uint8")
        out = memory[: expected.nbytes].view(expected.dtype).reshape(expected.shape)
        for step in (1, 2):
            held = memory[: step * array.nbytes].view(array.dtype)[::step].reshape(array.shape)
            held[...] = array
            with pytest.raises(il.ArgumentValueError, match=f"out overlaps {name} "):
                kernel(out=out, **{name: held})
