"""One launch that applies a formula to each element, with 16 bytes for each thread to load."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import intrinlab as il
from intrinlab import te, tir
from intrinlab.kernels.common.loops import argument
from intrinlab.kernels.gpu.threads import a_thread_each, ceil_div
from intrinlab.tir import Expr


class Operand(NamedTuple):
    """An array that `varies` along some of the result's axes, or with none a plain number."""

    name: str
    dtype: str
    varies: tuple[bool, ...] = ()


def build_elementwise(
    name: str,
    formula: Callable[..., Expr],
    operands: Sequence[Operand],
    target: il.Target,
    engine: str,
) -> il.Kernel:
    """The kernel takes the operands and the result, all flat, and its sizes but the first."""
    ib = tir.ir_builder.create()
    n = te.size_var("n")
    sizes = [te.size_var(f"n{axis}") for axis in range(1, max(len(x.varies) for x in operands))]
    args: list[Any] = [
        tir.decl_buffer((n if all(x.varies) else te.size_var(f"{x.name}_size"),), x.dtype, x.name)
        if x.varies
        else te.var(x.name, x.dtype)
        for x in operands
    ]

    def element(i: Expr) -> Expr:
        pairs = zip(operands, args, strict=False)
        return formula(*(arg[_place(i, sizes, x.varies)] if x.varies else arg for x, arg in pairs))

    out = argument(ib, args, "out", (n,), element(n).dtype)
    lanes = 128 // max(x.dtype.bits for x in args if isinstance(x, tir.Buffer))
    with (
        a_thread_each(ib, ceil_div(n, lanes)) as vector,
        ib.for_range(0, lanes, kind="vectorize") as lane,
        ib.if_scope(vector * lanes + lane < n),
    ):
        out[vector * lanes + lane] = element(vector * lanes + lane)
    # The wrapper has checked that the operands broadcast to the result.
    return il.build(ib.get(), [*args, *sizes], target, name, engine=engine, checked=False)


def _place(i: Expr, sizes: list[Any], varies: tuple[bool, ...]) -> Expr:
    """Where in an operand the result's element `i` finds its value."""
    if all(varies):
        return i
    place = tir.const(0, "int64")
    for axis in (axis for axis, moves in enumerate(varies) if moves):
        along = i // math.prod(sizes[axis:])
        place = place * sizes[axis - 1] + along % sizes[axis - 1] if axis else along
    return place
