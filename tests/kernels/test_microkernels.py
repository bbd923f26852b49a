"""The classic tensor intrinsics, checked alone and used in a schedule."""

import numpy as np
import pytest
from kernels import integer_references as reference
from kernels.integer_references import extreme_values, on
from support import assert_same

import intrinlab as il
from intrinlab import te, tir
from intrinlab.kernels import microkernels


@pytest.mark.parametrize(
    ("name", "options", "target"),
    [
        ("dot_16x4_u8_i8_i32_vnni", {}, "x86-vnni"),
        ("dot_16x4_u8_i8_i32_vnni", {"bits": 256, "swap_signs": True}, "x86-avxvnni"),
        ("dot_16x4_u8_i8_i32_exact", {"bits": 128}, "x86-avx2"),
        ("dot_16x2_i16_i8_i32", {"bits": 256, "unsigned_weights": True}, "x86-avx2"),
        ("dot_4x4_i8_i8_i32_sdot", {}, "arm64-dot"),
        ("dot_4x4_u8_u8_i32_udot", {"bits": 64}, "arm64-dot"),
        ("dot_4x2_i8_i8_i32_neon", {}, "arm64-neon"),
        ("dot_4x2_i8_i8_i32_neon", {"arch": "arm", "unsigned": True}, "armv7-neon"),
    ],
)
def test_an_exact_dot_product_passes_the_check_and_tensorizes(name, options, target):
    intrin = getattr(microkernels, name)(**options)
    assert il.check(intrin, target, trials=40)
    data, weights = intrin.op.input_tensors
    (lanes, depth), rng = map(int, weights.shape), np.random.default_rng(0)
    A, W = (
        te.placeholder((3, depth), data.dtype),
        te.placeholder((2, 3, lanes, depth), weights.dtype),
    )
    step, k = te.reduce_axis((0, 3)), te.reduce_axis((0, depth))
    C = te.compute(
        (2, lanes),
        lambda i, j: te.sum(
            A[step, k].astype("int32") * W[i, step, j, k].astype("int32"), [step, k]
        ),
    )
    s = te.create_schedule(C.op)
    s[C].reorder(step, C.op.axis[1], k)
    s[C].tensorize(C.op.axis[1], intrin)
    a, w = (extreme_values(rng, x.dtype.numpy, tuple(map(int, x.shape))) for x in (A, W))
    il.build(s, [A, W, C], **on(target))(a, w, out := np.ones((2, lanes), "int32"))
    assert_same(out, np.einsum("sk,isjk->ij", a, w, dtype="int32"))


@pytest.mark.parametrize(
    "make",
    [microkernels.dot_16x4_u8_i8_i32_saturating, microkernels.dot_128x2_u8_i8_i16_saturating],
)
def test_a_saturating_one_fails_the_check_only_where_a_pair_overflows(make):
    found = il.check(make(256), trials=100).counterexample
    products = found.inputs["weights"].astype("int64") * found.inputs["data"]
    pairs = products[found.lanes[0]].reshape(-1, 2).sum(axis=1)
    assert (pairs != pairs.astype("int16")).any()


@pytest.mark.parametrize(("arch", "target"), [("aarch64", "arm64-neon"), ("arm", "armv7-neon")])
@pytest.mark.parametrize(("k", "plus_minus"), [(8, False), (16, True)])
def test_the_neon_popcount_tensorizes_without_overflow(arch, target, k, plus_minus):
    intrin = microkernels.popcount_8xk_u8_u8_i32_neon(
        k, arch, a_bits=2, w_bits=2, plus_minus=plus_minus
    )
    X, W = te.placeholder((2, 3, k), "uint8"), te.placeholder((2, 3, 8, k), "uint8")
    step, i, j, byte = (te.reduce_axis((0, n)) for n in (3, 2, 2, k))

    def term(row):
        w, x = W[i, step, row, byte], X[j, step, byte]
        count = tir.popcount(w & x).astype("int32")
        count -= tir.popcount(~w & x).astype("int32") if plus_minus else 0
        return te.sum(count << (i + j).astype("int32"), [step, i, j, byte])

    C = te.compute((8,), term)
    s = te.create_schedule(C.op)
    s[C].reorder(step, C.op.axis[0], i, j, byte)
    s[C].tensorize(C.op.axis[0], intrin)
    f, rng = il.build(s, [X, W, C], **on(target)), np.random.default_rng(0)
    assert ("addp" if arch == "aarch64" else "vpadd") in f.get_source("asm")
    for least in (0, 3):
        x, w = rng.integers(least, 4, (3, 8 * k)), rng.integers(least, 4, (3, 8, 8 * k))
        f(*(np.packbits([v & 1, v >> 1], axis=-1) for v in (x, w)), out := np.ones(8, "int32"))
        weights = (2 * w - 3 if plus_minus else w).transpose(0, 2, 1).reshape(-1, 8)
        assert_same(out, reference.matmul(x.ravel(), weights))


@pytest.mark.parametrize(("k", "arch"), [(16, "aarch64"), (8, "arm")])
def test_the_neon_popcount_passes_the_check(k, arch):
    intrin = microkernels.popcount_8xk_u8_u8_i32_neon(k, arch, a_bits=2, plus_minus=k == 8)
    assert il.check(intrin, trials=10)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("dot_16x4_u8_i8_i32_vnni", {"bits": 64}),
        ("dot_16x4_u8_i8_i32_exact", {"bits": "256"}),
        ("dot_4x4_i8_i8_i32_sdot", {"bits": 256}),
        ("dot_4x2_i8_i8_i32_neon", {"arch": "x86"}),
        ("popcount_8xk_u8_u8_i32_neon", {"k": 4}),
        ("popcount_8xk_u8_u8_i32_neon", {"arch": "x86"}),
        ("popcount_8xk_u8_u8_i32_neon", {"w_bits": 9}),
    ],
)
def test_refusals(name, options):
    with pytest.raises(il.ArgumentValueError, match=f"^{next(iter(options))} must be"):
        getattr(microkernels, name)(**options)
