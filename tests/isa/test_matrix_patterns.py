"""An instruction whose lanes share operands is matched from its meaning alone."""

import numpy as np
import pytest
from support import random_values

import intrinlab as il
from intrinlab import isa, te, tir

TARGET = "llvm -mtriple=aarch64-unknown-linux-gnu -mattr=+neon,+i8mm"


def i32(x):
    return x.astype("int32")


def matrix_product(mnemonic, a_dtype):
    @isa.instruction(
        f"llvm.aarch64.neon.{mnemonic}.v4i32.v16i8", result="int32x4", needs="i8mm", name=mnemonic,
        operands=["int32x4", f"{a_dtype}x16", "int8x16"],
    )  # fmt: skip
    def product(acc, a, b, lane):
        row, column = lane // 2, lane % 2
        return acc[lane] + sum(i32(a[8 * row + k]) * i32(b[8 * column + k]) for k in range(8))

    return product


@pytest.fixture(scope="module")
def declared():
    found = {"int8": matrix_product("smmla", "int8"), "uint8": matrix_product("usmmla", "uint8")}
    yield found
    for instruction in found.values():
        instruction.remove()


def matmul(m, n, depth, a_dtype="int8", b_dtype="int8"):
    A, B = te.placeholder((m, depth), a_dtype, "A"), te.placeholder((depth, n), b_dtype, "B")
    k = te.reduce_axis((0, depth), "k")
    C = te.compute((m, n), lambda i, j: te.sum(i32(A[i, k]) * i32(B[k, j]), k), "C")
    return te.create_schedule(C.op), [A, B, C]


def assert_multiplies(kernel, args, shapes):
    rng = np.random.default_rng(0)
    for m, n, depth in shapes:
        a = random_values(rng, args[0].dtype, (m, depth))
        b = random_values(rng, args[1].dtype, (depth, n))
        kernel(a, b, c := np.full((m, n), 7, np.int32))
        np.testing.assert_array_equal(c, a.astype(int) @ b)


def test_the_axes_and_index_maps_are_read_off_the_meaning(declared):
    pattern = declared["int8"].pattern
    acc, a, b = declared["int8"].operands
    assert (pattern.output_shape, pattern.depth) == ((2, 2), 8)
    assert pattern.accumulator is acc
    assert "out[i, j] += int32(a[i, k]) * int32(b[j, k])" in repr(pattern)
    assert pattern.lane_indices[a][:, :, 3].tolist() == [[3, 3], [11, 11]]
    assert pattern.lane_indices[b][:, :, 3].tolist() == [[3, 11], [3, 11]]
    assert isa.lookup("pshufb_128").pattern is None


@pytest.mark.parametrize("dtypes", [("int8", "int8"), ("int8", "uint8")], ids=" by ".join)
@pytest.mark.parametrize("tile", [(2, 2, 8), (4, 2, 16)], ids=str)
def test_tensorize_at_ragged_sizes(declared, dtypes, tile):
    s, args = matmul(*map(te.size_var, "mnk"), *dtypes)
    C = args[-1]
    *outer, i, j = s[C].tile(*C.op.axis, *tile[:2])
    step, k = s[C].split(C.op.reduce_axis[0], tile[2])
    s[C].reorder(*outer, step, i, j, k)
    s[C].tensorize(i, declared[dtypes[1]])
    kernel = il.build(s, args, TARGET, engine="portable")
    assert_multiplies(kernel, args, [(4, 4, 16), (5, 7, 19), (1, 1, 1), (3, 2, 0)])


@pytest.mark.parametrize("shape", [(16, 16, 32), (7, 13, 21)], ids=str)
def test_auto_tensorize_chooses_it(declared, shape):
    s, args = matmul(*shape)
    assert te.auto_tensorize(s, args[-1], TARGET, tile=(2, 2)).instruction is declared["int8"]
    kernel = il.build(s, args, TARGET, engine="portable")
    assert_multiplies(kernel, args, [shape])
    assert "smmla" in kernel.get_source("asm")


def test_an_operand_that_all_columns_share_cannot_vary_with_them(declared):
    A, k = te.placeholder((2, 2, 8), "int8", "A"), te.reduce_axis((0, 8), "k")
    C = te.compute((2, 2), lambda i, j: te.sum(i32(A[i, j, k]) * i32(A[0, j, k]), k), "C")
    s = te.create_schedule(C.op)
    s[C].tensorize(C.op.axis[0], declared["int8"])
    with pytest.raises(il.CompileError, match="is the same for every"):
        il.lower(s, [A, C], target=TARGET)


def test_operands_whose_terms_are_interleaved():
    """As in AMX, the second operand holds four terms of each column together."""

    @isa.instruction(operands=["int32x8", "int8x16", "int8x32"], result="int32x8")
    def tiles(acc, a, b, lane):
        places = [(lane // 4 * 8 + k, k // 4 * 16 + lane % 4 * 4 + k % 4) for k in range(8)]
        return acc[lane] + sum(i32(a[x]) * i32(b[y]) for x, y in places)

    try:
        s, args = matmul(5, 9, 11)
        te.auto_tensorize(s, args[-1], "generic", instructions=[tiles], tile=(1, 1))
        assert_multiplies(il.build(s, args, "generic"), args, [(5, 9, 11)])
    finally:
        tiles.remove()


@pytest.mark.parametrize(
    "meaning",
    [
        lambda a, lane: tir.max(i32(a[2 * lane]) + i32(a[2 * lane + 1]), 0),
        lambda a, lane: i32(a[2 * lane] + a[2 * lane + 1]),
        lambda a, lane: i32(a[lane]) + i32(a[lane + 1]),
    ],
    ids=["clamps", "wraps", "slides"],
)
def test_near_misses_of_a_sum_of_pairs_are_refused(meaning):
    near = isa.instruction(operands=["int8x8"], result="int32x4", name="near")(meaning)
    try:
        A, k = te.placeholder((4, 2), "int8", "A"), te.reduce_axis((0, 2))
        C = te.compute((4,), lambda i: te.sum(i32(A[i, k]), k), "C")
        s = te.create_schedule(C.op)
        s[C].tensorize(C.op.axis[0], near)
        with pytest.raises(il.CompileError, match="cannot tensorize with near"):
            il.lower(s, [A, C])
    finally:
        near.remove()


def test_a_float_meaning_may_use_python_s_sum():
    def wide(x):
        return x.astype("float32")

    @isa.instruction(operands=["float32x4", "float16x8", "float16x8"], result="float32x4")
    def halves_mmla(acc, a, b, lane):
        terms = (wide(a[lane // 2 * 4 + k]) * wide(b[lane % 2 * 4 + k]) for k in range(4))
        return acc[lane] + sum(terms)

    A, B = te.placeholder((3, 13), "float16"), te.placeholder((13, 5), "float16")
    k = te.reduce_axis((0, 13))
    C = te.compute((3, 5), lambda i, j: te.sum(wide(A[i, k]) * wide(B[k, j]), k))
    s = te.create_schedule(C.op)
    try:
        te.auto_tensorize(s, C, "generic", instructions=[halves_mmla])
    finally:
        halves_mmla.remove()
    a, b = (
        np.random.default_rng(0).integers(-9, 9, x).astype("float16") for x in [(3, 13), (13, 5)]
    )
    il.build(s, [A, B, C], "generic")(a, b, c := np.zeros((3, 5), "float32"))
    np.testing.assert_array_equal(c, a.astype("float32") @ b)
