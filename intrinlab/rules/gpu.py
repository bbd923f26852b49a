"""The rules for OpenCL and CUDA. CUDA's maths functions have C's names, so it needs few."""

from __future__ import annotations

from intrinlab import tir
from intrinlab.rules.default import C_FUNCTIONS, c_name
from intrinlab.rules.registry import built_in_rule
from intrinlab.tir import Call, Expr
from intrinlab.tir.op import Primitive


def _primitive(call: Call, name: str, *args: Expr) -> Expr:
    return Call(call.dtype, Primitive(name, pure=False), args)


@built_in_rule("opencl", C_FUNCTIONS)
def opencl_overload(call: Call) -> Expr | None:
    if not call.dtype.is_float or call.dtype.computed_in or call.dtype.lanes > 1:
        return None
    return tir.call_pure_extern(call.dtype, c_name(call), *call.args)


@built_in_rule("opencl", "popcount")
def opencl_popcount(call: Call) -> Expr | None:
    is_word = call.dtype in ("int32", "uint32", "int64", "uint64")
    return tir.call_pure_extern(call.dtype, "popcount", *call.args) if is_word else None


@built_in_rule("cuda", "popcount")
def cuda_popcount(call: Call) -> Expr | None:
    name = {32: "__popc", 64: "__popcll"}.get(call.dtype.total_bits)
    if name is None or call.dtype.lanes > 1:
        return None
    return tir.call_pure_extern("int32", name, *call.args).astype(call.dtype)


@built_in_rule("opencl", "atomic_add")
def opencl_atomic_add(call: Call) -> Expr | None:
    return _primitive(call, "atomic_add", *call.args) if call.dtype in ("int32", "uint32") else None


@built_in_rule("cuda", "atomic_add")
def cuda_atomic_add(call: Call) -> Expr | None:
    exists = call.dtype in ("int32", "uint32", "uint64", "float32", "float64")
    return _primitive(call, "atomicAdd", *call.args) if exists else None


@built_in_rule("opencl", "barrier")
@built_in_rule("cuda", "barrier")
def gpu_barrier(call: Call) -> Expr:
    return _primitive(call, "barrier")


@built_in_rule("opencl", "prefetch")
@built_in_rule("cuda", "prefetch")
def gpu_prefetch(call: Call) -> Expr:
    """A GPU hides the wait for memory by running other threads, so the address is discarded."""
    return _primitive(call, "(void)", call.args[0])
