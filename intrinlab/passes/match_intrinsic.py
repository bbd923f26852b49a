"""Matches a loop nest against the computation that a tensor intrinsic declares."""

from __future__ import annotations

from dataclasses import dataclass, field

from intrinlab import tir
from intrinlab.arith.linear import linear_form
from intrinlab.arith.simplifier import Simplifier
from intrinlab.isa.pattern import COMMUTATIVE, MismatchError
from intrinlab.te.reduction import Reduce
from intrinlab.te.tensor_intrin import TensorIntrin
from intrinlab.tir import Buffer, Expr, IntImm, Stmt, Var
from intrinlab.tir.rewrite import replace_variables


@dataclass(frozen=True, eq=False)
class Nest:
    """Loops around one store, and the guards of partial tiles among them."""

    loops: tuple[tir.For, ...]
    guards: tuple[tir.IfThenElse, ...]
    store: tir.Store

    @staticmethod
    def of(stmt: Stmt, any_guard: bool = False) -> Nest:
        loops, guards = [], []
        while not isinstance(stmt, tir.Store):
            if isinstance(stmt, tir.For):
                loops.append(stmt)
                stmt = stmt.body
            elif (
                isinstance(stmt, tir.IfThenElse) and (stmt.tail or any_guard) and not stmt.else_case
            ):
                guards.append(stmt)
                stmt = stmt.then_case
            else:
                raise MismatchError(
                    "the loops hold more than one plain store",
                    "move any condition into the formula, and give each output its own te.compute",
                )
        return Nest(tuple(loops), tuple(guards), stmt)


@dataclass
class Match:
    """Where each of the intrinsic's buffers starts in a real one, and its variables' values."""

    places: dict[Buffer, tuple[Buffer, Expr]] = field(default_factory=dict)
    values: dict[Var, Expr] = field(default_factory=dict)

    def copy(self) -> Match:
        return Match(dict(self.places), dict(self.values))


def pattern_of(intrin: TensorIntrin, part: str) -> Stmt:
    """Return the loops that `intrin` stands for when it resets, or when it does its work."""
    op, output = intrin.op, intrin.op.outputs[0]
    value, axes = op.body[0], op.axis
    if isinstance(value, Reduce) and part == "reset":
        value = value.combiner.identity[0]
    elif isinstance(value, Reduce):
        if not tir.operators.constant_value(value.condition):
            raise MismatchError("the intrinsic's reduction has a condition", "leave out `where=`")
        value, axes = value.combiner.apply([output(*axes)], value.source)[0], axes + op.reduce_axis
    nest: Stmt = tir.Store(output, value, output.array_indices(op.axis))
    for axis in reversed(axes):
        nest = tir.For(axis, axis.min, axis.extent, tir.ForKind.SERIAL, nest)
    return nest


class Matcher:
    def __init__(self, intrin: TensorIntrin, pattern: Nest, found: Nest, scope: Simplifier) -> None:
        self.intrin, self.found = intrin, found
        self.variables = [loop.loop_var for loop in found.loops]
        self.scope = scope
        for loop in found.loops:
            self.scope = self.scope.in_loop(loop.loop_var, loop.min, loop.extent)
        self.start = Match()
        axes = self._pair_loops(pattern)
        self.store = replace_variables(pattern.store, axes)
        self.unknowns = self.store.variables - set(self.variables)

    def _pair_loops(self, pattern: Nest) -> dict[Var, Expr]:
        """Pair output loops with output loops and reductions with reductions, in order."""
        axes: dict[Var, Expr] = {loop.loop_var: loop.min for loop in pattern.loops}
        wanted, present = loop_groups(pattern), loop_groups(self.found)
        for label, expected, actual in zip(("output", "reduction"), wanted, present, strict=True):
            if len(expected) != len(actual):
                raise MismatchError(
                    f"expected {describe_loops(expected, label)}, "
                    f"found {describe_loops(actual, label)}",
                    "split each axis by the intrinsic's extent, reorder the inner parts to the "
                    "end, and tensorize the first of them",
                )
            for want, have in zip(expected, actual, strict=True):
                if isinstance(want.extent, Var):
                    self.start.values.setdefault(want.extent, have.extent)
                extent = replace_variables(want.extent, self.start.values)
                name = have.loop_var.name
                if not self.scope.can_prove(extent == have.extent):
                    raise MismatchError(
                        f"expected extent {extent} for {name}, found {have.extent}",
                        f"split with factor={extent} to make the loop {name}",
                    )
                axes[want.loop_var] = have.loop_var - have.min + want.min
        return axes

    def match(self) -> Match:
        match = self._place(self.store, self.found.store, self.start)
        return self._value(self.scope.simplify(self.store.value), self.found.store.value, match)

    def _value(self, want: Expr, have: Expr, match: Match) -> Match:
        if want.dtype != have.dtype:
            raise MismatchError(
                f"expected a value of {want.dtype}, found `{have}` of {have.dtype}",
                "give the tensors the intrinsic's dtypes, and convert with astype where it does",
            )
        if isinstance(want, tir.Load) and isinstance(have, tir.Load):
            return self._place(want, have, match)
        if want in self.unknowns and have.variables.isdisjoint(self.variables):
            match = match.copy()
            want = match.values.setdefault(want, have)  # type: ignore[arg-type]
        if want is have:
            return match
        if not want.children or _operation(want) != _operation(have):
            raise MismatchError(
                f"expected `{want}`, found `{have}`",
                "write the formula as the intrinsic does, and move the rest to another te.compute",
            )
        try:
            return self._operands(want, have.children, match)
        except MismatchError as first:
            if not isinstance(want, COMMUTATIVE):
                raise
            try:
                return self._operands(want, have.children[::-1], match)
            except MismatchError as second:
                # A layout complaint means that the operands were paired correctly.
                better = "apart" in second.difference and "apart" not in first.difference
                raise (second if better else first) from None

    def _operands(self, want: Expr, operands: tuple[object, ...], match: Match) -> Match:
        for expected, actual in zip(want.children, operands, strict=True):
            match = self._value(expected, actual, match)  # type: ignore[arg-type]
        return match

    def _place(self, want: tir.Load | tir.Store, have: tir.Load | tir.Store, match: Match) -> Match:
        buffer, name = self.intrin.buffers[want.buffer], have.buffer.name  # type: ignore[index]
        if buffer.dtype != have.buffer.dtype:
            raise MismatchError(
                f"expected {name} to hold {buffer.dtype}, found {have.buffer.dtype}",
                "choose an intrinsic for these dtypes",
            )
        actual = self._steps(have.offset, name)
        match = match.copy()
        for index, stride in zip(want.indices, buffer.strides, strict=True):
            if isinstance(stride, Var) and stride not in match.values:
                moves = [i for i, step in enumerate(self._steps(index, name)[:-1]) if step is _ONE]
                match.values[stride] = actual[moves[0]] if moves else _ONE
        expected = self._steps(
            replace_variables(buffer.offset_of(want.indices), match.values), name
        )
        for var, wanted, present in zip(self.variables, expected, actual, strict=False):
            if not self.scope.can_prove(wanted == present):
                raise MismatchError(
                    f"expected the elements of {name} along {var.name} to be {wanted} apart, "
                    f"found them {present} apart",
                    f"pack {name} in a te.compute so that they are, or, if the intrinsic's code "
                    f"allows any distance, give {buffer.name} a te.var as that stride in binds=",
                )
        place = have.buffer, self.scope.simplify(actual[-1] - expected[-1])
        known = match.places.setdefault(buffer, place)
        if known[0] is not place[0] or known[1] is not place[1]:
            raise MismatchError(
                f"expected each use of {buffer.name} to be one tile, found another tile of {name}",
                "give the intrinsic a placeholder for each",
            )
        return match

    def _steps(self, offset: Expr, name: str) -> list[Expr]:
        scalar = self.scope.simplify(offset[0] if isinstance(offset, tir.Ramp) else offset)
        form = linear_form(scalar, self.variables, self.scope) if scalar.dtype.lanes == 1 else None
        if form is None:
            raise MismatchError(
                f"the elements of {name}, at `{scalar}`, are not evenly apart",
                "split so that each division in the index comes out whole within the tile",
            )
        return form


_ONE = tir.const(1, "int64")


def _operation(value: Expr) -> tuple[object, ...]:
    details = [getattr(value, name, None) for name in ("op", "lanes")]
    lanes = value.indices if isinstance(value, tir.Shuffle) else None
    return type(value), len(value.children), lanes, *details


def loop_groups(nest: Nest) -> tuple[list[tir.For], list[tir.For]]:
    """The loops over the output and the reduction loops, without those that run once."""
    used = frozenset().union(*(index.variables for index in nest.store.indices))
    loops = [
        loop for loop in nest.loops if not (isinstance(loop.extent, IntImm) and loop.extent == 1)
    ]
    return [x for x in loops if x.loop_var in used], [x for x in loops if x.loop_var not in used]


def describe_loops(loops: list[tir.For], label: str) -> str:
    extents = " × ".join(str(loop.extent) for loop in loops)
    return f"{label} loops of {extents}" if loops else f"no {label} loop"
