"""Schedules and stages with the primitives that only TVM has."""

from typing import Any

from intrinlab import te
from intrinlab.compat.buffers import as_scope
from intrinlab.compat.lacking import Partial, lacks
from intrinlab.errors import check_type, warn

_HINTS = (
    "auto_unroll_max_step", "unroll_explicit", "parallel_launch_point", "parallel_stride_pattern",
    "parallel_barrier_when_finish",
)  # fmt: skip


def ignore(hint: str) -> None:
    warn(f"{hint} does nothing in intrinlab's stand-in for TVM; the result is the same without it")


class Stage(te.Stage, Partial):
    schedule: "Schedule"

    @property
    def leaf_iter_vars(self) -> list[te.Axis]:
        return list(self.leaf_axes)

    def set_scope(self, scope: str) -> None:
        super().set_scope(as_scope(scope))

    def pragma(self, var: te.Axis, pragma_type: str, pragma_value: Any = None) -> None:
        self.position("pragma", var)
        if pragma_type == "import_llvm":
            check_type("pragma_value", pragma_value, str, "LLVM IR, or the path of a file of it")
            self.schedule.imports.append(pragma_value)
        elif pragma_type in ("unroll", "vectorize"):
            getattr(self, pragma_type)(var)
        elif pragma_type in _HINTS:
            ignore(f"the pragma {pragma_type}")
        else:
            raise lacks(f"pragma {pragma_type!r}")

    def double_buffer(self) -> None:
        ignore("double_buffer")

    def storage_align(self, axis: te.Axis, factor: int, offset: int) -> None:
        ignore("storage_align")


class Schedule(te.Schedule, Partial):
    def __init__(self, ops: Any) -> None:
        super().__init__(te.create_schedule(ops).outputs)
        self.imports: list[str] = []

    @property
    def stages(self) -> list[Any]:
        return list(map(_extended, super().stages))

    def __getitem__(self, key: Any) -> Any:
        return _extended(super().__getitem__(key))

    def normalize(self) -> "Schedule":
        """There is nothing to prepare: lowering takes a schedule as it is."""
        return self

    def cache_read(self, tensor: te.Tensor, scope: str, readers: Any) -> te.Tensor:
        return super().cache_read(tensor, as_scope(scope), readers)

    def cache_write(self, tensor: Any, scope: str) -> Any:
        return super().cache_write(tensor, as_scope(scope))


def _extended(stage: te.Stage) -> te.Stage:
    stage.__class__ = Stage  # stages are told apart by identity, so a wrapper would not do
    return stage


def auto_inline_injective(sch: Schedule) -> None:
    """Inline each formula without a reduction, unless it is an output or is already scheduled."""
    formulas = [stage for stage in sch.stages if isinstance(getattr(stage.op, "body", 0), tuple)]
    stored = {t for op in sch.outputs for t in op.outputs}
    stored |= {t for stage in sch.stages if stage not in formulas for t in stage.op.input_tensors}
    for stage in formulas:
        is_scheduled = stage.is_reshaped or stage.attachment
        if not (is_scheduled or stage.op.reduce_axis or stored.intersection(stage.op.outputs)):
            stage.compute_inline()
