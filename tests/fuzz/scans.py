"""Scans of up to three states, with stages inside a step and after the last, all scheduled."""

from fuzz import lazy_programs, reductions, schedules
from fuzz.lazy_programs import with_function


class _Definition:
    def __init__(self, choices, dtype, rows):
        self.choices, self.dtype, self.rows = choices, dtype, rows
        self.lines, self.names = [], []
        self.states, self.this_step = {}, {}  # each with the width of its rows

    def add(self, name, shape, value, ranges=None):
        self.lines.append(lazy_programs.stage(name, shape, "ti", value, ranges or {}, [self.dtype]))
        self.names.append(name)

    def _read(self, tensors, row, width):
        name = self.choices.pick(list(tensors))
        columns = ["i", "i", f"{width} - 1 - i", "i // 2"] if tensors[name] == width else []
        column = self.choices.pick([*columns, f"(i + 1) % {tensors[name]}"])
        return f"{name}[{row}, {column}]"

    def _term(self, choices, width):
        if self.this_step and choices.chance(40):
            return self._read(self.this_step, "t", width)
        if choices.chance(30):
            return self._read({"A": "n"}, choices.pick(["t", "t // 2", "m - 1 - t"]), width)
        rows = ["t - 1", "t - 1", f"t - {self.rows}", "t // 2", "0"]
        rows.append('A[t, 0].astype("int64") % t')
        return self._read(self.states, choices.pick(rows), width)

    def add_to_step(self, name, width):
        choices, ranges = self.choices, None
        terms = choices.repeat(lambda choices: self._term(choices, width), 1, 3)
        if self.names[-1] in self.this_step and self.names[-1].startswith("M"):
            terms.append(self._read({self.names[-1]: self.this_step[self.names[-1]]}, "t", width))
        value = with_function(choices, f"({choices.pick([' + ', ' - ']).join(terms)})", self.dtype)
        value = f"te.fmod({value}, 23)"  # or floats would grow until they round
        if choices.chance(35):
            state = choices.pick(list(self.states))
            across, down = (f"0, {self.states[state]}", "t - 1, k"), ("0, t", "k, 0")
            ends, at = choices.pick([across, across, down])
            term, ranges = f"te.fmod({state}[{at}], 5)", {"k": ends}
            value = f"te.{choices.pick(['sum', 'max'])}({term}, [k], init={value})"
        self.add(name, ["m", width], value, ranges)
        self.this_step[name] = width


def _definition(choices, dtype, steps):
    rows, count = choices.pick([1, 1, 2, 3]), choices.pick([1, 1, 2, 3])
    scan = _Definition(choices, dtype, rows)
    scan.states = {f"S{x}": choices.pick("nnp") for x in range(count)}
    for x, (state, width) in enumerate(scan.states.items()):
        scan.lines.append(f'{state} = te.placeholder((m, {width}), "{dtype}", "{state}")')
        firsts = [f'(t * 3 - i).astype("{dtype}")', "B[t % n, i % p]"]
        if width == "n" and rows <= steps:
            firsts.append("A[t, i]")
        scan.add(f"I{x}", [str(rows), width], choices.pick(firsts))
    for x, width in enumerate(scan.states.values()):
        for y in range(choices.pick([0, 0, 1, 2])):
            scan.add_to_step(f"M{x}{y}", choices.pick([width, "n"]))
        scan.add_to_step(f"U{x}", width)
    inits, updates, states, results = (", ".join(f"{y}{x}" for x in range(count)) for y in "IUSY")
    scan.lines.append(f"{results} = te.scan([{inits}], [{updates}], [{states}])")
    if choices.chance(25):
        value = f"Y0[{choices.pick(['t', 'm - 1'])}, i] + Y{count - 1}[t, 0]"
        scan.add("T", ["m", scan.states["S0"]], value)
        results = "T"
    return "\n".join([*scan.lines, f"outputs = [{results}]"]), scan.names


def _arrange(choices, script, name, on_gpu):
    """Only the stages between a state and an update, and caches, can be placed elsewhere."""
    movable = name.startswith("M") or name.endswith(("_local", "_rf"))
    place = choices.pick(["root", "at", "at", "inline"]) if movable else "root"
    if place == "inline" and script.run(f"s[{name}].compute_inline()"):
        return
    readers = script.readers(name) if place == "at" else []
    if len(readers) == 1:
        script.attach(name, readers[0], choices.pick(script.positions(readers[0])))
    is_root = len(readers) != 1
    if on_gpu and is_root:
        script.apply(name, "fuse", 0, 1)
    choices.repeat(lambda choices: schedules.reshape(choices, script, name), 0, 2)
    if on_gpu:
        reductions.mark_on_gpu(choices, script, name, is_root)
    else:
        reductions.mark_on_cpu(choices, script, name)


def generate(choices, ways):
    way, dtype = choices.pick(ways), choices.pick(["int32", "int64", "float32"])
    sizes = {"m": choices.pick([4, 5, 3, 7, 2, 1]), "n": choices.pick([3, 1, 4, 9]), "p": 5}
    symbolic = [name for name in sizes if choices.chance(35)]
    if "m" in symbolic and choices.chance(10):
        sizes["m"] = 0
    definition, names = _definition(choices, dtype, sizes["m"])

    def schedule(script):
        for name in reversed([x for x in names if x in script.computed()]):
            added = []
            if choices.chance(10) and script.add_stage(
                f"{name}_local", f's.cache_write({name}, "local")'
            ):
                added.append(f"{name}_local")
            elif script.stage(name).op.reduce_axis and choices.chance(30):
                script.apply(name, "split", 2, extra=f"factor={choices.pick([2, 3])}")
                if script.add_stage(f"{name}_rf", f"s.rfactor({name}, s[{name}].leaf_axes[3])"):
                    added.append(f"{name}_rf")
            for each in (name, *added):
                _arrange(choices, script, each, lazy_programs.is_for_gpu(way))

    return lazy_programs.scheduled(definition, schedule, dtype, sizes, symbolic, way)


def check(**program):
    lazy_programs.check(**program)
