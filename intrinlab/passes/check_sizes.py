"""Checks on entry, before anything is written, the accesses that depend only on sizes.

`B[i] = A[i + 1]` for `i` below `n` gives `assert n < m`, where `m` is the size of A. If the sizes
are constants that break the rule, the program is refused.
"""

from __future__ import annotations

from collections.abc import Iterator

from intrinlab import tir
from intrinlab.arith.bounds import bounds, loop_range
from intrinlab.arith.linear import linear_form
from intrinlab.arith.scopes import function_scope
from intrinlab.arith.simplifier import Simplifier
from intrinlab.errors import CompileError
from intrinlab.passes.partition_tails import loop_scope
from intrinlab.passes.simplify import breaks_out
from intrinlab.tir import Expr, Stmt
from intrinlab.tir.buffer import Access
from intrinlab.tir.node import Node
from intrinlab.tir.printer import excerpt
from intrinlab.tir.stmt import sequence

Loops = tuple[tir.For, ...]


def check_sizes(function: tir.Function, accesses: Stmt) -> tir.Function:
    """Put in front of `function` the checks that the loops in `accesses` need."""
    scope, known = function_scope(function), {*function.params, *function.sizes}
    checks: dict[Expr, str] = {}
    for access, loops in _certain_accesses(accesses, (), set()):
        inner = loop_scope(scope, loops)
        for axis, (index, extent) in enumerate(zip(access.indices, access.extents, strict=True)):
            condition = _condition(index, extent, loops, scope, inner)
            if condition is None or not condition.variables <= known:
                continue
            message = out_of_bounds_message(access, axis)
            if scope.decide(condition) is False:
                raise CompileError(f"{message}\n{excerpt(loops[0] if loops else access)}")  # type: ignore[arg-type]
            checks.setdefault(condition, message)
    asserts = [tir.Assert(condition, message) for condition, message in checks.items()]
    return function.with_body(sequence([*asserts, function.body])) if asserts else function


def out_of_bounds_message(access: Access, axis: int) -> str:
    index, extent = (
        excerpt(x, limit=1).strip() for x in (access.indices[axis], access.extents[axis])
    )
    where = "" if len(access.indices) == 1 else f"axis {axis} of "
    return f"index `{index}` is out of bounds for {where}{access.buffer.name}, of size {extent}"


def _certain_accesses(
    node: Node, loops: Loops, seen: set[object]
) -> Iterator[tuple[Access, Loops]]:
    """Yield the accesses that happen in every turn of the loops around them."""
    if (node, loops) in seen:
        return
    seen.add((node, loops))
    if isinstance(node, tir.For):
        moving = {loop.loop_var for loop in loops}
        fixed = all(x.variables.isdisjoint(moving) for x in (node.min, node.extent))
        if fixed and not (
            node.min.reads_memory or node.extent.reads_memory or breaks_out(node.body)
        ):
            yield from _certain_accesses(node.body, (*loops, node), seen)
        return
    if isinstance(node, tir.Load | tir.Store) and node.predicate is None:
        yield node, loops
    branches = isinstance(node, tir.IfThenElse | tir.While | tir.Conditional)
    for child in node.children[:1] if branches else node.children:
        yield from _certain_accesses(child, loops, seen)


def _condition(
    index: Expr, extent: Expr, loops: Loops, scope: Simplifier, inner: Simplifier
) -> Expr | None:
    """Return exactly when `index` stays below `extent`, or None if it always does or is unknown."""
    ends = [index[0], index[-1]] if isinstance(index, tir.Ramp) else [index]
    if any(end.dtype.lanes > 1 or end.reads_memory or end.has_effects for end in ends):
        return None
    ranges = {loop.loop_var: loop_range(loop) for loop in loops}
    if any(linear_form(end, list(ranges), inner) is None for end in ends):
        return None
    found = bounds(index, ranges, inner)
    if found is None:
        return None
    tests = [test for test in (found[0] >= 0, found[1] < extent) if not inner.can_prove(test)]
    if not tests:
        return None
    condition = scope.simplify(tir.all(*tests))
    # A loop that does not run reads nothing.
    used = [loop for loop in loops if loop.loop_var in index.variables]
    for loop in loops:
        empty = scope.simplify(loop.extent <= 0)
        counts = not used or loop in used or isinstance(empty, tir.IntImm)
        if counts and (
            isinstance(empty, tir.IntImm) or not scope.assuming(empty).can_prove(condition)
        ):
            condition = condition | empty
    return None if scope.can_prove(condition) else condition
