"""Blocks, threads, shared memory and barriers, on every engine that can run them."""

import re
from pathlib import Path

import numpy as np
import pytest
from support import FLOATS, assert_same, edge_values, gpu_ways, needs_nvrtc, needs_opencl

import intrinlab as il
from intrinlab import te, tir

BLOCK, THREAD = "blockIdx.x", "threadIdx.x"


def launch(ib, blocks, threads):
    axes = te.thread_axis(BLOCK), te.thread_axis(THREAD)
    for axis, extent in zip(axes, (blocks, threads), strict=True):
        ib.scope_attr(axis, "thread_extent", extent)
    return axes


def on_threads(function, dtypes, names="ABC"):
    n = te.var("n")
    inputs = [te.placeholder((n,), dtype, name) for dtype, name in zip(dtypes, names, strict=False)]
    result = te.compute((n,), lambda i: function(*(x[i] for x in inputs)), "out")
    tensors = result if isinstance(result, tuple) else (result,)
    s = te.create_schedule(tensors[0].op)
    for axis, tag in zip(
        s[tensors[0]].split(tensors[0].op.axis[0], 8), (BLOCK, THREAD), strict=True
    ):
        s[tensors[0]].bind(axis, te.thread_axis(tag))
    return s, [*inputs, *tensors]


def two_launches(barrier=True, zero_first=True):
    """Each block adds up its part in shared memory, and then adds that to one total."""
    n, ib = te.size_var("n"), tir.ir_builder.create()
    x, total = tir.decl_buffer((n,), "int32", "x"), tir.decl_buffer((1,), "int32", "total")
    if zero_first:
        with ib.new_scope():
            launch(ib, 1, 1)
            ib.buffer_ptr(total)[0] = 0
    with ib.new_scope():
        block, thread = launch(ib, (n + 7) // 8, 8)
        if not zero_first:
            with ib.if_scope((block == 0) & (thread == 0)):
                ib.buffer_ptr(total)[0] = 0
        part = ib.allocate("int32", (8,), "part", scope="shared")
        mine = ib.let("mine", tir.if_then_else(block * 8 + thread < n, x[block * 8 + thread], 0))
        part[thread] = 0
        distance = ib.allocate("int64", (1,), "distance")
        distance[0] = 4
        part[thread] += mine
        with ib.while_loop(True):
            if barrier:
                ib.emit(tir.barrier())
            with ib.if_scope(distance[0] == 0):
                ib.break_loop()
            with ib.if_scope(thread < distance[0]):
                part[thread] += part[thread + distance[0]]
            distance[0] //= 2
        with ib.if_scope(thread == 7):
            ib.emit(tir.atomic_add(tir.address_of(total[0]), part[0] + mine - mine))
    return ib.get(), [x, total]


def shared_matmul():
    A, B = te.placeholder((6, 7), "int32", "A"), te.placeholder((7, 5), "int32", "B")
    k = te.reduce_axis((0, 7), "k")
    C = te.compute((6, 5), lambda i, j: te.sum(A[i, k] * B[k, j], k), "C")
    s = te.create_schedule(C.op)
    tiles, totals = [s.cache_read(x, "shared", [C]) for x in (A, B)], s.cache_write(C, "local")
    axes = s[C].tile(*C.op.axis, 4, 4)
    tags = "blockIdx.y", BLOCK, "threadIdx.y", THREAD
    for axis, tag in zip(axes, tags, strict=True):
        s[C].bind(axis, te.thread_axis(tag))
    s[totals].compute_at(s[C], axes[-1])
    step, _ = s[totals].split(k, 4)
    for tile in tiles:
        s[tile].compute_at(s[totals], step)
        for axis, tag in zip(tile.op.axis, tags[2:], strict=True):
            s[tile].bind(axis, te.thread_axis(tag))
    return s, [A, B, C]


def values(a, b):
    found = [a + b, a * b, a // b, tir.min(a, b), tir.select(a < b, a, 1), a.astype("int16")]
    found += [a.astype("float16"), tir.reinterpret(f"uint8x{a.dtype.bits // 8}", a * 0 + 1)[0]]
    if a.dtype.is_float:
        return [*found, a / b, tir.max(a, -np.inf), tir.sqrt(abs(a)), tir.round(a), a != b]
    return [*found, a % b, a << b, a >> b, tir.popcount(a), a == te.min_value(a.dtype)]


@gpu_ways
def test_shared_memory_barriers_atomics_and_two_launches(way):
    kernel = il.build(*two_launches(), **way)
    for n in (0, 1, 8, 29):
        kernel(np.arange(n, dtype="int32"), total := np.full(1, 99, "int32"))
        assert total[0] == sum(range(n))


@gpu_ways
def test_a_schedule_shares_ragged_tiles(way):
    a, b = np.arange(42, dtype="int32").reshape(6, 7), np.arange(35, dtype="int32").reshape(7, 5)
    kernel = il.build(*shared_matmul(), **way)
    kernel(a, b, c := np.empty((6, 5), "int32"))
    assert_same(c, a @ b)
    assert "A_shared: int32[4, 4] = allocate('shared')" in repr(kernel.lowered["launches"])


@needs_opencl
@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint64", "int64", *FLOATS])
def test_opencl_values_are_the_interpreters(dtype):
    a, b = (x.ravel() for x in np.meshgrid(*[edge_values(dtype)] * 2))
    s, args = on_threads(values, [dtype] * 2)
    results = {x: [np.zeros(len(a), t.dtype) for t in args[2:]] for x in ("native", "interpreter")}
    for engine, outputs in results.items():
        il.build(s, args, "opencl", engine=engine)(a, b, *outputs)
    for number, (got, expected) in enumerate(zip(*results.values(), strict=True)):
        assert_same(got, expected, f"value {number}")


@needs_nvrtc
@pytest.mark.parametrize(
    "program",
    [
        two_launches, shared_matmul,
        *(lambda x=x: on_threads(values, [x] * 2) for x in ["int8", "uint64", "int64", *FLOATS]),
        lambda: on_threads(lambda a, b: a + b, ["bool", "float32"], ["threadIdx", "float4"]),
    ],
)  # fmt: skip
def test_cuda_source_compiles(program):
    assert ".entry il_kernel" in il.build(*program(), "cuda", engine="interpreter").get_source(
        "asm"
    )


@needs_opencl
@pytest.mark.parametrize("names", [("kernel", "half"), ("M_PI", "a b"), ("get_local_id", "status")])
def test_names_stay_names(names):
    kernel = il.build(*on_threads(lambda a, b: a - b, ["int32"] * 2, names), "opencl", "<b>")
    kernel([5, 6], [1, 1], out := np.empty(2, "int32"))
    assert out.tolist() == [4, 5]


@gpu_ways
@pytest.mark.parametrize("waits", [False, True])
def test_a_bad_index_is_an_error(way, waits):
    ib, (x, out) = tir.ir_builder.create(), (tir.decl_buffer((4,), "int32", n) for n in "xy")
    _, thread = launch(ib, 1, 4)
    ib.buffer_ptr(out)[x[thread]] = 1
    if waits:
        ib.emit(tir.barrier())
    with pytest.raises(il.KernelError, match="out of bounds for y"):
        il.build(ib.get(), [x, out], **way)([0, 1, 2**30, 3], np.zeros(4, "int32"))


def test_the_rules_of_each_dialect():
    def source(target, dtype="float32"):
        return il.build(*on_threads(te.exp, [dtype]), target, engine="interpreter").get_source()

    assert " expf(" in source("cuda")
    assert " exp(" in source("cuda", "float64")
    assert " exp(" in source("opencl")

    def fast(call):
        return tir.call_pure_extern(call.dtype, "__expf", *call.args)

    with il.register_intrin_lowering("tir.exp", target="cuda", f=fast, level=99):
        assert " __expf(" in source("cuda")
        kernel = il.build(*on_threads(te.exp, ["float32"]), "cuda", engine="interpreter")
    kernel([1], out := np.empty(1, "float32"))
    assert out[0] == np.float32(np.e)


def test_float_atomics_are_cudas_alone():
    ib, total = tir.ir_builder.create(), tir.decl_buffer((1,), "float64", "total")
    launch(ib, 2, 2)
    ib.emit(tir.atomic_add(tir.address_of(total[0]), 1))
    assert (
        "atomicAdd(&total[0]"
        in il.build(ib.get(), [total], "cuda", engine="interpreter").get_source()
    )
    with pytest.raises(il.CompileError, match="atomic_add of float64 on the target opencl"):
        il.lower(ib.get(), [total], target="opencl")


def test_without_a_device_auto_interprets_and_says_so(monkeypatch):
    monkeypatch.setitem(il.Target("cuda").__dict__, "runs_here", False)
    with pytest.warns(UserWarning, match="no cuda device here.*runs in the interpreter"):
        assert il.build(*two_launches(), "cuda").engine == "interpreter"
    with pytest.raises(il.CompileError, match="no cuda device"):
        il.build(*two_launches(), "cuda", engine="native")


@needs_opencl
def test_the_manuals_examples(capsys):
    page = (Path(__file__).parents[1] / "docs" / "gpu.md").read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    printed = capsys.readouterr().out
    assert "expf(" in printed
    assert "[[11 12 13]\n [21 22 23]]" in printed


def race_in(program, args, *arrays):
    with pytest.raises(il.RaceError) as caught:
        il.build(program, args, engine="interpreter")(*arrays)
    return caught.value


def test_zeroing_in_the_launch_that_adds_is_a_race():
    race = race_in(*two_launches(zero_first=False), np.ones(16, "int32"), np.zeros(1, "int32"))
    assert (race.buffer, race.index) == ("total", (0,))
    assert race.threads == ("blockIdx.x = 0, threadIdx.x = 0", "blockIdx.x = 1, threadIdx.x = 7")
    assert race.statements[0] == "total[0] = 0"
    assert race.statements[1].startswith("atomic_add")


def test_reading_a_neighbour_needs_a_barrier():
    ib, x = tir.ir_builder.create(), tir.decl_buffer((2, 3), "int32", "x")
    block, thread = launch(ib, 2, 3)
    ib.buffer_ptr(x)[block, thread] = x[block, (thread + 1) % 3]
    race = race_in(ib.get(), [x], np.zeros((2, 3), "int32"))
    assert race.index == (0, 1)
    assert "threadIdx.x = 0 reads it" in str(race)


def test_a_barrier_does_not_order_two_blocks():
    ib, x = tir.ir_builder.create(), tir.decl_buffer((3,), "int32", "x")
    block, _ = launch(ib, 2, 1)
    ib.buffer_ptr(x)[block] = 1
    ib.emit(tir.barrier())
    ib.buffer_ptr(x)[block + 1] = 2
    assert race_in(ib.get(), [x], np.zeros(3, "int32")).index == (1,)


def test_the_turns_of_a_parallel_loop_race_too():
    ib, x = tir.ir_builder.create(), tir.decl_buffer((8,), "int32", "x")
    with ib.for_range(0, 2, kind="parallel") as i, ib.for_range(0, 4, kind="vectorize") as j:
        ib.buffer_ptr(x)[3 * i + j] = 1
    race = race_in(ib.get(), [x], np.zeros(8, "int32"))
    assert (race.index, race.threads) == ((3,), ("i = 0", "i = 1"))


@pytest.mark.parametrize("through_memory", [False, True])
def test_a_divergent_barrier(through_memory):
    ib, x = tir.ir_builder.create(), tir.decl_buffer((4,), "int64", "x")
    _, thread = launch(ib, 1, 4)
    cell = ib.allocate("int64", (1,), "cell")
    cell[0] = thread
    with ib.if_scope((cell[0] if through_memory else thread) < 2):
        ib.emit(tir.barrier())
    ib.buffer_ptr(x)[thread] = cell[0]
    with pytest.raises(il.KernelError, match=r"threadIdx.x = 0 waits.*threadIdx.x = 2 has ended"):
        il.build(ib.get(), [x], "cuda", engine="interpreter")(np.zeros(4, "int64"))
    for target in ("native", "opencl"):
        with pytest.raises(il.CompileError, match="may not all reach the barrier"):
            il.lower(ib.get(), [x], target=target)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda ib: None, "all work must be in loops that are bound"),
        (lambda ib: ib.emit(tir.barrier()), "a barrier must be inside"),
        (lambda ib: launch(ib, 1, 2048), "2048 threads, and the target cuda allows 1024"),
        (lambda ib: [launch(ib, 1, 2), launch(ib, 1, 2)], "two nested loops"),
        (
            lambda ib: [ib.allocate("int8", (4,), scope="shared"), launch(ib, 1, 2)],
            "inside a launch",
        ),
        (lambda ib: [launch(ib, 1, 2), ib.allocate("int8", (2**16,))], "past the limit"),
    ],
)
def test_refusals(write, message):
    ib, x = tir.ir_builder.create(), tir.decl_buffer((1,), "int32", "x")
    write(ib)
    ib.buffer_ptr(x)[0] = 1
    with pytest.raises(il.CompileError, match=message):
        il.lower(ib.get(), [x], target="cuda")
