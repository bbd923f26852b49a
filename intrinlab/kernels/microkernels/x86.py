"""The classic x86 dot products.

`bits` is the register width: 512 needs AVX-512, and 256 AVX2 (or AVX-VNNI), where 16 outputs take
two registers. `swap_signs` makes the data signed and the weights unsigned.
"""

from __future__ import annotations

import intrinlab as il
from intrinlab import isa, te, tir
from intrinlab.kernels.microkernels.dot import declare_dot
from intrinlab.tir import Expr


def _instruction(family: str, bits: int) -> isa.Instruction:
    found = isa.lookup(f"{family}_{bits}") if isinstance(bits, int) else None
    if found is None:
        raise il.ArgumentValueError(f"bits must be 128, 256 or 512, not {bits!r}")
    return found


def _bytes(swap_signs: bool, out: str = "int32") -> list[str]:
    return ["int8", "uint8", out] if swap_signs else ["uint8", "int8", out]


def _unsigned_first(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    return (a, b) if a.dtype.kind == "uint" else (b, a)


def dot_16x4_u8_i8_i32_vnni(bits: int = 512, *, swap_signs: bool = False) -> te.TensorIntrin:
    """`vpdpbusd`: exact, in one instruction. From Cascade Lake, Alder Lake and Zen 4 on."""
    vpdpbusd = _instruction("vpdpbusd", bits)

    def step(totals: Expr, data: Expr, weights: Expr) -> Expr:
        return vpdpbusd(totals, *_unsigned_first(data, weights))

    return declare_dot("dot_16x4_u8_i8_i32_vnni", (16, 4), _bytes(swap_signs), bits, step)


def dot_16x4_u8_i8_i32_saturating(bits: int = 512, *, swap_signs: bool = False) -> te.TensorIntrin:
    """`pmaddubsw`, `pmaddwd` against ones, and an add: the Skylake kernel, or at 256 bits AVX2's.

    Each pair of products saturates at 16 bits. It is exact if the data is at most 128, or if the
    weights are at most 64 in magnitude.
    """
    pmaddubsw, pmaddwd = _instruction("pmaddubsw", bits), _instruction("pmaddwd", bits)

    def step(totals: Expr, data: Expr, weights: Expr) -> Expr:
        return totals + pmaddwd(pmaddubsw(*_unsigned_first(data, weights)), 1)

    return declare_dot("dot_16x4_u8_i8_i32_saturating", (16, 4), _bytes(swap_signs), bits, step)


def dot_128x2_u8_i8_i16_saturating(bits: int = 512) -> te.TensorIntrin:
    """`pmaddubsw` and a 16-bit add. Pairs saturate and totals wrap, so values must be tiny."""
    pmaddubsw = _instruction("pmaddubsw", bits)

    def step(totals: Expr, data: Expr, weights: Expr) -> Expr:
        return totals + pmaddubsw(data, weights)

    return declare_dot(
        "dot_128x2_u8_i8_i16_saturating", (128, 2), _bytes(False, "int16"), bits, step
    )


def dot_16x4_u8_i8_i32_exact(bits: int = 512) -> te.TensorIntrin:
    """VNNI's tile and result without VNNI: even and odd bytes each go through a `pmaddwd`."""
    pmaddwd = _instruction("pmaddwd", bits)
    signed, unsigned = f"int16x{bits // 16}", f"uint16x{bits // 16}"

    def step(totals: Expr, data: Expr, weights: Expr) -> Expr:
        a, b = tir.reinterpret(unsigned, data), tir.reinterpret(signed, weights)
        even = pmaddwd((a & 255).astype(signed), b << 8 >> 8)
        odd = pmaddwd((a >> 8).astype(signed), b >> 8)
        return totals + even + odd

    return declare_dot("dot_16x4_u8_i8_i32_exact", (16, 4), _bytes(False), bits, step)


def dot_16x2_i16_i8_i32(bits: int = 512, *, unsigned_weights: bool = False) -> te.TensorIntrin:
    """`pmaddwd` and an add, on data that was widened beforehand: exact on every x86-64 CPU."""
    pmaddwd = _instruction("pmaddwd", bits)

    def step(totals: Expr, data: Expr, weights: Expr) -> Expr:
        return totals + pmaddwd(data, weights.astype("int16"))

    dtypes = ["int16", "uint8" if unsigned_weights else "int8", "int32"]
    return declare_dot("dot_16x2_i16_i8_i32", (16, 2), dtypes, bits, step)
