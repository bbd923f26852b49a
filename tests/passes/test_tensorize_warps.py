"""`tensorize` with a warp instruction. The fuzzer's `tensor_cores` tries more schedules."""

import numpy as np
import pytest
from fuzz import tensor_cores
from test_manual import run_examples

import intrinlab as il
from intrinlab import isa, te

SM_80 = "cuda -arch=sm_80"
mma = isa.lookup("mma_m8n8k16_s8_s8")


def test_the_manuals_examples():
    assert run_examples("gpu-instructions.md")["c"].shape == (24, 24)


def test_local_totals_shrink_to_fragments_and_shared_rows_take_ldmatrix():
    kernel = tensor_cores.check(
        name="mma_m16n8k16_bf16", sizes=[16, 16, 16], symbolic=False, calls=[1, 2, 1], warps=1,
        b_is_transposed=True, epilogue="te.max({}, Bias[j])", shared="A",
        way={"target": SM_80, "engine": "interpreter"},
    )  # fmt: skip
    text = str(kernel.lowered)
    assert "C: float32[1, 2, 4] = allocate()" in text and text.count("ldmatrix_x4(") == 1


def product(init=None):
    A, k = te.placeholder((8, 16), "int8", "A"), te.reduce_axis((0, 16), "k")

    def element(i, j):
        return te.sum(A[i, k].astype("int32") * A[j, k].astype("int32"), k, init=init)

    return A, te.compute((8, 8), element, "C")


def in_one_warp(C, Out):
    s = te.create_schedule(Out.op)
    block, _ = s[Out].split(Out.op.axis[0], nparts=1)
    s[Out].bind(block, te.thread_axis("blockIdx.x"))
    s[C].compute_at(s[Out], block)
    s[C].tensorize(C.op.axis[0], mma)
    return s


def test_totals_that_start_from_a_value_and_are_stored_transposed():
    A, C = product(init=te.const(5, "int32"))
    Out = te.compute((8, 8), lambda i, j: C[j, i] + i.astype("int32"), "Out")
    a, out = np.arange(-64, 64, dtype="int8").reshape(8, 16), np.zeros((8, 8), "int32")
    il.build(in_one_warp(C, Out), [A, Out], SM_80, engine="interpreter")(a, out)
    assert (out == a.astype("int32") @ a.T + 5 + np.arange(8)[:, None]).all()


@pytest.mark.parametrize(
    ("shape", "formula", "message"),
    [
        ((8, 8), lambda C, i, j: C[i, j] + C[j, i], "not element by element"),
        ((8, 8), lambda C, i, j: C[7 - i, j], "no loop walks whole tiles of 8 along axis 0"),
        ((8, 1), lambda C, i, j: te.sum(C[i, r := te.reduce_axis((0, 8))], r), "no loop walks"),
    ],
)
def test_what_would_need_another_threads_totals_is_refused(shape, formula, message):
    A, C = product()
    Out = te.compute(shape, lambda i, j: formula(C, i, j), "Out")
    with pytest.raises(il.CompileError, match=message):
        il.lower(in_one_warp(C, Out), [A, Out], target=SM_80)


def test_threads_that_are_bound_already_are_refused():
    A, C = product()
    s = te.create_schedule(C.op)
    thread, i = s[C].split(C.op.axis[0], 8)
    s[C].bind(thread, te.thread_axis("threadIdx.x"))
    s[C].tensorize(i, mma)
    with pytest.raises(il.CompileError, match=r"bind the warps to threadIdx\.y"):
        il.lower(s, [A, C], target=SM_80)


def test_a_cpu_is_refused():
    A, C = product()
    s = te.create_schedule(C.op)
    s[C].tensorize(C.op.axis[0], mma)
    with pytest.raises(il.CompileError, match="needs sm_75"):
        il.lower(s, [A, C])
