"""Wide accesses and 32-bit indices: where they are used, and calls that they do not suit."""

import re

import numpy as np
import pytest
from support import needs_cuda, needs_nvrtc, needs_opencl

import intrinlab as il
from intrinlab import te, tir

on_devices = pytest.mark.parametrize(
    "target", [pytest.param("opencl", marks=needs_opencl), pytest.param("cuda", marks=needs_cuda)]
)


def add_rows(target, dtype="float32", shift=0, engine="native"):
    """Each thread adds 16 bytes of a row."""
    m, n = te.size_var("m"), te.size_var("n")
    A = te.placeholder((m, n), dtype, "A")
    B = te.compute((m, n - shift), lambda i, j: A[i, j + shift] + 1, "B")
    s = te.create_schedule(B.op)
    blocks, lanes = s[B].split(B.op.axis[1], 16 // np.dtype(dtype).itemsize)
    s[B].bind(B.op.axis[0], te.thread_axis("blockIdx.y"))
    s[B].bind(blocks, te.thread_axis("blockIdx.x"))
    s[B].vectorize(lanes)
    return il.build(s, [A, B], target, engine=engine)


@needs_nvrtc
@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_aligned_lanes_move_at_once_with_32_bit_indices(dtype):
    ptx = add_rows("cuda", dtype, engine="interpreter").get_source("asm")
    assert re.search(r"ld\.global\.nc\.v4\.[ubf]32", ptx) and re.search(r"st\.global\.v4", ptx)
    assert not re.search(r"(mul|mad)\.lo\.s64", ptx)


def test_lanes_that_are_not_aligned_move_in_smaller_pieces():
    assert (
        "uint4" not in add_rows("cuda", shift=1, engine="interpreter").get_source().split("B[")[0]
    )
    assert "const uint2 *" in add_rows("cuda", shift=2, engine="interpreter").get_source()


@on_devices
def test_rows_that_break_the_assumption_take_the_general_code(target):
    kernel = add_rows(target)
    for columns in (8, 7, 6, 12):
        a = np.arange(3 * columns, dtype="float32").reshape(3, columns)
        kernel(a, b := np.zeros_like(a))
        np.testing.assert_array_equal(b, a + 1)


@on_devices
def test_indices_past_32_bits_take_the_general_code(target):
    ib, t, n = tir.ir_builder.create(), te.thread_axis("threadIdx.x"), te.size_var("n")
    out = ib.buffer_ptr(tir.decl_buffer((4, 4), "int64", "out"))
    ib.scope_attr(t, "thread_extent", 4)
    for column, value in enumerate([t * n, (t * n * n - 7) // 3, t * 2**29 * 3, (t - n) % 8]):
        out[t, column] = value
    kernel = il.build(ib.get(), [out, n], target, engine="native")
    assert "int32_t n = " in kernel.get_source()
    for size in (5, 26_754, 26_755, 2**24):  # 3 n² passes 2³¹ between the middle two
        kernel(got := np.zeros((4, 4), "int64"), size)
        rows = [[x * size, (x * size**2 - 7) // 3, x * 3 << 29, (x - size) % 8] for x in range(4)]
        assert got.tolist() == rows
