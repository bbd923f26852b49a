"""What TVM has and the stand-in lacks, and what to use in its place."""

import re
from typing import Any, NoReturn

import intrinlab as il

# The first pattern that is found in the name gives the advice.
_ADVICE = {
    r"relay|relax|graph_|topi": "write each operator with te.compute, or call il.kernels",
    r"rpc|micro|ndk": 'build for an Arm target, and run it here with engine="emulator" of il.build',
    r"script|hybrid|tir\.Schedule": "write te.compute with a schedule, or use tir.ir_builder",
    r"packed|register_func|_func$|cblas|nnpack": (
        "call a ctypes function with tir.call_extern, and pass it in externs= of il.build"
    ),
    r"wmma|warp|mma_sync|_fragment|_matrix_sync": 'use the scopes "shared" and "local"',
    r"auto_scheduler": "use te.auto_tensorize and il.bench.sweep",
    r"autotvm|Config|Task|Tuner": "use define_knob, define_split, RandomTuner, or il.bench.sweep",
    r"InferBound|ScheduleOps|driver|transform|ir_pass|analysis": (
        "il.lower(s, args).steps holds the program after each pass"
    ),
    r"structural_equal": "equal expressions are one object: use a.same_as(b)",
    r"arith": "use il.arith.simplify and il.arith.can_prove",
    r"nvcc": 'module.imported_modules[0].get_source("ptx") gives the PTX',
    r"f_preproc": "time it with il.bench.time",
    r"scalar_params": "pass the scalar as a tensor of shape (1,)",
    r"env_threads|create_group": "bind and place each stage by itself",
    r"pragma|attribute": "change the loops with a tir.transform.prim_func_pass",
    r"Device\.": "il.Target describes a processor",
    r"target|device": 'use "llvm", "c", "cuda" or "opencl"',
    r"^tvm\.(var|placeholder|compute|create_schedule|\w+_axis)$": "it is in tvm.te since TVM 0.7",
    r"": 'the manual\'s page "Coming from TVM" lists what there is, and what replaces the rest',
}


def lacks(name: str) -> il.Error:
    advice = next(text for pattern, text in _ADVICE.items() if re.search(pattern, name))
    return il.Error(f"intrinlab's stand-in for TVM has no {name}: {advice}")


class LackingAttribute(il.Error, AttributeError):
    pass


class Partial:
    """One of TVM's classes. Asking for an attribute that it lacks gives advice."""

    def __getattr__(self, name: str) -> Any:
        raise LackingAttribute(*lacks(f"{type(self).__name__}.{name}").args)


class Lacking:
    """A name that can be imported, and raises when it is used."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __getattr__(self, name: str) -> "Lacking":
        if name.startswith("_"):
            raise AttributeError(name)
        return Lacking(f"{self._path}.{name}")

    def _refuse(self, *args: Any, **options: Any) -> NoReturn:
        raise lacks(self._path)

    __call__ = __bool__ = __index__ = __getitem__ = __enter__ = __exit__ = _refuse
    __instancecheck__ = __mro_entries__ = __eq__ = _refuse
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<{lacks(self._path)}>"
