"""Tensor intrinsics: a small computation, paired with hand-written code that performs it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from intrinlab import tir
from intrinlab.errors import ArgumentValueError, check_type
from intrinlab.isa.matcher import MismatchError, Nest
from intrinlab.te.reduction import Reduce
from intrinlab.te.tensor import ComputeOp, Tensor
from intrinlab.tir import Buffer, Stmt
from intrinlab.tir.printer import excerpt
from intrinlab.tir.rewrite import rebuild, replace_variables, rewrite, written_buffers
from intrinlab.tir.stmt import as_stmt


@dataclass(frozen=True, eq=False, repr=False)
class TensorIntrin:
    """What `decl_tensor_intrin` returns, for `tensorize`.

    `body` writes the result of `op`, `reset` the reduction's start, and `update` adds to it.
    """

    name: str
    op: ComputeOp
    buffers: Mapping[Tensor, Buffer]  # what the statements call each of `op`'s tensors
    body: Stmt | None
    reset: Stmt | None
    update: Stmt | None

    def pattern(self, part: str) -> Nest:
        """The loops that it stands for when `part` is "reset", or else when it does its work."""
        op = self.op
        output = self.op.outputs[0]
        value = op.body[0]
        domains = {axis: axis.dom for axis in op.axis}
        if isinstance(value, Reduce) and value.init:
            raise MismatchError("the intrinsic's reduction has an init", "leave out `init=`")
        if isinstance(value, Reduce) and part == "reset":
            value = value.combiner.identity[0]
        elif isinstance(value, Reduce):
            if not tir.operators.constant_value(value.condition):
                raise MismatchError(
                    "the intrinsic's reduction has a condition", "leave out `where=`"
                )
            domains |= value.domains
            value = value.combiner.apply([output(*op.axis)], value.source)[0]
        loops: Stmt = tir.Store(output, value, output.array_indices(op.axis))
        for axis, (start, extent) in reversed(domains.items()):
            loops = tir.For(axis, start, extent, tir.ForKind.SERIAL, loops)
        return Nest.of(loops)

    def __repr__(self) -> str:
        lines = [f"{self.name}({', '.join(map(repr, self.buffers.values()))})"]
        for part in ("body", "reset", "update"):
            if (stmt := getattr(self, part)) is not None:
                lines += [f"{part}:", excerpt(stmt)]
        return "\n".join(lines)


def decl_tensor_intrin(
    op: Any,
    fcompute: Callable[[list[Buffer], list[Buffer]], Any],
    name: str = "tensor_intrin",
    binds: Mapping[Tensor, Buffer] | None = None,
) -> TensorIntrin:
    """Declare that the code from `fcompute(ins, outs)` computes `op`, as the intrinsic `name`.

    `fcompute` returns one statement, or `(body, reset, update)` of which some may be None. `ins`
    follow `op.input_tensors`. Each operand is contiguous unless `binds` gives it a buffer with
    other strides. Nothing here tests the claim: `il.check` does.

    >>> A = te.placeholder((4,), "int32", "A")
    >>> B = te.compute((4,), lambda i: A[i] + 1, "B")
    >>> def code(ins, outs):
    ...     return outs[0].vstore(0, ins[0].vload(0, "int32x4") + 1)
    >>> te.decl_tensor_intrin(B.op, code, "add_one").body
    B[ramp(0, 1, 4)] = A[ramp(0, 1, 4)] + broadcast(1, 4)
    """
    op = op.op if isinstance(op, Tensor) else op
    check_type("op", op, ComputeOp, "the op of a te.compute")
    check_type("fcompute", fcompute, Callable, "a function of (ins, outs)")
    check_type("name", name, str, "a string")
    check_type("binds", binds, Mapping | None, "a dict from tensors to buffers")
    if len(op.outputs) != 1:
        raise ArgumentValueError("op must have one output")
    buffers = {t: Buffer(t.shape, t.dtype, t.name) for t in (*op.input_tensors, *op.outputs)}
    for tensor, buffer in (binds or {}).items():
        check_type("each key of binds", tensor, Tensor, "a tensor")
        check_type("each value of binds", buffer, Buffer, "a tir.decl_buffer")
        if tensor not in buffers:
            raise ArgumentValueError(f"binds holds {tensor.name}, which {op.name} does not use")
        sizes = zip(buffer.shape, tensor.shape, strict=False)
        same_shape = len(buffer.shape) == len(tensor.shape) and all(a is b for a, b in sizes)
        if buffer.dtype != tensor.dtype or not same_shape:
            raise ArgumentValueError(f"binds gives `{tensor}` the different buffer `{buffer}`")
        buffers[tensor] = buffer
    *ins, out = buffers.values()
    result = fcompute(list(ins), [out])
    parts = list(result) if isinstance(result, tuple | list) else [result, None, None]
    if len(parts) != 3 or (parts[0] is None and parts[2] is None):
        raise ArgumentValueError(
            "fcompute must return one statement, or (body, reset, update) with a body or an update"
        )
    stmts = [None if part is None else as_stmt("what fcompute returns", part) for part in parts]
    for label, stmt in zip(("body", "reset", "update"), stmts, strict=True):
        if stmt is not None:
            _check_part(f"the {label} of {name}", stmt, [] if label == "reset" else ins, out)
    return TensorIntrin(name, op, buffers, *stmts)


def relocate(
    code: Stmt, places: Mapping[Buffer, tuple[Buffer, tir.Expr]], values: Mapping[tir.Var, tir.Expr]
) -> Stmt:
    """Give an intrinsic's variables `values`, and move its buffers to their starts in real ones."""

    def move(node: Any) -> Any:
        if not (isinstance(node, tir.buffer.Access) and node.buffer in places):
            return None
        buffer, start = places[node.buffer]
        if node.flat:
            offset = node.offset
        else:
            strides = (replace_variables(x, values) for x in node.buffer.strides)
            offset = sum(map(operator.mul, node.indices, strides), tir.const(0, "int64"))
        return rebuild(node, buffer=buffer, indices=(offset + start,), flat=True)

    return rewrite(replace_variables(code, values), move)


def _check_part(label: str, stmt: Stmt, ins: list[Buffer], out: Buffer) -> None:
    if out not in written_buffers(stmt):
        raise ArgumentValueError(f"{label} never writes the output {out.name}")
    own = {node.buffer for node in tir.rewrite.find(stmt, tir.Allocate)}
    for access in tir.rewrite.find(stmt, tir.buffer.Access):
        if access.buffer not in {out, *own, *ins}:
            raise ArgumentValueError(
                f"{label} uses {access.buffer.name}: it may use only the buffers that fcompute "
                "is given, and a reset only the output"
            )
        if isinstance(access, tir.Store) and access.buffer in ins:
            raise ArgumentValueError(f"{label} writes the input {access.buffer.name}")
