"""MobileNetV2's depthwise 3×3 layers, requantized to uint8, beside oneDNN and ONNX Runtime."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from case import Case, Setting
from conv2d_int8 import convolution

LAYERS = [  # size, channels, stride
    (112, 32, 1), (112, 96, 2), (56, 144, 1), (56, 144, 2), (28, 192, 1), (28, 192, 2),
    (14, 384, 1), (14, 576, 1), (14, 576, 2), (7, 960, 1),
]  # fmt: skip


def cases(setting: Setting) -> Iterator[Case]:
    """With nine products for each result, the peak of the dot product is no useful ceiling."""
    for size, channels, stride in LAYERS:
        case = convolution((size, channels, channels, 3, stride), False, setting, groups=channels)
        yield dataclasses.replace(case, kernel="conv2d_int8, depthwise", ceiling=None, in_mean=True)
