"""Places a kernel under the two limits of one core: its arithmetic, and its way to memory."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import intrinlab as il
from intrinlab import bench, isa, te, tir
from intrinlab.bench.ceiling import operations_of, plain_peak
from intrinlab.bench.plots import INK, Plot, new_axes
from intrinlab.bench.timing import format_number, format_seconds
from intrinlab.viz.turn_counts import Region, expressions_in, regions, sizes_of

_SECONDS = 0.05  # for each of the kernel and the two limits
_SIZES_TO_TRY = (2**16, 512, 256, 64, 16, 4)
_FEW_BYTES, _FEW_OPERATIONS = 2**22, 2**26  # which a made-up size stays within
_MOST_BYTES, _MOST_OPERATIONS = 2**28, 2**33  # past which nothing is run unasked
_STREAMED_WORDS = 64  # in a turn


class Roofline(NamedTuple):
    """One call does about `operations` on arrays of `bytes` in all, and takes `seconds`.

    One core can do `peak` operations a second with `unit`, and stream `bandwidth` bytes.
    """

    operations: float
    bytes: int
    seconds: float
    unit: str
    peak: float
    bandwidth: float
    busy: bool

    @property
    def limit(self) -> str:
        is_memory = self.bytes / self.bandwidth > self.operations / self.peak
        return "memory" if is_memory else "arithmetic"

    @property
    def share(self) -> float:
        """The kernel's speed, as a part of what the lower of the two roofs allows."""
        return max(self.bytes / self.bandwidth, self.operations / self.peak) / self.seconds

    def describe(self) -> str:
        rate, flow = (format_number(x / self.seconds / 1e9) for x in (self.operations, self.bytes))
        peak, bandwidth = (format_number(x / 1e9) for x in (self.peak, self.bandwidth))
        return (
            f"A call takes {format_seconds(self.seconds)} on one thread, which is "
            f"{self.share:.0%} of the speed that {self.limit} allows: {rate} of {peak} GOP/s "
            f"({self.unit}), and {flow} of {bandwidth} GB/s."
        )

    def plot(self) -> Plot:
        intensity = self.operations / self.bytes
        ridge = self.peak / self.bandwidth
        across = np.array([min(intensity, ridge) / 6, ridge, max(intensity, ridge) * 6])
        roof = np.minimum(self.peak, across * self.bandwidth) / 1e9
        rate = self.operations / self.seconds / 1e9
        with new_axes(5.6, 2.5, None, self.busy) as axes:
            axes.loglog(across, roof, color=INK, linewidth=1.5)
            axes.plot([intensity] * 2, [rate, rate / self.share], ":", color=INK, linewidth=1)
            axes.plot(intensity, rate, "o", color="#d55e00", markersize=8)
            beside = {"textcoords": "offset points", "xytext": (9, -9)}
            axes.annotate(f"{self.share:.0%} of the roof", (intensity, rate), **beside)
            above = {"textcoords": "offset points", "xytext": (0, 4), "ha": "right", "size": 9}
            axes.annotate("arithmetic", (across[2], roof[2]), **above)
            axes.annotate("memory", np.sqrt([across[0] * ridge, roof[0] * roof[1]]), **above)
            axes.set(xlabel="operations for each byte", ylabel="GOP/s")
            axes.set_ylim(min(rate, roof[0], roof[2] / 50) / 3, max(rate, roof[2]) * 3)
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_formatter("{x:g}")
                axis.set_minor_formatter("")
        return Plot("", axes.figure)


def count_operations(counted: Sequence[Region]) -> Counter[Any]:
    """Arithmetic on data, by the declared instruction that does it or else by its dtype."""
    counts: Any = Counter()
    for stmt, times in (pair for region in counted for pair in region.statements):
        for kind, operations in _operations(stmt):
            counts[kind] += times * operations
    return +counts


def _operations(stmt: tir.Stmt) -> Iterator[tuple[Any, int]]:
    for node in dict.fromkeys(expressions_in(stmt)):
        if not isinstance(node, tir.Binary | tir.Call) or not node.dtype.is_data:
            continue
        dtype = node.a.dtype if isinstance(node, tir.Binary) else node.dtype
        if isinstance(node, tir.Call) and isinstance(node.op, isa.Instruction):
            yield node.op, operations_of(node.op)
        elif dtype.kind != "bool" and (dtype.scalar != "int64" or _reads_int64(node)):
            is_fused = isinstance(node, tir.Call) and "fma" in node.op.name
            yield dtype.computed_in or dtype.scalar, dtype.lanes * (2 if is_fused else 1)


def _reads_int64(value: tir.Expr) -> bool:
    """Any other int64 is taken for an index."""
    loads = (part for part in expressions_in(value) if isinstance(part, tir.Load))
    return value.reads_memory and any(load.dtype.scalar == "int64" for load in loads)


def _shapes(function: tir.Function, sizes: Mapping[tir.Var, int]) -> dict[tir.Buffer, list[int]]:
    return {
        buffer: [max(0, int(tir.substitute(size, sizes))) for size in buffer.array_shape]
        for buffer in function.buffers
    }


def _fits(function: tir.Function, size: int, most_bytes: int, most_operations: int) -> bool:
    sizes = dict.fromkeys(sizes_of(function), size)
    shapes = _shapes(function, sizes).items()
    counted = regions(function, sizes)
    work = max(sum(count_operations(counted).values()), *(region.turns for region in counted))
    stored = sum(math.prod(shape) * buffer.dtype.bits // 8 for buffer, shape in shapes)
    return stored <= most_bytes and work <= most_operations


def made_up_arguments(kernel: il.Kernel) -> list[Any] | None:
    """Ones for floats and zeros for integers, which may be indices, unless that is risky."""
    function = kernel.lowered.function
    is_checked = any(step.name == "check_bounds" for step in kernel.lowered.steps)
    if not is_checked or any(region.is_guessed for region in regions(function, {})):
        return None
    size = next((x for x in _SIZES_TO_TRY if _fits(function, x, _FEW_BYTES, _FEW_OPERATIONS)), 4)
    if not _fits(function, size, _MOST_BYTES, _MOST_OPERATIONS):
        return None
    sizes = dict.fromkeys(sizes_of(function), size)
    made: dict[Any, Any] = dict(sizes)
    for buffer, shape in _shapes(function, sizes).items():
        made[buffer] = il.aligned_empty(shape, buffer.dtype.numpy)
        made[buffer][...] = 1 if buffer.dtype.is_float else 0
    return [made.get(param, 1) for param in function.params]


def measure(kernel: il.Kernel, args: Sequence[Any], operations: Counter[Any]) -> Roofline:
    """Time the kernel by turns with the two limits. Arrays count once, however often it reads."""
    function = kernel.lowered.function
    held = zip(function.params, args, strict=True)
    sizes = {x: array.nbytes for x, array in held if isinstance(x, tir.Buffer)}
    written = sum(size for buffer, size in sizes.items() if buffer in function.outputs)
    stream, *arrays = _stream(sum(sizes.values()) - written, written, kernel.target)
    peak = _peak(operations.most_common(1)[0][0], kernel.target)
    entries: dict[str, Any] = {
        "kernel": functools.partial(kernel, *args),
        "memory": functools.partial(stream, *arrays),
        "arithmetic": peak.run,
    }
    times = bench.compare(entries, seconds=_SECONDS, unchecked=list(entries))
    return Roofline(
        operations=sum(operations.values()),
        bytes=sum(sizes.values()),
        seconds=times["kernel"].best,
        unit=peak.name,
        peak=peak.operations / times["arithmetic"].best,
        bandwidth=sum(array.nbytes for array in arrays) / times["memory"].best,
        busy=times.busy,
    )


@functools.lru_cache(16)
def _peak(kind: isa.Instruction | tir.DType, target: il.Target) -> bench.Peak:
    if not isinstance(kind, isa.Instruction):
        return plain_peak(kind, target)
    try:
        return bench.peak(kind, target)
    except il.ArgumentValueError:  # its calls cannot be chained
        return plain_peak(kind.result_dtype.scalar, target)


def _stream(read: int, written: int, target: il.Target) -> tuple[il.Kernel, Any, Any]:
    """A kernel that only moves so many bytes, and its arrays, which fit the same caches."""
    turns = [max(1, size // (4 * _STREAMED_WORDS)) for size in (read, written)]
    source, result = (il.aligned_empty((x, _STREAMED_WORDS), "int32") for x in turns)
    source[...] = 1
    return _streaming_kernel(target), source, result


@functools.cache
def _streaming_kernel(target: il.Target) -> il.Kernel:
    """It reads and writes side by side for as long as both arrays last, as most kernels do."""
    rows = [te.size_var(name) for name in ("read", "written")]
    row = f"int32x{_STREAMED_WORDS}"
    source, result = (tir.decl_buffer((count,), row, count.name) for count in rows)
    ib = tir.ir_builder.create()
    out, total = ib.buffer_ptr(result), ib.allocate(row, (1,), "total")
    total[0] = tir.const(0, row)
    both = tir.min(*rows)
    with ib.for_range(0, both) as i:
        out[i] = source[i] + 1
    with ib.for_range(both, rows[0]) as i:
        total[0] = total[0] + source[i]
    with ib.for_range(tir.max(both - 1, 0), rows[1]) as i:
        out[i] = total[0]
    return il.build(ib.get(), [source, result], target, "stream")
