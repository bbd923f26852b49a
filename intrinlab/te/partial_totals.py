"""A reduction whose loop runs as lanes or threads: each keeps a total, and a tree joins them.

for k in vectorized(4):       for k in vectorized(4): B_partial[k] = 0
    B[i] += A[i, k]      ->   for k in vectorized(4): B_partial[k] += A[i, k]
                              for k in vectorized(2): B_partial[k] += B_partial[k + 2]
                              for k in vectorized(1): B_partial[k] += B_partial[k + 1]
                              B[i] = B_partial[0]
"""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence

from intrinlab import tir
from intrinlab.errors import ScheduleError
from intrinlab.te.loop_nest import LoopNest, store_all, take_in, with_fresh_variables
from intrinlab.te.reduction import Axis, Domain, Reduce
from intrinlab.te.relations import Guard, Split, extents_of, relations_among
from intrinlab.te.stage import Stage
from intrinlab.tir import Buffer, Expr, ForKind, Stmt, Var
from intrinlab.tir.dtype import INDEX
from intrinlab.tir.launch import GPU_TAGS
from intrinlab.tir.stmt import sequence

# The counts are the same on every machine, so that a float sum is too.
_MOST_TOTALS = 64
_LANES = 32  # several registers, since an addition must wait for the one before it
_PARTS = 16
_CACHE_LINE_BITS = 512


def concurrent_reductions(stage: Stage) -> list[Axis]:
    return [axis for axis in stage.leaf_axes if axis.is_reduction and stage.is_concurrent(axis)]


class PartialTotalsNest(LoopNest):
    def __init__(
        self,
        stage: Stage,
        body: Sequence[Expr],
        box: Sequence[Domain],
        buffers: Sequence[Buffer],
        in_place: bool,
        in_launch: bool,
    ) -> None:
        assert isinstance(body[0], Reduce)
        counted, splits = _with_few_totals(stage, body[0])
        super().__init__(counted, body, box, buffers, in_place)
        self.variables |= {split.parent: self.variables[split.inner] for split in splits}
        self._concurrent = concurrent_reductions(counted)
        self._by_threads = any(axis in stage.threads for axis in self._concurrent)
        self._in_launch = in_launch

    def _reduction(self, axes: list[Axis], guards: list[Guard]) -> Stmt:
        assert self._combiner is not None
        self._check(axes)
        threads = self.stage.threads
        inner = [axis for axis in axes if self.stage.is_concurrent(axis) or not axis.is_reduction]
        outer = [axis for axis in self.stage.leaf_axes if axis in threads.keys() - axes]
        # A block has one shared buffer, in which each of its rows of threads needs a place.
        rows = [x for x in outer if self._by_threads and not threads[x].tag.startswith("blockIdx")]
        totals, at = self._totals([*rows, *inner])

        start = store_all(totals, list(at.values()), self._combiner.identity)
        update = self._loops(axes, self._update(totals, list(at.values())), guards, "update")
        steps = [self._over({axis: self._extents[axis] for axis in inner}, start)]
        for step in (update, *self._tree(totals, at, inner)):
            steps += [step, tir.Evaluate(tir.barrier())] if self._by_threads else [step]
        first = [0 if axis in set(self._concurrent) else index for axis, index in at.items()]
        results = [buffer[first] for buffer in totals]
        if self._init:
            results = self._combiner.apply(self._init, results)
        body = sequence([*steps, self._each_element(axes, guards, results, None)])
        for buffer in totals:
            body = tir.Allocate(buffer, body)
        in_launch = self._in_launch or any(threads[axis].tag in GPU_TAGS for axis in outer)
        if self._by_threads and not in_launch:
            zero, one = tir.const(0, INDEX), tir.const(1, INDEX)
            body = tir.For(Var("block"), zero, one, ForKind.THREAD_BINDING, body, "blockIdx.x")
        return body

    def _check(self, axes: list[Axis]) -> None:
        name = self.stage.op.name
        last = self._concurrent[-1]
        if self._tensorized_position() <= self.stage.position("tensorize", last):
            raise ScheduleError(
                f"s[{name}].tensorize: the reduction loop {last.name} runs as lanes or threads, so "
                "it must be outside the tensorized loops"
            )
        for axis, thread in self.stage.threads.items():
            if axis in set(axes) and thread.tag.startswith("blockIdx"):
                raise ScheduleError(
                    f"s[{name}].bind: {axis.name} is bound to {thread.tag} inside a reduction loop "
                    "with partial totals: reorder it to be outside"
                )

    def _totals(self, axes: list[Axis]) -> tuple[list[Buffer], dict[Axis | None, Expr]]:
        """The buffers of partial totals, and the index along each of their axes."""
        at: dict[Axis | None, Expr] = {axis: self.variables[axis] for axis in axes}
        shape = [self._extents[axis] for axis in axes]
        if self.stage.kinds.get(axes[-1]) is ForKind.PARALLEL:  # a cache line for each thread
            at[None] = tir.const(0, INDEX)
            shape.append(tir.const(_CACHE_LINE_BITS // self.buffers[0].dtype.bits, INDEX))
        scope = "shared" if self._by_threads else "local"
        return [Buffer(shape, x.dtype, f"{x.name}_partial", scope=scope) for x in self.buffers], at

    def _tree(
        self, totals: list[Buffer], at: dict[Axis | None, Expr], axes: list[Axis]
    ) -> Iterator[Stmt]:
        """Fold the upper half of the totals onto the lower, until one is left."""
        assert self._combiner is not None
        extents = {axis: self._extents[axis] for axis in axes}
        for axis in self._concurrent:
            count = int(extents[axis])
            while count > 1:
                half = 1 << (count - 1).bit_length() - 1
                upper = list((at | {axis: at[axis] + half}).values())
                fold = take_in(
                    self._combiner, totals, list(at.values()), [x[upper] for x in totals]
                )
                yield self._over(extents | {axis: tir.const(count - half, INDEX)}, fold)
                count = half
            extents[axis] = tir.const(1, INDEX)

    def _over(self, extents: dict[Axis, Expr], body: Stmt) -> Stmt:
        for axis, extent in reversed(extents.items()):
            kind = self.stage.kinds.get(axis, ForKind.SERIAL)
            if kind is ForKind.PARALLEL:  # too little work to wake threads for
                kind = ForKind.SERIAL
            tag = self.stage.threads[axis].tag if axis in self.stage.threads else ""
            body = tir.For(self.variables[axis], tir.const(0, INDEX), extent, kind, body, tag)
        return with_fresh_variables(body)


def _with_few_totals(stage: Stage, formula: Reduce) -> tuple[Stage, list[Split]]:
    """Return a copy of `stage` in which long loops are split, so that the totals are few."""
    extents = extents_of(relations_among(stage.relations, is_reduction=True), formula.domains)
    counted = copy.copy(stage)
    counted.leaf_axes = list(stage.leaf_axes)
    counted.kinds = dict(stage.kinds)
    splits = []
    for axis in concurrent_reductions(stage):
        extent = extents[axis]
        count = extent.value if isinstance(extent, tir.IntImm) else 0
        if count > 0 and (count <= _MOST_TOTALS or axis in stage.threads):
            continue
        if axis in stage.threads:
            raise ScheduleError(
                f"s[{stage.op.name}].bind: threads that reduce together need a fixed number, but "
                f"{axis.name} has extent {extent}: split it with factor=, and bind the inner loop"
            )
        kind = counted.kinds.pop(axis)
        by_parts = kind is ForKind.PARALLEL
        outer, inner = (
            Axis(f"{axis.name}_{x}", INDEX, None, None, True) for x in ("outer", "inner")
        )
        size = tir.const(_PARTS if by_parts else _LANES, INDEX)
        splits.append(Split(axis, outer, inner, size, by_parts, "auto"))
        counted.kinds[outer if by_parts else inner] = kind
        position = counted.position("split", axis)
        counted.leaf_axes[position : position + 1] = [outer, inner]
    counted.relations = [*stage.relations, *splits]
    return counted, splits
