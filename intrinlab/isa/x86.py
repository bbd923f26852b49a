"""The x86 instructions. Each family is declared once, over its register width in bits."""

from __future__ import annotations

from typing import Any

from intrinlab import tir
from intrinlab.isa.declaration import Immediate, instruction
from intrinlab.isa.meanings import dot, saturate
from intrinlab.tir import Expr


def _i32(x: Expr) -> Expr:
    return x.astype("int32")


def _declare_width(bits: int) -> None:
    def by_width(for_128: Any, for_256: Any, for_512: Any) -> Any:
        return {128: for_128, 256: for_256, 512: for_512}[bits]

    for_bytes = by_width("ssse3", "avx2", "avx512bw")
    for_words = by_width("sse2", "avx2", "avx512bw")
    for_vnni = ["avx512vnni"] if bits == 512 else ["avxvnni", "avx512vnni+avx512vl"]
    u8, i8 = f"uint8x{bits // 8}", f"int8x{bits // 8}"
    i16, i32, f32 = f"int16x{bits // 16}", f"int32x{bits // 32}", f"float32x{bits // 32}"

    @instruction(
        "llvm.x86."
        + by_width("ssse3.pmadd.ub.sw.128", "avx2.pmadd.ub.sw", "avx512.pmaddubs.w.512"),
        operands=[u8, i8], result=i16,
        needs=for_bytes, mnemonic="pmaddubsw", name=f"pmaddubsw_{bits}",
    )  # fmt: skip
    def pmaddubsw(a: Expr, b: Expr, lane: Expr) -> Expr:
        """Multiply unsigned by signed bytes, and add pairs, saturating at 16 bits."""
        return saturate(dot(a, b, lane, 2), "int16")

    @instruction(
        "llvm.x86." + by_width("sse2.pmadd.wd", "avx2.pmadd.wd", "avx512.pmaddw.d.512"),
        operands=[i16, i16], result=i32,
        needs=for_words, mnemonic="pmaddwd", name=f"pmaddwd_{bits}",
    )  # fmt: skip
    def pmaddwd(a: Expr, b: Expr, lane: Expr) -> Expr:
        """Multiply signed 16-bit words, and add pairs into 32 bits."""
        return dot(a, b, lane, 2)

    @instruction(
        f"llvm.x86.avx512.vpdpbusd.{bits}", operands=[i32, u8, i8], result=i32,
        needs=for_vnni, mnemonic="vpdpbusd", name=f"vpdpbusd_{bits}",
    )  # fmt: skip
    def vpdpbusd(acc: Expr, a: Expr, b: Expr, lane: Expr) -> Expr:
        """Multiply unsigned by signed bytes, and add each four to a 32-bit total."""
        return acc[lane] + dot(a, b, lane, 4)

    @instruction(
        f"llvm.x86.avx512.vpdpwssd.{bits}", operands=[i32, i16, i16], result=i32,
        needs=for_vnni, mnemonic="vpdpwssd", name=f"vpdpwssd_{bits}",
    )  # fmt: skip
    def vpdpwssd(acc: Expr, a: Expr, b: Expr, lane: Expr) -> Expr:
        """Multiply signed 16-bit words, and add each pair to a 32-bit total."""
        return acc[lane] + dot(a, b, lane, 2)

    @instruction(
        "llvm.x86." + by_width("ssse3.pshuf.b.128", "avx2.pshuf.b", "avx512.pshuf.b.512"),
        operands=[u8, u8], result=u8,
        needs=for_bytes, mnemonic="pshufb", name=f"pshufb_{bits}",
    )  # fmt: skip
    def pshufb(table: Expr, index: Expr, lane: Expr) -> Expr:
        """Look bytes up within each 16-byte block. An index with its top bit set gives zero."""
        position = lane // 16 * 16 + (index[lane] & 15).astype("int64")
        return tir.select(index[lane] >= 128, 0, table[position])

    def declare_pack(name: str, wide: str, narrow: str) -> None:
        half = 64 // tir.as_dtype(narrow).bits

        @instruction(
            "llvm.x86." + by_width(f"sse2.{name}.128", f"avx2.{name}", f"avx512.{name}.512"),
            operands=[wide, wide], result=narrow,
            needs=for_words, mnemonic=name, name=f"{name}_{bits}",
        )  # fmt: skip
        def pack(a: Expr, b: Expr, lane: Expr) -> Expr:
            """Saturate to half the width. Each 16-byte block takes its part of `a`, then of `b`."""
            position = lane // (2 * half) * half + lane % half
            value = tir.select(lane % (2 * half) < half, a[position], b[position])
            return saturate(value, tir.as_dtype(narrow).scalar)

    declare_pack("packssdw", i32, i16)
    declare_pack("packsswb", i16, i8)
    declare_pack("packuswb", i16, u8)

    @instruction(
        f"llvm.x86.avx512.pternlog.d.{bits}", result=i32,
        operands=[i32, i32, i32, Immediate("int32", 0, 255)],
        needs="avx512f" if bits == 512 else "avx512vl",
        mnemonic="vpternlog", name=f"vpternlogd_{bits}",
    )  # fmt: skip
    def vpternlogd(a: Expr, b: Expr, c: Expr, truth_table: Expr, lane: Expr) -> Expr:
        """Any bitwise function of three inputs: bit `4a + 2b + c` of the immediate is its value."""
        result = tir.const(0, "int32")
        for row in range(8):
            x, y, z = (v[lane] if row & bit else ~v[lane] for v, bit in ((a, 4), (b, 2), (c, 1)))
            result |= x & y & z & -(truth_table >> row & 1)
        return result

    @instruction(
        operands=[f32, f32, f32], result=f32, arch="x86",
        needs="avx512f" if bits == 512 else "fma", mnemonic="vfmadd", name=f"vfmaddps_{bits}",
    )  # fmt: skip
    def vfmaddps(acc: Expr, a: Expr, b: Expr, lane: Expr) -> Expr:
        """Multiply floats and add to a total, rounding once."""
        return tir.fma(a[lane], b[lane], acc[lane])


for _bits in (128, 256, 512):
    _declare_width(_bits)


@instruction(
    "llvm.x86.sse41.mpsadbw", operands=["uint8x16", "uint8x16", Immediate("uint8", 0, 7)],
    result="uint16x8", needs="sse4.1", mnemonic="mpsadbw",
)  # fmt: skip
def mpsadbw_128(a: Expr, b: Expr, blocks: Expr, lane: Expr) -> Expr:
    """Slide four bytes of `b` along `a`, and add the absolute differences at each of 8 places."""
    a_start, b_start = (blocks & 4).astype("int64"), (blocks & 3).astype("int64") * 4
    gaps = [abs(_i32(a[a_start + lane + k]) - _i32(b[b_start + k])) for k in range(4)]
    return sum(gaps[1:], gaps[0]).astype("uint16")


@instruction(
    operands=["uint32x16"], result="uint32x16", arch="x86",
    needs="avx512vpopcntdq", mnemonic="vpopcntd",
)  # fmt: skip
def vpopcntd_512(a: Expr, lane: Expr) -> Expr:
    """Count the set bits of each 32-bit word."""
    return tir.popcount(a[lane])
