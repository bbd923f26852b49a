"""A schedule: one stage for each operation behind some outputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from intrinlab.errors import ArgumentValueError, ScheduleError, check_type
from intrinlab.support.limits import deep_recursion
from intrinlab.te.reduction import Axis
from intrinlab.te.stage import Stage, in_dependency_order
from intrinlab.te.tensor import ComputeOp, Operation, Tensor, compute
from intrinlab.tir import Cast, Load
from intrinlab.tir.rewrite import replace_buffer, replace_variables, rewrite


class Schedule:
    """Says how to compute some tensors. It never changes the tensors, so they can have several.

    >>> A = te.placeholder((8,), name="A")
    >>> B = te.compute((8,), lambda i: A[i] + 1, "B")
    >>> te.create_schedule(B.op).stages
    [Stage('A', loops=[]), Stage('B', loops=[i])]
    """

    def __init__(self, outputs: Sequence[Operation]) -> None:
        self.outputs = tuple(outputs)
        self._stages = {op: Stage(op, self) for op in in_dependency_order(outputs, lambda op: op)}

    @property
    def stages(self) -> list[Stage]:
        """Every stage, each after those that it reads."""
        ordered = in_dependency_order(self.outputs, lambda op: self._stages[op].op)
        return [self._stages[op] for op in ordered]

    def __getitem__(self, key: Tensor | Operation) -> Stage:
        check_type("a schedule's key", key, Tensor | Operation, "a tensor or its op")
        op = key.outputs[0].op if isinstance(key, Operation) else key.op
        if op not in self._stages:
            known = ", ".join(stage.op.name for stage in self.stages)
            raise ScheduleError(f"{op.name} is not in this schedule, whose stages are: {known}")
        return self._stages[op]

    def __repr__(self) -> str:
        return f"Schedule({', '.join(stage.op.name for stage in self.stages)})"

    @deep_recursion()
    def cache_read(self, tensor: Tensor, scope: str, readers: Any) -> Tensor:
        """Make the tensors `readers` read a copy of `tensor`; return it, to place with compute_at.

        `scope` is "local", "global", or "shared" by the threads of a block.

        >>> A = te.placeholder((8,), name="A")
        >>> B = te.compute((8,), lambda i: A[i] + 1, "B")
        >>> te.create_schedule(B.op).cache_read(A, "local", [B])
        A_local: float32[8]
        """
        check_type("tensor", tensor, Tensor, "a tensor")
        stages = [self[r] for r in (readers if isinstance(readers, list | tuple) else [readers])]
        if not stages:
            raise ArgumentValueError("readers must hold at least one tensor")
        for stage in stages:
            if not isinstance(stage.op, ComputeOp) or tensor not in stage.op.input_tensors:
                raise ScheduleError(
                    f"cache_read: {stage.op.name} is not a te.compute that reads {tensor.name}"
                )
        cache = _cache_of(tensor, scope)
        copy = compute(tensor.shape, lambda *indices: tensor(*indices)).op
        self._add(ComputeOp(cache.name, [cache], copy.axis, copy.body))
        for stage in stages:
            op = stage.op
            assert isinstance(op, ComputeOp)
            body = [replace_buffer(value, tensor, cache) for value in op.body]
            stage.op = ComputeOp(op.name, op.outputs, op.axis, body)
        return cache

    @deep_recursion()
    def cache_write(self, tensor: Tensor, scope: str) -> Any:
        """Compute `tensor` into a new buffer and copy it over; return that buffer's tensor.

        Placed in a tile with compute_at, the buffer is small enough to live in registers. The
        reduction axes move to the new stage. `scope` is as for `cache_read`.

        >>> C = te.compute((8,), lambda i: i, "C")
        >>> te.create_schedule(C.op).cache_write(C, "local")
        C_local: int64[8]
        """
        stage = self[tensor]
        op = stage.op
        if not isinstance(op, ComputeOp):
            raise ScheduleError(f"cache_write: {op.name} is not a te.compute")
        if stage.is_reshaped:
            raise ScheduleError(f"cache_write: call it before changing the loops of {op.name}")
        caches = [_cache_of(output, scope) for output in op.outputs]
        axes = [Axis(axis.name, axis.dtype, axis.min, axis.extent) for axis in op.axis]
        renamed = dict(zip(op.axis, axes, strict=True))
        body = [replace_variables(value, renamed) for value in op.body]  # type: ignore[arg-type]
        result = self._add(ComputeOp(f"{op.name}_{scope}", caches, axes, body))
        stage.op = ComputeOp(op.name, op.outputs, op.axis, [cache(*op.axis) for cache in caches])
        stage.leaf_axes = list(op.axis)
        return result

    def _widen(self, tensor: Tensor, dtype: str, reader: Tensor) -> Tensor:
        """Like `cache_read`, into a wider dtype, for the reads that `reader` converts anyway."""
        stage = self[reader]
        name = f"{tensor.name}_{dtype}"
        copy = compute(tensor.shape, lambda *indices: tensor(*indices).astype(dtype), name)
        op = stage.op
        wide = self._add(copy.op)

        def redirect(node: Any) -> Any:
            match node:
                case Cast(to, Load(buffer, indices)) if buffer is tensor:
                    return wide(*indices).astype(to)
            return None

        assert isinstance(op, ComputeOp)
        stage.op = ComputeOp(op.name, op.outputs, op.axis, [rewrite(x, redirect) for x in op.body])
        return wide

    def _add(self, op: ComputeOp) -> Any:
        self._stages[op] = Stage(op, self)
        return op._adopt_outputs()


def _cache_of(tensor: Tensor, scope: str) -> Tensor:
    return Tensor(tensor.shape, tensor.dtype, f"{tensor.name}_{scope}", scope=scope)


def create_schedule(ops: Any) -> Schedule:
    """Return the default `Schedule` of `ops`: plain loops, stage after stage.

    `ops` is an output tensor or its `.op`, or a list of them.

    >>> te.create_schedule(te.compute((8,), lambda i: i, "C").op)
    Schedule(C)
    """
    items = list(ops) if isinstance(ops, list | tuple) else [ops]
    if not items:
        raise ArgumentValueError("ops must hold at least one operation")
    for item in items:
        check_type("ops", item, Operation | Tensor, "a tensor's op, or a list of them")
    return Schedule([item.op if isinstance(item, Tensor) else item.outputs[0].op for item in items])
