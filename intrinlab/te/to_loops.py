"""Turns a schedule into loop IR, placing readers before the stages that they read."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from intrinlab import tir
from intrinlab.arith.scopes import function_scope
from intrinlab.arith.simplifier import Simplifier
from intrinlab.errors import ArgumentValueError, ScheduleError
from intrinlab.te import sharing
from intrinlab.te.inlining import inlined_formulas
from intrinlab.te.loop_nest import LoopNest
from intrinlab.te.partial_totals import PartialTotalsNest, concurrent_reductions
from intrinlab.te.reads import guarded_formulas
from intrinlab.te.reduction import Axis, Domain
from intrinlab.te.regions import box_read_by
from intrinlab.te.scan import ScanOp
from intrinlab.te.scan_loops import Scans, read_earlier_rows
from intrinlab.te.schedule import Schedule
from intrinlab.te.stage import Prefetch, Stage
from intrinlab.te.tensor import ComputeOp, ExternOp, Operation, Tensor
from intrinlab.tir import Buffer, Expr, ForKind, Stmt, Var
from intrinlab.tir.buffer import Access
from intrinlab.tir.expr import as_index
from intrinlab.tir.launch import block_stage, is_bound
from intrinlab.tir.rewrite import (
    find,
    map_children,
    rebuild,
    replace_buffer,
    replace_variables,
    rewrite,
)
from intrinlab.tir.stmt import NOTHING, sequence

Loops = tuple[tir.For, ...]

_CACHE_LINE_BYTES = 64


def schedule_to_loops(
    schedule: Schedule, signature: tir.Function, checked: bool = True, fast_math: bool = False
) -> tir.Function:
    """Return `signature` with the body that `schedule` describes."""
    if not fast_math:
        for stage in schedule.stages:
            stage.check_order_of_floats()
    return signature.with_body(_Placer(schedule, signature, checked).place_all())


class _Placer:
    def __init__(self, schedule: Schedule, signature: tir.Function, checked: bool) -> None:
        self.schedule = schedule
        self.stages = schedule.stages
        self.arguments = set(signature.buffers)
        self.scope = function_scope(signature)
        self.scans = Scans(schedule)
        in_scans = self.scans.parts
        moved = [x for x in self.stages if x.inlined or x.attachment or x in in_scans]
        unstored = {tensor for stage in moved for tensor in stage.op.outputs if checked}
        self.formulas = inlined_formulas(
            schedule,
            lambda op: guarded_formulas(op, unstored, signature, schedule[op] not in in_scans),
        )
        self.loops: dict[Stage, dict[Axis, Var]] = {}

    def place_all(self) -> Stmt:
        for stage in self.stages:
            self._check_arguments(stage)
        program: Stmt = NOTHING
        for stage in reversed(self.stages):
            program = self._place(stage, program)
        for stage in self.stages:
            for prefetch in stage.prefetches:
                program = self._add_prefetch(stage, prefetch, program)
        for stage, op in self.scans.stages.items():
            program = self._connect_scan(stage, op, program)
        return sequence([*self._size_checks(), sharing.add_barriers(program)])

    def _place(self, stage: Stage, program: Stmt) -> Stmt:
        scans = self.scans
        if stage in scans.inits or stage in scans.updates:
            return self._place_in_scan(stage, program)
        if stage.inlined or stage.op.outputs[0] in scans.states:
            return program
        if stage.attachment:
            return self._attach(stage, *stage.attachment, program)
        if stage in scans.steps:
            scan = scans.steps[stage]
            return self._attach(stage, scan, scans.stages[scan].scan_axis, program)
        return self._place_at_root(stage, program)

    def _check_arguments(self, stage: Stage) -> None:
        op = stage.op
        for tensor in op.outputs:
            is_input = type(op) is Operation and tensor not in self.scans.states
            if tensor not in self.arguments and (is_input or tensor.op in self.schedule.outputs):
                role = "input" if is_input else "output"
                raise ArgumentValueError(f"args lacks the {role} {tensor.name}")
            in_a_scan = stage in self.scans.parts or tensor in self.scans.states
            if tensor in self.arguments and in_a_scan:
                raise ArgumentValueError(
                    f"args holds {tensor.name}, which is part of a scan: pass the scan's result"
                )
            if tensor in self.arguments and (stage.inlined or stage.attachment):
                raise ScheduleError(
                    f"s[{op.name}]: {tensor.name} is in args, so all of it must be stored, and it "
                    "cannot use compute_inline or compute_at"
                )
        for given in self.arguments:
            if isinstance(given, Tensor) and type(given.op) is not Operation:
                self.schedule[given]  # refuses a tensor that would never be computed
        for tensor in op.input_tensors if isinstance(op, ExternOp) else ():
            if self.schedule[tensor].inlined:
                raise ScheduleError(f"{tensor.name} cannot be inlined into the extern {op.name}")

    def _nest(
        self, stage: Stage, box: list[Domain], buffers: Any, in_place: bool, in_launch: bool = False
    ) -> Stmt:
        parts = stage, self.formulas[stage], box, buffers, in_place
        has_partial_totals = concurrent_reductions(stage)
        nest = PartialTotalsNest(*parts, in_launch) if has_partial_totals else LoopNest(*parts)
        self.loops[stage] = nest.variables
        return nest.build()

    def _place_at_root(self, stage: Stage, rest: Stmt) -> Stmt:
        op = stage.op
        if isinstance(op, ScanOp):
            step = Var(op.scan_axis.name)
            self.loops[stage] = {op.scan_axis: step}
            return sequence([tir.For(step, *op.scan_axis.dom, ForKind.SERIAL, NOTHING), rest])
        if isinstance(op, ComputeOp):
            box = [axis.dom for axis in op.axis]
            rest = sequence([self._nest(stage, box, op.outputs, in_place=True), rest])
        elif isinstance(op, ExternOp):
            rest = sequence([op.body, rest])
        return self._allocated(op.outputs, rest)

    def _allocated(self, tensors: tuple[Tensor, ...], body: Stmt) -> Stmt:
        for tensor in tensors:
            body = body if tensor in self.arguments else tir.Allocate(tensor, body)
        return body

    def _place_in_scan(self, stage: Stage, program: Stmt) -> Stmt:
        """An init stands before the loop over the steps, and an update inside it."""
        scan = self.scans.inits.get(stage) or self.scans.updates[stage]
        axis = self.scans.stages[scan].scan_axis
        if stage.inlined or stage.attachment not in (None, (scan, axis)):
            raise ScheduleError(
                f"s[{stage.op.name}]: it is stored in {scan.op.name}, so it cannot use "
                "compute_inline or compute_at"
            )
        outputs = [self.scans.stored_in[tensor] for tensor in stage.op.outputs]

        def before(body: Stmt, first: Any, count: Any) -> Stmt:
            rows = Domain(as_index("first", first), as_index("count", count))
            box = [rows, *(axis.dom for axis in stage.op.axis[1:])]
            return sequence([self._nest(stage, box, outputs, in_place=True), body])

        if stage in self.scans.inits:
            return before(program, 0, tir.min(axis.min, outputs[0].shape[0]))
        step = self.loops[scan][axis]
        return self._inside_loop(
            program, scan, axis, "compute_at", lambda _, body, __: before(body, step, 1)
        )

    def _connect_scan(self, scan: Stage, op: ScanOp, program: Stmt) -> Stmt:
        def connect(around: Loops, body: Stmt, scope: Simplifier) -> Stmt:
            return read_earlier_rows(body, around[-1].loop_var, op, scope)

        program = self._inside_loop(program, scan, op.scan_axis, "compute_at", connect)
        for init, output in zip(op.init, op.outputs, strict=True):
            program = replace_buffer(program, init, output)
        return self._allocated(op.outputs, program)

    def _attach(self, stage: Stage, parent: Stage, axis: Axis, program: Stmt) -> Stmt:
        tensors = stage.op.outputs
        primitive = f"s[{stage.op.name}].compute_at(s[{parent.op.name}], {axis.name})"

        tags = [thread.tag for thread in stage.threads.values()]

        def insert(around: Loops, body: Stmt, scope: Simplifier) -> Stmt:
            in_launch = any(map(is_bound, around))
            if in_launch and any(tag.startswith("blockIdx") for tag in tags):
                raise ScheduleError(
                    f"{primitive}: each block has its own {stage.op.name} there, so blocks cannot "
                    "share out its loops: bind them to threadIdx, or use compute_root"
                )
            has_threads = in_launch and any(tag.startswith("threadIdx") for tag in tags)
            is_shared = has_threads or stage.scope == "shared"
            readers = sharing.in_all_threads(around, body) if is_shared else body
            box = box_read_by(readers, tensors, scope, primitive, or_whole=not stage.attachment)
            sizes = [side.extent for side in box]
            place = "shared" if is_shared else "local"
            local: dict[Buffer, Buffer]
            local = {t: Buffer(sizes, t.dtype, t.name, scope=place) for t in tensors}

            def redirect(node: Any) -> Expr | None:
                if not (isinstance(node, Access) and node.buffer in local):
                    return None
                inside = [index - side.min for index, side in zip(node.indices, box, strict=False)]
                indices = (*inside, *node.indices[len(box) :])
                return rebuild(node, buffer=local[node.buffer], indices=indices)

            fill = self._nest(stage, box, list(local.values()), False, in_launch)
            if in_launch:
                fill = block_stage(fill) if is_shared else sharing.thread_stage(fill)
            body = sequence([fill, rewrite(body, redirect)])
            for buffer in local.values():
                body = tir.Allocate(buffer, body)
            return body

        program = self._inside_loop(program, parent, axis, primitive, insert)
        for access in find(program, Access):
            if access.buffer in tensors:
                raise ScheduleError(
                    f"{primitive}: {stage.op.name} is also read outside that loop, as `{access}`"
                )
        return program

    def _add_prefetch(self, stage: Stage, prefetch: Prefetch, program: Stmt) -> Stmt:
        tensor = prefetch.tensor
        primitive = f"s[{stage.op.name}].prefetch({tensor.name}, {prefetch.axis.name})"

        def insert(around: Loops, body: Stmt, scope: Simplifier) -> Stmt:
            var = around[-1].loop_var
            box = box_read_by(body, (tensor,), scope, primitive)
            box += [Domain(tir.const(0, "int64"), n) for n in tensor.array_shape[len(box) :]]
            hints = _prefetch_box(tensor, box, scope)
            turns: dict[Any, Any] = {x: v for own in self.loops.values() for x, v in own.items()}
            offset = replace_variables(prefetch.offset, turns)
            return sequence([replace_variables(hints, {var: var + offset}), body])

        return self._inside_loop(program, stage, prefetch.axis, primitive, insert)

    def _inside_loop(
        self,
        program: Stmt,
        stage: Stage,
        axis: Axis,
        primitive: str,
        change: Callable[[Loops, Stmt, Simplifier], Stmt],
    ) -> Stmt:
        """Return `program` with `change` applied to the body of one loop, inside its guards."""
        position = stage.position(primitive, axis)
        if stage not in self.loops:
            raise ScheduleError(f"{primitive}: {stage.op.name} does not depend on that tensor")
        if stage.tensorized and position >= stage.position(primitive, stage.tensorized[0]):
            raise ScheduleError(f"{primitive}: that loop is replaced by a tensor intrinsic")
        var = self.loops[stage][axis]

        def under_guards(body: Stmt, around: Loops, scope: Simplifier) -> Stmt:
            if isinstance(body, tir.IfThenElse) and body.tail:
                return rebuild(body, then_case=under_guards(body.then_case, around, scope))
            return change(around, body, scope)

        def visit(node: Any, around: Loops, scope: Simplifier) -> Any:
            if not isinstance(node, tir.For):
                is_stmt = isinstance(node, Stmt)
                return map_children(node, lambda x: visit(x, around, scope)) if is_stmt else node
            # Guards are left out of the scope, since `sharing` may move them inward.
            inner = scope.in_loop(node.loop_var, node.min, scope.simplify(node.extent))
            enter = under_guards if node.loop_var is var else visit
            body = enter(node.body, (*around, node), inner)
            return node if body is node.body else dataclasses.replace(node, body=body)

        return visit(program, (), self.scope)

    def _size_checks(self) -> list[Stmt]:
        checks: dict[Expr, str] = {}
        for op in self.scans.stages.values():
            checks |= op.equal_sizes()
        for stage in self.stages:
            for size in stage.op.outputs[0].shape:
                checks.setdefault(size >= 0, f"the size {size} of {stage.op.name} is negative")
            for size in stage.split_sizes:
                checks[size > 0] = f"cannot split by {size}, which is not positive"
                checks[size < 2**30] = f"cannot split by {size}, which is too large"
        return [tir.Assert(condition, message) for condition, message in checks.items()]


def _prefetch_box(tensor: Tensor, box: list[Domain], scope: Simplifier) -> Stmt:
    """Return loops that touch each cache line of `box` once."""
    start = tensor.offset_of([side.min for side in box])
    # Whole rows follow each other in memory, so they count as one run.
    run = tir.const(1, "int64")
    rows = list(zip(box, tensor.strides, strict=True))
    while rows and scope.can_prove(rows[-1][1] == run):
        run = scope.simplify(run * rows.pop()[0].extent)
    per_line = _CACHE_LINE_BYTES * 8 // tensor.dtype.bits
    steps = [(Var("row"), side.extent, stride) for side, stride in rows]
    steps.append((Var("line"), (run + (per_line - 1)) // per_line, tir.const(per_line, "int64")))
    offset = sum((var * stride for var, _, stride in steps), start)
    hints: Stmt = tir.Evaluate(tir.prefetch(tir.AddressOf(tensor, (offset,), flat=True)))
    for var, extent, _ in reversed(steps):
        short = isinstance(extent, tir.IntImm) and extent.value <= 8
        kind = ForKind.UNROLLED if short else ForKind.SERIAL
        hints = tir.For(var, tir.const(0, "int64"), extent, kind, hints)
    return hints
