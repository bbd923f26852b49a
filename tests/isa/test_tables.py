"""Every built-in instruction, on every engine, against the vendor's description in NumPy."""

import re
from fractions import Fraction

import numpy as np
import pytest
from support import assert_same, edge_values, random_values

import intrinlab as il
from intrinlab import isa, viz

ELSEWHERE = {"i8mm", "bf16", "avx512bf16", "amx-int8", "amx-bf16"}  # test_matrix_instructions.py
BUILT_IN = [
    each
    for each in isa.instructions()
    if each.built_in and not each.ptx and ELSEWHERE.isdisjoint(each.needs[0])
]
every_instruction = pytest.mark.parametrize("instruction", BUILT_IN, ids=lambda x: x.name)


def sums_of(count, values):
    return values.reshape(len(values), -1, count).sum(axis=2)


def pshufb(table, index):
    blocks = np.take_along_axis(table.reshape(-1, 16), index.reshape(-1, 16).astype(int) % 16, 1)
    return np.where(index < 128, blocks.reshape(index.shape), 0)


def packing(dtype):
    def pack(a, b):
        blocks = [x.reshape(-1, 8 // np.dtype(dtype).itemsize) for x in (a, b)]
        return np.hstack(blocks).reshape(len(a), -1).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)

    return pack


def table_lookup(table, index):
    return np.take_along_axis(np.pad(table, [(0, 0), (0, 256)]), index.astype(int), 1)


def ternary_logic(a, b, c, table):
    rows = [4 * (a >> i & 1) + 2 * (b >> i & 1) + (c >> i & 1) for i in range(32)]
    return sum((table >> row & 1) << i for i, row in enumerate(rows))


def mpsadbw(a, b, blocks):
    a, b = a[:, 4 * (blocks // 4) :], b[:, 4 * (blocks % 4) :][:, :4]
    return np.stack([abs(a[:, i : i + 4] - b).sum(axis=1) for i in range(8)], axis=1)


def rounding_shift(a, shift):
    count = (shift + 128) % 256 - 128
    return a << count if count >= 0 else (a + 2 ** (-count - 1)) >> -count


def fused_multiply_add(acc, a, b):
    if not np.isfinite([acc, a, b]).all() or a * b + acc == 0:
        return a * b + acc
    exact = Fraction(a) * Fraction(b) + Fraction(acc)
    step = Fraction(2) ** max(int(np.frexp(float(exact))[1]) - 24, -149)
    return np.copysign(float(round(exact / step) * step), float(exact))


# By mnemonic. The operands are rows of Python's numbers, and the result wraps to its dtype.
REFERENCES = {
    "pmaddubsw": lambda a, b: sums_of(2, a * b).clip(-32768, 32767),
    "pmaddwd": lambda a, b: sums_of(2, a * b),
    "vpdpbusd|[su]dot": lambda acc, a, b: acc + sums_of(4, a * b),
    "vpdpwssd": lambda acc, a, b: acc + sums_of(2, a * b),
    "pshufb": pshufb,
    "packssdw": packing(np.int16),
    "packsswb": packing(np.int8),
    "packuswb": packing(np.uint8),
    "v?tbl": table_lookup,
    "vpternlog": ternary_logic,
    "vfmadd": np.frompyfunc(fused_multiply_add, 3, 1),
    "mpsadbw": mpsadbw,
    "vpopcntd|v?cnt": np.frompyfunc(int.bit_count, 1, 1),
    "[suv]mull": lambda a, b: a * b,
    "[suv]mlal": lambda acc, a, b: acc + a * b,
    "[su]addlp|vpaddl": lambda a: sums_of(2, a),
    "[su]adalp|vpadal": lambda acc, a: acc + sums_of(2, a),
    "addp|vpadd": lambda a, b: sums_of(2, np.hstack([a, b])),
    "[sv]qdmulh": lambda a, b: np.minimum(2 * a * b >> 32, 2**31 - 1),
    "[sv]qrdmulh": lambda a, b: np.minimum(2 * a * b + 2**31 >> 32, 2**31 - 1),
    "[sv]rshl": np.frompyfunc(rounding_shift, 2, 1),
}


def expected_of(instruction, operands):
    (reference,) = (f for x, f in REFERENCES.items() if re.fullmatch(x, instruction.mnemonic))
    with np.errstate(all="ignore"):
        values = reference(*(x if isinstance(x, int) else x.astype(object) for x in operands))
        dtype = instruction.result_dtype
        wrapped = values if dtype.is_float else (values % 2**32).astype("uint32")
        return wrapped.astype(dtype.numpy)


def operands_of(instruction, immediate):
    """Rows of one extreme in every combination, of mixed edge values, and of random values."""
    rng, operands = np.random.default_rng(0), []
    for position, dtype in enumerate(instruction.operand_dtypes):
        if position in instruction.immediates:
            operands.append(immediate)
            continue
        edges, shape = edge_values(dtype.scalar), (24, dtype.lanes)
        ends = np.where(np.arange(8) >> position & 1, np.nanmin(edges), np.nanmax(edges))
        small = rng.integers(-40, 40, shape).astype(dtype.numpy)
        rows = [rng.choice(edges, shape), random_values(rng, dtype.numpy, shape), small]
        operands.append(np.vstack([np.repeat(ends[:, None], dtype.lanes, 1), *rows]))
    return operands


@every_instruction
def test_every_engine_gives_the_vendors_answer(instruction):
    operands = operands_of(instruction, 0xCA if instruction.mnemonic == "vpternlog" else 6)
    expected, engines = expected_of(instruction, operands), ["interpreter", "portable"]
    engines += ["emulator"] * (instruction.arch != "x86")
    engines += ["native"] * il.Target().supports(instruction)
    for engine in engines:
        with il.record() as ran:
            assert_same(instruction.evaluate(*operands, engine=engine), expected, engine)
        assert ran[0].engine == engine
    assert re.search(rf"^\s+({{vex}}\s+)?v?{instruction.mnemonic}", ran[0].get_source("asm"), re.M)


@every_instruction
def test_it_is_found_by_name_and_drawn_with_its_result(instruction):
    assert isa.lookup(instruction.name) is instruction
    assert isa.lookup(instruction.llvm_name or instruction.name) is instruction
    assert il.Target(instruction.target).supports(instruction)
    assert not il.Target("arm64-dot" if instruction.arch == "x86" else "x86-icelake").supports(
        instruction
    )
    operands = [x if isinstance(x, int) else x[-1:] for x in operands_of(instruction, 5)]
    drawing = viz.lanes(instruction, *(x if isinstance(x, int) else x[0] for x in operands))
    shown = re.search(r"^result: (.*)", drawing.text, re.M)[1].replace("−", "-").split()
    assert list(map(float, shown)) == expected_of(instruction, operands)[0].tolist()


@pytest.mark.parametrize(
    ("name", "immediates"),
    [("mpsadbw_128", range(8)), ("vpternlogd_128", [0, 1, 0x80, 0x96, 0xE8, 255])],
)
@pytest.mark.parametrize("engine", ["auto", "portable", "interpreter"])
def test_immediates_across_their_range(name, immediates, engine):
    instruction = isa.lookup(name)
    for immediate in immediates:
        operands = operands_of(instruction, immediate)
        got = instruction.evaluate(*operands, engine=engine)
        assert_same(got, expected_of(instruction, operands), str(immediate))


@pytest.mark.parametrize(
    "name", ["pshufb_128", "pshufb_512", "tbl_128", "vtbl_64", "srshl_s32_128"]
)
def test_every_run_time_index_and_shift(name):
    instruction = isa.lookup(name)
    first, second = instruction.operand_dtypes
    index = np.arange(256, dtype=second.numpy).reshape(-1, second.lanes)
    table = random_values(np.random.default_rng(0), first.numpy, index.shape)
    for engine in ["auto", "portable"] + ["emulator"] * (instruction.arch != "x86"):
        got = instruction.evaluate(table, index, engine=engine)
        assert_same(got, expected_of(instruction, [table, index]), engine)


@pytest.mark.parametrize(
    ("name", "targets"),
    [
        ("vpdpbusd_256", ["x86-avxvnni", "x86-vnni", "x86-icelake"]),
        ("vpdpbusd_512", ["x86-vnni", "x86-icelake"]),
        ("pmaddubsw_512", ["x86-avx512", "x86-vnni", "x86-icelake"]),
        ("vpopcntd_512", ["x86-icelake"]),
        ("sdot_128", ["arm64-dot"]),
        ("cnt_128", ["arm64-neon", "arm64-dot"]),
        ("vpadal_u8_128", ["armv7-neon"]),
    ],
)
def test_which_targets_have_it(name, targets):
    named = ["x86-avx2", "x86-avxvnni", "x86-avx512", "x86-vnni", "x86-icelake"]
    named += ["arm64-neon", "arm64-dot", "armv7-neon"]
    assert [target for target in named if il.Target(target).supports(isa.lookup(name))] == targets
