"""Holds what the formulas read against the tensors' own shapes, whatever the schedule stores."""

from __future__ import annotations

from typing import Any

from intrinlab import tir
from intrinlab.arith.accesses import guard_accesses, size_conditions
from intrinlab.arith.scopes import function_scope
from intrinlab.te.reduction import Axis, Domain, Reduce
from intrinlab.te.scan_loops import Scans
from intrinlab.te.schedule import Schedule
from intrinlab.te.tensor import ComputeOp, ExternOp, Tensor
from intrinlab.tir import Expr, ForKind, Stmt
from intrinlab.tir.rewrite import rebuild
from intrinlab.tir.shared_values import name_shared_values
from intrinlab.tir.stmt import sequence


def unscheduled_reads(schedule: Schedule) -> Stmt:
    """Return plain loops with every read that the definitions make, to check sizes against."""
    nests = []
    in_scans = Scans(schedule).parts
    for op in (stage.op for stage in schedule.stages if stage not in in_scans):
        if isinstance(op, ComputeOp | ExternOp):
            nests.append(op.body if isinstance(op, ExternOp) else _plain_loops(op))
    return sequence(nests)


def _plain_loops(op: ComputeOp) -> Stmt:
    first = op.body[0]
    body = sequence(map(tir.Evaluate, first.source if isinstance(first, Reduce) else op.body))
    if isinstance(first, Reduce):
        if first.condition is not tir.const(True):
            body = tir.IfThenElse(first.condition, body)
        body = sequence([*map(tir.Evaluate, first.init), _loops(first.domains, body)])
    return _loops({axis: axis.dom for axis in op.axis}, body)


def _loops(domains: dict[Axis, Domain], body: Stmt) -> Stmt:
    for axis, (start, extent) in reversed(domains.items()):
        body = tir.For(axis, start, extent, ForKind.SERIAL, body)
    return body


def guarded_formulas(
    op: ComputeOp, unstored: set[Tensor], function: tir.Function, is_whole: bool
) -> list[Expr]:
    """Check the doubtful reads of tensors that are inlined or computed a box at a time.

    Later on, nothing is left of their shapes to check against. If `is_whole`, all of `op` is among
    the `unscheduled_reads`.
    """
    if unstored.isdisjoint(op.input_tensors):
        return list(op.body)
    conditions = size_conditions(_plain_loops(op), function) if is_whole else []
    on_entry = {(x.access, x.axis) for x in conditions}

    def guard(value: Expr, scope: Any) -> Expr:
        return guard_accesses(
            name_shared_values(value),
            scope,
            lambda read, axis: read.buffer in unstored and (read, axis) not in on_entry,
        )

    def guard_reduction(value: Reduce) -> Expr:
        inner = scope
        for axis, (start, extent) in value.domains.items():
            inner = inner.in_loop(axis, start, extent)
        return rebuild(
            value,
            source=tuple(guard(x, inner.assuming(value.condition)) for x in value.source),
            condition=guard(value.condition, inner),
            init=tuple(guard(x, scope) for x in value.init),
            starts=tuple(guard(x, scope) for x in value.starts),
            extents=tuple(guard(x, scope) for x in value.extents),
        )

    scope = function_scope(function)
    for axis in op.axis:
        scope = scope.in_loop(axis, axis.min, axis.extent)
    return [guard_reduction(x) if isinstance(x, Reduce) else guard(x, scope) for x in op.body]
