"""intrinlab: a lab for hardware intrinsics, on a small compiler that you can read.

`te` describes and schedules a computation, `tir` is the loop IR that it lowers to, and `build`
compiles it. `isa` declares instructions, `kernels` holds finished kernels, and `viz` and `bench`
draw and time them. `ascend` emulates that chip's sort instructions.
`compat` lets pages written for TVM run.
"""

import importlib
from types import ModuleType

from intrinlab import arith, isa, te, tir
from intrinlab.driver.build import ENGINES, build, lower
from intrinlab.driver.checking.check import check
from intrinlab.driver.checking.report import Counterexample, Report
from intrinlab.driver.defop import Operator, defop
from intrinlab.errors import (
    ArgumentTypeError,
    ArgumentValueError,
    CompileError,
    Error,
    KernelError,
    RaceError,
    ScheduleError,
)  # fmt: skip
from intrinlab.passes.pipeline import Lowered
from intrinlab.rules.registry import Rule, register_intrin_lowering
from intrinlab.runtime.arrays import aligned_empty, as_array, as_output, to_device
from intrinlab.runtime.export.library import load_module
from intrinlab.runtime.gpu.device_array import DeviceArray, device_of
from intrinlab.runtime.gpu.devices import device_copies, synchronize
from intrinlab.runtime.kernel import Kernel, record
from intrinlab.runtime.prepared import prepared
from intrinlab.runtime.threads import get_num_threads, set_num_threads
from intrinlab.support.caching import cached
from intrinlab.targets.target import Target

__version__ = "0.1.0"

__all__ = [  # noqa: RUF022
    "te", "tir", "arith", "isa",
    "lower", "build", "Lowered", "Kernel", "Target", "ENGINES", "record", "cached",
    "defop", "Operator", "load_module", "check", "Report", "Counterexample",
    "register_intrin_lowering", "Rule", "get_num_threads", "set_num_threads",
    "as_array", "as_output", "aligned_empty", "prepared",
    "to_device", "DeviceArray", "device_of", "synchronize", "device_copies",
    "Error", "ArgumentTypeError", "ArgumentValueError", "ScheduleError", "CompileError",
    "KernelError", "RaceError",
]  # fmt: skip


def __getattr__(name: str) -> ModuleType:
    """Load the larger parts on first use, so that importing the core stays quick."""
    if name in ("kernels", "ascend", "viz", "bench", "compat"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
