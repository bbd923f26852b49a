"""Turns a store predicate, which may name threads, into a condition on the elements."""

from __future__ import annotations

from collections.abc import Mapping

from intrinlab import tir
from intrinlab.errors import ScheduleError
from intrinlab.te.reduction import Axis
from intrinlab.te.stage import Stage
from intrinlab.tir import Expr
from intrinlab.tir.ir_builder import ThreadAxis
from intrinlab.tir.rewrite import find, replace_variables

_MOST_THREADS = 1024


def store_condition(stage: Stage, extents: Mapping[Axis, Expr]) -> Expr:
    condition = stage.store_predicate
    bound = {thread.tag: axis for axis, thread in stage.threads.items()}
    for thread in find(condition, ThreadAxis):
        axis = bound.get(thread.tag)
        if axis is not None and not axis.is_reduction:
            condition = replace_variables(condition, {thread: axis})
            continue
        # All these threads have the same result, so it is stored if any of them may store it.
        extent = thread.extent if axis is None else extents[axis]
        count = min(extent.value, _MOST_THREADS) if isinstance(extent, tir.IntImm) else 1
        condition = tir.any(*(tir.substitute(condition, {thread: n}) for n in range(count)))
    if condition is tir.const(True):
        return condition
    primitive = f"s[{stage.op.name}].set_store_predicate({stage.store_predicate})"
    if condition is tir.const(False):
        raise ScheduleError(f"{primitive}: no thread would store anything")
    own = {*stage.op.axis, *stage.leaf_axes}
    if any(axis.is_reduction or axis not in own for axis in find(condition, Axis)):
        raise ScheduleError(f"{primitive}: it may use only the axes of the stage's own elements")
    for reader in stage.schedule.stages:
        if any(tensor in stage.op.outputs for tensor in reader.op.input_tensors):
            raise ScheduleError(f"{primitive}: {reader.op.name} would read what is not stored")
    return condition
