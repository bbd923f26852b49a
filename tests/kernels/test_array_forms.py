"""Every kernel takes arrays as users hold them, and writes only where it is told."""

import inspect

import numpy as np
import pytest
from kernels.public_calls import public_calls, results_of
from ml_dtypes import bfloat16
from support import as_users_hold_it, assert_same

import intrinlab as il
from intrinlab import kernels

CALLS = public_calls(3, 5, 17)
WITH_OUT = [name for name, c in CALLS.items() if "out" in inspect.signature(c.function).parameters]
# These take any shape, and these any real dtype.
ELEMENTWISE = {"exp", "log", "less", "less_scalar", "Requantize", "quantize_multiplier"}
ANY_DTYPE = {
    "less",
    "less_scalar",
    "quantize_multiplier",
    "nms",
    "sort_scores",
    "top_k",
    "pixel_group",
}

every_kernel = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
with_out = pytest.mark.parametrize("call", [CALLS[name] for name in WITH_OUT], ids=WITH_OUT)


def assert_same_results(got, expected, label, is_list=False):
    for each, wanted in zip(results_of(got), results_of(expected), strict=True):
        is_widened = is_list and each.dtype == "float64"  # Python's floats are float64
        assert_same(each.astype(wanted.dtype) if is_widened else each, wanted, label)


def test_no_public_kernel_is_left_out():
    functions = {name for name in kernels.__all__ if inspect.isfunction(getattr(kernels, name))}
    assert functions - set(CALLS) == {"q_multiply_shift_neon"}  # a lowering rule


@every_kernel
def test_inputs_in_any_form_give_the_same_and_are_not_changed(call):
    expected = call()
    for name, array in call.arrays.items():
        for label, held in as_users_hold_it(array).items():
            assert_same_results(call(**{name: held}), expected, f"{name} {label}", label == "list")
            np.testing.assert_array_equal(np.asarray(held), array)


@every_kernel
def test_tensors_of_pytorch(call):
    torch = pytest.importorskip("torch")
    expected = call()
    for name, array in call.arrays.items():
        tensor = torch.from_numpy(array.copy())
        for held in (tensor, tensor.repeat_interleave(2, -1)[..., ::2]):
            assert_same_results(call(**{name: held}), expected, name)
        if tensor.is_floating_point():
            assert_same_results(call(**{name: tensor.clone().requires_grad_()}), expected, name)
            halved = call(**{name: array.astype(bfloat16)})
            assert_same_results(call(**{name: tensor.bfloat16().requires_grad_()}), halved, name)
        with pytest.raises(il.ArgumentTypeError, match=f"^{name} "):
            call(**{name: tensor.to("meta")})
    if "out" in inspect.signature(call.function).parameters:
        call(out=(out := torch.from_numpy(np.zeros_like(expected))))
        assert_same(out.numpy(), expected)


@every_kernel
def test_an_array_of_one_element_stands_for_a_number(call):
    expected = call()
    for name, value in call.options.items():
        for shape in [(), (1,), (1, 1)] if isinstance(value, int | float) else []:
            assert_same_results(call(**{name: np.full(shape, value)}), expected, name)


@every_kernel
def test_bfloat16_gives_what_float32_does_or_is_refused_as_it_is(call):
    for name, array in call.arrays.items():
        halved = (array if array.dtype.kind == "f" else array + 0.5).astype(bfloat16)
        if array.dtype.kind != "f":
            with pytest.raises(il.Error, match=f"^{name} "):
                call(**{name: halved})
            continue
        expected = results_of(call(**{name: halved.astype("float32")}))
        for each, wanted in zip(results_of(call(**{name: halved})), expected, strict=True):
            assert_same(each, wanted.astype(bfloat16) if each.dtype == bfloat16 else wanted, name)


def test_bytes_are_uint8():
    assert kernels.matmul_int8(bytes([1, 200]), [[1], [-1]]).tolist() == [-199]
    assert kernels.logic.greater(b"az", b"bb").tolist() == [False, True]


@pytest.mark.parametrize("sizes", [(0, 5, 17), (3, 0, 17), (3, 5, 0), (0, 0, 0)], ids=str)
@pytest.mark.parametrize("name", CALLS)
def test_empty_arrays(name, sizes):
    call = public_calls(*sizes)[name]
    (m, k, n), results = sizes, results_of(call())
    assert [r.dtype for r in results] == [r.dtype for r in results_of(CALLS[name]())]
    shapes = {
        "conv2d_int8": (m, 4, 5, n), "bitserial_conv2d": (m, 4, 5, n), "bitpack": (k, k),
        "quantize_multiplier": (min(m, 1) * n,), "top_k": (m, min(n, 3)), "get_valid_counts": (m,),
        "nms": (len(results[0]) if m * n else 0,), "quantize_blocks": (m, 18 * k),
    }  # fmt: skip
    assert results[0].shape == shapes.get(name, (m, n))
    if k == 0 and ("matmul" in name or "conv2d" in name):  # a sum of no terms
        assert (results[0] == call.arrays.get("bias", 0)).all()
    if name == "get_valid_counts" and n == 0:
        assert not results[0].any()


@pytest.mark.parametrize("kernel", CALLS)
def test_wrong_dtypes_are_refused_by_name(kernel):
    for name, array in CALLS[kernel].arrays.items():
        wrong = [array.astype(dtype) for dtype in ("complex64", "object", "U3")]
        wrong += ["text", {1: 2}, np.ma.array(array), [[1, 2], [3]]]
        if kernel not in ANY_DTYPE:
            wrong += [array.astype("int32" if array.dtype.kind == "f" else "float64")]
        for value in wrong:
            with pytest.raises(il.ArgumentTypeError, match=f"^{name} "):
                CALLS[kernel](**{name: value})


@pytest.mark.parametrize("kernel", [name for name in CALLS if name not in ELEMENTWISE])
def test_wrong_ranks_are_refused_by_name(kernel):
    for name, array in CALLS[kernel].arrays.items():
        has_batches = kernel in ("sort_scores", "top_k", "matmul_blocks") or name in ("a", "b")
        has_batches |= kernel == "pack_weights"
        wrong = [] if has_batches else [array[None]]
        wrong += [] if kernel == "requantize" else [array.flat[0]]
        if (kernel, name) in [("requantize", "x"), ("bitpack", "x")]:
            wrong = [array.flat[0]]  # any other rank will do
        for value in wrong:
            with pytest.raises(il.ArgumentValueError, match=rf"\b({name}|channels) "):
                CALLS[kernel](**{name: value})


@with_out
def test_out_in_any_writable_form(call):
    expected = call()
    assert call(out=(out := np.zeros_like(expected))) is out
    for label, held in as_users_hold_it(np.zeros_like(expected)).items():
        if label not in ("list", "read-only"):
            returned = call(out=held)
            np.testing.assert_array_equal(np.asarray(held), expected, label)
            assert np.shares_memory(returned, np.asarray(held))


@with_out
def test_a_wrong_out_is_refused(call):
    expected = call()
    forms, repeated = as_users_hold_it(expected), np.broadcast_to(expected[0], expected.shape)
    wrong = [expected.astype("float64"), expected[1:], expected.ravel(), expected[None], repeated]
    for out in (forms["list"], forms["read-only"], *wrong):
        with pytest.raises(il.Error, match=r"^out "):
            call(out=out)


@pytest.mark.parametrize("columns", [17, 150])  # long rows take shortcuts
@pytest.mark.parametrize("kernel", WITH_OUT)
def test_an_out_that_overlaps_any_input_is_refused_and_not_written(kernel, columns):
    call = public_calls(3, 5, columns)[kernel]
    expected = call()
    for name, array in call.arrays.items():
        memory = np.zeros(expected.nbytes + 2 * array.nbytes, "uint8")
        out = memory[: expected.nbytes].view(expected.dtype).reshape(expected.shape)
        for step in (1, 2):
            held = memory[: step * array.nbytes].view(array.dtype)[::step].reshape(array.shape)
            held[...] = array
            before = memory.copy()
            with pytest.raises(il.ArgumentValueError, match=f"out overlaps {name} "):
                call(out=out, **{name: held})
            assert_same(memory, before)
