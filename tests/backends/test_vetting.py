"""`call_llvm_intrin`: any intrinsic works, and no mistake with one ends the process."""

import re

import numpy as np
import pytest
from support import assert_same, needs_c_compiler, on_vectors, random_values, run_in_child

import intrinlab as il
from intrinlab import isa, tir

IS_X86 = il.Target().arch == "x86"


def calling(dtype, name, *constants):
    return lambda *vectors: tir.call_llvm_intrin(dtype, name, *vectors, *constants)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("llvm.uadd.sat", "uint8"), ("llvm.sadd.sat", "int16"), ("llvm.sadd.sat.v16i32", "int32")],
)
def test_an_overloaded_intrinsic_takes_its_types_from_the_call(name, dtype):
    a, b = random_values(np.random.default_rng(0), dtype, (2, 16))
    expected = (a.astype(int) + b).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    assert_same(on_vectors(calling(f"{dtype}x16", name), a, b), expected.astype(dtype))


def test_an_intrinsic_with_an_immediate():
    a = np.array([0, 1, 255, 2**31], "uint32")
    assert on_vectors(calling("uint32x4", "llvm.ctlz", False), a).tolist() == [32, 31, 24, 0]


@pytest.mark.skipif(not IS_X86, reason="the instruction is x86's")
@pytest.mark.parametrize("dtype", ["uint8", "int32"])
def test_an_instruction_outside_the_tables_takes_any_integers_of_the_right_width(dtype):
    assert isa.lookup("llvm.x86.sse2.psad.bw") is None
    a, b = random_values(np.random.default_rng(0), "uint8", (2, 16))
    got = on_vectors(calling("uint64x2", "llvm.x86.sse2.psad.bw"), a.view(dtype), b.view(dtype))
    assert got.tolist() == abs(a.astype(int) - b).reshape(2, 8).sum(axis=1).tolist()


@pytest.mark.parametrize("engine", ["auto", "portable", "interpreter"])
def test_an_instruction_in_the_tables_runs_on_any_cpu_by_its_llvm_name(engine):
    rng = np.random.default_rng(0)
    a, b = random_values(rng, "uint8", 64), random_values(rng, "int8", 64)
    total, dot = np.arange(16, dtype="int32"), calling("int32x16", "llvm.x86.avx512.vpdpbusd.512")
    got = on_vectors(dot, total, a.view("int32"), b.view("int32"), target="x86-vnni", engine=engine)
    assert got.tolist() == (total + (a.astype(int) * b).reshape(16, 4).sum(axis=1)).tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"engine": "interpreter"}, "the interpreter does not know what llvm.bswap means"),
     pytest.param({"target": "c"}, "the target c cannot call it", marks=needs_c_compiler)],
)  # fmt: skip
def test_only_llvm_knows_an_undeclared_intrinsic(options, message):
    with pytest.raises(il.CompileError, match=message):
        on_vectors(calling("int32x4", "llvm.bswap"), np.zeros(4, "int32"), **options)


def test_vectors_must_fill_a_power_of_two_of_lanes():
    with pytest.raises(il.CompileError, match="expected a power of two of lanes"):
        on_vectors(calling("int32x3", "llvm.bswap"), np.zeros(3, "int32"))


# `attempt` builds and runs one call. A string among its operands is a value of that dtype.
ATTEMPT = """
def attempt(result, name, *operands, target="x86-avx2", engine="auto"):
    inputs = [te.placeholder((1,), x) for x in operands if isinstance(x, str)]
    values = iter(inputs)
    args = [next(values)[0] if isinstance(x, str) else x for x in operands]
    out = te.extern((1,), inputs, dtype=result, fcompute=lambda _, outs: outs[0].vstore(
        [0], tir.call_llvm_intrin(result, name, *args)))
    f = il.build(te.create_schedule(out.op), [*inputs, out], target, engine=engine)
    print("built", flush=True)
    f(*(np.zeros(list(map(int, x.array_shape)), x.dtype.numpy) for x in [*inputs, out]))
try:
    attempt(%s)
except il.Error as error:
    print(error)
"""
AVERAGE = '"uint8x32", "llvm.x86.avx2.pavg.b"'
ROUND = '"float32x4", "llvm.x86.sse41.round.ps", "float32x4"'
COUNT = 'tir.const(2, "uint32")'
FOREIGN = (
    '"float32x4", "llvm.aarch64.neon.frecpe", "float32x4", target="arm64-neon"'
    if IS_X86
    else f'{AVERAGE}, "uint8x32", "uint8x32"'
)
MISTAKES = {
    "name": (
        '"uint8x32", "llvm.x86.avx2.pavgb", "uint8x32", "uint8x32"',
        r"no intrinsic named llvm.x86.avx2.pavgb; expected .*llvm.x86.avx2.pavg.b",
    ),
    "operand": (
        f'{AVERAGE}, "uint8x32", "float32x8"',
        r"expects \(int8x32, int8x32\) -> int8x32, but was called as \(int8x32, float32x8\)",
    ),
    "overload": ('"float32x4", "llvm.ctpop", "float32x4"', r"llvm.ctpop .*\(float32x4\)"),
    "variable immediate": (f'{ROUND}, "int32"', "immediate of type int32: expected a constant"),
    "large immediate": (f'{ROUND}, tir.const(300, "int32")', "expected 0 to 255, and found 300"),
    "declared immediate": (
        '"uint16x8", "llvm.x86.sse41.mpsadbw", "uint8x16", "uint8x16", 8',
        "must be between 0 and 7, not 8",
    ),
    "feature": (
        '"uint8x64", "llvm.x86.avx512.pavg.b.512", "uint8x64", "uint8x64"',
        "needs a CPU feature that the target x86-avx2 .* lacks; expected a target that has it",
    ),
    "declared feature": (
        '"int16x32", "llvm.x86.avx512.pmaddubs.w.512", "uint8x64", "int8x64"',
        'needs avx512bw, .* build with target="x86-avx512"',
    ),
    "architecture": (
        f'{AVERAGE}, "uint8x32", "uint8x32", target="arm64-neon"',
        "the target arm64-neon .* lacks; expected a target that has it",
    ),
    "cpu": (f'{AVERAGE}, target="llvm -mcpu=skylak"', "no -mcpu 'skylak'; expected .*skylake"),
    "count": (f'{AVERAGE}, {COUNT}, "uint8x32", "uint8x32"', "expects .* count that TVM once"),
    "declared count": (
        f'"int32x8", "llvm.x86.avx2.pmadd.wd", {COUNT}, "int16x16", "int16x16"',
        r"expects \(int16x16, int16x16\) -> int32x8.* count that TVM once",
    ),
    "run on another cpu": (FOREIGN, "^built\nthis kernel is for another processor, .* but not run"),
    "native on another cpu": (f'{FOREIGN}, engine="native"', "^this CPU .* cannot run code for"),
}


@pytest.mark.parametrize(("arguments", "message"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_says_what_was_expected_and_the_process_lives(arguments, message):
    printed = run_in_child(ATTEMPT % arguments)
    assert re.search(message, printed), printed


def test_intrinsics_that_would_end_the_process_when_run_are_refused():
    printed = run_in_child("""
        for call in [("llvm.trap",), ("llvm.assume", False)]:
            try:
                il.build(tir.Evaluate(tir.call_llvm_intrin("void", *call)), [])()
            except il.CompileError as error:
                print(error)
    """)
    assert re.search("llvm.trap .* killed its process\nllvm.assume .* not allowed", printed)


def test_trials_work_where_python_keeps_a_scripts_folder_off_its_path(monkeypatch):
    monkeypatch.setenv("PYTHONSAFEPATH", "1")
    got = on_vectors(calling("uint8x2", "llvm.bitreverse"), np.array([1, 6], "uint8"))
    assert got.tolist() == [128, 96]
