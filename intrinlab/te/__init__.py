"""Tensor expressions: say what to compute, and then, in a schedule, how."""

from intrinlab.te.auto_tensorize import TensorizeReport, auto_tensorize
from intrinlab.te.reduction import (
    Axis,
    comm_reducer,
    max_value,
    min_value,
    reduce_axis,
    thread_axis,
)
from intrinlab.te.reduction import max_over as max
from intrinlab.te.reduction import min_over as min
from intrinlab.te.reduction import sum_over as sum
from intrinlab.te.scan import scan
from intrinlab.te.schedule import Schedule, create_schedule
from intrinlab.te.stage import Stage
from intrinlab.te.tensor import Tensor, compute, extern, placeholder, size_var, var
from intrinlab.te.tensor_intrin import TensorIntrin, decl_tensor_intrin
from intrinlab.tir import (
    all,
    any,
    const,
    floordiv,
    floormod,
    if_then_else,
    indexdiv,
    indexmod,
    maths,
)
from intrinlab.tir.maths import *  # noqa: F403

__all__ = [  # noqa: RUF022
    "Tensor", "Axis", "var", "size_var", "placeholder", "compute", "extern", "scan",
    "reduce_axis", "sum", "min", "max", "min_value", "max_value", "comm_reducer",
    "const", "if_then_else", "all", "any", "floordiv", "floormod", "indexdiv", "indexmod",
    "Schedule", "Stage", "create_schedule", "thread_axis", "TensorIntrin", "decl_tensor_intrin",
    "auto_tensorize", "TensorizeReport",
]  # fmt: skip
__all__ += maths.__all__
