"""Names long index arithmetic that a loop's body repeats, so that the result can be read.

LLVM would share and hoist it anyway. This runs late, because a name hides its formula from proofs.

    B[(i * 4 + j) * 16 + k] = A[(i * 4 + j) * 16 + k]  ->  t = (i * 4 + j) * 16 + k
                                                           B[t] = A[t]
"""

from __future__ import annotations

from collections import Counter
from typing import Any

from intrinlab import tir
from intrinlab.tir import Expr, Stmt, Var
from intrinlab.tir.launch import Launch
from intrinlab.tir.rewrite import map_children, rebuild, rewrite, walk

_SHORTEST_DEPTH = 5  # `(i * 4 + j) * 16` has depth 4, and still reads better than a name


def name_indices(function: tir.Function) -> tir.Function:
    return function.with_body(_name_in(function.body, function.body.variables))


def _name_in(body: Stmt, known: frozenset[Var]) -> Stmt:
    """Name at the top of `body` what depends only on `known`, and then go into its loops."""
    names = {value: Var("t") for value in _worth_naming(body, known)}

    def shorten(node: Any) -> Any:
        return rewrite(node, before=names.get) if names else node

    body = _enter_loops(shorten(body), known.union(names.values()))
    for value, var in reversed(names.items()):
        body = tir.LetStmt(var, map_children(value, shorten), body)
    return body


def _enter_loops(stmt: Any, known: frozenset[Var]) -> Any:
    if isinstance(stmt, tir.For):
        return rebuild(stmt, body=_name_in(stmt.body, known | {stmt.loop_var}))
    if isinstance(stmt, Launch):
        numbers = {loop.loop_var for loop in stmt.loops}
        return rebuild(stmt, body=_name_in(stmt.body, known | numbers))
    if isinstance(stmt, Expr):
        return stmt
    return map_children(stmt, lambda child: _enter_loops(child, known))


def _worth_naming(body: Stmt, known: frozenset[Var]) -> list[Expr]:
    """Return the long, repeated int64 formulas in `body`, parts before what holds them."""
    nodes = list(walk(body))
    uses = Counter(child for node in nodes for child in node.children)
    depths: dict[Any, int] = {}
    chosen = []
    for node in nodes:
        depths[node] = 1 + max((depths[child] for child in node.children), default=0)
        is_index = isinstance(node, tir.Binary) and node.dtype == "int64"
        movable = (
            is_index and node.variables <= known and not (node.reads_memory or node.has_effects)
        )
        if movable and uses[node] > 1 and depths[node] >= _SHORTEST_DEPTH:
            chosen.append(node)
            depths[node] = 1
    return chosen
