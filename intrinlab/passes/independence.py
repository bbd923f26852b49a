"""Sees that the turns of a vectorized or parallel loop share no element that one of them writes.

    for i in vectorized(8):       if (k >= 8) | (k <= -8) | (k == 0):
        B[i] += B[i + k]     ->       for i in vectorized(8): ...
                                  else:
                                      for i in range(8): ...

A loop stays as it is if that is proved, and gets a test if sizes and scalars decide it. Lanes that
are seen to collide are refused. What only the data could tell runs in order, with a warning.
"""

from __future__ import annotations

import functools
import itertools
from typing import Any

from intrinlab import tir
from intrinlab.arith.dependence import Turns, Use
from intrinlab.arith.linear import linear_form
from intrinlab.arith.scopes import function_scope, rewrite_in_scope
from intrinlab.arith.simplifier import Simplifier
from intrinlab.errors import warn
from intrinlab.passes.vectorize import refusal
from intrinlab.tir import Expr, ForKind, IntImm, Stmt
from intrinlab.tir.expr import IndependentVar
from intrinlab.tir.printer import excerpt
from intrinlab.tir.rewrite import rebuild, replace_variables


def check_independence(function: tir.Function, checked: bool, interpreting: bool) -> tir.Function:
    """Unless `checked`, a loop's author vouches for what cannot be seen."""
    # The interpreter finds the races of a parallel loop, and can say more about them.
    kinds = [ForKind.VECTORIZED]
    if checked and not interpreting:
        kinds.append(ForKind.PARALLEL)
    warned: set[str] = set()

    def visit(loop: Any, scope: Simplifier) -> Stmt | None:
        if getattr(loop, "kind", None) not in kinds or isinstance(loop.loop_var, IndependentVar):
            return None
        turns = Turns(loop, scope)
        tests = []
        lanes = _Lanes(turns) if loop.kind is ForKind.VECTORIZED else None
        in_order = rebuild(loop, kind=ForKind.SERIAL)
        for store, other in turns.pairs():
            if lanes and lanes.are_apart(store, other):
                continue
            problem = lanes and lanes.collision(store, other)
            if not (checked or problem) or turns.are_apart(store, other):
                continue
            if problem:
                raise refusal(loop, f"`{store.access}` {problem}")
            if (test := turns.test_apart(store, other)) is None:
                if store.access.buffer.name not in warned:
                    warned.add(store.access.buffer.name)
                    _warn(loop, store)
                return in_order
            tests.append(test)
        if not tests:
            return None
        return tir.IfThenElse(tir.all(loop.extent > 0, *dict.fromkeys(tests)), loop, in_order)

    return function.with_body(rewrite_in_scope(function.body, function_scope(function), visit))


def _warn(loop: tir.For, store: Use) -> None:
    warn(
        f"the turns of the {loop.kind.value} loop {loop.loop_var.name} may share an element of "
        f"{store.access.buffer.name}, so they run in order:\n{excerpt(loop, limit=4)}\n"
        "If you know that they never do, build with checked=False."
    )


class _Lanes:
    """A vector has few turns, so each can be looked at by itself."""

    def __init__(self, turns: Turns) -> None:
        self.turns = turns
        self.loop = turns.loop
        self.var = turns.loop.loop_var
        self.scope = turns.scope.in_loop(self.var, self.loop.min, self.loop.extent)
        self.places = functools.cache(self._places)

    def are_apart(self, store: Use, other: Use) -> bool:
        # The lanes of one store are written in order.
        if store is other:
            loops = [x for x in store.around if isinstance(x, tir.For)]
            if all(loop.kind is ForKind.VECTORIZED for loop in loops):
                return True
        offsets = store.access.offset, other.access.offset
        if self.var not in offsets[0].variables and not self.turns.is_data(offsets[0]):
            return offsets[0].variables <= self.loop.variables  # widening refuses that better
        if any(x.dtype.lanes > 1 or not self.turns.depends_on_turn_alone(x) for x in offsets):
            return False
        if self._distance(*offsets) is None:
            places = [place for offset in offsets for place in self.places(offset)]
            if not all(isinstance(place, IntImm) for place in places):
                return False
        return self.collision(store, other) is None

    def collision(self, store: Use, other: Use) -> str | None:
        written, used = store.access.offset, other.access.offset
        if store is other or written.dtype.lanes > 1 or used.dtype.lanes > 1:
            return None
        if isinstance(other.access, tir.Load) and any(map(self.turns.is_data, (written, used))):
            return "may write an element that another turn reads"
        if self.var not in written.variables:
            return None
        if (distance := self._distance(written, used)) is not None:
            is_near = 0 < distance < int(self.loop.extent)
            return f"writes an element that a turn {distance} away also uses" if is_near else None
        for place, writers in self.places(written).items():
            for writer, user in itertools.product(writers, self.places(used).get(place, ())):
                if writer != user and self._may_run(store, writer) and self._may_run(other, user):
                    return "writes an element that another turn also uses"
        return None

    def _distance(self, written: Expr, used: Expr) -> int | None:
        """How many turns apart two offsets meet, 0 if in no others, and None if it is not fixed."""
        first, second = (linear_form(x, [self.var], self.scope) for x in (written, used))
        gap = (self.scope.polynomial(used) - self.scope.polynomial(written)).constant
        if gap is None or not (first and second and isinstance(first[0], IntImm) and first[0]):
            return None
        distance, remainder = divmod(gap, first[0].value)
        return 0 if remainder else abs(distance)

    def _in_turn(self, value: Expr, turn: int) -> Expr:
        return replace_variables(value, {self.var: self.loop.min + turn})

    def _places(self, offset: Expr) -> dict[Expr, list[int]]:
        """Map each place that `offset` reaches to the turns in which it does."""
        places: dict[Expr, list[int]] = {}
        for turn in range(self.loop.extent):
            places.setdefault(self.scope.simplify(self._in_turn(offset, turn)), []).append(turn)
        return places

    def _may_run(self, use: Use, turn: int) -> bool:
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
