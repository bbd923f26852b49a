"""Arrays that stay on a device. The CUDA cases run on a GPU, and also on a mock of its driver."""

import copy
import functools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from device_programs import launch, scaled_reverse
from support import (
    as_users_hold_it,
    needs_c_compiler,
    needs_cuda,
    needs_nvrtc,
    needs_opencl,
    vector_add,
)

import intrinlab as il
from intrinlab import bench, te, tir
from intrinlab.runtime import kernel as kernel_module
from intrinlab.runtime.gpu import devices, dlpack

X = np.float32([1, 2, 3, 4, 5])
built = functools.cache(scaled_reverse)


@pytest.fixture(
    params=[pytest.param("opencl", marks=needs_opencl), pytest.param("cuda", marks=needs_cuda)]
)
def kind(request):
    return request.param


def ramp(kind):
    return il.to_device(np.arange(12, dtype="float32"), kind)


def test_an_array_goes_there_and_back(kind):
    values = np.arange(24, dtype="int64").reshape(4, 6)
    for form, held in as_users_hold_it(values).items():
        np.testing.assert_array_equal(il.to_device(held, kind).numpy(), values, form, strict=True)
    for odd in (np.float16(3), np.zeros((0, 2), "int8"), np.array([True, False])):
        np.testing.assert_array_equal(il.to_device(odd, kind).numpy(), odd, strict=True)
    x = il.to_device(values, kind)
    assert (x.shape, x.dtype, x.ndim, x.size, x.nbytes, len(x)) == ((4, 6), "int64", 2, 24, 192, 4)
    assert il.to_device(x, kind) is x and il.device_of(x=x, out=None) is x.target is il.Target(kind)


def test_views_share_memory_and_a_copy_does_not(kind):
    x = ramp(kind)
    apart = copy.deepcopy(x)
    rows = x.reshape(-1, 3)
    rows[-1] = 0
    rows[1:2].ravel()[1] = -1
    assert x.numpy().tolist() == [0, 1, 2, 3, -1, 5, 6, 7, 8, 0, 0, 0]
    assert [row.numpy().tolist() for row in rows[:2]] == [[0, 1, 2], [3, -1, 5]]
    assert rows[3:1].shape == (0, 3) and apart.numpy().tolist() == list(range(12))


@pytest.mark.parametrize(
    ("misuse", "problem"),
    [(lambda x: x[::2], "cannot have a step"), (lambda x: x[12], "no index"),
     (lambda x: x[1, 2], "one integer or slice"), (lambda x: x.reshape(5), "shape does not suit"),
     (lambda x: x.empty(-1, "int8"), "each size"), (lambda x: x.empty(2, "complex64"), "complex64"),
     (lambda x: x.empty(2**45, "int8"), "not enough memory"), (bool, r"\.numpy\(\)"),
     (lambda x: x.empty((2**46, 2**46), "int8"), "not enough memory"),
     (lambda x: x.__setitem__(..., [1, 2]), "cannot fill"), (np.asarray, r"\.numpy\(\)"),
     (lambda x: x[0] == 0, r"\.numpy\(\)"), (lambda x: x != x, r"\.numpy\(\)"),
     (lambda x: 1 in x, r"\.numpy\(\)"), (lambda x: int(x[0]), r"\.numpy\(\)"),
     (lambda x: x.empty([[1], 2], "int8"), "no array has shape"),
     (lambda x: x.__dlpack__(copy=True), "copied to the CPU"),
     (lambda x: il.to_device(x, "native"), 'must be "cuda" or "opencl"'),
     (lambda x: vector_add()(x, x, x.empty(12, "float32")), "A .*needed on the host"),
     (lambda x: (x[2:].free(), x.numpy()), "has been freed")],
)  # fmt: skip
def test_misuse_names_its_cause(kind, misuse, problem):
    with pytest.raises(il.Error, match=problem):
        misuse(ramp(kind))


def test_a_kernel_takes_device_arrays_with_no_copy(kind):
    x = il.to_device(X, kind)
    y = x.empty(5, "float32")
    before = il.device_copies()
    built(kind)(x, 2.0, y)
    assert il.device_copies() == before
    assert y.numpy().tolist() == [10, 8, 6, 4, 2]
    assert il.device_copies().bytes == before.bytes + 20
    assert np.from_dlpack(y[3:], device="cpu").tolist() == [4, 2]


@pytest.mark.parametrize(("start", "count"), [(0, 5), (1, 5), (4, 2), (3, 0)])
def test_a_view_may_start_anywhere(kind, start, count):
    x, expected = ramp(kind), np.arange(12, dtype="float32")
    source, result = slice(start, start + count), slice(12 - count, 12)
    built(kind)(x[source], 3, x[result])
    expected[result] = 3 * expected[source][::-1]
    assert x.numpy().tolist() == expected.tolist()


def freed(x):
    (other := x.empty(x.shape, x.dtype)).free()
    return other


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [(lambda x: (x[:5], 1.0, x[4:9]), "y overlaps x"), (lambda x: (x[:5], 1.0, x[:5]), "overlaps"),
     (lambda x: (x[:5], 1.0, x[5:9]), r"y must have shape \(5,\)"),
     (lambda x: (x.empty(5, "int32"), 1.0, x[5:10]), "x must have dtype float32, not int32"),
     (lambda x: (X, 1.0, x[5:10]), "x is on the host, and y is on the .* device"),
     (lambda x: (x[:5], 1.0, X.copy()), "x is on the .* device, and y is on the host"),
     (lambda x: (freed(x[:5]), 1.0, x[5:10]), "the memory of x has been freed"),
     (lambda x: (x[:5], "2", x[5:10]), "factor must be a number"),
     (lambda x: (x[:5], x[0], x[5:10]), "factor must be a number on the host"),
     (lambda x: (x[:5], x[5:10]), "takes 3 arguments")],
)  # fmt: skip
def test_a_bad_call_writes_nothing_even_after_a_good_one(kind, arguments, problem):
    x = ramp(kind)
    built(kind)(x[:5], 1.0, x.empty(5, "float32"))
    with pytest.raises(il.Error, match=problem):
        built(kind)(*arguments(x))
    assert x.numpy().tolist() == list(range(12))


@functools.cache
def count_up(kind):
    """Its scalars decide how many launches there are, their grid, and a temporary's size."""
    x = tir.decl_buffer((te.size_var("n"),), "int64", "x")
    start, count, rounds = (te.size_var(name) for name in ("start", "count", "rounds"))
    small, real = tir.Var("small", "int8"), tir.Var("real", "float64")
    ib = tir.ir_builder.create()
    ib.emit(tir.Assert(start <= x.shape[0] - count, "the window is past the end"))
    twice = ib.let("twice", real * 2)
    with ib.for_range(0, rounds, "turn") as turn:
        added = ib.allocate("int64", (count + turn,), "added")
        with ib.new_scope():
            block, _ = launch(ib, count, 1)
            added[block] = turn + small + twice.astype("int64")
        with ib.new_scope():
            block, _ = launch(ib, count, 1)
            ib.buffer_ptr(x)[start + block] += added[block]
    return il.build(ib.get(), [x, start, count, rounds, small, real], kind, checked=False)


def test_new_scalars_and_new_arrays_need_no_checks_in_python(kind, monkeypatch):
    count_up(kind)(il.to_device(np.zeros(6, "int64"), kind), 0, 1, 1, 0, 0.0)
    monkeypatch.delattr(kernel_module, "BoundCall")
    for start, count, rounds, small, real in [
        (1, 3, 2, -7, 1.5), (2, 0, 5, 1, 0.0), (np.int32(0), 6, 1, True, np.float32(2)),
        (5, 1, 90, -128, -2),
    ]:  # fmt: skip
        x, expected = il.to_device(np.zeros(6, "int64"), kind), np.zeros(6, "int64")
        count_up(kind)(x, start, count, rounds, small, real)
        expected[start:][:count] = sum(turn + small + 2 * real for turn in range(rounds))
        assert x.numpy().tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("scalars", "problem"),
    [((4, 3, 1, 1, 0.0), "start = 4.*past the end"), ((0, 1, 1, 128, 0.0), "small must be between"),
     ((0, 1, 2**40, 1, 0.0), "too many launches"), ((0, 1.0, 1, 1, 0.0), "count must be an int")],
)  # fmt: skip
def test_the_hosts_checks_come_before_the_first_launch(kind, scalars, problem):
    x = il.to_device(np.zeros(6, "int64"), kind)
    count_up(kind)(x, 0, 0, 0, 0, 0.0)
    with pytest.raises(il.Error, match=problem):
        count_up(kind)(x, *scalars)
    assert not x.numpy().any()


def test_temporaries_are_reused(kind, monkeypatch):
    x = ramp(kind)
    built(kind)(x, 1.0, y := x.empty(12, "float32"))
    monkeypatch.setattr(devices.find_device(kind), "allocate", None)
    built(kind)(x, 2.0, y)
    assert y.numpy()[0] == 22


def test_a_temporary_too_large_and_a_bad_index_are_errors(kind):
    size = te.size_var("size")
    where = tir.decl_buffer((1,), "int64", "where")
    ib = tir.ir_builder.create()
    spare = ib.allocate("int8", (size,), "spare")
    with ib.new_scope():
        launch(ib, 1, 1)
        spare[where[0]] = 1
    f = il.build(ib.get(), [where, size], kind)
    index = il.to_device([5], kind)
    f(index, 6)
    for count, problem in [(2**45, "memory for spare"), (2**60, "memory for spare"), (5, "bounds")]:
        with pytest.raises(il.KernelError, match=f"size = {count}.*{problem}"):
            f(index, count)
    f(index, 6)


def test_threads_share_a_kernel(kind):
    def work(factor):
        x = il.to_device(X, kind)
        for _ in range(10):
            built(kind)(x, factor, y := x.empty(5, "float32"))
        return y.numpy()[-1]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(12))) == list(range(12))


def through_shared_memory(size):
    y = tir.decl_buffer((2,), "int32", "y")
    ib = tir.ir_builder.create()
    _, thread = launch(ib, 1, 2)
    odd = ib.allocate("int8", (3,), "odd", scope="shared")
    large = ib.allocate("int32", ((size - 16) // 4,), "large", scope="shared")
    last = (size - 16) // 4 - 1
    odd[thread] = (thread + 1).astype("int8")
    large[thread * last] = (10 * (thread + 1)).astype("int32")
    ib.emit(tir.barrier())
    ib.buffer_ptr(y)[thread] = large[(1 - thread) * last] + odd[1 - thread]
    return ib.get(), [y]


def test_shared_memory_goes_up_to_the_devices_limit(kind):
    most = il.Target(kind).max_shared_bytes
    il.build(*through_shared_memory(min(most, 2**18)), kind)(y := np.zeros(2, "int32"))
    assert y.tolist() == [22, 11]
    with pytest.raises(il.CompileError, match=f"large .*limit of {most} bytes"):
        il.build(*through_shared_memory(most + 4), kind)


@needs_nvrtc
@pytest.mark.parametrize(("generation", "kib"), [(75, 64), (80, 163), (90, 227)])
def test_each_generation_has_its_own_shared_memory(generation, kib):
    target = il.Target(f"cuda  -arch=sm_{generation}")
    assert target.generation == generation and target.has("sm_75") and not target.has("sm_100")
    f = il.build(*through_shared_memory(kib * 1024), target, engine="portable")
    f(y := np.zeros(2, "int32"))
    assert y.tolist() == [22, 11]
    assert f".target sm_{generation}" in (ptx := f.get_source("asm")) and ".extern .shared" in ptx
    with pytest.raises(il.CompileError, match="limit"):
        il.lower(*through_shared_memory(kib * 1024 + 4), target=target)


@pytest.mark.parametrize("name", ["cuda -arch=80", "cuda -arch=sm_8", "cuda -model=t4"])
def test_a_misspelled_generation(name):
    with pytest.raises(il.ArgumentValueError, match="as in 'cuda -arch=sm_80'"):
        il.Target(name)


def test_an_operator_runs_where_its_arrays_are(kind):
    @il.defop("add", dtypes=["float32"], auto_broadcast=True)
    def add(dtype, ndim, target):
        A, B = (te.placeholder([te.size_var() for _ in range(ndim)], dtype) for _ in "AB")
        C = te.compute(A.shape, lambda *i: A(*i) + B(*i))
        s = te.create_schedule(C.op)
        s[C].bind(s[C].fuse(*C.op.axis), te.thread_axis("blockIdx.x"))
        return s, [A, B, C]

    x = ramp(kind)
    column = x[:2].reshape(2, 1)
    for _ in range(2):
        assert add(column, x[4:6]).numpy().tolist() == [[4, 5], [5, 6]]
        assert add(column, 10, out=x[8:10].reshape(2, 1)).numpy().tolist() == [[10], [11]]
        assert add(x[:2], x[2:4], out=x[10:]).numpy().tolist() == [2, 4]
    with pytest.raises(il.Error, match="out overlaps input 2"):
        add(x[:2], x[2:4], out=x[3:5])
    with pytest.raises(il.Error, match="input 2 is on the host"):
        add(column, X)
    with pytest.raises(il.Error, match=r"out is on the .* device"):
        add(X, X, out=x[:5], target=kind)


def test_bench_waits_for_the_device_and_shows_copies_apart(kind, monkeypatch):
    f, x, host = built(kind), il.to_device(X, kind), X.copy()
    entries = {"there": f, "copied": lambda *_: f(X, 2.0, host) or host}
    result = bench.compare(entries, x, 2.0, y := x.empty(5, "float32"), seconds=0.01)
    assert result["there"].copying == 0 < result["copied"].copying < 1
    assert "of which copies" in repr(result) and "in copies" in repr(result["copied"])
    with pytest.raises(il.Error, match="does not write its whole result"):
        bench.compare({"lazy": lambda *_: None}, x, 2.0, y, seconds=0.01)
    events = []
    monkeypatch.setattr(devices.find_device(kind), "wait", lambda: events.append("wait"))
    bench.time(events.append, "call", seconds=1e-9)
    assert events == ["call", "wait", "call", "wait"]


@pytest.mark.parametrize("engine", ["interpreter", "portable"])
def test_without_the_device_its_arrays_still_work(engine, monkeypatch):
    monkeypatch.setattr(devices, "_open", lambda kind: (None, "none is plugged in"))
    with pytest.warns(UserWarning, match="no cuda device here .none is plugged in"):
        x = il.to_device(np.arange(12, dtype="float32"), "cuda")
    scaled_reverse("cuda -arch=sm_80", engine)(x[1:3], 2.0, x[9:11])
    assert np.from_dlpack(x[8:]).tolist() == [8, 4, 2, 11]
    with pytest.raises(il.Error, match=r"x is on the cuda device, and .* is built for opencl"):
        scaled_reverse("opencl", "interpreter")(x[:2], 2.0, x[2:4])


def test_pytorch_and_we_read_each_others_descriptions(monkeypatch):
    torch = pytest.importorskip("torch")
    library = dlpack.library_of(torch.Tensor)
    theirs = torch.ones(4, 6, dtype=torch.bfloat16)[1:, ::2]
    layout, data, byte_offset = dlpack.borrow(theirs, library)[1]
    assert dlpack.read_layout(layout) == (1, 0, "bfloat16", (3, 3), (6, 2))
    assert data + byte_offset == theirs.data_ptr()
    assert library.describe is None or library.describe(theirs) == (layout, data, byte_offset)
    monkeypatch.setattr(devices, "_open", lambda kind: (None, "none is plugged in"))
    with pytest.warns(UserWarning):
        ours = il.to_device(theirs, "cuda")
    torch.from_dlpack(ours[2]).mul_(3)
    assert ours.numpy().tolist() == [[1, 1, 1], [1, 1, 1], [3, 3, 3]]


@needs_cuda
@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_a_real_librarys_cuda_arrays(name):
    library = pytest.importorskip(name)
    if name == "torch" and not library.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    where = {"device": "cuda"} if name == "torch" else {}
    stream = library.cuda.Stream()
    with library.cuda.stream(stream) if name == "torch" else stream:
        x = library.arange(2**22, dtype=library.float32, **where) * 2
        y = library.zeros_like(x)
        built("cuda")(x[1:], 0.5, y[:-1])
        assert (y[-3:] + 1).tolist() == [3, 2, 1]
        ours = il.to_device(x, "cuda").empty(x.shape, "float32")
        built("cuda")(x, 0.5, ours)
        with pytest.raises(il.Error, match="contiguous"):
            built("cuda")(x[::2], 1.0, y[::2])
    assert library.from_dlpack(ours)[-3:].tolist() == [2, 1, 0]


@needs_nvrtc
@needs_c_compiler
@pytest.mark.skipif(sys.platform != "linux", reason="the mock is a libcuda.so.1")
def test_on_the_mock_driver():
    mock = Path(__file__).with_name("mock_cuda")
    child = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "mock_driver", "-p", "no:cacheprovider",
         __file__, mock / "sharing.py", "-m", "cuda", "-k", "not real"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(mock), *sys.path])},
        capture_output=True, text=True, timeout=300,
    )  # fmt: skip
    assert child.returncode == 0 and "skipped" not in child.stdout, child.stdout + child.stderr
