"""Instructions of architectures that nothing here runs: declared, assembled, and run by meaning."""

import numpy as np
import pytest
from support import assert_same

import intrinlab as il
from intrinlab import isa, te, tir

WORDS = np.int16([1, -2, 3, -32768, 32767, 6, -7, 8])


def i32(x):
    return x.astype("int32")


def or_combine(word):
    full = tir.select(tir.reinterpret("uint8x8", word) != 0, tir.const(255, "uint8x8"), 0)
    return tir.reinterpret("uint64", full)


# The target, the declaration, the meaning, operands and their result, and the assembly.
CASES = {
    "wasm dot": (
        "wasm32-simd",
        {"llvm_name": "llvm.wasm.dot", "operands": ["int16x8"] * 2, "result": "int32x4"},
        lambda a, b, lane: sum(i32(a[2 * lane + k]) * i32(b[2 * lane + k]) for k in range(2)),
        [WORDS, WORDS, (WORDS.astype("int32") ** 2).reshape(4, 2).sum(1, "int32")],
        "i32x4.dot_i16x8_s",
    ),
    "riscv vector": (
        "riscv64-v",
        {"arch": "riscv64", "needs": "v", "operands": ["int32x8", "int16x8"], "result": "int32x8"},
        lambda total, a, lane: total[lane] + i32(a[lane]) * i32(a[lane]),
        [np.ones(8, "int32"), WORDS, WORDS.astype("int32") ** 2 + 1],
        "vwmacc.vv",
    ),
    "riscv scalar": (
        "riscv64-v",
        {"llvm_name": "llvm.riscv.orc.b", "needs": "zbb",
         "operands": ["uint64"], "result": "uint64"},
        or_combine,
        [np.uint64([0x0100_0080_0000_1200]), np.uint64([0xFF00_00FF_0000_FF00])],
        "orc.b",
    ),
    "one with no record": (
        "llvm -mtriple=loongarch64-unknown-unknown -mattr=+lsx",
        {"llvm_name": "llvm.loongarch.lsx.vavg.h", "arch": "loongarch64", "needs": "lsx",
         "operands": ["int16x8"] * 2, "result": "int16x8"},
        lambda a, b, lane: (i32(a[lane]) + i32(b[lane]) >> 1).astype("int16"),
        [WORDS, WORDS, WORDS],
        "vavg.h",
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_declared_assembled_and_run(case):
    target, keywords, meaning, (*operands, expected), mnemonic = CASES[case]
    declared = isa.instruction(name="mine", mnemonic=mnemonic[-5:], **keywords)(meaning)
    try:
        assert declared.target == target
        assert_same(declared.evaluate(*operands), expected)
        inputs = [te.placeholder((3,), dtype) for dtype in declared.operand_dtypes]
        out = te.compute((3,), lambda i: declared(*(tensor[i] for tensor in inputs)))
        kernel = il.build(te.create_schedule(out.op), [*inputs, out], target)
        assert kernel.engine == "portable" and mnemonic in kernel.get_source("asm")
        assert "was not checked" in str(il.check(declared)) or il.Target(target).runs_here
    finally:
        declared.remove()


@pytest.mark.parametrize(
    "keywords",
    [
        {"llvm_name": "llvm.aarch64.sve.sdot"},
        {"llvm_name": "llvm.riscv.vwmacc"},
        {"llvm_name": "llvm.abs.nxv4i32"},
        {"llvm_name": "svdot_s32"},
        {"llvm_name": "__riscv_vadd_vv_i32m1"},
        {"result": "<vscale x 4 x i32>"},
        {"result": "int32xvscalex4"},
        {"operands": ["svint32_t"]},
    ],
    ids=str,
)
def test_scalable_vectors_are_refused(keywords):
    with pytest.raises(il.Error, match=r"scalable vectors.*fixed length"):
        isa.instruction(**{"operands": ["int32x4"], "result": "int32x4"} | keywords)(lambda a: a)


def test_an_assertion_in_llvm_is_told_without_its_path():
    A = te.placeholder((te.var("n"),), "int8")
    B = te.compute(A.shape, lambda i: A[i] + A[i])
    s = te.create_schedule(B.op)
    s[B].vectorize(s[B].split(B.op.axis[0], 64)[1])
    try:
        assert "i8x16" in il.build(s, [A, B], "wasm32-simd").get_source("asm")
    except il.CompileError as error:  # where LLVM was built with its assertions
        assert "shorter vectors" in str(error) and ".cpp" not in str(error)
