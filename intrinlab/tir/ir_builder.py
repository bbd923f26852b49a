"""Write loops by hand, with `with` blocks, where a computation and a schedule do not fit."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from intrinlab.errors import ArgumentValueError, check_choice, check_type
from intrinlab.tir import effects
from intrinlab.tir import stmt as stmts
from intrinlab.tir.buffer import Buffer, Load
from intrinlab.tir.dtype import INDEX
from intrinlab.tir.expr import Var, as_index
from intrinlab.tir.indexable import Indexable
from intrinlab.tir.node import Expr, Stmt
from intrinlab.tir.operators import adapt, as_condition, as_expr, broadcast
from intrinlab.tir.rewrite import walk
from intrinlab.tir.stmt import ForKind, as_stmt, sequence

__all__ = ["BufferPtr", "IRBuilder", "create"]

_KINDS = {
    "serial": ForKind.SERIAL,
    "parallel": ForKind.PARALLEL,
    "vectorize": ForKind.VECTORIZED,
    "unroll": ForKind.UNROLLED,
}

# Something that encloses all that follows it in its block, such as an allocation.
_Wrapper = Callable[[Stmt], Stmt]


class ThreadAxis(Var):
    """The number of a thread. Its `tag` says of which kind."""

    tag: str = ""
    extent: Any = None

    @property
    def var(self) -> Var:
        return self


class BufferPtr(Indexable):
    """A buffer that can be assigned to. One index into several axes counts elements flat.

    >>> ib = tir.ir_builder.create()
    >>> ib.buffer_ptr(tir.decl_buffer((4, 8), "int32", "A"))[9] = 7
    >>> ib.get()
    A.flat[9] = 7
    """

    def __init__(self, builder: IRBuilder, buffer: Buffer) -> None:
        self._builder = builder
        self.buffer = buffer
        self.shape = buffer.shape
        self.dtype = buffer.dtype

    def __getitem__(self, key: Any) -> Load:
        buffer = self.buffer
        if isinstance(key, tuple) or len(buffer.shape) == 1 or buffer.dtype.lanes > 1:
            return Load(buffer, buffer.array_indices(key))
        return Load(buffer, (key,), flat=True)

    def __setitem__(self, key: Any, value: Any) -> None:
        place = self[key]
        value = adapt(value, place.dtype)
        if value.dtype.lanes == 1:
            value = broadcast(value, place.dtype.lanes)
        self._builder.emit(stmts.Store(self.buffer, value, place.indices, flat=place.flat))

    def how_to_index(self) -> str:
        return self.buffer.how_to_index()


class IRBuilder:
    """Collects statements in order. `get` returns them as one, for `il.build`.

    >>> A, ib = tir.decl_buffer((4,), "int64", "A"), tir.ir_builder.create()
    >>> with ib.for_range(0, 4) as i:
    ...     ib.buffer_ptr(A)[i] = i * i
    >>> il.build(ib.get(), [A])(out := np.empty(4, "int64"))
    >>> out.tolist()
    [0, 1, 4, 9]
    """

    def __init__(self) -> None:
        self._blocks: list[list[Stmt | _Wrapper]] = [[]]
        self._effects: list[effects.Effect] = []
        effects.watched.set(self._effects)

    def emit(self, stmt: Stmt | Expr) -> None:
        """Append `stmt`: a statement, or a call to evaluate for its effect.

        >>> A, ib = tir.decl_buffer((8,)), tir.ir_builder.create()
        >>> ib.emit(A.vstore(0, tir.const(0, "float32x8")))
        """
        self._blocks[-1].append(as_stmt("stmt", stmt))
        effects.watched.set(self._effects)

    @contextlib.contextmanager
    def _block(self, wrap: _Wrapper) -> Iterator[None]:
        self._blocks.append([])
        try:
            yield
        finally:
            items = self._blocks.pop()
        self.emit(wrap(_assemble(items)))

    @contextlib.contextmanager
    def for_range(
        self, begin: Any, end: Any, name: str = "i", *, kind: str = "serial"
    ) -> Iterator[Var]:
        """Loop a variable `name` from `begin` up to `end`, and give it to the block.

        `kind` is serial, parallel, vectorize or unroll.

        >>> A, ib = tir.decl_buffer((8,)), tir.ir_builder.create()
        >>> with ib.for_range(0, 8, kind="vectorize") as i:
        ...     ib.buffer_ptr(A)[i] = 0
        """
        check_choice("kind", kind, _KINDS)
        var = Var(name, INDEX)
        start = as_index("begin", begin)
        if start.reads_memory or start.has_effects:
            start = self.let("begin", start)
        extent = as_index("end", end) - start
        with self._block(lambda body: stmts.For(var, start, extent, _KINDS[kind], body)):
            yield var

    def new_scope(self) -> contextlib.AbstractContextManager[None]:
        """A block of its own, at whose end its allocations and thread extents end: one launch.

        >>> with (ib := tir.ir_builder.create()).new_scope():
        ...     scratch = ib.allocate("int32", (8,))
        """
        return self._block(lambda body: body)

    def while_loop(self, condition: Any) -> contextlib.AbstractContextManager[None]:
        """Loop while `condition`, evaluated anew before each turn, holds.

        >>> x = (ib := tir.ir_builder.create()).buffer_ptr(tir.decl_buffer((1,)))
        >>> with ib.while_loop(x[0] > 1):
        ...     x[0] /= 2
        """
        test = as_condition(condition)
        return self._block(lambda body: stmts.While(test, body))

    def break_loop(self) -> None:
        """Leave the innermost loop.

        >>> with (ib := tir.ir_builder.create()).for_range(0, 8) as i, ib.if_scope(i == 3):
        ...     ib.break_loop()
        """
        self.emit(stmts.Break())

    def if_scope(self, condition: Any) -> contextlib.AbstractContextManager[None]:
        """Run the block if the scalar `condition` holds.

        >>> x = (ib := tir.ir_builder.create()).buffer_ptr(tir.decl_buffer((1,)))
        >>> with ib.if_scope(x[0] < 0):
        ...     x[0] = 0
        """
        test = as_condition(condition)
        return self._block(lambda body: stmts.IfThenElse(test, body))

    def else_scope(self) -> contextlib.AbstractContextManager[None]:
        """Run the block if the condition of the `if_scope` just before it did not hold.

        >>> x = (ib := tir.ir_builder.create()).buffer_ptr(tir.decl_buffer((1,)))
        >>> with ib.if_scope(x[0] < 0):
        ...     x[0] = -1
        >>> with ib.else_scope():
        ...     x[0] = 1
        """
        block = self._blocks[-1]
        branch = block[-1] if block else None
        if not isinstance(branch, stmts.IfThenElse) or branch.else_case is not None:
            raise ArgumentValueError("else_scope must come directly after an if_scope")
        block.pop()
        return self._block(lambda body: dataclasses.replace(branch, else_case=body))

    def let(self, name: str, value: Any) -> Var:
        """Evaluate `value` here, once, and return a variable `name` that keeps it.

        >>> tir.ir_builder.create().let("first", tir.decl_buffer((8,))[0])
        first
        """
        value = as_expr(value)
        var = Var(name, value.dtype)
        self._blocks[-1].append(lambda body: stmts.LetStmt(var, value, body))
        return var

    def allocate(
        self, dtype: Any, shape: Any, name: str = "buffer", scope: str = "local"
    ) -> BufferPtr:
        """Make the unwritten buffer `name`, of `dtype` and `shape`, for the rest of this block.

        A small one lives in registers. With the `scope` "shared", a block's threads share it.

        >>> total = tir.ir_builder.create().allocate("int32", (1,), "total")
        >>> total[0] = 0
        """
        buffer = Buffer(shape, dtype, name, scope=scope)
        self._blocks[-1].append(lambda body: stmts.Allocate(buffer, body))
        return BufferPtr(self, buffer)

    def buffer_ptr(self, buffer: Buffer) -> BufferPtr:
        """Return `buffer` in a form that can be assigned to.

        >>> tir.ir_builder.create().buffer_ptr(tir.decl_buffer((8,)))[0] = 1
        """
        check_type("buffer", buffer, Buffer, "a buffer or tensor")
        return BufferPtr(self, buffer)

    def scope_attr(self, node: Any, attr_key: str, value: Any) -> None:
        """Attach a note about `node` to the rest of this block.

        With a `te.thread_axis`, and "thread_extent" or "virtual_thread" as `attr_key`, `value`
        threads run the rest.

        >>> tir.ir_builder.create().scope_attr(te.thread_axis("threadIdx.x"), "thread_extent", 64)
        """
        if attr_key in ("virtual_thread", "thread_extent"):
            check_type("node", node, ThreadAxis, "a te.thread_axis")
            start = as_index("start", 0)
            extent = as_index("value", value)
            if node.extent is not None and node.extent is not extent:
                raise ArgumentValueError(f"value is {extent}, but {node.name} has {node.extent}")
            self._blocks[-1].append(
                lambda body: stmts.For(node, start, extent, ForKind.THREAD_BINDING, body, node.tag)
            )
        else:
            self._blocks[-1].append(lambda body: stmts.AttrStmt(node, attr_key, value, body))

    def get(self) -> Stmt:
        """Return everything emitted so far, as one statement.

        >>> (ib := tir.ir_builder.create()).emit(tir.barrier())
        >>> ib.get()
        barrier()
        """
        if len(self._blocks) > 1:
            raise ArgumentValueError("get() was called inside a `with` block: call it afterwards")
        effects.watched.set(None)
        program = _assemble(self._blocks[0])
        if self._effects:
            effects.check_emitted(self._effects, set(walk(program)))
        return program


def _assemble(items: list[Stmt | _Wrapper]) -> Stmt:
    backwards: list[Stmt] = []
    for item in reversed(items):
        if isinstance(item, Stmt):
            backwards.append(item)
        else:
            backwards = [item(sequence(reversed(backwards)))]
    return sequence(reversed(backwards))


def create() -> IRBuilder:
    """Return a new, empty builder.

    >>> ib = tir.ir_builder.create()
    """
    return IRBuilder()
