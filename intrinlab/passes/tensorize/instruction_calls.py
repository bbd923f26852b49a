"""Writes the calls of an instruction that do the work of a loop nest."""

from __future__ import annotations

import functools
import itertools
import math

import numpy as np

from intrinlab import tir
from intrinlab.arith.linear import linear_form
from intrinlab.arith.scopes import loop_scope
from intrinlab.arith.simplifier import Simplifier
from intrinlab.isa.index_maps import Pattern
from intrinlab.isa.matcher import MismatchError, Nest, describe_loops
from intrinlab.isa.operands import TILE_ROWS, Tile, tile_row
from intrinlab.tir import Expr, ForKind, Stmt, Var
from intrinlab.tir.launch import nest
from intrinlab.tir.operators import ramp, shuffle
from intrinlab.tir.rewrite import replace_variables
from intrinlab.tir.stmt import NOTHING, sequence
from intrinlab.tir.widen import Widener

_MOST_CALLS_UNROLLED = 64
_ZERO = tir.const(0, "int64")


class InstructionCalls:
    """Pairs the loops of `found` with the pattern's axes, or raises `MismatchError`."""

    def __init__(self, pattern: Pattern, found: Nest, scope: Simplifier) -> None:
        self.pattern = pattern
        self.found = found
        if found.store.value.dtype.lanes > 1 or (found.reductions and not pattern.is_sum):
            raise MismatchError("expected a te.sum of scalars", "use te.decl_tensor_intrin")
        failures = []
        for outputs in self._orders(found.outputs, pattern.output_shape, "output"):
            (reductions,) = self._orders(found.reductions, pattern.reduction_shape, "reduction")
            paired = [*outputs, *(reductions or [None])]
            term = found.store.value if found.summand is None else found.summand
            try:
                self.parts = pattern.match(term, [loop.loop_var for loop in paired if loop])
                break
            except MismatchError as error:
                failures.append(error)
        else:
            raise failures[0]
        self.loops = {x: loop for x, loop in zip(pattern.axes, paired, strict=True) if loop}
        # A loop longer than its axis takes several calls.
        counts = {x: int(loop.extent) // pattern.axes[x] for x, loop in self.loops.items()}
        is_short = math.prod(counts.values()) <= _MOST_CALLS_UNROLLED
        kind = ForKind.UNROLLED if is_short else ForKind.SERIAL
        self.calls = []
        self.turn = {}
        for axis, loop in self.loops.items():
            self.turn[loop.loop_var] = loop.min + axis
            if counts[axis] != 1:
                call = Var(f"{loop.loop_var.name}_call")
                self.calls.append(tir.For(call, _ZERO, _ZERO + counts[axis], kind, NOTHING))
                self.turn[loop.loop_var] += call * pattern.axes[axis]
        self.scope = loop_scope(scope, self.calls)

    def _orders(
        self, loops: list[tir.For], shape: tuple[int, ...], label: str
    ) -> list[tuple[tir.For, ...]]:
        """The orders of `loops` in which each has a multiple of its axis's extent."""
        if not loops and shape == (1,):
            return [()]
        orders = [
            order
            for order in (itertools.permutations(loops) if len(loops) == len(shape) else ())
            if all(isinstance(loop.extent, tir.IntImm) for loop in order)
            and all(loop.extent % n is _ZERO for loop, n in zip(order, shape, strict=True))
        ]
        if orders:
            return orders
        sizes = " × ".join(map(str, shape))
        wanted = f"one {label} loop" if len(shape) == 1 else f"{label} loops"
        splits = [f"an output axis by {size}" for size in self.pattern.output_shape]
        if self.pattern.depth > 1:
            splits.append(f"a reduction axis by {self.pattern.depth}")
        raise MismatchError(
            f"expected {wanted} of {sizes}, found {describe_loops(loops, label)}",
            f"split {' and '.join(splits)}, reorder the inner parts to the end, and tensorize the "
            "first of them",
        )

    def for_full_tile(self) -> Stmt:
        return self._calls(self.parts, tir.const(True))

    def for_partial_tile(self, has_room: bool = False) -> Stmt | None:
        """Operands hold zero where a guard fails. None means that zeros would not do.

        If the buffer `has_room` for the totals past an edge, those are stored like the others.
        """
        *_, k = self.pattern.axes
        parts = {}
        has_a_lane = {guard: self._in_some_lane(guard.condition) for guard in self.found.guards}
        tests = []
        for operand, part in self.parts.items():
            own = self.pattern.reads[operand].variables
            needed = []
            for guard in self.found.guards:
                axes = self._axes_in(guard.condition)
                # The ragged edge of the output has no bearing on a value that its lanes share.
                is_edge = guard.tail and axes and k not in axes
                if is_edge and part.variables.isdisjoint(guard.condition.variables):
                    continue
                if is_edge and axes.isdisjoint(own) and has_a_lane[guard] is not None:
                    tests.append(has_a_lane[guard])  # if no lane needs it, it may not exist
                    continue
                if not axes <= own or (k in axes and not self.pattern.ignores_zeros):
                    return None
                needed.append(guard.condition)
            parts[operand] = tir.if_then_else(tir.all(*needed), part, 0)
        of_lanes = [
            guard.condition
            for guard in self.found.guards
            if k not in (axes := self._axes_in(guard.condition))
            and not (has_room and guard.tail and axes)
        ]
        calls = self._calls(parts, tir.all(*of_lanes))
        return tir.IfThenElse(tir.all(*tests), calls) if tests else calls

    def _in_some_lane(self, condition: Expr) -> Expr | None:
        """`condition` in the first turn of the loops, if later turns can only make it fail."""
        loops = self.found.loops
        scope = loop_scope(self.scope, loops)
        if not isinstance(condition, tir.LT) or not all(map(scope.is_index, condition.children)):  # type: ignore[arg-type]
            return None
        form = linear_form(condition.a - condition.b, [x.loop_var for x in loops], scope)
        if form is None or not all(scope.can_prove(step >= 0) for step in form[:-1]):
            return None
        return replace_variables(condition, {x.loop_var: x.min for x in loops})

    def _axes_in(self, value: Expr) -> set[Var]:
        return {axis for axis, loop in self.loops.items() if loop.loop_var in value.variables}

    def _calls(self, parts: dict[Var, Expr], is_stored: Expr) -> Stmt:
        pattern = self.pattern
        staged = {x: y for x, part in parts.items() if (y := self._staged(x, part))}
        operands = {x: self._operand(x, part) for x, part in parts.items() if x not in staged}
        for operand, (buffer, _) in staged.items():
            operands[operand] = buffer.vload([0, 0], operand.dtype)
        rows = _joined(self._rows(self.found.store.offset, is_stored), self.scope)
        lanes = pattern.result_lanes.ravel()
        totals = shuffle(list(rows), np.argsort(lanes).tolist())
        instruction = pattern.instruction
        if pattern.accumulator is not None:
            operands[pattern.accumulator] = totals.astype(instruction.result_dtype)
        result = instruction(*(operands[x] for x in instruction.operands))
        result = result.astype(totals.dtype.scalar)
        if pattern.in_pairs:
            result = tir.let(result, lambda sums: sums[::2] + sums[1::2], "sums")
        if pattern.is_sum and pattern.accumulator is None:
            result = totals + result
        name = Var("totals", result.dtype) if len(rows) > 1 else result
        call = sequence(
            tir.Store(row.buffer, shuffle([name], own.tolist()), row.indices, row.predicate, True)
            for row, own in zip(rows, np.split(lanes, len(rows)), strict=True)
        )
        call = call if name is result else tir.LetStmt(name, result, call)  # type: ignore[arg-type]
        for buffer, copy in reversed(staged.values()):
            call = tir.Allocate(buffer, sequence([copy, call]))
        return nest(self.calls, call)

    def _element(self, operand: Var, part: Expr, output: Expr, term: Expr) -> Expr:
        """`part` at a place in the operand's matrix."""
        *outputs, k = axes = self.pattern.axes
        place: dict[Var, Expr] = dict.fromkeys(axes, _ZERO) | {k: term}
        for axis in (x for x in reversed(outputs) if x in self.pattern.reads[operand].variables):
            output, place[axis] = output // axes[axis], output % axes[axis]
        return functools.reduce(replace_variables, (self.turn, place), part)

    def _operand(self, operand: Var, part: Expr) -> Expr:
        """Gather the operand's matrix row by row, and then move each element to its lane."""
        table = self.pattern.lanes_of(operand)
        tile = Tile.of(len(table), table.shape[1], self.scope)
        value = self._element(operand, part, tile.i, tile.k)
        matrix = tile.operand(value, operand.dtype.with_lanes(table.size))
        sources = np.zeros(operand.dtype.lanes, int)
        sources[table.ravel()] = range(table.size)
        return shuffle([matrix], sources.tolist())

    def _staged(self, operand: Var, part: Expr) -> tuple[tir.Buffer, Stmt] | None:
        """A tile register is loaded only from memory, so a loop gathers its rows into a buffer."""
        row = Var("row")
        found = tile_row(self.pattern, operand, row, self.scope)
        if found is None:
            return None
        tile, output, term = found
        dtype = operand.dtype.with_lanes(tile.lanes * tile.depth)
        buffer = tir.Buffer((TILE_ROWS, dtype.lanes), dtype.scalar, operand.name, scope="local")
        value = tile.operand(self._element(operand, part, output, term), dtype)
        copy = buffer.vstore([row, 0], value)
        return buffer, tir.For(row, _ZERO, _ZERO + TILE_ROWS, ForKind.SERIAL, copy)

    def _rows(self, offset: Expr, is_stored: Expr) -> list[tir.Load]:
        """The loads of the tile's totals, one for each row."""
        *leading, last, _ = axes = self.pattern.axes
        buffer = self.found.store.buffer
        width = axes[last]
        rows = []
        scope = self.scope.in_loop(last, _ZERO, _ZERO + width)
        for numbers in np.ndindex(*self.pattern.output_shape[:-1]):
            row = {axis: _ZERO + number for axis, number in zip(leading, numbers, strict=True)}
            start, runs = (
                functools.reduce(replace_variables, (self.turn, row), x)
                for x in (offset, is_stored)
            )
            form = linear_form(scope.simplify(start), [last], scope)
            if form is None:
                raise MismatchError(
                    f"the elements of {buffer.name} are not evenly apart",
                    "tensorize an unfused axis",
                )
            mask = Widener(last, _ZERO, width).full(runs)
            rows.append(tir.Load(buffer, (ramp(form[1], form[0], width),), mask, flat=True))
        return [scope.simplify(row) for row in rows]  # type: ignore[misc]


def _joined(rows: list[tir.Load], scope: Simplifier) -> list[tir.Load]:
    """One load in place of rows that follow each other in memory."""
    (first,) = rows[0].indices
    if len(rows) == 1 or not isinstance(first, tir.Ramp):
        return rows
    for number, row in enumerate(rows):
        expected = tir.Ramp(first.base + number * first.lanes, _ZERO + 1, first.lanes)
        if row.predicate is not None or row.indices[0] is not scope.simplify(expected):
            return rows
    lanes = tir.Ramp(first.base, _ZERO + 1, len(rows) * first.lanes)
    return [tir.Load(rows[0].buffer, (lanes,), flat=True)]
