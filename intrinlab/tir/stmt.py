"""The statement nodes."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from typing import Any

from intrinlab.errors import ArgumentTypeError, check_type
from intrinlab.tir.buffer import Access, Buffer
from intrinlab.tir.dtype import INDEX
from intrinlab.tir.expr import Var, as_index, expect, expect_same_dtype
from intrinlab.tir.node import Expr, Node, Stmt


def _expect_stmt(name: str, value: Any) -> None:
    check_type(name, value, Stmt, "a statement")


class Store(Stmt, Access):
    """Writes a buffer, in lane order. Lanes where `predicate` is false touch no memory."""

    buffer: Buffer
    value: Expr
    indices: tuple[Expr, ...]
    predicate: Expr | None = None
    flat: bool = False

    def _check(self) -> None:
        lanes = self._check_place(self.predicate)
        expect("value", self.value)
        wanted = self.buffer.dtype.with_lanes(lanes)
        if self.value.dtype != wanted:
            raise ArgumentTypeError(
                f"cannot store {self.value.dtype} in {self.buffer.name}, which takes {wanted} "
                f"here: convert `{self.value}` with astype"
            )


class ForKind(enum.Enum):
    """How a loop runs. The value is how it prints."""

    SERIAL = "range"
    PARALLEL = "parallel"
    VECTORIZED = "vectorized"
    UNROLLED = "unrolled"
    THREAD_BINDING = "thread"


class For(Stmt):
    """Runs `body` for `loop_var` from `min` up to `min + extent`. `thread` is a binding's tag."""

    loop_var: Var
    min: Expr
    extent: Expr
    kind: ForKind
    body: Stmt
    thread: str = ""
    defines = "loop_var"

    def _check(self) -> None:
        check_type("loop_var", self.loop_var, Var, "a Var")
        if self.loop_var.dtype != INDEX:
            raise ArgumentTypeError(f"loop_var must be int64, not {self.loop_var.dtype}")
        self._set(min=as_index("min", self.min), extent=as_index("extent", self.extent))
        expect("min", self.min, lanes=1)
        expect("extent", self.extent, lanes=1)
        check_type("kind", self.kind, ForKind, "a tir.ForKind")
        _expect_stmt("body", self.body)


class While(Stmt):
    condition: Expr
    body: Stmt

    def _check(self) -> None:
        expect("condition", self.condition, ("bool",), 1)
        _expect_stmt("body", self.body)


class Break(Stmt):
    """Leaves the innermost loop, which must be a serial `For` or a `While`."""


class IfThenElse(Stmt):
    """A branch. A `tail` marks a guard that fails only at the ragged edge of a tiling.

    Its value is what the schedule asked to be done with that edge: "auto", "guard" or "peel".
    """

    condition: Expr
    then_case: Stmt
    else_case: Stmt | None = None
    tail: str | None = None

    def _check(self) -> None:
        expect("condition", self.condition, ("bool",), 1)
        _expect_stmt("then_case", self.then_case)
        if self.else_case is not None:
            _expect_stmt("else_case", self.else_case)


class LetStmt(Stmt):
    """Evaluates `value` once, and then runs `body` with `var` standing for it."""

    var: Var
    value: Expr
    body: Stmt
    defines = "var"

    def _check(self) -> None:
        check_type("var", self.var, Var, "a Var")
        check_type("value", self.value, Expr, "an expression")
        expect_same_dtype("LetStmt", self.var, self.value)
        _expect_stmt("body", self.body)


class Allocate(Stmt):
    """Makes `buffer` exist, unwritten, while `body` runs."""

    buffer: Buffer
    body: Stmt

    def _check(self) -> None:
        check_type("buffer", self.buffer, Buffer, "a buffer")
        _expect_stmt("body", self.body)

    def _summarize(self) -> None:
        super()._summarize()
        self._set(variables=self.variables.union(*(size.variables for size in self.buffer.shape)))


class SeqStmt(Stmt):
    seq: tuple[Stmt, ...]

    def _check(self) -> None:
        check_type("seq", self.seq, list | tuple, "a list of statements")
        self._set(seq=tuple(self.seq))
        for stmt in self.seq:
            _expect_stmt("each of seq", stmt)


class Evaluate(Stmt):
    """Evaluates a call for its effect."""

    value: Expr

    def _check(self) -> None:
        check_type("value", self.value, Expr, "an expression")


class Assert(Stmt):
    """Stops the kernel with `message` unless `condition` holds."""

    condition: Expr
    message: str

    def _check(self) -> None:
        expect("condition", self.condition, ("bool",), 1)
        check_type("message", self.message, str, "a string")


class AttrStmt(Stmt):
    """A note on `body` for a later pass. Back ends ignore it."""

    node: Any
    attr_key: str
    value: Any
    body: Stmt

    def _check(self) -> None:
        check_type("attr_key", self.attr_key, str, "a string")
        _expect_stmt("body", self.body)


NOTHING = SeqStmt(())


def sequence(stmts: Iterable[Stmt]) -> Stmt:
    """Return one statement that runs `stmts` in order, without nested sequences."""
    flat = [part for stmt in stmts for part in (stmt.seq if isinstance(stmt, SeqStmt) else [stmt])]
    if not flat:
        return NOTHING
    return flat[0] if len(flat) == 1 else SeqStmt(tuple(flat))


def breaks_out(body: Node) -> bool:
    """Whether `body` holds a break that leaves the loop around it."""
    if isinstance(body, For | While | Expr):
        return False
    return isinstance(body, Break) or any(map(breaks_out, body.children))


def as_stmt(name: str, value: Any) -> Stmt:
    """Return a statement as it is, and a call as the statement that evaluates it."""
    check_type(name, value, Stmt | Expr, "a statement or a call")
    return Evaluate(value) if isinstance(value, Expr) else value
