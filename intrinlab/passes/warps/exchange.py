"""Carries out warp instructions where there are none: on OpenCL, and in the portable engine.

Every thread puts its operands in shared memory, and then works out its own lanes of the meaning.

    x = shfl_xor_s32(A[t], 1)  ->  value[t] = A[t]
                                   barrier()
                                   x = value[t // 32 * 32 + (t % 32 ^ 1)]
                                   barrier()

A barrier is for a whole block, but one warp may take a branch that another does not. So all threads
go through any such branch or loop, and a flag says whether a thread has anything to do there.
"""

from __future__ import annotations

import functools
from typing import Any

from intrinlab import isa, tir
from intrinlab.passes.lower_intrinsics import IntrinsicLowering, Tables
from intrinlab.passes.uniformity import Uniformity
from intrinlab.tir import Buffer, DType, Expr, Stmt, Var
from intrinlab.tir.launch import WARP, Launch, has_warp_call, is_warp_call
from intrinlab.tir.operators import ramp
from intrinlab.tir.rewrite import map_children, rebuild, replace_variables, rewrite
from intrinlab.tir.stmt import breaks_out, sequence

_YES = tir.const(True)
_NO = tir.const(False)
_ZERO = tir.const(0, "int64")
_BARRIER = tir.Evaluate(tir.barrier())


def exchange_in_shared_memory(function: tir.Function, tables: Tables | None) -> tir.Function:
    """`function` has been through `name_warp_calls` and `check_warps`."""

    def visit(node: Any) -> Stmt | None:
        if not (isinstance(node, Launch) and has_warp_call(node)):
            return None
        launch = _Exchange(node).launch()
        return launch if tables is None else IntrinsicLowering(tables, False).lower(launch)

    return function.with_body(rewrite(function.body, before=visit))


def _when(condition: Expr, stmt: Stmt) -> Stmt:
    return stmt if condition is _YES else tir.IfThenElse(condition, stmt)


def _or_zero(condition: Expr, value: Expr) -> Expr:
    return tir.if_then_else(condition, value, tir.const(0, value.dtype))


def _run(buffer: Buffer, start: Expr, lanes: int) -> tir.Load:
    return tir.Load(buffer, (ramp(start, _ZERO + 1, lanes),))


class _Exchange:
    def __init__(self, launch: Launch) -> None:
        self.root = launch
        self.parting = Uniformity(launch).parting
        self.thread: Expr = _ZERO
        self.threads = 1
        for loop in launch.threads:
            self.thread = self.thread * loop.extent + loop.loop_var
            self.threads *= int(loop.extent)
        self.shared: dict[tuple[int, DType], Buffer] = {}  # by the operand's position and dtype
        self.votes = Buffer((self.threads // WARP,), "bool", "goes_on", scope="shared")
        self.own_flags: list[Buffer] = []

    def launch(self) -> Launch:
        body = self.visit(self.root.body, _YES, None)
        for buffer in [*self.shared.values(), *([self.votes] if self.own_flags else [])]:
            body = tir.Allocate(buffer, body)
        return rebuild(self.root, body=body)

    def visit(self, stmt: Any, active: Expr, running: Buffer | None) -> Any:
        """A thread does `stmt` only if `active`. A break clears `running`, if there is one."""
        if isinstance(stmt, Expr):
            return stmt
        if not (has_warp_call(stmt) or (running and breaks_out(stmt))):
            return _when(active, stmt)
        match stmt:
            case tir.Break() if running:
                return _when(active, running.vstore([0], _NO))
            case tir.LetStmt(var, value, body) if is_warp_call(value):
                return self.call(var, value, self.visit(body, active, running), active)
            case tir.LetStmt(var, value, body):
                return tir.LetStmt(var, _or_zero(active, value), self.visit(body, active, running))
            case tir.IfThenElse(test, yes, no) if active is not _YES or stmt in self.parting:
                taken = Var("taken", _YES.dtype)
                arms = [(yes, taken), *([] if no is None else [(no, ~taken)])]
                both = sequence(self.visit(arm, active & x, running) for arm, x in arms)
                return tir.LetStmt(taken, _or_zero(active, test), both)
            case tir.For() | tir.While() if active is not _YES or stmt in self.parting:
                return self.loop(stmt, active)
        return map_children(stmt, lambda child: self.visit(child, active, running))

    def loop(self, loop: tir.For | tir.While, active: Expr) -> Stmt:
        """Go round for as long as any warp of the block has a turn left."""
        running = Buffer((1,), "bool", "running", scope="local")
        self.own_flags.append(running)
        if isinstance(loop, tir.While):
            return self.rounds(running, active, loop.condition, self.turn(loop.body, running))
        counter = Buffer((2,), "int64", "turn_and_end", scope="local")
        start = [
            counter.vstore([0], _or_zero(active, loop.min)),
            counter.vstore([1], counter[0] + _or_zero(active, loop.extent)),
        ]
        turn = sequence([counter.vstore([0], counter[0] + 1), self.turn(loop.body, running)])
        turn = tir.LetStmt(loop.loop_var, counter[0], turn)
        rounds = self.rounds(running, active, counter[0] < counter[1], turn)
        return tir.Allocate(counter, sequence([*start, rounds]))

    def turn(self, body: Stmt, running: Buffer) -> Stmt:
        return self.visit(body, running[0], running)

    def rounds(self, running: Buffer, active: Expr, condition: Expr, turn: Stmt) -> Stmt:
        anyone = Var("anyone", _YES.dtype)
        votes = [self.votes[warp] for warp in range(self.threads // WARP)]
        vote = self.votes.vstore([self.thread // WARP], running[0])
        leave = sequence([_BARRIER, tir.IfThenElse(~anyone, tir.Break())])
        steps = [
            running.vstore([0], _or_zero(running[0], condition)),
            tir.IfThenElse(self.thread % WARP == 0, vote),
            _BARRIER,
            tir.LetStmt(anyone, functools.reduce(tir.Or, votes), leave),
            turn,
        ]
        forever = tir.While(_YES, sequence(steps))
        return tir.Allocate(running, sequence([running.vstore([0], active), forever]))

    def call(self, var: Var, call: Any, rest: Stmt, active: Expr) -> Stmt:
        instruction: isa.Instruction = call.op
        stores = []
        constants = {}
        places = {}
        for position, (operand, arg) in enumerate(
            zip(instruction.operands, call.args, strict=True)
        ):
            if position in instruction.immediates:
                constants[operand] = arg
                continue
            values = arg.dtype.lanes
            fresh = Buffer((self.threads * values,), arg.dtype.scalar, operand.name, scope="shared")
            places[operand] = self.shared.setdefault((position, arg.dtype), fresh)
            own = _run(places[operand], self.thread * values, values)
            stores.append(tir.Store(own.buffer, _or_zero(active, arg), own.indices))

        def read(node: Any) -> Expr | None:
            match node:
                case tir.Permute(Var() as operand, index) if operand in places:
                    index = rewrite(index, before=read).astype("int64") % operand.dtype.lanes
                    return places[operand][self.thread // WARP * operand.dtype.lanes + index]
                case Var() if node in places:
                    lanes = node.dtype.lanes
                    return _run(places[node], self.thread // WARP * lanes, lanes)
            return None

        values = var.dtype.lanes
        v = Var("v")
        lane = self.thread % WARP * values + v
        meaning = rewrite(replace_variables(instruction.meaning, constants), before=read)
        if instruction.lane is None:
            meaning = meaning[lane]
        else:
            meaning = replace_variables(meaning, {instruction.lane: lane})
        result = Buffer((values,), var.dtype.scalar, var.name, scope="local")
        work = tir.For(v, _ZERO, _ZERO + values, tir.ForKind.SERIAL, result.vstore([v], meaning))
        rest = tir.LetStmt(var, _run(result, _ZERO, values), rest)
        return tir.Allocate(result, sequence([*stores, _BARRIER, work, _BARRIER, rest]))
