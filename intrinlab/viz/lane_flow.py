"""Works out, from an instruction's meaning, which input lanes feed each output lane."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab import isa, te, tir
from intrinlab.viz.svg import format_value

# Maps an operand and one of its lanes to whether that lane only steers, as an index or a condition.
Sources = dict[tuple[tir.Var, int], bool]
_PROBES = 6
_BRACKETED_ARGUMENT = re.compile(r"(\(|, )\((-[\w.+-]+)\)(?=[,)])")  # as in f((-4))


class LaneFlow:
    """One run of an instruction. `values` holds the lanes of each operand but the immediates."""

    def __init__(self, instruction: isa.Instruction, arguments: Sequence[Any]) -> None:
        self.instruction = instruction
        self.result = np.atleast_1d(instruction.evaluate(*arguments, engine="interpreter"))
        self.values: dict[tir.Var, np.ndarray] = {}
        self.immediates: dict[tir.Var, int] = {}
        for position, operand in enumerate(instruction.operands):
            if position in instruction.immediates:
                self.immediates[operand] = int(arguments[position])
            else:
                self.values[operand] = np.atleast_1d(arguments[position])
        self._influences: dict[tir.Var, np.ndarray] = {}

    def formula(self, lane: int) -> tir.Expr:
        """The meaning of one lane, with the immediates filled in."""
        lane_var = self.instruction.lane
        known = self.immediates | ({} if lane_var is None else {lane_var: lane})
        meaning = tir.ir_transform(self.instruction.meaning, None, _inline_let)
        meaning = tir.substitute(meaning, known)
        return meaning[lane] if meaning.dtype.lanes > 1 else meaning

    def sources(self, lane: int) -> Sources:
        found: Sources = {}
        seen: dict[bool, set[tir.Expr]] = {False: set(), True: set()}

        def visit(node: Any, steers: bool) -> None:
            if node in seen[steers]:
                return
            seen[steers].add(node)
            if read := self._read(node):
                found[read] = steers and found.get(read, True)
            elif node.dtype.lanes > 1:
                for operand in node.variables:
                    for index in np.flatnonzero(self._influence(operand)[:, lane]):
                        found[operand, int(index)] = False
            elif isinstance(node, tir.Permute):
                visit(node.index, True)
                visit(self._resolve(node), steers)
            elif isinstance(node, tir.Select | tir.Conditional):
                visit(node.condition, True)
                visit(node.true_value if self._value(node.condition) else node.false_value, steers)
            else:
                for child in node.children:
                    visit(child, steers)

        visit(self.formula(lane), False)
        return found

    def with_numbers(self, lane: int, look_up: bool) -> str:
        """The formula as text, with each lane that it reads replaced by its value.

        Without `look_up`, a read at a run-time index shows only the numbers in its index.
        """
        numbers: list[str] = []

        def stand_in(node: Any) -> Any:
            widens = isinstance(node, tir.Cast) and np.can_cast(
                node.value.dtype.numpy, node.dtype.numpy
            )
            inner = node.value if widens else node
            is_lookup = look_up and isinstance(inner, tir.Permute)
            if inner.dtype.lanes > 1 or not (is_lookup or self._read(inner)):
                return None
            text = format_value(self._value(inner))
            numbers.append(f"({text})" if text.startswith("-") else text)
            # A constant would be folded away, and a variable prints as it stands.
            return tir.Var(f"_number{len(numbers) - 1}", node.dtype)

        text = repr(tir.ir_transform(self.formula(lane), stand_in, None))
        text = re.sub(r"\b_number(\d+)\b", lambda match: numbers[int(match[1])], text)
        return _BRACKETED_ARGUMENT.sub(r"\1\2", text)

    def _read(self, node: Any) -> tuple[tir.Var, int] | None:
        """The operand and the lane, if `node` is one fixed lane of an operand."""
        match node:
            case tir.Shuffle((tir.Var() as operand,), (index,)):
                return operand, index
            case tir.Var() if node.dtype.lanes == 1:
                return node, 0
        return None

    def _resolve(self, node: tir.Permute) -> tir.Expr:
        return node.vector[int(self._value(node.index)) % node.vector.dtype.lanes]

    def _value(self, scalar: tir.Expr) -> Any:
        def constant(node: Any) -> Any:
            if read := self._read(node):
                return tir.const(self.values[read[0]][read[1]].item(), node.dtype)
            if isinstance(node, tir.Permute) and node.dtype.lanes == 1:
                return tir.ir_transform(self._resolve(node), constant, None)
            if isinstance(node, tir.Var):
                lanes = [tir.const(x.item(), node.dtype.scalar) for x in self.values[node]]
                return tir.Shuffle(tuple(lanes), tuple(range(len(lanes))))
            return None

        folded = tir.ir_transform(scalar, constant, None)
        if isinstance(folded, tir.IntImm | tir.FloatImm):
            return scalar.dtype.numpy.type(folded.value)
        tensor = te.compute((1,), lambda _: folded)
        out = np.empty(1, scalar.dtype.numpy)
        il.build(te.create_schedule(tensor.op), [tensor], engine="interpreter")(out)
        return out[0]

    def _influence(self, operand: tir.Var) -> np.ndarray:
        """Whether changing lane i of `operand` changes lane j of the result, at [i, j].

        Whole-vector operations such as compress have no formula for a lane, so they are probed.
        """
        if operand not in self._influences:
            lanes = operand.dtype.lanes
            rows = {var: np.tile(x, (lanes, _PROBES, 1)) for var, x in self.values.items()}
            rows[operand][np.arange(lanes), :, np.arange(lanes)] = _probes(operand.dtype)
            arguments = [
                self.immediates[var] if var in self.immediates
                else rows[var] if var.dtype.lanes > 1 else rows[var][..., 0]
                for var in self.instruction.operands
            ]  # fmt: skip
            results = self.instruction.evaluate(*arguments, engine="interpreter")
            results = results.reshape(lanes, _PROBES, -1)
            same = (results == self.result) | (np.isnan(results) & np.isnan(self.result))
            self._influences[operand] = ~same.all(axis=1)
        return self._influences[operand]


def _inline_let(node: Any) -> Any:
    return tir.substitute(node.body, {node.var: node.value}) if isinstance(node, tir.Let) else None


def _probes(dtype: tir.DType) -> np.ndarray:
    low, high = (-6e4, 6e4) if dtype.is_float else dtype.limits
    return np.array([low, high, 0, 1, high // 3, high // 2], dtype.numpy)
