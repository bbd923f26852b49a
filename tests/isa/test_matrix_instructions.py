"""The matrix and bfloat16 instructions, against the manuals' arithmetic and against qemu."""

import re
from fractions import Fraction

import numpy as np
import pytest
from isa.products import assert_multiplies, operands_of, product
from isa.qemu import in_place_of_unicorn, needs_qemu
from support import assert_same, random_values

import intrinlab as il
from intrinlab import isa, kernels, te, viz
from intrinlab.targets import permission

ARM = "smmla_128 ummla_128 usmmla_128 usdot_128 usdot_64 bfdot_128 bfdot_64 bfmmla_128"
X86 = "tdpbssd tdpbsud tdpbusd tdpbuud tdpbf16ps vdpbf16ps_128 vdpbf16ps_256 vdpbf16ps_512"
LEAST = Fraction(2) ** -126


def rounded(exact, to_odd):
    """To 24 bits, and then flushed."""
    step = Fraction(2) ** (int(np.frexp(float(exact))[1]) - 24)
    steps = exact / step
    whole = round(steps)
    if to_odd and whole != steps:
        whole = steps // 2 * 2 + 1
    return whole * step if abs(whole * step) >= LEAST else 0


def float_total(name, acc, a, b):
    """One total, from the row `a` and the column `b`. All are finite, and so is the result."""
    acc, *values = (Fraction(x) if abs(x) >= LEAST else 0 for x in [acc, *a, *b])
    terms = [x * y for x, y in zip(values[: len(a)], values[len(a) :], strict=True)]
    if name.startswith("bf"):
        for pair in zip(terms[::2], terms[1::2], strict=True):
            acc = rounded(acc + rounded(sum(rounded(x, True) for x in pair), True), True)
        return acc
    if name.startswith("vdp"):
        return rounded(rounded(acc + terms[1], False) + terms[0], False)
    sums = [0, 0]
    for k, term in enumerate(terms):
        sums[k % 2] = rounded(sums[k % 2] + term, False)
    return rounded(acc + rounded(sum(sums), False), False)


def rows_and_columns(name, a, b, lanes):
    """The terms of each lane, as the manuals lay them out."""
    if name.startswith("tdp"):
        columns = b.reshape(16, 16, -1).swapaxes(0, 1).reshape(16, -1)
        return a.reshape(16, -1).repeat(16, axis=0), np.tile(columns, (16, 1))
    if "mmla" in name:
        return a.reshape(2, -1).repeat(2, axis=0), np.tile(b.reshape(2, -1), (2, 1))
    return a.reshape(lanes, -1), b.reshape(lanes, -1)


@pytest.mark.parametrize("name", f"{ARM} {X86}".split())
def test_every_engine_gives_the_manual_s_answer(name):
    instruction = isa.lookup(name)
    lanes = instruction.result_dtype.lanes
    operands = operands_of(instruction, 6 if lanes == 256 else 24, finite=True)
    with il.record() as ran:
        got = instruction.evaluate(*operands, engine="portable")
    for engine in ["interpreter", *(["native"] if il.Target(instruction.target).runs_here else [])]:
        assert_same(instruction.evaluate(*operands, engine=engine), got, engine)
    for totals, acc, a, b in zip(got, *operands, strict=True):
        rows, columns = rows_and_columns(name, a, b, lanes)
        if instruction.result_dtype.is_integer:
            assert_same(totals, (acc + (rows.astype(int) * columns).sum(axis=1)).astype(acc.dtype))
            continue
        for lane in range(0, lanes, 23 if lanes == 256 else 1):
            terms = acc[lane].item(), rows[lane].tolist(), columns[lane].tolist()
            assert totals[lane] == float(float_total(name, *terms))
    assert re.search(rf"^\s+{instruction.mnemonic}\s", ran[0].get_source("asm"), re.M)


def test_x86_flushes_a_result_only_if_it_is_too_small_after_rounding():
    tiny = [0, -(2.0**-75), 0, -(2.0**-76), 0, 0, 0, 0]
    got = isa.lookup("vdpbf16ps_128").evaluate([2.0**-126] * 4, tiny, [2.0**-75] * 8)
    assert got.tolist() == [0, 2.0**-126, 2.0**-126, 2.0**-126]


@needs_qemu
@pytest.mark.parametrize("name", ARM.split())
def test_qemu_agrees_with_the_meaning(name, tmp_path):
    instruction = isa.lookup(name)
    operands = operands_of(instruction, 2000)
    expected = instruction.evaluate(*operands, engine="portable")
    with in_place_of_unicorn(tmp_path):
        assert_same(instruction.evaluate(*operands, engine="emulator"), expected)


@needs_qemu
def test_the_int8_kernels_machine_code_is_exact_under_qemu(tmp_path):
    rng = np.random.default_rng(0)
    x, w = random_values(rng, "int8", (1, 5, 6, 11)), random_values(rng, "uint8", (3, 3, 11, 19))
    expected = kernels.conv2d_int8(x, w, padding=1)
    way = {"target": "arm64-i8mm", "engine": "emulator"}
    with in_place_of_unicorn(tmp_path), il.record() as ran:
        for m, n, depth in [(7, 19, 21), (1, 33, 3)]:
            a, b = random_values(rng, "uint8", (m, depth)), random_values(rng, "int8", (depth, n))
            np.testing.assert_array_equal(kernels.matmul_int8(a, b, **way), a.astype(int) @ b)
        assert_same(kernels.conv2d_int8(x, w, padding=1, **way), expected)
    loop = viz.assembly(ran[0])
    assert loop.counts["usmmla"] == 16 and not {"str", "stp", "mov"} & loop.counts.keys()


@pytest.mark.parametrize("name", ["smmla_128", "usdot_64", "bfdot_128", "tdpbusd"])
def test_what_cannot_run_is_not_checked(name):
    instruction = isa.lookup(name)
    report = il.check(instruction, trials=20)
    runs = il.Target().supports(instruction) or il.Target(instruction.target).runs_here
    assert bool(report) if runs else "was not checked" in repr(report)


def test_another_instruction_does_not_pass_for_the_one_that_was_named():
    sdot = isa.lookup("sdot_128")

    def declare(llvm_name, **options):
        return isa.instruction(
            llvm_name, operands=sdot.operand_dtypes, result="int32x4", name="mine", **options
        )(lambda acc, a, b: sdot.expand(acc, a, b))

    try:
        assert not il.check(declare(sdot.llvm_name, needs="sve2+dotprod", mnemonic="sdot"))
        usdot = isa.lookup("usdot_128").llvm_name
        assert "does not compile" in repr(il.check(declare(usdot, needs="i8mm", mnemonic="sdot")))
    finally:
        isa.lookup("mine").remove()


def test_the_emulator_refuses_them_and_a_check_leaves_it_out():
    s, args, _ = product((4, 4, 16), ("int8", "int8"), "NK")
    te.auto_tensorize(s, args[-1], "arm64-i8mm", instructions=[isa.lookup("smmla_128")])
    with pytest.raises(il.CompileError, match="the emulator has no i8mm"):
        il.build(s, args, "arm64-i8mm", engine="emulator")
    report = il.check(il.build(s, args, "arm64-i8mm"), trials=2)
    assert report and "emulator" not in repr(report)


@pytest.mark.parametrize(
    ("target", "dtypes", "layout", "name"),
    [
        ("x86-amx", ("uint8", "int8"), 4, "tdpbusd"),
        ("x86-amx", ("bfloat16", "bfloat16"), 2, "tdpbf16ps"),
        ("x86-amx", ("int8", "uint8"), "KN", "tdpbsud"),
        ("arm64-i8mm", ("uint8", "uint8"), 8, "ummla_128"),
        ("arm64-i8mm", ("bfloat16", "bfloat16"), 4, "bfmmla_128"),
    ],
    ids=str,
)
def test_auto_tensorize_keeps_the_totals_in_registers(target, dtypes, layout, name):
    s, args, pack = product((32, 32, 256), dtypes, layout)
    assert te.auto_tensorize(s, args[-1], target).instruction.name == name
    kernel = il.build(s, args, target, engine="portable")
    assert_multiplies(kernel, args, pack, (32, 32, 256))
    loop = viz.assembly(kernel, isa.lookup(name).mnemonic)
    assert loop.counts[isa.lookup(name).mnemonic] >= 4
    assert not {"tilestored", "str", "stp", "mov"} & loop.counts.keys()


@pytest.mark.parametrize("init", [None, 5])
def test_totals_are_held_through_the_inner_of_two_reduction_loops(init):
    s, args, pack = product((35, 19, 45), ("int8", "int8"), "NK", init)
    stage, C = s[args[-1]], args[-1]
    *tiles, i, j = stage.tile(*C.op.axis, 2, 2)
    steps, k = stage.split(C.op.reduce_axis[0], 8)
    block, step = stage.split(steps, 4)
    stage.reorder(block, *tiles, step, i, j, k)
    stage.tensorize(i, isa.lookup("smmla_128"))
    kernel = il.build(s, args, "arm64-i8mm", engine="portable")
    assert_multiplies(kernel, args, pack, (35, 19, 45), init or 0)
    assert "C_held" in repr(kernel.lowered)


def test_the_totals_of_a_warp_s_product_are_in_the_manual_s_order():
    lanes = isa.lookup("mma_m16n8k32_s8_s8").pattern.result_lanes
    for m, n in np.ndindex(16, 8):
        thread, value = divmod(lanes[m, n], 4)
        assert (m, n) == (thread // 4 + 8 * (value // 2), thread % 4 * 2 + value % 2)


@pytest.mark.parametrize("is_granted", [True, False])
def test_amx_is_taken_only_by_name_and_with_permission(is_granted, monkeypatch):
    with_amx = permission.this_cpu()._replace(features="+amx-tile,+amx-int8")
    monkeypatch.setattr("intrinlab.targets.machine.this_cpu", lambda: with_amx)
    monkeypatch.setattr(permission, "this_cpu", lambda: with_amx)
    monkeypatch.setattr(permission, "_is_granted", lambda: is_granted)
    assert il.targets.machine.host.__wrapped__().features == "-amx-tile,-amx-int8"
    missing = il.targets.target.features_missing_here(["amx-tile", "amx-int8"])
    assert missing == ([] if is_granted else ["amx-tile", "amx-int8"])


def test_totals_past_an_edge_do_not_land_on_others():
    """With one row, the place of a total in a tile of four rows is simplified to that row's."""
    s, args, pack = product((1, 3, 8), ("uint8", "int8"), "KN")
    stage, C = s[args[-1]], args[-1]
    *tiles, i, j = stage.tile(*C.op.axis, 4, 2)
    stage.reorder(*tiles, j, i)
    stage.tensorize(j, isa.lookup("usmmla_128"))
    assert_multiplies(il.build(s, args, "arm64-i8mm", engine="interpreter"), args, pack, (1, 3, 8))
