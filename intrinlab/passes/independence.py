"""Finds turns of a loop that share an element, which lanes would then reach in another order.

Two places are compared as formulas. Where they differ by a size or a scalar that is known only at
run time, or where two stores scatter by data, keeping them apart is up to the loop's author.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from intrinlab import tir
from intrinlab.arith.linear import linear_form
from intrinlab.arith.simplifier import Simplifier
from intrinlab.tir import Expr, IntImm
from intrinlab.tir.rewrite import find, replace_variables
from intrinlab.tir.widen import NotVectorizableError

Around = tuple[tir.For | Expr, ...]  # the inner loops and the conditions that lead to a node


class _Use(NamedTuple):
    access: tir.Load | tir.Store
    around: Around


def check_independent(loop: tir.For, scope: Simplifier) -> None:
    """Refuse a loop in which one turn uses an element that another turn writes."""
    turns = _Turns(loop, scope)
    uses = [use for use in _uses(loop.body, (), set()) if use.access.buffer not in turns.own]
    for store in (use for use in uses if isinstance(use.access, tir.Store)):
        for other in uses:
            # Lanes that collide within one store are written in order.
            if other is not store and other.access.buffer is store.access.buffer:
                turns.check_apart(store, other)


def _uses(node: Any, around: Around, seen: set[object]) -> Iterator[_Use]:
    if isinstance(node, Expr) and (not node.reads_memory or (node, around) in seen):
        return
    seen.add((node, around))
    if isinstance(node, tir.Load | tir.Store) and node.offset.dtype.lanes == 1:
        yield _Use(node, around)
    for position, child in enumerate(node.children):
        inside = around
        if isinstance(node, tir.IfThenElse | tir.Conditional) and position:
            inside = (*around, node.condition if position == 1 else ~node.condition)
        elif isinstance(node, tir.For) and child is node.body:
            inside = (*around, node)
        yield from _uses(child, inside, seen)


class _Turns:
    def __init__(self, loop: tir.For, scope: Simplifier) -> None:
        self.loop, self.var, self.scope = loop, loop.loop_var, scope
        self.own = {allocation.buffer for allocation in find(loop.body, tir.Allocate)}
        self.places = functools.cache(self._places)
        self.data: set[tir.Var] = set()  # the variables that hold each turn's own data
        for let in reversed(find(loop.body, tir.Let | tir.LetStmt)):
            if self.var in let.value.variables or self._is_data(let.value):
                self.data.add(let.var)

    def _is_data(self, value: Expr) -> bool:
        loads = find(value, tir.Load) if value.reads_memory else []
        varies = any(self.var in load.variables or load.buffer in self.own for load in loads)
        return varies or not self.data.isdisjoint(value.variables)

    def check_apart(self, store: _Use, other: _Use) -> None:
        written, used = store.access.offset, other.access.offset
        if isinstance(other.access, tir.Load) and (self._is_data(written) or self._is_data(used)):
            self._refuse(store, "may write an element that another turn reads")
        if self.var not in written.variables:  # widening refuses that with a better reason
            return
        first, second = (linear_form(x, [self.var], self.scope) for x in (written, used))
        if first and second and first[0] is second[0] and isinstance(first[0], IntImm):
            gap = (self.scope.polynomial(used) - self.scope.polynomial(written)).constant
            distance, remainder = divmod(gap or 0, first[0].value or 1)
            if remainder == 0 and 0 < abs(distance) < int(self.loop.extent):
                self._refuse(store, f"writes an element that a turn {abs(distance)} away also uses")
            return
        for place, writers in self.places(written).items():
            for writer, user in itertools.product(writers, self.places(used).get(place, ())):
                if writer != user and self._may_run(store, writer) and self._may_run(other, user):
                    self._refuse(store, "writes an element that another turn also uses")

    def _refuse(self, store: _Use, problem: str) -> None:
        raise NotVectorizableError(f"`{store.access}` {problem}")

    def _in_turn(self, value: Expr, turn: int) -> Expr:
        return replace_variables(value, {self.var: self.loop.min + turn})

    def _places(self, offset: Expr) -> dict[Expr, list[int]]:
        """Map each place that `offset` reaches to the turns in which it does."""
        places: dict[Expr, list[int]] = {}
        for turn in range(self.loop.extent):
            places.setdefault(self.scope.simplify(self._in_turn(offset, turn)), []).append(turn)
        return places

    def _may_run(self, use: _Use, turn: int) -> bool:
        scope = self.scope
        for outer in use.around:
            if isinstance(outer, tir.For):
                scope = scope.in_loop(outer.loop_var, outer.min, outer.extent)
                continue
            condition = scope.simplify(self._in_turn(outer, turn))
            if scope.decide(condition) is False:
                return False
            scope = scope.assuming(condition)
        return True
