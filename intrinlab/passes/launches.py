"""Gathers the bound loops of each launch into one `Launch`, every thread of which runs all of it.

    for b in thread('blockIdx.x', 2):         for b in thread('blockIdx.x', 2):
        S[0] = A[b]                               for t in thread('threadIdx.x', 4):
        barrier()                        ->           if t == 0:
        for t in thread('threadIdx.x', 4):                S[0] = A[b]
            B[b, t] = S[0]                            barrier()
                                                      B[b, t] = S[0]

A bound loop further in only names the thread's number. What stands outside it is left to the first
thread, unless it writes only that thread's own memory.
"""

from __future__ import annotations

import functools
from typing import Any

from intrinlab import tir
from intrinlab.arith.scopes import function_scope, map_in_scope
from intrinlab.arith.simplifier import Simplifier
from intrinlab.passes.check_launches import check_launches, refusal, size_limits
from intrinlab.passes.simplify import with_simplified_body
from intrinlab.targets.target import Target
from intrinlab.tir import Expr, ForKind, Stmt
from intrinlab.tir.expr import IndependentVar
from intrinlab.tir.launch import (
    GPU_TAGS,
    Launch,
    has_barrier,
    is_block_stage,
    is_bound,
    nest,
    threads_meet_in,
)
from intrinlab.tir.rewrite import (
    allocated_buffers,
    find,
    map_children,
    rebuild,
    replace_variables,
    rewrite,
    walk,
    written_buffers,
)
from intrinlab.tir.stmt import NOTHING, breaks_out, sequence


def gather_launches(function: tir.Function, target: Target, interpreting: bool) -> tir.Function:
    def visit(node: Any, scope: Simplifier) -> Any:
        if is_bound(node):
            launch = _Gatherer(node, scope).launch()
            return sequence([*size_limits(launch, target), launch])
        return map_in_scope(node, scope, visit) if isinstance(node, Stmt) else node

    # A function that was lowered before has its launches already.
    body = rewrite(function.body, lambda x: nest(x.loops, x.body) if type(x) is Launch else None)
    gathered = with_simplified_body(function, visit(body, function_scope(function)))
    return check_launches(gathered, target, interpreting)


class _Gatherer:
    def __init__(self, root: tir.For, scope: Simplifier) -> None:
        self.root = root
        self.scope = scope
        self.private = {x for x in allocated_buffers(root) if x.scope != "shared"}
        by_tag: dict[str, list[tir.For]] = {tag: [] for tag in GPU_TAGS}
        for loop in filter(is_bound, reversed(find(root, tir.For))):
            _check_loop(loop, root)
            by_tag[loop.thread].append(loop)
        self.loops = {tag: self._covering(loops) for tag, loops in by_tag.items() if loops}

    def _covering(self, loops: list[tir.For]) -> tir.For:
        """The loop over as many threads as the longest of `loops` needs."""
        extents = [loop.extent for loop in loops]
        outermost: Stmt = self.root
        while outermost is not loops[0] and isinstance(outermost, tir.For | tir.LetStmt):
            outermost = outermost.body
        if outermost is not loops[0]:  # what is beside it runs even if it does not
            extents.append(tir.const(1, "int64"))
        extent = self.scope.simplify(functools.reduce(tir.max, dict.fromkeys(extents)))
        number = IndependentVar(loops[0].loop_var.name)
        return rebuild(loops[0], loop_var=number, min=0, extent=extent, body=NOTHING)

    def launch(self) -> Launch:
        return Launch(tuple(self.loops.values()), self._unbind(self.root, set(self.loops)))

    def _unbind(self, stmt: Any, idle: set[str]) -> Any:
        """`idle` holds the tags along which every thread would do the same."""
        if isinstance(stmt, Expr):
            return stmt
        if is_bound(stmt):
            whole = self.loops[stmt.thread]
            body = replace_variables(stmt.body, {stmt.loop_var: stmt.min + whole.loop_var})
            self.private |= {x for x in allocated_buffers(body) if x.scope != "shared"}
            return self._within(stmt, whole, self._unbind(body, idle - {stmt.thread}))
        if is_block_stage(stmt):  # the threads around it have no bearing on it
            threads = {tag for tag in self.loops if tag.startswith("threadIdx")}
            return self._unbind(stmt.body, idle | threads)
        if repeats := self._repeats(stmt, idle):
            is_first = [loop.loop_var == 0 for tag, loop in self.loops.items() if tag in repeats]
            return tir.IfThenElse(tir.all(*is_first), self._unbind(stmt, idle - repeats))
        if isinstance(stmt, tir.For) and stmt.kind is ForKind.PARALLEL:
            stmt = rebuild(stmt, kind=ForKind.SERIAL)
        return map_children(stmt, lambda child: self._unbind(child, idle))

    def _within(self, loop: tir.For, whole: tir.For, body: Stmt) -> Stmt:
        """Keep the threads out that a shorter loop does not have."""
        if self.scope.can_prove(loop.extent == whole.extent):
            return body
        if has_barrier(body) and loop.thread.startswith("threadIdx"):
            if not self.scope.assuming(loop.extent > 0).can_prove(loop.extent == whole.extent):
                raise refusal(
                    f"{loop.thread} has the extents {loop.extent} and {whole.extent} in one "
                    "launch, and the shorter has a barrier: split with nparts=, to make them equal",
                    loop,
                )
            return tir.IfThenElse(loop.extent > 0, body)
        return tir.IfThenElse(whole.loop_var < loop.extent, body)

    def _repeats(self, stmt: Stmt, idle: set[str]) -> set[str]:
        """The idle tags along which one thread is enough for the whole of `stmt`."""
        written = written_buffers(stmt) - allocated_buffers(stmt) if idle else set()
        if not idle or not (written - self.private or stmt.has_effects):
            return set()
        if any(buffer.scope == "shared" for buffer in written):  # each block has its own
            idle = {tag for tag in idle if tag.startswith("threadIdx")}
        is_for_all = threads_meet_in(stmt) or breaks_out(stmt) or bool(written & self.private)
        if not (is_for_all or any(is_bound(x) or is_block_stage(x) for x in walk(stmt))):
            return idle
        own = [child for child in stmt.children if isinstance(child, Expr)]
        if idle and any(written_buffers(value) - self.private for value in own):
            raise refusal("every thread would repeat this effect: bind its loops to all", stmt)
        return set()


def _check_loop(loop: tir.For, root: tir.For) -> None:
    extent = loop.extent
    if not extent.variables <= root.variables or extent.reads_memory or extent.has_effects:
        raise refusal(f"the extent of {loop.thread} must be known before its launch", loop)
    for inner in find(loop.body, tir.For):
        if inner.thread == loop.thread:
            outside = written_buffers(inner) - allocated_buffers(inner)
            if loop.thread.startswith("blockIdx") or any(x.scope != "shared" for x in outside):
                raise refusal(f"two nested loops are both bound to {loop.thread}", loop)
