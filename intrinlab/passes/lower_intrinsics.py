"""Applies lowering rules to every intrinsic, until only what the target can run is left.

B[i] = sigmoid(A[i])  ->  B[i] = 1.0 / (1.0 + expf(-0.0 - A[i]))
"""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any

from intrinlab import isa, tir
from intrinlab.errors import ArgumentTypeError, CompileError, Error
from intrinlab.isa.rounding import RoundedStep
from intrinlab.rules.registry import Rule, rules_for, user_rules
from intrinlab.targets.target import Target
from intrinlab.tir import Call, Expr
from intrinlab.tir.launch import is_barrier
from intrinlab.tir.op import BuiltIn, LLVMIntrinsic, Op
from intrinlab.tir.operators import adapt
from intrinlab.tir.printer import excerpt
from intrinlab.tir.rewrite import rewrite

_LONGEST_CHAIN_OF_RULES = 32


@dataclass(frozen=True, eq=False)
class RuleChoice:
    """What happened to one call: who passed, who replaced it, and who was never asked."""

    call: Call
    declined: tuple[Rule, ...]
    fired: Rule
    outranked: tuple[Rule, ...]
    result: Expr


class Tables:
    """The users' rules and the instructions as they are now, however late a kernel is lowered."""

    def __init__(self) -> None:
        self.rules = user_rules()
        declared = sorted(isa.instructions(), key=lambda x: not x.built_in)
        self.instructions = {each.llvm_name: each for each in declared if not each.llvm_form}
        self.choices: dict[bool, list[RuleChoice]] = {}  # by whether it was to be interpreted

    def copy(self) -> Tables:
        """The same tables, for another function."""
        other = copy.copy(self)
        other.choices = {}
        return other


def lower_intrinsics(function: tir.Function, tables: Tables, interpreting: bool) -> tir.Function:
    lowering = IntrinsicLowering(tables, interpreting)
    tables.choices[interpreting] = lowering.choices
    return function.with_body(lowering.lower(function.body))


class IntrinsicLowering:
    """With `interpreting`, built-in intrinsics are kept unless a user's rule replaces them."""

    def __init__(self, tables: Tables, interpreting: bool) -> None:
        self.target = Target.current()
        self.tables = tables
        self.interpreting = interpreting
        self.choices: list[RuleChoice] = []
        self._chain: list[tuple[Call, Rule]] = []
        self._finished: set[Call] = set()

    def lower(self, root: Any) -> Any:
        return rewrite(root, self._call, lambda node: node if node in self._finished else None)

    def _call(self, call: Any) -> Expr | None:
        if not isinstance(call, Call):
            return None
        result = self._lower_call(call)
        if isinstance(result, Call):
            self._finished.add(result)
        return result

    def _lower_call(self, call: Call) -> Expr:
        op = call.op
        if isinstance(op, LLVMIntrinsic) and not op.trusted and op.name in self.tables.instructions:
            return self.lower(_as_instruction(call, self.tables.instructions[op.name]))
        if isinstance(op, isa.Instruction):
            if op.ptx and self.target.kind == "opencl":  # it has only their meaning
                return call if op.threads > 1 else self.lower(op.expand(*call.args))
            self._check_supported(op)
            is_named = op.llvm_name or op.llvm_form or op.ptx
            return call if is_named else self.lower(op.expand(*call.args))
        if isinstance(op, RoundedStep):
            return self.lower(op.exact(*call.args))
        if type(op) not in (Op, BuiltIn) or (self.interpreting and is_barrier(call)):
            return call
        rules = rules_for(op.name, self.target, self.tables.rules)
        for position, rule in enumerate(rules):
            result = apply_rule(rule, call)
            if result is None:
                continue
            if rule.built_in and self.interpreting:
                return call
            lost = tuple(rules[:position]), tuple(rules[position + 1 :])
            self.choices.append(RuleChoice(call, lost[0], rule, lost[1], result))
            return self._lower_again(call, rule, result)
        declined = f" ({', '.join(rule.name for rule in rules)} declined)" if rules else ""
        raise CompileError(
            f"no lowering rule for {op.name} of {call.dtype} on the target {self.target}"
            f"{declined}: add one with "
            f'il.register_intrin_lowering("{op.name}", target="{self.target.kind}", f=...)'
        )

    def _lower_again(self, call: Call, rule: Rule, result: Expr) -> Expr:
        repeats = any(earlier is call for earlier, _ in self._chain)
        self._chain.append((call, rule))
        if repeats or len(self._chain) > _LONGEST_CHAIN_OF_RULES:
            steps = "\n".join(
                f"{excerpt(earlier, limit=1)}  by {by!r}" for earlier, by in self._chain[:4]
            )
            raise CompileError(
                f"the lowering rules for {call.op.name} go round in a loop, each result being "
                f"lowered again:\n{steps}\n    ...\nA rule must build something simpler than its "
                "own intrinsic, or decline by returning None."
            )
        lowered = self.lower(result)
        self._chain.pop()
        return lowered

    def _check_supported(self, instruction: isa.Instruction) -> None:
        if not self.target.supports(instruction):
            features = " or ".join(filter(None, map("+".join, instruction.needs)))
            raise CompileError(
                f"{instruction.name} needs {features or instruction.arch or 'an LLVM target'}, "
                f"which the target {self.target} ({self.target.cpu}) lacks: build with "
                f'target="{instruction.target}", which runs on any CPU through the portable engine'
            )


def apply_rule(rule: Rule, call: Call) -> Expr | None:
    try:
        result = rule(call)
    except Exception as error:
        error.add_note(f"raised by {rule!r} while lowering {excerpt(call, limit=1).strip()}")
        raise
    if result is None or result is call:
        return None
    result = adapt(result, call.dtype) if isinstance(result, int | float) else result
    found = result.dtype if isinstance(result, Expr) else type(result).__name__
    if found != call.dtype:
        raise ArgumentTypeError(f"{rule!r} must return an expression of {call.dtype}, not {found}")
    return result


def count_hint(call: Call) -> str:
    """Explain the first argument, if it looks like the count that older TVM code passes."""
    first = call.args[0] if call.args else None
    if not (isinstance(first, tir.IntImm) and first.dtype == "uint32"):
        return ""
    return (
        f". The first argument, {first}, looks like the argument count that TVM once required: "
        "leave it out"
    )


def fit_integer(value: Expr, dtype: tir.DType) -> Expr:
    """LLVM's integers have no sign, so any integer value of the right total width fits."""
    if isinstance(value, tir.IntImm) and dtype.is_integer and dtype.lanes == 1:
        signless = 0 <= value.value < 2**dtype.bits
        return tir.const(value.value, f"uint{dtype.bits}" if signless else dtype).astype(dtype)
    both = value.dtype.is_integer and dtype.is_integer
    same_width = value.dtype.total_bits == dtype.total_bits
    return tir.reinterpret(dtype, value) if both and same_width else value


def _as_instruction(call: Call, instruction: isa.Instruction) -> Expr:
    try:
        instruction.check_count(call.args)
        result = fit_integer(
            instruction(*map(fit_integer, call.args, instruction.operand_dtypes)), call.dtype
        )
        if result.dtype != call.dtype:
            raise ArgumentTypeError(f"its result is {result.dtype}, not {call.dtype}")
    except Error as error:
        raise CompileError(
            f"{call.op.name} expects ({', '.join(instruction.operand_dtypes)}) -> "
            f"{instruction.result_dtype}: {error}{count_hint(call)}"
        ) from None
    return result
