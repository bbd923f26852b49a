"""`il.check` passes what is right, and shows a small, real input for what is wrong."""

import contextlib

import numpy as np
import pytest

import intrinlab as il
from intrinlab import isa, te, tir
from intrinlab.kernels import microkernels

IS_X86 = il.Target().arch == "x86"
# A rounding average of bytes that every CPU of this architecture has, and one of the other's.
AVERAGES = [("llvm.x86.sse2.pavg.b", "pavgb"), ("llvm.aarch64.neon.urhadd.v16i8", "urhadd")]
OWN, FOREIGN = AVERAGES if IS_X86 else AVERAGES[::-1]


@pytest.fixture
def declare():
    with contextlib.ExitStack() as stack:

        def declare(meaning, llvm_name=OWN[0], mnemonic=OWN[1], **options):
            options = {"operands": ["uint8x16"] * 2, "result": "uint8x16"} | options
            declared = isa.instruction(llvm_name, mnemonic=mnemonic, **options)(meaning)
            stack.callback(declared.remove)
            return declared

        yield declare


def average(a, b, lane):
    return ((a[lane].astype("int32") + b[lane].astype("int32") + 1) >> 1).astype("uint8")


def test_a_right_instruction_passes(declare):
    report = il.check(declare(average), trials=300)
    assert report and report.counterexample is None
    assert str(report) == "average agrees with its meaning on 300 inputs."


@pytest.mark.parametrize(
    ("meaning", "smallest_sum"),
    [(lambda a, b, lane: (a[lane] + b[lane] + 1) >> 1, 255),
     (lambda a, b, lane: (a[lane] & b[lane]) + ((a[lane] ^ b[lane]) >> 1), 1),
     (lambda a, b, lane: average(a, b, tir.min(lane, 14)), 1)],
    ids=["overflows", "rounds down", "last lane"],
)  # fmt: skip
def test_a_wrong_instruction_gets_the_smallest_counterexample(declare, meaning, smallest_sum):
    report = il.check(declare(meaning, name="wrong"))
    assert not report
    found = report.counterexample
    a, b = (found.inputs[name].astype(int) for name in "ab")
    assert (a + b).sum() == smallest_sum
    np.testing.assert_array_equal(found.got, (a + b + 1) // 2)
    assert found.lanes == [(lane,) for lane in np.flatnonzero(found.got != found.expected)]
    (lane,) = found.lanes[0]
    assert f"lane [{lane}]: your meaning gives {found.expected[lane]}, " in str(report)
    assert f" CPU {found.got[lane]}" in str(report)


def test_a_wrong_mnemonic_fails(declare):
    report = il.check(declare(average, mnemonic="pmullw"))
    assert not report and "does not compile to pmullw" in str(report)


def test_what_this_cpu_cannot_run_is_never_reported_as_right(declare):
    report = il.check(declare(lambda a, b, lane: a[lane], *FOREIGN, name="wrong"))
    assert not report


@pytest.mark.skipif(not IS_X86, reason="the instruction is x86's")
def test_both_ends_of_an_immediates_range_are_tried(declare):
    def shift(a, count, lane):
        return a[lane] << (count & 15).astype("uint16")

    def check(highest):
        operands = ["uint16x8", isa.Immediate("int32", 1, highest)]
        name = "llvm.x86.sse2.pslli.w"
        return il.check(declare(shift, name, "p", operands=operands, result="uint16x8"), trials=50)

    assert check(15)
    assert check(16).counterexample.inputs["count"] == 16


def test_it_finds_the_saturation_of_pmaddubsw():
    for bits in (256, 512):
        report = il.check(microkernels.dot_16x4_u8_i8_i32_saturating(bits))
        found = report.counterexample
        data, weights = (found.inputs[name].astype(int) for name in ("data", "weights"))
        pairs = (weights * data).reshape(16, 2, 2).sum(axis=2)
        np.testing.assert_array_equal(found.expected, weights @ data)
        np.testing.assert_array_equal(found.got, pairs.clip(-32768, 32767).sum(axis=1))
        assert not report and len(found.lanes) == 1
        assert np.count_nonzero(data) == np.count_nonzero(weights) == 2


@pytest.mark.parametrize(
    "name", ["dot_16x4_u8_i8_i32_vnni", "dot_16x4_u8_i8_i32_exact", "dot_16x2_i16_i8_i32"]
)
def test_the_exact_microkernels_pass(name):
    assert il.check(getattr(microkernels, name)(256), trials=200)


def column_sums(dtype, mistake=None):
    """Adds up the three rows of a tile whose rows may lie any distance apart."""
    A, k = te.placeholder((3, 4), dtype, "A"), te.reduce_axis((0, 3), "k")
    out = te.compute((4,), lambda j: te.sum(A[k, j], axis=k, dtype=A.dtype), "out")
    rows = tir.decl_buffer((3, 4), dtype, "A", strides=[te.var("stride"), 1])

    def implement(ins, outs):
        vector = f"{dtype}x4"
        parts = [ins[0].vload([row, 0], vector) for row in (2, 1, 0)]
        if mistake == "stride":
            parts[1] = ins[0].vload([0, 0], f"{dtype}x8")[4:]
        total, old = parts[0] + parts[1] + parts[2], outs[0].vload([0], vector)
        return (
            outs[0].vstore([0], old + total if mistake == "body" else total),
            outs[0].vstore([0], tir.const(int(mistake == "reset"), vector)),
            outs[0].vstore([0], total if mistake == "update" else old + total),
        )

    return te.decl_tensor_intrin(out.op, implement, "column_sums", binds={A: rows})


@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_a_right_tensor_intrinsic_passes_in_any_order_of_summing(dtype):
    report = il.check(column_sums(dtype), trials=200)
    assert report and report.trials == 600


@pytest.mark.parametrize(
    ("mistake", "part"),
    [*((part, part) for part in ("body", "reset", "update")), ("stride", "body")],
)
def test_a_wrong_tensor_intrinsic_is_told_which_part(mistake, part):
    report = il.check(column_sums("float32", mistake), trials=200)
    assert not report and f"column_sums differs from its meaning in its {part}" in str(report)


def check_rule(name, body, target="llvm", **options):
    with il.register_intrin_lowering(name, target, f=lambda call: body(*call.args)) as rule:
        return il.check(rule, trials=200, **options)


@pytest.mark.parametrize("target", ["default", "llvm.x86", "llvm.aarch64"])
def test_a_right_rule_for_a_built_in_passes_on_any_host(target):
    def magnitude(x):
        return tir.max(x, -x) if x.dtype.kind == "int" else None

    report = check_rule("tir.abs", magnitude, target)
    assert report and report.trials >= 400
    declined = check_rule("tir.abs", magnitude, target, dtype="float32")
    assert not declined and "declined every dtype" in str(declined)


def test_a_rule_that_is_wrong_only_at_an_edge_or_only_on_vectors():
    ties = check_rule("tir.round", lambda x: tir.floor(x + 0.5)).counterexample
    assert ties.inputs["x"] % 1 == 0.5 and ties.expected % 2 == 0 and ties.got % 2 == 1
    report = check_rule("tir.abs", lambda x: x if x.dtype.lanes > 1 else None, dtype="int32")
    assert "for int32x" in str(report) and report.counterexample.inputs["x"].sum() == -1


def test_a_rule_for_a_users_intrinsic_needs_a_meaning():
    def mylog(x):
        return tir.log2(x) * float(np.log(2))

    assert check_rule("tir.mylog", mylog, meaning=np.log)
    assert not check_rule("tir.mylog", mylog, meaning=np.log10)
    assert not check_rule("tir.minus", lambda x, y: y - x, meaning=lambda x, y: x - y)
    with pytest.raises(il.Error, match="meaning is needed"):
        check_rule("tir.mylog", mylog)


def test_ulps_sets_the_tolerance_and_the_seed_fixes_the_report():
    def check(**options):
        return check_rule("tir.sqrt", nearly, dtype="float32", **options)

    def nearly(x):
        wide = tir.sqrt(x.astype("float64")) * (1 + 2**-20)
        return wide.astype(x.dtype) if x.dtype.bits == 32 else None

    assert check(ulps=17) and not check(ulps=7)
    assert str(check(ulps=12, seed=3)) == str(check(ulps=12, seed=3))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"thing": np.add}, "thing must be an instruction"), ({"trials": 0}, "trials must be"),
     ({"meaning": np.add}, "are for rules"), ({"ulps": "1"}, "ulps must be"),
     ({"target": "pentium"}, "unknown target")],
)  # fmt: skip
def test_wrong_arguments_are_refused(options, message):
    with pytest.raises(il.Error, match=message):
        il.check(**{"thing": column_sums("int16")} | options)
