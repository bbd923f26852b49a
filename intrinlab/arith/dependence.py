"""Whether two turns of a loop can reach the same element. "Unknown" never counts as "no"."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from intrinlab import tir
from intrinlab.arith.bounds import bounds, hull, loop_range
from intrinlab.arith.lanes import LaneView
from intrinlab.arith.linear import linear_form
from intrinlab.arith.polynomial import Polynomial
from intrinlab.arith.simplifier import Simplifier
from intrinlab.tir import Expr, ForKind, Var
from intrinlab.tir.dtype import INDEX
from intrinlab.tir.launch import Launch
from intrinlab.tir.rewrite import (
    allocated_buffers,
    find,
    rebuild,
    replace_variables,
    rewrite,
    written_buffers,
)
from intrinlab.tir.stmt import NOTHING

Around = tuple[Any, ...]  # the inner loops and the conditions that lead to a node
_ZERO = tir.const(0, INDEX)


@dataclass(frozen=True, eq=False)
class Use:
    access: Any  # a load, a store, or an address, which counts as a use of that one element
    around: Around
    is_atomic: bool = False

    @property
    def writes(self) -> bool:
        return isinstance(self.access, tir.Store) or getattr(self.access, "writes", False)


@dataclass(frozen=True, eq=False)
class _Place:
    """A use as one turn makes it, with variables of its own for whatever differs between turns."""

    indices: list[Expr]
    loops: list[tir.For]
    scope: Simplifier


class Turns:
    """The turns of `loop`, outside which `scope` holds."""

    def __init__(self, loop: tir.For, scope: Simplifier) -> None:
        self.loop = loop
        self.scope = scope
        self.written = written_buffers(loop.body)
        self.uses = list(_uses(loop.body, (), set()))
        # Data that all turns share is reasoned about as an index of unknown value.
        self.unknowns: dict[Expr, Var] = {}
        for use in self.uses:
            ranges = [x for y in (loop, *use.around) if type(y) is tir.For for x in y.children[:2]]
            for part in (*use.access.indices, *ranges):
                rewrite(part, before=self._name_unknown)

    def _name_unknown(self, value: Expr) -> Expr | None:
        if value.dtype != INDEX or isinstance(value, tir.Add | tir.Sub | tir.Mul):
            return None
        if not self._is_shared(value) or self.scope.is_index(value):
            return None
        if value not in self.unknowns:
            self.unknowns[value] = Var("unknown")
            self.scope = self.scope.with_index(self.unknowns[value])
        return value

    def _is_shared(self, value: Expr) -> bool:
        changes = value.has_effects or any(x.buffer in self.written for x in find(value, tir.Load))
        return not changes and value.variables <= self.loop.variables

    def is_data(self, value: Expr) -> bool:
        """Whether `value` comes from memory in a way that differs from turn to turn."""
        counters = {x.loop_var for x in find(self.loop, tir.For)}
        is_named = not value.variables <= self.loop.variables | counters
        return is_named or not all(map(self._is_shared, find(value, tir.Load)))

    def depends_on_turn_alone(self, value: Expr) -> bool:
        return self._is_shared(replace_variables(value, {self.loop.loop_var: _ZERO})) and all(
            map(self._is_shared, find(value, tir.Load))
        )

    def pairs(self) -> Iterator[tuple[Use, Use]]:
        """Yield each write with each use that it could disturb, itself included."""
        shared = self.written - allocated_buffers(self.loop.body)
        uses = [use for use in self.uses if use.access.buffer in shared]
        for position, store in enumerate(uses):
            if not store.writes:
                continue
            for other_position, other in enumerate(uses):
                both_atomic = store.is_atomic and other.is_atomic
                is_new = other_position >= position or not other.writes
                if other.access.buffer is store.access.buffer and is_new and not both_atomic:
                    yield store, other

    def are_apart(self, store: Use, other: Use) -> bool:
        """Whether it can be proved that no two turns make them meet."""
        is_flat = store.access.flat or other.access.flat
        digits = self._digits(store, other)
        orders = [(store, other)] if store is other else [(store, other), (other, store)]
        for first, second in orders:
            for position, digit in enumerate(digits.loops):
                # In the later turn this digit is greater, and those before it are the same.
                early = self._place(first, digits, {}, self.scope, is_flat)
                same = {
                    x.loop_var: y.loop_var
                    for x, y in zip(digits.loops[:position], early.loops, strict=False)
                }
                late = self._place(second, digits, same, early.scope, is_flat)
                before = early.loops[position].loop_var
                after = late.loops[0].loop_var
                scope = late.scope.assuming(after > before)
                gaps = [
                    scope.polynomial(scope.simplify(a)) - scope.polynomial(scope.simplify(b))
                    for a, b in zip(early.indices, late.indices, strict=True)
                ]
                never_runs = digit.extent is _ZERO + 1 or late.scope.can_prove(after <= before)
                if not (never_runs or any(_is_not_zero(gap, scope) for gap in gaps)):
                    return False
        return True

    def _digits(self, *uses: Use) -> _Digits:
        """A loop whose variable is taken apart with // and % counts as several."""
        start, extent = (self._with_unknowns(x) for x in (self.loop.min, self.loop.extent))
        loops = [rebuild(self.loop, min=start, extent=extent, body=NOTHING)]
        parts = [self._with_unknowns(index) for use in uses for index in use.access.indices]
        renamings: list[dict[Expr, Expr]] = []
        while (whole := _divided(parts, loops, self.scope)) is not None:
            var = whole.a
            base = whole.b
            high, low = Var("high"), Var("low")
            renamings.append({var // base: high, var % base: low, var: high * base + low})
            parts = [rewrite(part, before=renamings[-1].get) for part in parts]
            (old,) = (loop for loop in loops if loop.loop_var is var)
            first, last = (end // base for end in loop_range(old))
            loops.remove(old)
            loops += [_counter(high, first, last - first + 1), _counter(low, _ZERO, base)]
        return _Digits(loops, renamings)

    def _with_unknowns(self, value: Expr) -> Expr:
        return rewrite(value, before=self.unknowns.get) if self.unknowns else value

    def _place(
        self, use: Use, digits: _Digits, same: dict[Var, Var], scope: Simplifier, is_flat: bool
    ) -> _Place:
        own: dict[Expr, Expr] = dict(same.items())
        loops = []

        def rename(node: Expr) -> Expr | None:
            is_data = isinstance(node, Var | tir.Load) or node.has_effects
            is_known = node in own or node in set(self.unknowns.values())
            if is_data and not is_known and not self._is_shared(node):
                # What a load gives may change, so no two of them are taken to be equal.
                if not isinstance(node, Var):
                    return Var("data", node.dtype)
                own[node] = Var(node.name, node.dtype)
            return own.get(node)

        def in_turn(value: Expr) -> Expr:
            return rewrite(digits.apply(self._with_unknowns(value)), before=rename)

        for outer in (*digits.loops, *use.around):
            if not isinstance(outer, tir.For):
                scope = scope.assuming(in_turn(outer))
            elif outer.loop_var not in same:
                loops.append(_counter(Var("turn"), in_turn(outer.min), in_turn(outer.extent)))
                own[outer.loop_var] = loops[-1].loop_var
                scope = scope.in_loop(loops[-1].loop_var, loops[-1].min, loops[-1].extent)
        access = use.access
        indices = [in_turn(index) for index in ([access.offset] if is_flat else access.indices)]
        lanes = max((index.dtype.lanes for index in indices), default=1)
        view = LaneView(scope, lanes)
        loops.append(_counter(view.lane, _ZERO, _ZERO + lanes))
        return _Place([view.scalar(index) for index in indices], loops, view.scope)

    def test_apart(self, store: Use, other: Use) -> Expr | None:
        """Return a condition, known before the loop, under which they never meet."""
        is_flat = store.access.flat or other.access.flat
        start, extent = (self._with_unknowns(x) for x in (self.loop.min, self.loop.extent))
        whole = _Digits([_counter(self.loop.loop_var, start, extent)], [])
        first = self._place(store, whole, {}, self.scope, is_flat)
        turn = first.loops[0]
        second = self._place(
            other, whole, {self.loop.loop_var: turn.loop_var}, first.scope, is_flat
        )
        # Conditions inside the loop do not hold out here.
        scope = self.scope
        for loop in (*first.loops, *second.loops):
            scope = scope.in_loop(loop.loop_var, loop.min, loop.extent)
        ranges = {loop.loop_var: loop_range(loop) for loop in (*first.loops, *second.loops)}
        tests = []
        for pair in zip(first.indices, second.indices, strict=True):
            a, b = (bounds(index, ranges, scope) for index in pair)
            if a and b:
                tests += [a[1] < b[0], b[1] < a[0]]
            x, y = (linear_form(index, [turn.loop_var], scope) for index in pair)
            if x and y and x[0] is y[0]:  # each turn stays within one step
                span = hull([bounds(x[1], ranges, scope), bounds(y[1], ranges, scope)], scope)
                tests += [x[0] > span[1] - span[0], x[0] < span[0] - span[1]] if span else []
        # Some hold only if an inner loop is empty, and would always choose the slow way unsaid.
        tests = [test for test in tests if scope.decide(scope.simplify(test)) is not False]
        values: dict[Var, Expr] = {var: value for value, var in self.unknowns.items()}
        tests = [replace_variables(self.scope.simplify(test), values) for test in tests]
        may_load = not (store.around and other.around)
        usable = [x for x in tests if self._is_shared(x) and (may_load or not x.reads_memory)]
        test = tir.any(*usable)
        return None if test is tir.const(False) else test


@dataclass(frozen=True, eq=False)
class _Digits:
    loops: list[tir.For]
    renamings: list[dict[Expr, Expr]]

    def apply(self, value: Expr) -> Expr:
        for renaming in self.renamings:
            value = rewrite(value, before=renaming.get)
        return value


def _counter(var: Var, start: Expr, extent: Expr) -> tir.For:
    return tir.For(var, start, extent, ForKind.SERIAL, NOTHING)


def _divided(parts: list[Expr], loops: list[tir.For], scope: Simplifier) -> tir.FloorMod | None:
    """A remainder of one of these loops' variables, by a positive number that all turns share."""
    for loop in loops:
        scope = scope.in_loop(loop.loop_var, loop.min, loop.extent)
    counters = {loop.loop_var for loop in loops}
    for part in parts:
        for node in find(part, tir.FloorMod):
            is_fixed = scope.is_index(node.b) and scope.level(node.b) < min(
                map(scope.level, counters)
            )
            if node.a in counters and is_fixed and scope.can_prove(node.b > 0):
                return node
    return None


def _is_not_zero(gap: Polynomial, scope: Simplifier, depth: int = 3) -> bool:
    if scope.is_nonnegative(gap - 1) or scope.is_nonnegative(-gap - 1):
        return True
    # A multiple of `step` and something smaller than `step` add up to zero only if both are zero.
    steps = {(monomial[:n] + monomial[n + 1 :], abs(c)): None
             for monomial, c in gap.terms.items() for n in range(len(monomial))}  # fmt: skip
    for factors, number in steps if depth else ():
        whole, rest = gap.divide(factors, number)
        step = Polynomial({factors: number})
        is_smaller = rest.terms and all(scope.is_nonnegative(step - x - 1) for x in (rest, -rest))
        if is_smaller and any(_is_not_zero(x, scope, depth - 1) for x in (rest, whole)):
            return True
    return False


def _is_simple(value: Expr) -> bool:
    """Whether to look through its name. A chain of choices would double with each link."""
    return not value.has_effects and value.branches <= 4


def _uses(node: Any, around: Around, seen: set[object]) -> Iterator[Use]:
    is_call = isinstance(node, tir.Call) or node.has_effects
    if isinstance(node, Expr) and (not (node.reads_memory or is_call) or (node, around) in seen):
        return
    seen.add((node, around))
    if isinstance(node, tir.Load | tir.Store):
        yield Use(node, around)
    elif isinstance(node, tir.Call) and node.op.name != "tir.prefetch":
        for address in (arg for arg in node.args if isinstance(arg, tir.AddressOf)):
            yield Use(address, around, node.op.name == "tir.atomic_add")
    children = node.children
    if isinstance(node, tir.Let | tir.LetStmt) and _is_simple(node.value):
        children = node.value, replace_variables(node.body, {node.var: node.value})
    for position, child in enumerate(children):
        inside = around
        if isinstance(node, tir.IfThenElse | tir.Conditional) and position:
            inside = (*around, node.condition if position == 1 else ~node.condition)
        elif isinstance(node, tir.For | Launch) and child is node.body:
            inside = (*around, *(node.loops if isinstance(node, Launch) else [node]))
        yield from _uses(child, inside, seen)
