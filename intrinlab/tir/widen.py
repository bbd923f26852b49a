"""Evaluates an expression for many values of a variable at once, one in each lane.

A value of k lanes that depends on the variable becomes one of `lanes * k`, turn after turn. A
value that does not is left as it is, and is repeated only where it meets one that does.
"""

from __future__ import annotations

import copy
import functools
import operator
from typing import Self

from intrinlab import tir
from intrinlab.errors import CompileError
from intrinlab.tir import Buffer, Expr, Var, semantics
from intrinlab.tir.operators import broadcast, ramp, shuffle
from intrinlab.tir.rewrite import map_children, rebuild


class NotVectorizableError(CompileError):
    """Raised with a reason alone; the pass adds the loop."""


class Widener:
    def __init__(self, var: Var, start: Expr, lanes: int) -> None:
        self.var = var
        self.start = start
        self.lanes = lanes
        self.values: dict[Var, Expr] = {var: ramp(start, tir.const(1, var.dtype), lanes)}
        self.private: dict[Buffer, Buffer] = {}  # allocations, with a last axis for the lanes
        self.mask: Expr | None = None  # the lanes that run here, or None for all
        self.some_lane_runs = True
        self._done: dict[Expr, Expr] = {}

    def fork(self) -> Self:
        """Return a copy for a nested scope."""
        other = copy.copy(self)
        other.values = dict(self.values)
        other.private = dict(self.private)
        other._done = {}
        return other

    def masked(self, condition: Expr, some_lane_runs: bool = False) -> Self:
        other = self.fork()
        other.mask = condition if self.mask is None else self.mask & condition
        other.some_lane_runs = some_lane_runs and self.some_lane_runs
        return other

    def bind(self, var: Var, value: Expr) -> tuple[Self, Var]:
        """Return the scope in which `var` stands for the widened `value`, and its new variable."""
        other = self.fork()
        wide = Var(var.name, value.dtype)
        other.values[var] = wide
        return other, wide

    def varies(self, value: Expr) -> bool:
        return self.widen(value).dtype != value.dtype

    def full(self, value: Expr, width: int | None = None) -> Expr:
        """Widen `value` to `lanes * width` lanes, even if it is the same in every turn."""
        width = width or value.dtype.lanes
        wide = self.widen(value)
        if self.varies(value):
            return _repeat_each(wide, width // value.dtype.lanes)
        if wide.dtype.lanes == 1 or isinstance(wide, tir.Broadcast):
            return broadcast(wide[0], self.lanes * width)
        return shuffle([wide], list(range(width)) * self.lanes)

    def widen(self, value: Expr) -> Expr:
        if value not in self._done:
            self._done[value] = self._widen(value)
        return self._done[value]

    def _widen(self, value: Expr) -> Expr:
        if value.has_effects and isinstance(value, tir.Call):
            raise NotVectorizableError(f"`{value}` has an effect, so it must run once a turn")
        match value:
            case Var():
                return self.values.get(value, value)
            case tir.Load():
                return self._load(value)
            case tir.Let(var, bound, body):
                inner, wide = self.bind(var, self.widen(bound))
                return tir.Let(wide, self.widen(bound), inner.widen(body))
            case tir.Conditional(condition, yes, no) if self.varies(condition):
                test = self.widen(condition)
                arms = self.masked(test).full(yes), self.masked(~test).full(no)
                return tir.select(self.full(condition, value.dtype.lanes), *arms)
            case tir.Require(condition, message, result):
                return tir.Require(self.in_every_lane(condition), message, self.widen(result))
            case tir.AddressOf(buffer) if buffer in self.private:
                raise NotVectorizableError(f"`{value}` differs from lane to lane")
        if not any([self.varies(child) for child in value.children]):  # type: ignore[arg-type]  # noqa: C419
            return map_children(value, self.widen)
        return self._varying(value)

    def _varying(self, value: Expr) -> Expr:
        width = value.dtype.lanes
        wide = value.dtype.with_lanes(width * self.lanes) if value.dtype.is_data else value.dtype
        match value:
            case tir.Binary() | tir.Not():
                return map_children(value, self.full)
            case tir.Cast(_, source):
                return self.widen(source).astype(wide)
            case tir.Reinterpret(_, source):
                return tir.reinterpret(wide, self.widen(source))
            case tir.expr.Choice(condition, yes, no):
                uniform = condition.dtype.lanes == 1 and not self.varies(condition)
                test = self.widen(condition) if uniform else self.full(condition, width)
                return type(value)(test, self.full(yes), self.full(no))
            case tir.Broadcast(scalar):
                return self.full(scalar, width)
            case tir.Ramp(base, stride):
                steps = ramp(tir.const(0, base.dtype), tir.const(1, base.dtype), width)
                return self.full(base, width) + self.full(steps) * self.full(stride, width)
            case tir.Shuffle(vectors, indices):
                return self._shuffle(vectors, indices)
            case tir.Permute(vector, index) if not self.varies(vector):
                return self._lookup(self.widen(vector), index)
            case tir.Permute(vector, index):
                count = vector.dtype.lanes
                starts = _repeat_each(tir.Ramp(0, count, self.lanes), width)  # type: ignore[arg-type]
                positions = starts + self.full(index).astype("int64") % count
                return tir.Permute(self.widen(vector), positions)
            case tir.Call(_, op, args) if op.elementwise:
                return tir.Call(wide, op, tuple(self.full(arg, width) for arg in args))
        raise NotVectorizableError(f"`{value}` has no form that works on several turns at once")

    def _lookup(self, table: Expr, index: Expr) -> Expr:
        """Index a vector that all turns share: a plain shuffle, if the positions are constant."""
        if isinstance(self.start, tir.IntImm):
            turns = range(self.start.value, self.start.value + self.lanes)
            if positions := semantics.for_each(index, self.var, turns):
                return shuffle([table], [position % table.dtype.lanes for position in positions])
        return tir.Permute(table, self.full(index))

    def _shuffle(self, vectors: tuple[Expr, ...], indices: tuple[int, ...]) -> Expr:
        sources = []  # for each old lane: where it is in turn 0, and the step per turn
        start = 0
        for vector in vectors:
            width = vector.dtype.lanes
            sources += [(start + lane, width) for lane in range(width)]
            start += width * self.lanes
        picked = [sources[index] for index in indices]
        positions = [first + turn * step for turn in range(self.lanes) for first, step in picked]
        return shuffle([self.full(vector) for vector in vectors], positions)

    def in_every_lane(self, condition: Expr) -> Expr:
        holds = self.full(condition)
        return tir.all_lanes(holds if self.mask is None else holds | ~self.mask)

    def place(self, access: tir.Load | tir.Store) -> dict[str, object] | None:
        """Return the widened fields of an access, or None if every turn makes the same one."""
        own_mask = access.predicate
        parts = [*access.indices, *([] if own_mask is None else [own_mask])]
        if access.buffer not in self.private and not any(map(self.varies, parts)):
            return None
        width = max([index.dtype.lanes for index in access.indices], default=1)
        indices = [
            self.full(i, width) if i.dtype.lanes > 1 or self.varies(i) else self.widen(i)
            for i in access.indices
        ]
        buffer = self.private.get(access.buffer, access.buffer)
        if access.buffer in self.private:
            lane = _repeat_each(tir.Ramp(0, 1, self.lanes), width)  # type: ignore[arg-type]
            indices = [indices[0] * self.lanes + lane] if access.flat else [*indices, lane]
        elif all(index.dtype.lanes == 1 for index in indices):
            indices[:1] = [broadcast(index, self.lanes) for index in indices[:1]]
        masks = [] if self.mask is None else [_repeat_each(self.mask, width)]
        masks += [] if own_mask is None else [self.full(own_mask)]
        predicate = functools.reduce(operator.and_, masks) if masks else None
        return {"buffer": buffer, "indices": tuple(indices), "predicate": predicate}

    def _load(self, load: tir.Load) -> Expr:
        if (fields := self.place(load)) is not None:
            return rebuild(load, **fields)
        same = map_children(load, self.widen)
        if self.mask is None or self.some_lane_runs:
            return same
        # The guard may be all that keeps this address in bounds.
        return tir.if_then_else(tir.any_lane(self.mask), same, tir.const(0, load.dtype))


def _repeat_each(vector: Expr, times: int) -> Expr:
    lanes = range(vector.dtype.lanes)
    return shuffle([vector], [lane for lane in lanes for _ in range(times)])
