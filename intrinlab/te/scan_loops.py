"""Finds the stages that belong to each scan of a schedule, and connects them to its outputs."""

from __future__ import annotations

from typing import Any

from intrinlab import tir
from intrinlab.arith.scopes import rewrite_in_scope
from intrinlab.arith.simplifier import Simplifier
from intrinlab.errors import ScheduleError
from intrinlab.te.scan import ScanOp
from intrinlab.te.schedule import Schedule
from intrinlab.te.stage import Stage
from intrinlab.te.tensor import ComputeOp, Tensor
from intrinlab.tir import Expr, Stmt, Var
from intrinlab.tir.buffer import Access
from intrinlab.tir.rewrite import map_children, rebuild, rewrite


class Scans:
    def __init__(self, schedule: Schedule) -> None:
        self.stages = {x: x.op for x in schedule.stages if isinstance(x.op, ScanOp)}
        self.states = {state for op in self.stages.values() for state in op.state_placeholder}
        # Each of these maps a stage to its scan.
        self.inits: dict[Stage, Stage] = {}
        self.updates: dict[Stage, Stage] = {}
        self.steps: dict[Stage, Stage] = {}  # the stages between a state and an update
        self.stored_in: dict[Tensor, Tensor] = {}
        for scan, op in self.stages.items():
            for tensors, roles in ((op.init, self.inits), (op.update, self.updates)):
                for tensor, output in zip(tensors, op.outputs, strict=True):
                    if self.stored_in.setdefault(tensor, output) is not output:
                        raise ScheduleError(f"{tensor.name} is in two scans: define one for each")
                    roles[schedule[tensor]] = scan
        if self.stages:
            self._find_steps(schedule)

    @property
    def parts(self) -> set[Stage]:
        """The stages that are computed for only some of their rows."""
        return {*self.inits, *self.updates, *self.steps}

    def _find_steps(self, schedule: Schedule) -> None:
        # What depends on these has a value only inside the loop of the scan that they belong to.
        inside: dict[Stage, set[Tensor]] = {}
        for stage in schedule.stages:
            op = stage.op
            own = set(op.outputs) if stage in self.updates else self.states.intersection(op.outputs)
            inside[stage] = own.union(*(inside[schedule[x]] for x in op.input_tensors))
            if isinstance(op, ScanOp):
                inside[stage] -= {*op.state_placeholder, *op.update}
            is_outside = op.outputs[0].op in schedule.outputs or stage in self.inits
            is_opaque = op.input_tensors and not isinstance(op, ComputeOp)
            if inside[stage] and (is_outside or is_opaque):
                first = min(tensor.name for tensor in inside[stage])
                raise ScheduleError(
                    f"{op.name} depends on {first}, which only the te.compute stages of a scan's "
                    "update can use: read the scan's result instead"
                )
        owners = dict(self.updates)
        for stage in reversed(schedule.stages):
            for read in (schedule[x] for x in stage.op.input_tensors if stage in owners):
                if inside[read] and read.op.input_tensors and read not in self.updates:
                    owners[read] = self.steps[read] = owners[stage]


def read_earlier_rows(loop: Stmt, step: Var, op: ScanOp, scope: Simplifier) -> Stmt:
    """In the loop over the steps, read the outputs in place of the states and the updates."""
    states = dict(zip(op.state_placeholder, op.outputs, strict=True))
    updates = dict(zip(op.update, op.outputs, strict=True))

    def redirect(read: Any, scope: Simplifier) -> Expr | None:
        if not (isinstance(read, Access) and read.buffer in states.keys() | updates.keys()):
            return None
        row, name = read.indices[0], read.buffer.name
        if read.flat or row.dtype.lanes > 1 or isinstance(read, tir.AddressOf):
            raise ScheduleError(f"in {op.name}, `{read}` must read one row of {name}")
        if read.buffer in updates:
            if not scope.can_prove(row == step):
                raise ScheduleError(
                    f"in {op.name}, `{read}` may be of another step: read the state"
                )
            return rebuild(read, buffer=updates[read.buffer])  # type: ignore[index]
        message = f"step {step.name} of {op.name} can read only the rows of {name} before it"
        if not scope.can_prove(row < step):
            if scope.can_prove(row >= step):
                raise ScheduleError(f"{message}, and `{read}` is not one")
            row = tir.Require(row < step, message, row)
        return rebuild(read, buffer=states[read.buffer], indices=(row, *read.indices[1:]))  # type: ignore[index]

    def in_statement(stmt: Stmt, scope: Simplifier) -> Stmt:
        def in_value(part: Any) -> Any:
            return rewrite(part, lambda x: redirect(x, scope)) if isinstance(part, Expr) else part

        return map_children(stmt, in_value)

    return rewrite_in_scope(loop, scope, in_statement)
