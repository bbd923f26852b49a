"""The x86 instructions. Each family is declared once, over its register width in bits."""

from __future__ import annotations

from typing import Any

from intrinlab import tir
from intrinlab.isa.declaration import Immediate, instruction
from intrinlab.isa.meanings import dot, saturate, sum_of_products
from intrinlab.isa.rounding import add_flushing, fma_flushing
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
    bf16 = f"bfloat16x{bits // 16}"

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
        f"llvm.x86.avx512bf16.dpbf16ps.{bits}", operands=[f32, bf16, bf16], result=f32,
        needs="avx512bf16" if bits == 512 else "avx512bf16+avx512vl",
        mnemonic="vdpbf16ps", name=f"vdpbf16ps_{bits}",
    )  # fmt: skip
    def vdpbf16ps(acc: Expr, a: Expr, b: Expr, lane: Expr) -> Expr:
        """Add two products of bfloat16 to a float32 total, the odd one first. Subnormals flush."""
        total = fma_flushing(a[2 * lane + 1], b[2 * lane + 1], acc[lane])
        return fma_flushing(a[2 * lane], b[2 * lane], total)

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


def _places_in_tiles(lane: Expr, group: int) -> list[tuple[Expr, Expr]]:
    """A tile has 16 rows of 64 bytes. A row of `b` holds a `group` of terms of each column."""
    row = lane // 16 * (16 * group)
    column = lane % 16 * group
    return [(row + k, column + (k // group * 16 * group + k % group)) for k in range(16 * group)]


def _declare_tile_product(signs: str) -> None:
    tiles = [{"s": "int8x1024", "u": "uint8x1024"}[sign] for sign in signs]

    @instruction(
        f"llvm.x86.tdpb{signs}d.internal", operands=["int32x256", *tiles], result="int32x256",
        needs="amx-int8", name=f"tdpb{signs}d",
    )  # fmt: skip
    def tile_product(acc: Expr, a: Expr, b: Expr, lane: Expr) -> Expr:
        """Multiply 16 × 64 by 64 × 16 bytes, and add that to a tile of 32-bit totals."""
        return acc[lane] + sum_of_products(a, b, _places_in_tiles(lane, 4), "int32")


for _signs in ("ss", "su", "us", "uu"):
    _declare_tile_product(_signs)


@instruction(
    "llvm.x86.tdpbf16ps.internal", operands=["float32x256", "bfloat16x512", "bfloat16x512"],
    result="float32x256", needs="amx-bf16",
)  # fmt: skip
def tdpbf16ps(acc: Expr, a: Expr, b: Expr, lane: Expr) -> Expr:
    """Multiply 16 × 32 by 32 × 16 bfloat16, and add that to a tile of float32. Subnormals flush."""
    sums = [tir.const(0, "float32")] * 2  # of the even terms, and of the odd ones
    for k, (x, y) in enumerate(_places_in_tiles(lane, 2)):
        sums[k % 2] = fma_flushing(a[x], b[y], sums[k % 2])
    return add_flushing(acc[lane], add_flushing(*sums))
