"""Gives the ragged edge of a tiling code of its own, so that full tiles run without guards.

for i_outer in range(7):                for i_outer in range(6):
    for i_inner in range(16):     ->        for i_inner in range(16): ...
        if i_outer * 16 + i_inner < 100:    for i_inner in range(4): ...
"""

from __future__ import annotations

import functools
import math
from typing import Any

from intrinlab import tir
from intrinlab.arith.bounds import bounds, loop_range
from intrinlab.arith.facts import conjuncts
from intrinlab.arith.polynomial import Polynomial
from intrinlab.arith.scopes import function_scope, loop_scope, map_in_scope
from intrinlab.arith.simplifier import Simplifier
from intrinlab.passes.simplify import turns_while, with_simplified_body
from intrinlab.tir import Expr, ForKind, Stmt
from intrinlab.tir.launch import threads_meet_in
from intrinlab.tir.rewrite import find_in_loops, map_children, rebuild, rewrite
from intrinlab.tir.stmt import breaks_out, sequence

Guard = tir.IfThenElse | tir.Conditional

# Each level doubles the code. Guards past this depth stay, which is only slower.
_MAX_NESTED_PARTITIONS = 4


def partition_tails(function: tir.Function) -> tir.Function:
    body = _visit(function.body, function_scope(function), _MAX_NESTED_PARTITIONS)
    return with_simplified_body(function, body)


def holds_throughout(condition: Expr, loops: tuple[tir.For, ...], scope: Simplifier) -> Expr | None:
    """Return a condition without the variables of `loops` that implies `condition` in each turn."""
    if not isinstance(condition, tir.LT | tir.LE | tir.GT | tir.GE):
        return None
    if not (scope.is_index(condition.a) and scope.is_index(condition.b)):
        return None
    ranges = {loop.loop_var: loop_range(loop) for loop in loops}
    a, b = bounds(condition.a, ranges, scope), bounds(condition.b, ranges, scope)
    if a is None or b is None:
        return None
    left, right = (a[1], b[0]) if isinstance(condition, tir.LT | tir.LE) else (a[0], b[1])
    return tir.operators.binary(type(condition), left, right)


def _visit(node: Any, scope: Simplifier, budget: int) -> Any:
    if isinstance(node, Expr) or budget == 0:
        return node
    if isinstance(node, tir.For) and node.kind in (ForKind.SERIAL, ForKind.PARALLEL):
        inner = loop_scope(scope, (node,))
        # Threads that took different copies of a loop would wait at different barriers.
        if not threads_meet_in(node) and (owned := _guards_owned_by(node, inner)):
            return _partition(node, owned, inner, budget - 1)
    return map_in_scope(node, scope, lambda child, at: _visit(child, at, budget))


def _guards_owned_by(loop: tir.For, inner: Simplifier) -> dict[tuple[Guard, Expr], Expr]:
    """Map each guard that fails only in some tiles of `loop` to the test for a full tile."""

    def is_guard(node: Any) -> bool:
        return isinstance(node, tir.Conditional) or getattr(node, "tail", None) in ("auto", "peel")

    owned: dict[tuple[Guard, Expr], Expr] = {}
    refused = set()
    in_scope = loop.variables | {loop.loop_var}
    for guard, loops in find_in_loops(loop.body, is_guard):
        scope = loop_scope(inner, loops)
        for term in conjuncts(guard.condition):
            mine = _tile_loop(guard, term, (loop, *loops), scope) is loop
            full = holds_throughout(term, loops, scope) if mine else None
            usable = (
                full is not None and full.variables <= in_scope and inner.decide(full) is not False
            )
            # The same guard may stand in several places, and is dropped in all or in none.
            if not usable or full is None or owned.setdefault((guard, term), full) is not full:
                refused.add((guard, term))
    owned = {key: inner.simplify(full) for key, full in owned.items() if key not in refused}
    # Padding at the far end comes along, but only a tail is a reason to copy the loop here.
    owned = {
        (guard, term): full
        for (guard, term), full in owned.items()
        if isinstance(guard, Stmt) or turns_while(full, loop, inner) is not None
    }
    return owned if any(isinstance(guard, Stmt) for guard, _ in owned) else {}


def _tile_loop(
    guard: Guard, term: Expr, loops: tuple[tir.For, ...], scope: Simplifier
) -> tir.For | None:
    """The innermost plain loop that moves `term` in larger steps than the loops inside it do."""
    slack = next(scope.inequalities(term), Polynomial())
    # A tensorized tile has lost its inner loops; its guard has an `else` for partial tiles. A step
    # of one half stands in for theirs, being more than none and less than any loop's.
    inner_step = 0.0 if getattr(guard, "else_case", None) is None else 0.5
    for loop in reversed(loops):
        steps = [
            abs(coefficient) if len(monomial) == 1 else math.inf
            for monomial, coefficient in slack.terms.items()
            if any(loop.loop_var in atom.variables for atom in monomial)
        ]
        step = max(steps, default=0)
        if step > inner_step > 0 and loop.kind in (ForKind.SERIAL, ForKind.PARALLEL):
            return loop
        inner_step = max(inner_step, step)
    return None


def _partition(
    loop: tir.For, owned: dict[tuple[Guard, Expr], Expr], inner: Simplifier, budget: int
) -> Stmt:
    def unguard(node: Any) -> Any:
        if not isinstance(node, Guard):
            return None
        kept = [term for term in conjuncts(node.condition) if (node, term) not in owned]
        if not kept:
            return rewrite(node.children[1], before=unguard)
        inside = map_children(node, lambda child: rewrite(child, before=unguard))
        return (
            rebuild(inside, condition=tir.all(*kept))
            if len(kept) < len(conjuncts(node.condition))
            else inside
        )

    full = _visit(rewrite(loop.body, before=unguard), inner, budget)
    partial = _visit(loop.body, inner, budget)
    tests = list(dict.fromkeys(owned.values()))
    counts = [turns_while(test, loop, inner) for test in tests]
    # A parallel loop stays whole, so that its last tile runs beside the others.
    can_cut = loop.kind is ForKind.SERIAL and not breaks_out(loop.body)
    if can_cut and inner.is_index(loop.extent) and all(count is not None for count in counts):
        count = functools.reduce(tir.min, counts, loop.extent)
        done = tir.max(count, 0)
        last = rebuild(loop, min=loop.min + done, extent=loop.extent - done, body=partial)
        return sequence([rebuild(loop, extent=count, body=full), last])
    return rebuild(loop, body=tir.IfThenElse(tir.all(*tests), full, partial))
