"""Turns an instruction, a tensor intrinsic or a rule into pairs of things that should agree."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from intrinlab import isa, te, tir
from intrinlab.driver.build import build
from intrinlab.driver.checking.search import Experiment, Inputs
from intrinlab.driver.evaluate import kernel_for
from intrinlab.errors import ArgumentTypeError, ArgumentValueError
from intrinlab.passes.lower_intrinsics import apply_rule
from intrinlab.rules.registry import Rule
from intrinlab.runtime.kernel import Kernel
from intrinlab.targets.target import Target, compiling_for
from intrinlab.te.tensor_intrin import relocate
from intrinlab.tir import Buffer, semantics
from intrinlab.tir.op import BuiltIn, as_op
from intrinlab.tir.printer import Names
from intrinlab.tir.rewrite import replace_variables
from intrinlab.tir.stmt import sequence

_IMMEDIATES_TRIED = 6
_SYMBOLIC_EXTENT = 16
_RULE_LANES = (1, 4, 16)
# For an intrinsic that is not defined everywhere: each operand's range, in each experiment. One
# whose range is a single value is compiled in as a constant.
_DOMAINS: dict[str, list[dict[str, tuple[int, int] | None]]] = {
    "tir.q_multiply_shift": [
        {"x": None, "y": None, "q": (31, 31), "s": shifts} for shifts in [(-31, 0), (0, 30)]
    ],
}


def _zeros(dtype: tir.DType) -> np.ndarray:
    return np.zeros((dtype.lanes,) if dtype.lanes > 1 else (), dtype.numpy)


def _one_row(kernel: Kernel, inputs: Inputs, dtype: tir.DType) -> np.ndarray:
    result = _zeros(dtype)[None]
    kernel(*(values[None] for values in inputs.values()), result)
    return result[0, ...]


def immediate_choices(instruction: isa.Instruction, seed: int) -> list[tuple[int | None, ...]]:
    """Both ends of each immediate's range, and some values between."""
    rng = np.random.default_rng(seed)
    columns = []
    for position in range(len(instruction.operands)):
        column: list[Any] = [None] * _IMMEDIATES_TRIED
        if kind := instruction.immediates.get(position):
            between = rng.random(_IMMEDIATES_TRIED - 2) * (kind.high - kind.low)
            column = [kind.low, kind.high, *(kind.low + int(step) for step in between)]
        columns.append(column)
    return list(dict.fromkeys(zip(*columns, strict=True))) if columns else [()]


def of_instruction(instruction: isa.Instruction, target: Target, seed: int) -> Iterator[Experiment]:
    chip = "this GPU" if target.is_gpu else "this CPU"
    # A tensor core adds in no stated order, so it is given floats whose sums are exact in any.
    in_any_order = instruction.threads > 1 and instruction.pattern is not None
    engine, where = ("native", f"on {chip}") if target.runs_here else ("emulator", "when emulated")
    for constants in immediate_choices(instruction, seed):
        meaning, real = (
            kernel_for(instruction, constants, target, e) for e in ("portable", engine)
        )

        def run(inputs: Inputs, kernels: Any = (meaning, real)) -> Any:
            return tuple(_one_row(kernel, inputs, instruction.result_dtype) for kernel in kernels)

        given = list(zip(instruction.operands, constants, strict=True))
        template = {var.name: _zeros(var.dtype) for var, value in given if value is None}
        fixed = {var.name: np.array(value) for var, value in given if value is not None}
        sides = "your meaning gives", chip if target.runs_here else "the emulated CPU"
        yield Experiment(where, template, run, fixed, sides=sides, exact_floats=in_any_order)


def of_tensor_intrin(intrin: te.TensorIntrin, target: Target) -> Iterator[Experiment]:
    """Each part starts from a random output, which only `update` may depend on."""
    values = _sample_sizes(intrin)

    def number(size: tir.Expr) -> int:
        return int(replace_variables(size, values))

    names = Names()
    places = {}
    views = {}
    for tensor, buffer in intrin.buffers.items():
        memory = Buffer((number(buffer.size),), buffer.dtype.scalar, buffer.name)
        places[buffer] = (memory, tir.const(0, "int64"))
        steps = [number(stride) * buffer.dtype.bits // 8 for stride in buffer.strides]
        views[names[tensor]] = (memory, [number(size) for size in buffer.array_shape], steps)
    *_, output = views
    arrays = {name: np.zeros(int(m.size), m.dtype.numpy) for name, (m, *_) in views.items()}
    tiles = {
        name: as_strided(arrays[name], shape, steps) for name, (_, shape, steps) in views.items()
    }

    def outcome(kernel: Kernel, inputs: Inputs) -> np.ndarray:
        for name, tile in tiles.items():
            tile[...] = inputs[name]
        kernel(*arrays.values())
        return tiles[output].copy()

    def compiled(code: tir.Stmt, where: Target) -> Kernel:
        placed = relocate(code, places, values)
        return build(placed, [memory for memory, *_ in views.values()], where, intrin.name)

    template = {name: np.zeros(shape, m.dtype.numpy) for name, (m, shape, _) in views.items()}
    for part in ("body", "reset", "update"):
        if getattr(intrin, part) is None or (part != "body" and not intrin.op.reduce_axis):
            continue
        stages = ["reset", "update"] if part == "body" and intrin.op.reduce_axis else [part]
        plain = sequence(intrin.pattern(stage).as_loops() for stage in stages)
        for tensor, buffer in intrin.buffers.items():
            plain = tir.rewrite.replace_buffer(plain, tensor, buffer)
        kernels = compiled(plain, target), compiled(getattr(intrin, part), target)

        def run(inputs: Inputs, kernels: Any = kernels) -> Any:
            return tuple(outcome(kernel, inputs) for kernel in kernels)

        yield Experiment(f"in its {part}", template, run, exact_floats=bool(intrin.op.reduce_axis))


def _sample_sizes(intrin: te.TensorIntrin) -> dict[tir.Var, tir.Expr]:
    """Give variables values. Symbolic strides get gaps, to catch code that ignores them."""
    values: dict[tir.Var, tir.Expr] = {}
    strides = {
        s for buffer in intrin.buffers.values() for s in buffer.strides if isinstance(s, tir.Var)
    }
    extents = {v for b in intrin.buffers.values() for size in b.shape for v in size.variables}
    for var in (intrin.pattern("body").as_loops().variables | extents) - (strides - extents):
        values[var] = tir.const(_SYMBOLIC_EXTENT, var.dtype)
    for buffer in intrin.buffers.values():
        span = tir.const(1, "int64")
        for size, stride in zip(buffer.array_shape[::-1], buffer.strides[::-1], strict=True):
            if isinstance(stride, tir.Var):
                values.setdefault(stride, span + 3)
            span = replace_variables(size * stride, values)
    return values


def of_rule(
    rule: Rule, target: Target, meaning: Callable[..., Any] | None, dtype: Any
) -> Iterator[Experiment]:
    """Try the rule on scalars and on vectors of each dtype that it does not decline."""
    op = as_op(rule.intrinsic)
    if not op.elementwise or (meaning is None and not isinstance(op, BuiltIn)):
        raise ArgumentValueError(
            f"meaning is needed: a NumPy function that says what {op.name} computes"
            if op.elementwise
            else f"thing is a rule for {op.name}, and only lane-by-lane intrinsics can be checked"
        )
    reference = meaning or semantics.INTRINSICS[op.name]
    arity = op.arity if isinstance(op, BuiltIn) else _arity(reference)
    integers = ["int32", "uint8", "uint64"] if isinstance(op, BuiltIn) else []
    dtypes = [
        tir.as_dtype(x) for x in (["float32", "float64", *integers] if dtype is None else [dtype])
    ]
    widths = _RULE_LANES if dtypes[0].lanes == 1 else [dtypes[0].lanes]
    domains = _DOMAINS.get(op.name, [dict.fromkeys("xyzw"[:arity])])
    for element, lanes, domain in itertools.product(dtypes, widths, domains):
        typed = element.with_lanes(lanes)
        ranges = {name: ends for name, ends in domain.items() if ends is not None}
        fixed = {name: np.array(low) for name, (low, high) in ranges.items() if low == high}
        tensors = {name: te.placeholder((1,), typed, name) for name in domain if name not in fixed}
        args = [tensors[x][0] if x in tensors else tir.const(fixed[x][()], typed) for x in domain]
        try:
            call = tir.Call(typed, op, tuple(args))
        except ArgumentTypeError:
            continue  # the intrinsic does not exist for this dtype
        with compiling_for(target):
            lowered = apply_rule(rule, call)
        if lowered is not None:
            result = te.compute((1,), functools.partial(lambda value, _: value, lowered))
            schedule = te.create_schedule(result.op)
            if target.is_gpu:
                schedule[result].bind(result.op.axis[0], te.thread_axis("threadIdx.x"))
            kernel = build(schedule, [*tensors.values(), result], target, "rule")
            run = functools.partial(_run_rule, kernel, reference, list(domain), fixed, typed)
            template = {name: _zeros(typed) for name in tensors}
            yield Experiment(f"for {typed}", template, run, fixed, ranges=ranges)


def _run_rule(
    kernel: Kernel,
    reference: Callable[..., Any],
    names: list[str],
    fixed: Inputs,
    dtype: tir.DType,
    inputs: Inputs,
) -> tuple[np.ndarray, np.ndarray]:
    expected = np.asarray(reference(*((inputs | fixed)[name][()] for name in names)))
    return expected.astype(dtype.numpy), _one_row(kernel, inputs, dtype)


def _arity(function: Callable[..., Any]) -> int:
    return (
        function.nin
        if isinstance(function, np.ufunc)
        else len(inspect.signature(function).parameters)
    )
