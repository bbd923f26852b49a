"""A stage: the loops of one operation, and the primitives that reshape them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from intrinlab.errors import ScheduleError, check_choice, check_integer, check_type
from intrinlab.isa import Instruction
from intrinlab.te.reduction import Axis, Reduce
from intrinlab.te.relations import Fuse, Relation, SingleTurn, Split
from intrinlab.te.scan import ScanOp
from intrinlab.te.tensor import ComputeOp, Operation, Tensor
from intrinlab.te.tensor_intrin import TensorIntrin
from intrinlab.tir import Expr, ForKind, IntImm
from intrinlab.tir.buffer import SCOPES
from intrinlab.tir.dtype import INDEX
from intrinlab.tir.expr import as_index, expect
from intrinlab.tir.ir_builder import ThreadAxis
from intrinlab.tir.launch import GPU_TAGS
from intrinlab.tir.operators import as_condition

if TYPE_CHECKING:
    from intrinlab.te.schedule import Schedule


@dataclass(frozen=True, eq=False)
class Prefetch:
    tensor: Tensor
    axis: Axis
    offset: Expr


class Stage:
    """The loops that compute one operation, outermost first. `s[T]` gives the stage of `T`.

    >>> C = te.compute((8, 8), lambda i, j: i + j, "C")
    >>> te.create_schedule(C.op)[C]
    Stage('C', loops=[i, j])
    """

    def __init__(self, op: Operation, schedule: Schedule) -> None:
        self.schedule = schedule
        self.attachment: tuple[Stage, Axis] | None = None
        self.inlined = False
        self.scope = op.outputs[0].scope
        self.store_predicate = as_condition(True)
        self.is_factored = False  # by `rfactor`, whose user accepts another order of the terms
        self.split_sizes: list[Expr] = []  # to check, even if their loops are gone
        self.restart(op)

    def restart(self, op: Operation) -> None:
        """Compute by `op` from now on, in its plain loops."""
        self.op = op
        self.leaf_axes: list[Axis] = [*op.axis, *op.reduce_axis]
        self.relations: list[Relation] = []
        self.kinds: dict[Axis, ForKind] = {}
        self.threads: dict[Axis, ThreadAxis] = {}
        self.prefetches: list[Prefetch] = []
        self.tensorized: tuple[Axis, TensorIntrin | Instruction] | None = None

    def __repr__(self) -> str:
        return f"Stage({self.op.name!r}, loops=[{', '.join(a.name for a in self.leaf_axes)}])"

    @property
    def is_reshaped(self) -> bool:
        """Whether a primitive has changed or marked the loops."""
        untouched = [*self.op.axis, *self.op.reduce_axis]
        reordered = any(a is not b for a, b in zip(self.leaf_axes, untouched, strict=False))
        return bool(self.relations or self.kinds or self.tensorized or self.prefetches or reordered)

    def is_concurrent(self, axis: Axis) -> bool:
        """Whether the turns of a loop run at the same time, as lanes or threads."""
        return self.kinds.get(axis, ForKind.SERIAL) not in (ForKind.SERIAL, ForKind.UNROLLED)

    def _refuse(self, primitive: str, reason: str) -> ScheduleError:
        owner = "" if primitive.startswith("s[") else f"s[{self.op.name}]."
        return ScheduleError(f"{owner}{primitive}: {reason}")

    def position(self, primitive: str, axis: Axis) -> int:
        """Return where `axis` is among the loops, or say why it is not one of them."""
        check_type("axis", axis, Axis, "an axis, such as T.op.axis[0] or one that split returned")
        if not (isinstance(self.op, ScanOp) and "compute_at" in primitive):
            self._require_compute(primitive)
        if self.inlined:
            raise self._refuse(primitive, "the stage is inlined, so it has no loops")
        for position, leaf in enumerate(self.leaf_axes):
            if leaf is axis:
                return position
        reason = f"{axis.name} belongs to another stage"
        for step in self.relations:
            if isinstance(step, Split) and step.parent is axis:
                reason = f"{axis.name} is already split into {step.outer.name}, {step.inner.name}"
            if isinstance(step, Fuse) and (step.outer is axis or step.inner is axis):
                reason = f"{axis.name} is already fused into {step.fused.name}"
        loops = ", ".join(leaf.name for leaf in self.leaf_axes) or "none"
        raise self._refuse(primitive, f"{reason}; the loops here are: {loops}")

    def _require_compute(self, primitive: str) -> None:
        if isinstance(self.op, ScanOp):
            raise self._refuse(
                primitive, "a scan's steps run in order: schedule its init and update"
            )
        if not isinstance(self.op, ComputeOp):
            raise self._refuse(primitive, "only a te.compute has loops to schedule")

    def _unmarked(self, primitive: str, axis: Axis) -> int:
        position = self.position(primitive, axis)
        is_tensorized = self.tensorized is not None and self.tensorized[0] is axis
        if axis in self.kinds or is_tensorized:
            mark = self.kinds[axis].name.lower() if axis in self.kinds else "tensorized"
            raise self._refuse(primitive, f"{axis.name} is already marked as {mark}")
        return position

    def split(
        self,
        parent: Axis,
        factor: Any = None,
        nparts: Any = None,
        tail: str = "auto",
        *,
        names: tuple[str, str] | None = None,
    ) -> tuple[Axis, Axis]:
        """Make two loops of `parent`, and return their axes, `(outer, inner)`.

        `factor` is the inner extent, or `nparts` the outer.

            for i in range(n):  ->  for i_outer in range(ceil(n / factor)):
                                        for i_inner in range(factor):

        Where the extent does not divide, `tail` decides about the last, partial tile. "auto" gives
        it code of its own, masked if it is vectorized; "peel" does too, but with a scalar loop;
        "guard" keeps one copy of the code, which tests every index. `names` names the two loops.

        >>> C = te.compute((8,), lambda i: i, "C")
        >>> te.create_schedule(C.op)[C].split(C.op.axis[0], 4)
        (i_outer, i_inner)
        """
        position = self._unmarked("split", parent)
        check_choice("tail", tail, ("auto", "guard", "peel"))
        if (factor is None) == (nparts is None):
            raise self._refuse("split", "give either factor or nparts")
        size = _positive("factor", factor) if nparts is None else _positive("nparts", nparts)
        names = (f"{parent.name}_outer", f"{parent.name}_inner") if names is None else names
        if not isinstance(names, tuple | list) or len(names) != 2:
            raise self._refuse("split", f"names must be a pair (outer, inner), not {names!r}")
        outer, inner = (_like(parent, name) for name in names)
        self.split_sizes.append(size)
        self.relations.append(Split(parent, outer, inner, size, nparts is not None, tail))
        self.leaf_axes[position : position + 1] = [outer, inner]
        self._move_attachments([parent], inner)
        return outer, inner

    def fuse(self, *axes: Axis, name: str | None = None) -> Axis:
        """Make one loop of the adjacent `axes`, and return its axis, which `name` can name.

            for i in range(m):      ->  for i_j_fused in range(m * n):
                for j in range(n):          i, j = divmod(i_j_fused, n)

        >>> C = te.compute((8, 8), lambda i, j: i + j, "C")
        >>> te.create_schedule(C.op)[C].fuse(*C.op.axis)
        i_j_fused
        """
        if not axes:
            return self._add_single_turn("single" if name is None else name)
        positions = [self._unmarked("fuse", axis) for axis in axes]
        names = ", ".join(axis.name for axis in axes)
        if positions != list(range(positions[0], positions[0] + len(axes))):
            raise self._refuse("fuse", f"({names}) must be adjacent and in order: reorder first")
        if len({axis.is_reduction for axis in axes}) > 1:
            raise self._refuse("fuse", f"({names}) mixes reduction axes with others")
        fused = axes[0]
        for inner in axes[1:]:
            joined = f"{fused.name.removesuffix('_fused')}_{inner.name}_fused"
            outer, fused = fused, _like(inner, joined if name is None else name)
            self.relations.append(Fuse(outer, inner, fused))
        self.leaf_axes[positions[0] : positions[-1] + 1] = [fused]
        self._move_attachments(axes, fused)
        return fused

    def _add_single_turn(self, name: str) -> Axis:
        self._require_compute("fuse")
        axis = Axis(name, INDEX)
        self.relations.append(SingleTurn(axis))
        self.leaf_axes.insert(0, axis)
        return axis

    def _move_attachments(self, old: Sequence[Axis], new: Axis) -> None:
        """What was placed in each turn of a loop that is gone goes into each turn of `new`."""
        gone = {(self, axis) for axis in old}
        for stage in self.schedule.stages:
            if stage.attachment in gone:
                stage.attachment = self, new
        self.prefetches = [
            Prefetch(x.tensor, new, x.offset) if (self, x.axis) in gone else x
            for x in self.prefetches
        ]

    def reorder(self, *axes: Axis) -> None:
        """Put the loops `axes` in this order, in the places that they hold now. Others stay.

        >>> C = te.compute((8, 8), lambda i, j: i + j, "C")
        >>> stage = te.create_schedule(C.op)[C]
        >>> stage.reorder(*C.op.axis[::-1])
        >>> stage
        Stage('C', loops=[j, i])
        """
        positions = [self.position("reorder", axis) for axis in axes]
        if len(set(positions)) != len(positions):
            raise self._refuse("reorder", "an axis is listed twice")
        for position, axis in zip(sorted(positions), axes, strict=True):
            self.leaf_axes[position] = axis

    def tile(
        self, x_parent: Axis, y_parent: Axis, x_factor: Any, y_factor: Any
    ) -> tuple[Axis, Axis, Axis, Axis]:
        """Split `x_parent` by `x_factor` and `y_parent` by `y_factor`, and put the tiles inside.

        It returns the four axes in their new order.

        >>> C = te.compute((8, 8), lambda x, y: x + y, "C")
        >>> te.create_schedule(C.op)[C].tile(*C.op.axis, 2, 4)
        (x_outer, y_outer, x_inner, y_inner)
        """
        if self._unmarked("tile", x_parent) == self._unmarked("tile", y_parent):
            raise self._refuse("tile", "it needs two different axes")
        x_factor, y_factor = _positive("x_factor", x_factor), _positive("y_factor", y_factor)
        x_outer, x_inner = self.split(x_parent, x_factor)
        y_outer, y_inner = self.split(y_parent, y_factor)
        self.reorder(x_outer, y_outer, x_inner, y_inner)
        return x_outer, y_outer, x_inner, y_inner

    def _mark(self, primitive: str, axis: Axis, kind: ForKind) -> None:
        if not (isinstance(axis, Axis) and self.kinds.get(axis) is kind):
            self._unmarked(primitive, axis)
        self.kinds[axis] = kind
        # Only `build` knows of fast_math. But `create_schedule(op)[T].parallel(k)` is never built,
        # since nothing but its stages holds the schedule, so it gets its answer here.
        if axis.is_reduction and sys.getrefcount(self.schedule) <= len(self.schedule.stages) + 1:
            self.check_order_of_floats()

    def check_order_of_floats(self) -> None:
        """On a CPU, a float sum keeps its order unless its author has said otherwise."""
        formula = self.op.body[0] if isinstance(self.op, ComputeOp) else None
        if not isinstance(formula, Reduce) or self.is_factored or not formula.combiner.may_round:
            return
        for axis, kind in self.kinds.items():
            if axis.is_reduction and kind in (ForKind.VECTORIZED, ForKind.PARALLEL):
                raise self._refuse(
                    "vectorize" if kind is ForKind.VECTORIZED else "parallel",
                    f"{axis.name} is a reduction axis, and a float {formula.combiner.name} in "
                    "another order has other last digits: allow that by building with "
                    f"fast_math=True, or choose the order with s.rfactor({self.op.name}, ...)",
                )

    def vectorize(self, axis: Axis) -> None:
        """Run the turns of `axis` as the lanes of a vector. A long loop takes several vectors.

        >>> s = te.create_schedule(C := te.compute((4,), lambda i: i, "C"))
        >>> s[C].vectorize(C.op.axis[0])
        >>> il.lower(s, [C]).function.body
        C[ramp(0, 1, 4)] = ramp(0, 1, 4)
        """
        self._mark("vectorize", axis, ForKind.VECTORIZED)

    def unroll(self, axis: Axis) -> None:
        """Write the body out once for each turn of `axis`. The extent must be a constant.

        >>> s = te.create_schedule(C := te.compute((2,), lambda i: i, "C"))
        >>> s[C].unroll(C.op.axis[0])
        >>> il.lower(s, [C]).function.body
        C[0] = 0
        C[1] = 1
        """
        self._mark("unroll", axis, ForKind.UNROLLED)

    def parallel(self, axis: Axis) -> None:
        """Share the turns of `axis` among threads.

        >>> C = te.compute((1000,), lambda i: i, "C")
        >>> te.create_schedule(C.op)[C].parallel(C.op.axis[0])
        """
        self._mark("parallel", axis, ForKind.PARALLEL)

    def bind(self, axis: Axis, thread: ThreadAxis) -> None:
        """Run the turns of `axis` as `thread`: a GPU's blocks or threads, or virtual threads.

        >>> C = te.compute((64,), lambda i: i, "C")
        >>> te.create_schedule(C.op)[C].bind(C.op.axis[0], te.thread_axis("threadIdx.x"))
        """
        check_type("thread", thread, ThreadAxis, "a te.thread_axis")
        self.position("bind", axis)
        if axis.is_reduction and not thread.tag.startswith("threadIdx"):
            raise self._refuse(
                "bind",
                f"{axis.name} is a reduction axis, and only the threads of one block can total it "
                f"together: bind it to threadIdx, or use rfactor, and bind its new axis",
            )
        for other, taken in self.threads.items():
            if other is not axis and taken.tag == thread.tag and thread.tag in GPU_TAGS:
                raise self._refuse(
                    "bind", f"{other.name} and {axis.name} cannot be both bound to {thread.tag}"
                )
        self._mark("bind", axis, ForKind.THREAD_BINDING)
        if (earlier := self.threads.get(axis, thread)).tag != thread.tag:
            raise self._refuse("bind", f"{axis.name} is already bound to {earlier.tag}")
        self.threads[axis] = thread

    def prefetch(self, tensor: Tensor, axis: Axis, offset: Any) -> None:
        """In each turn of `axis`, ask for the part of `tensor` read `offset` turns later.

        `offset` may be a formula of that axis and the loops around it.

        >>> A = te.placeholder((64, 16), name="A")
        >>> B = te.compute(A.shape, lambda i, j: A[i, j] + 1, "B")
        >>> te.create_schedule(B.op)[B].prefetch(A, B.op.axis[0], 4)
        """
        check_type("tensor", tensor, Tensor, "a tensor")
        self.position("prefetch", axis)
        distance = as_index("offset", offset)
        expect("offset", distance, lanes=1)
        self.prefetches.append(Prefetch(tensor, axis, distance))

    def tensorize(self, axis: Axis, intrin: TensorIntrin | Instruction) -> None:
        """Replace the loops from `axis` inward by `intrin`, a tensor intrinsic or an instruction.

        An instruction stands for the output loops over its lanes and one reduction loop over the
        terms that a lane adds up. Its operands are gathered from any layout.

        >>> A, k = te.placeholder((4, 2), "int16", "A"), te.reduce_axis((0, 2))
        >>> C = te.compute((4,), lambda i: te.sum(A[i, k].astype("int32") * A[i, k], k), "C")
        >>> s = te.create_schedule(C.op)
        >>> s[C].tensorize(C.op.axis[0], isa.lookup("pmaddwd_128"))
        >>> "pmaddwd" in str(il.lower(s, [A, C], target="x86-avx2"))
        True
        """
        is_again = self.tensorized is not None and self.tensorized[0] is axis
        if not is_again:
            self._unmarked("tensorize", axis)
        wanted = "an instruction, or the result of te.decl_tensor_intrin"
        check_type("intrin", intrin, TensorIntrin | Instruction, wanted)
        if self.tensorized and not is_again:
            raise self._refuse(
                "tensorize", f"it is already tensorized at {self.tensorized[0].name}"
            )
        self.tensorized = (axis, intrin)

    def compute_at(self, parent: Stage, axis: Axis) -> None:
        """Compute, inside the stage `parent`'s loop `axis`, just the box that one turn reads.

        The tensor shrinks to that box, so it stays in the cache or in registers, and what two turns
        both read is computed twice. It cannot be one of the kernel's `args`, nor be read outside
        that loop. Here each row of `B` is made just before `C` needs it:

        >>> B = te.compute((100, 4), lambda y, x: y * x, "B")
        >>> C = te.compute((100, 4), lambda i, j: B[i, j] + 1, "C")
        >>> s = te.create_schedule(C.op)
        >>> s[B].compute_at(s[C], C.op.axis[0])
        >>> il.lower(s, [C]).function.body
        for i in range(100):
            B: int64[1, 4] = allocate()
            for x in range(4):
                B[0, x] = i * x
            for j in range(4):
                C[i, j] = B[0, j] + 1
        """
        self._require_compute("compute_at")
        check_type("parent", parent, Stage, "a stage, such as s[C]")
        if parent is self or parent.schedule is not self.schedule:
            raise self._refuse("compute_at", "parent must be another stage of the same schedule")
        parent.position("compute_at", axis)
        self.attachment = (parent, axis)
        self.inlined = False

    def set_scope(self, scope: str) -> None:
        """Say where `compute_at` keeps the box: `scope` "shared" gives a block's threads one.

        >>> C = te.compute((8,), lambda i: i, "C")
        >>> te.create_schedule(C.op)[C].set_scope("shared")
        """
        self._require_compute("set_scope")
        check_choice("scope", scope, SCOPES)
        self.scope = scope

    def set_store_predicate(self, predicate: Any) -> None:
        """Store only the elements for which `predicate` holds, in some thread.

        Threads that reduce together store their total once anyway, so TVM's `tx.var.equal(0)` is
        accepted and changes nothing.

        >>> C = te.compute((8,), lambda i: i, "C")
        >>> te.create_schedule(C.op)[C].set_store_predicate(C.op.axis[0] < 4)
        """
        self._require_compute("set_store_predicate")
        condition = as_condition(predicate)
        expect("predicate", condition, lanes=1)
        if condition.reads_memory or condition.has_effects:
            raise self._refuse("set_store_predicate", "predicate cannot depend on memory")
        self.store_predicate = condition

    def compute_inline(self) -> None:
        """Store nothing: put the formula in the place of each read.

        >>> B = te.compute((8,), lambda i: i * i, "B")
        >>> s = te.create_schedule(C := te.compute((8,), lambda i: B[i] + 1, "C"))
        >>> s[B].compute_inline()
        >>> il.lower(s, [C]).function.body.body
        C[i] = i * i + 1
        """
        self._require_compute("compute_inline")
        if self.op.reduce_axis:
            raise self._refuse("compute_inline", "a reduction needs loops: use compute_at")
        self.attachment = None
        self.inlined = True

    def compute_root(self) -> None:
        """Compute the whole tensor before its readers start. This is the default.

        >>> C = te.compute((8,), lambda i: i, "C")
        >>> te.create_schedule(C.op)[C].compute_root()
        """
        self.attachment = None
        self.inlined = False


def _like(axis: Axis, name: str) -> Axis:
    return Axis(name, INDEX, None, None, axis.is_reduction)


def _positive(name: str, value: Any) -> Expr:
    size = as_index(name, value)
    expect(name, size, lanes=1)
    if isinstance(size, IntImm):
        check_integer(name, size.value, 1, 2**30 - 1)
    return size


def in_dependency_order(
    outputs: Sequence[Operation], current: Callable[[Operation], Operation]
) -> list[Operation]:
    """Return the operations behind `outputs`, each after those that its `current` form reads."""
    ordered: dict[Operation, None] = {}
    pending = list(reversed(outputs))
    while pending:
        waiting = [t.op for t in current(pending[-1]).input_tensors if t.op not in ordered]
        if waiting:
            pending += reversed(waiting)
        else:
            ordered[pending.pop()] = None
    return list(ordered)
