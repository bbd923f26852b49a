"""The functions of `te` that take more arguments in TVM, or give another dtype."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import intrinlab as il
from intrinlab import te, tir
from intrinlab.compat.buffers import bind_buffers, decl_buffer, resolve_views
from intrinlab.compat.lacking import lacks


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def size_var(name: str = "size", dtype: str = "int32") -> tir.Var:
    return te.size_var(name)


def compute(shape: Any, fcompute: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """TVM's indices are int32, so a value that only ours have widened is narrowed again."""

    @functools.wraps(fcompute)
    def element(*indices: Any) -> Any:
        value = fcompute(*indices)
        values = _as_list(value)
        is_wide = any(isinstance(x, tir.Expr) and x.dtype == "int64" for x in values)
        if is_wide and not hasattr(values[0], "combiner"):
            with contextlib.suppress(il.Error):  # a constant may need all 64 bits
                narrow = _as_list(fcompute(*(i.astype("int32") for i in indices)))
                pairs = zip(values, narrow, strict=True)
                return [x.astype(y.dtype) if isinstance(x, tir.Expr) else x for x, y in pairs]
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
        return _as_list(given)

    def body(ins: list[Any], outs: list[Any]) -> Any:
        reads = buffers_for(ins, in_buffers)
        writes = buffers_for(outs, out_buffers)
        stmt = resolve_views(fcompute(reads, writes), reads + writes)
        return bind_buffers(stmt, dict(zip(reads + writes, ins + outs, strict=True)))

    result = te.extern(shape, inputs, body, name, dtype)
    op = _as_list(result)[0].op
    op.tag = tag
    op.attrs = dict(attrs or {})
    return result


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
        stmts = _as_list(fcompute(ins, outs))
        stmts += [None] * (3 - len(stmts))
        return [resolve_views(stmt, ins + outs) for stmt in stmts]

    return te.decl_tensor_intrin(op, parts, name, buffers | dict(binds or {}))
