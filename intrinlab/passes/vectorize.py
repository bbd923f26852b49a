"""Turns each vectorized loop into vector statements, with masks in place of its branches.

for i in vectorized(4):       with mask(ramp(0, 1, 4) < broadcast(n, 4)):
    if i < n:            ->       B[ramp(0, 1, 4)] = A[ramp(0, 1, 4)]
        B[i] = A[i]
"""

from __future__ import annotations

from typing import Any

from intrinlab import tir
from intrinlab.arith.scopes import function_scope, rewrite_in_scope
from intrinlab.arith.simplifier import Simplifier
from intrinlab.errors import ArgumentValueError, CompileError
from intrinlab.passes.simplify import with_simplified_body
from intrinlab.tir import Buffer, ForKind, Stmt, Var
from intrinlab.tir.launch import Launch
from intrinlab.tir.printer import excerpt
from intrinlab.tir.rewrite import find, rebuild, replace_variables
from intrinlab.tir.stmt import sequence
from intrinlab.tir.widen import NotVectorizableError, Widener


def vectorize(function: tir.Function) -> tir.Function:
    body = rewrite_in_scope(function.body, function_scope(function), _vectorize_loop)
    return with_simplified_body(function, body)


def refusal(loop: tir.For, reason: object) -> CompileError:
    return CompileError(
        f"cannot vectorize {loop.loop_var.name}: {reason}\n{excerpt(loop, loop)}\n"
        "Vectorize another loop, or leave this one as it is."
    )


def _vectorize_loop(node: Any, scope: Simplifier) -> Stmt | None:
    if not isinstance(node, tir.For) or node.kind is not ForKind.VECTORIZED:
        return None
    var = node.loop_var
    lanes = int(node.extent)
    guards = [guard for guard in find(node.body, tir.IfThenElse) if guard.tail == "peel"]
    if lanes < 2 or any(var in guard.condition.variables for guard in guards):
        return rebuild(node, kind=ForKind.SERIAL)
    try:
        start = node.min if scope.is_index(node.min) else Var("start")
        body = _Statements(node, scope).widen(node.body, Widener(var, start, lanes))
    except (NotVectorizableError, ArgumentValueError) as error:
        raise refusal(node, error) from None
    return body if start is node.min else tir.LetStmt(start, node.min, body)  # type: ignore[arg-type]


class _Statements:
    def __init__(self, loop: tir.For, scope: Simplifier) -> None:
        self.loop = loop
        self.scope = scope

    def widen(self, stmt: Stmt, lanes: Widener) -> Stmt:
        match stmt:
            case tir.Store(buffer, value):
                fields = lanes.place(stmt)
                if fields is None:
                    raise NotVectorizableError(f"every turn writes one element of {buffer.name}")
                return rebuild(stmt, value=lanes.full(value), **fields)
            case tir.SeqStmt(seq):
                return sequence([self.widen(each, lanes) for each in seq])
            case tir.IfThenElse():
                return self._branch(stmt, lanes)
            case tir.LetStmt(var, value, body):
                inner, wide = lanes.bind(var, lanes.widen(value))
                return tir.LetStmt(wide, lanes.widen(value), self.widen(body, inner))
            case tir.For(var, start, extent, _, body):
                if lanes.varies(start) or lanes.varies(extent):
                    raise NotVectorizableError(f"the range of {var.name} differs from lane to lane")
                bounds = {"min": lanes.widen(start), "extent": lanes.widen(extent)}
                return rebuild(stmt, body=self.widen(body, lanes), **bounds)
            case tir.Allocate(buffer, body):
                if any(map(lanes.varies, buffer.shape)):
                    raise NotVectorizableError(f"{buffer.name}'s size differs from lane to lane")
                inner = lanes.fork()
                shape = [*map(lanes.widen, buffer.array_shape), lanes.lanes]
                wide_buffer = Buffer(shape, buffer.dtype.scalar, buffer.name, scope=buffer.scope)
                inner.private[buffer] = wide_buffer
                return tir.Allocate(wide_buffer, self.widen(body, inner))
            case tir.Assert(condition, message):
                return tir.Assert(lanes.in_every_lane(condition), message)
            case tir.Evaluate(value):
                return tir.Evaluate(lanes.widen(value))
            case tir.AttrStmt(body=body):
                return rebuild(stmt, body=self.widen(body, lanes))
            case Launch():
                raise NotVectorizableError("it holds loops that are bound to blocks or threads")
        raise NotVectorizableError("lanes cannot leave a while loop, or break, one at a time")

    def _branch(self, branch: tir.IfThenElse, lanes: Widener) -> Stmt:
        test = lanes.widen(branch.condition)
        else_case = branch.else_case
        if not lanes.varies(branch.condition):
            then_case = self.widen(branch.then_case, lanes)
            return tir.IfThenElse(test, then_case, else_case and self.widen(else_case, lanes))
        # The first branch may change what the condition read, so it is evaluated only once.
        mask = Var("mask", test.dtype) if test.reads_memory else test
        first_lane = replace_variables(branch.condition, {self.loop.loop_var: self.loop.min})
        # With some lane sure to run, a load that all lanes share needs no guard.
        sure = branch.tail is not None and lanes.mask is None and self.scope.can_prove(first_lane)
        parts = [self.widen(branch.then_case, lanes.masked(mask, sure))]
        parts += [] if else_case is None else [self.widen(else_case, lanes.masked(~mask))]
        return sequence(parts) if mask is test else tir.LetStmt(mask, test, sequence(parts))  # type: ignore[arg-type]
