"""Estimates, from a kernel's IR, how often each of its statements runs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from intrinlab import tir

ASSUMED_SIZE = 1001  # for a size that is not given. It is ragged, so that tails run too
_UNKNOWN_TURNS = 100  # of a loop that data ends
_SELDOM = 0.01


@dataclass
class Region:
    """A loop, or with no `loop` the whole kernel. `turns` counts those of a whole call.

    `statements` are those outside any inner loop, each with how often it runs. `is_guessed` says
    that data decides the turns.
    """

    loop: tir.For | tir.While | None
    turns: float
    is_guessed: bool = False
    statements: list[tuple[tir.Stmt, float]] = field(default_factory=list)

    @property
    def name(self) -> str:
        if isinstance(self.loop, tir.For):
            return f"the loop over {self.loop.loop_var.name}"
        return "the while loop" if self.loop else "the body"

    def nodes(self, kind: Any) -> list[Any]:
        """The distinct statements and expressions of one class."""
        found = [node for stmt, _ in self.statements for node in (stmt, *expressions_in(stmt))]
        return [node for node in dict.fromkeys(found) if isinstance(node, kind)]


def expressions_in(node: tir.Stmt | tir.Expr) -> Iterator[tir.Expr]:
    """All parts of an expression, or those of a statement without the statements inside it."""
    for root in [node] if isinstance(node, tir.Expr) else node.children:
        if isinstance(root, tir.Expr):
            parts: list[tir.Expr] = []
            tir.post_order_visit(root, parts.append)
            yield from parts


def regions(function: tir.Function, known: Mapping[tir.Var, int]) -> list[Region]:
    """Each loop in the order of the listing, and then the whole kernel.

    A loop's variable is taken to be in the middle of its range, so a triangle counts as half.
    """
    loops: list[Region] = []

    def visit(stmt: Any, region: Region, times: float, values: dict[tir.Var, int]) -> None:
        region.statements.append((stmt, times))
        match stmt:
            case tir.For(var, start, extent, _, body):
                first, count = _value(start, values), _value(extent, values)
                turns = _UNKNOWN_TURNS if count is None else max(count, 0)
                loops.append(Region(stmt, times * turns, count is None))
                middle = {var: (first or 0) + turns // 2}
                visit(body, loops[-1], times * turns, values | middle)
            case tir.While(_, body):
                loops.append(Region(stmt, times * _UNKNOWN_TURNS, is_guessed=True))
                visit(body, loops[-1], times * _UNKNOWN_TURNS, values)
            case tir.IfThenElse(condition, then_case, else_case):
                share = {None: 0.5, 0: _SELDOM, 1: 1 - _SELDOM}[_value(condition, values)]
                visit(then_case, region, times * share, values)
                if else_case is not None:
                    visit(else_case, region, times * (1 - share), values)
            case tir.LetStmt(var, value, body):
                number = _value(value, values)
                visit(body, region, times, values if number is None else values | {var: number})
            case _:
                for child in stmt.children:
                    if isinstance(child, tir.Stmt):
                        visit(child, region, times, values)

    whole = Region(None, 1)
    assumed = dict.fromkeys(sizes_of(function), ASSUMED_SIZE)
    visit(function.body, whole, 1, assumed | dict(known))
    return [*loops, whole]


def sizes_of(function: tir.Function) -> list[tir.Var]:
    """The sizes that a call reads off its arrays, and the int64 arguments, which may be sizes."""
    scalars = [x for x in function.params if isinstance(x, tir.Var) and x.dtype == "int64"]
    return [*function.sizes, *scalars]


def _value(value: tir.Expr, values: Mapping[tir.Var, int]) -> int | None:
    if value.reads_memory or not value.variables <= values.keys():
        return None
    folded = tir.substitute(value, {var: values[var] for var in value.variables})
    return int(folded.value) if isinstance(folded, tir.IntImm) else None
