"""The NEON instructions of AArch64 and ARMv7.

The two have mostly the same instructions under different names, so each meaning is written once.
A name is the mnemonic, the operands' element type if it has several, and the register's bits.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from intrinlab import tir
from intrinlab.isa.declaration import instruction
from intrinlab.isa.meanings import dot, saturate, sum_of_products
from intrinlab.isa.rounding import add_to_odd, multiply_to_odd
from intrinlab.tir import Expr


class _Spelling(NamedTuple):
    """With no `llvm` name, LLVM finds the instruction in its meaning."""

    mnemonic: str
    llvm: str | None = None
    suffix: str = ""  # tells apart the instructions that share a mnemonic
    llvm_form: Callable[..., Expr] | None = None


def _neon(
    operands: list[str],
    result: str,
    aarch64: _Spelling | None = None,
    arm: _Spelling | None = None,
    needs: str = "neon",
) -> Callable[[Callable[..., Expr]], None]:
    bits = max(tir.as_dtype(dtype).total_bits for dtype in (*operands, result))

    def declare(meaning: Callable[..., Expr]) -> None:
        for arch, spelling in (("aarch64", aarch64), ("arm", arm)):
            if spelling is not None:
                instruction(
                    spelling.llvm and f"llvm.{arch}.neon.{spelling.llvm}",
                    name="_".join(filter(None, [spelling.mnemonic, spelling.suffix, str(bits)])),
                    operands=operands, result=result, arch=arch, needs=needs,
                    mnemonic=spelling.mnemonic, _llvm_form=spelling.llvm_form,
                )(meaning)  # fmt: skip

    return declare


def _vector(sign: str, width: int, bits: int) -> str:
    """The dtype that fills `bits` with signed ("s") or unsigned ("u") integers of `width` bits."""
    return f"{'uint' if sign == 'u' else 'int'}{width}x{bits // width}"


def _overload(*dtypes: str) -> str:
    """How LLVM tells the forms of one intrinsic apart: "int32x4" is "v4i32"."""
    return ".".join(f"v{dtype.lanes}i{dtype.bits}" for dtype in map(tir.as_dtype, dtypes))


def _product_dtypes(signs: str, bits: int) -> list[str]:
    """Of the totals and two operands of bytes, which have one sign or else "us"."""
    return [_vector(signs[-1], 32, bits), _vector(signs[0], 8, bits), _vector(signs[-1], 8, bits)]


def _declare_dot(signs: str, bits: int) -> None:
    dtypes = _product_dtypes(signs, bits)
    spelling = _Spelling(f"{signs}dot", f"{signs}dot.{_overload(*dtypes[:2])}")

    @_neon(dtypes, dtypes[0], spelling, needs="i8mm" if signs == "us" else "dotprod")
    def dot_product(acc: Expr, a: Expr, b: Expr, lane: Expr) -> Expr:
        """Multiply bytes, and add each four to a 32-bit total."""
        return acc[lane] + dot(a, b, lane, 4, acc.dtype.scalar)


def _declare_matrix_product(signs: str) -> None:
    dtypes = _product_dtypes(signs, 128)
    spelling = _Spelling(f"{signs}mmla", f"{signs}mmla.v4i32.v16i8")

    @_neon(dtypes, dtypes[0], spelling, needs="i8mm")
    def matrix_product(acc: Expr, a: Expr, b: Expr, lane: Expr) -> Expr:
        """Multiply two rows by two columns, of eight bytes each, and add that to 2 × 2 totals."""
        places = [(lane // 2 * 8 + k, lane % 2 * 8 + k) for k in range(8)]
        return acc[lane] + sum_of_products(a, b, places, acc.dtype.scalar)


def _add_pair(total: Expr, a: Expr, x: Expr, b: Expr, y: Expr) -> Expr:
    """Add the products of the two bfloat16 from `a[x]` on and the two from `b[y]` on."""
    products = [multiply_to_odd(a[x + k], b[y + k]) for k in range(2)]
    return add_to_odd(total, add_to_odd(*products))


def _declare_float_dot(bits: int) -> None:
    totals, pairs = f"float32x{bits // 32}", f"bfloat16x{bits // 16}"
    spelling = _Spelling("bfdot", f"bfdot.v{bits // 32}f32.v{bits // 16}bf16")

    @_neon([totals, pairs, pairs], totals, spelling, needs="bf16")
    def float_dot_product(acc: Expr, a: Expr, b: Expr, lane: Expr) -> Expr:
        """Add two products of bfloat16 to a float32 total. It rounds to odd, and flushes."""
        return _add_pair(acc[lane], a, 2 * lane, b, 2 * lane)


@_neon(
    ["float32x4", "bfloat16x8", "bfloat16x8"], "float32x4", _Spelling("bfmmla", "bfmmla"),
    needs="bf16",
)  # fmt: skip
def _float_matrix_product(acc: Expr, a: Expr, b: Expr, lane: Expr) -> Expr:
    """Multiply two rows by two columns, of four bfloat16 each, in two steps like `bfdot`'s."""
    row, column = lane // 2 * 4, lane % 2 * 4
    return _add_pair(_add_pair(acc[lane], a, row, b, column), a, row + 2, b, column + 2)


def _declare_long_multiply(sign: str) -> None:
    narrow, wide = _vector(sign, 8, 64), _vector(sign, 16, 128)

    @_neon(
        [narrow, narrow], wide,
        _Spelling(f"{sign}mull", f"{sign}mull.v8i16", f"{sign}8"),
        _Spelling("vmull", f"vmull{sign}.v8i16", f"{sign}8"),
    )  # fmt: skip
    def multiply_long(a: Expr, b: Expr, lane: Expr) -> Expr:
        """Multiply bytes into 16-bit words, which always hold the product."""
        return dot(a, b, lane, 1, tir.as_dtype(wide).scalar)


def _declare_multiply_accumulate(sign: str) -> None:
    narrow, wide = _vector(sign, 16, 64), _vector(sign, 32, 128)

    def spelled(mnemonic: str, multiply: str) -> _Spelling:
        def add_to_product(acc: Expr, a: Expr, b: Expr) -> Expr:
            return acc + tir.call_llvm_intrin(wide, f"llvm.{multiply}.v4i32", a, b)

        return _Spelling(mnemonic, None, f"{sign}16", add_to_product)

    @_neon(
        [wide, narrow, narrow], wide,
        spelled(f"{sign}mlal", f"aarch64.neon.{sign}mull"),
        spelled("vmlal", f"arm.neon.vmull{sign}"),
    )  # fmt: skip
    def multiply_accumulate_long(acc: Expr, a: Expr, b: Expr, lane: Expr) -> Expr:
        """Multiply 16-bit words, and add each product to a 32-bit total."""
        return acc[lane] + dot(a, b, lane, 1, acc.dtype.scalar)


def _declare_long_pairwise(sign: str, width: int) -> None:
    narrow, wide = _vector(sign, width, 128), _vector(sign, 2 * width, 128)
    element = tir.as_dtype(wide).scalar
    suffix = f"{sign}{width}"
    types = _overload(wide, narrow)

    def pair_sum(a: Expr, lane: Expr) -> Expr:
        return a[2 * lane].astype(element) + a[2 * lane + 1].astype(element)

    @_neon(
        [narrow], wide,
        _Spelling(f"{sign}addlp", f"{sign}addlp.{types}", suffix),
        _Spelling("vpaddl", f"vpaddl{sign}.{types}", suffix),
    )  # fmt: skip
    def add_pairs_long(a: Expr, lane: Expr) -> Expr:
        """Add neighbouring lanes into lanes twice as wide."""
        return pair_sum(a, lane)

    def add_to_pair_sums(acc: Expr, a: Expr) -> Expr:
        return acc + tir.call_llvm_intrin(wide, f"llvm.aarch64.neon.{sign}addlp.{types}", a)

    @_neon(
        [wide, narrow], wide,
        _Spelling(f"{sign}adalp", None, suffix, add_to_pair_sums),
        _Spelling("vpadal", f"vpadal{sign}.{types}", suffix),
    )  # fmt: skip
    def accumulate_pairs_long(acc: Expr, a: Expr, lane: Expr) -> Expr:
        """Add neighbouring lanes to totals twice as wide."""
        return acc[lane] + pair_sum(a, lane)


def _declare_bytes(bits: int) -> None:
    u8 = _vector("u", 8, bits)
    lanes = bits // 8

    def only_64_bits(spelling: _Spelling) -> Any:
        return spelling if bits == 64 else None

    @_neon([u8], u8, _Spelling("cnt"), _Spelling("vcnt"))
    def count_bits(a: Expr, lane: Expr) -> Expr:
        """Count the set bits of each byte."""
        return tir.popcount(a[lane])

    @_neon(
        [u8, u8], u8,
        _Spelling("addp", f"addp.{_overload(u8)}", "u8"),
        only_64_bits(_Spelling("vpadd", "vpadd.v8i8", "u8")),
    )  # fmt: skip
    def add_pairs(a: Expr, b: Expr, lane: Expr) -> Expr:
        """Lay `a` and `b` end to end, and add neighbouring bytes. The sums wrap."""
        both = tir.vectorcombine(f"uint8x{2 * lanes}", a, b)
        return both[2 * lane] + both[2 * lane + 1]

    @_neon(
        [u8, u8], u8,
        _Spelling("tbl", "tbl1.v16i8") if bits == 128 else None,
        only_64_bits(_Spelling("vtbl", "vtbl1")),
    )  # fmt: skip
    def look_up(table: Expr, index: Expr, lane: Expr) -> Expr:
        """Look bytes up in a table. An index past its end gives zero."""
        return tir.select(index[lane] < lanes, table[index[lane]], 0)


for _signs in ("s", "u", "us"):
    _declare_dot(_signs, 128)
    _declare_dot(_signs, 64)
    _declare_matrix_product(_signs)
_declare_float_dot(128)
_declare_float_dot(64)
for _sign in "su":
    _declare_long_multiply(_sign)
    _declare_multiply_accumulate(_sign)
    _declare_long_pairwise(_sign, 8)
    _declare_long_pairwise(_sign, 16)
_declare_bytes(128)
_declare_bytes(64)


def _fixed_point(aarch64: str, arm: str, arm_llvm: str | None = None) -> Any:
    return _neon(
        ["int32x4"] * 2, "int32x4",
        _Spelling(aarch64, f"{aarch64}.v4i32", "s32"),
        _Spelling(arm, f"{arm_llvm or arm}.v4i32", "s32"),
    )  # fmt: skip


@_fixed_point("sqdmulh", "vqdmulh")
def _multiply_high(a: Expr, b: Expr, lane: Expr) -> Expr:
    """Multiply fractions of 31 bits, rounding down. Only -1 times -1 saturates."""
    return saturate(dot(a, b, lane, 1, "int64") >> 31, "int32")


@_fixed_point("sqrdmulh", "vqrdmulh")
def _multiply_high_rounding(a: Expr, b: Expr, lane: Expr) -> Expr:
    """Multiply fractions of 31 bits, rounding halves up. Only -1 times -1 saturates."""
    return saturate((dot(a, b, lane, 1, "int64") + 2**30) >> 31, "int32")


@_fixed_point("srshl", "vrshl", "vrshifts")
def _shift_rounding(a: Expr, shift: Expr, lane: Expr) -> Expr:
    """Shift left by the low byte of `shift`, or if that is negative right, rounding halves up."""
    count = shift[lane].astype("int8").astype("int32")
    last_bit_out = a[lane] >> (-count - 1) & 1
    return tir.select(count >= 0, a[lane] << count, (a[lane] >> -count) + last_bit_out)
