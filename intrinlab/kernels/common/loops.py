"""For the builder: arguments, variables, loops for threads, and loops where a condition holds."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from intrinlab import tir
from intrinlab.tir import Expr
from intrinlab.tir.ir_builder import BufferPtr, IRBuilder

_LANES = 64
ELEMENTS_PER_TASK = 2**15  # less is not worth waking a thread for


def argument(ib: IRBuilder, args: list[Any], name: str, shape: Any, dtype: str) -> BufferPtr:
    """An array that is the kernel's next argument. It joins `args`."""
    args.append(tir.decl_buffer(shape, dtype, name))
    return ib.buffer_ptr(args[-1])


def variable(ib: IRBuilder, name: str, value: Any, dtype: str = "int64") -> BufferPtr:
    """A buffer of one element, which starts as `value` and will live in a register."""
    cell = ib.allocate(dtype, (1,), name)
    cell[0] = value
    return cell


@contextlib.contextmanager
def shared_out(ib: IRBuilder, count: Expr, elements: Expr, name: str) -> Iterator[Expr]:
    """Loop over `count` jobs of so many `elements` each, on several threads if that will pay."""
    each = ib.let("each", ELEMENTS_PER_TASK // (elements + 1) + 1)
    with (
        ib.for_range(0, (count + each - 1) // each, "task", kind="parallel") as task,
        ib.for_range(task * each, tir.min((task + 1) * each, count), name) as job,
    ):
        yield job


@contextlib.contextmanager
def set_bits(ib: IRBuilder, bits: Expr) -> Iterator[Expr]:
    """Loop over the positions of the ones in a uint64, lowest first."""
    left = variable(ib, "left", bits, "uint64")
    with ib.while_loop(left[0] != 0):
        position = ib.let("bit", tir.count_trailing_zeros(left[0]).astype("int64"))
        left[0] &= left[0] - 1
        yield position


@contextlib.contextmanager
def where(ib: IRBuilder, count: Expr, holds: Callable[[Expr], Expr]) -> Iterator[Expr]:
    """Loop over each `i` below `count` for which `holds(i)`, testing a vector of them at a time."""
    with ib.for_range(0, (count + (_LANES - 1)) // _LANES, "group") as group:
        first = group * _LANES
        bits = ib.allocate("uint64", (1,), "bits")
        with ib.if_scope(first + _LANES <= count):
            bits[0] = tir.mask_to_bits(holds(tir.Ramp(first, tir.const(1, "int64"), _LANES)))
        with ib.else_scope():
            bits[0] = 0
            with ib.for_range(0, count - first) as i:
                bits[0] |= holds(first + i).astype("uint64") << i.astype("uint64")
        with set_bits(ib, bits[0]) as position:
            yield first + position
