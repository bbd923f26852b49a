"""Formulas for `cache_write` and `rfactor`, which turn loops into the axes of a new tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from intrinlab import tir
from intrinlab.errors import ScheduleError
from intrinlab.te.reduction import Axis, Reduce
from intrinlab.te.relations import extents_of, offsets_of, relations_among, turns_of, values_of
from intrinlab.te.stage import Stage
from intrinlab.te.tensor import ComputeOp, Tensor
from intrinlab.tir import Expr
from intrinlab.tir.dtype import INDEX
from intrinlab.tir.rewrite import rebuild, replace_variables


def through_a_cache(stage: Stage, op: ComputeOp, scope: str) -> tuple[ComputeOp, list[Expr]]:
    """Return the cache, with an axis for each of the stage's loops, and the copy out of it."""
    relations = relations_among(stage.relations, is_reduction=False)
    domains = {axis: axis.dom for axis in op.axis}
    extents = extents_of(relations, domains)
    axes = {x: _axis(x.name, extents[x]) for x in stage.leaf_axes if not x.is_reduction}
    offsets, guards = offsets_of(relations, extents, axes)
    inside = tir.all(*(guard.condition for guard in guards))
    values = values_of(domains, offsets)
    body = [_only_where(inside, replace_variables(formula, values)) for formula in op.body]
    cache = _operation(op, scope, list(axes.values()), body, scope)
    turns = turns_of(relations, extents, {axis: axis for axis in op.axis})
    return cache, [tensor(*(turns[axis] for axis in axes)) for tensor in cache.outputs]


def _only_where(inside: Expr, formula: Expr) -> Expr:
    """The last tile of a cache may reach past the tensor, and must read nothing there."""

    def guarded(value: Expr) -> Expr:
        return tir.if_then_else(inside, value, tir.const(0, value.dtype))

    def guarded_reads(values: Sequence[Expr]) -> tuple[Expr, ...]:
        return tuple(guarded(value) if value.reads_memory else value for value in values)

    if isinstance(inside, tir.IntImm) and inside.value:
        return formula
    if not isinstance(formula, Reduce):
        return guarded(formula)
    return rebuild(
        formula,
        condition=tir.all(inside, formula.condition),
        starts=guarded_reads(formula.starts),
        extents=guarded_reads(formula.extents),
        init=guarded_reads(formula.init),
    )


def through_partial_totals(
    stage: Stage, op: ComputeOp, factored: Axis, position: int
) -> tuple[ComputeOp, list[Expr]]:
    """Return a tensor with one total for each turn of `factored`, and the reduction of those."""
    whole = op.body[0]
    assert isinstance(whole, Reduce)
    relations = relations_among(stage.relations, is_reduction=True)
    extents = extents_of(relations, whole.domains)
    count = extents[factored]
    if count.reads_memory or not count.variables.isdisjoint([*op.axis, *op.reduce_axis]):
        raise ScheduleError(
            f"rfactor: the extent of {factored.name} is `{count}`, which differs from element to "
            "element: split it first, and factor out the loop whose extent you chose"
        )
    count = tir.max(count, 0)
    own: dict[Any, Axis] = {axis: _axis(axis.name, axis.extent) for axis in op.axis}
    part = _axis(factored.name, count)
    loops = [axis for axis in stage.leaf_axes if axis.is_reduction and axis is not factored]
    # A range that depends on an axis is known only to the `Reduce`, which names the new axes.
    rest = {x: Axis(x.name, INDEX, tir.const(0, INDEX), extents[x], True) for x in loops}
    offsets, guards = offsets_of(relations, extents, rest | {factored: part})
    values = values_of({x: x.dom for x in op.axis} | whole.domains, own | offsets)

    def renamed(value: Expr) -> Expr:
        return replace_variables(value, values)

    condition = tir.all(*(renamed(guard.condition) for guard in guards), renamed(whole.condition))
    terms = tuple(map(renamed, whole.source))
    if rest:
        lengths = tuple(renamed(extents[axis]) for axis in rest)
        body = _reduction(whole, terms, list(rest.values()), lengths, condition, ())
    else:
        pairs = zip(terms, whole.combiner.identity, strict=True)
        body = [tir.if_then_else(condition, term, nothing) for term, nothing in pairs]
    axes = list(own.values())
    axes.insert(position, part)
    partial = _operation(op, "rf", axes, body, "global")

    last = Axis(factored.name, INDEX, tir.const(0, INDEX), count, True)
    indices = [*op.axis[:position], last, *op.axis[position:]]
    totals = tuple(tensor(*indices) for tensor in partial.outputs)
    return partial, _reduction(whole, totals, [last], (count,), tir.const(True), whole.init)


def _reduction(
    whole: Reduce,
    source: tuple[Expr, ...],
    axes: list[Axis],
    extents: tuple[Expr, ...],
    condition: Expr,
    init: tuple[Expr, ...],
) -> list[Expr]:
    starts = (tir.const(0, INDEX),) * len(axes)
    return [
        Reduce(whole.combiner, source, tuple(axes), condition, position, starts, extents, init)
        for position in range(len(source))
    ]


def _axis(name: str, extent: Expr) -> Axis:
    return Axis(name, INDEX, tir.const(0, INDEX), extent)


def _operation(
    old: ComputeOp, suffix: str, axes: list[Axis], body: list[Expr], scope: str
) -> ComputeOp:
    shape = [axis.extent for axis in axes]
    tensors = [Tensor(shape, x.dtype, f"{x.name}_{suffix}", scope=scope) for x in old.outputs]
    return ComputeOp(f"{old.name}_{suffix}", tensors, axes, body)
