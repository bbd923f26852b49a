"""Keeps the totals of a matrix instruction as it wants them, while a reduction runs.

A 2 × 2 result covers two rows of the output. Were it gathered from them and put back in every step,
it could not stay in a register. So each result gets adjacent elements of a small buffer, which is
only ever read and written a whole result at a time.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from intrinlab import tir
from intrinlab.tir import Buffer, Expr, ForKind, Stmt, Var

MOST_RESULTS_HELD = 64


class HeldTotals:
    """`loops` gives the extent of each output loop. The last two cover results of this `shape`."""

    def __init__(self, output: Buffer, loops: dict[Var, int], shape: Sequence[int]) -> None:
        *outer, i, j = loops
        height, width = shape
        self.lanes = height * width
        self.count = math.prod(loops.values()) // self.lanes
        self.is_one_call = (loops[i], loops[j]) == (height, width)
        self.at: list[Expr] = [*outer, i, j]
        sizes = list(loops.values())
        if not self.is_one_call:
            self.at[-2:] = [i // height, j // width, i % height, j % width]
            sizes[-2:] = [loops[i] // height, loops[j] // width, height, width]
        # The first becomes registers. Single elements are reached through the second.
        self.registers, self.memory = (
            Buffer(tuple(sizes), output.dtype, f"{output.name}_{name}", scope="local")
            for name in ("held", "moved")
        )

    def fill(self, target: Buffer, source: Buffer | Expr) -> Stmt:
        """Set each result in `target`, from a buffer or to one value."""
        result = Var("result")
        lanes = (tir.Ramp(result * self.lanes, 1, self.lanes),)  # type: ignore[arg-type]
        if isinstance(source, Buffer):
            value: Expr = tir.Load(source, lanes, flat=True)
        else:
            value = tir.Broadcast(source, self.lanes)
        store = tir.Store(target, value, lanes, flat=True)
        return tir.For(result, 0, self.count, ForKind.UNROLLED, store)  # type: ignore[arg-type]

    def around(self, body: Stmt) -> Stmt:
        return tir.Allocate(self.registers, tir.Allocate(self.memory, body))
