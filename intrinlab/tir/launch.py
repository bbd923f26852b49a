"""A launch: a grid of blocks of threads, each of which runs the same body."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeGuard

from intrinlab.tir.expr import Call, Var
from intrinlab.tir.node import Expr, Node, Stmt
from intrinlab.tir.op import ExternFunction
from intrinlab.tir.stmt import For

# Outermost first, as the loops of a launch are nested.
GPU_TAGS = tuple(f"{level}.{axis}" for level in ("blockIdx", "threadIdx") for axis in "zyx")


def is_bound(node: Any) -> TypeGuard[For]:
    """Whether it is a loop whose turns are a GPU's blocks or threads."""
    return isinstance(node, For) and node.thread in GPU_TAGS


def is_barrier(node: Any) -> bool:
    is_ours = isinstance(node, Call) and not isinstance(node.op, ExternFunction)
    return is_ours and node.op.name in ("tir.barrier", "barrier")


def has_barrier(node: Node) -> bool:
    return node.has_effects and (is_barrier(node) or any(map(has_barrier, node.children)))


class Launch(NamedTuple):
    """The bound loops that `passes/launches.py` has put around a body."""

    blocks: tuple[For, ...]
    threads: tuple[For, ...]
    body: Stmt

    @staticmethod
    def of(stmt: Stmt) -> Launch:
        loops = []
        while is_bound(stmt):
            loops.append(stmt)
            stmt = stmt.body
        blocks = tuple(loop for loop in loops if loop.thread.startswith("block"))
        return Launch(blocks, tuple(loops[len(blocks) :]), stmt)

    @property
    def thread_variables(self) -> set[Var]:
        return {loop.loop_var for loop in self.threads}

    def extents(self) -> dict[str, Expr]:
        return {loop.thread: loop.extent for loop in (*self.blocks, *self.threads)}
