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
from intrinlab.isa.operands import Tile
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

    def for_partial_tile(self) -> Stmt | None:
        """Operands hold zero where a guard fails. None means that zeros would not do."""
        *_, k = self.pattern.axes
        parts = {}
        for operand, part in self.parts.items():
            own = self.pattern.reads[operand].variables
            needed = []
            for guard in self.found.guards:
                axes = self._axes_in(guard.condition)
                # The ragged edge of the output has no bearing on a value that its lanes share.
                is_edge = guard.tail and axes and k not in axes
                if is_edge and part.variables.isdisjoint(guard.condition.variables):
                    continue
                if not axes <= own or (k in axes and not self.pattern.ignores_zeros):
                    return None
                needed.append(guard.condition)
            parts[operand] = tir.if_then_else(tir.all(*needed), part, 0)
        of_lanes = [x.condition for x in self.found.guards if k not in self._axes_in(x.condition)]
        return self._calls(parts, tir.all(*of_lanes))

    def _axes_in(self, value: Expr) -> set[Var]:
        return {axis for axis, loop in self.loops.items() if loop.loop_var in value.variables}

    def _calls(self, parts: dict[Var, Expr], is_stored: Expr) -> Stmt:
        pattern = self.pattern
        store = self.found.store
        operands = {operand: self._operand(operand, part) for operand, part in parts.items()}
        rows = self._rows(store.offset, is_stored)
        totals = shuffle(list(rows), list(range(pattern.lanes)))
        instruction = pattern.instruction
        if pattern.accumulator is not None:
            operands[pattern.accumulator] = totals.astype(instruction.result_dtype)
        result = instruction(*(operands[x] for x in instruction.operands)).astype(totals.dtype)
        if pattern.is_sum and pattern.accumulator is None:
            result = totals + result
        name = Var("totals", result.dtype) if len(rows) > 1 else result
        width = pattern.output_shape[-1]
        stores = sequence(
            tir.Store(
                row.buffer, name[n * width : (n + 1) * width], row.indices, row.predicate, True
            )
            for n, row in enumerate(rows)
        )
        return nest(self.calls, stores if name is result else tir.LetStmt(name, result, stores))  # type: ignore[arg-type]

    def _operand(self, operand: Var, part: Expr) -> Expr:
        """Gather the operand's matrix row by row, and then move each element to its lane."""
        *outputs, k = axes = self.pattern.axes
        own = self.pattern.reads[operand].variables
        table = self.pattern.lane_indices[operand][
            tuple(slice(None) if x in own else 0 for x in axes)
        ]
        depth = axes[k] if k in own else 1
        tile = Tile.of(table.size // depth, depth, self.scope)
        place: dict[Var, Expr] = dict.fromkeys(axes, _ZERO) | {k: tile.k}
        rest: Expr = tile.i
        for axis in (axis for axis in reversed(outputs) if axis in own):
            rest, place[axis] = rest // axes[axis], rest % axes[axis]
        value = functools.reduce(replace_variables, (self.turn, place), part)
        matrix = tile.operand(value, operand.dtype.with_lanes(table.size))
        sources = np.zeros(operand.dtype.lanes, int)
        sources[table.ravel()] = range(table.size)
        return shuffle([matrix], sources.tolist())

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
