"""Gives the borders of a loop code of their own, so that its middle has no clamps or padding tests.

for i in range(n):                   for i in range(min(1, n)):
    B[i] = A[max(i - 1, 0)]    ->        B[i] = A[0]
                                     for i in range(1, n):
                                         B[i] = A[i - 1]

What a clamp or a test comes to in the middle is guessed by trying it there, at a large size. The
turns in which that guess is sure to be right are then worked out exactly.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from intrinlab import tir
from intrinlab.arith.scopes import function_scope, loop_scope, map_in_scope
from intrinlab.arith.simplifier import Simplifier
from intrinlab.passes.partition_tails import holds_throughout
from intrinlab.passes.simplify import turns_while, with_simplified_body
from intrinlab.tir import Expr, ForKind, IntImm, Stmt, Var
from intrinlab.tir.buffer import Access
from intrinlab.tir.dtype import INDEX
from intrinlab.tir.launch import has_barrier
from intrinlab.tir.rewrite import find, find_in_loops, rebuild, replace_variables, rewrite, walk
from intrinlab.tir.stmt import breaks_out, sequence

Sample = Mapping[Var, Expr]  # a typical value for each variable
Loops = tuple[tir.For, ...]

# Only a middle is partitioned again, so there are at most seven copies, and only of small bodies.
_MAX_NESTED_PARTITIONS = 3
_LARGEST_BODY = 12_000
_LARGE_SIZE = 1024
_FEWEST_TURNS = 4
_WIDEST_WINDOW = 8  # a loop with no more turns is taken for a part of the loop around it


def partition_borders(function: tir.Function) -> tir.Function:
    sizes = [var for var in function.body.variables if var.dtype == INDEX]
    sample = dict.fromkeys(sizes, tir.const(_LARGE_SIZE, INDEX))
    body = _visit(function.body, function_scope(function), sample, _MAX_NESTED_PARTITIONS)
    return with_simplified_body(function, body)


def _choices(body: Stmt) -> dict[Expr, bool]:
    """The clamps and comparisons in indices, and padding tests, with whether each is a branch."""
    indices: set[Expr] = set()
    tests: set[Expr] = set()
    guards: set[Expr] = set()
    for node in walk(body):
        match node:
            case Access():
                indices.update(node.indices)
            case tir.Conditional(test):
                tests.add(test)
            case tir.IfThenElse(test, _, None, None):
                guards.add(test)
    clamps = [x for index in indices for x in find(index, tir.Min | tir.Max | tir.Compare)]
    branches = [x for test in tests for x in find(test, tir.Compare)]
    # An `if` statement is padding only where it tests an index. Others stay as they are written.
    branches += [x for test in guards for x in find(test, tir.Compare) if x.a in indices]
    found = dict.fromkeys(clamps, False) | dict.fromkeys(branches, True)
    return {x: is_branch for x, is_branch in found.items() if x.a.dtype == INDEX}


def _visit(body: Stmt, scope: Simplifier, sample: Sample, budget: int) -> Stmt:
    deciding = {var for choice in _choices(body) for var in choice.variables}

    def visit(node: Any, scope: Simplifier, sample: Sample) -> Any:
        if isinstance(node, Expr):
            return node
        if isinstance(node, tir.For):
            is_copied = node.kind is ForKind.UNROLLED and _size(node) > _LARGEST_BODY
            if is_copied or node.kind is ForKind.VECTORIZED:
                return node
            sample = _in_the_middle(sample, (node,))
            if node.loop_var in deciding and (parts := _partition(node, scope, sample, budget)):
                return parts
        return map_in_scope(node, scope, lambda child, at: visit(child, at, sample))

    return visit(body, scope, sample) if deciding and budget else body


def _in_the_middle(sample: Sample, loops: Loops) -> Sample:
    for loop in loops:
        middle = replace_variables(loop.min + loop.extent // 2, sample)
        sample = {**sample, loop.loop_var: middle}
    return sample


def _typical(value: Expr, sample: Sample) -> int:
    """Its value at the sample, or 0 if that depends on data."""
    number = replace_variables(value, sample)
    return number.value if isinstance(number, IntImm) else 0


def _partition(loop: tir.For, scope: Simplifier, sample: Sample, budget: int) -> Stmt | None:
    turns = _typical(loop.extent, sample)
    is_plain = loop.kind in (ForKind.SERIAL, ForKind.PARALLEL) and scope.is_index(loop.extent)
    if not is_plain or turns < _FEWEST_TURNS or breaks_out(loop.body) or has_barrier(loop):
        return None
    middle = _Middle(loop, loop_scope(scope, (loop,)), sample)
    if not middle.is_worth_a_copy or 2 * _typical(middle.stop - middle.start, sample) < turns:
        return None
    start, stop = scope.simplify(middle.start), scope.simplify(middle.stop)
    inside = rebuild(loop, min=loop.min + start, extent=stop - start)
    body = rewrite(loop.body, before=middle.outcomes.get)
    body = _visit(body, loop_scope(scope, (inside,)), sample, budget - 1)
    if loop.kind is ForKind.PARALLEL:  # it stays whole, so that its borders run beside the rest
        turn = loop.loop_var - loop.min
        return rebuild(loop, body=tir.IfThenElse((turn >= start) & (turn < stop), body, loop.body))
    after = tir.max(start, stop)
    return sequence(
        [
            rebuild(loop, extent=tir.min(start, loop.extent)),
            rebuild(inside, body=body),
            rebuild(loop, min=loop.min + after, extent=loop.extent - after),
        ]
    )


class _Middle:
    """From turn `start` up to `stop`, each choice in `outcomes` is sure to come to its value."""

    def __init__(self, loop: tir.For, inner: Simplifier, sample: Sample) -> None:
        self.loop = loop
        self.inner = inner
        self.sample = sample
        self.start: Expr = tir.const(0, INDEX)
        self.stop = loop.extent
        self.outcomes: dict[Expr, Expr] = {}
        self.is_worth_a_copy = False
        self.is_branch = _choices(loop.body)
        choices = {x for x in self.is_branch if loop.loop_var in x.variables}
        if not choices or _size(loop.body) > _LARGEST_BODY:
            return
        places: dict[Any, list[Loops]] = {}
        for choice, loops in find_in_loops(loop.body, choices.__contains__):
            places.setdefault(choice, []).append(loops)
        for choice in sorted(places, key=lambda choice: choice.depth):  # max before min(max())
            self._settle(choice, places[choice])

    def _settle(self, choice: tir.Binary, places: list[Loops]) -> None:
        """Narrow the middle to the turns in which `choice` has one outcome in all its `places`."""
        if choice.reads_memory or choice.has_effects:
            return
        a, b = (rewrite(x, before=self.outcomes.get) for x in (choice.a, choice.b))
        gap = _typical(a - b, _in_the_middle(self.sample, places[0]))
        condition, outcome = _expected(type(choice), a, b, gap)
        starts, stops = [], []
        for loops in places:
            test = holds_throughout(condition, loops, loop_scope(self.inner, loops))
            if not isinstance(test, tir.Compare) or not _typical(test, self.sample):
                return
            if not test.variables <= self.loop.variables | {self.loop.loop_var}:
                return
            (slack,) = self.inner.inequalities(test)
            if (stop := turns_while(test, self.loop, self.inner)) is not None:
                stops.append(stop)
            elif (start := turns_while(slack.to_expr() < 0, self.loop, self.inner)) is not None:
                starts.append(start)
            else:
                return
        self.start = functools.reduce(tir.max, starts, self.start)
        self.stop = functools.reduce(tir.min, stops, self.stop)
        self.outcomes[choice] = outcome
        self.is_worth_a_copy |= any(self._costs_time(choice, loops) for loops in places)

    def _costs_time(self, choice: Expr, loops: Loops) -> bool:
        """Only in an innermost loop. LLVM moves a clamp out of that if it can, but not a branch."""
        sample = _in_the_middle(self.sample, loops)

        def is_long(loop: tir.For) -> bool:
            is_window = 0 < _typical(loop.extent, sample) <= _WIDEST_WINDOW
            return loop.kind is ForKind.VECTORIZED or not is_window

        nearest = [self.loop, *filter(is_long, loops)][-1]
        inside = find(nearest.body, tir.For)
        if any(is_long(loop) for loop in inside if loop.kind is not ForKind.VECTORIZED):
            return False
        return self.is_branch[choice] or nearest.loop_var in choice.variables


def _expected(kind: Any, a: Expr, b: Expr, gap: int) -> tuple[Expr, Expr]:
    """An inequality that holds where `a - b` is `gap`, and what `kind(a, b)` is while it does."""
    if kind in (tir.Min, tir.Max):
        low, high = (a, b) if gap < 0 else (b, a)
        return low <= high, low if kind is tir.Min else high
    if kind in (tir.EQ, tir.NE):
        return a < b if gap < 0 else a > b, tir.const(kind is tir.NE)
    if kind in (tir.LT, tir.GE):
        return a < b if gap < 0 else a >= b, tir.const((gap < 0) == (kind is tir.LT))
    return a > b if gap > 0 else a <= b, tir.const((gap > 0) == (kind is tir.GT))


def _size(stmt: Stmt) -> int:
    """Its nodes once its loops are unrolled, counting each lane, as a border may go by lanes."""
    size = sum(_size(x) if isinstance(x, Stmt) else len(list(walk(x))) for x in stmt.children)
    match stmt:
        case tir.For(_, _, IntImm(_, turns), ForKind.UNROLLED | ForKind.VECTORIZED):
            return size * turns
    return size
