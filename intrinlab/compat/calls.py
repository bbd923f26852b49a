"""Calls, loads and stores in TVM's spelling, and the registering of intrinsics."""

import dataclasses
import enum
import re
from collections.abc import Callable
from typing import Any

import intrinlab as il
from intrinlab import isa, tir
from intrinlab.compat.buffers import buffer_of
from intrinlab.compat.lacking import lacks
from intrinlab.compat.tensors import size_var
from intrinlab.compat.values import VALUES, convert

CallEffectKind = enum.IntEnum(
    "CallEffectKind",
    {"ExprAnnotation": 0, "Pure": 1, "ReadState": 2, "UpdateState": 3, "Opaque": 3},
)
_effects: dict[str, int] = {}  # by the name of a user's intrinsic
_OTHERWISE_NAMED: dict[str, Any] = {
    "tir.tvm_storage_sync": lambda scope: tir.barrier(),
    "tir.tvm_context_id": lambda: tir.context_id().astype("int32"),
    "tir.likely": convert,
    "tir.round": VALUES["round"],
}


def _with_purity(call: Any, pure: bool) -> tir.Expr:
    return tir.Call(call.dtype, dataclasses.replace(call.op, pure=pure), call.args)


def call_intrin(dtype: Any, func_name: str, *args: Any) -> tir.Expr:
    if func_name in _OTHERWISE_NAMED:
        return _OTHERWISE_NAMED[func_name](*args)
    if str(func_name).startswith("tir.tvm_"):
        raise lacks(func_name)
    call = tir.call_intrin(dtype, func_name, *args)
    return _with_purity(call, False) if _effects.get(func_name, 0) > CallEffectKind.Pure else call


def call_extern(dtype: Any, func_name: str, *args: Any) -> tir.Expr:
    def address(arg: Any) -> Any:
        buffer = buffer_of(arg)
        is_bare = isinstance(buffer, tir.Buffer) and not isinstance(arg, tir.Expr)
        return buffer.access_ptr("rw") if is_bare else arg

    return tir.call_extern(dtype or "void", func_name, *map(address, args))


def _without_types(name: str) -> str:
    """TVM ignores the types at the end of an overloaded intrinsic's name. x86's have none."""
    return name if ".x86." in name else re.sub(r"(\.(v\d+)?[iuf]\d+)+$", "", name)


def _declared(name: str) -> list[Any]:
    wanted = _without_types(name)
    return [x for x in isa.instructions() if _without_types(x.llvm_name or "") == wanted]


def call_llvm_intrin(dtype: Any, name: str, count: Any, *args: Any) -> tir.Expr:
    """`count` told TVM how many of the arguments' types pick the overload."""
    if not isinstance(count, int | tir.IntImm):
        raise il.ArgumentTypeError(
            f"the arguments of {name} must begin with a count, such as tir.const(2, 'uint32')"
        )
    call: Any = tir.call_llvm_intrin(dtype, _without_types(name), *args)
    given = [(x.dtype.bits, x.dtype.lanes) for x in (call, *call.args)]
    for known in _declared(name):  # under its full name, it can run on any CPU
        if given == [(x.bits, x.lanes) for x in (known.result_dtype, *known.operand_dtypes)]:
            return tir.call_llvm_intrin(dtype, known.llvm_name, *args)
    return call


def call_llvm_pure_intrin(dtype: Any, name: str, count: Any, *args: Any) -> tir.Expr:
    return _with_purity(call_llvm_intrin(dtype, name, count, *args), True)


def llvm_lookup_intrinsic_id(name: str) -> int:
    """A number above 0, which says that the intrinsic exists. It is not LLVM's own number."""
    if not (found := _declared(name)):
        raise il.Error(f"{name} is not among il.isa.instructions(): declare it, or just call it")
    return 1 + list(isa.instructions()).index(found[0])


def register_op_attr(op_name: str, attr_key: str, value: Any = None, level: int = 10) -> Any:
    def register(value: Any) -> Any:
        if attr_key == "TCallEffectKind":
            _effects[op_name] = CallEffectKind(int(value))
        elif attr_key.endswith(".FLowerIntrinsic"):
            il.register_intrin_lowering(op_name, attr_key.rpartition(".")[0], f=value, level=level)
        else:
            raise lacks(f"attribute {attr_key!r}")
        return value

    return register if value is None else register(value)


class _Respelled:
    """One of our node classes, which is built from TVM's arguments."""

    def __init__(self, kind: type, build: Callable[..., Any]) -> None:
        self.kind = kind
        self.__name__ = kind.__name__
        self.build = build

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self.build(*args, **options)

    def __instancecheck__(self, node: Any) -> bool:
        return isinstance(node, self.kind)


def _mask(predicate: Any) -> Any:
    return None if predicate is None else tir.all(predicate)


def _load(dtype: Any, buffer_var: Any, index: Any, predicate: Any = None) -> tir.Expr:
    load = tir.Load(buffer_of(buffer_var), (index,), _mask(predicate), flat=True)
    if load.dtype != tir.as_dtype(dtype):
        raise il.ArgumentTypeError(f"dtype must be {load.dtype} here, not {dtype}")
    return load


def _store(buffer_var: Any, value: Any, index: Any, predicate: Any = None) -> tir.Stmt:
    return tir.Store(buffer_of(buffer_var), convert(value), (index,), _mask(predicate), flat=True)


def _call(dtype: Any, op: Any, args: Any) -> tir.Expr:
    return call_intrin(dtype, op, *args) if isinstance(op, str) else tir.Call(dtype, op, args)


Load = _Respelled(tir.Load, _load)
Store = _Respelled(tir.Store, _store)
Call = _Respelled(tir.Call, _call)
Evaluate = _Respelled(tir.Evaluate, lambda value: tir.Evaluate(convert(value)))
Broadcast = _Respelled(tir.Broadcast, lambda value, lanes: tir.Broadcast(convert(value), lanes))
SizeVar = _Respelled(tir.SizeVar, size_var)
DataType = _Respelled(tir.DType, tir.as_dtype)
