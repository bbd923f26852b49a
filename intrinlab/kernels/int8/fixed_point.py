"""Scales int32 values by `multiplier * 2**(shift - 31)`, in IR, with each of three roundings.

"single" rounds the exact product once, halves up. The others first round the product to 32 bits
and then round again as they shift right: "neon" halves up, and "tflite" halves away from zero.
Those two shift left in 32 bits, which wraps.
"""

from __future__ import annotations

import intrinlab as il
from intrinlab import tir
from intrinlab.kernels.microkernels.dot import declared
from intrinlab.tir import Call, Expr

ROUNDINGS = ("single", "neon", "tflite")
# These are intrinsics, so that each target can have a rule for whole vectors.
_SCALE_DOWN, _MULTIPLY_HIGH = "kernels.scale_down", "kernels.multiply_high"
_SATURATE = "kernels.saturate"
_NEON = {"aarch64": ("sqdmulh", "sqrdmulh", "srshl"), "arm": ("vqdmulh", "vqrdmulh", "vrshl")}


def scale_in_64_bits(x: Expr, multiplier: Expr, shift: Expr, rounding: str) -> Expr:
    """The definition, for any operands. The int64 result may not fit in 32 bits."""
    if rounding == "single":
        return _round_right(x.astype("int64") * multiplier, 31 - shift)
    product = _round_right((x << tir.max(shift, 0)).astype("int64") * multiplier, 31)
    if rounding == "tflite":
        product -= ((product < 0) & (shift < 0)).astype("int64")
    return _round_right(tir.min(product, 2**31 - 1), tir.max(-shift, 0))


def _round_right(value: Expr, count: Expr | int) -> Expr:
    count = tir.const(63, "int64") & count  # the mask spares a test for a count that is too long
    return (value + (1 << count >> 1)) >> count


def scale_by_high_half(x: Expr, multiplier: Expr, shift: Expr, zero_point: Expr) -> Expr:
    """The "single" rounding plus a zero point up to 255, for a shift from -22 to -2.

    The half that rounds then lies in the product's high 32 bits, with room for the zero point.
    """
    high = tir.call_intrin(x.dtype, _MULTIPLY_HIGH, x, multiplier)
    count = ~shift & 31
    return (high + ((2 * zero_point + 1) << count >> 1)) >> count


def scale_down(x: Expr, multiplier: Expr, shift: Expr, rounding: str) -> Expr:
    """Any rounding as an int32, for a negative shift and a multiplier that is not negative."""
    return tir.call_intrin(x.dtype, _SCALE_DOWN, x, multiplier, shift, ROUNDINGS.index(rounding))


def saturate(x: Expr, dtype: str) -> Expr:
    """The value of `dtype` that is nearest to `x`."""
    return tir.call_intrin(tir.as_dtype(dtype).with_lanes(x.dtype.lanes), _SATURATE, x)


@il.register_intrin_lowering(_SATURATE, "default", level=0)
def _saturate_by_clipping(call: Call) -> Expr:
    least, most = call.dtype.limits
    return tir.min(tir.max(call.args[0], least), most).astype(call.dtype)


@il.register_intrin_lowering(_SATURATE, "llvm.x86", level=0)
def _saturate_with_packs(call: Call) -> Expr | None:
    """Four instructions turn four registers into one of bytes, where LLVM would take fifteen."""
    (x,) = call.args
    name = {"int8x64": "packsswb_512", "uint8x64": "packuswb_512"}.get(call.dtype)
    if not (name and x.dtype == "int32x64" and il.Target.current().has("avx512bw")):
        return None
    to_words, to_bytes = declared("packssdw_512"), declared(name)
    a, b, c, d = (x[start : start + 16] for start in range(0, 64, 16))
    fours = tir.reinterpret("int32x16", to_bytes(to_words(a, b), to_words(c, d)))
    # Packing works within each 16-byte block, which leaves the groups of four transposed.
    return tir.reinterpret(call.dtype, fours[[i % 4 * 4 + i // 4 for i in range(16)]])


def _operands(call: Call) -> tuple[Expr, Expr, Expr, str]:
    x, multiplier, shift, rounding = call.args
    return x, multiplier, shift, ROUNDINGS[rounding[0]]


@il.register_intrin_lowering(_SCALE_DOWN, "default", level=0)
def _scale_down_wide(call: Call) -> Expr:
    return scale_in_64_bits(*_operands(call)).astype(call.dtype)


@il.register_intrin_lowering(_MULTIPLY_HIGH, "default", level=0)
def _multiply_wide(call: Call) -> Expr:
    return (call.args[0].astype("int64") * call.args[1] >> 32).astype(call.dtype)


def _high_halves(x: Expr, y: Expr, add_low: Expr, add_high: Expr) -> Expr:
    """`pmuldq` multiplies the low halves of 64-bit lanes, so even and odd lanes take turns."""
    lanes = x.dtype.lanes

    def pairs(low: Expr, high: Expr, first: int) -> Expr:
        order = [lane + lanes * part for lane in range(first, lanes, 2) for part in (0, 1)]
        return tir.reinterpret(f"int64x{lanes // 2}", tir.Shuffle((low, high), tuple(order)))

    def products(first: int) -> Expr:
        a, b = (pairs(operand, operand, first) << 32 >> 32 for operand in (x, y))
        return tir.reinterpret(x.dtype, a * b + pairs(add_low, add_high, first))

    return tir.reinterpret(x.dtype, pairs(products(0), products(1), 1))


@il.register_intrin_lowering(_MULTIPLY_HIGH, "llvm.x86", level=0)
def _multiply_with_pmuldq(call: Call) -> Expr | None:
    zero = tir.const(0, call.dtype)
    return None if call.dtype.lanes % 2 else _high_halves(call.args[0], call.args[1], zero, zero)


@il.register_intrin_lowering(_SCALE_DOWN, "llvm.x86", level=0)
def _scale_down_with_pmuldq(call: Call) -> Expr | None:
    """Every rounding is one addition to the product, whose high half holds all that is kept."""
    x, multiplier, shift, rounding = _operands(call)
    count = ~shift & 31
    half = (1 << count) + (x >> 31 if rounding == "tflite" else 0)  # in units of 2**31
    low = half << 31 | (0 if rounding == "single" else 2**30)
    return None if call.dtype.lanes % 2 else _high_halves(x, multiplier, low, half >> 1) >> count


def _scale_down_with_neon(call: Call) -> Expr:
    x, multiplier, shift, rounding = _operands(call)
    cut, rounded, shift_right = _NEON[il.Target.current().arch]
    # Bits that are only cut off cannot move a half, so "single" needs no more than the high ones.
    product = _in_registers(cut if rounding == "single" else rounded, x, multiplier)
    product += x >> 31 if rounding == "tflite" else 0
    return _in_registers(shift_right, product, shift)


for _arch in _NEON:
    il.register_intrin_lowering(_SCALE_DOWN, f"llvm.{_arch}", f=_scale_down_with_neon, level=0)


def _in_registers(mnemonic: str, *operands: Expr) -> Expr:
    """Apply a four-lane instruction to any number of lanes."""
    instruction = declared(f"{mnemonic}_s32_128")
    lanes = operands[0].dtype.lanes
    groups = [[min(start + i, lanes - 1) for i in range(4)] for start in range(0, lanes, 4)]
    parts = [instruction(*(operand[group] for operand in operands)) for group in groups]
    return tir.vectorcombine(f"int32x{4 * len(parts)}", *parts)[:lanes]


def q_multiply_shift_neon(call: Call) -> Expr | None:
    """A rule for "tir.q_multiply_shift" on "llvm.aarch64": `sqrdmulh` and then `srshl`.

    It rounds twice, so it is not the default: after a right shift by n, one result in 2**(n + 1) is
    too high by one, and a left shift wraps. It takes scalars and vectors alike, so that the
    schedule does not change the answer, and declines any `q` but 31. It returns what replaces
    `call`, or None.

    >>> rule = kernels.q_multiply_shift_neon
    >>> x = te.var("x", "int32")
    >>> "sqrdmulh" in str(rule(tir.q_multiply_shift(x, 2**30, 31, -1)))
    True
    """
    x, y, q, s = call.args
    if not (isinstance(q[0], tir.IntImm) and int(q[0]) == 31) or call.dtype.scalar != "int32":
        return None
    product = _in_registers("sqrdmulh", x << tir.max(s, 0), y)
    return _in_registers("srshl", product, tir.min(s, 0))
