"""The inner step of a bit-serial product on each CPU: count the bits of `data & weights`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

import intrinlab as il
from intrinlab import tir
from intrinlab.kernels.microkernels.arm import add_tree
from intrinlab.kernels.microkernels.dot import declared
from intrinlab.tir import Buffer, Expr

# For each byte of data and each of its halves: how many bits that shares with every 4-bit value.
_NIBBLES = np.arange(256)[:, None, None] >> np.array([[0], [4]]) & 15
SHARED_BITS = np.bitwise_count(_NIBBLES & np.arange(16)).astype(np.uint8)


class BitCounter(NamedTuple):
    """A register of `totals` takes `depth` bytes of data a step, and `parts` loads of weights.

    It holds `most_steps` steps without overflow. A tile is `rows` × `registers` of them.
    """

    add: Callable[[Expr, Expr, Sequence[Expr], Buffer], Expr]
    totals: str
    depth: int
    parts: int
    most_steps: int
    rows: int
    registers: int

    @property
    def lanes(self) -> int:
        return tir.as_dtype(self.totals).lanes

    @property
    def columns(self) -> int:
        return self.registers * self.lanes

    @property
    def part_bytes(self) -> int:
        return self.lanes * self.depth // (1 if self.in_nibbles else self.parts)

    @property
    def in_nibbles(self) -> bool:
        """Whether each byte of weights is stored as two, of four bits each."""
        return self.add is _by_shuffle


def _by_popcount(totals: Expr, data: Expr, weights: Sequence[Expr], _: Buffer) -> Expr:
    """Each lane is one output. With AVX-512's `vpopcntd`, this is three instructions."""
    word = tir.reinterpret("uint32", data)
    return totals + tir.popcount(tir.reinterpret(totals.dtype, weights[0]) & word)


def _by_shuffle(totals: Expr, data: Expr, weights: Sequence[Expr], table: Buffer) -> Expr:
    """`pshufb` looks up each half byte's count. The data picks the table, which saves the AND."""
    lanes = totals.dtype.lanes
    pshufb = declared(f"pshufb_{8 * lanes}")
    for half, nibbles in enumerate(weights):
        counts = table.vload([data, half, 0], "uint8x16")
        totals += pshufb(counts[list(range(16)) * (lanes // 16)], nibbles)
    return totals


def _by_aarch64_tree(totals: Expr, data: Expr, weights: Sequence[Expr], _: Buffer) -> Expr:
    return add_tree("aarch64", totals, [row & data for row in weights])


def _by_armv7_tree(totals: Expr, data: Expr, weights: Sequence[Expr], _: Buffer) -> Expr:
    return add_tree("arm", totals, [row & data for row in weights])


def choose_counter(target: il.Target, run_bytes: int) -> BitCounter:
    if target.supports(declared("vpopcntd_512")):
        return BitCounter(_by_popcount, "uint32x16", 4, 1, 2**24, 4, 4)
    for bits, rows, registers in [(512, 8, 2), (256, 5, 2), (128, 4, 2)]:
        if target.supports(declared(f"pshufb_{bits}")):
            return BitCounter(_by_shuffle, f"uint8x{bits // 8}", 1, 2, 255 // 8, rows, registers)
    depth = 8 if -run_bytes % 16 >= 8 else 16  # the shorter step, if the longer would waste half
    for name, add, rows in [("cnt_128", _by_aarch64_tree, 4), ("vcnt_128", _by_armv7_tree, 1)]:
        if target.supports(declared(name)):
            return BitCounter(add, "uint16x8", depth, 8, 65535 // (8 * depth), rows, 1)
    return BitCounter(_by_popcount, "uint32x4", 4, 1, 2**24, 2, 2)
