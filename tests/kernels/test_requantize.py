"""Fixed-point scaling: the intrinsic and its rules, and the kernel in each rounding."""

import numpy as np
import pytest
from kernels import integer_references as reference
from kernels.integer_references import on, on_each
from support import assert_same, edge_values, elementwise, random_values

import intrinlab as il
from intrinlab import kernels, tir
from intrinlab.kernels import Requantize, quantize_multiplier, requantize

ROUNDINGS = ("single", "neon", "tflite")
LEAST, MOST = -(2**31), 2**31 - 1
# For each internal method, the ends of the multipliers and shifts that it takes.
METHODS = {
    "scale_by_high_half": ((LEAST, MOST), (-22, -2)),
    "scale_down": ((0, MOST), (-31, -1)),
    "scale_in_64_bits": ((LEAST, MOST), (-31, 30)),
}
CASES = [(m, r) for m in METHODS for r in ROUNDINGS if r == "single" or "half" not in m]


def values(rng, shape):
    """Edge values, and others of every magnitude with trailing zeros, which make ties."""
    x = random_values(rng, "int32", shape) >> rng.integers(0, 32, shape, "int32")
    x <<= rng.choice(np.array([0, 0, 3, 20], "int32"), shape)
    return np.where(rng.random(shape) < 0.3, rng.choice(edge_values("int32"), shape), x)


def scales(rng, method, count):
    """The first two have both ends of each range."""
    multipliers, shifts = (rng.integers(*ends, count, "int32", True) for ends in METHODS[method])
    multipliers[::3] = rng.choice([2**30, *METHODS[method][0]], len(multipliers[::3]))
    multipliers[:2], shifts[:2] = METHODS[method]
    return multipliers, shifts


@pytest.mark.parametrize(("method", "rounding"), CASES)
@on_each("native", "arm64-neon", "armv7-neon")
def test_each_method_and_rounding_per_channel(way, method, rounding):
    rng = np.random.default_rng(0)
    for shape, zero_point in [((37, 3), 255), ((20, 64), -255), ((2, 3, 67), 0), ((2, 1031), 7)]:
        x, scale = values(rng, shape), scales(rng, method, shape[-1])
        settings = {"output_zero_point": zero_point, "rounding": rounding}
        how = Requantize(*scale, **settings)
        assert how.form.method.__name__ == method
        assert_same(how(x, **way), reference.requantize(x, *scale, **settings), str(shape))


@pytest.mark.parametrize(
    ("target", "rounding", "dtype"),
    [
        ("native", "single", "uint8"), ("native", "neon", "int16"), ("native", "tflite", "int8"),
        ("generic", "tflite", "uint16"), ("x86-vnni", "neon", "int32"),
        ("arm64-neon", "single", "int8"), ("armv7-neon", "tflite", "uint8"),
    ],
)  # fmt: skip
def test_per_tensor_with_tails_zero_points_and_clips(target, rounding, dtype):
    rng, info = np.random.default_rng(0), np.iinfo(dtype)
    clips = [None, (3, 100), (None, 50), (-(2**40), None), (7, 7)]
    for turn, shift in enumerate([-31, -23, -22, -9, -2, -1, 0, 1, 30] * 2):
        x = values(rng, [1, 63, 64, 131][turn % 4])
        multiplier = [2**30, MOST, 1288490189, LEAST, 0][turn % 5]
        zero_point = [0, info.min, info.max, 100][turn // 2 % 4]
        settings = {"output_zero_point": zero_point, "dtype": dtype, "rounding": rounding}
        settings["clip"] = clips[turn // 3 % 5]
        expected = reference.requantize(x, multiplier, shift, **settings)
        assert_same(requantize(x, multiplier, shift, **settings, **on(target)), expected, str(turn))


@pytest.mark.parametrize(
    ("x", "scale", "results"),
    [(5, 0.25, (1, 2, 2)), (10, 0.25, (3, 3, 3)), (-6, 0.25, (-1, -1, -2)),
     (-3, 0.5, (-1, -1, -1))],
)  # fmt: skip
def test_where_the_roundings_part_and_tails_agree(x, scale, results):
    for rounding, expected in zip(ROUNDINGS, results, strict=True):
        for count in (5, 69):
            got = requantize([x] * count, *quantize_multiplier(scale), rounding=rounding)
            assert got.tolist() == [expected] * count


def test_shapes_and_mixed_settings():
    half, x = (2**30, 0), np.arange(6, dtype="int32").reshape(2, 3)
    assert_same(requantize(np.int32(7), *half), np.array(4, "int32"))
    assert requantize(x[:0], *half).shape == (0, 3)
    assert requantize(x[:, :0], [], []).shape == (2, 0)
    assert requantize(x, 2**30, [1, 2, 3]).tolist() == [[0, 2, 8], [3, 8, 20]]
    assert requantize(x, [2**30], np.int64(1)).tolist() == x.tolist()
    multipliers = np.full(3, 2**30, "int32")
    how = Requantize(multipliers, 1, dtype=np.int32)
    multipliers[:] = 0
    assert_same(how(x), x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shift": 31}, "between -31 and 30"),
        ({"shift": [0, -32, 0]}, "between -31 and 30"),
        ({"multiplier": 2**31}, "multiplier must be between"),
        ({"multiplier": np.array([1, 2, 2**31], "uint32")}, "multiplier must be between"),
        ({"multiplier": 0.3}, "quantize_multiplier"),
        ({"multiplier": [1, 2]}, "each of the 3 channels"),
        ({"multiplier": [[1, 2, 3]]}, "at most one axis"),
        ({"dtype": "float32"}, "dtype must be one of"),
        ({"dtype": np.int64}, "dtype must be one of"),
        ({"dtype": "uint8", "output_zero_point": -1}, "between 0 and 255"),
        ({"rounding": "even"}, "rounding must be one of"),
        ({"clip": 6}, "clip must be a pair"),
        ({"clip": (5, 4)}, "high end"),
        ({"clip": (0, 6.0)}, "must be an integer"),
        ({"clip": (256, 300), "dtype": "uint8"}, "low end"),
        ({"x": np.ones(3, "int64")}, "x must have dtype int32"),
        ({"x": [2**31]}, "does not fit"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(il.Error, match=message):
        requantize(**{"x": [1, 2, 3], "multiplier": 2**30, "shift": 0} | options)


def test_quantize_multiplier():
    known = {
        0.25: (2**30, -1), 0.3: (1288490189, -1), 0.1: (1717986918, -3), 1.5: (1610612736, 1),
        1: (2**30, 1), 1 - 2**-33: (2**30, 1), 0: (0, 0), -0.3: (-1288490189, -1),
        0.5 + 2**-32: (2**30 + 1, 0), -0.5 - 2**-32: (-(2**30) - 1, 0),
        2**-32: (2**30, -31), 2**-33: (0, 0), 5e-324: (0, 0), 2**30 - 0.5: (MOST, 30),
    }  # fmt: skip
    assert {scale: quantize_multiplier(scale) for scale in known} == known
    assert {type(x) for x in quantize_multiplier(np.float32(0.3))} == {int}
    assert_same(np.array(quantize_multiplier(list(known))).T, np.array([*known.values()], "int32"))
    for wrong in (np.nan, -np.inf, 2**30 - 0.25, [0.5, 1e10], "0.5", None, 1j):
        with pytest.raises(il.Error, match="scale must be"):
            quantize_multiplier(wrong)


def multiply_shift_cases():
    rng = np.random.default_rng(0)
    return values(rng, 403), *scales(rng, "scale_in_64_bits", 403)


@pytest.mark.parametrize("lanes", [None, 4])
@on_each("native", "arm64-neon", "armv7-neon")
def test_q_multiply_shift_rounds_once_and_wraps(way, lanes):
    def program(x, y, s):
        return tuple(tir.q_multiply_shift(x, y, q, s) for q in (31, 15, 1))

    operands = multiply_shift_cases()
    results = elementwise(program, *operands, lanes=lanes, **way)
    for q, got in zip((31, 15, 1), results, strict=True):
        rows = zip(*(x.tolist() for x in operands), strict=True)
        exact = [(x * y * 2 ** (s + 32) + 2 ** (q + 31)) >> (q + 32) for x, y, s in rows]
        assert got.tolist() == list(map(reference.wrap, exact)), q


@pytest.fixture
def neon_rule():
    f = kernels.q_multiply_shift_neon
    with il.register_intrin_lowering("tir.q_multiply_shift", "llvm.aarch64", f=f, level=99) as rule:
        yield rule


@pytest.mark.parametrize("lanes", [None, 3, 4, 8])
def test_the_neon_rule_rounds_twice_in_any_schedule(neon_rule, lanes):
    def program(x, y, s):
        return tir.q_multiply_shift(x, y, 31, s), tir.q_multiply_shift(x, 77, 8, -2)

    operands = multiply_shift_cases()
    twice, declined = elementwise(program, *operands, lanes=lanes, **on("arm64-neon"))
    assert_same(twice, reference.requantize(*operands, rounding="neon"))
    assert_same(declined, (operands[0].astype("int64") * 77 + 512 >> 10).astype("int32"))


def test_the_checker_shows_where_the_neon_rule_differs(neon_rule):
    report = il.check(neon_rule, trials=200)
    assert not report
    found = report.counterexample
    x, y, s = (int(found.inputs[name][found.lanes[0]]) for name in "xys")
    assert found.got[found.lanes[0]] == reference.scale(x, y, s, "neon")
    assert found.expected[found.lanes[0]] == reference.wrap(reference.scale(x, y, s, "single"))
