"""Tensors and the operations that define them: what is computed, not yet how."""

from __future__ import annotations

import inspect
import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from intrinlab import tir
from intrinlab.errors import ArgumentValueError, check_type
from intrinlab.support.limits import deep_recursion
from intrinlab.te.reduction import Axis, Reduce
from intrinlab.tir import Buffer, Expr, Stmt
from intrinlab.tir.buffer import Access, as_shape
from intrinlab.tir.dtype import INDEX
from intrinlab.tir.indexable import Indexable
from intrinlab.tir.node import Node
from intrinlab.tir.operators import as_expr
from intrinlab.tir.rewrite import find, written_buffers
from intrinlab.tir.stmt import as_stmt

_ARITHMETIC = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul,
    "divide": operator.truediv,
}  # fmt: skip
# In a formula, `A + 1` is a slip for `A[i] + 1`, unless `A` has no axes.
_in_formula = ContextVar("in_formula", default=False)


def _on_whole_tensors(combine: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    """The operator, and its reflection."""
    return (lambda a, b: _broadcast(combine, a, b), lambda a, b: _broadcast(combine, b, a))


class Tensor(Buffer):
    """What `placeholder` and `compute` return: a buffer, and the `op` that fills it.

    `T[i, j]` and `T(i, j)` read it. `T.op.axis` and `T.op.reduce_axis` are its loops' axes.
    `+ - * /` on whole tensors make another, and broadcast as in NumPy.

    >>> T = te.compute((2, 3), lambda i, j: i + j, "T")
    >>> T.shape, T.dtype, T.op.axis, T[0, 1]
    ((2, 3), 'int64', (i, j), T[0, 1])
    """

    op: Operation

    __add__, __radd__ = _on_whole_tensors(operator.add)
    __sub__, __rsub__ = _on_whole_tensors(operator.sub)
    __mul__, __rmul__ = _on_whole_tensors(operator.mul)
    __truediv__, __rtruediv__ = _on_whole_tensors(operator.truediv)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def _as_expr(self) -> Expr:  # type: ignore[override]
        return self._refuse() if self.shape else self()

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any) -> Any:
        """`np.float32(2) * A` arrives here."""
        if ufunc.__name__ not in _ARITHMETIC or method != "__call__":
            self._refuse()
        a, b = (x[()] if isinstance(x, np.ndarray) else x for x in inputs)
        return _broadcast(_ARITHMETIC[ufunc.__name__], a, b)

    def __getitem__(self, key: Any) -> Any:
        indices = tuple(key) if isinstance(key, tuple | list) else (key,)
        if len(indices) < len(self.shape):
            return _Row(self, indices)
        return super().__getitem__(indices)

    def __call__(self, *indices: Any) -> Expr:
        return super().__getitem__(indices)


@dataclass(frozen=True, eq=False)
class _Row(Indexable):
    """What `T[i]` gives on the way to `T[i][j]`."""

    tensor: Tensor
    indices: tuple[Any, ...]

    def __getitem__(self, key: Any) -> Any:
        return self.tensor[self.indices + (key if isinstance(key, tuple) else (key,))]

    def how_to_index(self) -> str:
        name = self.tensor.name
        rank = len(self.tensor.shape)
        return f"{name} has {rank} axes, but got {len(self.indices)} indices"


class Operation:
    """How some tensors get their values. A plain `Operation` is an input: the caller fills it."""

    axis: tuple[Axis, ...] = ()
    reduce_axis: tuple[Axis, ...] = ()
    input_tensors: tuple[Tensor, ...] = ()
    tag = ""
    attrs: Mapping[str, Any] = {}

    def __init__(self, name: str, outputs: Sequence[Tensor]) -> None:
        self.name = name
        self.outputs = tuple(outputs)

    @property
    def num_outputs(self) -> int:
        return len(self.outputs)

    def output(self, index: int) -> Tensor:
        return self.outputs[index]

    def _adopt_outputs(self) -> Any:
        for tensor in self.outputs:
            tensor.op = self
        return self.outputs[0] if len(self.outputs) == 1 else self.outputs

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


class ComputeOp(Operation):
    """Gives each element by a formula. `body` holds one expression for each output."""

    def __init__(
        self, name: str, outputs: Sequence[Tensor], axis: Sequence[Axis], body: Sequence[Expr]
    ) -> None:
        super().__init__(name, outputs)
        self.axis = tuple(axis)
        self.body = tuple(body)
        self.reduce_axis = body[0].axis if isinstance(body[0], Reduce) else ()
        self.input_tensors = _tensors_in(self.body)


class ExternOp(Operation):
    """Fills its outputs by running a statement, which no schedule can change."""

    def __init__(self, name: str, outputs: Sequence[Tensor], body: Stmt) -> None:
        super().__init__(name, outputs)
        self.body = body
        self.input_tensors = tuple(t for t in _tensors_in([body]) if t not in self.outputs)


def _tensors_in(roots: Sequence[Node]) -> tuple[Tensor, ...]:
    buffers = (access.buffer for root in roots for access in find(root, Access))
    return tuple(buffer for buffer in dict.fromkeys(buffers) if isinstance(buffer, Tensor))


def var(name: str = "n", dtype: Any = "int64") -> tir.Var:
    """A variable `name` of `dtype`, known only when the kernel is called: a size, or a scalar.

    >>> te.var("scale", "float32") * 2
    scale * 2.0
    """
    return tir.Var(name, dtype)


def size_var(name: str = "n", dtype: Any = "int64") -> tir.Var:
    """A `var` called `name` that is never negative, so more is proved. `dtype` must be int64.

    >>> arith.can_prove(te.size_var("n") >= 0)
    True
    """
    return tir.SizeVar(name, dtype)


def placeholder(shape: Any, dtype: Any = None, name: str = "placeholder") -> Tensor:
    """An input tensor called `name`, of float32 unless `dtype` says otherwise.

    Each size in `shape` is an integer, or an expression of variables.

    >>> te.placeholder((te.size_var("n"), 3), "uint8", "pixels")
    pixels: uint8[n, 3]
    """
    tensor = Tensor(shape, "float32" if dtype is None else dtype, name)
    return Operation(name, [tensor])._adopt_outputs()


def _axis_names(fcompute: Callable[..., Any], rank: int) -> list[str]:
    parameters = inspect.signature(fcompute).parameters.values()
    named = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    required = sum(p.default is p.empty for p in named)
    takes_more = any(p.kind is p.VAR_POSITIONAL for p in parameters)
    if rank < required or (rank > len(named) and not takes_more):
        raise ArgumentValueError(f"fcompute takes {required} indices, but shape has {rank} axes")
    return [named[axis].name if axis < len(named) else f"i{axis}" for axis in range(rank)]


@deep_recursion()
def compute(
    shape: Any,
    fcompute: Callable[..., Any],
    name: str = "compute",
    tag: str = "",
    attrs: Mapping[str, Any] | None = None,
) -> Any:
    """The tensor `name`, of `shape`, whose element `(i, j, ...)` is `fcompute(i, j, ...)`.

    `fcompute` is called once, on variables, and its formula gives the dtype. If it returns several
    values, the result is as many tensors, computed in one loop. `tag` and `attrs` are kept on its
    `op`, for your own use.

    >>> A = te.placeholder((2, 3), "int8", "A")
    >>> te.compute((3, 2), lambda i, j: A[j, i], "transposed")
    transposed: int8[3, 2]
    """
    check_type("fcompute", fcompute, Callable, "a function of the indices")
    check_type("tag", tag, str, "a string")
    check_type("attrs", attrs, Mapping | None, "a dict")
    sizes = as_shape("shape", shape)
    names = _axis_names(fcompute, len(sizes))
    zero = tir.const(0, INDEX)
    axes = [Axis(axis, INDEX, zero, size) for axis, size in zip(names, sizes, strict=True)]
    outside = _in_formula.set(True)
    try:
        result = fcompute(*axes)
    finally:
        _in_formula.reset(outside)
    values = list(result) if isinstance(result, tuple | list) and result else [result]
    body = [as_expr(value) for value in values]
    _check_body(name, body)
    labels = [name] if len(body) == 1 else [f"{name}_{i}" for i in range(len(body))]
    outputs = [Tensor(sizes, value.dtype, label) for value, label in zip(body, labels, strict=True)]
    op = ComputeOp(name, outputs, axes, body)
    op.tag, op.attrs = tag, dict(attrs or {})
    return op._adopt_outputs()


def _broadcast(combine: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    tensors = [x for x in (a, b) if isinstance(x, Tensor)]
    if _in_formula.get() or any(isinstance(x, Expr) and find(x, Axis) for x in (a, b)):
        return combine(*(x._as_expr() if isinstance(x, Tensor) else x for x in (a, b)))
    one = tir.const(1, INDEX)
    shape: list[Expr] = []
    for sizes in itertools.zip_longest(*(x.shape[::-1] for x in tensors), fillvalue=one):
        others = list(dict.fromkeys(size for size in sizes if size is not one)) or [one]
        if sum(isinstance(size, tir.IntImm) for size in others) > 1:
            raise ArgumentValueError(f"the shapes of {a} and {b} do not broadcast")
        # If two sizes turn out to differ, the check of the smaller one's reads says so.
        shape.insert(0, tir.max(*others) if len(others) > 1 else others[0])

    def element(operand: Any, indices: tuple[Expr, ...]) -> Any:
        if not isinstance(operand, Tensor):
            return operand
        own = zip(indices[len(indices) - operand.ndim :], operand.shape, strict=True)
        return operand(*(0 if size is one else index for index, size in own))

    return compute(shape, lambda *i: combine(element(a, i), element(b, i)), f"T_{combine.__name__}")


def _check_body(name: str, body: list[Expr]) -> None:
    for position, value in enumerate(body):
        if any(found is not value for found in find(value, Reduce)):
            raise ArgumentValueError(
                f"in {name}, a reduction must be the whole of what fcompute returns: "
                "compute it as a tensor of its own, and use that in a second te.compute"
            )
        if any(isinstance(other, Reduce) for other in body) and not (
            isinstance(value, Reduce) and value.is_part(position, body)
        ):
            raise ArgumentValueError(f"{name} must return all values of one reduction, in order")
        reduced = set(value.axis) if isinstance(value, Reduce) else set()
        for used in value.variables - reduced:
            if isinstance(used, Axis) and used.is_reduction:
                raise ArgumentValueError(
                    f"{name} uses the reduction axis {used.name} outside a reduction over it, "
                    f"such as te.sum(..., axis={used.name})"
                )


def extern(
    shape: Any,
    inputs: Sequence[Tensor],
    fcompute: Callable[[list[Buffer], list[Buffer]], Stmt | Expr],
    name: str = "extern",
    dtype: Any = None,
) -> Any:
    """The tensor `name`, of `shape`, filled by the statement or call `fcompute(ins, outs)`.

    `ins` and `outs` list the buffers of `inputs` and of the result. A list of shapes gives several
    tensors. `dtype` may be left out if all inputs share one.

    >>> A = te.placeholder((4,), "int32", "A")
    >>> te.extern((4,), [A], lambda ins, outs: outs[0].vstore(0, ins[0].vload(0, "int32x4")), "B")
    B: int32[4]
    """
    check_type("inputs", inputs, list | tuple, "a list of tensors")
    for tensor in inputs:
        check_type("each of inputs", tensor, Tensor, "a tensor")
    check_type("fcompute", fcompute, Callable, "a function of (ins, outs)")
    several = isinstance(shape, list | tuple) and shape and isinstance(shape[0], list | tuple)
    shapes = list(shape) if several else [shape]
    if dtype is None:
        if len({tensor.dtype for tensor in inputs}) != 1:
            raise ArgumentValueError("dtype is needed, because the inputs do not share one")
        dtype = inputs[0].dtype
    dtypes = list(dtype) if isinstance(dtype, list | tuple) else [dtype] * len(shapes)
    if len(dtypes) != len(shapes):
        raise ArgumentValueError(f"dtype holds {len(dtypes)} types for {len(shapes)} shapes")
    labels = [name] if len(shapes) == 1 else [f"{name}_{i}" for i in range(len(shapes))]
    outputs = [Tensor(*parts) for parts in zip(shapes, dtypes, labels, strict=True)]
    body = as_stmt("what fcompute returns", fcompute(list(inputs), list(outputs)))
    for store in find(body, tir.Store):
        if store.buffer in inputs:
            raise ArgumentValueError(f"fcompute of {name} writes its input {store.buffer.name}")
    if unwritten := set(outputs) - written_buffers(body):
        raise ArgumentValueError(f"fcompute never writes its output {unwritten.pop().name}")
    return ExternOp(name, outputs, body)._adopt_outputs()
