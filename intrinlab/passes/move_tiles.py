"""Moves whole tiles between memory and AMX's registers, with the loads and stores that it has.

They take a row stride, so a loop that only gathers evenly spaced rows is not needed.

    a = allocate(16, 64)
    for row in range(16):
        a[row, 0:64] = A[i + row, k : k + 64]   ->   tdpbusd(..., tile_load(&A[i, k], n), ...)
    tdpbusd(..., a[0:1024], ...)
"""

from __future__ import annotations

from typing import Any

from intrinlab import tir
from intrinlab.arith.linear import linear_form
from intrinlab.arith.scopes import function_scope, loop_scope, rewrite_in_scope
from intrinlab.arith.simplifier import Simplifier
from intrinlab.isa.operands import TILE_ROW_BYTES, TILE_ROWS, fills_a_tile, uses_tiles
from intrinlab.tir import Buffer, Expr, Stmt
from intrinlab.tir.buffer import Access
from intrinlab.tir.dtype import VOID
from intrinlab.tir.op import Primitive
from intrinlab.tir.operators import constant_value
from intrinlab.tir.rewrite import find, rewrite
from intrinlab.tir.stmt import sequence

_LOAD, _STORE, _GET, _SET, _ZERO = (
    Primitive(f"tile_{name}", pure=False) for name in ("load", "store", "get", "set", "zero")
)


def move_tiles(function: tir.Function) -> tir.Function:
    if not any(uses_tiles(call.op) for call in find(function.body, tir.Call)):
        return function
    body = rewrite_in_scope(function.body, function_scope(function), _without_gathering)
    held = _held_in_tiles(body)
    numbers: dict[tuple[Buffer, Any], Expr] = {}

    def move(node: Any) -> Any:
        if isinstance(node, tir.Allocate) and node.buffer in held:
            return node.body
        if not (isinstance(node, Access) and _is_whole(node)):
            return None
        if node.buffer in held:
            number = numbers.setdefault((node.buffer, _first_of(node)), tir.const(len(numbers)))
            read, write, place = _GET, _SET, [number]
        else:
            read, write, place = _LOAD, _STORE, _place(node.buffer, _first_of(node), TILE_ROW_BYTES)
        if not isinstance(node, tir.Store):
            return tir.Call(node.dtype, read, tuple(place))  # type: ignore[attr-defined]
        value = node.value
        if value is tir.const(0, value.dtype):
            value = tir.Call(value.dtype, _ZERO, ())
        return tir.Evaluate(tir.Call(VOID, write, (*place, value)))

    return function.with_body(rewrite(body, move))


def _held_in_tiles(body: Stmt) -> set[Buffer]:
    """One thread's temporaries that are only ever taken a whole tile at a time, at fixed places."""
    held = {
        x.buffer for x in find(body, tir.Allocate) if not any(map(_is_parallel, find(x, tir.For)))
    }
    for access in find(body, Access):
        first = _first_of(access) if _is_whole(access) else None
        if not isinstance(first, tir.IntImm) or first.value % access.indices[0].dtype.lanes:
            held.discard(access.buffer)
    return held


def _is_parallel(loop: tir.For) -> bool:
    return loop.kind is tir.ForKind.PARALLEL


def _first_of(access: Any) -> Expr | None:
    """The offset of the first lane, if the lanes are adjacent and none is masked."""
    (index,) = access.indices
    is_run = isinstance(index, tir.Ramp) and constant_value(index.stride) == 1
    return index.base if is_run and getattr(access, "predicate", None) is None else None


def _is_whole(access: Any) -> bool:
    value = access.value if isinstance(access, tir.Store) else access
    return (
        fills_a_tile(value.dtype) and value.dtype.kind != "bool" and _first_of(access) is not None
    )


def _place(buffer: Buffer, offset: Any, row_bytes: Any) -> list[Expr]:
    return [tir.AddressOf(buffer, (offset,), flat=True), tir.const(0, "int64") + row_bytes]


def _without_gathering(stmt: Stmt, scope: Simplifier) -> Stmt | None:
    match stmt:
        case tir.Allocate(tile, tir.SeqStmt((tir.For(body=tir.Store() as copy) as loop, *others))):
            source, rest = copy.value, sequence(others)
        case _:
            return None
    is_copy = isinstance(source, tir.Load) and copy.buffer is tile and source.buffer is not tile
    counts = [constant_value(loop.min), constant_value(loop.extent), source.dtype.total_bits // 8]
    if not is_copy or counts != [0, TILE_ROWS, TILE_ROW_BYTES]:
        return None
    assert isinstance(source, tir.Load)
    inner = loop_scope(scope, (loop,))
    start, place = _first_of(source), _first_of(copy)
    if start is None or place is None or start.reads_memory or start.has_effects:
        return None
    form = linear_form(start, [loop.loop_var], inner)
    if form is None or not inner.can_prove(place == loop.loop_var * source.dtype.lanes):
        return None
    # Afterwards the copy must only be read, from its start, and what it was made of must stay.
    reads = [x for x in find(rest, Access) if x.buffer in (tile, source.buffer)]
    uses = [x for x in reads if x.buffer is tile]
    if not all(isinstance(x, tir.Load) for x in reads):
        return None
    if not all(_is_whole(x) and constant_value(_first_of(x)) == 0 for x in uses):  # type: ignore[arg-type]
        return None
    stride, first = form
    rows = _place(source.buffer, first, stride * (source.dtype.bits // 8))
    return rewrite(rest, before={x: tir.Call(x.dtype, _LOAD, tuple(rows)) for x in uses}.get)
