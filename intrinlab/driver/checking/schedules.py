"""Turns a scheduled kernel into experiments: itself on each engine, against its definition."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from intrinlab import isa, te, tir
from intrinlab.driver.build import make_pipeline
from intrinlab.driver.checking.search import Experiment, Inputs
from intrinlab.driver.program import BuiltProgram
from intrinlab.errors import ArgumentValueError, Error, KernelError
from intrinlab.runtime.kernel import Kernel
from intrinlab.targets.target import Target
from intrinlab.tir import Buffer, Var
from intrinlab.tir.buffer import Access
from intrinlab.tir.printer import Names
from intrinlab.tir.rewrite import find, replace_variables

Sizes = dict[Var, tir.Expr]

_RAGGED = (0, 1, 2, 3, 5, 7, 8, 13, 17)
_SETS_OF_SIZES = 12
# Rough seconds for a call, and for each statement, to share out the trials without a clock.
_COSTS = {"interpreter": (1e-3, 3e-4), "emulator": (5e-2, 1e-6)}
_COMPILED_COSTS = (1e-3, 5e-9)
_SECONDS_FOR_AN_ENGINE = 2
_LONGEST_CALL = 10


def of_kernel(kernel: Kernel, trials: int, seed: int) -> Iterator[Experiment]:
    program = kernel.program
    if not isinstance(program, BuiltProgram) or not program.is_scheduled:
        raise ArgumentValueError(
            f"thing is the kernel {kernel.name}, which was not built from a schedule, so it has no "
            'definition: build it with engine="interpreter" to have its accesses checked'
        )
    function, definition = program.pipeline.function, _definition(program)
    sets = _sets_of_sizes(function, definition, seed)
    for label, scheduled in _on_each_engine(kernel, program):
        start, each = _COSTS.get(scheduled.engine, _COMPILED_COSTS)
        left: float = _SECONDS_FOR_AN_ENGINE
        for position, sizes in enumerate(sets):
            seconds = start + each * _statements(function.body, sizes)
            is_owed = position == 0 and scheduled.engine != "interpreter"
            if seconds > (math.inf if is_owed else _LONGEST_CALL if position == 0 else left):
                break
            share = int(left / seconds / (len(sets) - position))
            count = max(min(share, trials // len(sets)), 2 if seconds < 1 else 1)
            left -= count * seconds
            given = ", ".join(f"{var.name} = {value}" for var, value in sizes.items())
            where = f"{label}, with {given}" if given else label
            for output in (x for x in function.buffers if x in function.outputs):
                experiment = _experiment(definition, scheduled, function, sizes, output)
                yield dataclasses.replace(
                    experiment,
                    label=f"in {output.name}, {where}",
                    engine=label,
                    trials=count,
                    shrinks=int(_LONGEST_CALL / seconds),
                )


def _definition(program: BuiltProgram) -> Kernel:
    """The same tensors in plain loops, under the same rules."""
    old = program.pipeline
    params = old.function.params
    target = old.target if old.target.kind == "llvm" else Target("native")
    plain = te.create_schedule([x for x in params if x in old.function.outputs])
    pipeline = make_pipeline(plain, params, target, old.function.name, (), True, old.tables.copy())
    engine = "native" if target.runs_here else "portable"
    return BuiltProgram(pipeline, True, engine, program.externs, False, False).kernel()


def _on_each_engine(kernel: Kernel, program: BuiltProgram) -> Iterator[tuple[str, Kernel]]:
    target = kernel.target
    calls = find(kernel.lowered.function.body, tir.Call)
    instructions = [call.op for call in calls if isinstance(call.op, isa.Instruction)]
    can_run = {
        "native": target.runs_here,
        "portable": target.is_gpu or bool(instructions),
        "emulator": target.can_be_emulated and all(map(target.emulates, instructions)),
        "interpreter": True,
    }
    others = {
        f"on the engine {engine}": dataclasses.replace(program, engine=engine)
        for engine, is_here in can_run.items()
        if is_here and engine != kernel.engine
    }
    yield f"on the engine {kernel.engine}", kernel
    for label, other in others.items():
        try:
            yield label, other.kernel()
        except Error:  # it lacks a package, or does not know an intrinsic; the report omits it
            continue


def _statements(stmt: Any, values: Sizes) -> int:
    """About how many run. Each loop's variable counts as its last value, and data as 8."""
    if not isinstance(stmt, tir.For):
        return sum(_statements(x, values) for x in stmt.children if isinstance(x, tir.Stmt)) or 1
    extent = replace_variables(stmt.extent, values)
    turns = max(extent.value, 1) if isinstance(extent, tir.IntImm) else 8
    last = tir.const(turns - 1, "int64")
    return turns * _statements(stmt.body, values | {stmt.loop_var: last})


def _steering(function: tir.Function) -> list[tir.Expr]:
    """The indices and loop ranges, in which a wild value would only be out of bounds."""
    indices = [x for access in find(function.body, Access) for x in access.indices]
    return indices + [x for loop in find(function.body, tir.For) for x in (loop.min, loop.extent)]


def _sets_of_sizes(function: tir.Function, definition: Kernel, seed: int) -> list[Sizes]:
    """Values around the schedule's own tile sizes that the definition accepts, smallest first."""
    shapes = [size for buffer in function.buffers for size in buffer.shape]
    used = frozenset().union(*(x.variables for x in (*shapes, *_steering(function))))
    scalars = [x for x in function.params if isinstance(x, Var) and x in used]
    variables = [*function.sizes, *(x for x in scalars if x.dtype.is_integer)]
    tiles = {x.value for size in _steering(function) for x in find(size, tir.IntImm)}
    edges = [n for tile in sorted(tiles) if 1 < tile <= 1024 for n in (tile + 1, 2 * tile - 1)]
    rng = np.random.default_rng(seed)
    found: dict[tuple[tir.Expr, ...], Sizes] = {}
    for attempt in range(10 * _SETS_OF_SIZES if variables else 1):
        numbers = rng.choice([*_RAGGED, *edges] if attempt % 2 else _RAGGED, len(variables))
        if attempt % 3 == 2:  # some definitions need equal sizes
            numbers[:] = numbers[0]
        if attempt >= 3 * _SETS_OF_SIZES and not any(
            _computes(function, x) for x in found.values()
        ):
            numbers *= rng.choice([1, 1000], len(variables))  # some need an input much the larger
        sizes = {
            var: tir.const(min(max(number, var in set(scalars)), var.dtype.limits[1]), var.dtype)
            for var, number in zip(variables, map(int, numbers), strict=True)
        }
        is_quick = not found or _statements(function.body, sizes) < 10**7
        is_wanted = len(found) < (_SETS_OF_SIZES if _computes(function, sizes) else 3)
        if is_wanted and is_quick and _accepts(definition, function, sizes):
            found[tuple(sizes.values())] = sizes
    return sorted(found.values(), key=functools.partial(_statements, function.body))


def _computes(function: tir.Function, sizes: Sizes) -> bool:
    """Whether some output has an element."""
    shapes = (output.shape for output in function.outputs)
    return any(all(int(replace_variables(n, sizes)) > 0 for n in shape) for shape in shapes)


def _accepts(definition: Kernel, function: tir.Function, sizes: Sizes) -> bool:
    try:
        definition(*_zeros(function, sizes).values())
    except (Error, ValueError):  # NumPy's, for a negative size
        return False
    return True


def _zeros(function: tir.Function, sizes: Sizes) -> dict[Buffer | Var, np.ndarray]:
    def zeros(param: Buffer | Var) -> np.ndarray:
        if isinstance(param, Var):
            return np.array(int(sizes.get(param, 0)), param.dtype.numpy)
        shape = [int(replace_variables(size, sizes)) for size in param.array_shape]
        return np.zeros(shape, param.dtype.numpy)

    return {param: zeros(param) for param in function.params}


def _experiment(
    definition: Kernel, scheduled: Kernel, function: tir.Function, sizes: Sizes, output: Buffer
) -> Experiment:
    names, zeros = Names(), _zeros(function, sizes)
    free = [x for x in zeros if x not in function.outputs and x not in sizes]

    def result(kernel: Kernel, inputs: Inputs) -> np.ndarray:
        # An element that is never written keeps a value that no formula is likely to give.
        args = zeros | {x: np.full_like(zeros[x], 85) for x in function.outputs}
        args |= {x: inputs[names[x]] for x in free}
        kernel(*args.values())
        return args[output]

    def run(inputs: Inputs) -> tuple[np.ndarray, np.ndarray] | None:
        try:
            expected = result(definition, inputs)
        except KernelError:  # as for an index that is out of bounds
            return None
        got = result(scheduled, inputs)
        return (expected, got) if expected.size else None

    steering = {x.buffer for part in _steering(function) for x in find(part, tir.Load)}
    through_a_stage = not steering <= set(free)
    shortest = min((n for x in zeros.values() for n in x.shape if n > 1), default=1)
    ranges = {
        names[x]: (0, min(shortest - 1, x.dtype.limits[1]))
        for x in free
        if x.dtype.is_integer and (through_a_stage or x in steering or isinstance(x, tir.SizeVar))
    }
    template = {names[x]: zeros[x] for x in free}
    # Sums in another order, and other approximations of a function, move a float's last digits.
    floats = [x for x in find(function.body, tir.Add | tir.Mul | tir.Call) if x.dtype.is_float]
    is_sum = any(
        x.buffer in function.outputs or x.buffer not in zeros for x in find(function.body, tir.Load)
    )
    is_loose = any(is_sum or isinstance(x, tir.Call) for x in floats) or scheduled.program.fast_math  # type: ignore[attr-defined]
    sides = "the definition gives", "the kernel"
    each = _statements(function.body, sizes) // (zeros[output].size or 1)
    terms = max(each, 1) if is_loose else 1
    return Experiment("", template, run, {}, is_loose, ranges, sides, is_loose, terms=terms)
