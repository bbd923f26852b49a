"""Gathers the bound loops of each launch at its top, and refuses what a GPU cannot run.

Every thread of a launch runs its whole body. A bound loop further in only names the thread's
number again, so that a block can share out a copy among the threads that it already has.
"""

from __future__ import annotations

import math
from typing import Any

from intrinlab import tir
from intrinlab.arith.scopes import function_scope, map_in_scope
from intrinlab.arith.simplifier import Simplifier
from intrinlab.errors import CompileError
from intrinlab.passes.simplify import breaks_out, simplify
from intrinlab.target import Target
from intrinlab.tir import Buffer, Expr, ForKind, Stmt, Var
from intrinlab.tir.buffer import Access
from intrinlab.tir.launch import GPU_TAGS, Launch, has_barrier, is_barrier, is_bound
from intrinlab.tir.node import Node
from intrinlab.tir.printer import excerpt
from intrinlab.tir.rewrite import find, rebuild, replace_variables, rewrite, written_buffers

_MOST_BYTES = 32 * 1024  # of a block's shared buffers, and of each of a thread's own


def gather_launches(function: tir.Function, target: Target, interpreting: bool) -> tir.Function:
    def visit(node: Any, scope: Simplifier) -> Any:
        if is_bound(node):
            launch = _gathered(node, scope)
            _check_size(Launch.of(launch), target)
            if not interpreting:  # the interpreter sees for itself, and says which threads parted
                _check_barriers(Launch.of(launch))
            return launch
        if isinstance(node, Stmt):
            _check_outside_launch(node, target)
        return map_in_scope(node, scope, visit) if isinstance(node, Stmt) else node

    body = visit(function.body, function_scope(function))
    return function if body is function.body else simplify(function.with_body(body))


def _refuse(problem: str, stmt: Node) -> CompileError:
    return CompileError(f"{problem}\n{excerpt(stmt, stmt, limit=6)}")


def _check_outside_launch(stmt: Stmt, target: Target) -> None:
    own = [child for child in stmt.children if isinstance(child, Expr)]
    if any(map(has_barrier, own)):
        raise _refuse("a barrier must be inside a loop that is bound to blocks or threads", stmt)
    if not target.is_gpu:
        return
    if isinstance(stmt, tir.Store) or any(x.reads_memory or x.has_effects for x in own):
        raise _refuse(
            f"on the target {target}, all work must be in loops that are bound to blocks or "
            'threads, as by s[T].bind(axis, te.thread_axis("blockIdx.x")), and this is not:',
            stmt,
        )
    if isinstance(stmt, tir.Allocate) and stmt.buffer.scope == "shared":
        raise _refuse(f"{stmt.buffer.name} is shared, so allocate it inside a launch", stmt)


def _gathered(root: tir.For, scope: Simplifier) -> Stmt:
    firsts: dict[str, tir.For] = {}
    for loop in filter(is_bound, reversed(find(root, tir.For))):
        first, extent = firsts.setdefault(loop.thread, loop), loop.extent
        if not extent.variables <= root.variables or extent.reads_memory or extent.has_effects:
            raise _refuse(f"the extent of {loop.thread} must be known before its launch", loop)
        if not scope.can_prove(extent == first.extent):
            raise _refuse(
                f"{loop.thread} has the extents {first.extent} and {extent} in one launch: split "
                "with nparts=, so that they are equal",
                loop,
            )
        again = (inner for inner in find(loop.body, tir.For) if inner.thread == loop.thread)
        if not all(map(_fills_shared_memory, again)):
            raise _refuse(f"two nested loops are both bound to {loop.thread}", loop)
    numbers = {tag: Var(loop.loop_var.name) for tag, loop in firsts.items()}

    def unbind(node: Any) -> Stmt | None:
        if is_bound(node):
            return replace_variables(node.body, {node.loop_var: node.min + numbers[node.thread]})
        is_parallel = isinstance(node, tir.For) and node.kind is ForKind.PARALLEL
        return rebuild(node, kind=ForKind.SERIAL) if is_parallel else None

    body = rewrite(root, unbind)
    for tag in (tag for tag in reversed(GPU_TAGS) if tag in firsts):
        body = rebuild(firsts[tag], loop_var=numbers[tag], min=0, body=body)
    return body


def _fills_shared_memory(loop: tir.For) -> bool:
    own = {allocation.buffer for allocation in find(loop, tir.Allocate)}
    return all(buffer.scope == "shared" for buffer in written_buffers(loop) - own)


def _check_size(launch: Launch, target: Target) -> None:
    threads = math.prod(loop.extent for loop in launch.threads)
    if target.is_gpu and isinstance(threads, tir.IntImm) and threads.value > target.max_num_threads:
        limit = f"the target {target} allows {target.max_num_threads}"
        raise _refuse(f"a block has {threads} threads, and {limit}", launch.threads[0])
    shared = 0
    for allocation in find(launch.body, tir.Allocate):
        buffer = allocation.buffer
        if target.is_gpu or buffer.scope == "shared":
            if not isinstance(buffer.size, tir.IntImm):
                raise _refuse(f"{buffer.name} needs a constant size inside a launch", allocation)
            size = buffer.size.value * buffer.dtype.bits // 8
            shared += size * (buffer.scope == "shared")
            if max(size, shared) > _MOST_BYTES:
                problem = f"{buffer.name} takes a launch past the limit of {_MOST_BYTES} bytes"
                raise _refuse(problem, allocation)


def _check_barriers(launch: Launch) -> None:
    """Refuse a barrier that only some of a block's threads may reach, which can hang a GPU."""
    allocations = find(launch.body, tir.Allocate)
    private = {node.buffer for node in allocations if node.buffer.scope != "shared"}
    varying: set[Var | Buffer] = set(launch.thread_variables)

    def varies(node: Node) -> bool:
        buffers = {access.buffer for access in find(node, Access)}
        return node.has_effects or not varying.isdisjoint({*node.variables, *buffers})

    def visit(stmt: Stmt) -> None:
        own = [x for x in stmt.children if isinstance(x, Expr) and not is_barrier(x)]
        leaves_early = isinstance(stmt, tir.For | tir.While) and _breaks_apart(stmt.body, varies)
        if leaves_early or any(map(varies, own)):
            if isinstance(stmt, tir.LetStmt):
                varying.add(stmt.var)
            elif has_barrier(stmt):
                raise _refuse("the threads of a block may not all reach the barrier in this:", stmt)
            else:
                varying.update(written_buffers(stmt) & private)
        for child in stmt.children:
            if isinstance(child, Stmt):
                visit(child)

    count = -1
    while has_barrier(launch.body) and count != len(varying):  # each round may uncover more
        count = len(varying)
        visit(launch.body)


def _breaks_apart(body: Stmt, varies: Any) -> bool:
    branches = find(body, tir.IfThenElse)
    return breaks_out(body) and any(breaks_out(x) and varies(x.condition) for x in branches)
