"""`conv2d_int8` with fused requantization to uint8, beside oneDNN and ONNX Runtime.

The peers scale in floating point, so a result counts as right if it is within one unit of ours,
which is itself checked against NumPy.
"""

from __future__ import annotations

import statistics

import numpy as np
import peers
import torch
from numpy.lib.stride_tricks import sliding_window_view
from report import SECONDS, THREADS, heading, ratio, row

from intrinlab import bench, kernels

LAYERS = [  # size, inputs, outputs, filter, stride
    (56, 64, 64, 3, 1), (28, 128, 128, 3, 1), (14, 256, 256, 3, 1), (7, 512, 512, 3, 1),
    (56, 64, 256, 1, 1), (224, 3, 64, 7, 2),
]  # fmt: skip


def make_layer(shape: tuple[int, ...], limit: int) -> peers.Layer:
    (size, inputs, outputs, side, stride), rng = shape, np.random.default_rng(0)
    x = rng.integers(0, 256, (1, size, size, inputs), np.uint8)
    w = rng.integers(-limit, limit, (side, side, inputs, outputs), np.int8)
    scales = rng.uniform(0.5, 1, outputs).astype(np.float32) / (limit * side * inputs**0.5)
    bias = rng.integers(-5000, 5000, outputs, np.int32)
    return peers.Layer(x, w, bias, scales.astype(np.float32), 120, 128, stride, side // 2)


def reference(layer: peers.Layer) -> np.ndarray:
    border = [(0, 0), *[(layer.padding, layer.padding)] * 2, (0, 0)]
    image = np.pad(layer.x.astype(np.float64) - layer.input_zero_point, border)
    windows = sliding_window_view(image, layer.w.shape[:2], (1, 2))
    sums = np.tensordot(
        windows[:, :: layer.stride, :: layer.stride], layer.w, ([4, 5, 3], [0, 1, 2])
    )
    scaled = np.floor((sums + layer.bias) * layer.scales + 0.5) + layer.output_zero_point
    return np.clip(scaled, 0, 255).astype(np.uint8)


def race(shape: tuple[int, ...], limit: int, threads: int) -> list[float]:
    layer = make_layer(shape, limit)
    expected, packed = reference(layer), kernels.pack_weights(layer.w)
    settings = {
        "stride": layer.stride, "padding": layer.padding, "bias": layer.bias,
        "input_zero_point": layer.input_zero_point, "out": np.empty_like(expected),
        "requantize": kernels.Requantize(
            *kernels.quantize_multiplier(layer.scales),
            output_zero_point=layer.output_zero_point, dtype="uint8",
        ),
    }  # fmt: skip
    others = {
        "ONNX Runtime": peers.onnx_runtime_conv(layer, threads),
        "ONNX Runtime, uint8 weights": peers.onnx_runtime_conv(layer, threads, unsigned=True),
        "oneDNN": peers.onednn_conv(layer),
    }
    errors = {x: np.abs(np.asarray(run(), int) - expected).max() for x, run in others.items()}
    result = bench.compare(
        {"ours": lambda: kernels.conv2d_int8(layer.x, packed, **settings), **others},
        expected=expected, unchecked=list(others), threads=threads, seconds=SECONDS,
        operations=2 * expected.size * layer.w[..., 0].size,
    )  # fmt: skip
    right = min((x for x in others if errors[x] <= 1), key=lambda x: result[x].median)
    ratios = [result.speedup("ours", right), min(result.speedup("ours", x) for x in others)]
    row(shape, f"{result.rate('ours') / 1e9:.0f}", right, *map(ratio, ratios))
    return ratios


def main() -> None:
    for threads in THREADS:
        torch.set_num_threads(threads)
        for label, limit in [("full-range", 128), ("7-bit", 64)]:
            heading(
                f"int8 convolution, {label} weights, {threads} thread(s)",
                "size, in, out, filter, stride", "GOP/s", "fastest right peer", "over it",
                "over any peer",
            )  # fmt: skip
            ratios = [race(shape, limit, threads) for shape in LAYERS]
            means = map(statistics.geometric_mean, zip(*ratios, strict=True))
            row("geometric mean", "", "", *map(ratio, means))


if __name__ == "__main__":
    main()
