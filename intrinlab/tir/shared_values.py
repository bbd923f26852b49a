"""Names the values that several branches of an expression share.

Each branch gets its own code, so a chain of `if_then_else`s that reuse the one before would double
in size with every link:

    (x if x > 0 else x * 0.1)  ->  let(shared := x, shared if shared > 0 else shared * 0.1)

A value is still evaluated only when some branch that uses it is taken, since it may be a load that
the branch guards. Expressions that would not grow much are left as they are.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from intrinlab.errors import CompileError
from intrinlab.tir import operators
from intrinlab.tir.expr import Conditional, Let, Require, Var
from intrinlab.tir.node import Expr, Node
from intrinlab.tir.rewrite import find, map_children, walk

Path = tuple[tuple[Expr, bool], ...]  # the conditions that lead to a node, with their values

_FEW_BRANCHES = 32
_MOST_COPIES = 300  # of a large value that could not be named


def name_shared_values(root: Any) -> Any:
    copies: dict[Node, int] = defaultdict(int)

    def visit(node: Any) -> Any:
        if node.branches <= _FEW_BRANCHES:
            return node
        if not isinstance(node, Expr) or node.has_effects:
            return map_children(node, visit)
        if node.branches <= 2 * len(find(node, Conditional)):
            return node
        copies[node] += 1
        if sum(copies.values()) - len(copies) > _MOST_COPIES:
            raise CompileError(
                "the branches of an expression reuse its parts so often that it would take minutes "
                "to compile: name those parts with tir.let, or inline fewer stages"
            )
        return map_children(_named(node), visit)

    return visit(root)


def _named(root: Expr) -> Expr:
    paths: dict[Any, list[Path]] = defaultdict(list, {root: [()]})
    flags: list[tuple[Var, Expr]] = []
    needed: dict[Expr, Expr] = {}
    for node in reversed(list(walk(root))):  # parents first
        if not node.branches or not paths[node]:
            continue
        here = _merged(paths[node])
        can_tell = all(test.branches <= _FEW_BRANCHES for path in here for test, _ in path)
        if len(paths[node]) > 1 and can_tell and node.dtype.is_data:
            needed[node] = operators.any_of(*map(_is_taken, here))
            if needed[node].children:
                flags.append((Var("needed", needed[node].dtype), needed[node]))
                needed[node] = flags[-1][0]
            here = [((needed[node], True),)] if isinstance(needed[node], Var) else [()]
        elif len(here) > 1:
            here = [((root, True),)]  # too large to test, so nothing under it is named here
        for position, child in enumerate(_own_children(node)):
            is_arm = position > 0 and isinstance(node, Conditional | Require)
            step = ((node.condition, position == 1),) if is_arm else ()
            paths[child] += [path + step for path in here]
    names = {node: Var("shared", node.dtype) for node in needed}

    def shorten(node: Any) -> Any:
        own = set(_own_children(node)) if node.branches else ()
        return map_children(node, lambda x: use(x) if x in own else x) if own else node

    def use(node: Any) -> Any:
        if node not in names:
            names[node] = shorten(node)
        return names[node]

    result = shorten(root)
    for node, flag in needed.items():
        value = operators.if_then_else(flag, shorten(node), operators.const(0, node.dtype))
        result = Let(names[node], value, result)
    for flag, value in reversed(flags):
        result = Let(flag, value, result)
    return result


def _own_children(node: Any) -> tuple[Any, ...]:
    """The body of a `Let` cannot leave it, and has its own turn."""
    return (node.value,) if isinstance(node, Let) else node.children


def _merged(paths: list[Path]) -> list[Path]:
    """Both arms of a condition count as none, and a path makes those through it needless."""
    kept = dict.fromkeys(paths)
    pending = list(kept)
    while pending:
        if path := pending.pop():
            test, holds = path[-1]
            if (*path[:-1], (test, not holds)) in kept and path[:-1] not in kept:
                kept[path[:-1]] = None
                pending.append(path[:-1])
    return [path for path in kept if not any(path[:n] in kept for n in range(len(path)))]


def _is_taken(path: Path) -> Expr:
    return operators.all_of(*(test if holds else ~test for test, holds in path))
