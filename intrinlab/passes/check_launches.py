"""Refuses what a GPU cannot run. It changes nothing, and looks at the IR that the device will get.

for t in thread('threadIdx.x', 4):
    if t < 2:                       ->  CompileError: the threads of a block may not all reach ...
        barrier()
"""

from __future__ import annotations

import math

from intrinlab import tir
from intrinlab.errors import CompileError
from intrinlab.passes.uniformity import Uniformity
from intrinlab.targets.target import Target
from intrinlab.tir import Buffer, Expr, Stmt
from intrinlab.tir.launch import ALIGNMENT, Launch, has_barrier, is_bound
from intrinlab.tir.node import Node
from intrinlab.tir.printer import excerpt
from intrinlab.tir.rewrite import find

_MOST_BYTES = 32 * 1024  # of each of a thread's own buffers. Every GPU has as much to share
# These hold for every CUDA device. An OpenCL device states its own, which each launch checks.
_CUDA_EXTENTS = {
    "blockIdx.x": 2**31 - 1, "blockIdx.y": 65535, "blockIdx.z": 65535, "threadIdx.z": 64,
}  # fmt: skip


def check_launches(function: tir.Function, target: Target, interpreting: bool) -> tir.Function:
    def visit(stmt: Node) -> None:
        if isinstance(stmt, Launch):
            _check_memory(stmt, target)
            if not interpreting:  # the interpreter sees for itself, and says which threads parted
                _check_barriers(stmt)
        elif isinstance(stmt, Stmt):
            _check_outside_launch(stmt, target)
            for child in stmt.children:
                visit(child)

    visit(function.body)
    headers = {loop for launch in find(function.body, Launch) for loop in launch.loops}
    if stray := [x for x in find(function.body, tir.For) if x.thread and x not in headers]:
        raise refusal("the code of a tensor intrinsic cannot bind loops to threads", stray[0])
    return function


def refusal(problem: str, stmt: Node) -> CompileError:
    return CompileError(f"{problem}\n{excerpt(stmt, stmt, limit=6)}")


def size_limits(launch: Launch, target: Target) -> list[Stmt]:
    """Refuse a launch that is too large, or return the checks of the extents that may be."""
    if not target.is_gpu:
        return []
    limits = [
        (f"{loop.thread} has the extent {loop.extent}", loop.extent, _CUDA_EXTENTS[loop.thread])
        for loop in launch.loops
        if target.kind == "cuda" and loop.thread in _CUDA_EXTENTS
    ]
    extents = [loop.extent for loop in launch.threads]
    threads = math.prod(extents, start=tir.const(1, "int64"))
    for count in dict.fromkeys([threads, *extents]):  # a product alone could wrap
        limits.append((f"a block has {count} threads", count, target.max_num_threads))
    checks: list[Stmt] = []
    for found, count, limit in limits:
        problem = f"{found}, and the target {target} allows {limit}"
        if (count <= limit) is tir.const(False):
            raise refusal(problem, launch)
        checks.append(tir.Assert(count <= limit, problem))
    return checks


def _check_outside_launch(stmt: Stmt, target: Target) -> None:
    own = [child for child in stmt.children if isinstance(child, Expr)]
    if any(map(has_barrier, own)):
        raise refusal("a barrier must be inside a loop that is bound to blocks or threads", stmt)
    if not target.is_gpu or is_bound(stmt):
        return
    if isinstance(stmt, tir.Store) or any(x.reads_memory or x.has_effects for x in own):
        raise refusal(
            f"on the target {target}, all work must be in loops that are bound to blocks or "
            'threads, as by s[T].bind(axis, te.thread_axis("blockIdx.x")), and this is not:',
            stmt,
        )
    if isinstance(stmt, tir.Allocate) and stmt.buffer.scope == "shared":
        raise refusal(f"{stmt.buffer.name} is shared, so allocate it inside a launch", stmt)


def shared_layout(launch: Launch) -> tuple[dict[Buffer, int], int]:
    """Where each of a block's shared buffers starts, and the bytes of them all."""
    offsets = {}
    total = 0
    for buffer in dict.fromkeys(x.buffer for x in find(launch.body, tir.Allocate)):
        if buffer.scope == "shared":
            offsets[buffer] = total
            total += -(-max(_bytes_of(buffer), 1) // ALIGNMENT) * ALIGNMENT
    return offsets, total


def _bytes_of(buffer: Buffer) -> int:
    return int(buffer.size) * buffer.dtype.numpy.itemsize


def _check_memory(launch: Launch, target: Target) -> None:
    allocations = {x.buffer: x for x in find(launch.body, tir.Allocate)}
    for buffer, allocation in allocations.items():
        if target.is_gpu or buffer.scope == "shared":
            if not all(isinstance(size, tir.IntImm) for size in buffer.shape):
                raise refusal(f"{buffer.name} needs a constant size inside a launch", allocation)
            if buffer.scope != "shared" and _bytes_of(buffer) > _MOST_BYTES:
                problem = f"{buffer.name} takes a launch past the limit of {_MOST_BYTES} bytes"
                raise refusal(problem, allocation)
    offsets, total = shared_layout(launch)
    if total > _MOST_BYTES and total > target.max_shared_bytes:  # asking may open a device
        largest = max(offsets, key=_bytes_of)
        raise refusal(
            f"{largest.name} takes a launch past the limit of {target.max_shared_bytes} bytes of "
            f"shared memory on the target {target}: it needs {total}",
            allocations[largest],
        )


def _check_barriers(launch: Launch) -> None:
    """Refuse a barrier that only some of a block's threads may reach, which can hang a GPU."""
    for stmt in filter(has_barrier, Uniformity(launch).parting if has_barrier(launch) else ()):
        raise refusal("the threads of a block may not all reach the barrier in this:", stmt)
