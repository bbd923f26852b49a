"""The classic Arm dot products, and the bit-serial popcount. `arch` is "aarch64" or "arm"."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import intrinlab as il
from intrinlab import isa, te, tir
from intrinlab.errors import check_choice, check_integer
from intrinlab.kernels.microkernels.dot import declared, dot_from
from intrinlab.tir import Expr


def _instruction(arch: str, aarch64: str, arm: str) -> isa.Instruction:
    check_choice("arch", arch, ("aarch64", "arm"))
    return declared(aarch64 if arch == "aarch64" else arm)


def _dot(mnemonic: str, bits: int) -> isa.Instruction:
    if not isinstance(bits, int) or bits not in (64, 128):
        raise il.ArgumentValueError(f"bits must be 64 or 128, not {bits!r}")
    return declared(f"{mnemonic}_{bits}")


def dot_4x4_i8_i8_i32_sdot(bits: int = 128) -> te.TensorIntrin:
    """`sdot`: exact, in one instruction, or with `bits=64` in two.

    >>> kernels.microkernels.dot_4x4_i8_i8_i32_sdot()
    dot_4x4_i8_i8_i32_sdot(data: int8[4], weights: int8[4, 4], out: int32[4])...
    """
    return dot_from("dot_4x4_i8_i8_i32_sdot", 4, "int8", _dot("sdot", bits))


def dot_4x4_u8_u8_i32_udot(bits: int = 128) -> te.TensorIntrin:
    """`udot`, for unsigned bytes: exact, in one instruction, or with `bits=64` in two.

    >>> kernels.microkernels.dot_4x4_u8_u8_i32_udot()
    dot_4x4_u8_u8_i32_udot(data: uint8[4], weights: uint8[4, 4], out: int32[4])...
    """
    return dot_from("dot_4x4_u8_u8_i32_udot", 4, "uint8", _dot("udot", bits))


def dot_4x2_i8_i8_i32_neon(arch: str = "aarch64", *, unsigned: bool = False) -> te.TensorIntrin:
    """A widening multiply and a pairwise accumulate: exact on every CPU with NEON.

    `arch` is "aarch64" or "arm". With `unsigned`, both operands are uint8.

    >>> kernels.microkernels.dot_4x2_i8_i8_i32_neon("arm")
    dot_4x2_i8_i8_i32_neon(data: int8[2], weights: int8[4, 2], out: int32[4])...
    """
    sign, dtype = ("u", "uint8") if unsigned else ("s", "int8")
    multiply = _instruction(arch, f"{sign}mull_{sign}8_128", f"vmull_{sign}8_128")
    accumulate = _instruction(arch, f"{sign}adalp_{sign}16_128", f"vpadal_{sign}16_128")
    return dot_from("dot_4x2_i8_i8_i32_neon", 4, dtype, multiply, accumulate)


def add_tree(arch: str, totals: Expr, rows: Sequence[Expr]) -> Expr:
    """Add the set bits in each of eight rows of 8 or 16 bytes to a lane of uint16 `totals`.

    The counts are widened as they are, before any shift: a byte holds 64 of them, but not 64 * 4.
    """
    bits = rows[0].dtype.total_bits
    counts = [_instruction(arch, f"cnt_{bits}", f"vcnt_{bits}")(row) for row in rows]
    if arch == "arm" and bits == 128:  # ARMv7 adds pairs only in 64-bit registers
        counts = [row[:8] + row[8:] for row in counts]
        bits = 64
    add_pairs = _instruction(arch, f"addp_u8_{bits}", "vpadd_u8_64")
    while len(counts) * bits > 128:  # until two bytes are left of each row
        counts = [add_pairs(a, b) for a, b in zip(counts[::2], counts[1::2], strict=True)]
    accumulate = _instruction(arch, "uadalp_u8_128", "vpadal_u8_128")
    return accumulate(totals, tir.vectorcombine("uint8x16", *counts))


def popcount_8xk_u8_u8_i32_neon(
    k: int = 16,
    arch: str = "aarch64",
    *,
    a_bits: int = 1,
    w_bits: int = 1,
    plus_minus: bool = False,
) -> te.TensorIntrin:
    """The dot products of `8 * k` bit-packed values with eight rows of weights. `k` is 8 or 16.

    `data` is `[a_bits, k]` and `weights` is `[w_bits, 8, k]`, and each output is the sum of
    `popcount(weights[i] & data[j]) << (i + j)`. With `plus_minus` a weight's bit means -1 or +1, so
    `popcount(~weights[i] & data[j])` is taken off. The planes may lie any distance apart. `arch` is
    "aarch64" or "arm".

    >>> kernels.microkernels.popcount_8xk_u8_u8_i32_neon(8, a_bits=2)
    popcount_8xk_u8_u8_i32_neon(weights: uint8[1, 8, 8]..., data: uint8[2, 8]..., out: int32[8])...
    """
    if not isinstance(k, int) or k not in (8, 16):
        raise il.ArgumentValueError(f"k must be 8 or 16, not {k!r}")
    a_bits, w_bits = check_integer("a_bits", a_bits, 1, 8), check_integer("w_bits", w_bits, 1, 8)
    data = te.placeholder((a_bits, k), "uint8", "data")
    weights = te.placeholder((w_bits, 8, k), "uint8", "weights")
    i, j, byte = (te.reduce_axis((0, n), x) for n, x in ((w_bits, "i"), (a_bits, "j"), (k, "k")))

    def term(row: Expr) -> Expr:
        w, x = weights[i, row, byte], data[j, byte]
        count = tir.popcount(w & x).astype("int32")
        count -= tir.popcount(~w & x).astype("int32") if plus_minus else 0
        return te.sum(count << (i + j).astype("int32"), axis=[i, j, byte])

    def implement(ins: list[tir.Buffer], outs: list[tir.Buffer]) -> tuple[tir.Stmt, ...]:
        zero = total = tir.const(0, "int32x8")
        for i, j in itertools.product(range(w_bits), range(a_bits)):
            x = ins[1].vload([j, 0], f"uint8x{k}")
            rows = [ins[0].vload([i, row, 0], x.dtype) & x for row in range(8)]
            count = add_tree(arch, tir.const(0, "uint16x8"), rows).astype("int32")
            if plus_minus:  # the bits of `x` that did not meet a one met a zero
                count = 2 * count - tir.reduce_sum(tir.popcount(x)).astype("int32")
            total += count << i + j
        values = total, zero, outs[0].vload([0], zero.dtype) + total
        return tuple(outs[0].vstore([0], value) for value in values)

    binds = {
        x: tir.decl_buffer(x.shape, x.dtype, x.name, strides=[te.var("plane"), *x.strides[1:]])
        for x in (data, weights)
    }
    out = te.compute((8,), term, "out")
    return te.decl_tensor_intrin(out.op, implement, "popcount_8xk_u8_u8_i32_neon", binds)
