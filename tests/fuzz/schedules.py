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


def _add_cache(choices, script, scopes):
    name = choices.pick(script.computed())
    if choices.chance(50):
        source, scope = choices.pick(script.stage(name).op.input_tensors).name, choices.pick(scopes)
        if f"{source}_{scope}" not in script.scope:
            script.run(f'{source}_{scope} = s.cache_read({source}, "{scope}", [{name}])')
    elif f"{name}_local" not in script.scope:
        script.run(f'{name}_local = s.cache_write({name}, "local")')


def _reshape(choices, script, name):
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


def _mark(choices, script, name, on_gpu):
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


def _launch(choices, script, name, threads):
    axes = script.stage(name).leaf_axes
    first = choices.pick([position for position, x in enumerate(axes) if not x.is_reduction])
    if first:
        script.apply(name, "reorder", first, *range(first))
    script.apply(name, "split", 0, extra=f"factor={threads}")
    script.apply(name, "bind", 0, extra='te.thread_axis("blockIdx.x")')
    script.apply(name, "bind", 1, extra='te.thread_axis("threadIdx.x")')


def _fill_together(script, name, threads):
    script.apply(name, "fuse", *script.positions(name))
    script.apply(name, "split", 0, extra=f"nparts={threads}")
    script.apply(name, "bind", 0, extra='te.thread_axis("threadIdx.x")')


def schedule(choices, scope, output, on_gpu):
    """Place each stage, from the output back, and then reshape and mark its loops."""
    script, placed, launched = Script(scope, output), [], []
    threads = choices.pick([2, 3, 4]) if on_gpu else None
    scopes = ["local", "shared", "shared"] if on_gpu else ["local"]
    choices.repeat(lambda choices: _add_cache(choices, script, scopes), 0, 1 + on_gpu)

    def arrange(choices, name):
        place = choices.pick(["root", "at", "at", "at", "inline"]) if placed else "root"
        is_shared = name.endswith("_shared")
        if place == "inline" and script.run(f"s[{name}].compute_inline()"):
            return
        parent = None
        if place == "at" or is_shared:
            readers = [x for x in placed if scope[name] in script.stage(x).op.input_tensors]
            parent = choices.pick(placed if choices.chance(15) else readers or placed[-1:])
            if is_shared and parent not in launched:
                script.run(f"s[{name}].compute_inline()")
                return
            position = choices.pick(script.positions(parent)[parent in launched :])
            script.run(f"s[{name}].compute_at(s[{parent}], s[{parent}].leaf_axes[{position}])")
        placed.append(name)
        if is_shared:
            _fill_together(script, name, threads)
            return
        choices.repeat(lambda choices: _reshape(choices, script, name), 0, 3)
        if on_gpu and not parent:
            _launch(choices, script, name, threads)
            launched.append(name)
        _mark(choices, script, name, on_gpu)
        inputs = [x.name for x in script.stage(name).op.input_tensors if x.name in ("A", "B")]
        if inputs and choices.chance(5):
            axis = f"s[{name}].leaf_axes[{choices.pick(script.positions(name))}]"
            script.run(f"s[{name}].prefetch({inputs[0]}, {axis}, 2)")

    for name in reversed(script.computed()):
        choices.part(lambda choices, name=name: arrange(choices, name))
    return "\n".join(script.lines)
