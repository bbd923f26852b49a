"""`conv2d_int8`: exact for every geometry, sign and target."""

import numpy as np
import pytest
from kernels import integer_references as reference
from kernels.integer_references import SIGNS, extreme_values, on, on_each
from support import assert_same

import intrinlab as il
from intrinlab.kernels import Requantize, conv2d_int8, pack_weights, quantize_multiplier
from intrinlab.kernels.common.windows import Windows
from intrinlab.kernels.int8.borders import order_by_side

# The image, the filter's height, width and outputs, and the stride, padding and dilation.
LAYERS = [
    ((1, 8, 8, 4), (3, 3, 17), 1, 1, 1),
    ((2, 9, 7, 3), (7, 7, 64), 2, 3, 1),
    ((3, 6, 11, 5), (2, 3, 65), (1, 3), (2, 0), (3, 2)),
    ((1, 5, 5, 1), (5, 5, 20), 1, 0, 1),
    ((1, 4, 5, 7), (1, 1, 33), 2, 0, 1),
    ((2, 3, 4, 70), (1, 3, 18), 1, (0, 1), 1),
    ((1, 1, 1, 2), (3, 2, 19), 4, (5, 40), [1, 7]),
    ((1, 7, 7, 64), (3, 3, 17), 1, 1, 1),
    ((7, 1, 2, 68), (3, 3, 17), 1, (2, 1), 1),
    ((0, 4, 4, 3), (3, 3, 17), 1, 1, 1),
    ((2, 0, 3, 3), (2, 2, 17), 1, 1, 1),
]


def check(layers, x_dtype="uint8", w_dtype="int8", **way):
    rng = np.random.default_rng(0)
    for image, (*size, outputs), stride, padding, dilation in layers:
        x = extreme_values(rng, x_dtype, image)
        w = extreme_values(rng, w_dtype, (*size, image[3], outputs))
        options = {"stride": stride, "padding": padding, "dilation": dilation}
        options["bias"] = rng.integers(-(10**6), 10**6, outputs, "int32")
        zero = extreme_values(rng, x_dtype, ())
        got = conv2d_int8(x, w, input_zero_point=zero, **options, **way)
        assert_same(got, reference.conv2d(x, w, zero_point=zero, **options), f"{image} {options}")


def random_layers(count):
    rng = np.random.default_rng(1)
    for _ in range(count):
        size, stride, dilation = rng.integers(1, 4, (3, 2))
        padding = rng.integers(0, 4, 2)
        sides = np.maximum((size - 1) * dilation + 1 - 2 * padding, 1) + rng.integers(0, 12, 2)
        image = (rng.integers(1, 4), *sides, rng.choice([1, 2, 3, 8, 33, 64, 64]))
        yield image, (*size, rng.integers(17, 80)), stride, padding, dilation


@pytest.mark.parametrize(("x_dtype", "w_dtype"), SIGNS)
def test_every_geometry_and_pair_of_signs(x_dtype, w_dtype):
    check([*LAYERS, *random_layers(60)], x_dtype, w_dtype)


@on_each("generic", "x86-avxvnni", "arm64-dot", "armv7-neon")
def test_other_targets(way):
    check(LAYERS, **way)


def test_pointwise_narrow_and_channelless_layers():
    check([((2, 3, 5, 7), (1, 1, 33), 1, 0, 2), ((1, 4, 4, 0), (3, 3, 17), 1, 1, 1)])
    check([((1, 5, 4, 3), (3, 3, outputs), 1, 1, 1) for outputs in (1, 16, 0)])


def test_the_interpreter_finds_no_stray_access():
    check([((1, 2, 3, 3), (2, 2, 3), 1, (0, 1), 1)], engine="interpreter")


def test_each_side_of_a_small_image_skips_its_padding():
    windows = Windows.of((1, 7, 7, 64), (3, 3, 64, 64), *[1] * 8)._replace(by_pixel=True)
    tiles = order_by_side(windows, 6)
    assert sorted(tiles.places) == list(range(49))
    assert tiles.visible[tiles.sides].sum(axis=1).tolist() == [6, 6, 6, 6, 9, 9, 9, 9, 9]


@pytest.mark.parametrize(("size", "dilation"), [((2, 3), 1), ((2, 2), 2)])
def test_weights_that_saturate_only_as_runs_pair_them(size, dilation):
    """With three channels the second run starts at an odd k, so its pairs are the other ones."""
    x, w = np.full((1, 4, 4, 3), 255, "uint8"), np.zeros((*size, 3, 17), "int8")
    start = 9 if dilation == 1 else 3
    w.reshape(-1, 17)[start : start + 2] = 127
    got = conv2d_int8(x, w, dilation=dilation, target="x86-avx2")
    assert_same(got, reference.conv2d(x, w, dilation=dilation))


def test_small_weights_take_the_quicker_instruction():
    rng = np.random.default_rng(0)
    x, w = (
        extreme_values(rng, "int8", (1, 5, 5, 3)),
        extreme_values(rng, "int8", (3, 3, 3, 17)) // 2,
    )
    with il.record() as ran:
        got = conv2d_int8(x, w, padding=1, input_zero_point=-7, target="x86-avx2")
    assert_same(got, reference.conv2d(x, w, padding=1, zero_point=-7))
    assert "pmaddubsw" in str(ran[-1].lowered)


def test_packed_weights_serve_any_layout_dilation_and_target():
    rng = np.random.default_rng(0)
    x, w = extreme_values(rng, "uint8", (1, 7, 8, 5)), extreme_values(rng, "int8", (2, 3, 5, 21))
    for packed in (pack_weights(w), pack_weights(w.transpose(3, 2, 0, 1), layout="OIHW")):
        for target, dilation in [("native", 2), ("arm64-dot", 1), ("arm64-dot", (1, 2))]:
            got = conv2d_int8(x, packed, dilation=dilation, **on(target))
            assert_same(got, reference.conv2d(x, w, dilation=dilation))


def test_a_fused_layer_on_any_number_of_threads():
    rng, before = np.random.default_rng(0), il.get_num_threads()
    x, w = extreme_values(rng, "uint8", (2, 13, 14, 9)), extreme_values(rng, "int8", (3, 3, 9, 70))
    bias = rng.integers(-9999, 9999, 70, "int32")
    scale = quantize_multiplier(rng.uniform(1e-4, 1e-3, 70))
    settings = {"output_zero_point": 30, "dtype": "uint8", "clip": (30, 200)}
    totals = reference.conv2d(x, w, padding=1, bias=bias, zero_point=120)
    expected, fused = (
        reference.requantize(totals, *scale, **settings),
        Requantize(*scale, **settings),
    )
    try:
        for threads in (1, 2, 5):
            il.set_num_threads(threads)
            got = conv2d_int8(x, w, padding=1, bias=bias, input_zero_point=120, requantize=fused)
            assert_same(got, expected)
    finally:
        il.set_num_threads(before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": np.ones((4, 4, 3), "uint8")}, "x must have shape"),
        ({"x": np.ones((1, 3, 4, 4), "uint8")}, r"x must have shape \(batch, height, width, 3\)"),
        ({"x": np.ones((1, 4, 4, 3), "float32")}, "x must have dtype"),
        ({"w": np.ones((3, 17), "int8")}, "w must have the 4 axes"),
        ({"w": np.ones((0, 3, 3, 17), "int8")}, "w must have shape"),
        ({"w": pack_weights(np.ones((3, 17), "int8"))}, "w must have shape"),
        ({"stride": 0}, "stride must be between"),
        ({"stride": 1.5}, "stride must be an integer"),
        ({"stride": (1, (1, 1))}, "stride must be"),
        ({"padding": (1, 1, 1)}, "padding must be one integer, a pair"),
        ({"padding": "full"}, "padding must be one of 'same'"),
        ({"padding": ("same", 1)}, "padding must be an integer"),
        ({"groups": 2}, "groups must divide the 17 outputs"),
        ({"groups": 0}, "groups must be between"),
        ({"groups": 17}, r"x must have shape \(batch, height, width, 51\)"),
        ({"layout": "CHW"}, "layout must be one of"),
        ({"layout": "NCHW"}, r"x must have shape \(batch, 3, height, width\)"),
        ({"weight_zero_point": [1, 2]}, r"each output channel in the shape \(17,\)"),
        ({"weight_zero_point": 128}, "weight_zero_point must be between -128 and 127"),
        ({"weight_zero_point": 0.0}, "weight_zero_point must be an integer"),
        ({"input_zero_point": [1, 2]}, "input_zero_point must be an integer"),
        ({"padding": -1}, "padding must be between"),
        ({"padding": 2**20}, "over the limit"),
        ({"dilation": (1, 2)}, "spans 3 × 5 pixels"),
        ({"input_zero_point": 256}, "between 0 and 255"),
        (
            {"x": np.ones((1, 3, 3, 8000), "uint8"), "w": np.full((3, 3, 8000, 1), 127, "int8")},
            "overflow",
        ),
    ],
)
def test_refusals(options, message):
    layer = {"x": np.ones((1, 4, 4, 3), "uint8"), "w": np.ones((3, 3, 3, 17), "int8")}
    with pytest.raises(il.Error, match=message):
        conv2d_int8(**layer | options)
