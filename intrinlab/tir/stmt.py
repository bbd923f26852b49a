"""The statement nodes."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from typing import Any

from intrinlab import tir
from intrinlab.errors import ArgumentTypeError, check_type
from intrinlab.tir.buffer import Access, Buffer
from intrinlab.tir.dtype import INDEX
from intrinlab.tir.expr import Var, as_index, expect, expect_same_dtype
from intrinlab.tir.node import Expr, Node, Stmt


def _expect_stmt(name: str, value: Any) -> None:
    check_type(name, value, Stmt, "a statement")


class Store(Stmt, Access):
    """Writes `value` to `buffer`, in lane order. `indices` and `flat` are as for `Load`.

    Lanes where `predicate` is false touch no memory.

    >>> tir.Store(tir.decl_buffer((4,), "int32", "A"), tir.const(7), [2])
    A[2] = 7
    """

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
            self._set(value=tir.operators.adapt(self.value, wanted))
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
    """Runs `body` for `loop_var` from `min` up to `min + extent`, in the way of `kind`.

    `thread` is the tag of a thread binding.

    >>> A, i = tir.decl_buffer((8,), "int64", "A"), te.var("i")
    >>> tir.For(i, 2, 3, tir.ForKind.SERIAL, tir.Store(A, i, [i]))
    for i in range(2, 5):
        A[i] = i
    """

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
    """Runs `body` for as long as the scalar `condition` holds.

    >>> loop = tir.While(tir.const(True), tir.Break())
    """

    condition: Expr
    body: Stmt

    def _check(self) -> None:
        expect("condition", self.condition, ("bool",), 1)
        _expect_stmt("body", self.body)


class Break(Stmt):
    """Leaves the innermost loop, which must be a serial `For` or a `While`.

    >>> leave_early = tir.IfThenElse(te.var("i") > 3, tir.Break())
    """


class IfThenElse(Stmt):
    """Runs `then_case` if the scalar `condition` holds, and otherwise any `else_case`.

    A `tail` marks a guard that fails only at the ragged edge of a tiling. Its value is what the
    schedule asked to be done with that edge: "auto", "guard" or "peel".

    >>> tir.IfThenElse(te.var("i") > 3, tir.Break())
    if i > 3:
        break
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
    """Evaluates `value` once, and then runs `body` with `var` standing for it.

    >>> A, t = tir.decl_buffer((2,), name="A"), tir.Var("t", "float32")
    >>> tir.LetStmt(t, A[0], tir.Store(A, t * t, [1]))
    t = A[0]
    A[1] = t * t
    """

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
    """Makes `buffer` exist, unwritten, while `body` runs.

    >>> A = tir.decl_buffer((2,), "int32", "A")
    >>> tir.Allocate(A, tir.Store(A, tir.const(7), [0]))
    A: int32[2] = allocate()
    A[0] = 7
    """

    buffer: Buffer
    body: Stmt

    def _check(self) -> None:
        check_type("buffer", self.buffer, Buffer, "a buffer")
        _expect_stmt("body", self.body)

    def _summarize(self) -> None:
        super()._summarize()
        self._set(variables=self.variables.union(*(size.variables for size in self.buffer.shape)))


class SeqStmt(Stmt):
    """Runs the statements of `seq` in order.

    >>> tir.SeqStmt([tir.Evaluate(tir.barrier()), tir.Break()])
    barrier()
    break
    """

    seq: tuple[Stmt, ...]

    def _check(self) -> None:
        check_type("seq", self.seq, list | tuple, "a list of statements")
        self._set(seq=tuple(self.seq))
        for stmt in self.seq:
            _expect_stmt("each of seq", stmt)


class Evaluate(Stmt):
    """Evaluates the call `value` for its effect.

    >>> wait = tir.Evaluate(tir.barrier())
    """

    value: Expr

    def _check(self) -> None:
        check_type("value", self.value, Expr, "an expression")


class Assert(Stmt):
    """Stops the kernel with `message` unless `condition` holds.

    >>> tir.Assert(te.var("n") > 0, "n must be positive")
    assert n > 0, 'n must be positive'
    """

    condition: Expr
    message: str

    def _check(self) -> None:
        expect("condition", self.condition, ("bool",), 1)
        check_type("message", self.message, str, "a string")


class AttrStmt(Stmt):
    """A note on `body` for a later pass: `node`'s `attr_key` is `value`. Back ends ignore it.

    >>> noted = tir.AttrStmt(None, "my_pass", 4, tir.Evaluate(tir.barrier()))
    """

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
