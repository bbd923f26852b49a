"""Finds where a tensor intrinsic's operands lie in the real buffers, and moves its code there."""

from __future__ import annotations

from typing import Any

from intrinlab import tir
from intrinlab.arith.accesses import size_conditions
from intrinlab.arith.lanes import LaneView
from intrinlab.arith.linear import linear_form
from intrinlab.arith.scopes import loop_scope
from intrinlab.arith.simplifier import Simplifier
from intrinlab.errors import CompileError
from intrinlab.isa.matcher import (
    LayoutMismatchError,
    MismatchError,
    Nest,
    describe_loops,
    match_formula,
    mismatch,
)
from intrinlab.te.tensor_intrin import TensorIntrin, relocate
from intrinlab.tir import Buffer, Expr, Stmt, Var
from intrinlab.tir.rewrite import replace_variables

# A value for each of the intrinsic's variables, and for each buffer a real one and a start in it.
Bindings = dict[Any, Any]

_ONE = tir.const(1, "int64")


class Placement:
    """Matches `found` against `pattern`, or raises `MismatchError`."""

    def __init__(self, intrin: TensorIntrin, pattern: Nest, found: Nest, scope: Simplifier) -> None:
        self.intrin = intrin
        self.found = found
        self.variables = [loop.loop_var for loop in found.loops]
        self.scope = loop_scope(scope, found.loops)
        axes, sizes = self._pair_loops(pattern)
        store = replace_variables(pattern.store, axes)
        self.unknowns = pattern.store.variables - set(axes)
        placed = self._place(store, found.store, sizes)
        value = self.scope.simplify(store.value)
        self.bindings = match_formula(value, found.store.value, self._bind, placed)

    def code(self, part: str) -> Stmt:
        if (code := getattr(self.intrin, part)) is None:
            raise MismatchError(
                f"the loops need the intrinsic's {part}, and it has none",
                "return (body, reset, update) from its function, since a reduction loop outside "
                "the tensorized axis adds to the output again and again",
            )
        values = {key: value for key, value in self.bindings.items() if isinstance(key, Var)}
        places = {key: value for key, value in self.bindings.items() if isinstance(key, Buffer)}
        for access, _, _, holds in size_conditions(code, tir.Function("", tuple(values), code)):
            if replace_variables(holds, values) is tir.const(False):
                raise CompileError(
                    f"cannot tensorize with {self.intrin.name}: `{access}` reaches outside "
                    f"`{access.buffer}`"
                )
        return relocate(code, places, values)

    def _pair_loops(self, pattern: Nest) -> tuple[dict[Var, Expr], Bindings]:
        """Pair output loops with output loops and reductions with reductions, in order."""
        axes: dict[Var, Expr] = {loop.loop_var: loop.min for loop in pattern.loops}
        sizes: Bindings = {}
        for label, expected, actual in [
            ("output", pattern.outputs, self.found.outputs),
            ("reduction", pattern.reductions, self.found.reductions),
        ]:
            # A loop of any length may be one of a single turn, which does not count.
            spare = [loop for loop in expected if isinstance(loop.extent, Var)]
            for loop in spare[: max(len(expected) - len(actual), 0)]:
                if sizes.setdefault(loop.extent, _ONE) is _ONE:
                    expected.remove(loop)
            if len(expected) != len(actual):
                raise MismatchError(
                    f"expected {describe_loops(expected, label)}, "
                    f"found {describe_loops(actual, label)}",
                    "split each axis by the intrinsic's extent, reorder the inner parts to the "
                    "end, and tensorize the first of them",
                )
            for want, have in zip(expected, actual, strict=True):
                if isinstance(want.extent, Var) and self._is_fixed(have.extent):
                    sizes.setdefault(want.extent, have.extent)
                extent = replace_variables(want.extent, sizes)
                name = have.loop_var.name
                if not self.scope.can_prove(extent == have.extent):
                    raise MismatchError(
                        f"expected extent {extent} for {name}, found {have.extent}",
                        f"split with factor={extent} to make the loop {name}",
                    )
                axes[want.loop_var] = have.loop_var - have.min + want.min
        return axes, sizes

    def _is_fixed(self, value: Expr) -> bool:
        return value.variables.isdisjoint(self.variables)

    def _bind(self, want: Expr, have: Expr, bound: Bindings) -> Bindings:
        if isinstance(want, tir.Load) and isinstance(have, tir.Load):
            return self._place(want, have, bound)
        if want in self.unknowns and want.dtype == have.dtype and self._is_fixed(have):
            bound = {want: have} | bound
        if bound.get(want, want) is not have:
            raise mismatch(want, have)
        return bound

    def _place(self, want: Any, have: Any, bound: Bindings) -> Bindings:
        """Bind the buffer of the load or store `want` to the tile that `have` walks."""
        buffer = self.intrin.buffers[want.buffer]
        name = have.buffer.name
        if buffer.dtype != have.buffer.dtype or want.offset.dtype != have.offset.dtype:
            raise MismatchError(
                f"expected {name} to hold {buffer.dtype}, found {have.buffer.dtype}",
                "choose an intrinsic for these dtypes",
            )
        if (want.buffer is self.intrin.op.outputs[0]) != (have.buffer is self.found.store.buffer):
            raise mismatch(want, have)
        if want.predicate is not None and have.predicate is not None:
            bound = match_formula(want.predicate, have.predicate, self._bind, bound)
        elif want.predicate is not have.predicate:
            raise mismatch(want, have)
        view = LaneView(self.scope, have.offset.dtype.lanes)
        moving = [*self.variables, view.lane]

        def steps(offset: Expr) -> list[Expr] | None:
            return linear_form(view.scope.simplify(view.scalar(offset)), moving, view.scope)

        bound = dict(bound)
        actual = steps(have.offset)
        real_strides = [*[_ONE] * len(buffer.strides), *have.buffer.strides][-len(buffer.strides) :]
        for index, stride, real in zip(want.indices, buffer.strides, real_strides, strict=False):
            if isinstance(stride, Var) and stride not in bound:
                along = [x for x, step in enumerate((steps(index) or [])[:-1]) if step is _ONE]
                bound[stride] = actual[along[0]] if actual and along else real
        values = {key: value for key, value in bound.items() if isinstance(key, Var)}
        offset = replace_variables(
            want.offset if want.flat else buffer.offset_of(want.indices), values
        )
        gap = steps(view.scalar(have.offset) - view.scalar(offset))
        if gap is None or not all(self.scope.can_prove(step == 0) for step in gap[:-1]):
            raise self._other_layout(have, buffer, steps(offset), actual)
        known = bound.setdefault(buffer, (have.buffer, gap[-1]))
        if known[0] is not have.buffer or known[1] is not gap[-1]:
            raise MismatchError(
                f"expected each use of {buffer.name} to be one tile, found another tile of {name}",
                "give the intrinsic a placeholder for each",
            )
        return bound

    def _other_layout(
        self, have: Any, buffer: Buffer, expected: list[Expr] | None, actual: list[Expr] | None
    ) -> MismatchError:
        name = have.buffer.name
        for var, wanted, present in zip(self.variables, expected or (), actual or (), strict=False):
            if not self.scope.can_prove(wanted == present):
                return LayoutMismatchError(
                    f"expected the elements of {name} along {var.name} to be {wanted} apart, "
                    f"found them {present} apart",
                    f"pack {name} in a te.compute so that they are, or, if the intrinsic's code "
                    f"allows any distance, give {buffer.name} a te.var as that stride in binds=",
                )
        return LayoutMismatchError(
            f"the elements of {name}, at `{have.offset}`, do not lie as those of {buffer.name} do",
            "split so that each division in the index comes out whole within the tile",
        )
