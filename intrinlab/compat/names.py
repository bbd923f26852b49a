"""Which names each of the stand-in's modules holds."""

from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm

import intrinlab as il
from intrinlab import te, tir
from intrinlab.compat import (
    arrays,
    autotvm,
    buffers,
    calls,
    lowering,
    module,
    schedule,
    target,
    tensors,
    toolchain,
    topi,
)
from intrinlab.compat.testing import TESTING
from intrinlab.compat.values import VALUES, const, convert


def _of(source: Any, names: str | None = None) -> dict[str, Any]:
    return {name: getattr(source, name) for name in (names.split() if names else source.__all__)}


_TIR = {
    **_of(tir), **VALUES, **_of(te, "sum comm_reducer"),
    **_of(calls, "Load Store Call Evaluate Broadcast SizeVar CallEffectKind"),
    **_of(calls, "call_intrin call_extern call_llvm_intrin call_llvm_pure_intrin"),
    "call_pure_intrin": calls.call_intrin, "likely": convert, "PrimFunc": lowering.PrimFunc,
    "Buffer": buffers.Buffer, "decl_buffer": buffers.decl_buffer, "IterVar": te.Axis,
    "PrimExpr": tir.Expr, "BufferLoad": tir.Load, "ProducerLoad": tir.Load,
}  # fmt: skip
_SCHEDULE = {
    **_of(schedule, "Schedule Stage"), "IterVar": te.Axis,
    "create_schedule": schedule.Schedule, "AutoInlineInjective": schedule.auto_inline_injective,
}  # fmt: skip
_DEVICES = {**arrays.DEVICES, "device": arrays.device, "context": arrays.device}
_ND = {**_DEVICES, **_of(arrays, "array NDArray"), "empty": arrays.NDArray}
_PASSES = _of(lowering, "PassContext")
_BUILD = {"build": module.build, "lower": lowering.lower}
_FOLDERS = {"tempdir": toolchain.TempDirectory}
_TOPI_UTILS = {"get_const_tuple": topi.get_const_tuple, "get_const_int": int}

MODULES: dict[str, dict[str, Any]] = {
    "tvm": {
        **_BUILD, **_DEVICES, "TVMError": il.Error, "IRModule": lowering.IRModule,
        "DataType": calls.DataType, "__version__": "0.8.0+intrinlab",
    },
    "tvm.driver": _BUILD,
    "tvm.error": {"TVMError": il.Error},
    "tvm.te": {
        **_of(te), **VALUES, **_SCHEDULE,
        **_of(tensors, "size_var compute extern decl_tensor_intrin"),
    },
    "tvm.te.schedule": _SCHEDULE,
    "tvm.te.tensor": {"Tensor": te.Tensor},
    "tvm.tir": _TIR,
    "tvm.tir.expr": _TIR,
    "tvm.tir.stmt": _TIR,
    "tvm.tir.op": _TIR,
    "tvm.tir.ir_builder": {"create": buffers.IRBuilder, "IRBuilder": buffers.IRBuilder},
    "tvm.tir.stmt_functor": _of(tir, "ir_transform post_order_visit substitute"),
    "tvm.tir.transform": _of(lowering, "prim_func_pass"),
    "tvm.transform": _PASSES,
    "tvm.ir": {
        "register_intrin_lowering": il.register_intrin_lowering, "PrimExpr": tir.Expr,
        "register_op_attr": calls.register_op_attr, "IRModule": lowering.IRModule,
    },
    "tvm.ir.transform": _PASSES,
    "tvm.nd": _ND,
    "tvm.runtime": {
        **_DEVICES, **_of(arrays, "enabled Device NDArray"), **_of(module, "load_module Module"),
        "convert": convert, "const": const, "DataType": calls.DataType,
    },
    "tvm.runtime.ndarray": _ND,
    "tvm.target": {**_of(target, "Target cuda"), "create": target.Target},
    "tvm.target.codegen": {
        "llvm_lookup_intrinsic_id": calls.llvm_lookup_intrinsic_id,
        "llvm_version_major": lambda allow_none=False: llvm.llvm_version_info[0],
    },
    "tvm.testing": TESTING,
    "tvm.contrib": {},
    **dict.fromkeys(["tvm.contrib.util", "tvm.contrib.utils"], _FOLDERS),
    "tvm.contrib.cc": _of(toolchain, "create_shared"),
    "tvm.contrib.clang": _of(toolchain, "create_llvm find_clang"),
    "tvm.autotvm": {
        **_of(autotvm, "template get_config measure_option apply_history_best"),
        "LocalBuilder": SimpleNamespace, "LocalRunner": SimpleNamespace,
    },
    "tvm.autotvm.task": {"create": autotvm.Task},
    "tvm.autotvm.task.space": {"SplitEntity": autotvm.Split, "OtherOptionEntity": autotvm.Knob},
    "tvm.autotvm.tuner": _of(autotvm, "RandomTuner"),
    "tvm.autotvm.callback": _of(autotvm, "log_to_file"),
    **dict.fromkeys(["topi", "tvm.topi"], topi.ELEMENTWISE),
    **dict.fromkeys(["topi.util", "topi.utils", "tvm.topi.util", "tvm.topi.utils"], _TOPI_UTILS),
}  # fmt: skip
