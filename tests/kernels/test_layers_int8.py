"""Layers as exporters write them: groups, any padding, NCHW, zero points, batches of weights."""

import numpy as np
import pytest
from kernels import integer_references as reference
from kernels.integer_references import extreme_values, on
from support import assert_same

import intrinlab as il
from intrinlab.kernels import (
    Requantize,
    conv2d_int8,
    matmul_int8,
    pack_weights,
    quantize_multiplier,
)


def check(image, size, outputs, signs=("uint8", "int8"), zeros=None, way=None, **options):
    """`zeros` is the shape of the weights' zero points, if they have any."""
    rng = np.random.default_rng(0)
    x = extreme_values(rng, signs[0], image)
    w = extreme_values(rng, signs[1], (*size, image[3] // options.get("groups", 1), outputs))
    zero = extreme_values(rng, signs[0], ())
    w_zero = 0 if zeros is None else extreme_values(rng, signs[1], zeros)
    options["bias"] = rng.integers(-(10**6), 10**6, outputs, "int32")
    got = conv2d_int8(x, w, input_zero_point=zero, weight_zero_point=w_zero, **options, **way or {})
    expected = reference.conv2d(x, w.astype("int64") - w_zero, zero_point=zero, **options)
    assert_same(got, expected, f"{image} {size} {options}")


def test_answers_worked_out_by_hand():
    x, ones = np.arange(1, 17, dtype="uint8").reshape(1, 4, 4, 1), np.ones((3, 3, 1, 1), "int8")
    for padding in [(0, 0, 1, 1), "same"]:
        got = conv2d_int8(x, ones, stride=2, input_zero_point=1, padding=padding)
        assert got.ravel().tolist() == [45, 39, 66, 50]
    x = np.arange(18, dtype="uint8").reshape(1, 3, 3, 2)
    assert conv2d_int8(x, ones * np.int8([1, -1]), groups=2).ravel().tolist() == [72, -81]
    got = matmul_int8([3, 5], [[0, 255], [255, 0]], weight_zero_point=[100, 140])
    assert got.tolist() == [475, -355]
    assert matmul_int8([[[1, 2]], [[3, 4]]], [[[1], [1]], [[2], [-1]]]).tolist() == [[[3]], [[2]]]


def test_each_side_has_its_own_padding():
    for padding in np.random.default_rng(0).integers(0, 4, (20, 4)):
        check((2, 7, 8, 64), (3, 2), 17, padding=padding, stride=(1, 2))
        check((2, 4, 5, 3), (2, 3), 17, padding=padding.tolist())


@pytest.mark.parametrize(
    ("side", "size", "stride", "dilation", "before", "after"),
    [
        (5, 3, 1, 1, 1, 1), (5, 4, 1, 1, 1, 2), (6, 3, 2, 1, 0, 1), (7, 3, 2, 1, 1, 1),
        (8, 1, 3, 1, 0, 0), (5, 2, 1, 3, 1, 2), (1, 5, 4, 1, 2, 2),
    ],
)  # fmt: skip
def test_same_padding(side, size, stride, dilation, before, after):
    rng, steps = np.random.default_rng(0), {"stride": (stride, 1), "dilation": (dilation, 1)}
    x, w = extreme_values(rng, "uint8", (1, side, 4, 3)), np.ones((size, 2, 3, 17), "int8")
    got = conv2d_int8(x, w, padding="same", **steps)
    assert got.shape[1:3] == (-(-side // stride), 4)
    assert_same(got, reference.conv2d(x, w, padding=(before, 0, after, 1), **steps))


def test_an_image_without_rows_may_be_padded_only_above():
    x, w = np.ones((1, 0, 2, 68), "uint8"), np.ones((1, 1, 68, 3), "int8")
    y = conv2d_int8(x, w, padding=(2, 2, 0, 0), bias=[1, 2, 3], input_zero_point=9)
    assert y.shape == (1, 2, 4, 3) and (y == [1, 2, 3]).all()


def test_groups_of_any_width():
    # Groups, and the inputs and outputs of each. The last two are depthwise, but not its kernel's.
    for groups, inputs, outputs in [(8, 4, 4), (3, 5, 7), (2, 9, 41), (5, 1, 1), (20, 1, 3)]:
        image = 2, 7, 7, groups * inputs
        check(image, (3, 3), groups * outputs, groups=groups, padding=1)
        check(image, (1, 1), groups * outputs, groups=groups)


def test_depthwise_in_any_geometry():
    rng = np.random.default_rng(1)
    for channels in [16, 17, 31, 48, 100]:
        for _ in range(6):
            image = rng.integers(1, 3), rng.integers(5, 9), rng.integers(6, 14), channels
            rows = {"stride": (rng.integers(1, 4), 1), "dilation": (rng.integers(1, 3), 1)}
            check(image, (3, 3), channels, groups=channels, padding=rng.integers(0, 5, 4), **rows)
    check((1, 0, 4, 16), (3, 3), 16, groups=16, padding=2)
    check((1, 2, 0, 16), (3, 3), 16, groups=16, padding=3)
    check((1, 9, 2, 20), (9, 7), 20, groups=20, padding=(3, 7), stride=2, dilation=(1, 2))


@pytest.mark.parametrize(
    ("target", "signs", "zeros"),
    [
        ("native", ("uint8", "uint8"), 19), ("x86-vnni", ("uint8", "uint8"), None),
        ("x86-avx2", ("int8", "int8"), None), ("generic", ("uint8", "int8"), None),
        ("arm64-dot", ("uint8", "int8"), None), ("armv7-neon", ("int8", "uint8"), 19),
    ],
)  # fmt: skip
def test_depthwise_on_other_instructions(target, signs, zeros):
    check((1, 5, 9, 19), (3, 2), 19, signs, zeros, on(target), groups=19, padding=1, stride=2)


@pytest.mark.parametrize(("signs", "zeros"), [(("uint8", "int8"), None), (("int8", "uint8"), 45)])
def test_depthwise_by_pairs_of_taps(signs, zeros):
    options = {"signs": signs, "zeros": zeros, "way": on("x86-avx2"), "groups": 45}
    check((2, 5, 9, 45), (3, 3), 45, padding=(0, 2, 3, 1), stride=(1, 2), **options)
    check((1, 8, 14, 45), (7, 6), 45, padding=2, dilation=(1, 2), **options)


def test_the_interpreter_finds_no_stray_access():
    way = {"engine": "interpreter"}
    check((1, 2, 4, 17), (2, 2), 17, way=way, groups=17, padding=(1, 1, 0, 0))
    check((1, 2, 2, 6), (1, 2), 18, way=way, groups=3, zeros=18)
    x, w = np.ones((1, 17, 1, 17), "uint8"), np.ones((1, 1, 17, 5), "int8")
    assert (conv2d_int8(x, w, layout="NCHW", **way) == 17).all()


def test_a_fused_depthwise_layer_on_any_number_of_threads():
    rng, before = np.random.default_rng(0), il.get_num_threads()
    x, w = extreme_values(rng, "uint8", (2, 19, 21, 40)), extreme_values(rng, "int8", (3, 3, 1, 40))
    scale = quantize_multiplier(rng.uniform(1e-3, 1e-2, 40) * (np.arange(40) != 7))
    settings = {"output_zero_point": 30, "dtype": "uint8", "clip": (30, 200)}
    options = {"groups": 40, "padding": 1, "bias": rng.integers(-9999, 9999, 40, "int32")}
    expected = reference.requantize(reference.conv2d(x, w, **options), *scale, **settings)
    try:
        for threads in (1, 3):
            il.set_num_threads(threads)
            with il.record() as ran:
                got = conv2d_int8(x, w, requantize=Requantize(*scale, **settings), **options)
            assert_same(got, expected)
            assert [kernel.name for kernel in ran] == ["depthwise_int8"]
    finally:
        il.set_num_threads(before)


def test_channels_first():
    rng = np.random.default_rng(0)
    for image, outputs in [((2, 3, 5, 7), 17), ((1, 35, 6, 7), 40), ((1, 16, 1, 1), 20)]:
        x = extreme_values(rng, "uint8", image)
        w = extreme_values(rng, "int8", (outputs, image[1], 3, 3))
        sums = reference.conv2d(x.transpose(0, 2, 3, 1), w.transpose(2, 3, 1, 0), padding=1)
        packed = pack_weights(w, layout="OIHW")
        got = conv2d_int8(x, packed, padding=1, layout="NCHW")
        assert_same(got, sums.transpose(0, 3, 1, 2))


def test_large_filters_fetch_the_next_panel():
    with il.record() as ran:
        check((1, 13, 13, 1000), (3, 3), 130, padding=1, stride=2)
    assert "log2_tiles" in str(ran[-1].lowered) or il.Target("native").has("amx-int8")


def test_zero_points_of_filters():
    for zeros in [(), 17]:
        check((2, 7, 7, 64), (3, 3), 17, zeros=zeros, padding=1)


def test_batches_broadcast_with_zero_points_for_rows_and_columns():
    rng = np.random.default_rng(0)
    batches = [((3, 7), (3,)), ((2, 1, 1), (4,)), ((13,), (2, 3)), ((), (2,)), ((2, 0), (2,))]
    for rows, batch in batches:
        a, b = (
            extreme_values(rng, "uint8", (*rows, 9)),
            extreme_values(rng, "int8", (*batch, 9, 21)),
        )
        a_zero = extreme_values(rng, "uint8", (*rows, 1))
        b_zero = extreme_values(rng, "int8", (*batch, 1, 21))
        bias = rng.integers(-9999, 9999, 21, "int32")
        got = matmul_int8(a, b, bias=bias, input_zero_point=a_zero, weight_zero_point=b_zero)
        assert_same(got, reference.matmul(a, b, bias, a_zero, b_zero), f"{a.shape} by {b.shape}")


def test_a_packed_batch_and_batches_of_one_or_none():
    rng = np.random.default_rng(0)
    a, b = extreme_values(rng, "uint8", (2, 3, 7, 9)), extreme_values(rng, "int8", (2, 3, 9, 20))
    zeros, packed = rng.integers(0, 256, 7), pack_weights(b.swapaxes(2, 3), layout="NK")
    got = matmul_int8(a, packed, input_zero_point=zeros, weight_zero_point=100)
    assert_same(got, reference.matmul(a, b, 0, zeros[:, None], 100))
    assert_same(matmul_int8(a[0, 0], b[:1, :1]), reference.matmul(a[0, 0], b[:1, :1]))
    assert matmul_int8(a[0, 0], b[:0]).shape == (0, 3, 7, 20)


def test_zero_points_that_change_in_place_are_read_again():
    rng = np.random.default_rng(0)
    a, b = extreme_values(rng, "uint8", (3, 9)), extreme_values(rng, "int8", (9, 20)) // 2
    packed, zeros = pack_weights(b), np.zeros(20, "int8")
    for value, kernels in [(0, 1), (9, 1), (127, 2), (-128, 2), (0, 1)]:
        zeros[...] = value
        with il.record() as ran:
            got = matmul_int8(a, packed, weight_zero_point=zeros)
        assert_same(got, reference.matmul(a, b, weight_zero_point=zeros))
        assert len(ran) == kernels  # differences that fit in a byte need no sums of rows


def test_overflow_is_judged_by_each_channels_own_weights():
    most, b = 2**31 - 1, pack_weights([[0, 1], [0, 2]])
    assert matmul_int8([10, 20], b, bias=[most, 4]).tolist() == [most, 54]
    assert matmul_int8([255, 255], b, bias=[-most - 1, most - 765]).tolist() == [-most - 1, most]
    assert matmul_int8([0, 0], b, bias=[0, most], input_zero_point=255).tolist() == [0, most - 765]
    for channel, options in [
        (1, {"bias": [most, most - 764]}),
        (1, {"bias": [0, most], "input_zero_point": [255, 254]}),
        (1, {"bias": [0, -most], "input_zero_point": 1}),
        (0, {"bias": [most, 4], "weight_zero_point": -1}),
        (0, {"bias": [most, 4], "weight_zero_point": -128}),
    ]:
        with pytest.raises(
            il.ArgumentValueError, match=f"overflow int32 in output channel {channel}"
        ):
            matmul_int8([[1, 2], [3, 4]], b, **options)
    long = np.ones((100_000, 1), "int8")
    assert matmul_int8(np.full(100_000, 255, "uint8"), long).tolist() == [25_500_000]
