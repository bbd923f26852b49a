"""`matmul_int8` beside ONNX Runtime and oneDNN, with weights packed beforehand on all sides."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import peers
from case import Case, Setting
from ceilings import dot_peak, issuing, streaming

import intrinlab as il
from intrinlab import kernels

SHAPES = [  # M, N, K
    (1024, 1024, 1024), (128, 768, 768), (128, 3072, 768), (3136, 64, 576), (1, 4096, 4096),
    (64, 64, 64), (197, 1000, 771),
]  # fmt: skip


def product(shape: tuple[int, int, int], seven_bits: bool, setting: Setting) -> Case:
    (m, n, k), limit, rng = shape, 64 if seven_bits else 128, np.random.default_rng(0)
    a, b = rng.integers(0, 256, (m, k), np.uint8), rng.integers(-limit, limit, (k, n), np.int8)
    expected = (a.astype(np.float64) @ b).astype(np.int32)
    packed = kernels.pack_weights(b, target=setting.target)
    out = np.empty_like(expected)
    columns = np.asfortranarray(b, np.int32)
    floats = b.astype(np.float32)
    others = {"oneDNN": peers.onednn_linear(a, b)}
    if not setting.held:
        others["ONNX Runtime"] = peers.onnx_runtime(a, b, setting.threads)
        if setting.peers_saturate:
            others["ONNX Runtime, uint8"] = peers.onnx_runtime(a, b, setting.threads, unsigned=True)
        elif il.Target("native").has("avx512vnni"):  # elsewhere it is a plain loop
            others["`torch._int_mm`"] = peers.torch_int_mm(a, b)
    ceiling = issuing(dot_peak(setting.target, seven_bits), 2 * m * n * k, setting)
    return Case(
        "matmul_int8",
        f"{m}×{n}×{k}",
        lambda: kernels.matmul_int8(a, packed, out=out, target=setting.target),
        expected,
        {
            "integers": lambda: a @ columns,
            "float32": lambda: a.astype(np.float32) @ floats,  # exact below 2**24
        },
        others,
        streaming(b.nbytes, out.nbytes, setting) if m == 1 else ceiling,
    )


def cases(setting: Setting) -> Iterator[Case]:
    """Where the peers saturate, only weights of seven bits let them be right."""
    for shape in SHAPES:
        case = product(shape, setting.peers_saturate, setting)
        case.in_mean = True
        yield case
    case = product(SHAPES[0], False, setting)
    case.label += ", always 8-bit"
    yield case
