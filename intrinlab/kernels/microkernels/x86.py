"""The classic x86 dot products.

`bits` is the register width: 512 needs AVX-512, and 256 AVX2 (or AVX-VNNI), where 16 outputs take
two registers.
"""

from __future__ import annotations

import intrinlab as il
from intrinlab import isa, te, tir
from intrinlab.kernels.microkernels.dot import declare_dot, dot_from
from intrinlab.tir import Expr


def _instruction(family: str, bits: int) -> isa.Instruction:
    found = isa.lookup(f"{family}_{bits}") if isinstance(bits, int) else None
    if found is None:
        raise il.ArgumentValueError(f"bits must be 128, 256 or 512, not {bits!r}")
    return found


def dot_16x4_u8_i8_i32_vnni(bits: int = 512, *, swap_signs: bool = False) -> te.TensorIntrin:
    """`vpdpbusd`: exact, in one instruction. From Cascade Lake, Alder Lake and Zen 4 on.

    Its registers have `bits` bits. `swap_signs` makes the data signed and the weights unsigned.

    >>> kernels.microkernels.dot_16x4_u8_i8_i32_vnni()
    dot_16x4_u8_i8_i32_vnni(data: uint8[4], weights: int8[16, 4], out: int32[16])...
    """
    weights = "uint8" if swap_signs else "int8"
    return dot_from("dot_16x4_u8_i8_i32_vnni", 16, weights, _instruction("vpdpbusd", bits))


def dot_16x4_u8_i8_i32_saturating(bits: int = 512, *, swap_signs: bool = False) -> te.TensorIntrin:
    """`pmaddubsw`, `pmaddwd` against ones, and an add: the Skylake kernel, or at 256 bits AVX2's.

    Each pair of products saturates at 16 bits. It is exact if the data is at most 128, or if the
    weights are at most 64 in magnitude. Its registers have `bits` bits. `swap_signs` makes the data
    signed and the weights unsigned.

    >>> kernels.microkernels.dot_16x4_u8_i8_i32_saturating(256)
    dot_16x4_u8_i8_i32_saturating(data: uint8[4], weights: int8[16, 4], out: int32[16])...
    """
    both = _instruction("pmaddubsw", bits), _instruction("pmaddwd", bits)
    return dot_from("dot_16x4_u8_i8_i32_saturating", 16, "uint8" if swap_signs else "int8", *both)


def dot_128x2_u8_i8_i16_saturating(bits: int = 512) -> te.TensorIntrin:
    """`pmaddubsw` and a 16-bit add, in registers of `bits` bits.

    Pairs saturate and totals wrap, so values must be tiny.

    >>> kernels.microkernels.dot_128x2_u8_i8_i16_saturating()
    dot_128x2_u8_i8_i16_saturating(data: uint8[2], weights: int8[128, 2], out: int16[128])...
    """
    return dot_from("dot_128x2_u8_i8_i16_saturating", 128, "int8", _instruction("pmaddubsw", bits))


def dot_16x4_u8_i8_i32_exact(bits: int = 512) -> te.TensorIntrin:
    """VNNI's tile and result without VNNI: even and odd bytes each take a `pmaddwd` of `bits` bits.

    >>> kernels.microkernels.dot_16x4_u8_i8_i32_exact(256)
    dot_16x4_u8_i8_i32_exact(data: uint8[4], weights: int8[16, 4], out: int32[16])...
    """
    pmaddwd = _instruction("pmaddwd", bits)
    signed, unsigned = f"int16x{bits // 16}", f"uint16x{bits // 16}"

    def step(totals: Expr, data: Expr, weights: Expr) -> Expr:
        a, b = tir.reinterpret(unsigned, data), tir.reinterpret(signed, weights)
        even = pmaddwd((a & 255).astype(signed), b << 8 >> 8)
        odd = pmaddwd((a >> 8).astype(signed), b >> 8)
        return totals + even + odd

    dtypes = ["uint8", "int8", "int32"]
    return declare_dot("dot_16x4_u8_i8_i32_exact", (16, 4), dtypes, bits // 32, step)


def dot_16x2_i16_i8_i32(bits: int = 512, *, unsigned_weights: bool = False) -> te.TensorIntrin:
    """`pmaddwd` and an add, on data that was widened beforehand: exact on every x86-64 CPU.

    Its registers have `bits` bits. With `unsigned_weights` the weights are uint8.

    >>> kernels.microkernels.dot_16x2_i16_i8_i32(128)
    dot_16x2_i16_i8_i32(data: int16[2], weights: int8[16, 2], out: int32[16])...
    """
    weights = "uint8" if unsigned_weights else "int8"
    return dot_from("dot_16x2_i16_i8_i32", 16, weights, _instruction("pmaddwd", bits))
