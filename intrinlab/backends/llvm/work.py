"""How much work a statement is, which decides where a kernel looks for an interrupt.

The unit is one node of the IR. A kernel counts down from `BETWEEN_POLLS` as it runs, and polls at
zero. A short loop is counted in advance, by the loop around it, and so holds no trace of this.
"""

from __future__ import annotations

from collections.abc import Set

from intrinlab import tir
from intrinlab.tir import Expr, ForKind, Stmt, Var
from intrinlab.tir.op import ExternFunction
from intrinlab.tir.rewrite import walk

BETWEEN_POLLS = 2**20  # about a tenth of a millisecond
LIGHT_TURN = 256  # a loop with turns up to this size would feel a test in each of them
_SHORT_LOOP = 2**16
_EXTERN_CALL = 200
_LONGEST_CONSTANT_AXIS = 2**26


class Work:
    """Measures statements, each of them once."""

    def __init__(self) -> None:
        self._known: dict[Stmt, tuple[int, bool]] = {}

    def of(self, stmt: Stmt) -> int:
        """The work outside long loops, which count their own."""
        return self._measure(stmt)[0]

    def is_short(self, stmt: Stmt) -> bool:
        """Whether `stmt` neither is nor holds a long loop."""
        return self._measure(stmt)[1]

    def of_turn(self, loop: tir.For | tir.While) -> int:
        return 1 + self.of(loop.body) + (_nodes(loop) if isinstance(loop, tir.While) else 0)

    def _measure(self, stmt: Stmt) -> tuple[int, bool]:
        if stmt not in self._known:
            inside = [child for child in stmt.children if isinstance(child, Stmt)]
            work = 1 + _nodes(stmt) + sum(map(self.of, inside))
            is_short = all(map(self.is_short, inside))
            if isinstance(stmt, tir.For | tir.While):
                work *= _constant_turns(stmt)
                is_short = is_short and 0 < work <= _SHORT_LOOP
                work = work if is_short else 1
            self._known[stmt] = work, is_short
        return self._known[stmt]


def _constant_turns(loop: tir.For | tir.While) -> int:
    """Or 0, if they are not known."""
    match loop:
        case tir.For(_, _, tir.IntImm(_, turns), kind) if kind is not ForKind.PARALLEL:
            return turns
    return 0


def _nodes(stmt: Stmt) -> int:
    nodes = [node for child in stmt.children if isinstance(child, Expr) for node in walk(child)]
    calls = [x for x in nodes if isinstance(x, tir.Call) and isinstance(x.op, ExternFunction)]
    return len(nodes) + _EXTERN_CALL * len(calls)


def is_within_an_axis(count: Expr, sizes: Set[Var], known: Set[Var]) -> bool:
    """Whether `count` is at most about an array's length, as `sizes` and the `known` others are."""

    def is_within(part: Expr) -> bool:
        return is_within_an_axis(part, sizes, known)

    match count:
        case tir.IntImm(_, number):
            return abs(number) <= _LONGEST_CONSTANT_AXIS
        case tir.Min(a, b):
            return is_within(a) or is_within(b)
        case tir.Add(a, b) | tir.Sub(a, b) | tir.Max(a, b):
            return is_within(a) and is_within(b)
        case tir.Mul(tir.FloorDiv(a, tir.IntImm(_, tile)), tir.IntImm(_, factor)) if factor == tile:
            return is_within(a)
        case tir.Mul(a, tir.IntImm(_, factor)):  # a few channels, or the start of a tile
            return abs(factor) <= (4 if a.variables & sizes else 1024) and is_within(a)
        case tir.FloorDiv(a, _) | tir.FloorMod(_, a):
            return is_within(a)
    return count in sizes or count in known
