"""When an access is in bounds: always, for some sizes, or only as a check at run time can tell."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from intrinlab import tir
from intrinlab.arith.bounds import bounds, loop_range
from intrinlab.arith.lanes import LaneView
from intrinlab.arith.linear import linear_form
from intrinlab.arith.scopes import function_scope, loop_scope, map_in_scope
from intrinlab.arith.simplifier import Simplifier
from intrinlab.tir import Expr, Stmt, Var
from intrinlab.tir.buffer import Access
from intrinlab.tir.node import Node
from intrinlab.tir.op import Primitive
from intrinlab.tir.printer import excerpt
from intrinlab.tir.stmt import breaks_out

Loops = tuple[tir.For, ...]


def out_of_bounds_message(access: Access, axis: int) -> str:
    index, extent = (
        excerpt(x, limit=1).strip() for x in (access.indices[axis], access.extents[axis])
    )
    where = "" if len(access.indices) == 1 else f"axis {axis} of "
    return f"index `{index}` is out of bounds for {where}{access.buffer.name}, of size {extent}"


class SizeCondition(NamedTuple):
    """One index of an access is in bounds in every turn of `loops` exactly if `holds`."""

    access: Any
    axis: int
    loops: Loops
    holds: Expr


def size_conditions(stmt: Stmt, function: tir.Function) -> Iterator[SizeCondition]:
    """Yield what `stmt` needs of the function's arguments, where that can be told on entry."""
    scope = function_scope(function)
    known = {*function.params, *function.sizes}
    for access, loops in _certain_accesses(stmt, (), set()):
        for axis, (index, extent) in enumerate(zip(access.indices, access.extents, strict=True)):
            holds = _condition(index, extent, loops, scope)
            if holds is not None and holds.variables <= known:
                yield SizeCondition(access, axis, loops, holds)


def _certain_accesses(
    node: Node, loops: Loops, seen: set[object]
) -> Iterator[tuple[Access, Loops]]:
    """Yield the accesses that happen in every turn of the loops around them."""
    if (node, loops) in seen:
        return
    seen.add((node, loops))
    if isinstance(node, tir.For):
        moving = {loop.loop_var for loop in loops}
        ends = node.min, node.extent
        is_fixed = all(x.variables.isdisjoint(moving) and not x.reads_memory for x in ends)
        if is_fixed and not breaks_out(node.body):
            yield from _certain_accesses(node.body, (*loops, node), seen)
        return
    if isinstance(node, tir.Load | tir.Store) and node.predicate is None:
        yield node, loops
    branches = isinstance(node, tir.IfThenElse | tir.While | tir.Conditional)
    for child in node.children[:1] if branches else node.children:
        yield from _certain_accesses(child, loops, seen)


def _condition(index: Expr, extent: Expr, loops: Loops, scope: Simplifier) -> Expr | None:
    """Return exactly when `index` stays below `extent`, or None if it always does or is unknown."""
    inner = loop_scope(scope, loops)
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
    for loop in loops:  # one that does not run reads nothing
        empty = scope.simplify(loop.extent <= 0)
        if isinstance(empty, tir.IntImm) or not scope.assuming(empty).can_prove(condition):
            condition = condition | empty
    return None if scope.can_prove(condition) else condition


def guard_accesses(root: Any, scope: Simplifier, matters: Callable[[Any, int], bool]) -> Any:
    """Put a `Require` around each index that `matters`, unless it is proved to be in bounds."""
    done: dict[tuple[Any, Simplifier], Any] = {}

    def visit(node: Any, scope: Simplifier) -> Any:
        if isinstance(node, Expr) and not (node.reads_memory or node.has_effects):
            return node
        if (node, scope) not in done:
            new = map_in_scope(node, scope, visit)
            access = _access_of(node)
            if access is not None and _access_of(new) is not None:
                axes = [axis for axis in range(len(access.indices)) if matters(access, axis)]
                new = _guarded(access, new, _doubtful_axes(access, axes, scope))
            done[node, scope] = new
        return done[node, scope]

    return visit(root, scope)


def _access_of(node: Any) -> Any:
    match node:
        case tir.Call(_, Primitive(), (tir.AddressOf(writes=True) as address, *_)):  # an atomic
            return address
    return node if isinstance(node, tir.Load | tir.Store) else None


def _guarded(original: Access, node: Any, axes: list[int]) -> Any:
    """Guard `node`, which makes the access `original`, and has those inside it guarded already."""
    if not axes:
        return node
    # The check and the access must see the same values, so effects happen once, beforehand.
    access = _access_of(node)
    mask = getattr(access, "predicate", None)
    parts = [*access.indices, *([] if mask is None else [mask])]
    saved = [(Var("index", part.dtype) if part.has_effects else part, part) for part in parts]
    fields: dict[str, Any] = {"indices": tuple(name for name, _ in saved[: len(access.indices)])}
    if mask is not None:
        fields["predicate"] = mask = saved[-1][0]
    access = dataclasses.replace(access, **fields)
    if isinstance(node, tir.Call):
        value: Any = dataclasses.replace(node, args=(access, *node.args[1:]))
    else:
        value = access.value if isinstance(access, tir.Store) else access
    for axis in reversed(axes):
        test = _in_bounds(access.indices[axis], access.extents[axis], mask)
        value = tir.Require(test, out_of_bounds_message(original, axis), value)
    result = dataclasses.replace(access, value=value) if isinstance(access, tir.Store) else value
    for name, part in reversed(saved):
        if name is not part:
            result = (tir.Let if isinstance(result, Expr) else tir.LetStmt)(name, part, result)  # type: ignore[arg-type]
    return result


def _doubtful_axes(access: Access, axes: list[int], scope: Simplifier) -> list[int]:
    view = LaneView(scope, max((index.dtype.lanes for index in access.indices), default=1))
    mask = getattr(access, "predicate", None)
    inner = view.scope if mask is None else view.scope.assuming(view.scalar(mask))
    indices = [view.scalar(index) for index in access.indices]
    extents = access.extents
    return [x for x in axes if not inner.can_prove((indices[x] >= 0) & (indices[x] < extents[x]))]


def _in_bounds(index: Expr, extent: Expr, mask: Expr | None) -> Expr:
    match index:  # with a small stride, the lanes cannot wrap around between the ends
        case tir.Ramp(_, tir.IntImm(_, stride)) if mask is None and abs(stride) < 2**32:
            return _in_bounds(index[0], extent, None) & _in_bounds(index[-1], extent, None)
    inside = (index >= 0) & (index < extent)
    return tir.all_lanes(inside if mask is None else inside | ~mask)
