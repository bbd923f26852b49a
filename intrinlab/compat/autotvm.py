"""AutoTVM's templates and their knobs, and a tuner that times them with `bench.sweep`."""

import contextlib
import functools
import itertools
import json
import logging
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab import bench, te
from intrinlab.compat.lacking import Partial
from intrinlab.compat.module import build
from intrinlab.compat.target import Target
from intrinlab.errors import check_choice, check_integer

_templates: dict[str, Callable[..., Any]] = {}
_configs: list["Config"] = []  # those of the templates that are running, innermost last
_histories: list[list[Any]] = []  # the records of each open `apply_history_best`


@dataclass
class Knob:
    val: Any


@dataclass
class Split:
    """`size` holds the extents of the new loops, outermost first. -1 is whatever is left."""

    size: Sequence[int]

    def apply(self, sch: te.Schedule, op: Any, axis: te.Axis) -> list[te.Axis]:
        axes = [axis]
        for position in range(1, len(self.size)):
            axes[-1:] = sch[op].split(axes[-1], math.prod(self.size[position:]))
        return axes


class Config(dict[str, Any], Partial):
    """One choice for each knob: the one that `chosen` numbers, or else its first."""

    def __init__(self, chosen: dict[str, int] | None = None) -> None:
        self.chosen = chosen or {}
        self.is_fallback = chosen is None
        self.space: dict[str, list[Any]] = {}
        self.flop = 0.0

    def _define(self, name: str, choices: list[Any]) -> None:
        if self.chosen.get(name, 0) >= len(choices):
            raise il.ArgumentValueError(f"{name} has only {len(choices)} choices")
        self.space[name] = choices
        self[name] = choices[self.chosen.get(name, 0)]

    def define_knob(self, name: str, candidate: Sequence[Any]) -> None:
        self._define(name, [Knob(value) for value in candidate])

    def define_split(
        self, name: str, axis: Any, policy: str = "factors", *, num_outputs: int = 2,
        max_factor: int = 2**31, no_tail: Any = None, filter: Any = None, candidate: Any = (),
    ) -> None:  # fmt: skip
        check_choice("policy", policy, ("factors", "power2", "verbose", "candidate"))
        if policy != "candidate":
            length = check_integer("the extent of axis", getattr(axis, "extent", axis), 1, 2**31)
            no_tail = policy == "factors" if no_tail is None else no_tail
            factors = [
                n
                for n in range(1, min(length, max_factor) + 1)
                if (policy != "power2" and length % n == 0)
                or (policy != "factors" and n.bit_count() == 1)
            ]
            candidate = [
                [-1, *reversed(inner)]
                for inner in itertools.product(factors, repeat=num_outputs - 1)
                if length % math.prod(inner) == 0 or (math.prod(inner) < length and not no_tail)
            ]
        self._define(name, [x for x in map(Split, candidate) if filter is None or filter(x)])

    def add_flop(self, flop: float) -> None:
        self.flop += flop

    def axis(self, var: Any) -> Any:
        return var

    reduce_axis = axis


def get_config() -> Config:
    return _configs[-1] if _configs else Config()


def _run(name: str, args: Sequence[Any], config: Config) -> Any:
    _configs.append(config)
    try:
        return _templates[name](*args)
    finally:
        _configs.pop()


def _workload(name: str, args: Sequence[Any], target: Any) -> str:
    return f"{name}{tuple(args)} for {Target(target or 'llvm').kind.name}"


def template(task_name: str, func: Any = None) -> Any:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        _templates[task_name] = function

        @functools.wraps(function)
        def with_best_config(*args: Any) -> Any:
            wanted = _workload(task_name, args, Target.current())
            timed = [x for log in _histories for x in log if x["task"] == wanted and x["costs"]]
            best = min(timed, key=lambda x: np.median(x["costs"]), default={"config": None})
            return _run(task_name, args, Config(best["config"]))

        return with_best_config

    return register if func is None else register(func)


@dataclass
class ConfigSpace:
    space_map: dict[str, list[Any]]

    def __len__(self) -> int:
        return math.prod(map(len, self.space_map.values()))

    def get(self, index: int) -> Config:
        """The first knob changes fastest."""
        config = Config({})
        for name, choices in self.space_map.items():
            index, config.chosen[name] = divmod(index, len(choices))
            config[name] = choices[config.chosen[name]]
        return config

    def __repr__(self) -> str:
        knobs = ", ".join(f"{name}: {len(x)} choices" for name, x in self.space_map.items())
        return f"ConfigSpace(len={len(self)}, {knobs})"


class Task(Partial):
    def __init__(self, task_name: str, args: Any, target: Any, target_host: Any = None) -> None:
        check_choice("task_name", task_name, _templates)
        self.name = task_name
        self.args = tuple(args)
        self.target = Target(target, target_host)
        self.workload = _workload(task_name, args, target)
        self.instantiate(config := Config())
        self.config_space = ConfigSpace(config.space)

    def instantiate(self, config: Config) -> Any:
        with self.target:
            return _run(self.name, self.args, config)


class RandomTuner(Partial):
    """Tries configurations in a random order, and none twice."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.tried: set[int] = set()
        self.best_config: Config | None = None
        self._best_seconds = math.inf

    def tune(
        self, n_trial: int, measure_option: Any, early_stopping: Any = None, callbacks: Any = ()
    ) -> None:
        task = self.task
        space = task.config_space
        order = random.sample(range(len(space)), min(len(self.tried) + n_trial, len(space)))
        indices = [index for index in order if index not in self.tried][:n_trial]
        if not indices:
            return
        self.tried.update(indices)
        tensors = task.instantiate(Config())[1]

        def make_kernel(index: int) -> il.Kernel:
            sch, args = task.instantiate(space.get(index))
            return build(sch, args, task.target).kernel

        sweep = bench.sweep(
            make_kernel,
            {"index": indices},
            *(np.ones(tuple(map(int, t.array_shape)), t.dtype.numpy) for t in tensors),
            threads=il.get_num_threads(),
            seconds=max(0.1, getattr(measure_option["runner"], "min_repeat_ms", 0) / 1000),
            check=False,
            progress=False,
        )
        for index, variant in zip(indices, sweep.variants, strict=True):
            config = space.get(index)
            logging.getLogger("autotvm").debug("%s: %s", config, variant.timing or variant.reason)
            if variant.timing and variant.timing.median < self._best_seconds:
                self.best_config = config
                self._best_seconds = variant.timing.median
            trial = SimpleNamespace(target=task.target, task=task, config=config)
            costs = variant.timing.samples if variant.timing else ()
            result = SimpleNamespace(costs=costs, error_no=int(not costs), error=variant.reason)
            for callback in callbacks:
                callback(self, [trial], [result])


def measure_option(builder: Any, runner: Any) -> dict[str, Any]:
    return {"builder": builder, "runner": runner}


def log_to_file(file_out: Any) -> Callable[..., None]:
    def append(tuner: RandomTuner, trials: list[Any], results: list[Any]) -> None:
        with open(file_out, "a") as log:
            for trial, result in zip(trials, results, strict=True):
                record = {
                    "task": trial.task.workload,
                    "config": trial.config.chosen,
                    **vars(result),
                }
                print(json.dumps(record), file=log)

    return append


@contextlib.contextmanager
def apply_history_best(records: Any) -> Iterator[None]:
    try:
        lines = map(json.loads, Path(records).read_text().splitlines())
        _histories.append([{key: x[key] for key in ("task", "config", "costs")} for x in lines])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise il.ArgumentValueError(
            f"records must name a file that the stand-in's log_to_file wrote ({error!r})"
        ) from None
    try:
        yield
    finally:
        _histories.pop()
