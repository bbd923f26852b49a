"""The inner step on each CPU: multiply four bytes from each of some rows by the same four of data.

Some CPUs add such products straight into 32 bits. The others add them in 16 bits, which hold a
whole block's worth only if the weights are nibbles: 16 products of at most 15 × 127 to a lane.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import intrinlab as il
from intrinlab import isa, tir
from intrinlab.kernels.microkernels.dot import declared
from intrinlab.tir import Expr


class Dot(NamedTuple):
    """`add(sums, weights, data)` is one step. `widen` makes narrow sums an int32 for each row.

    `sums` is what one row takes, and `weights` the dtype of each of its bytes.
    """

    sums: str
    weights: str
    add: Callable[[Expr, Expr, Expr], Expr]
    widen: Callable[[Expr], Expr] | None = None


def joined(parts: list[Expr]) -> Expr:
    dtype = parts[0].dtype
    return tir.vectorcombine(dtype.with_lanes(len(parts) * dtype.lanes), *parts)


def _in_parts(instruction: isa.Instruction) -> Callable[..., Expr]:
    """Return `instruction` for vectors that may fill several registers."""
    widths = [dtype.lanes for dtype in instruction.operand_dtypes]

    def call(*operands: Expr) -> Expr:
        parts = [
            instruction(*(x[i * n : (i + 1) * n] for x, n in zip(operands, widths, strict=True)))
            for i in range(operands[0].dtype.lanes // widths[0])
        ]
        return joined(parts)

    return call


def _by_pmaddubsw(bits: int) -> Dot:
    pmaddubsw, pmaddwd = (_in_parts(declared(f"{x}_{bits}")) for x in ("pmaddubsw", "pmaddwd"))
    return Dot(
        "int16x2",
        "uint8",
        lambda sums, weights, data: sums + pmaddubsw(weights, data),
        lambda sums: pmaddwd(sums, tir.const(1, sums.dtype)),
    )


def _by_long_multiply(multiply_name: str, add_pairs_name: str) -> Dot:
    multiply, add_pairs = _in_parts(declared(multiply_name)), _in_parts(declared(add_pairs_name))

    def widen(sums: Expr) -> Expr:
        return tir.let(add_pairs(sums), lambda pairs: pairs[::2] + pairs[1::2], "pairs")

    return Dot("int16x4", "int8", lambda sums, w, data: sums + multiply(w, data), widen)


def _by_plain_words() -> Dot:
    """What `pmaddubsw` and `pmaddwd` do, in shifts and multiplications."""

    def add(sums: Expr, weights: Expr, data: Expr) -> Expr:
        w, x = tir.reinterpret(sums.dtype, weights), tir.reinterpret(sums.dtype, data)
        return sums + (w & 255) * (x << 8 >> 8) + (w >> 8) * (x >> 8)

    def widen(sums: Expr) -> Expr:
        pairs = tir.reinterpret(f"int32x{sums.dtype.lanes // 2}", sums)
        return (pairs << 16 >> 16) + (pairs >> 16)

    return Dot("int16x2", "uint8", add, widen)


def choose_dot(target: il.Target) -> Dot:
    for name, weights in [
        ("vpdpbusd_512", "uint8"),
        ("vpdpbusd_256", "uint8"),
        ("sdot_128", "int8"),
    ]:
        if target.supports(instruction := declared(name)):
            return Dot("int32", weights, _in_parts(instruction))
    for bits in (512, 256, 128):
        if target.supports(declared(f"pmaddubsw_{bits}")):
            return _by_pmaddubsw(bits)
    for names in [("smull_s8_128", "saddlp_s16_128"), ("vmull_s8_128", "vpaddl_s16_128")]:
        if target.supports(declared(names[0])):
            return _by_long_multiply(*names)
    return _by_plain_words()
