"""Runs a GPU launch on the CPU: blocks become a parallel loop, and threads plain loops.

A barrier cuts the loop over the threads in two, so that all of them finish what comes before it.
Whatever a thread keeps across a barrier gets one copy for each thread.

    for t in thread('threadIdx.x', 4):       for t in range(4):
        S[t] = A[t]                              S[t] = A[t]
        barrier()                       ->   for t in range(4):
        B[t] = S[3 - t]                          B[t] = S[3 - t]
"""

from __future__ import annotations

import itertools
from typing import Any

from intrinlab import tir
from intrinlab.passes.simplify import with_simplified_body
from intrinlab.passes.virtual_threads import with_copies
from intrinlab.tir import Buffer, Expr, ForKind, Stmt, Var
from intrinlab.tir.launch import Launch, has_barrier
from intrinlab.tir.rewrite import find, map_children, rebuild, replace_variables, rewrite
from intrinlab.tir.stmt import NOTHING, breaks_out, sequence


def threads_to_loops(function: tir.Function) -> tir.Function:
    body = rewrite(function.body, before=lambda x: _loops(x) if isinstance(x, Launch) else None)
    return with_simplified_body(function, body)


def _loops(launch: Launch) -> Stmt:
    shared = [x.buffer for x in find(launch.body, tir.Allocate) if x.buffer.scope == "shared"]
    body = rewrite(
        launch.body,
        lambda x: x.body if isinstance(x, tir.Allocate) and x.buffer in shared else None,
    )
    body = _cut(body, launch)
    for buffer in dict.fromkeys(shared):
        body = tir.Allocate(buffer, body)
    for loop in reversed(launch.blocks):
        kind = ForKind.PARALLEL if loop is launch.blocks[0] else ForKind.SERIAL
        body = rebuild(loop, kind=kind, body=body, thread="")
    return body


def _each_thread(stmt: Stmt, launch: Launch) -> Stmt:
    for loop in reversed(launch.threads):
        var = Var(loop.loop_var.name)
        stmt = replace_variables(stmt, {loop.loop_var: var})
        stmt = tir.For(var, loop.min, loop.extent, ForKind.SERIAL, stmt)
    return stmt


def _is_cut(stmt: Stmt) -> bool:
    """A break out of a loop that has a barrier is taken by all threads together."""
    return has_barrier(stmt) or breaks_out(stmt)


def _cut(stmt: Any, launch: Launch) -> Any:
    if isinstance(stmt, Expr):  # it steers a barrier, so every thread has the first one's value
        return replace_variables(stmt, {loop.loop_var: loop.min for loop in launch.threads})
    if not _is_cut(stmt):
        return _each_thread(stmt, launch)
    match stmt:
        case tir.Evaluate():
            return NOTHING
        case tir.SeqStmt(seq):
            runs = itertools.groupby(seq, _is_cut)
            parts = [x for is_cut, run in runs for x in (run if is_cut else [sequence(run)])]
            return sequence(_cut(part, launch) for part in parts)
        case tir.LetStmt(var, value, body):
            cell = Buffer((1,), var.dtype, var.name, scope="local")
            body = sequence([cell.vstore([0], value), replace_variables(body, {var: cell[0]})])
            return _cut(tir.Allocate(cell, body), launch)
        case tir.Allocate():
            for loop in reversed(launch.threads):
                stmt = with_copies(stmt, loop.loop_var, loop.extent)
    return map_children(stmt, lambda child: _cut(child, launch))
