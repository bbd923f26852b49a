"""Finding a C intrinsic, and declaring it by that name alone."""

import inspect
import random
import subprocess
import sys

import numpy as np
import pytest
from support import assert_same

import intrinlab as il
from intrinlab import isa, te, tir
from intrinlab.isa import catalogue


@pytest.fixture(autouse=True)
def remove_declarations():
    yield
    for instruction in isa.instructions():
        if not instruction.built_in:
            instruction.remove()


def entry(c_name):
    found = isa.search(c_name)[0]
    assert found.c_name == c_name
    return found


def declare_without_meaning(found, **keywords):
    def zeros(**operands):
        return tir.const(0, found.result_dtype)

    names = [f"x{n}" for n in range(len(found.operands))]
    parameters = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names]
    zeros.__signature__ = inspect.Signature(parameters)
    return isa.instruction(found.c_name, name=found.c_name, **keywords)(zeros)


def use(instruction):
    """The tensors of one call, with ordinary values for its immediates."""
    operands = [te.placeholder((1,), x.dtype, x.name) for x in instruction.operands]
    args = [tensor[0] for tensor in operands]
    for position, kind in instruction.immediates.items():
        args[position] = min(kind.low + 5, (kind.low + kind.high) // 2)
    inputs = [x for position, x in enumerate(operands) if position not in instruction.immediates]
    return [*inputs, te.compute((1,), lambda i: instruction(*args))]


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("_mm256_mulhrs_epi16", "_mm256_mulhrs_epi16"),
        ("MULHRS 512", "_mm512_mulhrs_epi16"),
        ("pmulhrsw 256", "_mm256_mulhrs_epi16"),
        ("llvm.x86.avx2.pmul.hr.sw", "_mm256_mulhrs_epi16"),
        ("vpermd 256", "_mm256_permutevar8x32_epi32"),
        ("vfmadd231ps 256 _fmadd_", "_mm256_fmadd_ps"),
        ("smmla", "vmmlaq_s32"),
        ("neon.sqrdmulh.v8i16", "vqrdmulhq_s16"),
    ],
)
def test_a_search_puts_the_best_first(text, first):
    found = [each.c_name for each in isa.search(text)]
    assert first in found[: 2 if text.startswith("vpermd") else 1]


def test_a_search_that_finds_nothing_says_what_is_near():
    found = isa.search("_mm256_mulhs_epi16")
    assert found == [] and "_mm256_mulhrs_epi16" in repr(found)
    assert "<script>" not in isa.search("<script>")._repr_html_()
    for wrong in (None, " "):
        with pytest.raises(il.Error, match="text must"):
            isa.search(wrong)


def test_the_catalogue_is_read_only_when_it_is_asked():
    code = "from intrinlab import isa; print(isa.catalogue.entries.cache_info().currsize)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "0\n"


@pytest.mark.parametrize(
    ("c_name", "types"),
    [
        ("_mm256_sad_epu8", "uint8x32 uint8x32 uint64x4"),
        ("_mm256_packus_epi32", "int32x8 int32x8 uint16x16"),
        ("_mm256_dpbsud_epi32", "int32x8 int8x32 uint8x32 int32x8"),
        ("_mm256_cvtepu8_epi16", "uint8x16 int16x16"),
        ("_mm256_srlv_epi32", "uint32x8 uint32x8 uint32x8"),
        ("_mm256_adds_epu8", "uint8x32 uint8x32 uint8x32"),
        ("_mm512_and_epi32", "int32x16 int32x16 int32x16"),
        ("_mm512_mask_compress_epi32", "int32x16 boolx16 int32x16 int32x16"),
        ("_mm512_dpbf16_ps", "float32x16 bfloat16x32 bfloat16x32 float32x16"),
        ("_pdep_u32", "uint32 uint32 uint32"),
        ("vqmovun_s16", "int16x8 uint8x8"),
        ("vqtbl2q_u8", "uint8x16 uint8x16 uint8x16 uint8x16"),
    ],
)
def test_lanes_have_the_signs_that_the_instruction_gives_them(c_name, types):
    found = entry(c_name)
    assert [*found.operand_dtypes, found.result_dtype] == types.split()


def test_it_agrees_with_the_tables_that_were_written_by_hand():
    compared = 0
    for instruction in isa.instructions():
        found = [x for x in catalogue.named(instruction.llvm_name) if x.llvm_name]
        if found and not instruction.llvm_form:
            types = (instruction.operand_dtypes, instruction.result_dtype)
            alike = [x for x in found if (x.operand_dtypes, x.result_dtype) == types]
            assert any(instruction.mnemonic in x.mnemonic for x in alike), instruction
            compared += 1
    assert compared > 40


def test_the_declaration_that_it_shows_runs_once_the_meaning_is_filled_in():
    shown = entry("_mm256_mulhrs_epi16").declaration
    assert shown in repr(isa.search("mulhrs 256"))
    meaning = '((a[lane].astype("int32") * b[lane].astype("int32") + 2**14) >> 15).astype("int16")'
    exec(shown.replace("...", meaning), names := {"isa": isa})
    declared = names["mm256_mulhrs_epi16"]
    assert (declared.llvm_name, declared.needs) == ("llvm.x86.avx2.pmul.hr.sw", (("avx2",),))
    assert_same(declared.evaluate([2**14] * 16, range(16)), np.int16((np.arange(16) + 1) // 2))
    assert il.check(declared, trials=50) or not il.Target("x86-avx2").runs_here


def shift_rounding(a, n, lane):
    return ((a[lane].astype("int64") >> (n - 1).astype("int64")) + 1 >> 1).astype("int32")


MEANINGS = {
    "_mm256_permutexvar_epi32": lambda index, a, lane: a[index[lane] & 7],  # LLVM's are swapped
    "_mm_floor_ps": lambda a, lane: tir.floor(a[lane]),  # it fixes an immediate
    "_mm256_add_epi32": lambda a, b, lane: a[lane] + b[lane],
    "vfmaq_f32": lambda total, a, b, lane: tir.fma(a[lane], b[lane], total[lane]),
    "vrshrq_n_s32": shift_rounding,  # LLVM shifts left, by a vector of minus the immediate
    "vaddlvq_u8": lambda a: tir.reduce_sum(a.astype("uint16")),  # LLVM's result is wider
    "vcvt_f16_f32": lambda a, lane: a[lane].astype("float16"),  # LLVM's result is of integers
}


@pytest.mark.parametrize("c_name", MEANINGS)
def test_operands_are_those_of_c_whatever_llvm_takes(c_name):
    declared = isa.instruction(c_name, name="mine")(MEANINGS[c_name])
    if declared.immediates:
        a = np.int32([5, -5, 2**31 - 1, 6])
        assert_same(declared.evaluate(a, 2, engine="emulator"), np.int32([1, -1, 2**29, 2]))
    else:
        report = il.check(declared, trials=30)
        assert report or (declared.arch == "x86" and "not checked" in str(report)), report


def test_a_call_by_llvm_s_name_keeps_llvm_s_order():
    declared = isa.instruction("vfmaq_f32")(MEANINGS["vfmaq_f32"])
    X = te.placeholder((3,), "float32x4")
    Y = te.compute(
        (1,), lambda _: tir.call_llvm_intrin(X.dtype, declared.llvm_name, X[0], X[1], X[2])
    )
    kernel = il.build(te.create_schedule(Y.op), [X, Y], "arm64-neon", engine="emulator")
    kernel(np.float32([[2] * 4, [3] * 4, [4] * 4]), y := np.zeros((1, 4), "float32"))
    assert (y == 2 * 3 + 4).all()


def test_keywords_override():
    keywords = {"operands": ["uint16x8"] * 2, "result": "uint8x16", "needs": "dotprod"}
    declared = isa.instruction("vabdq_u8", mnemonic="abd", **keywords)(
        lambda a, b: tir.reinterpret("uint8x16", a | b)  # right where one of them is zero
    )
    assert (declared.mnemonic, declared.target) == ("abd", "arm64-dot")
    words = np.arange(300, 308, dtype="uint16")
    assert_same(declared.evaluate(words, [0] * 8, engine="emulator"), words.view("uint8"))


def test_immediates_have_their_ranges():
    assert entry("vqshrn_n_s16").operands[1] == isa.Immediate("int32", 1, 8)
    assert entry("_mm512_add_round_ps").operands[2] == isa.Immediate("int32", 8, 11)
    with pytest.raises(il.Error, match="between 1 and 8, not 9"):
        declare_without_meaning(entry("vqshrn_n_s16"))(te.var("a", "int16x8"), 9)


def test_llvm_s_name_is_enough_where_it_settles_the_dtypes():
    declared = isa.instruction("llvm.x86.avx2.pavg.b")(lambda a, b: a)
    assert (declared.result_dtype, declared.mnemonic) == ("uint8x32", "vpavgb")


TYPED = {"operands": ["int32x4"], "result": "int32x4"}


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("_mm256_mulhs_epi16", {}, "Near it are _mm256_mulhrs_epi16"),
        ("vpmulhrsw", {}, "isa.search finds .*_mm256_mulhrs_epi16"),
        ("llvm.x86.avx2.psadbw", TYPED, "no intrinsic named .*llvm.x86.avx2.psad.bw"),
        ("llvm.aarch64.neon.sqab.v4i32", {}, "such as llvm.aarch64.neon.sqabs"),
        ("llvm.aarch64.neon.tbl1.v16i8", {}, "give operands and result, .*vqtbl1q_u8"),
        ("vmlal_s16", {}, "Declare vmull_s16"),
        ("_mm512_mask_mulhrs_epi16", {}, "Declare _mm512_mulhrs_epi16"),
        ("_mm256_loadu_si256", {}, "takes an address"),
        ("_rdtsc", {}, "processor's state"),
        ("_mm256_abs_epi32", TYPED, "as wide as its own"),
        ("vqshrn_n_s16", {"operands": ["int16x8", "int32"]}, "keep its immediates"),
        (None, {}, "operands and result are needed"),
        (3, {}, "llvm_name must be"),
    ],
)
def test_what_cannot_be_declared_fails_at_once(name, keywords, message):
    with pytest.raises(il.Error, match=message):
        isa.instruction(name, **keywords)(lambda a: a)


def test_a_feature_that_is_overridden_away_is_an_error_and_no_abort():
    declared = declare_without_meaning(entry("_mm512_permutexvar_epi8"), needs="avx2")
    tensors = use(declared)
    with pytest.raises(il.CompileError, match="needs a CPU feature"):
        il.build(te.create_schedule(tensors[-1].op), tensors, "x86-avx2").get_source("asm")


@pytest.mark.parametrize("target", ["x86-icelake", "arm64-dot"])
def test_a_seeded_sample_builds_to_its_mnemonics(target):
    single = [x for x in catalogue.entries().values() if x.llvm_name and x.mnemonic]
    for found in random.Random(0).sample(list(filter(il.Target(target).supports, single)), 8):
        tensors = use(declare_without_meaning(found))
        kernel = il.build(te.create_schedule(tensors[-1].op), tensors, target)
        assert found.mnemonic in kernel.get_source("asm"), found
