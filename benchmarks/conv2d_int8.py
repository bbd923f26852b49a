"""`conv2d_int8` with fused requantization to uint8, beside oneDNN and ONNX Runtime.

The peers scale in floating point, so their results count as right within one unit.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import peers
from case import Case, Setting
from ceilings import dot_peak, issuing
from numpy.lib.stride_tricks import sliding_window_view

from intrinlab import kernels

LAYERS = [  # size, inputs, outputs, filter, stride
    (56, 64, 64, 3, 1), (28, 128, 128, 3, 1), (14, 256, 256, 3, 1), (7, 512, 512, 3, 1),
    (56, 64, 256, 1, 1), (224, 3, 64, 7, 2),
]  # fmt: skip


def make_layer(shape: tuple[int, ...], limit: int, groups: int = 1) -> peers.Layer:
    (size, inputs, outputs, side, stride), rng = shape, np.random.default_rng(0)
    x = rng.integers(0, 256, (1, size, size, inputs), np.uint8)
    w = rng.integers(-limit, limit, (side, side, inputs // groups, outputs), np.int8)
    scales = rng.uniform(0.5, 1, outputs).astype(np.float32) / (limit * w[..., 0].size ** 0.5)
    bias = rng.integers(-5000, 5000, outputs, np.int32)
    return peers.Layer(x, w, bias, scales.astype(np.float32), 120, 128, stride, side // 2, groups)


def with_numpy(layer: peers.Layer, w: np.ndarray) -> np.ndarray:
    """Copy the windows out and multiply matrices, in the dtype of `w`."""
    border = [(0, 0), *[(layer.padding, layer.padding)] * 2, (0, 0)]
    image = np.pad(layer.x.astype(w.dtype) - layer.input_zero_point, border)
    windows = sliding_window_view(image, w.shape[:2], (1, 2))[:, :: layer.stride, :: layer.stride]
    if layer.groups == 1:
        sums = np.tensordot(windows, w, ([4, 5, 3], [0, 1, 2]))
    else:  # depthwise
        sums = np.einsum("nyxcij,ijc->nyxc", windows, w[:, :, 0])
    sums += layer.bias
    scaled = sums * layer.scales
    scaled += layer.output_zero_point + 0.5
    return np.clip(scaled, 0, 255, out=scaled).astype(np.uint8)


def convolution(
    shape: tuple[int, ...], seven_bits: bool, setting: Setting, groups: int = 1
) -> Case:
    layer = make_layer(shape, 64 if seven_bits else 128, groups)
    expected = with_numpy(layer, layer.w.astype(np.float64))
    packed = kernels.pack_weights(layer.w, target=setting.target)
    integers, floats = layer.w.astype(np.int32), layer.w.astype(np.float32)
    options = {
        "stride": layer.stride, "padding": layer.padding, "bias": layer.bias,
        "input_zero_point": layer.input_zero_point, "out": np.empty_like(expected),
        "groups": groups, "target": setting.target,
        "requantize": kernels.Requantize(
            *kernels.quantize_multiplier(layer.scales),
            output_zero_point=layer.output_zero_point, dtype="uint8",
        ),
    }  # fmt: skip
    others = {"oneDNN": peers.onednn_conv(layer)}
    if not setting.held:
        others["ONNX Runtime"] = peers.onnx_runtime_conv(layer, setting.threads)
        if setting.peers_saturate:
            others["ONNX Runtime, uint8"] = peers.onnx_runtime_conv(layer, setting.threads, True)
    operations = 2 * expected.size * layer.w[..., 0].size
    label = "{0}², {1}→{2}, {3}×{3}".format(*shape)
    return Case(
        "conv2d_int8",
        f"{label}, stride {layer.stride}" if layer.stride > 1 else label,
        lambda: kernels.conv2d_int8(layer.x, packed, **options),
        expected,
        {
            "integers": lambda: with_numpy(layer, integers),
            "float32": lambda: with_numpy(layer, floats),
        },
        others,
        issuing(dot_peak(setting.target, seven_bits), operations, setting),
        slack=1,
    )


def cases(setting: Setting) -> Iterator[Case]:
    """Where the peers saturate, only weights of seven bits let them be right."""
    for shape in LAYERS:
        case = convolution(shape, setting.peers_saturate, setting)
        case.in_mean = True
        yield case
    for shape in [LAYERS[1], LAYERS[3], (28, 128, 256, 3, 2)]:
        case = convolution(shape, False, setting)
        case.label += ", always 8-bit"
        yield case
