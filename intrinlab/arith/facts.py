"""What is known at one point in a program, and proofs of inequalities from it.

Arithmetic on sizes and loop variables is that of whole numbers: `check_overflow` sees that it
fits. Data may wrap, so arithmetic on it is taken apart only where its range rules that out.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from typing import Any, Self

from intrinlab import tir
from intrinlab.arith.examples import first_examples
from intrinlab.arith.polynomial import Polynomial
from intrinlab.tir import Expr, Var
from intrinlab.tir.dtype import INDEX

_SMALL = 2**40  # numbers below this can be added and scaled a little without overflow
_NEVER = 2**30  # deeper than any level
_MAX_TERMS = 64
_MAX_PROOF_STEPS = 300

_OPPOSITE: dict[type, type[tir.Compare]] = {
    tir.LT: tir.GE, tir.GE: tir.LT, tir.GT: tir.LE, tir.LE: tir.GT, tir.EQ: tir.NE, tir.NE: tir.EQ,
}  # fmt: skip


class Facts:
    """Inequalities of the form `polynomial >= 0`. Entering a scope returns a new `Facts`."""

    def __init__(self, sizes: Iterable[Var] = (), indices: Iterable[Var] = ()) -> None:
        """`sizes` are never negative; `indices` may be. Any other variable is data."""
        sizes = list(sizes)
        # How deep each variable is defined. Proofs eliminate the innermost first.
        self._levels: dict[Var, int] = dict.fromkeys([*sizes, *indices], 0)
        self._data: frozenset[Var] = frozenset()
        self._known: dict[Expr, tuple[Polynomial, ...]] = {v: (Polynomial.of(v),) for v in sizes}
        self._examples = first_examples(self._levels)  # at which all that is known holds
        # The scope around this one, which answers for expressions whose level is below `_level`.
        self._outer: Self | None = None
        self._level = 0
        self._forget_results()

    def _forget_results(self) -> None:
        self._children: dict[tuple[object, ...], Self] = {}
        self._polynomials: dict[Expr, Polynomial] = {}
        self._intervals: dict[Expr, tuple[int, int]] = {}
        self._ranks: dict[Expr, tuple[int, int, int]] = {}
        self._index_atoms: dict[Expr, bool] = {}
        self._decisions: dict[Expr, bool | None] = {}
        self._atom_facts: dict[Expr, list[tuple[Polynomial, Polynomial]]] = {}
        self._proofs: dict[frozenset[object], bool] = {}
        self._attempts: set[frozenset[object]] = set()
        self._steps = 0

    def _child(self, key: tuple[Any, ...], var: Var | None, facts: Iterable[Polynomial]) -> Self:
        """Return the scope that `key` names, where `var` starts at `key[1]`. It is made once."""
        if key in self._children:
            return self._children[key]
        child = copy.copy(self)
        child._forget_results()
        child._outer = self
        child._known = dict(self._known)
        if var in self._levels:  # defined anew, so what was known of it no longer holds
            child._known = {
                atom: tuple(f for f in known if all(var not in a.variables for a in f.atoms))
                for atom, known in self._known.items()
            }
            child._examples = []
        if key[0] == "loop":
            _, start, extent, turn = key
            child._examples = [each.in_loop(turn, start, extent) for each in child._examples]
        if var is not None:
            child._level = max(self._levels.values(), default=0) + 1
            child._levels = {**self._levels, var: child._level}
            child._data = self._data - {var} if self.is_index(key[1]) else self._data | {var}
        levels = [child._learn(fact) for fact in facts]
        if var is None:
            child._level = min(levels, default=_NEVER)
        self._children[key] = self if child._level == _NEVER else child
        return self._children[key]

    def _owner(self, value: Expr) -> Self:
        """The outermost scope that knows as much of `value` as this one."""
        scope = self
        level = self.level(value)
        while scope._outer is not None and level < scope._level:
            scope = scope._outer
        return scope

    def in_loop(self, var: Var, start: Expr, extent: Expr) -> Self:
        def facts() -> Iterator[Polynomial]:
            offset = Polynomial.of(var) - self.polynomial(start)
            count = self.polynomial(extent)
            yield from (offset, count - offset - 1, count - 1)
            if len(count.terms) == 1:  # a product of sizes is positive only if each of them is
                factors = map(Polynomial.of, count.atoms)
                yield from (factor - 1 for factor in factors if self.is_nonnegative(factor))

        return self._child(("loop", start, extent, var), var, facts())

    def with_let(self, var: Var, value: Expr) -> Self:
        known = var.dtype.lanes == 1 and _fits_index(var)
        facts = _interval_facts(var.astype(INDEX), *self.interval(value)) if known else []
        return self._child(("let", value, var), var, facts)

    def with_index(self, var: Var) -> Self:
        """The scope in which `var` is an index of which nothing else is known."""
        return self._child(("index", tir.const(0, INDEX), var), var, ())

    def assuming(self, condition: Expr, holds: bool = True) -> Self:
        return self._child(("if", condition, holds), None, self.inequalities(condition, holds))

    def inequalities(self, condition: Expr, holds: bool = True) -> Iterator[Polynomial]:
        """Yield polynomials that are not negative whenever `condition` is `holds`."""
        for test, is_true in _consequences(condition, holds, {}):
            if isinstance(test, tir.Compare) and test.dtype.lanes == 1 and _fits_index(test.a):
                gap = self.polynomial(test.a.astype(INDEX)) - self.polynomial(test.b.astype(INDEX))
                kind = type(test) if is_true else _OPPOSITE[type(test)]
                yield from {
                    tir.LT: [-gap - 1], tir.LE: [-gap], tir.GT: [gap - 1], tir.GE: [gap],
                    tir.EQ: [gap, -gap], tir.NE: [],
                }[kind]  # fmt: skip

    def _learn(self, fact: Polynomial) -> int:
        """Remember `fact >= 0`, and return the level of the expressions that it bears on."""
        atoms = fact.atoms
        # Memory can change, so nothing is remembered about what was read from it.
        if not atoms or any(atom.reads_memory or atom.has_effects for atom in atoms):
            return _NEVER
        self._examples = [each for each in self._examples if each.agrees_with(fact)]
        top = max(atoms, key=self._rank)
        self._known[top] = (fact.tightened(), *self._known.get(top, ()))
        return self.level(top)

    def level(self, value: Expr) -> int:
        """How deep the innermost variable of `value` is defined."""
        return max([self._levels.get(var, 0) for var in value.variables], default=0)

    def _rank(self, atom: Expr) -> tuple[int, int, int]:
        if atom not in self._ranks:
            self._ranks[atom] = self.level(atom), atom.depth, atom.serial
        return self._ranks[atom]

    def is_index(self, value: Expr) -> bool:
        """Whether `value` is plain arithmetic on sizes and loop variables."""
        return value.dtype == INDEX and all(map(self._is_index_atom, self.polynomial(value).atoms))

    def _is_index_atom(self, atom: Expr) -> bool:
        if isinstance(atom, Var):
            return atom in self._levels and atom not in self._data
        if not isinstance(atom, tir.FloorDiv | tir.FloorMod | tir.Min | tir.Max):
            return False
        if atom not in self._index_atoms:
            self._index_atoms[atom] = self.is_index(atom.a) and self.is_index(atom.b)
        return self._index_atoms[atom]

    def polynomial(self, value: Expr) -> Polynomial:
        """Return an int64 scalar as a polynomial with exactly its value."""
        if value not in self._polynomials:
            owner = self._owner(value)
            found = self._expand(value) if owner is self else owner.polynomial(value)
            self._polynomials[value] = found
        return self._polynomials[value]

    def _expand(self, value: Expr) -> Polynomial:
        if isinstance(value, tir.IntImm):
            return Polynomial.of(value.value)
        if not isinstance(value, tir.Add | tir.Sub | tir.Mul) or value.has_effects:
            return Polynomial.of(value)
        a, b = self.polynomial(value.a), self.polynomial(value.b)
        result = a * b if isinstance(value, tir.Mul) else a + (-b if value.symbol == "-" else b)
        safe = len(result.terms) <= _MAX_TERMS and all(
            self._cannot_overflow(*term) for term in result.terms.items()
        )
        return result if safe else Polynomial.of(value)

    def _cannot_overflow(self, monomial: tuple[Expr, ...], coefficient: int) -> bool:
        magnitude = abs(coefficient)
        data = [atom for atom in monomial if not self._is_index_atom(atom)]
        for atom in data:
            magnitude *= max(map(abs, self.interval(atom)))
        if not data:
            return magnitude < (2**30 if monomial else 2**56) and len(monomial) <= 6
        return magnitude < 2**56 and len(data) == len(monomial)

    def interval(self, value: Expr) -> tuple[int, int]:
        """Return constant bounds of an integer that hold whatever the data is."""
        if value not in self._intervals:
            whole = value.dtype.limits
            low, high = self._unwrapped_interval(value) or whole
            self._intervals[value] = (low, high) if whole[0] <= low <= high <= whole[1] else whole
        return self._intervals[value]

    def _unwrapped_interval(self, value: Expr) -> tuple[int, int] | None:
        match value:
            case tir.IntImm(_, number):
                return number, number
            case tir.Cast(_, source) if not source.dtype.is_float:
                return self.interval(source)
            case tir.Require(_, _, checked):
                return self.interval(checked)
            case tir.expr.Choice(_, yes, no):
                (a, b), (c, d) = self.interval(yes), self.interval(no)
                return min(a, c), max(b, d)
            case tir.Binary(left, right) if left.dtype.is_integer and value.dtype.is_integer:
                return _combine_intervals(value.symbol, self.interval(left), self.interval(right))
            case tir.Call(_, op, (operand,)) if op.name == "tir.abs":
                return 0, max(map(abs, self.interval(operand)))
        return None

    def is_nonnegative(self, goal: Polynomial) -> bool:
        """Whether `goal >= 0` can be proved. False means only that no proof was found."""
        self._steps = 0
        return self._prove(goal)

    def _prove(self, goal: Polynomial) -> bool:
        if goal.constant is not None:
            return goal.constant >= 0
        goal = goal.tightened()
        key = frozenset(goal.terms.items())
        if key in self._proofs:
            return self._proofs[key]
        if any(each.refutes(goal) for each in self._examples):
            return False
        self._steps += 1
        if self._steps > _MAX_PROOF_STEPS or key in self._attempts:  # none may lean on itself
            return False
        self._attempts.add(key)
        try:
            proved = self._eliminate(goal)
        finally:
            self._attempts.remove(key)
        if proved or self._steps <= _MAX_PROOF_STEPS:
            self._proofs[key] = proved
        return proved

    def _eliminate(self, goal: Polynomial) -> bool:
        """Replace the innermost atom by each of its bounds in turn (Fourier–Motzkin)."""
        atom = max(goal.atoms, key=self._rank)
        slope, rest = goal.divide((atom,))
        sign = 1 if self._prove(slope) else -1 if self._prove(-slope) else 0
        if sign == 0:
            return False
        if atom not in self._atom_facts:
            self._atom_facts[atom] = [(f, f.divide((atom,))[0]) for f in self._facts_about(atom)]
        for fact, fact_slope in self._atom_facts[atom]:
            step = fact_slope * sign
            if (a := step.constant) is not None and (b := slope.constant) is not None:
                if a >= 1 and self._prove(goal.combined(a, fact, -b * sign, a - 1)):
                    return True  # the same as below, in one go, for most of all facts
                continue
            # If `step * goal` exceeds `-step`, then the whole number `goal` is at least zero.
            if self._prove(step - 1) and self._prove(step * (goal + 1) - slope * fact * sign - 1):
                return True
        if isinstance(atom, tir.Min | tir.Max):  # it equals one of its operands
            return all(self._prove(slope * self.polynomial(x) + rest) for x in (atom.a, atom.b))
        return False

    def _facts_about(self, atom: Expr) -> Iterator[Polynomial]:
        yield from self._known.get(atom, ())
        this = Polynomial.of(atom)
        if isinstance(atom, tir.SizeVar):
            yield this
        elif isinstance(atom, tir.Min | tir.Max):
            for operand in (atom.a, atom.b):
                yield (self.polynomial(operand) - this) * (1 if atom.symbol == "min" else -1)
        elif isinstance(atom, tir.FloorDiv | tir.FloorMod):
            a, b = self.polynomial(atom.a), self.polynomial(atom.b)
            if self._prove(b - 1):
                remainder = this if isinstance(atom, tir.FloorMod) else a - b * this
                yield from (remainder, b - remainder - 1)
            if self._prove(b) and self._prove(a):
                yield from (this, a - this)
        yield from _interval_facts(atom, *self.interval(atom))

    def decide(self, condition: Expr) -> bool | None:
        """Return a scalar condition's value if it can be proved, and otherwise None."""
        if condition not in self._decisions:
            self._decisions[condition] = self._decide(condition)
        return self._decisions[condition]

    def _decide(self, condition: Expr) -> bool | None:
        match condition:
            case tir.IntImm(_, value):
                return bool(value)
            case tir.Not(a):
                known = self.decide(a)
                return None if known is None else not known
            case tir.And(a, b) | tir.Or(a, b):
                settles = isinstance(condition, tir.Or)
                parts = {self.decide(a), self.decide(b)}
                return settles if settles in parts else None if None in parts else not settles
            case tir.Compare(a, b) if not condition.has_effects:
                if isinstance(condition, tir.EQ | tir.NE):
                    equal = None if a.dtype.is_float else self.decide(tir.LE(a, b) & tir.GE(a, b))
                    return None if equal is None else equal == isinstance(condition, tir.EQ)
                for holds in (True, False):
                    goals = list(self.inequalities(condition, holds))
                    if goals and all(map(self.is_nonnegative, goals)):
                        return holds
        return None

    def can_prove(self, condition: Expr) -> bool:
        return self.decide(condition) is True


def _consequences(
    condition: Expr, holds: bool, found: dict[tuple[Expr, bool], None]
) -> dict[tuple[Expr, bool], None]:
    """Add to `found` each part of `condition` whose value follows from its own."""
    if (condition, holds) not in found:
        found[condition, holds] = None
        match condition:
            case tir.Not(a):
                _consequences(a, not holds, found)
            case tir.And(a, b) | tir.Conditional(a, b, tir.IntImm(_, 0)) if holds:
                _consequences(b, True, _consequences(a, True, found))
            case tir.Or(a, b) if not holds:
                _consequences(b, False, _consequences(a, False, found))
    return found


def conjuncts(condition: Expr) -> list[Expr]:
    """The distinct conditions that `&` joins."""
    found = {}
    pending = [condition]
    while pending:
        if (part := pending.pop()) not in found:
            found[part] = not isinstance(part, tir.And)
            pending += [part.b, part.a] if isinstance(part, tir.And) else []
    return [part for part, is_whole in found.items() if is_whole]


def _interval_facts(atom: Expr, low: int, high: int) -> list[Polynomial]:
    this = Polynomial.of(atom)
    facts = [this - low] if low > -_SMALL else []
    return [*facts, -this + high] if high < _SMALL else facts


def _fits_index(value: Expr) -> bool:
    return value.dtype.is_integer and value.dtype.scalar != "uint64"


def _combine_intervals(
    symbol: str, left: tuple[int, int], right: tuple[int, int]
) -> tuple[int, int] | None:
    (a, b), (c, d) = left, right
    match symbol:
        case "+":
            return a + c, b + d
        case "-":
            return a - d, b - c
        case "*":
            return min(a * c, a * d, b * c, b * d), max(a * c, a * d, b * c, b * d)
        case "//" if c > 0:
            return min(a // c, a // d), max(b // c, b // d)
        case "%" if c > 0:
            return 0, d - 1
        case "min":
            return min(a, c), min(b, d)
        case "max":
            return max(a, c), max(b, d)
        case "&" if a >= 0 or c >= 0:
            return 0, min(high for low, high in (left, right) if low >= 0)
        case ">>" if c == d and 0 <= c < 64:
            return a >> c, b >> c
    return None
