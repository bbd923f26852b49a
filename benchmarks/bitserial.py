"""`bitserial_matmul` on packed 1-bit 1024³, beside NumPy, Faiss and our own int8 matmul."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import faiss
import numpy as np
from case import Case, Rival, Setting
from ceilings import issuing

import intrinlab as il
from intrinlab import bench, isa, kernels

SIZE = 1024


def cases(setting: Setting) -> Iterator[Case]:
    target = setting.target
    rng = np.random.default_rng(0)
    a, w = rng.integers(0, 2, (2, SIZE, SIZE), np.uint8)
    expected = (a.astype(np.float32) @ w).astype(np.int32)
    out, distances = np.empty_like(expected), np.empty_like(expected)
    planes, panels = kernels.bitpack(a, 1, axis=1), kernels.bitpack(w, 1, axis=0)
    bytes_w = kernels.pack_weights(w.view(np.int8), target=target)
    codes_a, codes_w = (np.packbits(np.ascontiguousarray(x), axis=1) for x in (a, w.T))
    words_a, words_w = codes_a.view(np.uint64), codes_w.view(np.uint64)
    by_word = words_w.T.copy()

    def broadcast() -> np.ndarray:
        return np.bitwise_count(words_a[:, None] & words_w).sum(axis=2, dtype=np.int32)

    def in_blocks() -> np.ndarray:
        """The best NumPy route that we found: its temporaries stay in the cache."""
        for start in range(0, SIZE, 4):
            shared = words_a[start : start + 4, :, None] & by_word
            out[start : start + 4] = np.bitwise_count(shared).sum(axis=1, dtype=np.uint16)
        return out

    def hammings() -> np.ndarray:
        pointers = map(faiss.swig_ptr, (codes_a, codes_w))
        faiss.hammings(*pointers, SIZE, SIZE, SIZE // 8, faiss.swig_ptr(distances))
        return distances

    def ours() -> np.ndarray:
        return kernels.bitserial_matmul(planes, panels, a_bits=1, w_bits=1, out=out, target=target)

    # Faiss counts XOR where we count AND: |a ^ w| = |a| + |w| - 2 |a & w|.
    ones = a.sum(1)[:, None] + w.sum(0)
    case = Case(
        "bitserial_matmul", "1 bit, 1024³", ours, expected,
        {"broadcast": broadcast, "in blocks": in_blocks},
        {"Faiss": Rival(hammings, lambda differing: (ones - differing) / 2)},
    )  # fmt: skip
    if il.Target(target).supports(count := isa.lookup("vpopcntd_512")):
        case.ceiling = issuing(bench.peak(count), SIZE**3 / 32, setting)
    yield case
    int8 = {"`matmul_int8`": lambda: kernels.matmul_int8(a, bytes_w, out=out, target=target)}
    yield replace(case, label="1 bit, 1024³, beside int8", numpy={}, peers=int8, ceiling=None)
