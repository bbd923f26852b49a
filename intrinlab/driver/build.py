"""`lower` and `build`: from a schedule or builder IR to loop IR, and to a kernel."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from intrinlab import rules, te, tir  # noqa: F401  (importing `rules` registers the built-in ones)
from intrinlab.driver.device_program import DeviceProgram
from intrinlab.driver.program import BuiltProgram
from intrinlab.errors import (
    ArgumentValueError,
    CompileError,
    check_choice,
    check_type,
    warn,
    with_short_traceback,
)
from intrinlab.passes.lower_intrinsics import Tables
from intrinlab.passes.pipeline import Lowered, Pipeline
from intrinlab.runtime.externs import check_externs
from intrinlab.runtime.gpu.devices import why_no_device
from intrinlab.runtime.kernel import Kernel
from intrinlab.support.limits import deep_recursion
from intrinlab.targets.target import Target
from intrinlab.te.reads import unscheduled_reads
from intrinlab.te.to_loops import schedule_to_loops
from intrinlab.tir.stmt import NOTHING

UserPass = Callable[[tir.Stmt], tir.Stmt]

ENGINES = ("auto", "native", "portable", "emulator", "interpreter")


def make_pipeline(
    program: te.Schedule | tir.Stmt,
    args: Sequence[Any],
    target: Target,
    name: str,
    passes: Sequence[UserPass],
    checked: bool,
    tables: Tables,
    fast_math: bool = False,
) -> Pipeline:
    """Fix the loops as they are now, and return what lowers them, to interpret or to compile."""
    check_type("program", program, te.Schedule | tir.Stmt, "a schedule, or a builder's get()")
    check_type("args", args, list | tuple, "a list of tensors, buffers and variables")
    check_type("name", name, str, "a string")
    check_type("passes", passes, list | tuple, "a list of functions")
    for each in passes:
        check_type("each of passes", each, Callable, "a function from a statement to a statement")
    params = [arg.buffer if isinstance(arg, tir.ir_builder.BufferPtr) else arg for arg in args]
    signature = tir.Function(name, tuple(params), NOTHING)
    tir.function.verify(signature)
    if isinstance(program, te.Schedule):
        function = schedule_to_loops(program, signature, bool(checked), bool(fast_math))
        reads = unscheduled_reads(program)
    else:
        function = signature.with_body(program)
        reads = program
    return Pipeline(function, reads, target, passes, bool(checked), tables)


def _engine_for(target: Target, engine: str) -> str:
    check_choice("engine", engine, ENGINES)
    is_absent = engine in ("auto", "native") and not target.runs_here
    if is_absent and target.is_gpu:
        problem = f"there is no {target} device here ({why_no_device(target.kind)})"
        if engine == "native":
            raise CompileError(f'{problem}: use engine="portable" or "interpreter"')
        warn(f"{problem}, so the kernel runs in the interpreter")
        return "interpreter"
    if is_absent and engine == "native":
        raise CompileError(
            f"this CPU ({Target('native').cpu}) cannot run code for the target {target}: "
            'use engine="portable" or "auto"'
        )
    if engine == "portable" and target.kind == "c":
        raise ArgumentValueError(
            f'engine for the target {target} must be "native" or "interpreter"'
        )
    if engine == "emulator" and not target.can_be_emulated:
        raise ArgumentValueError(
            f'engine "emulator" runs Arm code, and the target {target} is not for that: use '
            '"arm64-neon", "arm64-dot" or "armv7-neon", or else engine="portable"'
        )
    return engine if engine != "auto" else "portable" if is_absent else "native"


@with_short_traceback
@deep_recursion()
def lower(
    program: te.Schedule | tir.Stmt,
    args: Sequence[Any],
    name: str = "kernel",
    *,
    target: str | Target = "native",
    passes: Sequence[UserPass] = (),
    fast_math: bool = False,
    checked: bool = True,
    simple_mode: bool = False,
    until: str | None = None,
) -> Lowered:
    """Return the `Lowered` loop IR that `build` would compile, with the step that each pass took.

    `program`, `args`, `name`, `target`, `passes`, `fast_math` and `checked` are as for `build`,
    except that `args` may leave out an output. `until` names the last step to take. `simple_mode`
    changes nothing; it lets lessons that were written for TVM run as they are.

    >>> C = te.compute((4,), lambda i: i * i, "C")
    >>> il.lower(te.create_schedule(C.op), [C], "squares")
    def squares(C: int64[4]):
        for i in range(4):
            C[i] = i * i
    """
    if isinstance(program, te.Schedule) and isinstance(args, list | tuple):
        args = _stored_arguments(program, args)
    pipeline = make_pipeline(
        program, args, Target(target), name, passes, checked, Tables(), fast_math
    )
    return pipeline.lowered(None, until)


def _stored_arguments(schedule: te.Schedule, args: Sequence[Any]) -> list[Any]:
    """Nobody will call this function, so its arguments can follow the schedule."""
    moved = [stage for stage in schedule.stages if stage.inlined or stage.attachment]
    outputs = dict.fromkeys(tensor for op in schedule.outputs for tensor in op.outputs)
    unstored = {tensor for stage in moved for tensor in stage.op.outputs} - outputs.keys()
    given = [arg for arg in args if not (isinstance(arg, te.Tensor) and arg in unstored)]
    return given + [tensor for tensor in outputs if not any(tensor is arg for arg in given)]


@with_short_traceback
@deep_recursion()
def build(
    program: te.Schedule | tir.Stmt,
    args: Sequence[Any],
    target: str | Target = "native",
    name: str = "kernel",
    *,
    engine: str = "auto",
    passes: Sequence[UserPass] = (),
    externs: Mapping[str, Any] | None = None,
    fast_math: bool = False,
    checked: bool = True,
    auto_vectorize: bool = False,
) -> Kernel:
    """Compile `program`, a schedule or a builder's statement, into a `Kernel` called `name`.

    `args` lists its parameters: tensors or buffers, inputs and outputs alike, and variables for
    scalars. A size that is a whole axis of one of them is read off the array, and is not listed.
    `target` is an `il.Target`, or the name of one.

    `engine` says how it runs: "native" on this CPU; "portable" with the instructions that this CPU
    lacks replaced by their meaning, and a GPU's launches by loops; "emulator" as real Arm machine
    code, under Unicorn; "interpreter" slowly, checking everything; or "auto": native if it can be,
    else portable or, for a GPU, the interpreter.

    `passes` are functions from a statement to a statement, run before tensorize and vectorize.
    `externs` supplies ctypes functions for `call_extern`. `fast_math` allows fused multiply-add and
    reassociation. `checked=False` leaves out bounds checks, so a wrong index can crash Python.
    `auto_vectorize` lets LLVM vectorize and unroll the loops that the schedule did not.

    >>> A = te.placeholder((te.size_var("n"),), "int32", "A")
    >>> B = te.compute(A.shape, lambda i: A[i] * 2, "B")
    >>> double = il.build(te.create_schedule(B.op), [A, B])
    >>> double([1, 2, 3], out := np.empty(3, "int32"))
    >>> out
    array([2, 4, 6], dtype=int32)
    """
    target = Target(target)
    engine = _engine_for(target, engine)
    supplied = check_externs(externs)
    pipeline = make_pipeline(program, args, target, name, passes, checked, Tables(), fast_math)
    kind = DeviceProgram if target.is_gpu else BuiltProgram
    is_scheduled = isinstance(program, te.Schedule)
    return kind(
        pipeline, is_scheduled, engine, supplied, bool(fast_math), bool(auto_vectorize)
    ).kernel()
