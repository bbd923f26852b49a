"""Cases that once went wrong, in the form that a failing run prints."""

import numpy as np
import pytest
from fuzz import expressions, extremes, launches
from fuzz.definitions import stage
from fuzz.engines import ENGINES
from support import needs_c_compiler, needs_opencl

source_engines = pytest.mark.parametrize(
    "engine",
    [pytest.param("c", marks=needs_c_compiler), pytest.param("opencl", marks=needs_opencl)],
)


def check(source, inputs, engine, lanes=1):
    expressions.check(source, inputs, lanes, factor=0, seed=0, ways=ENGINES[engine])


@source_engines
def test_the_lowest_int64_needs_no_header(engine):
    check('v0 = cast(x0, "int64")', ["float32"], engine)


@source_engines
def test_a_literal_is_as_wide_as_its_dtype(engine):
    source = """
v0 = ~select(x0, const("1", "uint64"), const("2", "uint64"))
v1 = popcount(select(x0, const("-1", "int64"), const("2", "int64")))
v2 = popcount(const("-2147483648", "int32"))
"""
    check(source, ["bool"], engine)


def test_positions_of_64_bits_in_a_run_time_permute():
    source = 'v0 = cast(permute(cast(shift_mask(x0 != x0 << 2), "int32"), x0), "float64")'
    check(source, ["int32"], "llvm", lanes=4)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "float32", "int64"])
@pytest.mark.parametrize("registers", [0.25, 0.5, 1, 2])
def test_compress_in_parts_of_a_register_and_in_several(dtype, registers):
    lanes = int(registers * 64) // np.dtype(dtype).itemsize
    check("v0 = compress(x0, x0 < x1)", [dtype] * 2, "llvm", lanes)


def test_a_shared_copy_between_two_loops_over_blocks():
    schedule = """
s = te.create_schedule(T0.op)
S = s.cache_read(A, "shared", [T0])
rows, _ = s[T0].split(T0.op.axis[0], 4)
s[T0].bind(rows, te.thread_axis("blockIdx.y"))
s[T0].bind(T0.op.axis[1], te.thread_axis("blockIdx.x"))
s[S].compute_at(s[T0], rows)
"""
    launches.check(
        definition=stage("T0", ["m + 2", "n + 2"], launches.PADDED), schedule=schedule,
        dtypes=["int64"] * 2, sizes={"m": 4, "n": 3, "p": 1}, symbolic=[],
        ways=ENGINES["gpu-interpreter"], must_build=True,
    )  # fmt: skip


@pytest.mark.parametrize("ends", ["x - 1, min(x + 1, n)", "max(x, y), min(x + 2, y + 2)"])
def test_an_empty_range_whose_length_overflows(ends):
    schedule = "s = te.create_schedule(B.op)"
    extremes.check("when(x < n, lambda: A[k])", ends, True, schedule, ENGINES["llvm"][:1])


def test_vectors_of_float16_compile_for_webassembly():
    source = 'v0 = cast(maximum(const("1", "uint64"), cast(x0, "uint64")), "float16") // x1'
    expressions.check(source, ["float16"] * 2, 1, 4, 2, ENGINES["assembled"][1:])


@needs_opencl
def test_a_gpu_stores_elements_that_are_vectors_of_bools():
    source = "v0 = all_lanes(index < index)"
    expressions.check(source, ["int8"], 4, 0, 0, ENGINES["opencl"][:1])
