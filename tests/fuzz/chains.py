"""Stages and caches that are computed inside each other, over triangular and sparse ranges."""

import functools

from fuzz import computations, definitions, schedules

RANGES = definitions.UNEVEN_REDUCTIONS + definitions.REDUCTIONS[:5]


def _schedule(choices, script):
    choices.repeat(lambda choices: schedules.add_cache(choices, script, ["local", "global"]), 0, 2)
    placed = []

    def arrange(choices, name):
        readers = script.readers(name)
        if readers and choices.chance(15) and script.run(f"s[{name}].compute_inline()"):
            return
        if len(readers) == 1 and not choices.chance(10):
            parent = readers[0]
            if script.stage(parent).attachment and choices.chance(20):  # further out than it need
                parent = script.stage(parent).attachment[0].op.name
            script.attach(name, parent, choices.pick(script.positions(parent)))
        elif readers and choices.chance(50):
            script.attach(name, placed[0], 0)
        placed.append(name)
        if choices.chance(60):
            choices.repeat(lambda choices: schedules.reshape(choices, script, name), 1, 2)

    for name in reversed(script.computed()):
        choices.part(functools.partial(arrange, name=name))
    # The loops that stages are already computed at change too.
    choices.repeat(lambda choices: schedules.reshape(choices, script, choices.pick(placed)), 0, 2)
    if choices.chance(35):
        schedules.mark(choices, script, choices.pick(placed), on_gpu=False)


def generate(choices, ways):
    dtype = choices.pick(["int32", "int32", "int64", "uint32"])
    sizes, symbolic = computations.pick_sizes(choices, [2, 1, 3, 3, 4, 5], percent_symbolic=15)
    stages = definitions.Definition(dtype, 0 in sizes.values(), RANGES, most_operations=1)
    definition = "\n".join(choices.repeat(stages.stage, 1, choices.pick([2, 2, 3])))
    schedule = functools.partial(_schedule, choices)
    program = computations.scheduled(definition, schedule, [dtype] * 2, sizes, symbolic)
    return program | {"ways": [choices.pick(ways)]}


def check(**program):
    computations.check(**program)
