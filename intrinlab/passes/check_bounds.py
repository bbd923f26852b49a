"""Makes the kernel memory-safe: an access that is not proved in bounds is checked as it runs."""

from __future__ import annotations

import dataclasses
from typing import Any

from intrinlab import tir
from intrinlab.arith.scopes import function_scope, map_in_scope
from intrinlab.arith.simplifier import Simplifier
from intrinlab.passes.check_sizes import out_of_bounds_message
from intrinlab.passes.lanes import LaneView
from intrinlab.tir import Expr, Var
from intrinlab.tir.buffer import Access
from intrinlab.tir.op import Primitive


def check_bounds(function: tir.Function) -> tir.Function:
    done: dict[tuple[Any, Simplifier], Any] = {}

    def visit(node: Any, scope: Simplifier) -> Any:
        if isinstance(node, Expr) and not (node.reads_memory or node.has_effects):
            return node
        if (node, scope) not in done:
            done[node, scope] = _checked(node, map_in_scope(node, scope, visit), scope)
        return done[node, scope]

    return function.with_body(visit(function.body, function_scope(function)))


def _access_of(node: Any) -> Access | None:
    if (
        isinstance(node, tir.Call) and isinstance(node.op, Primitive) and node.args
    ):  # an atomic update
        first = node.args[0]
        return first if isinstance(first, tir.AddressOf) and first.writes else None
    return node if isinstance(node, tir.Load | tir.Store) else None


def _checked(original: Any, node: Any, scope: Simplifier) -> Any:
    """Guard `node`, which is `original` with the accesses inside it already guarded."""
    plain, access = _access_of(original), _access_of(node)
    if plain is None or access is None:
        return node
    doubtful = _doubtful_axes(plain, scope)
    if not doubtful:
        return node
    # The check and the access must see the same values, so effects happen once, beforehand.
    mask = getattr(access, "predicate", None)
    parts = [*access.indices, *([] if mask is None else [mask])]
    saved = [(Var("index", part.dtype) if part.has_effects else part, part) for part in parts]
    fields: dict[str, Any] = {"indices": tuple(name for name, _ in saved[: len(access.indices)])}
    if mask is not None:
        fields["predicate"] = mask = saved[-1][0]
    access = dataclasses.replace(access, **fields)  # type: ignore[type-var]
    if isinstance(node, tir.Call):
        value: Any = dataclasses.replace(node, args=(access, *node.args[1:]))  # type: ignore[arg-type]
    else:
        value = access.value if isinstance(access, tir.Store) else access
    for axis in reversed(doubtful):
        test = _in_bounds(access.indices[axis], access.extents[axis], mask)
        value = tir.Require(test, out_of_bounds_message(plain, axis), value)
    result = dataclasses.replace(access, value=value) if isinstance(access, tir.Store) else value
    for name, part in reversed(saved):
        if name is not part:
            result = (tir.Let if isinstance(result, Expr) else tir.LetStmt)(name, part, result)  # type: ignore[arg-type]
    return result


def _doubtful_axes(access: Access, scope: Simplifier) -> list[int]:
    view = LaneView(scope, max((index.dtype.lanes for index in access.indices), default=1))
    mask = getattr(access, "predicate", None)
    inner = view.scope if mask is None else view.scope.assuming(view.scalar(mask))
    indices = map(view.scalar, access.indices)
    return [
        axis
        for axis, (index, extent) in enumerate(zip(indices, access.extents, strict=True))
        if not inner.can_prove((index >= 0) & (index < extent))
    ]


def _in_bounds(index: Expr, extent: Expr, mask: Expr | None) -> Expr:
    match index:  # with a small stride, the lanes cannot wrap around between the ends
        case tir.Ramp(_, tir.IntImm(_, stride)) if mask is None and abs(stride) < 2**32:
            return _in_bounds(index[0], extent, None) & _in_bounds(index[-1], extent, None)
    inside = (index >= 0) & (index < extent)
    return tir.all_lanes(inside if mask is None else inside | ~mask)
