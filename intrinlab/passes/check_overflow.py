"""Checks that index arithmetic fits in 64 bits, as every proof about it assumes.

    if i + skip < n:          ->  assert skip <= 2**56, "skip is so large that an index ..."
        B[i] = A[i + skip]        if i + skip < n: ...

Each index is bounded by a polynomial in the sizes, whose terms must all stay small. Most need no
check, because no array has more than 2**46 elements.
"""

from __future__ import annotations

import math
from collections import Counter
from typing import Any, NamedTuple

from intrinlab import tir
from intrinlab.arith.facts import Facts
from intrinlab.arith.polynomial import Monomial, Polynomial
from intrinlab.arith.scopes import function_scope
from intrinlab.errors import CompileError
from intrinlab.support.limits import MAX_ALLOCATION_BYTES
from intrinlab.tir import Expr, Var
from intrinlab.tir.dtype import INDEX
from intrinlab.tir.printer import excerpt
from intrinlab.tir.rewrite import rebuild, rewrite, walk
from intrinlab.tir.stmt import sequence

_LARGEST_TERM = 2**56
_MOST_TERMS = 64
_ADVICE = 'for arithmetic that may wrap, convert with astype("uint64")'


class _Bound(NamedTuple):
    magnitude: Polynomial
    is_positive: bool  # or zero


def check_overflow(function: tir.Function, written: tir.Stmt) -> tir.Function:
    """`written` is the body before any simplification, which may have leaned on this check."""
    survey = _Survey(function)
    survey.visit(written)
    survey.visit(function.body)
    on_entry = []
    in_loops: dict[Var, list[tuple[Monomial, int]]] = {}
    for monomial, limit in survey.limits.items():
        loops = [var for var in survey.open_loops if var in set(monomial)]
        if loops:
            in_loops.setdefault(loops[-1], []).append((monomial, limit))
        elif not _fits_in_an_array(monomial, limit, function):
            on_entry.append(tir.Assert(_is_small(monomial, limit), _message(monomial)))

    def check_extent(loop: Any) -> tir.Stmt | None:
        if not isinstance(loop, tir.For) or loop.loop_var not in in_loops:
            return None
        turns = Var("turns")
        extent: Expr = turns
        for monomial, limit in in_loops[loop.loop_var]:
            # No loop lives to take 2**46 turns, but a thread may start that far into one.
            is_counted = len(monomial) == 1 and loop.kind is not tir.ForKind.PARALLEL
            if not (is_counted and limit >= MAX_ALLOCATION_BYTES):
                factors = tuple(tir.max(turns, 0) if x is loop.loop_var else x for x in monomial)
                extent = tir.Require(_is_small(factors, limit), _message(monomial), extent)
        return (
            None if extent is turns else rebuild(loop, extent=tir.Let(turns, loop.extent, extent))
        )

    body = rewrite(function.body, check_extent) if in_loops else function.body
    return function.with_body(sequence([*on_entry, body]) if on_entry else body)


def _fits_in_an_array(monomial: Monomial, limit: int, function: tir.Function) -> bool:
    if limit < MAX_ALLOCATION_BYTES:
        return False
    shapes = [buffer.shape for buffer in function.buffers]
    steps = function.body.seq if isinstance(function.body, tir.SeqStmt) else [function.body]
    first = next((step for step in steps if not isinstance(step, tir.Assert)), None)
    if isinstance(first, tir.Allocate) and len(first.buffer.shape) == 1:  # or else it fails
        shapes += [first.buffer.shape] if isinstance(first.buffer.shape[0], tir.SizeVar) else []
    return any(Counter(monomial) <= Counter(shape) for shape in shapes)


def _is_small(factors: Monomial, limit: int) -> Expr:
    if len(factors) == 1 and isinstance(factors[0], tir.SizeVar):
        return factors[0] <= limit
    product = math.prod(x.astype("float64") for x in factors)
    return tir.all(product <= limit, product >= -limit)


def _message(monomial: Monomial) -> str:
    product = " * ".join(map(repr, monomial))
    return f"{product} is so large that an index could overflow int64: {_ADVICE}"


class _Survey:
    """Collects in `limits` how large each product of sizes may be."""

    def __init__(self, function: tir.Function) -> None:
        self.limits: dict[Monomial, int] = {}
        self.open_loops: dict[Var, None] = {}  # their extents are data, so they bound themselves
        self.array_sizes = set(function.sizes)
        entry = function_scope(function)
        given = [x for x in (*function.params, *function.sizes) if isinstance(x, Var)]
        self.indices = [var for var in given if entry.is_index(var)]
        self.bounds: dict[Expr, _Bound | None] = {
            var: _Bound(Polynomial.of(var), entry.can_prove(var >= 0)) for var in self.indices
        }
        self.shapes = [size for buffer in function.buffers for size in buffer.shape]

    def visit(self, body: tir.Stmt) -> None:
        nodes = list(walk(body))
        defined = [getattr(node, node.defines) for node in nodes if node.defines]
        self.facts = Facts(indices=[*self.indices, *defined])
        self.is_steering = True
        for node in reversed(nodes):  # outermost first
            if isinstance(node, tir.For) and (start := self.bound(node.min)):
                extent = self.bound(node.extent)
                if extent is None:
                    self.open_loops[node.loop_var] = None
                turns = extent.magnitude if extent else Polynomial.of(node.loop_var)
                self.define(node.loop_var, _Bound(start.magnitude + turns, start.is_positive))
            elif isinstance(node, tir.Let | tir.LetStmt):
                self.define(node.var, self.bound(node.value))
            elif isinstance(node, tir.Allocate):
                self.shapes += node.buffer.shape
        for value in (*self.shapes, *(x for node in nodes for x in _reasoned_about(node))):
            self.bound(value)
        self.is_steering = False
        for node in nodes:
            if isinstance(node, tir.Binary):
                self.bound(node)

    def define(self, var: Var, bound: _Bound | None) -> None:
        if bound and (earlier := self.bounds.get(var)):
            bound = _either(bound, earlier)
        self.bounds[var] = bound

    def bound(self, value: Expr) -> _Bound | None:
        """None stands for data, of which nothing is assumed."""
        if value not in self.bounds:
            self.bounds[value] = self._bound(value) if value.dtype.scalar == INDEX else None
        return self.bounds[value]

    def _bound(self, value: Expr) -> _Bound | None:
        match value:
            case tir.IntImm(_, number):
                return _Bound(Polynomial.of(abs(number)), number >= 0)
            case tir.Broadcast(inner) | tir.Require(_, _, inner) | tir.Let(_, _, inner):
                return self.bound(inner)
            case tir.Ramp(base, stride, lanes):
                first, last = self.bound(base), self.bound(base + stride * lanes)
                return first and last and _either(first, last)
            case tir.expr.Choice(_, yes, no):  # simplification may pick one
                a, b = self.bound(yes), self.bound(no)
                return _either(a, b) if a and b else a or b
            case tir.Binary(left, right):
                a, b = self.bound(left), self.bound(right)
                if a and b:
                    return self._combine(value, a, b)
                self._note_beside_data(value)
        return None

    def _note_beside_data(self, value: tir.Binary) -> None:
        """The prover adds small data to an index exactly, so that index must be small as well."""
        terms = self.facts.polynomial(value).terms if value.dtype == INDEX else {}
        for monomial, coefficient in terms.items():
            factors = [None if atom is value else self.bound(atom) for atom in monomial]
            if all(factors):
                scale = Polynomial.of(abs(coefficient))
                self._note(
                    value, math.prod((x.magnitude for x in factors if x), start=scale), False
                )

    def _combine(self, value: tir.Binary, a: _Bound, b: _Bound) -> _Bound | None:
        both_positive = a.is_positive and b.is_positive
        match value:
            case tir.Min() if both_positive:  # a huge argument often means "no limit"
                return min(a, b, key=self._doubt)
            case tir.Min() | tir.Max():
                is_clamped = isinstance(value, tir.Max) and (a.is_positive or b.is_positive)
                return _Bound(_either(a, b).magnitude, is_clamped)
            case tir.FloorMod():
                return b
            case tir.FloorDiv(_, tir.IntImm(_, divisor)) if divisor > 0:
                terms = {m: -(-c // divisor) for m, c in a.magnitude.terms.items()}
                return _Bound(Polynomial(terms), a.is_positive)
            case tir.FloorDiv(_, Var() as divisor):
                quotient, rest = a.magnitude.divide((divisor,))
                return _Bound(quotient + rest, both_positive)
            case tir.FloorDiv():
                return _Bound(a.magnitude, both_positive)
            case tir.Add() | tir.Sub():
                return self._note(value, a.magnitude + b.magnitude, both_positive)
            case tir.Mul():
                return self._note(value, a.magnitude * b.magnitude, both_positive)
        return None

    def _doubt(self, bound: _Bound) -> tuple[int, int]:
        terms = bound.magnitude.terms
        return len(bound.magnitude.atoms - self.array_sizes), max(terms.values(), default=0)

    def _note(self, value: tir.Binary, magnitude: Polynomial, is_positive: bool) -> _Bound | None:
        if value.dtype == INDEX and value in self.facts.polynomial(value).atoms:
            return None  # its constants are so large that the prover takes it for data
        if len(magnitude.terms) > _MOST_TERMS or magnitude.terms.get((), 0) >= 2**62:
            raise CompileError(f"this index may overflow int64: {_ADVICE}\n{excerpt(value)}")
        # Passes rearrange an index and add to it. A value that is only stored needs no such room.
        room = _LARGEST_TERM if self.is_steering else 2**62 // max(len(magnitude.terms), 1)
        for monomial, coefficient in magnitude.terms.items():
            if monomial:
                self.limits[monomial] = min(room // coefficient, self.limits.get(monomial, 2**62))
        return _Bound(magnitude, is_positive and not isinstance(value, tir.Sub))


def _reasoned_about(node: Any) -> list[Expr]:
    """The children of `node` that a proof may be about."""
    if isinstance(node, tir.Store):
        return list(node.indices)
    is_to_float = isinstance(node, tir.Cast) and node.dtype.is_float
    if is_to_float or isinstance(node, tir.Add | tir.Sub | tir.Mul):
        return []
    return [child for child in node.children if isinstance(child, Expr)]


def _either(a: _Bound, b: _Bound) -> _Bound:
    terms = dict(Counter(a.magnitude.terms) | Counter(b.magnitude.terms))
    return _Bound(Polynomial(terms), a.is_positive and b.is_positive)
