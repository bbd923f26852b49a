"""A schedule: one stage for each operation behind some outputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from intrinlab.errors import ArgumentValueError, ScheduleError, check_integer, check_type
from intrinlab.support.limits import deep_recursion
from intrinlab.te.new_stages import through_a_cache, through_partial_totals
from intrinlab.te.reduction import Axis
from intrinlab.te.stage import Stage, in_dependency_order
from intrinlab.te.tensor import ComputeOp, Operation, Tensor, compute
from intrinlab.tir import Cast, Load
from intrinlab.tir.rewrite import replace_buffer, rewrite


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
        cache = Tensor(tensor.shape, tensor.dtype, f"{tensor.name}_{scope}", scope=scope)
        copy = compute(tensor.shape, lambda *indices: tensor(*indices)).op
        self._add(ComputeOp(cache.name, [cache], copy.axis, copy.body))
        for stage in stages:
            op = stage.op
            assert isinstance(op, ComputeOp)
            body = [replace_buffer(value, tensor, cache) for value in op.body]
            stage.op = ComputeOp(op.name, op.outputs, op.axis, body)
        return cache

    @deep_recursion()
    def cache_write(self, tensor: Tensor | Sequence[Tensor], scope: str) -> Any:
        """Compute `tensor` into a new buffer and copy it over; return that buffer's tensor.

        Placed in a tile with compute_at, the buffer is small enough to live in registers. The
        reduction axes move to the new stage. `scope` is as for `cache_read`. The buffer has an axis
        for each loop that `tensor` has now, and `tensor` starts again in plain loops.

        >>> C = te.compute((8,), lambda i: i, "C")
        >>> te.create_schedule(C.op).cache_write(C, "local")
        C_local: int64[8]
        """
        tensors: list[Any] = list(tensor) if isinstance(tensor, list | tuple) else [tensor]
        stages = {self[each] for each in tensors}
        if len(stages) != 1:
            raise ArgumentValueError("tensor must be one tensor, or the outputs of one te.compute")
        (stage,) = stages
        op = stage.op
        if not isinstance(op, ComputeOp):
            raise ScheduleError(f"cache_write: {op.name} is not a te.compute")
        cache, copy = through_a_cache(stage, op, scope)
        result = self._add(cache)
        self[cache].is_factored = stage.is_factored
        stage.restart(ComputeOp(op.name, op.outputs, op.axis, copy))
        if isinstance(tensor, list | tuple):
            return [cache.outputs[op.outputs.index(each)] for each in tensors]
        return result

    @deep_recursion()
    def rfactor(self, tensor: Tensor, axis: Axis, factor_axis: int = 0) -> Any:
        """Give each turn of the reduction loop `axis` a total of its own; return their tensor.

        There `axis` is an ordinary axis, number `factor_axis`, which can be vectorized or bound.
        `tensor` starts again in plain loops, which combine the totals. A float sum rounds anew.

        >>> A, k = te.placeholder((4, 100)), te.reduce_axis((0, 100))
        >>> B = te.compute((4,), lambda i: te.sum(A[i, k], axis=k), "B")
        >>> s = te.create_schedule(B.op)
        >>> s.rfactor(B, s[B].split(k, 8)[1], factor_axis=1)
        B_rf: float32[4, 8]
        """
        stage = self[tensor]
        op = stage.op
        stage.position("rfactor", axis)
        if not (isinstance(op, ComputeOp) and axis.is_reduction):
            raise ScheduleError(f"rfactor: {axis.name} is not a reduction axis")
        places = len(op.axis) + 1
        position = check_integer("factor_axis", factor_axis, -places, places - 1) % places
        partial, totals = through_partial_totals(stage, op, axis, position)
        result = self._add(partial)
        stage.restart(ComputeOp(op.name, op.outputs, op.axis, totals))
        stage.is_factored = self[partial].is_factored = True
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

    def _read_instead(self, reader: Tensor, old: Load, new: Load) -> None:
        """Make `reader` use `new`, which reads a tensor that the schedule does not have yet."""
        stage = self[reader]
        op = stage.op
        assert isinstance(op, ComputeOp) and isinstance(new.buffer, Tensor)
        self._stages[new.buffer.op] = Stage(new.buffer.op, self)
        body = [rewrite(value, before={old: new}.get) for value in op.body]
        stage.op = ComputeOp(op.name, op.outputs, op.axis, body)

    def _add(self, op: ComputeOp) -> Any:
        self._stages[op] = Stage(op, self)
        return op._adopt_outputs()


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
