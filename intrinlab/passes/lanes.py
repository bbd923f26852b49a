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
        zero, count = tir.const(0, "int64"), tir.const(lanes, "int64")
        self.scope = scope.in_loop(self.lane, zero, count) if lanes > 1 else scope
        self._done: dict[Expr, Expr] = {}

    def scalar(self, value: Expr) -> Expr:
        """Return what `value` holds in `lane`. What is not elementwise becomes `value[lane]`."""
        if value not in self._done:
            self._done[value] = self._scalar(value) if value.dtype.lanes > 1 else value
        return self._done[value]

    def _scalar(self, value: Expr) -> Expr:
        match value:
            case tir.Ramp(base, stride):
                return base + self.lane.astype(base.dtype) * stride
            case tir.Broadcast(element):
                return element
            case tir.Cast(dtype, source):
                return self.scalar(source).astype(dtype.scalar)
            case tir.Binary() | tir.Not() | tir.Select():
                return map_children(value, self.scalar)
        return tir.Permute(value, self.lane)
