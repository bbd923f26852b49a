"""What every instruction stands on: a core's state, and the checks on one call's operands."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab.ascend.chips import find_chip
from intrinlab.ascend.memory import BLOCK_BYTES, Tensor, UnifiedBuffer, as_scalar
from intrinlab.ascend.records import LAYOUTS, RecordLayout
from intrinlab.ascend.trace import Span, Step, Trace
from intrinlab.errors import check_integer, check_type

MOST_REPEATS = 255  # the count is stored in 8 bits
FORGOTTEN_YIELD = "sync_all was called but not yielded: write `yield core.sync_all()`"
_PAD = "Fill the padding with duplicate before the scores go in"


class Unit:
    """The part of `Core` that holds its state and hands out its memory."""

    def __init__(self, arch: int = 2201, check: bool = True) -> None:
        check_type("check", check, bool | np.bool_, "True or False")
        self.chip = find_chip(arch)
        self.check = bool(check)
        self.trace = Trace()
        self._buffer = UnifiedBuffer(self.chip.buffer_kib * 1024)
        self._status = 0  # the register in which a merge leaves its counts
        self._composite = ""
        self._at_barrier = False

    @property
    def free_bytes(self) -> int:
        """The size of the largest tensor that can be allocated now."""
        return max(map(len, self._buffer.gaps()))

    def alloc(self, dtype: Any, count: int, *, name: str | None = None) -> Tensor:
        """Reserve `count` elements of `dtype`, called `name`, on a 32-byte boundary.

        They hold whatever was there before.

        >>> ascend.Core().alloc("int32", 2, name="x")
        <x: int32[2] at byte 0 [0 0]>
        """
        return self._buffer.allocate(dtype, count, name).whole()

    def free(self, tensor: Tensor) -> None:
        """Give back a whole `tensor`. Its slices and views go with it.

        >>> core = ascend.Core()
        >>> core.free(core.alloc("float32", 1024))
        """
        allocation = Call(self, "free").tensor("tensor", tensor, alignment=1)._allocation
        if allocation.in_queue or tensor.nbytes != allocation.nbytes:
            raise il.ArgumentValueError(
                f"free: tensor must be all of one that alloc or copy_in returned, but is only a "
                f"part of {tensor.name}, or belongs to a queue"
            )
        self._buffer.allocations.remove(allocation)
        allocation.off_limits = "was freed"

    @contextlib.contextmanager
    def _within(self, composite: str) -> Iterator[None]:
        outer = self._composite
        self._composite = outer or composite
        try:
            yield
        finally:
            self._composite = outer


class Call:
    """Checks the arguments of one call, and remembers them for the trace.

    An instruction makes all its checks, then writes, then calls `finish`.
    """

    def __init__(self, unit: Unit, name: str) -> None:
        if unit._at_barrier:
            raise il.KernelError(FORGOTTEN_YIELD)
        self.unit, self.name = unit, name
        self.operands: dict[str, Span] = {}
        self.settings: dict[str, Any] = {}

    def refusal(self, rule: str) -> il.Error:
        return il.ArgumentValueError(f"{self.name}: {rule}")

    def needs(self, is_present: Any, feature: str) -> None:
        if not is_present:
            raise self.refusal(f"{self.unit.chip} has no {feature}")

    def needs_family(self, family: str, instead: str) -> None:
        chip = self.unit.chip
        if chip.family != family:
            raise self.refusal(
                f"this instruction belongs to the {family} family, but {chip} has "
                f"{chip.family} records: use {instead}"
            )
        self.needs(chip.score_dtypes, "sort or merge instructions")

    def integer(self, name: str, value: Any, low: int, high: int) -> int:
        self.settings[name] = number = check_integer(f"{self.name}: {name}", value, low, high)
        return number

    def repeat(self, value: Any, least: int = 0) -> int:
        return self.integer("repeat", value, least, MOST_REPEATS)

    def flag(self, name: str, value: Any) -> bool:
        check_type(f"{self.name}: {name}", value, bool | np.bool_, "True or False")
        self.settings[name] = bool(value)
        return bool(value)

    def scalar(self, name: str, value: Any, dtype: np.dtype[Any]) -> Any:
        self.settings[name] = number = as_scalar(f"{self.name}: {name}", value, dtype)
        return number

    def tensor(
        self,
        name: str,
        value: Any,
        count: int | None = None,
        dtypes: Collection[Any] = (),
        alignment: int = BLOCK_BYTES,
    ) -> Tensor:
        """Check an operand, and return the `count` elements of it that the call uses."""
        role = f"{self.name}: {name}"
        check_type(role, value, Tensor, "a tensor in the unified buffer (copy_in makes one)")
        allocation, address = value._allocation, value._address
        dtype, length = value._dtype, value._count
        if allocation.buffer is not self.unit._buffer:
            raise self.refusal(f"{name} ({value.name}) belongs to another core")
        value._check_usable(role)
        if dtypes and dtype not in dtypes:
            listed = " or ".join(map(str, dtypes))
            raise il.ArgumentTypeError(f"{role} must have dtype {listed}, not {dtype}")
        if address % alignment:
            raise self.refusal(
                f"{name} must be aligned to {alignment} bytes, but starts at byte {address}"
            )
        count = length if count is None else count
        if length < count:
            raise self.refusal(f"{name} must hold at least {count} elements, but has {length}")
        self.operands[name] = Span(allocation.name, address, address + count * dtype.itemsize)
        return Tensor(allocation, address, dtype, count)

    def layout(self, name: str, value: Any, dtypes: Collection[str] | None = None) -> RecordLayout:
        """The record that this chip has for the dtype of the tensor `value`."""
        chip = self.unit.chip
        dtypes = chip.score_dtypes if dtypes is None else dtypes
        self.needs(dtypes, "sort or merge instructions")
        dtype = self.tensor(name, value, alignment=1).dtype.name
        if dtype not in dtypes:
            raise il.ArgumentTypeError(
                f"{self.name}: {name} must have dtype {' or '.join(dtypes)} on {chip}, not {dtype}"
            )
        return LAYOUTS[chip.family, dtype]

    def apart(self, output: str, *others: str, in_place: bool = False) -> None:
        """Refuse operands that overlap `output`, unless `in_place` and they start where it does."""
        written = self.operands[output]
        for name in others:
            other = self.operands.get(name)
            if other is None or (in_place and other.start == written.start):
                continue
            if written.overlaps(other):
                unless = ", unless both start at the same byte" if in_place else ""
                raise self.refusal(
                    f"{output} (bytes {written.start} to {written.stop}) must not overlap {name} "
                    f"(bytes {other.start} to {other.stop}){unless}"
                )

    def check_scores_written(self, name: str, written: np.ndarray, advice: str = _PAD) -> None:
        if self.unit.check and not written.all():
            raise il.KernelError(
                f"{self.name}: score {np.argmin(written)} of {name} was never written, so stale "
                f"bytes would be sorted. {advice}"
            )

    def finish(self, words: dict[str, int] | None = None, counts: tuple[int, ...] = ()) -> None:
        unit = self.unit
        step = Step(self.name, unit._composite, self.operands, self.settings, words or {}, counts)
        unit.trace._steps.append(step)
