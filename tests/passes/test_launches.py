"""Whatever is bound to which threads, a launch is right or refused."""

import numpy as np
import pytest
from support import assert_same, gpu_ways, needs_nvrtc, needs_opencl

import intrinlab as il
from intrinlab import te, tir
from intrinlab.tir.launch import Launch
from intrinlab.tir.rewrite import find, rebuild

BX, BY, TX, TY = map(te.thread_axis, ("blockIdx.x", "blockIdx.y", "threadIdx.x", "threadIdx.y"))


def numbers(*shape):
    return np.random.default_rng(0).integers(1, 9, shape, "int32")


def result_of(s, args, way, *arrays):
    out = np.zeros([int(size) for size in args[-1].shape], "int32")
    il.build(s, args, **way)(*arrays, out)
    return out


def tiled_square(n):
    A, k = te.placeholder((n, n), "int32", "A"), te.reduce_axis((0, n), "k")
    C = te.compute((n, n), lambda i, j: te.sum(A[i, k] * A[j, k], k), "C")
    s = te.create_schedule(C.op)
    totals = s.cache_write(C, "local")
    tile = s.cache_read(A, "shared", [totals])
    i, j, *_ = s[C].tile(*C.op.axis, 2, 2)
    for axis, thread in zip(s[C].tile(i, j, 3, 3), (BY, BX, TY, TX), strict=True):
        s[C].bind(axis, thread)
    s[totals].compute_at(s[C], s[C].leaf_axes[3])
    step, _ = s[totals].split(k, 4)
    s[totals].reorder(step, *totals.op.axis)
    s[tile].compute_at(s[totals], step)
    for axis, thread in zip(tile.op.axis, (TY, TX), strict=True):
        s[tile].bind(s[tile].split(axis, nparts=3)[0], thread)
    return s, [A, C]


@gpu_ways
def test_a_register_tiled_product_at_a_ragged_size(way):
    a = numbers(7, 7)
    assert_same(result_of(*tiled_square(7), way, a), a @ a.T)


def test_the_interpreter_and_the_device_get_the_same_launch():
    interpreted = il.build(*tiled_square(7), "cuda", engine="interpreter").lowered
    compiled = il.lower(*tiled_square(7), target="cuda")
    assert repr(interpreted["unroll"]) == repr(compiled["unroll"])
    (launch,) = find(compiled.function.body, Launch)
    assert [loop.thread for loop in launch.loops] == [x.tag for x in (BY, BX, TY, TX)]
    with pytest.raises(il.CompileError, match="changed the loops of a launch"):
        rebuild(launch, loops=(rebuild(launch.loops[0], body=launch.body),))


def centred_rows(sum_on, copy_on=None, block_loops=1):
    A, k = te.placeholder((6, 5), "int32", "A"), te.reduce_axis((0, 5), "k")
    R = te.compute((6,), lambda i: te.sum(A[i, k], k), "R")
    C = te.compute((6, 5), lambda i, j: A[i, j] - R[i], "C")
    s = te.create_schedule(C.op)
    block, row = s[C].split(C.op.axis[0], 4)
    s[C].bind(block, BY)
    s[C].bind(row, TY)
    s[C].bind(C.op.axis[1], TX if block_loops == 1 else BX)
    if copy_on is not None:
        copy = s.cache_read(A, "shared", [R])
        s[copy].compute_at(s[R], s[R].split(k, 3)[0])
        s[copy].bind(s[copy].split(s[copy].fuse(*copy.op.axis), nparts=5)[0], copy_on)
    s[R].compute_at(s[C], block)
    s[R].bind(R.op.axis[0], sum_on)
    return s, [A, C]


@gpu_ways
@pytest.mark.parametrize(
    "options",
    [(TY,), (TX,), (TY, TX), (TY, None, 2)],
    ids=["one of two tags", "fewer threads", "with a copy inside", "between two block loops"],
)
def test_a_stage_that_is_not_bound_to_all_threads_runs_once_in_each_block(way, options):
    a = numbers(6, 5)
    assert_same(result_of(*centred_rows(*options), way, a), a - a.sum(1, "int32", keepdims=True))


def test_blocks_cannot_share_out_a_stage_that_each_has_its_own_of():
    with pytest.raises(il.ScheduleError, match="blocks cannot share out its loops"):
        il.lower(*centred_rows(BX))


@gpu_ways
@pytest.mark.parametrize("copy_threads", [4, 5])
def test_threads_past_the_edge_compute_what_they_help_to_copy(way, copy_threads):
    A = te.placeholder((7,), "int32", "A")
    P = te.compute((7,), lambda i: A[i] * 10, "P")
    C = te.compute((6,), lambda i: P[i] + P[i + 1], "C")
    s = te.create_schedule(C.op)
    copy = s.cache_read(P, "shared", [C])
    block, thread = s[C].split(C.op.axis[0], 4)
    s[C].bind(block, BX)
    s[C].bind(thread, TX)
    for stage in (copy, P):  # with more threads than C has, the copy must be outside its loop
        s[stage].compute_at(s[C], thread if copy_threads == 4 else block)
    s[copy].bind(s[copy].split(copy.op.axis[0], copy_threads)[1], TX)
    a = numbers(7)
    assert_same(result_of(s, [A, C], way, a), (a[:-1] + a[1:]) * 10)


def exchange():
    ib = tir.ir_builder.create()
    x, out = tir.decl_buffer((1,), "int32", "x"), tir.decl_buffer((8,), "int32", "out")
    ib.scope_attr(TX, "thread_extent", 8)
    before = ib.let("before", x[0])
    ib.emit(tir.barrier())
    with ib.if_scope(TX == 0):
        ib.buffer_ptr(x)[0] = before + 100
    ib.emit(tir.barrier())
    ib.buffer_ptr(out)[TX] = x[0] + before
    return ib.get(), [x, out]


@gpu_ways
def test_a_value_is_read_again_after_a_barrier(way):
    assert result_of(*exchange(), way, np.ones(1, "int32")).tolist() == [102] * 8


@needs_nvrtc
def test_cuda_is_told_the_size_of_a_block():
    kernel = il.build(*exchange(), "cuda", engine="interpreter")
    assert "restrict" not in kernel.get_source()
    assert ".maxntid 8" in kernel.get_source("asm")


def copy_on(thread, n):
    A = te.placeholder((n,), "int32", "A")
    B = te.compute((n,), lambda i: A[i], "B")
    s = te.create_schedule(B.op)
    s[B].bind(B.op.axis[0], thread)
    return s, [A, B]


@pytest.mark.parametrize(("tag", "limit"), [("blockIdx.y", 65535), ("threadIdx.z", 64)])
def test_each_extent_is_held_against_cudas_limit(tag, limit):
    il.lower(*copy_on(te.thread_axis(tag), limit), target="cuda")
    with pytest.raises(il.CompileError, match=f"{tag} has the extent .* allows {limit}"):
        il.lower(*copy_on(te.thread_axis(tag), limit + 1), target="cuda")
    kernel = il.build(*copy_on(te.thread_axis(tag), te.var("n")), "cuda", engine="interpreter")
    with pytest.raises(il.KernelError, match=f"allows {limit}"):
        kernel(numbers(limit + 1), numbers(limit + 1))


@needs_opencl
def test_a_block_too_large_for_opencl_is_refused_at_the_call():
    kernel = il.build(*copy_on(TX, te.size_var("n")), "opencl")
    with pytest.raises(il.KernelError, match="a block has n threads"):
        kernel(numbers(257), numbers(257))


@gpu_ways
@pytest.mark.parametrize("mirror", [lambda v: te.if_then_else(v < 0, -v, v), tir.abs])
def test_a_mirrored_edge_has_a_shared_halo_at_any_size(mirror, way):
    n, thread = te.size_var("n"), te.thread_axis("threadIdx.x")
    A, k = te.placeholder((n,), "int32", "A"), te.reduce_axis((-1, 2), "k")
    C = te.compute((n,), lambda i: te.sum(A[te.min(mirror(i + k), n - 1)], k), "C")
    s = te.create_schedule(C.op)
    halo = s.cache_read(A, "shared", [C])
    block, inner = s[C].split(C.op.axis[0], 4)
    s[C].bind(block, te.thread_axis("blockIdx.x"))
    s[C].bind(inner, thread)
    s[halo].compute_at(s[C], inner)
    s[halo].bind(s[halo].split(halo.op.axis[0], 4)[1], thread)
    a = np.arange(13, dtype="int32") ** 2
    il.build(s, [A, C], **way)(a, c := np.zeros_like(a))
    np.testing.assert_array_equal(c, np.convolve([a[1], *a, a[-1]], [1, 1, 1], "valid"))
