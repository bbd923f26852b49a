"""A GPU's instructions, against the PTX manual's description in NumPy, and declaring one."""

import re

import numpy as np
import pytest
from support import assert_same, needs_cuda, needs_nvrtc, needs_opencl, random_values

import intrinlab as il
from intrinlab import isa, te, tir
from intrinlab.driver.evaluate import evaluate

BUILT_IN = [each for each in isa.instructions() if each.built_in and each.ptx]
every_instruction = pytest.mark.parametrize("instruction", BUILT_IN, ids=lambda x: x.name)
THREAD = np.arange(32, dtype="int32")


def fragment_places(instruction):
    """For A, B and C: the row and column of each value of each thread, as the manual lists them."""
    g, q = THREAD[:, None] // 4, THREAD[:, None] % 4
    c, a, b = (np.arange(dtype.lanes // 32) for dtype in instruction.operand_dtypes)
    shape = instruction.name.split("_")[1]
    a_places, b_places = {
        "m8n8k16": [(g + 0 * a, 4 * q + a), (g + 0 * b, 4 * q + b)],
        "m16n8k32": [
            (g + 8 * (a // 4 % 2), 4 * q + a % 4 + 16 * (a // 8)),
            (g + 0 * b, 4 * q + b % 4 + 16 * (b // 4)),
        ],
        "m16n8k8": [(g + 8 * (a // 2), 2 * q + a % 2), (g + 0 * b, 2 * q + b)],
        "m16n8k16": [
            (g + 8 * (a // 2 % 2), 2 * q + a % 2 + 8 * (a // 4)),
            (g + 0 * b, 2 * q + b % 2 + 8 * (b // 2)),
        ],
    }[shape]
    return a_places, b_places, (g + 8 * (c // 2), 2 * q + c % 2)


def mma(instruction, acc, a, b):
    a_places, b_places, c_places = fragment_places(instruction)
    left, right = np.zeros((2, 16, 32))
    left[a_places], right[b_places] = a.reshape(32, -1), b.reshape(32, -1)
    totals = acc + (left @ right.T)[c_places].ravel()
    return totals if instruction.result_dtype.is_float else totals.astype("int64")


def shuffle(instruction, value, b):
    b = b % 32
    mode = instruction.name.split("_")[1]
    source = {"idx": b, "up": THREAD - b, "down": THREAD + b, "xor": THREAD ^ b}[mode]
    return value[np.where((source < 0) | (source > 31), THREAD, source)]


def prmt(_, a, b, selectors):
    nibbles = int(selectors) >> np.arange(0, 16, 4) & 15
    picked = np.concatenate([a, b])[nibbles & 7]
    return np.where(nibbles < 8, picked, picked.view("int8") >> 7)


def ldmatrix(instruction, rows):
    matrices = rows.reshape(4, 8, 4)[: instruction.result_dtype.lanes // 32]
    return matrices[:, THREAD // 4, THREAD % 4].T.ravel()


REFERENCES = {
    "dp4a": lambda _, acc, a, b: acc.astype("int64") + a.astype("int64") @ b,
    "prmt": prmt,
    "shfl": shuffle,
    "ballot": lambda _, vote: np.full(32, vote @ 2 ** np.arange(32)),
    "ldmatrix": ldmatrix,
    "mma": mma,
}


def case(instruction, rows=6):
    """Integers of any size, the extremes first, and floats whose sums are exact in any order."""
    rng = np.random.default_rng(0)
    operands = []
    for dtype in instruction.operand_dtypes:
        shape = (rows, dtype.lanes) if dtype.lanes > 1 else rows
        if dtype.is_integer:
            values = random_values(rng, dtype.numpy, shape)
            values[0], values[1] = dtype.limits
        else:
            values = (rng.integers(-9, 9, shape) // 2 / 4).astype(dtype.numpy)
        operands.append(values if dtype.kind != "bool" else rng.random(shape) < 0.5)
    reference = REFERENCES[instruction.name.split("_")[0]]
    expected = [reference(instruction, *row) for row in zip(*operands, strict=True)]
    return operands, np.array(expected).astype(instruction.result_dtype.numpy)


@every_instruction
def test_the_meaning_is_the_manuals(instruction):
    operands, expected = case(instruction, rows=4)
    assert_same(instruction.evaluate(*operands, engine="interpreter"), expected)


@needs_opencl
@pytest.mark.parametrize("name", ["prmt", "ldmatrix_x2", "mma_m16n8k8_f16"])
def test_on_opencl(name):
    operands, expected = case(isa.lookup(name))
    assert_same(evaluate(isa.lookup(name), operands, "native", "opencl"), expected)


@needs_cuda
@every_instruction
def test_on_the_gpu(instruction):
    if not il.Target("cuda").supports(instruction):
        pytest.skip("this GPU is too old for it")
    operands, expected = case(instruction, rows=200)
    assert_same(instruction.evaluate(*operands, engine="native"), expected)
    assert il.check(instruction, trials=100)


@needs_nvrtc
@pytest.mark.parametrize("generation", [75, 80, 90])
def test_all_compile_for_each_generation_that_has_them(generation):
    target = il.Target(f"cuda -arch=sm_{generation}")
    present = list(filter(target.supports, BUILT_IN))
    assert len(BUILT_IN) - len(present) == (6 if generation == 75 else 0)
    ib, thread = tir.ir_builder.create(), te.thread_axis("threadIdx.x")
    words = tir.decl_buffer((len(present), 32, 4), "uint32", "words")
    ib.scope_attr(thread, "thread_extent", 32)
    rows = ib.allocate("uint32x4", (32,), "rows", scope="shared")
    for number, instruction in enumerate(present):
        args = []
        for dtype in map(instruction.thread_dtype, instruction.operand_dtypes):
            bits = rows[thread][: max(dtype.total_bits // 32, 1)]
            args.append(bits > 5 if dtype == "bool" else tir.reinterpret(dtype, bits))
        result = instruction(*args)
        result = tir.reinterpret(f"uint32x{result.dtype.total_bits // 32}", result)
        ib.emit(words.vstore([number, thread, 0], result))
    ptx = il.build(ib.get(), [words], target, engine="interpreter").get_source("asm")
    for instruction in present:
        assert re.search(rf"^\s+{re.escape(instruction.mnemonic)} ", ptx, re.M), instruction


def test_a_generation_that_lacks_one_is_refused():
    mma = isa.lookup("mma_m16n8k32_s8_s8")
    assert mma.target == "cuda -arch=sm_80"
    for target in ("cuda -arch=sm_75", "native"):
        with pytest.raises(il.CompileError, match=r'needs sm_80.*target="cuda -arch=sm_80"'):
            evaluate(mma, case(mma)[0], "interpreter", target)


def test_a_call_takes_one_threads_share():
    mma = isa.lookup("mma_m8n8k16_u8_s8")
    assert repr(mma).startswith("mma_m8n8k16_u8_s8(acc: int32x2, a: uint8x4, b: int8x4) -> int32x2")
    with pytest.raises(il.ArgumentTypeError, match=r"operand a of .* must be uint8x4, not int32"):
        mma(0, te.var("a", "int32"), te.var("b", "int8x4"))


def declare(ptx="redux.sync.max.s32 $result, $x, 0xffffffff;", **changes):
    options = {"operands": ["int32"], "result": "int32", "needs": "sm_80", "warp": True}

    def largest(x, lane):
        return tir.reduce_max(x)

    return isa.instruction(ptx=ptx, **options | changes)(largest)


@pytest.fixture(autouse=True)
def forget_declarations():
    yield
    for each in isa.instructions():
        if not each.built_in:
            each.remove()


@pytest.mark.parametrize("engine", ["interpreter", "portable"])
def test_a_users_own(engine):
    @isa.instruction(ptx="mov.b32 $result, $x;", operands=["int32"], result="int32", warp=True)
    def whole(x):
        return x[::-1]

    assert declare().evaluate(THREAD % 7, engine=engine).tolist() == [6] * 32
    assert whole.evaluate(THREAD, engine=engine).tolist() == THREAD[::-1].tolist()


@needs_nvrtc
def test_check_compiles_it_and_says_what_it_could_not_do():
    for instruction in (declare(), isa.lookup("ballot")):
        report = il.check(instruction)
        has_gpu = il.Target(instruction.target).runs_here
        assert report if has_gpu else "was not checked: there is no cuda" in repr(report)
    assert "does not compile to vote" in repr(il.check(declare(mnemonic="vote")))


@needs_nvrtc
def test_immediates_wide_registers_and_special_ones():
    @isa.instruction(
        ptx="{ .reg .u32 me; mov.u32 me, %laneid;\nshl.b64 $result, $x, $count; }",
        operands=["int64", isa.Immediate("int32", 0, 63)], result="int64",
    )  # fmt: skip
    def shift(x, count):
        return x << count.astype("int64")

    with il.record() as ran:
        assert shift.evaluate(3, 40, engine="interpreter") == 3 << 40
    assert re.search(r"%laneid;\s+shl.b64 %rd\d+, %rd\d+, 40;", ran[0].get_source("asm"))


@needs_nvrtc
@pytest.mark.parametrize(
    ("changes", "said"),
    [({"ptx": "redox.sync $result, $x;"}, "redox"), ({"needs": "sm_75"}, "sm_80 or higher")],
)
def test_ptx_that_does_not_compile_is_named(changes, said):
    with pytest.raises(il.CompileError, match=rf"(?s)the ptx of largest .*{said}"):
        il.check(declare(**changes), "cuda -arch=sm_75" if "needs" in changes else None)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ptx": "mov.b32 $result, $y;"}, r"has \$y, which is no operand"),
        ({"ptx": "mov.b32 %0, %1;"}, r"never uses \$result"),
        ({"ptx": "mov.b32 $result, $x, $;"}, "a name after each"),
        ({"ptx": "mov.b32 $result, $x; // \0"}, "plain ASCII"),
        ({"ptx": 5}, "ptx must be a string"),
        ({"ptx": None}, "needs ptx="),
        ({"llvm_name": "llvm.abs"}, "has both"),
        ({"needs": "avx2"}, "a generation such as"),
        ({"operands": ["int8"], "result": "int8"}, "int8 does not fill"),
    ],
)
def test_bad_declarations(changes, message):
    with pytest.raises(il.Error, match=message):
        declare(**changes)
