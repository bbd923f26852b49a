"""`matmul_int8` and `pack_weights`: exact for every shape, sign and target."""

import re

import numpy as np
import pytest
from kernels import integer_references as reference
from kernels.integer_references import ARM, SIGNS, X86, extreme_values, on, on_each
from support import assert_same

import intrinlab as il
from intrinlab.kernels import Requantize, matmul_int8, pack_weights, quantize_multiplier
from intrinlab.viz.assembly_loops import clean, find_loops

A, B = np.ones((2, 4), "uint8"), np.ones((4, 17), "int8")
# Rows, K and N. Narrow weights, and a K that needs no padding, have kernels of their own.
RAGGED = [((1,), 1, 17), ((7,), 7, 65), ((13,), 131, 130), ((2, 3), 5, 33), ((), 9, 64)]
RAGGED += [((0,), 3, 20), ((2, 0), 3, 20), ((12,), 3, 128)]
WHOLE = [((5,), 4, 31), ((12,), 64, 64), ((25,), 12, 129), ((3,), 0, 20)]
NARROW = [((1,), 1, 1), ((7,), 5, 15), ((13,), 67, 16), ((3,), 3, 0)]


def check(shapes, a_dtype="uint8", b_dtype="int8", **way):
    rng = np.random.default_rng(0)
    for rows, depth, columns in shapes:
        a, b = (
            extreme_values(rng, a_dtype, (*rows, depth)),
            extreme_values(rng, b_dtype, (depth, columns)),
        )
        bias, zero = (
            rng.integers(-(10**6), 10**6, columns, "int32"),
            extreme_values(rng, a_dtype, ()),
        )
        got = matmul_int8(a, b, bias=bias, input_zero_point=zero, **way)
        assert_same(got, reference.matmul(a, b, bias, zero), f"{a.shape} by {b.shape}")


@pytest.mark.parametrize(("a_dtype", "b_dtype"), SIGNS)
def test_every_pair_of_signs(a_dtype, b_dtype):
    check(RAGGED, a_dtype, b_dtype)


@on_each("generic", *X86, *ARM)
def test_every_target(way):
    check(RAGGED[1:], **way)


@on_each("x86-avxvnni", *ARM)
def test_unsigned_weights_on_the_other_instructions(way):
    check(RAGGED[1:], "int8", "uint8", **way)


def test_whole_steps_and_narrow_weights():
    check(WHOLE + NARROW)


def test_the_interpreter_finds_no_stray_access():
    check([((7,), 5, 17), ((1,), 4, 3)], engine="interpreter")


@pytest.mark.parametrize(("b_dtype", "pair"), [("int8", 64), ("int8", -64), ("uint8", 128)])
def test_pmaddubsw_is_used_only_while_it_cannot_saturate(b_dtype, pair):
    a = np.repeat(np.array([[0], [255]], "uint8"), 7, axis=1)
    for excess in (0, 1):
        b = np.full((7, 20), pair, b_dtype)
        b[5, 19] += excess * np.sign(pair).astype(b_dtype)
        with il.record() as ran:
            assert_same(matmul_int8(a, b, target="x86-avx2"), reference.matmul(a, b))
        assert ("pmaddubsw" in str(ran[0].lowered)) == (not excess)


@on_each("native", "arm64-dot")
def test_the_longest_k_is_exact_and_one_more_is_refused(way):
    a, b = np.full((1, 65794), 255, "uint8"), np.full((65794, 17), -128, "int8")
    assert (matmul_int8(a[:, 1:], b[1:], **way) == 255 * -128 * 65793).all()
    with pytest.raises(il.ArgumentValueError, match="K = 65794 could overflow"):
        matmul_int8(a, b, **way)
    a, b = np.zeros((1, 131_071), "uint8"), np.full((131_071, 17), -128, "int8")
    assert (matmul_int8(a, b, input_zero_point=128, **way) == 128 * 128 * 131_071).all()


def test_a_bias_may_reach_the_limit_and_no_further():
    a, b = np.full((1, 3), 255, "uint8"), np.full((3, 17), 127, "int8")
    bias = np.full(17, 2**31 - 1 - 3 * 255 * 127, "int32")
    assert (matmul_int8(a, b, bias=bias) == 2**31 - 1).all()
    with pytest.raises(
        il.ArgumentValueError, match="bias could overflow int32 in output channel 9"
    ):
        matmul_int8(a, b, bias=bias + (np.arange(17) == 9))


def test_saturating_gives_what_pmaddubsw_does():
    way = on("x86-avx2")
    rng = np.random.default_rng(0)
    a, b = extreme_values(rng, "uint8", (7, 22)), extreme_values(rng, "int8", (22, 70))
    pairs = (a[:, :, None].astype("int32") * b).reshape(7, 11, 2, 70).sum(axis=2)
    expected = pairs.clip(-32768, 32767).sum(axis=1, dtype="int32")
    assert_same(matmul_int8(a, b, saturating=True, **way), expected)


@pytest.mark.parametrize(
    ("target", "largest", "settings"),
    [
        ("native", 0.002, {"dtype": "uint8", "output_zero_point": 100, "clip": (100, None)}),
        ("native", 2.0, {"dtype": "int16", "rounding": "tflite"}),
        ("arm64-dot", 0.002, {"dtype": "int8", "output_zero_point": -3, "rounding": "neon"}),
    ],
)
def test_fused_requantization(target, largest, settings):
    rng = np.random.default_rng(0)
    for columns, scales in [(17, ()), (70, 70)]:
        a, b = extreme_values(rng, "uint8", (8, 21)), extreme_values(rng, "int8", (21, columns))
        bias = rng.integers(-9999, 9999, columns, "int32")
        scale = quantize_multiplier(largest * rng.uniform(0.3, 1, scales))
        fused = Requantize(*scale, **settings)
        got = matmul_int8(a, b, bias=bias, input_zero_point=9, requantize=fused, **on(target))
        expected = reference.requantize(reference.matmul(a, b, bias, 9), *scale, **settings)
        assert_same(got, expected)


def test_new_sizes_and_thread_counts_use_the_same_kernel():
    before = il.get_num_threads()
    try:
        with il.record() as ran:
            for threads in (1, 2, 3):
                il.set_num_threads(threads)
                check([((threads,), 9, 40), ((200,), 131, 70), ((1,), 601, 300), ((700,), 601, 17)])
    finally:
        il.set_num_threads(before)
    assert len(ran) == 1


def test_packed_weights_are_a_private_copy_that_works_on_every_target():
    rng = np.random.default_rng(0)
    a, b = extreme_values(rng, "uint8", (3, 13)), extreme_values(rng, "int8", (13, 70))
    expected = reference.matmul(a, b)
    packs = [pack_weights(b), pack_weights(b.T, layout="NK", target="x86-vnni")]
    b[...] = 0
    for packed in packs:
        assert packed.shape == (13, 70)
        for target in ("native", "generic", *ARM):
            assert_same(matmul_int8(a, packed, **on(target)), expected, target)


def test_the_arm_dot_loop_keeps_its_tile_in_registers():
    with il.record() as ran:
        check(RAGGED[1:2], **on("arm64-dot"))
    loops = [x.lines for x in find_loops(clean(ran[0].get_source("asm"))) if x.is_innermost]
    loop = max(loops, key=lambda lines: sum(line.startswith("sdot") for line in lines))
    assert sum(line.startswith("sdot") for line in loop) >= 24
    assert not [line for line in loop if re.search(r"^st|\bsp\b", line)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"a": A.astype("int32")}, "a must have dtype int8 or uint8, not int32"),
        ({"b": B.astype("float32")}, "b must have dtype int8 or uint8"),
        ({"a": [[1, 2, 3, 256]]}, "a holds 256"),
        ({"a": [[-1, 2, 3, 200]]}, "a holds 200"),
        ({"a": [[1, 2, 3, 0.5]]}, "a holds 0.5"),
        ({"a": [[1, 2, 3, 4], [1]]}, "a cannot be read"),
        ({"a": None}, "a must be an array"),
        ({"a": np.uint8(1)}, r"a must have shape \(\.\.\., 4\)"),
        ({"a": A.T}, r"a must have shape \(\.\.\., 4\)"),
        ({"b": B[:, 0]}, "b must have the 2 axes"),
        ({"a": [A, A], "b": [B, B, B]}, "batches that cannot be broadcast"),
        ({"input_zero_point": [1, 2, 3]}, r"one for each row in the shape \(2,\)"),
        ({"input_zero_point": [1, -1]}, "between 0 and 255"),
        ({"weight_zero_point": np.ones((4, 17), "int8")}, "one for each output channel"),
        ({"weight_zero_point": 1, "saturating": True}, "needs a weight_zero_point of 0"),
        ({"bias": np.zeros(17, "int64")}, "bias must have dtype int32"),
        ({"bias": [1, 2]}, r"bias must have shape \(17,\)"),
        ({"input_zero_point": -1}, "between 0 and 255"),
        ({"input_zero_point": 1.0}, "must be an integer"),
        ({"requantize": (2**30, -1)}, "kernels.Requantize"),
        ({"a": A.view("int8"), "saturating": True}, "needs a of uint8"),
        ({"saturating": True, "target": "arm64-dot"}, "needs pmaddubsw"),
        ({"target": "x87"}, "unknown target"),
        ({"engine": ["auto"]}, "engine must be one of"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(il.Error, match=message):
        matmul_int8(**{"a": A, "b": B} | options)


@pytest.mark.parametrize(
    ("w", "layout"), [(B, "OIHW"), (B, "kn"), (B[0], None), (B[None], "HWIO"), (B * 0.5, None)]
)
def test_packing_refusals(w, layout):
    with pytest.raises(il.Error, match=r"^(w|layout) must"):
        pack_weights(w, layout=layout)
