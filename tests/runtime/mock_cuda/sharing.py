"""Streams, and other libraries' arrays. `test_device_arrays.py` runs these on the mock driver."""

import gc

import mock_driver as driver
import numpy as np
import pytest
from device_programs import scaled_reverse
from mock_library import Array, CuPyArray, OldArray, Taken, TorchArray, on_new_stream

import intrinlab as il

pytestmark = pytest.mark.cuda

X = np.float32([1, 2, 3, 4, 5])
ZEROS = np.zeros(5, "float32")
DOUBLED = [10, 8, 6, 4, 2]
known_libraries = pytest.mark.parametrize("library", [TorchArray, CuPyArray])
every_library = pytest.mark.parametrize("library", [TorchArray, CuPyArray, Array, OldArray])


@pytest.fixture(autouse=True)
def no_garbage():
    """Collecting an earlier test's kernel waits for the device, which a test would count."""
    gc.collect()


@pytest.fixture(scope="module")
def f():
    return scaled_reverse("cuda")


def test_plain_cuda_is_this_gpu():
    here = il.Target("cuda")
    assert (here.generation, here.max_shared_bytes) == (86, 99 * 1024)
    assert il.Target("cuda -arch=sm_80").runs_here
    with pytest.raises(il.CompileError, match="this machine's is sm_86"):
        scaled_reverse("cuda -arch=sm_90")


@known_libraries
def test_work_goes_on_the_callers_stream_with_no_copy_and_no_wait(f, library):
    with on_new_stream() as stream:
        x, y = library(X), library(ZEROS)
        for factor in (1.0, 2.0):  # the second call takes the quick way in
            driver.calls.clear()
            f(x, factor, y)
            assert driver.launches[-2:] == [stream, stream]
            assert not [name for name in driver.calls if "Memcpy" in name or "Synchronize" in name]
        assert y.tolist() == DOUBLED
    assert not driver._contexts()


@pytest.mark.parametrize("library", [Array, OldArray])
def test_a_library_whose_stream_is_unknown_is_waited_for_and_finds_the_result(f, library):
    with on_new_stream():
        x, y = library(X), library(ZEROS)
        f(x, 2.0, y)
        assert y.tolist() == DOUBLED
    assert not x.is_on_loan()


def test_work_keeps_its_order_from_one_stream_to_the_next(f):
    a = il.to_device(X, "cuda")
    b, c = a.empty(5, "float32"), a.empty(5, "float32")
    f(a, 2.0, b)
    with on_new_stream() as stream:
        between = TorchArray(ZEROS)
        f(b, 1.0, between)
    with on_new_stream():
        f(between, 1.0, c)
    driver.destroy_stream(stream)
    assert c.numpy().tolist() == DOUBLED


def test_a_stream_may_be_destroyed_right_after_a_call(f):
    y = il.to_device(ZEROS, "cuda")
    with on_new_stream() as stream:
        f(TorchArray(X), 2.0, y)
    driver.destroy_stream(stream)
    assert y.numpy().tolist() == DOUBLED


@known_libraries
def test_a_view_and_what_is_made_beside_it_follow_the_librarys_stream(f, library):
    theirs = library(ZEROS)
    theirs.tolist()
    x = il.to_device(theirs, "cuda")
    assert x.address == theirs.data and theirs.is_on_loan()
    with on_new_stream() as stream:
        theirs.fill(X)
        y, z = x.empty(5, "float32"), x.empty(5, "float32")
        f(x, 2.0, y)
        f(y, 1.0, z)
        assert driver.launches[-4:] == [stream] * 4 and z.numpy().tolist() == DOUBLED[::-1]
    x.free()
    assert not theirs.is_on_loan()


def test_a_prepared_function_checks_foreign_arrays_in_full_only_once(f):
    converted = []

    def convert(x):
        converted.append(x)
        return {"x": il.as_array("x", x, "float32", keep_device=True)}

    double = il.prepared(convert, lambda x: (x.dtype, x.shape, lambda out, x: f(x, 2.0, out)))
    with on_new_stream() as stream:
        x = TorchArray(X)
        for _ in range(3):
            assert double((None, x)).numpy().tolist() == DOUBLED
            double((y := TorchArray(ZEROS), x))
            assert y.tolist() == DOUBLED and driver.launches[-4:] == [stream] * 4
    assert len(converted) == 2
    for operands, problem in [
        ((x, x), "out overlaps x"),
        ((Array(X, flags=1), x), "out is an output, but .*read-only"),
        ((None, TorchArray(X, strides=[2])), "x .*contiguous"),
    ]:
        with pytest.raises(il.Error, match=problem):
            double(operands)


def test_two_libraries_on_different_streams_are_refused(f):
    with on_new_stream(), pytest.raises(il.Error, match="current streams differ"):
        f(Array(X), 2.0, TorchArray(ZEROS))
    f(Array(X), 2.0, y := TorchArray(ZEROS))
    assert y.tolist() == DOUBLED


@every_library
def test_a_misaligned_view_is_right(f, library):
    x, y = library(X, skip=4), library(ZEROS, skip=8)
    f(x, 2.0, y)
    assert y.tolist() == DOUBLED


@pytest.mark.parametrize("library", [TorchArray, Array])
@pytest.mark.parametrize(
    ("values", "fields", "problem"),
    [(X, {"strides": [2]}, r"y .*strides \(2,\), and on a device it must be contiguous"),
     (X, {"strides": [0]}, "contiguous"), (X, {"strides": [-1]}, "contiguous"),
     (X, {"data": 0}, "y .*freed"), (X, {"device": (2, 1)}, "y .*on GPU 1"),
     (X, {"device": (10, 0)}, "y .*only CUDA's arrays"),
     (X.astype("int32"), {}, "y must have dtype float32, not int32"),
     (X.astype("complex64"), {}, "y .*complex64"), (X[:4], {}, r"y must have shape \(5,\)")],
)  # fmt: skip
def test_a_bad_array_is_refused_before_any_launch(f, library, values, fields, problem):
    x = library(X)
    f(x, 1.0, library(ZEROS))
    count = len(driver.launches)
    with pytest.raises(il.Error, match=problem):
        f(x, 1.0, library(values, **fields))
    assert len(driver.launches) == count


def test_the_other_checks_of_a_foreign_array(f):
    x = Array(X)
    f(x, 1.0, Array(ZEROS))
    for y, problem in [
        (x, "y overlaps x"),
        (il.to_device(x, "cuda"), "y overlaps x"),
        (Array(X, flags=1), "read-only"),
        (Array(X, flags=2), "read-only"),
        (TorchArray(X, requires_grad=True), "requires grad"),
        (Array(X, major=2), "version 2"),
        (ZEROS.copy(), "x is on the cuda device, and y is on the host"),
    ]:
        with pytest.raises(il.Error, match=problem):
            f(x, 1.0, y)
    f(Array(X, flags=1, device=(13, 0)), 2.0, y := Array(ZEROS))
    assert y.tolist() == DOUBLED
    f(TorchArray(X, requires_grad=True), 2.0, y := TorchArray(ZEROS))
    assert y.tolist() == DOUBLED
    f(Array(X[:1], strides=[7]), 2.0, y := Array(X[:1]))
    assert y.tolist() == [2]
    f(TorchArray(X[:0], data=0), 2.0, TorchArray(X[:0], data=0))


@pytest.mark.parametrize("options", [{}, {"max_version": (1, 3)}], ids=["old", "versioned"])
def test_a_consumer_gets_the_result_on_its_own_stream(f, options):
    x = il.to_device(X, "cuda")
    f(x, 2.0, y := x.empty(5, "float32"))
    with on_new_stream():
        taken = Taken(y[1:], **options)
        assert (taken.device, taken.data + taken.byte_offset) == ([2, 0], y.address + 4)
        y.free()
        il.to_device(ZEROS, "cuda")  # which would get that memory, if it were free
        assert taken.tolist() == DOUBLED[1:]
    taken.drop()


@pytest.mark.parametrize(
    ("dtype", "code", "bits"),
    [("bool", 6, 8), ("uint16", 1, 16), ("float16", 2, 16), ("bfloat16", 4, 16)]
)  # fmt: skip
def test_dtypes_are_exported_by_dlpacks_numbers(dtype, code, bits):
    taken = Taken(il.to_device(X, "cuda").empty((2, 3), dtype))
    assert (taken.type, taken.shape) == ((code, bits, 1), (2, 3))
    taken.drop()


def test_memory_that_was_lent_is_reused_only_once_its_consumer_is_done():
    reads = []
    driver.calls.clear()
    with on_new_stream() as stream:
        for number in range(100):
            taken = Taken(il.to_device([number], "cuda"))
            reads.append(taken.read_later())
            taken.drop()
    driver.finish(stream)
    assert reads == [[[number]] for number in range(100)]
    assert driver.calls["cuMemAlloc"] < 40 and driver.calls["cuCtxSynchronize"] < 5


def test_a_repeated_call_asks_the_driver_only_for_its_launches(f):
    x = il.to_device(X, "cuda")
    f(x, 1.0, x.empty(5, "float32"))
    driver.calls.clear()
    f(x, 2.0, x.empty(5, "float32"))
    assert driver.calls == {"cuCtxPushCurrent": 1, "cuLaunchKernel": 2, "cuCtxPopCurrent": 1}


def test_idle_memory_is_bounded_and_is_given_up_when_it_is_needed():
    def held():
        return sum(map(len, driver.blocks.values()))

    x = il.to_device(X, "cuda")
    before = held()
    for megabytes in (*range(1, 12), 40, 12):
        x.empty(megabytes << 20, "uint8")
    assert 12 << 20 <= held() - before <= driver.MEMORY_BYTES // 8
    large = x.empty(120 << 20, "uint8")
    with pytest.raises(il.KernelError, match="not enough memory"):
        x.empty(20 << 20, "uint8")
    large.free()
    x.empty(20 << 20, "uint8")


def test_a_dropped_kernel_finishes_its_launches_and_frees_its_code():
    gc.collect()
    count = len(driver.modules)
    x = il.to_device(X, "cuda")
    scaled_reverse("cuda")(x, 2.0, y := x.empty(5, "float32"))
    gc.collect()
    assert len(driver.modules) == count and y.numpy().tolist() == DOUBLED
