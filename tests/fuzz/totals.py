"""Reductions in parts: by `rfactor`, across lanes, across cores, and across a block's threads."""

import functools

from fuzz import chains, computations, definitions, schedules


def _reduction_loops(script, name):
    return [at for at, axis in enumerate(script.stage(name).leaf_axes) if axis.is_reduction]


def _factor(choices, script, name, position):
    axis = f"s[{name}].leaf_axes[{position}]"
    return script.run(f"{name}_rf = s.rfactor({name}, {axis}, {choices.pick([0, 0, -1])})")


def _on_cpu(choices, script, name):
    choices.repeat(lambda choices: schedules.reshape(choices, script, name), 0, 2)
    position = choices.pick(_reduction_loops(script, name))
    if choices.chance(50):
        script.apply(name, choices.pick(["vectorize", "vectorize", "parallel"]), position)
    elif _factor(choices, script, name, position):
        if choices.chance(50):
            script.attach(f"{name}_rf", name, choices.pick(script.positions(name)))
        if choices.chance(40):
            schedules.mark(choices, script, f"{name}_rf", on_gpu=False)


def _on_gpu(choices, script, name):
    def bind(position, tag):
        script.apply(name, "bind", position, extra=f'te.thread_axis("{tag}")')

    size = f"{choices.pick(['factor', 'factor', 'nparts'])}={choices.pick([2, 3, 4, 5, 8])}"
    position = choices.pick(_reduction_loops(script, name))
    script.apply(name, "split", position, extra=size)
    position += size.startswith("factor")
    is_factored = choices.chance(50) and _factor(choices, script, name, position)
    position = _reduction_loops(script, name)[0] if is_factored else position
    bind(position, "threadIdx.x")
    if is_factored:
        script.attach(f"{name}_rf", name, position)
    if choices.chance(40):
        script.apply(name, "split", 0, extra=f"factor={choices.pick([2, 3])}")
        bind(1, "threadIdx.y")
    bind(0, "blockIdx.x")


def generate(choices, ways):
    way, dtype = choices.pick(ways), choices.pick(["int32", "int32", "int64", "uint32"])
    sizes, symbolic = computations.pick_sizes(choices, [2, 1, 3, 4, 5, 7], percent_symbolic=15)
    ranges = chains.RANGES if choices.chance(25) else definitions.REDUCTIONS[:-1]
    stages = definitions.Definition(dtype, 0 in sizes.values(), ranges, most_operations=1)
    definition = stages.stage(choices, reductions=["k", "k", "kr"])
    on_gpu = way.get("target", "").startswith(("cuda", "opencl")) or choices.chance(15)
    schedule = functools.partial(_on_gpu if on_gpu else _on_cpu, choices, name="T0")
    program = computations.scheduled(definition, schedule, [dtype] * 2, sizes, symbolic)
    return program | {"ways": [way]}


def check(**program):
    computations.check(**program, refusals="")
