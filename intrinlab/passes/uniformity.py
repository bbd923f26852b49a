"""Finds the branches and loops at which the threads of a block, or of a warp, may part."""

from __future__ import annotations

from typing import Any

from intrinlab import isa, tir
from intrinlab.arith.simplifier import Simplifier
from intrinlab.tir import Buffer, Expr, Stmt, Var
from intrinlab.tir.buffer import Access
from intrinlab.tir.launch import WARP, Launch, is_warp_call
from intrinlab.tir.rewrite import find, replace_variables, rewrite, written_buffers
from intrinlab.tir.stmt import breaks_out


class Uniformity:
    """`parting` holds those statements, outermost first. What is not proved alike may differ.

    With `in_warps`, the launch has a constant number of threads, in whole warps.
    """

    def __init__(self, launch: Launch, in_warps: bool = False) -> None:
        self._in_warps = in_warps
        self._private = {
            x.buffer for x in find(launch.body, tir.Allocate) if x.buffer.scope != "shared"
        }
        self._varying: set[Var | Buffer] = {loop.loop_var for loop in launch.threads}
        self._lane = Var("lane")
        self._by_lane: dict[Var, Expr] = {}  # each thread's number, from its warp and its lane
        if in_warps:
            number = Var("warp") * WARP + self._lane
            for loop in reversed(launch.threads):
                self._by_lane[loop.loop_var] = number % loop.extent
                number //= loop.extent
        self.parting: dict[Stmt, None] = {}
        count = -1
        while count != len(self._varying):  # each round may uncover more
            count = len(self._varying)
            self._known: dict[Expr, bool] = {}
            self._visit(launch.body)

    def _visit(self, stmt: Stmt) -> None:
        own = [child for child in stmt.children if isinstance(child, Expr)]
        leaves_early = isinstance(stmt, tir.For | tir.While) and self._breaks_apart(stmt.body)
        if leaves_early or any(map(self._varies, own)):
            if isinstance(stmt, tir.LetStmt):
                self._varying.add(stmt.var)
                self._varying.update(written_buffers(stmt.value) & self._private)
            else:
                self._varying.update(written_buffers(stmt) & self._private)
            if isinstance(stmt, tir.For | tir.While | tir.IfThenElse):
                self.parting[stmt] = None
        for child in stmt.children:
            if isinstance(child, Stmt):
                self._visit(child)

    def _breaks_apart(self, stmt: Any) -> bool:
        if not breaks_out(stmt):
            return False
        is_branch = isinstance(stmt, tir.IfThenElse) and self._varies(stmt.condition)
        return is_branch or any(map(self._breaks_apart, stmt.children))

    def _varies(self, value: Any) -> bool:
        if value not in self._known:
            self._known[value] = self._may_differ(value)
        return self._known[value]

    def _may_differ(self, value: Any) -> bool:
        if is_warp_call(value) and self._in_warps:
            assert isinstance(value.op, isa.Instruction)
            return self._result_varies(value.op, value.args)
        if isinstance(value, tir.Call) and not value.op.pure:
            return True
        if isinstance(value, Access) and value.buffer in self._varying:
            return True
        if value not in self._varying and not any(map(self._varies, value.children)):
            return False
        return not (self._in_warps and self._is_alike_in_a_warp(value))

    def _is_alike_in_a_warp(self, value: Expr) -> bool:
        """As `t // 32` is, and `t < 64`, though `t` is not."""
        if isinstance(value, tir.LT | tir.GE) and value.a.dtype == "int64":
            value = (value.a - value.b) // WARP
        elif isinstance(value, tir.GT | tir.LE) and value.a.dtype == "int64":
            value = (value.b - value.a) // WARP
        if value.dtype != "int64" or not self._varying & value.variables <= self._by_lane.keys():
            return False
        value = replace_variables(value, self._by_lane)
        scope = Simplifier(indices=value.variables - {self._lane})
        scope = scope.in_loop(self._lane, tir.const(0, "int64"), tir.const(WARP, "int64"))
        return scope.is_index(value) and self._lane not in scope.simplify(value).variables

    def _result_varies(self, instruction: isa.Instruction, args: tuple[Expr, ...]) -> bool:
        """It does not if the meaning uses `lane` only to read what all threads have alike."""
        given = zip(instruction.operands, args, strict=True)
        alike = {x for x, arg in given if arg.dtype.lanes == 1 and not self._varies(arg)}

        def any_lane(node: Any) -> Expr | None:
            is_read = isinstance(node, tir.Permute) and node.vector in alike
            return node.vector[0] if is_read else None

        lane = instruction.lane
        return lane is None or lane in rewrite(instruction.meaning, any_lane).variables
