"""The rules for LLVM targets: its own intrinsics, which become one instruction where they can."""

from __future__ import annotations

from typing import Any

from intrinlab import tir
from intrinlab.rules.default import short_name
from intrinlab.rules.registry import built_in_rule
from intrinlab.targets.target import Target
from intrinlab.tir import Call, Expr
from intrinlab.tir.op import LLVMIntrinsic, Primitive
from intrinlab.tir.operators import as_expr

_FLOAT = {
    "sqrt": "sqrt", "floor": "floor", "ceil": "ceil", "trunc": "trunc", "round": "rint",
    "abs": "fabs", "copysign": "copysign", "fma": "fma", "fence": "arithmetic.fence",
}  # fmt: skip
_REDUCTIONS = {"any_lane": "or", "all_lanes": "and", "reduce_sum": "add"}


def _llvm(call: Call, name: str, *extra: Any) -> Expr:
    op = LLVMIntrinsic(f"llvm.{name}", pure=call.op.pure, trusted=True)
    return Call(call.dtype, op, (*call.args, *map(as_expr, extra)))


def _is_padded(call: Call) -> bool:
    """Whether LLVM will see extra lanes, which an operation across lanes would take in."""
    return call.args[0].dtype.lanes.bit_count() != 1


@built_in_rule("llvm", " ".join(_FLOAT))
def llvm_float_intrinsic(call: Call) -> Expr | None:
    wide = call.dtype.is_float and not call.dtype.computed_in
    return _llvm(call, _FLOAT[short_name(call)]) if wide else None


@built_in_rule("llvm", "popcount")
def llvm_ctpop(call: Call) -> Expr:
    return _llvm(call, "ctpop")


@built_in_rule("llvm", "count_leading_zeros count_trailing_zeros")
def llvm_count_zeros(call: Call) -> Expr:
    zero_is_undefined = False
    return _llvm(call, "ctlz" if "leading" in call.op.name else "cttz", zero_is_undefined)


@built_in_rule("llvm", "any_lane all_lanes reduce_sum reduce_min reduce_max")
def llvm_integer_reduction(call: Call) -> Expr | None:
    if call.dtype.is_float or _is_padded(call):
        return None
    name = short_name(call)
    sign = "s" if call.dtype.kind == "int" else "u"
    return _llvm(call, f"vector.reduce.{_REDUCTIONS.get(name, sign + name[-3:])}")


@built_in_rule("llvm", "compress")
def llvm_compress(call: Call) -> Expr | None:
    # LLVM 22 aborts on floats and on short vectors, and miscompiles one that it has to split.
    dtype = call.dtype
    values, mask = call.args
    target = Target.current()
    widest = target.vector_bits if target.has("avx512bw") else min(target.vector_bits, 256)
    if _is_padded(call) or not 128 <= dtype.total_bits <= widest:
        return None
    if dtype.is_float:
        bits = tir.reinterpret(f"int{dtype.bits}x{dtype.lanes}", values)
        return tir.reinterpret(dtype, tir.compress(bits, mask))
    return _llvm(call, "experimental.vector.compress", tir.const(0, call.dtype))


@built_in_rule("llvm", "mask_to_bits")
def llvm_bitcast(call: Call) -> Expr | None:
    return None if _is_padded(call) else Call(call.dtype, Primitive("mask_bitcast"), call.args)


@built_in_rule("llvm", "prefetch")
def llvm_prefetch(call: Call) -> Expr:
    address, *hints = call.args
    constants = [tir.const(int(hint), "int32") for hint in hints]
    return _llvm(Call(call.dtype, call.op, (address, *constants)), "prefetch")


@built_in_rule("llvm", "atomic_add")
def llvm_atomicrmw(call: Call) -> Expr:
    return Call(call.dtype, Primitive("atomicrmw", pure=False), call.args)
