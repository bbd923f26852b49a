"""Walks IR while keeping track of what the enclosing loops and conditions guarantee."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from intrinlab import tir
from intrinlab.arith.simplifier import Simplifier
from intrinlab.tir.dtype import INDEX
from intrinlab.tir.launch import Launch
from intrinlab.tir.node import Node
from intrinlab.tir.rewrite import map_children


def function_scope(function: tir.Function) -> Simplifier:
    """What holds on entry: the sizes of arrays are not negative."""
    return _entry_scope(function.params, threading.get_ident())


@functools.lru_cache(2)  # so that each pass finds what the passes before it proved
def _entry_scope(params: tuple[tir.Buffer | tir.Var, ...], thread: int) -> Simplifier:
    extents = [size for param in params if isinstance(param, tir.Buffer) for size in param.shape]
    sizes = [size for size in extents if isinstance(size, tir.Var)]
    sizes += [param for param in params if isinstance(param, tir.SizeVar)]
    return Simplifier(sizes, [v for size in extents for v in size.variables if v.dtype == INDEX])


def child_scopes(node: Node, scope: Simplifier) -> Iterator[Simplifier]:
    """Yield what holds in each of `node.children`."""
    match node:
        case tir.For(var, start, extent):
            yield from (scope, scope, scope.in_loop(var, start, extent))
        case Launch(loops):
            yield from (*[scope] * len(loops), loop_scope(scope, loops))
        case tir.LetStmt(var, value) | tir.Let(var, value):
            yield from (scope, scope.with_let(var, value))
        case tir.IfThenElse(test) | tir.Conditional(test) | tir.While(test) | tir.Require(test):
            yield from (scope, scope.assuming(test))
            if len(node.children) == 3:
                yield scope.assuming(test, False)
        case _:
            for child in node.children:
                yield scope
                if isinstance(child, tir.Assert):
                    scope = scope.assuming(child.condition)


def map_in_scope(node: Any, scope: Simplifier, function: Callable[[Any, Simplifier], Any]) -> Any:
    """Like `map_children`, and `function` also gets what holds in the child."""
    scopes = child_scopes(node, scope)
    return map_children(node, lambda child: function(child, next(scopes)))


def loop_scope(scope: Simplifier, loops: Iterable[tir.For]) -> Simplifier:
    for loop in loops:
        scope = scope.in_loop(loop.loop_var, loop.min, loop.extent)
    return scope


def rewrite_in_scope(root: Any, scope: Simplifier, after: Callable[[Any, Simplifier], Any]) -> Any:
    """Rewrite statements from the inside out. `after` returns a replacement, or None."""
    if not isinstance(root, tir.Stmt):
        return root
    new = map_in_scope(root, scope, lambda child, inner: rewrite_in_scope(child, inner, after))
    return after(new, scope) or new
