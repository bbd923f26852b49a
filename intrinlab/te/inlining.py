"""Puts the formulas of inlined stages in the place of their reads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from intrinlab.arith.simplifier import Simplifier
from intrinlab.errors import ScheduleError
from intrinlab.te.reduction import Axis
from intrinlab.te.schedule import Schedule
from intrinlab.te.stage import Stage
from intrinlab.te.tensor import ComputeOp
from intrinlab.tir import Expr, Let, Var
from intrinlab.tir.buffer import Access
from intrinlab.tir.rewrite import find, replace_variables, rewrite


def inlined_formulas(
    schedule: Schedule, formulas_of: Callable[[ComputeOp], Sequence[Expr]] = lambda op: op.body
) -> dict[Stage, list[Expr]]:
    """Return the formulas of each stage that is stored, which then read only stored tensors."""
    formulas = {x: formulas_of(x.op) for x in schedule.stages if isinstance(x.op, ComputeOp)}
    inliner = _Inliner({stage: own for stage, own in formulas.items() if stage.inlined})
    return {x: list(map(inliner.expand, own)) for x, own in formulas.items() if not x.inlined}


class _Inliner:
    """Works from the readers down, so that each element of an inlined stage is expanded once."""

    def __init__(self, formulas: dict[Stage, Sequence[Expr]]) -> None:
        self.inlined = {
            tensor: (stage.op, formula)
            for stage, own in formulas.items()
            for tensor, formula in zip(stage.op.outputs, own, strict=True)
        }
        self.expanded: dict[Any, Expr] = {}

    def expand(self, root: Expr) -> Expr:
        # A chain of stages can be longer than Python's stack is deep.
        pending = [(root, root)]
        while pending:
            key, formula = pending[-1]
            reads = [x for x in find(formula, Access) if x.buffer in self.inlined]
            if missing := [read for read in reads if read not in self.expanded]:
                pending += [(read, self._formula_of(read)) for read in missing]
                continue
            value = rewrite(formula, before=self.expanded.get) if reads else formula
            pending.pop()
            if pending:
                self.expanded[key] = value
        return value

    def _formula_of(self, read: Any) -> Expr:
        tensor = read.buffer
        op, formula = self.inlined[tensor]
        indices = read.indices[: len(op.axis)]
        if any(index.dtype.lanes > 1 for index in indices) or read is not tensor(*indices):
            raise ScheduleError(f"s[{op.name}].compute_inline: `{read}` needs it in memory")
        # Were `i + 1 - 1` not made `i`, a chain of stencils would grow exponentially.
        scope = Simplifier(indices=[var for var in read.variables if isinstance(var, Axis)])
        values: dict[Any, Expr] = dict(zip(op.axis, map(scope.simplify, indices), strict=True))
        # So would a chain of indices that are each a choice made from the one before.
        names = {axis: Var(axis.name) for axis, index in values.items() if index.branches > 2}
        formula = replace_variables(formula, values | names)
        for axis, name in names.items():
            formula = Let(name, values[axis], formula)
        return formula
