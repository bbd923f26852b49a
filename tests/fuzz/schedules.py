"""Random schedules, as source. Each line is tried at once, and dropped if it is refused."""

import intrinlab as il
from intrinlab import te


class Script:
    def __init__(self, scope, output):
        self.scope, self.lines = scope, []
        self.run(f"s = te.create_schedule({output}.op)")

    def run(self, line):
        try:
            exec(line, self.scope)
        except il.ScheduleError:
            return False
        self.lines.append(line)
        return True

    def stage(self, name):
        return self.scope["s"][self.scope[name]]

    def computed(self):
        return [stage.op.name for stage in self.scope["s"].stages if stage.op.axis]

    def positions(self, name):
        return range(len(self.stage(name).leaf_axes))

    def apply(self, name, primitive, *positions, extra=""):
        axes = ", ".join(f"s[{name}].leaf_axes[{position}]" for position in positions)
        return self.run(f"s[{name}].{primitive}({axes}{extra and ', '}{extra})")

    def attach(self, name, parent, position):
        self.run(f"s[{name}].compute_at(s[{parent}], s[{parent}].leaf_axes[{position}])")

    def inputs(self, name):
        return [tensor.name for tensor in self.stage(name).op.input_tensors]

    def readers(self, name):
        """The stages whose loops read `name`, through any that are inlined."""
        found = []
        for reader in self.computed():
            if name in self.inputs(reader):
                found += self.readers(reader) if self.stage(reader).inlined else [reader]
        return list(dict.fromkeys(found))

    def cache_read(self, source, scope, reader):
        cache = f"{source}_{scope}"
        if cache not in self.scope:
            self.run(f'{cache} = s.cache_read({source}, "{scope}", [{reader}])')
        return cache

    def cache_write(self, name):
        if f"{name}_local" not in self.scope:
            self.run(f'{name}_local = s.cache_write({name}, "local")')


def add_cache(choices, script, scopes):
    name = choices.pick(script.computed())
    if choices.chance(50):
        script.cache_read(choices.pick(script.inputs(name)), choices.pick(scopes), name)
    else:
        script.cache_write(name)


def reshape(choices, script, name):
    positions = script.positions(name)
    action = choices.pick(["split"] * 5 + ["fuse", "fuse", "reorder", "reorder", "reorder"])
    if action == "split":
        size = f"{choices.pick(['factor'] * 3 + ['nparts'])}={choices.pick([2, 3, 4, 4, 5, 8, 1])}"
        tail = choices.pick(["auto", "auto", "guard", "peel"])
        script.apply(name, "split", choices.pick(positions), extra=f'{size}, tail="{tail}"')
    elif len(positions) > 1:
        first = choices.pick(positions[:-1])
        if action == "fuse":
            script.apply(name, "fuse", first, first + 1)
        else:
            last = choices.pick(positions[first + 1 :])
            script.apply(name, "reorder", *range(first + 1, last + 1), first)


def _short_loops(stage):
    """The positions of the loops whose extent a split has fixed."""
    splits = [step for step in stage.relations if isinstance(step, te.relations.Split)]
    fixed = {step.outer if step.by_parts else step.inner for step in splits}
    return [position for position, axis in enumerate(stage.leaf_axes) if axis in fixed]


def mark(choices, script, name, on_gpu):
    stage, positions = script.stage(name), script.positions(name)
    plain = [position for position in positions if not stage.leaf_axes[position].is_reduction]
    if choices.chance(55):
        script.apply(name, "vectorize", choices.pick(plain) if choices.chance(30) else plain[-1])
    if choices.chance(10):
        script.apply(name, "vectorize", choices.pick(_short_loops(stage) or plain))
    if choices.chance(20) and not on_gpu:
        script.apply(name, "parallel", choices.pick(plain))
    for primitive, percent in [("unroll", 25), ("bind", 15)]:
        if choices.chance(percent):
            # Any loop may have a constant extent, and lowering refuses one that does not.
            loops = positions if choices.chance(15) else _short_loops(stage)
            tag = f'te.thread_axis("{choices.pick(["vthread", "cthread"])}")'
            loops = [x for x in loops if stage.leaf_axes[x] not in stage.kinds]
            if loops:
                script.apply(
                    name, primitive, choices.pick(loops), extra=tag * (primitive == "bind")
                )


def launch(script, name, threads):
    script.apply(name, "split", 0, extra=f"factor={threads}")
    script.apply(name, "bind", 0, extra='te.thread_axis("blockIdx.x")')
    script.apply(name, "bind", 1, extra='te.thread_axis("threadIdx.x")')


def schedule(choices, script):
    """Place each stage, from the output back, and then reshape and mark its loops."""
    placed = []
    choices.repeat(lambda choices: add_cache(choices, script, ["local"]), 0, 1)

    def arrange(choices, name):
        place = choices.pick(["root", "at", "at", "at", "inline"]) if placed else "root"
        if place == "inline" and script.run(f"s[{name}].compute_inline()"):
            return
        if place == "at":
            parent = choices.pick(placed if choices.chance(15) else script.readers(name))
            script.attach(name, parent, choices.pick(script.positions(parent)))
        placed.append(name)
        choices.repeat(lambda choices: reshape(choices, script, name), 0, 3)
        mark(choices, script, name, on_gpu=False)
        inputs = [x for x in script.inputs(name) if x in ("A", "B")]
        if inputs and choices.chance(5):
            axis = f"s[{name}].leaf_axes[{choices.pick(script.positions(name))}]"
            script.run(f"s[{name}].prefetch({inputs[0]}, {axis}, 2)")

    for name in reversed(script.computed()):
        choices.part(lambda choices, name=name: arrange(choices, name))
