"""`bitserial_matmul` on packed 1-bit 1024³, beside NumPy, Faiss and our own int8 matmul."""

from __future__ import annotations

import faiss
import numpy as np
from report import SECONDS, heading, ratio, row

from intrinlab import bench, kernels

SIZE = 1024


def main() -> None:
    rng = np.random.default_rng(0)
    a, w = rng.integers(0, 2, (2, SIZE, SIZE), np.uint8)
    expected = (a.astype(np.float32) @ w).astype(np.int32)
    out, distances = np.empty_like(expected), np.empty_like(expected)
    planes, panels = kernels.bitpack(a, 1, axis=1), kernels.bitpack(w, 1, axis=0)
    bytes_w = kernels.pack_weights(w.view(np.int8))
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

    # Faiss counts XOR where we count AND: |a ^ w| = |a| + |w| - 2 |a & w|.
    np.testing.assert_array_equal(hammings(), a.sum(1)[:, None] + w.sum(0) - 2.0 * expected)
    entries = {
        "ours": lambda: kernels.bitserial_matmul(planes, panels, a_bits=1, w_bits=1, out=out),
        "NumPy's `bitwise_count`, broadcast": broadcast,
        "NumPy's `bitwise_count`, in blocks": in_blocks,
        "`faiss.hammings`": hammings,
        "`matmul_int8`": lambda: kernels.matmul_int8(a, bytes_w, out=out),
    }
    result = bench.compare(
        entries, expected=expected, unchecked=["`faiss.hammings`"], seconds=SECONDS
    )
    heading("1-bit matmul of 1024³, one thread", "entry", "ms", "our speedup")
    for name in entries:
        row(name, f"{result[name].median * 1e3:.2f}", ratio(result.speedup("ours", name)))


if __name__ == "__main__":
    main()
