"""Builds the loops of one stage over a given box of its output."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from intrinlab import tir
from intrinlab.errors import ScheduleError
from intrinlab.te.reduction import Axis, Domain, Reduce
from intrinlab.te.stage import Fuse, Stage
from intrinlab.tir import Buffer, Expr, ForKind, Stmt, Var
from intrinlab.tir.expr import IndependentVar
from intrinlab.tir.rewrite import replace_variables
from intrinlab.tir.stmt import sequence


@dataclass(frozen=True, eq=False)
class _Guard:
    condition: Expr
    tail: str


class LoopNest:
    """The loops of `stage`. They compute the part `box` of its outputs, into `buffers`."""

    def __init__(
        self, stage: Stage, body: Sequence[Expr], box: Sequence[Domain], buffers: Sequence[Buffer]
    ) -> None:
        self.stage = stage
        self.buffers = buffers
        op = stage.op
        # Stages may share a reduction axis, so each gets loop variables of its own.
        self.variables = {
            axis: (Var if axis.is_reduction else IndependentVar)(axis.name)
            for axis in stage.leaf_axes
        }
        self._reduce = body[0] if isinstance(body[0], Reduce) else None
        domains = dict(zip(op.axis, box, strict=True))
        if self._reduce is not None:
            domains |= self._reduce.domains
        self._extents = _extents(stage, domains)
        offsets, self._guards = self._offsets()
        self._indices = [offsets[axis] for axis in op.axis]
        values: dict[Var, Expr] = {}
        for axis, domain in domains.items():  # a range may depend on earlier axes
            values[axis] = replace_variables(domain.min + offsets[axis], values)
        for axis in op.axis:  # a box may reach outside the tensor
            self._guards += [_Guard(c, "auto") for c in (axis >= 0, axis < axis.extent)]
        self._extents = {a: replace_variables(e, values) for a, e in self._extents.items()}
        self._guards = [
            _Guard(replace_variables(g.condition, values), g.tail) for g in self._guards
        ]
        self._body = [replace_variables(value, values) for value in _terms(body)]
        self._check_order()

    def _offsets(self) -> tuple[dict[Axis, Expr], list[_Guard]]:
        """Undo the splits and fuses: how far along each axis the loop variables are."""
        offsets: dict[Axis, Expr] = dict(self.variables)
        guards = []
        for step in reversed(self.stage.relations):
            width = self._extents[step.inner]
            if isinstance(step, Fuse):
                offsets[step.outer] = offsets[step.fused] // width
                offsets[step.inner] = offsets[step.fused] % width
            else:
                offsets[step.parent] = offsets[step.outer] * width + offsets[step.inner]
                guards.append(_Guard(offsets[step.parent] < self._extents[step.parent], step.tail))
        return offsets, guards

    def _check_order(self) -> None:
        name = self.stage.op.name
        later = set(self.variables.values())
        for axis in self.stage.leaf_axes:
            if not self._extents[axis].variables.isdisjoint(later):
                raise ScheduleError(
                    f"s[{name}]: the extent of {axis.name} depends on a loop that is not outside it"
                )
            later.remove(self.variables[axis])
            thread = self.stage.threads.get(axis)
            if thread is not None and thread.extent not in {None, self._extents[axis]}:
                raise ScheduleError(
                    f"s[{name}].bind: {thread.name} has {thread.extent} threads, "
                    f"but {axis.name} has extent {self._extents[axis]}"
                )

    def build(self) -> Stmt:
        axes = self.stage.leaf_axes
        if self._reduce is None:
            return self._loops(axes, self._store(self._body), self._guards, "body")
        # The totals are reset just outside the outermost reduction loop.
        first = next(position for position, axis in enumerate(axes) if axis.is_reduction)
        whole = self._tensorized_position() <= first
        cut = min(first, self._tensorized_position())
        outer, inner = axes[:cut], axes[cut:]
        inner_variables = {self.variables[axis] for axis in inner}
        inside = [g for g in self._guards if not g.condition.variables.isdisjoint(inner_variables)]
        reset = self._reset(inner, inside, None if whole else "reset")
        update = self._loops(inner, self._update(), inside, None if whole else "update")
        both = sequence([reset, update])
        outside = [guard for guard in self._guards if guard not in inside]
        return self._loops(outer, self._mark(both, "body") if whole else both, outside, None)

    def _tensorized_position(self) -> int:
        tensorized = self.stage.tensorized
        return (
            self.stage.position("tensorize", tensorized[0]) if tensorized else len(self.variables)
        )

    def _mark(self, loops: Stmt, part: str) -> Stmt:
        assert self.stage.tensorized
        return tir.AttrStmt(self.stage.tensorized[1], "tensorize", part, loops)

    def _store(self, values: Sequence[Expr]) -> Stmt:
        return sequence(
            tir.Store(buffer, value, buffer.array_indices(self._indices))
            for buffer, value in zip(self.buffers, values, strict=True)
        )

    def _reset(self, axes: list[Axis], guards: list[_Guard], part: str | None) -> Stmt:
        assert self._reduce is not None
        reduced = {self.variables[axis] for axis in axes if axis.is_reduction}
        guards = [guard for guard in guards if guard.condition.variables.isdisjoint(reduced)]
        store = self._store(self._reduce.combiner.identity)
        nest = self._loops(axes, store, guards, part, skip_reductions=True)
        return _with_fresh_variables(nest)

    def _update(self) -> Stmt:
        assert self._reduce is not None
        *terms, condition = self._body
        totals = [buffer[self._indices] for buffer in self.buffers]
        values = self._reduce.combiner.apply(totals, terms)
        if len(values) == 1:
            update = self._store(values)
        else:  # every new total is worked out before an old one is overwritten
            names = [Var(f"next_{buffer.name}", buffer.dtype) for buffer in self.buffers]
            update = self._store(names)
            for name, value in reversed(list(zip(names, values, strict=True))):
                update = tir.LetStmt(name, value, update)
        return tir.IfThenElse(condition, update)

    def _loops(
        self,
        axes: list[Axis],
        body: Stmt,
        guards: list[_Guard],
        part: str | None,
        skip_reductions: bool = False,
    ) -> Stmt:
        """Wrap `body` in loops, with each guard as far out as its variables allow."""
        for axis in reversed(axes):
            if not (skip_reductions and axis.is_reduction):
                var = self.variables[axis]
                body = _guarded(body, [g for g in guards if var in g.condition.variables])
                guards = [g for g in guards if var not in g.condition.variables]
                kind = self.stage.kinds.get(axis, ForKind.SERIAL)
                tag = self.stage.threads[axis].tag if axis in self.stage.threads else ""
                body = tir.For(var, tir.const(0, "int64"), self._extents[axis], kind, body, tag)
            if part and self.stage.tensorized and self.stage.tensorized[0] is axis:
                body = self._mark(body, part)
        return _guarded(body, guards)


def _terms(body: Sequence[Expr]) -> list[Expr]:
    first = body[0]
    return [*first.source, first.condition] if isinstance(first, Reduce) else list(body)


def _extents(stage: Stage, domains: dict[Axis, Domain]) -> dict[Axis, Expr]:
    extents = {axis: domain.extent for axis, domain in domains.items()}
    for step in stage.relations:
        if isinstance(step, Fuse):
            extents[step.fused] = tir.max(extents[step.outer], 0) * extents[step.inner]
        else:
            other = (extents[step.parent] + (step.size - 1)) // step.size
            sizes = (step.size, other) if step.by_parts else (other, step.size)
            extents[step.outer], extents[step.inner] = sizes
    return extents


def _guarded(body: Stmt, guards: list[_Guard]) -> Stmt:
    # A split's own guard goes outermost, so that it is the one that simplification keeps.
    for guard in reversed(guards):
        body = tir.IfThenElse(guard.condition, body, tail=guard.tail)
    return body


def _with_fresh_variables(nest: Stmt) -> Stmt:
    """Rename a nest's loops, so that compute_at finds only the loops that do the reduction."""

    def rename(loop: Stmt) -> Stmt | None:
        if not isinstance(loop, tir.For):
            return None
        fresh = IndependentVar(loop.loop_var.name)
        body = replace_variables(loop.body, {loop.loop_var: fresh})
        return tir.For(fresh, loop.min, loop.extent, loop.kind, body, loop.thread)

    return tir.rewrite.rewrite(nest, rename)
