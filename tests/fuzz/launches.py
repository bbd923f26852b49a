"""GPU schedules at ragged sizes: tiles of blocks and threads, with shared and local caches.

A textbook definition under a textbook schedule must build. One that strays, by attaching a stage
at any loop or binding it to any threads, may be refused. Either must be right if it runs.
"""

import functools
from typing import NamedTuple

from fuzz import computations, definitions, schedules
from fuzz.definitions import stage

import intrinlab as il

PADDED = "te.if_then_else(te.all(i >= 1, i <= m, j >= 1, j <= n), A[i - 1, j - 1], 0)"
PRODUCT = stage("T0", "mp", "te.sum(A[i, k] * B[k, j], axis=[k])", k="n")
ROW_MAX = stage("T0", "m", "te.max(A[i, k], axis=[k])", k="n")
TEXTBOOK = [
    [stage("T0", "nm", "A[j, i]")],
    [stage("T0", "m", "te.sum(A[i, k] * B[k, 0], axis=[k])", k="n")],
    [PRODUCT],
    [PRODUCT],
    [PRODUCT, stage("T1", "mp", "te.max(T0[i, j] + B[0, j], 0)")],
    [
        stage("T0", ["m * n + 1"], "A[i % m, i % n] * 3"),
        stage("T1", ["m * n"], "T0[i] - T0[i + 1]"),
    ],
    [
        stage("T0", ["m + 2", "n + 2"], PADDED),
        stage("T1", "mn", "T0[i, j + 1] + T0[i + 2, j + 1] - T0[i + 1, j] - T0[i + 1, j + 2]"),
    ],
    [
        stage("T0", ["m + 2", "n + 2"], PADDED),
        stage("T1", "mn", "te.sum(T0[i + r, j + k] * B[r % n, k % p], axis=[k, r])", k=3, r=2),
    ],
    [ROW_MAX, stage("T1", "mn", "A[i, j] - T0[i]")],
    [  # the shape of a softmax
        ROW_MAX,
        stage("T1", "m", "te.sum(A[i, k] - T0[i], axis=[k])", k="n"),
        stage("T2", "mn", "A[i, j] - T0[i] + T1[i]"),
    ],
]
ALL_TAGS = [f"{kind}Idx.{axis}" for kind in ("thread", "block") for axis in "xyz"]


class Launch(NamedTuple):
    threads: dict  # the extent of each tag
    stage: str
    innermost: object  # of the loops over its threads


class Planner:
    """Schedules from the output back. `percent` says how often a decision strays."""

    def __init__(self, choices, script, percent, symbolic):
        self.choices, self.script, self.percent, self.symbolic = choices, script, percent, symbolic
        self.launches = {}  # for each placed stage
        self.homes = {}  # for each placed stage, the stage and loop at which to compute its inputs

    def strays(self):
        return self.choices.chance(self.percent)

    def position(self, name, axis):
        return next(at for at, x in enumerate(self.script.stage(name).leaf_axes) if x is axis)

    def apply(self, name, primitive, *axes, extra=""):
        self.script.apply(name, primitive, *(self.position(name, x) for x in axes), extra=extra)

    def split(self, name, axis, size, by="factor"):
        at = self.position(name, axis)
        tail = self.choices.pick(["auto", "auto", "auto", "guard", "peel"])
        self.apply(name, "split", axis, extra=f'{by}={size}, tail="{tail}"')
        return self.script.stage(name).leaf_axes[at : at + 2]

    def bind(self, name, axis, tag):
        self.apply(name, "bind", axis, extra=f'te.thread_axis("{tag}")')

    def loops(self, name, reducing=False):
        return [x for x in self.script.stage(name).leaf_axes if x.is_reduction == reducing]

    def fused(self, name):
        if len(self.loops(name)) > 1:
            self.apply(name, "fuse", *self.loops(name))
        return self.loops(name)[0]

    def add_caches(self, name):
        choices, script = self.choices, self.script
        if choices.chance(50 if script.stage(name).op.reduce_axis else 10):
            script.cache_write(name)
            name = f"{name}_local" if f"{name}_local" in script.scope else name
        for source in script.inputs(name):
            if choices.chance(50) and f"{source}_shared" not in script.scope:
                source = script.cache_read(source, "shared", name)
            if choices.chance(10):
                script.cache_read(source, "local", name)

    def launch(self, name):
        """Tile one or more loops as blocks, virtual threads, threads and a thread's own turns."""
        choices, tiles, threads = self.choices, [], {}
        # The rows that a part of a fused loop covers are too many to cache if their length is open.
        is_flat = self.strays() if self.symbolic else choices.chance(20)
        axes = [self.fused(name)] if is_flat else self.loops(name)
        for axis, letter in zip(axes, "zyx"[-len(axes) :], strict=True):
            own = virtual = None
            if choices.chance(30):
                axis, own = self.split(name, axis, choices.pick([2, 2, 3]))
            count = choices.pick([2, 2, 3, 4, 4, 1])
            block, thread = self.split(name, axis, count)
            if choices.chance(15):
                block, virtual = self.split(name, block, 2)
                self.bind(name, virtual, "cthread" if self.strays() else "vthread")
            if not self.strays() or not self.strays():
                self.bind(name, block, f"blockIdx.{letter}")
            if not self.strays() or not self.strays():
                self.bind(name, thread, f"threadIdx.{letter}")
                threads[f"threadIdx.{letter}"] = count
            tiles.append((block, virtual, thread, own))
        order = [x for level in zip(*tiles, strict=True) for x in level if x is not None]
        if len(tiles) > 1 and not self.strays():
            self.apply(name, "reorder", *order)
        self.launches[name] = Launch(threads, name, thread)
        self.homes[name] = name, thread

    def share_out(self, name):
        """Bind the stage to all of its launch's threads, or else to some, none or other ones."""
        choices, threads = self.choices, dict(self.launches[name].threads)
        if choices.chance(2 * self.percent):
            threads = {tag: count for tag, count in threads.items() if choices.chance(50)}
        if self.strays() and choices.chance(30):
            threads[choices.pick(ALL_TAGS)] = 2
        axes = self.loops(name)
        if len(axes) != len(threads) or choices.chance(40):
            rest = self.fused(name)
            axes = [None] * len(threads)
        for axis, (tag, count) in zip(axes, threads.items(), strict=True):
            whole = rest if axis is None else axis
            if choices.chance(50):
                thread, rest = self.split(name, whole, count, by="nparts")
            else:
                rest, thread = self.split(name, whole, count)
            self.bind(name, thread, tag)

    def attach(self, name, readers):
        launch = self.launches[name] = self.launches[readers[0]]
        home = self.homes[readers[0]] if len(readers) == 1 else (launch.stage, launch.innermost)
        if self.strays():
            parent = self.choices.pick([readers[-1], readers[-1], launch.stage])
            home = parent, self.choices.pick(self.script.stage(parent).leaf_axes)
        self.script.attach(name, home[0], self.position(*home))
        self.homes[name] = home

    def step_through_reduction(self, name, is_private):
        """Split the reduction, and compute the stage's inputs for one step at a time."""
        choices, axes = self.choices, self.loops(name, reducing=True)
        if axes and (self.symbolic or choices.chance(70)):
            outer, inner = self.split(name, axes[0], choices.pick([2, 3, 4]))
            if is_private and not self.strays():
                self.apply(name, "reorder", outer, inner, *self.loops(name))
            if choices.chance(10):
                self.apply(name, "unroll", inner)
            self.homes[name] = name, outer

    def place(self, name):
        choices, script, readers = self.choices, self.script, self.script.readers(name)
        is_cache, is_private = "_" in name, False
        place = "at" if is_cache else choices.pick(["root", "inline", "at", "at", "at"])
        if len(readers) > 1 and is_cache:
            place = "inline"
        if readers and place == "inline" and script.run(f"s[{name}].compute_inline()"):
            return
        if place == "at" and len({self.launches[x].stage for x in readers}) == 1:
            self.attach(name, readers)
            if name.endswith("_shared") or choices.chance(self.percent if is_cache else 50):
                self.share_out(name)
            else:
                is_private = True
        else:
            self.launch(name)
        self.step_through_reduction(name, is_private)
        if self.strays() and choices.chance(30):
            schedules.mark(choices, script, name, on_gpu=True)


def _schedule(choices, script, percent, symbolic):
    planner = Planner(choices, script, percent, symbolic)
    for name in script.computed():
        planner.add_caches(name)
    for name in reversed(script.computed()):
        planner.place(name)


def generate(choices, ways):
    dtype = choices.pick(["int32", "int32", "int32", "float32", "int64"])
    sizes = {name: choices.pick([2, 3, 4, 5, 5, 6, 7, 1]) for name in "mnp"}
    percent, is_textbook = choices.pick([0, 0, 15, 15, 30]), not choices.chance(25)
    if is_textbook:
        definition = "\n".join(choices.pick(TEXTBOOK))
    else:
        stages = definitions.Definition(dtype, False, most_operations=1)
        definition = "\n".join(choices.repeat(stages.stage, 1, 2))
    symbolic = [x for x in sizes if f"% {x}" not in definition and choices.chance(10)]
    schedule = functools.partial(_schedule, choices, percent=percent, symbolic=symbolic)
    program = computations.scheduled(definition, schedule, [dtype] * 2, sizes, symbolic)
    return program | {"ways": [choices.pick(ways)], "must_build": is_textbook and not percent}


def check(must_build, **program):
    refusals = None if must_build else ""
    try:
        computations.check(**program, refusals=refusals)
    except il.KernelError as error:
        if "divergent barrier" in str(error):  # which every engine but the interpreter refuses
            computations.check(**program | {"ways": [{"target": "native"}]}, refusals=refusals)
        raise
