"""The rules for C, where the default ones leave something to the compiler's built-ins."""

from __future__ import annotations

from intrinlab.rules.registry import built_in_rule
from intrinlab.tir import Call, Expr
from intrinlab.tir.op import Primitive


@built_in_rule("c", "prefetch")
def c_prefetch(call: Call) -> Expr:
    return Call(call.dtype, Primitive("__builtin_prefetch", pure=False), call.args[:3])


@built_in_rule("c", "atomic_add")
def c_atomic_add(call: Call) -> Expr:
    return Call(call.dtype, Primitive("atomic_add", pure=False), call.args)
