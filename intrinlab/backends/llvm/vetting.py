"""Tries intrinsics that we do not ship in a child process, since LLVM aborts on a wrong one."""

from __future__ import annotations

import functools
import re

from intrinlab import isa, tir
from intrinlab.backends.llvm.expressions import ExpressionWriter
from intrinlab.backends.llvm.writer import Value, memory_type_of, type_of
from intrinlab.errors import CompileError
from intrinlab.llvm import child
from intrinlab.llvm.names import similar_intrinsics
from intrinlab.passes.lower_intrinsics import count_hint
from intrinlab.target import Target
from intrinlab.tir.op import LLVMIntrinsic
from intrinlab.tir.operators import constant_value
from intrinlab.tir.rewrite import find

_ELEMENTS = {
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "i1": "bool",
    "ptr": "handle",
}
# These compile and may pass a trial run, but make the kernel's behaviour undefined.
_UNSAFE = ("llvm.assume", "llvm.lifetime.", "llvm.stackrestore", "llvm.eh.", "llvm.coro.")
_SLOT_BYTES = 8192  # room for the widest vector


def unvetted_calls(function: tir.Function) -> list[tir.Call]:
    return [
        call
        for call in find(function.body, tir.Call)
        if (isinstance(call.op, LLVMIntrinsic) and not call.op.trusted)
        or (isinstance(call.op, isa.Instruction) and not call.op.built_in)
    ]


def vet_intrinsics(function: tir.Function, target: Target) -> None:
    for call in unvetted_calls(function):
        if problem := _problem(call, target):
            raise CompileError(problem)


def vet_module(source: str, target: Target) -> None:
    """Compile a whole module in a child first, for a target whose options a user chose."""
    outcome = child.ask("compile_source", source=source, target=target._machine, run=None)
    if not outcome.survived or outcome.answer:
        reason = _first_line(outcome.answer or outcome.stderr)
        raise CompileError(f"LLVM cannot compile this kernel for the target {target}: {reason}")


def _first_line(text: str) -> str:
    lines = [line for line in text.splitlines() if line.strip() and "parsing error" not in line]
    return lines[0].rpartition("error: ")[2][:200] if lines else "it crashed"


def _llvm_name(call: tir.Call) -> str:
    return str(call.op.llvm_name if isinstance(call.op, isa.Instruction) else call.op.name)


def _trial_source(call: tir.Call) -> str:
    """A function that makes the call on zeroed memory, with the same constants."""
    writer = ExpressionWriter()
    out, memory = writer.out, Value("ptr", "%memory")
    args = []
    for position, arg in enumerate(call.args):
        slot = out.field("i8", memory, position % 8 * _SLOT_BYTES)
        if constant_value(arg) is not None:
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
    return child.ask("compile_source", source=source, target=target._machine, run=entry)


@functools.cache
def _signature(name: str, guesses: tuple[str, ...]) -> list[str] | None:
    return child.ask("find_signature", name=name, guesses=guesses).answer


def _problem(call: tir.Call, target: Target) -> str | None:
    name = _llvm_name(call)
    if name.startswith(_UNSAFE):
        return f"{name} can make a kernel's behaviour undefined, so it is not allowed"
    source = _trial_source(call)
    # An intrinsic that takes an address may need one that is aligned, or points at real data.
    run = target.runs_here and all(arg.dtype != "handle" for arg in call.args)
    outcome = _try(source, target, run)
    if outcome.survived and not outcome.answer:
        return None
    report = outcome.answer or outcome.stderr
    if "unknown intrinsic" in report:
        close = ", ".join(similar_intrinsics(name)) or "llvm.x86.avx2.pmadd.wd"
        return f"LLVM has no intrinsic named {name}; expected a name such as {close}"
    if "running" in outcome.stderr:
        return f"{name} compiles, but a trial run of it on this CPU killed its process"
    given = [type_of(dtype) for dtype in (call.dtype, *(arg.dtype for arg in call.args))]
    if "immarg" in report:
        operand = re.search(r"%t\.\d+ = \w+ (.+?),", report)
        kind = f" of type {_as_dtype(operand[1])}" if operand else ""
        return (
            f"{name} takes an immediate{kind}: expected a constant there, and found a value that "
            f"is not one or is out of range ({_first_line(report)})"
        )
    expected = _signature(name, tuple(given))
    if expected is not None and expected != given:
        return f"{name} expects {_describe(expected)}, but was called as {_describe(given)}{count_hint(call)}"
    if outcome.survived and "signature" in report:
        return f"{name} cannot be called as {_describe(given)}{count_hint(call)}"
    return _explain_failure(call, source, target, _describe(given), report)


def _explain_failure(call: tir.Call, source: str, target: Target, used: str, report: str) -> str:
    name = _llvm_name(call)
    prefix = name.split(".")[1]
    others = {"x86": ["x86-icelake", "llvm -mcpu=diamondrapids"], "arm": ["armv7-neon"]}
    others["aarch64"] = ["arm64-dot", "llvm -mcpu=neoverse-v2"]
    for other in map(Target, others.get(prefix, [])):
        trial = _try(source, other, False)
        if other is not target and trial.survived and not trial.answer:
            return (
                f"{name} needs a CPU feature that the target {target} ({target.cpu}) lacks; "
                f'expected a target that has it, such as "{other}"'
                + ", or its feature in the declaration's needs="
                * isinstance(call.op, isa.Instruction)
            )
    constants = [str(arg) for arg in call.args if isinstance(arg, tir.IntImm)]
    cause = f"an immediate ({', '.join(constants)}) is out of range, or " if constants else ""
    return (
        f"LLVM cannot compile {name} as {used} for the target {target}: either {cause}the types are "
        f"wrong, or the CPU lacks a feature{count_hint(call)}. LLVM said: {_first_line(report)}"
    )


def _as_dtype(llvm_type: str) -> str:
    lanes, _, element = llvm_type.strip("<>").rpartition(" x ")
    return _ELEMENTS.get(
        element, element.replace("i", "int", element != "void")
    ) + f"x{lanes}" * bool(lanes)


def _describe(types: list[str]) -> str:
    result, *operands = map(_as_dtype, types)
    return f"({', '.join(operands)}) -> {result}"
