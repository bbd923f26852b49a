"""Writes the calls of a warp instruction that do the work of a loop nest.

The nest is a whole warp's work, so its loops become one over the warp's threads. Each thread loads
its share of the operands, once for all the calls that use it.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from intrinlab import isa, tir
from intrinlab.arith.scopes import loop_scope
from intrinlab.arith.simplifier import Simplifier
from intrinlab.isa.index_maps import Pattern
from intrinlab.isa.inline_ptx import register_dtype
from intrinlab.isa.matcher import MismatchError, Nest
from intrinlab.passes.tensorize.fragments import ZERO, Layout, Totals, by_bits, over_a_warp
from intrinlab.passes.tensorize.instruction_calls import InstructionCalls
from intrinlab.targets.target import Target
from intrinlab.tir import Buffer, Expr, ForKind, Stmt, Var
from intrinlab.tir.launch import WARP, nest
from intrinlab.tir.operators import shuffle
from intrinlab.tir.rewrite import rebuild, replace_variables
from intrinlab.tir.stmt import sequence
from intrinlab.tir.widen import Widener


class WarpCalls(InstructionCalls):
    """`spread` gets the totals, by their buffer, which is a thread's own if it is in `private`."""

    def __init__(
        self, pattern: Pattern, found: Nest, scope: Simplifier,
        spread: dict[Buffer, Totals], private: set[Buffer],
    ) -> None:  # fmt: skip
        super().__init__(pattern, found, scope)
        if pattern.accumulator is None:
            raise MismatchError("it is a warp's, and does not add to totals", "call it directly")
        store = found.store
        outputs = [self.loops[axis] for axis in list(pattern.axes)[:-1]]
        axes = [_axis_of(store, loop.loop_var) for loop in outputs]
        layout = Layout(pattern.result_lanes)
        totals = Totals(store.buffer, axes, layout, store.buffer in private)
        self.totals = spread.setdefault(store.buffer, totals)
        if self.totals.axes != axes or not np.array_equal(self.totals.layout.tables, layout.tables):
            raise MismatchError(f"another instruction holds {store.buffer.name} in another way")
        totals.loops_of(store, outputs, loop_scope(scope, found.loops))
        self.threads = over_a_warp()
        self.thread = self.threads.loop_var
        self.calls = [rebuild(loop, kind=ForKind.SERIAL) for loop in self.calls]
        self.scope = loop_scope(self.scope, [self.threads])

    def _calls(self, parts: dict[Var, Expr], is_stored: Expr) -> Stmt:
        instruction = self.pattern.instruction
        moved = self._in_turn(self.found.store.offset).variables
        across = [loop for loop in self.calls if loop.loop_var in moved]
        loads = []
        buffers = []
        operands = {}
        for operand, part in parts.items():
            share = self._share(operand, self._in_turn(part))
            loops = [loop for loop in across if loop.loop_var in share.variables]
            at: list[Expr] = [loop.loop_var for loop in loops] or [ZERO]
            shape = [loop.extent for loop in loops] or [ZERO + 1]
            buffers.append(Buffer(shape, share.dtype, operand.name, scope="local"))
            store = tir.Store(buffers[-1], share, buffers[-1].array_indices(at))
            loads.append(nest(loops, store))
            dtype = instruction.thread_dtype(operand.dtype)
            operands[operand] = tir.reinterpret(dtype, buffers[-1][at])
        body = sequence([*loads, nest(across, self._call(operands, is_stored))])
        for buffer in buffers:
            body = tir.Allocate(buffer, body)
        return nest([self.threads, *(loop for loop in self.calls if loop not in across)], body)

    def _in_turn(self, value: Expr) -> Expr:
        return replace_variables(value, self.turn)

    def _call(self, operands: dict[Var, Expr], is_stored: Expr) -> Stmt:
        instruction = self.pattern.instruction
        layout = self.totals.layout
        store = self.found.store
        along = Var("along")
        runs = []
        for group in range(layout.groups):
            place = dict(
                zip(self.pattern.axes, layout.place(self.thread, group, along), strict=False)
            )
            element = tir.Load(store.buffer, store.indices, is_stored)
            held = self.totals.held(element, along + group * layout.run)
            held = functools.reduce(replace_variables, (self.turn, place), held)
            scope = self.scope.in_loop(along, ZERO, ZERO + layout.run)
            runs.append(_run_of(scope.simplify(held), along, layout.run))
        totals = shuffle(runs, list(range(layout.values)))
        assert self.pattern.accumulator is not None
        operands[self.pattern.accumulator] = totals.astype(instruction.result_dtype.scalar)
        result = Var("totals", totals.dtype)
        stores = [
            tir.Store(
                x.buffer, result[n * layout.run : (n + 1) * layout.run], x.indices, x.predicate
            )
            for n, x in enumerate(runs)
        ]
        call = instruction(*(operands[x] for x in instruction.operands))
        return tir.LetStmt(result, call.astype(totals.dtype), sequence(stores))

    def _share(self, operand: Var, part: Expr) -> Expr:
        """The registers in which this thread holds its elements of `operand`."""
        own = self.pattern.reads[operand].variables
        axes = [axis for axis in self.pattern.axes if axis in own]
        picks = tuple(slice(None) if axis in own else 0 for axis in self.pattern.axes)
        layout = Layout(self.pattern.lane_indices[operand][picks])
        if layout.values * WARP != operand.dtype.lanes:
            raise MismatchError(f"it leaves lanes of {operand.name} unused")
        part = replace_variables(part, {x: ZERO for x in self.pattern.axes if x not in own})
        part = part.astype(operand.dtype.scalar)
        if (rows := self._by_ldmatrix(part, axes, layout)) is not None:
            return rows
        along = Var("along")
        runs = []
        for group in range(layout.groups):
            place = dict(zip(axes, layout.place(self.thread, group, along), strict=True))
            runs.append(_run_of(replace_variables(part, place), along, layout.run))
        registers = register_dtype(part.dtype.with_lanes(layout.values))
        if runs[0].dtype.total_bits == registers.bits:  # then no bytes need to be moved
            runs = [tir.reinterpret(registers.scalar, run) for run in runs]
        joined = shuffle(runs, list(range(sum(run.dtype.lanes for run in runs))))
        return tir.reinterpret(registers, joined)

    def _by_ldmatrix(self, part: Expr, axes: list[Var], layout: Layout) -> Expr | None:
        """One load for all registers, if they come from aligned rows of shared memory."""
        ldmatrix = isa.lookup(f"ldmatrix_x{layout.groups}")
        is_shared = isinstance(part, tir.Load) and part.buffer.scope == "shared"
        if not (is_shared and ldmatrix and Target.current().supports(ldmatrix) and len(axes) == 2):
            return None
        rows, columns = layout.tables
        threads = np.arange(WARP)
        is_dealt_so = (rows[:, 0] == threads // 4) & (columns[:, 0] == threads % 4 * layout.run)
        if layout.run * part.dtype.bits != 32 or not is_dealt_so.all():
            return None
        along = Var("along")
        matrix = self.thread // 8 % layout.groups
        row, column = (by_bits(table[0, :: layout.run], matrix) for table in layout.tables)
        place = dict(zip(axes, (row + self.thread % 8, column + along), strict=True))
        element = replace_variables(part, place)
        count = 4 * layout.run
        scope = self.scope.in_loop(along, ZERO, ZERO + count)
        start = scope.simplify(element.offset - along)
        is_row = element.predicate is None and along not in start.variables
        if not is_row or scope.simplify(start % count) is not ZERO:
            return None
        return ldmatrix(tir.reinterpret("uint32x4", _run_of(scope.simplify(element), along, count)))


def _run_of(element: Expr, along: Var, count: int) -> Any:
    if count == 1:
        return replace_variables(element, {along: ZERO})
    return Widener(along, ZERO, count).full(element)


def _axis_of(store: tir.Store, var: Var) -> int:
    axes = [axis for axis, index in enumerate(store.indices) if var in index.variables]
    if len(axes) != 1 or store.flat:
        raise MismatchError(
            f"{var.name} is not along one axis of {store.buffer.name}", "tensorize an unfused axis"
        )
    return axes[0]
