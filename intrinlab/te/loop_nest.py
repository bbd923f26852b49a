"""Builds the loops of one stage over a given box of its output."""

from __future__ import annotations

from collections.abc import Sequence

from intrinlab import tir
from intrinlab.errors import ScheduleError
from intrinlab.isa import Instruction
from intrinlab.te.held_totals import MOST_RESULTS_HELD, HeldTotals
from intrinlab.te.reduction import Axis, Combiner, Domain, Reduce
from intrinlab.te.relations import Guard, extents_of, offsets_of, values_of
from intrinlab.te.stage import Stage
from intrinlab.te.store_predicate import store_condition
from intrinlab.tir import Buffer, Expr, ForKind, Stmt, Var
from intrinlab.tir.expr import IndependentVar
from intrinlab.tir.rewrite import replace_variables
from intrinlab.tir.stmt import NOTHING, sequence

_IN_TURN = (ForKind.SERIAL, ForKind.UNROLLED)


class LoopNest:
    """The loops of `stage`. They compute the part `box` of its outputs, into `buffers`.

    The buffers hold that box alone, or with `in_place` the whole tensors.
    """

    def __init__(
        self,
        stage: Stage,
        body: Sequence[Expr],
        box: Sequence[Domain],
        buffers: Sequence[Buffer],
        in_place: bool,
    ) -> None:
        self.stage = stage
        self.buffers = buffers
        # Stages may share a reduction axis, so each gets loop variables of its own.
        self.variables = {axis: self._variable(axis) for axis in stage.leaf_axes}
        domains = dict(zip(stage.op.axis, box, strict=True))
        if isinstance(body[0], Reduce):
            domains |= body[0].domains
        extents = extents_of(stage.relations, domains)
        offsets, guards = offsets_of(stage.relations, extents, self.variables)
        for axis in stage.op.axis:  # a box may reach outside the tensor
            guards += [Guard(axis >= 0, "auto"), Guard(axis < axis.extent, "auto")]
        guards.append(Guard(store_condition(stage, extents), "guard"))

        # From here on, everything is in terms of the loop variables.
        values = values_of(domains, offsets)
        values = {**self.variables, **values}  # type: ignore[dict-item]
        self._indices = [values[axis] if in_place else offsets[axis] for axis in stage.op.axis]
        self._extents = {axis: replace_variables(x, values) for axis, x in extents.items()}
        self._guards = [Guard(replace_variables(g.condition, values), g.tail) for g in guards]
        for axis in stage.op.axis:  # past the guards, so a box of one row reads no further rows
            if extents[axis] is tir.const(1, "int64"):
                values[axis] = domains[axis].min
        self._body = [replace_variables(value, values) for value in _terms(body)]
        self._combiner = body[0].combiner if isinstance(body[0], Reduce) else None
        self._init = [replace_variables(value, values) for value in getattr(body[0], "init", ())]
        self._check_order()

    def _variable(self, axis: Axis) -> Var:
        """Only the turns of a reduction loop that run one after another share an element."""
        is_shared = axis.is_reduction and not self.stage.is_concurrent(axis)
        return Var(axis.name) if is_shared else IndependentVar(axis.name)

    def _check_order(self) -> None:
        name = self.stage.op.name
        later = set(self.variables.values())
        for axis in self.stage.leaf_axes:
            if not self._extents[axis].variables.isdisjoint(later):
                raise ScheduleError(
                    f"s[{name}]: the extent of {axis.name} depends on a loop that is not outside it"
                )
            later.remove(self.variables[axis])
            thread = self.stage.threads.get(axis)
            if thread is not None and thread.extent not in {None, self._extents[axis]}:
                raise ScheduleError(
                    f"s[{name}].bind: {thread.name} has {thread.extent} threads, "
                    f"but {axis.name} has extent {self._extents[axis]}"
                )

    def build(self) -> Stmt:
        axes = self.stage.leaf_axes
        if self._combiner is None:
            store = store_all(self.buffers, self._indices, self._body)
            return self._loops(axes, store, self._guards, "body")
        # The totals are reset just outside the outermost reduction loop.
        first = next(position for position, axis in enumerate(axes) if axis.is_reduction)
        cut = min(first, self._tensorized_position())
        outer, inner = axes[:cut], axes[cut:]
        inner_variables = {self.variables[axis] for axis in inner}
        inside = [g for g in self._guards if not g.condition.variables.isdisjoint(inner_variables)]
        outside = [guard for guard in self._guards if guard not in inside]
        return self._loops(outer, self._reduction(inner, inside), outside, None)

    def _reduction(self, axes: list[Axis], guards: list[Guard]) -> Stmt:
        assert self._combiner is not None
        update = self._update(self.buffers, self._indices)
        if held := self._held_totals(axes, guards):
            return self._reduction_in(*held, axes, guards)
        if self._init:  # a tensor intrinsic knows how to start only from the identity
            reset = self._each_element(axes, guards, self._init, None)
            return sequence([reset, self._loops(axes, update, guards, "update")])
        whole = self.stage.tensorized is not None and self.stage.tensorized[0] is axes[0]
        reset = self._each_element(
            axes, guards, self._combiner.identity, None if whole else "reset"
        )
        both = sequence([reset, self._loops(axes, update, guards, None if whole else "update")])
        return self._mark(both, "body") if whole else both

    def _held_totals(self, axes: list[Axis], guards: list[Guard]) -> tuple[HeldTotals, int] | None:
        """For a matrix instruction: its totals, and the first of `axes` that they stay through."""
        axis, thing = self.stage.tensorized or (None, None)
        pattern = thing.pattern if isinstance(thing, Instruction) and thing.threads == 1 else None
        if pattern is None or len(pattern.output_shape) != 2 or self.stage.is_factored:
            return None
        if len(self.buffers) > 1 or self.buffers[0].dtype.lanes > 1:
            return None
        last = next(position for position, each in enumerate(axes) if each is axis)
        tile = [x for x in axes[last:] if not x.is_reduction]
        lanes, terms = self._variables_of(tile), self._variables_of(axes, reductions=True)
        if len(tile) != 2 or any(
            lanes & g.condition.variables and terms & g.condition.variables for g in guards
        ):
            return None
        for cut in (x for x in range(last + 1) if axes[x].is_reduction or x == last):
            outputs = [x for x in axes[cut:] if not x.is_reduction]
            sizes = [self._extents[x] for x in outputs]
            if any(self.stage.kinds.get(x, ForKind.SERIAL) not in _IN_TURN for x in axes[cut:]):
                continue
            if not all(isinstance(size, tir.IntImm) and size.value > 0 for size in sizes):
                continue
            loops = {self.variables[x]: int(size) for x, size in zip(outputs, sizes, strict=True)}
            if any(int(size) % n for size, n in zip(sizes[-2:], pattern.output_shape, strict=True)):
                return None
            held = HeldTotals(self.buffers[0], loops, pattern.output_shape)
            if held.count <= MOST_RESULTS_HELD:
                return held, cut
        return None

    def _variables_of(self, axes: list[Axis], reductions: bool = False) -> set[Var]:
        return {self.variables[axis] for axis in axes if axis.is_reduction or not reductions}

    def _reduction_in(
        self, held: HeldTotals, cut: int, axes: list[Axis], guards: list[Guard]
    ) -> Stmt:
        assert self._combiner is not None
        outer, inner = axes[:cut], axes[cut:]
        inside = [g for g in guards if g.condition.variables & self._variables_of(inner)]
        (output,), (identity,) = self.buffers, self._combiner.identity
        if cut == 0 and not self._init:
            reset: Stmt = NOTHING
            start = [held.fill(held.registers, identity)]
        else:
            reset = self._each_element(axes, guards, self._init or [identity], "copy")
            copy_in = store_all([held.memory], held.at, [output[self._indices]])
            start = [
                held.fill(held.memory, identity),
                self._for_each_element(inner, inside, copy_in, "copy"),
                held.fill(held.registers, held.memory),
            ]
        # A quotient may be simplified by what a guard says, and then holds only under that guard.
        part = "hold" if held.is_one_call else "update"
        steps = [
            *start,
            self._loops(inner, self._update([held.registers], held.at), inside, part),
            held.fill(held.memory, held.registers),
            self._each_element(inner, inside, [held.memory[held.at]], "copy"),
        ]
        outside = [guard for guard in guards if guard not in inside]
        return sequence([reset, self._loops(outer, held.around(sequence(steps)), outside, None)])

    def _tensorized_position(self) -> int:
        tensorized = self.stage.tensorized
        return (
            self.stage.position("tensorize", tensorized[0]) if tensorized else len(self.variables)
        )

    def _mark(self, loops: Stmt, part: str) -> Stmt:
        assert self.stage.tensorized
        return tir.AttrStmt(self.stage.tensorized[1], "tensorize", part, loops)

    def _each_element(
        self, axes: list[Axis], guards: list[Guard], values: Sequence[Expr], part: str | None
    ) -> Stmt:
        store = store_all(self.buffers, self._indices, values)
        return self._for_each_element(axes, guards, store, part)

    def _for_each_element(
        self, axes: list[Axis], guards: list[Guard], store: Stmt, part: str | None
    ) -> Stmt:
        """Put `store` in those of the loops that are not reductions."""
        reduced = {self.variables[axis] for axis in axes if axis.is_reduction}
        guards = [guard for guard in guards if guard.condition.variables.isdisjoint(reduced)]
        return with_fresh_variables(self._loops(axes, store, guards, part, skip_reductions=True))

    def _update(self, totals: Sequence[Buffer], at: Sequence[Expr]) -> Stmt:
        assert self._combiner is not None
        *terms, condition = self._body
        # `rfactor` leaves the edge of its split as a condition, which full tiles can do without.
        tail = "auto" if self.stage.is_factored and not condition.reads_memory else None
        return tir.IfThenElse(condition, take_in(self._combiner, totals, at, terms), tail=tail)

    def _loops(
        self,
        axes: list[Axis],
        body: Stmt,
        guards: list[Guard],
        part: str | None,
        skip_reductions: bool = False,
    ) -> Stmt:
        """Wrap `body` in loops, with each guard as far out as its variables allow."""
        for axis in reversed(axes):
            if not (skip_reductions and axis.is_reduction):
                var = self.variables[axis]
                body = _guarded(body, [g for g in guards if var in g.condition.variables])
                guards = [g for g in guards if var not in g.condition.variables]
                kind = self.stage.kinds.get(axis, ForKind.SERIAL)
                tag = self.stage.threads[axis].tag if axis in self.stage.threads else ""
                body = tir.For(var, tir.const(0, "int64"), self._extents[axis], kind, body, tag)
            if part and self.stage.tensorized and self.stage.tensorized[0] is axis:
                body = self._mark(body, part)
        return _guarded(body, guards)


def _terms(body: Sequence[Expr]) -> list[Expr]:
    first = body[0]
    return [*first.source, first.condition] if isinstance(first, Reduce) else list(body)


def store_all(buffers: Sequence[Buffer], at: Sequence[Expr], values: Sequence[Expr]) -> Stmt:
    return sequence(
        tir.Store(buffer, value, buffer.array_indices(at))
        for buffer, value in zip(buffers, values, strict=True)
    )


def take_in(
    combiner: Combiner, totals: Sequence[Buffer], at: Sequence[Expr], terms: Sequence[Expr]
) -> Stmt:
    """Combine `terms` into the element `at` of `totals`."""
    values = combiner.apply([buffer[at] for buffer in totals], terms)
    if len(values) == 1:
        return store_all(totals, at, values)
    # Every new total is worked out before an old one is overwritten.
    names = [Var(f"next_{buffer.name}", buffer.dtype) for buffer in totals]
    update = store_all(totals, at, names)
    for name, value in reversed(list(zip(names, values, strict=True))):
        update = tir.LetStmt(name, value, update)
    return update


def _guarded(body: Stmt, guards: list[Guard]) -> Stmt:
    # A split's own guard goes outermost, so that it is the one that simplification keeps.
    for guard in reversed(guards):
        if guard.condition is tir.const(True):
            continue
        body = tir.IfThenElse(guard.condition, body, tail=guard.tail)
    return body


def with_fresh_variables(nest: Stmt) -> Stmt:
    """Rename a nest's loops, so that compute_at finds only the loops that do the reduction."""

    def rename(loop: Stmt) -> Stmt | None:
        if not isinstance(loop, tir.For):
            return None
        fresh = IndependentVar(loop.loop_var.name)
        body = replace_variables(loop.body, {loop.loop_var: fresh})
        return tir.For(fresh, loop.min, loop.extent, loop.kind, body, loop.thread)

    return tir.rewrite.rewrite(nest, rename)
