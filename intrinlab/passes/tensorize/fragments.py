"""Deals a matrix of totals out to the threads of a warp, as a warp instruction holds it.

    C: int32[16, 8] = allocate()              C: int32[1, 1, 4] = allocate()
    ...                                       ...
    for i in range(16):                  ->   for t in thread('threadIdx.x', 32):
        for j in range(8):                        for v in range(4):
            D[i, j] = C[i, j]                         D[t // 4 + v // 2 * 8, ...] = C[0, 0, v]

The thread that holds an element does all that is done with it, so no barrier is needed. Totals that
were a thread's own shrink to its share, which is called a fragment.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from intrinlab import tir
from intrinlab.arith.bounds import constant_ceiling
from intrinlab.arith.scopes import loop_scope
from intrinlab.arith.simplifier import Simplifier
from intrinlab.isa.matcher import MismatchError, Nest
from intrinlab.tir import Buffer, Expr, ForKind, Stmt, Var
from intrinlab.tir.buffer import Access
from intrinlab.tir.expr import IndependentVar
from intrinlab.tir.launch import WARP, nest
from intrinlab.tir.rewrite import find, rebuild, replace_variables, rewrite
from intrinlab.tir.stmt import NOTHING

ZERO = tir.const(0, "int64")


def empty_loop(var: Var, extent: Any, kind: ForKind = ForKind.SERIAL) -> tir.For:
    tag = "threadIdx.x" if kind is ForKind.THREAD_BINDING else ""
    return tir.For(var, ZERO, ZERO + extent, kind, NOTHING, tag)


def over_a_warp() -> tir.For:
    return empty_loop(IndependentVar("thread"), WARP, ForKind.THREAD_BINDING)


def by_bits(numbers: np.ndarray, position: Any) -> Expr:
    """A formula for `numbers[position]`, if each bit of the position adds an amount of its own."""
    steps = [int(numbers[1 << bit] - numbers[0]) for bit in range(len(numbers).bit_length() - 1)]
    formula = ZERO + int(numbers[0])
    expected = np.full(1, numbers[0])
    first = 0
    for bit, step in enumerate(steps):
        expected = np.concatenate([expected, expected + step])
        if steps[bit + 1 : bit + 2] != [2 * step]:  # the end of a field of bits
            formula += (ZERO + position) // 2**first % 2 ** (bit + 1 - first) * steps[first]
            first = bit + 1
    if not np.array_equal(expected, numbers):
        raise MismatchError("its threads hold their elements in no order that bits can tell")
    return formula


class Layout:
    """Which elements of a matrix each thread holds, from the table of the lane that has each.

    A thread's `values` come in `groups` of `run`, which lie side by side in a row.
    """

    def __init__(self, lanes: np.ndarray) -> None:
        if sorted(lanes.ravel()) != list(range(lanes.size)) or lanes.size % WARP:
            raise MismatchError("its threads do not each hold an equal part of a matrix")
        self.shape = lanes.shape
        self.values = lanes.size // WARP
        places = np.unravel_index(lanes.argsort(axis=None), lanes.shape)
        self.tables = [axis.reshape(WARP, self.values) for axis in places]
        if any((x != x[:, :1] + x[:1] - x[0, 0]).any() for x in self.tables):
            raise MismatchError("its threads hold their elements in different orders")
        self.run = 1
        while self.values % (2 * self.run) == 0 and self._goes_along_a_row(self.run):
            self.run *= 2
        self.groups = self.values // self.run

    def _goes_along_a_row(self, value: int) -> bool:
        *others, last = (table[0, value] - table[0, 0] for table in self.tables)
        return last == value and not any(others)

    def place(self, thread: Expr, group: Any, along: Any) -> list[Expr]:
        """The indices of one of a thread's elements."""
        *others, last = (
            by_bits(x[:, 0], thread) + by_bits(x[0, :: self.run] - x[0, 0], group)
            for x in self.tables
        )
        return [*others, last + along]


class Totals:
    """`axes` are those of `buffer` along which the axes of the instruction's result lie."""

    def __init__(self, buffer: Buffer, axes: list[int], layout: Layout, is_private: bool) -> None:
        self.buffer = buffer
        self.axes = axes
        self.layout = layout
        self.fragment = None
        if is_private:
            shape = list(buffer.shape)
            for axis, size in zip(axes, layout.shape, strict=True):
                shape[axis] = (shape[axis] + (size - 1)) // size
            self.fragment = Buffer(
                [*shape, layout.values], buffer.dtype, buffer.name, scope="local"
            )

    def held(self, access: Any, value: Expr) -> Any:
        """The same access, by the thread whose `value` that element is."""
        if self.fragment is None:
            return access
        indices = list(access.indices)
        for axis, size in zip(self.axes, self.layout.shape, strict=True):
            indices[axis] //= size
        return rebuild(access, buffer=self.fragment, indices=(*indices, value))

    def loops_of(self, access: Access, loops: Any, scope: Simplifier) -> list[tir.For]:
        """The loop that walks each axis, in steps of one from the start of a tile."""
        found = []
        for axis, size in zip(self.axes, self.layout.shape, strict=True):
            index = access.indices[axis] if not access.flat else ZERO
            walking = [x for x in loops if _walks(index, x.loop_var, scope)]
            start = index - walking[-1].loop_var + walking[-1].min if walking else None
            if start is None or scope.simplify(start % size) is not ZERO:
                raise MismatchError(
                    f"no loop walks whole tiles of {size} along axis {axis} of {self.buffer.name}",
                    f"split every stage that uses {self.buffer.name} by multiples of its tile",
                )
            found.append(walking[-1])
        return found

    def deal(self, found: Nest, scope: Simplifier) -> Stmt:
        """Give each turn of a nest to the thread that holds its element."""
        store = found.store
        inner = loop_scope(scope, found.loops)
        parts = [store, *(guard.condition for guard in found.guards)]
        accesses = [x for part in parts for x in find(part, Access) if x.buffer is self.buffer]
        walking = self.loops_of(accesses[0], found.loops, inner)
        self._check_independent(found, accesses, [loop.loop_var for loop in walking], inner)

        threads = over_a_warp()
        group = empty_loop(Var("group"), self.layout.groups)
        along = empty_loop(IndependentVar("along"), self.layout.run, ForKind.VECTORIZED)
        place = self.layout.place(threads.loop_var, group.loop_var, along.loop_var)
        tiles = []
        turns = {}
        tests = []
        for loop, size, offset in zip(walking, self.layout.shape, place, strict=True):
            count = scope.simplify((loop.extent + (size - 1)) // size)
            tiles.append(empty_loop(Var("tile"), constant_ceiling(count, inner) or count))
            turns[loop.loop_var] = loop.min + tiles[-1].loop_var * size + offset
            tests.append(loop.loop_var < loop.min + loop.extent)
        body: Stmt = store
        for condition in reversed([*tests, *(guard.condition for guard in found.guards)]):
            body = tir.IfThenElse(condition, body)
        value = group.loop_var * self.layout.run + along.loop_var

        def own(node: Any) -> Any:
            is_total = isinstance(node, Access) and node.buffer is self.buffer
            return self.held(node, value) if is_total else None

        body = replace_variables(rewrite(body, own), turns)
        others = [rebuild(x, kind=ForKind.SERIAL) for x in found.loops if x not in walking]
        return nest([threads, *others, *tiles, group, along], body)

    def _check_independent(
        self, found: Nest, accesses: list[Any], moving: list[Var], scope: Simplifier
    ) -> None:
        """Each turn must touch one total, and write an element that nothing else uses."""
        store = found.store
        parts = [store, *(guard.condition for guard in found.guards)]
        of_target = [x for part in parts for x in find(part, Access) if x.buffer is store.buffer]
        written = [x for x in store.indices if not x.variables.isdisjoint(moving)]
        is_plain = (
            len({access.indices for access in accesses}) == 1
            and (store.buffer is self.buffer or len(of_target) == 1)
            and not store.has_effects
            and store.value.dtype.lanes == 1
            and all(x.variables.isdisjoint(moving) for x in _ranges(found))
            and all(len(x.variables & set(moving)) == 1 for x in written)
            and all(any(_walks(x, var, scope) for x in written) for var in moving)
        )
        if not is_plain:
            raise MismatchError(
                f"{self.buffer.name} is spread over a warp, and this is not element by element",
                f"store {self.buffer.name} as it is, and give the rest a launch of its own",
            )


def _ranges(found: Nest) -> list[Expr]:
    return [end for loop in found.loops for end in (loop.min, loop.extent)]


def _walks(index: Expr, var: Var, scope: Simplifier) -> bool:
    return index.dtype.lanes == 1 and var not in scope.simplify(index - var).variables
