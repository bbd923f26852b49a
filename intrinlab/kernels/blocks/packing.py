"""Interleaves rows of blocks, so that each lane of a vector works on an output of its own.

A product then never adds across lanes, and one multiplication applies the scales of 16 blocks.
The layout is the same for every target.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import intrinlab as il
from intrinlab import te, tir
from intrinlab.errors import check_choice, check_integer
from intrinlab.kernels.blocks.formats import BLOCK, BLOCK_BYTES, SCALE_BYTES, checked_cpu

PANEL = 16  # rows
DEPTH = 4  # bytes of a row that lie together, which is what a 32-bit lane holds
LINE = PANEL * DEPTH


def lines_per_block(format: str) -> int:
    return (BLOCK_BYTES[format] - SCALE_BYTES) // DEPTH


class BlocksForm(NamedTuple):
    format: str
    shape: tuple[int, int]


class PackedBlocks:
    """A private copy of some weights in blocks, ready for any target. `pack_blocks` makes one.

    Its `form` holds their `.format` and their `.shape`, which is `(N, K)`. They take `.nbytes`.

    >>> packed = kernels.pack_blocks(np.zeros((16, 36), "uint8"), "Q4_0")
    >>> packed.format, packed.shape, packed.nbytes
    ('Q4_0', (16, 64), 576)
    """

    def __init__(self, form: BlocksForm) -> None:
        self.form = form
        self.format, self.shape = form
        counts = -(-self.shape[0] // PANEL), self.shape[1] // BLOCK
        self._integers = il.aligned_empty((*counts, lines_per_block(self.format), LINE), np.uint8)
        self._scales = il.aligned_empty((*counts, PANEL), np.float16)
        self.nbytes = self._integers.nbytes + self._scales.nbytes

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickled arrays lose their alignment, so they are copied into new ones."""
        return PackedBlocks, (self.form,), (self._integers, self._scales)

    def __setstate__(self, arrays: tuple[np.ndarray, np.ndarray]) -> None:
        self._integers[...], self._scales[...] = arrays

    def __repr__(self) -> str:
        return f"<packed {self.format} weights of shape {self.shape}>"


@il.cached
def _build_packer(format: str, target: il.Target, engine: str) -> il.Kernel:
    N, panels, blocks = map(te.size_var, ["N", "panels", "blocks"])
    lines = lines_per_block(format)
    data = tir.decl_buffer((N, blocks, BLOCK_BYTES[format]), "uint8", "data")
    integers = tir.decl_buffer((panels, blocks, lines, LINE), "uint8", "integers")
    scales = tir.decl_buffer((panels, blocks, PANEL), "float16", "scales")
    ib = tir.ir_builder.create()
    with (
        ib.for_range(0, panels, "panel", kind="parallel") as panel,
        ib.for_range(0, blocks, "block") as block,
        ib.for_range(0, PANEL, "lane") as lane,
    ):
        row = tir.min(panel * PANEL + lane, N - 1)  # a last, partial panel repeats a row
        scale = tir.reinterpret("float16", data.vload([row, block, 0], "uint8x2"))
        ib.buffer_ptr(scales)[panel, block, lane] = scale
        for line in range(lines):
            few = data.vload([row, block, SCALE_BYTES + line * DEPTH], f"uint8x{DEPTH}")
            ib.emit(integers.vstore([panel, block, line, lane * DEPTH], few))
    return il.build(ib.get(), [data, integers, scales], target, "pack_blocks", engine=engine)


def _shape_of(data: np.ndarray, format: str, shape: Any) -> tuple[int, int]:
    """Return `(N, K)`, once sure that `data` holds just that."""
    size = BLOCK_BYTES[format]
    if shape is None:
        if data.ndim != 2:
            raise il.ArgumentValueError(
                f"data must have a row of bytes for each row of weights, but has shape "
                f"{data.shape}: reshape it, or give shape=(N, K)"
            )
        if data.shape[1] % size:
            raise il.ArgumentValueError(
                f"data has {data.shape[1]} bytes in a row, which is no whole number of {format} "
                f"blocks of {size} bytes"
            )
        return len(data), data.shape[1] // size * BLOCK
    if np.array(shape, object).shape != (2,):
        raise il.ArgumentValueError(f"shape must be (N, K), not {shape!r}")
    N, K = (check_integer("each size in shape", each, 0, 2**31 - 1) for each in shape)
    if K % BLOCK:
        raise il.ArgumentValueError(f"K in shape must be a multiple of {BLOCK}, not {K}")
    row = K // BLOCK * size
    if data.shape not in [(N, row), (N * row,)]:
        raise il.ArgumentValueError(
            f"data must hold {N} rows of {row} bytes, for {format} weights of shape {(N, K)}, "
            f"but has shape {data.shape}"
        )
    return N, K


def pack_blocks(
    data: Any,
    format: str,
    *,
    shape: tuple[int, int] | None = None,
    target: str | il.Target = "native",
    engine: str = "auto",
) -> PackedBlocks:
    """Lay weights in the `format` "Q4_0" or "Q8_0" out once, for many calls of `matmul_blocks`.

    `data` is uint8 with a row of blocks for each output, as from `quantize_blocks` or a GGUF file.
    Flat data, such as `bytes`, needs the weights' `shape`, which is `(N, K)`. The result, a
    `PackedBlocks`, works on every target; `target` and `engine` only say what does the packing.

    >>> kernels.pack_blocks(bytes(3 * 34), "Q8_0", shape=(3, 32))
    <packed Q8_0 weights of shape (3, 32)>
    """
    check_choice("format", format, BLOCK_BYTES)
    data = il.as_array("data", memoryview(data) if isinstance(data, bytes) else data, np.uint8)
    N, K = _shape_of(data, format, shape)
    kernel = _build_packer(format, checked_cpu(target, engine), engine)
    packed = PackedBlocks(BlocksForm(format, (N, K)))
    kernel(data.reshape(N, K // BLOCK, BLOCK_BYTES[format]), packed._integers, packed._scales)
    return packed
