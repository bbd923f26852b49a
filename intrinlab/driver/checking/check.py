"""The entry point, which picks a target and reports."""

from __future__ import annotations

import numbers
import re
from collections.abc import Callable, Iterable
from typing import Any

from intrinlab import isa, te, tir
from intrinlab.driver.checking import experiments, schedules
from intrinlab.driver.checking.report import Report
from intrinlab.driver.checking.search import Experiment, find_counterexample
from intrinlab.driver.evaluate import best_target, kernel_for
from intrinlab.errors import (
    ArgumentValueError,
    KernelError,
    check_integer,
    check_type,
    with_short_traceback,
)
from intrinlab.rules.registry import Rule
from intrinlab.runtime.kernel import Kernel
from intrinlab.support.limits import deep_recursion
from intrinlab.targets.target import NAMED_TARGETS, Target
from intrinlab.tir.rewrite import find


@with_short_traceback
@deep_recursion()
def check(
    thing: isa.Instruction | te.TensorIntrin | Rule | Kernel,
    target: str | Target | None = None,
    *,
    meaning: Callable[..., Any] | None = None,
    dtype: Any = None,
    ulps: float = 4,
    trials: int = 1000,
    seed: int = 0,
) -> Report:
    """Hold `thing`, an instruction, tensor intrinsic, rule or kernel, against its meaning.

    The `Report` is true if they agree on `trials` edge and random inputs for each variant, drawn
    from `seed`, and otherwise shows a small input on which they do not. Floats may differ by `ulps`
    units in the last place. `target` is this CPU by default, or else one that has what `thing`
    needs.

    A kernel must come from a schedule. It is held against its unscheduled definition, at ragged
    values of its sizes, on each engine that can run it in a few seconds; the report names those.

    A rule for your own intrinsic needs `meaning`, a NumPy function. A rule is tried on several
    dtypes, or on `dtype` alone.

    >>> C = te.compute((10,), lambda i: i * i, "C")
    >>> s = te.create_schedule(C.op)
    >>> s[C].vectorize(s[C].split(C.op.axis[0], 4)[1])
    >>> il.check(il.build(s, [C]), trials=2)
    kernel agrees with its meaning on ... inputs: on the engine native, ...
    """
    wanted = "an instruction, a tensor intrinsic, a rule or a kernel"
    check_type("thing", thing, isa.Instruction | te.TensorIntrin | Rule | Kernel, wanted)
    check_type("meaning", meaning, Callable | None, "a NumPy function")
    check_type("ulps", ulps, numbers.Real, "a number")
    trials = check_integer("trials", trials, 1, 10**9)
    seed = check_integer("seed", seed, 0, 2**64)
    if not isinstance(thing, Rule) and (meaning is not None or dtype is not None):
        raise ArgumentValueError(f"meaning and dtype are for rules: {thing.name} states its own")
    planned: Iterable[Experiment]
    if isinstance(thing, Kernel):
        if target is not None:
            raise ArgumentValueError(f"target is not for a kernel: {thing.name} has its own")
        planned = schedules.of_kernel(thing, trials, seed)
    elif isinstance(thing, isa.Instruction):
        machine = best_target(thing, target)
        if machine.kind == "opencl":
            raise ArgumentValueError(f"target opencl has only the meaning of {thing.name} to run")
        constants = experiments.immediate_choices(thing, seed)[-1]
        assembly = kernel_for(thing, constants, machine, "auto").get_source("asm")
        # On x86 a prefix is an encoding, but on Arm `usdot` is another instruction than `sdot`.
        prefix = "" if machine.arch == "aarch64" else r"({\w+}\s+)?[\w.]*"
        if not re.search(rf"^\s+{prefix}{re.escape(thing.mnemonic)}", assembly, re.M):
            return Report(thing.name, 0, f"does not compile to {thing.mnemonic} for {machine}")
        if machine.is_gpu and not machine.runs_here:
            return Report(thing.name, 0, f"was not checked: there is no {machine} device here")
        if not (machine.runs_here or machine.emulates(thing)):
            return Report(thing.name, 0, f"was not checked: this CPU cannot run code for {machine}")
        planned = experiments.of_instruction(thing, machine, seed)
    elif isinstance(thing, Rule):
        machine = _rule_target(thing, target)
        if machine.is_gpu and not machine.runs_here:
            return Report(thing.name, 0, f"was not checked: there is no {machine} device here")
        planned = experiments.of_rule(thing, machine, meaning, dtype)
    else:
        planned = experiments.of_tensor_intrin(thing, _intrinsic_target(thing, target))
    subject = thing.name
    if isinstance(thing, Rule):
        subject = f"The rule {thing.name} for {thing.intrinsic}"
    done = 0
    engines: dict[str, None] = {}
    for experiment in planned:
        try:
            tried, found = find_counterexample(experiment, trials, ulps, seed)
        except KernelError as error:
            if isinstance(thing, isa.Instruction) and not machine.runs_here:
                return Report(subject, 0, f"was not checked: the emulator cannot run it ({error})")
            if not isinstance(thing, Kernel):
                raise
            return Report(subject, done + 1, f"fails {experiment.label}: {error}")
        done += tried
        if found is not None:
            return Report(subject, done, f"differs from its meaning {experiment.label}", found)
        if tried and experiment.engine:
            engines[experiment.engine] = None
    if done:
        return Report(subject, done, engines=tuple(engines))
    if isinstance(thing, Kernel):
        return Report(subject, 0, "was not checked: no input suits it, or it is too large to run")
    return Report(subject, 0, "was not checked: it declined every dtype")


def _first_target(fits: Callable[[Target], bool]) -> Target:
    return next(
        filter(fits, map(Target, ["native", *NAMED_TARGETS, "c", "opencl", "cuda"])),
        Target("native"),
    )


def _rule_target(rule: Rule, target: Any) -> Target:
    machine = _first_target(lambda t: rule.target in t.keys) if target is None else Target(target)
    if rule.target not in machine.keys:
        raise ArgumentValueError(f"target {machine} does not use rules for {rule.target}")
    return machine


def _intrinsic_target(intrin: te.TensorIntrin, target: Any) -> Target:
    if target is not None:
        return Target(target)
    parts = [part for part in (intrin.body, intrin.reset, intrin.update) if part is not None]
    ops = [call.op for part in parts for call in find(part, tir.Call)]
    used = [op if isinstance(op, isa.Instruction) else isa.lookup(op.name) for op in ops]
    return _first_target(lambda t: all(t.supports(x) for x in used if x is not None))
