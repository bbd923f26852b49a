"""Bound inference: the box of a tensor that some loops read."""

from __future__ import annotations

from intrinlab import tir
from intrinlab.arith.bounds import Interval, bounds, constant_ceiling, hull, loop_range
from intrinlab.arith.scopes import loop_scope
from intrinlab.arith.simplifier import Simplifier
from intrinlab.errors import ScheduleError
from intrinlab.te.reduction import Domain
from intrinlab.te.tensor import Tensor
from intrinlab.tir import Stmt
from intrinlab.tir.buffer import Access
from intrinlab.tir.rewrite import find_in_loops


def box_read_by(
    body: Stmt,
    tensors: tuple[Tensor, ...],
    scope: Simplifier,
    primitive: str,
    or_whole: bool = False,
) -> list[Domain]:
    """Return a box that holds every element of `tensors` that one run of `body` reads.

    With `or_whole`, a side that has no known bounds is the whole axis.
    """
    reads = find_in_loops(body, lambda n: isinstance(n, Access) and n.buffer in tensors)
    if not reads:
        raise ScheduleError(f"{primitive}: nothing inside that loop reads {tensors[0].name}")
    intervals: list[list[Interval | None]] = [[] for _ in tensors[0].shape]
    for access, loops in reads:
        # Conditions are left out of this scope: the box must hold wherever they lead.
        inner = loop_scope(scope, loops)
        ranges: dict[tir.Var, Interval | None] = dict.fromkeys(access.variables - body.variables)
        ranges |= {loop.loop_var: loop_range(loop) for loop in loops}
        for found, index, size in zip(intervals, access.indices, access.buffer.shape, strict=False):
            ends = bounds(inner.simplify(index), ranges, inner)
            known = ends is not None and all(end.variables <= body.variables for end in ends)
            if or_whole and not known:
                ends = tir.const(0, "int64"), size - 1
            if not (known or or_whole) or access.flat or isinstance(access, tir.AddressOf):
                raise ScheduleError(
                    f"{primitive}: cannot tell which part of {access.buffer.name} `{access}` "
                    f"reads, because `{index}` has no bounds that are known outside the loop"
                )
            found.append(ends)
    sizes = tensors[0].shape
    return [_side(hull(found, scope), n, scope) for found, n in zip(intervals, sizes, strict=True)]


def _side(ends: Interval | None, size: tir.Expr, scope: Simplifier) -> Domain:
    assert ends is not None
    low, extent = scope.simplify(ends[0]), scope.simplify(ends[1] - ends[0] + 1)
    # A constant extent, even one too large, lets the box be vectorized and kept in registers.
    if extent.variables and scope.level(extent) > 0:
        ceiling = constant_ceiling(extent, scope)
        extent = extent if ceiling is None else tir.const(ceiling, "int64")
    if not low.variables and scope.can_prove((low <= 0) & (low + extent > size)):
        return Domain(tir.const(0, "int64"), size)
    return Domain(low, scope.simplify(tir.max(extent, 0)))
