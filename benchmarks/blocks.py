"""`matmul_blocks` beside ONNX Runtime's `MatMulNBits`, on the same blocks, packed beforehand."""

from __future__ import annotations

from collections.abc import Iterator

import gguf
import numpy as np
import peers
from case import Case, Setting
from ceilings import dot_peak, issuing, streaming

from intrinlab import kernels

SHAPES = [(1536, 576), (4096, 4096), (11008, 4096), (49152, 576)]  # N, K


def product(format: str, m: int, n: int, k: int, setting: Setting) -> Case:
    rng, kind = np.random.default_rng(0), gguf.GGMLQuantizationType[format]
    x, w = (rng.standard_normal((rows, k), np.float32) for rows in (m, n))
    # Any rounding to 8 bits keeps these as they are, so every entry computes the same product.
    x = np.round(x * 32).clip(-127, 127) / 32
    x[:, ::32] = 127 / 32
    data = kernels.quantize_blocks(w / 64, format)
    floats, packed = gguf.dequantize(data, kind), kernels.pack_blocks(data, format)
    out = np.empty((m, n), np.float32)
    others = {}
    if not setting.held:
        others["ONNX Runtime"] = peers.onnx_runtime_blocks(x, data, setting.threads)
    if m == 1:
        ceiling = streaming(packed.nbytes, out.nbytes, setting)
    else:
        ceiling = issuing(dot_peak(setting.target, seven_bits=True), 2 * m * n * k, setting)
    return Case(
        "matmul_blocks",
        f"{format}, {m}×{n}×{k}",
        lambda: kernels.matmul_blocks(x, packed, out=out, target=setting.target),
        x @ floats.T,
        {"float32": lambda: x @ floats.T},
        others,
        ceiling,
        slack=1e-4,
    )


def cases(setting: Setting) -> Iterator[Case]:
    for m in (1, 64):
        for n, k in SHAPES:
            yield product("Q4_0", m, n, k, setting)
        yield product("Q8_0", m, *SHAPES[1], setting)
