"""Views a vector of indices as one scalar formula of the lane number, for the prover."""

from __future__ import annotations

from intrinlab import tir
from intrinlab.arith.simplifier import Simplifier
from intrinlab.tir import Expr, Var
from intrinlab.tir.rewrite import map_children


class LaneView:
    """`scope` knows `lane` as a loop over the lanes."""

    def __init__(self, scope: Simplifier, lanes: int) -> None:
        self.lane = Var("lane")
        zero = tir.const(0, "int64")
        count = tir.const(lanes, "int64")
        self.scope = scope.in_loop(self.lane, zero, count) if lanes > 1 else scope
        self._done: dict[tuple[Expr, Expr], Expr] = {}

    def scalar(self, value: Expr, lane: Expr | None = None) -> Expr:
        """Return what `value` holds in `lane`. What has no formula becomes `value[lane]`."""
        key = value, self.lane if lane is None else lane
        if key not in self._done:
            self._done[key] = self._scalar(*key) if value.dtype.lanes > 1 else value
        return self._done[key]

    def _scalar(self, value: Expr, lane: Expr) -> Expr:
        match value:
            case tir.Ramp(base, stride):
                return base + lane.astype(base.dtype) * stride
            case tir.Broadcast(element):
                return element
            case tir.Cast(dtype, source):
                return self.scalar(source, lane).astype(dtype.scalar)
            case tir.Binary() | tir.Not() | tir.Select():
                return map_children(value, lambda child: self.scalar(child, lane))
            case tir.Shuffle((vector,), indices):  # how widening repeats lanes, or whole vectors
                width = vector.dtype.lanes
                times = max(1, len(indices) // width)
                if all(index == i // times for i, index in enumerate(indices)):
                    return self.scalar(vector, lane // times)
                if all(index == i % width for i, index in enumerate(indices)):
                    return self.scalar(vector, lane % width)
        return tir.Permute(value, lane)
