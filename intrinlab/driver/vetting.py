"""Tries intrinsics that we do not ship in a child process, since LLVM aborts on a wrong one."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any

from intrinlab import isa, tir
from intrinlab.backends.llvm.expressions import ExpressionWriter
from intrinlab.backends.llvm.writer import Value, memory_type_of, type_of
from intrinlab.errors import CompileError, Error
from intrinlab.isa.operands import uses_tiles
from intrinlab.passes.lower_intrinsics import count_hint, fit_integer
from intrinlab.targets import child
from intrinlab.targets.architectures import ARCHITECTURES, architecture_named_in
from intrinlab.targets.intrinsic_names import unknown_intrinsic
from intrinlab.targets.target import Target
from intrinlab.tir.dtype import FORMATS
from intrinlab.tir.op import LLVMIntrinsic, Op
from intrinlab.tir.operators import constant_value
from intrinlab.tir.rewrite import find, rewrite

_DTYPES = {x.llvm: name for name, x in FORMATS.items() if x.kind != "uint"}
# These compile and may pass a trial run, but make the kernel's behaviour undefined.
_UNSAFE = ("llvm.assume", "llvm.lifetime.", "llvm.stackrestore", "llvm.eh.", "llvm.coro.")
_SLOT_BYTES = 8192  # room for the widest vector


def unvetted_names(function: tir.Function) -> list[str]:
    return [op.name for op in _unvetted(function)]


def _unvetted(function: tir.Function) -> list[Op]:
    return [
        call.op
        for call in find(function.body, tir.Call)
        if (isinstance(call.op, LLVMIntrinsic) and not call.op.trusted)
        or (isinstance(call.op, isa.Instruction) and not (call.op.built_in or call.op.ptx))
    ]


def vet_intrinsics(function: tir.Function, target: Target) -> tir.Function:
    """Refuse calls that would abort, and reinterpret integers that only differ in their lanes."""
    doubtful = set(_unvetted(function))

    def vet(call: Any) -> tir.Expr | None:
        if not (isinstance(call, tir.Call) and call.op in doubtful):
            return None
        if uses_tiles(call.op):  # `vet_module` tries those
            return None
        if isinstance(call.op, isa.Instruction) and call.op.llvm_form:
            _vet_form(call.op.llvm_form(*call.args), call.args, target)
            return None
        if (problem := _problem(call, target)) is None:
            return None
        fitted = _fitted(call) if isinstance(call.op, LLVMIntrinsic) else None
        if fitted is None:
            raise CompileError(problem)
        if problem := _problem(fitted, target):
            raise CompileError(problem)
        return fit_integer(fitted, call.dtype)

    return function.with_body(rewrite(function.body, vet)) if doubtful else function


def _vet_form(form: tir.Expr, args: Sequence[tir.Expr], target: Target) -> None:
    """Its operands have been vetted already."""
    given = {call for arg in args for call in find(arg, tir.Call)}
    for call in find(form, tir.Call):
        is_new = isinstance(call.op, LLVMIntrinsic) and call not in given
        if is_new and (problem := _problem(call, target)):
            raise CompileError(problem)


def _fitted(call: tir.Call) -> tir.Call | None:
    """The call with the types that LLVM expects, if it differs only in how integers are split."""
    given = _types_of(call)
    expected = _signature(call.op.name, given)
    if expected is None or len(expected) != len(given) or tuple(expected) == given:
        return None
    result, *operands = (tir.as_dtype(_as_dtype(kind)) for kind in expected)
    try:
        fitted = tir.Call(result, call.op, tuple(map(fit_integer, call.args, operands)))
    except Error:
        return None
    fits = (
        list(_types_of(fitted)) == expected and fit_integer(fitted, call.dtype).dtype == call.dtype
    )
    return fitted if fits else None


def _types_of(call: tir.Call) -> tuple[str, ...]:
    return tuple(type_of(dtype) for dtype in (call.dtype, *(arg.dtype for arg in call.args)))


def vet_module(source: str, target: Target) -> None:
    """Compile a whole module in a child first, where LLVM is less well tried."""
    outcome = child.ask("compile_source", source=source, target=target.machine, run=None)
    if not outcome.survived or outcome.answer:
        reason = _first_line(outcome.answer or outcome.stderr)
        raise CompileError(f"LLVM cannot compile this kernel for the target {target}: {reason}")


def _first_line(text: str) -> str:
    lines = [line for line in text.splitlines() if line.strip() and "parsing error" not in line]
    if failed := re.search(r"Assertion .(.{1,200})", text):  # after a long path and a signature
        return f"a fault of its own, which shorter vectors may avoid ({failed[1]})"
    return lines[0].rpartition("error: ")[2][:200] if lines else "it crashed"


def _llvm_name(call: tir.Call) -> str:
    return str(call.op.llvm_name if isinstance(call.op, isa.Instruction) else call.op.name)


def _trial_source(call: tir.Call, variable: int | None = None) -> str:
    """A function that makes the call on zeroed memory, with the same constants but one."""
    writer = ExpressionWriter()
    out = writer.out
    memory = Value("ptr", "%memory")
    args = []
    for position, arg in enumerate(call.args):
        slot = out.field("i8", memory, position % 8 * _SLOT_BYTES)
        if constant_value(arg) is not None and position != variable:
            args.append(writer.value(arg))
        elif arg.dtype == "handle":
            args.append(slot)
        else:
            stored = memory_type_of(arg.dtype)
            loaded = out.value(stored, f"load {stored}, {slot}, align 1")
            args.append(out.convert("trunc", loaded, type_of(arg.dtype)))
    result = out.call(type_of(call.dtype), f"@{_llvm_name(call)}", *args)
    if result.type != "void":
        out.do(f"store volatile {result}, {memory}, align 1")
    out.do("ret void")
    return out.finish('void @trial(ptr %memory) "min-legal-vector-width"="512"')


@functools.cache
def _try(source: str, target: Target, run: bool) -> child.Outcome:
    entry = "trial" if run else None
    return child.ask("compile_source", source=source, target=target.machine, run=entry)


@functools.cache
def _signature(name: str, guesses: tuple[str, ...]) -> list[str] | None:
    return child.ask("find_signature", name=name, guesses=guesses).answer


def _problem(call: tir.Call, target: Target) -> str | None:
    name = _llvm_name(call)
    if name.startswith(_UNSAFE):
        return f"{name} can make a kernel's behaviour undefined, so it is not allowed"
    for dtype in (call.dtype, *(arg.dtype for arg in call.args)):
        if dtype.lanes.bit_count() != 1:
            return f"{name} cannot take or give {dtype}: expected a power of two of lanes"
    source = _trial_source(call)
    # An intrinsic that takes an address may need one that is aligned, or points at real data.
    run = target.runs_here and all(arg.dtype != "handle" for arg in call.args)
    outcome = _try(source, target, run)
    if outcome.survived and not outcome.answer:
        return _oversized_immediate(call, target)
    report = outcome.answer or outcome.stderr
    if "unknown intrinsic" in report:
        return unknown_intrinsic(name)
    if "running" in outcome.stderr:
        return f"{name} compiles, but a trial run of it on this CPU killed its process"
    given = _types_of(call)
    if "immarg" in report:
        operand = re.search(r"%t\.\d+ = \w+ (.+?),", report)
        kind = f" of type {_as_dtype(operand[1])}" if operand else ""
        return f"{name} takes an immediate{kind}: expected a constant there ({_first_line(report)})"
    expected = _signature(name, given)
    used = _describe(given)
    if expected is not None and tuple(expected) != given:
        others = "" if ".x86." in name else " or another of its overloads"
        wanted = f"{_describe(expected)}{others}"
        return f"{name} expects {wanted}, but was called as {used}{count_hint(call)}"
    if outcome.survived and "signature" in report:
        return f"{name} cannot be called as {used}{count_hint(call)}"
    return _explain_failure(call, source, target, used, report)


def _oversized_immediate(call: tir.Call, target: Target) -> str | None:
    """An x86 immediate is one byte, and LLVM would drop the other bits without a word."""
    name = _llvm_name(call)
    for position, arg in enumerate(call.args):
        oversized = ".x86." in name and isinstance(arg, tir.IntImm) and not -128 <= arg.value <= 255
        if oversized and "immarg" in (
            _try(_trial_source(call, position), target, False).answer or ""
        ):
            return f"{name} takes an immediate of one byte: expected 0 to 255, and found {arg}"
    return None


def _explain_failure(call: tir.Call, source: str, target: Target, used: str, report: str) -> str:
    name = _llvm_name(call)
    architecture = ARCHITECTURES.get(architecture_named_in(name) or "")
    for other in map(Target, architecture.rich_targets if architecture else ()):
        trial = _try(source, other, False)
        if other is not target and trial.survived and not trial.answer:
            is_declared = isinstance(call.op, isa.Instruction)
            other_way = ", or its feature in the declaration's needs=" if is_declared else ""
            return (
                f"{name} needs a CPU feature that the target {target} ({target.cpu}) lacks; "
                f'expected a target that has it, such as "{other}"{other_way}'
            )
    constants = [str(arg) for arg in call.args if isinstance(arg, tir.IntImm)]
    cause = f"an immediate ({', '.join(constants)}) is out of range, or " if constants else ""
    return (
        f"LLVM cannot compile {name} as {used} for the target {target}: {cause}the types "
        f"are wrong, or the CPU lacks a feature{count_hint(call)}. LLVM said: {_first_line(report)}"
    )


def _as_dtype(llvm_type: str) -> str:
    lanes, _, element = llvm_type.strip("<>").rpartition(" x ")
    scalar = _DTYPES.get(element, element)
    return f"{scalar}x{lanes}" if lanes else scalar


def _describe(types: Sequence[str]) -> str:
    result, *operands = map(_as_dtype, types)
    return f"({', '.join(operands)}) -> {result}"
