"""What a `Call` calls: a named intrinsic, an LLVM intrinsic or an external function."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from intrinlab.errors import ArgumentTypeError, ArgumentValueError, check_type
from intrinlab.tir.dtype import BOOL, HANDLE, INDEX, SCALABLE, VOID, DType, as_dtype
from intrinlab.tir.expr import IntImm
from intrinlab.tir.node import Expr

if TYPE_CHECKING:
    from intrinlab.tir.function import Function


@dataclass(frozen=True)
class Op:
    """A named intrinsic, which a lowering rule turns into something that a target can run."""

    name: str
    pure: bool = True
    elementwise: bool = True  # lane i of the result depends only on lane i of each argument
    threads: int = field(default=1, kw_only=True)  # that make one call together: a warp's, or one

    def check(self, dtype: DType, args: Sequence[Expr]) -> None:
        """Refuse a call with the wrong types."""


@dataclass(frozen=True)
class ExternFunction(Op):
    """A C function, supplied by `externs=` or found in the running process."""

    elementwise: bool = False

    def check(self, dtype: DType, args: Sequence[Expr]) -> None:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", self.name):
            raise ArgumentValueError(f"name must be that of a C function, not {self.name!r}")
        for used in (dtype, *(arg.dtype for arg in args)):
            if used.lanes > 1 or used.computed_in:
                raise ArgumentTypeError(
                    f"the C function {self.name} cannot take or return {used}: "
                    "pass scalars, or the address of the data"
                )


@dataclass(frozen=True)
class LLVMIntrinsic(Op):
    """One of LLVM's own. Unless `trusted`, it is tried in a child process before it is compiled."""

    pure: bool = False
    elementwise: bool = False
    trusted: bool = False

    def check(self, dtype: DType, args: Sequence[Expr]) -> None:
        check_llvm_name(self.name)


@dataclass(frozen=True)
class Primitive(Op):
    """Something that one back end writes out itself, such as LLVM's `atomicrmw`."""

    elementwise: bool = False


@dataclass(frozen=True, kw_only=True)
class Subroutine(Op):
    """Loops that are compiled once for all calls. `function` has a buffer for each operand, and
    last for the result."""

    elementwise: bool = False
    function: Function


def check_llvm_name(name: str) -> None:
    check_type("the LLVM name", name, str, "a string")
    if not re.fullmatch(r"llvm(\.[A-Za-z0-9_]+)+", name):
        raise ArgumentValueError(
            f"an LLVM intrinsic has a name such as 'llvm.x86.avx2.pmadd.wd', not {name!r}"
        )
    if re.search(r"\.nxv\d|^llvm\.(aarch64\.s[vm]e\.(?!cnts?[bhwd]$)|riscv\.v(?!setvli))", name):
        raise ArgumentValueError(f"{name} cannot be used: {SCALABLE}")


@dataclass(frozen=True)
class BuiltIn(Op):
    """An intrinsic that the interpreter and every back end know."""

    usage: str = ""
    # Gives the result's dtype, or None where the arguments do not fit `usage`.
    result: Callable[..., DType | None] = lambda: None
    arity: int = 1

    def result_dtype(self, args: Sequence[Expr]) -> DType:
        dtype = self.result(*args) if len(args) == self.arity else None
        if dtype is None:
            found = ", ".join(arg.dtype for arg in args)
            raise ArgumentTypeError(f"{self.name} takes {self.usage}, not ({found})")
        return dtype

    def check(self, dtype: DType, args: Sequence[Expr]) -> None:
        expected = self.result_dtype(args)
        if dtype != expected:
            raise ArgumentTypeError(f"{self.name} gives {expected} here, not {dtype}")


BUILT_INS: dict[str, BuiltIn] = {}


def _lanewise(names: str, kinds: str, arity: int = 1) -> None:
    def result(first: Expr, *rest: Expr) -> DType | None:
        fits = first.dtype.kind in kinds.split() and all(x.dtype == first.dtype for x in rest)
        return first.dtype if fits else None

    values = "value" if arity == 1 else "values of one dtype"
    usage = f"{arity} {' or '.join(kinds.split())} {values}"
    for name in names.split():
        BUILT_INS[f"tir.{name}"] = BuiltIn(f"tir.{name}", True, True, usage, result, arity)


def _special(
    name: str, arity: int, usage: str, result: Callable[..., DType | None], pure: bool = True
) -> None:
    BUILT_INS[f"tir.{name}"] = BuiltIn(f"tir.{name}", pure, False, usage, result, arity)


def _reduced(*kinds: str) -> Callable[[Expr], DType | None]:
    return lambda x: x.dtype.scalar if x.dtype.lanes > 1 and x.dtype.kind in kinds else None


def _scaled(x: Expr, exponent: Expr) -> DType | None:
    fits = x.dtype.is_float and exponent.dtype == as_dtype("int32").with_lanes(x.dtype.lanes)
    return x.dtype if fits else None


def _mask_bits(mask: Expr) -> DType | None:
    fits = mask.dtype.kind == "bool" and 1 < mask.dtype.lanes <= 64
    return as_dtype("uint64") if fits else None


def _compressed(values: Expr, mask: Expr) -> DType | None:
    fits = values.dtype.lanes > 1 and mask.dtype == BOOL.with_lanes(values.dtype.lanes)
    return values.dtype if fits and values.dtype.kind != "bool" else None


def _atomic(address: Expr, value: Expr) -> DType | None:
    from intrinlab.tir.buffer import AddressOf

    fits = isinstance(address, AddressOf) and address.buffer.dtype.scalar == value.dtype
    return value.dtype if fits and value.dtype != BOOL and not value.dtype.computed_in else None


def _prefetched(address: Expr, *hints: Expr) -> DType | None:
    limits = zip(hints, (1, 3, 1), strict=True)
    fits = all(isinstance(hint, IntImm) and 0 <= hint.value <= top for hint, top in limits)
    return VOID if fits and address.dtype == HANDLE else None


_lanewise("exp exp2 log log2 log10 sqrt sin cos tan tanh sigmoid floor ceil round trunc", "float")
_lanewise("log1p rsqrt erf asin acos atan sinh cosh asinh acosh atanh", "float")
_lanewise("pow fmod copysign floordiv floormod atan2 hypot nextafter", "float", 2)
BUILT_INS["tir.ldexp"] = BuiltIn("tir.ldexp", True, True, "a float and an int32", _scaled, 2)
_lanewise("fma", "float", 3)
_lanewise("q_multiply_shift", "int", 4)
_lanewise("abs fence", "int uint float")
_lanewise("popcount count_leading_zeros count_trailing_zeros", "int uint")
for _name in ("reduce_sum", "reduce_min", "reduce_max"):
    _special(_name, 1, "a vector of numbers", _reduced("int", "uint", "float"))
for _name in ("any_lane", "all_lanes"):
    _special(_name, 1, "a vector of bools", _reduced("bool"))
_special("mask_to_bits", 1, "a vector of up to 64 bools", _mask_bits)
_special("compress", 2, "a vector of numbers and a mask of as many lanes", _compressed)
_special(
    "atomic_add", 2, "address_of(an element) and a value of its dtype (not bool or a 16-bit float)",
    _atomic, pure=False,
)  # fmt: skip
_special(
    "prefetch", 4, "an address and the constants rw (0 or 1), locality (0 to 3) and cache (0 or 1)",
    _prefetched, pure=False,
)  # fmt: skip
_special("barrier", 0, "no arguments", lambda: VOID, pure=False)
_special("context_id", 0, "no arguments", lambda: INDEX)


def as_op(op: Any) -> Op:
    """Return the op that a name stands for. An unknown name is a user's own intrinsic."""
    if isinstance(op, Op):
        return op
    check_type("name", op, str, "a string")
    return BUILT_INS.get(op) or Op(op)
