"""A whole kernel in IR: its parameters and its body."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

from intrinlab.errors import ArgumentValueError, CompileError, check_type
from intrinlab.support.above import ask_above
from intrinlab.support.limits import MAX_ARGUMENTS
from intrinlab.support.locks import cached_property
from intrinlab.tir.buffer import Access, Buffer
from intrinlab.tir.dtype import INDEX
from intrinlab.tir.expr import Var
from intrinlab.tir.launch import Launch
from intrinlab.tir.node import Expr, Node, Stmt
from intrinlab.tir.printer import format_function
from intrinlab.tir.rewrite import find, walk, written_buffers
from intrinlab.tir.stmt import Allocate, Break, For, ForKind, While


@dataclass(frozen=True, eq=False, repr=False)
class Function:
    """A kernel's IR: its `name`, the buffers and scalar variables `params`, and its `body`.

    >>> C = te.compute((4,), lambda i: i, "C")
    >>> il.lower(te.create_schedule(C.op), [C]).function.params
    (C: int64[4],)
    """

    name: str
    params: tuple[Buffer | Var, ...]
    body: Stmt

    @cached_property
    def buffers(self) -> tuple[Buffer, ...]:
        return tuple(param for param in self.params if isinstance(param, Buffer))

    @cached_property
    def sizes(self) -> tuple[Var, ...]:
        """The variables that a call reads off its arrays' shapes."""
        given = set(self.params)
        found = (size for b in self.buffers for size in b.shape if isinstance(size, Var))
        return tuple(size for size in dict.fromkeys(found) if size not in given)

    @cached_property
    def outputs(self) -> frozenset[Buffer]:
        """The parameters that the body may write."""
        return frozenset(written_buffers(self.body)).intersection(self.buffers)

    def with_body(self, body: Stmt) -> Function:
        return self if body is self.body else dataclasses.replace(self, body=body)

    def __repr__(self) -> str:
        return format_function(self)

    def _repr_html_(self) -> str:
        return ask_above("list a function", self)._repr_html_()


def verify(function: Function) -> None:
    """Refuse a function that uses what it never defines. Nodes have checked their own types."""
    seen: set[Buffer | Var] = set()
    for param in function.params:
        check_type("each of args", param, Buffer | Var, "a tensor, a buffer or a variable")
        if param in seen:
            raise ArgumentValueError(f"args holds {param.name} twice")
        seen.add(param)
        if isinstance(param, Var) and (
            param.dtype.lanes > 1 or param.dtype.computed_in or not param.dtype.is_data
        ):
            raise ArgumentValueError(
                f"args holds {param.name}, but a {param.dtype} cannot be passed by value: "
                f"pass {param.dtype.computed_in or 'a buffer'}"
            )
        if isinstance(param, Buffer) and not param.is_contiguous:
            raise ArgumentValueError(
                f"args holds {param.name}, which has strides: only tensor intrinsics use those"
            )
    if (count := len(function.params) + len(function.sizes)) > MAX_ARGUMENTS:
        raise ArgumentValueError(
            f"args and their sizes make {count} arguments, and the limit is {MAX_ARGUMENTS}: "
            "stack like arrays into one"
        )
    in_shapes = {var for b in function.buffers for size in b.shape for var in size.variables}
    unknown = (function.body.variables | in_shapes) - seen - set(function.sizes)
    if unknown:
        var = min(unknown, key=lambda var: var.serial)
        if var.dtype != INDEX and var in in_shapes:
            raise CompileError(
                f"the size {var.name} is {var.dtype}, but only an int64 is read off an array's "
                f'shape: declare it as te.var("{var.name}"), or add it to args'
            )
        if any(other.name == var.name for other in (*seen, *function.sizes) if other is not var):
            raise CompileError(
                f"two different variables are named {var.name}, and one has no value: define all "
                "tensors with the same one, and run again each cell that came after it"
            )
        hint = ", or make it a whole axis of an argument's shape" if var.dtype == INDEX else ""
        raise CompileError(
            f"the variable {var.name} has no value where it is used: it is outside its own loop, "
            f"or you need to add it to args{hint}"
        )
    _verify_scopes(function.body, set(function.buffers), None)


def _verify_scopes(node: Node, buffers: set[Buffer], loop: For | While | None) -> None:
    accesses = find(node, Access) if isinstance(node, Expr) else [node]
    for access in accesses:
        if isinstance(access, Access) and access.buffer not in buffers:
            raise CompileError(
                f"{access.buffer.name} is used, but is not in args and is not allocated there"
            )
    if isinstance(node, Break):
        if loop is None or (isinstance(loop, For) and loop.kind is not ForKind.SERIAL):
            raise CompileError("break must be directly inside a serial for loop or a while loop")
    elif isinstance(node, Allocate):
        if node.buffer in buffers or not node.buffer.is_contiguous:
            raise CompileError(f"cannot allocate {node.buffer.name}: it exists, or has strides")
        buffers = buffers | {node.buffer}
    elif isinstance(node, For | While):
        loop = node
    elif isinstance(node, Launch):
        loop = None
    if isinstance(node, Stmt):
        for child in node.children:
            _verify_scopes(child, buffers, loop)


def has_parallel_loop(function: Function) -> bool:
    return any(isinstance(n, For) and n.kind is ForKind.PARALLEL for n in walk(function.body))
