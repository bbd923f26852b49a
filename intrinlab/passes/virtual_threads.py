"""Runs virtual threads on one real thread, interleaved statement by statement.

The loop over the threads moves inward, to the smallest statements that depend on the thread, and
an allocation that the threads fill differently gets one copy for each. What does not depend on
a "vthread" runs once; a "cthread" shares nothing.

    for v in thread('vthread', 2):       x = A[0]
        x = A[0]                    ->   for v in unrolled(2):
        B[v] = x                             B[v] = x
"""

from __future__ import annotations

from typing import Any

from intrinlab import tir
from intrinlab.errors import CompileError
from intrinlab.passes.simplify import with_simplified_body
from intrinlab.tir import Buffer, Expr, ForKind, Stmt, Var
from intrinlab.tir.buffer import Access
from intrinlab.tir.launch import is_bound
from intrinlab.tir.node import Node
from intrinlab.tir.rewrite import (
    find,
    map_children,
    rebuild,
    replace_variables,
    rewrite,
    written_buffers,
)  # fmt: skip
from intrinlab.tir.stmt import breaks_out

_MOST_THREADS_UNROLLED = 15


def inject_virtual_threads(function: tir.Function) -> tir.Function:
    def inject(node: Any) -> Stmt | None:
        is_thread = isinstance(node, tir.For) and node.kind is ForKind.THREAD_BINDING
        return _Injector(node).inject() if is_thread and not is_bound(node) else None

    body = _with_context(rewrite(function.body, inject), tir.const(0, "int64"))
    return with_simplified_body(function, body)


def _with_context(body: Stmt, thread: Expr) -> Stmt:
    def replace(node: Any) -> Expr | None:
        return thread if isinstance(node, tir.Call) and node.op.name == "tir.context_id" else None

    return rewrite(body, replace)


def with_copies(allocation: tir.Allocate, thread: Expr, count: Expr) -> tir.Allocate:
    """Give a buffer a first axis, with one copy for each of `count` threads."""
    old = allocation.buffer
    new = Buffer([count, *old.shape], old.dtype, old.name, scope=old.scope)

    def redirect(node: Any) -> Any:
        if not (isinstance(node, Access) and node.buffer is old):
            return None
        if node.flat and (
            isinstance(node, tir.AddressOf) or node.offset.dtype.lanes > 1 or not old.shape
        ):
            return rebuild(node, buffer=new, indices=(thread * old.size + node.offset,))
        axes = list(node.indices)
        if node.flat:  # one index for each axis, so that a bad one cannot land in another copy
            axes = [node.offset // stride for stride in old.strides]
            axes[1:] = [x % size for x, size in zip(axes[1:], old.array_shape[1:], strict=True)]
        return rebuild(node, buffer=new, indices=(thread, *axes), flat=False)

    return tir.Allocate(new, rewrite(allocation.body, redirect))


class _Injector:
    def __init__(self, loop: tir.For) -> None:
        if not isinstance(loop.extent, tir.IntImm) or loop.extent.value < 1 or loop.min.variables:
            raise CompileError(
                f"the number of virtual threads in {loop.loop_var.name} must be a positive "
                f"constant, not {loop.extent}: split the loop with nparts="
            )
        self.loop = loop
        self.shares = loop.thread.startswith("vthread")
        self.body = loop.body if self.shares else _with_context(loop.body, loop.loop_var)
        # What differs from thread to thread. Each round may uncover more.
        self.dependent: set[Var | Buffer] = {loop.loop_var}
        count = 0
        while count != len(self.dependent):
            count = len(self.dependent)
            self._spread(self.body)

    def _depends(self, node: Node) -> bool:
        buffers = {access.buffer for access in find(node, Access)}
        return not self.dependent.isdisjoint({*node.variables, *buffers})

    def _must_repeat(self, stmt: Stmt) -> bool:
        """Whether each thread has to run `stmt` as a whole by itself."""
        own = [child for child in stmt.children if isinstance(child, Expr)]
        own += stmt.buffer.shape if isinstance(stmt, tir.Allocate) else ()
        if not self.shares and (isinstance(stmt, tir.Store) or any(x.has_effects for x in own)):
            return True
        leaves_early = isinstance(stmt, tir.For | tir.While) and breaks_out(stmt.body)
        is_tile = isinstance(stmt, tir.AttrStmt) and stmt.attr_key == "tensorize"
        if leaves_early or is_tile:
            return not self.shares or self._depends(stmt)
        return self._depends(stmt) if isinstance(stmt, tir.Store) else any(map(self._depends, own))

    def _spread(self, stmt: Stmt) -> None:
        if self._must_repeat(stmt):
            self.dependent |= written_buffers(stmt)
            return
        if isinstance(stmt, tir.Allocate) and not self.shares:
            self.dependent.add(stmt.buffer)
        for child in stmt.children:
            if isinstance(child, Stmt):
                self._spread(child)

    def inject(self) -> Stmt:
        return self._visit(self.body)

    def _visit(self, stmt: Any) -> Any:
        if isinstance(stmt, Expr):
            return stmt
        if self._must_repeat(stmt):
            return self._for_each_thread(stmt)
        if isinstance(stmt, tir.Allocate) and stmt.buffer in self.dependent:
            stmt = with_copies(stmt, self.loop.loop_var - self.loop.min, self.loop.extent)
            self.dependent.add(stmt.buffer)
        return map_children(stmt, self._visit)

    def _for_each_thread(self, stmt: Stmt) -> Stmt:
        loop = self.loop
        var = Var(self.loop.loop_var.name)
        loops = [x for x in find(stmt, tir.For | tir.While) if not _leaves_no_loop(x)]
        short = not loops and int(loop.extent) <= _MOST_THREADS_UNROLLED
        body = replace_variables(stmt, {loop.loop_var: var})
        return tir.For(
            var, loop.min, loop.extent, ForKind.UNROLLED if short else ForKind.SERIAL, body
        )


def _leaves_no_loop(loop: tir.For | tir.While) -> bool:
    return isinstance(loop, tir.For) and loop.kind is ForKind.UNROLLED
