"""The instructions of NVIDIA's GPUs.

The dtypes are one thread's. A warp instruction's meaning sees the values of all 32 threads, end to
end: lane `thread * values + v` is value `v` of that thread.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from intrinlab import tir
from intrinlab.isa.declaration import instruction
from intrinlab.isa.meanings import dot
from intrinlab.tir import Expr
from intrinlab.tir.launch import WARP

_DTYPES = {
    "u8": "uint8", "s8": "int8", "u32": "uint32", "s32": "int32",
    "f16": "float16", "bf16": "bfloat16", "f32": "float32",
}  # fmt: skip
_ALL_THREADS = "0xffffffff"


def _declare_dp4a(a_type: str, b_type: str) -> None:
    @instruction(
        ptx=f"dp4a.{a_type[0]}32.{b_type[0]}32 $result, $a, $b, $acc;",
        operands=["int32", f"{_DTYPES[a_type]}x4", f"{_DTYPES[b_type]}x4"], result="int32",
        needs="sm_61", name=f"dp4a_{a_type}_{b_type}",
    )  # fmt: skip
    def dp4a(acc: Expr, a: Expr, b: Expr, lane: Expr) -> Expr:
        """Multiply four pairs of bytes, and add them to a 32-bit total."""
        return acc[lane] + dot(a, b, lane, 4)


@instruction(
    ptx="prmt.b32 $result, $a, $b, $selectors;",
    operands=["uint8x4", "uint8x4", "uint32"], result="uint8x4",
)  # fmt: skip
def prmt(a: Expr, b: Expr, selectors: Expr, lane: Expr) -> Expr:
    """Pick four of eight bytes, each by four bits. The top bit fills the byte with its sign."""
    selector = selectors >> (4 * lane).astype("uint32")
    position = (selector & 3).astype("int64")
    byte = tir.select(selector & 4 == 0, a[position], b[position])
    return tir.select(selector & 8 == 0, byte, (byte >> 7) * 255)


def _or_own(source: Expr, lane: Expr) -> Expr:
    return tir.select((source >= 0) & (source < WARP), source, lane)


def _five_bits(number: Expr) -> Expr:
    return (number & 31).astype("int64")


def _declare_shuffles(suffix: str) -> None:
    def shuffle(name: str, mode: str, second: str, clamp: int = WARP - 1) -> Callable[..., Any]:
        return instruction(
            ptx=f"shfl.sync.{mode}.b32 $result, $value, ${second}, {clamp}, {_ALL_THREADS};",
            operands=[_DTYPES[suffix], "int32"], result=_DTYPES[suffix],
            warp=True, name=f"shfl_{name}_{suffix}",
        )  # fmt: skip

    @shuffle("idx", "idx", "source")
    def by_number(value: Expr, source: Expr, lane: Expr) -> Expr:
        """Take the value of the thread `source`, modulo 32."""
        return value[_five_bits(source[lane])]

    @shuffle("up", "up", "delta", clamp=0)
    def up(value: Expr, delta: Expr, lane: Expr) -> Expr:
        """Take the value of the thread `delta` before. The first threads keep their own."""
        return value[_or_own(lane - _five_bits(delta[lane]), lane)]

    @shuffle("down", "down", "delta")
    def down(value: Expr, delta: Expr, lane: Expr) -> Expr:
        """Take the value of the thread `delta` after. The last threads keep their own."""
        return value[_or_own(lane + _five_bits(delta[lane]), lane)]

    @shuffle("xor", "bfly", "flip")
    def butterfly(value: Expr, flip: Expr, lane: Expr) -> Expr:
        """Take the value of the thread whose number differs in the bits of `flip`."""
        return value[lane ^ _five_bits(flip[lane])]


@instruction(
    ptx=f"{{ .reg .pred p; setp.ne.u32 p, $vote, 0; "
    f"vote.sync.ballot.b32 $result, p, {_ALL_THREADS}; }}",
    operands=["bool"], result="uint32", warp=True,
)  # fmt: skip
def ballot(vote: Expr, lane: Expr) -> Expr:
    """Give every thread a word whose bit `t` is the vote of thread `t`."""
    return tir.mask_to_bits(vote).astype("uint32")


def _declare_ldmatrix(count: int) -> None:
    @instruction(
        ptx=f"ldmatrix.sync.aligned.m8n8.x{count}.shared.b16 {{$result}}, [$row];",
        operands=["uint32x4"], result=f"uint32x{count}",
        needs="sm_75", warp=True, name=f"ldmatrix_x{count}",
    )  # fmt: skip
    def ldmatrix(row: Expr, lane: Expr) -> Expr:
        """Deal out matrices of 8 rows of 4 words from shared memory, a word of each to a thread.

        Each thread names one row: threads 0 to 7 those of the first matrix, and so on.
        """
        return row[lane % count * WARP + lane // count]


def _declare_mma(rows: int, depth: int, a_type: str, b_type: str, needs: str) -> None:
    """The matrices are `rows` × `depth`, 8 × `depth`, and for the totals `rows` × 8."""
    is_integer = a_type.endswith("8")
    total = "s32" if is_integer else "f32"
    in_register = 4 if is_integer else 2
    a_values = rows * depth // WARP
    b_values = 8 * depth // WARP
    totals = rows * 8 // WARP

    def row_of(matrix: Expr, row: Expr, values: int, groups: int) -> list[Expr]:
        """Four threads share a row. Their registers go down the `groups` of 8 rows, then along."""
        first = row % 8 * (4 * values) + row // 8 * in_register
        elements = []
        for k in range(depth):
            register, thread = divmod(k // in_register, 4)
            place = thread * values + register * groups * in_register + k % in_register
            elements.append(matrix[first + place].astype(_DTYPES[total]))
        return elements

    @instruction(
        ptx=f"mma.sync.aligned.m{rows}n8k{depth}.row.col.{total}.{a_type}.{b_type}.{total} "
        "{$result}, {$a}, {$b}, {$acc};",
        operands=[
            f"{_DTYPES[total]}x{totals}",
            f"{_DTYPES[a_type]}x{a_values}", f"{_DTYPES[b_type]}x{b_values}",
        ],
        result=f"{_DTYPES[total]}x{totals}", needs=needs, warp=True,
        name=f"mma_m{rows}n8k{depth}_{a_type}" + (f"_{b_type}" if is_integer else ""),
    )  # fmt: skip
    def mma(acc: Expr, a: Expr, b: Expr, lane: Expr) -> Expr:
        """Multiply a matrix by the transpose of another on a tensor core, and add to a third."""
        thread = lane // totals
        m = thread // 4 + lane % totals // 2 * 8
        n = thread % 4 * 2 + lane % 2
        pairs = zip(row_of(a, m, a_values, rows // 8), row_of(b, n, b_values, 1), strict=True)
        return sum((left * right for left, right in pairs), acc[lane])


for _a, _b in itertools.product(("u8", "s8"), repeat=2):
    _declare_dp4a(_a, _b)
    _declare_mma(8, 16, _a, _b, needs="sm_75")
    _declare_mma(16, 32, _a, _b, needs="sm_80")
_declare_mma(16, 8, "f16", "f16", needs="sm_75")
_declare_mma(16, 16, "f16", "f16", needs="sm_80")
_declare_mma(16, 16, "bf16", "bf16", needs="sm_80")
for _suffix in ("s32", "u32", "f32"):
    _declare_shuffles(_suffix)
for _count in (1, 2, 4):
    _declare_ldmatrix(_count)
