"""Sizes as TVM has them: one may be int32, and an axis of one element stretches to any length."""

import contextlib
import copy
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

from intrinlab import te, tir


@functools.cache
def wide_twin(var: tir.Var) -> tir.Var:
    """The int64 variable that stands for `var`, since only such a one is read off an array."""
    return te.var(var.name) if var.dtype == "int32" else var


def int32_sizes(params: list[Any]) -> list[tir.Var]:
    """The int32 variables that are a whole axis of one of `params`, and are not among them."""
    sizes = [size for param in params for size in getattr(param, "shape", ())]
    found = dict.fromkeys(size.value for size in sizes if isinstance(size, tir.Cast))
    given = {param for param in params if isinstance(param, tir.Var)}
    return [x for x in found if isinstance(x, tir.Var) and x.dtype == "int32" and x not in given]


def widen_sizes(body: Any, params: list[Any]) -> tuple[Any, list[Any]]:
    """Put its twin in the place of each of `int32_sizes`, in the buffers' shapes too."""
    twins: dict[Any, tir.Var] = {var: wide_twin(var) for var in int32_sizes(params)}
    if not twins:
        return body, params

    @functools.cache
    def resized(buffer: tir.Buffer) -> tir.Buffer:
        if all(size.variables.isdisjoint(twins) for size in buffer.shape):
            return buffer
        shape = [widened(size) for size in buffer.shape]
        return tir.decl_buffer(shape, buffer.dtype, buffer.name, scope=buffer.scope)

    def replace(node: Any) -> Any:
        if isinstance(node, tir.Cast) and node.dtype == "int64":
            return twins.get(node.value)
        return twins[node].astype("int32") if node in twins else None

    def resize(node: Any) -> Any:
        return dataclasses.replace(node, buffer=resized(node.buffer))

    def widened(node: Any) -> Any:
        node = tir.ir_transform(node, replace, None, [tir.Cast, tir.Var])
        return tir.ir_transform(node, None, resize, ["Load", "Store", "AddressOf", "Allocate"])

    return widened(body), [resized(x) if isinstance(x, tir.Buffer) else x for x in params]


@contextlib.contextmanager
def broadcasting(sch: te.Schedule, params: list[Any], binds: dict[Any, Any]) -> Iterator[bool]:
    """For a while, formulas read element 0 of an axis of size 1. Yields whether any changed."""

    def stretches(tensor: Any, index: Any, size: Any) -> bool:
        if isinstance(index, te.Axis) and index.extent is size:
            return False
        if tensor in binds:
            return getattr(binds[tensor], "buffer_type", "") == "auto_broadcast"
        # TVM does so unasked for a variable size. It matters where a loop's length is another's.
        is_free = isinstance(index, te.Axis) and size not in index.extent.variables
        return is_free and isinstance(size, tir.Var) and tensor in arrays

    def stretch(load: Any) -> Any:
        places = zip(load.indices, load.extents, strict=True)
        indices = tuple(
            tir.select(size == 1, 0, index) if stretches(load.buffer, index, size) else index
            for index, size in places
        )
        return None if load.flat else dataclasses.replace(load, indices=indices)

    arrays = {param for param in params if isinstance(param, te.Tensor)}
    with contextlib.ExitStack() as undo:
        changed = False
        for stage in sch.stages:
            formulas = getattr(stage.op, "body", None)
            if not isinstance(formulas, tuple):
                continue
            op: Any = copy.copy(stage.op)
            op.body = tuple(tir.ir_transform(x, None, stretch, [tir.Load]) for x in formulas)
            if any(new is not old for new, old in zip(op.body, formulas, strict=True)):
                undo.callback(setattr, stage, "op", stage.op)
                stage.op = op
                changed = True
        yield changed
