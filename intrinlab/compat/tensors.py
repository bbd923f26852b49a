"""The functions of `te` that take more arguments in TVM, or give another dtype."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import intrinlab as il
from intrinlab import te, tir
from intrinlab.compat.buffers import bind_buffers, decl_buffer, resolve_views
from intrinlab.compat.lacking import lacks


def size_var(name: str = "size", dtype: str = "int32") -> tir.Var:
    return te.size_var(name)


def compute(shape: Any, fcompute: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """TVM's indices are int32, so a value that only ours have widened is narrowed again."""

    @functools.wraps(fcompute)
    def element(*indices: Any) -> Any:
        value = fcompute(*indices)
        is_reduction = hasattr(value, "combiner")
        if isinstance(value, tir.Expr) and value.dtype == "int64" and not is_reduction:
            with contextlib.suppress(il.Error):  # a constant may need all 64 bits
                return value.astype(fcompute(*(i.astype("int32") for i in indices)).dtype)
        return value

    return te.compute(shape, element, *args, **options)


def extern(
    shape: Any,
    inputs: Any,
    fcompute: Callable[..., Any],
    name: str = "extern",
    dtype: Any = None,
    in_buffers: Any = None,
    out_buffers: Any = None,
    tag: str = "",
    attrs: Any = None,
) -> Any:
    def buffers_for(tensors: list[Any], given: Any) -> list[Any]:
        if given is None:
            return [decl_buffer(t.shape, t.dtype, t.name) for t in tensors]
        return list(given) if isinstance(given, list | tuple) else [given]

    def body(ins: list[Any], outs: list[Any]) -> Any:
        reads = buffers_for(ins, in_buffers)
        writes = buffers_for(outs, out_buffers)
        stmt = resolve_views(fcompute(reads, writes), reads + writes)
        return bind_buffers(stmt, dict(zip(reads + writes, ins + outs, strict=True)))

    return te.extern(shape, inputs, body, name, dtype)


def decl_tensor_intrin(
    op: Any,
    fcompute: Callable[..., Any],
    name: str = "tensor_intrin",
    binds: Any = None,
    scalar_params: Any = None,
    default_buffer_params: Any = None,
) -> te.TensorIntrin:
    if scalar_params:
        raise lacks("scalar_params")
    tensors = (*op.input_tensors, *op.outputs)
    options = default_buffer_params or {}
    buffers = {t: decl_buffer(t.shape, t.dtype, t.name, **options) for t in tensors}

    def parts(ins: list[Any], outs: list[Any]) -> Any:
        result = fcompute(ins, outs)
        stmts = list(result) if isinstance(result, list | tuple) else [result]
        stmts += [None] * (3 - len(stmts))
        return [resolve_views(stmt, ins + outs) for stmt in stmts]

    return te.decl_tensor_intrin(op, parts, name, buffers | dict(binds or {}))
