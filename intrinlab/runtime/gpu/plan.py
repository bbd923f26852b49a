"""Turns the host's part of a GPU kernel into a function that writes down the launches to make.

    T: float32[n] = allocate()                    plan[1] = max(plan[1], 4 * n)
    for b in thread('blockIdx.x', n // 64):  ->   if n // 64 > 0:
        for t in thread('threadIdx.x', 64):           at = plan[0]
            T[b * 64 + t] = alpha                     plan[at:] = 0, n // 64, 1, 1, 64, 1, 1, alpha
                                                      plan[0] = at + 8

That function is compiled for this CPU, so a call interprets nothing, whatever its scalars are, and
every check of the host's comes before the first launch.

A plan starts with its length and the bytes of each temporary. A launch is its entry's number, six
extents, and the bits of each scalar that it takes. What does not fit in `plan` is only counted.
Where an entry's assumptions fail, the number is that of its twin, among those that assume nothing.
"""

from __future__ import annotations

from typing import Any

from intrinlab import tir
from intrinlab.backends.abi import byte_count, out_of_memory
from intrinlab.backends.c.devices import DeviceCode
from intrinlab.errors import CompileError
from intrinlab.tir import Buffer, Expr, Stmt, Var
from intrinlab.tir.launch import Launch
from intrinlab.tir.rewrite import allocated_buffers, find, map_children
from intrinlab.tir.stmt import sequence

EXTENTS = [f"{level}Idx.{axis}" for level in ("block", "thread") for axis in "xyz"]
_MOST_WORDS = 2**24


def temporaries(code: DeviceCode) -> list[Buffer]:
    """The buffers that are allocated outside the launches."""
    inside = {buffer for launch in code.entries for buffer in allocated_buffers(launch)}
    allocated = dict.fromkeys(x.buffer for x in find(code.function.body, tir.Allocate))
    return [buffer for buffer in allocated if buffer not in inside]


def planner_of(code: DeviceCode) -> tir.Function:
    """It takes the plan, and then the kernel's scalars and its sizes."""
    function = code.function
    capacity = tir.SizeVar("capacity")
    plan = tir.decl_buffer((capacity,), "uint64", "plan")
    places = {buffer: 1 + number for number, buffer in enumerate(temporaries(code))}
    numbers = {launch: number for number, launch in enumerate(code.entries)}

    def write(position: Any, value: Any) -> Stmt:
        return tir.Store(
            plan, _bits(tir.const(value, "int64") if type(value) is int else value), (position,)
        )

    def note(launch: Launch) -> Stmt:
        extents = {loop.thread: loop.extent for loop in launch.loops}
        scalars = [x for x in code.entries[launch].params if isinstance(x, Var)]
        for vector in (x for x in scalars if x.dtype.lanes > 1):
            raise CompileError(f"{vector.name} is a vector, so compute it inside the launch")
        first = tir.const(numbers[launch], "int64")
        number = tir.select(code.entries[launch].assumed, first, first + len(numbers))
        words = [number, *(extents.get(tag, 1) for tag in EXTENTS), *scalars]
        at = Var("at")
        end = at + len(words)
        steps = [
            tir.Assert(
                end <= _MOST_WORDS, "it makes too many launches: the limit is about a million"
            ),
            tir.IfThenElse(
                end <= capacity, sequence([write(at + n, x) for n, x in enumerate(words)])
            ),
            write(0, end),
        ]
        has_work = tir.all(*(extent > 0 for extent in extents.values()))
        return tir.IfThenElse(has_work, tir.LetStmt(at, plan[0].astype("int64"), sequence(steps)))

    def visit(node: Any) -> Any:
        if isinstance(node, Launch):
            return note(node)
        if isinstance(node, tir.Allocate):
            size, is_possible = byte_count(node.buffer)
            place = places[node.buffer]
            check = tir.Assert(is_possible, out_of_memory(node.buffer))
            return sequence(
                [check, write(place, tir.max(plan[place], _bits(size))), visit(node.body)]
            )
        if isinstance(node, tir.For):  # launches are made one after another
            node = tir.For(node.loop_var, node.min, node.extent, tir.ForKind.SERIAL, node.body)
        return map_children(node, visit) if isinstance(node, Stmt) else node

    start = [write(0, 1 + len(places)), *(write(place, 0) for place in places.values())]
    scalars = [param for param in function.params if isinstance(param, Var)]
    body = sequence([*start, visit(function.body)])
    return tir.Function("plan", (plan, *scalars, *function.sizes), body)


def _bits(value: Expr) -> Expr:
    """The value's own bytes, and zeros above them."""
    if value.dtype.kind != "bool":
        value = tir.reinterpret(f"uint{value.dtype.bits}", value)
    return value.astype("uint64")
