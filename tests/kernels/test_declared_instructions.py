"""The int8 kernels choose among all declared instructions, a user's too."""

import numpy as np
import pytest
from kernels import integer_references as reference
from kernels.integer_references import extreme_values
from support import assert_same

import intrinlab as il
from intrinlab import isa, kernels, tir
from intrinlab.kernels.common.windows import Windows
from intrinlab.kernels.int8 import winograd
from intrinlab.kernels.int8.plans import Job

rng = np.random.default_rng(0)
A, B = extreme_values(rng, "uint8", (2, 19)), extreme_values(rng, "int8", (19, 17))


@pytest.fixture
def declare():
    declared = []

    def declare(meaning, operands, result, llvm_name=None, arch="x86", **options):
        decorate = isa.instruction(
            llvm_name, operands=operands, result=result, name="mine", arch=arch, **options
        )
        declared.append(decorate(meaning))

    yield declare
    for instruction in declared:
        instruction.remove()


def dot(a, b, places):
    return sum(a[i].astype("int32") * b[i].astype("int32") for i in places)


def uses_mine(b=B, target="x86-avx2"):
    """The product must be exact either way."""
    with il.record() as ran:
        got = kernels.matmul_int8(A, b, target=target, engine="interpreter")
    assert_same(got, reference.matmul(A, b))
    nodes = []
    for step in ran[0].lowered.steps:
        tir.post_order_visit(step.function.body, nodes.append)
    return any(isinstance(node, tir.Call) and node.op.name == "mine" for node in nodes)


def test_a_real_instruction_reaches_the_machine_code(declare):
    def vpdpbssd(acc, a, b, lane):
        return acc[lane] + dot(a, b, [4 * lane + k for k in range(4)])

    declare(
        vpdpbssd, ["int32x8", "int8x32", "int8x32"], "int32x8", "llvm.x86.avx2.vpdpbssd.256",
        needs="avxvnniint8",
    )  # fmt: skip
    target = "llvm -mtriple=x86_64-unknown-linux-gnu -mcpu=x86-64-v3 -mattr=+avxvnniint8"
    with il.record() as ran:
        assert uses_mine(target=target)
    assert "vpdpbssd" in ran[0].get_source("asm")
    assert not uses_mine(target="x86-avx2")


@pytest.mark.parametrize(
    ("lanes", "depth", "is_faster"), [(8, 8, True), (4, 16, True), (2, 2, False)]
)
def test_it_is_chosen_if_it_makes_more_products(declare, lanes, depth, is_faster):
    def meaning(b, a, acc, lane):
        return acc[lane] + dot(a, b, [depth * lane + k for k in range(depth)])

    totals = f"int32x{lanes}"
    declare(meaning, [f"int8x{lanes * depth}", f"uint8x{lanes * depth}", totals], totals)
    assert uses_mine() == is_faster
    x, w = A[:, :18].reshape(1, 2, 3, 6), B[:12, :3].reshape(2, 1, 6, 3)
    got = kernels.conv2d_int8(x, w, padding=1, target="x86-avx2", engine="interpreter")
    assert_same(got, reference.conv2d(x, w, padding=1))


NEAR_MISSES = {
    "strided": lambda acc, a, b, lane: acc[lane] + dot(a, b, [lane + 16 * k for k in range(4)]),
    "shared": lambda acc, a, b, lane: acc[lane] + dot(a, b, range(4)),
    "crossed": lambda acc, a, b, lane: (
        acc[lane]
        + sum(
            a[4 * lane + k].astype("int32") * b[4 * lane + 3 - k].astype("int32") for k in range(4)
        )
    ),
    "subtracts": lambda acc, a, b, lane: acc[lane] - dot(a, b, [4 * lane + k for k in range(4)]),
    "clips": lambda acc, a, b, lane: tir.min(
        acc[lane] + dot(a, b, [4 * lane + k for k in range(4)]), 1000
    ),
}


@pytest.mark.parametrize("meaning", NEAR_MISSES.values(), ids=NEAR_MISSES)
def test_another_meaning_is_left_alone(declare, meaning):
    declare(meaning, ["int32x16", "uint8x64", "int8x64"], "int32x16")
    assert not uses_mine(B // 2)


def test_pairs_that_saturate_sooner_than_pmaddubsw_are_left_alone(declare):
    def meaning(a, b, lane):
        return tir.min(tir.max(dot(a, b, [2 * lane, 2 * lane + 1]), -999), 999).astype("int16")

    declare(meaning, ["uint8x32", "int8x32"], "int16x16")
    assert not uses_mine(B // 2)


def test_a_formula_of_no_architecture_is_left_alone(declare):
    def meaning(acc, a, b, lane):
        return acc[lane] + dot(a, b, [4 * lane + k for k in range(4)])

    declare(meaning, ["int32x16", "uint8x64", "int8x64"], "int32x16", arch=None)
    assert not uses_mine()


def test_words_too_wide_for_the_padded_image_are_not_taken_by_winograd(declare):
    def meaning(a, b, acc, lane):
        return acc[lane] + dot(a, b, [8 * lane + k for k in range(8)])

    declare(meaning, ["int16x128", "int16x128", "int32x16"], "int32x16")
    x, w = np.ones((1, 10, 10, 32), "uint8"), np.ones((3, 3, 32, 32), "int8")
    job = Job("uint8", kernels.pack_weights(w).form, 0, None, 1, il.Target("x86-avx2"), "auto")
    assert not winograd.pays(job, Windows(x.shape, (3, 3)))
