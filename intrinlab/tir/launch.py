"""A launch: a grid of blocks of threads, each of which runs the same body."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, TypeGuard

from intrinlab import tir
from intrinlab.errors import CompileError
from intrinlab.tir.expr import Call
from intrinlab.tir.node import Node, Stmt
from intrinlab.tir.op import ExternFunction
from intrinlab.tir.stmt import NOTHING, AttrStmt, For

# Outermost first, as the loops of a launch are nested.
GPU_TAGS = tuple(f"{level}.{axis}" for level in ("blockIdx", "threadIdx") for axis in "zyx")
ALIGNMENT = 16  # in bytes, of every buffer on a device, for the widest load
WARP = 32  # threads that follow each other, counting along x first


def is_bound(node: Any) -> TypeGuard[For]:
    """Whether it is a loop whose turns are a GPU's blocks or threads."""
    return isinstance(node, For) and node.thread in GPU_TAGS


def block_stage(fill: Stmt) -> Stmt:
    """Mark loops that a block runs once, whichever loops over its threads they stand in."""
    return AttrStmt(None, "whole_block", None, fill)


def is_block_stage(node: Any) -> TypeGuard[AttrStmt]:
    return isinstance(node, AttrStmt) and node.attr_key == "whole_block"


def is_barrier(node: Any) -> bool:
    is_ours = isinstance(node, Call) and not isinstance(node.op, ExternFunction)
    return is_ours and node.op.name in ("tir.barrier", "barrier")


def has_barrier(node: Node) -> bool:
    return node.has_effects and any(map(is_barrier, tir.rewrite.walk(node)))


def is_warp_call(node: Any) -> TypeGuard[Call]:
    return isinstance(node, Call) and node.op.threads > 1


def has_warp_call(node: Node) -> bool:
    return node.has_effects and any(map(is_warp_call, tir.rewrite.walk(node)))


def threads_meet_in(node: Node) -> bool:
    """Whether a thread waits for others in `node`, at a barrier or a warp instruction."""
    return has_barrier(node) or has_warp_call(node)


def nest(loops: Sequence[For], body: Stmt) -> Stmt:
    """Nest `loops` around `body`, in place of what they hold."""
    for loop in reversed(loops):
        body = dataclasses.replace(loop, body=body)
    return body


class Launch(Stmt):
    """Runs `body` once in each thread of each block.

    `loops` gives their numbers and extents, in the order of `GPU_TAGS`. Those loops are empty, so
    no pass can put anything between two of them.
    """

    loops: tuple[For, ...]
    body: Stmt

    def _check(self) -> None:
        tags = [loop.thread for loop in self.loops if loop.body is NOTHING]
        if len(tags) < len(self.loops) or tags != [tag for tag in GPU_TAGS if tag in tags]:
            raise CompileError("a pass has changed the loops of a launch: change only its body")

    def _summarize(self) -> None:
        super()._summarize()
        self._set(variables=self.variables - {loop.loop_var for loop in self.loops})

    @property
    def blocks(self) -> list[For]:
        return [loop for loop in self.loops if loop.thread.startswith("blockIdx")]

    @property
    def threads(self) -> list[For]:
        return [loop for loop in self.loops if loop.thread.startswith("threadIdx")]
